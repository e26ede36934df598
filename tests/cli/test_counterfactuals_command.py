import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LinearRegression, Ridge

import naze


@pytest.fixture
def files(run, customers):
    X = customers[0]
    X.to_csv("train.csv", index=False)
    X[:12].assign(customer=[f"00{i}" for i in range(12)]).to_csv("new.csv", index=False)
    return "new.csv", "--background", "train.csv"


def test_the_command_gives_what_the_function_does_and_keeps_ids(run, files, model_file, pipeline, customers):
    rules = [
        "--fixed",
        "地域",
        "--up",
        "tenure",
        "--limit",
        "plan=plus,pro",
        "--limit",
        "monthly fee=30..",
        "--cost",
        "tenure=3",
    ]
    command = ["counterfactuals", model_file, *files, "--target", "stayed", "--options", 2, "--id", "customer", *rules]
    done = run(*command, "--out", "ways.csv", "--plot", "ways.png", "--lang", "ja")
    assert done.code == 0 and "行 000" in done.out
    expected = naze.counterfactuals(
        pipeline,
        customers[0][:12].reset_index(drop=True),
        background=customers[0],
        target="stayed",
        n_options=2,
        fixed=["地域"],
        directions={"tenure": "up"},
        limits={"plan": ["plus", "pro"], "monthly fee": (30, None)},
        costs={"tenure": 3},
    ).to_frame()
    written = pd.read_csv("ways.csv", dtype={"customer": str})
    assert written["customer"].tolist() == [f"00{i}" for i in expected.index] and (expected["status"] == "found").any()
    np.testing.assert_allclose(written["distance"], expected["distance"])
    printed = json.loads(run(*command, "--json", "--out", "ways.npz").out)
    assert [line["changes"] or "" for line in printed["values"]] == expected["changes"].fillna("").tolist()
    assert naze.load("ways.npz").to_frame().index.tolist() == written["customer"].tolist()


def test_a_regressor_is_brought_into_a_range(run):
    X = pd.DataFrame({"area": np.arange(20, 120)})
    skops.io.dump(LinearRegression().fit(X, 10 * X["area"]), "prices.skops")
    X.to_csv("flats.csv", index=False)
    command = ["counterfactuals", "prices.skops", "flats.csv", "--background", "flats.csv"]
    assert "area: 20 → 51" in run(*command, "--between", "505..", "--out", "ways.xlsx").out
    assert pd.read_excel("ways.xlsx").loc[0, ["row", "new_area"]].tolist() == [0, 51]
    for wrong, said in (
        ([], "--between"),
        (["--between", "505"], "100..200"),
        (["--between", "1..", "--limit", "area"], "COLUMN="),
    ):
        done = run(*command, *wrong)
        assert done.code == 2 and said in done.err


def test_reasons_carry_what_would_change_it(run, files, model_file, pipeline, customers):
    run("counterfactuals", model_file, *files, "--options", 3, "--id", "customer", "--out", "ways.npz")
    command = ["explain", model_file, *files, "--reasons", 2, "--ways", "ways.npz"]
    assert run(*command, "--out", "reasons.csv").code == 0
    rows, background = customers[0][:12].reset_index(drop=True), customers[0]
    ways = naze.counterfactuals(pipeline, rows, background=background, n_options=3)
    expected = naze.shap(pipeline, rows, background=background).reasons(2, ways=ways)
    written = pd.read_csv("reasons.csv")
    texts = [written.loc[row, f"what_would_change_it_{rank}"] for row, rank in expected["rank"].items()]
    assert texts == expected["what_would_change_it"].tolist()
    assert f"[{texts[0]}]" in run(*command).out

    Path("words.json").write_text(json.dumps({name: f"<{j}>" for j, name in enumerate(rows)}))
    run(*command, "--glossary", "words.json", "--out", "worded.csv")
    assert pd.read_csv("worded.csv")["what_would_change_it_1"].dropna().str.match(r"<\d>: ").all()

    rows[::-1].to_csv("new.csv", index=False)
    assert "of other rows" in run(*command).err


def test_one_row_is_answered_as_its_file_writes_it(run):
    X = pd.DataFrame({"income": np.arange(100) * 50_000, "owner": [False, True] * 50})
    skops.io.dump(Ridge(1e-9).fit(X, X["income"] + 2e6 * X["owner"]), "limit.skops")
    X.to_csv("people.csv", index=False)
    command = ["counterfactuals", "limit.skops", "people.csv", "--background", "people.csv", "--between", "1999999.."]
    done = run(*command, "--limit", "owner=True", "--row", 2, "--options", 2, "--plot", "two.png", "--out", "two.csv")
    for text in ("Row 2, to become at least 1,999,999", "owner: False → True", "income: 100,000 → 2,000,000"):
        assert text in done.out
    assert pd.read_csv("two.csv")["row"].tolist() == [2, 2] and Path("two.png").exists()
    assert "owner:" not in run(*command, "--limit", "owner=false", "--row", 2, "--options", 2).out
    assert "no row '100'" in run(*command, "--row", 100).err


def test_cohorts_and_the_summary_above_them_print_in_one_language(run, files, model_file):
    said = run("explain", model_file, *files, "--by", "plan", "--lang", "ja", "--out", "why.csv").out
    assert "背景データ" in said
    assert not [word for word in ("Attribution", "rows", "method", "mean", "exact", "Wrote") if word in said]
