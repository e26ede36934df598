"""Symmetric trees, which are stored as one test for each level, spelled out as the other kernels need them."""

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel
from naze.trees.ensemble import NUMERIC, Nodes

TEST = np.dtype([("column", "i4"), ("threshold", "f8"), ("missing_left", "?")])


def symmetric_nodes(depths: Array, tests: Array, values: Array, weights: Array) -> Nodes:
    """Level by level. A tree's test i sets bit i of the index of its leaves' ``values``, so the last is the root's."""
    n = int(((2 << depths) - 1).sum())
    left, column = np.empty((2, n), np.int32)
    threshold, cover = np.empty((2, n))
    value, unknown = np.zeros((n, values.shape[1])), np.full(n, np.nan)
    nodes = Nodes(left, left.copy(), column, threshold, np.empty(n, bool), np.full(n, NUMERIC), cover, value, unknown)
    _fill_nodes(depths, tests, values, weights, nodes)
    return nodes


@kernel
def _fill_nodes(depths: Array, tests: Array, values: Array, weights: Array, nodes: Nodes) -> None:
    root = first_test = first_leaf = 0
    for depth in depths:
        n_splits = (1 << depth) - 1
        for leaf in range(n_splits + 1):
            at = root + n_splits + leaf
            nodes.left[at], nodes.right[at], nodes.cover[at] = -1, 0, weights[first_leaf + leaf]
            nodes.column[at], nodes.threshold[at], nodes.missing_left[at] = 0, 0.0, False
            for output in range(values.shape[1]):
                nodes.value[at, output] = values[first_leaf + leaf, output]
        for bit in range(depth):
            test, level = tests[first_test + bit], depth - 1 - bit
            for node in range((1 << level) - 1, (2 << level) - 1):
                at, left = root + node, 2 * node + 1
                nodes.left[at], nodes.right[at], nodes.column[at] = left, left + 1, test.column
                nodes.threshold[at], nodes.missing_left[at] = test.threshold, test.missing_left
                nodes.cover[at] = nodes.cover[root + left] + nodes.cover[root + left + 1]
        root, first_test, first_leaf = root + 2 * n_splits + 1, first_test + depth, first_leaf + n_splits + 1


@kernel
def find_readers(depths: Array, spans: Array, tested: Array, readers: Array, players: Array) -> int:
    """List each tree's ``players``, and give each level the set of those that it reads, by their places in the list.

    ``spans``, (trees, levels, 2), tell which part of ``tested`` a level reads. Returns the longest list's length.
    """
    most = 0
    for t in range(len(depths)):
        n = 0
        for bit in range(depths[t]):
            for player in tested[spans[t, bit, 0] : spans[t, bit, 1]]:
                place = 0
                while place < n and players[t, place] != player:
                    place += 1
                players[t, place], n = player, max(n, place + 1)
                readers[t, bit] |= 1 << min(place, 62)  # so many are refused later
        most = max(most, n)
    return most
