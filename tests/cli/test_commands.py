import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import skops.io
from PIL import Image
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import naze


@pytest.fixture
def rows(run, customers):
    X, y = customers
    X.assign(outcome=y, who=["=1+1", *(f"{i:04}" for i in range(1, len(X)))]).to_csv("rows.csv", index=False)
    return "rows.csv"


def test_reason_codes_carry_the_id_and_hold_no_formula(run, model_file, rows, customers, pipeline):
    expected = naze.shap(pipeline, customers[0], target="left").reasons(2).query("rank == 1")
    for name in ("why.csv", "why.xlsx"):
        assert (
            run("explain", model_file, rows, "--reasons", 2, "--id", "WHO", "--target", "left", "--out", name).code == 0
        )
    written = pd.read_csv("why.csv", dtype={"WHO": str})
    assert written["WHO"][:2].tolist() == ["'=1+1", "0001"]
    assert written["reason_1"].dropna().tolist() == expected["feature"].tolist()
    cell = openpyxl.load_workbook("why.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert "0001: " in run("explain", model_file, rows, "--reasons", 2, "--id", "who").out


@pytest.mark.parametrize("method", ["shap", "lime", "occlusion", "sensitivity"])
def test_local_methods_as_json_and_figure(run, model_file, rows, customers, pipeline, method):
    found = json.loads(
        run(
            "explain",
            model_file,
            rows,
            "--method",
            method,
            "--background",
            rows,
            "--json",
            "--plot",
            "a.svg",
            "--by",
            "plan",
        ).out
    )
    expected = getattr(naze, method)(pipeline, customers[0], background=customers[0]).to_frame()
    np.testing.assert_allclose(pd.DataFrame(found["values"])[list(expected)], expected, atol=1e-9)
    by_plan = expected["tenure"].groupby(customers[0]["plan"]).mean()
    assert {each["cohort"]: each["mean"]["tenure"] for each in found["cohorts"]} == pytest.approx(by_plan.to_dict())
    assert Path("a.svg").stat().st_size


@pytest.mark.parametrize("method", ["shap", "permutation", "sobol", "morris", "interactions", "surrogate"])
def test_importance(run, model_file, rows, method):
    label = ["--label", "outcome"] if method == "permutation" else []
    result = run("importance", model_file, rows, "--method", method, *label, "--out", "a.csv", "--plot", "a.png")
    assert result.code == 0 and "tenure" in result.out and "tenure" in Path("a.csv").read_text("utf-8")


def test_effects_and_the_model_alone(run, model_file, rows, customers, pipeline):
    found = json.loads(
        run("effect", model_file, rows, "Monthly Fee", "--method", "ale", "--json", "--set", "n_points=5").out
    )
    expected = naze.ale(pipeline, customers[0], "monthly fee", n_points=5).average
    assert [each["average"] for each in found["values"]] == pytest.approx(expected)
    for features in ([], ["plan", "tenure"]):
        assert (
            run("effect", model_file, rows, *features, "--out", "a.parquet", "--plot", "a.pdf", "--lang", "ja").code
            == 0
        )
    assert "total gain" in run("importance", model_file, "--method", "impurity").out


def test_check_guards_a_job(run, model_file, rows, customers, pipeline):
    assert run("check", model_file, rows, "--label", "outcome").code == 0
    assert run("check", model_file, rows, "--only", "shortcuts", "--strict").code == 3
    failed = run(
        "check",
        model_file,
        rows,
        "--label",
        "outcome",
        "--protected",
        "plan",
        "--json",
        "--only",
        "shortcuts,correlation,randomization",
    )
    assert failed.code == 3 and [each["verdict"] for each in json.loads(failed.out)] == ["fail", "pass", "pass"]
    skops.io.dump(clone(pipeline).fit(customers[0], (customers[1] == "left") * 1), "coded.skops")
    assert "--positive" in run("check", "coded.skops", rows, "--label", "outcome").err
    assert (
        run("check", "coded.skops", rows, "--label", "outcome", "--positive", "LEFT", "--only", "shortcuts").code == 0
    )


def test_check_judges_the_class_that_is_named(run, model_file, rows, customers, pipeline):
    X, first = customers[0], pipeline.classes_[0]
    asked = "check", model_file, rows, "--only", "fairness", "--protected", "tenure", "--cut", "tenure=40", "--json"
    (found,) = np.ravel(json.loads(run(*asked, "--target", str(first)).out))
    rates = pd.DataFrame(found["figures"]["rates"]).query("measure == 'decision rate' and group == 'tenure >= 40'")
    assert rates["value"].tolist() == pytest.approx([(pipeline.predict(X[X["tenure"] >= 40]) == first).mean()])
    assert "--target are for the fairness check" in run("check", model_file, rows, "--target", "1").err


def test_check_takes_the_cut_offs_and_the_threshold_of_fairness(run, model_file, rows, customers, pipeline):
    X = customers[0]
    asked = ["check", model_file, rows, "--only", "fairness", "--protected", "tenure", "--json"]
    (found,) = np.ravel(json.loads(run(*asked, "--cut", "tenure=12,40", "--threshold", "0.3").out))
    rates = pd.DataFrame(found["figures"]["rates"]).query("measure == 'decision rate'").set_index("group")
    selected = pipeline.predict_proba(X)[X["tenure"] >= 40, 1] >= 0.3
    assert rates.loc["tenure >= 40", "value"].tolist() == pytest.approx([1 - selected.mean(), selected.mean()])
    assert "COLUMN=VALUES" in run(*asked, "--cut", "12").err
    assert "rising order" in run(*asked, "--cut", "tenure=long").err
    assert "without --protected" in run("report", model_file, rows, "--cut", "tenure=3").err


def test_texts_from_an_argument_lines_and_a_table(run):
    texts = ['"good" film', 'bad "film', "good day", "bad day"] * 4
    skops.io.dump(make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, [1, 0] * 8), "m.skops")
    Path("t.txt").write_text("\n".join(texts), "utf-16")
    Path("t.tsv").write_text("review\tlabel\n" + "".join(f"{text}\t{1 - i % 2}\n" for i, text in enumerate(texts)))
    lines, table = (
        json.loads(run("explain", "m.skops", *each, "--json").out)
        for each in (["t.txt"], ["t.tsv", "--text-column", "review"])
    )
    assert lines == table and "good" in run("explain", "m.skops", "--text", "good \x1b[2J day", "--method", "lime").out
    assert (
        run("report", "m.skops", "t.tsv", "--label", "label").code == 0
        and "right for 100.0%" in Path("report.html").read_text()
    )


def test_photos_and_a_model_by_import(run):
    Path("mine.py").write_text(
        "import naze, networks\nnet = naze.Network(networks.cnn(), networks.to_tensor, labels=list('abcd'))"
    )
    for name in ("p/a/1.JPG", "p/b/2.png"):
        Path(name).parent.mkdir(parents=True)
        Image.effect_noise((30, 20), 60).save(name, "png")
    assert run("explain", "mine:net", "p", "--method", "smoothgrad", "--out", "a.npz", "--plot", "a.png").code == 0
    assert naze.load("a.npz").shape == (2, 20, 30, 3)
    assert run("explain", "mine:net", "p", "--method", "smoothgrad", "--out", "a.csv", "--plot", "a.png").code == 0
    one_by_one, together = pd.read_csv("a.csv"), naze.load("a.npz").to_frame()
    assert list(map(Path, one_by_one["id"])) == [Path("a/1.JPG"), Path("b/2.png")]
    np.testing.assert_allclose(one_by_one[["prediction", "sum"]], together[["prediction", "sum"]], atol=1e-5)
    for options, method in (([], "grad_cam"), (["--set", "n_steps=4"], "integrated_gradients")):
        assert run("explain", "mine:net", "p", *options, "--out", "a.npz").code == 0
        assert naze.load("a.npz").method == method
    assert run("report", "mine:net", "p").code == 0 and "actually b" in Path("report.html").read_text()
    assert "one of the inputs" in run("explain", "mine:net", "p", "--plot", "p/b/2.png").err
    Image.new("1", (10_000, 9000)).save("huge.png")
    assert "over the limit" in run("explain", "mine:net", "huge.png").err


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["explain", "--method", "lim"], 2, "--method must be"),
        (["explain", "--set", "n_sample=9"], 2, "Did you mean 'n_samples'"),
        (["explain", "--id", "whom"], 1, "Did you mean 'who'"),
        (["importance", "--method", "permutation"], 2, "--label"),
        (["report", "--out", "rows.csv"], 2, "must end in"),
        (["report", "--lang", "fr"], 2, "lang must be"),
    ],
)
def test_bad_usage(run, model_file, rows, arguments, code, message):
    result = run(arguments[0], model_file, rows, *arguments[1:])
    assert result.code == code and message in result.err and result.err.count("\n") == 1


@pytest.mark.parametrize("name", ["bomb.xlsx", "bomb.skops"])
def test_an_archive_that_unpacks_to_far_too_much_is_refused(run, model_file, name):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("schema.json", bytes(30_000_000))
    arguments = (model_file, name) if name.endswith("xlsx") else (name, "rows.csv")
    assert "unpacks to over" in run("explain", *arguments).err
