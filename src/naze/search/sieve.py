"""A quick test that rules out most sets of players before any tree is walked for them.

To reach a leaf, a row must change all players whose splits it fails on the way. The leaves that need few changes and
beat the row's own are listed once, by those players. A set gains at most the best such leaf of each tree among its
subsets. The table knows a subset by a sum of random keys, and two that share a sum only make the test more lenient.
"""

from typing import NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import count_bits, kernel, step
from naze.search.forest import Forest, goes_left

MOST_PLAYERS = 6
"""A larger set has so many subsets that a walk is as quick."""
_LEAF = np.dtype([("key", "i8"), ("gain", "f8"), ("tree", "i8")])


class Sieve(NamedTuple):
    keys: Array  # of each player
    leaves: Array  # by the last bits of their keys
    starts: Array  # where the leaves with each value of those bits start
    gap: float  # the least gain that the goal needs
    best: Array  # (trees,): zeros to work in


def sieve_for(
    forest: Forest, row: Array, weights: Array, gap: float, movable: Array, size: int, budget: Array
) -> Sieve:
    """For sets of ``size`` players, which must raise ``weights @ scores`` by ``gap``. ``movable`` flags the players."""
    best = np.zeros(len(forest.roots))
    if not 1 < size <= MOST_PLAYERS:
        return Sieve(np.zeros(0, np.int64), np.zeros(0, _LEAF), np.zeros(2, np.int64), -np.inf, best)
    keys = np.random.default_rng(0).integers(1 << 59, size=len(movable))
    leaves, starts = _better_leaves(forest, row, weights, movable, keys, size, budget)
    return Sieve(keys, leaves, starts, float(gap - 1e-9 * abs(gap) - 1e-12), best)


@kernel
def _better_leaves(
    forest: Forest, row: Array, weights: Array, movable: Array, keys: Array, size: int, budget: Array
) -> tuple[Array, Array]:
    found, n = np.empty(len(forest.nodes) // 2 + len(forest.roots), _LEAF), 0
    pending = np.empty((64, 3), np.int64)  # a node, the count of changes above its parent, and the player to add
    changed = np.empty(size + 1, np.int64)
    for tree in range(len(forest.roots)):
        at, n_changed, n_pending, own = np.int64(forest.roots[tree]), 0, 0, np.nan
        while True:
            while forest.nodes[at].left >= 0:
                node, is_new = forest.nodes[at], True
                is_left = goes_left(node, forest.sets, row[node.column])
                for i in range(n_changed):
                    is_new &= changed[i] != node.player
                if movable[node.player] and n_changed + is_new <= size:
                    if n_pending == len(pending):
                        pending = np.concatenate((pending, pending))
                    pending[n_pending, 0] = node.right if is_left else node.left
                    pending[n_pending, 1], pending[n_pending, 2] = n_changed, node.player if is_new else -1
                    n_pending += 1
                at = np.int64(node.left if is_left else node.right)
                budget[0] -= 1
            value = 0.0
            for k in range(forest.values.shape[1]):
                value += weights[forest.nodes[at].output + k] * forest.values[at, k]
            if not n_changed:
                own = value
            elif value > own:
                found[n].key, found[n].gain, found[n].tree = 0, value - own, tree
                for i in range(n_changed):
                    found[n].key += keys[changed[i]]
                n += 1
            if not n_pending:
                break
            n_pending -= 1
            at, n_changed = pending[n_pending, 0], pending[n_pending, 1]
            changed[n_changed] = pending[n_pending, 2]
            n_changed += changed[n_changed] >= 0
    last = (2 << int(np.log2(n + 1))) - 1
    starts, leaves = np.zeros(last + 3, np.int64), np.empty(n, _LEAF)
    for i in range(n):
        starts[(found[i].key & last) + 2] += 1
    for i in range(1, len(starts)):
        starts[i] += starts[i - 1]
    for i in range(n):
        leaves[starts[(found[i].key & last) + 1]] = found[i]
        starts[(found[i].key & last) + 1] += 1
    return leaves, starts[:-1]


@step
def may_suffice(sieve: Sieve, players: Array, budget: Array) -> bool:
    """False only if no change of these players meets the goal."""
    if sieve.gap <= 0:
        return True
    gain, key, read, last = 0.0, 0, 0, len(sieve.starts) - 2
    for i in range(1, 1 << len(players)):  # in Gray's order, where each subset differs from the last by one player
        place = count_bits((i & -i) - 1)
        key += sieve.keys[players[place]] * (1 - 2 * (i >> (place + 1) & 1))
        for j in range(sieve.starts[key & last], sieve.starts[(key & last) + 1]):
            leaf = sieve.leaves[np.uint64(j)]
            rise = max(leaf.gain - sieve.best[np.uint64(leaf.tree)], 0.0) * (leaf.key == key)
            sieve.best[np.uint64(leaf.tree)] += rise
            gain += rise
            read += 1
    sieve.best[:] = 0
    budget[0] -= (1 << len(players)) + read // 4 + len(sieve.best) // 32
    return gain >= sieve.gap
