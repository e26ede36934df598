"""The scores of survival models, rankers, clusterers and outlier detectors."""

import lightgbm
import numpy as np
import pytest
from command import run  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import noise, table
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import adjusted_rand_score, ndcg_score, roc_auc_score

import naze
from naze.methods.ordering import Concordance, Ndcg


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 30))
def test_concordance_counts_every_pair_and_its_influences_are_its_slopes(seed, n):
    rng = np.random.default_rng(seed)
    times, risks, events = rng.integers(1, 6, n), rng.integers(0, 4, n), rng.integers(0, 2, n)
    times[0], events[0] = 0, 1
    first = events[:, None] * ((times[:, None] < times) | ((times[:, None] == times) & (events == 0)))
    right = (np.sign(risks[:, None] - risks) + 1) / 2

    def by_pairs(weights):
        return weights @ (first * right) @ weights / (weights @ first @ weights)

    weights = rng.uniform(0.5, 2, n)
    score, influences = Concordance(times, events, weights)(risks)
    assert score == pytest.approx(by_pairs(weights))
    slopes = [(by_pairs(weights * (1 + 1e-6 * row)) - score) / 1e-6 for row in np.eye(n)]
    np.testing.assert_allclose(influences / n, slopes, atol=1e-5)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([None, 1, 3]))
def test_ndcg_is_scikit_learns_for_queries_in_any_order(seed, cut):
    rng = np.random.default_rng(seed)
    queries = rng.permutation(np.repeat(np.arange(4), rng.integers(2, 7, 4)))
    relevance, scores = rng.integers(1, 5, len(queries)), rng.integers(0, 3, len(queries))
    each = [ndcg_score([2.0 ** relevance[queries == q] - 1], [scores[queries == q]], k=cut) for q in range(4)]
    assert Ndcg(relevance, queries, np.ones(len(queries)), cut)(scores)[0] == pytest.approx(np.mean(each))


def test_a_ranker_has_the_ndcg_that_its_library_reports():
    X = table().assign(query=np.arange(400) // 8)
    y = np.digitize(X["a"] + noise() / 2, [1, 2])
    rows, sizes = X[["a", "b", "c"]], [8] * 50
    model = lightgbm.LGBMRanker(n_estimators=40, verbose=-1, n_jobs=1, min_child_samples=3)
    model.fit(rows, y, group=sizes, eval_set=[(rows, y)], eval_group=[sizes], eval_at=[3])
    found = naze.permutation_importance(model, X, y, queries="query", scoring="ndcg@3")
    assert found.diagnostics["score"] == pytest.approx(model.evals_result_["training"]["ndcg@3"][-1], abs=1e-3)
    assert (found.scale, found.ranking()[0]) == ("NDCG@3", 0)
    with pytest.raises(naze.ArgumentError, match="Pass queries="):
        naze.permutation_importance(model, X, y, scoring="ndcg")


def test_the_error_of_ndcg_is_its_spread_over_new_queries():
    def importance(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 2))
        y = np.digitize(X[:, 0] + rng.normal(size=400), [0, 1, 2])
        found = naze.permutation_importance(lambda rows: rows @ [1, 0.3], X, y, queries=np.arange(400) // 10)
        return found.values[0], found.std_error[0]

    values, errors = np.transpose([importance(seed) for seed in range(60)])
    assert 0.75 < errors.mean() / values.std() < 1.6


def test_a_clusterer_is_judged_by_its_own_clusters_or_against_labels():
    X = table()
    sides = np.arange(400) % 2
    X["b"] += 12 * sides
    model = KMeans(2, n_init=1, random_state=0).fit(X)
    np.testing.assert_allclose(naze.permutation_importance(model, X).values, [0, 0.5, 0], atol=0.04)
    labels = np.where(X["a"] + 3 * sides > 1.5, "yes", "no")
    found = naze.permutation_importance(model, X, labels)
    assert found.diagnostics["score"] == pytest.approx(adjusted_rand_score(labels, model.labels_))


def test_a_detector_is_judged_by_its_own_order_or_against_the_rarer_label():
    X = table().assign(c=0.0)
    is_odd = np.abs(X["a"]) > 2
    model = IsolationForest(n_estimators=20, random_state=0).fit(X)
    own = naze.permutation_importance(model, X)
    assert own.diagnostics["score"] == pytest.approx(1) and own.values[0] > 0.2 and own.values[2] == 0
    for y in (is_odd, np.where(is_odd, -1, 1), np.where(is_odd, "fraud", "fine")):
        found = naze.permutation_importance(model, X, y)
        assert found.diagnostics["score"] == pytest.approx(roc_auc_score(is_odd, -model.score_samples(X)))


def test_any_other_model_needs_labels():
    with pytest.raises(naze.ArgumentError, match="Pass them as y"):
        naze.permutation_importance(lambda rows: rows["a"], table())


def test_the_command_line_takes_queries(run):  # noqa: F811
    X = table(100)
    y, queries = (X["a"] + noise(100) > 0).astype(int), np.arange(100) // 10
    model = lightgbm.LGBMRanker(n_estimators=3, verbose=-1, n_jobs=1).fit(X, y, group=[10] * 10)
    model.booster_.save_model("ranker.txt")
    X.assign(y=y, query=[f"q{each}" for each in queries]).to_csv("rows.csv", index=False)
    labels = ("--label", "y", "--query", "query")
    done = run("importance", "ranker.txt", "rows.csv", "--method", "permutation", *labels, "--out", "found.npz")
    assert done.code == 0, done.err
    expected = naze.permutation_importance(model, X, y, queries=queries)
    np.testing.assert_allclose(naze.load("found.npz").values, expected.values)
