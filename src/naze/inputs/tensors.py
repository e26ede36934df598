"""Tensors or arrays that are ready for the model, of any shape: one, or several in a tuple or a dict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from naze.data.table import Table
from naze.inputs.base import NUDGE, ItemInputs
from naze.inputs.shapes import are_recordings
from naze.masking.base import MaskOptions
from naze.masking.image import Canvas, ImageMasker, segment
from naze.masking.items import ItemMasker
from naze.masking.joined import JoinedMasker, as_segments, has_positions, players_of
from naze.models.bridge import is_bridge
from naze.results.attribution import Attribution
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.libraries import is_tensor
from naze.runtime.validation import refuse

if TYPE_CHECKING:
    from naze.models.torch.adapter import TorchAdapter
    from naze.nets.batches import Batch
    from naze.nets.joined import JoinedBatch
    from naze.nets.lookups import Lookup
    from naze.nets.runner import Runner

CELLS_PER_TOKEN = 512


class Tensors(ItemInputs):
    noun = "images"
    has_pixels = True

    def __init__(self, data: Any) -> None:
        self.data = data
        self._channel_axes: dict[Any, int | None] = {}
        self._joined_shapes: dict[Any, Any] = {}
        self._branch: Any = None
        self._recordings: list[Any] = []  # among several inputs

    @property
    def _parts(self) -> dict[Any, Any]:
        if isinstance(self.data, Mapping):
            return dict(self.data)
        return dict(enumerate(self.data if isinstance(self.data, tuple) else [self.data]))

    def for_network(self, adapter: TorchAdapter) -> Self:
        """One image may come without the axis of a batch, which its network can tell."""
        from naze.models.torch.state import evaluating
        from naze.nets.trace import first_layer, input_channels

        if len(parts := self._parts) > 1:
            self._recordings = [key for key in parts if _is_recording(adapter, key, parts)]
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

    @property
    def are_images(self) -> bool:
        return max(len(np.shape(part[0])) for part in self._parts.values()) == 3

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

    def branches(self) -> dict[Any, Self]:
        """Of several inputs, each that a map may lie over, to be explained while the others are held."""
        from naze.nets.joined import is_mask

        found = {}
        for key, part in self._parts.items() if len(self._parts) > 1 else ():
            if (part.ndim > 2 or key in self._recordings) and "float" in str(part.dtype) and not is_mask(key):
                found[key] = branch = copy(self)
                branch._branch = key
        return found

    def like_inputs(self, results: dict[Any, Any]) -> Any:
        """Some of the inputs' results in a container like theirs, with None for the others."""
        found = dict.fromkeys(self._parts) | results
        if isinstance(self.data, Mapping):
            return found
        return tuple(found.values()) if isinstance(self.data, tuple) else found[0]

    # For a network

    def batches(self, adapter: TorchAdapter) -> Iterator[Batch]:
        from naze.nets.batches import TensorBatch
        from naze.nets.joined import BranchBatch, JoinedBatch, is_moved
        from naze.nets.tokens import TokenBatch

        parts = self._on_device(adapter)
        moved = [key for key, part in parts.items() if is_moved(key, part)]
        self._channel_axes = {key: _channel_axis(adapter, key, parts) for key in moved}
        lookups = [] if self._branch is not None else _lookups(adapter, parts, bool(moved))
        cells = sum(part[0].numel() for part in parts.values()) * (1 if moved or lookups else CELLS_PER_TOKEN)
        cells += sum(each.cells.numel() * each.width for each in lookups)
        for rows in batches(len(self), BATCH_CELLS // cells):
            some = {key: part[rows] for key, part in parts.items()}
            if self._branch is not None:
                yield BranchBatch(some, rows.start, self._branch, self._channel_axes[self._branch])
            elif lookups or (moved and len(parts) > 1):
                joined = JoinedBatch(adapter.estimator, some, rows.start, lookups)
                self._joined_shapes, joined.has_recording = joined.shapes, bool(self._recordings)
                yield joined
            elif moved:
                yield TensorBatch(some[moved[0]], rows.start, moved[0], self._channel_axes[moved[0]])
            else:
                yield TokenBatch(adapter.estimator, some, rows.start)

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
        from naze.nets.joined import JoinedBatch

        if isinstance(runner.batch, JoinedBatch):
            masker = self._joined_masker(runner.batch, i, options)
            return masker.connect(partial(runner.variants, i), _rows_per_call(runner))
        if not isinstance(runner.batch, TensorBatch):
            raise ArgumentError("Masking takes a text as a string, and not as token ids. Pass it with tokenizer=.")
        return connected(runner, i, Canvas(to_numpy(runner.x[i]), runner.batch.data(i)), options)

    def _joined_masker(self, batch: JoinedBatch, i: int, options: MaskOptions) -> JoinedMasker:
        labels: list[Array] = []
        absent, places = {}, {}
        for key in batch.shapes:
            part, axis = batch.parts[key], self._axis_of_one(key)
            given, settled = as_array(part[i]), options.settled_by_input.get(key)
            own_options = (
                options if settled is None else replace(options, segments=settled[batch.first + i], n_segments=None)
            )
            own, filling = players_of(given, axis, own_options)
            own = own + (labels[-1].max() + 1 if labels else 0)
            labels.append(own.ravel())
            places[key] = own.take(0, axis) if has_positions(given, axis) and axis is not None else own
            absent[key] = part.new_tensor(filling[None])
        present, filling = as_array(batch.x[i]), as_array(batch.joined(absent)[0])
        return JoinedMasker(batch.data(i), np.concatenate(labels), batch.cells, present, filling, options.fill, places)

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

    def _axis_of_one(self, key: Any) -> int | None:
        """The axis of the channels, in an input without the axis of its batch."""
        axis = self._channel_axes.get(key, 1)
        return None if axis is None else axis - (axis > 0)

    def attribution(self, fields: dict[str, Any]) -> Any:
        """For several inputs, a tuple or a dict of attributions, with None for one that was only passed along."""
        if not self._joined_shapes:
            key = next(iter(self._parts)) if self._branch is None else self._branch
            return ImageAttribution(**fields, feature_names=(), channel_axis=self._axis_of_one(key))
        from naze.nets.joined import split

        pieces = {name: split(fields[name], self._joined_shapes) for name in ("values", "std_error", "data")}
        segments = fields["diagnostics"].get("segments")
        found = {}
        for key in self._joined_shapes:
            own = {name: piece[key] for name, piece in pieces.items()}
            own["data"] = own["data"].astype(as_array(self._parts[key][0]).dtype)
            axis = self._axis_of_one(key) if key in self._channel_axes else None
            found[key] = ImageAttribution(**fields | own, feature_names=(), channel_axis=axis)
            if segments is not None:
                found[key] = as_segments(found[key], split(segments, self._joined_shapes)[key])
        return self.like_inputs(found)


def first_of(result: Any) -> Attribution:
    """A result; or, of those for several inputs, the first."""
    several = result.values() if isinstance(result, Mapping) else result if isinstance(result, tuple) else [result]
    found: Attribution = next(each for each in several if each is not None)
    return found


def as_array(values: Any) -> Array:
    if not is_tensor(values):
        return np.asarray(values)
    from naze.models.torch.state import to_numpy

    return to_numpy(values)


def _is_recording(adapter: TorchAdapter, key: Any, parts: dict[Any, Any]) -> bool:
    """Whether an input is raw audio: alone, or beside its mask as a feature extractor gives it."""
    from naze.nets.joined import is_mask

    return all(other == key or is_mask(other) for other in parts) and are_recordings(adapter, parts[key])


def _channel_axis(adapter: TorchAdapter, key: Any, parts: dict[Any, Any]) -> int | None:
    from naze.nets.batches import called
    from naze.nets.trace import find_channel_axis

    x = parts[key]
    if x.ndim < 3:
        return None if _is_recording(adapter, key, parts) else 1
    if abs(adapter.network.channel_axis or 0) >= x.ndim:
        raise ArgumentError(
            f"channel_axis={adapter.network.channel_axis} does not fit inputs of shape {tuple(x.shape)}."
        )
    if is_bridge(adapter.estimator):
        return adapter.network.channel_axis or adapter.estimator.channel_axis(x)

    def run(one: Any) -> Any:
        return called(adapter.estimator, {name: one if name == key else parts[name][:1].clone() for name in parts})

    return adapter.network.channel_axis or find_channel_axis(run, x, len(parts) > 1)


def _lookups(adapter: TorchAdapter, parts: dict[Any, Any], has_floats: bool) -> list[Lookup]:
    """Of category codes. There are none in an image alone, nor in the tokens of one text."""
    import torch

    from naze.models.torch.state import has_part
    from naze.nets.batches import called
    from naze.nets.lookups import find_lookups

    first, *others = parts.values()
    is_image = has_floats and not others and first.ndim > 3
    may_hold_codes = bool(others) or first.ndim < 3 or has_part(adapter.estimator, torch.nn.Embedding)
    names = list(parts) if others else [*parts, getattr(adapter.estimator, "main_input_name", None)]
    if is_image or (not has_floats and "input_ids" in names) or not may_hold_codes or is_bridge(adapter.estimator):
        return []
    lookups = find_lookups(partial(called, adapter.estimator), parts)
    if has_floats or not lookups:
        return lookups
    is_text = hasattr(adapter.estimator, "get_input_embeddings")
    is_one_sequence = (
        has_part(adapter.estimator, torch.nn.Embedding)
        and len(lookups) == 1
        and lookups[0].cells.shape == first.shape[1:]
        and not lookups[0].is_shifted
    )
    return [] if is_text or is_one_sequence else lookups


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
    return masker.connect(partial(runner.variants, i), _rows_per_call(runner))


def _rows_per_call(runner: Runner) -> int:
    return max(BATCH_CELLS // runner.x[0].numel(), runner.batch_size or 1)
