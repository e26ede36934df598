"""The layer of a Keras model whose feature maps explain a class."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from naze.models.bridge import is_keras
from naze.nets.batches import TensorBatch
from naze.nets.layers import Layer, Layout
from naze.nets.runner import Runner
from naze.runtime.errors import ArgumentError, UnsupportedModelError, blaming
from naze.runtime.validation import listing, suggestion

if TYPE_CHECKING:
    from naze.models.bridge.keras import KerasBridge
    from naze.models.bridge.keras_layers import Step

_END_OF_MAPS = ("Reshape", "Permute", "Transpose", "LSTM", "GRU", "SimpleRNN", "Bidirectional")


def keras_layer(runner: Runner, asked: Any) -> Layer:
    """Its ``count`` is the number of its step, from 1."""
    bridge, batch = runner.module, runner.batch
    if not is_keras(bridge.model):
        raise UnsupportedModelError("A JAX function shows no layers, so it has no map. Use naze.integrated_gradients.")
    if not isinstance(batch, TensorBatch) or not batch.grid:
        raise UnsupportedModelError(
            "A map lies over one image or signal, and this input is a table or several arrays. Use "
            "naze.integrated_gradients."
        )
    with blaming(bridge):
        steps = bridge.outline(batch._as_given(runner.x)).steps
    is_first = any(step.channels_first for step in steps)
    grids = {j: step.shape[1:] if is_first else step.shape[:-1] for j, step in enumerate(steps)}
    grids = {j: grid for j, grid in grids.items() if len(grid) == len(batch.grid) and prod(grid) > 1}
    at = _last_maps(steps, grids) if asked is None else _named(bridge, steps, asked)
    name, _, shape, _ = steps[at]
    if at not in grids:
        raise ArgumentError(
            f"The layer {name!r} gives shape {shape}, which is no map of the input. Name an earlier one."
        )
    if not _keeps_places(bridge, batch):
        raise UnsupportedModelError(
            "The model crops, flips or turns its input before its first layer, so a map would lie in the wrong "
            "place. Do that outside it, as preprocess= does for photos; or use naze.integrated_gradients."
        )
    return Layer(name, Layout(grids[at], channels_last=not is_first), shape, at + 1)


def _last_maps(steps: list[Step], grids: dict[int, tuple[int, ...]]) -> int:
    """What the last convolution leads to, before the head pools it. A segmenter's own scores do not count."""
    maps = [j for j in grids if steps[j].kind != "Model" and steps[j].shape != steps[-1].shape]
    found = max((j for j in maps if "Conv" in steps[j].kind), default=None)
    if found is None or any("Attention" in step.kind for step in steps[found:]):
        raise UnsupportedModelError(
            "naze finds no convolution whose maps lead straight to this model's head. Name a layer with layer=, or "
            "use naze.integrated_gradients."
        )
    for j in maps[maps.index(found) + 1 :]:
        shrinks = max(old / new for old, new in zip(grids[found], grids[j], strict=True))
        if shrinks >= 3 or steps[j].kind in _END_OF_MAPS:
            break
        found = j
    return found


def _named(bridge: KerasBridge, steps: list[Step], asked: Any) -> int:
    parts = bridge.parts
    if isinstance(asked, str):
        names = [asked] if asked in parts else [name for name in parts if name.endswith(f"/{asked}")]
    else:
        names = [name for name, part in parts.items() if part is asked]
    if len(names) > 1:
        raise ArgumentError(f"Several layers are called {asked!r}. Name one of {listing(names)}.")
    found = [j for j, step in enumerate(steps) if step.name in names]
    if not found:
        shown = str(getattr(asked, "name", asked))
        known = [step.name.rpartition("/")[2] for step in reversed(steps)]
        raise ArgumentError(f"The model runs no layer {shown!r}. {suggestion(shown, known)}")
    return found[-1]


def _keeps_places(bridge: KerasBridge, batch: TensorBatch) -> bool:
    """Whether a change in the first quarter of each axis reaches the first layer in its first quarter."""
    generator = torch.Generator().manual_seed(0)
    x = batch.x[:1].cpu()
    low, span = float(x.min()), float(x.max() - x.min()) or 1
    x = low + span * torch.rand(x.shape, generator=generator).to(x)
    layer, before = bridge.first_layer(batch._as_given(x))
    if before is None or before.ndim != x.ndim:
        return before is None
    channel_axis = 1 if getattr(layer, "data_format", None) == "channels_first" else -1
    for axis in (axis for axis in range(2, x.ndim) if x.shape[axis] >= 8):
        size, changed = x.shape[axis], x.clone()
        changed.narrow(axis, 0, size // 4).uniform_(low, low + span, generator=generator)
        change = np.moveaxis(bridge.first_layer(batch._as_given(changed))[1] - before, channel_axis, 1)
        weights = np.abs(change).swapaxes(0, axis).reshape(change.shape[axis], -1).mean(1)
        reached = np.flatnonzero(weights > 0.2 * weights.max())
        slack = 1 / min(size, len(weights)) + 0.02
        if not len(reached) or abs((reached[-1] + 1) / len(weights) - (size // 4) / size) > slack:
            return False
    return True
