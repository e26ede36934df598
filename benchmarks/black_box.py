"""SHAP from predictions alone. A booster is hidden behind a function, so that Tree SHAP gives the exact values."""

from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import shap
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge

import naze
from benchmarks.data import coded, pipeline_for
from benchmarks.harness import Row, race, seconds
from benchmarks.trees import booster, ours

N_ROWS = 30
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
    "naze": (by_naze, [4000, 6000, 9000, 14_000, 20_000, 50_000]),
    "shap Kernel": (by_kernel, [20_000, 100_000]),
    "shap Permutation": (by_permutation, [20_000, 100_000]),
    "shapiq OddSHAP": (by_oddshap, [20_000, 50_000, 100_000]),
}


def curves(X, y):
    """For each method and budget: the model rows and seconds per row explained, and the error's quartiles."""
    model, rng = booster(X, y > np.mean(y)), np.random.default_rng(0)
    rows, background = X[rng.choice(len(X), N_ROWS)], X[rng.choice(len(X), 100)]
    exact, asked = naze.shap(model, rows, background=background).values, []

    def f(batch):
        asked.append(len(batch))
        return model.predict(batch, output_margin=True)

    def point(method, budget):
        asked.clear()
        start = perf_counter()
        error = np.linalg.norm(method(f, rows, background, budget) - exact, axis=1) / np.linalg.norm(exact, axis=1)
        return sum(asked) / N_ROWS, (perf_counter() - start) / N_ROWS, *np.quantile(error, [0.5, 0.25, 0.75])

    for method, budgets in METHODS.values():
        method(f, rows[:1], background, budgets[0])
    return {name: {budget: point(method, budget) for budget in budgets} for name, (method, budgets) in METHODS.items()}


def kernel(data):
    from matplotlib.figure import Figure

    figure = Figure((9, 6), layout="constrained")
    customers, left = data.telco()
    tables = (coded(customers).fillna(0), left), data.houses()
    for (X, y), axes in zip(tables, figure.subplots(2, 2), strict=True):
        found, table = curves(X.to_numpy(float), y), f"{X.shape[1]} features"
        for name, points in found.items():
            *costs, error, _, _ = np.array(list(points.values())).T
            for ax, cost, unit in zip(axes, costs, ("Model rows", "Seconds"), strict=True):
                ax.loglog(cost[error > 1e-5], error[error > 1e-5], "o-", label=name)
                ax.set(xlabel=f"{unit} per row explained", ylabel="Relative error", title=table)
                ax.tick_params(which="minor", labelbottom=False, labelleft=False)
        name = min(list(METHODS)[1:], key=lambda name: found[name][100_000][2])
        rows, time, error, low, high = found[name][100_000]
        own_rows, own_time, own_error = np.log(np.array(list(found["naze"].values()))[::-1, :3]).T
        mine = [np.exp(np.interp(np.log(error), own_error, cost)) for cost in (own_rows, own_time)]
        errors = f"error {error:.4f} (quartiles {low:.4f}, {high:.4f})"
        job = f"for the best peer's error, {table}"
        yield Row(f"Model rows {job}", f"{mine[0]:,.0f}", f"{name}, {rows:,.0f}", rows / mine[0], 5, 15, errors)
        yield Row(f"Time {job}", seconds(mine[1]), f"{name}, {seconds(time)}", time / mine[1], 2, 5)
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
    job = "Probability of a boosted Pipeline, 7,043 rows, 7,043 background"
    yield Row(job, seconds(taken), agreement=f"two seeds share {shared:.2f} of the top 4", aim="60 s")


def by_linear(model, X):
    return shap.LinearExplainer(model, shap.maskers.Independent(X, len(X))).shap_values(X)


def linear(data):
    X, y = data.spam()
    frame = pd.concat([np.log1p(X.abs())] * 20, ignore_index=True)
    for kind, X in (("an array", np.ascontiguousarray(frame)), ("a frame", frame), ("a frame", frame[:1000])):
        model = LogisticRegression().fit((frame if kind == "a frame" else X)[: len(y)], y)
        peer = partial(by_linear, model, X)
        job = f"Linear model, {kind} of {len(X):,} rows and as many background"
        yield from race(job, ours(model, X, background=X), {"shap": peer}, 1, 2)
    X, y = data.houses()
    X = pd.concat([X] * 30, ignore_index=True)
    model, job = Ridge().fit(X[: len(y)], y), f"Linear model, a frame of {len(X):,} houses and as many background"
    yield from race(job, ours(model, X, background=X), {"shap": partial(by_linear, model, X)}, 1, 2)


SUITES = [kernel, probability, linear]
