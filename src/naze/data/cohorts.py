"""Rows sorted into cohorts: by labels, by ranges of a number, or by dates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from naze.data.column import Column, cell_text
from naze.data.dates import PART_VALUES, Dates, Part, Period
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import check_count, refuse

MOST_NUMBERS = 60
"""A column with more distinct numbers is cut into ranges."""
DEFAULT_BINS = 5


@dataclass(frozen=True)
class Grouping:
    """``codes`` are each row's position among ``labels``. Every label has rows, and a missing one comes last."""

    name: str
    codes: Array
    labels: Array
    is_ordered: bool = False
    every: Period | None = None
    part: Part | None = None


def grouping_of(keys: Any, name: str, every: Period | None, part: Part | None, bins: int | None) -> Grouping:
    """``keys`` is a Series with one entry for each row."""
    check_count("bins", bins, least=2)
    if every is not None and part is not None:
        raise ArgumentError("Give either every=, for periods one after another, or part=, for ones that recur.")
    if isinstance(keys.dtype, pd.PeriodDtype) and (every or part):
        keys = keys.dt.start_time
    column = Column(keys.reset_index(drop=True))
    if column.is_date or every or part:
        refuse("dates", bins=bins)
        return _by_dates(Dates(column, name), every, part)
    if column.is_ordered and (bins or column.cells.nunique() > MOST_NUMBERS):
        return _by_ranges(column, name, bins or DEFAULT_BINS)
    refuse(f"{name!r}, which holds no numbers", bins=bins)
    is_ordered = column.is_ordered or isinstance(keys.dtype, pd.PeriodDtype) or getattr(keys.dtype, "ordered", False)
    return Grouping(name, *_sorted_labels(column.cells), is_ordered)


def crossed(groupings: list[Grouping]) -> Grouping:
    """A cohort for each combination that occurs."""
    combinations, codes = np.unique([each.codes for each in groupings], axis=1, return_inverse=True)
    levels = [each.labels[own] for each, own in zip(groupings, combinations, strict=True)]
    labels = [" / ".join(cell_text(label, most=1000) for label in cohort) for cohort in zip(*levels, strict=True)]
    return Grouping(" / ".join(each.name for each in groupings), codes.ravel(), np.array(labels, object))


def _by_dates(dates: Dates, every: Period | None, part: Part | None) -> Grouping:
    if part is None:
        every = every or dates.fitting_period()
        return Grouping(dates.name, *_sorted_labels(dates.starts(every)), is_ordered=True, every=every)
    codes = dates.codes(part)
    labels = np.array([*PART_VALUES[part].tolist(), np.nan], object)
    return Grouping(dates.name, *_used(codes, labels), is_ordered=True, part=part)


def _by_ranges(column: Column, name: str, n: int) -> Grouping:
    codes = column.bins(n).codes
    ends = column.cells.groupby(codes).agg(["min", "max"])
    labels = np.full(codes.max() + 1, np.nan, object)
    for code, low, high in ends.dropna().itertuples():
        labels[code] = cell_text(low) if low == high else f"{cell_text(low)} – {cell_text(high)}"
    return Grouping(name, *_used(codes, labels), is_ordered=True)


def _sorted_labels(cells: Any) -> tuple[Array, Array]:
    try:
        codes, labels = pd.factorize(cells, sort=True)
    except TypeError:  # labels of several types have no order
        codes, labels = pd.factorize(cells)
    return _used(codes, np.fromiter([*labels, np.nan], object))


def _used(codes: Array, labels: Array) -> tuple[Array, Array]:
    """Without the labels that no row has. The code -1 stands for the last label."""
    used, renumbered = np.unique(codes % len(labels), return_inverse=True)
    return renumbered, labels[used]
