"""Where the model does badly, and how the rows differ from the background."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from naze.data.containers import as_table
from naze.methods.drift.api import drift
from naze.methods.weak_spots.api import weak_spots
from naze.reporting.content import Bar, Bars, Grid, Statement, Text
from naze.reporting.privacy import common_values, public_grid
from naze.reporting.study import Study
from naze.reporting.wording import percent
from naze.results.base import number
from naze.results.tabular import quantity, with_margin
from naze.results.weak_spots import Condition, Spot
from naze.runtime.errors import DataError, UnsupportedModelError
from naze.runtime.language import tr

EDGE_POINTS = 50
"""In a report without rows, an edge moves to the nearest of up to so many round points along its column."""
DRIFT_MODEL_ROWS = 200_000
DRIFT_SHOWN = 8
BEYOND_CHANCE = 3
"""In standard errors."""


def write_weak_spots(study: Study) -> list[Spot]:
    """The spots, in the glossary's words."""
    page, predictions = study.page, study.predictions
    wrong = None if predictions.decisions is None else predictions.decisions.wrong
    if study.labels is None or (wrong is None and predictions.errors is None):
        return []
    losses = np.abs(predictions.errors) if wrong is None else wrong.astype(float)
    lead = tr("Groups of rows on which the model does badly: found on one half of the rows, and measured on the other.")
    blocks = page.section("spots", tr("Weak spots"), lead)
    try:
        found = weak_spots(study.model, study.rows.data, study.labels.y, loss=lambda *_: losses, random_state=page.seed)
    except (DataError, UnsupportedModelError) as error:
        blocks.append(Text(tr("This check could not run: {cause}", cause=error)))
        return []
    if not found.spots:
        blocks.append(Text(tr("No rule was confirmed. A small or mild spot may need more rows to show.")))
        return []
    if not page.include_rows:
        public = [replace(spot, conditions=tuple(_public(study, each) for each in spot.conditions)) for spot in found]
        found = replace(found, spots=tuple(public))
        blocks.append(Text(tr("The edges of these rules are rounded.")))
    spots = list(study.worded(found))
    show = number if wrong is None else percent
    measure = tr("Mean absolute error") if wrong is None else tr("Wrong decisions")
    largest = max(spot.error for spot in spots)
    bars = []
    for k, spot in enumerate(spots):
        remark = tr(
            "{n:,} rows. {measure}: {whole} in all of them. In the half that the search did not see: {error} "
            "(95% interval {low} to {high}), against {elsewhere} elsewhere.",
            whole=show(losses[spot.members].mean()),
            n=spot.members.sum(),
            measure=measure,
            **{name: show(getattr(spot, name)) for name in ("error", "low", "high", "elsewhere")},
        )
        bars.append(Bar(spot.rule, spot.error / largest, show(spot.error), remark, f"spot={k}" * page.include_rows))
    blocks.append(Bars(bars))
    text = tr(
        "It does worst where {rule}. {measure}: {error}, against {elsewhere} elsewhere.",
        rule=spots[0].rule,
        measure=measure,
        error=show(spots[0].error),
        elsewhere=show(spots[0].elsewhere),
    )
    page.summary.wrong.append(Statement(text, "spots", "note"))
    return spots


def _public(study: Study, condition: Condition) -> Condition:
    """With no value that only a few rows have."""
    if condition.part:
        return condition
    column = study.rows.column(study.rows.positions(condition.feature)[0])
    common = common_values(column)
    if condition.relation != "within":
        return condition if condition.value in common or pd.isna(condition.value) else replace(condition, value="…")

    def rounded(edge: Any) -> Any:
        if edge is None or edge in common:
            return edge
        if not isinstance(edge, Real):
            return str(edge)[:7]  # a date's month
        nearest = min(public_grid(column, EDGE_POINTS), key=lambda point: abs(point - edge), default=None)
        return "…" if nearest is None else float(f"{nearest:.12g}")

    return replace(condition, above=rounded(condition.above), up_to=rounded(condition.up_to))


def write_drift(study: Study) -> None:
    page = study.page
    if study.options.background is None or study.problem.background is study.rows.table:
        return
    model_rows = min(study.budget.model_rows(raw=False), DRIFT_MODEL_ROWS)
    most = max(model_rows // (2 * len(study.rows.players)), 100)
    earlier = as_table(study.background, "background")
    kept = np.sort(np.random.default_rng(page.seed).permutation(len(earlier))[:most])
    later = study.rows.take(study.rows.sample(most, page.seed))
    lead = tr("How the mean prediction moved from the background to this data, and which features moved it.")
    blocks = page.section("drift", tr("Change since the background"), lead)
    options = {"target": study.target, "groups": study.options.groups, "n_samples": model_rows, "progress": False}
    try:
        found = drift(study.model, earlier.rows(kept).native, later, random_state=page.seed, **options)
    except (DataError, UnsupportedModelError) as error:
        blocks.append(Text(tr("This check could not run: {cause}", cause=error)))
        return
    one = study.worded(found).one_output()
    show = percent if one.scale == "probability" else number
    ends = {"before": show(one.before), "after": show(one.after), "what": quantity(one.scale, one.output_names)}
    text = tr("The mean {what} is {before} in the background, and {after} here.", **ends)
    moved = [j for j in one.ranking() if abs(one.values[j]) > BEYOND_CHANCE * one.std_error[j]]
    if moved:
        text += " " + tr("The change in “{name}” moves it most.", name=one.feature_names[moved[0]])
        page.summary.wrong.append(Statement(text, "drift", "note"))
    else:
        text += " " + tr("No feature moves it by more than chance would.")
    rows = []
    for j in one.ranking()[:DRIFT_SHOWN]:
        movement = one.movements[j]
        change = [f"{movement.distance:.0%}", *([repr(movement)] if page.include_rows else [])]
        rows.append([[one.feature_names[j]], [with_margin(one.values[j], BEYOND_CHANCE * one.std_error[j])], change])
    title = tr(
        "{n:,} background rows against {m:,} of this data. The margins are {k} standard errors, "
        "which allows for comparing many features",
        k=BEYOND_CHANCE,
        n=one.counts[0],
        m=one.counts[1],
    )
    blocks += [Text(text), Grid(title, ["", tr("contribution").capitalize(), tr("rows moved").capitalize()], rows)]
