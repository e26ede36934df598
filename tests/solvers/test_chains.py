"""Values of a function of trees, from chains through them."""

import warnings
from itertools import permutations

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestRegressor

import naze
from naze.methods.shap import guide
from naze.problem import Problem
from naze.solvers import arrivals, chain_sums, chains
from tests import oracles


def table(seed, n=400):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdef"))
    y = X["a"] * X["b"] + X["c"] + (X["f"] > 0.3) * X["d"]
    return X.assign(b=X["b"].where(X["e"] < 1), f=pd.cut(X["f"], 9, labels=list("qwertyuio"), ordered=False)), y


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 200))
def test_the_steps_of_a_chain_are_the_changes_in_the_models_own_prediction(seed, n_leaves):
    X, y = table(seed)
    model = lightgbm.LGBMRegressor(n_estimators=6, num_leaves=n_leaves, min_child_samples=1, verbose=-1, n_jobs=1)
    model.fit(X, y + 1e6)
    references, orders, times = np.arange(1, 145), np.zeros((144, 6), np.int16), np.empty((9, 6, 32), np.int16)
    chain_sums.shuffle(np.random.default_rng(seed).random((144, 6), np.float32), orders, times)
    steps = np.zeros((1, *times.shape), np.float32)
    Problem.of_table(model, X).mixer().add_steps(0, references, np.arange(6), times, steps)
    joins = np.vstack(times.swapaxes(1, 2))
    donors = np.where(joins[:, None] <= np.arange(7)[:, None], 0, references.repeat(2)[:, None, None]).reshape(-1, 6)
    mixed = pd.DataFrame({name: X[name].array[donors[:, j]] for j, name in enumerate(X)})
    changes = np.diff(model.predict(mixed).reshape(-1, 7))
    np.testing.assert_allclose(np.vstack(steps[0].swapaxes(1, 2)), np.take_along_axis(changes, joins - 1, 1), atol=1e-5)


@pytest.mark.parametrize("n_leads", [1, 3, 10])
def test_luck_has_a_mean_of_zero_over_all_orders_of_any_game(n_leads, monkeypatch):
    monkeypatch.setattr(arrivals, "N_LEADS", n_leads)
    rng, orders = np.random.default_rng(0), np.array(list(permutations(range(6))), np.int16)
    scores, steps = rng.normal(size=64), np.zeros((720, 2, 6), np.float32)  # a score for each coalition
    for way, order in enumerate((orders, orders[:, ::-1])):
        np.put_along_axis(steps[:, way], order, np.diff(scores[(1 << order).cumsum(1)], prepend=scores[0]), 1)
    curve = arrivals.Curve.of(lambda s: np.c_[np.tanh(s), s**2], -1.5, 1.5, rng.normal(size=(1, 6)))
    luck, blocks = np.zeros((2, 720, min(n_leads, 6))), steps.reshape(-1, 32, 6).swapaxes(1, 2).copy()
    arrivals.fill_luck(curve, blocks, orders, np.full(720, scores[0]), np.zeros(720, int), luck)
    np.testing.assert_allclose(luck.mean(1), 0, atol=1e-12)
    assert luck.any() == (n_leads > 1)


@pytest.fixture(scope="module")
def fitted():
    X, y = table(0)
    model = lightgbm.LGBMClassifier(n_estimators=40, verbose=-1, n_jobs=1).fit(X, y > 0)
    return model, X, oracles.marginal(lambda rows: model.predict_proba(rows)[:, 1], X[:25], X)


@pytest.mark.parametrize("most_work", [guide.MAX_WORK, 0], ids=["exact scores", "estimated scores"])
def test_probabilities_converge_by_default_and_their_errors_cover(fitted, most_work, monkeypatch):
    model, X, truth = fitted
    monkeypatch.setattr(guide, "MAX_WORK", most_work)
    why = naze.shap(model, X[:25], background=X, scale="probability")
    assert (why.std_error.max(1) <= 0.01 * np.abs(why.values).max(1)).all()
    assert np.mean(np.abs(why.values - truth) <= 1.96 * why.std_error) >= 0.9


def test_the_probability_of_a_rare_class_converges_on_many_columns():
    X, y = make_classification(1500, 80, n_informative=40, weights=[0.95], flip_y=0.05, random_state=0)
    model = lightgbm.LGBMClassifier(n_estimators=50, verbose=-1, n_jobs=1).fit(X, y)
    why = naze.shap(model, X[:4], background=X, scale="probability")
    assert (why.std_error.max(1) <= 0.01 * np.abs(why.values).max(1)).all()


def test_sampling_outlasts_its_patience_only_where_it_can_converge(fitted, monkeypatch):
    model, X, _ = fitted
    monkeypatch.setattr(chains, "PATIENCE", 1000)
    notes = naze.shap(model, X[:10], background=X, scale="probability").diagnostics
    assert notes["converged"].all()
    hardest, needed = notes["model_rows"].argmax(), notes["model_rows"].max()
    assert needed > 5000
    monkeypatch.setattr(guide.Guide, "cap", 2500)
    with warnings.catch_warnings(action="ignore", category=naze.NazeWarning):
        why = naze.shap(model, X.iloc[[hardest]], background=X, scale="probability")
    assert why.diagnostics["model_rows"].max() <= 1000
    assert "1 of 1 not converged within the limit of 1,000 rows" in repr(why)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0, 1e-9, 0.01, 0.5, 1]), min_size=1, max_size=60), st.integers(1, 12))
def test_strata_hold_each_row_once_and_none_is_empty(chances, n_strata):
    strata = guide.stratified(np.array(chances)[:, None], n_strata)
    assert sorted(np.concatenate(strata)) == list(range(len(chances)))
    assert all(map(len, strata))
    assert len(strata) <= n_strata + 1


def test_a_rare_class_has_strata_of_its_own_and_its_errors_cover():
    X, y = table(1, 1000)
    model = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(X, is_rare := (y > y.quantile(0.98)).to_numpy())
    strata = guide.stratified(model.predict_proba(X)[:, 1:], guide.N_STRATA)
    assert {is_rare[stratum].mean() for stratum in strata} == {0, 1}
    why = naze.shap(model, X[:15], background=X, scale="probability")
    truth = oracles.marginal(lambda rows: model.predict_proba(rows)[:, 1], X[:15], X)
    assert np.mean(np.abs(why.values - truth) <= 1.96 * why.std_error) >= 0.9


def test_the_estimate_has_no_bias(fitted):
    model, X, truth = fitted
    runs = [naze.shap(model, X[:3], background=X, scale="probability", random_state=seed) for seed in range(25)]
    error_of_mean = np.mean([run.std_error for run in runs], 0) / 5
    assert (np.abs(np.mean([run.values for run in runs], 0) - truth[:3]) < 4 * error_of_mean).all()


def test_a_rows_answer_depends_on_neither_threads_nor_other_rows(fitted):
    model, X, _ = fitted
    options = {"background": X, "scale": "probability"}
    alone = naze.shap(model, X[3:4], **options, n_jobs=1)
    np.testing.assert_allclose(naze.shap(model, X[:8], **options, n_jobs=2).values[3:4], alone.values, atol=1e-9)


def test_columns_that_no_tree_tests_get_nothing():
    X = np.random.default_rng(0).normal(size=(300, 3))
    wide = sparse.hstack([sparse.csr_array((300, 40_000)), sparse.csr_array(X)], format="csr")
    model = RandomForestRegressor(3, max_depth=4, random_state=0).fit(wide, X[:, 0] * X[:, 1] + X[:, 2])
    why = naze.shap(model, wide[:2], background=wide, target=np.tanh)

    def narrow(rows):
        return np.tanh(model.predict(sparse.hstack([sparse.csr_array((len(rows), 40_000)), sparse.csr_array(rows)])))

    assert not why.values[:, :-3].any()
    assert (np.abs(why.values[:, -3:] - oracles.marginal(narrow, X[:2], X)) <= 4 * why.std_error[:, -3:] + 1e-9).all()
