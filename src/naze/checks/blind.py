"""What a map of an image tells of the model, beyond what any map would that never saw the model.

Objects tend to be central, bright and sharp, so a fixed blob, the image itself and its edges all beat a random order.
"""

import numpy as np
from scipy.stats import rankdata

from naze.checks.curves import Curves
from naze.masking.image import ImageMasker
from naze.runtime.arrays import Array

LEAST_INSIGHT = 0.04
ONE_SIDED = 1.645
"""Standard errors up to the 95% bound."""
LEAST_SEGMENTS = 16
"""Blind maps would account for any order of fewer."""


def insight_of(curves: Curves, masker: ImageMasker) -> tuple[float, float] | None:
    """The correlation of the values' ranks with the measured effects, less the part that blind maps account for.

    It comes with its variance by chance, which is small if they account for nearly all of the map.
    """
    if masker.n_players < LEAST_SEGMENTS:
        return None
    own, *blind = (_standardised(rankdata(each.astype(np.float32))) for each in (curves.values, *_blind_maps(masker)))
    basis = np.transpose(blind)
    unaccounted = own - basis @ np.linalg.lstsq(basis, own, rcond=None)[0]
    return float(np.mean(unaccounted * _standardised(curves.effects))), float(unaccounted.var() / len(unaccounted))


def mean_insight(curves: list[Curves]) -> tuple[float | None, bool]:
    """Over the images; and whether it is too low beyond chance. A few smooth maps leave that open."""
    measured = [each.insight for each in curves if each.insight is not None and np.ptp(each.effects)]
    if not measured:
        return None, False
    insight, variance = np.mean(measured, axis=0)
    return float(insight), bool(insight + ONE_SIDED * np.sqrt(variance / len(measured)) < LEAST_INSIGHT)


def _blind_maps(masker: ImageMasker) -> Array:
    """(maps, segments): the distance from the centre, brightness, the contrast with what fills in, and edges."""
    pixels = masker.canvas.pixels.astype(np.float32)
    shape = pixels.shape[1:]
    grey = pixels.mean(0)
    offsets = [np.abs(index + 0.5 - n / 2) / n for index, n in zip(np.indices(shape), shape, strict=True)]
    slopes = [np.gradient(grey, axis=axis) for axis, n in enumerate(shape) if n > 1]
    maps = [np.square(offsets).sum(0), np.max(offsets, 0), grey, np.abs(pixels - masker.filling).mean(0)]
    maps.append(np.sqrt(sum(map(np.square, slopes), np.zeros(shape))))
    return np.array([masker.means(each) for each in maps])


def _standardised(values: Array) -> Array:
    return np.asarray((values - values.mean()) / (values.std() or 1))
