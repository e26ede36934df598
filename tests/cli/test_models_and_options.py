import re
import subprocess
import sys
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from file_models import numbers, saved_booster, with_kinds
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import Ridge, TweedieRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

import naze
from naze.runtime import progress

X = numbers()


def test_help_imports_nothing_heavy():
    script = "import sys, naze.cli.main; assert not {'numpy', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["x.json", "l.txt", "c.cbm"])
def test_every_command_takes_a_native_classifier_with_categories(run, name):
    rows, y = with_kinds(["a", "b", "c"], 90)
    rows, y = rows.astype({"kind": "category"}), (y > 9).astype(int)
    if name == "x.json":
        xgboost.XGBClassifier(n_estimators=5, enable_categorical=True).fit(rows, y).save_model(name)
    elif name == "l.txt":
        lightgbm.LGBMClassifier(n_estimators=20, verbose=-1, min_data_per_group=5).fit(rows, y).booster_.save_model(
            name
        )
    else:
        catboost.CatBoostClassifier(5, cat_features=["kind"], verbose=0, allow_writing_files=False).fit(
            rows, y
        ).save_model(name)
    rows.assign(y=y).to_csv("a.csv", index=False)
    for method in ("shap", "permutation", "sobol", "morris", "interactions", "surrogate"):
        label = ["--label", "y"] if method == "permutation" else []
        result = run("importance", name, "a.csv", "--method", method, *label)
        assert result.code == 0 and "kind" in result.out, result.err
    assert run("effect", name, "a.csv").code == 0
    assert run("explain", name, "a.csv", "--reasons", 1).code == 0
    assert "alone predicts the label" in run("check", name, "a.csv", "--label", "y").out


@pytest.mark.parametrize(
    "model", [TweedieRegressor(power=1.5), GaussianProcessRegressor(), make_pipeline(SplineTransformer(), Ridge())]
)
def test_stock_objects_in_a_skops_file_need_no_trust(model, tmp_path):
    skops.io.dump(model.fit(X, 1 + X["width"]), tmp_path / "m.skops")
    np.testing.assert_allclose(naze.load_model(tmp_path / "m.skops").predict(X), model.predict(X))


@pytest.mark.parametrize("field", ["children_left", "feature", "left", "feature_idx"])
def test_a_tree_with_a_wild_index_is_refused(field, tmp_path):
    if field in ("left", "feature_idx"):
        model = HistGradientBoostingRegressor(max_iter=2).fit(X, X["width"])
        model._predictors[1][0].nodes[field][0] = 9999
    else:
        model = RandomForestRegressor(2).fit(X, X["width"])
        getattr(model.estimators_[1].tree_, field)[0] = 9999
    skops.io.dump(make_pipeline(model), tmp_path / "m.skops")
    with pytest.raises(naze.FileError, match="a tree"):
        naze.load_model(tmp_path / "m.skops")


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        (["check", "--only", "faithfulness", "--protected", "width"], "--protected"),
        (["importance", "--positive", "yes"], "--label"),
        (["importance", "--label", "width"], "--label cannot"),
        (["explain", "--allow-unseen", "kind"], "--allow-unseen"),
        (["explain", "--sheet", "Data"], "--sheet"),
        (["explain", "--date", "born"], "--date"),
        (["explain", "--encoding", "morse"], "--encoding"),
        (["check", "--seed", "-1"], "--seed"),
        (["explain", "--method", "lime"], "Pass --background,"),
        (["importance", "--method", "interactions", "--background", "a.csv"], "--background cannot"),
    ],
)
def test_a_refusal_names_the_flag(run, arguments, flag):
    saved_booster()
    X.to_csv("a.csv", index=False)
    result = run(arguments[0], "m.json", "a.csv", *arguments[1:])
    assert result.code == 2 and flag in result.err


def test_long_work_logs_its_progress_without_a_terminal(run, monkeypatch):
    monkeypatch.setattr(progress, "LOG_EVERY", 0)
    saved_booster()
    X.to_csv("a.csv", index=False)
    assert re.search(r"naze: Explaining \d+%\n", run("explain", "m.json", "a.csv").err)


def test_a_report_calls_the_positive_class_by_its_label(run):
    rows = numbers(100)
    xgboost.XGBClassifier(n_estimators=5).fit(rows, rows["width"] > 1.5).save_model("m.json")
    rows.assign(churn=np.where(rows["width"] > 1.5, "left", "stayed")).to_csv("a.csv", index=False)
    assert run("report", "m.json", "a.csv", "--label", "churn", "--positive", "left").code == 0
    page = Path("report.html").read_text("utf-8")
    assert "predicted left" in page and "predicted stayed" in page and "“1”" not in page


def test_an_encoding_is_refused_for_parquet(run):
    saved_booster()
    X.to_parquet("a.parquet")
    result = run("explain", "m.json", "a.parquet", "--encoding", "cp932")
    assert result.code == 2 and "--encoding" in result.err


def test_a_file_need_not_have_a_column_that_the_pipeline_drops(run):
    kept = list(X)[:0:-1]
    model = make_pipeline(make_column_transformer(("passthrough", kept)), Ridge()).fit(X, X.sum(axis=1))
    skops.io.dump(model, "model.skops")
    X[kept].to_csv("rows.csv", index=False)
    assert run("explain", "model.skops", "rows.csv", "--background", "rows.csv", "--out", "why.npz").code == 0
    why = naze.load("why.npz")
    assert set(why.feature_names) == set(kept)
    np.testing.assert_allclose(why.base_values + why.values.sum(1), model.predict(X), atol=1e-9)


def test_a_model_without_names_takes_the_order_of_the_data_and_not_of_the_background(run):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["a", "b", "c"])
    model = xgboost.XGBRegressor(n_estimators=5).fit(rows.to_numpy(), rows["a"])
    model.save_model("bare.json")
    rows.to_csv("rows.csv", index=False)
    rows[["c", "a", "b"]].to_csv("turned.csv", index=False)
    assert run("explain", "bare.json", "rows.csv", "--background", "turned.csv", "--out", "why.npz").code == 0
    why = naze.load("why.npz")
    np.testing.assert_allclose(why.prediction, model.predict(rows.to_numpy()), atol=1e-5)
    assert why.base_values[0] == pytest.approx(model.predict(rows.to_numpy()).mean(), abs=1e-5)


def test_a_file_of_another_release_is_not_called_damaged(tmp_path, monkeypatch):
    model = make_pipeline(make_column_transformer(("passthrough", [0])), Ridge()).fit(X, X.sum(axis=1))
    skops.io.dump(model, tmp_path / "model.skops")
    monkeypatch.delattr("sklearn.linear_model._ridge.Ridge")
    with pytest.raises(naze.FileError, match=r"Ridge.*another release"):
        naze.load_model(tmp_path / "model.skops")
