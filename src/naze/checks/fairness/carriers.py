"""The features that carry a gap: attributions add up to the output, so their means add up to a gap in its mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from naze.checks.budget import Budget
from naze.checks.fairness.attributes import Attribute
from naze.checks.findings import Findings
from naze.checks.rerun import run
from naze.data.column import cell_text
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.base import number
from naze.results.check import Chart
from naze.runtime.arrays import Array
from naze.runtime.language import tr

MOST_ROWS = 1000
GROUP_ROWS = 50
BACKGROUND_ROWS = 100
LEAST_EXPLAINED = 10
NAMED_SHARE = 0.1


@dataclass(frozen=True)
class ExplainedRows:
    """The attribution of the rows at ``positions``, each of which stands for ``weights`` rows of the data."""

    attribution: Attribution
    positions: Array
    weights: Array
    remarks: Sequence[str] = ()

    @classmethod
    def evenly(cls, attribution: Attribution, positions: Array) -> Self:
        return cls(attribution.main_values(), positions, np.ones(len(positions)))

    @classmethod
    def sampled(cls, problem: Problem, attributes: list[Attribute], method: Callable[..., Any] | None) -> Self:
        """About `MOST_ROWS` rows, and more where a group would get under `GROUP_ROWS`."""
        rows, seed = problem.rows, problem.run.seed
        allowance = Budget(problem).to_average(method, MOST_ROWS)
        chances = np.full(len(rows), allowance.rows / len(rows))
        for attribute in (each.pooled() for each in attributes):
            needed = np.where(attribute.is_judged, min(GROUP_ROWS, allowance.rows // 3) / attribute.sizes, 0)
            chances = np.maximum(chances, needed[attribute.codes])
        positions = np.flatnonzero(np.random.default_rng([seed, 1]).random(len(rows)) < chances)
        background = rows.take(rows.sample(BACKGROUND_ROWS, seed + 1))
        attribution = run(allowance.method, problem.given_model, rows.take(positions), background=background)
        weights = 1 / chances[positions].clip(max=1)
        return cls(attribution.main_values(), positions, weights, allowance.remarks(len(positions), len(rows)))

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each feature's share of all attribution."""
        a = self.attribution
        sizes = self.weights @ np.abs(a.values).reshape(len(a), len(a.feature_names), -1).sum(2)
        return dict(zip(a.feature_names, (sizes / (sizes.sum() or 1)).tolist(), strict=True))

    def shift(self, attribute: Attribute) -> float:
        """How far the attribute's own column sets the outputs of its groups apart, in their standard deviations."""
        a = self.attribution
        values = a.values.reshape(len(a), len(a.feature_names), -1)
        own = pd.DataFrame(values[:, a.feature_names.index(attribute.name)]).groupby(attribute.codes[self.positions])
        means = own.mean()[own.size() >= LEAST_EXPLAINED].to_numpy()
        if len(means) < 2:
            return np.inf  # too few rows to call it small
        return float(np.linalg.norm(np.ptp(means, axis=0)) / (np.linalg.norm(values.sum(1).std(0)) or 1))


def split_gap(findings: Findings, explained: ExplainedRows, attribute: Attribute, pair: tuple[int, int]) -> None:
    """Say which features make up the gap in the mean output between two groups. The attribution is of one output."""
    a = explained.attribution
    if not a.info.additive:
        text = "These values do not add up to the output, so they cannot say what carries the gap in “{name}”."
        findings.add("pass", text, name=attribute.name)
        return
    codes = attribute.codes[explained.positions]
    counts = np.bincount(codes, minlength=len(attribute.groups))
    means = {
        group: np.average(a.values[codes == group], axis=0, weights=explained.weights[codes == group])
        for group in np.flatnonzero(counts >= LEAST_EXPLAINED).tolist()
    }
    if not set(pair) <= set(means):
        findings.add(
            "pass", "Too few rows were explained to say what carries the gap in “{name}”.", name=attribute.name
        )
        return
    low, high = sorted(pair, key=lambda group: means[group].sum())
    parts = means[high] - means[low]
    findings.figures.setdefault("cohorts", {})[attribute.name] = {
        attribute.groups[group]: dict(zip(a.feature_names, mean.tolist(), strict=True)) for group, mean in means.items()
    }
    top = np.argsort(-np.abs(parts), kind="stable")[:8]
    chart = Chart(
        kind="bars",
        title=tr("Mean attribution by “{name}”", name=cell_text(attribute.name)),
        labels=tuple(a.feature_names[j] for j in top),
        series={attribute.groups[group]: means[group][top] for group in (high, low)},
        axis=tr(a.scale),
    )
    findings.charts.append(chart)
    variances = np.array([a.values[codes == group].sum(1).var(ddof=1) / counts[group] for group in pair])
    if parts.sum() > 3 * np.sqrt(variances.sum()):  # shares of a gap that may be zero mean nothing
        _name_carriers(findings, a, attribute, high, low, parts)
        unseen = 1 - counts[list(pair)] / attribute.sizes[list(pair)]
        if unseen.any():
            text = (
                "That gap and its shares are from a sample of {n:,} rows, which leaves the gap uncertain by {margin}."
            )
            findings.add("pass", text, n=len(codes), margin=number(float(f"{1.96 * np.sqrt(variances @ unseen):.2g}")))


def _name_carriers(findings: Findings, a: Attribution, attribute: Attribute, high: int, low: int, parts: Array) -> None:
    shares = parts / parts.sum()
    findings.figures.setdefault("gaps", {})[attribute.name] = {
        "high": attribute.groups[high],
        "low": attribute.groups[low],
        "gap": float(parts.sum()),
        "output": a.output_names[0],
        "scale": a.scale,
        "shares": dict(zip(a.feature_names, shares.tolist(), strict=True)),
    }
    first, *others = np.argsort(-shares, kind="stable")[:4]
    named = [first, *(j for j in others if shares[j] >= NAMED_SHARE)]
    findings.add(
        "pass",
        "The output for “{output}” is {gap} higher ({unit}) for {high} than for {low}, mostly through {features}.",
        output=a.output_names[0],
        gap=number(parts.sum()),
        unit=tr(a.scale),
        high=attribute.groups[high],
        low=attribute.groups[low],
        features=tr(", ").join(tr("“{name}” ({share:.0%})", name=a.feature_names[j], share=shares[j]) for j in named),
    )
