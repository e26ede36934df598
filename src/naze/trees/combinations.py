"""Tree SHAP where a split may test several columns at once, as CatBoost's do by default."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from math import comb

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.threads import parallel
from naze.trees.ensemble import TreeEnsemble
from naze.trees.kernels.cohorts import Cohorts, add_marginal_values, find_cohorts
from naze.trees.kernels.combined import LEVEL, PLAIN, CombinedTrees, add_path_values
from naze.trees.kernels.levels import find_readers
from naze.trees.kernels.statistics import Statistics

MAX_PLAYERS = 12
"""In one tree. Each one more doubles the work. Plain values by cover take the 16 that CatBoost's deepest tree has."""
MAX_PLAYERS_BY_COVER = 16
PART_TREES, PART_CELLS = 64, 1 << 21
N_PARTS = 64  # against a background
KEPT_BYTES = 150 << 20
INLINE_ROWS = 8  # up to this, and with no background, starting threads costs more than they save

type Adding = Callable[[slice, Array, Array, bool], None]
"""From some trees, rows by column, where to add their values, and whether to keep what is prepared."""


@dataclass(kw_only=True)
class CombinedEnsemble(TreeEnsemble):
    """Symmetric trees, with their nodes level by level, which test plain columns and ``statistics`` of those.

    As given, the nodes number the statistics from ``n_plain`` on. `columns` are then the plain columns in use, and a
    node's column from ``len(columns)`` on is a statistic.
    """

    statistics: Statistics
    n_plain: int
    symmetric: bool = True

    def __post_init__(self) -> None:
        given = self.nodes.column
        super().__post_init__()
        self.columns = np.union1d(self.columns[self.columns < self.n_plain], self.statistics.parts["column"])
        self.statistics = self.statistics.among(self.columns)
        places = np.concatenate(
            [np.zeros(self.n_plain, int), len(self.columns) + np.arange(len(self.statistics.lookups))]
        )
        places[self.columns] = np.arange(len(self.columns))
        self.nodes = self.nodes._replace(column=places[given].astype(np.int32))


class CombinedShapley:
    """What `TreeShapley` is for other trees, with the same arguments."""

    def __init__(
        self,
        ensemble: CombinedEnsemble,
        players: Array,
        outputs: Array,
        background: Array | None,
        pairs: bool,
        threads: int,
        reuse: bool,
        siblings: int = 1,
    ) -> None:
        self.players, owners = np.unique(players, return_inverse=True)
        self.trees = trees = laid_out(ensemble, owners, outputs)
        self._threads, self._reuse, self._room = threads, reuse, KEPT_BYTES // siblings
        self._pairs = pairs
        self.shape = (len(outputs), len(self.players), len(self.players) if pairs else 1)
        self.means = ensemble.intercept[outputs] + _mean_under_cover(ensemble)[outputs]
        depth, n_players = trees.levels.shape[1], trees.players.shape[1]
        self._by_cover = background is None
        self.background = np.zeros((0, 0)) if background is None else np.ascontiguousarray(background.T)
        most = MAX_PLAYERS_BY_COVER if background is None and not pairs else MAX_PLAYERS
        if n_players > most:
            raise UnsupportedModelError(f"one tree tests combinations among more than {most} columns")
        self.weights = coalition_weights(n_players, pairs)
        self._table_shape = (len(outputs), n_players, n_players if pairs else 1, 1 << depth)
        self._most_rows = PART_CELLS >> (0 if background is None else n_players)
        if background is None:
            size = min(PART_TREES, PART_CELLS // int(np.prod(self._table_shape)))
        else:
            size = len(trees.depths) // N_PARTS
        self._parts = batches(len(trees.depths), max(size, 1))
        self._tables: dict[int, tuple[Array, Array]] = {}
        self._cohorts: dict[tuple[int, int], Cohorts] = {}

    def __call__(self, x: Array, advance: Callable[[float], None]) -> Array:
        """(n, players used, [players used,] outputs) for encoded rows. ``advance`` hears of each row's worth done."""
        add = self._add_by_cover if self._by_cover else self._add_by_background
        total = np.zeros((*self.shape, len(x)))
        for rows, phi in self.each(x, advance, add, self.shape):
            total[..., rows] += phi
        return self.by_row(total if self._by_cover else total / self.background.shape[1])

    def each(
        self, x: Array, advance: Callable[[float], None], add: Adding, shape: tuple[int, ...]
    ) -> Iterator[tuple[slice, Array]]:
        """What ``add`` gives for each chunk of rows and each part of the trees, with the rows as a last axis."""
        size = min(self._most_rows, PART_CELLS // int(np.prod(shape)))
        chunks = [(rows, np.ascontiguousarray(x[rows].T)) for rows in batches(len(x), max(size, 1))]
        tasks = [(rows, columns, part) for rows, columns in chunks for part in self._parts]
        keep = self._reuse or len(chunks) > 1

        def run(task: tuple[slice, Array, slice]) -> tuple[slice, Array]:
            rows, columns, part = task
            phi = np.zeros((*shape, columns.shape[1]))
            add(part, columns, phi, keep)
            return rows, phi

        is_small = self._by_cover and len(x) <= INLINE_ROWS
        for rows, phi in map(run, tasks) if is_small else parallel(run, tasks, self._threads):
            yield rows, phi
            advance(phi.shape[-1] / len(self._parts))

    def by_row(self, phi: Array) -> Array:
        return phi.T if self._pairs else phi[:, :, 0].T

    def _add_by_cover(self, part: slice, x: Array, phi: Array, keep: bool) -> None:
        """A leaf's values are worked out when the first row reaches it."""
        if part.start in self._tables:
            tables, filled = self._tables[part.start]
        else:
            tables = np.empty((part.stop - part.start, *self._table_shape))
            filled = np.zeros((len(tables), tables.shape[-1]), bool)
            if keep and self._takes(tables.nbytes):
                self._tables[part.start] = tables, filled
        add_path_values(self.trees, part.start, x, self.weights, tables, filled, phi)

    def _add_by_background(self, part: slice, x: Array, phi: Array, keep: bool) -> None:
        """Values are linear in the background, so a large one is taken in tiles, each of bounded memory."""
        for number, tile in enumerate(batches(self.background.shape[1], self._most_rows)):
            for t in range(part.start, part.stop):
                add_marginal_values(self.trees, t, x, self.cohorts(t, number, tile, keep), self.weights, phi)

    def cohorts(self, t: int, number: int, rows: slice | Array, keep: bool) -> Cohorts:
        """Of some background rows in one tree, which are known again by their ``number``."""
        cohorts = self._cohorts.get((t, number))
        if cohorts is None:
            cohorts = find_cohorts(self.trees, t, np.ascontiguousarray(self.background[:, rows]))[0]
            if keep and self._takes(sum(each.nbytes for each in cohorts)):
                self._cohorts[t, number] = cohorts
        return cohorts

    def _takes(self, nbytes: int) -> bool:
        """Whether there is room to keep so much more, which is then booked."""
        if nbytes > self._room:
            return False
        self._room -= nbytes
        return True


@cache
def coalition_weights(most: int, pairs: bool) -> Array:
    """(players, players or 1, coalitions): each payoff's weight in a value, or in half of a pair's interaction.

    It serves games of up to ``most`` players. The coalitions of a game of n start at ``2**n - 1``.
    """
    weights = np.zeros((most, most if pairs else 1, 2 << most))
    for n in range(1, most + 1):
        present = np.arange(1 << n) >> np.arange(n)[:, None] & 1
        sizes, signs = present.sum(0), 2 * present - 1
        values = signs * _order_weights(n)[sizes - present]
        own = weights[:n, :n, (1 << n) - 1 : (2 << n) - 1]
        if not pairs or n == 1:
            own[:, 0] = values
            continue
        others = sizes - present[:, None] - present
        own[:] = signs[:, None] * signs * _order_weights(n - 1)[others.clip(0, n - 2)] / 2
        diagonal = np.arange(n)
        own[diagonal, diagonal] = 0
        own[diagonal, diagonal] = values - own.sum(1)
    return weights


def _order_weights(n: int) -> Array:
    """The chance that a given set of so many others comes before a player, in a random order of n."""
    return np.array([1 / (n * comb(n - 1, size)) for size in range(n)])


def laid_out(ensemble: CombinedEnsemble, owners: Array, outputs: Array) -> CombinedTrees:
    nodes, statistics, roots = ensemble.nodes, ensemble.statistics, ensemble.starts[:-1]
    depths = np.log2(np.diff(ensemble.starts) + 1).astype(np.int64) - 1
    first_nodes = roots[:, None] + (1 << (depths[:, None] - 1 - np.arange(depths.max())).clip(0)) - 1
    columns = nodes.column[first_nodes]
    levels = np.zeros(columns.shape, LEVEL)
    levels["column"], levels["lookup"] = columns, np.where(columns < len(owners), PLAIN, columns - len(owners))
    levels["threshold"], levels["missing_left"] = nodes.threshold[first_nodes], nodes.missing_left[first_nodes]

    tested, lookups = np.concatenate([owners, owners[statistics.parts["column"]]]), statistics.lookups
    firsts = np.concatenate([np.arange(len(owners)), len(owners) + lookups["first_part"]])
    counts = np.concatenate([np.ones(len(owners), int), lookups["n_parts"]])
    readers, players = np.zeros(columns.shape, np.int64), np.full((len(roots), columns.shape[1] * counts.max() + 2), -1)
    most = find_readers(depths, np.stack([firsts, firsts + counts], 1)[columns], tested, readers, players)
    levels["readers"] = readers
    players = players[:, : max(most, 2)].copy()  # so that a table of pairs differs in shape from one of values
    values = np.ascontiguousarray(nodes.value[:, outputs].T)
    return CombinedTrees(depths, levels, players, roots, nodes.cover, values, owners, statistics)


def _mean_under_cover(ensemble: CombinedEnsemble) -> Array:
    nodes = ensemble.nodes
    whole = nodes.cover[ensemble.starts[:-1]].repeat(np.diff(ensemble.starts))
    return np.asarray(np.where(nodes.left < 0, nodes.cover / whole, 0) @ nodes.value)
