"""Whether a row's answer is its own: explaining puts rows in new company, under a new index."""

from contextlib import suppress
from typing import Any

import numpy as np

from naze.data import palette
from naze.data.frames import PandasTable
from naze.data.joining import join
from naze.data.table import Table
from naze.models.model import Model
from naze.models.registry import adapter_class
from naze.models.sklearn import pipeline
from naze.models.sklearn.adapter import EstimatorAdapter
from naze.models.sklearn.trials import palette_of, quietly, shuffled
from naze.models.sklearn.wrappers import members, unwrap
from naze.models.witness import REGROUPED, WITNESSED_ROWS, agree, follows_its_batch, once
from naze.runtime.arrays import Array
from naze.runtime.batching import evenly_spaced
from naze.runtime.errors import DataError, ModelError, ModelFailedError, WitnessError, name_of
from naze.runtime.libraries import stock_name

CROWD = 16
"""One row in so many stands out from the others, which puts an extreme at least 3.8 standard deviations away."""
FEW_TELLING = np.tile([0, palette.SIZE // 2, palette.SIZE - 1], 2)
"""A function may be dear to call, so it gets only a palette's ends and its middle, where any gap is."""


def check_company(model: Model, table: Table, background: Table | None) -> None:
    tables = [table] if background is None or background is table else [table, background]
    has_steps = pipeline.has_unknown_step(model.steps) or pipeline.members_have_unknown_step(model.estimator)
    is_unknown = has_steps or model.adapter.is_unknown_code or _has_unknown_member(model.estimator)
    question = id(model.given), model.scale
    if is_unknown:
        once(("index", question), lambda: _check_index(model, max(tables, key=len)))
    if len(tables) > 1 and len(table) <= 2 and not model.adapter.has_trees and not model.is_linear:
        _check_among_background(model, *tables)
    if is_unknown and (len(table) > 1 or background is not None):
        telling = np.arange(palette.SIZE) if has_steps else FEW_TELLING
        once(("extremes", question), lambda: _check_extremes(model, tables, telling))


def _has_unknown_member(estimator: Any) -> bool:
    inside = [unwrap(member).estimator for member in members(estimator)]
    return any(
        _has_unknown_member(each) if stock_name(each) else adapter_class(each) is EstimatorAdapter for each in inside
    )


def _check_among_background(model: Model, table: Table, background: Table) -> None:
    """One or two rows are too few for the witness to show anything. Trees and weights are read, which shows it."""
    pool = join(background.rows(evenly_spaced(len(background), WITNESSED_ROWS)), table.rows(slice(0, 1)))
    copies = pool.rows(np.full(len(pool), len(pool) - 1))
    with suppress(DataError, ModelFailedError):  # the call that needs these rows will report it
        in_company, alone = model(pool), model(copies)
        if not agree(np.vstack([in_company[:-1], alone[-1:]]), in_company, max(model.adapter.tolerance, REGROUPED)):
            raise follows_its_batch(model)


def _check_extremes(model: Model, tables: list[Table], telling: Array) -> None:
    """Gaps, extremes and rare labels must get the same answer among rows of one extreme as of the other.

    Those rows, in turn, must get the same answer by themselves. Code that fills gaps with the mean of its batch, caps
    its outliers or numbers its labels passes any test on ordinary rows.
    """
    pairs = []
    with suppress(DataError, ModelError), quietly():  # it need not take these rows
        table = palette_of(tables)
        crowds = [np.full((CROWD * len(telling), table.width), end) for end in (0, palette.SIZE - 1)]
        for index in crowds:
            index[1::CROWD] = shuffled(telling, table.width)
        answers = [model(table.gather(index)) for index in crowds]
        pairs.append((answers[0][1::CROWD], answers[1][1::CROWD], model.adapter.tolerance))
        for index, answer in zip(crowds, answers, strict=True):
            pairs.append((answer[2:4], model(table.gather(index[2:4])), max(model.adapter.tolerance, REGROUPED)))
    if any(_differ(*pair, typical=pairs[0][0]) for pair in pairs):
        raise follows_its_batch(model)


def _check_index(model: Model, table: Table) -> None:
    if not isinstance(table, PandasTable):
        return
    rows = table.rows(evenly_spaced(len(table), WITNESSED_ROWS))
    backwards = np.arange(len(rows))[::-1, None].repeat(rows.width, 1)
    try:
        own = model(rows)
    except DataError, ModelError:
        return  # the call that needs these rows will report it
    with suppress(ModelError):
        if not _differ(own, model(rows.gather(backwards))[::-1], model.adapter.tolerance, typical=own):
            return
    raise WitnessError(
        f"What {name_of(model.given)} gives for a row depends on its index or its place, and the rows that naze "
        "makes up have neither. Put what it needs in a column, as reset_index() does."
    )


def _differ(first: Array, second: Array, rounding: float, typical: Array) -> bool:
    """Each output on its own scale. ``rounding`` is a share of its size."""
    seen = np.vstack([first, typical])
    allowed = REGROUPED * np.ptp(seen, axis=0) + rounding * np.abs(seen).max(0)
    return bool((np.abs(first - second) > allowed).any())
