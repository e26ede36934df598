"""Absent columns drawn given the present ones: the meaning E[f(X) | X_S = x_S].

Each background row b stands for one fixed draw, so the solvers see the same kind of games as ever, and with no
column present the draw is b itself.

- gaussian: b + Sigma[:, S] Sigma[S, S]^-1 (x - b)[S], which has the conditional law if b is Gaussian (Matheron's rule).
- copula: the same on normal scores, mapped back to values that the background holds.
- neighbours: of a run of background rows that starts at b, the first that is nearest to x in the columns S.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from naze.data.column import Column, normal_scores
from naze.data.containers import wrap
from naze.data.groups import Players
from naze.data.table import SparseTable, Table, TensorTable
from naze.masking.base import TableMasker
from naze.masking.mixed_rows import Mixer
from naze.models.model import Model
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.jit import kernel
from naze.runtime.validation import listing

LEAST_ROWS = 20
MOST_CANDIDATES = 1024
CLOSE = 0.02
"""Rows within this distance per present feature are equally near, so that the draws do not rest on a few."""
MOST_CURVED = 0.05
"""The share of a column's variance that may follow a square or a product of others, for a Gaussian to stand."""


def settle_dependence(asked: str | None, background: Table) -> str:
    """The model of the data. It follows from the background alone, never from the model explained."""
    if isinstance(background, SparseTable) or len(background) < LEAST_ROWS:
        raise DataError(
            f"absent='conditional' learns from the background, which must be dense and have {LEAST_ROWS} rows or "
            "more. Pass the training data."
        )
    columns = [Column(cells) for cells in background.cells.T]
    unfit = [j for j, c in enumerate(columns) if not c.is_ordered or c.is_date or not np.isfinite(c.numbers).all()]
    if unfit and asked in ("gaussian", "copula"):
        raise ArgumentError(
            f"dependence={asked!r} needs complete numeric columns, unlike "
            f"{listing(background.names[j] for j in unfit)}. Use dependence='neighbours'."
        )
    if asked:
        return asked
    if unfit or any(1 < len(column.factors[1]) <= 10 for column in columns):
        return "neighbours"
    if _is_curved(columns):
        return "neighbours"
    normal = ndtri((np.arange(len(background)) + 0.5) / len(background))
    whole = any((column.numbers % 1 == 0).all() for column in columns)
    bell = not whole and all(
        np.ptp(c.numbers) and np.corrcoef(np.sort(c.numbers), normal)[0, 1] > 0.99 for c in columns
    )
    return "gaussian" if bell else "copula"


def _is_curved(columns: list[Column]) -> bool:
    """Whether, in normal scores, what a line through the others leaves of a column follows a product of two of them."""
    tested = slice(None, None, len(columns[0].numbers) // 2000 + 1)
    scores = np.stack([normal_scores(np.sort(each.numbers), each.numbers[tested]) for each in columns], 1)
    scores -= scores.mean(0)
    n = len(scores)
    precision = np.linalg.inv(covariance(scores))
    residuals = scores @ precision / precision.diagonal()
    squares = scores**2
    spreads = squares.T @ squares / n - (scores.T @ scores / n) ** 2
    for j, residual in enumerate(residuals.T):
        explained = ((scores.T * residual) @ scores / n) ** 2 / spreads.clip(min=1e-12)
        explained[j, :] = explained[:, j] = 0
        by_chance = 25 * residual.var() / n  # five standard errors
        if explained.max() > MOST_CURVED + by_chance:
            return True
    return False


def complete_numbers(table: Table) -> Array:
    values = table.numbers()
    if (gaps := ~np.isfinite(values)).any():
        raise DataError(
            f"Column {table.names[gaps.any(0).argmax()]!r} has missing values, and the background has none to learn "
            "from. Fill them, or use dependence='neighbours'."
        )
    return values


def covariance(rows: Array) -> Array:
    """With a trace of ridge, so that copies and constant columns leave it invertible."""
    matrix = np.atleast_2d(np.cov(rows.T))
    return np.asarray(matrix + np.diag(np.where(matrix.diagonal() > 0, 1e-9 * matrix.diagonal(), 1e-30)))


@kernel
def conditioned(sigma: Array, masks: Array, x: Array, draws: Array) -> Array:
    """Matheron's rule for each row, by a Cholesky solve on its present columns. Overwrites ``draws``."""
    p = len(sigma)
    lower, z, present = np.empty((p, p)), np.empty(p), np.empty(p, np.int64)
    for row in range(len(masks)):
        s = 0
        for j in range(p):
            if masks[row, j]:
                present[s], z[s] = j, x[row, j] - draws[row, j]
                for b in range(s + 1):
                    total = sigma[j, present[b]]
                    for c in range(b):
                        total -= lower[s, c] * lower[b, c]
                    lower[s, b] = total / lower[b, b] if b < s else np.sqrt(max(total, 1e-12 * sigma[j, j]))
                    z[s] = z[s] - lower[s, b] * z[b] if b < s else z[s] / lower[s, s]
                s += 1
        for a in range(s - 1, -1, -1):
            z[a] /= lower[a, a]
            for b in range(a):
                z[b] -= lower[a, b] * z[a]
            for j in range(p):
                draws[row, j] += sigma[present[a], j] * z[a]
        for a in range(s):
            draws[row, present[a]] = x[row, present[a]]
    return draws


class GaussianMasker(TableMasker):
    """Here, as in the other two, a column that equals the reference's still tells about the others."""

    def __init__(self, model: Model, players: Players, background: Table) -> None:
        self.model, self.players, self.n_players = model, players, len(players)
        self.draws = complete_numbers(background)
        self.sigma = covariance(self.draws)

    def _take(self, table: Table) -> None:
        self._table = table
        self._rows = complete_numbers(table)

    def payoffs(self, inputs: Array, references: Array, coalitions: Array) -> Array:
        present = np.ascontiguousarray(coalitions[:, self.players.of_column])
        drawn = conditioned(self.sigma, present, self._rows[inputs], self.draws[references])
        return self.model(with_numbers(self._table, drawn))


def with_numbers(table: Table, numbers: Array) -> Table:
    """New numeric rows in the container of ``table``. Whole-number columns become floats, as they must."""
    if isinstance(table, TensorTable):
        return wrap(table.native.new_tensor(numbers))
    if not table.named:
        return Table(numbers.astype(table.cells.dtype if table.cells.dtype.kind == "f" else float, copy=False))
    import narwhals as nw

    frame = nw.from_native(table.native)
    columns = {
        name: values.astype(np.float32) if dtype == nw.Float32 else values
        for (name, dtype), values in zip(frame.schema.items(), numbers.T, strict=True)
    }
    return wrap(nw.from_dict(columns, backend=frame.implementation).to_native())


class CopulaMasker(TableMasker):
    """``mixer`` has one player per column."""

    def __init__(self, mixer: Mixer, players: Players, background: Table) -> None:
        self.mixer, self.players, self.n_players = mixer, players, len(players)
        values = complete_numbers(background)
        self.order = np.argsort(values, axis=0, kind="stable")
        self.sorted = np.take_along_axis(values, self.order, 0)
        self.draws = self._scores(values)
        self.sigma = covariance(self.draws)

    def _scores(self, values: Array) -> Array:
        return np.stack([normal_scores(*pair) for pair in zip(self.sorted.T, values.T, strict=True)], 1)

    def _take(self, table: Table) -> None:
        self.mixer = self.mixer.with_rows(table)
        self._rows = self._scores(complete_numbers(table))

    def payoffs(self, inputs: Array, references: Array, coalitions: Array) -> Array:
        n = len(self.draws)
        present = np.ascontiguousarray(coalitions[:, self.players.of_column])
        scores = conditioned(self.sigma, present, self._rows[inputs], self.draws[references])
        donors = np.take_along_axis(self.order, np.minimum(ndtr(scores) * n, n - 1).astype(int), 0)
        return self.mixer.gather(np.where(present, n + inputs[:, None], donors))


@kernel
def _nearest(distances: Array, starts: Array, masks: Array, run: int) -> Array:
    """For each mask, the first position from its start with the least distance. ``distances`` is (players, rows)."""
    found, total = np.empty(len(starts), np.int64), np.empty(run, np.float32)
    for i in range(len(starts)):
        total[:], close = 0, np.float32(0)
        for j in range(masks.shape[1]):
            if masks[i, j]:
                close = min(close + np.float32(CLOSE), np.float32(0.5))
                part = distances[j, starts[i] : starts[i] + run]
                for c in range(run):
                    total[c] += part[c]
        for c in range(run):
            total[c] = max(total[c], close)
        found[i] = starts[i] + total.argmin()
    return found


class NeighbourMasker(TableMasker):
    """Two categories are at distance 1. So are two numbers whose normal scores differ by 2; it goes by the square."""

    def __init__(self, mixer: Mixer, players: Players, background: Table, seed: int, n_parts: int = 1) -> None:
        """If the background is one of ``n_parts`` of another, its runs are as much shorter than that one's."""
        self.mixer, self.players, self.n_players = mixer, players, len(players)
        n = len(background)
        self.columns = [Column(cells) for cells in background.cells.T]
        self.sorted = [np.sort(c.numbers[~np.isnan(c.numbers)]) for c in self.columns]
        self.run = int(np.clip(n // 6, 8 // n_parts, MOST_CANDIDATES // n_parts))
        shuffled = np.random.default_rng(seed).permutation(n)
        self.place, self.ring = np.argsort(shuffled), np.r_[shuffled, shuffled[: self.run]]
        self.points = self._points(background)[:, self.ring]
        self.ordered = np.array([[column.is_ordered] for column in self.columns])

    def _points(self, table: Table) -> Array:
        points = np.empty((table.width, len(table)), np.float32)
        for point, column, known, cells in zip(points, self.columns, self.sorted, table.cells.T, strict=True):
            if column.is_ordered:
                numbers = column.as_numbers(cells)
                point[:] = np.where(np.isnan(numbers), np.nan, normal_scores(known, numbers) / 2)
            else:
                point[:] = column.codes_of(cells)
        return points

    def _take(self, table: Table) -> None:
        self.mixer = self.mixer.with_rows(table)
        self._rows = self._points(table)

    def payoffs(self, inputs: Array, references: Array, coalitions: Array) -> Array:
        donors = np.empty(len(inputs), int)
        for row in np.unique(inputs):
            own = inputs == row
            nearest = _nearest(self._distances(row), self.place[references[own]], coalitions[own], self.run)
            donors[own] = self.ring[nearest]
        return self.mixer.mix(coalitions, len(self.place) + inputs, donors)

    def _distances(self, row: int) -> Array:
        """(players, candidates). A missing number is near only to another."""
        point = self._rows[:, [row]]
        gaps = self.points - point
        distances = np.where(self.ordered, gaps * gaps, gaps != 0)
        distances = np.where(np.isnan(gaps), np.isnan(self.points) != np.isnan(point), distances)
        return np.ascontiguousarray(self.players.summed(distances.T).T, np.float32)
