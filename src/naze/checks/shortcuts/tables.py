"""Shortcuts in a table."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from naze.checks.correlation import association
from naze.checks.rerun import run
from naze.checks.shortcuts.findings import Findings
from naze.checks.similarity import predicted_outputs
from naze.data.column import Column, cell_text
from naze.data.groups import column_position
from naze.methods.labels import Labels
from naze.methods.shap.api import shap
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.base import number
from naze.results.check import Chart
from naze.runtime.arrays import Array
from naze.runtime.language import tr

MOST_ROWS, LEAST_ROWS, MOST_SCANNED = 1000, 50, 20_000
BACKGROUND_ROWS = 100
LEAK = 0.95
"""The share of the way from guessing to perfection that one column covers alone."""
MUCH, SOME = 0.05, 0.01
"""Shares of all attribution."""
CLOSE_PROXY, PROXY = 0.7, 0.5
_NAMED_AS_ID = re.compile(r"(^|[^A-Za-z])(?i:id|uuid|key|no|order|index)$|[a-z]I[Dd]$|番号$")


def search(
    findings: Findings,
    problem: Problem,
    y: Any,
    protected: list[str],
    cohorts: list[str],
    method: Callable[..., Any] | None,
    a: Attribution | None,
) -> None:
    rows, seed = problem.rows, problem.run.seed
    n = len(rows)
    labels = None if y is None else Labels(problem, y)
    outside = {name: rows.given.column(column_position(rows.given.names, name)) for name in (*protected, *cohorts)}
    picked = np.arange(n)
    if a is None:
        picked, background = rows.sample(MOST_ROWS, seed), rows.take(rows.sample(BACKGROUND_ROWS, seed + 1))
        a = run(method or shap, problem.given_model, rows.take(picked), background=background)
    sizes = a.importance().values.reshape(len(a.feature_names), -1).sum(1)
    share = dict(zip(a.feature_names, (sizes / (sizes.sum() or 1)).tolist(), strict=True))
    findings.figures["share"] = share
    top = sorted(share, key=lambda name: -share[name])[:10]
    findings.charts.append(
        Chart(
            "bars",
            tr("What the model relies on"),
            tuple(top),
            {"": np.array([share[name] for name in top])},
            tr("Share of all attribution"),
        )
    )
    if n < LEAST_ROWS:
        findings.add("warn", "With only {n} rows, shortcuts cannot be ruled out.", n=n)
        return
    scanned = rows.sample(MOST_SCANNED, seed)
    used = {
        name: Column(rows.table.column(j)[scanned])
        for j, name in enumerate(rows.players.names)
        if share.get(name, 0) >= SOME
    }
    for name, column in used.items():
        if _is_identifier(name, column):
            findings.add(
                "fail" if share[name] >= MUCH else "warn",
                "“{name}” looks like an identifier, yet has {share:.0%} of the attribution.",
                name=name,
                share=share[name],
            )
    for name in protected:
        _protected(findings, name, Column(outside[name][scanned]), used, share)
    for name, cells in outside.items():
        _cohorts(findings, name, Column(cells[picked]), a, name in protected)
    if labels is None:
        findings.add("warn", "Without the true labels, leaks were not looked for.")
    elif labels.y.ndim == 1:
        is_number = labels.classes is None and labels.y.dtype.kind in "biuf"
        truth = labels.y.astype(float) if is_number else pd.factorize(labels.y, sort=True)[0]
        leading = {name: column for name, column in used.items() if share[name] >= MUCH}
        _leaks(findings, leading, truth[scanned], classifies=not is_number)
        if (wrong := labels.wrong()) is not None:
            _errors(findings, a, wrong[picked])


def _is_identifier(name: str, column: Column) -> bool:
    """Nearly all different, and either text, or whole numbers that are dense, in order, or named as such."""
    n, numbers = len(column.cells), column.numbers
    if len(column.factors[1]) < 0.95 * n or column.is_date:
        return False
    if not column.is_ordered:
        return True
    counted = np.nanmax(numbers) - np.nanmin(numbers) < 2 * n or (np.diff(numbers) > 0).all()
    return not np.nanmax(numbers % 1) and bool(counted or _NAMED_AS_ID.search(name))


def _leaks(findings: Findings, columns: dict[str, Column], y: Array, classifies: bool) -> None:
    """Each column predicts the label alone, by a small tree on one half of the rows, scored on the other."""
    from sklearn.metrics import r2_score
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    skills = findings.figures["alone"] = {}
    train = np.random.default_rng(0).random(len(y)) < 0.5
    for name, column in columns.items():
        x = (np.where(np.isinf(column.numbers), np.nan, column.numbers) if column.is_ordered else column.factors[0])[
            :, None
        ]
        size = {"max_leaf_nodes": 64, "min_samples_leaf": 3, "random_state": 0}
        tree = DecisionTreeClassifier(class_weight="balanced", **size) if classifies else DecisionTreeRegressor(**size)
        guess = tree.fit(x[train], y[train]).predict(x[~train])
        if classifies:
            recall = pd.Series(guess == y[~train]).groupby(y[~train]).mean()
            skills[name] = float((recall.sum() - 1) / max(len(recall) - 1, 1))
        else:
            skills[name] = float(r2_score(y[~train], guess))
        if skills[name] >= LEAK:
            findings.add(
                "fail",
                "“{name}” alone predicts the label almost perfectly: it may be a leak, known only after the outcome.",
                name=name,
            )


def _protected(findings: Findings, name: str, column: Column, used: dict[str, Column], share: dict[str, float]) -> None:
    if name in used:
        findings.add(
            "fail" if share[name] >= MUCH else "warn",
            "The model relies on the protected column “{name}” ({share:.0%} of the attribution).",
            name=name,
            share=share[name],
        )
    others = {other: each for other, each in used.items() if other != name}
    strengths = association([column], list(others.values()))[0].tolist() if others else []
    findings.figures.setdefault("proxies", {})[name] = found = {
        o: s for o, s in zip(others, strengths, strict=True) if s >= PROXY
    }
    for other, strength in found.items():
        findings.add(
            "fail" if strength >= CLOSE_PROXY and share[other] >= MUCH else "warn",
            "“{other}” is a proxy for “{name}” (association {strength:.2f}) and has {share:.0%} of the attribution.",
            other=other, name=name, strength=strength, share=share[other],
        )  # fmt: skip


def _cohorts(findings: Findings, name: str, column: Column, a: Attribution, protected: bool) -> None:
    """The two groups whose mean outputs differ most, and the features that make up the difference."""
    a = a[..., int(a.prediction.std(0).argmax())] if "output" in a.axes else a
    bins, cells = column.bins(3, 6), column.cells.to_numpy(object)
    groups = pd.Series(bins.conditions(name, cells, bins.codes))
    kept = (groups.map(groups.value_counts()) >= 10).to_numpy()
    outputs = pd.Series(a.prediction[kept]).groupby(groups[kept].to_numpy())
    if len(outputs) < 2:
        findings.add("warn", "“{name}” has too few rows in its groups to compare them.", name=name)
        return
    means = pd.DataFrame(a.values[kept], columns=a.feature_names).groupby(groups[kept].to_numpy()).mean()
    high, low = outputs.mean().idxmax(), outputs.mean().idxmin()
    gap, parts = outputs.mean()[high] - outputs.mean()[low], means.loc[high] - means.loc[low]
    findings.figures.setdefault("cohorts", {})[name] = {group: dict(each) for group, each in means.iterrows()}
    top = parts.abs().nlargest(8).index
    series = {group: means.loc[group, top].to_numpy() for group in (high, low)}
    findings.charts.append(
        Chart("bars", tr("Mean attribution by “{name}”", name=cell_text(name)), tuple(top), series, tr(a.scale))
    )
    if gap > 3 * np.hypot(*outputs.sem()[[high, low]]):
        findings.add(
            "warn" if protected and gap > 0.5 * a.prediction.std() else "pass",
            "The output is {gap} higher ({unit}) for {high} than for {low}, mostly through “{feature}”.",
            gap=number(gap), unit=tr(a.scale), high=high, low=low, feature=parts.idxmax(),
        )  # fmt: skip


def _errors(findings: Findings, a: Attribution, wrong: Array) -> None:
    if min(wrong.sum(), (~wrong).sum()) < 10:
        return
    sizes = np.abs(predicted_outputs(a))
    shares = sizes / np.maximum(sizes.sum(1, keepdims=True), 1e-300)
    bad, good = shares[wrong].mean(0), shares[~wrong].mean(0)
    error = np.sqrt(shares[wrong].var(0) / wrong.sum() + shares[~wrong].var(0) / (~wrong).sum())
    findings.figures["errors"] = dict(zip(a.feature_names, (bad - good).tolist(), strict=True))
    top = np.argsort(-np.abs(bad - good))[:8]
    series = {tr("wrong"): bad[top], tr("right"): good[top]}
    findings.charts.append(
        Chart(
            "bars",
            tr("Wrong and right predictions"),
            tuple(a.feature_names[j] for j in top),
            series,
            tr("Share of all attribution"),
        )
    )
    if (bad - good)[j := int((bad - good).argmax())] > max(3 * error[j], 0.02):
        text = "Wrong predictions lean more on “{name}” than right ones do ({bad:.0%} against {good:.0%})."
        findings.add("pass", text, name=a.feature_names[j], bad=bad[j], good=good[j])
