"""Frames: like bands of one colour on opposite edges. They end in a straight line, as a plain backdrop does not."""

import numpy as np

from naze.checks.shortcuts.patches import Patch, least_copies
from naze.runtime.arrays import Array

DEEPEST = 0.15
"""As a share of the side."""
LEAST_STEP, MOST_ROUGHNESS = 0.08, 0.25
"""From the band to the picture, as a share of the pixels' range; and along the band, as a share of that step."""


def frames(own: list[Array], others: list[Array]) -> list[Patch]:
    """One suspect if enough of the class's images are framed, and a greater share than of the others in that colour."""
    roughness, depths, colours = map(np.array, zip(*map(_bands, own + others), strict=True))
    is_framed = roughness <= MOST_ROUGHNESS
    holders = np.flatnonzero(is_framed[: len(own)])
    if len(holders) < least_copies(len(own)):
        return []
    is_alike = np.abs(colours[len(own) :, None] - colours[holders]).max(2).min(1) < LEAST_STEP
    if len(holders) / len(own) <= (is_framed[len(own) :] & is_alike).mean():
        return []
    holders = holders[np.argsort(roughness[holders], kind="stable")]
    edges = np.array([_edges(*each) for each in depths[holders]])
    deepest = edges[np.arange(len(holders)), 2 * depths[holders].argmax(1)]
    return [Patch(holders, deepest, float(np.median(roughness[holders])), 0.0, edges, is_detail=False)]


def _edges(down: float, across: float) -> list[list[float]]:
    return [[0, down, 0, 1], [1 - down, 1, 0, 1], [0, 1, 0, across], [0, 1, 1 - across, 1]]


def _bands(image: Array) -> tuple[float, Array, Array]:
    """The roughness of the better pair of edges, the depths from the top and from the left, and the colour."""
    sides = image, image.swapaxes(0, 1)
    roughness, depths = np.array([_band(side) for side in sides]).T
    colour = np.median(sides[roughness.argmin()][0], axis=0)
    return float(roughness.min()), np.where(roughness <= MOST_ROUGHNESS, depths, 0), colour


def _band(image: Array) -> tuple[float, float]:
    """The roughness and the depth of the bands along the top and the bottom, which have no depth if there are none."""
    rows = np.array([image, image[::-1]])[:, : round(DEEPEST * len(image)) + 2]
    off_colour = np.median(np.abs(rows - np.median(rows[0, 0], axis=0)).max(3), axis=2).max(0)
    steps = np.median(np.abs(rows[:, 2:] - rows[:, :-2]).max(3), axis=2).min(0)  # resizing spreads an edge over 2 rows
    if not (steps >= LEAST_STEP).any():
        return np.inf, 0.0
    last = int((steps >= LEAST_STEP).argmax())
    return off_colour[: last + 1].max() / steps[last : last + 2].max(), (last + 2) / len(image)
