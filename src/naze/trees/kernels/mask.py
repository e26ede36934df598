"""Tree SHAP against background rows, by each leaf's masks of failed players.

At a leaf of value v, a row is the set X of the path's players whose splits it fails, and a background row is
a set B likewise. A mix of the two reaches the leaf only if X and B are disjoint. Then, with a = |B|, k = |X|
and W(a, k) = (a - 1)! k! / (a + k)!, each player in B gains v W(a, k), and each in X loses v W(k, a). A pair
gets half of v W(a - 1, k) within B, of v W(k - 1, a) within X, and of -v W(a, k - 1) across.

So the background matters only as a histogram of masks per leaf, and each distinct X is worked out once.
A row's key at a split is its mask so far, shifted up by one, with the side that it takes in the lowest bit:
one key serves both children. Players are known by their slots on the path, and a row's sums stay by slot,
in the lanes of a vector, until a slot passes to another player.
"""

from functools import cache
from typing import Any

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, count_bits, kernel, step
from naze.trees.kernels.simd import add_to, aligned, lanes_equal, load, lowest_bit, splat, store, where
from naze.trees.layout import FEW_ROWS, LANES, LEAF, Program, lanes_going_left, side_taken

MAX_SLOTS = 31
"""Distinct players on a path that a 32-bit key can hold."""
SLOT_LANES = 8
MEMO_BITS = 13


@cache
def shapley_weights(size: int) -> Array:
    """W(a, k) for a and k up to ``size``; 0 where a is 0."""
    a, k = np.arange(1, size + 1)[:, None], np.arange(1, size + 1)
    return np.vstack([np.zeros(size + 1), np.cumprod(np.hstack([1 / a, k / (a + k)]), axis=1)])


def histogram_size(splits: Array, n_background: int) -> int:
    """The most masks that the leaves under ``splits`` can hold."""
    distinct = np.where(splits["n_slots"] < MEMO_BITS, 2 << np.minimum(splits["n_slots"], MEMO_BITS), n_background)
    return int(np.minimum(distinct, n_background) @ (splits["child"] == LEAF).sum(1))


class MaskWalk:
    """Some trees, with each leaf's histogram of some background rows. Each row has the given weight."""

    def __init__(self, program: Program, background: Array, n_background: int, weight: float) -> None:
        self.program = program
        self.depth, self.n_slots = int(program.trees["depth"].max()), int(program.trees["n_slots"].max())
        self.largest = int((program.trees["stop"] - program.trees["start"]).max())
        room = histogram_size(program.splits, n_background) + LANES
        ends, masks, values = np.zeros(2 * len(program.splits) + 1, np.int64), np.empty(room, np.uint32), np.empty(room)
        keys = aligned((self.depth + 1, background.shape[1]), np.uint32)
        _fill_histograms(program, background, n_background, weight, keys, (ends, masks, values))
        self.histograms = ends, masks[: ends[-1] + LANES].copy(), values[: ends[-1]].copy()
        self.nbytes = sum(array.nbytes for array in self.histograms)

    def add(self, x: Array, n_rows: int, phi: Array, stride: int, stop: Array) -> None:
        width = -(-self.n_slots // SLOT_LANES) * SLOT_LANES
        if n_rows <= FEW_ROWS and not stride:
            _walk_rows(self.program, self.histograms, shapley_weights(MAX_SLOTS), x, n_rows, phi, self.largest, width)
            return
        shape = (self.n_slots if stride else 1, width)
        bits = min(self.n_slots + 1, MEMO_BITS - 3 * bool(stride), (16 * n_rows).bit_length())
        keys = aligned((self.depth + 1, x.shape[1]), np.uint32)
        memo, sums = aligned((1 << bits, *shape)), aligned((n_rows, *shape))
        _walk(self.program, self.histograms, shapley_weights(MAX_SLOTS), x, phi, stride, keys, memo, sums, stop)


@step
def descend(program: Program, i: int, slots: Array, x: Array, n_rows: int, keys: Array) -> None:
    """The rows' keys at split i, from those at its parent. ``slots`` holds the slot tested at each level."""
    split = program.splits[i]
    level = split.level
    slots[level] = split.slot
    side, shift = split.side, slots[level - 1] + 1
    for row in range(0, n_rows, LANES):
        above = load(keys, (level - 1, row), LANES)
        mask = (above & ~1) | (((above ^ side) & 1) << shift)
        store(keys, (level, row), where(lanes_going_left(split, program.sets, x, row), mask, mask | 1))


@step
def _mask_at_child(key: Any, side: int, slot: int) -> Any:
    return key >> 1 | ((key ^ side) & 1) << slot


@step
def _hashing(n_slots: int, size: int) -> tuple[int, int]:
    """A multiplier and a shift that place keys in a table of ``size``: as they are, if they all fit."""
    return (1, 0) if 2 << n_slots <= size else (0x9E3779B1, 32 - lowest_bit(size))


@step
def _entry(key: Any, hashing: tuple[int, int], size: int) -> Any:
    return np.uint64(key * hashing[0] >> hashing[1] & size - 1)


@kernel
def _fill_histograms(program: Program, x: Array, n_rows: int, weight: float, keys: Array, histograms: Any) -> None:
    """Two keys that collide in the table only make a mask appear twice, with its count divided."""
    ends, masks, values = histograms
    slots, place = np.zeros(len(keys), np.int64), np.zeros(1 << MEMO_BITS, np.uint32)
    distinct, counts = np.zeros(n_rows + 1, np.uint32), np.zeros(n_rows + 1, np.uint32)
    n = 0
    for i in range(len(program.splits)):
        split = program.splits[i]
        descend(program, i, slots, x, n_rows, keys)
        found = 0
        if split.child[0] == LEAF or split.child[1] == LEAF:
            hashing, mine = _hashing(split.n_slots, len(place)), keys[split.level]
            for row in range(n_rows):
                key = at(mine, row)
                entry = _entry(key, hashing, len(place))
                j = place[entry]
                if j < found and distinct[j] == key:
                    counts[j] += 1
                else:
                    place[entry], distinct[found], counts[found] = found, key, 1
                    found += 1
        for side in range(2):
            if split.value[side] != 0:
                for j in range(found):
                    masks[n] = _mask_at_child(distinct[j], side, split.slot)
                    values[n] = split.value[side] * weight * counts[j]
                    n += 1
            ends[2 * i + side + 1] = n


@step
def add_leaf(histograms: Any, leaf: int, failed: int, w: Array, n_slots: int, memo: Array, entry: Any) -> None:
    """Add what a leaf gives a row that fails the slots ``failed``: to ``memo[entry, 0]``, and its pairs below."""
    ends, masks, values = histograms
    k, end = count_bits(failed), at(ends, leaf + 1)
    for low in range(0, n_slots, SLOT_LANES):
        gains, loss = splat(0.0, SLOT_LANES), 0.0
        for start in range(at(ends, leaf), end, LANES):
            disjoint = lanes_equal(load(masks, (start,), LANES) & failed, 0) & (1 << min(end - start, LANES)) - 1
            while disjoint:
                j = np.uint64(start + lowest_bit(disjoint))
                disjoint &= disjoint - 1
                mask, v = np.int64(masks[j]), values[j]
                a = count_bits(mask)
                gains = where(mask >> low, gains + v * w[np.uint64(a), np.uint64(k)], gains)
                loss += v * w[np.uint64(k), np.uint64(a)]
                if memo.shape[1] > 1 and a + k > 1:
                    across, zero = -v * w[a, max(k - 1, 0)], splat(0.0, SLOT_LANES)
                    with_gainer = where(mask >> low, v * w[max(a - 1, 0), k], where(failed >> low, across, zero))
                    with_loser = where(mask >> low, across, where(failed >> low, v * w[max(k - 1, 0), a], zero))
                    for slot in range(low + 1, n_slots):
                        if (mask | failed) >> slot & 1:
                            add_to(memo, (entry, slot, low), with_gainer if mask >> slot & 1 else with_loser)
        add_to(memo, (entry, 0, low), where(failed >> low, -loss, gains))


@kernel
def _walk_rows(
    program: Program, histograms: Any, w: Array, x: Array, n: int, phi: Array, most: int, width: int
) -> None:
    """One row at a time: its mask on each edge, then what the leaves give by slot, which is handed up to the owners.

    ``most`` are the splits of the largest tree, and ``width`` has room for its slots.
    """
    failed, leaves = np.zeros(2 * most + 2, np.int64), np.empty(2 * most + 1, np.int64)
    sums, rows, ends = np.zeros((most + 1, 1, width)), x[:, :n].T.copy(), histograms[0]
    for tree in program.trees:
        splits, first = program.splits[tree.start : tree.stop], 2 * tree.start - 2
        for row in range(n):
            values, mine, n_leaves = rows[row], phi[tree.output, :, row], 0
            for k in range(1, len(splits) + 1):
                split = at(splits, k - 1)
                taken, mask = np.int64(side_taken(split, program.sets, at(values, split.column))), failed[split.edge]
                for side in range(2):
                    edge = 2 * k + side
                    failed[np.uint64(edge)], leaves[np.uint64(n_leaves)] = mask | (taken ^ side) << split.slot, edge
                    n_leaves += at(ends, first + edge) < at(ends, first + edge + 1)
            for edge in leaves[:n_leaves]:
                add_leaf(histograms, first + edge, at(failed, edge), w, tree.n_slots, sums, edge >> 1)
            for k in range(len(splits), 0, -1):
                split = at(splits, k - 1)
                is_new = not split.earlier
                mine[np.uint64(split.player)] += sums[np.uint64(k), 0, np.uint64(split.slot)] * is_new
                for low in range(0, tree.n_slots, SLOT_LANES):
                    above = (1 << split.n_slots - is_new) - 1 >> low
                    add_to(sums, (split.edge >> 1, 0, low), where(above, load(sums, (k, 0, low), SLOT_LANES), 0.0))
                    store(sums, (k, 0, low), splat(0.0, SLOT_LANES))


@step
def _add_known(row: int, i: int, keys: Array, hashing: Any, tags: Array, memo: Array, used: int, sums: Array) -> int:
    """Add split i's entries of the memo to the rows from ``row`` on. Returns the first row that has none yet."""
    while row < len(sums):
        key = np.int64(at(keys, row))
        entry = _entry(key, hashing, len(memo))
        if tags[entry] != i << 32 | key:
            break
        add_to(sums, (row, 0), load(memo, (entry, 0), SLOT_LANES))
        low = SLOT_LANES
        while low < used:
            add_to(sums, (row, low), load(memo, (entry, low), SLOT_LANES))
            low += SLOT_LANES
        row += 1
    return row


@step
def _move(source: Array, target: Array, factor: float) -> None:
    for row in range(len(source)):
        target[np.uint64(row)] += at(source, row) * factor
        source[np.uint64(row)] = 0.0


@step
def _release(slot: int, owners: Array, sums: Array, phi: Array, output: int, stride: int) -> None:
    """Move a slot's sums, and its pairs with the slots below it, to its player."""
    player = owners[slot]
    _move(sums[:, 0, slot], phi[output, player * (stride + 1)], 1.0)
    for other in range(slot if stride else 0):
        _move(sums[:, slot, other], phi[output, player * stride + owners[other]], 0.5)


@kernel
def _walk(
    program: Program,
    histograms: Any,
    w: Array,
    x: Array,
    phi: Array,
    stride: int,
    keys: Array,
    memo: Array,
    sums: Array,
    stop: Array,
) -> None:
    slots, owners = np.zeros(len(keys), np.int64), np.zeros(MAX_SLOTS, np.int64)
    tags = np.full(len(memo), -1, np.int64)  # the split and key that each entry of the memo holds
    n_rows, flat_sums, flat_memo = len(sums), sums.reshape(len(sums), -1), memo.reshape(len(memo), -1)
    for tree in program.trees:
        owned = 0
        for i in range(tree.start, tree.stop):
            if stop[0]:
                return
            split = program.splits[i]
            if split.slot >= owned or owners[split.slot] != split.player:
                for slot in range(owned - 1, split.slot - 1, -1):
                    _release(slot, owners, sums, phi, tree.output, stride)
                owners[split.slot], owned = split.player, split.slot + 1
            descend(program, i, slots, x, n_rows, keys)
            if histograms[0][2 * i] == histograms[0][2 * i + 2]:
                continue
            used = split.n_slots * memo.shape[2] if stride else split.n_slots
            hashing, mine = _hashing(split.n_slots, len(memo)), keys[split.level]
            row = _add_known(0, i, mine, hashing, tags, flat_memo, used, flat_sums)
            while row < n_rows:
                key = np.int64(mine[row])
                entry = _entry(key, hashing, len(memo))
                tags[entry] = i << 32 | key
                for low in range(0, used, SLOT_LANES):
                    store(flat_memo, (entry, low), splat(0.0, SLOT_LANES))
                for side in range(2):
                    failed = _mask_at_child(key, side, split.slot)
                    add_leaf(histograms, 2 * i + side, failed, w, split.n_slots, memo, entry)
                row = _add_known(row, i, mine, hashing, tags, flat_memo, used, flat_sums)
        for slot in range(owned - 1, -1, -1):
            _release(slot, owners, sums, phi, tree.output, stride)
