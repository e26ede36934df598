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
        return self._equality(equal=True) if self.kind == "level" else self.name or self.column

    def _equality(self, equal: bool) -> str:
        return Column.equality(self.name or self.column, self.level_name or self.level, equal)

    def through_line(self, slope: float, intercept: float) -> "Term":
        return replace(self, scale=self.scale * slope, shift=self.shift * slope + intercept)

    def test(self, threshold: float, left: bool, missing_left: bool) -> str:
        """In words, the rows to one side of a split on this term."""
        cut = (threshold - self.shift) / self.scale
        below = left == (self.scale > 0)
        if self.kind == "level":
            return self._equality(equal=not below)
        if self.kind == "given" and self.level is True:
            return tr("not ({condition})", condition=self.label) if below else self.label
        if np.isinf(cut):
            return Column.equality(self.label, np.nan, equal=not below)
        value = pd.Timestamp(0) + pd.Timedelta(days=cut).floor("s") if self.kind == "date" else float(cut)
        shown = cell_text(value)
        text = f"{self.label} {'<=' if below else '>'} {shown}"
        return tr("({condition} or missing)", condition=text) if self.has_gaps and left == missing_left else text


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
