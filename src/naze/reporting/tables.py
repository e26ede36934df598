"""The report on a table."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from naze import checks, plots
from naze.checks.budget import Budget
from naze.checks.fairness.attributes import Attribute, attributes_of
from naze.checks.fairness.audit import Audit
from naze.checks.fairness.carriers import ExplainedRows
from naze.checks.fairness.outcomes import Decision, Outcome, outcomes_of
from naze.checks.findings import Findings
from naze.data.column import Column, cell_text
from naze.inputs.tables import TableInputs
from naze.methods.friedman_h import friedman_h
from naze.methods.labels import Labels
from naze.methods.measures import concordance
from naze.methods.partial_dependence import partial_dependence
from naze.methods.shap.api import shap
from naze.methods.surrogate import surrogate
from naze.plots import style
from naze.problem import Problem
from naze.reporting import privacy
from naze.reporting.additivity import adds_up
from naze.reporting.fairness import write_groups
from naze.reporting.page import Page, picture
from naze.results.attribution import Attribution
from naze.results.base import number
from naze.results.check import Check
from naze.results.effect import Effects
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.language import tr

LEAST_ROWS = 50
DEEP_NODES = 100_000
MOST_SAMPLED = 200
N_JOBS = 5
"""How many checks' worth of model rows a report takes."""


@dataclass(frozen=True)
class NamedClasses:
    """True labels of 0 and 1, with what the user calls those two classes."""

    y: Array
    names: tuple[str, str]


class TableReport:
    """How many rows are used follows from what a row costs, and the footer says so."""

    def __init__(self, page: Page, problem: Problem, y: Any, background: Any, ids: Any) -> None:
        self.page, self.problem = page, problem
        self.model, self.target, self.rows = problem.given_model, problem.asked, problem.rows
        n = len(self.rows)
        if background is None and n < LEAST_ROWS:
            raise DataError(
                f"The data has {n} rows, too few to serve as its own background. "
                f"Pass {LEAST_ROWS} or more, or a background."
            )
        self.class_names: dict[str, str] = {}
        if isinstance(y, NamedClasses):
            self.class_names = dict(zip(map(str, problem.outputs.classes or ()), y.names, strict=False))
            y = y.y
        self.least_named = 1 if page.include_rows else privacy.RARE
        self.own_background = background is None
        self.background = self.rows.data if background is None else background
        self.all_labels = None if y is None else Labels(problem, y)
        if not page.include_rows and self.all_labels is not None and self.all_labels.classes is not None:
            self.class_names |= privacy.names_for_rare_classes(self.all_labels.y)
        self.budget = Budget(problem)
        self.quick = self.budget.closed_form is not None
        if problem.run.progress is not False and (wait := self.budget.warning_of_a_wait(N_JOBS)):
            print(f"naze: {wait}", file=sys.stderr, flush=True)
        most, n_samples = self._means()
        self.picked = self.rows.sample(most, page.seed)
        self.names = page.names(self.rows, ids, range(1, n + 1))[self.picked]
        self.data = self.rows.take(self.picked)
        self.method = partial(shap, n_samples=n_samples, random_state=page.seed)
        self.a = self.method(self.model, self.data, background=self.background, target=self.target)
        self.sampled = Problem.of_table(self.model, self.data, target=self.target)
        self.labels = None if self.all_labels is None else self.all_labels.y[self.picked]

    def _name(self, label: str) -> str:
        return self.class_names.get(label, label)

    def _named(self, result: Any) -> Any:
        """A result to be shown, with its classes as the user calls them."""
        return replace(result, output_names=tuple(map(self._name, result.output_names)))

    def _means(self) -> tuple[int, int | None]:
        """The rows to explain, and ``n_samples``."""
        model, closed_form = self.problem.model, self.budget.closed_form
        if closed_form is None:
            allowance = self.budget.to_show(MOST_SAMPLED)
            return allowance.rows, allowance.n_samples
        if closed_form == "linear":
            return max(min(10_000, 1_000_000 // len(self.rows.players)), 200), None
        is_deep = model.adapter.has_trees and len(model.trees(for_shap=True).nodes.left) > DEEP_NODES
        return (1000, 128) if is_deep else (10_000, None)

    def write(self, protected: Any, cuts: Mapping[str, Any] | None, threshold: float | None) -> None:
        attributes = attributes_of(self.rows, protected, cuts, self.least_named)
        page, a = self.page, self._named(self.a)
        sizes = a.importance().values.reshape(len(a.feature_names), -1).sum(1)
        order, shares = np.argsort(-sizes, kind="stable"), sizes / (sizes.sum() or 1)
        self.top = [a.feature_names[j] for j in order[:6] if sizes[j] > 0]
        page.subtitle = tr(
            "{model}: {rows:,} rows, {features:,} features",
            model=self.problem.model.name,
            rows=len(self.rows.table),
            features=len(sizes),
        )
        blocks = page.section(tr("What matters most"), tr("How far each feature moves a prediction, on average."))
        blocks.append(picture(partial(plots.bar, a), tr("What matters most")))
        if page.include_rows:
            blocks.append(
                {
                    "kind": "text",
                    "text": tr(
                        "Below, each dot is one row. Dots to the right raise the output; "
                        "the colour is the feature's value."
                    ),
                }
            )
            blocks.append(picture(partial(plots.beeswarm, a), tr("Each row's contributions")))
        self._whole_model()
        self._checks(attributes, threshold)
        leading = tr(", ").join(
            tr("“{name}” ({share:.0%})", name=a.feature_names[j], share=shares[j]) for j in order[:3]
        )
        page.conclude(
            [tr("Its predictions are driven most by {features}.", features=leading), *self._quality()], self._basis()
        )
        if page.include_rows:
            self._single_rows()
        page.notes.append(
            tr(
                "Contributions are SHAP values (method “{method}”, in {unit}), with absent features taken from "
                "the background.",
                method=a.method,
                unit=tr(a.scale),
            )
        )
        if len(a) < len(self.rows.table):
            page.notes.append(
                tr("A random {n:,} of the {total:,} rows were explained.", n=len(a), total=len(self.rows.table))
            )
        if "for_each_tree" in a.diagnostics:
            page.notes.append(tr("The values are estimated from a sample of the background for each tree."))
        elif "background_sampled" in a.diagnostics:
            page.notes.append(
                tr(
                    "Each row's values are estimated from about {n:,.0f} background rows.",
                    n=np.mean(a.diagnostics["background_sampled"]),
                )
            )

    def _quality(self) -> list[str]:
        labels = self.all_labels
        weights = np.ones(len(self.rows))
        if labels is not None and labels.task == "survival" and labels.y[:, 1].any():
            score = concordance(labels, weights).of(self.problem.own[:, 0])[0]
            return [tr("On this data it orders {share:.1%} of pairs of rows rightly (concordance).", share=score)]
        if labels is None or labels.y.ndim > 1:
            return []
        if labels.decisions is not None:
            share = np.mean(labels.decisions == labels.positions)
            return [tr("On this data it is right for {share:.1%} of the rows.", share=share)]
        if labels.classes is not None and len(set(labels.positions)) == 2:
            auc = roc_auc_score(labels.positions, self.problem.own[:, 0])
            return [tr("On this data its scores separate the two classes with an AUC of {auc:.2f}.", auc=auc)]
        if labels.is_quantity and (misses := labels.misses()) is not None:
            return [tr("On this data its mean absolute error is {error}.", error=number(misses.mean()))]
        return []

    def _basis(self) -> list[str]:
        largest, n = float(self.a.std_error.max()), self.a.diagnostics["background_rows"]
        exact = (
            tr("The contributions are estimates, with a standard error of up to {error}.", error=number(largest))
            if largest
            else tr("The contributions are exact.")
        )
        against = (
            tr("Each row is compared with this data itself ({n:,} rows).", n=n)
            if self.own_background
            else tr("Each row is compared with the {n:,} background rows given.", n=n)
        )
        return [exact, against, tr("All this describes the model, not causes in the world.")]

    def _whole_model(self) -> None:
        page = self.page
        options: dict[str, Any] = {"target": self.target}
        data = self.data if len(self.picked) >= LEAST_ROWS else self.background
        rows = TableInputs(self.problem.model, data)
        columns = {name: rows.column(rows.positions(name)[0]) for name in self.top}
        grids = self._grids(columns, 30)
        varying = [name for name, column in columns.items() if len(grids.get(name, column.factors[1])) > 1]
        grid = {name: grid for name, grid in grids.items() if name in varying}
        if not varying:
            return
        blocks = page.section(
            tr("How the main features act"),
            tr("The mean prediction if every row had the given value. Grey bars show where the rows lie."),
        )
        effects = partial_dependence(self.model, data, varying, grid=grid, n_points=30, **options)
        assert isinstance(effects, Effects)
        limits = np.quantile(np.concatenate([effect.average.ravel() for effect in effects.values()]), [0, 1])
        panels = [picture(partial(_small, self._named(effect), limits), name) for name, effect in effects.items()]
        blocks.append(
            {"kind": "gallery", "items": [{"figure": panel, "caption": "", "wrong": False} for panel in panels]}
        )
        if len(varying) > 1:
            n = 400 if self.quick else self.budget.rows_for_pairs(len(varying), 80)
            pairs = friedman_h(self.model, data, varying, n_samples=n, random_state=page.seed, **options)
            blocks = page.section(
                tr("Features that act together"),
                tr("Pairs whose joint effect differs from the sum of their single effects."),
            )
            if pairs.values.max() <= 1e-6 * np.abs(self.a.values).max():
                if adds_up(self.model, data, varying, self.target, page.seed):
                    text = tr("The main features did not interact in any row tried: their effects simply add up.")
                else:
                    text = tr(
                        "No pair of the main features acts together on average, "
                        "but some interact in larger sets or with other features."
                    )
                blocks.append({"kind": "text", "text": text})
            else:
                strongest = pairs.feature_names[pairs.ranking()[0]]
                pair = next((u, v) for u in varying for v in varying if f"{u} × {v}" == strongest)
                blocks.append(picture(partial(plots.bar, pairs, max_features=6), tr("Features that act together")))
                coarse = self._grids({name: columns[name] for name in pair}, 12)
                if all(len(points) > 1 for points in coarse.values()):
                    joint = partial_dependence(self.model, data, pair, grid=coarse, n_points=12, **options)
                    blocks.append(picture(self._named(joint).plot, strongest))
            page.notes.append(tr("Effects are partial dependence. Interactions are measured on up to {n:,} rows.", n=n))
        if not page.include_rows:
            return  # a rule's threshold or category may be that of one row
        with suppress(DataError):  # too few rows
            rules = self._named(surrogate(self.model, data, random_state=page.seed, **options))
            lead = tr(
                "A small tree that mimics the model. It captures {r2:.0%} of the variation in its predictions.",
                r2=max(rules.fidelity, 0),
            )
            page.section(tr("The model in a few rules"), lead).extend(
                [
                    picture(rules.plot, tr("The model in a few rules")),
                    {"kind": "list", "title": tr("The rules as text"), "items": rules.rules()},
                ]
            )

    def _grids(self, columns: dict[str, Column], n_points: int) -> dict[str, list[Any]]:
        """The points of an effect, where the usual ones might name a person."""
        grids = {}
        for name, column in columns.items():
            if not column.is_ordered:
                grids[name] = privacy.common_values(column)[:15]
            elif not self.page.include_rows:
                grids[name] = privacy.public_grid(column, n_points)
        return grids

    def _fairness(self, attributes: list[Attribute], threshold: float | None) -> Check:
        """Rates come from all rows, however few were explained."""
        target = None if threshold is None else self.target
        outcomes: list[Outcome] = [
            replace(each, name=self._name(each.name), output=self._name(each.output))
            if isinstance(each, Decision)
            else each
            for each in outcomes_of(self.problem, self.all_labels, target, threshold)
        ]
        audit = Audit(Findings(), self.problem, outcomes, ExplainedRows.evenly(self._named(self.a), self.picked))
        audit.examine(attributes, self.least_named)
        check = audit.check()
        write_groups(self.page, check)
        return check

    def _checks(self, attributes: list[Attribute], threshold: float | None) -> None:
        page = self.page
        seeded: dict[str, Any] = {"random_state": page.seed}
        few = self.sampled.rows.take(self.sampled.rows.sample(50 if self.quick else 12, page.seed))
        page.check(
            "shortcuts",
            lambda: checks.shortcuts(
                self.model, self.data, self.labels, background=self.background, attribution=self.a, **seeded
            ),
        )
        if attributes:
            page.check("fairness", lambda: self._fairness(attributes, threshold))
        traced = self.sampled.rows.sample(self.budget.to_trace(self.method, len(self.a)).rows, page.seed)
        rows = self.sampled.rows.take(traced)
        page.check(
            "faithfulness",
            lambda: checks.faithfulness(self.model, self.a[traced], rows, background=self.background, **seeded),
        )
        page.check(
            "stability",
            lambda: checks.stability(
                self.model, few, method=self.method, background=self.background, n_repeats=3, **seeded
            ),
        )
        with suppress(DataError):  # too many columns
            page.check("correlation", lambda: checks.correlation(self.rows.table, **seeded))
        page.notes.append(
            tr("Faithfulness is tested on up to 100 rows, stability on up to 50, and correlation on up to 5,000.")
        )

    def _predictions(self) -> tuple[list[str], Array]:
        """Each row's prediction in words, and how sure or extreme it is."""
        problem = self.sampled
        outputs = problem.outputs
        chances = outputs.chances(problem.own)
        decides = outputs.classes is not None or problem.model.adapter.task == "clustering"
        names = problem.own_decisions
        if names is None and decides:
            names = np.array([outputs.name(j) for j in problem.decided])
        if names is not None and chances is not None:
            own = chances[np.arange(len(chances)), problem.decided]
            return [f"{self._name(str(name))} ({chance:.0%})" for name, chance in zip(names, own, strict=True)], own
        values = problem.prediction
        extremity = np.abs(values - values.mean(0)).max(1)
        if names is not None and problem.model.adapter.predict_gives_labels:
            return [self._name(str(name)) for name in names], extremity
        return [", ".join(map(number, each)) for each in values], extremity

    def _truth(self, label: Any) -> str:
        if self.problem.model.adapter.task != "survival":
            return self._name(cell_text(label))
        time, is_seen = cell_text(label[0]), label[1]
        return tr("event at {time}", time=time) if is_seen else tr("no event by {time}", time=time)

    def _single_rows(self) -> None:
        page, a, (texts, sureness) = self.page, self._named(self.a), self._predictions()
        truth = [""] * len(a) if self.labels is None else list(map(self._truth, self.labels.tolist()))
        problem = self.sampled
        has_choices = problem.outputs.n_choices > 1
        kinds = problem.decided if has_choices else problem.prediction[:, 0] > problem.prediction.mean()

        def leaders(scores: Array) -> list[int]:
            """The highest scorers of two different kinds of prediction."""
            order = np.argsort(-scores, kind="stable")
            return list(order[np.sort(np.unique(kinds[order], return_index=True)[1])[:2]])

        chosen = [(tr("Most confident or extreme"), i) for i in leaders(sureness)]
        if self.labels is not None and self.labels.ndim == 1:
            labels = Labels(problem, self.labels)
            wrong, misses = labels.wrong(), labels.misses()
            if wrong is not None and misses is not None:
                chosen += [(tr("Worst error"), i) for i in leaders(misses + wrong * misses.max()) if wrong[i]]
        blocks = page.section(
            tr("Single predictions"),
            tr("From the base value, each feature pushes the prediction up (orange) or down (blue)."),
        )
        for why, i in chosen:
            heading = tr("{why}: {name}, predicted {predicted}", why=why, name=self.names[i], predicted=texts[i])
            heading += tr("; actually {truth}", truth=truth[i]) if truth[i] else ""
            blocks += [{"kind": "heading", "text": heading}, picture(partial(plots.waterfall, a[int(i)]), heading)]
        unit = tr("predicted class") if "output" in a.axes else style.quantity(a.scale, a.output_names)
        blocks = page.section(
            tr("Every row's reasons"),
            tr("The three features that moved each prediction most. ▲ raises and ▼ lowers the {unit}.", unit=unit),
        )
        header = [tr("Row"), tr("Prediction"), *[tr("Actual")] * (self.labels is not None), tr("Reasons")]
        cells = [
            [name, text, *[each] * (self.labels is not None)]
            for name, text, each in zip(self.names, texts, truth, strict=True)
        ]
        blocks.append(
            {"kind": "table", "header": header, "rows": list(zip(cells, _leading(a.predicted()), strict=True))}
        )


def _small(effect: Any, limits: Array) -> Any:
    """All on one scale, so that a weak effect looks weak."""
    ax, room = effect.plot(ax=style.axes(None, 4.2, 3.2)), np.ptp(limits) or 1
    ax.set_ylim(limits[0] - 0.25 * room, limits[1] + 0.1 * room)
    return ax


def _leading(a: Attribution) -> list[list[str]]:
    orders = np.argsort(-np.abs(a.values), axis=1, kind="stable")[:, :3]
    return [
        [
            f"{'▲' if values[j] > 0 else '▼'} {a.feature_names[j]} = {style.name(cells[j])} ({number(values[j], True)})"
            for j in order
            if values[j]
        ]
        for order, values, cells in zip(orders.tolist(), a.values.tolist(), a.data, strict=True)
    ]
