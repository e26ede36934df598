"""Tree SHAP for combinations against a large background, estimated: each tree is dealt its own sample of the rows.

Where categories have thousands of labels, few rows share a cohort, and exact values cost rows times background rows.
A tree's sample is taken as in `dealt_shap`, always in two halves, since the first trees of a booster weigh the most.
"""

from collections.abc import Callable

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.threads import parallel
from naze.trees.combinations import MAX_PLAYERS, CombinedEnsemble, CombinedShapley, laid_out
from naze.trees.dealt_shap import N_HALVED, rows_per_tree
from naze.trees.kernels.cohorts import add_marginal_values, find_cohorts
from naze.trees.kernels.combined import leaves_of

SLOW_COHORTS = 20_000_000
"""Of the background, over all trees and coalitions: beyond this, exact values take over 10 ms a row."""
COUNTED_TREES, COUNTED_CELLS = 16, 1 << 21


def has_many_cohorts(ensemble: CombinedEnsemble, players: Array, background: Array) -> bool:
    """Whether exact values would be slow, and samples much faster. The rows to explain have no say."""
    n_trees = len(ensemble.output)
    if n_trees < N_HALVED or len(background) <= 4 * rows_per_tree(ensemble):
        return False
    trees = laid_out(ensemble, np.unique(players, return_inverse=True)[1], np.arange(1))
    if trees.players.shape[1] > MAX_PLAYERS:
        return False
    most_rows = COUNTED_CELLS >> trees.players.shape[1]
    rows = np.ascontiguousarray(background[:: len(background) // most_rows + 1].T)
    counted = range(0, n_trees, n_trees // COUNTED_TREES + 1)
    per_tree = np.mean([len(find_cohorts(trees, t, rows)[0].sizes) for t in counted])
    return bool(per_tree * n_trees * len(background) / rows.shape[1] > SLOW_COHORTS)


class DealtCombinations:
    """What `DealtShapley` is for other trees, with the same arguments and attributes."""

    def __init__(
        self,
        ensemble: CombinedEnsemble,
        players: Array,
        outputs: Array,
        background: Array,
        *,
        pairs: bool,
        threads: int,
        reuse: bool,
        seed: int,
    ) -> None:
        self._exact = exact = CombinedShapley(ensemble, players, outputs, background, pairs, threads, reuse)
        self.players, self._seed = exact.players, seed
        self._half = rows_per_tree(ensemble) // 2
        self._samples = []
        totals = np.tile(ensemble.intercept[outputs][:, None], len(background))
        self.sample_means = ensemble.intercept[outputs]
        for tree_outputs, sample in parallel(self._deal, range(len(ensemble.output)), threads):
            totals += tree_outputs
            self.sample_means += tree_outputs[:, sample.ravel()].mean(1)
            self._samples.append(sample)
        self.background_outputs = totals.T

    def _deal(self, t: int) -> tuple[Array, Array]:
        """One tree's outputs for the background, and the rows of its two half samples."""
        trees = self._exact.trees
        leaves = leaves_of(trees, t, self._exact.background)
        order = np.argsort(leaves.astype(np.uint16), kind="stable")
        shares = (np.arange(self._half) + np.random.default_rng([self._seed, t]).random((2, self._half))) / self._half
        first_leaf = trees.roots[t] + (1 << trees.depths[t]) - 1
        return trees.values[:, first_leaf + leaves], order[(shares * len(order)).astype(int)]

    def __call__(self, x: Array, advance: Callable[[float], None]) -> tuple[Array, Array]:
        """The values and their variances, each (n, players used, [players used,] outputs), for encoded rows."""
        exact = self._exact
        total, squares = np.zeros((2, *exact.shape, len(x)))
        for rows, (first, second) in exact.each(x, advance, self._add, (2, *exact.shape)):
            total[..., rows] += first + second
            squares[..., rows] += (first - second) ** 2
        size = 2 * self._half
        return exact.by_row(total / size), exact.by_row(squares / size**2)

    def _add(self, part: slice, x: Array, halves: Array, keep: bool) -> None:
        exact = self._exact
        for t in range(part.start, part.stop):
            for half, rows in enumerate(self._samples[t]):
                cohorts = exact.cohorts(t, half, rows, keep)
                add_marginal_values(exact.trees, t, x, cohorts, exact.weights, halves[half])
