"""The splitting of work into batches that fit the memory."""

import numpy as np

from naze.runtime.arrays import Array

BATCH_CELLS = 1 << 22
"""Cells in one batch of a table: 32 MB of float64, which keeps working memory flat."""
MAX_POOL_CELLS = 1 << 24
"""The most cells of rows that are kept in a model's own encoding. Beyond it they are encoded batch by batch."""


def batches(n: int, size: int) -> list[slice]:
    """The fewest near-equal slices of ``range(n)`` that hold at most ``size`` items each."""
    count = -(-n // max(size, 1))
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]


def evenly_spaced(n: int, most: int) -> Array:
    """At most so many positions of ``range(n)``, from the first on."""
    return np.arange(0, n, n // most + 1)
