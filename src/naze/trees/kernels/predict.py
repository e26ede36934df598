"""A tree model's raw outputs for rows that are mixed from a pool, a block of rows at a time.

A block goes down all trees together as one set of lanes per node, and a branch that no lane takes is dropped. So
rows that differ in a few columns, as the rows that explanations ask for do, cost little more than one of them.
Nodes and leaves still to visit wait in queues, which are filled with no branch for the processor to mispredict.
Values are replaced by their ranks among the thresholds, so that a whole block fits one or two registers.
"""

from typing import Any, NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel, step
from naze.trees.ensemble import NUMERIC
from naze.trees.kernels.simd import add_to, aligned, lanes_equal, lanes_up_to, load, lowest_bit, splat
from naze.trees.layout import ALL_LANES, LANES, LEAF, Program

NODE = np.dtype(
    [("child", "i4", 2), ("column", "u4"), ("rank", "i4"), ("missing_left", "u4"), ("category", "i4"), ("both", "u4")]
)
BITS = aligned((256, 8))
BITS[:] = np.arange(256)[:, None] >> np.arange(8) & 1


class Forest(NamedTuple):
    """The trees of one output. A child below zero is ``~leaf``. The lanes in a node's ``both`` go either way."""

    roots: Array
    nodes: Array
    leaves: Array
    sets: Array


class Ranks:
    """Encoded values as small integers that take the same way at every split. Missing is the largest of its type."""

    def __init__(self, programs: list[Program], width: int) -> None:
        column, threshold, category = (
            np.concatenate([np.zeros(0, int), *(program.splits[name] for program in programs)])
            for name in ("column", "threshold", "category")
        )
        self.is_category = np.bincount(column[category != NUMERIC], minlength=width) > 0
        self.thresholds = [np.unique(threshold[rows]) for rows in _by_column(column, width)]
        most = max([0, *map(len, self.thresholds), *(32 * len(program.sets) for program in programs[:1])])
        self.dtype = np.int16 if most < (1 << 15) - 2 else np.int32

    def __call__(self, encoded: Array) -> Array:
        ranks, top = np.empty(encoded.shape, self.dtype), np.iinfo(self.dtype).max
        for j, values in enumerate(encoded.T):
            values = np.ascontiguousarray(values)
            if self.is_category[j]:
                rank = np.where((values > -1) & (values < top), values, -1)
            else:
                rank = _count_below(self.thresholds[j], values)
            ranks[:, j] = np.where(np.isnan(values), top, rank)
        return ranks

    def forests(self, program: Program) -> list[tuple[int, Forest]]:
        splits, nodes = program.splits, np.zeros(len(program.splits), NODE)
        nodes["child"] = np.where(splits["child"] == LEAF, ~np.arange(2 * len(splits)).reshape(-1, 2), splits["child"])
        nodes["column"], nodes["category"] = splits["column"], splits["category"]
        nodes["missing_left"] = splits["missing_left"] * np.uint32(ALL_LANES)
        for thresholds, rows in zip(self.thresholds, _by_column(splits["column"], len(self.thresholds)), strict=True):
            nodes["rank"][rows] = np.searchsorted(thresholds, splits["threshold"][rows])
        trees, leaves = program.trees[program.trees["depth"] > 0], splits["value"].ravel()
        return [
            (output, Forest(trees["start"][trees["output"] == output], nodes, leaves, program.sets))
            for output in np.unique(trees["output"]).tolist()
        ]


def _by_column(column: Array, width: int) -> list[Array]:
    order = np.argsort(column.astype(np.min_scalar_type(width)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(column, minlength=width))[:-1]) if width else []


@kernel
def _count_below(thresholds: Array, values: Array) -> Array:
    """``np.searchsorted``, with all values taking each halving together and with no branch."""
    counts, size = np.zeros(len(values), np.uint32), len(thresholds)
    while size:
        half = (size + 1) // 2
        for i in range(len(values)):
            counts[i] += np.uint32(half) * np.uint32(at(thresholds, counts[i] + half - 1) < values[i])
        size -= half
    return counts


@step
def lanes_in_set(sets: Array, start: int, codes: Any) -> int:
    lanes = 0
    for w in range(sets[start]):
        word = sets[start + 1 + w]
        while word:
            lanes |= lanes_equal(codes, 32 * w + lowest_bit(word))
            word &= word - 1
    return lanes


@step
def reach_leaves(forest: Forest, x: Array, missing: Array, queue: Array, reached: Array) -> Any:
    """Fill ``reached``, and return its length. An entry of either list is a node or leaf, then its 32 lanes."""
    for t in range(len(forest.roots)):
        queue[t] = forest.roots[t] << 32 | ALL_LANES
    position, end, n = np.uint64(0), np.uint64(len(forest.roots)), np.uint64(0)
    while position < end:
        node, lanes = at(forest.nodes, queue[position] >> 32), queue[position] & ALL_LANES
        position += np.uint64(1)
        values = load(x, (node.column, 0), LANES)
        if node.category == NUMERIC:
            left = lanes_up_to(values, node.rank)
        else:
            left = lanes_in_set(forest.sets, node.category, values)
        left = left | missing[node.column] & node.missing_left
        left, right = lanes & (left | node.both), lanes & (~left | node.both)
        for child, taking in ((np.int64(node.child[0]), left), (np.int64(node.child[1]), right)):
            queue[end] = reached[n] = child << 32 | taking
            end += np.uint64((taking != 0) & (child >= 0))
            n += np.uint64((taking != 0) & (child < 0))
    return n


@step
def _add_leaves(leaves: Array, reached: Array, n: Any, bits: Array, out: Array, row: int) -> None:
    a = b = c = d = splat(0.0, 8)
    for i in range(n):
        entry = reached[i]
        value = at(leaves, ~(entry >> 32))
        a = a + load(bits, (entry & 255, 0), 8) * value
        b = b + load(bits, (entry >> 8 & 255, 0), 8) * value
        c = c + load(bits, (entry >> 16 & 255, 0), 8) * value
        d = d + load(bits, (entry >> 24 & 255, 0), 8) * value
    add_to(out, (row,), a)
    add_to(out, (row + 8,), b)
    add_to(out, (row + 16,), c)
    add_to(out, (row + 24,), d)


@kernel
def gather_blocks(pool: Array, owners: Array, index: Array, x: Array, missing: Array) -> None:
    """x[block, c, lane] = pool[index[row, owners[c]], c]; spare lanes repeat the last row."""
    for block in range(len(x)):
        for lane in range(LANES):
            donors = index[min(block * LANES + lane, len(index) - 1)]
            for c in range(np.uint64(len(owners))):
                x[block, c, lane] = pool[np.uint64(at(donors, owners[c])), c]
        for c in range(len(owners)):
            missing[block, c] = lanes_equal(load(x, (block, c, 0), LANES), np.iinfo(x.dtype).max)


@kernel
def predict(forest: Forest, x: Array, missing: Array, bits: Array, out: Array) -> None:
    """Add the forest's sums to ``out``, which has room for whole blocks."""
    queue, reached = np.empty(len(forest.nodes) + 1, np.int64), np.empty(len(forest.leaves) + 1, np.int64)
    for block in range(len(x)):
        n = reach_leaves(forest, x[block], missing[block], queue, reached)
        _add_leaves(forest.leaves, reached, n, bits, out, block * LANES)
