"""Tree SHAP against background rows, for symmetric trees whose splits may test several players at once.

Under a coalition, each level is decided by the row, by the background row, or by both together. Rows that agree at the
levels which they decide, and in their terms of the keys of the shared ones, are a cohort. A payoff takes one step for
each pair of a cohort of rows and a cohort of the background, however many rows there are.
"""

from typing import Any, NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel, step
from naze.trees.kernels.combined import CombinedTrees, count_players, decided_by, find_leaves, weigh
from naze.trees.kernels.statistics import look_up, term

SCATTER = np.uint64(0x9E3779B97F4A7C15)
"""Folds several keys into one. Two rows then pass for alike no more often than two of CatBoost's own keys collide."""
BLOCK = 256  # cohorts of rows whose shared levels are looked up together


class Cohorts(NamedTuple):
    """Some rows, as one tree tells them apart. A kind is a set of rows that it treats alike under every coalition."""

    leaves: Array  # (kinds,)
    terms: Array  # (players, levels, kinds): what each player adds to the key of each level
    starts: Array  # where the cohorts of each coalition start, in the next two
    examples: Array  # a kind that is in the cohort
    sizes: Array  # how many rows are


@step
def _group(keys: Array, n: int, buckets: Array, groups: Array, firsts: Array) -> int:
    """Number the distinct ones among n keys, and note where each comes first. Returns how many there are."""
    bits = 1
    while 1 << bits < 2 * n:
        bits += 1
    for i in range(1 << bits):
        buckets[i] = -1
    count = 0
    for i in range(n):
        bucket = np.int64(keys[i] * SCATTER >> np.uint64(64 - bits))
        while at(buckets, bucket) >= 0 and at(keys, at(firsts, at(buckets, bucket))) != keys[i]:
            bucket = (bucket + 1) & ((1 << bits) - 1)
        if at(buckets, bucket) < 0:
            buckets[bucket], firsts[count] = count, i
            count += 1
        groups[i] = at(buckets, bucket)
    return count


@step
def _is_shared(level: Any, coalition: int) -> bool:
    return bool(level.readers & coalition != 0 and level.readers & ~coalition != 0)


@step
def _add_terms(terms: Array, players: int, bit: int, kinds: Array, keys: Array) -> None:
    for i in range(len(kinds)):
        keys[i] = 0
    for player in range(len(terms)):
        if players >> player & 1:
            own = terms[player, bit]
            for i in range(len(kinds)):
                keys[i] += at(own, kinds[i])


@kernel
def _kinds(trees: CombinedTrees, t: int, x: Array) -> tuple[Array, Array, Array]:
    """The kind of each row, and the leaves and terms of the kinds."""
    n_rows, depth, n_players = x.shape[1], trees.depths[t], count_players(trees, t)
    leaves, keys = np.empty(n_rows, np.int64), np.empty((depth, n_rows), np.uint64)
    find_leaves(trees, t, x, leaves, keys)
    combined = [bit for bit in range(depth) if trees.levels[t, bit].readers & (trees.levels[t, bit].readers - 1)]
    marks = leaves.astype(np.uint64)
    for bit in combined:
        for row in range(n_rows):
            marks[row] = marks[row] * SCATTER + keys[bit, row]
    kinds, firsts = np.empty(n_rows, np.int32), np.empty(n_rows, np.int32)
    n = _group(marks, n_rows, np.empty(4 * n_rows, np.int32), kinds, firsts)
    terms = np.zeros((n_players, depth, n), np.uint64)
    for bit in combined:
        lookup = trees.statistics.lookups[trees.levels[t, bit].lookup]
        for i in range(lookup.first_part, lookup.first_part + lookup.n_parts):
            part, player = trees.statistics.parts[i], 0
            while trees.players[t, player] != trees.owners[part.column]:
                player += 1
            for kind in range(n):
                terms[player, bit, kind] += term(part, x[part.column, firsts[kind]])
    return kinds, leaves[firsts[:n]], terms


@kernel
def find_cohorts(trees: CombinedTrees, t: int, x: Array) -> tuple[Cohorts, Array, Array]:
    """Also the kind of each row, and the cohort of each kind under each coalition. x is (columns, rows)."""
    kinds, leaves, terms = _kinds(trees, t, x)
    n, n_coalitions = len(leaves), 1 << len(terms)
    counts = np.zeros(n)
    for kind in kinds:
        counts[kind] += 1
    members, starts = np.empty((n_coalitions, n), np.int32), np.zeros(n_coalitions + 1, np.int64)
    examples, sizes = np.empty(n_coalitions * n, np.int32), np.empty(n_coalitions * n)
    marks, buckets = np.empty(n, np.uint64), np.empty(4 * n, np.int32)
    for coalition in range(n_coalitions):
        decided = decided_by(trees, t, coalition)
        for kind in range(n):
            marks[kind] = leaves[kind] & decided
        for bit in range(trees.depths[t]):
            if _is_shared(trees.levels[t, bit], coalition):
                for kind in range(n):
                    marks[kind] *= SCATTER
                for player in range(len(terms)):
                    if (coalition & trees.levels[t, bit].readers) >> player & 1:
                        for kind in range(n):
                            marks[kind] += terms[player, bit, kind]
        start = starts[coalition]
        starts[coalition + 1] = start + _group(marks, n, buckets, members[coalition], examples[start:])
        sizes[start : starts[coalition + 1]] = 0
        for kind in range(n):
            sizes[np.uint64(start + members[coalition, kind])] += counts[kind]
    return Cohorts(leaves, terms, starts, examples[: starts[-1]].copy(), sizes[: starts[-1]].copy()), kinds, members


@kernel
def _payoffs(trees: CombinedTrees, t: int, rows: Cohorts, background: Cohorts) -> Array:
    """(outputs, cohorts of the rows): the tree's outputs, summed over the background."""
    depth, everyone = trees.depths[t], len(rows.starts) - 2
    values = trees.values[:, trees.roots[t] + (1 << depth) - 1 :]
    payoffs = np.empty((len(values), len(rows.examples)))
    block, n_kinds = min(BLOCK, len(rows.leaves)), len(background.leaves)
    size = max(block, n_kinds)
    buckets, firsts, keys = np.empty(4 * size, np.int32), np.empty(size, np.int32), np.empty(size, np.uint64)
    # By level: the distinct terms on either side, which of them each cohort has, and the side that each sum takes.
    other_terms, n_other_terms = np.empty((depth, n_kinds), np.uint64), np.empty(depth, np.int64)
    own_places, other_places = np.empty((depth, block), np.int32), np.empty((depth, n_kinds), np.int32)
    sides = np.empty((depth, block * n_kinds), np.uint8)
    shared, other_leaves, leaves = np.empty(depth, np.int64), np.empty(n_kinds, np.int32), np.empty(n_kinds, np.int32)
    for coalition in range(everyone + 1):
        absent = everyone - coalition
        others = background.examples[background.starts[absent] : background.starts[absent + 1]]
        sizes = background.sizes[background.starts[absent] :]
        own_levels, other_levels = decided_by(trees, t, coalition), decided_by(trees, t, absent)
        for b in range(len(others)):
            other_leaves[b] = at(background.leaves, others[b]) & other_levels
        n_shared = 0
        for bit in range(depth):
            if _is_shared(trees.levels[t, bit], coalition):
                shared[n_shared] = bit
                n_shared += 1
                _add_terms(background.terms, absent & trees.levels[t, bit].readers, bit, others, keys)
                n_other_terms[bit] = _group(keys, len(others), buckets, other_places[bit], firsts)
                for j in range(n_other_terms[bit]):
                    other_terms[bit, j] = at(keys, firsts[j])
        for start in range(rows.starts[coalition], rows.starts[coalition + 1], block):
            own = rows.examples[start : min(start + block, rows.starts[coalition + 1])]
            for bit in shared[:n_shared]:
                level, width = trees.levels[t, bit], n_other_terms[bit]
                lookup = trees.statistics.lookups[level.lookup]
                _add_terms(rows.terms, coalition & level.readers, bit, own, keys)
                for i in range(_group(keys, len(own), buckets, own_places[bit], firsts)):
                    key = keys[firsts[i]]
                    for j in range(width):
                        found = look_up(trees.statistics, lookup, key + other_terms[bit, j])
                        sides[bit, i * width + j] = found > level.threshold
            for a in range(len(own)):
                own_leaf = rows.leaves[own[a]] & own_levels
                for b in range(len(others)):
                    leaves[b] = own_leaf | other_leaves[b]
                for k in range(n_shared):
                    bit = shared[k]
                    first = own_places[bit, a] * n_other_terms[bit]
                    for b in range(len(others)):
                        leaves[b] |= sides[bit, np.uint64(first + other_places[bit, b])] << bit
                for output in range(len(values)):
                    total = 0.0
                    for b in range(len(others)):
                        total += sizes[b] * values[output, np.uint64(leaves[b])]
                    payoffs[output, start + a] = total
    return payoffs


@kernel
def add_marginal_values(
    trees: CombinedTrees, t: int, x: Array, background: Cohorts, weights: Array, phi: Array
) -> None:
    """Add one tree's values, summed over the background, to ``phi``, (outputs, players, players or 1, rows)."""
    rows, kinds, members = find_cohorts(trees, t, x)
    payoffs = _payoffs(trees, t, rows, background)
    n_players, pairs = len(rows.terms), weights.shape[1] > 1
    game, shares = np.empty(len(members)), np.empty((len(rows.leaves), n_players, n_players if pairs else 1))
    for output in range(len(phi)):
        for kind in range(len(shares)):
            for coalition in range(len(game)):
                game[coalition] = payoffs[output, np.uint64(rows.starts[coalition] + members[coalition, kind])]
            weigh(weights, n_players, game, shares[kind])
        for a in range(n_players):
            for b in range(shares.shape[2]):
                total = phi[output, trees.players[t, a], trees.players[t, b] if pairs else 0]
                for row in range(len(kinds)):
                    total[row] += shares[np.uint64(kinds[row]), a, b]
