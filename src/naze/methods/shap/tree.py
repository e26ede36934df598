"""SHAP for tree models, through the steps of a Pipeline that work column by column."""

from typing import Any, NamedTuple

import numpy as np

from naze.data.table import Table
from naze.methods.shap.engine import Advance, Answer, Question, for_all_players
from naze.methods.shap.tree_solvers import DealtSolver, ExactSolver, SampleSolver, TreeQuestion, TreeSolver
from naze.models.outputs import check_totals
from naze.models.target import Selection
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches, evenly_spaced
from naze.trees.combinations import CombinedEnsemble
from naze.trees.dealt_combinations import has_many_cohorts
from naze.trees.dealt_shap import is_worth_estimating
from naze.trees.validation_rows import validation_rows

CHECKED_ROWS = 256
"""Of a background whose outputs are read from the trees, so many are compared with the model's own."""


class _Rows(NamedTuple):
    encoded: Array
    own: Array | None  # the model's own outputs


class TreeEngine:
    method = "tree"

    def __init__(self, question: Question) -> None:
        self.question, model = question, question.model
        self.trees = trees = model.trees(for_shap=True)
        self.tolerance = trees.tolerance()
        self.target = question.target(len(trees.intercept))
        assert isinstance(self.target, Selection)
        self.needed = np.flatnonzero(self.target.weights.any(1))  # of the model's own outputs
        self.weights, self.offset = self.target.weights[self.needed], self.target.offset
        owners = model.owners(question.players, model.adapter.n_features, trees.sources)
        self._background: _Rows | None = None
        self.solver = self._choose(TreeQuestion(question, trees, owners, self.needed, self.weights))
        self.base = self.solver.mean @ self.weights + self.offset
        cells = len(self.solver.players) ** (1 + question.pairs) * len(self.needed) * self.solver.copies
        width = max(len(trees.columns), model.adapter.n_features or 1)
        self.cells_per_row = max(cells, width)
        fills_result = isinstance(self.solver, ExactSolver) and self.solver.fills_result
        self.rows_in_place = BATCH_CELLS // width if fills_result else 0
        if question.checks_once:
            self._check_on_made_up_rows()

    @property
    def is_sampled(self) -> bool:
        return not isinstance(self.solver, ExactSolver)

    def _choose(self, asked: TreeQuestion) -> TreeSolver:
        question, background = self.question, self.question.background
        if background is None:
            return ExactSolver(asked)
        may_estimate = question.may_estimate and question.n_samples is None
        if may_estimate and is_worth_estimating(self.trees, len(background)):
            return self._dealt(asked, background)
        encoded, own = self._read_background(background, with_outputs=True)
        assert own is not None
        if not question.reused:
            self._background = _Rows(encoded, own)
        trees = self.trees
        if may_estimate and isinstance(trees, CombinedEnsemble) and has_many_cohorts(trees, asked.owners, encoded):
            solver = DealtSolver(asked, encoded)
            self._check(solver.shapley.background_outputs, own)
            return solver
        if question.n_samples is None or question.n_samples >= len(background):
            return ExactSolver(asked, encoded, own[:, self.needed])
        return SampleSolver(asked, encoded, own[:, self.needed], question.n_samples)

    def _dealt(self, asked: TreeQuestion, background: Table) -> DealtSolver:
        solver = DealtSolver(asked, self._read_background(background, with_outputs=False).encoded)
        some = evenly_spaced(len(background), CHECKED_ROWS)
        self._check(solver.shapley.background_outputs[some], self.question.model(background.rows(some)))
        return solver

    def _read_background(self, background: Table, with_outputs: bool) -> _Rows:
        size = BATCH_CELLS // max(background.width, self.question.model.adapter.n_features or 1)
        parts = [self._read(background.rows(rows), with_outputs) for rows in batches(len(background), size)]
        own = [part.own for part in parts if part.own is not None]
        return _Rows(np.concatenate([part.encoded for part in parts]), np.concatenate(own) if own else None)

    def _check_on_made_up_rows(self) -> None:
        model, background = self.question.model, self.question.background
        sample = None if background is None else model.transform(background.rows(slice(0, 256)))
        table = validation_rows(self.trees, model.adapter.n_features or 0, sample)
        solution = self.solver(self.trees.encoding(table, self.trees.columns), lambda _: None)
        self._check(solution.totals, model.estimate(table))

    def _read(self, table: Table, with_outputs: bool) -> _Rows:
        if table is self.question.background and self._background is not None:
            return self._background  # the data is its own background
        model = self.question.model
        transformed = model.transform(table)
        encoded = self.trees.encoding(transformed, self.trees.columns)
        return _Rows(encoded, model.estimate(transformed) if with_outputs else None)

    def _check(self, totals: Array, own: Array) -> Array:
        return check_totals(totals, own[:, self.needed], self.tolerance)

    def __call__(self, table: Table, advance: Advance, pick: Array | None, check: bool = True) -> Answer:
        encoded, own = self._read(table, with_outputs=check)
        solution = self.solver(encoded, advance)
        totals = solution.totals
        notes: dict[str, Any] = {}
        if own is not None:
            gap = self._check(totals, own)
            if not self.question.checks_once:  # otherwise the first call must give what later ones do
                totals, notes["gap"] = own[:, self.needed], gap
        error = None if solution.std_error is None else self._for_all_players(solution.std_error)
        prediction = totals @ self.weights + self.offset
        return Answer(self._for_all_players(solution.values), prediction, error, notes | solution.notes, own)

    def _for_all_players(self, values: Array) -> Array:
        """Players that no tree tests get zero."""
        used, n = self.solver.players, len(self.question.players)
        return values if len(used) == n else for_all_players(values, used, n)
