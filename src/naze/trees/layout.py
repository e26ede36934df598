"""Trees laid out for the SHAP kernels: one output each, splits only, in depth-first order."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel, step
from naze.runtime.threads import parallel
from naze.trees.ensemble import NUMERIC, Nodes, TreeEnsemble
from naze.trees.kernels.simd import lanes_at_most, lanes_at_most_or_nan, load

LANES = 32
"""Rows that take each step together."""
ALL_LANES = (1 << LANES) - 1
FEW_ROWS = 3
"""Up to this many rows are walked one by one, as a block would be nearly empty."""
LEAF = -1
PART_NODES = 1 << 13  # enough to outweigh a call

SPLIT = np.dtype(
    [
        ("threshold", "f8"),
        ("value", "f8", 2),  # of the left and the right child, where that is a leaf; else 0
        ("share", "f8", 2),  # of the cover that goes to each child
        ("z", "f8"),  # the product of the shares that the path takes from the splits above on the same player
        ("category", "i8"),
        ("child", "i4", 2),  # a split of the program, or LEAF
        ("column", "i4"),
        ("player", "i4"),
        ("level", "i4"),  # 1 at the root
        ("earlier", "i4"),  # the level of the last split above on the same player, or 0
        ("slot", "i4"),  # the player's place among the distinct players of the path
        ("n_slots", "i4"),  # how many of those there are, down to here
        ("edge", "u4"),  # into it. A tree's split k, counted from 1, has the edges 2k and 2k + 1 to its children
        ("earlier_edge", "u4"),  # that the path takes from the last split above on the same player, or 0
        ("side", "i1"),  # which child of its parent this is
        ("missing_left", "?"),
    ],
    align=True,
)
TREE = np.dtype([("start", "i8"), ("stop", "i8"), ("output", "i8"), ("depth", "i8"), ("n_slots", "i8"), ("mean", "f8")])


class Program(NamedTuple):
    trees: Array
    splits: Array
    sets: Array


class Walk(Protocol):
    """A program, with whatever a kernel has prepared for it."""

    program: Program
    nbytes: int

    def add(self, x: Array, n_rows: int, phi: Array, stride: int, stop: Array) -> None:
        """Add the values of the first ``n_rows`` of x, (columns, rows), to ``phi``, (outputs, players, rows).

        For pairs, ``stride`` is the number of players and ``phi`` has their square: its diagonal takes the
        values, and each pair is split between its two places. Otherwise ``stride`` is 0. Ends early once ``stop[0]``.
        """


@step
def goes_left(split: Any, sets: Array, value: float) -> bool:
    if np.isnan(value):
        return bool(split.missing_left)
    if split.category == NUMERIC:
        return bool(value <= split.threshold)
    if not -1 < value < 32 * sets[split.category]:
        return False
    code = int(value)
    return bool(sets[split.category + 1 + (code >> 5)] >> (code & 31) & 1)


@step
def side_taken(split: Any, sets: Array, value: float) -> Any:
    """0 if `goes_left`, else 1, with no branch on a number."""
    if split.category != NUMERIC:
        return np.uint64(not goes_left(split, sets, value))
    return np.uint64(not (value <= split.threshold) | (np.isnan(value) & split.missing_left))


@step
def lanes_going_left(split: Any, sets: Array, x: Array, row: int) -> int:
    """`goes_left` for the block of rows that starts at ``row``; x is (columns, rows)."""
    lanes: int = 0
    if split.category == NUMERIC:
        values = load(x, (split.column, row), LANES)
        if split.missing_left:
            lanes = lanes_at_most_or_nan(values, split.threshold)
        else:
            lanes = lanes_at_most(values, split.threshold)
    else:
        for lane in range(LANES):
            lanes |= int(goes_left(split, sets, x[split.column, row + lane])) << lane
    return lanes


@step
def _mark_constant(nodes: Nodes, root: int, column: int, order: Array, constant: Array) -> int:
    """Give each subtree its value if all of its leaves agree, and NaN otherwise. Returns how many get NaN."""
    order[0], n = 0, 1
    for i in range(len(order)):
        if i == n:
            break
        if nodes.left[root + order[i]] >= 0:
            order[n], order[n + 1] = nodes.left[root + order[i]], nodes.right[root + order[i]]
            n += 2
    varying = 0
    for i in range(n - 1, -1, -1):
        node = order[i]
        left, right = nodes.left[root + node], nodes.right[root + node]
        if left < 0:
            constant[node] = nodes.value[root + node, column]
        elif constant[left] == constant[right]:
            constant[node] = constant[left]
        else:
            constant[node] = np.nan
            varying += 1
    return varying


@step
def _place_on_path(splits: Array, i: int, path: Array) -> None:
    """Link split i to the last split above it on the same player, and give that player a slot."""
    split = splits[i]
    path[split.level] = i
    split.earlier, split.earlier_edge, split.z = 0, 0, 1.0
    split.slot = splits[path[split.level - 1]].n_slots if split.level > 1 else 0
    split.n_slots = split.slot + 1
    for level in range(split.level - 1, 0, -1):
        above, below = splits[path[level]], splits[path[level + 1]]
        if above.player == split.player:
            split.earlier, split.n_slots, split.slot = level, split.slot, above.slot
            split.earlier_edge, split.z = below.edge, above.z * above.share[below.side]
            break


@kernel
def lay_out(
    nodes: Nodes, roots: Array, columns: Array, players: Array, trees: Array, splits: Array, work: Array
) -> int:
    """Fill ``trees`` and ``splits`` from the trees at ``roots``, each with one column of the leaf values.

    A subtree whose leaves agree becomes a leaf, which changes no Shapley value. That makes one class of a
    forest with many classes a small tree. ``work`` is float64, (2, nodes of the largest tree).
    """
    size = work.shape[1]
    constant, reach = work[0], work[1]
    order, path, stack = np.empty(size, np.int64), np.empty(size + 1, np.int64), np.empty((size, 3), np.int64)
    n = 0
    for t in range(len(roots)):
        root, tree = roots[t], trees[t]
        pending = 1 if _mark_constant(nodes, root, columns[t], order, constant) else 0
        tree.start, tree.depth, tree.n_slots, tree.mean = n, 0, 0, 0.0 if pending else constant[0]
        stack[0, 0], stack[0, 1], stack[0, 2], reach[0] = 0, -1, 0, 1.0
        while pending:
            pending -= 1
            node, parent, side = stack[pending, 0], stack[pending, 1], stack[pending, 2]
            split, at = splits[n], root + node
            split.threshold, split.missing_left = nodes.threshold[at], nodes.missing_left[at]
            split.column, split.category = nodes.column[at], nodes.category[at]
            split.player, split.side, split.level = players[split.column], side, 1
            split.edge = 0 if parent < 0 else 2 * (parent - tree.start + 1) + side
            if parent >= 0:
                splits[parent].child[side], split.level = n, splits[parent].level + 1
            _place_on_path(splits, n, path)
            tree.depth, tree.n_slots = max(tree.depth, split.level), max(tree.n_slots, split.n_slots)
            children = (nodes.left[at], nodes.right[at])
            cover = nodes.cover[root + children[0]] + nodes.cover[root + children[1]]
            for side in range(1, -1, -1):
                child = children[side]
                # Where no training row came, neither branch is likelier.
                split.share[side] = nodes.cover[root + child] / cover if cover > 0 else 0.5
                split.child[side], split.value[side] = LEAF, 0.0
                reach[child] = reach[node] * split.share[side]
                if np.isnan(constant[child]):
                    stack[pending, 0], stack[pending, 1], stack[pending, 2] = child, n, side
                    pending += 1
                else:
                    split.value[side] = constant[child]
                    tree.mean += reach[child] * constant[child]
            n += 1
        tree.stop = n
    return n


def programs(
    ensemble: TreeEnsemble, players: Array, outputs: Array, threads: int, whole: bool = False, apart: bool = False
) -> list[Program]:
    """Each tree once for each wanted output that it feeds, in programs of similar size.

    They are small enough to share among threads, or, if ``whole``, as large as the cache allows, or, if
    ``apart``, of one tree each.
    """
    place = np.full(len(ensemble.intercept), -1)
    place[outputs] = np.arange(len(outputs))
    feeds = place[ensemble.output[:, None] + np.arange(ensemble.nodes.value.shape[1])]
    tree, column = np.ascontiguousarray(np.nonzero(feeds >= 0))
    sizes = np.diff(ensemble.starts)[tree]
    limit = max(min(PART_NODES * np.bincount(tree, minlength=1).max(), sizes.sum() // (2 * threads)), 1)
    if whole or apart:
        limit = 8 * PART_NODES if whole else 1
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // limit)) + 1

    def program(units: Array) -> Program:
        trees, splits = np.zeros(len(units), TREE), np.empty(sizes[units].sum() // 2, SPLIT)
        trees["output"] = feeds[tree[units], column[units]]
        work = np.empty((2, sizes[units].max()))
        n = lay_out(ensemble.nodes, ensemble.starts[tree[units]], column[units], players, trees, splits, work)
        return Program(trees, splits if n == len(splits) else splits[:n].copy(), ensemble.sets)

    return list(parallel(program, np.split(np.arange(len(tree)), cuts), threads)) if len(tree) else []
