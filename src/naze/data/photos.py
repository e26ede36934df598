"""Photos from files, PIL and arrays, and the way back from a network's pixels to the photo's."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage, sparse

from naze.data.edges import Prepare, by_ramps, by_steps
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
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
        return has_channels_last(item) or (item.ndim == 2 and item.dtype.kind in "iu")
    return isinstance(item, str | os.PathLike | Image.Image)


def unknown_scale(name: str, takes_preprocess: bool = True) -> ArgumentError:
    """For a model of floats that is given a photo."""
    remedy = (
        "preprocess=, a function from a PIL image to the array that the model takes"
        if takes_preprocess
        else "a function that prepares a batch of photos and calls the model"
    )
    return ArgumentError(
        f"{name} does not show how a photo becomes its input, and naze will not guess. Pass {remedy}; or pass an "
        "array of floats, scaled as in training."
    )


def has_channels_last(array: Array) -> bool:
    return array.ndim in (3, 4) and array.shape[-1] in (1, 3, 4) and array.shape[-3] not in (1, 3)


def pixels_of(item: Any, keeps_grey: bool) -> Array:
    """A copy, upright and as (height, width, channels). An image of over 8 bits keeps its channel and levels."""
    if isinstance(item, np.ndarray):
        return np.atleast_3d(item.copy())
    photo = open_upright(item)
    return levels(photo if is_deep(photo) or (keeps_grey and photo.mode == "L") else in_rgb(photo))


def levels(photo: Image.Image) -> Array:
    pixels = np.asarray(photo)
    return np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("=")))


def open_upright(item: Any) -> Image.Image:
    if isinstance(item, np.ndarray):
        item = _from_array(item)
    if isinstance(item, Image.Image):
        return _upright(item, "The photo")
    with reading(item, "image file") as path, Image.open(path) as image:
        _refuse_stack(image, item)
        return _upright(image, str(Path(item)))


def _refuse_stack(image: Any, path: Any) -> None:
    """A second page of another size is only a preview."""
    if image.format != "TIFF" or image.n_frames == 1:
        return
    size = image.size
    image.seek(1)
    if image.size == size:
        raise DataError(
            f"{path} holds {image.n_frames:,} pages, and naze would see only the first. Pass the page as an image, "
            "or the volume as a tensor."
        )
    image.seek(0)


def _from_array(pixels: Array) -> Image.Image:
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return Image.fromarray(_as_pil_holds(pixels.reshape(pixels.shape[:2])))
    if pixels.dtype != np.uint8:
        if pixels.dtype.kind != "f" or not 0 <= pixels.min() <= pixels.max() <= 1:
            raise DataError(
                "A colour photo as an array must be uint8, or floats from 0 to 1. Convert it to one of those, or "
                "pass the network's input as a tensor."
            )
        pixels = (pixels * 255).round().astype(np.uint8)
    return Image.fromarray(pixels)


def _as_pil_holds(grey: Array) -> Array:
    """The same levels, in the type of mode L, I;16, I or F."""
    if grey.dtype.kind == "u" and grey.dtype.itemsize <= 2:
        return grey.astype(grey.dtype.newbyteorder("="))
    if not np.isfinite(grey).all():
        raise DataError("The image holds NaN or infinity. Fill it as was done in training.")
    fits_integers = grey.dtype.kind in "biu" and np.abs(grey.astype(float)).max() < 1 << 31
    return grey.astype(np.int32 if fits_integers else np.float32)


def _upright(image: Image.Image, name: str) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise DataError(
            f"{name} has {image.width:,} × {image.height:,} pixels, over the limit of {MAX_PIXELS:,}. Shrink it."
        )
    return ImageOps.exif_transpose(image)


def is_deep(image: Image.Image) -> bool:
    """Whether it has more than 8 bits, which PIL's conversions would clip."""
    return image.mode.startswith(("I", "F"))


def _white_level(image: Image.Image) -> float:
    """Of a deep image. A file does not say how many of its bits are used."""
    brightest = float(np.asarray(image).max())
    if image.mode.startswith("I;16") or brightest > 255:
        return 65535
    return 1 if brightest <= 1 else 255


def survives_8_bits(image: Image.Image) -> bool:
    """Whether `in_rgb` keeps its look. A 12-bit scan would turn black, and Hounsfield units would be clipped."""
    if not is_deep(image):
        return True
    own, white = np.asarray(image), _white_level(image)
    return bool(own.min() >= 0 and white / 8 <= own.max() <= white)


def in_rgb(image: Image.Image) -> Image.Image:
    if is_deep(image):
        scaled = np.asarray(image, float) * 255 / _white_level(image)
        image = Image.fromarray(scaled.clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def black_and_white(pixels: Array) -> tuple[float, float]:
    """The levels of a deep image that stand for those: zero or else its darkest, and its brightest."""
    black = min(float(pixels.min()), 0)
    return black, float(pixels.max()) if pixels.max() > black else black + 1


def like(photo: Image.Image, picture: Image.Image) -> Image.Image:
    """An RGB ``picture`` in the mode of ``photo``."""
    if not is_deep(photo):
        return picture if photo.mode == "RGB" else picture.convert(photo.mode)
    own = np.asarray(photo)
    black, white = black_and_white(own)
    scaled = black + (white - black) * (np.asarray(picture.convert("L")) / 255)
    return Image.fromarray((scaled if own.dtype.kind == "f" else scaled.round()).astype(own.dtype))


def blurred(photo: Image.Image) -> Image.Image:
    width = min(photo.size) / 20
    if is_deep(photo):
        return Image.fromarray(ndimage.gaussian_filter(levels(photo)[..., 0], width))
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
    def of(cls, prepare: Prepare, shape: tuple[int, int]) -> Self:
        """Found by trying ``prepare``, whatever resizing, cropping or padding it does."""
        with np.errstate(all="ignore"):  # scaling a plain image by its own range divides by zero
            ramps = by_ramps(prepare, shape)
            rows, columns = (by_steps(prepare, shape, axis) if own is None else own for axis, own in enumerate(ramps))
        if rows is None or columns is None:
            raise DataError(
                "naze cannot tell where the preprocessing puts the photo's pixels: it may resize, crop, flip, pad and "
                "change their levels, but not turn them. Use such a transform, or pass its tensor."
            )
        return cls(shape, (rows, columns))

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
