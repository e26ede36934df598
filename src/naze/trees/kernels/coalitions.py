"""A forest's scores for every coalition between a row and a reference, at the cost of about one walk of the trees.

At a leaf, the row fails the splits of some players X, and the reference those of some players B. A coalition reaches
the leaf only if it holds all of B and none of X. That condition is a signed sum of 2^|X| conditions "holds all of T",
or of 2^|B| conditions "holds none of T". Each leaf adds to the shorter of the two, and sums over subsets then give all
coalitions at once. So any function of the scores has exact Shapley values, where few players differ.
"""

from collections.abc import Callable

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, count_bits, kernel, step
from naze.trees.kernels.mask import shapley_weights
from naze.trees.kernels.simd import aligned, lanes_equal, load, lowest_bit
from naze.trees.layout import LANES, LEAF, Program, goes_left

MOST_PLAYERS = 16
"""The bits of a mask."""
CHUNK = 1 << 15
"""Coalitions that are worked on at once, so that they stay in the cache."""


class LeafMasks:
    """Of some trees with their ``intercept``, against encoded ``references``."""

    mask_type: type = np.int16

    def __init__(self, programs: list[Program], intercept: Array, references: Array) -> None:
        self.programs = programs
        self.intercept = intercept
        values, outputs = [], []
        for trees, splits, _ in programs:
            is_leaf = splits["child"] == LEAF
            values.append(splits["value"][is_leaf])
            outputs.append(trees["output"].repeat(trees["stop"] - trees["start"]).repeat(is_leaf.sum(1)))
        self.ends = np.cumsum([0, *map(len, values)])
        self.values = np.concatenate(values)
        self.outputs = np.concatenate(outputs).astype(np.int32)
        self.references = self.failed(references)

    def failed(self, rows: Array) -> Array:
        """(rows, leaves): the players whose splits each row fails on the way to each leaf. Spare lanes fail all."""
        failed = aligned((len(rows), -(-len(self.values) // LANES) * LANES), self.mask_type)
        failed[:, len(self.values) :] = -1
        for program, start in zip(self.programs, self.ends.tolist(), strict=False):
            _fill_failed(program, np.ascontiguousarray(rows, float), start, failed)
        return failed


class Coalitions(LeafMasks):
    def shapley_values(self, row: Array, n_players: int, payoffs: Callable[[Array], Array]) -> tuple[Array, int]:
        """The mean over the references, (players,), for ``payoffs`` from (m, scores) to (m,); and the payoffs taken."""
        failed = self.failed(row[None])[0]
        n = len(self.references)
        scores = np.empty((len(self.intercept), CHUNK + (1 << n_players)))
        members = np.empty(n, np.int64)
        values = np.zeros(n_players)
        done = spent = 0
        while done < n:
            leaves = self.values, self.outputs, self.intercept
            taken, size = _fill_scores(leaves, failed, self.references[done:], scores, members)
            given = np.array(payoffs(scores[:, :size].T), float)
            _add_values(given, members[:taken], shapley_weights(MOST_PLAYERS), values)
            done += taken
            spent += size
        return values / n, spent


@kernel
def _fill_failed(program: Program, rows: Array, start: int, failed: Array) -> None:
    masks = np.zeros((program.trees["depth"].max() + 1, 2), np.int64)  # at the children of each level's last split
    for row in range(len(rows)):
        leaf = start
        for i in range(len(program.splits)):
            split = program.splits[i]
            above = masks[split.level - 1, split.side] if split.level > 1 else 0
            left = np.int64(goes_left(split, program.sets, at(rows[row], split.column)))
            masks[split.level, 0] = above | (1 - left) << split.player
            masks[split.level, 1] = above | left << split.player
            for side in range(2):
                if split.child[side] == LEAF:
                    failed[row, leaf] = masks[split.level, side]
                    leaf += 1


@step
def _reachable(own: Array, other: Array, reached: Array) -> tuple[int, int]:
    """List the leaves that some coalition reaches. Returns their number, and the players that decide among them."""
    n = players = 0
    for start in range(0, len(own), LANES):
        lanes = lanes_equal(load(own, (start,), LANES) & load(other, (start,), LANES), 0)
        while lanes:
            leaf = start + lowest_bit(lanes)
            lanes &= lanes - 1
            reached[np.uint64(n)] = leaf
            players |= at(own, leaf) | at(other, leaf)
            n += 1
    return n, players & 0xFFFF


@step
def _fill_packing(players: int, packing: Array) -> None:
    """For the low and the high byte of a mask: its bits at their places among ``players`` alone."""
    place = 0
    for byte in range(2):
        for bit in range(8):
            packed = (players >> (8 * byte + bit) & 1) << place
            place += packed > 0
            for lower in range(1 << bit):
                packing[byte, np.uint64((1 << bit) + lower)] = packing[byte, lower] | packed


@step
def _packed(mask: int, packing: Array) -> int:
    return int(packing[0, np.uint64(mask & 255)] | packing[1, np.uint64(mask >> 8 & 255)])


@step
def _sum_over_subsets(table: Array, size: int) -> None:
    half = 1
    while half < size:
        for start in range(0, size, 2 * half):
            for i in range(start, start + half):
                table[np.uint64(i + half)] += at(table, i)
        half *= 2


@kernel
def _fill_scores(
    leaves: tuple[Array, Array, Array], own: Array, references: Array, scores: Array, members: Array
) -> tuple[int, int]:
    """Fill ``scores``, (outputs, coalitions), for reference after reference, and ``members`` with each one's players.

    Returns the references and the coalitions done, once the latter pass `CHUNK`.
    """
    values, outputs, intercept = leaves
    tables = np.empty((len(scores), 2, scores.shape[1] - CHUNK))  # by the players held, and by those not held
    reached, packing = np.empty(len(own), np.int32), np.zeros((2, 256), np.int32)
    taken = end = 0
    while taken < len(references) and end < CHUNK:
        other = references[taken]
        n_reached, members[taken] = _reachable(own, other, reached)
        size = 1 << count_bits(members[taken])
        _fill_packing(members[taken], packing)
        tables[:, :, :size] = 0
        for leaf in reached[:n_reached]:
            barred, needed = _packed(at(own, leaf), packing), _packed(at(other, leaf), packing)
            side = np.uint64(count_bits(barred) > count_bits(needed))
            few, many = (needed, barred) if side else (barred, needed)
            output, value = np.uint64(at(outputs, leaf)), at(values, leaf)
            tables[output, side, np.uint64(many)] += value
            subset = few
            while subset:
                tables[output, side, np.uint64(many | subset)] += value * (1 - 2 * (count_bits(subset) & 1))
                subset = (subset - 1) & few
        for k in range(len(scores)):
            held, not_held = tables[k, 0], tables[k, 1]
            _sum_over_subsets(held, size)
            _sum_over_subsets(not_held, size)
            for i in range(size):
                scores[k, np.uint64(end + i)] = intercept[k] + at(held, i) + at(not_held, size - 1 - i)
        taken += 1
        end += size
    return taken, end


@kernel
def _add_values(payoffs: Array, members: Array, w: Array, values: Array) -> None:
    """Add each game's Shapley values. ``payoffs`` is used up: folding it in halves sums it by player."""
    start = 0
    for players in members:
        n = count_bits(players)
        game = payoffs[start : start + (1 << n)]
        start += len(game)
        empty, from_all = game[0], 0.0
        for i in range(1, len(game)):
            held = count_bits(i)
            gain, lost = at(game, i) - empty, w[np.uint64(n - held), np.uint64(held)]
            from_all += gain * lost
            game[np.uint64(i)] = gain * (w[np.uint64(held), np.uint64(n - held)] + lost)
        half = len(game)
        for player in range(len(values) - 1, -1, -1):
            if players >> player & 1:
                half //= 2
                total = 0.0
                for i in range(half):
                    total += at(game, half + i)
                    game[np.uint64(i)] += at(game, half + i)
                values[player] += total - from_all
