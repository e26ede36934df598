"""Patches that come again, nearly pixel for pixel, in the images of one class and not in the others'.

Two patches lie apart by the squared difference of their centred pixels, over the sum of their own squares. That is 0
for copies, and about 1 for patches that have nothing in common.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import label

from naze.checks.shortcuts.pictures import side_of, thumbnail
from naze.runtime.arrays import Array

WIDTHS = (1 / 16, 1 / 8, 1 / 5)
"""Of a patch, as shares of the image's side."""
LEAST_WIDTH, MOST_WIDTH = 4, 6
"""In pixels. Images are shrunk until a patch is no wider."""
N_KEPT, N_ALIGNED = 2, 6
"""The patches kept of each width, and the copies whose surroundings are compared."""
N_SEEDS, PER_SEED, N_COMPARED = 16, 40, 100
"""The images that patches are cut from, the patches from each, and how many of those meet the other classes."""
LEAST_COPIES, LEAST_SHARE = 4, 0.12
LARGEST = 0.25
"""Where copies agree on more of the image than this, they show the same scene."""
STRAYS = 0.05
"""The share of the other classes' images that may hold the patch too."""
FAINT = 0.02
"""Differences under this share of the pixels' range are noise."""


@dataclass(frozen=True)
class Patch:
    """``boxes`` (copies, 4) holds the top, bottom, left and right of each copy, as shares of its image's sides.

    ``holders`` are those images. ``closeness`` is how far apart the copies lie, over how far the best matches in other
    classes do. ``extents`` are the boxes, widened as far as the copies go on agreeing.
    """

    holders: Array
    boxes: Array
    closeness: float
    extents: Array

    @property
    def area(self) -> float:
        """The share of an image that the extents cover."""
        top, bottom, left, right = self.extents.clip(0, 1).T
        return float(np.mean((bottom - top) * (right - left)))

    def overlaps(self, other: "Patch") -> bool:
        """Whether most of its copies lie on the other's."""
        _, mine, theirs = np.intersect1d(self.holders, other.holders, return_indices=True)
        width = self.boxes[0, 1] - self.boxes[0, 0]
        is_near = np.abs(self.boxes[mine] - other.boxes[theirs]).max(1) < width
        return bool(is_near.sum() > len(self.holders) / 2)


def recurring_patches(own: list[Array], others: list[Array], closest: float) -> list[Patch]:
    """A few patches of each width whose closeness is under ``closest``, the most telling first.

    The images are small ones of (height, width, channels), from 0 to 1.
    """
    full = min(map(side_of, own + others))
    scales = set()
    for share in WIDTHS:
        side = min(MOST_WIDTH / share, full)
        scales.add((side, max(round(share * side), LEAST_WIDTH)))
    found = []
    for side, width in sorted(scales):
        small = [thumbnail(image, side) for image in own + others]
        if min(min(image.shape[:2]) for image in small) >= 3 * width:
            found += _most_telling(small[: len(own)], small[len(own) :], width, closest)
    return sorted(found, key=lambda patch: patch.closeness)


def _most_telling(own: list[Array], others: list[Array], width: int, closest: float) -> list[Patch]:
    seeds = np.concatenate([_seeds(image, width) for image in own[:N_SEEDS]])
    distances, places = _matches(seeds, own, width)
    n_copies = max(LEAST_COPIES, round(LEAST_SHARE * len(own)))
    within = np.sort(distances, axis=1)[:, n_copies - 1]
    compared = np.argsort(within, kind="stable")[:N_COMPARED]
    without = np.quantile(_matches(seeds[compared], others, width)[0], STRAYS, axis=1)
    closeness = within[compared] / without
    kept: list[Patch] = []
    for j in np.argsort(closeness, kind="stable"):
        if closeness[j] > closest or len(kept) == N_KEPT:
            break
        seed = compared[j]
        nearest = np.argsort(distances[seed], kind="stable")
        limit = (within[seed] + without[j]) / 2
        holders = nearest[distances[seed, nearest] <= limit]
        shapes = np.array([own[i].shape[:2] for i in holders])
        corners = np.column_stack(np.divmod(places[seed, holders], shapes[:, 1] - width + 1))
        boxes = corners.repeat(2, axis=1) + np.array([0, width, 0, width])
        reach = _reach([own[i] for i in holders[:N_ALIGNED]], corners[:N_ALIGNED], width, limit)
        sides = shapes.repeat(2, axis=1)
        patch = Patch(holders, boxes / sides, float(closeness[j]), (boxes + reach) / sides)
        if patch.area <= LARGEST and not any(patch.overlaps(each) for each in kept):
            kept.append(patch)
    return kept


def _windows(image: Array, width: int) -> Array:
    """(rows, columns, values): the patch at each position, less the mean of each channel."""
    windows = sliding_window_view(image, (width, width), axis=(0, 1))
    flat = windows.reshape(*windows.shape[:3], -1)
    return np.asarray((flat - flat.mean(-1, keepdims=True)).reshape(*flat.shape[:2], -1))


def _seeds(image: Array, width: int) -> Array:
    """The image's patches of most contrast. Each takes the place of its close neighbours."""
    windows = _windows(image, width)
    contrast = np.square(windows).sum(-1)
    reach = width // 4
    chosen: list[Array] = []
    while len(chosen) < PER_SEED and contrast.max() >= 0:
        row, column = np.unravel_index(contrast.argmax(), contrast.shape)
        chosen.append(windows[row, column])
        contrast[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1] = -1
    return np.array(chosen)


def _matches(patches: Array, images: list[Array], width: int) -> tuple[Array, Array]:
    """(patches, images): how far the best match lies, and its flat position."""
    noise = FAINT**2 * patches.shape[1]
    own_squares = np.square(patches).sum(1, keepdims=True) + noise
    distances, places = [], []
    for image in images:
        windows = _windows(image, width).reshape(-1, patches.shape[1])
        alike = patches @ windows.T
        alike /= own_squares + np.square(windows).sum(1)
        places.append(alike.argmax(1))
        distances.append(1 - 2 * alike.max(1))
    return np.transpose(distances), np.transpose(places)


def _reach(images: list[Array], corners: Array, width: int, limit: float) -> Array:
    """How far up, down, left and right the patch can slide in all images at once, with most copies within ``limit``."""
    steps = width // 2 * np.arange(-6, 7)
    slid = []
    for image, (top, left) in zip(images, corners, strict=True):
        windows = np.pad(_windows(image, width), [(steps[-1],) * 2] * 2 + [(0, 0)])
        slid.append(windows[np.ix_(top + steps[-1] + steps, left + steps[-1] + steps)])
    first, rest = slid[0], np.array(slid[1:])
    squares = np.square(first).sum(-1) + np.square(rest).sum(-1) + FAINT**2 * first.shape[-1]
    agrees = np.median(1 - 2 * (first * rest).sum(-1) / squares, axis=0) <= limit
    middle = (len(steps) // 2,) * 2
    agrees[middle] = True
    regions = label(agrees)[0]
    rows, columns = np.nonzero(regions == regions[middle])
    return np.asarray(steps[[rows.min(), rows.max(), columns.min(), columns.max()]])
