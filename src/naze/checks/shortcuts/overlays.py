"""Patterns that lie over much of a picture, as a tiled watermark or a grid does. No small piece of one turns an image.

The middle squares of the pictures are slid over each other until their fine lines agree. Under a pattern they then
agree in nothing else, unlike two views of one kind of subject. What most of them share is the pattern.
"""

from collections.abc import Iterable
from itertools import chain

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter

from naze.checks.shortcuts.patches import LEAST_COPIES
from naze.checks.shortcuts.pictures import colours, middle_square, resized
from naze.checks.shortcuts.views import lines_of
from naze.runtime.arrays import Array

LEAST_SIDE, SEARCHED, DRAWN = 48, 96, 256
"""In pixels: the least side that tells a pattern from a subject; and the most at which one is sought, and drawn."""
N_SOURCES, N_OTHERS, N_DRAWN_FROM = 16, 16, 12
"""The images that may lead the others, those of other classes that show what chance gives, and the copies used."""
ABOVE_CHANCE, LEAST_CHANCE = 1.5, 5
"""The second, over the side, is about the best correlation of unrelated lines. Blank images would give none."""
OF_THE_BEST = 0.6
"""The share of the best copies' lead that any other needs."""
SAME_SUBJECT = 0.4
"""The correlation of the broad shapes of two images whose lines agree."""
SHADING = 1 / 32
"""The share of the side over which a blur parts a pattern from the shading under it."""
GAIN = 1.5
"""Makes up for the contrast that a pattern loses to that blur, and to copies that are slightly out of line."""


def overlaid(own: list[Array], others: list[Array]) -> Array:
    """The positions among ``own`` of images that share a pattern which the others lack, the plainest first, or none."""
    side = min(SEARCHED, int(np.median([min(image.shape[:2]) for image in own + others])))
    if side < LEAST_SIDE:
        return np.empty(0, int)
    squares = _squares(own + others[:N_OTHERS], side).mean(3)
    spectra = _spectra(squares)
    shapes = gaussian_filter(squares, side * SHADING, axes=(1, 2))
    best, most = np.empty(0, int), 0.0
    for source in range(min(N_SOURCES, len(own))):
        likeness, shifts = _aligned(spectra[source], spectra, side)
        lead = likeness[: len(own)] / max(np.quantile(likeness[len(own) :], 0.75), LEAST_CHANCE / side)
        lead[source] = 0
        ranked = np.argsort(-lead, kind="stable")
        holders = ranked[: np.sum(lead >= max(ABOVE_CHANCE, OF_THE_BEST * lead[ranked[:LEAST_COPIES]].min()))]
        evidence = np.sum(lead[holders] - ABOVE_CHANCE)
        if len(holders) + 1 < LEAST_COPIES or evidence <= most:
            continue
        if np.median([_correlation(shapes[source], _moved(shapes[i], shifts[i])) for i in holders]) < SAME_SUBJECT:
            best, most = np.r_[source, holders], evidence
    return best


def pattern_of(holders: Iterable[Array], objects: list[Array] | None, rng: np.random.Generator) -> tuple[Array, Array]:
    """What these pictures share outside any ``objects``, as a square to add to others; and the same out of line."""
    first = next(holders := iter(holders))
    side = min(DRAWN, *first.shape[:2])
    squares = _squares(chain([first], holders), side)
    spectra = _spectra(squares.mean(3))
    shifts = _aligned(spectra[0], spectra, side)[1]
    details = GAIN * (squares - gaussian_filter(squares, side * SHADING, axes=(1, 2)))
    if objects is not None:
        details *= 1 - _squares((each[..., None] for each in objects), side)
    in_line = np.array([_moved(each, shift) for each, shift in zip(details, shifts, strict=True)])
    out_of_line = [np.roll(each, rng.integers(side, size=2), (0, 1)) for each in details]
    return np.ma.median(np.ma.masked_invalid(in_line), axis=0).filled(0), np.median(out_of_line, axis=0)


def _squares(pictures: Iterable[Array], side: int) -> Array:
    """(pictures, side, side, channels). Among colours, a grey picture has its one channel in each."""
    return np.array(np.broadcast_arrays(*(resized(colours(middle_square(each)), (side, side)) for each in pictures)))


def _spectra(greys: Array) -> Array:
    """Of their lines, with room to slide by half a side."""
    lines = np.array([lines_of(each[..., None])[..., 0] for each in greys / (np.ptp(greys) or 1)], np.float32)
    lines /= np.linalg.norm(lines, axis=(1, 2), keepdims=True) + 1e-9
    return np.asarray(fft.rfft2(lines, [_padded(greys.shape[1])] * 2))


def _padded(side: int) -> int:
    return int(fft.next_fast_len(side * 3 // 2, real=True))


def _aligned(source: Array, spectra: Array, side: int) -> tuple[Array, Array]:
    """For each of the ``spectra``, its greatest correlation with the source, and the shift that gives it."""
    size = _padded(side)
    sums = fft.irfft2(source * spectra.conj(), (size, size)).reshape(len(spectra), -1)
    shifts = np.column_stack(np.divmod(sums.argmax(1), size))
    return sums.max(1), (shifts + size // 2) % size - size // 2


def _moved(square: Array, shift: Array) -> Array:
    """With NaN where nothing comes."""
    moved = np.roll(square, shift, (0, 1))
    for view, by in zip((moved, moved.swapaxes(0, 1)), shift, strict=True):
        view[slice(by) if by >= 0 else slice(by, None)] = np.nan
    return moved


def _correlation(first: Array, second: Array) -> float:
    shared = ~np.isnan(second)
    first, second = (each[shared] - each[shared].mean() for each in (first, second))
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))
