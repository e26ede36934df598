"""Tree SHAP by training cover ("tree path"), through Gauss-Legendre quadrature.

Merge the splits above a leaf of value v by player: o_j is 1 if the row passes them all, and z_j is the product
of their cover shares. With u_j(t) = t o_j + (1 - t) z_j and r_j = (o_j - z_j) / u_j,

    phi_i = v * integral_0^1 r_i prod_j u_j dt,     and a pair has half of the same with r_i r_j.

The integrand is a polynomial, so ceil(d / 2) nodes are exact for d players, and as nothing cancels, depth
costs no precision. One depth-first walk shares the work. Going down an edge multiplies the product by
u_new / u_old; coming back credits the edge's player with H (r_new - r_old), H being the sum of v prod u over
the leaves below. On an edge a row is passing, has just failed, or failed before, so every division is done
once per model, and a block of rows takes the walk together with no branch.

Shapes: x is (columns, rows). phi is (outputs, players, rows), or (outputs, players * players, rows) with pairs:
there the diagonal holds phi, and each pair is split between its two places.
"""

from functools import cache
from typing import Any

import numpy as np

from naze.core.arrays import Array
from naze.core.jit import kernel, step
from naze.trees.program import ALL_LANES, LANES, LEAF, Program, lanes_going_left
from naze.trees.simd import add_to, aligned, load, splat, store, where

# For each split and quadrature node. The edge that enters the split, by the row's state on that edge:
RATIO_PASSING, RATIO_FAILING, RATIO_FAILED, CREDIT_PASSING, CREDIT_FAILING = range(5)
# The split's own leaves together, by where the row goes:
SUM_LEFT, SUM_RIGHT, SUM_FAILED, CREDIT_LEFT, CREDIT_RIGHT = range(5, 10)
N_COEFFICIENTS = 10
PRODUCT, BELOW, CREDIT, CHANGE = range(4)  # the planes of the walk's state, each (levels, nodes, lanes)


@cache
def _rule(n: int) -> Array:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(n)
    return np.array([(nodes + 1) / 2, weights / 2])


class PathWalk:
    """Some trees, with the coefficients of their edges."""

    def __init__(self, program: Program) -> None:
        self.program, trees = program, program.trees
        orders = (trees["n_slots"] + 1) // 2
        self.depth = int(trees["depth"].max())
        self.rules = np.zeros((orders.max() + 1, 2, orders.max()))
        for order in set(orders.tolist()):
            self.rules[order, :, :order] = _rule(order)
        self.offsets = np.cumsum(np.r_[0, (trees["stop"] - trees["start"]) * orders])
        self.coefficients = np.empty((self.offsets[-1], N_COEFFICIENTS))
        _fill_coefficients(program, self.rules, self.offsets, self.coefficients, self.depth)
        self.nbytes = self.coefficients.nbytes

    def add(self, x: Array, n_rows: int, phi: Array, stride: int, stop: Array) -> None:
        """Add these trees' values to ``phi``. ``stride`` is the number of players with pairs, and else 0."""
        state = aligned((4 if stride else 2, self.depth + 1, self.rules.shape[2], LANES))
        _walk(self.program, self.rules, self.offsets, self.coefficients, x, n_rows, phi, stride, state, stop)


@step
def _edge(z: float, share: float, t: float, weight: float) -> tuple[float, float, float, float]:
    """u_new / u_old and weight * (r_new - r_old), for a row that passes the edge and one that fails it first."""
    over_old, over_new = 1 / (t + (1 - t) * z), 1 / (t + (1 - t) * z * share)
    r_old = (1 - z) * over_old
    passing, failing = (t + (1 - t) * z * share) * over_old, (1 - t) * z * share * over_old
    return passing, failing, weight * ((1 - z * share) * over_new - r_old), weight * (-1 / (1 - t) - r_old)


@kernel
def _fill_coefficients(program: Program, rules: Array, offsets: Array, out: Array, depth: int) -> None:
    # By level: the split on the path, its player's z before it, and that z after the edge taken.
    path, z_before, z_after = np.zeros(depth + 1, np.int64), np.ones(depth + 1), np.ones(depth + 1)
    for t in range(len(program.trees)):
        tree = program.trees[t]
        order = (tree.n_slots + 1) // 2
        for i in range(tree.start, tree.stop):
            split, level = program.splits[i], program.splits[i].level
            share = program.splits[path[level - 1]].share[split.side] if level > 1 else 1.0
            z_after[level - 1] = z_before[level - 1] * share
            path[level], z_before[level] = i, z_after[split.earlier]
            for q in range(order):
                node, weight, at = rules[order, 0, q], rules[order, 1, q], offsets[t] + (i - tree.start) * order + q
                on, off, credit_on, credit_off = _edge(z_before[level - 1], share, node, weight)
                out[at, RATIO_PASSING], out[at, RATIO_FAILING], out[at, RATIO_FAILED] = on, off, share
                out[at, CREDIT_PASSING], out[at, CREDIT_FAILING] = credit_on, credit_off
                for k in range(SUM_LEFT, N_COEFFICIENTS):
                    out[at, k] = 0.0
                for side in range(2):
                    if split.child[side] == LEAF:
                        v = split.value[side]
                        on, off, credit_on, credit_off = _edge(z_before[level], split.share[side], node, weight)
                        out[at, SUM_LEFT + side] += v * on
                        out[at, SUM_RIGHT - side] += v * off
                        out[at, SUM_FAILED] += v * split.share[side]
                        out[at, CREDIT_LEFT + side] += v * on * credit_on
                        out[at, CREDIT_RIGHT - side] += v * off * credit_off


@step
def _by_state(first: int, second: int, if_first: float, if_second: float, otherwise: float) -> Any:
    """One of three numbers per lane. ``first`` lies within ``second``."""
    return where(first, if_first, where(second, if_second, splat(otherwise, LANES)))


@step
def _credit_pairs(state: Array, players: Array, level: int, order: int, phi: Array, at: Any, stride: int) -> None:
    """Pair the credit of the split at ``level`` with each edge above it that has another player."""
    output, row = at
    for above in range(1, level):
        if players[above] != players[level]:
            total = splat(0.0, LANES)
            for q in range(order):
                total = total + load(state, (CREDIT, 0, q, 0), LANES) * load(state, (CHANGE, above, q, 0), LANES)
            add_to(phi, (output, players[level] * stride + players[above], row), total)


@kernel
def _walk(
    program: Program,
    rules: Array,
    offsets: Array,
    c: Array,
    x: Array,
    n_rows: int,
    phi: Array,
    stride: int,
    state: Array,
    stop: Array,
) -> None:
    # By level: the split's player and coefficients; the rows that have passed that player's splits above it
    # (prior), those of them that go left, and those that also pass the edge now taken.
    players, first, prior, left, passing = np.zeros((5, state.shape[1]), np.int64)
    passing[0] = ALL_LANES
    for t in range(len(program.trees)):
        tree = program.trees[t]
        order = (tree.n_slots + 1) // 2
        for row in range(0, n_rows, LANES):
            if stop[0]:
                return
            for q in range(order):
                store(state, (PRODUCT, 0, q, 0), splat(1.0, LANES))
            for i in range(tree.start, tree.stop):
                split = program.splits[i]
                level, at = split.level, offsets[t] + (i - tree.start) * order
                up = level - 1
                if up:
                    passing[up] = prior[up] ^ left[up] if split.side else left[up]
                players[level], first[level], prior[level] = split.player, at, passing[split.earlier]
                left[level] = prior[level] & lanes_going_left(split, program.sets, x, row)

                # Go down the edge into this split, and take its leaves.
                on, was, lefts, alive = passing[up], prior[up], left[level], prior[level]
                has_leaf = split.child[0] == LEAF or split.child[1] == LEAF
                total = splat(0.0, LANES)
                for q in range(order):
                    k = at + q
                    ratio = _by_state(on, was, c[k, RATIO_PASSING], c[k, RATIO_FAILING], c[k, RATIO_FAILED])
                    product, below = load(state, (PRODUCT, up, q, 0), LANES) * ratio, splat(0.0, LANES)
                    store(state, (PRODUCT, level, q, 0), product)
                    if has_leaf:
                        below = product * _by_state(lefts, alive, c[k, SUM_LEFT], c[k, SUM_RIGHT], c[k, SUM_FAILED])
                        credit = product * _by_state(lefts, alive, c[k, CREDIT_LEFT], c[k, CREDIT_RIGHT], 0.0)
                        total = total + credit
                        if stride:
                            store(state, (CREDIT, 0, q, 0), credit)
                    store(state, (BELOW, level, q, 0), below)
                    if stride:
                        change = _by_state(on, was, c[k, CREDIT_PASSING], c[k, CREDIT_FAILING], 0.0)
                        store(state, (CHANGE, up, q, 0), change * (0.5 / rules[order, 1, q]))
                if has_leaf:
                    add_to(phi, (tree.output, split.player * (stride + 1), row), total)
                    if stride:
                        _credit_pairs(state, players, level, order, phi, (tree.output, row), stride)

                # Come back up every edge that the next split does not hang below.
                following = program.splits[i + 1].level if i + 1 < tree.stop else 2
                for up in range(level - 1, following - 2, -1):
                    on, was, total = passing[up], prior[up], splat(0.0, LANES)
                    for q in range(order):
                        k, below = first[up + 1] + q, load(state, (BELOW, up + 1, q, 0), LANES)
                        add_to(state, (BELOW, up, q, 0), below)
                        credit = below * _by_state(on, was, c[k, CREDIT_PASSING], c[k, CREDIT_FAILING], 0.0)
                        total = total + credit
                        if stride:
                            store(state, (CREDIT, 0, q, 0), credit)
                    add_to(phi, (tree.output, players[up] * (stride + 1), row), total)
                    if stride:
                        _credit_pairs(state, players, up, order, phi, (tree.output, row), stride)
