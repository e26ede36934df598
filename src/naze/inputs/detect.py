"""The one place that tells the kinds of input apart. What the model is known to take settles the doubts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from naze.data.groups import Groups
from naze.data.photos import has_channels_last, is_photo_file, unknown_scale
from naze.inputs.base import Inputs
from naze.inputs.images import Images
from naze.inputs.pairs import as_pair, checked_pairs, pairs_in
from naze.inputs.shapes import are_recordings, only_slot, with_missing_axis
from naze.inputs.tables import TableInputs
from naze.inputs.tensors import Tensors
from naze.inputs.texts import Texts
from naze.models import huggingface
from naze.models.bridge import is_keras
from naze.models.feeds import SlotsAdapter
from naze.models.model import Model
from naze.models.text_tasks import is_cross_encoder
from naze.models.torch.adapter import TorchAdapter
from naze.runtime.errors import DataError
from naze.runtime.libraries import is_jax_array, is_tensor, lineage


@dataclass(frozen=True)
class _Call:
    """``items`` is the data as a list, where it may be one of photos or texts, and ``index`` is theirs."""

    model: Model
    data: Any
    items: list[Any]
    index: Any
    tokenizer: Any
    has_background: bool

    @property
    def is_network(self) -> bool:
        return isinstance(self.model.adapter, TorchAdapter)


def detect(
    model: Model, data: Any, groups: Groups | None = None, tokenizer: Any = None, has_background: bool = False
) -> Inputs:
    if is_jax_array(data) and data.ndim > 2:
        data = np.asarray(data)
    if not has_background and model.takes in (None, "tensors"):
        data = with_missing_axis(model.adapter, data)
    items = _as_items(model, data, has_background)
    index = data.index if items and isinstance(data, pd.Series | pd.DataFrame) else None
    call = _Call(model, data, items, index, tokenizer, has_background)
    for recognise in _RECOGNISERS:
        if (inputs := recognise(call)) is not None:
            return inputs
    return TableInputs(model, data, groups)


def _as_items(model: Model, data: Any, has_background: bool) -> list[Any]:
    if model.takes == "photos" and (decoded := _decoded_photos(data)):
        return decoded
    network = model.adapter if isinstance(model.adapter, TorchAdapter) else None
    if model.takes == "text" and network is not None and (pairs := pairs_in(data, is_cross_encoder(network.given))):
        return pairs
    if isinstance(data, str | PathLike) or lineage(data, "PIL"):
        return [data]
    if isinstance(data, np.ndarray) and data.dtype.kind in "biuf":
        is_stack = data.ndim == 4 or (model.takes == "photos" and _are_grey_photos(data))
        return list(data) if is_stack else [data] if data.ndim > 1 else []
    if isinstance(data, pd.Series) and _is_one_row(model, data, has_background):
        return []
    is_column = getattr(data, "ndim", 0) == 1 or "Series" in lineage(data, "polars")
    return list(data) if isinstance(data, list | tuple) or (is_column and not is_tensor(data)) else []


def _are_grey_photos(data: Any) -> bool:
    """(n, height, width) of whole numbers. Floats are ready for the model, and a few bytes may be channels."""
    if data.ndim != 3 or data.dtype.kind not in "iu" or has_channels_last(data):
        return False
    return data.dtype != np.uint8 or len(data) not in (3, 4)


def _decoded_photos(data: Any) -> list[Any]:
    """Tensors of bytes with their channels first, as torchvision decodes a file."""
    images = data if isinstance(data, list) or (is_tensor(data) and data.ndim == 4) else [data]
    in_bytes = all(is_tensor(each) and each.ndim == 3 and str(each.dtype) == "torch.uint8" for each in images)
    if not in_bytes or any(len(each) not in (1, 3, 4) for each in images):
        return []
    return [each.movedim(0, -1).cpu().numpy() for each in images]


def _is_one_row(model: Model, series: Any, has_background: bool) -> bool:
    """Its index then holds the names of columns, and not those of texts."""
    if model.takes is not None:
        return False
    return has_background or bool(set(model.feature_names or ()) & set(map(str, series.index)))


def _photos(call: _Call) -> Inputs | None:
    if not call.items or call.model.takes in ("text", "tensors"):
        return None
    first, known = call.items[0], call.model.takes == "photos"
    if isinstance(first, np.ndarray):
        in_bytes = first.dtype == np.uint8
        is_grey = first.ndim == 2 and known
        is_colour = first.ndim == 3 and has_channels_last(first) and (in_bytes or known or not call.is_network)
        are_photos = is_grey or is_colour
    elif isinstance(first, str | PathLike):
        are_photos = known or all(map(is_photo_file, call.items))
    else:
        are_photos = bool(lineage(first, "PIL"))
    if are_photos:
        _refuse_unprepared(call.model, call.items)
    return Images(call.items, call.index, call.is_network) if are_photos else None


def _refuse_unprepared(model: Model, photos: list[Any]) -> None:
    """A function may do anything with a photo's bytes. A model that takes floats would read them on its own scale."""
    if not isinstance(model.adapter, SlotsAdapter):
        return
    slot = only_slot(model.adapter)
    taken = np.dtype(float) if slot is None else slot.dtype
    are_ready = all(isinstance(each, np.ndarray) and (each.dtype != np.uint8 or taken.kind != "f") for each in photos)
    if taken != np.uint8 and not are_ready:
        raise unknown_scale(model.name, takes_preprocess=is_keras(model.estimator))


def _tensors(call: _Call) -> Inputs | None:
    data = call.data
    if isinstance(data, Mapping | tuple):
        parts = list(data.values() if isinstance(data, Mapping) else data)
        has_axes = call.is_network and any(getattr(part, "ndim", 0) > 1 for part in parts)  # so they are no columns
        are_tensors = bool(parts) and all(
            is_tensor(part) or (has_axes and isinstance(part, np.ndarray)) for part in parts
        )
    elif isinstance(data, list) and data and isinstance(data[0], np.ndarray) and data[0].ndim > 1:
        data, are_tensors = _stacked(data), True
    elif isinstance(data, list):
        are_tensors = bool(data) and is_tensor(data[0])
    elif is_tensor(data) or isinstance(data, np.ndarray):
        are_tensors = data.ndim > 2 or (not call.has_background and are_recordings(call.model.adapter, data))
    else:
        are_tensors = False
    if not are_tensors:
        return None
    adapter = call.model.adapter
    return Tensors(data).for_network(adapter) if isinstance(adapter, TorchAdapter) else Tensors(data)


def _stacked(arrays: list[Any]) -> Any:
    if len(shapes := {np.shape(each) for each in arrays}) > 1:
        raise DataError(f"The arrays differ in shape: {sorted(shapes)[:3]}. Explain those of each shape apart.")
    return np.stack(arrays)


def _texts(call: _Call) -> Inputs | None:
    known = call.model.takes == "text"
    if not call.items or isinstance(call.items[0], np.ndarray):
        return None
    is_networks_own = call.is_network and huggingface.is_tokenizer(call.tokenizer)
    splitter = None if is_networks_own else call.tokenizer
    others = [(i, item) for i, item in enumerate(call.items) if not isinstance(item, str)]
    if known and call.is_network:
        are_pairs = any(isinstance(item, tuple | list | Mapping) for _, item in others)
    else:  # a model that counts its columns takes them as the rows of a table
        are_pairs = not (known or call.has_background or call.model.n_features) and all(map(as_pair, call.items))
    if are_pairs:
        return Texts([*checked_pairs(call.items)], call.index, splitter)
    if not known and (others or (call.has_background and not call.is_network)):
        return None
    if others:
        i, item = others[0]
        raise DataError(f"Text number {i} is {item!r}, not a string. Fill it in, or leave it out.")
    return Texts([str(item) for item in call.items], call.index, splitter)


_RECOGNISERS: tuple[Callable[[_Call], Inputs | None], ...] = (_photos, _tensors, _texts)
"""In order. Whatever none of them takes is a table."""
