"""Exact SHAP for tree models, through the steps of a Pipeline that work column by column."""

from typing import Any, NamedTuple

import numpy as np

from naze.data.table import Table
from naze.methods.shap.engine import Advance, Answer, Question
from naze.models.outputs import check_totals
from naze.models.target import Selection
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError
from naze.solvers.control import ControlledMean
from naze.trees.tree_shap import TreeShapley
from naze.trees.validation_rows import validation_rows

N_SHARES = 16
"""A sampled background is cut into this many equal shares, whose spread gives the standard error."""


class _Rows(NamedTuple):
    encoded: Array
    own: Array | None  # the model's own outputs


class TreeEngine:
    method = "tree"

    def __init__(self, question: Question) -> None:
        self.question, model = question, question.model
        self.trees = trees = model.trees()
        self.tolerance = trees.tolerance()
        self.target = question.target(len(trees.intercept))
        assert isinstance(self.target, Selection)
        self.needed = np.flatnonzero(self.target.weights.any(1))  # of the model's own outputs
        self.weights, self.offset = self.target.weights[self.needed], self.target.offset
        self.owners = model.owners(question.players, model.adapter.n_features, trees.sources)
        self._background: _Rows | None = None
        if question.background is None:
            self._prepare_paths()
        else:
            self._prepare_background(question.background)
        self.base = self.mean @ self.weights + self.offset
        cells = len(self.solvers[0].players) ** (1 + question.pairs) * len(self.needed) * len(self.solvers)
        self.cells_per_row = max(cells, len(trees.columns), model.adapter.n_features or 1)
        if question.checks_once:
            self._check_on_made_up_rows()

    def _solver(self, background: Array | None, siblings: int = 1) -> TreeShapley:
        question = self.question
        threads = question.model.threads
        return TreeShapley(
            self.trees, self.owners, self.needed, background, question.pairs, threads, question.reused, siblings
        )

    def _prepare_paths(self) -> None:
        self.solvers = [self._solver(None)]
        self.mean = self.solvers[0].means
        self.share_means = self.mean[None]

    def _prepare_background(self, background: Table) -> None:
        model = self.question.model
        size = BATCH_CELLS // max(background.width, model.adapter.n_features or 1)
        parts = [self._read(background.rows(rows), with_outputs=True) for rows in batches(len(background), size)]
        encoded = np.concatenate([part.encoded for part in parts])
        own = np.concatenate([part.own for part in parts if part.own is not None])
        if not self.question.reused:
            self._background = _Rows(encoded, own)
        own = own[:, self.needed]
        self.shares = self._shares(len(own))
        if len(self.shares) == 1:
            self.solvers = [self._solver(encoded)]
        else:
            self.solvers = [self._solver(encoded[share], len(self.shares)) for share in self.shares]
        self.mean = own.mean(0)
        self.share_means = np.array([own[share].mean(0) for share in self.shares])

    def _shares(self, n: int) -> list[Array]:
        budget = self.question.n_samples
        if budget is None or budget >= n:
            return [np.arange(n)]
        if budget < N_SHARES:
            raise ArgumentError(f"n_samples must be at least {N_SHARES} to give a standard error; got {budget}.")
        drawn = np.random.default_rng(self.question.seed).choice(n, budget - budget % N_SHARES, replace=False)
        return list(drawn.reshape(N_SHARES, -1))

    def _check_on_made_up_rows(self) -> None:
        model, background = self.question.model, self.question.background
        sample = None if background is None else model.transform(background.rows(slice(0, 256)))
        table = validation_rows(self.trees, model.adapter.n_features or 0, sample)
        values = self._solve(self.trees.encoding(table, self.trees.columns), lambda _: None)
        self._check(values, model.estimate(table))

    def _read(self, table: Table, with_outputs: bool) -> _Rows:
        if table is self.question.background and self._background is not None:
            return self._background  # the data is its own background
        model = self.question.model
        transformed = model.transform(table)
        encoded = self.trees.encoding(transformed, self.trees.columns)
        return _Rows(encoded, model.estimate(transformed) if with_outputs else None)

    def _solve(self, encoded: Array, advance: Advance) -> Array:
        """(shares, rows, players[, players], needed outputs)."""
        return np.array([solve(encoded, lambda done: advance(done / len(self.solvers))) for solve in self.solvers])

    def _totals(self, values: Array) -> Array:
        by_share = self.share_means[:, None] + values.sum(tuple(range(2, values.ndim - 1)))
        return np.asarray(by_share[0] if len(by_share) == 1 else by_share.mean(0))

    def _check(self, values: Array, own: Array) -> Array:
        return check_totals(self._totals(values), own[:, self.needed], self.tolerance)

    def __call__(self, table: Table, advance: Advance, pick: Array | None, check: bool = True) -> Answer:
        encoded, own = self._read(table, with_outputs=check)
        values = self._solve(encoded, advance)
        notes: dict[str, Any] = {} if own is None else {"gap": self._check(values, own)}
        if self.question.checks_once:  # the first call must give what later ones do
            notes.clear()
        totals = self._totals(values) if own is None or self.question.checks_once else own[:, self.needed]
        prediction = totals @ self.weights + self.offset
        values = np.tensordot(values, self.weights, 1) if self.weights.size > 1 else values * self.weights[0, 0]
        if len(values) == 1:
            return Answer(self._for_all_players(values[0]), prediction, None, notes, own)
        notes["background_sampled"] = sampled = sum(map(len, self.shares))
        mean, error = self._over_shares(values, sampled / len(self.question.background or ()))
        return Answer(self._for_all_players(mean), prediction, self._for_all_players(error), notes, own)

    def _over_shares(self, values: Array, sampled: float) -> tuple[Array, Array]:
        """The mean and its error. How far each share's mean output lies from the whole background's is a control."""
        surplus = (self.share_means - self.mean) @ self.weights
        estimator = ControlledMean()
        estimator.add(values, surplus.reshape(len(values), *[1] * (values.ndim - 2), -1))
        totals = values[0].sum(tuple(range(1, values.ndim - 2))) + surplus[0]
        return estimator.result(totals, sampled)

    def _for_all_players(self, values: Array) -> Array:
        """Players that no tree tests get zero."""
        used, p = self.solvers[0].players, len(self.question.players)
        if len(used) == p:
            return values
        full = np.zeros((len(values), *[p] * (values.ndim - 2), values.shape[-1]))
        full[np.ix_(np.arange(len(values)), *[used] * (values.ndim - 2))] = values
        return full
