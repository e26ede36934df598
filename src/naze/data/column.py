"""One column's values as a variable: ordered or categorical, and cut into bins."""

import datetime
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.language import tr


def cell_text(value: Any, most: int = 32, digits: int = 6) -> str:
    """A cell of the user's table, as a label shows it."""
    if isinstance(value, tuple):
        text = ", ".join(map(cell_text, value))
    elif isinstance(value, float | np.floating):
        whole = float(value).is_integer() and abs(float(value)) < 1e15
        text = "missing" if value != value else f"{value:.0f}" if whole else f"{value:.{digits}g}"
    else:
        text = str(value).removesuffix(" 00:00:00")
    return text if len(text) <= most else text[: most - 1] + "…"


def normal_scores(known: Array, values: Array) -> Array:
    """The normal quantile of each value's rank among the sorted values ``known``."""
    doubled = np.searchsorted(known, values) + np.searchsorted(known, values, "right")
    return np.asarray(ndtri(np.clip(doubled, 1, 2 * len(known) - 1) / (2 * len(known))))


def _sorting(numbers: Array) -> Array:
    """A stable ``argsort``, but quicker: by radix, or by sorting the numbers with their places as their last bits."""
    with np.errstate(invalid="ignore"):
        if ((small := numbers.astype(np.uint16)) == numbers).all():
            return np.argsort(small, kind="stable")
    low = (1 << len(numbers).bit_length()) - 1
    keys = np.abs(numbers).view(np.int64)
    np.negative(keys, out=keys, where=numbers < 0)
    keys[np.isnan(numbers)] = np.iinfo(np.int64).max
    keys &= ~low
    keys |= np.arange(len(numbers))
    keys.sort()
    keys &= low
    ordered = numbers.take(keys)
    return np.argsort(numbers, kind="stable") if (ordered[1:] < ordered[:-1]).any() else keys


class Column:
    """Numbers and dates keep their order; anything else is a category. ``numbers`` is NaN where a value is missing."""

    def __init__(self, cells: Array) -> None:
        self._given = cells
        self._is_plain = isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf"  # needs no pandas
        kind = "floating" if self._is_plain else pd.api.types.infer_dtype(self.cells, skipna=True)
        self.is_date = kind in ("datetime64", "datetime", "date")
        self.is_ordered = self.is_date or kind in ("floating", "integer", "mixed-integer-float", "decimal")
        self.numbers: Array = np.full(len(cells), np.nan)
        if self.is_ordered:
            self.numbers[:] = self.as_numbers(cells if self._is_plain else self.cells)
        self.n_known = int(np.count_nonzero(self.numbers == self.numbers))
        self.is_ordered = self.n_known > 0

    @cached_property
    def cells(self) -> Any:
        """As a pandas Series."""
        return pd.Series(self._given).infer_objects()

    def at(self, rows: Array) -> list[Any]:
        return list((self._given[rows] if self._is_plain else self.cells.iloc[rows]).tolist())

    @staticmethod
    def equality(name: str, value: Any, equal: bool = True) -> str:
        if value != value:
            return tr("{name} is missing" if equal else "{name} is not missing", name=name)
        return f"{name} {'=' if equal else '≠'} {cell_text(value)}"

    def like_own_dates(self, values: Any) -> Any:
        """A Series of dates or their text, in this column's time zone. One that names no zone is a local time."""
        own = self.cells.dropna().iloc[0]
        zone = getattr(own, "tzinfo", None)

        def convert(value: Any) -> Any:
            try:
                moment = pd.Timestamp(value)
            except (TypeError, ValueError) as error:
                raise ArgumentError(
                    f"The column holds dates, and {value!r} is none. Write it as 2024-03-15."
                ) from error
            if zone is not None:
                return moment.tz_convert(zone) if moment.tzinfo else moment.tz_localize(zone)
            return moment.date() if type(own) is datetime.date else moment

        return values.map(convert, na_action="ignore")

    def as_numbers(self, cells: Any) -> Array:
        """Values like this ordered column's as floats; dates as days."""
        if not self.is_date:
            return np.asarray(cells, float)
        dates = pd.to_datetime(pd.Series(cells), utc=True)
        return np.asarray(((dates - pd.Timestamp(0, tz="UTC")) / np.timedelta64(1, "D")).to_numpy(float))

    @cached_property
    def factors(self) -> tuple[Array, Any]:
        """Each row's code, and an index of the distinct values. Missing is a value like any other."""
        try:
            codes, values = pd.factorize(self.cells, use_na_sentinel=False)
        except TypeError as error:
            raise DataError(f"A cell of the table is no single value ({error}). Give each its column.") from error
        return codes, pd.Index(np.asarray(values, object), dtype=object, tupleize_cols=False)

    def codes_of(self, cells: Array) -> Array:
        """The codes of other cells; -1 for a value that this column lacks."""
        return np.asarray(self.factors[1].get_indexer(pd.Index(cells, dtype=object, tupleize_cols=False)))

    @cached_property
    def order(self) -> Array:
        """All rows: from the lowest number and then the missing ones, or label by label."""
        return _sorting(self.numbers if self.is_ordered else self.factors[0].astype(float))

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        """The distinct numbers, from the lowest; and where in `order` each starts, and the last ends."""
        numbers = self.numbers[self.order[: self.n_known]]
        starts = np.flatnonzero(np.r_[True, numbers[1:] != numbers[:-1], True]) if self.n_known else np.zeros(1, int)
        return numbers[starts[:-1]], starts

    @property
    def distinct_numbers(self) -> Array:
        return self._runs[0]

    def rows_of(self, places: Array) -> Array:
        """A row for each of some places among `distinct_numbers`."""
        return np.asarray(self.order[self._runs[1][places]])

    def quantile_rows(self, shares: Array, without: Array | None = None) -> Array:
        """The rows that hold these quantiles, in order and without repeated values.

        The values of the rows ``without`` do not count, wherever they stand.
        """
        counts = np.diff(self._runs[1])
        if without is not None:
            counts[np.searchsorted(self.distinct_numbers, self.numbers[without])] = 0
        ends = np.cumsum(counts)
        if not counts.any():
            return ends[:0]
        places = np.ceil(shares * ends[-1] - 1e-9).astype(int).clip(1, ends[-1])
        return self.rows_of(np.unique(np.searchsorted(ends, places)))

    def distinct(self, rows: Array) -> Array:
        """One of these rows for each value, from the lowest."""
        return np.asarray(rows[np.unique(self.numbers[rows], return_index=True)[1]])

    def heavy_rows(self, share: float) -> Array:
        """A row of each value that fills more than this share of the numbers, and so would swallow quantiles."""
        return self.rows_of(np.flatnonzero(np.diff(self._runs[1]) > max(share * self.n_known, 1)))

    def bins_apart(self, n: int) -> "Bins":
        """As `bins`, but a value that would fill a bin stands alone, and the other values get the ``n`` bins."""
        if len(self.distinct_numbers) <= n or not len(heavy := self.heavy_rows(1 / n)):
            return self.bins(n)
        places = np.searchsorted(self.distinct_numbers, self.numbers[heavy])
        just_below = self.rows_of(places[places > 0] - 1)
        quantiles = self.quantile_rows(np.arange(1, n) / n, without=heavy)
        return self._cut_at(self.distinct(np.concatenate([heavy, just_below, quantiles])))

    def _cut_at(self, rows: Array) -> "Bins":
        return Bins(self, rows[self.numbers[rows] < self.distinct_numbers[-1]])

    def bins(self, n: int, categories: int | None = None) -> "Bins":
        """At most ``n`` bins of equal counts, or one for each of the ``categories`` commonest labels."""
        if self.is_ordered and len(self.distinct_numbers) <= n:
            return self._cut_at(self.rows_of(np.arange(len(self.distinct_numbers))))
        if self.is_ordered:
            return self._cut_at(self.quantile_rows(np.arange(1, n) / n))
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

    def conditions(self, name: str, cells: Array, codes: Array) -> Array:
        """In words, the bin of each of some cells."""
        column = self.column
        if not column.is_ordered:
            own, values = Column(cells).factors
            return np.asarray(np.array([column.equality(name, value) for value in values], object)[own])
        edges = [cell_text(value) for value in column.at(self.marks)]
        missing = column.equality(name, np.nan)
        if not edges:
            return np.asarray(np.array([column.equality(name, np.nan, equal=False), missing], object)[codes])
        between = (f"{low} < {name} <= {high}" for low, high in pairwise(edges))
        found = np.array([f"{name} <= {edges[0]}", *between, f"{name} > {edges[-1]}", missing], object)[codes]
        # Where a bin holds one value, a cell of that value is told by it.
        known, numbers = column.distinct_numbers, column.as_numbers(cells)
        bounds = np.array([0, *np.searchsorted(known, column.numbers[self.marks], "right"), len(known)])
        alone = bounds[:-1][np.diff(bounds) == 1]
        for number, value in zip(known[alone], column.at(column.rows_of(alone)), strict=True):
            found[numbers == number] = column.equality(name, value)
        return np.asarray(found)

    def _of(self, values: Array) -> Array:
        if self.column.is_ordered:
            edges = self.column.numbers[self.marks]
            below = np.searchsorted(edges, values) if len(edges) > 16 else (values > edges[:, None]).sum(0, np.uint8)
            return np.where(np.isnan(values), len(self) - 1, below.astype(int))
        place = np.full(len(self.column.factors[1]) + 1, len(self.marks))
        place[self.marks] = np.arange(len(self.marks))
        return np.asarray(place[values])


def cells_differ(ours: Array, theirs: Array) -> Array:
    """For each cell of two columns. Numbers may have passed through float32 on one side."""
    if len(ours) and isinstance(ours[0], tuple):
        return np.array([str(a) != str(b) and a != b for a, b in zip(ours, theirs, strict=True)])
    first, second = Column(ours), Column(theirs)
    if first.is_ordered and second.is_ordered:
        return ~np.isclose(first.numbers, second.numbers, rtol=0 if first.is_date else 1e-6, atol=0, equal_nan=True)
    return np.asarray((ours != theirs) & ~(pd.isna(ours) & pd.isna(theirs)))
