"""A forest's score along random orders of the players, between a row and one reference at a time.

Between two rows few leaves can be reached, and many of those under one condition: that a coalition holds all of some
players and none of some others (see `coalitions`). Merged, they are a short list of *terms*. That list gives the
score's exact Shapley values, and the steps of many orders for less than one more walk of the trees.
"""

from typing import Any

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, count_bits, kernel, step
from naze.trees.kernels.coalitions import LeafMasks
from naze.trees.kernels.mask import shapley_weights
from naze.trees.kernels.simd import (
    add_to,
    aligned,
    lanes_at_most,
    lanes_at_most_or_nan,
    lanes_equal,
    load,
    lowest_bit,
    splat,
    where,
)
from naze.trees.layout import LANES

MOST_PLAYERS = 64
"""The bits of a mask."""
ORDERS = 8
"""In one block. Each is also taken backwards."""
_WAYS = 2 * ORDERS
_TERM = np.dtype([("needed", "i8"), ("barred", "i8"), ("value", "f8"), ("slot", "i4"), ("shape", "i4")])
_WEIGHTS = shapley_weights(MOST_PLAYERS)


class Terms(LeafMasks):
    """Of trees with one output."""

    mask_type = np.int64

    def walk(self, own: Array, starts: Array, blocks: Array, n_players: int, seed: int) -> tuple[Array, ...]:
        """Take so many ``blocks`` of orders from each reference, whose score is in ``starts``, to the row.

        ``own`` is the row's line of `failed`. Returns what `naze.solvers.passes.Walks` holds.
        """
        most = int(blocks.sum()) * n_players
        known, sizes = np.zeros((len(blocks), n_players)), np.zeros(len(blocks), np.int64)
        orders, scores = np.empty((most, ORDERS), np.uint8), np.empty((most, 2, ORDERS))
        found, lanes = (known, sizes, orders, scores), aligned((2, MOST_PLAYERS, _WAYS))
        n = _walk(self.values, own, self.references, starts, blocks, _WEIGHTS, np.uint64(seed), lanes, found)
        return known, sizes, orders[:n], scores[:n]


@step
def _merge(values: Array, own: Array, other: Array, slots: Array, terms: Array) -> int:
    """List the terms, and return their number. ``slots`` is an empty hash table, and is left so."""
    n, last = 0, np.uint64(len(slots) - 1)
    for start in range(0, len(own), LANES):
        lanes = lanes_equal(load(own, (start,), LANES) & load(other, (start,), LANES), 0)
        while lanes:
            leaf = start + lowest_bit(lanes)
            lanes &= lanes - 1
            needed, barred = at(other, leaf), at(own, leaf)
            mixed = np.uint64(needed) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(barred) * np.uint64(
                0xC2B2AE3D27D4EB4F
            )
            slot = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(40) & last
            new = terms[np.uint64(n)]
            new.needed, new.barred, new.value = needed, barred, 0.0
            while True:  # with no branch on whether the term is new, which no processor could foresee
                place = np.uint64(min(slots[slot], n))
                if (terms[place].needed ^ needed) | (terms[place].barred ^ barred) == 0:
                    break
                slot = slot + np.uint64(1) & last
            slots[slot], terms[place].slot = place, slot
            terms[place].value += at(values, leaf)
            n += np.int64(place) == n
    for term in terms[:n]:
        slots[np.uint64(term.slot)] = len(terms)
    return n


@step
def _sort_by_shape(terms: Array, counts: Array, ordered: Array) -> None:
    """So that the loops over a term's players run as often as they did for the one before."""
    counts[:] = 0
    for term in terms:
        term.shape = min(count_bits(term.needed), 7) * 8 + min(count_bits(term.barred), 7)
        counts[np.uint64(term.shape + 1)] += 1
    for shape in range(1, len(counts)):
        counts[shape] += counts[shape - 1]
    for term in terms:
        ordered[np.uint64(counts[np.uint64(term.shape)])] = term
        counts[np.uint64(term.shape)] += 1


@step
def _add_to_each(players: int, amount: float, totals: Array) -> None:
    while players:
        totals[np.uint64(lowest_bit(players))] += amount
        players &= players - 1


@step
def _add_values(terms: Array, w: Array, values: Array) -> int:
    """Add the terms' Shapley values, and return all of their players."""
    players = 0
    for term in terms:
        n_needed, n_barred = np.uint64(count_bits(term.needed)), np.uint64(count_bits(term.barred))
        _add_to_each(term.needed, term.value * w[n_needed, n_barred], values)
        _add_to_each(term.barred, -term.value * w[n_barred, n_needed], values)
        players |= term.needed | term.barred
    return players


@step
def _shuffle(players: int, state: Any, orders: Array, times: Array) -> Any:
    """Fill ``orders``, (players, orders), and each player's ``times`` in those and in their reverses."""
    for i in range(len(orders)):
        player = lowest_bit(players)
        players &= players - 1
        for lane in range(ORDERS):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            j = (state >> np.uint64(32)) * np.uint64(i + 1) >> np.uint64(32)
            orders[i, lane] = orders[j, lane]
            orders[j, lane] = player
    for i in range(len(orders)):
        for lane in range(ORDERS):
            times[orders[i, lane], lane], times[orders[i, lane], ORDERS + lane] = i, -i
    return state


@step
def _add_steps(terms: Array, times: Array, steps: Array) -> None:
    """A term holds from when its last needed player joins until its first barred one does."""
    for term in terms:
        # The comparisons that would let NaN pass compile to one instruction for the maximum or minimum.
        start, stop = splat(-1e3, _WAYS), splat(1e3, _WAYS)
        players = term.needed
        while players:
            time = load(times, (lowest_bit(players), 0), _WAYS)
            start = where(lanes_at_most_or_nan(time, start), start, time)
            players &= players - 1
        players = term.barred
        while players:
            time = load(times, (lowest_bit(players), 0), _WAYS)
            stop = where(lanes_at_most_or_nan(stop, time), stop, time)
            players &= players - 1
        value = where(lanes_at_most(start, stop), splat(term.value, _WAYS), 0.0)
        players = term.needed
        while players:
            at_player = (lowest_bit(players), 0)
            add_to(steps, at_player, where(lanes_at_most(start, load(times, at_player, _WAYS)), value, 0.0))
            players &= players - 1
        players, value = term.barred, value * -1.0
        while players:
            at_player = (lowest_bit(players), 0)
            add_to(steps, at_player, where(lanes_at_most(load(times, at_player, _WAYS), stop), value, 0.0))
            players &= players - 1


@step
def _fill_scores(orders: Array, steps: Array, start: float, scores: Array) -> None:
    """``scores[i]``: with the players of each order that come before place i, and with just the others."""
    for lane in range(ORDERS):
        forward = backward = start
        for i in range(len(orders)):
            j = np.uint64(len(orders) - 1 - i)
            backward += steps[orders[j, lane], ORDERS + lane]
            scores[i, 0, lane], scores[j, 1, lane] = forward, backward
            forward += steps[orders[i, lane], lane]


@kernel
def _walk(
    values: Array,
    own: Array,
    references: Array,
    starts: Array,
    blocks: Array,
    w: Array,
    state: Any,
    lanes: Array,
    found: tuple[Array, Array, Array, Array],
) -> int:
    known, sizes, orders, scores = found
    merged, terms = np.empty(len(own) + 1, _TERM), np.empty(len(own), _TERM)
    slots, counts = np.full(2 << int(np.log2(len(own))), len(merged), np.int32), np.empty(65, np.int64)
    times, steps, end = lanes[0], lanes[1], 0
    for reference in np.flatnonzero(blocks):
        n = _merge(values, own, references[reference], slots, merged)
        _sort_by_shape(merged[:n], counts, terms)
        players = _add_values(terms[:n], w, known[reference])
        sizes[reference] = size = count_bits(players)
        for _ in range(blocks[reference]):
            state = _shuffle(players, state, orders[end : end + size], times)
            steps[:] = 0
            _add_steps(terms[:n], times, steps)
            _fill_scores(orders[end : end + size], steps, starts[reference], scores[end : end + size])
            end += size
    return end
