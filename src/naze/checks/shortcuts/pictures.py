"""The user's photos or image tensors as plain pictures, parts of which can be pasted onto each other."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from PIL import Image

from naze.checks.similarity import as_array
from naze.inputs.base import Inputs
from naze.inputs.images import Images
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.libraries import is_tensor

THUMBNAIL = 128
OUTWARDS = np.array([-1, 1, -1, 1])


class Pictures:
    """``decide`` gives the name of the predicted class for each of some inputs like the user's."""

    def __init__(self, inputs: Inputs, channel_axis: int | None, decide: Callable[[Any], Array]) -> None:
        self.inputs = inputs
        self.channel_axis = channel_axis
        self.decide = decide
        self._thumbnails: dict[int, Array] = {}

    @classmethod
    def of(cls, inputs: Inputs, a: ImageAttribution, decide: Callable[[Any], Array]) -> Self | None:
        """None for signals, volumes and several tensors."""
        if isinstance(inputs.data, tuple | Mapping) or a[0].heat().ndim != 2:
            return None
        return cls(inputs, a.channel_axis, decide)

    def __getitem__(self, i: int) -> Array:
        """A copy, as (height, width, channels)."""
        if isinstance(self.inputs, Images):
            return np.atleast_3d(self.inputs.pixels(i))
        pixels = as_array(self.inputs.data[i]).copy()
        return pixels[..., None] if pixels.ndim == 2 else np.moveaxis(pixels, self.channel_axis or 0, -1)

    def thumbnails(self, positions: Array) -> list[Array]:
        """Small copies with up to three channels, on one scale from 0 to 1."""
        for i in set(positions.tolist()) - set(self._thumbnails):
            self._thumbnails[i] = thumbnail(self[i], THUMBNAIL)
        small = [self._thumbnails[i] for i in positions.tolist()]
        low = min(each.min() for each in small)
        span = max(each.max() for each in small) - low
        n_channels = max(each.shape[2] for each in small)
        return [np.broadcast_to((each - low) / (span or 1), (*each.shape[:2], n_channels)) for each in small]

    def decide_pasted(self, donors: Array, boxes: Array, recipients: Array) -> Array:
        """The class of each of a few recipients once it holds its donor's boxes, of (recipients, boxes, 4)."""
        triples = zip(donors.tolist(), boxes, recipients.tolist(), strict=True)
        pasted = [_pasted(self[donor], its_boxes, self[recipient]) for donor, its_boxes, recipient in triples]
        return self.decide(self._as_inputs(pasted))

    def _as_inputs(self, pictures: list[Array]) -> Any:
        like = self.inputs.data[0]
        if isinstance(self.inputs, Images):
            return [each[..., 0] for each in pictures] if getattr(like, "ndim", 3) == 2 else pictures
        laid_out = [
            each[..., 0] if like.ndim == 2 else np.moveaxis(each, -1, self.channel_axis or 0) for each in pictures
        ]
        return like.new_tensor(np.array(laid_out)) if is_tensor(like) else np.array(laid_out, like.dtype)


def part_of(picture: Array, box: Array) -> Array:
    """A view of at least one pixel. ``box`` holds the top, bottom, left and right, as shares of the sides."""
    sizes = np.repeat(picture.shape[:2], 2)
    top, bottom, left, right = (box.clip(0, 1) * sizes).round().astype(int).clip(max=sizes - [1, 0, 1, 0])
    return picture[top : max(bottom, top + 1), left : max(right, left + 1)]


def side_of(picture: Array) -> float:
    """That of a square with as many pixels."""
    return float(np.sqrt(picture.shape[0] * picture.shape[1]))


def thumbnail(picture: Array, side: float) -> Array:
    height, width, n_channels = picture.shape
    scale = min(side / side_of(picture), 1)
    planes = picture[..., :3] if n_channels in (3, 4) else picture.mean(2, keepdims=True)
    return resized(planes, (max(round(height * scale), 1), max(round(width * scale), 1)))


def resized(picture: Array, shape: tuple[int, ...]) -> Array:
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(picture, -1, 0))
    return np.dstack([np.asarray(plane.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)) for plane in planes])


def _pasted(donor: Array, boxes: Array, recipient: Array) -> Array:
    for box in boxes[(boxes[:, 1::2] > boxes[:, ::2]).all(1)]:  # a frame may lack two of its edges
        place = part_of(recipient, box)
        patch = resized(part_of(donor, box), place.shape)
        place[:] = patch if patch.shape == place.shape else patch.mean(2, keepdims=True)
    return recipient
