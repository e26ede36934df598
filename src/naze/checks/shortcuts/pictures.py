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
FINE, DEPTH, LONGEST = 192, 27, 576
"""In pixels: the shorter side at which margins are seen, as print is sized by it; their depth; their most length."""
OUTWARDS = np.array([-1, 1, -1, 1])


class _Copies:
    """What is kept of a picture, so that it is read once."""

    def __init__(self, picture: Array) -> None:
        height, width = picture.shape[:2]
        scale = FINE / min(height, width)
        n_rows = max(round(DEPTH / scale), 1)
        shape = DEPTH, min(round(width * scale), LONGEST)
        self.side = side_of(picture)
        self.low, self.high = float(picture.min()), float(picture.max())
        self.thumbnail = thumbnail(picture, THUMBNAIL)
        self.depth = n_rows / height
        strips = picture[:n_rows], picture[-n_rows:]
        self.margins = np.vstack([resized(colours(each).mean(2, keepdims=True), shape) for each in strips])


class Pictures:
    """``decide`` gives the name of the predicted class for each of some inputs like the user's."""

    def __init__(self, inputs: Inputs, channel_axis: int | None, decide: Callable[[Any], Array]) -> None:
        self.inputs = inputs
        self.channel_axis = channel_axis
        self.decide = decide
        self._copies: dict[int, _Copies] = {}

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
        return _on_one_scale([each.thumbnail for each in self._copies_at(positions)])

    def have_finer_detail(self, positions: Array) -> bool:
        """Whether most of them show more than their thumbnails."""
        return bool(np.median([each.side for each in self._copies_at(positions)]) > THUMBNAIL)

    def margins(self, positions: Array) -> tuple[list[Array], Array]:
        """Each one's top margin above its bottom one, in grey from 0 to 1; and the share of its height in either."""
        copies = self._copies_at(positions)
        return _on_one_scale([each.margins for each in copies]), np.array([each.depth for each in copies])

    def _copies_at(self, positions: Array) -> list[_Copies]:
        for i in set(positions.tolist()) - set(self._copies):
            self._copies[i] = _Copies(self[i])
        return [self._copies[i] for i in positions.tolist()]

    def decide_pasted(self, donors: Array, boxes: Array, recipients: Array) -> Array:
        """The class of each of a few recipients once it holds its donor's boxes, of (recipients, boxes, 4)."""
        triples = zip(donors.tolist(), boxes, recipients.tolist(), strict=True)
        pasted = [_pasted(self[donor], its_boxes, self[recipient]) for donor, its_boxes, recipient in triples]
        return self.decide(self._as_inputs(pasted))

    def decide_overlaid(self, pattern: Array, recipients: Array) -> Array:
        """The class of each of a few recipients once a square pattern is added to its middle, within the range seen."""
        seen = self._copies.values()
        limits = min(each.low for each in seen), max(each.high for each in seen)
        return self.decide(self._as_inputs([_overlaid(pattern, self[i], limits) for i in recipients.tolist()]))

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


def middle_square(picture: Array) -> Array:
    """A view of the largest."""
    side = min(picture.shape[:2])
    top, left = ((length - side) // 2 for length in picture.shape[:2])
    return picture[top : top + side, left : left + side]


def side_of(picture: Array) -> float:
    """That of a square with as many pixels."""
    return float(np.sqrt(picture.shape[0] * picture.shape[1]))


def thumbnail(picture: Array, side: float) -> Array:
    height, width = picture.shape[:2]
    scale = min(side / side_of(picture), 1)
    return resized(colours(picture), (max(round(height * scale), 1), max(round(width * scale), 1)))


def resized(picture: Array, shape: tuple[int, ...]) -> Array:
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(picture, -1, 0))
    return np.dstack([np.asarray(plane.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)) for plane in planes])


def colours(picture: Array) -> Array:
    return np.asarray(picture[..., :3] if picture.shape[2] in (3, 4) else picture.mean(2, keepdims=True))


def _on_one_scale(pictures: list[Array]) -> list[Array]:
    low = min(each.min() for each in pictures)
    span = max(each.max() for each in pictures) - low
    n_channels = max(each.shape[2] for each in pictures)
    return [np.broadcast_to((each - low) / (span or 1), (*each.shape[:2], n_channels)) for each in pictures]


def _pasted(donor: Array, boxes: Array, recipient: Array) -> Array:
    for box in boxes[(boxes[:, 1::2] > boxes[:, ::2]).all(1)]:  # a frame may lack two of its edges
        place = part_of(recipient, box)
        patch = resized(part_of(donor, box), place.shape)
        place[:] = patch if patch.shape == place.shape else patch.mean(2, keepdims=True)
    return recipient


def _overlaid(pattern: Array, recipient: Array, limits: tuple[float, float]) -> Array:
    place = middle_square(recipient)[..., : 3 if recipient.shape[2] == 4 else None]  # not its opacity
    layer = resized(pattern, place.shape)
    added = (place + (layer if layer.shape == place.shape else layer.mean(2, keepdims=True))).clip(*limits)
    place[:] = added if recipient.dtype.kind == "f" else added.round()
    return recipient
