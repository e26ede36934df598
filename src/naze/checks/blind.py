"""What a map of an image tells of the model, beyond what any map would that never saw the model.

Objects tend to be central, bright and sharp, so a fixed blob, the image itself and its edges all beat a random order.
"""

import numpy as np
from scipy.stats import rankdata

from naze.masking.image import ImageMasker
from naze.runtime.arrays import Array

LEAST_INSIGHT = 0.05


def blind_maps(masker: ImageMasker) -> Array:
    """(maps, segments): the distance from the centre, brightness, the contrast with what fills in, and edges."""
    pixels = masker.canvas.pixels.astype(np.float32)
    shape = pixels.shape[1:]
    grey = pixels.mean(0)
    offsets = [np.abs(index + 0.5 - n / 2) / n for index, n in zip(np.indices(shape), shape, strict=True)]
    slopes = [np.gradient(grey, axis=axis) for axis, n in enumerate(shape) if n > 1]
    maps = [np.square(offsets).sum(0), np.max(offsets, 0), grey, np.abs(pixels - masker.filling).mean(0)]
    maps.append(np.sqrt(sum(map(np.square, slopes), np.zeros(shape))))
    return np.array([masker.means(each) for each in maps])


def insight(values: Array, effects: Array, blind: Array) -> float:
    """The correlation of the values' ranks with the measured effects, less the part that blind maps account for."""
    values, *maps = (_standardised(rankdata(each.astype(np.float32))) for each in (values, *blind))
    basis = np.transpose(maps)
    own = values - basis @ np.linalg.lstsq(basis, values, rcond=None)[0]
    return float(np.mean(own * _standardised(effects)))


def _standardised(values: Array) -> Array:
    return np.asarray((values - values.mean()) / (values.std() or 1))
