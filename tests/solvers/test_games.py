from itertools import permutations

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import naze


def values_of(payoffs):
    p = len(payoffs).bit_length() - 1
    return naze.shapley_values(lambda present: payoffs[present @ (1 << np.arange(p))], p)


def test_the_worked_case():
    assert values_of(np.array([10, 14, 11, 17])) == pytest.approx([5, 2])


def test_too_many_players_are_refused_with_the_cost():
    with pytest.raises(naze.ArgumentError, match=r"1.1e\+12 payoffs"):
        naze.shapley_values(lambda present: 1 / 0, 40)
    with pytest.raises(naze.ArgumentError, match="40 features against 3 background rows"):
        naze.shap(
            lambda X: X[:, 0] if len(X) <= 3 else 1 / 0, np.ones((1, 40)), background=np.zeros((3, 40)), method="exact"
        )


games = st.builds(lambda p, seed: np.random.default_rng(seed).normal(size=2**p), st.integers(2, 7), st.integers(0, 999))


@given(games)
def test_local_accuracy_and_the_definition(v):
    np.testing.assert_allclose(values_of(v), oracles.shapley(v), atol=1e-12)
    assert values_of(v).sum() == pytest.approx(v[-1] - v[0])


@given(games)
def test_symmetry_and_linearity(v):
    s = np.arange(len(v))
    swapped = v[s & ~3 | (s & 1) << 1 | (s & 2) >> 1]
    both = values_of(v + swapped)
    assert both[0] == pytest.approx(both[1])
    np.testing.assert_allclose(values_of(3 * v - swapped), 3 * values_of(v) - values_of(swapped), atol=1e-12)


@given(games)
def test_consistency(v):
    holds_first = np.arange(len(v)) & 1
    assert values_of(v + holds_first * np.abs(v[::-1]))[0] >= values_of(v)[0]


def high_order(X):
    """Terms of order three to five, on which paired samples are not exact."""
    return X[:, 0] * X[:, 1] * X[:, 2] + np.tanh(X[:, 2:7].sum(1)) * 2 + (X[:, 5:10] > -0.7).all(1) + X[:, 1] * X[:, 8]


@given(st.integers(0, 999), st.sampled_from([1, 5, 300]), st.sampled_from([700, 3000, None]))
def test_sampled_values_add_up_and_give_nothing_to_what_equals_the_background(seed, n, n_samples):
    rng = np.random.default_rng(seed)
    x, background = rng.normal(size=(1, 12)), rng.normal(size=(n, 12))
    background[:, 2] = x[0, 2]
    x[:, 11] = background[:, 11] = np.nan
    a = naze.shap(high_order, x, background=background, method="kernel", n_samples=n_samples, random_state=seed)
    assert a.values.sum() == pytest.approx(high_order(x)[0] - high_order(background).mean())
    assert not a.values[0, [2, 11]].any()
    assert a.diagnostics["model_rows"][0] <= (n_samples or 200_000)


@pytest.fixture(scope="module")
def case():
    rng = np.random.default_rng(0)
    return rng.normal(size=(25, 10)), rng.normal(size=(400, 10))


@pytest.mark.parametrize(
    ("n", "n_samples"), [(1, 200), (10, 1000), (10, None), (100, 2500), (100, 8000), (400, 2000), (400, None)]
)
def test_intervals_cover_the_exact_values(case, n, n_samples):
    X, background = case[0], case[1][:n]
    exact = naze.shap(high_order, X, background=background, method="exact")
    np.testing.assert_allclose(exact.values[:2], oracles.marginal(high_order, X[:2], background), atol=1e-12)
    a = naze.shap(high_order, X, background=background, method="kernel", n_samples=n_samples)
    assert 0.90 <= np.mean(np.abs(a.values - exact.values) <= 1.96 * a.std_error) <= 0.99
    if n_samples is None:
        assert (a.std_error.max(1) <= 0.01 * np.abs(a.values).max(1)).all() and "; converged" in repr(a)


def test_the_error_falls_to_nothing_and_has_no_bias(case):
    X, background = case[0][:1], case[1][:4]
    exact = oracles.marginal(high_order, X, background)

    def error(n, seed=0):
        return (
            naze.shap(high_order, X, background=background, method="kernel", n_samples=n, random_state=seed).values
            - exact
        )

    errors = [np.abs(error(n)).max() for n in (200, 2000, 4090)]
    assert errors[0] > 3 * errors[1] and errors[2] < 1e-12
    repeats = np.concatenate([error(200, seed) for seed in range(200)])
    assert (np.abs(repeats.mean(0)) < 3.5 * repeats.std(0) / np.sqrt(200)).all()


@pytest.mark.parametrize(("n", "n_samples"), [(3, None), (3, 2900), (400, 20_000)])
def test_interactions(case, n, n_samples):
    X, background = case[0][:4], case[1][:n]
    expected = oracles.marginal(high_order, X, background, solve=oracles.interactions)
    a = naze.shap_interactions(high_order, X, background=background, n_samples=n_samples)
    np.testing.assert_allclose(a.values.sum((1, 2)), expected.sum((1, 2)), atol=1e-10)
    np.testing.assert_allclose(a.values, a.values.swapaxes(1, 2), atol=1e-12)
    assert a.method == ("kernel" if n_samples else "exact")
    misses, is_sampled = np.abs(a.values - expected), a.std_error > 1e-12
    assert is_sampled.any() == bool(n_samples) and misses[~is_sampled].max(initial=0) < 1e-10
    assert not n_samples or np.mean(misses[is_sampled] <= 1.96 * a.std_error[is_sampled]) >= 0.92


@pytest.mark.parametrize("n_samples", [None, 450])
def test_owen_values_are_the_mean_over_orders_that_keep_groups_together(case, n_samples):
    def f(X):
        return np.tanh(X.sum(1)) + X[:, 0] * X[:, 3] * X[:, 5]

    x, b, union = case[0][:1, :6], case[1][:10, :6], np.array([0, 0, 0, 1, 2, 2])
    v, totals, count = next(oracles.marginal_payoffs(f, x, b)), np.zeros(6), 0
    for order in permutations(range(6)):
        if np.count_nonzero(np.diff(union[list(order)])) == 2:
            totals[list(order)] += np.diff(v[np.r_[0, np.cumsum(1 << np.array(order))]])
            count += 1
    groups = {"a": [0, 1, 2], "c": [4, 5]}
    a = naze.shap(f, x, background=b, groups=groups, owen=True, n_samples=n_samples)
    assert (np.abs(a.values[0] - totals / count) <= 3 * a.std_error[0] + 1e-12).all()
    assert a.std_error.any() == bool(n_samples) and "Owen" in repr(a)
    whole = naze.shap(f, x, background=b, groups=groups)
    np.testing.assert_allclose(whole.values[0], np.bincount(union, totals / count))


@pytest.mark.parametrize("kind", ["flags", "numbers"])
def test_intervals_cover_an_interaction_with_rare_background_rows(kind):
    rng = np.random.default_rng(0)
    rare = np.arange(5000) < 25
    others = rng.random((5000, 6)) < 0.5 if kind == "flags" else rng.normal(size=(5000, 6))
    background = np.c_[others, ~rare & (rng.random(5000) < 0.3), rare].astype(float)
    row = np.array([[1.0 if kind == "flags" else 4.0] * 6 + [1, 0]])
    truth = row - background.mean(0)
    truth[0, 6:] = 50 * rare.mean() * np.array([1, -1])

    def f(X):
        return X[:, :6].sum(1) + 100 * X[:, 6] * X[:, 7]

    runs = naze.concat([naze.shap(f, row, background=background, random_state=seed) for seed in range(20)])
    assert np.mean((np.abs(runs.values - truth) <= 1.96 * runs.std_error)[:, 6:]) >= 0.9


def test_a_rule_of_ten_conditions_is_looked_for_and_never_ruled_out():
    def f(X):
        return X[:, 10:].sum(1) + 1000.0 * (X[:, :5].all(1) & ~X[:, 5:10].any(1))

    x, background = np.ones((1, 20)), np.zeros((1, 20))
    truth = np.repeat([1000 / 1260, -1000 / 1260, 1], [5, 5, 10])
    with pytest.warns(naze.NazeWarning, match="did not converge"):
        a = naze.shap(f, x, background=background)
    assert (np.abs(a.values - truth) <= 3 * a.std_error).all() and a.std_error.max() < 0.2
    missed = naze.shap(f, x, background=background, n_samples=100)
    assert np.abs(missed.values[0, :10]).max() < 1e-6 and (missed.std_error > 0.01).all()


def test_a_run_that_ends_far_from_its_aim_warns_once_unless_its_budget_was_set():
    def noise(X):
        return np.sin(99 * X.sum(1))

    X = np.random.default_rng(0).normal(size=(1002, 60))
    with pytest.warns(naze.NazeWarning, match="did not converge within 200,000 model rows: for 2 of 2") as caught:
        a = naze.shap(noise, X[:2], background=X[2:])
    assert len(caught) == 1
    np.testing.assert_allclose(a.diagnostics["error"], a.std_error.max(1) / np.abs(a.values).max(1))
    assert not naze.shap(noise, X[:2], background=X[2:], n_samples=9000).diagnostics["converged"].any()
    with pytest.warns(naze.NazeWarning, match="did not converge"):
        naze.shap(lambda texts: np.sin([len(text) for text in texts]), " ".join("w" * n for n in range(1, 60)))


def test_only_enumeration_is_called_exact():
    def flat(X):
        return np.zeros(len(X))

    few, many = (naze.shap(flat, np.ones((1, p)), background=np.zeros((1, p)), method="kernel") for p in (5, 30))
    assert "exact" in repr(few)
    assert "exact" not in repr(many) and not many.std_error.any()


def test_a_long_text_gets_values_within_their_errors():
    n = 600
    weights = np.random.default_rng(0).normal(size=n)

    def model(texts):
        present = np.zeros((len(texts), n))
        for row, text in zip(present, texts, strict=True):
            row[[int(word[1:]) for word in text.split()]] = 1
        return present @ weights + present[:, :2].prod(1) + present[:, 2:5].prod(1)

    truth = weights + np.r_[[1 / 2] * 2, [1 / 3] * 3, [0] * (n - 5)]
    why = naze.shap(model, " ".join(f"w{i}" for i in range(n)), n_samples=2400)[0]
    assert why.values.sum() == pytest.approx(truth.sum())
    assert np.mean(np.abs(why.values - truth) <= 1.96 * why.std_error) > 0.9
    assert np.linalg.norm(why.values - truth) < 0.1 * np.linalg.norm(truth)


def test_intervals_cover_a_rare_class_against_few_background_rows():
    """A few coalitions then make most of the variance."""
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(25, 11)), rng.normal(size=11)

    def chance(rows):
        return expit(np.asarray(rows) @ weights - 6)

    truth, options = oracles.marginal(chance, X[:20], X[20:]), {"method": "kernel", "n_samples": 600}
    runs = [naze.shap(chance, X[:20], background=X[20:], random_state=seed, **options) for seed in range(20)]
    assert np.mean([np.abs(run.values - truth) <= 1.96 * run.std_error for run in runs]) >= 0.93


def test_an_interaction_that_the_sample_missed_is_allowed_for_where_the_games_cancel():
    """The mean values are tiny beside each game's, and so beside what a game may hide."""

    def hiding(rows):
        rows = np.asarray(rows)
        return rows.sum(1) + 0.5 * ((rows[:, :5] == 0).all(1) & (rows[:, 5:10] == 1).all(1))

    row, background = np.zeros((1, 14)), np.array([[1.0] * 14, [-1.1] * 14])
    truth = oracles.marginal(hiding, row, background)
    for seed in range(10):
        why = naze.shap(hiding, row, background=background, method="kernel", n_samples=400, random_state=seed)
        assert (np.abs(why.values - truth) <= 1.96 * why.std_error).all()
        assert not why.diagnostics["converged"].any()
