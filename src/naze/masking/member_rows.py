"""A wrapper on mixed rows: each member by its own fastest route, and then the wrapper's way of combining them."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Self

import numpy as np

from naze.data.groups import Players
from naze.data.table import Table
from naze.masking.mixed_rows import Mixer, TableMixer, TransformedMixer
from naze.models.model import Model
from naze.models.outputs import checked_outputs
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches

CHECKED_ROWS = 32


class MemberMixer:
    """A `Mixer` of the members' ``mixers``, which ``build`` makes. ``outer`` is the player behind each of theirs."""

    def __init__(
        self, model: Model, players: Players, pool: Table, build: Callable[[Model, Players, Table], Mixer]
    ) -> None:
        assert model.members is not None
        self.model, self.members = model, model.members
        self.members.pass_on_trials()
        transformed = TransformedMixer(model, players, pool).pool if model.steps else pool
        inner = self.members.players(players, transformed.width)
        self.outer = inner.outer
        self._columns: Array | slice = self.outer if model.steps else slice(None)
        self._check(transformed.rows(slice(0, CHECKED_ROWS)))
        tables = self.members.tables(transformed)
        self.mixers = [
            build(member, inner.players, rows) for member, rows in zip(self.members.models, tables, strict=True)
        ]

    def _check(self, transformed: Table) -> None:
        pairs = zip(self.members.models, self.members.tables(transformed), strict=True)
        own = [member(rows) for member, rows in pairs]
        self.members.check(self.members.outputs(own), transformed)
        self._width = sum(each.shape[1] for each in own)

    def with_rows(self, table: Table, lead: bool = True) -> Self:
        mixer = copy(self)
        pairs = zip(self.mixers, self.members.tables(self.model.transform(table)), strict=True)
        mixer.mixers = [each.with_rows(rows, lead and not self.model.steps) for each, rows in pairs]
        return mixer

    @property
    def reads_members(self) -> bool:
        """Whether any of them is more than called."""
        return not all(isinstance(each, TableMixer) for each in self.mixers)

    def combined(self, own: list[Array]) -> Array:
        """The wrapper's outputs, from each member's own."""
        outputs = self.model.call(self.model.estimator, lambda: self.members.outputs(own), on_mixed_rows=True)
        return checked_outputs(outputs, len(own[0]), self.model.name)

    def gather(self, index: Array) -> Array:
        index = index[:, self._columns]
        return self.combined([each.gather(index) for each in self.mixers])

    def mix(self, masks: Array, own: Array, other: Array) -> Array:
        masks = masks[:, self._columns]
        return self.combined([each.mix(masks, own, other) for each in self.mixers])

    def _inner(self, players: Array) -> Array:
        return np.flatnonzero(np.isin(self.outer, players))

    def sweep(self, players: Array, points: Table, rows: Array, of: Callable[[Array], Array]) -> Iterator[Array]:
        grids = self.members.tables(self.model.transform(points))
        for part in batches(len(rows), BATCH_CELLS // (len(points) * self._width)):
            own = []
            for mixer, grid in zip(self.mixers, grids, strict=True):
                curves = np.concatenate(list(mixer.sweep(self._inner(players), grid, rows[part], np.asarray)))
                own.append(curves.reshape(-1, curves.shape[2]))
            yield of(self.combined(own)).reshape(len(rows[part]), len(points), -1)

    def in_fast_order(self, rows: Array, players: Array) -> Array:
        for mixer in self.mixers:
            if (order := mixer.in_fast_order(rows, self._inner(players))) is not rows:
                return order
        return rows
