"""Accumulated local effects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.data.dates import PART_VALUES, Part
from naze.inputs.tables import TableInputs
from naze.methods.date_parts import DateMover
from naze.methods.partial_dependence import check_varies, typed_grid
from naze.models.units import Scale
from naze.problem import Problem
from naze.results.effect import Effect, Effects
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_count, refuse


def ale(
    model: Any,
    data: Any,
    feature: Any = None,
    *,
    n_points: int = 21,
    part: Part | None = None,
    target: Any = None,
    scale: Scale | None = None,
    offset: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
) -> Effect | Effects:
    """Accumulated local effects (Apley and Zhu 2020): small moves of the rows that really lie at each value, summed.

    Unlike partial dependence, it asks the model about no row far from the data, so it suits correlated features.
    Categories are put in an order in which neighbours have similar rows. The curve has a mean of zero.

    Args:
        model: A fitted model or Pipeline, or a function from rows to numbers.
        data: A table: an array, a pandas, polars or Arrow frame, or a sparse matrix. Columns are matched by name.
        feature: A column's name or position, or a list of them. By default every column that varies.
        n_points: The most points of a number's grid, which lie at its quantiles.
        part: Move only the ``"hour"``, ``"weekday"`` or ``"month"`` of a date. Each row keeps its own year and its
            other two parts.
        target: A class label, an output's index or name, or a function of the outputs. By default the positive class of
            a binary classifier, and otherwise every output.
        scale: ``"raw"``, ``"probability"`` or ``"prediction"``. By default the probability of a classifier, the
            prediction of a regressor, and otherwise the raw score.
        offset: For a booster or GLM trained with one (``base_margin``, ``init_score``, ``baseline``): each row's
            offset on the raw scale, (n,) or (n, k); one number for all; or the name of the column that holds it.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default all cores.

    Returns:
        An `Effect` whose ``average`` is (grid,), with a last axis for several outputs. For a list of features, or
        for all, `Effects`: one for each, by name.

    Examples:
        >>> sorted(naze.ale(model, X, "plan").grid)
        ['basic', 'plus', 'pro']
    """
    check_count("n_points", n_points, least=2, required=True)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs)
    problem = Problem.of_table(
        model, data, target=target, scale=scale, run=run, offset=offset, takes_offset=True
    ).as_a_whole()
    if feature is not None and not isinstance(feature, list):
        return _effect(problem, feature, n_points, part)
    refuse("several features", part=part)
    rows = problem.rows
    if feature is None:
        every = range(len(rows.players.columns))
        feature = [j for j in every if len(rows.column(j).factors[1]) > 1] or list(every)
    if not feature:
        raise ArgumentError("The list of features is empty. Name some, or leave it out for all.")
    return Effects(tuple(_effect(problem, each, n_points, None) for each in feature))


def _effect(problem: Problem, feature: Any, n_points: int, part: Part | None) -> Effect:
    rows = problem.rows
    j, *others = rows.positions(feature)
    if others:
        raise ArgumentError("ale takes one feature. For a pair, use naze.partial_dependence.")
    column, name = rows.column(j), rows.players.columns[j]
    check_varies(column, name)
    notes: dict[str, Any] = {"rows": len(rows)}
    if part is None:
        moves = _along_numbers(column, name, n_points) if column.is_ordered else _between_levels(rows, j)
        grid = typed_grid(column.cells.iloc[moves.points].to_numpy(object))
        outputs = _with_cells_of(problem, j, moves.rows.repeat(2), moves.ends())
    else:
        mover = DateMover(problem, feature, part)
        moves = _between_parts(mover)
        grid = PART_VALUES[part][mover.codes[moves.points]]
        outputs = mover.outputs(moves.rows.repeat(2), mover.codes[moves.ends()])
        notes["part"] = part
    curve, error = _accumulated(outputs, moves)
    if n_left_out := len(rows) - moves.density.sum():
        notes["note"] = f"{n_left_out:,} rows lack a value, and are left out"
    return Effect(
        grid=grid,
        average=problem.target.squeezed(curve),
        individual=None,
        std_error=problem.target.squeezed(error),
        density=moves.density,
        feature_names=(name,),
        output_names=problem.target.names,
        scale=problem.unit,
        method="ALE",
        diagnostics=notes,
    )


@dataclass(frozen=True)
class _Moves:
    """Each of ``rows`` is moved across one of the ``steps`` between neighbouring points of the grid."""

    points: Array  # a row that holds each value of the grid
    rows: Array
    steps: Array
    density: Array  # the rows at each point
    centre: Array  # each point's weight in the mean, which is made zero

    def ends(self) -> Array:
        """For each move in turn, a row that holds the value at its start, and one for its end."""
        return np.stack([self.points[self.steps], self.points[self.steps + 1]], 1).ravel()


def _along_numbers(column: Column, name: str, n_points: int) -> _Moves:
    if len(column.factors[1]) <= n_points:
        points = heavy = column.quantile_rows(np.linspace(0, 1, len(column.cells) + 1))
    else:
        heavy = column.heavy_rows(1 / (n_points - 1))
        shares = np.linspace(0, 1, max(n_points - len(heavy), 2))
        points = column.distinct(np.r_[heavy, column.quantile_rows(shares, without=heavy)])
    if len(points) < 2:
        raise DataError(f"Column {name!r} has one value and gaps, so ALE has no step. Use naze.partial_dependence.")
    rows = np.flatnonzero(~np.isnan(column.numbers))
    at = np.searchsorted(column.numbers[points], column.numbers[rows])
    steps = (at - 1).clip(min=0)
    density = np.bincount(at, minlength=len(points))
    # A row counts half at either end of its step, unless its value is one that many rows share.
    is_heavy = np.isin(column.numbers[rows], column.numbers[heavy])
    centre = np.convolve(np.bincount(steps[~is_heavy], minlength=len(points) - 1), [0.5, 0.5])
    centre += np.bincount(at[is_heavy], minlength=len(points))
    return _Moves(points, rows, steps, density, centre / len(rows))


def _between_levels(rows: TableInputs, j: int) -> _Moves:
    return _to_both_neighbours(*_similar_levels(rows, j, rows.column(j)), np.arange(len(rows)))


def _between_parts(mover: DateMover) -> _Moves:
    dated = np.flatnonzero(mover.codes >= 0)
    _, firsts, at = np.unique(mover.codes[dated], return_index=True, return_inverse=True)
    if len(firsts) < 2:
        raise DataError(f"All of {mover.name!r} has one {mover.part}, so ALE has no step. Use naze.partial_dependence.")
    return _to_both_neighbours(dated[firsts], at, dated)


def _to_both_neighbours(points: Array, at: Array, rows: Array) -> _Moves:
    """``at`` is the point at which each of ``rows`` lies."""
    up, down = np.flatnonzero(at < len(points) - 1), np.flatnonzero(at > 0)
    density = np.bincount(at, minlength=len(points))
    return _Moves(points, rows[np.r_[up, down]], np.r_[at[up], at[down] - 1], density, density / len(at))


def _with_cells_of(problem: Problem, j: int, rows: Array, donors: Array) -> Array:
    """The outputs for some rows, each with column j from its donor."""
    width = problem.rows.table.width
    masks = np.broadcast_to(np.arange(width) == j, (len(rows), width))
    return np.asarray(problem.target.of(problem.mixer().mix(masks, donors, rows)))


def _accumulated(outputs: Array, moves: _Moves) -> tuple[Array, Array]:
    """The centred curve and its standard error, (points, outputs), from the outputs at both ends of each move."""
    n_points = len(moves.points)
    changes = pd.DataFrame(outputs[1::2] - outputs[0::2]).groupby(moves.steps)
    curve = np.vstack([np.zeros((1, outputs.shape[1])), changes.mean().cumsum()])
    # Row by row the centred curve is a weighted sum of the steps, so its variance is one of theirs.
    reach = np.tri(n_points, n_points - 1, -1)
    error = np.sqrt((reach - moves.centre @ reach) ** 2 @ (changes.sem().fillna(0).to_numpy() ** 2))
    return curve - moves.centre @ curve, error


def _similar_levels(rows: TableInputs, j: int, column: Column) -> tuple[Array, Array]:
    """A row of each level, in the order of the levels' first principal component; and each row's place in it."""
    codes = column.factors[0]
    others = rows.standardised(other for other in range(rows.table.width) if other != j)
    means = pd.DataFrame(others).groupby(codes).mean().to_numpy()
    axis = np.linalg.svd(means - means.mean(0), full_matrices=False)[0][:, 0] if means.size else np.arange(len(means))
    order = np.argsort(axis * (1 if axis[0] <= 0 else -1), kind="stable")
    return np.unique(codes, return_index=True)[1][order], np.argsort(order)[codes]
