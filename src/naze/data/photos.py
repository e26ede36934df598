"""Photos from files, PIL and arrays, and the way back from a network's pixels to the photo's."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage, sparse

from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.files import reading

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
MAX_PIXELS = 80_000_000


def is_photo_file(item: Any) -> bool:
    if isinstance(item, os.PathLike):
        return True
    if not isinstance(item, str) or not item.lower().endswith(SUFFIXES):
        return False
    return " " not in item or os.path.isfile(item)  # noqa: PTH113


def is_photo(item: Any) -> bool:
    """Whether one item is a path, a PIL image, or an array of (height, width[, channels])."""
    if isinstance(item, np.ndarray):
        return has_channels_last(item) or (item.ndim == 2 and item.dtype == np.uint8)
    return isinstance(item, str | os.PathLike | Image.Image)


def has_channels_last(array: Array) -> bool:
    return array.ndim in (3, 4) and array.shape[-1] in (1, 3, 4) and array.shape[-3] not in (1, 3)


def open_photo(item: Any) -> Image.Image:
    """Upright and in RGB, with anything transparent laid on white."""
    return in_rgb(open_upright(item))


def open_upright(item: Any) -> Image.Image:
    if isinstance(item, np.ndarray):
        item = _from_array(item)
    if isinstance(item, Image.Image):
        return _upright(item, "The photo")
    with reading(item, "image file") as path, Image.open(path) as image:
        return _upright(image, str(Path(item)))


def _from_array(pixels: Array) -> Image.Image:
    if pixels.dtype != np.uint8:
        if pixels.dtype.kind != "f" or not 0 <= pixels.min() <= pixels.max() <= 1:
            raise DataError("A photo as an array must be uint8, or floats from 0 to 1. Convert it to one of those.")
        pixels = (pixels * 255).round().astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _upright(image: Image.Image, name: str) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise DataError(
            f"{name} has {image.width:,} × {image.height:,} pixels, over the limit of {MAX_PIXELS:,}. Shrink it."
        )
    return ImageOps.exif_transpose(image)


def _is_deep(image: Image.Image) -> bool:
    """Whether it has more than 8 bits, which PIL's conversions would clip."""
    return image.mode.startswith(("I", "F"))


def _white_level(image: Image.Image) -> float:
    """Of a deep image. A file does not say how many of its bits are used."""
    brightest = float(np.asarray(image).max())
    if image.mode.startswith("I;16") or brightest > 255:
        return 65535
    return 1 if brightest <= 1 else 255


def in_rgb(image: Image.Image) -> Image.Image:
    if _is_deep(image):
        levels = np.asarray(image, float) * 255 / _white_level(image)
        image = Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def like(photo: Image.Image, picture: Image.Image) -> Image.Image:
    """An RGB ``picture`` in the mode of ``photo``. For a deep one, white is its brightest level."""
    if not _is_deep(photo):
        return picture if photo.mode == "RGB" else picture.convert(photo.mode)
    own = np.asarray(photo)
    brightness = np.asarray(picture.convert("L")) / 255
    white = own.max() or 1
    return Image.fromarray((brightness * white).astype(own.dtype))


def blurred(photo: Image.Image) -> Image.Image:
    width = min(photo.size) / 20
    if _is_deep(photo):
        return Image.fromarray(ndimage.gaussian_filter(np.asarray(photo), width))
    return photo.filter(ImageFilter.GaussianBlur(width))


@dataclass(frozen=True)
class Frame:
    """Where a network's input lies on a photo. ``edges`` are its pixels' borders in the photo's pixels, by axis."""

    shape: tuple[int, int]  # of the photo
    edges: tuple[Array, Array]

    @classmethod
    def whole(cls, shape: tuple[int, int], grid: tuple[int, int]) -> Self:
        return cls(shape, (np.linspace(0, shape[0], grid[0] + 1), np.linspace(0, shape[1], grid[1] + 1)))

    @classmethod
    def of(cls, prepare: Callable[[Image.Image], Array], black: Array, shape: tuple[int, int]) -> Self:
        """Found by passing ramps of grey through ``prepare``, which gives (channels, height, width).

        Each output pixel then tells where it came from, whatever resizing, cropping or padding took place.
        """
        span = (prepare(Image.new("RGB", shape[::-1], "white")) - black).mean(0)
        seen = np.abs(span) > 0.99 * np.abs(span).max()
        edges = []
        for axis, size in enumerate(shape):
            source = (prepare(_ramp(shape, axis)) - black).mean(0)[seen] / span[seen] * size
            edges.append(_fitted_edges(source, seen, axis, size))
        return cls(shape, (edges[0], edges[1]))

    @property
    def box(self) -> Array:
        """Top, bottom, left and right of what the network sees."""
        return np.concatenate([np.sort(e[[0, -1]]).clip(0, n) for e, n in zip(self.edges, self.shape, strict=True)])

    def _overlap(self, axis: int) -> sparse.csr_array:
        """(the photo's pixels, the network's): the length that they share."""
        edges = self.edges[axis]
        size = self.shape[axis]
        start, stop = self.box[2 * axis : 2 * axis + 2]
        cuts = np.unique(np.r_[edges, 0 : size + 1].clip(start, stop))
        middle = (cuts[1:] + cuts[:-1]) / 2
        own = ((middle - edges[0]) / (edges[1] - edges[0])).astype(int).clip(0, len(edges) - 2)
        return sparse.csr_array((np.diff(cuts), (middle.astype(int), own)), (size, len(edges) - 1))

    def _lifting(self, axis: int, by_area: bool, dtype: np.dtype[Any]) -> sparse.csr_array:
        """The matrix that takes values from the network's pixels to the photo's, along one axis."""
        overlap = self._overlap(axis)
        if by_area:
            overlap = overlap / np.maximum(overlap.sum(0), 1e-12)
        return overlap.astype(dtype).tocsr()

    def lift(self, values: Array, by_area: bool) -> Array:
        """(h, w) or (channels, h, w) as the photo's (H, W[, channels]), and zero where the network saw nothing.

        Values that go ``by_area`` keep their sum; others keep their level.
        """
        rows = self._lifting(0, by_area, values.dtype)
        columns = self._lifting(1, by_area, values.dtype)
        if values.ndim == 2:
            return np.asarray(rows @ (columns @ values.T).T)
        channels, height, width = values.shape
        by_column = values.transpose(2, 1, 0).reshape(width, -1)
        widened = (columns @ by_column).reshape(-1, height, channels)
        by_row = widened.swapaxes(0, 1).reshape(height, -1)
        return np.asarray(rows @ by_row).reshape(*self.shape, -1)

    def lift_labels(self, labels: Array) -> Array:
        """Each pixel of the photo with the label of the network's pixel over it, or -1."""
        rows, columns = (
            np.floor((np.arange(size) + 0.5 - edges[0]) / (edges[1] - edges[0])).clip(-1, len(edges) - 1).astype(int)
            for edges, size in zip(self.edges, self.shape, strict=True)
        )
        padded = np.pad(labels, (0, 1), constant_values=-1)  # pixels beyond either border land on the padding
        return np.asarray(padded[rows][:, columns])

    def lower(self, pixels: Array) -> Array:
        """An array in the photo's pixels, at the centres of the network's."""
        rows, columns = (
            ((edges[1:] + edges[:-1]) / 2).astype(int).clip(0, size - 1)
            for edges, size in zip(self.edges, self.shape, strict=True)
        )
        return np.asarray(pixels[rows][:, columns])


def _ramp(shape: tuple[int, int], axis: int) -> Image.Image:
    """A photo that runs from black to white along one axis."""
    size = shape[axis]
    levels = ((np.arange(size) + 0.5) * 255 / size).round().astype(np.uint8)
    strip = Image.fromarray(np.expand_dims(levels, 1 - axis))
    return strip.convert("RGB").resize(shape[::-1], Image.Resampling.NEAREST)


def _fitted_edges(source: Array, seen: Array, axis: int, size: int) -> Array:
    """The network's pixel borders along one axis of a photo of ``size``, from where each ``seen`` pixel came from."""
    centre = np.nonzero(seen)[axis] + 0.5
    line = np.polyfit(centre, source, 1) if len(source) and np.ptp(centre) else None
    if line is None or np.std(source - np.polyval(line, centre)) > 0.01 * size + 0.5:
        raise DataError(
            "naze cannot tell where the preprocessing puts the photo's pixels: it must only resize, crop, "
            "pad with one colour and scale them by fixed numbers. Use such a transform, or pass its tensor."
        )
    edges = np.polyval(line, np.arange(seen.shape[axis] + 1))
    ends = edges[[0, -1]]
    for border in (0, size):  # the 8 bits of a ramp blur the borders a little
        ends[np.abs(ends - border) < 0.004 * size] = border
    return np.linspace(ends[0], ends[1], len(edges))
