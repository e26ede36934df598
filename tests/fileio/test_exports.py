"""Cells and decisions that exist only in the way that a file or a saved model keeps them."""

import sys
from pathlib import Path

import catboost
import joblib
import numpy as np
import openpyxl
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.integers(20, 70, 80), "vip": RNG.random(80) < 0.5, "zip": RNG.choice(["007", "120"], 80)})
Y = ((X["age"] - 45) / 15 + 2 * X["vip"] - (X["zip"] == "007") + RNG.normal(size=80) > 0).astype(int)


def assert_decides(run, model, *arguments):
    result = run("explain", *arguments, "--reasons", 1, "--out", "why.csv")
    assert result.code == 0, result.err
    written = pd.read_csv("why.csv", dtype={"id": str})
    decisions = model.predict(X)
    assert list(written["decision"]) == list(decisions)
    np.testing.assert_allclose(written["decision_probability"], model.predict_proba(X)[range(len(X)), decisions])
    return written


@pytest.mark.parametrize("one_hot_max_size", [1, 2])
@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_catboost_file_keeps_its_threshold_and_its_truths(run, name, one_hot_max_size):
    model = catboost.CatBoostClassifier(20, depth=3, cat_features=["vip", "zip"], one_hot_max_size=one_hot_max_size)
    model.set_params(verbose=0, allow_writing_files=False, thread_count=1).fit(X, Y)
    model.set_probability_threshold(0.7)
    model.save_model("m.cbm")
    X.to_csv("a.csv", index=False)
    X.to_parquet("a.parquet")
    assert (model.predict(X) != model.predict_proba(X).argmax(1)).any()
    assert_decides(run, model, "m.cbm", name)


def test_zeros_that_a_sheet_shows_belong_to_ids_and_labels(run):
    encode = make_column_transformer((OneHotEncoder(), ["zip"]), remainder="passthrough")
    model = make_pipeline(encode, LogisticRegression(max_iter=500)).fit(X, Y)
    skops.io.dump(model, "m.skops")
    X.astype({"zip": int}).assign(id=range(len(X))).to_excel("a.xlsx", index=False)
    book = openpyxl.load_workbook("a.xlsx")
    for row in book.active.iter_rows(min_row=2):
        for cell in (row[0], row[2], row[3]):
            cell.number_format = "000"
    book.save("a.xlsx")
    written = assert_decides(run, model, "m.skops", "a.xlsx", "--background", "a.xlsx", "--id", "id")
    assert list(written["id"]) == [f"{i:03}" for i in range(len(X))]


def test_a_trusted_pickle_finds_its_functions_in_the_working_folder(run, monkeypatch):
    Path("own_steps.py").write_text("def ages(rows):\n    return rows[['age']]\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        model = make_pipeline(FunctionTransformer(__import__("own_steps").ages), LogisticRegression()).fit(X, Y)
        joblib.dump(model, "m.joblib")
    del sys.modules["own_steps"]
    X.assign(id=[f"+81-90-{i}" for i in range(len(X))]).to_csv("a.csv", index=False)
    written = assert_decides(run, model, "m.joblib", "a.csv", "--background", "a.csv", "--trust-pickle", "--id", "id")
    assert written["id"][3] == "+81-90-3"


def test_check_compares_the_protected_groups(run):
    model = LogisticRegression().fit(X[["age", "vip"]], Y)
    skops.io.dump(model, "m.skops")
    pd.concat([X.assign(y=Y)] * 5).to_csv("a.csv", index=False)
    result = run("check", "m.skops", "a.csv", "--label", "y", "--protected", "vip")
    assert result.code == 3 and "Check 'fairness': fail" in result.out
    assert "--protected" in run("check", "m.skops", "a.csv", "--only", "fairness").err


def test_an_id_that_parquet_keeps_as_a_range(run, monkeypatch):
    monkeypatch.setattr("naze.fileio.formats.BLOCK_ROWS", 30)
    encode = make_column_transformer((OneHotEncoder(), ["zip"]), remainder="passthrough")
    model = make_pipeline(encode, LogisticRegression(max_iter=500)).fit(X, Y)
    skops.io.dump(model, "m.skops")
    X.set_axis(pd.RangeIndex(1001, 1161, 2, name="id")).to_parquet("a.parquet")
    written = assert_decides(run, model, "m.skops", "a.parquet", "--background", "a.parquet", "--id", "id")
    assert list(written["id"].astype(int)) == list(pd.read_parquet("a.parquet").index)
