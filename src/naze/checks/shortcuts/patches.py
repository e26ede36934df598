"""Patches that come again, nearly pixel for pixel, in the images of one class and not in the others'."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from naze.checks.shortcuts.pictures import side_of, thumbnail
from naze.checks.shortcuts.scenes import likeness_around, shared_extent
from naze.checks.shortcuts.views import Lines, View
from naze.runtime.arrays import Array

WIDTHS = (1 / 16, 1 / 8, 1 / 5)
"""Of a patch, as shares of the image's side."""
LEAST_WIDTH, MOST_WIDTH = 4, 6
"""In pixels. Images are shrunk until a patch is no wider."""
LETTERS, WARMTH = 1 / 10, 96
"""The width of a patch of `Lines`, as a share of the side; and the most pixels along that side for lines of colour."""
N_EXAMINED, N_KEPT, N_ALIGNED = 30, 2, 6
"""The patches examined and kept of each width by each of two orders, and the copies whose surroundings are compared."""
N_USUAL, N_COMPARED = 16, 100
"""The images of either side that show what is usual, and the patches that meet the other classes."""
LEAST_COPIES, LEAST_SHARE = 4, 0.12
DETAIL = 1 / 6
LARGEST = 0.25
"""Where copies agree on more of the image than this, they show the same scene."""
HALF, NEARLY_ALL = 0.5, 0.9
"""Shares of their agreement that copies keep. Exact ones get the second where their subjects are alike, as on scans."""
EXACT = 0.1
"""A patch's closeness."""
WITH_SCENE = 0.55
"""Copies whose surroundings are so alike show a part of the subject, unless they never move, as a tag on scans."""
STILL = 0.015
"""The share of the side by which such a tag may move."""
BEYOND = 0.25
"""The share of the side past which a mark has ended."""
TEXTURE, UNRIVALLED = 0.75, 15
"""The closeness of a texture's turned copies. A patch whose own copies are so many times closer still is none."""


@dataclass(frozen=True)
class Patch:
    """``boxes`` (copies, 4) holds the top, bottom, left and right of each copy, as shares of its image's sides.

    ``holders`` are those images. ``closeness`` is how far apart the copies lie, over how far the best matches in other
    classes do. ``doubt`` is higher where the patch recurs within one image, or with its surroundings. ``extents`` are
    the boxes that cover all that the copies share, as (copies, boxes, 4). A *detail* is small beside its image, yet has
    pixels enough to be more than a plain edge.
    """

    holders: Array
    boxes: Array
    closeness: float
    doubt: float
    extents: Array
    is_detail: bool

    @property
    def is_frame(self) -> bool:
        return bool(self.extents.shape[1] > 1)

    @property
    def is_outline(self) -> bool:
        """Whether it is a few pixels of an edge that runs on, or of a shape that comes with it, and no exact copy."""
        return not self.is_detail and self.doubt >= 1 and self.closeness > EXACT

    @property
    def area(self) -> float:
        """The share of an image that the extents cover."""
        top, bottom, left, right = self.extents[:, 0].clip(0, 1).T
        return float(np.mean((bottom - top) * (right - left)))

    def overlaps(self, other: "Patch") -> bool:
        """Whether most of its copies lie on the other's."""
        _, mine, theirs = np.intersect1d(self.holders, other.holders, return_indices=True)
        width = self.boxes[0, 1] - self.boxes[0, 0]
        is_near = np.abs(self.boxes[mine] - other.boxes[theirs]).max(1) < width
        return bool(is_near.sum() > len(self.holders) / 2)


def least_copies(n_images: int) -> int:
    return max(LEAST_COPIES, round(LEAST_SHARE * n_images))


def recurring_patches(own: list[Array], others: list[Array]) -> list[Patch]:
    """A few patches of each width, the most telling first.

    The images are small ones of (height, width, channels), from 0 to 1.
    """
    full = min(map(side_of, own + others))
    scales = set()
    widths = WIDTHS[1:] if LETTERS * full > MOST_WIDTH else WIDTHS  # large images leave the finest to `Lines`
    for share in widths:
        side = min(MOST_WIDTH / share, full)
        scales.add((side, max(round(share * side), LEAST_WIDTH)))
    searches = [(View, [thumbnail(image, side) for image in own + others], width) for side, width in sorted(scales)]
    light = [image.mean(2, keepdims=True) for image in own + others]
    warmth = [(image[..., :1] - image[..., -1:]) / 2 for image in own + others]  # a date may be as light as its ground
    for planes, side in ((light, full), (warmth, min(full, WARMTH))):
        if any(each.any() for each in planes):
            searches.append((Lines, [thumbnail(each, side) for each in planes], max(round(LETTERS * side), MOST_WIDTH)))
    found = []
    for kind, small, width in searches:
        if min(min(image.shape[:2]) for image in small) >= 3 * width:
            found += most_telling(small[: len(own)], small[len(own) :], kind, width)
    return sorted(found, key=lambda patch: patch.doubt)


def most_telling(own: list[Array], others: list[Array], kind: type[View], width: int) -> list[Patch]:
    view = kind(own[:N_USUAL] + others[:N_USUAL], width)
    seeds, rivals = map(np.concatenate, zip(*map(view.seeds, own[: view.n_sources]), strict=True))
    distances, corners = view.matches(seeds, own)
    shapes = np.array([image.shape[:2] for image in own])
    ranked = np.argsort(distances, axis=1, kind="stable")
    copies = ranked[:, : 2 * LEAST_COPIES]
    places = (corners[np.arange(len(seeds))[:, None], copies] + width / 2) / shapes[copies]
    likeness = likeness_around(own, copies, places)
    is_fixed = (np.abs(places - places[:, :1]) < STILL).all((1, 2))
    within = np.sort(distances, axis=1)[:, least_copies(len(own)) - 1]
    apartness = np.square(1 - likeness) + 1e-9
    eligible = np.flatnonzero(is_fixed | (likeness < WITH_SCENE))
    if not len(eligible):
        return []
    orders = [np.argsort(each[eligible])[:N_COMPARED] for each in (within, within / (rivals + 1e-9) / apartness)]
    compared = eligible[np.union1d(*orders)]
    without = np.ones(len(seeds))
    without[compared] = np.quantile(view.matches(seeds[compared], others)[0], view.strays, axis=1)
    closeness = within / without
    doubts = within / (np.minimum(without, rivals) + 1e-9) / apartness
    compared = compared[view.is_suspect(closeness, doubts)[compared]]

    def patch_of(seed: int, level: float = HALF) -> Patch:
        limit = (within[seed] + without[seed]) / 2
        holders = ranked[seed, distances[seed, ranked[seed]] <= limit]
        boxes = corners[seed, holders].repeat(2, axis=1) + np.array([0, width, 0, width])
        reach = shared_extent([own[i] for i in holders[:N_ALIGNED]], corners[seed, holders[:N_ALIGNED]], width, level)
        sides = shapes[holders].repeat(2, axis=1)
        is_detail = width >= MOST_WIDTH and width < DETAIL * side_of(own[0])
        extents = ((boxes + reach) / sides)[:, None]
        patch = Patch(holders, boxes / sides, closeness[seed], doubts[seed], extents, is_detail)
        if patch.area > LARGEST and patch.closeness <= EXACT and level < NEARLY_ALL:
            return patch_of(seed, NEARLY_ALL)
        return patch

    def is_texture(seed: int, holders: Array) -> bool:
        """Whether the rest of its images hold it too, and whichever way it is turned."""
        turned = [
            view.turned_matches(seeds[seed], own[i], corners[seed, i], BEYOND * side_of(own[i]))
            for i in holders[:N_ALIGNED]
        ]
        limit = min(TEXTURE * without[seed], UNRIVALLED * np.median(distances[seed, holders]))
        return bool(np.median(turned, axis=0).max() <= limit)

    kept: dict[int, Patch] = {}
    for scores in (doubts, closeness):  # a tiled mark has rivals too
        patches = (
            (seed, patch_of(seed)) for seed in compared[np.argsort(scores[compared], kind="stable")][:N_EXAMINED]
        )
        fresh = (
            (i, each) for i, each in patches if each.area <= LARGEST and not any(map(each.overlaps, kept.values()))
        )
        for seed, patch in islice(fresh, N_KEPT):
            kept[seed] = patch  # one by one, as the next is compared with it
    return [patch for seed, patch in kept.items() if not patch.is_outline and not is_texture(seed, patch.holders)]
