"""Pipelines: steps that naze must find out about, single rows in a service, and checks on a slow model."""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import category_encoders
import joblib
import numpy as np
import xgboost
from feature_engine.encoding import MeanEncoder
from feature_engine.imputation import MeanMedianImputer
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import naze
from benchmarks.data import pipeline_for
from benchmarks.harness import Row, difference, latencies, race, seconds
from benchmarks.trees import in_halves, ours


def booster():
    return xgboost.XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.1)


class Frequencies(TransformerMixin, BaseEstimator):
    """A step as users write them: labels become their shares, and numbers are compressed."""

    def fit(self, X, y=None):
        self.shares_ = {name: X[name].value_counts(normalize=True) for name in X if X[name].dtype.kind not in "if"}
        return self

    def transform(self, X):
        X = X.copy()
        for name in X:
            X[name] = X[name].map(self.shares_[name]) if name in self.shares_ else np.arcsinh(X[name])
        return X


def through(name, steps, X, y):
    """The peer runs the steps by hand, and gives their output to naze with the bare booster."""
    model, rows, background = make_pipeline(*steps, booster()).fit(X, y), X[:5000], X[-100:]

    def by_hand():
        return naze.shap(model[-1], model[:-1].transform(rows), background=model[:-1].transform(background)).values

    job = f"{name} before XGBoost, {len(rows):,} rows, 100 background"
    yield from race(job, ours(model, rows, background=background), {"naze on the booster alone": by_hand}, 0.67, 0.91)


def other_steps(data):
    X, y = data.telco()
    yield from through("category_encoders", [category_encoders.TargetEncoder()], X, y)
    yield from through("feature-engine", [MeanMedianImputer(), MeanEncoder()], X, y)
    yield from through("A user's own class", [Frequencies()], X, y)
    yield from through("The same class on Ames's 79 columns", [Frequencies()], *in_halves(*data.ames()))


def one_row(data):
    X, y = data.telco()
    model = pipeline_for(X, booster()).fit(X, y)
    frames = [X[i : i + 1] for i in range(500)]
    theirs = np.median(latencies(model.predict_proba, frames[:200]))
    for background in (None, X[-100:]):
        explain = naze.Explainer(model, background=background)
        plain = naze.shap(model, X[:500], background=background).values
        for kind, items in (("frame", frames), ("dict", X[:500].to_dict("records"))):
            middle, slow = np.quantile(latencies(explain, items), [0.5, 0.99])
            job = f"One row of a Pipeline as a {kind}, prepared" + ("" if background is None else ", 100 background")
            mine = f"{seconds(middle)} (99th percentile {seconds(slow)})"
            gap = difference(naze.concat(map(explain, items)).values, plain)
            yield Row(job, mine, f"its own predict_proba, {seconds(theirs)}", theirs / middle, 5, 20, gap)


def slow_model(data):
    """Whole commands, from the start of Python."""
    X, y = data.telco()
    X, y = X[:5000], y[:5000]
    with tempfile.TemporaryDirectory() as folder:
        X.assign(label=y).to_csv(Path(folder) / "rows.csv", index=False)
        joblib.dump(pipeline_for(X, SVC()).fit(X, y), Path(folder) / "model.joblib")
        for command, aim in (("check", "floor 60 s, goal 20 s"), ("report", "")):
            arguments = [command, "model.joblib", "rows.csv", "--label", "label", "--trust-pickle"]
            start = perf_counter()
            done = subprocess.run([sys.executable, "-m", "naze.cli", *arguments], cwd=folder, capture_output=True)
            if done.returncode not in (0, 3):
                raise RuntimeError(done.stderr.decode())
            yield Row(f"`naze {command}`, SVC Pipeline, 5,000 rows", seconds(perf_counter() - start), aim=aim)


SUITES = [other_steps, one_row, slow_model]
