"""The kernels on trees of any shape."""

import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import naze
from naze.trees import tree_shap
from naze.trees.ensemble import NUMERIC, Nodes, TreeEnsemble
from naze.trees.kernels import path

P = 5
VALUES = st.sampled_from([-1.0, 0.0, 0.5, 1.0, 2.0])
ROWS = st.lists(st.lists(VALUES | st.just(np.nan), min_size=P, max_size=P), min_size=1, max_size=4).map(np.array)
LEAVES = st.tuples(st.integers(-3, 3), st.integers(1, 50))
SHAPES = st.recursive(LEAVES, lambda t: st.tuples(st.integers(0, P - 1), VALUES, st.booleans(), t, t), max_leaves=30)
PLAYERS = st.sampled_from([[0, 1, 2, 3, 4], [0, 1, 0, 2, 1]]).map(np.array)


def grow(shape):
    """A nested shape as a scikit-learn-like tree, and as an ensemble."""
    rows = []

    def add(node):
        i = len(rows)
        rows.append(None)
        if len(node) == 2:
            rows[i] = [-1, -1, 0, 0, 0, node[1], node[0]]
        else:
            left, right = add(node[3]), add(node[4])
            rows[i] = [left, right, *node[:3], rows[left][5] + rows[right][5], 0]
        return i

    add(shape)
    left, right, column, threshold, missing_left, cover, value = np.array(rows, float).T
    tree = SimpleNamespace(
        children_left=left.astype(int),
        children_right=right.astype(int),
        feature=column.astype(int),
        threshold=threshold,
        missing_go_to_left=missing_left,
        weighted_n_node_samples=cover,
        value=value[:, None, None],
    )
    nodes = Nodes(
        left, right, column, threshold, missing_left, np.full(len(left), NUMERIC), cover, value[:, None], value
    )
    return tree, TreeEnsemble(nodes, [0, len(left)], [0], [0.0], None)


def solve(ensemble, X, players, background, pairs):
    columns = ensemble.columns
    background = None if background is None else background[:, columns]
    solver = tree_shap.TreeShapley(ensemble, players[columns], np.array([0]), background, pairs, 2, False)
    full = np.zeros((len(X), *[players.max() + 1] * (1 + pairs)))
    full[(slice(None), *np.ix_(*[solver.players] * (1 + pairs)))] = solver(X[:, columns], lambda _: None)[..., 0]
    return full


@given(SHAPES, ROWS, PLAYERS, st.booleans())
def test_any_tree_by_cover(shape, X, players, pairs):
    tree, ensemble = grow(shape)
    reference = oracles.interactions if pairs else oracles.shapley
    expected = [reference(oracles.tree_path_payoffs(tree, x, players)) for x in X]
    np.testing.assert_allclose(solve(ensemble, X, players, None, pairs), expected, atol=1e-12)


@given(SHAPES, ROWS, PLAYERS, st.booleans())
def test_any_tree_by_cover_from_tables(shape, X, players, pairs):
    tree, ensemble = grow(shape)
    reference = oracles.interactions if pairs else oracles.shapley
    expected = [reference(oracles.tree_path_payoffs(tree, x, players)) for x in X]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(path, "STEP_CYCLES", 1e9)
        found = solve(ensemble, np.tile(X, (35, 1)), players, None, pairs)
    np.testing.assert_allclose(found, np.concatenate([expected] * 35), atol=1e-12)


@pytest.mark.parametrize("depth", [1, 5, 9, 12, 16])
def test_tables_of_every_size_agree_with_lightgbm(depth, monkeypatch):
    """With several outputs, categories, missing values, more players than lanes, and paths too long for a table."""
    rng = np.random.default_rng(depth)
    X = np.where(rng.random((3000, 20)) < 0.1, np.nan, rng.integers(0, 6, (3000, 20)))
    options = {"max_depth": depth, "num_leaves": 200, "min_child_samples": 2, "verbose": -1}
    model = LGBMClassifier(n_estimators=3, **options).fit(X, rng.integers(0, 3, 3000), categorical_feature=[0, 1])
    monkeypatch.setattr(path, "STEP_CYCLES", 1e9)
    expected = model.predict(X[:101], pred_contrib=True).reshape(101, 3, 21)[..., :-1].swapaxes(1, 2)
    np.testing.assert_allclose(naze.shap(model, X[:101]).values, expected, atol=1e-12)
    pairs = naze.shap_interactions(model, X[:101]).values
    np.testing.assert_allclose(pairs.sum(2), expected, atol=1e-12)
    monkeypatch.setattr(path, "STEP_CYCLES", 0)
    np.testing.assert_allclose(pairs, naze.shap_interactions(model, X[:101]).values, atol=1e-12)


@pytest.mark.parametrize(
    "setting", [("LIST_STEPS", 1e9), ("LIST_STEPS", 1e-9), ("MAX_SLOTS", 0)], ids=["masks", "lists", "pair by pair"]
)
@given(SHAPES, ROWS, ROWS, PLAYERS, st.booleans())
def test_any_tree_against_a_background(setting, shape, X, background, players, pairs):
    tree, ensemble = grow(shape)

    def predict(rows):
        return [oracles.tree_path_payoffs(tree, row, np.zeros(P, int))[1] for row in rows]

    expected = oracles.marginal(predict, X, background, players, oracles.interactions if pairs else oracles.shapley)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree_shap, *setting)
        np.testing.assert_allclose(solve(ensemble, X, players, background, pairs), expected, atol=1e-12)


def test_a_path_of_120_distinct_features_has_its_closed_form():
    """The tree gives 1 only if all d features are 0. Against rows of ones, all d share that equally."""
    d, shape = 120, (1, 1)
    for j in range(d):
        shape = (j, 0.5, True, shape, (0, 2**j))  # every split halves the cover
    _, ensemble = grow(shape)
    zeros, players = np.zeros((1, d)), np.arange(d)
    np.testing.assert_allclose(solve(ensemble, zeros, players, zeros + 1, False), 1 / d, rtol=1e-12)
    np.testing.assert_allclose(solve(ensemble, zeros, players, None, False), (1 - 0.5**d) / d, rtol=1e-11)
    pairs = solve(ensemble, zeros, players, zeros + 1, True)[0]
    np.testing.assert_allclose(pairs[~np.eye(d, dtype=bool)], 1 / (2 * (d - 1)), rtol=1e-12)


def test_an_unpruned_tree_past_100_levels_adds_up():
    X, y = np.eye(120), np.random.default_rng(0).normal(size=120)
    model = DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() > 100
    result = naze.shap(model, X)
    np.testing.assert_allclose(result.base_values + result.values.sum(1), y, atol=1e-11)
    # Two of these rows differ in two columns only, so each pair's game has two players.
    both, neither = model.predict(X[0] + X[1:]), model.predict(np.zeros((1, 120)))
    expected = ((y[0] - neither) + (both - y[1:])).sum() / 2 / 120
    assert naze.shap(model, X[0], background=X).values[0, 0] == pytest.approx(expected, abs=1e-12)


@pytest.fixture(scope="module")
def wide_forest():
    rng = np.random.default_rng(0)
    X = (rng.random((1500, 40)) < 0.2).astype(float)
    return RandomForestRegressor(3, max_depth=28, random_state=0).fit(X, rng.normal(size=1500)), X


@pytest.mark.parametrize("function", [naze.shap, naze.shap_interactions])
def test_hashed_masks_and_tiles_agree_with_the_walk_by_pairs(wide_forest, function, monkeypatch):
    model, X = wide_forest
    whole = function(model, X[:70], background=X[:200]).values
    np.testing.assert_allclose(function(model, X[:2], background=X[:200]).values, whole[:2], atol=1e-12)  # by lists
    monkeypatch.setattr(tree_shap, "PART_MASKS", 1000)
    monkeypatch.setattr(tree_shap, "CHUNK_ROWS", 32)
    np.testing.assert_allclose(function(model, X[:70], background=X[:200]).values, whole, atol=1e-12)
    monkeypatch.setattr(tree_shap, "MAX_SLOTS", 0)
    np.testing.assert_allclose(function(model, X[:70], background=X[:200]).values, whole, atol=1e-12)


def test_a_sampled_background_keeps_the_sum_and_its_errors_cover_the_truth(wide_forest):
    model, X = wide_forest
    exact = naze.shap(model, X[:20], background=X)
    covered = []
    for seed in range(8):
        result = naze.shap(model, X[:20], background=X, n_samples=320, random_state=seed)
        np.testing.assert_allclose(result.base_values, model.predict(X).mean())
        np.testing.assert_allclose(result.values.sum(1), exact.values.sum(1), atol=1e-10)
        covered.append(np.abs(result.values - exact.values) <= 1.96 * result.std_error)
    assert 0.88 < np.mean(covered) < 0.99
    assert "320 sampled" in repr(result)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_ends_a_job_that_would_take_minutes():
    script = """
import numpy as np, naze, threading
from sklearn.ensemble import ExtraTreesRegressor
X = np.random.default_rng(0).normal(size=(30000, 12))
model = ExtraTreesRegressor(4).fit(X, X.prod(1))
naze.shap(model, X[:2], background=X[:2])
threading.Timer(1.5, print, ["busy"], {"flush": True}).start()
naze.shap(model, X, background=X)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as job:
        try:
            assert job.stdout.readline() == "busy\n"
            job.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in job.communicate(timeout=30)[1]
        finally:
            job.kill()
