"""Patches that come again, nearly pixel for pixel, in the images of one class and not in the others'.

Patches are first whitened, which plays down the shading and the plain edges that all pictures share. So a faint mark
stands out from a bold subject, and shows through it. Two patches then lie apart by their squared difference, over the
sum of their own squares. That is 0 for copies, and about 1 for patches that have nothing in common.
"""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import label

from naze.checks.shortcuts.pictures import side_of, thumbnail
from naze.checks.shortcuts.scenes import likeness_around
from naze.runtime.arrays import Array

WIDTHS = (1 / 16, 1 / 8, 1 / 5)
"""Of a patch, as shares of the image's side."""
LEAST_WIDTH, MOST_WIDTH = 4, 6
"""In pixels. Images are shrunk until a patch is no wider."""
LETTERS = 12
"""The width in pixels of one more patch, in grey and not shrunk. It holds enough of a see-through text to tell it."""
N_KEPT, N_ALIGNED = 2, 6
"""The patches kept of each width by each of two orders, and the copies whose surroundings are compared."""
N_SEEDS, PER_SEED, N_COMPARED = 16, 40, 100
"""The images that patches are cut from, the patches from each, and how many of those meet the other classes."""
LEAST_COPIES, LEAST_SHARE = 4, 0.12
DETAIL = 1 / 6
LARGEST = 0.25
"""Where copies agree on more of the image than this, they show the same scene."""
WITH_SCENE = 0.55
"""Copies whose surroundings are so alike show a part of the subject, unless they never move, as a tag on scans."""
STILL = 0.015
"""The share of the side by which such a tag may move."""
STRAYS = 0.05
"""The share of the other classes' images that may hold the patch too."""
FAINT = 0.02
"""Differences under this share of the pixels' range are noise."""


@dataclass(frozen=True)
class Patch:
    """``boxes`` (copies, 4) holds the top, bottom, left and right of each copy, as shares of its image's sides.

    ``holders`` are those images. ``closeness`` is how far apart the copies lie, over how far the best matches in other
    classes do. ``doubt`` is higher where the patch recurs within one image, or with its surroundings. ``extents`` are
    the boxes, widened as far as the copies go on agreeing. A *detail* is small beside its image, yet has pixels
    enough to be more than a plain edge.
    """

    holders: Array
    boxes: Array
    closeness: float
    doubt: float
    extents: Array
    is_detail: bool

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
    if full >= 6 * LETTERS:
        grey = [thumbnail(image.mean(2, keepdims=True), full) for image in own + others]
        found += _most_telling(grey[: len(own)], grey[len(own) :], LETTERS, closest)
    return sorted(found, key=lambda patch: patch.doubt)


def _most_telling(own: list[Array], others: list[Array], width: int, closest: float) -> list[Patch]:
    view = View(own[:N_SEEDS] + others[:N_SEEDS], width)
    seeds, rivals = map(np.concatenate, zip(*map(view.seeds, own[:N_SEEDS]), strict=True))
    distances, corners = view.matches(seeds, own)
    shapes = np.array([image.shape[:2] for image in own])
    n_copies = max(LEAST_COPIES, round(LEAST_SHARE * len(own)))
    ranked = np.argsort(distances, axis=1, kind="stable")
    copies = ranked[:, : 2 * LEAST_COPIES]
    places = (corners[np.arange(len(seeds))[:, None], copies] + width / 2) / shapes[copies]
    likeness = likeness_around(own, copies, places)
    is_fixed = (np.abs(places - places[:, :1]) < STILL).all((1, 2))
    within = np.sort(distances, axis=1)[:, n_copies - 1]
    apartness = np.square(1 - likeness) + 1e-9
    eligible = np.flatnonzero(is_fixed | (likeness < WITH_SCENE))
    if not len(eligible):
        return []
    orders = [np.argsort(each[eligible])[:N_COMPARED] for each in (within, within / (rivals + 1e-9) / apartness)]
    compared = eligible[np.union1d(*orders)]
    without = np.ones(len(seeds))
    without[compared] = np.quantile(view.matches(seeds[compared], others)[0], STRAYS, axis=1)
    closeness = within / without
    doubts = within / (np.minimum(without, rivals) + 1e-9) / apartness
    compared = compared[closeness[compared] <= closest]

    def patch_of(seed: int) -> Patch:
        limit = (within[seed] + without[seed]) / 2
        holders = ranked[seed, distances[seed, ranked[seed]] <= limit]
        boxes = corners[seed, holders].repeat(2, axis=1) + np.array([0, width, 0, width])
        reach = view.reach([own[i] for i in holders[:N_ALIGNED]], corners[seed, holders[:N_ALIGNED]], limit)
        sides = shapes[holders].repeat(2, axis=1)
        is_detail = width >= MOST_WIDTH and width < DETAIL * side_of(own[0])
        return Patch(holders, boxes / sides, closeness[seed], doubts[seed], (boxes + reach) / sides, is_detail)

    kept: list[Patch] = []
    for scores in (doubts, closeness):  # a frame or a tiled mark has rivals too
        patches = map(patch_of, compared[np.argsort(scores[compared], kind="stable")])
        fresh = (each for each in patches if each.area <= LARGEST and not any(map(each.overlaps, kept)))
        for patch in islice(fresh, N_KEPT):
            kept.append(patch)  # one by one, as the next is compared with it
    return kept


class View:
    """The patches of one ``width``, whitened by what is usual in these ``images``."""

    def __init__(self, images: list[Array], width: int) -> None:
        self._width = width
        samples = [_windows(image, width)[::3, ::3] for image in images]
        usual = np.concatenate([each.reshape(-1, each.shape[2]) for each in samples])
        variances, directions = np.linalg.eigh(usual.T @ usual / len(usual))
        gains = 1 / np.sqrt(variances + FAINT**2)
        self._whitening = (directions * gains).astype(np.float32)
        self._noise = float(np.sum(np.minimum(variances, FAINT**2) * gains**2)) + 1e-9

    def patches(self, image: Array) -> Array:
        """(rows, columns, values): the one at each position."""
        return np.asarray(_windows(image, self._width) @ self._whitening)

    def seeds(self, image: Array) -> tuple[Array, Array]:
        """The image's most unusual patches, each in the place of its close neighbours.

        With them comes how far the best match elsewhere in the same image lies. A texture or an edge has a close one.
        """
        patches = self.patches(image)
        rarity = np.square(patches).sum(-1)
        reach = self._width // 4
        chosen: list[tuple[int, int]] = []
        while len(chosen) < PER_SEED and rarity.max() >= 0:
            row, column = divmod(int(rarity.argmax()), rarity.shape[1])
            chosen.append((row, column))
            rarity[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1] = -1
        rows, columns = np.array(chosen).T
        seeds, squares = patches[rows, columns], np.square(patches).sum(-1)
        apart = 1 - 2 * (patches @ seeds.T) / (squares[..., None] + squares[rows, columns] + self._noise)
        down, across = np.arange(len(squares))[:, None], np.arange(squares.shape[1])
        is_near = (abs(down[..., None] - rows) < self._width) & (abs(across[..., None] - columns) < self._width)
        return seeds, np.where(is_near, 1, apart).min((0, 1))

    def matches(self, seeds: Array, images: list[Array]) -> tuple[Array, Array]:
        """(seeds, images): how far the patch that is most alike lies, and its top left corner."""
        distances, places = [], []
        for image in images:
            patches = self.patches(image).reshape(-1, seeds.shape[1])
            lengths = np.sqrt(np.square(patches).sum(1, keepdims=True) + self._noise)
            best = (seeds @ (patches / lengths).T).argmax(1)
            places.append(np.column_stack(np.divmod(best, image.shape[1] - self._width + 1)))
            distances.append(self._apart(seeds, patches[best]))
        return np.transpose(distances), np.stack(places, axis=1)

    def reach(self, images: list[Array], corners: Array, limit: float) -> Array:
        """How far up, down, left and right a patch can slide in all images at once, with most within ``limit``."""
        steps = self._width // 2 * np.arange(-6, 7)
        slid = []
        for image, (top, left) in zip(images, corners, strict=True):
            patches = np.pad(self.patches(image), [(steps[-1],) * 2] * 2 + [(0, 0)])
            slid.append(patches[np.ix_(top + steps[-1] + steps, left + steps[-1] + steps)])
        agrees = np.median(self._apart(slid[0], np.array(slid[1:])), axis=0) <= limit
        middle = (len(steps) // 2,) * 2
        agrees[middle] = True
        regions = label(agrees)[0]
        rows, columns = np.nonzero(regions == regions[middle])
        return np.asarray(steps[[rows.min(), rows.max(), columns.min(), columns.max()]])

    def _apart(self, one: Array, other: Array) -> Array:
        squares = np.square(one).sum(-1) + np.square(other).sum(-1) + self._noise
        return np.asarray(1 - 2 * (one * other).sum(-1) / squares)


def _windows(image: Array, width: int) -> Array:
    """(rows, columns, values): the pixels around each position, less the mean of each channel."""
    windows = sliding_window_view(image, (width, width), axis=(0, 1))
    flat = windows.reshape(*windows.shape[:3], -1)
    return np.asarray((flat - flat.mean(-1, keepdims=True)).reshape(*flat.shape[:2], -1))
