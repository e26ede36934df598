"""Symmetric trees whose splits may test several players at once, and their Tree SHAP by training cover.

Such a tree reads few players, about one for each level, so its game is written out in full and then weighed.
A set of levels is a set of bits, as in a leaf's index: the root is the highest.
"""

from typing import NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel, step
from naze.trees.kernels.statistics import Statistics, fill_keys, look_up

PLAIN = -1
# A level tests a plain column, or else a statistic. Its readers are a set of the tree's own players, as bits.
LEVEL = np.dtype(
    [("column", "i4"), ("lookup", "i4"), ("threshold", "f8"), ("readers", "i8"), ("missing_left", "?")], align=True
)


class CombinedTrees(NamedTuple):
    depths: Array
    levels: Array  # (trees, bit of the leaf index)
    players: Array  # (trees, the tree's own players), filled up with -1
    roots: Array  # a tree's nodes follow its root, level by level
    cover: Array
    values: Array  # (outputs, nodes)
    owners: Array  # the player of each plain column
    statistics: Statistics


@step
def count_players(trees: CombinedTrees, t: int) -> int:
    n = 0
    while n < trees.players.shape[1] and trees.players[t, n] >= 0:
        n += 1
    return n


@step
def decided_by(trees: CombinedTrees, t: int, coalition: int) -> int:
    """The levels that test no player outside the coalition."""
    levels = 0
    for bit in range(trees.depths[t]):
        levels |= (trees.levels[t, bit].readers & ~coalition == 0) << bit
    return levels


@step
def find_leaves(trees: CombinedTrees, t: int, x: Array, leaves: Array, keys: Array) -> None:
    """Fill each row's leaf, and its ``keys``, (levels, rows), at the levels that test a statistic."""
    for row in range(len(leaves)):
        leaves[row] = 0
    for bit in range(trees.depths[t]):
        level = trees.levels[t, bit]
        threshold = level.threshold
        if level.lookup == PLAIN:
            values, missing_right = x[level.column], not level.missing_left
            for row in range(len(leaves)):
                leaves[row] |= ((values[row] > threshold) | (np.isnan(values[row]) & missing_right)) << bit
        else:
            lookup, own_keys = trees.statistics.lookups[level.lookup], keys[bit]
            fill_keys(trees.statistics, lookup, x, own_keys)
            for row in range(len(leaves)):
                leaves[row] |= (look_up(trees.statistics, lookup, own_keys[row]) > threshold) << bit


@kernel
def leaves_of(trees: CombinedTrees, t: int, x: Array) -> Array:
    leaves = np.empty(x.shape[1], np.int64)
    find_leaves(trees, t, x, leaves, np.empty((trees.depths[t], x.shape[1]), np.uint64))
    return leaves


@step
def weigh(weights: Array, n: int, game: Array, shares: Array) -> None:
    """Fill ``shares``, (n, n or 1), from the payoffs of n players. ``weights`` is from `coalition_weights`."""
    first = (1 << n) - 1
    for i in range(n):
        for j in range(min(n, weights.shape[1])):
            own, total = weights[i, j, first:], 0.0
            for coalition in range(1 << n):
                total += own[coalition] * game[coalition]
            shares[i, j] = total


@step
def _fill_game(trees: CombinedTrees, t: int, leaf: int, output: int, game: Array) -> None:
    """The expected output when the row is followed at a set of levels, and the cover decides at the others.

    Step by step from the lowest level, a bit of the index changes from naming a side to saying whether it is followed.
    """
    depth, root = trees.depths[t], trees.roots[t]
    values = trees.values[output, root + (1 << depth) - 1 :]
    for i in range(1 << depth):
        game[i] = values[i]
    for bit in range(depth):
        span, goes_right = 1 << bit, leaf >> bit & 1
        cover = trees.cover[root + (1 << (depth - bit)) - 1 :]
        for node in range(1 << (depth - bit - 1)):
            both = at(cover, 2 * node) + at(cover, 2 * node + 1)
            share = at(cover, 2 * node) / both if both > 0 else 0.5
            for i in range(2 * node * span, (2 * node + 1) * span):
                left, right = at(game, i), at(game, i + span)
                game[np.uint64(i)] = share * left + (1 - share) * right
                game[np.uint64(i + span)] = right if goes_right else left


@kernel
def _tabulate(trees: CombinedTrees, t: int, leaves: Array, weights: Array, table: Array, filled: Array) -> None:
    """Fill one tree's ``table``, (outputs, players, players or 1, leaves), at those leaves that it lacks."""
    n_players = count_players(trees, t)
    followed = np.array([decided_by(trees, t, coalition) for coalition in range(1 << n_players)])
    by_levels, game = np.empty(1 << trees.depths[t]), np.empty(len(followed))
    for leaf in leaves:
        if filled[leaf]:
            continue
        for output in range(len(table)):
            _fill_game(trees, t, leaf, output, by_levels)
            for coalition in range(len(game)):
                game[coalition] = at(by_levels, followed[coalition])
            weigh(weights, n_players, game, table[output, :, :, leaf])
        filled[leaf] = True


@kernel
def add_path_values(
    trees: CombinedTrees, first: int, x: Array, weights: Array, tables: Array, filled: Array, phi: Array
) -> None:
    """Add the values of as many trees as have ``tables`` to ``phi``, (outputs, players, players or 1, rows).

    A coalition follows the row at a split only if it holds all the players that the split tests.
    """
    n_rows, pairs = x.shape[1], tables.shape[3] > 1
    leaves, keys = np.empty(n_rows, np.int64), np.empty((trees.levels.shape[1], n_rows), np.uint64)
    for i in range(len(tables)):
        t = first + i
        find_leaves(trees, t, x, leaves, keys)
        for leaf in leaves:
            if not filled[i, leaf]:
                _tabulate(trees, t, leaves, weights, tables[i], filled[i])
                break
        n_players = count_players(trees, t)
        for output in range(len(phi)):
            for a in range(n_players):
                for b in range(n_players if pairs else 1):
                    values = tables[i, output, a, b]
                    total = phi[output, trees.players[t, a], trees.players[t, b] if pairs else 0]
                    for row in range(n_rows):
                        total[row] += at(values, leaves[row])
