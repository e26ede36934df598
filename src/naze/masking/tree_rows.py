"""A tree model on mixed rows, with neither its Pipeline nor its library in the loop."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from naze.data.groups import Players
from naze.data.table import Table, choose_rows
from naze.models.model import Model
from naze.models.outputs import check_totals
from naze.models.units import as_own_outputs
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, MAX_POOL_CELLS, batches
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.threads import in_worker, parallel
from naze.trees.kernels.chain import Path, add_steps, centred, spread_rows
from naze.trees.kernels.predict import BITS, Forest, Ranks, gather_blocks, predict
from naze.trees.kernels.simd import aligned
from naze.trees.kernels.sliced import BLOCKS, SlicedForest
from naze.trees.layout import LANES, programs

CHECKED_ROWS = 1024
TASK_WORK = 1 << 23  # rows times trees


class TreeMixer:
    """A `Mixer` over encoded rows. Rows that join the pool are first compared with the model's own outputs."""

    def __init__(self, model: Model, players: Players, pool: Table) -> None:
        self.model, self.trees = model, model.trees()
        self.link = model.link()
        self.owners = model.owners(players, model.adapter.n_features, self.trees.sources)
        self.threads, self.tolerance = model.threads, self.trees.tolerance()
        outputs = np.arange(len(self.trees.intercept))
        gives_both_chances = model.is_raw and model.unit == "probability" and len(model.adapter.classes or ()) == 2
        self.outputs = outputs = outputs[-1:] if gives_both_chances else outputs
        self.programs = programs(self.trees, self.owners.astype(np.int32), outputs, model.threads, whole=True)
        self.intercept, self.ranks = self.trees.intercept[outputs], Ranks(self.programs, len(self.owners))
        for program in self.programs:
            constant = program.trees[program.trees["depth"] == 0]
            np.add.at(self.intercept, constant["output"], constant["mean"])
        self.forests = [self.ranks.forests(program) for program in self.programs]
        self._summed = list(self._for_sums())
        self.n_players, self.encoded = len(players), np.empty((0, len(self.owners)))
        self.pool = self.ranks(self.encoded)
        self._append(pool)

    def _for_sums(self) -> Iterator[tuple[int, Forest | SlicedForest]]:
        for program, forests in zip(self.programs, self.forests, strict=True):
            trees = program.trees[program.trees["depth"] > 0]
            for output, forest in forests:
                sizes = (trees["stop"] - trees["start"])[trees["output"] == output]
                yield output, SlicedForest.of(forest, sizes) or forest

    def with_rows(self, table: Table, lead: bool = True) -> Self:
        mixer = copy(self)
        mixer._append(table)
        return mixer

    def _append(self, table: Table) -> None:
        model, trees, start = self.model, self.trees, len(self.pool)
        if not start and len(table) * len(self.owners) > MAX_POOL_CELLS:
            raise UnsupportedModelError("its encoded rows would not fit in the working memory")
        encoded, checked, outputs = [], [], []
        for part in batches(len(table), 4 * model.batch_rows(table, dense=True)):
            transformed = model.transform(table.rows(part))
            encoded.append(trees.encoding(transformed, trees.columns))
            some = np.arange(0, len(transformed), len(table) // CHECKED_ROWS + 1)
            checked.append(part.start + some)
            outputs.append(model.estimate(transformed.rows(some)))
        self.encoded = np.concatenate(encoded)  # the newest rows only
        self.pool = np.concatenate([self.pool, self.ranks(self.encoded)])
        rows, own = np.concatenate(checked), np.concatenate(outputs)
        self.width = own.shape[1]
        rounding = 0 if model.is_raw else 1e-6 * np.abs(own).max()
        mine = self.gather(self.whole_rows(start + rows))
        check_totals(mine, own, self.tolerance * (np.abs(own).max() if self.link == "log" else 1) + rounding)

    def whole_rows(self, rows: Array) -> Array:
        """The index that gives rows of the pool as they are."""
        return np.repeat(rows.astype(np.int32)[:, None], self.n_players, 1)

    def scores_of(self, rows: Array) -> Array:
        """The raw outputs of some rows of the pool."""
        parts = batches(len(rows), BATCH_CELLS // self.n_players)
        return np.concatenate([self.scores(self.whole_rows(rows[part])) for part in parts])

    @cached_property
    def _chain_forests(self) -> list[tuple[int, Forest]]:
        found = []
        for program, forests in zip(self.programs, self.forests, strict=True):
            starts = program.trees["start"][program.trees["depth"] > 0]
            found += [(output, centred(forest, starts)) for output, forest in forests]
        return found

    def add_steps(self, row: int, references: Array, players: Array, times: Array, steps: Array) -> None:
        """Add to ``steps``, (scores, blocks, players, lanes), what each player adds from a reference to a row.

        Each reference has two lanes of ``times``. ``players`` gives the place there of each of the mixer's own.
        """
        others = aligned((2 * len(references) // LANES, len(self.owners), LANES), self.pool.dtype)
        spread_rows(self.pool, references, others)
        path = Path.of_depth(max((program.trees["depth"].max() for program in self.programs), default=0))
        for output, trees in self._chain_forests:
            add_steps(trees, self.pool[row], others, players[self.owners], times, path, steps[output])

    def mix(self, masks: Array, own: Array, other: Array) -> Array:
        return self.gather(choose_rows(masks, own, other))

    def gather(self, index: Array) -> Array:
        return self.linked(self.scores(index))

    def scores(self, index: Array) -> Array:
        """The raw outputs, (rows, k)."""
        index = np.ascontiguousarray(index, np.int32)

        def run(rows: slice) -> Array:
            x, missing = self._blocks(index[rows])
            out = aligned((len(self.intercept), len(x) * LANES))
            for output, forest in self._summed:
                if isinstance(forest, SlicedForest):
                    forest.add(x, out[output])
                else:
                    predict(forest, x, missing, BITS, out[output])
            return np.asarray(out[:, : rows.stop - rows.start].T + self.intercept)

        size = min(TASK_WORK // (len(self.trees.output) + 1), BATCH_CELLS // (len(self.intercept) + len(self.owners)))
        size = min(size, len(index) // (1 if in_worker() else self.threads) + 1)
        size = max(size // (BLOCKS * LANES) + 1, 8) * BLOCKS * LANES
        tasks = [slice(start, min(start + size, len(index))) for start in range(0, len(index), size)]
        alone = min(len(tasks), self.threads) == 1 or in_worker()
        return np.concatenate(list(map(run, tasks) if alone else parallel(run, tasks, self.threads)))

    def _blocks(self, index: Array) -> tuple[Array, Array]:
        x = aligned((-(-len(index) // LANES), len(self.owners), LANES), self.pool.dtype)
        missing = np.empty(x.shape[:2], np.int64)
        gather_blocks(self.pool, self.owners, index, x, missing)
        return x, missing

    def sweep(self, players: Array, points: Table, rows: Array, of: Callable[[Array], Array]) -> Iterator[Array]:
        from naze.trees.kernels import sweep as sweep_kernel

        grid, k = self.trees.encoding(self.model.transform(points), self.trees.columns), len(self.intercept)
        pairs = zip(self.programs, self.forests, strict=True)
        walks = [walk for program, forests in pairs for walk in sweep_kernel.prepare(program, forests, players, grid)]

        def run(part: slice) -> Array:
            x, missing = self._blocks(self.whole_rows(rows[part]))
            steps = aligned((k, len(x), len(grid), LANES))
            for output, forest, places in walks:
                sweep_kernel.sweep(forest, places, x, missing, BITS, steps[output])
            scores = (
                steps.cumsum(2).transpose(1, 3, 2, 0).reshape(-1, k)[: len(rows[part]) * len(grid)] + self.intercept
            )
            return of(self.linked(scores)).reshape(len(rows[part]), len(grid), -1)

        size = min(
            TASK_WORK // (len(self.trees.output) + 1),
            BATCH_CELLS // 32 // (len(grid) * k),
            len(rows) // self.threads + 1,
        )
        return parallel(run, batches(len(rows), max(size, LANES)), self.threads)

    def in_fast_order(self, rows: Array, players: Array) -> Array:
        """Along a Z-order curve through the most tested columns, so that the rows of a block share their paths."""
        nodes = self.trees.nodes
        splits = nodes.left >= 0
        use = np.bincount(nodes.column[splits], nodes.cover[splits], len(self.owners)) * ~np.isin(self.owners, players)
        key, values = np.zeros(len(rows), np.int64), self.pool[rows][:, np.argsort(-use)[:6]].T
        ranks = [np.searchsorted(np.sort(each[:: len(each) // 64 + 1])[4::4], each) for each in values]
        for bit, rank in product((3, 2, 1, 0), ranks):
            key = key << 1 | rank >> bit & 1
        return np.asarray(rows[np.argsort(key, kind="stable")])

    def linked(self, scores: Array) -> Array:
        """Raw outputs on the model's scale."""
        return as_own_outputs(self.link, scores, self.width)
