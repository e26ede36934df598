"""How much recurs together with a patch: the rest of a mark, or the whole scene if it is a part of the subject."""

import numpy as np
from scipy.ndimage import gaussian_filter, label, map_coordinates

from naze.checks.shortcuts.pictures import resized
from naze.checks.shortcuts.views import FAINT, lines_of
from naze.runtime.arrays import Array

GRID = 32
RINGS = np.geomspace(0.12, 0.55, 8)[:, None] * np.exp(2j * np.pi * np.arange(24) / 24)
"""Points around a patch, in shares of the sides. Zooming in on the patch moves a scene from one ring to the next."""
N_ZOOMS = 3
FARTHEST = 4
"""In widths of a patch."""
FLAT = 0.02
"""A contrast, as a share of the pixels' range, under which a region counts for little."""


def likeness_around(images: list[Array], holders: Array, places: Array) -> Array:
    """For each patch, the mean correlation between the surroundings of two of its copies, at the best zoom.

    The copies lie in the images ``holders`` (patches, copies), at ``places`` in shares of the sides.
    """
    down, across = np.moveaxis(places, -1, 0)[..., None, None]
    cells = [(down + RINGS.imag) * GRID - 0.5, (across + RINGS.real) * GRID - 0.5]
    around = map_coordinates(_layouts(images), np.broadcast_arrays(holders[..., None, None], *cells), order=1)
    best = np.max([_correlations(around[:, :, : len(RINGS) - k], around[:, :, k:]) for k in range(N_ZOOMS)], axis=0)
    one, other = np.triu_indices(holders.shape[1], 1)
    return np.asarray(np.maximum(best[:, one, other], best[:, other, one]).mean(1).clip(min=0))


def shared_extent(images: list[Array], corners: Array, width: int, level: float) -> Array:
    """How far up, down, left and right of a patch its copies keep this share of their agreement, in pixels."""
    room = FARTHEST * width
    size = 2 * room + width
    padded = (np.pad(lines_of(image), [(room, room), (room, room), (0, 0)]) for image in images)
    around = np.array([each[top:, left:][:size, :size] for each, (top, left) in zip(padded, corners, strict=True)])
    squares = gaussian_filter(np.square(around).mean((0, 3)), width / 4)
    shared = gaussian_filter(np.square(around.sum(0)).mean(2), width / 4) / len(images) - squares
    agreement = shared / (squares + FAINT**2)
    patch = (slice(room, room + width),) * 2
    agrees = agreement > max(level * agreement[patch].mean(), 0)
    agrees[patch] = True
    regions = label(agrees)[0]
    rows, columns = np.nonzero(regions == regions[room, room])
    return np.asarray(np.array([rows.min(), rows.max() + 1 - width, columns.min(), columns.max() + 1 - width]) - room)


def _layouts(images: list[Array]) -> Array:
    """Where each image is lighter or darker than nearby. Bold and faint regions count alike."""
    grey = np.array([resized(image.mean(2, keepdims=True), (GRID, GRID))[..., 0] for image in images])
    fine, coarse = (gaussian_filter(grey, sigma, axes=(1, 2)) for sigma in (1, 4))
    return np.asarray(np.tanh((fine - coarse) / FLAT))


def _correlations(inner: Array, outer: Array) -> Array:
    """(patches, copies, copies), over the points that lie within both images. The others are 0."""
    one, other = inner.reshape(*inner.shape[:2], -1), outer.reshape(*outer.shape[:2], -1).swapaxes(1, 2)
    squares = (np.square(one) @ (other != 0)) * ((one != 0) @ np.square(other))
    return np.asarray(one @ other / np.sqrt(squares + 1))
