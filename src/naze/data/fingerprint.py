"""Numbers by which two tables can be told apart later, without keeping either."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from naze.data.table import Table
from naze.runtime.arrays import Array

MOST_ROWS = 1000
MOST_COLUMNS = 200


def fingerprint(table: Table, names: Sequence[str]) -> dict[str, int]:
    """A checksum for each of the first columns, over evenly spaced rows.

    It does not depend on the container, or on whether numbers have passed through float32. Up to `MOST_ROWS` rows, it
    does not depend on their order either.
    """
    if len(table) > MOST_ROWS:
        table = table.rows(np.linspace(0, len(table) - 1, MOST_ROWS).astype(int))
    cells = table.block(np.arange(min(table.width, MOST_COLUMNS)))
    hashes = np.column_stack([_hashes(column) for column in cells.T]) if cells.dtype == object else _hashes(cells)
    sums = hashes.sum(0) >> np.uint64(32)
    return dict(zip(names, sums.tolist(), strict=False))


def _hashes(cells: Array) -> Array:
    try:
        with np.errstate(over="ignore"):
            numbers = cells.astype(np.float32) + np.float32(0)  # the sum turns -0 into 0
        plain = np.where(np.isnan(numbers), np.float32("nan"), numbers)
    except TypeError, ValueError, OverflowError:
        plain = np.array([str(cell) for cell in cells], object)
    return np.asarray(pd.util.hash_array(plain.ravel(), categorize=False)).reshape(cells.shape)
