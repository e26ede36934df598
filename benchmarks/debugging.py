"""Weak spots beside sliceline, with their rates; the loss beside shap; and drift."""

import numpy as np
import pandas as pd
import shap
from sklearn.dummy import DummyClassifier, DummyRegressor

import naze
from benchmarks.data import coded
from benchmarks.harness import Row, race, seconds, timed
from benchmarks.trees import booster, leafwise

N_EVEN = 60
N_PLANTED = 12
RATE_ROWS = 4000


def halves(X, y):
    order = np.random.default_rng(0).permutation(len(X))
    return [(X.iloc[rows], y[rows]) for rows in np.array_split(order, 2)]


def above_median(X, y):
    return X, (y > np.median(y)).astype(int)


def sliced(model, X, y, max_conditions):
    """sliceline takes bins and errors, so making them is part of its time, as it is of naze's."""
    from sliceline.slicefinder import Slicefinder

    bins = X.apply(lambda column: column if column.nunique() <= 10 else pd.qcut(column, 10, False, duplicates="drop"))
    wrong = (model.predict(X) != y).astype(float)
    finder = Slicefinder(alpha=0.95, k=5, max_l=max_conditions, min_sup=20, verbose=False).fit(bins.fillna(-1), wrong)
    return finder.transform(bins.fillna(-1)).astype(bool).T


def spots(data):
    for name, (X, y), max_conditions in (
        ("Adult", data.adult(), 2),
        ("Telco", data.telco(), 3),
        ("Spam", data.spam(), 2),
        ("Wine", above_median(*data.wine()), 3),
        ("Letters", above_median(*data.letters()), 2),
        ("Ames", above_median(*data.houses()), 2),
    ):
        train, (X, y) = halves(coded(X), y)
        model = booster(*train)
        yield from spots_race(
            f"Weak spots, {name}, {len(X):,} rows, {max_conditions} conditions", model, X, y, max_conditions
        )


def spots_race(job, model, X, y, max_conditions):
    wrong = model.predict(X) != y

    def strongest(masks):
        """How many standard errors the best rule's error lies above the other rows'."""
        return max((np.corrcoef(mask, wrong)[0, 1] * np.sqrt(len(wrong)) for mask in masks), default=0)

    yield from race(
        job,
        lambda: [spot.members for spot in naze.weak_spots(model, X, y, max_conditions=max_conditions)],
        {"sliceline": lambda: sliced(model, X, y, max_conditions)},
        floor=2,
        goal=10,
        compare=lambda ours, theirs: f"best rule at z = {strongest(ours):.0f} and {strongest(theirs):.0f}",
    )


def tables(data):
    for X, _ in (data.adult(), data.telco(), data.spam(), data.housing(), data.letters()):
        yield X.sample(RATE_ROWS, random_state=0)


def found(X, inside, strength, kind, rng):
    """A model that always says 0 meets labels with the errors wanted. Returns the spots, and each row's mean loss."""
    if kind == "rate":
        means = np.where(inside, 0.2 * strength, 0.2)
        y = (rng.random(len(X)) < means).astype(int)
        model = DummyClassifier().fit(X, y).set_params(strategy="constant", constant=0)
    else:
        means = np.where(inside, strength, 1.0)
        y = means * rng.lognormal(-0.5, 1, len(X)) * rng.choice([-1, 1], len(X))
        model = DummyRegressor(strategy="constant", constant=0).fit(X, y)
    return naze.weak_spots(model, X, y, random_state=int(rng.integers(1 << 30))), means


def planted(X, n_conditions, share, rng):
    """The rows of a random rule that covers about so much, and in which each condition counts."""
    while True:
        conditions = []
        for name in rng.choice(X.columns, n_conditions, replace=False):
            column = X[name]
            value = column.iloc[rng.integers(len(X))]
            is_number = column.dtype.kind in "if"
            conditions.append(
                (column <= value if rng.random() < 0.5 else column > value) if is_number else column == value
            )
        inside = np.all(conditions, axis=0)
        without = [np.all(conditions[:i] + conditions[i + 1 :], axis=0).mean() for i in range(n_conditions)]
        if 0.8 * share <= inside.mean() <= 1.25 * share and min(without) > 1.5 * inside.mean():
            return inside


def false_alarms(data):
    for kind, said in (("rate", "an error rate of 20%"), ("skewed", "log-normal errors")):
        rng = np.random.default_rng(0)
        alarms = [len(found(X, np.zeros(len(X)), 1, kind, rng)[0]) > 0 for X in tables(data) for _ in range(N_EVEN)]
        yield Row(f"Any spot, with {said} throughout", f"{sum(alarms)} of {len(alarms)}")


def detection(data):
    cases = [("rate", 1, 0.05, 3), ("rate", 2, 0.05, 3), ("rate", 3, 0.05, 3), ("rate", 2, 0.15, 2)]
    cases += [("rate", 2, 0.05, 2), ("rate", 2, 0.02, 3), ("skewed", 2, 0.05, 3)]
    covered = []
    for kind, n_conditions, share, strength in cases:
        rng = np.random.default_rng(1)
        named = []
        for X in tables(data):
            for _ in range(N_PLANTED):
                inside = planted(X, n_conditions, share, rng)
                result, means = found(X, inside, strength, kind, rng)
                named.append(any((spot.members & inside).sum() >= (spot.members | inside).sum() / 2 for spot in result))
                covered += [spot.low <= means[spot.members].mean() <= spot.high for spot in result]
        errors = "error rate" if kind == "rate" else "log-normal errors"
        job = f"A spot of {share:.0%} of the rows with {strength}× the {errors}, by a rule of {n_conditions}: named"
        yield Row(job, f"{sum(named)} of {len(named)}")
    yield Row("Intervals of all those spots that hold the true error", f"{np.mean(covered):.0%} of {len(covered)}")


def loss(data):
    """shap rescales each pair of rows' values of the score, which is quicker than the loss's own but not the same."""
    for job, fit, table, sizes in (
        ("Log loss, XGBoost 300 × depth 6", booster, data.adult(), (100, 1000)),
        ("Squared error, LightGBM 300 × 63 leaves", leafwise, data.housing(), (100,)),
        ("Log loss, XGBoost 300 × depth 6, sampled", booster, data.spam(), (100, 1000)),
        ("Squared error, Wine, LightGBM 300 × 63 leaves", leafwise, data.wine(), (100,)),
        ("Log loss, Letters A to M, XGBoost 300 × depth 6", booster, above_median(*data.letters()), (100,)),
        ("Squared error, Ames, LightGBM 300 × 63 leaves, sampled", leafwise, data.houses(), (100,)),
    ):
        (train, y), (X, truth) = halves(*table)
        model = fit(train, y)
        for size in sizes:
            n = 100 if size == 100 else 40
            yield from loss_race(f"{job}, {X.shape[1]} features", model, X[:n], truth[:n], train[:size])


def loss_race(job, model, X, y, background):
    asked = {"background": background, "scale": "loss"}
    close = naze.shap(model, X[:20], y=y[:20], n_samples=1_000_000, random_state=1, **asked).values

    def by_shap():
        masker = shap.maskers.Independent(background, max_samples=len(background))
        return shap.TreeExplainer(model, masker, model_output="log_loss").shap_values(X, y, check_additivity=False)

    def off(values):
        return np.median(np.abs(values[:20] - close).max(1) / np.abs(close).max(1))

    yield from race(
        f"{job}, {len(X)} rows against {len(background):,}",
        lambda: naze.shap(model, X, y=y, **asked).values,
        {"shap": by_shap},
        floor=2,
        goal=10,
        compare=lambda ours, theirs: f"off by {off(ours):.1%} and {off(theirs):.1%}",
    )


def drift(data):
    (before, y), (after, _) = halves(*data.adult())
    model = booster(before, y)
    for scale in ("raw", "probability"):
        time, moved = timed(lambda scale=scale: naze.drift(model, before, after, scale=scale))
        gap = abs(moved.values.sum() - moved.change)
        yield Row(
            f"Drift, XGBoost, {len(after):,} rows twice, {moved.scale}",
            seconds(time),
            agreement=f"adds up to {gap:.0e}",
        )


SUITES = [spots, false_alarms, detection, loss, drift]
