"""Sparse columns whose few filled rows meet by chance. Among many, some do, and they then correlate highly."""

from math import comb

import numpy as np

from naze.data.column import Column
from naze.runtime.arrays import Array

SPARSE_UNDER = 0.25
"""The share of the rows in which a sparse column lacks its commonest value. Those rows are called filled."""
FALSE_ALARMS = 0.02
"""The chance that independent sparse columns give any finding."""


class Coincidences:
    def __init__(self, columns: list[Column]) -> None:
        codes = [column.factors[0] - column.factors[0].min() for column in columns]
        self.filled = np.array([each != np.bincount(each).argmax() for each in codes])
        self.is_sparse = self.filled.mean(1) < SPARSE_UNDER
        self.n_sparse = int(self.is_sparse.sum())

    def of_pairs(self, pairs: Array) -> Array:
        """Of the pairs marked in a (columns, columns) mask, those whose overlap chance explains."""
        filled = self.filled[self.is_sparse].astype(np.float32)
        overlaps, counts = filled @ filled.T, filled.sum(1)
        sparse = np.flatnonzero(self.is_sparse)
        first, second = np.nonzero(np.triu(pairs[np.ix_(sparse, sparse)], 1))
        chances = self._chance(overlaps[first, second], counts[first], counts[second])
        by_chance = np.zeros_like(pairs)
        by_chance[sparse[first], sparse[second]] = chances * comb(self.n_sparse, 2) > FALSE_ALARMS
        return np.asarray(by_chance | by_chance.T)

    def explain(self, column: int, sources: list[int]) -> bool:
        """Whether chance explains that a column seems to follow from these."""
        sparse = [j for j in sources if self.is_sparse[j]]
        own, theirs = self.filled[column], self.filled[sparse].any(0)
        if not self.is_sparse[column] or not sparse or theirs.mean() > 0.5:
            return False
        overlap = np.sum(own & theirs)
        if not overlap:
            return False  # the sources tell of it in some other way
        tried = self.n_sparse * comb(self.n_sparse - 1, len(sparse))
        return bool(self._chance(overlap, own.sum(), int(theirs.sum())) * float(tried) > FALSE_ALARMS)

    def _chance(self, overlap: Array, first: Array, second: Array | int) -> Array:
        """That two sets of rows of these sizes share so many (Fisher's exact test)."""
        from scipy.stats import hypergeom

        return np.asarray(hypergeom.sf(overlap - 1, self.filled.shape[1], first, second))
