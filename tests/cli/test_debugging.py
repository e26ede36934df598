"""The commands for errors and differences give what the functions give."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.base import clone

import naze


@pytest.fixture
def table(run, customers):
    """The customers with garbled labels in one shop, which the model does not know of."""
    X, y = customers
    shop = np.where(np.arange(len(X)) % 4, "mall", "kiosk")
    joined = pd.date_range("2023-01-01", periods=len(X), freq="37h")
    outcome = y.where(shop == "mall", y.map({"left": "stayed", "stayed": "left"}))
    table = X.assign(shop=shop, joined=joined, outcome=outcome, customer=[f"A-{i}" for i in X.index])
    table.to_csv("a.csv", index=False)
    return table


def test_weak_spots(run, model_file, table, pipeline):
    asked = "weak-spots", model_file, "a.csv", "--label", "outcome", "--feature", "Shop", "--feature", "Tenure"
    (spot,) = json.loads(run(*asked, "--json", "--plot", "a.png").out)["values"]
    expected = naze.weak_spots(pipeline, table, table["outcome"], features=["shop", "tenure"])
    assert (spot["rule"], spot["rows"], spot["error"]) == ("Shop = kiosk", 100, expected[0].error)
    assert "弱点" in run(*asked[:5], "--lang", "ja", "--out", "none.csv").out and pd.read_csv("none.csv").empty
    assert "--label" in run(*asked[:3]).err


def test_drift(run, model_file, table, pipeline):
    later = table.assign(tenure=table["tenure"] + 20)[:150]
    later.to_parquet("b.parquet")
    found = json.loads(
        run("drift", model_file, "a.csv", "b.parquet", "--scale", "raw", "--json", "--plot", "a.png").out
    )
    change = pipeline.decision_function(later).mean() - pipeline.decision_function(table).mean()
    assert found["values"][0]["feature"] == "tenure" and found["after"] - found["before"] == pytest.approx(change)
    assert sum(each["contribution"] for each in found["values"]) == pytest.approx(change)
    assert run("drift", model_file, "a.csv", "b.parquet", "--out", "b.parquet").code != 0
    assert len(pd.read_parquet("b.parquet")) == 150


def test_diff(run, model_file, table, pipeline, customers):
    old = clone(pipeline).set_params(gradientboostingclassifier__n_estimators=5).fit(*customers)
    skops.io.dump(old, "old.skops")
    asked = "diff", model_file, "a.csv", "--against", "old.skops", "--id", "customer"
    assert run(*asked, "--out", "d.csv").code == 0
    found = pd.read_csv("d.csv", index_col="customer")
    np.testing.assert_allclose(found["old_prediction"], old.decision_function(table))
    total = found[[*customers[0], "base_value"]].sum(axis=1)
    np.testing.assert_allclose(total, pipeline.decision_function(table) - old.decision_function(table), atol=1e-9)
    (one,) = json.loads(run(*asked, "--row", "A-1042", "--json", "--plot", "a.png").out)["values"]
    assert one["tenure"] == pytest.approx(found.loc["A-1042", "tenure"])
    assert "no row 'B'" in run(*asked, "--row", "B").err


@pytest.mark.parametrize("option", [{"every": "quarter"}, {"part": "weekday"}, {"part": "hour"}])
def test_cohorts_of_dates(run, model_file, table, pipeline, option):
    table.assign(joined=table["joined"].dt.strftime("%d/%m/%Y %H")).to_csv("a.csv", index=False)
    ((name, value),) = option.items()
    asked = "explain", model_file, "a.csv", "--by", "joined=%d/%m/%Y %H", f"--{name}", value
    expected = naze.shap(pipeline, table).by(table["joined"], **option)
    assert repr(expected) in run(*asked, "--plot", "a.png").out and Path("a.png").stat().st_size
    found = json.loads(run(*asked, "--json").out)["cohorts"]
    np.testing.assert_allclose([each["std_error"]["plan"] for each in found], expected.std_error[:, 1])
    assert run(*asked[:3], *asked[5:]).code == 2


def test_the_loss(run, model_file, pipeline, customers):
    X, y = (each[:50] for each in customers)
    X.assign(outcome=y).to_csv("a.csv", index=False)
    asked = "explain", model_file, "a.csv", "--background", "a.csv", "--scale", "loss"
    assert run(*asked, "--label", "outcome", "--out", "l.csv").code == 0
    expected = naze.shap(pipeline, X, y=y, background=X, scale="loss").values
    np.testing.assert_allclose(pd.read_csv("l.csv")[list(X)], expected, atol=1e-9)
    assert "--label" in run(*asked).err and "--scale loss" in run(*asked[:5], "--label", "outcome").err
