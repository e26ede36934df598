"""All findings about protected attributes, for `fairness`, `shortcuts` and the report."""

from dataclasses import replace
from typing import Any

import numpy as np

from naze.checks.fairness.attributes import LEAST_ROWS, Attribute, combination
from naze.checks.fairness.carriers import ExplainedRows, split_gap
from naze.checks.fairness.gaps import Gap, decision_gap, other_gap
from naze.checks.fairness.measures import Estimates, Measure, MeasureName, measures_of
from naze.checks.fairness.outcomes import Decision, Outcome
from naze.checks.fairness.proxies import find_proxies
from naze.checks.findings import MUCH, SOME, Findings
from naze.data.column import Column, cell_text
from naze.problem import Problem
from naze.results.check import RATE_COLUMNS, SEVERITY, Chart, Check, Verdict
from naze.runtime.language import tr

CLOSE_PROXY = 0.9
SHIFT = 0.1
"""In standard deviations of the output."""
PROXY_ROWS = 10_000
MOST_NAMED = 5
MOST_DRAWN = 12


class Audit:
    """Adds to ``findings``. A gap between groups gets no verdict graver than ``gravest_gap``."""

    def __init__(
        self,
        findings: Findings,
        problem: Problem,
        outcomes: list[Outcome],
        explained: ExplainedRows,
        gravest_gap: Verdict = "fail",
    ) -> None:
        self.findings = findings
        self.problem = problem
        self.outcomes = outcomes
        self.explained = explained
        self.gravest_gap = gravest_gap
        self.records: list[tuple[Any, ...]] = []

    def examine(self, attributes: list[Attribute], least_named: int = 1) -> None:
        """Each attribute, and all of them together. A group with under ``least_named`` rows goes unnamed."""
        compared = [*attributes, combination(attributes)] if len(attributes) > 1 else attributes
        compared = [attribute.pooled(least_named) for attribute in compared]
        for attribute in compared:
            self._compare(attribute, len(compared))
        for attribute in attributes:
            self._reliance(attribute)
            self._proxies(attribute)
        for attribute in compared:
            self._small_groups(attribute)
        columns = zip(*self.records, strict=True)
        self.findings.figures["rates"] = {name: list(cells) for name, cells in zip(RATE_COLUMNS, columns, strict=True)}

    def check(self) -> Check:
        """The findings as a check of their own, which also says what could not be looked for."""
        first = self.outcomes[0]
        if not isinstance(first, Decision):
            self.findings.add("pass", "The model gives numbers, so the four-fifths rule needs a threshold.")
        elif all(each.given.all() or not each.given.any() for each in self.outcomes):
            self.findings.add("warn", "Every row gets the same decision, so the rates say nothing about the groups.")
        if first.true is None:
            self.findings.add("pass", "Errors were not compared, which takes true labels of what the model predicts.")
        return self.findings.check(
            "fairness", tr("No large gap between the groups is beyond chance, and no proxy was found.")
        )

    def _compare(self, attribute: Attribute, n_attributes: int) -> None:
        measured = [(outcome, measures_of(outcome, attribute)) for outcome in self.outcomes]
        for outcome, measures in measured:
            self._record(attribute, outcome, measures)
        if attribute.is_judged.sum() < 2:
            return
        n_tests = n_attributes * sum(not _is_mirror(outcome) for outcome in self.outcomes)
        names = list(measured[0][1])
        gaps = {name: _gaps(attribute, measured, name, n_tests) for name in names}
        n_named = 1 if _is_mirror(self.outcomes[0]) else MOST_NAMED
        for found in gaps.values():
            for gap in found[:n_named]:
                self.findings.found.append((min(gap.verdict, self.gravest_gap, key=SEVERITY.index), gap.sentence))
        if not attribute.is_combination:
            self._describe(attribute, names[0], next(iter(gaps[names[0]]), None))

    def _describe(self, attribute: Attribute, name: MeasureName, gap: Gap | None) -> None:
        """Chart one outcome, and split its gap among the features; without one, that of the two extreme groups."""
        outcome = gap.outcome if gap else self.outcomes[-1]
        measures = measures_of(outcome, attribute)
        self.findings.charts.append(_chart(attribute, outcome, measures))
        judged = np.flatnonzero(attribute.is_judged)
        ranked = judged[np.argsort(measures[name].value[judged], kind="stable")].tolist()
        high, low = (gap.high, gap.low) if gap else (ranked[-1], ranked[0])
        if gap is None and name == "decision rate" and outcome.given.any():
            ratios = measures[name].ratios()
            self.findings.add(
                "pass",
                "By “{name}”, the lowest ratio of the rates of “{outcome}” is {ratio:.2f} "
                "(95% interval {least:.2f} to {most:.2f}).",
                name=attribute.name,
                outcome=outcome.name,
                ratio=ratios.value[low, high],
                least=ratios.low[low, high],
                most=ratios.high[low, high],
            )
        if (explained := self._explained_for(outcome)) is not None:
            split_gap(self.findings, explained, attribute, (high, low))

    def _explained_for(self, outcome: Outcome) -> ExplainedRows | None:
        """None if the attribution is of other outputs. Of two classes either will do, as they mirror each other."""
        a = self.explained.attribution
        name = outcome.output
        if "output" in a.axes and name in a.output_names:
            return replace(self.explained, attribution=a[..., a.output_names.index(name)])
        if "output" in a.axes or np.ndim(a.target):
            return None
        outputs = self.problem.outputs
        return self.explained if outputs.is_binary or outputs.n_choices == 1 or a.output_names == (name,) else None

    def _record(self, attribute: Attribute, outcome: Outcome, measures: dict[MeasureName, Measure]) -> None:
        def record(name: str, estimates: Estimates, measure: Measure) -> None:
            for group, *numbers, rows in zip(attribute.groups, *estimates, measure.rows.tolist(), strict=True):
                row = (attribute.name, outcome.name, group, name, *map(float, numbers), rows, rows < LEAST_ROWS)
                self.records.append(row)

        for name, measure in measures.items():
            record(name, measure.estimates(), measure)
            if name == "decision rate":
                record("ratio", _against_highest(measure, attribute), measure)

    def _small_groups(self, attribute: Attribute) -> None:
        verdict: Verdict = "pass" if attribute.is_combination else "warn"
        small = np.flatnonzero(~attribute.is_judged)
        if np.count_nonzero(attribute.sizes) < 2:
            text = "All rows of “{name}” fall into one group, so there is nothing to compare."
            self.findings.add(verdict, text, name=attribute.name)
        elif attribute.is_judged.sum() < 2:
            self.findings.add(verdict, "“{name}” has too few rows in its groups to compare them.", name=attribute.name)
        if len(small):
            names = [f"{attribute.groups[group]} ({attribute.sizes[group]})" for group in small[:MOST_NAMED]]
            names += [tr("{n:,} more", n=len(small) - MOST_NAMED)] if len(small) > MOST_NAMED else []
            if [attribute.groups[group] for group in small] == [Column.equality(attribute.name, np.nan)]:
                verdict = "pass"  # a few rows without a value are no group of people
            text = "These groups are too small to judge, with under {least} rows: {groups}."
            self.findings.add(verdict, text, least=LEAST_ROWS, groups="; ".join(names))

    def _reliance(self, attribute: Attribute) -> None:
        share = self.explained.shares.get(attribute.name, 0)
        if share < SOME:
            return
        differs = attribute.name in self.findings.figures.get("gaps", {})
        if share >= MUCH or differs or self.explained.shift(attribute) >= SHIFT:
            text = "The model relies on the protected column “{name}” ({share:.0%} of the influence)."
            self.findings.add("fail" if share >= MUCH else "warn", text, name=attribute.name, share=share)
        else:  # as much as a model fits to noise
            text = "The protected column “{name}” has {share:.0%} of the influence, but hardly sets its groups apart."
            self.findings.add("pass", text, name=attribute.name, share=share)

    def _proxies(self, attribute: Attribute) -> None:
        rows, seed = self.problem.rows, self.problem.run.seed
        shares = self.explained.shares
        names = rows.players.names
        used = [name for name in names if shares.get(name, 0) >= SOME and name != attribute.name]
        used.sort(key=lambda name: -shares[name])
        scanned = rows.sample(PROXY_ROWS, seed)
        columns = {name: Column(rows.table.column(names.index(name))[scanned]) for name in used}
        proxies = find_proxies(attribute.pooled().codes[scanned], columns, seed)
        aucs = {" + ".join(proxy.columns): proxy.auc for proxy in proxies}
        self.findings.figures.setdefault("proxies", {})[attribute.name] = aucs
        for proxy in proxies:
            share = sum(shares[name] for name in proxy.columns)
            fields = {"name": attribute.name, "auc": proxy.auc, "share": share}
            if len(proxy.columns) == 1:
                verdict: Verdict = "fail" if proxy.auc >= CLOSE_PROXY and share >= MUCH else "warn"
                text = "“{other}” is a proxy for “{name}” (AUC {auc:.2f}) and has {share:.0%} of the influence."
                self.findings.add(verdict, text, other=proxy.columns[0], **fields)
            else:
                others = tr(", ").join(tr("“{name}”", name=name) for name in proxy.columns)
                text = "Together, {others} are a proxy for “{name}” (AUC {auc:.2f}), with {share:.0%} of the influence."
                self.findings.add("warn", text, others=others, **fields)


def _is_mirror(outcome: Outcome) -> bool:
    return isinstance(outcome, Decision) and outcome.is_mirror


def _gaps(
    attribute: Attribute, measured: list[tuple[Outcome, dict[MeasureName, Measure]]], name: MeasureName, n_tests: int
) -> list[Gap]:
    """In one measure, over all outcomes. The gravest comes first, and among equals the second of two classes."""
    found = []
    for outcome, measures in measured:
        if name == "decision rate":
            found.append(decision_gap(attribute, outcome, measures[name], n_tests))
        elif not _is_mirror(outcome):
            found.append(other_gap(attribute, outcome, name, measures[name], n_tests))
    return sorted(filter(None, found), key=lambda gap: (-SEVERITY.index(gap.verdict), _is_mirror(gap.outcome)))


def _against_highest(rates: Measure, attribute: Attribute) -> Estimates:
    """Each group's rate over the highest among the groups that are judged, or among all if none is."""
    candidates = attribute.is_judged | ~attribute.is_judged.any()
    highest = int(np.where(candidates, rates.value, -1).argmax())
    if not rates.value[highest]:
        return Estimates(*np.full((3, len(rates.value)), np.nan))
    ratios = np.array(rates.ratios())[:, :, highest]
    ratios[:, highest] = 1
    return Estimates(*ratios)


def _chart(attribute: Attribute, outcome: Outcome, measures: dict[MeasureName, Measure]) -> Chart:
    """The largest groups' rates, or their mean predictions."""
    judged = np.flatnonzero(attribute.is_judged)
    shown = np.sort(judged[np.argsort(-attribute.sizes[judged], kind="stable")[:MOST_DRAWN]])
    drawn = {
        tr(name): np.array(measure.estimates())[:, shown]
        for name, measure in measures.items()
        if measure.deviation is None or name == "mean prediction"
    }
    return Chart(
        kind="bars",
        title=tr("“{outcome}” by “{name}”", outcome=cell_text(outcome.name), name=cell_text(attribute.name)),
        labels=tuple(attribute.groups[group] for group in shown),
        series={name: estimates[0] for name, estimates in drawn.items()},
        axis=tr("{measure}, with 95% intervals", measure=tr("rate") if len(drawn) > 1 else next(iter(drawn))),
        intervals={name: estimates[1:] for name, estimates in drawn.items()},
    )
