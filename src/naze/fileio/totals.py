"""Rows that sum up others, and so are no case to explain."""

import re
from typing import Any

import numpy as np

from naze.data.spelling import fold_name
from naze.fileio.cells import distinct
from naze.fileio.sheet import Cells
from naze.runtime.arrays import Array

_ANYWHERE = {"subtotal", "sub-total", "grandtotal", "小計", "合計", "総計"}
_AT_THE_END = _ANYWHERE | {"total", "totals", "sum", "計"}
_ONLY_AT_THE_END = {"average", "mean", "平均"}
"""These are also grades, which other rows would have too."""
_OF_A_GROUP = re.compile(r".{1,40}(\s集?計|小計|合計)")
_OF_A_GROUP_IN_ENGLISH = re.compile(r".{1,40} (Total|Subtotal)")
"""One such name may be a company's."""
_LEAST_ROWS = 5


def named_total(cells: Cells, ends_file: bool) -> int | None:
    """The position of a cell that calls its row a total. "Total" may be a company, except in the last row."""
    found, codes = distinct(cells)
    words = [fold_name(cell).rstrip(":") if isinstance(cell, str) and len(cell) < 20 else "" for cell in found]
    is_total = np.array([word in _ANYWHERE for word in words])[codes]
    for pattern, least in ((_OF_A_GROUP, 1), (_OF_A_GROUP_IN_ENGLISH, 2)):
        fits = np.array([isinstance(cell, str) and bool(pattern.fullmatch(cell)) for cell in found])[codes]
        if fits.sum() >= least:
            is_total |= fits
    if ends_file:
        last = words[codes[-1]]
        is_total[-1] |= last in _AT_THE_END or (last in _ONLY_AT_THE_END and codes[-1] not in codes[:-1])
    return int(is_total.argmax()) if 0 < is_total.sum() <= len(codes) / 2 else None


class ColumnSums:
    """Tells whether the last row so far holds the sums of those above it, whatever it is called."""

    def __init__(self) -> None:
        self.n_rows = 0
        self.sums: dict[str, float] = {}
        self.last_is_total = False

    def add(self, frame: Any) -> None:
        self.n_rows += len(frame)
        verdicts = []
        for name, column in frame.select_dtypes("number").items():
            values = column.to_numpy(float)
            self.sums[name] = self.sums.get(name, 0.0) + float(np.nansum(values))
            if not np.isnan(values[-1]):
                verdicts.append(_is_sum(values, self.sums[name] - values[-1]))
        self.last_is_total = self.n_rows > _LEAST_ROWS and any(verdicts) and sum(verdicts) >= len(verdicts) / 2


def _is_sum(values: Array, sum_above: float) -> bool:
    stands_out = abs(values[-1]) > np.nanmax(np.abs(values[:-1]), initial=0)
    return bool(stands_out and np.isclose(values[-1], sum_above, rtol=1e-4, atol=0))
