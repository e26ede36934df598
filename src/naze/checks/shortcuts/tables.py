"""Shortcuts in a table."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from naze.checks.correlation import association
from naze.checks.rerun import run
from naze.checks.shortcuts.findings import MUCH, SOME, Findings
from naze.checks.shortcuts.identifiers import search_identifiers
from naze.checks.shortcuts.leaks import N_OTHERS, ask_about_a_dominant_column, search_leaks
from naze.checks.similarity import predicted_outputs
from naze.data.column import Column, cell_text
from naze.data.groups import column_position
from naze.inputs.tables import TableInputs
from naze.methods.labels import Labels
from naze.methods.shap.api import shap
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.base import number
from naze.results.check import Chart
from naze.runtime.arrays import Array
from naze.runtime.language import tr

MOST_ROWS = 1000
LEAST_ROWS = 50
MOST_SCANNED = 20_000
BACKGROUND_ROWS = 100
CLOSE_PROXY, PROXY = 0.7, 0.5


def search(
    findings: Findings,
    problem: Problem,
    y: Any,
    protected: list[str],
    cohorts: list[str],
    method: Callable[..., Any] | None,
    a: Attribution | None,
) -> None:
    rows = problem.rows
    seed = problem.run.seed
    n = len(rows)
    labels = None if y is None else Labels(problem, y)
    outside = {name: rows.given.column(column_position(rows.given.names, name)) for name in (*protected, *cohorts)}
    picked = np.arange(n)
    if a is None:
        picked = rows.sample(MOST_ROWS, seed)
        source = rows if problem.background is None else TableInputs(problem.model, problem.background, None)
        background = source.take(source.sample(BACKGROUND_ROWS, seed + 1))
        a = run(method or shap, problem.given_model, rows.take(picked), background=background)
    share = _reliance(findings, a)
    if n < LEAST_ROWS:
        findings.add("warn", "With only {n} rows, shortcuts cannot be ruled out.", n=n)
        return
    scanned = rows.sample(MOST_SCANNED, seed)
    places = {name: j for j, name in enumerate(rows.players.names) if name in share}
    ranked = sorted(places, key=lambda name: -share[name])
    n_used = sum(share[name] >= SOME for name in ranked)
    leading = {name: Column(rows.table.column(places[name])[scanned]) for name in ranked[: n_used + N_OTHERS]}
    used = dict(list(leading.items())[:n_used])
    earlier = {name: Column(problem.background.column(places[name])) for name in used if problem.background is not None}
    search_identifiers(findings, used, share, earlier)
    ask_about_a_dominant_column(findings, share)
    for name in protected:
        _protected(findings, name, Column(outside[name][scanned]), used, share)
    for name, cells in outside.items():
        _cohorts(findings, name, Column(cells[picked]), a, protected=name in protected)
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
    proxies = {other: strength for other, strength in zip(others, strengths, strict=True) if strength >= PROXY}
    findings.figures.setdefault("proxies", {})[name] = proxies
    for other, strength in proxies.items():
        findings.add(
            "fail" if strength >= CLOSE_PROXY and share[other] >= MUCH else "warn",
            "“{other}” is a proxy for “{name}” (association {strength:.2f}) and has {share:.0%} of the attribution.",
            other=other,
            name=name,
            strength=strength,
            share=share[other],
        )


def _cohorts(findings: Findings, name: str, column: Column, a: Attribution, protected: bool) -> None:
    """The two groups whose mean outputs differ most, and the features that make up the difference."""
    if "output" in a.axes:
        a = a[..., int(a.prediction.std(0).argmax())]
    bins = column.bins(3, 6)
    groups = pd.Series(bins.conditions(name, column.cells.to_numpy(object), bins.codes))
    kept = (groups.map(groups.value_counts()) >= 10).to_numpy()
    kept_groups = groups[kept].to_numpy()
    outputs = pd.Series(a.prediction[kept]).groupby(kept_groups)
    if len(outputs) < 2:
        findings.add("warn", "“{name}” has too few rows in its groups to compare them.", name=name)
        return
    means = pd.DataFrame(a.values[kept], columns=a.feature_names).groupby(kept_groups).mean()
    mean_outputs = outputs.mean()
    high = mean_outputs.idxmax()
    low = mean_outputs.idxmin()
    gap = mean_outputs[high] - mean_outputs[low]
    parts = means.loc[high] - means.loc[low]
    findings.figures.setdefault("cohorts", {})[name] = {group: dict(each) for group, each in means.iterrows()}
    top = parts.abs().nlargest(8).index
    chart = Chart(
        kind="bars",
        title=tr("Mean attribution by “{name}”", name=cell_text(name)),
        labels=tuple(top),
        series={group: means.loc[group, top].to_numpy() for group in (high, low)},
        axis=tr(a.scale),
    )
    findings.charts.append(chart)
    if gap > 3 * np.hypot(*outputs.sem()[[high, low]]):
        findings.add(
            "warn" if protected and gap > 0.5 * a.prediction.std() else "pass",
            "The output is {gap} higher ({unit}) for {high} than for {low}, mostly through “{feature}”.",
            gap=number(gap),
            unit=tr(a.scale),
            high=high,
            low=low,
            feature=parts.idxmax(),
        )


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
