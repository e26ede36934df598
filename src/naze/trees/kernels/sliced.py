"""The raw outputs of small trees, for 256 rows at a time and at a cost that does not depend on the rows.

A set of rows is one register: bit b of byte i is lane i of block b. Each distinct test is made once, so a split costs
two logical operations for all the rows. The sets that reach the leaves are then turned into each row's leaf number.
"""

from typing import Any, NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel, step
from naze.trees.ensemble import NUMERIC
from naze.trees.kernels.predict import Forest, lanes_in_set
from naze.trees.kernels.simd import aligned, lanes_equal, lanes_up_to, load, splat, store, where
from naze.trees.layout import LANES

BLOCKS = 8
MOST_LEAVES = 256
TEST_COST, MOST_COST = 4, 600
"""In splits: of a distinct test; and of a tree, beyond which following only the branches taken is quicker."""
TOGETHER = 4
"""Trees whose leaves are added in one pass over the rows."""
EVERY_ROW, NO_ROW, FIRST_EDGE = range(3)


class SlicedForest(NamedTuple):
    """A tree's split i has the edges ``FIRST_EDGE + 2 i`` and the next. Its leaves are padded to a multiple of 8."""

    tests: Array  # a node for each distinct test
    sets: Array
    split_starts: Array  # (trees + 1,)
    splits: Array  # (splits, 2): the test, and the edge that leads to it
    leaf_starts: Array  # (trees + 1,)
    leaf_edges: Array
    values: Array

    @classmethod
    def of(cls, forest: Forest, sizes: Array) -> "SlicedForest | None":
        """``sizes`` are the splits of each tree. None if the trees are too large to gain by it."""
        if sizes.max() >= MOST_LEAVES:
            return None
        tree = np.arange(len(sizes)).repeat(sizes)
        place = np.arange(len(tree)) - (np.cumsum(sizes) - sizes)[tree]
        own = forest.roots[tree] + place
        nodes = forest.nodes.take(own)
        question = np.where(nodes["category"] == NUMERIC, nodes["rank"], ~nodes["category"]).view(np.uint32)
        keys = (2 * nodes["column"].astype(np.int64) + (nodes["missing_left"] > 0)) << 32 | question
        distinct, test = np.unique(keys, return_inverse=True)
        if len(nodes) + TEST_COST * len(distinct) > MOST_COST * len(sizes):
            return None
        example = np.empty(len(distinct), np.int64)
        example[test] = np.arange(len(test))

        child, edge = nodes["child"].ravel(), (FIRST_EDGE + 2 * place[:, None] + np.arange(2)).ravel()
        inner, outer = np.flatnonzero(child >= 0), np.flatnonzero(child < 0)
        into = np.full(len(forest.nodes), EVERY_ROW)
        into[child[inner]] = edge[inner]

        padded = np.pad(sizes, (0, -len(sizes) % TOGETHER))
        split_starts, leaf_starts = (np.r_[0, np.cumsum(each)] for each in (padded, padded // 8 * 8 + 8))
        gaps = (leaf_starts - split_starts - np.arange(len(leaf_starts)))[: len(sizes)]
        leaf = np.arange(len(outer)) + gaps.repeat(sizes + 1)
        leaf_edges, values = np.full(leaf_starts[-1], NO_ROW, np.uint16), np.zeros(leaf_starts[-1])
        leaf_edges[leaf], values[leaf] = edge[outer], forest.leaves[~child[outer]]
        splits = np.stack([test, into[own]], 1).astype(np.uint32)
        return cls(nodes.take(example), forest.sets, split_starts, splits, leaf_starts, leaf_edges, values)

    def add(self, x: Array, out: Array) -> None:
        """Add the sums for the blocks ``x`` of `gather_blocks` to ``out``, which has room for whole blocks."""
        heights = len(self.tests), x.shape[1], FIRST_EDGE + 2 * MOST_LEAVES, TOGETHER * BLOCKS
        left, missing, edges, numbers = np.split(aligned((sum(heights), LANES), np.uint8), np.cumsum(heights[:-1]))
        _predict(self, x, left, missing, edges, numbers, out)


@step
def _bit(lanes: int, bit: int) -> Any:
    return where(lanes, splat(np.uint8(1 << bit), LANES), 0)


@step
def _make_tests(forest: SlicedForest, x: Array, missing: Array, left: Array) -> None:
    """The rows of up to `BLOCKS` blocks that go left at each test."""
    for column in range(x.shape[1]):
        rows = _bit(0, 0)
        for block in range(len(x)):
            rows = rows | _bit(lanes_equal(load(x, (block, column, 0), LANES), np.iinfo(x.dtype).max), block)
        store(missing, (column, 0), rows)
    for i in range(len(forest.tests)):
        node = forest.tests[i]
        rows = load(missing, (node.column, 0), LANES) & node.missing_left
        if node.category == NUMERIC:
            for block in range(BLOCKS):
                values = load(x, (min(block, len(x) - 1), node.column, 0), LANES)
                rows = rows | _bit(lanes_up_to(values, node.rank), block)
        else:
            for block in range(len(x)):
                values = load(x, (block, node.column, 0), LANES)
                rows = rows | _bit(lanes_in_set(forest.sets, node.category, values), block)
        store(left, (i, 0), rows)


@step
def _reach_edges(forest: SlicedForest, tree: int, left: Array, edges: Array) -> None:
    edge = FIRST_EDGE
    for i in range(np.uint64(forest.split_starts[tree]), np.uint64(forest.split_starts[tree + 1])):
        rows = load(edges, (forest.splits[i, 1], 0), LANES)
        going_left = rows & load(left, (forest.splits[i, 0], 0), LANES)
        store(edges, (edge, 0), going_left)
        store(edges, (edge + 1, 0), rows ^ going_left)
        edge += 2


@step
def _at_leaf(forest: SlicedForest, edges: Array, leaf: int) -> Any:
    return load(edges, (at(forest.leaf_edges, leaf), 0), LANES)


@step
def _digit(rows: Any, block: int, digit: int) -> Any:
    return _bit(lanes_equal(rows & 1 << block, 1 << block), digit)


@step
def _number_leaves(forest: SlicedForest, tree: int, edges: Array, numbers: Array, first: int) -> None:
    """Each row's leaf, into ``numbers`` from block ``first`` on. ``d0`` to ``d7`` are the rows with that digit set."""
    d0 = d1 = d2 = d3 = d4 = d5 = d6 = d7 = _bit(0, 0)
    start = forest.leaf_starts[tree]
    for eight in range((forest.leaf_starts[tree + 1] - start) >> 3):
        i = start + 8 * eight
        r1, r3 = _at_leaf(forest, edges, i + 1), _at_leaf(forest, edges, i + 3)
        r5, r7 = _at_leaf(forest, edges, i + 5), _at_leaf(forest, edges, i + 7)
        r23, r67 = _at_leaf(forest, edges, i + 2) | r3, _at_leaf(forest, edges, i + 6) | r7
        upper = _at_leaf(forest, edges, i + 4) | r5 | r67
        rows = _at_leaf(forest, edges, i) | r1 | r23 | upper
        d0, d1, d2 = d0 | r1 | r3 | r5 | r7, d1 | r23 | r67, d2 | upper
        d3, d4, d5 = d3 | rows & -(eight & 1), d4 | rows & -(eight >> 1 & 1), d5 | rows & -(eight >> 2 & 1)
        if eight >= 8:
            d6, d7 = d6 | rows & -(eight >> 3 & 1), d7 | rows & -(eight >> 4 & 1)
    for b in range(BLOCKS):
        low = _digit(d0, b, 0) | _digit(d1, b, 1) | _digit(d2, b, 2) | _digit(d3, b, 3)
        store(numbers, (first + b, 0), low | _digit(d4, b, 4) | _digit(d5, b, 5) | _digit(d6, b, 6) | _digit(d7, b, 7))


@step
def _add_leaves(forest: SlicedForest, tree: int, numbers: Array, out: Array) -> None:
    values, starts, size = forest.values, forest.leaf_starts, BLOCKS * LANES
    a, b = values[starts[tree] :], values[starts[tree + 1] :]
    c, d = values[starts[tree + 2] :], values[starts[tree + 3] :]
    for row in range(len(out)):
        first = a[at(numbers, row)] + b[at(numbers, size + row)]
        out[row] += first + (c[at(numbers, 2 * size + row)] + d[at(numbers, 3 * size + row)])


@kernel
def _predict(
    forest: SlicedForest, x: Array, left: Array, missing: Array, edges: Array, numbers: Array, out: Array
) -> None:
    edges[EVERY_ROW], by_row = 255, numbers.reshape(-1)
    for block in range(0, len(x), BLOCKS):
        _make_tests(forest, x[block : block + BLOCKS], missing, left)
        sums = out[block * LANES : (block + BLOCKS) * LANES]
        for tree in range(0, len(forest.split_starts) - 1, TOGETHER):
            for t in range(TOGETHER):
                _reach_edges(forest, tree + t, left, edges)
                _number_leaves(forest, tree + t, edges, numbers, t * BLOCKS)
            _add_leaves(forest, tree, by_row, sums)
