"""How the main features act, alone and in pairs, and the model in a few rules."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from naze import plots
from naze.data.column import Column
from naze.inputs.tables import TableInputs
from naze.methods.friedman_h import friedman_h
from naze.methods.partial_dependence import partial_dependence
from naze.methods.surrogate import surrogate
from naze.plots import style
from naze.reporting import privacy
from naze.reporting.additivity import adds_up
from naze.reporting.content import Lines, Panels, Text
from naze.reporting.page import picture
from naze.reporting.study import LEAST_ROWS, Study
from naze.results.effect import Effects
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.language import tr

N_FEATURES = 6


def write_effects(study: Study) -> None:
    page = study.page
    data = study.data if len(study.picked) >= LEAST_ROWS else study.background
    rows = TableInputs(study.problem.model, data)
    used = [name for name, share in study.shares.items() if share > 0][:N_FEATURES]
    top = [study.rows.players.columns[j] for name in used for j in study.columns_of(name)][:N_FEATURES]
    columns = {name: rows.column(rows.positions(name)[0]) for name in top}
    grids = _grids(study, columns, 30)
    varying = {name: column for name, column in columns.items() if len(grids.get(name, column.factors[1])) > 1}
    if not varying:
        return
    lead = tr("The mean prediction if every row had the given value. Grey bars show where the rows lie.")
    blocks = page.section("effects", tr("How the main features act"), lead)
    grid = {name: points for name, points in grids.items() if name in varying}
    effects = partial_dependence(study.model, data, list(varying), grid=grid, n_points=30, target=study.target)
    assert isinstance(effects, Effects)
    limits = np.quantile(np.concatenate([effect.average.ravel() for effect in effects.values()]), [0, 1])
    blocks.append(
        Panels([picture(partial(_small, effect, limits), name) for name, effect in study.worded(effects).items()])
    )
    if len(varying) > 1:
        _write_pairs(study, data, varying)
    if page.include_rows:  # a rule's threshold or category may be that of one row
        with suppress(DataError):  # too few rows
            _write_rules(study, data)


def _write_pairs(study: Study, data: Any, columns: dict[str, Column]) -> None:
    page, names = study.page, list(columns)
    n = 400 if study.is_quick else study.budget.rows_for_pairs(len(names), 80)
    pairs = friedman_h(study.model, data, names, n_samples=n, random_state=page.seed, target=study.target)
    title = tr("Features that act together")
    blocks = page.section("pairs", title, tr("Pairs whose joint effect differs from the sum of their single effects."))
    page.notes.append(tr("Effects are partial dependence. Interactions are measured on up to {n:,} rows.", n=n))
    if pairs.values.max() <= 1e-6 * np.abs(study.a.values).max():
        if adds_up(study.model, data, names, study.target, page.seed):
            text = tr("The main features did not interact in any row tried: their effects simply add up.")
        else:
            text = tr(
                "No pair of the main features acts together on average, "
                "but some interact in larger sets or with other features."
            )
        blocks.append(Text(text))
        return
    strongest = pairs.feature_names[pairs.ranking()[0]]
    pair = next((u, v) for u in names for v in names if f"{u} × {v}" == strongest)
    blocks.append(picture(partial(plots.bar, study.worded(pairs), max_features=6), title))
    coarse = _grids(study, {name: columns[name] for name in pair}, 12)
    if all(len(points) > 1 for points in coarse.values()):
        joint = partial_dependence(study.model, data, pair, grid=coarse, n_points=12, target=study.target)
        blocks.append(picture(study.worded(joint).plot, " × ".join(map(study.words.column, pair))))


def _write_rules(study: Study, data: Any) -> None:
    rules = study.worded(surrogate(study.model, data, random_state=study.page.seed, target=study.target))
    lead = tr(
        "A small tree that mimics the model. It captures {r2:.0%} of the variation in its predictions.",
        r2=max(rules.fidelity, 0),
    )
    title = tr("The model in a few rules")
    blocks = study.page.section("rules", title, lead)
    blocks += [picture(rules.plot, title), Lines(tr("The rules as text"), rules.rules())]


def _grids(study: Study, columns: dict[str, Column], n_points: int) -> dict[str, list[Any]]:
    """The points of an effect, where the usual ones might name a person."""
    grids = {}
    for name, column in columns.items():
        if not column.is_ordered:
            grids[name] = privacy.common_values(column)[:15]
        elif not study.page.include_rows:
            grids[name] = privacy.public_grid(column, n_points)
    return grids


def _small(effect: Any, limits: Array) -> Any:
    """All on one scale, so that a weak effect looks weak."""
    ax = effect.plot(ax=style.axes(None, 4.2, 3.2))
    room = np.ptp(limits) or 1
    ax.set_ylim(limits[0] - 0.25 * room, limits[1] + 0.1 * room)
    return ax
