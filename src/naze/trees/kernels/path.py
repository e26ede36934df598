"""Tree SHAP by training cover ("tree path"), through Gauss-Legendre quadrature.

Merge the splits above a leaf of value v by player: o_j is 1 if the row passes them all, and z_j is the product
of their cover shares. With u_j(t) = t o_j + (1 - t) z_j and r_j = (o_j - z_j) / u_j,

    phi_i = v * integral_0^1 r_i prod_j u_j dt,     and a pair has half of the same with r_i r_j.

The integrand is a polynomial, so ceil(d / 2) nodes are exact for d players. One depth-first walk shares the work.
At a split, take o and z from the splits above it, and let g = 1 / (t + (1 - t) z). The row's pull e is o times what it
adds to the left share s: 1 - s if it goes left, and -s if not. Then u grows by f = s + t g e to the left, and by 1 - f
to the right. Those are chances, so depth costs no precision. On the way down their product is P, and on the way up S
is the mean of the leaves under them. The split's player gets P z g^2 e (S_left - S_right), and r grows by z g^2 e / f.
"""

from functools import cache
from typing import Any

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel, step
from naze.trees.ensemble import NUMERIC
from naze.trees.kernels.simd import (
    WIDTH,
    add_to,
    aligned,
    lanes_at_most,
    lanes_at_most_or_nan,
    load,
    splat,
    store,
    where,
)
from naze.trees.kernels.tables import add_by_tables, table_cycles
from naze.trees.layout import FEW_ROWS, LANES, LEAF, Program, goes_left, side_taken

QUAD = 4
"""Quadrature nodes that a single row takes together. Those that a rule lacks have a weight of zero."""
STEP_CYCLES = 2.0 if WIDTH < LANES else 1.2
"""About what a block's walk takes for each row, split and quadrature node. A tree takes `tables` if those cost less."""
FOR_PAIRS = 2.5
"""Pairs take the walk so many times as long."""

# What a block's walk holds for each level and quadrature node: P; S on either side; and for pairs, the split's credit
# and half of r's growth on the edge taken, over the node's weight.
STATE = np.dtype(
    [("product", "f8", LANES), ("mean", "f8", (2, LANES)), ("credit", "f8", LANES), ("change", "f8", LANES)]
)
# And for each level: its split, and the rows' o on either side of it.
LEVEL = np.dtype([("passing", "f8", (2, LANES)), ("split", "i8"), ("padding", "i8", 7)])


@cache
def _rules(most: int) -> Array:
    """For each order up to ``most``, the nodes and the weights on [0, 1]."""
    rules = np.zeros((most + 1, 2, -(-most // QUAD) * QUAD))
    rules[:, 0] = 0.5
    for order in range(1, most + 1):
        nodes, weights = np.polynomial.legendre.leggauss(order)
        rules[order, :, :order] = (nodes + 1) / 2, weights / 2
    return rules


class PathWalk:
    """Some trees, which need nothing prepared."""

    nbytes = 0

    def __init__(self, program: Program) -> None:
        self.program, trees = program, program.trees
        self.depth, self.largest = int(trees["depth"].max()), int((trees["stop"] - trees["start"]).max())
        self.rules = _rules(int(trees["n_slots"].max() + 1) // 2)

    def add(self, x: Array, n_rows: int, phi: Array, stride: int, stop: Array) -> None:
        program, trees, order = self.program, self.program.trees, len(self.rules) - 1
        if n_rows <= FEW_ROWS and not stride:
            _walk_rows(program, self.rules, x, n_rows, phi, self.largest)
            return
        if n_rows > LANES:
            steps = (trees["stop"] - trees["start"]) * ((trees["n_slots"] + 1) // 2)
            walk_cycles = STEP_CYCLES * (FOR_PAIRS if stride else 1) * steps * n_rows
            tabled = table_cycles(program, n_rows, stride) < walk_cycles
            if tabled.any():
                add_by_tables(program._replace(trees=trees[tabled]), self.rules, x, n_rows, phi, stride, stop)
            program = program._replace(trees=trees[~tabled])
        state, levels = aligned((self.depth + 1, order), STATE), aligned((self.depth + 1,), LEVEL)
        gains = np.empty((self.largest, order, 2))
        _walk_blocks(program, self.rules, x, n_rows, phi, stride or None, (state, levels, gains), stop)


@step
def _row_down(splits: Array, sets: Array, values: Array, t: Any, passing: Array, products: Array, kept: Array) -> None:
    for i in range(len(splits)):
        split, k = at(splits, i), np.uint64(i + 1)
        side, o = side_taken(split, sets, at(values, split.column)), passing[split.earlier_edge]
        right = o * np.int64(side)
        passing[k + k], passing[k + k + np.uint64(1)] = o - right, right
        g = 1 / (t + (1 - t) * split.z)
        pull = g * (o * split.share[1] - right)
        product, left = load(products, (split.edge, 0), QUAD), split.share[0] + t * pull
        store(products, (k + k, 0), product * left)
        store(products, (k + k, QUAD), product - product * left)
        store(kept, (k, 0), left)
        store(kept, (k, QUAD), product * (g * split.z * pull))


@step
def _row_up(splits: Array, means: Array, kept: Array, sums: Array) -> None:
    """Takes the ``means`` that it reads back to zero."""
    for k in range(len(splits), 0, -1):
        split = at(splits, k - 1)
        left, right = load(means, (2 * k, 0), QUAD), load(means, (2 * k, QUAD), QUAD) + split.value[1]
        for side in range(2):
            store(means, (2 * k + side, 0), splat(0.0, QUAD))
        gap = left + split.value[0] - right
        store(means, (split.edge, 0), right + gap * load(kept, (k, 0), QUAD))
        add_to(sums, (split.player, 0), gap * load(kept, (k, QUAD), QUAD))


@kernel
def _walk_rows(program: Program, rules: Array, x: Array, n: int, phi: Array, most: int) -> None:
    """One row and `QUAD` nodes at a time, with no branch on a tree's shape. ``most`` are the largest tree's splits.

    Each edge has its o, P and S. Each split keeps f, and the factor on the gap between its two S.
    """
    passing, kept = np.ones(2 * most + 2), np.empty((most + 1, 2 * QUAD))
    products, means = np.empty((2 * most + 2, QUAD)), np.zeros((2 * most + 2, QUAD))
    sums, rows = np.zeros((n, phi.shape[0], phi.shape[1], QUAD)), x[:, :n].T.copy()
    for tree in program.trees:
        splits, order = program.splits[tree.start : tree.stop], (tree.n_slots + 1) // 2
        for row in range(n):
            for q in range(0, order, QUAD):
                store(products, (0, 0), load(rules, (order, 1, q), QUAD))
                _row_down(splits, program.sets, rows[row], load(rules, (order, 0, q), QUAD), passing, products, kept)
                _row_up(splits, means, kept, sums[row, tree.output])
    for row, output, player, k in np.ndindex(sums.shape):
        phi[output, player, row] += sums[row, output, player, k]


@step
def _part_rows(split: Any, sets: Array, values: Array, row: int, levels: Array) -> None:
    """Give the block from ``row`` on its o on either side of a split. The lanes stay as wide as the values."""
    before, after = at(levels, split.earlier).passing, at(levels, split.level).passing
    side = split.earlier_edge & 1
    if split.category != NUMERIC:
        for lane in range(LANES):
            after[0, lane] = before[side, lane] * goes_left(split, sets, values[row + lane])
            after[1, lane] = before[side, lane] - after[0, lane]
        return
    for lane in range(0, LANES, WIDTH):
        o, value = load(before, (side, lane), WIDTH), load(values, (row + lane,), WIDTH)
        if_missing = where(lanes_at_most_or_nan(value, split.threshold), o * np.float64(split.missing_left), 0.0)
        left = where(lanes_at_most(value, split.threshold), o, if_missing)
        store(after, (0, lane), left)
        store(after, (1, lane), o - left)


@step
def _pull(split: Any, levels: Array, side: int, lane: int) -> Any:
    """e, toward one side."""
    passing, other = at(levels, split.level).passing, side ^ 1
    toward, away = load(passing, (side, lane), WIDTH), load(passing, (other, lane), WIDTH)
    return toward * at(split.share, other) - away * at(split.share, side)


@step
def _go_down(split: Any, side: int, gains: Array, levels: Array, state: Array, weights: Array, stride: Any) -> None:
    """Take an edge from a split to another."""
    here, below, share = state[np.uint64(split.level)], state[np.uint64(split.level + 1)], at(split.share, side)
    for lane in range(0, LANES, WIDTH):
        pull = _pull(split, levels, side, lane)
        for q in range(np.uint64(len(weights))):
            chance = share + pull * gains[q, 0]
            store(below[q].product, (lane,), load(here[q].product, (lane,), WIDTH) * chance)
            if stride is not None:  # where the chance is zero, so is all that this multiplies
                store(
                    here[q].change, (lane,), pull * (0.5 * gains[q, 1]) / where(lanes_at_most(chance, 0.0), 1.0, chance)
                )


@step
def _mean_on(split: Any, side: int, state: Any, lane: int) -> Any:
    return splat(split.value[side], WIDTH) if split.child[side] == LEAF else load(state.mean, (side, lane), WIDTH)


@step
def _go_up(
    split: Any, gains: Array, levels: Array, state: Array, order: int, phi: Array, row: int, stride: Any
) -> None:
    """Credit a split whose children are done, and give its S to its parent."""
    here, above = state[np.uint64(split.level)], state[np.uint64(split.level - 1)]
    for lane in range(0, LANES, WIDTH):
        pull, total = _pull(split, levels, 0, lane), splat(0.0, WIDTH)
        for q in range(np.uint64(order)):
            right = _mean_on(split, 1, here[q], lane)
            gap = _mean_on(split, 0, here[q], lane) - right
            store(above[q].mean, (split.side, lane), right + gap * (split.share[0] + pull * gains[q, 0]))
            credit = gap * load(here[q].product, (lane,), WIDTH) * gains[q, 1]
            total = total + credit
            if stride is not None:
                store(state[0, q].credit, (lane,), credit * pull)
        add_to(phi, (split.player if stride is None else split.player * (stride + 1), row + lane), total * pull)


@step
def _add_pairs(
    splits: Array, level: int, levels: Array, state: Array, order: int, phi: Array, row: int, stride: Any
) -> None:
    """Of the split just credited, with each edge above it that has another player."""
    if stride is not None:
        player = at(splits, at(levels, level).split).player
        for above in range(1, level):
            other = at(splits, at(levels, above).split).player
            if other != player:
                total, credits, changes = splat(0.0, LANES), state[0], state[np.uint64(above)]
                for q in range(np.uint64(order)):
                    total = total + load(credits[q].credit, (0,), LANES) * load(changes[q].change, (0,), LANES)
                add_to(phi, (player * stride + other, row), total)


@kernel
def _walk_blocks(
    program: Program, rules: Array, x: Array, n_rows: int, phi: Array, stride: Any, room: Any, stop: Array
) -> None:
    """``stride`` is None but for pairs. The ``gains`` in ``room`` are t g and z g^2, by split and quadrature node."""
    state, levels, gains = room
    levels[0].passing[:] = 1
    for tree in program.trees:
        splits, order, mine = program.splits[tree.start : tree.stop], (tree.n_slots + 1) // 2, phi[tree.output]
        weights = rules[order, 1, :order]
        for q, t in enumerate(rules[order, 0, :order]):
            state[1, q].product[:] = weights[q]
            for i, split in enumerate(splits):
                g = 1 / (t + (1 - t) * split.z)
                gains[i, q, 0], gains[i, q, 1] = t * g, split.z * g * g
        for row in range(0, n_rows, LANES):
            if stop[0]:
                return
            for i in range(len(splits)):
                split = at(splits, i)
                at(levels, split.level).split = i
                _part_rows(split, program.sets, x[np.uint64(split.column)], row, levels)
                if split.level > 1:
                    parent = np.uint64((split.edge >> 1) - 1)
                    _go_down(splits[parent], split.side, gains[parent], levels, state, weights, stride)
                following = at(splits, i + 1).level if i + 1 < len(splits) else 1
                for level in range(split.level, following - 1, -1):  # each split that the next does not hang below
                    done = np.uint64(at(levels, level).split)
                    _go_up(splits[done], gains[done], levels, state, order, mine, row, stride)
                    _add_pairs(splits, level, levels, state, order, mine, row, stride)
