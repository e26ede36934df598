"""The array type, and small conversions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value it holds; anything else unchanged."""
    return value.item() if isinstance(value, np.generic) else value


def stacked(items: list[Any]) -> Array:
    """One array if the items agree in shape, and otherwise an array that holds each as it is."""
    first = items[0]
    if isinstance(first, str | tuple) or len({np.shape(item) for item in items}) > 1:
        return np.fromiter(items, object, len(items))
    if isinstance(first, np.ndarray) and first.size > 1 and not any(any(item.strides) for item in items):
        return np.broadcast_to(first, (len(items), *first.shape))  # one value throughout, which takes no memory
    return first[None] if len(items) == 1 and isinstance(first, np.ndarray) else np.array(items)
