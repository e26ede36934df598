"""The model on rows that are put together from the cells of other rows."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Protocol, Self

import numpy as np

from naze.data.groups import Players
from naze.data.joining import join, same_types
from naze.data.table import Table
from naze.models.model import Model
from naze.models.outputs import check_totals
from naze.models.witness import REGROUPED, agree
from naze.runtime.arrays import Array
from naze.runtime.batching import MAX_POOL_CELLS, batches
from naze.runtime.errors import DataError, ModelError, UnsupportedModelError

CHECKED_ROWS = 16


class Mixer(Protocol):
    """A pool of rows and a model. Indices and masks have one column per player; results are the model's own outputs."""

    def with_rows(self, table: Table, lead: bool = True) -> Self:
        """The same, with ``table`` after the rows of the pool. The model gets its dtypes, if it has the ``lead``."""

    def gather(self, index: Array) -> Array:
        """In row i, player j has its value from row ``index[i, j]`` of the pool."""

    def mix(self, masks: Array, own: Array, other: Array) -> Array:
        """In row i, the players in ``masks[i]`` have their values from row ``own[i]``, the rest from ``other[i]``."""

    def sweep(self, players: Array, points: Table, rows: Array, of: Callable[[Array], Array]) -> Iterator[Array]:
        """Some rows of the pool with the values of ``players`` from each of ``points``: (rows, points, k), in parts.

        ``of`` maps the model's own outputs to the k wanted.
        """

    def in_fast_order(self, rows: Array, players: Array) -> Array:
        """The rows in the order in which a `sweep` over those players takes least time."""


class TableMixer:
    """Serves any model, which receives the user's own container."""

    def __init__(self, model: Model, players: Players, pool: Table) -> None:
        self.model, self.pool, self.n_players = model, pool, len(players)
        self._columns: Array | slice = players.of_column if len(players) < pool.width else slice(None)
        self._predict: Callable[[Table], Array] = model

    def with_rows(self, table: Table, lead: bool = True) -> Self:
        mixer = copy(self)
        mixer.pool = join(self.pool, table, lead)
        if not same_types(self.pool, table):
            mixer._check_rows(self.pool, 0)
            mixer._check_rows(table, len(self.pool))
        return mixer

    def _check_rows(self, original: Table, start: int) -> None:
        """Rows must mean to the model what they did before they were given a common container and dtypes."""
        rows = np.unique(np.linspace(0, len(original) - 1, CHECKED_ROWS).astype(int))
        try:
            before = self._predict(original.rows(rows))
        except ModelError:
            return  # it takes them only in the common form
        if not agree(self._predict(self.pool.rows(start + rows)), before, max(self.model.adapter.tolerance, REGROUPED)):
            raise DataError(
                "The model predicts otherwise once the data and the background have the same container and dtypes, "
                "which mixing their cells needs. Pass both in the form that the model was trained on."
            )

    def gather(self, index: Array) -> Array:
        return np.concatenate([self._predict(self.pool.gather(index[i, self._columns])) for i in self._parts(index)])

    def mix(self, masks: Array, own: Array, other: Array) -> Array:
        return np.concatenate([self._predict(self.table(masks[i], own[i], other[i])) for i in self._parts(masks)])

    def table(self, masks: Array, own: Array, other: Array) -> Table:
        if masks.strides[0]:
            return self.pool.mix(masks[:, self._columns], own, other)
        return self.pool.mix(np.broadcast_to(masks[0, self._columns], (len(own), self.pool.width)), own, other)

    def sweep(self, players: Array, points: Table, rows: Array, of: Callable[[Array], Array]) -> Iterator[Array]:
        mixer, donors = self.with_rows(points, lead=False), len(self.pool) + np.arange(len(points))
        mask = np.isin(np.arange(self.n_players), players)
        for part in batches(len(rows), self.model.batch_rows(self.pool) // len(points)):
            others = rows[part].repeat(len(points))
            given = mixer.mix(np.broadcast_to(mask, (len(others), len(mask))), np.resize(donors, len(others)), others)
            yield of(given).reshape(len(rows[part]), len(points), -1)

    def in_fast_order(self, rows: Array, players: Array) -> Array:
        return rows

    def _parts(self, rows: Array) -> list[slice]:
        return batches(len(rows), self.model.batch_rows(self.pool))


class TransformedMixer(TableMixer):
    """For a Pipeline that works column by column: its steps run once, and the columns that come out are mixed."""

    def __init__(self, model: Model, players: Players, pool: Table) -> None:
        width = model.adapter.n_features or model.transform(pool.rows(slice(0, 1))).width
        owners = model.owners(players, width, np.arange(width))
        if len(pool) * width > MAX_POOL_CELLS:
            raise UnsupportedModelError("its transformed rows would not fit in the working memory")
        super().__init__(model, players, model.transform(pool))
        self._columns, self._predict = owners, model.estimate
        # A step that looks across rows, such as a rank within the batch, would not survive this.
        index = np.random.default_rng(0).integers(len(pool), size=(64, len(players)))
        own = TableMixer(model, players, pool).gather(index)
        check_totals(self.gather(index), own, 1e-5 * np.abs(own).max())

    def with_rows(self, table: Table, lead: bool = True) -> Self:
        return super().with_rows(self.model.transform(table), lead=False)
