"""Array types, and the splitting of rows into batches."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

BATCH_CELLS = 1 << 22
"""Cells in one batch of a table: 32 MB of float64, which keeps working memory flat."""
MAX_POOL_CELLS = 1 << 24
"""The most cells of rows that are kept in a model's own encoding. Beyond it they are encoded batch by batch."""


def batches(n: int, size: int) -> list[slice]:
    """The fewest near-equal slices of ``range(n)`` that hold at most ``size`` items each."""
    count = -(-n // max(size, 1))
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value it holds; anything else unchanged."""
    return value.item() if isinstance(value, np.generic) else value


def stacked(items: list[Any]) -> Array:
    """One array if the items agree in shape, and otherwise an array that holds each as it is."""
    first = items[0]
    if isinstance(first, str) or len({np.shape(item) for item in items}) > 1:
        return np.fromiter(items, object, len(items))
    if isinstance(first, np.ndarray) and first.size > 1 and not any(any(item.strides) for item in items):
        return np.broadcast_to(first, (len(items), *first.shape))  # one value throughout, which takes no memory
    return first[None] if len(items) == 1 and isinstance(first, np.ndarray) else np.array(items)
