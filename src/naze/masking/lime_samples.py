"""LIME's neighbours of a table's rows. Each cell is a real one from the background, and a group's cells come
together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import comb, ndtr

from naze.data.column import Column, cell_text, normal_scores
from naze.data.groups import Players
from naze.data.table import Table
from naze.masking.mixed_rows import Mixer
from naze.runtime.arrays import Array
from naze.runtime.jit import kernel
from naze.runtime.language import tr
from naze.runtime.seeds import generator_for

LEAST_ALIKE = 0.01
"""The least share of neighbours that match a row in each feature, so that a rare value still gets a weight."""
KEEP, SPREAD = 0.6, 0.5
"""Without bins: the chance that a category is kept, and the noise on a number's normal score."""


@dataclass
class Neighbourhood:
    samples: Array  # (features, neighbours), as the surrogate sees them
    point: Array  # the row itself, likewise
    outputs: Array  # (neighbours, the model's own outputs)
    conditions: list[str]  # what a feature's weight belongs to
    units: Array  # one step of each feature in the user's units; NaN for a yes-or-no feature
    n_crossed: int = 0  # the first neighbours are four runs of so many: two of parents, and two of their crossings


class Binned:
    """Neighbours come from the background's columns whatever the row, so the model is called once for all rows."""

    def __init__(self, mixer: Mixer, players: Players, background: Table, n_bins: int, n: int, seed: int) -> None:
        self.mixer, self.players, self.size = mixer, players, len(background)
        self.bins = [Column(background.column(j)).bins_apart(n_bins) for j in range(background.width)]
        rng = np.random.default_rng(seed)
        by_player = np.empty((len(players), n), np.int32)
        for rows, members in zip(by_player, players.members, strict=True):
            _latin_draw(self._in_order(members), rng.random(n + 1), rows)
        self.n_crossed = max(n // 40, min(n // 8, 25))
        _cross(by_player.T[: 4 * self.n_crossed], rng)
        self.index = np.ascontiguousarray(by_player.T)
        self.outputs = mixer.gather(self.index)
        self.codes = np.empty((len(self.bins), n), np.min_scalar_type(max(map(len, self.bins))))
        for codes, each, player in zip(self.codes, self.bins, players.of_column, strict=True):
            each.codes.astype(codes.dtype).take(by_player[player], out=codes, mode="clip")

    def _in_order(self, members: list[int]) -> Array:
        """The background's rows, with those of the same bins together."""
        if len(members) == 1:
            return self.bins[members[0]].column.order
        return np.lexsort([pd.factorize(self.bins[j].codes)[0] for j in members])

    def of(self, table: Table) -> Iterator[Neighbourhood]:
        cells, with_rows = table.cells, cache(lambda: self.mixer.with_rows(table))
        codes = np.stack([each.of(cells[:, j]) for j, each in enumerate(self.bins)], 1).astype(self.codes.dtype)
        texts = np.array(
            [
                each.conditions(name, cells[:, j], codes[:, j])
                for j, (name, each) in enumerate(zip(self.players.columns, self.bins, strict=True))
            ],
            object,
        ).T
        n, p = self.index.shape
        first_free = 4 * self.n_crossed
        least = min(int(LEAST_ALIKE * n) + 2, (n - first_free) // p)

        def one(row: int) -> Neighbourhood:
            alike, outputs = self.codes == codes[row, :, None], self.outputs
            conditions = texts[row].tolist()
            if p < table.width:
                alike = np.stack([alike[members].all(0) for members in self.players.members])
                conditions = [" and ".join(texts[row, members]) for members in self.players.members]
            if len(rare := np.flatnonzero(_count_alike(alike.view(np.uint8)) < least)):
                changed = np.linspace(first_free, n - 1, len(rare) * least).astype(int)
                whose, index, outputs = np.tile(rare, least), self.index[changed], outputs.copy()
                index[np.arange(len(changed)), whose], alike[whose, changed] = self.size + row, True
                outputs[changed] = with_rows().gather(index)
            return Neighbourhood(alike, np.ones(p), outputs, conditions, np.full(p, np.nan), self.n_crossed)

        return map(one, range(len(table)))


@kernel
def _latin_draw(order: Array, uniforms: Array, drawn: Array) -> None:
    """Rows at even steps through ``order``, so that each bin gets its due, shuffled as they are drawn."""
    n = len(drawn)
    stride = len(order) / n
    for i in range(n):
        other = np.uint64(uniforms[i] * (i + 1))
        drawn[i] = drawn[other]
        drawn[other] = order[min(int((i + uniforms[n]) * stride), len(order) - 1)]


@kernel
def _count_alike(alike: Array) -> Array:
    counts = np.zeros(len(alike), np.int64)
    for j in range(len(alike)):
        count = np.uint32(0)
        for is_alike in alike[j]:
            count = np.uint32(count + is_alike)  # Numba would widen it, and add fewer at once
        counts[j] = count
    return counts


def _cross(index: Array, rng: np.random.Generator) -> None:
    """Make the last two quarters of these neighbours the first two, with a random half of their features swapped."""
    first, second, third, fourth = np.split(index, 4)
    swapped = rng.random(first.shape) < 0.5
    third[:] = np.where(swapped, second, first)
    fourth[:] = np.where(swapped, first, second)


class Nearby:
    """Neighbours lie around the row. A number is a feature as it is, in standard deviations from the row's."""

    def __init__(self, mixer: Mixer, players: Players, background: Table, n: int, seed: int) -> None:
        self.mixer, self.players, self.size, self.n, self.seed = mixer, players, len(background), n, seed
        self.columns = [Column(background.column(j)) for j in range(background.width)]
        self.orders = [
            np.argsort(c.numbers, kind="stable")[: np.count_nonzero(np.isfinite(c.numbers))] for c in self.columns
        ]

    def of(self, table: Table) -> Iterator[Neighbourhood]:
        mixer = self.mixer.with_rows(table)
        return (self._one(mixer, table, row) for row in range(len(table)))

    def _one(self, mixer: Mixer, table: Table, row: int) -> Neighbourhood:
        rng, p, cells = generator_for(self.seed, table.row(row)), len(self.players), table.row(row)
        kept, index = rng.random((p, self.n)) < KEEP, rng.integers(self.size, size=(p, self.n))
        samples, point, units, conditions = np.ones((p, self.n)), np.ones(p), np.full(p, np.nan), []
        for player, members in enumerate(self.players.members):
            column, order = self.columns[members[0]], self.orders[members[0]]
            own = column.as_numbers(cells[members[:1]])[0] if column.is_ordered and len(members) == 1 else np.nan
            if (
                np.isfinite(own)
                and len(column.factors[1]) > 2
                and (unit := float(np.std(known := column.numbers[order])))
            ):
                scores = normal_scores(known, np.array(own)) + SPREAD * rng.standard_normal(self.n)
                index[player] = order[np.minimum(ndtr(scores) * len(order), len(order) - 1).astype(int)]
                # Where one value fills most of the column, small steps in rank never leave it.
                far = rng.random(self.n) < 0.05 * (np.std(column.numbers[index[player]]) < 0.02 * unit)
                index[player, far], kept[player] = rng.choice(order, far.sum()), rng.random(self.n) < 0.1
                samples[player] = np.where(kept[player], 0, column.numbers[index[player]] - own) / unit
                point[player], units[player] = 0, unit
                conditions.append(
                    tr(
                        "{name} (per {step} days)" if column.is_date else "{name} (per {step})",
                        name=self.players.names[player],
                        step=cell_text(float(f"{unit:.3g}")),
                    )
                )
            else:
                same = [
                    self.columns[j].factors[0][index[player]] == self.columns[j].codes_of(cells[[j]]) for j in members
                ]
                samples[player] = kept[player] | np.all(same, 0)
                conditions.append(" and ".join(Column.equality(self.players.columns[j], cells[j]) for j in members))
        outputs = mixer.gather(np.where(kept, self.size + row, index).T)
        return Neighbourhood(samples, point, outputs, conditions, units)


def kept_at_random(p: int, least: int, n: int, rng: np.random.Generator) -> tuple[Array, Array | None]:
    """Masks that keep a uniform number of the p features, from ``least`` to all.

    If no more than n such masks exist, it gives every one, and beside them each one's chance.
    """
    sizes = np.arange(least, p + 1)
    if comb(p, sizes).sum() > n:
        counts = sizes[((rng.permutation(n) + rng.random()) * len(sizes) / n).astype(int)]
        return rng.permuted(np.arange(p) < counts[:, None], axis=1), None
    dropped = [each for size in sizes.tolist() for each in combinations(range(p), p - size)]
    masks = np.ones((len(dropped), p), bool)
    for mask, each in zip(masks, dropped, strict=True):
        mask[list(each)] = False
    return masks, 1 / comb(p, masks.sum(1))
