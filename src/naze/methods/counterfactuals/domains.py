"""The values that one column can take, and how far apart they are."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from naze.data.column import Column, cell_text
from naze.data.edits import Edit
from naze.data.needs import Need
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.validation import listing

type Direction = Literal["up", "down"]
FINEST_DIGITS = 5
"""Where fractions never end, a new number has so many digits below the leading one of its column's spread."""
_USUAL_DECIMALS = 4
_EXACT_DIGITS = 12
_FLAG_ROWS = 20
"""Two values in so many rows are taken to be the only ones."""


@dataclass(frozen=True, kw_only=True)
class Domain:
    """Each value has a *code*: a number is its own, and anything else has its place among the ``levels``.

    A missing value, and a category that the background lacks, have NaN. A new code is one of those ``listed``, or else
    lies from ``low`` to ``high`` and has so many ``decimals``.

    Attributes:
        seen: The code in each row of the background.
        counted: The distinct codes in it, from the lowest, and how often each comes, if that is at hand.
        is_numbered: Its categories are written as numbers. None is nearer than another, but a user may ask for higher.
        precision: That of the user's column of numbers.
    """

    name: str
    seen: Array
    counted: tuple[Array, Array] | None = None
    levels: Array | None = None
    is_ordered: bool = True
    is_numbered: bool = False
    decimals: int = 0
    precision: Any = np.float64
    low: float = 0.0
    high: float = np.inf
    listed: Array | None = None
    direction: Direction | None = None
    is_fixed: bool = False
    cost: float = 1.0

    @cached_property
    def _ranks(self) -> tuple[Array, Array]:
        """The distinct codes, and the share of the background below each, with half of that at it."""
        known, counts = self.counted or _counted(self.seen)
        if not len(known):
            return np.zeros(1), np.full(1, 0.5)
        return known, (np.cumsum(counts) - counts / 2) / counts.sum()

    def quantile(self, codes: Any) -> Array:
        return np.asarray(np.interp(codes, *self._ranks, left=0.0, right=1.0))

    def at_quantile(self, shares: Any) -> Array:
        known, ranks = self._ranks
        return np.asarray(np.interp(shares, ranks, known))

    @cached_property
    def spread(self) -> float:
        """The width of the middle half."""
        return float(np.ptp(self.at_quantile([0.25, 0.75])))

    @cached_property
    def median(self) -> float:
        return float(self.nearest(self.at_quantile(0.5)))

    def prices(self, own: float | Array, codes: Array) -> Array:
        """The distance of each change from ``own``: zero for none, and infinite for one that is not allowed."""
        distances: Any = 1.0
        if self.is_ordered:
            is_missing = own != own
            distances = 0.5 * is_missing + np.abs(self.quantile(codes) - np.where(is_missing, 0.5, self.quantile(own)))
        allowed = (self.low <= codes) & (codes <= self.high) if self.listed is None else np.isin(codes, self.listed)
        if self.direction is not None:
            allowed = allowed & ~(codes < own if self.direction == "up" else codes > own)
        return np.where(codes == own, 0.0, np.where(allowed & (not self.is_fixed), self.cost * distances, np.inf))

    # The codes that are not listed, counted in steps

    def steps(self, codes: Any) -> Array:
        return np.asarray(np.multiply(codes, 10.0**self.decimals).round(3))

    def at_step(self, steps: Any) -> Array:
        return np.asarray(np.divide(steps, 10.0**self.decimals) + 0.0)

    @property
    def size(self) -> int:
        """How many new codes there are."""
        if self.listed is not None:
            return len(self.listed)
        return round(float(self.steps(self.high) - self.steps(self.low))) + 1

    def nearest(self, codes: Any) -> Array:
        return np.asarray(self.at_step(self.steps(codes).round()).clip(self.low, self.high))

    def grid(self, n: int) -> Array:
        """Every new code if there are at most ``n``; or else about so many, by quantile and by size, with the ends."""
        if self.listed is not None and (self.size <= n or not self.is_ordered):
            return self.listed[:n]
        if self.listed is not None:
            return np.asarray(self.listed[np.linspace(0, self.size - 1, n).astype(int)])
        if self.size <= n:
            return self.at_step(self.steps(self.low).round() + np.arange(self.size))
        first, last = self.quantile([self.low, self.high])
        by_quantile = self.at_quantile(np.linspace(first, last, n - n // 3))
        return np.unique(self.nearest(np.r_[by_quantile, np.linspace(self.low, self.high, n // 3 + 2)]))

    # Cells

    def cells(self, codes: Array) -> Array:
        return codes if self.levels is None else self.levels[codes.astype(int)]

    def edit(self, positions: Array, codes: Array) -> Edit:
        if self.levels is None:
            return Edit(positions, codes.astype(self.precision).astype(float), np.arange(len(codes)))
        picks, used = pd.factorize(codes)
        return Edit(positions, self.cells(used), picks)

    def codes(self, cells: Any) -> Array:
        """Of any cells. A date that the background lacks lies between two codes."""
        if self.levels is None:
            return _numbers(self.name, cells, self.decimals)
        if self.is_ordered and (dates := Column(self.levels)).is_date:
            days = dates.as_numbers(dates.like_own_dates(pd.Series(cells, dtype=object)))
            return np.asarray(np.interp(days, dates.numbers, np.arange(len(self.levels)), -0.5, len(self.levels) - 0.5))
        found = pd.Index(self.levels, dtype=object, tupleize_cols=False).get_indexer(pd.Index(cells, dtype=object))
        return np.where(found < 0, np.nan, found)

    # The user's limits

    def within(self, limit: Any) -> Self:
        """``limit`` is a tuple of two ends, or a list of the values allowed."""
        if isinstance(limit, str) or not np.iterable(limit) or (isinstance(limit, tuple) and len(limit) != 2):
            raise ArgumentError(
                f"The limits of {self.name!r} must be a tuple (low, high), or a list of values; got {limit!r}."
            )
        if isinstance(limit, tuple):
            return self._between(*limit)
        values = np.fromiter(limit, object)
        codes = self.codes(values)
        is_known = np.isfinite(replace(self, is_fixed=False).prices(np.nan, codes))
        if self.listed is None and not self.decimals:
            is_known &= codes % 1 == 0
        if not is_known.all() or not len(codes):
            raise ArgumentError(
                f"The limits of {self.name!r} list {listing(values[~is_known]) or 'nothing'}, but the background has "
                f"{self._extent()}. List values among those."
            )
        return replace(self, listed=np.unique(codes))

    def _between(self, low: Any, high: Any) -> Self:
        self.require_order("a range")
        ends = [self.low if low is None else self._end(low), self.high if high is None else self._end(high)]
        first = max(self.low, float(self.at_step(np.ceil(self.steps(ends[0])))))
        last = min(self.high, float(self.at_step(np.floor(self.steps(ends[1])))))
        listed = None if self.listed is None else self.listed[(first <= self.listed) & (self.listed <= last)]
        if first > last or (listed is not None and not len(listed)):
            raise ArgumentError(
                f"No value of {self.name!r} lies within the limits {(low, high)!r}: the background has "
                f"{self._extent()}. Widen them, or name the column in fixed."
            )
        return replace(self, low=first, high=last, listed=listed)

    def _end(self, value: Any) -> float:
        code = (
            self.codes(np.array([value], object))[0] if isinstance(value, Real) or self.levels is not None else np.nan
        )
        if np.isnan(code):
            raise ArgumentError(f"{value!r} cannot limit {self.name!r}, where the background has {self._extent()}.")
        return float(code)

    def _extent(self) -> str:
        if self.listed is not None:
            return listing(self.cells(self.listed)) or "no value"
        return "values from {} to {}".format(*map(cell_text, self.cells(np.array([self.low, self.high]))))

    def require_order(self, what: str) -> None:
        if not self.is_ordered and not self.is_numbered:
            raise ArgumentError(
                f"{self.name!r} holds categories with no order, so {what} cannot apply to it. List the values allowed, "
                f"as in limits={{{self.name!r}: [...]}}."
            )


def domain_of(name: str, background: Any, dtype: Any, need: Need | None) -> Domain:
    """From the background's column, an array. The ``dtype`` of the user's own sets only the precision of floats."""
    column = Column(background)
    is_label = need is not None and (need.kind in ("category", "text") or need.is_coded)
    if column.is_date:
        rows = column.distinct(np.flatnonzero(~np.isnan(column.numbers)))
        seen = np.where(np.isnan(column.numbers), np.nan, np.searchsorted(column.numbers[rows], column.numbers))
        return Domain(name=name, seen=seen, levels=column.cells.iloc[rows].to_numpy(object), high=len(rows) - 1)
    if column.is_ordered and not is_label:
        return _of_numbers(name, column.numbers, dtype)
    return _of_labels(name, column, need)


def _of_labels(name: str, column: Column, need: Need | None) -> Domain:
    """The commonest come first, unless they have an order."""
    codes, values = column.factors
    order = np.argsort(-np.bincount(codes), kind="stable")
    order = order[values[order].notna()]
    has_ranks = isinstance(column.cells.dtype, pd.CategoricalDtype) and column.cells.dtype.ordered
    if has_ranks:
        order = order[np.argsort(column.cells.dtype.categories.get_indexer(values[order]))]
    elif column.is_ordered:
        order = order[np.argsort(values[order].to_numpy(float))]
    places = np.full(len(values), np.nan)
    places[order] = np.arange(len(order))
    is_numbered = column.is_ordered and need is not None and need.is_nominal
    is_known = np.ones(len(order), bool)
    if need is not None and need.labels and values.isin(need.labels).any():
        is_known = values[order].isin(need.labels)
    listed = np.flatnonzero(is_known)
    if is_numbered:
        listed = listed[np.argsort(-np.bincount(codes)[order][listed], kind="stable")]
    return Domain(
        name=name,
        seen=places[codes],
        levels=values[order].to_numpy(),
        is_ordered=bool(has_ranks or column.is_ordered) and not is_numbered,
        is_numbered=is_numbered,
        listed=listed.astype(float),
        is_fixed=not len(order) or (need is not None and need.kind == "text"),
    )


def _counted(codes: Array) -> tuple[Array, Array]:
    codes = np.sort(codes)
    codes = codes[np.searchsorted(codes, -np.inf, "right") : np.searchsorted(codes, np.inf)]
    starts = np.flatnonzero(np.concatenate([[len(codes) > 0], codes[1:] != codes[:-1], [True]]))
    return codes[starts[:-1]], starts[1:] - starts[:-1]


def _of_numbers(name: str, numbers: Array, dtype: Any) -> Domain:
    known, counts = _counted(numbers)
    if counts.sum() < len(numbers):
        numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    if not len(known):
        return Domain(name=name, seen=numbers, listed=known, is_fixed=True)
    kind = np.dtype(getattr(dtype, "numpy_dtype", dtype if isinstance(dtype, np.dtype) else float))
    decimals = _decimals(known)
    written = _numbers(name, known, decimals)
    is_as_written = bool((written == known).all())
    domain = Domain(
        name=name,
        seen=numbers if is_as_written else _numbers(name, numbers, decimals),
        counted=(known, counts) if is_as_written else None,
        decimals=decimals,
        precision=kind if kind.kind == "f" else np.float64,
    )
    low = float(domain.at_step(np.ceil(domain.steps(written[0]))))
    high = float(domain.at_step(np.floor(domain.steps(written[-1]))))
    is_flag = len(known) == 1 or (len(known) == 2 and len(numbers) >= _FLAG_ROWS) or low > high
    return replace(domain, low=min(low, high), high=high, listed=written if is_flag else None)


def _decimals(known: Array) -> int:
    """As many as the distinct values are written with; if those never end, the finest that matter."""
    spread = known[len(known) * 3 // 4] - known[len(known) // 4] or 1.0
    finest = int(FINEST_DIGITS - np.floor(np.log10(spread)))
    most = int(_EXACT_DIGITS - np.ceil(np.log10(np.abs(known).max() or 1.0)))
    for decimals in range(min(max(finest, _USUAL_DECIMALS) + 1, most)):
        if _are_written_with(known[:8], decimals).all() and _are_written_with(known, decimals).all():
            return decimals
    return max(min(finest, most), 0)


def _are_written_with(numbers: Array, decimals: int) -> Array:
    """Whether each has no more decimals, but for the rounding of 32 or 64 bits."""
    rounded = numbers.round(decimals)
    with np.errstate(over="ignore", invalid="ignore"):
        is_close = np.abs(rounded - numbers) <= 1e-15 * np.abs(numbers)
        return np.asarray(is_close | (rounded.astype(np.float32) == numbers))


def _numbers(name: str, cells: Any, decimals: int) -> Array:
    """As they were written: the float32 nearest to 0.3 is 0.3."""
    try:
        is_plain = isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf"
        numbers = np.asarray(cells if is_plain else pd.Series(cells).to_numpy(float, na_value=np.nan), float)
    except (TypeError, ValueError) as error:
        raise DataError(f"Column {name!r} holds numbers in the background, so it needs them here ({error}).") from error
    return np.where(_are_written_with(numbers, decimals), numbers.round(decimals), numbers)
