"""Whether a patch recurs together with its surroundings, as a part of a subject does and a mark does not."""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from naze.checks.shortcuts.pictures import resized
from naze.runtime.arrays import Array

GRID = 32
RINGS = np.geomspace(0.12, 0.55, 8)[:, None] * np.exp(2j * np.pi * np.arange(24) / 24)
"""Points around a patch, in shares of the sides. Zooming in on the patch moves a scene from one ring to the next."""
N_ZOOMS = 3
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
