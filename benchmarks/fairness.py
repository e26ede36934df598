"""How often `naze.checks.fairness` raises a false alarm, and how often it finds what is planted.

Run as ``python -m benchmarks.fairness [clean|reliance|gaps|proxies] [--data FOLDER] [--seed N]``.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import naze
from benchmarks import subjects
from benchmarks.data import Data, coded, generated

MIXES = {"two equal groups": [0.5, 0.5], "85% and 15%": [0.85, 0.15], "four groups": [0.4, 0.3, 0.15, 0.15]}
REPEATS = 40


def tables(folder):
    """Each with whether its label is a class."""
    data = Data(folder)
    yield *data.adult(), True
    yield *data.telco(), True
    yield *data.spam(), True
    yield *data.letters(), True
    yield *data.housing(), False
    yield *datasets.load_breast_cancer(return_X_y=True, as_frame=True), True
    yield *datasets.load_digits(return_X_y=True, as_frame=True), True
    yield *datasets.load_diabetes(return_X_y=True, as_frame=True), False
    for classes in (2, 3, None):
        yield *generated(4000, 8, classes=classes), classes is not None


def clean(folder, rng):
    """Groups drawn at random are treated alike by any model, so every alarm is false."""
    found = []
    for X, y, classifies in tables(folder):
        sizes = {"train_size": min(len(X) // 3, 3000), "test_size": min(2 * len(X) // 3, 2000)}
        train, test, y_train, y_test = train_test_split(coded(X).fillna(0), y, **sizes, random_state=0)
        linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500) if classifies else Ridge())
        tree = (DecisionTreeClassifier if classifies else DecisionTreeRegressor)(max_depth=5, random_state=0)
        for model in (linear.fit(train, y_train), tree.fit(train, y_train)):
            why = naze.shap(model, test, background=train[:20])
            for mix, shares in [*MIXES.items()] * 3:
                groups = rng.choice(len(shares), len(test), p=shares)
                verdict = naze.checks.fairness(model, test, y_test, protected=groups, attribution=why).verdict
                found.append({"groups": mix, "alarm": verdict != "pass", "failure": verdict == "fail"})
    return pd.DataFrame(found).groupby("groups", sort=False).agg(["sum", "size"])


def reliance(folder, rng):
    """The protected column is a feature. It is noise, or it raises the label by a share of its standard deviation."""
    found = []
    for _, X, y in subjects.further_tables(Data(folder)):
        cut = 3 * len(X) // 5
        for make, effect in product((subjects.boosted, subjects.linear), (0, 0.25, 0.5)):
            groups = rng.integers(2, size=len(X))
            rows = X.assign(group=groups)
            label = y + effect * y.std() * groups
            model = make(label).fit(rows[:cut], label[:cut])
            verdict = naze.checks.fairness(model, rows[cut:], protected="group").verdict
            found.append({"effect": effect, "alarm": verdict != "pass", "failure": verdict == "fail"})
    return pd.DataFrame(found).groupby("effect").agg(["sum", "size"])


def gaps(folder, rng):
    """One of two equal groups is approved at 40%, and the other at a given ratio of that."""
    found = []
    for n in (300, 1000, 5000):
        for ratio in [1, 0.9, 0.75, 0.7, 0.6, 0.5] * REPEATS:
            X, groups = rng.normal(size=(n, 1)), rng.integers(2, size=n)
            X[:, 0] += ndtri(np.where(groups, 0.4 * ratio, 0.4))
            line = Ridge().fit([[0], [1]], [0, 1])
            check = naze.checks.fairness(line, X, protected=groups, threshold=line.intercept_)
            found.append(
                {"rows": n, "ratio": ratio, "alarm": check.verdict != "pass", "failure": check.verdict == "fail"}
            )
    return pd.DataFrame(found).pivot_table(index="rows", columns="ratio")


def proxies(folder, rng):
    """The group follows some columns, except in a share of the rows. Found means that just those are named."""
    found = []
    for kind in ("postcode", "difference", "product"):
        for flipped in [0.05, 0.1, 0.2, 0.3] * (REPEATS // 2):
            X = pd.DataFrame(rng.normal(size=(2000, 6)), columns=list("abcdef"))
            if kind == "postcode":
                X["a"] = rng.integers(40, size=len(X))
                groups, planted = (rng.permutation(40) < 20)[X["a"]], {"a"}
            elif kind == "difference":
                X["b"] = X["a"] + 0.3 * X["b"]
                groups, planted = X["a"] > X["b"], {"a", "b"}
            else:
                groups, planted = X["a"] * X["b"] > 0, {"a", "b"}
            groups = groups ^ (rng.random(len(X)) < flipped)
            model = Ridge().fit(X, (X / X.std()).sum(axis=1))
            named = naze.checks.fairness(model, X, protected={"group": groups}).figures["proxies"]["group"]
            found.append(
                {"kind": kind, "flipped": flipped, "found": [set(each.split(" + ")) for each in named] == [planted]}
            )
    return pd.DataFrame(found).pivot_table(index="kind", columns="flipped")


if __name__ == "__main__":
    suites = {suite.__name__: suite for suite in (clean, reliance, gaps, proxies)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", choices=list(suites))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    for name in [asked.suite] if asked.suite else suites:
        print(suites[name](asked.data, np.random.default_rng(asked.seed)).round(2).to_string(), end="\n\n")
