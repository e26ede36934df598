"""Photos as a network's input, and values on that input laid back on the photos."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from naze.data.photos import Frame, blurred, in_rgb, is_deep, is_photo, levels, like, open_upright, survives_8_bits
from naze.models.torch.network import Network, preprocessed
from naze.models.torch.state import placement, to_numpy
from naze.nets.batches import TensorBatch
from naze.nets.trace import input_channels
from naze.results.explained import Explained
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError, ModelFailedError, blaming
from naze.runtime.libraries import lineage

KEPT_FRAMES = 16
COARSE = (8, 8)
NEAREST = Image.Resampling.NEAREST


class Viewer:
    """A network's preprocessing, and what it does to photos of each size."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.place = placement(network.module)
        self.axis: int | None = network.channel_axis
        self._frames: dict[Any, Frame] = {}
        self._orders: dict[str, list[int] | None] = {}  # of the colours
        self._refusals: dict[str, ModelFailedError | None] = {}  # of a grey photo, by its mode

    def open(self, item: Any) -> Image.Image:
        """In RGB; but a grey photo stays as it is, with all its levels, if the preprocessing and network take it."""
        photo = open_upright(item)
        if Image.getmodebands(photo.mode) > 1 or photo.mode in ("P", "1"):
            return in_rgb(photo)
        if photo.mode not in self._refusals:
            self._refusals[photo.mode] = self._refusal_of(photo)
        if (refusal := self._refusals[photo.mode]) is None:
            return photo
        if not survives_8_bits(photo):
            own = np.asarray(photo)
            raise DataError(
                f"This image has levels from {own.min():g} to {own.max():g} in mode {photo.mode}, and naze will not "
                f"guess how they become 8 bits. Pass a preprocess= that takes them. As it is: {refusal}"
            ) from refusal
        return in_rgb(photo)

    def _refusal_of(self, grey: Image.Image) -> ModelFailedError | None:
        module = self.network.module
        if self._is_processor and input_channels(module) != 1:
            return ModelFailedError("The model's own processor takes colour photos.")
        try:
            prepared = self._prepared(grey)
            channels = 1 if prepared.ndim == 2 else min(prepared.shape[-3], prepared.shape[-1])
            if channels != input_channels(module):  # the network may still repeat one channel itself
                axis = self.network.channel_axis or _channel_axis(prepared)
                with blaming(module), torch.no_grad():
                    module(_channels_first(prepared, axis).to(**self.place)[None].movedim(1, axis))
        except ModelFailedError as error:
            return error
        return None

    @property
    def _is_processor(self) -> bool:
        return bool(lineage(self.network.preprocess, "transformers"))

    def _prepared(self, photo: Image.Image) -> Tensor:
        preprocess = self.network.preprocess
        assert preprocess is not None
        with blaming(preprocess, "preprocess= takes a PIL image, and gives the network's input"):
            return preprocessed(preprocess, photo)

    def __call__(self, photo: Image.Image) -> Tensor:
        """(channels, height, width)."""
        prepared = self._prepared(photo)
        self.axis = self.axis or _channel_axis(prepared)
        return _channels_first(prepared, self.axis).to(**self.place)

    def plain(self, photo: Image.Image, colour: tuple[int, ...]) -> Tensor:
        """The input for a photo of the same size in one colour.

        Where each photo is scaled by its own levels, a plain one means nothing. The photo's own input then says how
        dark black is, and how bright white.
        """
        opposite = (255, 255, 255) if sum(colour) < 384 else (0, 0, 0)
        with np.errstate(all="ignore"):
            found, other = (self(like(photo, Image.new("RGB", photo.size, each))) for each in (colour, opposite))
        if found.isfinite().all() and other.isfinite().all() and not torch.allclose(found, other, atol=1e-4):
            return found
        own = self(photo)
        darkest, brightest = own.amin((1, 2), keepdim=True), own.amax((1, 2), keepdim=True)
        return (darkest + (brightest - darkest) * sum(colour) / 765).expand_as(own)

    def frame(self, photo: Image.Image) -> Frame:
        key = photo.size, photo.mode
        if key not in self._frames:
            if not torch.equal(self(photo), self(photo)):
                raise ArgumentError("The preprocessing is random. Pass the transform for evaluation, not for training.")
            frame = Frame.of(lambda pattern: to_numpy(self(like(photo, pattern))), photo.size[::-1])
            if len(self._frames) == KEPT_FRAMES:
                del self._frames[next(iter(self._frames))]
            self._frames[key] = frame
        return self._frames[key]

    def colour_order(self, photo: Image.Image) -> list[int] | None:
        """The input's channels that hold red, green and blue; None if the preprocessing mixes those."""
        if photo.mode not in self._orders:
            grey = np.random.default_rng(0).integers(0, 256, (*COARSE, 1), np.uint8).repeat(3, 2)
            patterns = [grey, *(np.where(is_inverted, 255 - grey, grey) for is_inverted in np.eye(3, dtype=bool))]
            plain, *others = (self(Image.fromarray(each).resize(photo.size, NEAREST)).float() for each in patterns)
            changes = np.array([to_numpy((each - plain).square().sum((1, 2))) for each in others])
            order = changes.argmax(1).tolist()
            are_apart = len(set(order)) == 3 and (changes.max(1) > 0.95 * changes.sum(1)).all()
            self._orders[photo.mode] = order if are_apart else None
        return self._orders[photo.mode]

    def as_given(self, pixels: list[Tensor]) -> Tensor:
        """A batch in the layout that the module takes."""
        return torch.stack(pixels).movedim(1, self.axis or 1)


def _channel_axis(prepared: Tensor) -> int:
    return -1 if prepared.ndim > 2 and prepared.shape[-1] <= 4 < prepared.shape[-3] else 1


def _channels_first(prepared: Tensor, axis: int) -> Tensor:
    if axis == -1 and prepared.ndim > 2:
        prepared = prepared.movedim(-1, -3)
    return prepared.reshape(-1, *prepared.shape[-2:])


class PhotoBatch(TensorBatch):
    default_baseline = "black"

    def __init__(self, viewer: Viewer, photos: list[Image.Image], pixels: list[Tensor], first: int) -> None:
        super().__init__(viewer.as_given(pixels), first, axis=viewer.axis)
        self.viewer, self.photos = viewer, photos

    @cached_property
    def frames(self) -> list[Frame]:
        frames = [self.viewer.frame(photo) for photo in self.photos]
        for frame, photo, pixels in zip(frames, self.photos, self.x, strict=True):
            _check_frame(frame, photo, to_numpy(pixels.mean(0)))
        return frames

    def _named_baseline(self, name: str) -> Tensor:
        if name == "black":
            return torch.stack([self.viewer.plain(photo, (0, 0, 0)) for photo in self.photos])
        if name == "blur":
            return torch.stack([self.viewer(blurred(photo)) for photo in self.photos])
        return self._references(name).expand_as(self.x) if "." in name else super()._named_baseline(name)

    def _references(self, given: Any) -> Tensor:
        several = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim == 4)
        items = list(given) if several else [given]
        if not items or not is_photo(items[0]):
            return super()._references(given)
        return torch.stack([self.viewer(self.viewer.open(item)) for item in items])

    def data(self, i: int) -> Array:
        return levels(self.photos[i])

    def describe(self, i: int, values: Array, errors: Array | None, by_area: bool) -> Explained:
        frame = self.frames[i]
        if values.shape[:-2] == (3,) and self.photos[i].mode == "RGB":
            order = self.viewer.colour_order(self.photos[i])
            values, errors = _by_colour(values, order), None if errors is None else _by_colour(errors, order)
        return Explained(
            values=frame.lift(values, by_area),
            std_error=0.0 if errors is None else frame.lift(errors, by_area),
            data=self.data(i),
            notes={"box": frame.box},
        )


def _by_colour(values: Array, order: list[int] | None) -> Array:
    """Where the input's channels mix the colours, as in YCbCr, the three share each pixel's credit alike."""
    return values.mean(0, keepdims=True).repeat(3, 0) if order is None else values[order]


def _check_frame(frame: Frame, photo: Image.Image, seen: Array) -> None:
    """A frame is found on plain ramps, so it is wrong for a crop that follows the content. Coarse copies show that."""
    for axis, edges in enumerate(frame.edges):
        centres = (edges[1:] + edges[:-1]) / 2
        inside = np.flatnonzero((centres > 0) & (centres < frame.shape[axis]))
        seen = seen.take(inside[np.argsort(centres[inside])], axis)
    top, bottom, left, right = frame.box
    grey = Image.fromarray(np.asarray(photo, np.float32)) if is_deep(photo) else in_rgb(photo).convert("F")
    part = (left, top, right, bottom)
    expected = np.asarray(grey.resize(COARSE, Image.Resampling.BOX, part))
    found = np.asarray(Image.fromarray(seen.astype(np.float32)).resize(COARSE, Image.Resampling.BOX))
    has_shapes = min(seen.shape) >= 16 and expected.std() > 0.06 * (np.ptp(np.asarray(grey)) if is_deep(photo) else 255)
    if not has_shapes or not found.std() or abs(np.corrcoef(expected.ravel(), found.ravel())[0, 1]) >= 0.7:
        return
    if not _follows(seen, np.asarray(grey.resize(seen.shape[::-1], Image.Resampling.BOX, part))):
        raise DataError(
            "The preprocessing places this photo by its content, so naze cannot lay values back on it. Crop the "
            "photos beforehand, or pass the network's input as a tensor."
        )


def _follows(seen: Array, own: Array) -> bool:
    """Whether the photo's levels account for most of the input's, as they do after a narrow window."""
    bins = np.searchsorted(np.quantile(own, np.linspace(0, 1, 33)), own.ravel())
    means = np.bincount(bins, seen.ravel()) / np.bincount(bins).clip(min=1)
    return bool(means[bins].var() > 0.7 * seen.var())


def photo_batches(viewer: Viewer, items: list[Any], cells: int) -> Iterator[PhotoBatch]:
    """Runs of photos that give inputs of one shape, in batches of about so many cells."""
    photos: list[Image.Image] = []
    inputs: list[Tensor] = []
    for i, item in enumerate(items):
        photo = viewer.open(item)
        pixels = viewer(photo)
        if inputs and (pixels.shape != inputs[0].shape or (len(inputs) + 1) * pixels.numel() > cells):
            yield PhotoBatch(viewer, photos, inputs, i - len(photos))
            photos, inputs = [], []
        photos.append(photo)
        inputs.append(pixels)
    yield PhotoBatch(viewer, photos, inputs, len(items) - len(photos))
