"""What each player adds to a forest's sum as the players join one by one, for a block of such chains at a time.

A chain starts at a reference row, and each player takes the explained row's value at its own time. The times at which
a chain is in a node form one interval. Where the two rows part at a split, the player's time may cut that interval.
The chain then jumps from the last leaf under one child to the first under the other, and the jump is that player's.
So one way down the trees and one way up give all steps of a chain, however many players there are.
"""

from typing import Any, NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel, step
from naze.trees.ensemble import NUMERIC
from naze.trees.kernels.predict import Forest, lanes_in_set
from naze.trees.kernels.simd import add_to, aligned, lanes_equal, lanes_up_to, load, splat, store, where
from naze.trees.layout import ALL_LANES, LANES

VISIT = np.dtype(
    [
        ("node", "i4"),
        ("live", "u4"),
        ("own", "u4"),
        ("other", "u4"),
        ("place", "u4", 2),
        ("child", "i4", 2),
        ("player", "u8"),
    ]
)
"""A node, the lanes that reach it and each of its children, and where those stand in the queue."""
GROUP_NODES = 128
"""Small trees are walked together, up to about this many splits, so that the queue stays in the first cache."""


class Queue(NamedTuple):
    """For each node visited and each lane: the interval of times there, and the leaf at either end of it."""

    visits: Array
    times: Array
    leaves: Array

    @classmethod
    def of_size(cls, size: int) -> "Queue":
        return cls(np.zeros(size, VISIT), aligned((size, 2, LANES), np.int16), aligned((size, 2, LANES), np.float32))


class ChainForest(NamedTuple):
    """A forest with its leaves in 32 bits. Only their differences within a tree count, so they are centred."""

    forest: Forest
    groups: Array  # where each group of trees starts among the roots
    room: int  # the queue that a group needs

    @classmethod
    def of(cls, forest: Forest, starts: Array) -> "ChainForest":
        """``starts`` are the roots of all trees among the forest's nodes, those of other outputs too."""
        counts = np.diff(starts, append=len(forest.nodes))
        is_leaf, leaves = forest.nodes["child"].ravel() < 0, forest.leaves
        means = np.add.reduceat(leaves * is_leaf, 2 * starts) / (counts + 1)
        centred = (leaves - means.repeat(2 * counts)).astype(np.float32)
        sizes = counts[np.searchsorted(starts, forest.roots)]
        groups = np.r_[np.unique((np.cumsum(sizes) - sizes) // GROUP_NODES, return_index=True)[1], len(sizes)]
        return cls(forest._replace(leaves=centred), groups, int(np.add.reduceat(sizes, groups[:-1]).max()) + 2)


@step
def _going_left(forest: Forest, node: Any, x: Array, missing: Array) -> Any:
    values = load(x, (node.column, 0), LANES)
    if node.category == NUMERIC:
        left = lanes_up_to(values, node.rank)
    else:
        left = lanes_in_set(forest.sets, node.category, values)
    return left | at(missing, node.column) & node.missing_left


@step
def _down(forest: Forest, own: Any, others: Any, players: Array, times: Array, queue: Queue, end: Any) -> Any:
    """Follow the ``end`` roots in the queue to their leaves. Returns the queue's length."""
    position = np.uint64(0)
    while position < end:
        visit = queue.visits[position]
        node = at(forest.nodes, visit.node)
        own_left = _going_left(forest, node, own[0], own[1])
        parting = own_left ^ _going_left(forest, node, others[0], others[1])
        visit.player = at(players, node.column)
        time = load(times, (visit.player, 0), LANES)
        start, stop = load(queue.times, (position, 0, 0), LANES), load(queue.times, (position, 1, 0), LANES)
        with_own = visit.live & ~(parting & lanes_up_to(stop, time))
        with_other = visit.live & parting & ~lanes_up_to(time, start)
        cut = with_own & with_other
        visit.own, visit.other = with_own, with_other
        side = np.uint64(own_left == 0)
        own_child, other_child = node.child[side], node.child[side ^ np.uint64(1)]
        visit.child[0], visit.child[1] = own_child, other_child

        visit.place[0] = end
        queue.visits[end].node, queue.visits[end].live = own_child, with_own
        store(queue.times, (end, 0, 0), where(cut, time, start))
        store(queue.times, (end, 1, 0), stop)
        end += np.uint64((with_own != 0) & (own_child >= 0))

        visit.place[1] = end
        queue.visits[end].node, queue.visits[end].live = other_child, with_other
        store(queue.times, (end, 0, 0), start)
        store(queue.times, (end, 1, 0), where(cut, time, stop))
        end += np.uint64((with_other != 0) & (other_child >= 0))
        position += np.uint64(1)
    return end


@step
def _ends_under(forest: Forest, visit: Any, which: int, queue: Queue) -> Any:
    """The first and the last leaf of each lane under one child."""
    is_leaf = np.int64(visit.child[which]) >> 63
    value = at(forest.leaves, ~np.int64(visit.child[which]) & is_leaf)
    first = where(is_leaf, value, load(queue.leaves, (visit.place[which], 0, 0), LANES))
    return first, where(is_leaf, value, load(queue.leaves, (visit.place[which], 1, 0), LANES))


@step
def _up(forest: Forest, queue: Queue, position: Any, steps: Array) -> None:
    while position:
        position -= np.uint64(1)
        visit = queue.visits[position]
        own_first, own_last = _ends_under(forest, visit, 0, queue)
        other_first, other_last = _ends_under(forest, visit, 1, queue)
        store(queue.leaves, (position, 0, 0), where(visit.other, other_first, own_first))
        store(queue.leaves, (position, 1, 0), where(visit.own, own_last, other_last))
        add_to(steps, (visit.player, 0), where(visit.own & visit.other, own_first - other_last, 0.0))


@kernel
def spread_rows(pool: Array, rows: Array, x: Array, missing: Array) -> None:
    """Blocks in which each of ``rows`` of the pool fills two lanes."""
    for block in range(len(x)):
        for lane in range(0, LANES, 2):
            row = np.uint64(rows[(block * LANES + lane) // 2])
            for c in range(np.uint64(pool.shape[1])):
                x[block, c, lane] = x[block, c, lane + 1] = pool[row, c]
        for c in range(x.shape[1]):
            missing[block, c] = lanes_equal(load(x, (block, c, 0), LANES), np.iinfo(x.dtype).max)


@kernel
def add_steps(
    trees: ChainForest, own: Any, others: Any, players: Array, times: Array, queue: Queue, steps: Array
) -> None:
    """Add to ``steps``, which like ``times`` is (blocks, players, lanes). Times count from 1.

    ``own`` and ``others`` are from `spread_rows`: one block of the explained row, and the blocks of the references.
    """
    forest, groups = trees.forest, trees.groups
    row = own[0][0], own[1][0]
    for block in range(len(times)):
        references, block_times, block_steps = (others[0][block], others[1][block]), times[block], steps[block]
        for group in range(len(groups) - 1):
            n_roots = groups[group + 1] - groups[group]
            for t in range(n_roots):
                queue.visits[t].node, queue.visits[t].live = forest.roots[groups[group] + t], ALL_LANES
                store(queue.times, (t, 0, 0), splat(np.int16(0), LANES))
                store(queue.times, (t, 1, 0), splat(np.int16(times.shape[1] + 1), LANES))
            end = _down(forest, row, references, players, block_times, queue, np.uint64(n_roots))
            _up(forest, queue, end, block_steps)
