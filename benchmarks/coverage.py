"""How often a 95% interval, the value ± 1.96 standard errors, holds the exact value."""

from itertools import combinations
from math import comb

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import naze
from benchmarks.harness import Row

FLOOR, GOAL = 0.88, 0.93
N_ROWS = 30
N_RUNS = 40


def covered(job, results, truth):
    """One row of the table. Values that are zero and found to be zero would flatter it, and are left out."""
    values = np.array([each.values for each in results])
    errors = np.array([each.std_error for each in results])
    truth = np.broadcast_to(truth, values.shape)
    rounding = 1e-6 * np.abs(truth).max()
    misses = np.abs(values - truth)
    counted = np.maximum(np.abs(truth), np.abs(values)) > rounding
    share = np.mean((misses <= 1.96 * errors + rounding)[counted])
    unwarned = np.sum((misses > rounding) & (errors < 1e-3 * rounding))
    notes = [f"{unwarned} of {counted.sum():,} values wrong with a zero error"]
    if "model_rows" in results[0].diagnostics:
        notes.append(f"{np.mean([each.diagnostics['model_rows'] for each in results]):,.0f} model rows per row")
    verdict = " (below the floor)" if share < FLOOR else " (below the goal)" if share < GOAL else ""
    return Row(job, f"{share:.0%}{verdict}", agreement="; ".join(notes))


def tables(data):
    """No constant of the errors was chosen on these."""
    for name in ("adult", "housing", "spam"):
        X, y = getattr(data, name)()
        yield name, X.to_numpy(), y


def kernel(data):
    """Trees behind a function, so that Tree SHAP gives the exact values."""
    for name, X, y in tables(data):
        rng = np.random.default_rng(0)
        background = X[rng.choice(len(X), 4000, replace=False)]
        tree = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, y)
        boosted = LGBMRegressor(n_estimators=20, num_leaves=12, verbose=-1, n_jobs=1).fit(X, y)
        cases = [
            ("one tree", tree, 5 * N_ROWS, background),
            ("boosted trees", boosted, N_ROWS, background),
            ("boosted trees, 20 background rows", boosted, N_ROWS, background[:20]),
        ]
        for kind, model, n, reference in cases:
            rows = X[rng.choice(len(X), n)]
            truth = naze.shap(model, rows, background=reference).values
            found = naze.shap(lambda Z, model=model: model.predict(Z), rows, background=reference, method="kernel")
            yield covered(f"Kernel SHAP, {name}, {kind}", [found], truth)


def guided(data):
    X, y = data.adult()
    X = X.to_numpy()[:, [0, 4, 5, 7, 10, 11, 12]]
    model = LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1).fit(X, y)
    options = {"background": X[-3000:], "scale": "probability"}
    truth = naze.shap(model, X[:N_ROWS], **options, method="exact").values
    yield covered("SHAP of a booster's probability, adult", [naze.shap(model, X[:N_ROWS], **options)], truth)


def rare(data):
    """An interaction with one background row in 200, which no background row's own prediction shows."""
    rng = np.random.default_rng(0)
    is_rare = np.arange(5000) < 25
    background = np.c_[rng.normal(size=(5000, 6)), ~is_rare & (rng.random(5000) < 0.3), is_rare]
    row = np.array([[2.0] * 6 + [1, 0]])
    truth = row - background.mean(0)
    truth[0, 6:] = 50 * is_rare.mean() * np.array([1, -1])

    def model(Z):
        return Z[:, :6].sum(1) + 100 * Z[:, 6] * Z[:, 7]

    runs = [naze.shap(model, row, background=background, random_state=seed) for seed in range(N_RUNS)]
    yield covered("Kernel SHAP, the two features of a rare interaction", [run[:, 6:] for run in runs], truth[:, 6:])


def gaussian_values(rows, sigma, weights):
    """Conditional Shapley values of a linear function of a centred Gaussian, from the definition."""
    p = len(weights)
    values = np.zeros(rows.shape)
    for size in range(1, p + 1):
        for members in map(list, combinations(range(p), size)):
            payoffs = rows[:, members] @ np.linalg.solve(sigma[np.ix_(members, members)], sigma[members] @ weights)
            shares = np.full(p, -1 / (p * comb(p - 1, size)) if size < p else 0.0)
            shares[members] = 1 / (p * comb(p - 1, size - 1))
            values += payoffs[:, None] * shares
    return values


def conditional(data):
    """Each run has a new background from a known distribution, whose own values are the truth."""
    cases = [("closed form", 5, 0.6), ("gaussian", 5, 0.6), ("copula", 5, 0.6)]
    cases += [("neighbours", 5, 0), ("neighbours", 5, 0.6), ("neighbours", 10, 0.9)]
    for dependence, p, correlation in cases:
        weights = np.resize([1, 0.8, -0.6, 0.4, 0], p)
        sigma = correlation ** np.abs(np.subtract.outer(range(p), range(p)))
        runs, truths = [], []
        for seed in range(N_RUNS // 4):
            X = np.random.default_rng(seed).multivariate_normal(np.zeros(p), sigma, 1003)
            rows, background = X[:3], X[3:]
            options = {"background": background, "absent": "conditional"}
            if dependence == "closed form":
                model = LinearRegression().fit(X, X @ weights)
                runs.append(naze.shap(model, rows, **options, dependence="gaussian"))
            else:
                runs.append(naze.shap(lambda Z, w=weights: Z @ w, rows, **options, dependence=dependence))
            truths.append(gaussian_values(rows, sigma, weights))
        yield covered(f"Conditional SHAP, {dependence}, {p} columns, correlation {correlation}", runs, truths)


def permutation(data):
    """Samples of 500 rows. The truth is the importance on the whole table that they are drawn from."""
    X, y = data.housing()
    X = X.to_numpy()
    regressor = LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1).fit(X, y)
    cases = [("housing", regressor, X, y, scoring) for scoring in ("r2", "neg_median_absolute_error")]
    X, y = data.adult()
    X = X.to_numpy()[:, [0, 4, 5, 7, 10, 12]]
    X = (X - X.mean(0)) / X.std(0)
    classifier = LogisticRegression().fit(X, y)
    cases += [("adult", classifier, X, y, scoring) for scoring in ("accuracy", "roc_auc", "neg_log_loss", "f1")]
    for name, model, X, y, scoring in cases:
        truth = naze.permutation_importance(model, X, y, scoring=scoring, n_repeats=10).values
        runs = []
        for seed in range(N_RUNS // 2):
            rows = np.random.default_rng(seed).choice(len(X), 500)
            runs.append(naze.permutation_importance(model, X[rows], y[rows], scoring=scoring, random_state=seed))
        yield covered(f"Permutation importance, {name}, {scoring}", runs, truth)


def sobol(data):
    """Of a sum, a column's index is its share of the variances."""
    rng = np.random.default_rng(1)
    cases = {
        "normal columns": rng.normal(size=(20_000, 3)) * [1, 2, 3],
        "a log-normal column": np.c_[40 * rng.normal(size=20_000), rng.lognormal(0, 2, 20_000)],
        "housing's counts": data.housing()[0].to_numpy()[:, 3:7],
        "spam's run lengths": data.spam()[0].to_numpy()[:, -3:],
    }
    for name, X in cases.items():
        runs = [naze.sensitivity(lambda Z: Z.sum(1), X, method="sobol", random_state=seed) for seed in range(N_RUNS)]
        yield covered(f"Sobol indices, {name}", runs, X.var(0) / X.var(0).sum())


def lime(data):
    """The truth is the same fit to twenty times the neighbours. Also, how often a fit is called poor."""
    for name, X, _ in tables(data):
        X = (X - X.mean(0)) / X.std(0)
        weights = np.random.default_rng(0).normal(size=X.shape[1])
        signs = np.argsort(-np.mean(np.median(X, 0) < X, 0))[:2]  # the columns that their medians split most evenly
        middle = np.median(X[:, signs], 0)
        models = {
            "an additive model": lambda Z, weights=weights: Z @ weights,
            "a product of two signs": lambda Z, j=signs, middle=middle: np.where(Z[:, j] > middle, 1, -1).prod(1),
        }
        for kind, model in models.items():
            poor = naze.lime(model, X[:N_ROWS], background=X).diagnostics["poor_fit"]
            yield Row(f"LIME, {name}, {kind}", f"{poor.mean():.0%} called a poor fit")
    X = data.housing()[0].to_numpy()
    X = (X - X.mean(0)) / X.std(0)

    def curved(Z):
        return expit(Z[:, :4].sum(1) + Z[:, 0] * Z[:, 7])

    truth = naze.lime(curved, X[:5], background=X, n_samples=400_000, random_state=N_RUNS).values
    runs = [naze.lime(curved, X[:5], background=X, random_state=seed) for seed in range(N_RUNS // 4)]
    yield covered("LIME's weights, housing", runs, truth)


SUITES = [kernel, guided, rare, conditional, permutation, sobol, lime]
