"""Exact SHAP for tree models, through the steps of a Pipeline that work column by column."""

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


class TreeEngine:
    method = "tree"

    def __init__(self, question: Question) -> None:
        self.question, model = question, question.model
        self.trees = trees = model.trees()
        self.tolerance = trees.tolerance()
        self.target = question.target(len(trees.intercept))
        assert isinstance(self.target, Selection)
        self.offset = self.target.offset
        self.needed = np.flatnonzero(self.target.weights.any(1))  # of the model's own outputs
        players = model.owners(question.players, model.adapter.n_features, trees.sources)

        def solver(background: Array | None, siblings: int = 1) -> TreeShapley:
            return TreeShapley(
                trees, players, self.needed, background, question.pairs, model.threads, question.reused, siblings
            )

        sample = None
        if question.background is None:
            self.solvers = [solver(None)]
            self.mean = self.solvers[0].means
            self.share_means = self.mean[None]
        else:
            sample = model.transform(question.background.rows(slice(0, 256))) if question.checks_once else None
            encoded, own = self._read_background(question.background)
            self.shares = self._shares(len(own))
            self.solvers = [
                solver(encoded if len(share) == len(own) else encoded[share], len(self.shares)) for share in self.shares
            ]
            self.mean, self.share_means = own.mean(0), np.array([own[share].mean(0) for share in self.shares])
        self.weights = self.target.weights[self.needed]
        self.base = self.mean @ self.weights + self.offset
        used = len(self.solvers[0].players) ** (1 + question.pairs) * len(self.needed) * len(self.solvers)
        self.cells_per_row = max(used, len(trees.columns), model.adapter.n_features or 1)
        if question.checks_once:
            self._solve(validation_rows(trees, model.adapter.n_features or 0, sample), lambda _: None, check=True)

    def _read_background(self, background: Table) -> tuple[Array, Array]:
        """The rows encoded, and the model's own outputs for them."""
        model, trees = self.question.model, self.trees
        encoded, own = np.empty((len(background), len(trees.columns))), np.empty((len(background), len(self.needed)))
        for rows in batches(len(background), BATCH_CELLS // max(background.width, model.adapter.n_features or 1)):
            table = model.transform(background.rows(rows))
            encoded[rows], own[rows] = trees.encoding(table, trees.columns), model.estimate(table)[:, self.needed]
        return encoded, own

    def _shares(self, n: int) -> list[Array]:
        budget = self.question.n_samples
        if budget is None or budget >= n:
            return [np.arange(n)]
        if budget < N_SHARES:
            raise ArgumentError(f"n_samples must be at least {N_SHARES} to give a standard error; got {budget}.")
        drawn = np.random.default_rng(self.question.seed).choice(n, budget - budget % N_SHARES, replace=False)
        return list(drawn.reshape(N_SHARES, -1))

    def _solve(self, table: Table, advance: Advance, check: bool) -> tuple[Array, Array, dict[str, Array]]:
        """Each share's values for rows that the estimator takes, the outputs, and the gaps if they were checked."""
        x = self.trees.encoding(table, self.trees.columns)
        values = np.array([solve(x, lambda done: advance(done / len(self.solvers))) for solve in self.solvers])
        totals = self.share_means[:, None] + values.sum(tuple(range(2, values.ndim - 1)))
        if not check:
            return values, totals[0], {}
        own = self.question.model.estimate(table)[:, self.needed]
        return values, own, {"gap": check_totals(totals.mean(0), own, self.tolerance)}

    def __call__(self, table: Table, advance: Advance, pick: Array | None) -> Answer:
        question = self.question
        values, own, notes = self._solve(question.model.transform(table), advance, check=not question.checks_once)
        values = np.tensordot(values, self.weights, 1) if self.weights.size > 1 else values * self.weights[0, 0]
        prediction = own @ self.weights + self.offset
        if len(values) == 1:
            return Answer(self._for_all_players(values[0]), prediction, None, notes)
        sampled, n = sum(map(len, self.shares)), len(question.background or ())
        surplus = (self.share_means - self.mean) @ self.weights
        estimator = ControlledMean()
        estimator.add(values, surplus.reshape(len(values), *[1] * (values.ndim - 2), -1))
        totals = values[0].sum(tuple(range(1, values.ndim - 2))) + surplus[0]
        mean, error = estimator.result(totals, sampled / n)
        return Answer(
            self._for_all_players(mean),
            prediction,
            self._for_all_players(error),
            {**notes, "background_sampled": sampled},
        )

    def _for_all_players(self, values: Array) -> Array:
        """Players that no tree tests get zero."""
        used, p = self.solvers[0].players, len(self.question.players)
        if len(used) == p:
            return values
        full = np.zeros((len(values), *[p] * (values.ndim - 2), values.shape[-1]))
        full[np.ix_(np.arange(len(values)), *[used] * (values.ndim - 2))] = values
        return full
