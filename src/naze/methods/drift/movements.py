"""How a column's distribution differs between two sets of rows."""

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.results.drift import Movement
from naze.runtime.arrays import Array

N_BINS = 10
MOST_LEVELS = 15


def movement_of(name: str, before: Array, after: Array, is_nominal: bool = False) -> Movement:
    """Numbers go by the tenths of both sets together, and categories by the commonest."""
    column = Column(np.concatenate([before, after], dtype=None if before.dtype == after.dtype else object))
    if is_nominal and column.is_ordered:
        column = Column(column.cells.astype("category").array)
    sides = (slice(0, len(before)), slice(len(before), None))
    bins = column.bins_apart(N_BINS) if column.is_ordered else column.bins(0, MOST_LEVELS)
    shares = _shares(bins.codes, len(bins), sides)
    shown = shares[:, shares.any(0)]
    if not column.is_ordered:
        codes, levels = column.factors
        by_level = _shares(codes, len(levels), sides)
        rise = by_level[1] - by_level[0]
        most = int(np.argmax(np.abs(rise) + 1e-12 * (rise > 0)))  # of two that tie, the one that grew
        return Movement(name, shown, before=by_level[0, most], after=by_level[1, most], level=levels[most])
    changes = np.abs(shares[1] - shares[0])
    gaps_moved_most = changes[-1] > 0 and changes[-1] >= changes.sum() / 4
    if gaps_moved_most or shares[:, -1].max() == 1:
        return Movement(name, shown, before=shares[0, -1], after=shares[1, -1], level=np.nan)
    means = [float(np.nanmean(column.numbers[side])) for side in sides]
    if column.is_date:
        return Movement(name, shown, *(pd.Timestamp(mean, unit="D").date() for mean in means))
    return Movement(name, shown, means[0], means[1])


def _shares(codes: Array, n_bins: int, sides: tuple[slice, slice]) -> Array:
    return np.array([np.bincount(codes[side], minlength=n_bins) / len(codes[side]) for side in sides])
