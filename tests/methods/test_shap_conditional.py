import numpy as np
import oracles
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import naze

SIGMA = np.array([[1, 0.8, 0.3, 0], [0.8, 1, 0.1, 0], [0.3, 0.1, 1, -0.5], [0, 0, -0.5, 1]])
X = np.random.default_rng(0).multivariate_normal(np.zeros(4), SIGMA, 6000)
W = np.array([2.0, 0, 1, -1])


def closed_form(x, mean, sigma, square=False):
    """E[W . X | X_S], or E[(W . X)^2 | X_S], for a Gaussian."""
    payoffs = []
    for s in oracles.coalitions(4):
        gain = sigma[:, s] @ np.linalg.inv(sigma[np.ix_(s, s)])
        first = W @ (mean + gain @ (x - mean)[s])
        payoffs.append(first**2 + W @ (sigma - gain @ sigma[s]) @ W if square else first)
    return oracles.shapley(np.array(payoffs))


def test_a_linear_model_has_a_closed_form_even_behind_pca():
    model = make_pipeline(PCA(), LinearRegression()).fit(X, X @ W)
    a = naze.shap(model, X[:5], background=X, absent="conditional")
    assert (a.method, a.diagnostics["dependence"]) == ("linear", "gaussian")
    np.testing.assert_allclose(a.values, [closed_form(x, X.mean(0), np.cov(X.T)) for x in X[:5]], atol=1e-6)
    as_function = naze.shap(lambda rows: rows @ W, X[:5], background=X, absent="conditional", method="exact")
    np.testing.assert_allclose(as_function.values, a.values, atol=1e-6)


@pytest.mark.parametrize(("dependence", "error"), [("gaussian", 0.03), ("copula", 0.03), ("neighbours", 0.1)])
def test_a_curved_model_on_a_gaussian(dependence, error):
    a = naze.shap(lambda rows: (rows @ W) ** 2, X[:6], background=X, absent="conditional", dependence=dependence)
    expected = np.array([closed_form(x, X.mean(0), np.cov(X.T), square=True) for x in X[:6]])
    assert np.linalg.norm(a.values - expected) < error * np.linalg.norm(expected)
    np.testing.assert_allclose(a.values.sum(1), a.prediction - a.base_values)


def test_the_copula_serves_skewed_columns():
    a = naze.shap(lambda rows: np.log(rows) @ W, np.exp(X[:4]), background=np.exp(X), absent="conditional")
    assert a.diagnostics["dependence"] == "copula"
    np.testing.assert_allclose(a.values, [closed_form(x, X.mean(0), np.cov(X.T)) for x in X[:4]], atol=0.08)


def test_mixed_tables_follow_the_frequencies_of_their_categories():
    frame = pd.DataFrame({"a": np.where(X[:, 0] > 0, "hi", None), "b": X[:, 1] > 0, "c": (X[:, 2] > 0.5).astype(int)})

    def f(rows):
        return rows["a"].isna() * (1.0 + rows["c"])

    a = naze.shap(f, frame[:3], background=frame, absent="conditional", method="exact")
    cells = frame.fillna("").to_numpy()
    for row, values in zip(cells, a.values, strict=False):
        payoffs = [f(frame)[(cells == row)[:, s].all(1)].mean() for s in oracles.coalitions(3)]
        np.testing.assert_allclose(values, oracles.shapley(np.array(payoffs)), atol=0.02)
    with pytest.raises(naze.ArgumentError, match="neighbours"):
        naze.shap(f, frame[:1], background=frame, absent="conditional", dependence="gaussian")


@pytest.mark.parametrize("dependence", ["closed form", "gaussian", "copula", "neighbours"])
def test_intervals_cover_the_values_of_the_distribution_that_the_background_came_from(dependence):
    model = LinearRegression().fit(X, X @ W) if dependence == "closed form" else lambda rows: rows @ W
    options = {"absent": "conditional", "dependence": dependence.replace("closed form", "gaussian")}
    runs = naze.concat([naze.shap(model, part[:2], background=part[2:], **options) for part in np.split(X, 12)])
    misses = runs.values - [closed_form(x, np.zeros(4), SIGMA) for x in runs.data]
    assert np.mean(np.abs(misses) <= 1.96 * runs.std_error) >= 0.88
    assert runs.std_error.mean() < 3 * misses.std()
    assert "fitting the dependence" in repr(runs)


def test_a_curved_dependence_is_not_taken_for_a_gaussian_one():
    square = np.c_[X[:2000, 0], X[:2000, 0] ** 2 + 0.3 * X[2000:4000, 0], X[:2000, 3]]
    a = naze.shap(lambda rows: rows[:, 1], np.array([[2.0, 4, 0]]), background=square, absent="conditional")
    # Either of the first two columns tells that the output is 4, against a mean of 1.
    assert (np.abs(a.values - [1.5, 1.5, 0]) <= 3 * a.std_error).all() and a.std_error.max() < 0.5
    product = np.c_[X[:, [0, 3]], X[:, 0] * X[:, 3]]
    a = naze.shap(lambda rows: rows[:, 2], product[:1], background=product, absent="conditional", n_samples=500)
    assert a.diagnostics["dependence"] == "neighbours"


@pytest.mark.parametrize("dependence", ["gaussian", "copula", "neighbours"])
def test_the_smallest_background_has_errors_too(dependence):
    a = naze.shap(lambda rows: rows @ W, X[:2], background=X[2:22], absent="conditional", dependence=dependence)
    assert np.isfinite(a.std_error).all() and (a.std_error > 0.01).all()
