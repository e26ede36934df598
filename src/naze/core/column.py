"""One column's values as a variable: ordered or categorical, and cut into bins."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from naze.core.arrays import Array


class Column:
    """Numbers and dates keep their order; anything else is a category. ``numbers`` is NaN where a value is missing."""

    def __init__(self, cells: Array) -> None:
        self.cells = pd.Series(cells).infer_objects()
        kind = pd.api.types.infer_dtype(self.cells, skipna=True)
        self.is_date = kind in ("datetime64", "datetime", "date")
        self.is_ordered = self.is_date or kind in ("floating", "integer", "mixed-integer-float", "decimal")
        self.numbers: Array = self.as_numbers(self.cells) if self.is_ordered else np.full(len(cells), np.nan)
        self.is_ordered = self.is_ordered and not np.isnan(self.numbers).all()

    def as_numbers(self, cells: Any) -> Array:
        """Values like this ordered column's as floats; dates as days."""
        if not self.is_date:
            return np.asarray(cells, float)
        dates = pd.to_datetime(pd.Series(cells), utc=True)
        return np.asarray(((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float))

    @cached_property
    def factors(self) -> tuple[Array, Any]:
        """Each row's code, and an index of the distinct values. Missing is a value like any other."""
        codes, values = pd.factorize(self.cells, use_na_sentinel=False)
        return codes, pd.Index(np.asarray(values, object), dtype=object, tupleize_cols=False)

    def codes_of(self, cells: Array) -> Array:
        """The codes of other cells; -1 for a value that this column lacks."""
        return np.asarray(self.factors[1].get_indexer(pd.Index(cells, dtype=object, tupleize_cols=False)))

    def quantile_rows(self, shares: Array) -> Array:
        """The rows that hold these quantiles, in order and without repeated values."""
        order = np.argsort(self.numbers, kind="stable")[: np.count_nonzero(~np.isnan(self.numbers))]
        rows = order[np.clip(np.ceil(shares * len(order) - 1e-9).astype(int) - 1, 0, len(order) - 1)]
        return np.asarray(rows[np.unique(self.numbers[rows], return_index=True)[1]])

    def bins(self, n: int, categories: int | None = None) -> "Bins":
        """At most ``n`` bins of equal counts, or one for each of the ``categories`` commonest labels."""
        if self.is_ordered:
            few = len(self.factors[1]) <= n + np.isnan(self.numbers).any()
            rows = self.quantile_rows(np.linspace(0, 1, len(self.cells) + 1) if few else np.arange(1, n) / n)
            return Bins(self, rows[self.numbers[rows] < np.nanmax(self.numbers)])
        counts = np.bincount(self.factors[0])
        return Bins(self, np.argsort(-counts, kind="stable")[:categories])


@dataclass
class Bins:
    """Of an ordered column, ``marks`` are the rows that hold each bin's upper edge, and the last bin is for
    missing values. Of a categorical one they are the codes with a bin of their own, and the last is for all others.
    """

    column: Column
    marks: Array

    def __len__(self) -> int:
        return len(self.marks) + 1 + self.column.is_ordered

    @cached_property
    def codes(self) -> Array:
        """The bin of each of the column's own rows."""
        return self._of(self.column.numbers if self.column.is_ordered else self.column.factors[0])

    def of(self, cells: Array) -> Array:
        return self._of(self.column.as_numbers(cells) if self.column.is_ordered else self.column.codes_of(cells))

    def _of(self, values: Array) -> Array:
        if self.column.is_ordered:
            return np.where(np.isnan(values), len(self) - 1, np.searchsorted(self.column.numbers[self.marks], values))
        place = np.full(len(self.column.factors[1]) + 1, len(self.marks))
        place[self.marks] = np.arange(len(self.marks))
        return np.asarray(place[values])
