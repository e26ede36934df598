"""A linear model on mixed rows: each row of the pool is kept as its players' parts in the score."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Self

import numpy as np
from scipy import sparse

from naze.data.groups import Players
from naze.data.table import SparseTable, Table, choose_rows
from naze.models.model import Model
from naze.models.outputs import check_totals
from naze.models.units import as_own_outputs
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, MAX_POOL_CELLS, batches
from naze.runtime.errors import UnsupportedModelError

CHECKED_ROWS = 256


def weights_by_player(weights: Array, owners: Array, n_players: int) -> sparse.csr_array:
    """(columns, players * k): a row times this gives each player's part in each of the k scores."""
    width, k = weights.shape
    cells = (np.arange(width).repeat(k), (k * owners[:, None] + np.arange(k)).ravel())
    return sparse.csr_array((weights.ravel(), cells), (width, n_players * k))


class LinearMixer:
    """A `Mixer`. Rows that join the pool are first compared with the model's own outputs."""

    def __init__(self, model: Model, players: Players, pool: Table) -> None:
        self.model, self.n_players = model, len(players)
        self.link = model.link()
        weights = model.weights()
        width, self.n_scores = weights.shape
        if len(pool) * len(players) * self.n_scores > MAX_POOL_CELLS:
            raise UnsupportedModelError("the parts of its rows would not fit in the working memory")
        owners, k = model.owners(players, width, np.arange(width)), self.n_scores
        self._to_players = weights_by_player(weights, owners, len(players))
        first = model.transform(pool.rows(slice(0, 1)))
        raw = np.asarray(model.call(model.estimator, lambda: model.adapter.raw(first)), float).ravel()
        if len(raw) != k:
            raise UnsupportedModelError("it has not one set of coefficients for each output")
        self.intercept = raw - self._parts(first)[0].sum(0)
        self.pool = np.empty((0, len(players), k))
        self._append(pool)

    def _parts(self, transformed: Table) -> Array:
        """(rows, players, scores)."""
        features = transformed.native if isinstance(transformed, SparseTable) else transformed.numbers()
        parts = features @ self._to_players
        return np.asarray(parts.toarray() if sparse.issparse(parts) else parts).reshape(
            len(transformed), -1, self.n_scores
        )

    def _append(self, table: Table) -> None:
        model, found = self.model, [self.pool]
        for part in batches(len(table), model.batch_rows(table, dense=True)):
            transformed = model.transform(table.rows(part))
            some = np.arange(0, len(transformed), len(table) // CHECKED_ROWS + 1)
            own = model.estimate(transformed.rows(some))
            found.append(self._parts(transformed))
            self.width, parts = own.shape[1], found[-1][some]
            size = (np.abs(parts).sum(1) + np.abs(self.intercept)).max()
            if self.link == "log":
                size *= np.abs(own).max()
            check_totals(self.linked(parts.sum(1) + self.intercept), own, 1e-5 * size)
        self.pool = np.concatenate(found)

    def with_rows(self, table: Table, lead: bool = True) -> Self:
        mixer = copy(self)
        mixer._append(table)
        return mixer

    def scores_of(self, rows: Array) -> Array:
        """The raw outputs of some rows of the pool."""
        return np.asarray(self.pool[rows].sum(1) + self.intercept)

    def linked(self, scores: Array) -> Array:
        return as_own_outputs(self.link, scores, self.width)

    def gather(self, index: Array) -> Array:
        scores = np.tile(self.intercept, (len(index), 1))
        for player, rows in enumerate(index.T):
            scores += self.pool[rows, player]
        return self.linked(scores)

    def mix(self, masks: Array, own: Array, other: Array) -> Array:
        return self.gather(choose_rows(masks, own, other))

    def sweep(self, players: Array, points: Table, rows: Array, of: Callable[[Array], Array]) -> Iterator[Array]:
        added = self._parts(self.model.transform(points))[:, players].sum(1)
        for part in batches(len(rows), BATCH_CELLS // added.size):
            rest = self.scores_of(rows[part]) - self.pool[rows[part]][:, players].sum(1)
            scores = (rest[:, None] + added).reshape(-1, self.n_scores)
            yield of(self.linked(scores)).reshape(len(rest), len(points), -1)

    def in_fast_order(self, rows: Array, players: Array) -> Array:
        return rows
