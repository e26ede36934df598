"""Drift is the Shapley value of the game in which features come from the later rows, and adds up exactly."""

from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import naze

RNG = np.random.default_rng(0)
BEFORE = pd.DataFrame(RNG.normal(size=(60, 4)), columns=list("abcd"))
AFTER = pd.DataFrame(RNG.normal([1, 0, -0.5, 0], size=(45, 4)), columns=list("abcd"))


def curved(rows):
    return rows["a"] * rows["b"] * rows["c"] + np.sin(rows["a"]) + rows["c"] ** 2


def brute_force(predict, before, after):
    earlier = before.iloc[np.arange(len(before)).repeat(len(after))].reset_index(drop=True)
    later = after.iloc[np.tile(np.arange(len(after)), len(before))].reset_index(drop=True)
    orders = list(permutations(before.columns))
    values = dict.fromkeys(before.columns, 0.0)
    for order in orders:
        rows = earlier.copy()
        for name in order:
            values[name] -= predict(rows).mean(axis=0)
            rows[name] = later[name]
            values[name] += predict(rows).mean(axis=0)
    return np.array(list(values.values())) / len(orders)


@pytest.mark.parametrize(
    ("model", "method"),
    [(GradientBoostingRegressor(n_estimators=10), "tree"), (LinearRegression(), "linear"), (curved, "exact")],
)
def test_without_sampling_it_is_the_brute_force_value(model, method):
    predict = model if model is curved else model.fit(BEFORE, curved(BEFORE)).predict
    expected = brute_force(predict, BEFORE, AFTER)
    moved = naze.drift(model, BEFORE, AFTER)
    assert moved.method == method
    np.testing.assert_allclose(moved.values, expected, atol=1e-9)
    np.testing.assert_allclose(naze.drift(model, AFTER, BEFORE[list("dcba")]).values, -expected[::-1], atol=1e-9)


def test_sampled_values_of_several_classes_come_close_and_add_up():
    model = GradientBoostingClassifier(n_estimators=5).fit(BEFORE, np.digitize(curved(BEFORE), [0, 1]))
    exact = naze.drift(model, BEFORE, AFTER)
    moved = naze.drift(model, pl.from_pandas(BEFORE), AFTER, n_samples=80_000)
    assert (moved.method, moved.scale) == ("permutation", "probability")
    np.testing.assert_allclose(moved.values, brute_force(model.predict_proba, BEFORE, AFTER), atol=2e-3)
    np.testing.assert_allclose(moved.values.sum(0), moved.change, atol=1e-9)
    np.testing.assert_allclose(moved.std_error, exact.std_error, rtol=0.15, atol=1e-4)
    np.testing.assert_allclose(moved.after, model.predict_proba(AFTER).mean(0))


@given(st.integers(1, 60), st.integers(1, 45), st.integers(0, 99))
def test_the_least_budget_adds_up_for_any_sizes(n, m, seed):
    moved = naze.drift(curved, BEFORE[:n], AFTER[:m], n_samples=1, random_state=seed)
    assert moved.values.sum() == pytest.approx(curved(AFTER[:m]).mean() - curved(BEFORE[:n]).mean())
    assert moved.values[3] == 0 and np.isfinite(moved.std_error).all()


def test_the_error_is_the_spread_over_new_rows():
    found = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        before, after = (pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc")) for n in (200, 150))
        found.append(naze.drift(curved, before, after, n_samples=3000))
    spread = np.std([each.values for each in found], 0)
    np.testing.assert_allclose(np.mean([each.std_error for each in found], 0), spread, rtol=0.25)


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_a_pipeline_shows_how_each_column_moved(pipeline, customers, lang, tmp_path):
    X = customers[0]
    later = X.assign(plan="basic", tenure=X["tenure"] + 6)
    later.loc[later.index[:200], "monthly fee"] = np.nan
    moved = naze.drift(pipeline, X, later, target="left", n_samples=8000)
    tenure, plan, fee, region, _ = moved.movements
    assert (tenure.before, tenure.after) == pytest.approx((X["tenure"].mean(), X["tenure"].mean() + 6))
    assert (plan.level, plan.after) == ("basic", 1) and plan.distance == pytest.approx((X["plan"] != "basic").mean())
    assert fee.after == later["monthly fee"].isna().mean() and region.distance == 0
    assert moved.to_frame().index[0] == "plan"
    grouped = naze.drift(pipeline, X, later, scale="raw", groups={"deal": ["plan", "monthly fee"]})
    assert grouped.to_frame().loc["deal", "movement"].startswith("plan, basic: ")
    moved.save(tmp_path / "d.npz")
    loaded = naze.load(tmp_path / "d.npz")
    with naze.language(lang):
        pd.testing.assert_frame_equal(loaded.to_frame(), moved.to_frame())
        assert repr(loaded) == repr(moved) and "<table>" in loaded._repr_html_()
        assert sum(bar.get_width() for bar in loaded.plot(max_features=2).patches) == pytest.approx(moved.change)


def test_refusals():
    model = LinearRegression().fit(BEFORE, BEFORE["a"])
    with pytest.raises(naze.DataError, match="lacks columns"):
        naze.drift(model, BEFORE[["a"]], AFTER)
    with pytest.raises(naze.DataError, match="rows"):
        naze.drift(model, BEFORE, AFTER[:0])
    with pytest.raises(naze.ArgumentError, match="one target"):
        naze.drift(model, BEFORE, AFTER, target=np.zeros(45, int))
