"""Shortcuts in a table."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from naze.checks.fairness.attributes import Attribute, attributes_of
from naze.checks.fairness.audit import MUCH, SOME, Audit
from naze.checks.fairness.carriers import LEAST_EXPLAINED, ExplainedRows, split_gap
from naze.checks.fairness.outcomes import outcomes_of
from naze.checks.findings import Findings
from naze.checks.rerun import run
from naze.checks.similarity import predicted_outputs
from naze.data.column import Column
from naze.methods.labels import Labels
from naze.methods.shap.api import shap
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.check import Chart
from naze.runtime.arrays import Array
from naze.runtime.language import tr

MOST_ROWS = 1000
LEAST_ROWS = 50
MOST_SCANNED = 20_000
BACKGROUND_ROWS = 100
LEAK = 0.95
"""The share of the way from guessing to perfection that one column covers alone."""
_NAMED_AS_ID = re.compile(r"(^|[^A-Za-z])(?i:id|uuid|key|no|order|index)$|[a-z]I[Dd]$|番号$")


def search(
    findings: Findings,
    problem: Problem,
    y: Any,
    protected: Any,
    cohorts: Any,
    method: Callable[..., Any] | None,
    a: Attribution | None,
) -> None:
    rows = problem.rows
    seed = problem.run.seed
    n = len(rows)
    labels = None if y is None else Labels(problem, y)
    attributes = attributes_of(rows, protected)
    compared = attributes_of(rows, cohorts)
    picked = np.arange(n)
    if a is None:
        picked = rows.sample(MOST_ROWS, seed)
        background = rows.take(rows.sample(BACKGROUND_ROWS, seed + 1))
        a = run(method or shap, problem.given_model, rows.take(picked), background=background)
    share = _reliance(findings, a)
    if n < LEAST_ROWS:
        findings.add("warn", "With only {n} rows, shortcuts cannot be ruled out.", n=n)
        return
    scanned = rows.sample(MOST_SCANNED, seed)
    used = {
        name: Column(rows.table.column(j)[scanned])
        for j, name in enumerate(rows.players.names)
        if share.get(name, 0) >= SOME
    }
    _identifiers(findings, used, share)
    if attributes:
        audit = Audit(findings, problem, outcomes_of(problem, labels), ExplainedRows.evenly(a, picked), "warn")
        audit.examine(attributes)
    for each in compared:
        _cohorts(findings, each.pooled(), a, picked)
    if labels is None:
        findings.add("warn", "Without the true labels, leaks were not looked for.")
    elif labels.y.ndim == 1:
        is_number = labels.classes is None and labels.y.dtype.kind in "biuf"
        truth = labels.y.astype(float) if is_number else pd.factorize(labels.y, sort=True)[0]
        leading = {name: column for name, column in used.items() if share[name] >= MUCH}
        _leaks(findings, leading, truth[scanned], classifies=not is_number)
        wrong = labels.wrong()
        if wrong is not None:
            _errors(findings, a, wrong[picked])


def _reliance(findings: Findings, a: Attribution) -> dict[str, float]:
    """Each feature's share of all attribution, which is also recorded and charted."""
    sizes = a.importance().values.reshape(len(a.feature_names), -1).sum(1)
    shares = sizes / (sizes.sum() or 1)
    share = dict(zip(a.feature_names, shares.tolist(), strict=True))
    findings.figures["share"] = share
    top = sorted(share, key=lambda name: -share[name])[:10]
    chart = Chart(
        kind="bars",
        title=tr("What the model relies on"),
        labels=tuple(top),
        series={"": np.array([share[name] for name in top])},
        axis=tr("Share of all attribution"),
    )
    findings.charts.append(chart)
    return share


def _identifiers(findings: Findings, used: dict[str, Column], share: dict[str, float]) -> None:
    for name, column in used.items():
        if _is_identifier(name, column):
            findings.add(
                "fail" if share[name] >= MUCH else "warn",
                "“{name}” looks like an identifier, yet has {share:.0%} of the attribution.",
                name=name,
                share=share[name],
            )


def _is_identifier(name: str, column: Column) -> bool:
    """Nearly all different, and either text, or whole numbers that are dense, in order, or named as such."""
    n = len(column.cells)
    numbers = column.numbers
    if len(column.factors[1]) < 0.95 * n or column.is_date:
        return False
    if not column.is_ordered:
        return True
    whole = not np.nanmax(numbers % 1)
    dense = np.nanmax(numbers) - np.nanmin(numbers) < 2 * n
    in_order = (np.diff(numbers) > 0).all()
    return whole and bool(dense or in_order or _NAMED_AS_ID.search(name))


def _leaks(findings: Findings, columns: dict[str, Column], y: Array, classifies: bool) -> None:
    skills = {name: _skill_alone(column, y, classifies) for name, column in columns.items()}
    findings.figures["alone"] = skills
    for name, skill in skills.items():
        if skill >= LEAK:
            findings.add(
                "fail",
                "“{name}” alone predicts the label almost perfectly: it may be a leak, known only after the outcome.",
                name=name,
            )


def _skill_alone(column: Column, y: Array, classifies: bool) -> float:
    """How well one column predicts the label, by a small tree on one half of the rows, scored on the other."""
    from sklearn.metrics import r2_score
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    numbers = np.where(np.isinf(column.numbers), np.nan, column.numbers) if column.is_ordered else column.factors[0]
    x = numbers[:, None]
    train = np.random.default_rng(0).random(len(y)) < 0.5
    size = {"max_leaf_nodes": 64, "min_samples_leaf": 3, "random_state": 0}
    tree = DecisionTreeClassifier(class_weight="balanced", **size) if classifies else DecisionTreeRegressor(**size)
    guess = tree.fit(x[train], y[train]).predict(x[~train])
    truth = y[~train]
    if not classifies:
        return float(r2_score(truth, guess))
    recall = pd.Series(guess == truth).groupby(truth).mean()
    return float((recall.sum() - 1) / max(len(recall) - 1, 1))


def _cohorts(findings: Findings, cohorts: Attribute, a: Attribution, picked: Array) -> None:
    """The two groups whose mean outputs differ most, and the features that make up the difference."""
    if "output" in a.axes:
        a = a[..., int(a.prediction.std(0).argmax())]
    outputs = pd.Series(a.prediction).groupby(cohorts.codes[picked])
    ranked = outputs.mean()[outputs.size() >= LEAST_EXPLAINED].sort_values().index
    if len(ranked) < 2:
        findings.add("warn", "“{name}” has too few rows in its groups to compare them.", name=cohorts.name)
        return
    split_gap(findings, ExplainedRows.evenly(a, picked), cohorts, (ranked[-1], ranked[0]))


def _errors(findings: Findings, a: Attribution, wrong: Array) -> None:
    if min(wrong.sum(), (~wrong).sum()) < 10:
        return
    sizes = np.abs(predicted_outputs(a))
    shares = sizes / np.maximum(sizes.sum(1, keepdims=True), 1e-300)
    bad = shares[wrong].mean(0)
    good = shares[~wrong].mean(0)
    excess = bad - good
    error = np.sqrt(shares[wrong].var(0) / wrong.sum() + shares[~wrong].var(0) / (~wrong).sum())
    findings.figures["errors"] = dict(zip(a.feature_names, excess.tolist(), strict=True))
    top = np.argsort(-np.abs(excess))[:8]
    chart = Chart(
        kind="bars",
        title=tr("Wrong and right predictions"),
        labels=tuple(a.feature_names[j] for j in top),
        series={tr("wrong"): bad[top], tr("right"): good[top]},
        axis=tr("Share of all attribution"),
    )
    findings.charts.append(chart)
    j = int(excess.argmax())
    if excess[j] > max(3 * error[j], 0.02):
        text = "Wrong predictions lean more on “{name}” than right ones do ({bad:.0%} against {good:.0%})."
        findings.add("pass", text, name=a.feature_names[j], bad=bad[j], good=good[j])
