"""The model on rows that are put together from the cells of other rows."""

from copy import copy
from typing import Protocol, Self

import numpy as np

from naze.core.arrays import Array, batches
from naze.core.joining import join
from naze.core.model import Model
from naze.core.players import Players
from naze.core.table import Table


class Mixer(Protocol):
    """A pool of rows and a model. Indices and masks have one column per player; results are the model's own outputs."""

    def with_rows(self, table: Table, lead: bool = True) -> Self:
        """The same, with ``table`` after the rows of the pool. The model gets its dtypes, if it has the ``lead``."""

    def gather(self, index: Array) -> Array:
        """In row i, player j has its value from row ``index[i, j]`` of the pool."""

    def mix(self, masks: Array, own: Array, other: Array) -> Array:
        """In row i, the players in ``masks[i]`` have their values from row ``own[i]``, the rest from ``other[i]``."""


class TableMixer:
    """Serves any model, which receives the user's own container."""

    def __init__(self, model: Model, players: Players, pool: Table) -> None:
        self.model, self.pool = model, pool
        self._columns = players.of_column if len(players) < pool.width else slice(None)

    def with_rows(self, table: Table, lead: bool = True) -> Self:
        mixer = copy(self)
        mixer.pool = join(self.pool, table, lead)
        return mixer

    def gather(self, index: Array) -> Array:
        return np.concatenate([self.model(self.pool.gather(index[i, self._columns])) for i in self._parts(index)])

    def mix(self, masks: Array, own: Array, other: Array) -> Array:
        tables = (self.pool.mix(masks[i, self._columns], own[i], other[i]) for i in self._parts(masks))
        return np.concatenate([self.model(table) for table in tables])

    def _parts(self, rows: Array) -> list[slice]:
        return batches(len(rows), self.model.batch_rows(self.pool))
