"""Shortcuts in a table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from naze.checks.budget import Budget
from naze.checks.fairness.attributes import Attribute, attributes_of
from naze.checks.fairness.audit import MOST_NAMED, Audit
from naze.checks.fairness.carriers import LEAST_EXPLAINED, ExplainedRows, split_gap
from naze.checks.fairness.outcomes import outcomes_of
from naze.checks.findings import Findings
from naze.checks.rerun import run
from naze.checks.shortcuts.identifiers import LEAST_SHARE, search_identifiers
from naze.checks.shortcuts.leaks import MOST_COLUMNS, ask_about_a_dominant_column, search_leaks
from naze.checks.similarity import predicted_outputs
from naze.data.column import Column
from naze.inputs.tables import TableInputs
from naze.methods.labels import Labels
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.check import Chart
from naze.runtime.arrays import Array
from naze.runtime.language import tr

MOST_ROWS = 1000
LEAST_ROWS = 50
MOST_SCANNED = 20_000
BACKGROUND_ROWS = 100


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
        allowance = Budget(problem).to_average(method, MOST_ROWS)
        picked = rows.sample(allowance.rows, seed)
        findings.remarks += allowance.remarks(len(picked), n)
        source = rows if problem.background is None else TableInputs(problem.model, problem.background, None)
        background = source.take(source.sample(BACKGROUND_ROWS, seed + 1))
        a = run(allowance.method, problem.given_model, rows.take(picked), background=background)
    share = _reliance(findings, a)
    if n < LEAST_ROWS:
        findings.add("warn", "With only {n} rows, shortcuts cannot be ruled out.", n=n)
        return
    scanned = rows.sample(MOST_SCANNED, seed)
    places = {name: j for j, name in enumerate(rows.players.names) if name in share}
    if unseen := [name for name in rows.players.names if name not in places]:
        text = "Columns without values of their own were not searched, such as {names}. Explain without groups."
        findings.add("warn", text, names=tr(", ").join(tr("“{name}”", name=name) for name in unseen[:MOST_NAMED]))
    if not places:
        return
    ranked = sorted(places, key=lambda name: -share[name])
    n_used = sum(share[name] >= LEAST_SHARE for name in ranked)
    leading = {name: Column(rows.table.column(places[name])[scanned]) for name in ranked[: max(n_used, MOST_COLUMNS)]}
    used = dict(list(leading.items())[:n_used])
    earlier = {name: Column(problem.background.column(places[name])) for name in used if problem.background is not None}
    search_identifiers(findings, used, share, earlier)
    ask_about_a_dominant_column(findings, share)
    if attributes:
        audit = Audit(findings, problem, outcomes_of(problem, labels), ExplainedRows.evenly(a, picked), "warn")
        audit.examine(attributes)
    for each in compared:
        _cohorts(findings, each.pooled(), a, picked)
    if labels is None:
        findings.add("warn", "Without the true labels, leaks were not looked for.")
    elif labels.y.ndim > 1:
        findings.add("warn", "With several labels for each row, leaks were not looked for.")
    else:
        is_number = labels.classes is None and labels.y.dtype.kind in "biuf"
        truth = labels.y.astype(float) if is_number else pd.factorize(labels.y, sort=True)[0]
        search_leaks(findings, leading, share, truth[scanned], classifies=not is_number)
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
