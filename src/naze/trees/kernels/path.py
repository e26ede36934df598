"""Tree SHAP by training cover ("tree path"), through Gauss-Legendre quadrature.

Merge the splits above a leaf of value v by player: o_j is 1 if the row passes them all, and z_j is the product
of their cover shares. With u_j(t) = t o_j + (1 - t) z_j and r_j = (o_j - z_j) / u_j,

    phi_i = v * integral_0^1 r_i prod_j u_j dt,     and a pair has half of the same with r_i r_j.

The integrand is a polynomial, so ceil(d / 2) nodes are exact for d players, and as nothing cancels, depth
costs no precision. One depth-first walk shares the work. Going down an edge multiplies the product by
u_new / u_old; coming back credits the edge's player with H (r_new - r_old), H being the sum of v prod u over
the leaves below. On an edge a row is passing, has just failed, or failed before, so every division is done
once per model, and a block of rows takes the walk together with no branch.
"""

from functools import cache, cached_property
from typing import Any

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel, step
from naze.trees.kernels.simd import WIDTH, add_to, aligned, load, splat, store, where
from naze.trees.kernels.tables import add_by_tables, table_cycles
from naze.trees.layout import ALL_LANES, LANES, LEAF, Program, goes_left, lanes_going_left

PASSING, FAILING, FAILED = range(3)  # a row's state on an edge
LEFT, RIGHT = range(2)  # or FAILED: its state at a split

QUAD = 4
"""Quadrature nodes that a single row takes together. Those that a rule lacks have coefficients of zero."""
FACTOR, CREDIT = range(2)
# For each split and `QUAD` nodes, by the row's state. The quadrature weight is folded into the credits.
COEFFICIENTS = np.dtype(
    [
        ("edge", "f8", (3, 2, QUAD)),  # u_new / u_old on the edge into the split; r_new - r_old
        ("leaves", "f8", (3, 2, QUAD)),  # v u_new / u_old, summed over its own leaves; each times its r_new - r_old
    ]
)
# What a single row's walk holds for each split, counted from 1: entry 0 stands above the root.
VISIT = np.dtype([(name, "u4") for name in ("parent", "player", "on_edge", "at_split")])
# What a block's walk holds for each level and quadrature node. The last two serve pairs only.
STATE = np.dtype([(name, "f8", LANES) for name in ("product", "below", "credit", "change")])
# And for each level: the split's player and first coefficients; the rows that have passed that player's splits
# above it, those of them that go left, and those that also pass the edge now taken.
LEVEL = np.dtype([(name, "i8") for name in ("player", "first", "prior", "left", "passing")])
FEW_ROWS = 3
"""Up to this many rows are walked one by one, as a block would be nearly empty."""
STEP_CYCLES = 4.0 if WIDTH < LANES else 1.5
"""About what a block's walk takes for each row, split and quadrature node. A tree takes `tables` if those cost less."""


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
        for order in range(1, len(self.rules)):
            self.rules[order, :, :order] = _rule(order)
        self.offsets = np.cumsum(np.r_[0, (trees["stop"] - trees["start"]) * -(-orders // QUAD)])
        self.largest = int((trees["stop"] - trees["start"]).max())
        self.nbytes = int(self.offsets[-1]) * COEFFICIENTS.itemsize

    @cached_property
    def coefficients(self) -> Array:
        coefficients = aligned((self.offsets[-1],), COEFFICIENTS)
        _fill_coefficients(self.program, self.rules, self.offsets, coefficients, self.depth)
        return coefficients

    def add(self, x: Array, n_rows: int, phi: Array, stride: int, stop: Array) -> None:
        program, offsets, trees = self.program, self.offsets, self.program.trees
        if n_rows <= FEW_ROWS and not stride:
            _walk_rows(program, offsets, self.coefficients, x, n_rows, phi, self.largest)
            return
        if n_rows > LANES and not stride:
            steps = (trees["stop"] - trees["start"]) * ((trees["n_slots"] + 1) // 2)
            tabled = table_cycles(program, n_rows) < STEP_CYCLES * steps * n_rows
            if tabled.any():
                add_by_tables(program._replace(trees=trees[tabled]), self.rules, x, n_rows, phi, stop)
            program, offsets = program._replace(trees=trees[~tabled]), offsets[:-1][~tabled]
        if len(program.trees):
            state, levels = aligned(((self.depth + 1) * self.rules.shape[2],), STATE), np.zeros(self.depth + 1, LEVEL)
            pairs = (stride, self.rules) if stride else None
            _walk_blocks(program, offsets, self.coefficients, x, n_rows, phi, pairs, state, levels, stop)


@step
def _edge(z: float, share: float, t: float, weight: float) -> tuple[float, float, float, float]:
    """u_new / u_old and weight * (r_new - r_old), for a row that passes the edge and one that fails it first."""
    over_old, over_new = 1 / (t + (1 - t) * z), 1 / (t + (1 - t) * z * share)
    r_old = (1 - z) * over_old
    passing, failing = (t + (1 - t) * z * share) * over_old, (1 - t) * z * share * over_old
    return passing, failing, weight * ((1 - z * share) * over_new - r_old), weight * (-1 / (1 - t) - r_old)


@step
def _quads(tree: Any) -> int:
    return int(tree.n_slots + 2 * QUAD - 1) // (2 * QUAD)


@kernel
def _fill_coefficients(program: Program, rules: Array, offsets: Array, coefficients: Array, depth: int) -> None:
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
                c, k = at(coefficients, offsets[t] + (i - tree.start) * _quads(tree) + q // QUAD), q % QUAD
                edge, leaves, node, weight = c.edge, c.leaves, rules[order, 0, q], rules[order, 1, q]
                on, off, credit_on, credit_off = _edge(z_before[level - 1], share, node, weight)
                edge[PASSING, FACTOR, k], edge[FAILING, FACTOR, k], edge[FAILED, FACTOR, k] = on, off, share
                edge[PASSING, CREDIT, k], edge[FAILING, CREDIT, k] = credit_on, credit_off
                for side in range(2):
                    if split.child[side] == LEAF:
                        v = split.value[side]
                        on, off, credit_on, credit_off = _edge(z_before[level], split.share[side], node, weight)
                        leaves[side, FACTOR, k] += v * on
                        leaves[1 - side, FACTOR, k] += v * off
                        leaves[FAILED, FACTOR, k] += v * split.share[side]
                        leaves[side, CREDIT, k] += v * on * credit_on
                        leaves[1 - side, CREDIT, k] += v * off * credit_off


@step
def _find_states(splits: Array, sets: Array, x: Array, row: int, path: Array, visits: Array) -> None:
    for i in range(len(splits)):
        split, visit = splits[i], at(visits, i + 1)
        parent = at(path, split.level - 1)
        came = visits[parent].at_split
        path[np.uint64(split.level)], visit.parent, visit.player = i + 1, parent, split.player
        visit.on_edge = came ^ split.side & ~(came >> 1)  # FAILED stays; otherwise whether the sides differ
        has_failed = (visits[at(path, split.earlier + 1)].on_edge != PASSING) & (split.earlier > 0)
        side = RIGHT - goes_left(split, sets, x[np.uint64(split.column), row])
        visit.at_split = side & (has_failed - 1) | FAILED * has_failed


@step
def _credit_row(visits: Array, coefficients: Array, first: int, stride: int, work: Array, sums: Array) -> None:
    """All the way down and all the way back, at `QUAD` nodes. ``work`` has each visit's product, sum and credit."""
    for i in range(1, len(visits)):
        visit, c = at(visits, i), at(coefficients, first + (i - 1) * stride)
        here = load(work, (visit.parent, 0, 0), QUAD) * load(c.edge, (visit.on_edge, FACTOR, 0), QUAD)
        store(work, (i, 0, 0), here)
        store(work, (i, 1, 0), here * load(c.leaves, (visit.at_split, FACTOR, 0), QUAD))
        store(work, (i, 2, 0), load(c.edge, (visit.on_edge, CREDIT, 0), QUAD))
        add_to(sums, (visit.player, 0), here * load(c.leaves, (visit.at_split, CREDIT, 0), QUAD))
    for i in range(len(visits) - 1, 1, -1):
        parent, below = at(visits, i).parent, load(work, (i, 1, 0), QUAD)
        add_to(work, (parent, 1, 0), below)
        add_to(sums, (visits[parent].player, 0), below * load(work, (i, 2, 0), QUAD))


@kernel
def _walk_rows(program: Program, offsets: Array, coefficients: Array, x: Array, n: int, phi: Array, most: int) -> None:
    """One row at a time, with no branch on the tree's shape. ``most`` are the splits of the largest tree."""
    path, visits, work = np.zeros(most + 1, np.uint32), np.zeros(most + 1, VISIT), np.ones((most + 1, 3, QUAD))
    sums = np.zeros((n, phi.shape[0], phi.shape[1], QUAD))
    for t in range(len(program.trees)):
        tree = program.trees[t]
        splits, quads = program.splits[tree.start : tree.stop], _quads(tree)
        for row in range(n):
            _find_states(splits, program.sets, x, row, path, visits)
            for quad in range(quads):
                own = visits[: len(splits) + 1]
                _credit_row(own, coefficients, offsets[t] + quad, quads, work, sums[row, tree.output])
    for row, output, player, k in np.ndindex(sums.shape):
        phi[output, player, row] += sums[row, output, player, k]


@step
def _of_node(coefficients: Array, first: int, q: int) -> Any:
    return coefficients[np.uint64(first) + np.uint64(q) // np.uint64(QUAD)]


@step
def _by_state(first: int, second: int, numbers: Array, kind: int, q: int) -> Any:
    """One of three numbers per lane: for the lanes ``first``, for the rest of ``second``, and for all others."""
    k = q & QUAD - 1
    return where(first, numbers[0, kind, k], where(second, numbers[1, kind, k], splat(numbers[2, kind, k], WIDTH)))


@step
def _add_credit(
    total: Any, level: int, levels: Array, state: Array, order: int, phi: Array, cell: Any, pairs: Any
) -> None:
    """Credit the player at ``level``, and its pair with each edge above that has another player."""
    (output, row, lane), player = cell, at(levels, level).player
    if pairs is None:
        add_to(phi, (output, player, row + lane), total)
    else:
        add_to(phi, (output, player * (pairs[0] + 1), row + lane), total)
        for above in range(1, level):
            if at(levels, above).player != player:
                total = splat(0.0, WIDTH)
                for q in range(order):
                    change = load(at(state, above * order + q).change, (lane,), WIDTH)
                    total = total + load(at(state, q).credit, (lane,), WIDTH) * change
                add_to(phi, (output, player * pairs[0] + at(levels, above).player, row + lane), total)


@step
def _go_down(split: Any, levels: Array, coefficients: Array, state: Array, order: int, lane: Any, pairs: Any) -> Any:
    """Take the edge into a split, and the split's own leaves. Returns the leaves' credit."""
    above, here = at(levels, split.level - 1), at(levels, split.level)
    passing, prior, first = above.passing >> lane, above.prior >> lane, here.first
    left, alive = here.left >> lane, here.prior >> lane
    has_leaf, total, row = min(split.child[0], split.child[1]) == LEAF, splat(0.0, WIDTH), split.level * order
    for q in range(order):
        c, mine, parent = _of_node(coefficients, first, q), at(state, row + q), at(state, row - order + q)
        product = load(parent.product, (lane,), WIDTH) * _by_state(passing, prior, c.edge, FACTOR, q)
        below = splat(0.0, WIDTH)
        if has_leaf:
            below = product * _by_state(left, alive, c.leaves, FACTOR, q)
            credit = product * _by_state(left, alive, c.leaves, CREDIT, q)
            total = total + credit
            if pairs is not None:
                store(at(state, q).credit, (lane,), credit)
        store(mine.product, (lane,), product)
        store(mine.below, (lane,), below)
        if pairs is not None:
            change = _by_state(passing, prior, c.edge, CREDIT, q)
            store(parent.change, (lane,), change * (0.5 / pairs[1][order, 1, q]))
    return total


@step
def _go_up(level: int, levels: Array, coefficients: Array, state: Array, order: int, lane: Any, pairs: Any) -> Any:
    """Come back up the edge that leaves ``level``. Returns that edge's credit."""
    passing, prior, first = (
        at(levels, level).passing >> lane,
        at(levels, level).prior >> lane,
        at(levels, level + 1).first,
    )
    total = splat(0.0, WIDTH)
    for q in range(order):
        below = load(at(state, (level + 1) * order + q).below, (lane,), WIDTH)
        credit = below * _by_state(passing, prior, _of_node(coefficients, first, q).edge, CREDIT, q)
        add_to(at(state, level * order + q).below, (lane,), below)
        total = total + credit
        if pairs is not None:
            store(at(state, q).credit, (lane,), credit)
    return total


@kernel
def _walk_blocks(
    program: Program,
    offsets: Array,
    coefficients: Array,
    x: Array,
    n_rows: int,
    phi: Array,
    pairs: Any,
    state: Array,
    levels: Array,
    stop: Array,
) -> None:
    levels[0].passing = ALL_LANES
    for t in range(len(program.trees)):
        tree = program.trees[t]
        order, start, end, output = (tree.n_slots + 1) // 2, tree.start, tree.stop, tree.output
        for q in range(order):
            store(state[q].product, (0,), splat(1.0, LANES))
        for row in range(0, n_rows, LANES):
            if stop[0]:
                return
            for i in range(start, end):
                split = at(program.splits, i)
                level = split.level
                above, here = at(levels, level - 1), at(levels, level)
                if level > 1:
                    above.passing = above.prior ^ above.left if split.side else above.left
                here.player, here.first = split.player, at(offsets, t) + (i - start) * _quads(tree)
                here.prior = at(levels, split.earlier).passing
                here.left = here.prior & lanes_going_left(split, program.sets, x, row)
                for lane in range(0, LANES, WIDTH):
                    credit = _go_down(split, levels, coefficients, state, order, lane, pairs)
                    if min(split.child[0], split.child[1]) == LEAF:
                        _add_credit(credit, level, levels, state, order, phi, (output, row, lane), pairs)
                following = at(program.splits, i + 1).level if i + 1 < end else 2
                for up in range(level - 1, following - 2, -1):  # each edge that the next split does not hang below
                    for lane in range(0, LANES, WIDTH):
                        credit = _go_up(up, levels, coefficients, state, order, lane, pairs)
                        _add_credit(credit, up, levels, state, order, phi, (output, row, lane), pairs)
