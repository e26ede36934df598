"""SHAP from predictions alone. A booster is hidden behind a function, so that Tree SHAP gives the exact values."""

from pathlib import Path
from time import perf_counter

import numpy as np
import shap
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import naze
from benchmarks.data import pipeline_for
from benchmarks.harness import Row, race, seconds
from benchmarks.trees import booster, ours

N_ROWS = 6
FIGURE = Path(__file__).parent.parent / "docs" / "images" / "kernel.png"


def by_naze(f, X, background, budget):
    return naze.shap(f, X, background=background, n_samples=budget).values


def by_kernel(f, X, background, budget):
    explainer = shap.KernelExplainer(f, background)
    return explainer.shap_values(X, nsamples=budget // len(background), l1_reg=False, silent=True)


def by_permutation(f, X, background, budget):
    explainer = shap.PermutationExplainer(f, shap.maskers.Independent(background, len(background)), seed=0)
    return explainer(X, max_evals=budget // len(background), silent=True).values


def by_oddshap(f, X, background, budget):
    from shapiq.approximator import OddSHAP

    def values(x):
        def game(coalitions):
            mixed = np.where(np.atleast_2d(coalitions)[:, None], x, background)
            return f(mixed.reshape(-1, len(x))).reshape(-1, len(background)).mean(1)

        found = OddSHAP(len(x), random_state=0).approximate(budget // len(background), game)
        return [found[(j,)] for j in range(len(x))]

    return np.array([values(x) for x in X])


METHODS = {
    "naze": (by_naze, [4000, 7000, 12_000, 20_000, 50_000]),
    "shap Kernel": (by_kernel, [20_000, 50_000, 210_000]),
    "shap Permutation": (by_permutation, [20_000, 50_000, 210_000]),
    "shapiq OddSHAP": (by_oddshap, [20_000, 50_000, 210_000]),
}


def curves(X, y):
    """For each method and budget: the model rows and seconds per row explained, and the relative error."""
    model, rng = booster(X, y), np.random.default_rng(0)
    rows, background = X[rng.choice(len(X), N_ROWS)], X[rng.choice(len(X), 100)]
    exact, asked = naze.shap(model, rows, background=background).values, []

    def f(batch):
        asked.append(len(batch))
        return model.predict(batch, output_margin=True)

    def point(method, budget):
        asked.clear()
        start = perf_counter()
        error = np.linalg.norm(method(f, rows, background, budget) - exact, axis=1) / np.linalg.norm(exact, axis=1)
        return sum(asked) / N_ROWS, (perf_counter() - start) / N_ROWS, error.mean()

    for method, budgets in METHODS.values():
        method(f, rows[:1], background, budgets[0])
    return {name: {budget: point(method, budget) for budget in budgets} for name, (method, budgets) in METHODS.items()}


def kernel(data):
    from matplotlib.figure import Figure

    figure = Figure((9, 6), layout="constrained")
    for (X, y), axes in zip((data.adult(), data.spam()), figure.subplots(2, 2), strict=True):
        found, table = curves(X.to_numpy(), y), f"{X.shape[1]} features"
        for name, points in found.items():
            *costs, error = np.array(list(points.values())).T
            for ax, cost, unit in zip(axes, costs, ("Model rows", "Seconds"), strict=True):
                ax.loglog(cost[error > 1e-5], error[error > 1e-5], "o-", label=name)
                ax.set(xlabel=f"{unit} per row explained", ylabel="Relative error", title=table)
        peer = found["shap Kernel"][210_000]
        mine = next((point for point in found["naze"].values() if point[2] <= peer[2]), found["naze"][50_000])
        cells = [f"{rows:,.0f} rows, {seconds(time)}" for rows, time, _ in (mine, peer)]
        job, errors = f"Model rows for the peer's error, {table}", f"errors {mine[2]:.4f}, {peer[2]:.4f}"
        yield Row(job, cells[0], f"shap Kernel, {cells[1]}", peer[0] / mine[0], 10, 30, errors)
        mine, peer = found["naze"][20_000][2], found["shapiq OddSHAP"][20_000][2]
        yield Row(f"Error at 20,000 model rows, {table}", f"{mine:.4f}", f"OddSHAP, {peer:.4f}", peer / mine, 2, 5)
    figure.axes[0].legend()
    if data.write:
        figure.savefig(FIGURE, dpi=90)


def probability(data):
    X, y = data.telco()
    model = pipeline_for(X, GradientBoostingClassifier(random_state=0)).fit(X, y)
    naze.shap(model, X[:2], background=X, scale="probability")
    start = perf_counter()
    first = naze.shap(model, X, background=X, scale="probability")
    taken = perf_counter() - start
    second = naze.shap(model, X[:1000], background=X, scale="probability", random_state=1)
    tops = [np.argsort(-a.values[:1000], axis=1)[:, :4] for a in (first, second)]
    shared = np.mean([len(set(a) & set(b)) for a, b in zip(*tops, strict=True)])
    job = "Probability of a boosted Pipeline, 7,043 rows, 7,043 background (aim 60 s)"
    yield Row(job, seconds(taken), agreement=f"two seeds share {shared:.2f} of the top 4")


def linear(data):
    X, y = data.spam()
    X = np.tile(np.log1p(X.abs().to_numpy()), (20, 1))
    model = LogisticRegression().fit(X[: len(y)], y)
    peers = {"shap": lambda: shap.LinearExplainer(model, shap.maskers.Independent(X, len(X))).shap_values(X)}
    yield from race("Linear model, 92,020 rows and as many background", ours(model, X, background=X), peers)


SUITES = [kernel, probability, linear]
