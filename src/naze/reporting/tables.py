"""The report on a table."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from naze import checks, plots
from naze.data.column import cell_text
from naze.methods.friedman_h import friedman_h
from naze.methods.partial_dependence import partial_dependence
from naze.methods.shap.api import shap
from naze.methods.shap.explainer import Explainer
from naze.methods.surrogate import surrogate
from naze.methods.tables import Rows
from naze.models.model import Model
from naze.plots import style
from naze.reporting.page import Page, picture
from naze.results.attribution import Attribution
from naze.results.base import number
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError, UnsupportedModelError
from naze.runtime.language import tr
from naze.solvers.plan import least_budget

LEAST_ROWS = 50
DEEP_NODES = 100_000
RARE = 5
"""A category with fewer rows may name a person, so effects leave it out."""


class TableReport:
    """How many rows are used follows from what a row costs, and the footer says so."""

    def __init__(self, page: Page, model: Any, data: Any, y: Any, background: Any, target: Any, ids: Any) -> None:
        self.page, self.model, self.target, self.rows = page, model, target, Rows(model, data, target=target).whole()
        given, n = self.rows.given, len(self.rows.table)
        if background is None and n < LEAST_ROWS:
            raise DataError(
                f"The data has {n} rows, too few to serve as its own background. "
                f"Pass {LEAST_ROWS} or more, or a background."
            )
        self.own_background, self.background = background is None, data if background is None else background
        self.y = None if y is None else self.rows.beside(y, "y")
        most, budget, self.quick = self._means()
        self.picked = page.sample(n, most)
        self.names = page.names(ids, range(1, n + 1) if given.index is None else given.index)[self.picked]
        self.data = given.rows(self.picked).native
        self.method = partial(shap, n_samples=budget, random_state=page.seed)
        self.a = self.method(model, self.data, background=self.background, target=target)
        self.sampled = Rows(model, self.data, target=target)
        self.labels = None if self.y is None else self.y[self.picked]

    def _means(self) -> tuple[int, int | None, bool]:
        """The rows to explain, ``n_samples``, and whether predictions are cheap."""
        model, p = self.rows.model, len(self.rows.players)
        probe = self.rows.table.rows(slice(0, 2))
        with suppress(UnsupportedModelError):
            if model.is_linear:
                if Explainer(self.model, background=probe).method == "linear":
                    return max(min(10_000, 1_000_000 // p), 200), None, True
            elif (nodes := len(Model(self.model).trees().nodes.left)) and Explainer(
                self.model, background=probe
            ).method == "tree":
                return (1000, 128, True) if nodes > DEEP_NODES else (10_000, None, True)
        return 200, max(3000, least_budget(p, False)), False

    def write(self, protected: str | Sequence[str] | None) -> None:
        page, a = self.page, self.a
        sizes = a.importance().values.reshape(len(a.feature_names), -1).sum(1)
        order, shares = np.argsort(-sizes, kind="stable"), sizes / (sizes.sum() or 1)
        self.top = [a.feature_names[j] for j in order[:6] if sizes[j] > 0]
        page.subtitle = tr(
            "{model}: {rows:,} rows, {features:,} features",
            model=self.rows.model.name,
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
        self._checks(protected)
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
        if "background_sampled" in a.diagnostics:
            page.notes.append(
                tr(
                    "Each row's values are estimated from about {n:,.0f} background rows.",
                    n=np.mean(a.diagnostics["background_sampled"]),
                )
            )

    def _quality(self) -> list[str]:
        if self.y is None or self.y.ndim > 1:
            return []
        if self.rows.classes_for(self.y) is None:
            return [
                tr("On this data its mean absolute error is {error}.", error=number(self.rows.misses(self.y).mean()))
            ]
        return [tr("On this data it is right for {share:.0%} of the rows.", share=1 - self.rows.wrong(self.y).mean())]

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
        rows, grids = Rows(self.model, data), {}
        columns = {name: rows.column(rows.positions(name)[0]) for name in self.top}
        for name in (name for name, column in columns.items() if not column.is_ordered):
            counts = columns[name].cells.value_counts(dropna=False)
            grids[name] = counts.index[counts >= RARE][:15].tolist()
        varying = [name for name, column in columns.items() if len(grids.get(name, column.factors[1])) > 1]
        grid = {name: grid for name, grid in grids.items() if name in varying}
        if not varying:
            return
        blocks = page.section(
            tr("How the main features act"),
            tr("The mean prediction if every row had the given value. Grey bars show where the rows lie."),
        )
        effects = partial_dependence(self.model, data, varying, grid=grid, n_points=30, **options)
        limits = np.quantile(np.concatenate([effect.average.ravel() for effect in effects.values()]), [0, 1])
        panels = [picture(partial(_small, effect, limits), name) for name, effect in effects.items()]
        blocks.append(
            {"kind": "gallery", "items": [{"figure": panel, "caption": "", "wrong": False} for panel in panels]}
        )
        if len(varying) > 1:
            n = 400 if self.quick else 80
            pairs = friedman_h(self.model, data, varying, n_samples=n, random_state=page.seed, **options)
            blocks = page.section(
                tr("Features that act together"),
                tr("Pairs whose joint effect differs from the sum of their single effects."),
            )
            if pairs.values.max() <= 1e-6 * np.abs(self.a.values).max():
                blocks.append(
                    {"kind": "text", "text": tr("The main features do not interact: their effects simply add up.")}
                )
            else:
                strongest = pairs.feature_names[pairs.ranking()[0]]
                pair = next((u, v) for u in varying for v in varying if f"{u} × {v}" == strongest)
                blocks.append(picture(partial(plots.bar, pairs, max_features=6), tr("Features that act together")))
                blocks.append(
                    picture(
                        partial_dependence(self.model, data, pair, grid=grid, n_points=12, **options).plot, strongest
                    )
                )
            page.notes.append(tr("Effects are partial dependence. Interactions are measured on up to {n:,} rows.", n=n))
        with suppress(DataError):  # too few rows
            rules = surrogate(self.model, data, random_state=page.seed, **options)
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

    def _checks(self, protected: str | Sequence[str] | None) -> None:
        page = self.page
        seeded: dict[str, Any] = {"random_state": page.seed}
        few = self.rows.given.rows(self.picked[page.sample(len(self.picked), 50 if self.quick else 12)]).native
        page.check(
            "shortcuts",
            lambda: checks.shortcuts(
                self.model, self.data, self.labels, protected=protected, attribution=self.a, **seeded
            ),
        )
        page.check(
            "faithfulness",
            lambda: checks.faithfulness(self.model, self.a, self.data, background=self.background, **seeded),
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
        rows, classes = self.sampled, self.sampled.model.adapter.classes
        if classes is not None and rows.model.unit == "probability":
            chances = rows.chances(rows.own)
            return [f"{classes[each.argmax()]} ({each.max():.0%})" for each in chances], chances.max(1)
        values = rows.prediction
        return [", ".join(map(number, each)) for each in values], np.abs(values - values.mean(0)).max(1)

    def _single_rows(self) -> None:
        page, a, (texts, sureness) = self.page, self.a, self._predictions()
        truth = [""] * len(a) if self.labels is None else [cell_text(each) for each in self.labels.tolist()]
        kinds = (
            self.sampled.prediction.argmax(1)
            if len(a.output_names) > 1
            else self.sampled.prediction[:, 0] > self.sampled.prediction.mean()
        )

        def leaders(scores: Array) -> list[int]:
            """The highest scorers of two different kinds of prediction."""
            order = np.argsort(-scores, kind="stable")
            return list(order[np.sort(np.unique(kinds[order], return_index=True)[1])[:2]])

        chosen = [(tr("Most confident or extreme"), i) for i in leaders(sureness)]
        if self.labels is not None and self.labels.ndim == 1:
            wrong = self.sampled.wrong(self.labels)
            chosen += [(tr("Worst error"), i) for i in leaders(self.sampled.misses(self.labels)) if wrong[i]]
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
