"""Where exact values would be slow, each tree gets its own sample of the background."""

import pickle

import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor

import naze
from naze.trees import dealt_shap, tree_shap


@pytest.fixture(autouse=True)
def small_models_count_as_slow(monkeypatch):
    monkeypatch.setattr(dealt_shap, "SLOW_WORK", 1000)
    monkeypatch.setattr(dealt_shap, "N_DRAWS", 2400)


def noisy(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    X[:, 3], X[:, 4] = rng.integers(4, size=n), 1
    y = X[:, 0] * X[:, 1] + (X[:, 3] == 2) + X[:, 2] + rng.normal(size=n)
    X[rng.random(n) < 0.1, 2] = np.nan
    return X, y


X, y = noisy()
FOREST = RandomForestRegressor(30, random_state=0).fit(X, y)
MODELS = {
    "forest": FOREST,
    "few trees": RandomForestRegressor(5, random_state=0).fit(X, y),
    "two classes": RandomForestClassifier(30, random_state=0).fit(X, y > 0),
    "three classes": RandomForestClassifier(30, random_state=0).fit(X, np.digitize(y, [-1, 1])),
    "boosting": HistGradientBoostingRegressor(max_iter=40, categorical_features=[3]).fit(X, y),
}


@pytest.mark.parametrize("name", MODELS)
def test_estimates_add_up_and_their_errors_cover_the_exact_values(name):
    exact = naze.shap(MODELS[name], X[:40], background=X, method="tree")
    assert not exact.std_error.any()
    runs = [naze.shap(MODELS[name], X[:40], background=X, random_state=seed) for seed in range(4)]
    for why in runs:
        assert "for each tree" in repr(why)
        np.testing.assert_allclose(why.base_values, exact.base_values, atol=1e-9)
        np.testing.assert_allclose(why.base_values + why.values.sum(1), exact.prediction, atol=1e-9)
        assert not why.values[:, 4].any()
    misses = np.array([np.abs(why.values - exact.values) for why in runs])[:, :, :4]
    errors = np.array([why.std_error for why in runs])[:, :, :4]
    assert np.mean(misses <= 1.96 * errors) > 0.9
    assert np.median(errors) < 4 * np.median(misses)
    assert misses.mean() < 0.03 * np.abs(exact.values).max(1).mean()


def test_estimates_agree_with_brute_force():
    why = naze.shap(FOREST, X[:2], background=X)
    assert (np.abs(why.values - oracles.marginal(FOREST.predict, X[:2], X)) <= 3.5 * why.std_error + 1e-12).all()


def test_pairs_are_estimated_too():
    pairs = naze.shap_interactions(FOREST, X[:10], background=X)
    exact = naze.shap_interactions(FOREST, X[:10], background=X, method="tree")
    assert np.mean(np.abs(pairs.values - exact.values)[:, :4, :4] <= 1.96 * pairs.std_error[:, :4, :4]) > 0.9
    np.testing.assert_allclose(pairs.values.sum((1, 2)), exact.values.sum((1, 2)), atol=1e-9)


def test_a_small_background_stays_exact():
    assert not naze.shap(FOREST, X[:3], background=X[:150]).std_error.any()


def test_a_rows_estimate_depends_on_neither_the_other_rows_nor_the_way_it_is_asked(monkeypatch):
    whole = naze.shap(FOREST, X[:50], background=X)
    monkeypatch.setattr(tree_shap, "LIST_STEPS", 1)  # so that one row takes the other kernel
    explain = pickle.loads(pickle.dumps(naze.Explainer(FOREST, background=X)))
    assert explain.is_sampled
    for one in (naze.shap(FOREST, X[7:8], background=X, n_jobs=1), explain(X[7:8])):
        np.testing.assert_allclose(one.values, whole.values[7:8], atol=1e-12)
        np.testing.assert_allclose(one.std_error, whole.std_error[7:8], atol=1e-12)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_the_base_is_the_models_own_mean_over_any_background(seed):
    background = noisy(400, seed)[0]
    why = naze.shap(FOREST, X[:1], background=background)
    assert why.base_values[0] == pytest.approx(FOREST.predict(background).mean(), abs=1e-9)
