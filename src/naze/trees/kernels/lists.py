"""Tree SHAP against background rows for a few rows, with no histograms to prepare.

The background goes down a tree as a list, each row with its mask as in `mask`. A row leaves the list once it has failed
a player that the explained row has failed too. In a deep tree, that soon empties most branches.
"""

from typing import Any

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel, step
from naze.trees.kernels.mask import MAX_SLOTS, SLOT_LANES, add_leaf, shapley_weights
from naze.trees.layout import LANES, LEAF, Program, side_taken


class ListWalk:
    """Some trees, and some background rows of the given weight each."""

    nbytes = 0

    def __init__(self, program: Program, background: Array, n_background: int, weight: float) -> None:
        self.program, self.background, self.n_background, self.weight = program, background, n_background, weight

    def add(self, x: Array, n_rows: int, phi: Array, stride: int, stop: Array) -> None:
        trees, n = self.program.trees, self.n_background
        n_slots = int(trees["n_slots"].max())
        rows, masks = np.zeros((2, 2 * trees["depth"].max() + 2, n + LANES), np.uint32)
        rows[0, :n] = np.arange(n)
        sums = np.zeros((1, n_slots if stride else 1, -(-n_slots // SLOT_LANES) * SLOT_LANES))
        room = rows, masks, np.full(n, self.weight), sums
        _walk(self.program, x, n_rows, self.background, shapley_weights(MAX_SLOTS), phi, stride, room, stop)


@step
def _part(split: Any, sets: Array, values: Array, source: int, n: int, failed: Array, lists: Any) -> tuple[int, int]:
    """Make a split's two lists from the n rows of list ``source``, and count them."""
    rows, masks = lists
    to, bit = 2 * split.level, np.uint64(1) << np.uint64(split.slot)
    from_rows, from_masks = rows[source], masks[source]
    left_failed, right_failed = np.uint64(failed[to]), np.uint64(failed[to + 1])
    left_rows, left_masks, right_rows, right_masks = rows[to], masks[to], rows[to + 1], masks[to + 1]
    n_left = n_right = np.uint64(0)
    for i in range(np.uint64(n)):
        row, mask = from_rows[i], from_masks[i]
        parting = side_taken(split, sets, values[row]) * bit
        left, right = mask | parting, mask | parting ^ bit
        left_rows[n_left], left_masks[n_left], right_rows[n_right], right_masks[n_right] = row, left, row, right
        n_left += np.uint64(left & left_failed == 0)
        n_right += np.uint64(right & right_failed == 0)
    return int(n_left), int(n_right)


@step
def _hand_over(sums: Array, value: float, owners: Array, phi: Array, stride: int) -> None:
    """A leaf's ``sums`` by slot to their ``owners``; ``phi`` is one row's."""
    for slot, player in enumerate(owners):
        phi[player * (stride + 1)] += value * sums[0, slot]
        for other in range(slot if stride else 0):
            phi[player * stride + owners[other]] += value * sums[slot, other] / 2
    sums[:] = 0


@kernel
def _walk(
    program: Program, x: Array, n: int, background: Array, w: Array, phi: Array, stride: int, room: Any, stop: Array
) -> None:
    """The lists on a split's edges have the numbers 2 level and 2 level + 1. List 0 is the whole background."""
    rows, masks, weights, sums = room
    counts, waiting, ends = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64), np.zeros(2, np.int64)
    failed, owners = np.zeros(len(rows), np.int64), np.zeros((len(rows) // 2, MAX_SLOTS), np.int64)
    counts[0] = len(weights)
    for tree in program.trees:
        for row in range(n):
            waiting[0], n_waiting = tree.start, 1
            while n_waiting and not stop[0]:
                n_waiting -= 1
                split = at(program.splits, waiting[n_waiting])
                level, source = split.level, 2 * split.level - 2 + split.side
                for slot in range(split.n_slots):
                    owners[level, slot] = split.player if slot == split.slot else owners[level - 1, slot]
                taken = np.int64(side_taken(split, program.sets, x[split.column, row]))
                for side in range(2):
                    failed[2 * level + side] = failed[source] | (taken ^ side) << split.slot
                values = background[split.column]
                found = _part(split, program.sets, values, source, counts[source], failed, (rows, masks))
                for side in range(1, -1, -1):
                    to = 2 * level + side
                    counts[to] = ends[1] = found[side]
                    if found[side] and split.child[side] != LEAF:
                        waiting[n_waiting], n_waiting = split.child[side], n_waiting + 1
                    elif found[side]:
                        add_leaf((ends, masks[to], weights), 0, failed[to], w, split.n_slots, sums, 0)
                        mine = phi[tree.output, :, row]
                        _hand_over(sums[0], split.value[side], owners[level, : split.n_slots], mine, stride)
