"""The columns that rules may test, each cut into a few bins with round edges."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.data.dates import PART_VALUES, Dates, Part
from naze.results.weak_spots import Condition
from naze.runtime.arrays import Array

N_BINS = 32
MOST_LEVELS = 200


@dataclass(frozen=True)
class Variable:
    """``codes`` are the bin of each row.

    An ordered variable's bins lie between its ``edges``, each with its upper one, and a last bin holds the missing
    values. ``levels`` has the one value of each bin, or None where it holds several. Of a categorical variable the
    last bin holds the rare levels, and no rule names it.
    """

    name: str
    codes: Array
    levels: list[Any]
    edges: list[Any] | None = None
    part: Part | None = None

    def condition(self, low: int, high: int, negated: bool) -> Condition:
        """For the bins from ``low`` to ``high``, or for all the others."""
        is_missing = self.edges is not None and low > len(self.edges)
        if self.edges is None or is_missing or (low == high and self.levels[low] is not None):
            return Condition(self.name, "≠" if negated else "=", value=self.levels[low], part=self.part)
        above = self.edges[low - 1] if low else None
        up_to = self.edges[high] if high < len(self.edges) else None
        if above is None and up_to is None:
            return Condition(self.name, "≠", value=np.nan, part=self.part)
        return Condition(self.name, "within", above=above, up_to=up_to, part=self.part)


def variables_of(name: str, column: Column, is_nominal: bool) -> Iterator[Variable]:
    """A date also counts as its hour, its weekday and its month. Numbers that are ``is_nominal`` have no order."""
    if not column.is_ordered or (is_nominal and not column.is_date):
        yield _categorical(name, column)
    elif not column.is_date:
        yield _numeric(name, column.numbers)
    else:
        dates = Dates(column, name)
        yield _dated(name, dates)
        if dates.has_time_of_day:
            yield _numeric(name, dates.parts("hour").astype(float), "hour")
        for part in ("weekday", "month"):
            values = PART_VALUES[part].tolist()
            yield Variable(name, (dates.codes(part) % (len(values) + 1)).astype(np.uint8), [*values, None], part=part)


def _categorical(name: str, column: Column) -> Variable:
    codes, values = column.factors
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS]
    places = np.full(len(values), len(commonest), np.uint8)
    places[commonest] = np.arange(len(commonest))
    return Variable(name, places[codes], [*values[commonest], None])


def _numeric(name: str, numbers: Array, part: Part | None = None) -> Variable:
    known = np.sort(numbers[~np.isnan(numbers)])
    edges = _edges(known)
    codes = np.where(np.isnan(numbers), len(edges) + 1, np.searchsorted(edges, numbers))
    ends = np.searchsorted(known, edges, "right")
    lowest, highest = known[np.r_[0, ends]], known[np.r_[ends, len(known)] - 1]
    levels = [low if low == high else None for low, high in zip(lowest.tolist(), highest.tolist(), strict=True)]
    return Variable(name, codes.astype(np.uint8), [*levels, np.nan], edges, part)


def _dated(name: str, dates: Dates) -> Variable:
    """Cut between whole days."""
    days = (dates.times.dt.normalize() - pd.Timestamp(0)).dt.days.to_numpy(float)
    by_day = _numeric(name, days)
    edges = [np.datetime64(int(np.floor(edge)), "D").item() for edge in by_day.edges or ()]
    return Variable(name, by_day.codes, [*[None] * (len(edges) + 1), np.nan], edges)


def _edges(known: Array) -> list[float]:
    """Between all of a few values; otherwise near the quantiles, and closer together in the tails."""
    steps = np.flatnonzero(known[1:] != known[:-1])  # the last place of each value but the highest
    if len(steps) < N_BINS:
        return [_roundest(known[i], known[i], known[i + 1]) for i in steps]
    shares = np.r_[0.25, 0.5, np.arange(1, N_BINS), N_BINS - 0.5, N_BINS - 0.25] / N_BINS
    places = (shares * len(known)).astype(int)
    slack = len(known) // (16 * N_BINS)
    # A value that many rows share gets an edge on either side.
    after = np.searchsorted(steps, places).clip(max=len(steps) - 1)
    is_shared = steps[after] - steps[(after - 1).clip(min=0)] > len(known) / N_BINS
    chosen = steps[np.unique(np.r_[after, after[is_shared] - 1])]
    edges = []
    for i in chosen:
        lowest = known[max(i - slack, 0)]
        limit = known[min(i + 1 + slack, len(known) - 1)]
        edges.append(_roundest(known[i], lowest, limit))
    _, distinct = np.unique(np.searchsorted(known, edges, "right"), return_index=True)
    return [edges[i] for i in distinct]


def _roundest(value: float, lowest: float, limit: float) -> float:
    """A number near ``value`` with few digits, from ``lowest`` up to but without ``limit``. A whole one stays."""
    value = float(value)
    if not np.isfinite(value) or (value.is_integer() and lowest == value):
        return value
    for digits in range(17):
        rounded = float(f"{value:.{digits}e}")
        unit = 10.0 ** (np.floor(np.log10(abs(value) or 1)) - digits)
        for candidate in (rounded, float(f"{rounded + unit:.{digits}e}")):
            if lowest <= candidate < limit:
                return candidate
    return value
