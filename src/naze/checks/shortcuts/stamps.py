"""Stamps at one place, whose content may change as a date's does. Their outline stays, as a subject's does not."""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from naze.checks.shortcuts.pictures import OUTWARDS, part_of, resized, thumbnail
from naze.runtime.arrays import Array

SIDE = 48
COLOUR = 3
"""The weight of detail in colour beside that in brightness. Photos have less of it, and stamps need not."""
N_STRIKING, LEAST_ALIKE = 6, 3
MARGIN, GRID = 0.12, (8, 8)
"""An outline covers the place and this share of the side around it, in so many cells."""
ALIKE = 0.65
"""The correlation of two outlines."""
USUAL, ABOVE_USUAL = 0.9, 1.3
"""A stamp stands out so many times more than its place does at this quantile of the other classes' images."""


def stamped(images: list[Array], classes: Array, box: Array) -> Array:
    """The positions of a few images of one class that hold a stamp in ``box``, or none.

    A map may peak where a mark is missing. So the class is that of the images in which the place stands out most.
    """
    details = [_detail(image) for image in images]
    salience = np.array([part_of(each, box).mean() / (each.mean() or 1) for each in details])
    striking = np.argsort(-salience, kind="stable")[:N_STRIKING]
    is_own = classes == pd.Series(classes[striking]).mode()[0]
    usual = np.quantile(salience[~is_own], USUAL)
    striking = striking[is_own[striking] & (salience[striking] > ABOVE_USUAL * usual)]
    if len(striking) < LEAST_ALIKE:
        return np.empty(0, int)
    outlines = np.array([_outline(details[i], box) for i in striking])
    is_alike = outlines @ outlines.T >= ALIKE
    holders = striking[is_alike[is_alike.sum(1).argmax()]]
    return np.asarray(holders) if len(holders) >= LEAST_ALIKE else np.empty(0, int)


def _detail(image: Array) -> Array:
    """How much each pixel differs from its neighbours, as (height, width, 1)."""
    small = thumbnail(image, SIDE)
    fine = small - gaussian_filter(small, (1, 1, 0))
    light = fine.mean(2, keepdims=True)
    return np.asarray(np.abs(light) + COLOUR * np.abs(fine - light).mean(2, keepdims=True))


def _outline(detail: Array, box: Array) -> Array:
    """Scaled so that the product of two is their correlation."""
    cells = resized(part_of(detail, box + MARGIN * OUTWARDS), GRID).ravel()
    cells = cells - cells.mean()
    return np.asarray(cells / (np.linalg.norm(cells) or 1))
