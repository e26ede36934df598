"""Every method for tables with its defaults, on 1, 100 and 100,000 rows, in Python and on the command line."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from time import perf_counter

import joblib
import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier

import naze
from benchmarks.data import pipeline_for
from benchmarks.harness import Row, seconds
from naze import checks

MANY, SOME = 100_000, 1000
PATIENCE = 10
"""A call that would take more seconds than this on many rows is projected from some."""


def customers(data):
    """The telephone company's customers, drawn again with their numbers jittered."""
    X, y = data.telco()
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(X), size=MANY)
    many = X.iloc[drawn].reset_index(drop=True)
    for name in many.select_dtypes(float):
        many[name] = (many[name] * rng.uniform(0.95, 1.05, MANY)).round(2)
    return X, y, many, y[drawn]


def models(X, y):
    for name, estimator in (
        ("boosting", HistGradientBoostingClassifier(random_state=0)),
        ("extra trees", ExtraTreesClassifier(random_state=0)),
        ("MLP", MLPClassifier(max_iter=20, random_state=0)),
    ):
        yield name, pipeline_for(X, estimator).fit(X, y)


def once(call, n):
    start = perf_counter()
    call(n)
    return perf_counter() - start


def by_size(call, least=1):
    """``least`` is the fewest rows that the method takes."""
    times = {n: once(call, n) for n in (1, 100) if n >= least}
    cells = [seconds(times[n]) if n in times else "-" for n in (1, 100)]
    n, taken = 100, times.get(100, 0)
    if taken - times.get(1, 0) < 2:
        n, taken = SOME, once(call, SOME)
    smaller = max(size for size in [0, *times] if size < n)
    projected = taken + (taken - times.get(smaller, 0)) * (MANY - n) / (n - smaller)
    is_slow = projected > PATIENCE and least == 1
    return "; ".join([*cells, f"about {seconds(projected)}" if is_slow else seconds(once(call, MANY))])


def python(data):
    X, y, many, labels = customers(data)
    number, group = X.select_dtypes(float).columns[0], X.columns[-1 if data.folder is None else 0]
    folder = tempfile.TemporaryDirectory()
    local = {
        "shap": naze.shap,
        "shap, probability": partial(naze.shap, scale="probability"),
        "lime": naze.lime,
        "occlusion": naze.occlusion,
        "counterfactuals": naze.counterfactuals,
    }
    whole = {
        "permutation_importance": naze.permutation_importance,
        "partial_dependence": lambda model, rows, y: naze.partial_dependence(model, rows, number),
        "ale": lambda model, rows, y: naze.ale(model, rows, number),
        "friedman_h": lambda model, rows, y: naze.friedman_h(model, rows),
        "sensitivity": lambda model, rows, y: naze.sensitivity(model, rows),
        "surrogate": lambda model, rows, y: naze.surrogate(model, rows),
        "weak_spots": naze.weak_spots,
        "drift": lambda model, rows, y: naze.drift(model, X, rows),
        "checks.shortcuts": checks.shortcuts,
        "checks.fairness": partial(checks.fairness, protected=group),
        "checks.stability": lambda model, rows, y: checks.stability(model, rows, background=X),
        "report": partial(naze.report, path=Path(folder.name, "report.html")),
    }
    with folder:
        for kind, model in models(X, y):
            for name, method in local.items():
                call = partial(lambda f, m, n: f(m, many[:n], background=X), method, model)
                call(2)
                yield Row(f"`{name}`, {kind}", by_size(call))
            for name, method in whole.items():
                call = partial(lambda f, m, n: f(m, many[:n], labels[:n]), method, model)
                yield Row(f"`{name}`, {kind}", by_size(call, least=100))


def command_line(data):
    X, y, many, labels = customers(data)
    number = X.select_dtypes(float).columns[0]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        joblib.dump(next(models(X, y))[1], folder / "model.joblib")
        X.to_csv(folder / "train.csv", index=False)
        for n in (1, 100, SOME, MANY):
            many[:n].assign(label=labels[:n]).to_csv(folder / f"{n}.csv", index=False)

        def run(command, options, n):
            arguments = [command, "model.joblib", f"{n}.csv", *options.split(), "--trust-pickle"]
            done = subprocess.run([sys.executable, "-m", "naze.cli", *arguments], cwd=folder, capture_output=True)
            assert done.returncode in (0, 3), done.stderr.decode()

        for command, options, least in (
            ("explain", "--background train.csv --out why.csv", 1),
            ("explain", "--reasons 4 --out why.csv", 1),
            ("counterfactuals", "--background train.csv --out ways.csv", 1),
            ("importance", "--method permutation --label label", 100),
            ("effect", number, 100),
            ("weak-spots", "--label label", 100),
            ("check", "--label label", 100),
            ("report", "--label label --out report.html", 100),
        ):
            yield Row(f"`naze {command} {options}`, boosting", by_size(partial(run, command, options), least))


SUITES = [python, command_line]
