"""Images in segments, with absent segments filled in."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from PIL import ImageColor
from scipy import ndimage

from naze.data.photos import Frame
from naze.masking.items import ItemMasker
from naze.results.explained import Explained
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.libraries import without_tensor
from naze.runtime.validation import check_choice, check_count

SEGMENTERS = ("slic", "quickshift", "felzenszwalb", "grid")
SEGMENTED_SIDE = 400
"""Larger images are shrunk to about this before they are cut into segments."""


@dataclass
class Canvas:
    """One image as the model takes it, held with its channels first.

    ``plain`` gives the same for a photo of one RGB colour; a tensor has no known colours. ``frame`` places it on
    the user's photo, if the model takes other pixels than the photo's own. ``data`` is the image as a result holds it,
    and ``as_input`` turns a batch of pixels into what the model takes.
    """

    pixels: Array
    data: Any = None
    as_input: Callable[[Array], Any] = np.asarray
    box: Array | None = None  # of a photo: the part that the model sees
    plain: Callable[[tuple[int, ...]], Array] | None = None
    frame: Frame | None = None
    is_scan: bool = False  # a photo of one channel

    @property
    def default_fill(self) -> str:
        """In a scan or a digit, the level of grey would itself be a lesion or a stroke."""
        if self.is_scan:
            return "average"
        return "grey" if self.plain else "zeros"

    def picture(self) -> Array:
        """(..., channels) from 0 to 1."""
        pixels = self.pixels.astype(np.float32)
        if self.plain:
            low = self.plain((0, 0, 0))
            high = self.plain((255, 255, 255))
        else:
            low = np.asarray(pixels.min())
            high = np.asarray(pixels.max())
        span = np.where(high != low, high - low, 1)
        return np.moveaxis(((pixels - low) / span).clip(0, 1), 0, -1)


def grid_labels(shape: tuple[int, ...], count: int) -> Array:
    """About ``count`` cells, as near to square as may be."""
    side = (np.prod(shape) / count) ** (1 / len(shape))
    cells = [int(np.clip(round(size / side), 1, size)) for size in shape]
    cell_along_axis = [np.arange(size) * n // size for size, n in zip(shape, cells, strict=True)]
    return np.asarray(np.ravel_multi_index(np.ix_(*cell_along_axis), cells))


def segment(canvas: Canvas, segments: Any, n_segments: int | None) -> Array:
    """Labels from 0 up over the canvas's positions. ``segments`` is a method's name, a map, or a function for one."""
    shape = canvas.pixels.shape[1:]
    check_count("n_segments", n_segments)
    if n_segments is not None and not (isinstance(segments, str) and segments in ("slic", "grid")):
        raise ArgumentError("n_segments applies to segments='slic' or 'grid' only. Leave it out.")
    if isinstance(segments, str):
        check_choice("segments", segments, SEGMENTERS)
        count = n_segments or 50
        use_grid = segments == "grid" or len(shape) != 2
        labels = grid_labels(shape, count) if use_grid else _superpixels(canvas, segments, count)
    else:
        labels = _given_labels(canvas, segments)
    codes = pd.factorize(labels.ravel(), sort=True, use_na_sentinel=False)[0]
    return np.asarray(codes.reshape(shape), np.int32)


def _given_labels(canvas: Canvas, segments: Any) -> Array:
    """From the user's function, or from their map, which may be in the photo's pixels."""
    shape = canvas.pixels.shape[1:]
    if callable(segments):
        labels = np.asarray(segments(canvas.picture()))
    else:
        labels = np.asarray(without_tensor(segments))
        if canvas.frame is not None and labels.shape == canvas.frame.shape:
            labels = canvas.frame.lower(labels)
    if labels.shape != shape:
        wanted = canvas.frame.shape if canvas.frame else shape
        raise ArgumentError(f"segments must hold one label for each pixel, shape {wanted}; got {labels.shape}.")
    return labels


def _superpixels(canvas: Canvas, method: str, count: int) -> Array:
    from skimage import segmentation

    shape = canvas.pixels.shape[1:]
    step = -(-max(shape) // SEGMENTED_SIDE)
    if step == 1 or canvas.frame:
        picture = canvas.picture()[::step, ::step]
    else:
        picture = Canvas(canvas.pixels[:, ::step, ::step]).picture()
    if picture.shape[2] != 3:
        picture = picture.mean(2, keepdims=True).repeat(3, 2)
    if method == "slic":
        labels = segmentation.slic(picture, count, compactness=20, sigma=1)
    elif method == "quickshift":
        labels = segmentation.quickshift(picture, kernel_size=4, max_dist=200, ratio=0.2, rng=0)
    else:
        labels = segmentation.felzenszwalb(picture, scale=150, sigma=0.8, min_size=max(picture[..., 0].size // 200, 1))
    return np.asarray(labels.repeat(step, 0).repeat(step, 1)[: shape[0], : shape[1]])


def _blurred(pixels: Array) -> Array:
    """Each channel on its own."""
    width = max(min(pixels.shape[1:]) // 10, 3)
    box = [1] + [width] * (pixels.ndim - 1)
    smooth = pixels.astype(np.float32)
    for _ in range(3):  # three boxes are nearly a Gaussian, at a cost that does not grow with its width
        smooth = ndimage.uniform_filter(smooth, box)
    return smooth


class ImageMasker(ItemMasker):
    default_samples = 1000

    def __init__(self, canvas: Canvas, labels: Array, fill: Any) -> None:
        self.canvas = canvas
        self.labels = labels
        self.n_players = int(labels.max()) + 1
        if fill is None:
            fill = canvas.default_fill
        self.absent = f"fill {fill}"
        filling = self._filling(fill)
        if canvas.pixels.dtype.kind in "iu":
            filling = filling.round()
        self.filling = filling.astype(canvas.pixels.dtype)

    def _filling(self, fill: Any) -> Array:
        pixels = self.canvas.pixels
        plain = self.canvas.plain
        if isinstance(fill, Real):
            return np.full(pixels.shape, float(fill))
        name = fill if isinstance(fill, str) else None
        if name == "zeros":
            return np.full(pixels.shape, 0.0)
        if name == "mean":
            return np.stack([self.means(channel)[self.labels] for channel in pixels])
        if name == "average":
            return np.broadcast_to(pixels.mean(tuple(range(1, pixels.ndim)), keepdims=True), pixels.shape)
        if name == "blur":
            return _blurred(pixels)
        try:
            colour = ImageColor.getrgb(fill)[:3] if isinstance(fill, str) else tuple(map(int, fill))
        except TypeError, ValueError:
            colour = ()
        if plain is None or len(colour) != 3:
            colours = "a colour's name or (red, green, blue)" if plain else "or, for a photo only, a colour"
            raise ArgumentError(f"fill must be 'mean', 'average', 'blur', 'zeros', a number, {colours}; got {fill!r}.")
        return np.broadcast_to(plain(colour), pixels.shape).astype(np.float32)

    def means(self, values: Array) -> Array:
        return np.asarray(np.bincount(self.labels.ravel(), values.ravel()) / np.bincount(self.labels.ravel()))

    def __call__(self, coalitions: Array) -> Any:
        present = coalitions.take(self.labels, 1)[:, None]
        return self.canvas.as_input(np.where(present, self.canvas.pixels, self.filling))

    @property
    def content(self) -> Array:
        return self.labels

    def unions(self, groups: Any) -> Array:
        """Each segment's region."""
        check_choice("groups", groups, ("regions",))
        cells = grid_labels(self.labels.shape, round(np.sqrt(self.n_players)))
        centres = tuple(self.means(np.asarray(axis)).round().astype(int) for axis in np.indices(self.labels.shape))
        return np.unique(cells[centres], return_inverse=True)[1]

    def merge(self, unions: Array) -> None:
        self.labels = unions[self.labels].astype(np.int32)
        self.n_players = int(unions.max()) + 1

    def describe(self, values: Array, errors: Array) -> Explained:
        """Each pixel holds its segment's value."""
        canvas = self.canvas
        labels: Array = self.labels.astype(np.int16 if self.n_players < 1 << 15 else np.int32)
        if canvas.frame:
            labels = canvas.frame.lift_labels(labels)

        def by_pixel(by_segment: Array) -> Array:
            return np.asarray(np.append(by_segment, 0).astype(np.float32)[labels])  # the label -1 takes the zero

        notes = {"segments": labels, "weights": values}
        if canvas.box is not None:
            notes["box"] = canvas.box
        return Explained(values=by_pixel(values), std_error=by_pixel(errors), data=canvas.data, notes=notes)

    def conditions(self) -> list[str]:
        return [f"segment {j}" for j in range(self.n_players)]

    def pooled(self, values: Array) -> Array:
        """Each segment's mean of one input's values by pixel."""
        if self.canvas.frame and values.shape == self.canvas.frame.shape:
            labels = self.canvas.frame.lift_labels(self.labels).ravel() + 1
            counts = np.bincount(labels, minlength=self.n_players + 1).clip(min=1)
            return np.asarray(np.bincount(labels, values.ravel(), self.n_players + 1) / counts)[1:]
        if values.shape != self.labels.shape:
            raise ArgumentError(
                f"The attribution has shape {values.shape}, and the input {self.labels.shape}. They must match."
            )
        return self.means(values)
