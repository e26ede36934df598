"""Trees laid out for a search over the values that each player may take.

A player's values are its *options*, numbered through all players. Each split knows at which options the branch that
it takes switches, so that a range of options is routed as quickly as one, be they numbers, categories or groups.
"""

from typing import Any, NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel, step
from naze.trees.ensemble import NUMERIC, TreeEnsemble

NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("left", "i4"),  # negative at a leaf
        ("right", "i4"),
        ("column", "i4"),
        ("player", "i4"),
        ("category", "i4"),
        ("output", "i4"),  # the first that its tree feeds
        ("first_switch", "i4"),
        ("end_switch", "i4"),
        ("is_numeric", "?"),
        ("missing_left", "?"),
        ("starts_left", "?"),  # where the player's first option goes
    ],
    align=True,
)


class Forest(NamedTuple):
    nodes: Array
    values: Array  # (nodes, outputs per tree)
    roots: Array
    sets: Array
    switches: Array
    intercept: Array
    largest_tree: int  # in nodes


class Query(NamedTuple):
    """One row, and the goal ``weights @ scores >= bounds``."""

    row: Array  # encoded
    turns: Array  # from `follow`
    prices: Array  # of each option; infinite where it is not allowed
    offsets: Array  # (players + 1,): where each player's options start
    weights: Array
    bounds: Array


@step
def goes_left(node: Any, sets: Array, value: float) -> bool:
    """As `Nodes` defines it. A kernel's cache follows only its own package, so no step of another is inlined."""
    if np.isnan(value):
        return bool(node.missing_left)
    if node.is_numeric:
        return bool(value <= node.threshold)
    if not -1 < value < 32 * sets[node.category]:
        return False
    code = int(value)
    return bool(sets[node.category + 1 + (code >> 5)] >> (code & 31) & 1)


@step
def _only_switch(node: Any, sets: Array, values: Array) -> int:
    """Among sorted values, the first that leaves the branch of the one at 0; their number if none does."""
    low, high = 0, len(values)
    while high - low > 1:
        middle = (low + high) // 2
        if goes_left(node, sets, values[middle]) == node.starts_left:
            low = middle
        else:
            high = middle
    return high


@kernel
def _find_switches(nodes: Array, sets: Array, encoded: Array, starts: Array, is_sorted: Array, offsets: Array) -> Array:
    """Column c has the values ``encoded[starts[c] : starts[c + 1]]`` at the options of its player."""
    switches = np.empty(len(nodes) + len(encoded), np.int32)
    n = 0
    for i in range(len(nodes)):
        node = nodes[i]
        if node.left < 0 or starts[node.column] == starts[node.column + 1]:
            continue
        values = encoded[starts[node.column] : starts[node.column + 1]]
        if n + len(values) > len(switches):
            switches = np.concatenate((switches, switches))
        node.first_switch = n
        node.starts_left = goes_left(node, sets, values[0])
        if is_sorted[node.column] and node.is_numeric:
            switches[n] = offsets[node.player] + _only_switch(node, sets, values)
            n += 1
        else:
            is_left = node.starts_left
            for option in range(1, len(values)):
                if goes_left(node, sets, values[option]) != is_left:
                    is_left = not is_left
                    switches[n] = offsets[node.player] + option
                    n += 1
        node.end_switch = n
    return switches[:n].copy()


def is_monotone(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def lay_out(trees: TreeEnsemble, owners: Array, encoded: list[Array], offsets: Array) -> Forest:
    """``encoded`` has each column's value at the options of its owner, which start at ``offsets[owner]``."""
    given = trees.nodes
    sizes = np.diff(trees.starts)
    root = np.repeat(trees.starts[:-1], sizes)
    nodes = np.zeros(len(root), NODE)
    nodes["left"] = np.where(given.left < 0, -1, given.left + root)
    nodes["right"] = given.right + root
    nodes["player"] = owners[given.column]
    nodes["output"] = np.repeat(trees.output, sizes)
    nodes["is_numeric"] = given.category == NUMERIC
    for name in ("threshold", "column", "category", "missing_left"):
        nodes[name] = getattr(given, name)
    starts = np.cumsum([0, *map(len, encoded)])
    is_sorted = np.array([is_monotone(values) for values in encoded])
    switches = _find_switches(nodes, trees.sets, np.concatenate(encoded), starts, is_sorted, offsets)
    roots = trees.starts[:-1].astype(np.int32)
    return Forest(nodes, given.value, roots, trees.sets, switches, trees.intercept.copy(), int(sizes.max()))


@kernel
def scores_of(forest: Forest, rows: Array) -> Array:
    """(rows, outputs), for encoded rows."""
    scores = np.empty((len(rows), len(forest.intercept)))
    for i in range(len(rows)):
        for k in range(len(forest.intercept)):
            scores[i, k] = forest.intercept[k]
    for root in forest.roots:
        for i in range(len(rows)):
            at = np.uint64(root)
            while forest.nodes[at].left >= 0:
                node = forest.nodes[at]
                at = np.uint64(node.left if goes_left(node, forest.sets, rows[i, node.column]) else node.right)
            for k in range(forest.values.shape[1]):
                scores[i, forest.nodes[at].output + k] += forest.values[at, k]
    return scores


@kernel
def follow(forest: Forest, row: Array, n_players: int) -> Array:
    """(players, trees): the first node on an encoded row's path that a change of the player could turn.

    That is the leaf if there is none. A node's depth stands in the high bits, so the least of several is the first.
    """
    turns = np.full((n_players, len(forest.roots)), 1 << 62, np.int64)
    for tree in range(len(forest.roots)):
        at, depth = np.int64(forest.roots[tree]), 0
        while forest.nodes[at].left >= 0:
            node = forest.nodes[at]
            turns[node.player, tree] = min(turns[node.player, tree], depth << 32 | at)
            at = np.int64(node.left if goes_left(node, forest.sets, row[node.column]) else node.right)
            depth += 1
        for player in range(n_players):
            turns[player, tree] = min(turns[player, tree], depth << 32 | at)
    return turns
