"""Tree SHAP for a whole ensemble: the work cut into parts, and the parts run over threads."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.threads import parallel
from naze.trees.ensemble import TreeEnsemble
from naze.trees.kernels.mask import MAX_SLOTS, MaskWalk, histogram_size
from naze.trees.kernels.pair import PairWalk
from naze.trees.kernels.path import PathWalk
from naze.trees.kernels.simd import aligned
from naze.trees.kernels.symmetric import SymmetricWalk
from naze.trees.layout import LANES, Walk, programs

PART_MASKS = 1 << 21
CHUNK_ROWS, CHUNK_CELLS = 1 << 12, 1 << 20
KEPT_BYTES = 150 << 20
INLINE_WORK = 1 << 22  # splits times rows: below this, starting threads costs more than they save


@dataclass
class _Part:
    build: Callable[[], Walk]
    work: float  # for one row
    kept: Walk | None = None


class TreeShapley:
    """Exact Shapley values of some outputs of an ensemble, among the players that own its encoded columns.

    With a ``background`` (encoded rows), absent players take its values; without one, the trees' cover decides.
    With ``reuse``, what is prepared for a call is kept for the next, up to a fixed amount of memory,
    which ``siblings`` such solvers share.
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
    ) -> None:
        self.players, owners = np.unique(players, return_inverse=True)
        self.n_outputs, self.pairs, self.threads = len(outputs), pairs, threads
        self.reuse, self._room = reuse, KEPT_BYTES // siblings
        self._symmetric = ensemble.symmetric
        self.means = ensemble.intercept[outputs]  # the expected outputs under the cover
        self._parts: list[_Part] = []
        tiles: dict[tuple[int, int], Array] = {}
        for program in programs(ensemble, owners.astype(np.int32), outputs, threads):
            self.means = self.means + np.bincount(program.trees["output"], program.trees["mean"], len(outputs))
            program = program._replace(trees=program.trees[program.trees["depth"] > 0])
            if not len(program.trees):
                continue
            if background is None:
                self._parts.append(_Part(partial(PathWalk, program), len(program.splits)))
                continue
            # Values are linear in the background, so a large one is taken in tiles, each of bounded memory.
            size, wide = len(background), program.trees["n_slots"].max() > MAX_SLOTS
            while size > LANES and (size > 1 << 16 or histogram_size(program.splits, size) > PART_MASKS):
                size = (size + 1) // 2
            for tile in batches(len(background), size):
                if (key := (tile.start, tile.stop)) not in tiles:
                    tiles[key] = _by_column(background[tile])
                n = tile.stop - tile.start
                build = partial(PairWalk if wide else MaskWalk, program, tiles[key], n, 1 / len(background))
                self._parts.append(_Part(build, max(histogram_size(program.splits, n) / LANES, len(program.splits))))
        self._work = sum(part.work for part in self._parts)

    def __call__(self, x: Array, advance: Callable[[float], None]) -> Array:
        """(n, players used, [players used,] outputs) for encoded rows. ``advance`` hears of each row's worth done."""
        p = len(self.players)
        cells, stride = (p * p, p) if self.pairs else (p, 0)
        stop = np.zeros(1, np.bool_)
        size = min(CHUNK_ROWS, CHUNK_CELLS // max(cells * self.n_outputs, x.shape[1], 1))
        chunks = [(rows, _by_column(x[rows])) for rows in batches(len(x), max(size, LANES))]

        def run(task: tuple[tuple[slice, Array], list[_Part]]) -> Array:
            (rows, columns), parts = task
            phi = aligned((self.n_outputs, cells, columns.shape[1]))
            for part in parts:
                self._walk(part, again=len(chunks) > 1).add(columns, rows.stop - rows.start, phi, stride, stop)
            return phi[..., : rows.stop - rows.start]

        results: Iterable[Array]
        if self._work * max(len(x), LANES) < INLINE_WORK and all(part.kept for part in self._parts):
            tasks = [(chunk, self._parts) for chunk in chunks]
            results = map(run, tasks)
        else:
            tasks = [(chunk, [part]) for part in self._parts for chunk in chunks]
            results = parallel(run, tasks, self.threads)
        total = np.zeros((self.n_outputs, cells, len(x)))
        try:
            for ((rows, _), parts), phi in zip(tasks, results, strict=True):
                total[..., rows] += phi
                advance(phi.shape[2] * (parts[0].work / self._work if len(parts) == 1 else 1))
        finally:
            stop[0] = True  # after Ctrl-C, the kernels that are still running see this and return
        return _laid_out_as_pairs(total.T.reshape(len(x), p, p, self.n_outputs)) if self.pairs else total.T

    def _walk(self, part: _Part, again: bool) -> Walk:
        if part.kept is not None:
            return part.kept
        walk = SymmetricWalk(part.build(), self.pairs, self.reuse) if self._symmetric else part.build()
        if (self.reuse or again) and walk.nbytes < self._room:
            part.kept, self._room = walk, self._room - walk.nbytes
        return walk


def _laid_out_as_pairs(halves: Array) -> Array:
    """Symmetric, with each player's value less its pairs on the diagonal."""
    diagonal = np.arange(halves.shape[1])
    values: Array = halves + halves.swapaxes(1, 2)
    values[:, diagonal, diagonal] = 0
    values[:, diagonal, diagonal] = halves[:, diagonal, diagonal] - values.sum(2)
    return values


def _by_column(rows: Array) -> Array:
    """(columns, rows), padded to an odd number of blocks so that columns do not compete for cache sets."""
    x = aligned((rows.shape[1], (-(-len(rows) // LANES) | 1) * LANES))
    x[:, : len(rows)] = rows.T
    return x
