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
_TURN = np.dtype([(name, "i8") for name in ("node", "is_left", "is_new", "depth", "n_changed")])
FIRST_ROOM = 1 << 13
"""For so many leaves. It is doubled as often as needed."""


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


class _Walk(NamedTuple):
    """What listing needs beside the trees and the row."""

    weights: Array
    movable: Array
    way: Array  # the splits on movable players down to the node at hand: twice each node, and 1 more if it is left
    pending: Array  # the branches of those that the row does not take, and that are yet to be walked
    changed: Array  # the players that the way needs
    places: Array  # (players,): each one's latest window
    budget: Array


def leaves_for(forest: Forest, query: Query, weights: Array, movable: Array, size: int, budget: Array) -> Leaves:
    """Those that raise ``weights @ scores``, and need at most ``size`` of the players that ``movable`` flags."""
    walk = _Walk(
        weights=weights,
        movable=movable,
        way=np.empty(forest.largest_tree, np.int64),
        pending=np.empty(forest.largest_tree, _TURN),
        changed=np.empty(size + 1, np.int64),
        places=np.empty(len(movable), np.int64),
        budget=budget,
    )
    room = FIRST_ROOM
    parts = [np.empty(room, LEAF), np.empty((room, size), np.int32), np.empty(8 * room, WINDOW), np.zeros(room, int)]
    prices, tree, n = (query.offsets, *_floors(query.prices, query.offsets)), 0, 0
    while True:
        walk.places.fill(-1)
        listed, needs, windows, starts = parts
        tree, n = _list_trees(forest, query, walk, Leaves(listed, needs, windows, starts, *prices), tree, n)
        if tree == len(forest.roots):
            return Leaves(listed[:n], needs[:n], windows, starts, *prices)
        parts = [np.concatenate([part, part]) for part in parts]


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
def _merge(forest: Forest, walk: _Walk, depth: int, leaves: Leaves, first: int) -> int:
    """Write one window for each player on the way, from ``first`` on. Returns their end."""
    end = first
    for i in range(depth):
        node = forest.nodes[np.uint64(walk.way[i] >> 1)]
        player = np.uint64(node.player)
        if walk.places[player] < first:
            walk.places[player], window = end, leaves.windows[np.uint64(end)]
            window.player, window.low, window.high = player, leaves.offsets[player], leaves.offsets[node.player + 1] - 1
            end += 1
        window, n_switches = leaves.windows[np.uint64(walk.places[player])], node.end_switch - node.first_switch
        misses_first = node.starts_left != bool(walk.way[i] & 1)
        if misses_first:
            window.low = max(window.low, forest.switches[node.first_switch]) if n_switches else window.high + 1
        if n_switches and misses_first != bool(n_switches & 1):
            window.high = min(window.high, forest.switches[node.end_switch - 1] - 1)
    return end


@step
def _list_tree(forest: Forest, query: Query, tree: int, walk: _Walk, leaves: Leaves, n: int) -> int:
    """Add a tree's leaves to the ``n`` that are listed. Returns their new count, or -1 if there is no room for them."""
    size, n_players, pending, changed = leaves.needs.shape[1], len(walk.movable), walk.pending, walk.changed
    at, depth, n_changed, n_pending, own = np.uint64(forest.roots[tree]), 0, 0, 0, np.nan
    while True:
        while forest.nodes[at].left >= 0:
            node, is_new = forest.nodes[at], True
            is_left = goes_left(node, forest.sets, query.row[np.uint64(node.column)])
            for i in range(n_changed):
                is_new &= changed[i] != node.player
            if walk.movable[np.uint64(node.player)]:
                turn = pending[np.uint64(n_pending)]
                turn.node, turn.depth, turn.n_changed, turn.is_new = at, depth, n_changed, is_new
                turn.is_left = not is_left
                n_pending += n_changed + is_new <= size
                walk.way[np.uint64(depth)] = 2 * np.int64(at) + is_left
                depth += 1
            at = np.uint64(node.left if is_left else node.right)
            walk.budget[0] -= 2
        value = 0.0
        for k in range(forest.values.shape[1]):
            value += walk.weights[forest.nodes[at].output + k] * forest.values[at, k]
        if not n_changed:
            own = value
        elif value > own:
            if n + 1 == len(leaves.listed) or leaves.starts[n] + n_players > len(leaves.windows):
                return -1
            leaves.starts[n + 1] = _merge(forest, walk, depth, leaves, leaves.starts[n])
            leaf = leaves.listed[n]
            leaf.gain, leaf.price, leaf.number, leaf.tree = value - own, 0.0, n, tree
            for i in range(size):
                leaves.needs[n, i] = changed[i] if i < n_changed else n_players - 1
            for i in range(n_changed):
                window = leaves.windows[walk.places[changed[i]]]
                leaf.price += least_price(leaves.floors, leaves.cheapest[changed[i]], window.low, window.high)
            n += 1
            walk.budget[0] -= depth // 2
        if not n_pending:
            return n
        n_pending -= 1
        turn = pending[n_pending]
        node = forest.nodes[turn.node]
        changed[turn.n_changed], walk.way[turn.depth] = node.player, 2 * turn.node + turn.is_left
        at = np.uint64(node.left if turn.is_left else node.right)
        depth, n_changed = turn.depth + 1, turn.n_changed + turn.is_new


@kernel
def _list_trees(forest: Forest, query: Query, walk: _Walk, leaves: Leaves, first: int, n: int) -> tuple[int, int]:
    """From tree ``first`` on, as long as there is room. Returns the tree to go on from, and the count of leaves."""
    for tree in range(first, len(forest.roots)):
        end = _list_tree(forest, query, tree, walk, leaves, n)
        if end < 0:
            return tree, n
        n = end
    return len(forest.roots), n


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
