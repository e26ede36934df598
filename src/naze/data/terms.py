"""Numeric stand-ins for a table's columns, which can say in the user's own units what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from naze.data.column import Column, cell_text
from naze.data.containers import as_table
from naze.runtime.arrays import Array, plain
from naze.runtime.errors import DataError
from naze.runtime.language import tr
from naze.runtime.validation import listing


@dataclass(frozen=True)
class Term:
    """``scale`` * v + ``shift``, where v is the column's number, or 1 where the column has the ``level`` and else 0.

    A "given" term is known only by its name; with a ``level`` of True it is a statement that holds or not.
    """

    column: str
    kind: Literal["number", "date", "level", "given"] = "number"
    level: Any = None
    scale: float = 1.0
    shift: float = 0.0
    deviation: float = np.nan  # of v, where it is known
    has_gaps: bool = False
    fill: float = np.nan  # stands for a missing number
    name: str | None = None  # the reader's words for the column, and for the level
    level_name: str | None = None

    @property
    def label(self) -> str:
        return self.equality(equal=True) if self.kind == "level" else self.name or self.column

    def equality(self, equal: bool) -> str:
        return Column.equality(self.name or self.column, self.level_name or self.level, equal)

    def through_line(self, slope: float, intercept: float) -> "Term":
        return replace(self, scale=self.scale * slope, shift=self.shift * slope + intercept)

    def side(self, threshold: float, left: bool, missing_left: bool) -> "Side":
        """The rows to one side of a split on this term."""
        cut = float(threshold - self.shift) / self.scale
        return Side(self, cut, below=left == (self.scale > 0), takes_missing=bool(left == missing_left))


@dataclass(frozen=True)
class Side:
    """The rows whose term, in the user's units, is at most ``cut``; or those above it."""

    term: Term
    cut: float
    below: bool
    takes_missing: bool


def in_words(sides: Sequence[Side]) -> list[str]:
    """The conditions of the rows that lie on all these sides, with those of one column merged."""
    by_column: dict[tuple[str, bool], list[Side]] = {}
    for side in sides:
        by_column.setdefault((side.term.column, side.term.kind == "level"), []).append(side)
    return [text for own in by_column.values() for text in _merged(own)]


def _merged(sides: list[Side]) -> list[str]:
    term = sides[0].term
    if term.kind == "level":
        return _levels(sides)
    if term.kind == "given" and term.level is True:
        return [tr("not ({condition})", condition=term.label) if sides[0].below else term.label]
    return [_range(term, sides)]


def _levels(sides: list[Side]) -> list[str]:
    """Having one level says that a row has no other."""
    if held := [side.term for side in sides if not side.below]:
        return [held[0].label]
    named = [side.term for side in sides if side.term.level == side.term.level]
    if len(named) < 2:
        return [side.term.equality(equal=False) for side in sides]
    levels = tr(", ").join(cell_text(term.level_name or term.level) for term in named)
    none_of = tr("{name} is none of [{levels}]", name=named[0].name or named[0].column, levels=levels)
    return [none_of, *(side.term.equality(equal=False) for side in sides if side.term.level != side.term.level)]


def _range(term: Term, sides: list[Side]) -> str:
    """An infinite cut parts the missing values from all others."""
    low = max((side.cut for side in sides if not side.below), default=-np.inf)
    high = min((side.cut for side in sides if side.below), default=np.inf)
    if low >= high or (np.isinf(low) and np.isinf(high)):
        return Column.equality(term.label, np.nan, equal=low >= high)

    def shown(cut: float) -> str:
        return cell_text(pd.Timestamp(cut, unit="D").round("s") if term.kind == "date" else cut)

    if np.isinf(high):
        text = f"{term.label} > {shown(low)}"
    elif np.isinf(low):
        text = f"{term.label} <= {shown(high)}"
    else:
        text = f"{shown(low)} < {term.label} <= {shown(high)}"
    takes_missing = term.has_gaps and all(side.takes_missing for side in sides)
    return tr("({condition} or missing)", condition=text) if takes_missing else text


def terms_of(name: str, column: Column, most_levels: int, filled: bool) -> list[Term]:
    """A number as it is, and a category as its commonest levels. If ``filled``, gaps get the median and a term."""
    if not column.is_ordered:
        levels = column.factors[1][column.bins(0, most_levels).marks]
        if len(levels) <= 2:  # the first level says nothing that the others do not
            levels = levels[1:]
        return [Term(name, "level", plain(level)) for level in levels]
    gaps = bool(np.isnan(column.numbers).any())
    fill = float(np.nanmedian(column.numbers)) if filled else np.nan
    own = Term(name, "date" if column.is_date else "number", has_gaps=gaps, fill=fill)
    return [own, Term(name, "level", np.nan)] if gaps and filled else [own]


def evaluate(terms: Sequence[Term], data: Any) -> Array:
    """(rows, terms)."""
    table = as_table(data)
    position = {name: j for j, name in enumerate(table.names)}
    missing = {term.column for term in terms} - set(position)
    if missing:
        raise DataError(f"The data lacks the columns {listing(sorted(missing))}. Add them.")
    blocks = [of_column([term], Column(table.column(position[term.column]))) for term in terms]
    return np.hstack([np.zeros((len(table), 0)), *blocks])


def of_column(terms: Sequence[Term], column: Column) -> Array:
    """(rows, terms), for terms of this one column."""
    values = np.empty((len(column.cells), len(terms)))
    for i, term in enumerate(terms):
        if term.kind == "level":
            code = column.codes_of(np.fromiter([term.level], object))[0]
            values[:, i] = column.factors[0] == code
        else:
            values[:, i] = np.where(np.isfinite(column.numbers), column.numbers, term.fill)
    return np.asarray(values * [term.scale for term in terms] + [term.shift for term in terms])
