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
from naze.trees.kernels.simd import WIDTH, add_to, aligned, lanes_equal, lanes_up_to, load, splat, store, where
from naze.trees.layout import ALL_LANES, LANES

BLOCKS = 8
"""Take each step together, which outweighs the branches on a tree's shape."""
OWN, OTHER = range(2)  # a split's children: the explained row's, which has the later times, and the other
FIRST, LAST = range(2)

# A split on the path. Its interval runs from the cut at one level above to that at another. For each child: the split
# that some lane goes on to, or else a negative number, and then the value there.
FRAME = np.dtype(
    [
        *((name, "u8") for name in ("start", "stop", "player", "next")),
        ("child", "i4", 2),
        ("value", "f4", 2),
    ]
)
ROOT = 2
"""The level of a root. The cuts of the two above are before and after all times."""


class Path(NamedTuple):
    """By level. A lane that never gets there has an empty interval."""

    frames: Array
    cuts: Array  # (levels, blocks, lanes)
    ends: Array  # (levels, children, blocks, first and last, lanes): the leaves at either end of a child's interval

    @classmethod
    def of_depth(cls, depth: int) -> "Path":
        n = ROOT + depth
        return cls(
            np.zeros(n, FRAME), aligned((n, BLOCKS, LANES), np.int16), aligned((n, 2, BLOCKS, 2, LANES), np.float32)
        )


def centred(forest: Forest, starts: Array) -> Forest:
    """With its leaves in 32 bits. Only their differences within a tree count.

    ``starts`` are the roots of all trees among the forest's nodes, those of other outputs too.
    """
    counts = np.diff(starts, append=len(forest.nodes))
    means = np.add.reduceat(forest.leaves * (forest.nodes["child"].ravel() < 0), 2 * starts) / (counts + 1)
    return forest._replace(leaves=(forest.leaves - means.repeat(2 * counts)).astype(np.float32))


@step
def _at_most(test: Any, values: Any) -> Any:
    """Adding one takes a missing value, the largest of its type, round to the smallest."""
    _, rank, missing_left = test
    return lanes_up_to(values + missing_left, rank + missing_left)


@step
def _in_set(test: Any, values: Any) -> Any:
    sets, start, missing_left = test
    return lanes_in_set(sets, start, values) | lanes_up_to(values + 1, -2) & -missing_left


@step
def _cut(going_left: Any, test: Any, column: Any, rows: Any, times: Array, path: Path, level: Any) -> Any:
    """Find where the lanes pass from the other child to the own. Returns the own side, and whether each is empty."""
    (own, others), frame, cuts = rows, path.frames[level], path.cuts
    side, player, earlier, later = 1 - going_left(test, load(own, (column,), 1)), frame.player, frame.start, frame.stop
    in_own = in_other = splat(np.int16(0), LANES)
    for block in range(len(times)):
        time = load(times, (block, player, 0), LANES)
        time = where(going_left(test, load(others, (block, column, 0), LANES)), 0, time) ^ time & -side
        start, stop = load(cuts, (earlier, block, 0), LANES), load(cuts, (later, block, 0), LANES)
        cut = where(lanes_up_to(time, start), start, time)
        cut = where(lanes_up_to(cut, stop), cut, stop)
        store(cuts, (level, block, 0), cut)
        in_own, in_other = in_own | cut ^ stop, in_other | cut ^ start
    return side, lanes_equal(in_own, 0) == ALL_LANES, lanes_equal(in_other, 0) == ALL_LANES


@step
def _enter(forest: Forest, number: int, rows: Any, players: Array, times: Array, path: Path, level: Any) -> None:
    node, frame = at(forest.nodes, number), path.frames[level]
    frame.player, frame.next, missing_left = at(players, node.column), OWN, np.int64(node.missing_left & 1)
    if node.category == NUMERIC:
        found = _cut(_at_most, (forest.sets, node.rank, missing_left), node.column, rows, times, path, level)
    else:
        found = _cut(_in_set, (forest.sets, node.category, missing_left), node.column, rows, times, path, level)
    for child, is_empty in enumerate(found[1:]):
        side = found[0] ^ child
        frame.child[child], frame.value[child] = at(node.child, side) | -is_empty, at(forest.leaves, 2 * number + side)


@step
def _ends_under(is_walked: bool, value: float, ends: Array, block: int, lane: int) -> Any:
    if is_walked:
        return load(ends, (block, FIRST, lane), WIDTH), load(ends, (block, LAST, lane), WIDTH)
    return splat(value, WIDTH), splat(value, WIDTH)


@step
def _leave(path: Path, level: Any, steps: Array) -> None:
    """Credit the jump between a split's children, and hand its own ends to its parent."""
    frame, cuts, above = path.frames[level], path.cuts, level - np.uint64(1)
    own = frame.child[OWN] >= 0, frame.value[OWN], path.ends[level, OWN]
    other = frame.child[OTHER] >= 0, frame.value[OTHER], path.ends[level, OTHER]
    result, player = path.ends[above, path.frames[above].next - np.uint64(1)], frame.player
    starts, stops = cuts[frame.start], cuts[frame.stop]
    for block in range(len(steps)):
        for lane in range(0, LANES, WIDTH):
            cut = load(cuts, (level, block, lane), WIDTH)
            no_other = lanes_equal(cut, load(starts, (block, lane), WIDTH))
            no_own = lanes_equal(cut, load(stops, (block, lane), WIDTH))
            own_first, own_last = _ends_under(own[0], own[1], own[2], block, lane)
            other_first, other_last = _ends_under(other[0], other[1], other[2], block, lane)
            store(result, (block, FIRST, lane), where(no_other, own_first, other_first))
            store(result, (block, LAST, lane), where(no_own, other_last, own_last))
            before = where(no_other, own_first, other_last)
            add_to(steps, (block, player, lane), where(no_own, before, own_first) - before)


@kernel
def spread_rows(pool: Array, rows: Array, x: Array) -> None:
    """Blocks in which each of ``rows`` of the pool fills two lanes."""
    for block in range(len(x)):
        for lane in range(0, LANES, 2):
            row = np.uint64(rows[(block * LANES + lane) // 2])
            for c in range(np.uint64(pool.shape[1])):
                x[block, c, lane] = x[block, c, lane + 1] = pool[row, c]


@kernel
def add_steps(
    forest: Forest, own: Array, others: Array, players: Array, times: Array, path: Path, steps: Array
) -> None:
    """Add to ``steps``, which like ``times`` is (blocks, players, lanes). Times count from 1.

    ``forest`` is `centred`, ``own`` is the explained row, and ``others`` are the references from `spread_rows`.
    """
    frames, one = path.frames, np.uint64(1)
    path.cuts[1] = times.shape[1] + 1
    frames[ROOT - 1].next, frames[ROOT].start, frames[ROOT].stop = 1, 0, 1
    for first in range(0, len(times), BLOCKS):
        some = slice(first, first + BLOCKS)
        rows, their_times, their_steps = (own, others[some]), times[some], steps[some]
        for number in forest.roots:
            level = np.uint64(ROOT)
            while level >= ROOT:
                if number >= 0:
                    _enter(forest, number, rows, players, their_times, path, level)
                frame = frames[level]
                child = np.uint64(OTHER) if frame.next == OWN and frame.child[OWN] < 0 else frame.next
                number = frame.child[child] if child <= OTHER else -1
                if number < 0:
                    _leave(path, level, their_steps)
                    level -= one
                else:
                    frame.next, below = child + one, frames[level + one]
                    below.start, below.stop = (level, frame.stop) if child == OWN else (frame.start, level)
                    level += one
