"""Small print along the top and the bottom of photos, where credits stand.

A thumbnail leaves such letters five pixels, too few for two copies to look alike. Finer images would cost several times
as much to search, so only their margins are: one above the other, as an image of its own.
"""

from dataclasses import replace

import numpy as np

from naze.checks.shortcuts.patches import Patch, most_telling
from naze.checks.shortcuts.views import Lines
from naze.runtime.arrays import Array

WIDTH = 12
"""Of a patch, in pixels."""


def small_print(own: list[Array], others: list[Array], depths: Array) -> list[Patch]:
    """Of `Pictures.margins`, with boxes in the whole images. ``depths`` are shares of the heights of ``own``."""
    found = []
    for patch in most_telling(own, others, Lines, WIDTH):
        top, bottom = patch.boxes[:, :2].T
        if np.mean((top < 0.5) & (bottom > 0.5)) < 0.5:  # else it shows the seam
            is_low, depth = top + bottom > 1, depths[patch.holders]
            boxes, extents = (_in_image(each, is_low, depth) for each in (patch.boxes, patch.extents[:, 0]))
            found.append(replace(patch, boxes=boxes, extents=extents[:, None]))
    return found


def _in_image(boxes: Array, is_low: Array, depths: Array) -> Array:
    starts = is_low * (1 - depths)
    within = (2 * boxes[:, :2] - is_low[:, None]).clip(0, 1)
    return np.asarray(np.c_[starts[:, None] + depths[:, None] * within, boxes[:, 2:]])
