"""Tree SHAP against a large background, estimated: each tree is dealt its own sample of the rows.

An ensemble's values are a sum over trees, and each tree's are a mean over background rows. So the errors of separate
samples average out over the trees. A tree's sample takes one row from each equal stretch of its leaves, which leaves
little to chance. Some trees take two half samples, and the difference between those measures the error.
"""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.threads import parallel
from naze.trees.ensemble import TreeEnsemble
from naze.trees.kernels.order import order_by_leaf
from naze.trees.layout import Program, programs
from naze.trees.tree_shap import Part, Walker, background_parts

N_DRAWS = 25_600
"""Background rows drawn for all trees together."""
LEAST_ROWS = 64
LEAST_SYMMETRIC_ROWS = 256  # those are boosted, and the first few weigh the most
N_HALVED = 24
"""Samples that are taken in halves. Where the trees are fewer, each takes several samples."""
SLOW_WORK = 100_000_000
"""Leaves times the background rows that each can tell apart: beyond this, exact values take over 5 ms a row."""


def rows_per_tree(ensemble: TreeEnsemble) -> int:
    return max(N_DRAWS // _trees_per_output(ensemble), LEAST_SYMMETRIC_ROWS if ensemble.symmetric else LEAST_ROWS)


def is_worth_estimating(ensemble: TreeEnsemble, n_background: int) -> bool:
    """Whether exact values would be slow, and samples much faster. The rows to explain have no say."""
    leaves = (np.diff(ensemble.starts) + 1) // 2
    work = leaves @ np.minimum(leaves, n_background)
    return bool(work > SLOW_WORK and n_background > 2 * rows_per_tree(ensemble) and not ensemble.symmetric)


def _trees_per_output(ensemble: TreeEnsemble) -> int:
    return max(int(np.bincount(ensemble.output, minlength=1).max()), 1)


class _Sample(NamedTuple):
    parts: list[Part]
    output: int
    is_halved: bool
    mean: float  # what it adds to the output's mean


class DealtShapley:
    """Like `TreeShapley` with a background.

    Attributes:
        background_outputs: (rows, outputs), as read from the trees.
        sample_means: The mean outputs over the samples, from which the values lead to a row's outputs.
    """

    def __init__(
        self,
        ensemble: TreeEnsemble,
        players: Array,
        outputs: Array,
        background: Array,
        *,
        pairs: bool,
        threads: int,
        reuse: bool,
        seed: int,
    ) -> None:
        self.players, owners = np.unique(players, return_inverse=True)
        self._background, self._columns = background, np.ascontiguousarray(background.T)
        self._k, self._seed = len(outputs), seed
        n_trees = _trees_per_output(ensemble)
        self._repeats = ceil(N_HALVED / n_trees)
        self._size = rows_per_tree(ensemble) // self._repeats
        self._is_halved = np.zeros(n_trees, bool)
        self._is_halved[np.arange(N_HALVED) * n_trees // N_HALVED] = True

        trees = programs(ensemble, owners.astype(np.int32), outputs, threads, apart=True)
        numbered = list(zip(_numbers_within_outputs(trees), trees, strict=True))
        totals = np.tile(ensemble.intercept[outputs][:, None], len(background))
        self.sample_means = ensemble.intercept[outputs]
        self._samples: list[_Sample] = []
        for tree, (tree_outputs, samples) in zip(trees, parallel(self._deal, numbered, threads), strict=True):
            output = tree.trees["output"][0]
            totals[output] += tree_outputs
            self.sample_means[output] += sum(sample.mean for sample in samples) if samples else tree_outputs[0]
            self._samples += samples
        self.background_outputs = totals.T
        del self._background, self._columns
        groups = [sample.parts for sample in self._samples]
        self.walker = Walker(groups, len(self.players), 2, pairs=pairs, threads=threads, reuse=reuse, symmetric=False)

    def _deal(self, numbered: tuple[int, Program]) -> tuple[Array, list[_Sample]]:
        """One tree's output for each background row, and its samples. The outputs of a tree draw alike."""
        number, tree = numbered
        n = len(self._background)
        if tree.trees["depth"][0] == 0:
            return np.full(n, tree.trees["mean"][0]), []
        order, leaves = np.arange(n, dtype=np.int32), np.empty(n)
        order_by_leaf(tree, self._columns, order, leaves)
        rng = np.random.default_rng([self._seed, number])
        samples = [self._sample(tree, order, leaves, self._is_halved[number], rng) for _ in range(self._repeats)]
        outputs = np.empty(n)
        outputs[order] = leaves
        return outputs, samples

    def _sample(self, tree: Program, order: Array, leaves: Array, is_halved: bool, rng: np.random.Generator) -> _Sample:
        """The walker has two outputs: one for each half."""
        n_halves = 2 if is_halved else 1
        size = self._size // n_halves
        weight = 1 / (size * n_halves * self._repeats)
        parts, mean = [], 0.0
        for half in range(n_halves):
            places = ((np.arange(size) + rng.random(size)) * len(order) / size).astype(int)
            record = tree.trees.copy()
            record["output"] = half
            parts += background_parts(tree._replace(trees=record), self._background[order[places]], weight, {})
            mean += weight * leaves[places].sum()
        return _Sample(parts, int(tree.trees["output"][0]), is_halved, mean)

    def __call__(self, x: Array, advance: Callable[[float], None]) -> tuple[Array, Array]:
        """The values and their variances, each (n, players used, [players used,] outputs), for encoded rows."""
        walker = self.walker
        total = np.zeros((self._k, walker.cells, len(x)))
        squares = np.zeros_like(walker.by_row(total))
        for number, rows, padded in walker.each(x, advance):
            sample, halves = self._samples[number], padded[..., : rows.stop - rows.start]
            total[sample.output, :, rows] += halves.sum(0)
            if sample.is_halved:
                squares[rows, ..., sample.output] += walker.by_row(halves[:1] - halves[1:])[..., 0] ** 2
        return walker.by_row(total), squares / self._is_halved.mean()


def _numbers_within_outputs(trees: list[Program]) -> list[int]:
    counts: dict[int, int] = {}
    numbers = []
    for tree in trees:
        output = int(tree.trees["output"][0])
        numbers.append(counts.get(output, 0))
        counts[output] = numbers[-1] + 1
    return numbers
