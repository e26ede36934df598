"""Attributes such as sex or age, and the groups of rows that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from naze.data.column import Column, cell_text
from naze.data.groups import column_position
from naze.data.index import beside_rows
from naze.inputs.tables import TableInputs
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.language import tr
from naze.runtime.validation import suggestion

LEAST_ROWS = 30
"""A smaller group is not judged: the interval of its rate is over a third of the scale wide."""
MOST_GROUPS = 50
MOST_CODES = 10
"""A column of numbers with no more values is taken for codes, and any other is cut into thirds."""
MOST_WHOLE_CODES = 25
"""The same for whole numbers, where the rows suffice for so many groups."""


@dataclass(frozen=True)
class Attribute:
    """``codes`` holds each row's position among ``groups``, none of which is empty."""

    name: str
    groups: tuple[str, ...]
    codes: Array
    is_combination: bool = False

    @classmethod
    def of(cls, name: str, groups: Sequence[str], codes: Array, is_combination: bool = False) -> Self:
        """Leaves out the groups that have no row."""
        present, codes = np.unique(codes, return_inverse=True)
        return cls(name, tuple(groups[code] for code in present), codes, is_combination)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.codes)

    @property
    def is_judged(self) -> Array:
        """For each group, whether it is large enough."""
        return self.sizes >= LEAST_ROWS

    def pooled(self, least_rows: int = 1) -> Self:
        """With one group for all those that are under this size, or beyond the `MOST_GROUPS` largest."""
        rank = np.argsort(np.argsort(-self.sizes, kind="stable"))
        is_kept = (rank < MOST_GROUPS) & (self.sizes >= least_rows)
        codes = np.where(is_kept[self.codes], self.codes, len(self.groups))
        return self.of(self.name, [*self.groups, tr("any other {name}", name=self.name)], codes, self.is_combination)


def attributes_of(
    rows: TableInputs, asked: Any, cuts: Mapping[str, Any] | None = None, least_named: int = 1
) -> list[Attribute]:
    """The attributes that the user names or brings. No edge of a group shows a value of under ``least_named`` rows."""
    named = _named_cells(rows, asked)
    names = [name for name, _ in named]
    if len(set(names)) < len(names):
        raise ArgumentError(f"Two attributes are called {max(names, key=names.count)!r}. Drop or rename one.")
    if not isinstance(cuts, Mapping | None):
        raise ArgumentError(f"cuts must map an attribute to its cut-offs, as in {{'age': [40, 65]}}; got {cuts!r}.")
    cuts = cuts or {}
    for name in cuts:
        if name not in names:
            raise ArgumentError(f"cuts names {name!r}, which is not protected. {suggestion(name, names)}")
    return [
        _cut(name, Column(_as_dates(cells)), cuts[name]) if name in cuts else _grouped(name, Column(cells), least_named)
        for name, cells in named
    ]


def _as_dates(cells: Any) -> Array:
    """A period, such as a month, counts as its first moment."""
    return np.array([cell.start_time if isinstance(cell, pd.Period) else cell for cell in cells], object)


def combination(attributes: list[Attribute]) -> Attribute:
    """The groups that several attributes make together, such as women over 65."""
    found, codes = np.unique(np.column_stack([each.codes for each in attributes]), axis=0, return_inverse=True)
    groups = [tr(", ").join(each.groups[code] for each, code in zip(attributes, row, strict=True)) for row in found]
    name = " × ".join(each.name for each in attributes)
    return Attribute.of(name, groups, codes.ravel(), is_combination=True)


def _named_cells(rows: TableInputs, asked: Any) -> list[tuple[str, Array]]:
    if asked is None:
        return []
    if isinstance(asked, pd.DataFrame | Mapping):
        return [(str(name), _cells(rows, values, str(name))) for name, values in asked.items()]
    if isinstance(asked, str) or not hasattr(asked, "__len__"):
        return [_column(rows, asked)]
    if _holds_values(rows, asked):
        name = getattr(asked, "name", None)
        name = "group" if name in (None, "") else str(name)
        return [(name, _cells(rows, asked, name))]
    return [named for each in asked for named in _named_cells(rows, each)]


def _holds_values(rows: TableInputs, asked: Any) -> bool:
    """Whether this is each row's value, rather than a list of columns."""
    if isinstance(asked, pd.Series):
        return True
    if len(asked) <= rows.given.width and all(isinstance(each, str) and each in rows.given.names for each in asked):
        return False
    is_long = len(asked) == len(rows) or len(asked) > rows.given.width
    return is_long and not any(isinstance(each, pd.Series) for each in asked)


def _column(rows: TableInputs, asked: Any) -> tuple[str, Array]:
    names = rows.given.names
    if isinstance(asked, str) and asked not in names:
        raise ArgumentError(
            f"The data has no column {asked!r}. {suggestion(asked, names)} To use a column from elsewhere, pass it as "
            "a Series."
        )
    position = column_position(names, asked)
    return names[position], rows.given.column(position)


def _cells(rows: TableInputs, values: Any, name: str) -> Array:
    cells = np.array(beside_rows(values, rows.index, name), object)
    if cells.shape != (len(rows),):
        raise DataError(f"{name} has the shape {cells.shape}, for {len(rows):,} rows. Give one value for each row.")
    cells[pd.isna(cells)] = np.nan
    return cells


def _grouped(name: str, column: Column, least_named: int) -> Attribute:
    """A group for each value, or for each third of a number. Rows without a value are a group too."""
    codes, values = column.factors
    if len(values) > MOST_CODES and pd.api.types.infer_dtype(values.dropna()) == "period":
        return _thirds(name, Column(_as_dates(column.cells)), least_named)
    is_whole = column.is_ordered and not column.is_date and not np.nan_to_num(column.numbers % 1).any()
    most = max(MOST_CODES, min(MOST_WHOLE_CODES, len(codes) // LEAST_ROWS)) if is_whole else MOST_CODES
    if column.is_ordered and values.notna().sum() > most:
        return _thirds(name, column, least_named)
    groups = np.array([_equality(name, value) for value in values], object)
    order = np.argsort(column.as_numbers(values) if column.is_ordered else groups, kind="stable")
    return Attribute.of(name, groups[order].tolist(), np.argsort(order)[codes])


def _thirds(name: str, column: Column, least_named: int) -> Attribute:
    bins = column.bins(3)
    rows = bins.marks if len(bins.marks) else np.array([np.nanargmax(column.numbers)])
    if any((column.numbers == column.numbers[row]).sum() < least_named for row in rows):
        return _cut(name, column, _rounded(column, column.numbers[rows]))
    edges = [cell_text(column.cells.iloc[row]) for row in rows]
    if not len(bins.marks):  # the highest value fills over two thirds
        return _cut(name, column, [column.cells.iloc[rows[0]]])
    groups = [
        f"{name} <= {edges[0]}",
        *(f"{low} < {name} <= {high}" for low, high in pairwise(edges)),
        f"{name} > {edges[-1]}",
        Column.equality(name, np.nan),
    ]
    return Attribute.of(name, groups, bins.codes)


def _rounded(column: Column, edges: Array) -> list[Any]:
    """Round values near these edges, which tell of no single row."""
    low, high = np.nanquantile(column.numbers, [0.25, 0.75], method="nearest")
    digits = -int(np.floor(np.log10((high - low) / 3 or 1)))
    if column.is_date:
        return list(pd.to_datetime(np.unique(edges.round(min(digits, 0))), unit="D"))
    return list(np.unique(edges.round(digits)))


def _equality(name: str, value: Any) -> str:
    """With the value in full, since groups may differ only at their ends."""
    return Column.equality(name, np.nan) if pd.isna(value) else f"{name} = {cell_text(value, most=200)}"


def _cut(name: str, column: Column, cuts: Any) -> Attribute:
    """Each cut-off starts a group, as in "40 or older"."""
    if not column.is_ordered:
        raise ArgumentError(f"{name!r} holds categories, which cannot be cut. Leave it out of cuts.")
    given = pd.Series(_as_dates(cuts if np.iterable(cuts) and not isinstance(cuts, str) else [cuts])).infer_objects()
    problem = f"The cut-offs of {name!r} must be values like its own, in rising order; got {cuts!r}."
    try:
        edges = column.as_numbers(column.like_own_dates(given) if column.is_date else given)
    except (TypeError, ValueError) as error:
        raise ArgumentError(problem) from error
    if not len(edges) or np.isnan(edges).any() or (np.diff(edges) <= 0).any():
        raise ArgumentError(problem)
    texts = [cell_text(each) for each in given]
    groups = [
        f"{name} < {texts[0]}",
        *(f"{low} <= {name} < {high}" for low, high in pairwise(texts)),
        f"{name} >= {texts[-1]}",
        Column.equality(name, np.nan),
    ]
    codes = np.searchsorted(edges, column.numbers, side="right")
    return Attribute.of(name, groups, np.where(np.isnan(column.numbers), len(groups) - 1, codes))
