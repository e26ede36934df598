"""Tree SHAP for a whole ensemble: the work cut into parts, and the parts run over threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import prod, sqrt
from typing import Any

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.threads import parallel
from naze.trees.ensemble import TreeEnsemble
from naze.trees.kernels.by_row import add_by_row, join_pairs
from naze.trees.kernels.lists import ListWalk
from naze.trees.kernels.mask import MAX_SLOTS, MaskWalk, histogram_size
from naze.trees.kernels.pair import PairWalk
from naze.trees.kernels.path import PathWalk
from naze.trees.kernels.simd import aligned
from naze.trees.kernels.symmetric import SymmetricWalk
from naze.trees.layout import LANES, Program, Walk, programs

PART_MASKS = 1 << 21
CHUNK_ROWS, CHUNK_CELLS = 1 << 12, 1 << 20
KEPT_BYTES = 150 << 20
INLINE_WORK = 1 << 22  # splits times rows: below this, starting threads costs more than they save
CELL_WORK = 8  # splits that take several times as long as moving one cell into the result
LIST_STEPS = 5
"""Times the root of a tree's splits: those that a histogram takes a background row through in the time of a list."""


@dataclass
class Part:
    """Some trees, and perhaps some background rows: one call of a kernel."""

    build: Callable[[], Walk]
    work: float  # for one row
    unprepared: Walk | None = None  # needs no building, and is the faster way for up to `few_rows`
    few_rows: int = 0
    repays: bool = False  # whether even so few rows are faster by a walk that was built before
    kept: Walk | None = None


def background_parts(program: Program, background: Array, weight: float, tiles: dict[Any, Array]) -> list[Part]:
    """Values are linear in the background, so a large one is taken in tiles, each of bounded memory.

    ``tiles`` keeps them for other programs with the same background.
    """
    size = len(background)
    while size > LANES and (size > 1 << 16 or histogram_size(program.splits, size) > PART_MASKS):
        size = (size + 1) // 2
    is_wide = program.trees["n_slots"].max() > MAX_SLOTS
    n_splits = len(program.splits)
    by_list = LIST_STEPS * sqrt(n_splits * len(program.trees))
    parts = []
    for tile in batches(len(background), size):
        if (key := (tile.start, tile.stop)) not in tiles:
            tiles[key] = by_column(background[tile])
        n = tile.stop - tile.start
        arguments = (program, tiles[key], n, weight)
        work = max(histogram_size(program.splits, n) / LANES, n_splits)
        if is_wide:
            parts.append(Part(partial(PairWalk, *arguments), work))
        else:
            few_rows, repays = int(n_splits / by_list), by_list * n > LANES * work
            parts.append(Part(partial(MaskWalk, *arguments), work, ListWalk(*arguments), few_rows, repays))
    return parts


@contextmanager
def _stopping() -> Iterator[Array]:
    """A flag that is raised at the end. After Ctrl-C, the kernels that are still running see it and return."""
    stop = np.zeros(1, np.bool_)
    try:
        yield stop
    finally:
        stop[0] = True


class Walker:
    """Runs groups of parts over threads, for ``n_players`` and ``n_outputs``.

    With ``reuse``, what is prepared for a call is kept for the next, up to ``room`` bytes.
    """

    def __init__(
        self,
        groups: list[list[Part]],
        n_players: int,
        n_outputs: int,
        *,
        pairs: bool,
        threads: int,
        reuse: bool,
        symmetric: bool,
        room: int = KEPT_BYTES,
    ) -> None:
        self.groups, self.n_players, self.n_outputs = groups, n_players, n_outputs
        self.pairs, self.threads, self.reuse = pairs, threads, reuse
        self.cells = n_players**2 if pairs else n_players
        self._symmetric, self._room = symmetric, room
        self._parts = [part for group in groups for part in group]
        self._work = sum(part.work for part in self._parts)

    def total(self, x: Array, advance: Callable[[float], None], places: Array, n_cells: int) -> Array:
        """(rows, n_cells, outputs): the sum over all groups, with the walker's own cells at their ``places``."""
        total = np.zeros((len(x), n_cells, self.n_outputs))
        is_quick = self._work * max(len(x), LANES) < INLINE_WORK and len(x) <= self._chunk_rows(x)
        if is_quick and all(part.kept for part in self._parts):
            add_by_row(self._run(self._parts, by_column(x), len(x), False, np.zeros(1, np.bool_)), places, total)
            advance(len(x))
        elif self.pairs and len(x) >= self.threads * LANES and self._work < CELL_WORK * self.cells * self.n_outputs:
            self._fill_by_rows(x, advance, places, total)
        else:
            for _, rows, phi in self.each(x, advance):
                add_by_row(phi, places, total[rows])
        return total

    def _fill_by_rows(self, x: Array, advance: Callable[[float], None], places: Array, total: Array) -> None:
        """Where the cells outweigh the trees, a thread takes some rows through all parts, and moves each cell once."""
        chunks = batches(len(x), min(self._chunk_rows(x), -(-len(x) // self.threads)))

        def fill(rows: slice) -> int:
            n: int = rows.stop - rows.start
            add_by_row(self._run(self._parts, by_column(x[rows]), n, True, stop), places, total[rows])
            return n

        with _stopping() as stop:
            for n in parallel(fill, chunks, self.threads):
                advance(n)

    def each(self, x: Array, advance: Callable[[float], None]) -> Iterator[tuple[int, slice, Array]]:
        """A group's number, some of the encoded rows, and the group's (outputs, cells, rows and some padding)."""
        chunks = [(rows, by_column(x[rows])) for rows in batches(len(x), self._chunk_rows(x))]
        tasks = [(number, *chunk) for number in range(len(self.groups)) for chunk in chunks]

        def run(task: tuple[int, slice, Array]) -> Array:
            number, rows, columns = task
            return self._run(self.groups[number], columns, rows.stop - rows.start, len(chunks) > 1, stop)

        with _stopping() as stop:
            for (number, rows, _), phi in zip(tasks, parallel(run, tasks, self.threads), strict=True):
                yield number, rows, phi
                advance((rows.stop - rows.start) * sum(part.work for part in self.groups[number]) / self._work)

    def by_row(self, phi: Array) -> Array:
        """(outputs, cells, rows) as (rows, players, [players,] outputs)."""
        return phi.T.reshape(phi.shape[2], *[self.n_players] * (1 + self.pairs), len(phi))

    def _chunk_rows(self, x: Array) -> int:
        return max(min(CHUNK_ROWS, CHUNK_CELLS // max(self.cells * self.n_outputs, x.shape[1], 1)), LANES)

    def _run(self, parts: list[Part], columns: Array, n_rows: int, again: bool, stop: Array) -> Array:
        phi = aligned((self.n_outputs, self.cells, columns.shape[1]))
        stride = self.n_players if self.pairs else 0
        for part in parts:
            self._walk(part, n_rows, again).add(columns, n_rows, phi, stride, stop)
        if self.pairs:
            join_pairs(phi, self.n_players)
        return phi

    def _walk(self, part: Part, n_rows: int, again: bool) -> Walk:
        if part.kept is not None:
            return part.kept
        if part.unprepared is not None and n_rows <= part.few_rows and not (self.reuse and part.repays):
            return part.unprepared
        walk = SymmetricWalk(part.build(), self.pairs, self.reuse) if self._symmetric else part.build()
        if (self.reuse or again) and walk.nbytes < self._room:
            part.kept, self._room = walk, self._room - walk.nbytes
        else:
            part.repays = False
        return walk


class TreeShapley:
    """Exact Shapley values of some outputs of an ensemble, among the players that own its encoded columns.

    With a ``background`` (encoded rows), absent players take its values; without one, the trees' cover decides.
    With ``reuse``, what is prepared for a call is kept for the next, up to a fixed amount of memory,
    which ``siblings`` such solvers share. The result has the `players` that own a column, or else all ``n_players``.
    """

    def __init__(
        self,
        ensemble: TreeEnsemble,
        players: Array,
        outputs: Array,
        background: Array | None,
        pairs: bool,
        threads: int,
        reuse: bool,
        siblings: int = 1,
        n_players: int | None = None,
    ) -> None:
        used, owners = np.unique(players, return_inverse=True)
        self.players = used if n_players is None else np.arange(n_players)
        self._shape = (len(self.players),) * (1 + pairs)
        places = np.searchsorted(self.players, used)
        self._places = (places[:, None] * len(self.players) + places).ravel() if pairs else places
        self.means = ensemble.intercept[outputs]  # the expected outputs under the cover
        parts: list[Part] = []
        tiles: dict[Any, Array] = {}
        for program in programs(ensemble, owners.astype(np.int32), outputs, threads):
            self.means = self.means + np.bincount(program.trees["output"], program.trees["mean"], len(outputs))
            program = program._replace(trees=program.trees[program.trees["depth"] > 0])
            if not len(program.trees):
                continue
            if background is None:
                parts.append(Part(partial(PathWalk, program), len(program.splits)))
            else:
                parts += background_parts(program, background, 1 / len(background), tiles)
        self.walker = Walker(
            _grouped(parts, CELL_WORK * len(outputs) * len(self._places), threads),
            len(used),
            len(outputs),
            pairs=pairs,
            threads=threads,
            reuse=reuse,
            symmetric=ensemble.symmetric,
            room=KEPT_BYTES // siblings,
        )

    def __call__(self, x: Array, advance: Callable[[float], None]) -> Array:
        """(n, players, [players,] outputs) for encoded rows. ``advance`` hears of each row's worth done."""
        total = self.walker.total(x, advance, self._places, prod(self._shape))
        return total.reshape(len(x), *self._shape, total.shape[-1])


def _grouped(parts: list[Part], enough: float, threads: int) -> list[list[Part]]:
    """Each group's sums are moved into the result, so it should have ``enough`` work to outweigh that."""
    n_groups = min(max(int(sum(part.work for part in parts) / (enough or 1)), threads), len(parts))
    return [parts[i::n_groups] for i in range(n_groups)]


def by_column(rows: Array) -> Array:
    """(columns, rows), padded to an odd number of blocks so that columns do not compete for cache sets."""
    x = aligned((rows.shape[1], (-(-len(rows) // LANES) | 1) * LANES))
    x[:, : len(rows)] = rows.T
    return x
