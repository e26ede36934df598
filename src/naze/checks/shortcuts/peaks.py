"""Places off the centre at which more of a class's maps peak than chance would have it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.stats import binom

from naze.runtime.arrays import Array

SIDE = 30
WINDOW = 7
STUCK = 0.7
"""A share of a class's maps that peak in one window."""
CHANCE = 1e-4
MOST_SPOTS = 4


@dataclass(frozen=True)
class Spot:
    """A window in which ``share`` of the maps of the class ``name`` peak. Its middle is in shares of the sides."""

    name: str
    share: float
    down: float
    across: float

    @property
    def box(self) -> Array:
        """The top, bottom, left and right."""
        half = WINDOW / SIDE / 2
        middle = np.clip([self.down, self.across], half, 1 - half)
        return np.asarray(middle.repeat(2) + half * np.array([-1, 1, -1, 1]))


def crowded_spots(name: str, maps: Array) -> list[Spot]:
    """Of maps (n, SIDE, SIDE), or a signal's (n, 1, SIDE), the fullest first.

    By chance, a window would hold its share of the area.
    """
    n, shape = len(maps), np.array(maps.shape[1:])
    peaks = np.column_stack(np.unravel_index(maps.reshape(n, -1).argmax(1), maps.shape[1:]))
    is_central = ((peaks >= shape // 3) & (peaks < shape - shape // 3)).all(1)
    peaks = peaks[~is_central]  # photographers centre their subjects, so those prove nothing
    spots: list[Spot] = []
    while len(peaks) and len(spots) < MOST_SPOTS:
        counts = np.zeros(shape)
        np.add.at(counts, tuple(peaks.T), 1)
        fullest = np.unravel_index(uniform_filter(counts, WINDOW, mode="constant").argmax(), counts.shape)
        is_inside = (np.abs(peaks - fullest) <= WINDOW // 2).all(1)
        if binom.sf(is_inside.sum() - 1, n, np.minimum(WINDOW / shape, 1).prod()) > CHANCE:
            break
        down, across = (peaks[is_inside].mean(0) + 0.5) / shape
        spots.append(Spot(name, float(is_inside.sum() / n), float(down), float(across)))
        peaks = peaks[~is_inside]
    return spots
