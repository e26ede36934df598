"""Exact SHAP for a sum of small tables, such as an Explainable Boosting Machine.

A table is a game among the few players that own its columns. A coalition's payoff is the table averaged over the
background's bins of the absent columns, so the values of every cell are found at once, and a row only looks them up.
"""

import numpy as np

from naze.data.table import Table
from naze.methods.shap.engine import Advance, Answer, Question
from naze.models.lookups import Lookup, Lookups
from naze.models.outputs import check_totals
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.solvers import exact


class LookupEngine:
    """Without a background, the training weights of the cells stand for one."""

    method = "tree"

    def __init__(self, question: Question, lookups: Lookups) -> None:
        self.question, self.lookups, model = question, lookups, question.model
        k = len(lookups.intercept)
        self.target = question.target(k)
        self.cells_per_row = len(lookups.tables) + len(question.players) ** (1 + question.pairs) * k
        self.tolerance = 1e-9 * sum(np.abs(table.values).max() for table in lookups.tables)
        self.tolerance += 1e-9 * (np.abs(lookups.intercept).max() + 1e-3)
        used = np.array(sorted({column for table in lookups.tables for column in table.columns}), int)
        owners = np.zeros(model.adapter.n_features or 0, int)
        owners[used] = model.owners(question.players, len(owners), used)
        self.mean = lookups.intercept.astype(float)
        self.solved: list[tuple[Array, Array]] = []
        for table, cover in zip(lookups.tables, self._covers(), strict=True):
            weights = cover / cover.sum()
            self.mean = self.mean + np.tensordot(weights, table.values, weights.ndim)
            self.solved.append(_solve(table, weights, owners[list(table.columns)], question.pairs))
        self.base = self.target.of(self.mean[None])[0]

    def _covers(self) -> list[Array]:
        tables, background = self.lookups.tables, self.question.background
        if background is None:
            return [table.cover for table in tables]
        covers = [np.zeros(table.cover.shape) for table in tables]
        for rows in batches(len(background), BATCH_CELLS // (len(tables) + background.width)):
            transformed = self.question.model.transform(background.rows(rows))
            for cover, cells in zip(covers, self.lookups.cells(transformed), strict=True):
                cover += np.bincount(cells, minlength=cover.size).reshape(cover.shape)
        return covers

    def __call__(self, table: Table, advance: Advance, pick: Array | None, check: bool = True) -> Answer:
        question, k = self.question, len(self.mean)
        transformed = question.model.transform(table)
        shape = [len(question.players)] * (1 + question.pairs)
        by_player = np.zeros((*shape, len(table), k))
        for (players, solved), cells in zip(self.solved, self.lookups.cells(transformed), strict=True):
            for place in np.ndindex(solved.shape[:-2]):
                by_player[tuple(players[list(place)])] += solved[place].take(cells, 0)
        totals = self.mean + by_player.reshape(-1, len(table), k).sum(0)
        own = question.model.estimate(transformed) if check else None
        if own is not None:
            check_totals(totals, own, self.tolerance)
        advance(len(table))
        values = np.tensordot(np.moveaxis(by_player, -2, 0), self.target.slopes(k), 1)
        return Answer(values, self.target.of(totals), own=own)


def _solve(table: Lookup, weights: Array, owners: Array, pairs: bool) -> tuple[Array, Array]:
    """The table's players, and their values in each of its cells: (players[, players], cells, k)."""
    players, of_axis = np.unique(owners, return_inverse=True)
    (coalitions,) = exact.all_subsets(len(players), 1 << len(players))
    payoffs = np.empty((len(coalitions), *table.values.shape))
    for payoff, coalition in zip(payoffs, coalitions, strict=True):
        present, absent = (tuple(np.flatnonzero(coalition[of_axis] == state).tolist()) for state in (True, False))
        payoff[...] = (table.values * weights.sum(present, keepdims=True)[..., None]).sum(absent, keepdims=True)
    shares = (exact.pair_weights if pairs else exact.shapley_weights)(coalitions)
    return players, np.tensordot(shares, payoffs.reshape(len(coalitions), weights.size, -1), (0, 0))
