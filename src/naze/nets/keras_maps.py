"""The layer of a Keras model whose feature maps explain a class."""

from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models.bridge import is_keras
from naze.models.bridge.keras import KerasBridge
from naze.models.bridge.keras_layers import Step, parts_of
from naze.runtime.errors import ArgumentError, UnsupportedModelError
from naze.runtime.validation import listing, suggestion


def grid_of(step: Step, channels_first: bool) -> tuple[int, ...]:
    return step.shape[1:] if channels_first else step.shape[:-1]


def find_step(bridge: KerasBridge, x: Tensor, grid: tuple[int, ...], asked: Any) -> tuple[int, Step, bool]:
    """The step's position, the step, and whether its channels come first. ``x`` is a batch as the model takes it."""
    steps = bridge.outline(x).steps
    channels_first = any(step.channels_first for step in steps)
    maps = [j for j, step in enumerate(steps) if _lies_on(grid_of(step, channels_first), grid)]
    at = _last_maps(steps, maps, channels_first) if asked is None else _named(bridge, steps, asked)
    if at not in maps:
        raise ArgumentError(
            f"The layer {steps[at].name!r} gives shape {steps[at].shape}, which is no map of the input. Name an "
            "earlier one."
        )
    return at, steps[at], channels_first


def _lies_on(own: tuple[int, ...], grid: tuple[int, ...]) -> bool:
    return len(own) == len(grid) and prod(own) > 1


def _last_maps(steps: list[Step], maps: list[int], channels_first: bool) -> int:
    """The last before the head: before its pooling, or before a segmenter's own scores."""
    maps = [j for j in maps if steps[j].kind != "Model" and steps[j].shape != steps[-1].shape]
    heads = [j for j, step in enumerate(steps) if step.kind.startswith(("Flatten", "Global"))]
    last_convolution = max((j for j in maps if "Conv" in steps[j].kind), default=None)
    if last_convolution is None or any("Attention" in step.kind for step in steps[maps[-1] :]):
        raise UnsupportedModelError(
            "naze finds no convolution whose maps lead straight to this model's head. Name a layer with layer=, or "
            "use naze.integrated_gradients."
        )
    end = next((j for j in heads if j > last_convolution and j > _last_use(steps, maps, last_convolution)), len(steps))
    found = last_convolution
    for j in (j for j in maps if last_convolution < j < end):
        before, after = (grid_of(steps[k], channels_first) for k in (found, j))
        shrinks = max(old / new for old, new in zip(before, after, strict=True))
        if shrinks >= 3 or (shrinks != 1 and "Pool" not in steps[j].kind) or steps[j].kind in _REARRANGES:
            break
        found = j
    return found


_REARRANGES = ("Reshape", "Permute", "Transpose", "LSTM", "GRU", "Bidirectional", "Dense")


def _last_use(steps: list[Step], maps: list[int], convolution: int) -> int:
    """The last step that gives maps of that shape: a block may pool on the side, to weigh its channels."""
    return max(j for j in maps if steps[j].shape == steps[convolution].shape)


def _named(bridge: KerasBridge, steps: list[Step], asked: Any) -> int:
    parts = parts_of(bridge.model)
    if isinstance(asked, str):
        names = [name for name in parts if name == asked] or [name for name in parts if name.endswith(f"/{asked}")]
    else:
        names = [name for name, part in parts.items() if part is asked]
    found = [j for j, step in enumerate(steps) if step.name in names]
    if not found:
        known = [name.rpartition("/")[2] for name, part in reversed(parts.items()) if not is_keras(part)]
        shown = getattr(asked, "name", asked)
        raise ArgumentError(f"The model runs no layer {shown!r}. {suggestion(str(shown), known)}")
    if len(names) > 1:
        raise ArgumentError(f"Several layers are called {asked!r}. Name one of {listing(names)}.")
    return found[-1]


def keeps_places(bridge: KerasBridge, x: Tensor, as_given: Any) -> bool:
    """Whether a change near the start of each axis reaches the first layer there. ``x`` has its channels first."""
    layer, before = bridge.first_layer(as_given(x))
    if before is None or before.ndim != x.ndim:
        return before is not None
    noise = torch.randn(x.shape, generator=torch.Generator().manual_seed(0)).to(x) * (float(x.max() - x.min()) or 1)
    channel_axis = 1 if getattr(layer, "data_format", None) == "channels_first" else -1
    for axis in (axis for axis in range(2, x.ndim) if x.shape[axis] >= 8):
        size, changed = x.shape[axis], x.clone()
        changed.narrow(axis, 0, size // 4).add_(noise.narrow(axis, 0, size // 4))
        moved = np.moveaxis((bridge.first_layer(as_given(changed))[1] - before).astype(float) ** 2, channel_axis, 1)
        weights = np.moveaxis(moved, axis, 0).reshape(moved.shape[axis], -1).sum(1)
        weights = weights - np.median(weights)  # normalising the whole input changes every position a little
        quarter = -(-len(weights) // 4)
        reaches_border = weights[: -(-quarter // 2)].sum() > 0 and weights[quarter // 2 : quarter].sum() > 0
        if not reaches_border or weights[: quarter + 1].sum() < 0.8 * np.abs(weights).sum():
            return False
    return True
