"""SHAP in closed form for linear and generalised linear models."""

from typing import Any

import numpy as np
from scipy import sparse

from naze.data.table import SparseTable, Table
from naze.masking.linear_rows import weights_by_player
from naze.methods.shap.engine import Advance, Answer, Question
from naze.models.outputs import check_totals
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.threads import parallel
from naze.solvers import exact
from naze.solvers.driver import drive
from naze.solvers.games import Games

MAX_CONDITIONAL_PLAYERS = 18
PIECE_CELLS, LEAST_RUN = 1 << 19, 2000


class LinearEngine:
    """Marginal: each column that the estimator sees gives its weight times its distance from the background's mean."""

    method = "linear"
    in_place = False  # whether it needs no memory but the result's, and so takes all rows at once

    def __init__(self, question: Question, background: Table) -> None:
        self.question, model = question, question.model
        self.coefficients = model.weights()
        width, k = self.coefficients.shape
        self.owners = model.owners(question.players, width, np.arange(width))
        sums, own = np.zeros(width), []
        rows = background if model.steps else background.in_one_block()
        for part in batches(len(rows), model.batch_rows(rows, dense=True)):
            features, outputs = self._read(rows.rows(part))
            sums += np.ones(features.shape[0]) @ features
            own.append(outputs)
        self.mean, self._background_outputs = sums / len(background), np.concatenate(own)
        self._start(self._background_outputs, k, width * k)
        is_plain = not model.steps and not isinstance(background, SparseTable) and not question.pairs
        self.in_place = is_plain and np.array_equal(self.owners, np.arange(width)) and self._explains_own_outputs
        if question.reused:  # find out now, and not at the first call
            self(background.rows(slice(0, 256)), lambda _: None, None)

    def _start(self, own: Array, k: int, cells_per_row: int) -> None:
        if own.shape[1] != k:
            raise UnsupportedModelError("it has not one set of coefficients for each output")
        self.own_mean, self.cells_per_row = own.mean(0), cells_per_row
        self.spread = float(np.abs(own).max())
        self.target = self.question.target(k)
        self.base = self.target.of(self.own_mean[None])[0]

    @property
    def _explains_own_outputs(self) -> bool:
        k = len(self.own_mean)
        return np.array_equal(self.target.slopes(k), np.eye(k))

    def _read(self, table: Table) -> tuple[Any, Array]:
        """The columns that the coefficients apply to, and the model's own outputs."""
        model = self.question.model
        given = model.transform(table)
        features = given.native.astype(float) if isinstance(given, SparseTable) else given.numbers()
        return features, model.estimate(given)

    def _own_values(self, features: Any) -> Array:
        """(n, players, the model's own outputs)."""
        p = len(self.question.players)
        k = self.coefficients.shape[1]
        if not sparse.issparse(features) and np.array_equal(self.owners, np.arange(p)):
            return np.asarray((features - self.mean)[:, :, None] * self.coefficients)
        spread = weights_by_player(self.coefficients, self.owners, p)
        values = features @ spread
        values = (values.toarray() if sparse.issparse(values) else values) - self.mean @ spread
        return np.asarray(values).reshape(-1, p, k)

    def _fill(self, table: Table) -> tuple[Array, Array]:
        """`_own_values` and their sums where each column is a player, made in place in pieces that fit the cache."""
        cells = Table(table.cells, table.names)
        size = PIECE_CELLS // self.coefficients.size
        # A frame lies column by column. Turning it takes half as long again, and short runs of a column longer still.
        by_column = cells.native.flags.f_contiguous and size >= LEAST_RUN
        values = np.empty((len(table), *self.coefficients.shape), order="F" if by_column else "C")

        def fill(rows: slice) -> Array:
            piece = values[rows]
            np.subtract(cells.rows(rows).numbers()[:, :, None], self.mean[:, None], out=piece)
            piece *= self.coefficients
            return np.asarray(np.einsum("npk->nk", piece))

        pieces = batches(len(table), size)
        sums = parallel(fill, pieces, self.question.model.threads) if len(pieces) > 1 else map(fill, pieces)
        return values, np.concatenate(list(sums))

    @property
    def rows_in_place(self) -> float:
        return np.inf if self.in_place else 0

    def __call__(self, table: Table, advance: Advance, pick: Array | None, check: bool = True) -> Answer:
        if not self.in_place:
            features, own = self._read(table)
            values = self._own_values(features)
            totals = np.einsum("npk->nk", values)
        else:
            is_background = table is self.question.background and not self.question.reused
            own = self._background_outputs if is_background else self.question.model(table.in_one_block())
            values, totals = self._fill(table)
        size = np.abs(self.mean) @ np.abs(self.coefficients).max(1) + self.spread + np.abs(own).max(1)
        gap = check_totals(totals + self.own_mean, own, 1e-5 * size)
        if not self._explains_own_outputs:
            values = np.tensordot(values, self.target.slopes(len(self.own_mean)), 1)
        if self.question.pairs:
            values = values[:, :, None] * np.eye(values.shape[1])[..., None]
        advance(len(table))
        return Answer(values, self.target.of(own), None, {"gap": gap}, own)


class GaussianLinearEngine(LinearEngine):
    """Conditional: v(S) is linear in x - mean, so one matrix, found once by enumeration, gives every row's values."""

    def __init__(self, question: Question, background: Table) -> None:
        from naze.masking.conditional import complete_numbers, covariance, with_numbers

        self.question, model, players = question, question.model, question.players
        model.weights()
        if len(players) > MAX_CONDITIONAL_PLAYERS or question.pairs:
            raise UnsupportedModelError(
                f"the closed form serves up to {MAX_CONDITIONAL_PLAYERS} features, without pairs"
            )
        rows = complete_numbers(background)
        self.mean, sigma, own = rows.mean(0), covariance(rows), model(background)
        # The slopes in the user's own columns, whatever linear steps lie between.
        steps = np.diag(np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1))
        moved = model(with_numbers(background, self.mean + np.vstack([steps, 0 * steps[0]])))
        self.coefficients = (moved[:-1] - moved[-1]) / steps.diagonal()[:, None]
        width, k = self.coefficients.shape
        self._start(own, k, len(players) * k)
        self._check_linear(rows, own)

        def gradients(_: Any, __: Any, masks: Array) -> Array:
            """Sigma[S, S]^-1 Sigma[S, :] w on S, and zero elsewhere."""
            found = []
            for part in batches(len(masks), BATCH_CELLS // width**2):
                present = masks[part][:, players.of_column, None]
                blocks = np.where(present & present.swapaxes(1, 2), sigma, np.eye(width))
                found.append(np.linalg.solve(blocks, present * (sigma @ self.coefficients)).reshape(len(blocks), -1))
            return np.concatenate(found)

        everyone = np.ones((1, len(players)), bool)
        games = Games(
            len(players),
            np.zeros((1, width * k)),
            self.coefficients.ravel(),
            lambda _: everyone,
            False,
            question.unions,
        )
        ((_, estimate),) = drive([(0, exact.enumerate_games(games))], gradients, 1)
        self.transform = estimate.values.reshape(len(players), width, k)

    def _check_linear(self, rows: Array, own: Array) -> None:
        expected = (rows - self.mean) @ self.coefficients + self.own_mean
        if np.abs(expected - own).max() > 1e-5 * np.abs(own).max():
            raise UnsupportedModelError("its Pipeline is not linear in the columns")

    def _read(self, table: Table) -> tuple[Any, Array]:
        from naze.masking.conditional import complete_numbers

        return complete_numbers(table), self.question.model(table)

    def _own_values(self, features: Any) -> Array:
        return np.tensordot(features - self.mean, self.transform, (1, 1))
