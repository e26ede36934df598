"""Partial dependence: a feature's effect on the mean output over a whole table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.data.dates import PART_VALUES, Part
from naze.inputs.tables import TableInputs
from naze.masking.mixed_rows import Mixer
from naze.methods.date_parts import DateMover
from naze.models.units import Scale
from naze.problem import Problem
from naze.results.effect import Effect, Effects
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.options import RunOptions
from naze.runtime.progress import Progress
from naze.runtime.validation import check_count, check_flags, refuse

MAX_CURVE_CELLS = 1 << 28


def partial_dependence(
    model: Any,
    data: Any,
    features: Any = None,
    *,
    grid: Any = None,
    n_points: int | None = None,
    part: Part | None = None,
    individual: bool = False,
    centered: bool = False,
    target: Any = None,
    scale: Scale | None = None,
    offset: Any = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Effect | Effects:
    """The mean output over all rows, with a feature set to each value of a grid (Friedman 2001).

    Args:
        model: A fitted model or Pipeline, or a function from rows to numbers.
        data: A table: an array, a pandas, polars or Arrow frame, or a sparse matrix. Columns are matched by name.
        features: A name; a tuple of two for their joint effect; or a list, or None for all, to get `Effects`.
        grid: The values to try; for a pair, two such lists; or a dict of them by name. By default the column's own
            values: all of them if few, or else quantiles, or its commonest categories; then missing, if it has any.
        n_points: The most points inferred: 50, or 20 along each of two features.
        part: Vary only the ``"hour"``, ``"weekday"`` or ``"month"`` of one date column. Each row keeps its own year
            and its other two parts.
        individual: Keep each row's curve (ICE).
        centered: Subtract from each curve its first point.
        target: A class label, an output's index or name, or a function of the outputs. By default the positive class of
            a binary classifier, and otherwise every output.
        scale: ``"raw"``, ``"probability"`` or ``"prediction"``. By default the probability of a classifier, the
            prediction of a regressor, and otherwise the raw score.
        offset: For a booster or GLM trained with one (``base_margin``, ``init_score``, ``baseline``): each row's
            offset on the raw scale, (n,) or (n, k); one number for all; or the name of the column that holds it.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        n_jobs: Threads; by default all cores.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Returns:
        An `Effect` whose ``average`` is (grid,), or (grid, grid) for a pair, with a last axis for several outputs. For
        a list of features, `Effects`: one for each, by name.

    Examples:
        >>> naze.partial_dependence(model, X, "age", grid=[30, 45, 60]).average.shape
        (3,)
    """
    check_count("n_points", n_points, least=2)
    check_flags(individual=individual, centered=centered)
    run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress)
    problem = Problem.of_table(
        model, data, target=target, scale=scale, run=run, offset=offset, takes_offset=True
    ).as_a_whole()
    rows = problem.rows
    several = features is None or isinstance(features, list)
    if part is not None:
        refuse("a part of a date", grid=grid, n_points=n_points)
        return _of_part(problem, DateMover(problem, features, part), individual, centered)
    if several:
        sets = [rows.positions(name) for name in (rows.players.names if features is None else features)]
        if not sets or max(map(len, sets)) > 1 or not isinstance(grid, Mapping | None):
            raise ArgumentError("A list of features takes single names, and grid= as a dict. For a pair, pass a tuple.")
    else:
        sets = [rows.positions(features)]
    grids = _grids_by_column(rows, sets[0], grid)
    if features is None:  # a column with nothing to vary has no curve
        sets = [each for each in sets if each[0] in grids or len(rows.column(each[0]).factors[1]) > 1] or sets
    mixer, found = problem.mixer(), []
    with problem.progress(len(sets) * len(rows), "Partial dependence") as bar:
        for columns in sets:
            axes = [_Axis(rows, j, grids.get(j), n_points or (50 if len(columns) == 1 else 20)) for j in columns]
            found.append(_dependence(problem, axes, _swept(problem, mixer, axes), individual, centered, bar))
    return Effects(tuple(found)) if several else found[0]


def _grids_by_column(rows: TableInputs, columns: list[int], grid: Any) -> dict[int, Any]:
    if grid is None:
        return {}
    if isinstance(grid, Mapping):
        return {rows.positions(name)[0]: values for name, values in grid.items()}
    if len(columns) == 1:
        return {columns[0]: grid}
    if not isinstance(grid, list | tuple | np.ndarray) or len(grid) != 2 or not all(map(np.ndim, grid)):
        raise ArgumentError("grid must be two lists of values, one for each feature of the pair.")
    return dict(zip(columns, grid, strict=True))


@dataclass
class _PartAxis:
    """As `_Axis`, for the hours, weekdays or months of a date."""

    name: str
    values: Array
    nearest: Array
    note: str | None


class _Axis:
    """One feature's grid, and the grid point nearest to each row (-1 for none)."""

    def __init__(self, rows: TableInputs, j: int, given: Any, n: int) -> None:
        self.j, self.name = j, rows.players.columns[j]
        self.note: str | None = None
        column = rows.column(j)
        self.values = self._inferred(column, n) if given is None else self._as_given(column, given)
        self.nearest = self._nearest(column)

    def _as_given(self, column: Column, given: Any) -> Array:
        values = pd.Series(list(given) if np.ndim(given) == 1 else [], dtype=object)
        if not len(values):
            raise ArgumentError(f"grid must list values of {self.name!r}; got {given!r}.")
        if column.is_date:
            values = column.like_own_dates(values)
        return np.asarray(values.astype(object).where(values.notna(), np.nan).infer_objects().to_numpy(object))

    def _inferred(self, column: Column, n: int) -> Array:
        check_varies(column, self.name)
        gaps = column.cells.isna().to_numpy()
        levels = len(column.factors[1]) - gaps.any()
        if not column.is_ordered:
            commonest = np.unique(column.factors[0], return_index=True)[1][column.bins(0).marks]
            picked = commonest[~gaps[commonest]][:n]
            self.note = f"the commonest {n:,} of {levels:,} categories" if levels > n else None
        elif levels <= n:
            picked = column.quantile_rows(np.linspace(0, 1, len(gaps) + 1))
        else:
            picked = column.quantile_rows((np.arange(n) + 0.5) / n)
            if len(picked) == 1:  # one value fills nearly all of the column
                picked = column.quantile_rows(np.linspace(0, 1, n))
        return np.array([*column.cells.iloc[picked], *([np.nan] if gaps.any() else [])], object)

    def _nearest(self, column: Column) -> Array:
        if not column.is_ordered:
            place = np.full(len(column.factors[1]) + 1, -1)
            place[column.codes_of(self.values)] = np.arange(len(self.values))
            return np.asarray(place[column.factors[0]])
        try:
            numbers = column.as_numbers(self.values)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"The grid of {self.name!r} must hold values like the column's ({error}).") from error
        order = np.argsort(numbers)
        known = numbers[order][~np.isnan(numbers[order])]
        missing = order[-1] if np.isnan(numbers).any() else -1
        return np.where(
            np.isnan(column.numbers), missing, order[np.searchsorted((known[1:] + known[:-1]) / 2, column.numbers)]
        )


def check_varies(column: Column, name: str) -> None:
    if len(column.factors[1]) < 2:
        state = "is missing in every row" if column.cells.isna().all() else "has the same value in every row"
        raise DataError(
            f"Column {name!r} {state}, so the data gives it no range. Pass more rows, or grid= for partial dependence."
        )


def typed_grid(values: Array) -> Array:
    numeric = Column(values)
    return np.asarray(numeric.cells.to_numpy()) if numeric.is_ordered and not numeric.is_date else values


def _swept(problem: Problem, mixer: Mixer, axes: list[_Axis]) -> Iterator[tuple[Array, Array]]:
    """Batch by batch, the positions of some rows and their curves, (rows, points, outputs)."""
    points = np.array(list(product(*(axis.values for axis in axes))), object)
    columns = [axis.j for axis in axes]
    order = mixer.in_fast_order(np.arange(len(problem.rows)), np.array(columns))
    done = 0
    for curves in mixer.sweep(np.array(columns), problem.rows.rows_with(columns, points), order, problem.target.of):
        yield order[done : done + len(curves)], curves
        done += len(curves)


def _of_part(problem: Problem, mover: DateMover, individual: bool, centered: bool) -> Effect:
    n = len(problem.rows)
    values = PART_VALUES[mover.part]
    n_undated = np.count_nonzero(mover.codes < 0)
    note = f"{n_undated:,} rows lack a date, and stay as they are" if n_undated else None

    def swept() -> Iterator[tuple[Array, Array]]:
        for batch in batches(n, mover.batch_rows // len(values)):
            rows = np.arange(batch.start, batch.stop)
            outputs = mover.outputs(rows.repeat(len(values)), np.tile(np.arange(len(values)), len(rows)))
            yield rows, outputs.reshape(len(rows), len(values), -1)

    with problem.progress(n, "Partial dependence") as bar:
        effect = _dependence(
            problem, [_PartAxis(mover.name, values, mover.codes, note)], swept(), individual, centered, bar
        )
    return replace(effect, diagnostics=effect.diagnostics | {"part": mover.part})


def _dependence(
    problem: Problem,
    axes: Sequence[_Axis | _PartAxis],
    swept: Iterator[tuple[Array, Array]],
    individual: bool,
    centered: bool,
    bar: Progress,
) -> Effect:
    n, target = len(problem.rows), problem.target
    shape = tuple(len(axis.values) for axis in axes)
    n_points = prod(shape)
    if individual and n * n_points * len(target) > MAX_CURVE_CELLS:
        raise DataError(
            f"The curves would hold over {MAX_CURVE_CELLS:,} values. Pass fewer rows, or leave out individual=."
        )
    sums, squares = np.zeros((2, n_points, len(target)))
    kept = np.empty((n * individual, *sums.shape))
    for rows, curves in swept:
        curves = curves - curves[:, :1] if centered else curves
        sums += curves.sum(0)
        squares += np.einsum("ngk,ngk->gk", curves, curves)
        if individual:
            kept[rows] = curves
        bar.advance(len(curves))
    error = np.sqrt((squares / n - (sums / n) ** 2).clip(min=0) / (n - 1 or np.nan))
    nearest = np.array([axis.nearest for axis in axes])
    on_grid = nearest[:, (nearest >= 0).all(0)]
    density = np.bincount(np.ravel_multi_index(tuple(on_grid), shape), minlength=n_points)

    def shaped(by_point: Array) -> Array:
        return target.squeezed(by_point.reshape(*by_point.shape[:-2], *shape, len(target)))

    grids = tuple(typed_grid(axis.values) for axis in axes)
    note = "; ".join(axis.note for axis in axes if axis.note)
    return Effect(
        grid=grids if len(axes) > 1 else grids[0],
        average=shaped(sums / n),
        individual=shaped(kept) if individual else None,
        std_error=shaped(error),
        density=density.reshape(shape),
        feature_names=tuple(axis.name for axis in axes),
        output_names=target.names,
        scale=problem.unit,
        method="partial dependence",
        diagnostics={"rows": n, "centered": centered} | ({"note": note} if note else {}),
    )
