"""Tree SHAP for symmetric trees, by a table.

Where a tree makes one test per level, a row's leaf tells how it fares at every split. So any other kernel
need only be run on one made-up row per leaf, and a real row looks its values up.
"""

from copy import copy

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel
from naze.trees.ensemble import NUMERIC
from naze.trees.kernels.simd import aligned, splat, store, where
from naze.trees.layout import LANES, Program, Walk, lanes_going_left

MAX_PREPARED_LEAVES = 1 << 10


class SymmetricWalk:
    """``inner``, tabulated as soon as there are more rows than leaves, or at once if it is to be reused."""

    def __init__(self, inner: Walk, pairs: bool, reuse: bool) -> None:
        self.inner, self.program, self.reuse = inner, inner.program, reuse
        trees = self.program.trees
        self.depth, self.n_slots = int(trees["depth"].max()), int(trees["n_slots"].max())
        self.shape = (len(trees), self.n_slots ** (1 + pairs), max(1 << self.depth, LANES))
        self.nbytes = inner.nbytes + 8 * int(np.prod(self.shape))
        self.table: tuple[Array, Array] | None = None

    def add(self, x: Array, n_rows: int, phi: Array, stride: int, stop: Array) -> None:
        if self.table is None and 1 << self.depth > max(n_rows, MAX_PREPARED_LEAVES * self.reuse):
            self.inner.add(x, n_rows, phi, stride, stop)
            return
        table = self.table or self._tabulate(bool(stride), stop)
        if not stop[0]:
            self.table = table
            _look_up(self.program, *table, self.n_slots, x, n_rows, phi, stride, aligned((x.shape[1],), np.int64))

    def _tabulate(self, pairs: bool, stop: Array) -> tuple[Array, Array]:
        """A split of each tree and level, and the values by tree, slot (or pair of slots) and leaf."""
        trees, splits = self.program.trees.copy(), self.program.splits.copy()
        tests = np.zeros((len(trees), self.depth), np.int64)
        tree = np.repeat(np.arange(len(trees)), trees["stop"] - trees["start"])
        tests[tree, splits["level"] - 1] = np.arange(len(splits))
        trees["output"] = np.arange(len(trees))
        splits["column"], splits["player"] = splits["level"] - 1, splits["slot"]
        splits["threshold"], splits["category"] = 0.5, NUMERIC
        on_leaves, table = copy(self.inner), aligned(self.shape)
        on_leaves.program = Program(trees, splits, self.program.sets)
        sides = (np.arange(self.shape[2]) >> np.arange(self.depth)[:, None] & 1).astype(float)
        on_leaves.add(sides, 1 << self.depth, table, self.n_slots * pairs, stop)
        return tests, table


@kernel
def _look_up(
    program: Program,
    tests: Array,
    table: Array,
    n_slots: int,
    x: Array,
    n_rows: int,
    phi: Array,
    stride: int,
    leaf: Array,
) -> None:
    players = np.zeros(n_slots, np.int64)
    for t in range(len(program.trees)):
        tree = program.trees[t]
        for row in range(0, n_rows, LANES):
            index = splat(0, LANES)
            for level in range(tree.depth):
                split = program.splits[tests[t, level]]
                players[split.slot] = split.player
                index = where(lanes_going_left(split, program.sets, x, row), index, index | 1 << level)
            store(leaf, (row,), index)
        for i in range(tree.n_slots):
            for j in range(tree.n_slots if stride else 1):
                values = table[t, i * n_slots + j if stride else i]
                total = phi[tree.output, players[i] * stride + players[j] if stride else players[i]]
                for row in range(n_rows):
                    total[np.uint64(row)] += at(values, at(leaf, row))
