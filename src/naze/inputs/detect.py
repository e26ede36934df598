"""Which kind of input the user gave: a table, photos, texts or tensors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from naze.runtime.errors import DataError
from naze.runtime.libraries import lineage

Kind = Literal["table", "photo", "text", "tensor"]


def is_tensor(value: Any) -> bool:
    return "Tensor" in lineage(value, "torch")


def classify(data: Any, takes_photos: bool = False, takes_text: bool = False) -> tuple[Kind, Any]:
    """The kind, and for photos and texts a list of them. What the model is known to take settles the doubts."""
    if lineage(data, "naze"):
        return "table", data
    several = list(data.values()) if isinstance(data, Mapping) else data if isinstance(data, tuple) else ()
    if len(several) and all(map(is_tensor, several)):
        return "tensor", data
    if is_tensor(data) or (isinstance(data, list) and data and is_tensor(data[0])):
        return ("table" if is_tensor(data) and data.ndim < 3 else "tensor"), data
    if isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        return _array(data, takes_photos)
    if isinstance(data, str | Path) or lineage(data, "PIL"):
        data = [data]
    elif getattr(data, "ndim", 0) == 1 or "Series" in lineage(data, "polars"):
        labelled = hasattr(data, "iloc") and all(isinstance(label, str) for label in data.index)
        if labelled and not takes_text:  # one row of a frame
            return "table", data
        items = list(data)
        if not takes_text and not all(isinstance(item, str) for item in items):
            return "table", data
        data = items
    if not isinstance(data, list | tuple) or not data:
        return "table", data
    return _listed(list(data), takes_photos, takes_text)


def _array(data: Any, takes_photos: bool) -> tuple[Kind, Any]:
    pixels = data.dtype == np.uint8
    if data.ndim < 3:
        return ("photo", [data]) if data.ndim == 2 and pixels and takes_photos else ("table", data)
    channels_last = data.shape[-1] in (1, 3, 4) and data.shape[-3] not in (1, 3) and data.ndim < 5
    if channels_last and (pixels or takes_photos):
        return "photo", list(data) if data.ndim == 4 else [data]
    return "tensor", data


def _listed(items: list[Any], takes_photos: bool, takes_text: bool) -> tuple[Kind, Any]:
    first = items[0]
    if isinstance(first, np.ndarray) and first.ndim > 1:
        return ("photo", items) if _array(first, takes_photos)[0] == "photo" else ("tensor", np.stack(items))
    if not isinstance(first, str | Path) and not lineage(first, "PIL") and not takes_text:
        return "table", items
    from naze.data.photos import is_photo_file

    if not takes_text and (takes_photos or lineage(first, "PIL") or all(map(is_photo_file, items))):
        return "photo", items
    if wrong := [(i, item) for i, item in enumerate(items) if not isinstance(item, str)]:
        if not takes_text:
            return "table", items
        raise DataError(f"Text number {wrong[0][0]} is {wrong[0][1]!r}, not a string. Fill it in, or leave it out.")
    return "text", [str(item) for item in items]
