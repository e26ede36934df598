"""SHAP values of the loss are those of the game in which the mean loss of mixed rows is the payoff."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn import metrics
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import naze
from naze.solvers.softplus import softplus

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 6))
AMOUNT = X[:, 0] * X[:, 1] + X[:, 2] - X[:, 3] / 2 + RNG.normal(0, 0.5, 300)
TWO = (AMOUNT > 0).astype(int)
THREE = np.array(["low", "mid", "top"])[np.digitize(AMOUNT, [-0.7, 0.7])]


def log_loss(model, y, rows):
    return -np.log(model.predict_proba(rows)[:, list(model.classes_).index(y)].clip(min=np.finfo(float).eps))


def brier(model, y, rows):
    return (model.predict_proba(rows)[:, 1] - y) ** 2


def squared(model, y, rows):
    return np.reshape((model.predict(rows) - y) ** 2, (len(rows), -1)).mean(1)


def absolute(model, y, rows):
    return np.abs(model.predict(rows) - y)


def brute_force(loss, model, row, y, background):
    """The values, the base value and the row's loss."""
    p = len(row)
    subsets = [subset for size in range(p + 1) for subset in combinations(range(p), size)]
    mixed = np.concatenate([np.where(np.isin(range(p), subset), row, background) for subset in subsets])
    worth = dict(zip(subsets, loss(model, y, mixed).reshape(len(subsets), -1).mean(1, dtype=float), strict=True))
    values = np.zeros(p)
    for subset in subsets:
        for j in set(range(p)) - set(subset):
            values[j] += (worth[tuple(sorted((*subset, j)))] - worth[subset]) / p / comb(p - 1, len(subset))
    return values, worth[()], worth[subsets[-1]]


CASES = {
    "boosted": (XGBClassifier(n_estimators=15, max_depth=3, n_jobs=1), TWO, None, log_loss),
    "classes": (GradientBoostingClassifier(n_estimators=8), THREE, None, log_loss),
    "forest": (RandomForestClassifier(8, max_depth=3, random_state=0), TWO, None, log_loss),
    "brier": (LogisticRegression(), TWO, "squared_error", brier),
    "regressor": (LGBMRegressor(n_estimators=15, n_jobs=1, verbose=-1), AMOUNT, None, squared),
    "outputs": (LinearRegression(), np.c_[AMOUNT, X[:, 4]], None, squared),
    "black box": (KNeighborsRegressor(), AMOUNT, "absolute_error", absolute),
    "function": (LinearRegression(), AMOUNT, lambda y, output: np.abs(y - output), absolute),
}


@pytest.mark.parametrize("case", CASES)
def test_exact_and_sampled_values_are_the_brute_force_ones(case):
    model, y, asked, loss = CASES[case]
    model.fit(X, y)
    expected = [brute_force(loss, model, X[i], y[i], X[100:]) for i in range(3)]
    values, bases, losses = map(np.array, zip(*expected, strict=True))
    for method, options in (("exact", {"method": "exact"}), ("exact", {}), ("kernel", {"n_samples": 6000})):
        options["batch_size"] = 2 if case == "boosted" and "method" not in options else None
        why = naze.shap(model, X[:3], y=y[:3], background=X[100:], scale="loss", loss=asked, **options)
        assert why.method == method
        np.testing.assert_allclose([why.base_values, why.prediction], [bases, losses], atol=1e-5)
        np.testing.assert_allclose(why.base_values + why.values.sum(1), losses, atol=1e-5)
        assert (np.abs(why.values - values) <= 4 * why.std_error + 1e-5).all()
        assert why.std_error.max() < 0.05 * np.abs(values).max()


@pytest.fixture(scope="module")
def wide():
    """Thirteen columns, with gaps and categories, and a deep model of them."""
    rows = pd.DataFrame(np.c_[X, RNG.normal(size=(300, 6))].round(1)).add_prefix("x").mask(RNG.random((300, 12)) < 0.1)
    rows["kind"] = pd.Categorical(np.digitize(AMOUNT + RNG.normal(size=300), [-1, 0, 1]))
    return rows, LGBMRegressor(n_estimators=12, min_child_samples=2, n_jobs=1, verbose=-1).fit(rows, AMOUNT)


@given(st.integers(0, 295), st.sampled_from([None, {"pair": ["x0", "x9"]}]))
def test_coalitions_read_from_the_trees_are_those_of_the_models_own_calls(wide, first, groups):
    rows, model = wide
    background = rows[first : first + 5]
    asked = {"y": AMOUNT[:1], "background": background, "scale": "loss", "groups": groups}
    read, called = naze.shap(model, rows[:1], **asked), naze.shap(model, rows[:1], method="exact", **asked)
    np.testing.assert_allclose(read.values, called.values, atol=1e-9)
    assert not read.std_error.any() and ", exact" in repr(read)


@given(st.lists(st.integers(0, 299), min_size=1, max_size=3))
def test_a_rows_values_do_not_depend_on_the_rows_or_labels_beside_it(rows):
    def chances(rows):
        return np.c_[1 - (chance := 1 / (1 + np.exp(-rows[:, 0] * rows[:, 1]))), chance]

    together = naze.shap(chances, X[rows], y=TWO[rows], background=X[:5], scale="loss")
    alone = naze.shap(chances, X[rows[:1]], y=TWO[rows[:1]], background=X[:5], scale="loss")
    np.testing.assert_allclose(together.values[0], alone.values[0], atol=1e-12)
    assert together.prediction.mean() == pytest.approx(metrics.log_loss(TWO[rows], chances(X[rows]), labels=[0, 1]))


def test_a_pipeline_with_labels_matched_by_index(pipeline, customers, tmp_path):
    rows, y = customers[0][:20], customers[1]
    why = naze.shap(
        pipeline, rows, y=y[::-1], background=customers[0][:30], scale="loss", groups={"g": ["plan", "地域"]}
    )
    assert why.prediction.mean() == pytest.approx(metrics.log_loss(y[:20], pipeline.predict_proba(rows)))
    assert (why.scale, why.shape) == ("log loss", (20, 4))
    why.save(tmp_path / "l.npz")
    loaded = naze.load(tmp_path / "l.npz")
    assert ", loss " in repr(loaded[0]) and loaded[0].plot().get_xlabel() == "Log loss"
    with pytest.raises(naze.ArgumentError, match="loss"):
        naze.checks.faithfulness(pipeline, why, data=rows, background=rows)


@pytest.mark.parametrize("y", [TWO, THREE])
def test_a_models_method_stands_for_the_model(y):
    model = LogisticRegression().fit(X, y)
    why = naze.shap(model.predict_proba, X[:1], y=y[0], background=X[:9], scale="loss")
    np.testing.assert_allclose(why.values[0], brute_force(log_loss, model, X[0], y[0], X[:9])[0], atol=1e-9)


def test_conditional_values_add_up():
    model = LinearRegression().fit(X[:, :3], AMOUNT)
    why = naze.shap(model, X[:2, :3], y=AMOUNT[:2], background=X[:, :3], scale="loss", absent="conditional")
    np.testing.assert_allclose(why.base_values + why.values.sum(1), squared(model, AMOUNT[:2], X[:2, :3]))


def test_refusals():
    line = LogisticRegression().fit(X, TWO)
    for model, changes, said in [
        (line, {"y": None}, "Pass y="),
        (line, {"scale": "raw"}, "y= cannot apply"),
        (line, {"background": None}, "Pass background="),
        (line, {"method": "linear"}, "no sum of parts"),
        (line, {"target": 1}, "target= cannot apply"),
        (line, {"y": [7, 7]}, "model's classes are"),
        (LinearSVC().fit(X, TWO), {}, "needs probabilities"),
    ]:
        with pytest.raises(naze.NazeError, match=said):
            naze.shap(model, X[:2], **{"y": TWO[:2], "background": X[:9], "scale": "loss"} | changes)


WIDE = np.c_[X, RNG.normal(size=(300, 58))]


def of_first_and_last(estimator, y):
    """Of 64 columns, five count. One of those is the last, whose bit in a mask is the sign."""
    used = [0, 1, 2, 3, 63]
    return estimator.fit(WIDE * np.isin(range(64), used), y), used


@pytest.mark.parametrize("n_background", [1, 30])
@pytest.mark.parametrize("case", ["boosted", "forest", "amounts"])
def test_a_wide_forests_sampled_values_lie_within_their_errors(case, n_background):
    estimator, y, loss = {
        "boosted": (XGBClassifier(n_estimators=20, max_depth=4, n_jobs=1), TWO ^ (WIDE[:, 63] > 1), log_loss),
        "forest": (RandomForestClassifier(8, min_samples_leaf=30, max_features=None, random_state=0), TWO, log_loss),
        "amounts": (LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1), AMOUNT + WIDE[:, 63], squared),
    }[case]
    model, used = of_first_and_last(estimator, y)
    background = WIDE[100 : 100 + n_background]
    why = naze.shap(model, WIDE[:8], y=y[:8], background=background, scale="loss")

    def narrow_loss(model, truth, rows):
        wide = np.zeros((len(rows), 64))
        wide[:, used] = rows
        return loss(model, truth, wide)

    expected = np.zeros((8, 64))
    expected[:, used] = [brute_force(narrow_loss, model, WIDE[i, used], y[i], background[:, used])[0] for i in range(8)]
    assert why.diagnostics["converged"].all() and (why.diagnostics["background_sampled"] == n_background).all()
    assert (np.abs(why.values - expected) <= 4 * why.std_error + 1e-5).all()
    np.testing.assert_allclose(why.base_values + why.values.sum(1), why.prediction, atol=1e-5)


@pytest.mark.parametrize("n_background", [50, 600])
def test_a_forests_probability_of_zero_stays_zero_in_a_sample(n_background):
    model = RandomForestClassifier(10, max_features=None, random_state=0).fit(WIDE * (np.arange(64) < 4), TWO)
    asked = {"y": 1 - TWO[:4], "background": np.random.default_rng(1).normal(size=(n_background, 64)), "scale": "loss"}
    why = naze.shap(model, WIDE[:4], **asked)
    exact = naze.shap(model, WIDE[:4], **asked, groups={"rest": list(range(4, 64))}, method="exact")
    assert (np.abs(why.values[:, :4] - exact.values[:, :4]) <= 4 * why.std_error[:, :4]).all()


def test_a_loss_that_is_the_score_itself_has_the_values_of_tree_shap():
    model = LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1).fit(WIDE, AMOUNT + WIDE[:, 63] * WIDE[:, 40])
    asked = {"background": WIDE[100:120], "n_samples": 80_000}
    why = naze.shap(model, WIDE[:3], y=AMOUNT[:3], scale="loss", loss=lambda y, said: said + 50, **asked)
    np.testing.assert_allclose(why.values, naze.shap(model, WIDE[:3], background=WIDE[100:120]).values, atol=1e-8)
    assert (why.diagnostics["model_rows"] <= 80_000).all()


@settings(deadline=None, derandomize=True)
@given(st.floats(-150, 1e6))
def test_softplus(x):
    assert softplus(np.full(9, x)) == pytest.approx(np.logaddexp(0, x), rel=1e-12, abs=0)
