"""Rows in the order of a tree's leaves, so that neighbours share most of their path."""

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel, step
from naze.trees.ensemble import NUMERIC
from naze.trees.layout import LEAF, Program, goes_left


@step
def _partition(program: Program, i: int, x: Array, order: Array, spare: Array) -> int:
    """Put the rows that go left at split i first, keeping their order, and return how many they are."""
    split = program.splits[i]
    values, threshold, missing_left = x[split.column], split.threshold, split.missing_left
    n_left = n_right = np.uint64(0)
    for row in order:
        value = at(values, row)
        if split.category == NUMERIC:  # with no branch on the value
            is_left = (value <= threshold) | (missing_left & (value != value))
        else:
            is_left = goes_left(split, program.sets, value)
        order[n_left] = spare[n_right] = row
        n_left += np.uint64(is_left)
        n_right += np.uint64(not is_left)
    for j in range(n_right):
        order[n_left + np.uint64(j)] = spare[j]
    return int(n_left)


@kernel
def order_by_leaf(program: Program, x: Array, order: Array, outputs: Array) -> None:
    """Sort ``order``, rows of x (columns, rows), by the leaves of the program's one tree, from left to right.

    ``outputs`` gets the value of the leaf at each place.
    """
    start, stop = program.trees[0].start, program.trees[0].stop
    first, last = np.zeros(stop - start, np.int64), np.full(stop - start, len(order))  # each split's rows
    spare = np.empty_like(order)
    for i in range(start, stop):
        low, high = first[i - start], last[i - start]
        middle = low + _partition(program, i, x, order[low:high], spare)
        split = program.splits[i]
        for side, begin, end in ((0, low, middle), (1, middle, high)):
            if split.child[side] == LEAF:
                for place in range(begin, end):
                    outputs[np.uint64(place)] = split.value[side]
            else:
                first[split.child[side] - start], last[split.child[side] - start] = begin, end
