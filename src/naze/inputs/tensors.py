"""Tensors or arrays that are ready for the model, of any shape: one, or several in a tuple or a dict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from naze.data.table import Table
from naze.inputs.base import NUDGE, ItemInputs
from naze.masking.base import MaskOptions
from naze.masking.image import Canvas, ImageMasker, segment
from naze.masking.items import ItemMasker
from naze.models.bridge import is_bridge
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.libraries import is_tensor
from naze.runtime.validation import refuse

if TYPE_CHECKING:
    from naze.models.torch.adapter import TorchAdapter
    from naze.nets.batches import Batch
    from naze.nets.runner import Runner

CELLS_PER_TOKEN = 512


class Tensors(ItemInputs):
    noun = "images"
    has_pixels = True

    def __init__(self, data: Any) -> None:
        self.data = data
        self._channel_axis: int | None = 1
        self._joined_shapes: dict[Any, Any] = {}

    @property
    def _parts(self) -> dict[Any, Any]:
        if isinstance(self.data, Mapping):
            return dict(self.data)
        return dict(enumerate(self.data if isinstance(self.data, tuple) else [self.data]))

    def for_network(self, adapter: TorchAdapter) -> Self:
        """One image may come without the axis of a batch, which its network can tell."""
        from naze.models.torch.state import evaluating
        from naze.nets.trace import first_layer, input_channels

        if is_bridge(adapter.estimator) and adapter.estimator.lacks_batch_axis(getattr(self.data, "shape", ())):
            self.data = self.data[None]
        if getattr(self.data, "ndim", 0) != 3:
            return self
        if self.data.shape[-1 if adapter.network.channel_axis == -1 else 0] == input_channels(adapter.estimator):
            with evaluating(adapter.estimator):
                received = first_layer(adapter.estimator, adapter.as_input(self.data)).received
            if received is None or received.ndim != 4:
                self.data = self.data[None]
        return self

    def __len__(self) -> int:
        return len(next(iter(self._parts.values())))

    def take(self, positions: Array) -> Any:
        if isinstance(self.data, Mapping):
            return {key: part[positions] for key, part in self.data.items()}
        if isinstance(self.data, tuple):
            return tuple(part[positions] for part in self.data)
        return super().take(positions) if isinstance(self.data, list) else self.data[positions]

    def nudged(self, rng: np.random.Generator, background: Table | None) -> Any:
        if isinstance(self.data, tuple | Mapping | list) or "int" in str(self.data.dtype):
            return None
        values = as_array(self.data).astype(float)
        values += rng.normal(0, NUDGE * np.ptp(values), values.shape)
        return self.data.new_tensor(values) if is_tensor(self.data) else values.astype(self.data.dtype)

    def refuse_helpers(self, preprocess: Any, tokenizer: Any, for_network: bool) -> None:
        if not for_network:  # a network's may still name its classes, or be for a baseline
            super().refuse_helpers(preprocess, tokenizer, for_network)

    def refuse_masking(self, options: MaskOptions) -> None:
        refuse(self.noun, bag=options.bag)
        if len(self._parts) > 1:
            raise ArgumentError("Masking takes one image input. Pass a function that supplies the others.")

    # For a network

    def batches(self, adapter: TorchAdapter) -> Iterator[Batch]:
        from naze.nets.batches import JoinedBatch, TensorBatch, is_moved
        from naze.nets.tokens import TokenBatch

        parts = self._on_device(adapter)
        moved = [key for key, part in parts.items() if is_moved(key, part)]
        cells = sum(part[0].numel() for part in parts.values()) * (1 if moved else CELLS_PER_TOKEN)
        if moved and len(parts) == 1:
            self._channel_axis = _channel_axis(adapter, moved[0], parts[moved[0]])
        for rows in batches(len(self), BATCH_CELLS // cells):
            some = {key: part[rows] for key, part in parts.items()}
            if not moved:
                yield TokenBatch(adapter.estimator, some, rows.start)
            elif len(parts) == 1:
                yield TensorBatch(some[moved[0]], rows.start, moved[0], self._channel_axis)
            else:
                joined = JoinedBatch(some, rows.start)
                self._joined_shapes = joined.shapes
                yield joined

    def _on_device(self, adapter: TorchAdapter) -> dict[Any, Any]:
        from naze.models.torch.state import placement
        from naze.nets.batches import as_tensor

        parts = {key: as_tensor(part) for key, part in self._parts.items()}
        if len(sizes := {len(part) for part in parts.values()}) > 1:
            raise DataError(
                f"The inputs differ in length along their first axis: {sorted(sizes)}. Give one row of each."
            )
        device = placement(adapter.estimator)["device"]
        return {
            key: adapter.as_input(part) if part.is_floating_point() or len(parts) == 1 else part.to(device)
            for key, part in parts.items()
        }

    def ask(self, adapter: TorchAdapter) -> Any:
        from naze.models.torch.witness import on_tensors

        return on_tensors(adapter, self.data)

    @property
    def form(self) -> Any:
        return [(key, np.shape(part[0]), str(part[0].dtype)) for key, part in self._parts.items()]

    def network_masker(self, runner: Runner, i: int, options: MaskOptions) -> ItemMasker:
        from naze.models.torch.state import to_numpy
        from naze.nets.batches import TensorBatch

        if not isinstance(runner.batch, TensorBatch):
            raise ArgumentError(
                "Masking takes photos, strings or one tensor of floats. Use a gradient method for this input."
            )
        return connected(runner, i, Canvas(to_numpy(runner.x[i]), runner.batch.data(i)), options)

    # For any other model

    def masker(self, i: int, options: MaskOptions) -> ItemMasker:
        if isinstance(self.data, tuple | Mapping):
            raise ArgumentError("A function takes one array or tensor. Pass it without a tuple or a dict around it.")
        given = self.data[i]
        pixels = as_array(given)
        canvas = Canvas(pixels, pixels.copy(), given.new_tensor if is_tensor(given) else np.asarray)
        return image_masker(canvas, i, options)

    def batch_rows(self, masker: ItemMasker) -> int:
        return images_per_call(masker)

    def first_as_given(self) -> Any:
        first = self.data[0][None]
        return first.detach().clone() if is_tensor(first) else first.copy()

    def attribution(self, fields: dict[str, Any]) -> Any:
        """For several inputs, a tuple or a dict of attributions, with None for one that was only passed along."""
        axis = None if self._channel_axis is None else self._channel_axis - (self._channel_axis > 0)
        result = ImageAttribution(**fields, feature_names=(), channel_axis=axis)
        if not self._joined_shapes:
            return result
        from naze.nets.batches import split

        pieces = {name: split(fields[name], self._joined_shapes) for name in ("values", "std_error", "data")}
        found: dict[Any, Any] = dict.fromkeys(self._parts)
        for key in self._joined_shapes:
            found[key] = replace(result, **{name: piece[key] for name, piece in pieces.items()})
        return found if isinstance(self.data, Mapping) else tuple(found.values())


def as_array(values: Any) -> Array:
    if not is_tensor(values):
        return np.asarray(values)
    from naze.models.torch.state import to_numpy

    return to_numpy(values)


def _channel_axis(adapter: TorchAdapter, key: Any, x: Any) -> int | None:
    from naze.nets.batches import called
    from naze.nets.trace import find_channel_axis

    if x.ndim < 3:
        return 1
    if abs(adapter.network.channel_axis or 0) >= x.ndim:
        raise ArgumentError(
            f"channel_axis={adapter.network.channel_axis} does not fit inputs of shape {tuple(x.shape)}."
        )
    if is_bridge(adapter.estimator):
        return adapter.network.channel_axis or adapter.estimator.channel_axis(x)
    return adapter.network.channel_axis or find_channel_axis(lambda one: called(adapter.estimator, {key: one}), x)


def image_masker(canvas: Canvas, position: int, options: MaskOptions) -> ImageMasker:
    segments = options.default_segments if options.segments is None else options.segments
    if options.settled is not None:
        segments = options.settled[position]
    return ImageMasker(canvas, segment(canvas, segments, options.n_segments), options.fill)


def images_per_call(masker: ItemMasker) -> int:
    assert isinstance(masker, ImageMasker)
    return int(np.clip(2 * BATCH_CELLS // masker.canvas.pixels.size, 1, 256))


def connected(runner: Runner, i: int, canvas: Canvas, options: MaskOptions) -> ItemMasker:
    """A masker of the network's own input, which spares preparing each sample."""
    masker = image_masker(canvas, runner.batch.first + i, options)
    return masker.connect(partial(runner.variants, i), max(BATCH_CELLS // canvas.pixels.size, runner.batch_size or 1))
