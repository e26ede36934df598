"""From the kernels' sums, which have the rows last, to a result, which has them first.

With many pairs this costs more than the sums, unless each cell is moved once and while it is in the cache.
"""

from typing import Any

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel, step

TILE_ROWS, TILE_CELLS = 32, 128
"""Moved together, within the first level of the cache."""


@step
def _stretch(first: int, size: int, length: int) -> Any:
    """Unsigned, which spares each access the test for a negative index."""
    return range(np.uint64(first), np.uint64(min(first + size, length)))


@kernel
def add_by_row(phi: Array, places: Array, values: Array) -> None:
    """Add ``phi``, (outputs, cells, at least the rows), to the cells' ``places`` in (rows, cells, outputs)."""
    for first_row in range(0, len(values), TILE_ROWS):
        for first_cell in range(0, len(places), TILE_CELLS):
            for output in range(np.uint64(len(phi))):
                for row in _stretch(first_row, TILE_ROWS, len(values)):
                    for cell in _stretch(first_cell, TILE_CELLS, len(places)):
                        values[row, np.uint64(places[cell]), output] += phi[output, cell, row]


@kernel
def join_pairs(phi: Array, p: int) -> None:
    """Give both cells of each pair their sum, and take that from the values of its players, on the diagonal."""
    for sums in phi:
        for a in range(p):
            for b in range(a):
                ab, ba, aa, bb = sums[a * p + b], sums[b * p + a], sums[a * p + a], sums[b * p + b]
                for row in range(len(ab)):
                    ab[row] = ba[row] = pair = ab[row] + ba[row]
                    aa[row] -= pair
                    bb[row] -= pair
