"""The leaves that beat a row's own and need few changes, and what some of them can gain together.

To reach a leaf, a row must change all players whose splits it fails on the way: the leaf *needs* those. Each player on
the way also has a window, the range of its options that holds all those that keep to the way.
"""

from typing import Any, NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel, step
from naze.search.forest import Forest, Query, goes_left

LEAF = np.dtype(
    [
        ("gain", "f8"),  # over the row's own leaf
        ("price", "f8"),  # at least
        ("number", "i4"),
        ("tree", "i4"),
        ("n_lacking", "i4"),  # how many of the players that it needs are not chosen yet
        ("lacking", "i4"),  # that player if there is one; the last player, which never changes, if there is none
    ]
)
WINDOW = np.dtype([("player", "i4"), ("low", "i4"), ("high", "i4")])


class Leaves(NamedTuple):
    listed: Array  # by tree
    needs: Array  # (leaves, size), filled up with the last player
    windows: Array
    starts: Array  # where each leaf's windows start
    offsets: Array
    cheapest: Array  # each player's cheapest option
    floors: Array  # of each option: the least price of it and of those further from the cheapest


class Tally(NamedTuple):
    """What `tally` writes to."""

    credits: Array  # (players,)
    best: Array  # (trees,)
    held: Array  # (players,): the credit from the last tree that gave any
    giver: Array  # (players,): that tree


def leaves_for(forest: Forest, query: Query, weights: Array, movable: Array, size: int, budget: Array) -> Leaves:
    """Those that raise ``weights @ scores``, and need at most ``size`` of the players that ``movable`` flags."""
    cheapest, floors = _floors(query.prices, query.offsets)
    found = _better_leaves(forest, query, weights, movable, size, cheapest, floors, budget)
    return Leaves(*found, query.offsets, cheapest, floors)


@kernel
def _floors(prices: Array, offsets: Array) -> tuple[Array, Array]:
    cheapest, floors = offsets[:-1].copy(), prices.copy()
    for player in range(len(cheapest)):
        for option in range(offsets[player], offsets[player + 1]):
            if prices[option] < prices[cheapest[player]]:
                cheapest[player] = option
        for option in range(offsets[player] + 1, cheapest[player]):
            floors[option] = min(floors[option], floors[option - 1])
        for option in range(offsets[player + 1] - 2, cheapest[player], -1):
            floors[option] = min(floors[option], floors[option + 1])
    return cheapest, floors


@step
def least_price(floors: Array, cheapest: int, low: int, high: int) -> float:
    """No option from ``low`` to ``high`` costs less."""
    return float(floors[np.uint64(min(max(cheapest, low), high))]) if low <= high else np.inf


@step
def _window(node: Any, switches: Array, offsets: Array, is_left: bool, window: Any) -> None:
    """Of one branch of a split."""
    window.player, window.low, window.high = node.player, offsets[node.player], offsets[node.player + 1] - 1
    n_switches = node.end_switch - node.first_switch
    if node.starts_left != is_left:
        window.low = switches[node.first_switch] if n_switches else window.high + 1
    if n_switches and (node.starts_left != is_left) != bool(n_switches & 1):
        window.high = switches[node.end_switch - 1] - 1


@step
def _merge(way: Array, depth: int, places: Array, windows: Array, first: int) -> int:
    """Write one window for each player on the way, from ``first`` on, and their ``places``. Returns their end."""
    end = first
    for i in range(depth):
        if places[way[i].player] < first:
            places[way[i].player], windows[end] = end, way[i]
            end += 1
        window = windows[places[way[i].player]]
        window.low, window.high = max(window.low, way[i].low), min(window.high, way[i].high)
    return end


@kernel
def _better_leaves(
    forest: Forest,
    query: Query,
    weights: Array,
    movable: Array,
    size: int,
    cheapest: Array,
    floors: Array,
    budget: Array,
) -> tuple[Array, Array, Array, Array]:
    n, n_players, most_nodes = 0, len(movable), forest.largest_tree
    listed, needs = np.empty(1024, LEAF), np.empty((1024, size), np.int32)
    windows, starts = np.empty(4096 + n_players, WINDOW), np.zeros(1024, np.int64)
    way, places, changed = np.empty(most_nodes, WINDOW), np.full(n_players, -1), np.empty(size + 1, np.int64)
    pending = np.empty((most_nodes, 4), np.int64)  # a split, the depth and changes above it, and if its player is new
    for tree in range(len(forest.roots)):
        at, depth, n_changed, n_pending, own = np.int64(forest.roots[tree]), 0, 0, 0, np.nan
        while True:
            while forest.nodes[at].left >= 0:
                node, is_new = forest.nodes[at], True
                is_left = goes_left(node, forest.sets, query.row[node.column])
                for i in range(n_changed):
                    is_new &= changed[i] != node.player
                if movable[node.player]:
                    pending[n_pending, 0], pending[n_pending, 1] = at, depth
                    pending[n_pending, 2], pending[n_pending, 3] = n_changed, is_new
                    n_pending += n_changed + is_new <= size
                    _window(node, forest.switches, query.offsets, is_left, way[depth])
                    depth += 1
                at = np.int64(node.left if is_left else node.right)
                budget[0] -= 1
            value = 0.0
            for k in range(forest.values.shape[1]):
                value += weights[forest.nodes[at].output + k] * forest.values[at, k]
            if not n_changed:
                own = value
            elif value > own:
                if n + 1 == len(listed):
                    listed, needs = np.concatenate((listed, listed)), np.concatenate((needs, needs))
                    starts = np.concatenate((starts, starts))
                if starts[n] + n_players > len(windows):
                    windows = np.concatenate((windows, windows))
                starts[n + 1] = _merge(way, depth, places, windows, starts[n])
                leaf = listed[n]
                leaf.gain, leaf.price, leaf.number, leaf.tree = value - own, 0.0, n, tree
                for i in range(size):
                    needs[n, i] = changed[i] if i < n_changed else n_players - 1
                for i in range(n_changed):
                    window = windows[places[changed[i]]]
                    leaf.price += least_price(floors, cheapest[changed[i]], window.low, window.high)
                n += 1
                budget[0] -= depth // 4
            if not n_pending:
                break
            n_pending -= 1
            node, depth = forest.nodes[pending[n_pending, 0]], pending[n_pending, 1]
            changed[pending[n_pending, 2]] = node.player
            n_changed = pending[n_pending, 2] + pending[n_pending, 3]
            is_left = not goes_left(node, forest.sets, query.row[node.column])
            _window(node, forest.switches, query.offsets, is_left, way[depth])
            at, depth = np.int64(node.left if is_left else node.right), depth + 1
    return listed[:n], needs[:n], windows[: starts[n]], starts[: n + 1]


@step
def _credit(sums: Tally, player: Any, tree: int, share: float) -> None:
    held = sums.held[player] if sums.giver[player] == tree else 0.0
    sums.held[player], sums.giver[player] = max(held, share), tree
    sums.credits[player] += max(held, share) - held


@step
def tally(some: Array, first: int, end: int, needs: Array, sums: Tally) -> float:
    """The most that the chosen players gain by the leaves ``some[first:end]``. Others add at most their ``credits``.

    What a leaf would add to its tree is shared evenly among the players that it lacks.
    """
    for tree in range(len(sums.best)):
        sums.best[tree] = 0.0
    for player in range(len(sums.credits)):
        sums.credits[player], sums.held[player] = 0.0, 0.0
    for j in range(first, end):
        leaf = some[np.uint64(j)]
        sums.best[np.uint64(leaf.tree)] = max(sums.best[np.uint64(leaf.tree)], leaf.gain * (leaf.n_lacking == 0))
    for j in range(first, end):
        leaf = some[np.uint64(j)]
        rise = leaf.gain - sums.best[np.uint64(leaf.tree)]
        if leaf.n_lacking <= 1:
            _credit(sums, np.uint64(leaf.lacking), leaf.tree, rise)
        elif rise > 0:
            for i in range(needs.shape[1]):
                _credit(sums, np.uint64(needs[np.uint64(leaf.number), i]), leaf.tree, rise / leaf.n_lacking)
    gain = 0.0
    for tree in range(len(sums.best)):
        gain += sums.best[tree]
    return gain
