"""CatBoost with its default settings, on columns of categories."""

import catboost
import numpy as np
import pandas as pd

import naze
from benchmarks import trees
from benchmarks.harness import difference, race


def census(data):
    if not data.folder:
        return data.telco()
    X = pd.read_csv(data.folder / "adult.csv.gz", skipinitialspace=True).fillna("?")
    return X.drop(columns="income"), X["income"].str.startswith(">").to_numpy(int)


def totals(ours, theirs):
    return difference(ours.sum(1), theirs.sum(1))


def worst_error(exact, estimate):
    shares = np.abs(estimate - exact).max(1) / np.abs(exact).max(1)
    return f"exact; {np.median(shares):.1%} of a row's largest value"


def fitted(kind, X, y):
    labels = [name for name in X if X[name].dtype.kind not in "biuf"]
    return kind(cat_features=labels, verbose=0, allow_writing_files=False).fit(X, y)


def by_catboost(model, rows):
    labels = model.get_cat_feature_indices()
    return lambda: model.get_feature_importance(catboost.Pool(rows, cat_features=labels), type="ShapValues")[:, :-1]


def defaults(data):
    X, y = census(data)
    model = fitted(catboost.CatBoostClassifier, X[:6_000], y[:6_000])

    def ours(rows, **options):
        return lambda: naze.shap(model, rows, **options).values

    for rows in (X[:1], X[:100], X[:20_000]):
        job = f"No background, {len(rows):,} row{'s' * (len(rows) > 1)}"
        yield from race(job, ours(rows), {"catboost": by_catboost(model, rows)}, 0.8, 3, totals)
    for rows, background in ((X[:20], X[-100:]), (X[:20], X[-5_000:])):
        peers = {"naze's kernel": ours(rows, background=background, method="kernel")}
        job = f"{len(rows)} rows, {len(background):,} background"
        yield from race(job, ours(rows, background=background), peers, 3, None, worst_error)


def houses(data):
    X, y = data.ames()
    X = X.iloc[:, :20]
    X = X.fillna({name: "?" for name in X if X[name].dtype.kind not in "biuf"})
    model = fitted(catboost.CatBoostRegressor, X, np.log1p(np.abs(y)))
    for rows in (X[:1], X):
        job = f"Ames, no background, {len(rows):,} row{'s' * (len(rows) > 1)}"
        yield from race(job, trees.ours(model, rows), {"catboost": by_catboost(model, rows)}, 0.8, 3, totals)


SUITES = [defaults, houses]
