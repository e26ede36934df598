"""Effects of features on a model's output over a whole table: partial dependence, ALE, and Friedman's H."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.masking.mixed_rows import Mixer
from naze.methods.tables import Rows
from naze.results.effect import Effect, Effects
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.progress import Progress
from naze.runtime.validation import check_count

MAX_CURVE_CELLS = 1 << 28


def partial_dependence(
    model: Any,
    data: Any,
    features: Any = None,
    *,
    grid: Any = None,
    n_points: int | None = None,
    individual: bool = False,
    centered: bool = False,
    target: Any = None,
    scale: str | None = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """The mean output over all rows, with a feature set to each value of a grid (Friedman 2001).

    Args:
        features: A name; a tuple of two for their joint effect; or a list, or None for all, to get `Effects`.
        grid: The values to try; for a pair, two such lists; or a dict of them by name. By default the column's own
            values: all of them if few, or else quantiles, or its commonest categories; then missing, if it has any.
        n_points: The most points inferred: 50, or 20 along each of two features.
        individual: Keep each row's curve (ICE).
        centered: Subtract from each curve its first point.
        target: As for `shap`, but one for all rows.
        scale: By default the probability of a classifier, and otherwise the prediction.
    """
    check_count("n_points", n_points, least=2)
    rows = Rows(model, data, scale, None, batch_size, n_jobs, target).whole()
    several = features is None or isinstance(features, list)
    sets = [
        rows.positions(each)
        for each in (rows.players.names if features is None else features if several else [features])
    ]
    if several and (not sets or max(map(len, sets)) > 1 or not isinstance(grid, Mapping | None)):
        raise ArgumentError("A list of features takes single names, and grid= as a dict. For a pair, pass a tuple.")
    if isinstance(grid, Mapping):
        given = {rows.positions(name)[0]: values for name, values in grid.items()}
    elif grid is not None and len(sets[0]) == 2 and (len(grid) != 2 or not all(map(np.ndim, grid))):
        raise ArgumentError("grid must be two lists of values, one for each feature of the pair.")
    else:
        given = {} if grid is None else dict(zip(sets[0], grid if len(sets[0]) == 2 else [grid], strict=True))
    if features is None:  # a column with nothing to vary has no curve
        sets = [each for each in sets if each[0] in given or len(rows.column(each[0]).factors[1]) > 1] or sets
    mixer, found = rows.mixer(), []
    with Progress(len(sets) * len(rows.table), "Partial dependence", progress) as bar:
        for columns in sets:
            axes = [_Axis(rows, j, given.get(j), n_points or (50 if len(columns) == 1 else 20)) for j in columns]
            found.append(_dependence(rows, mixer, axes, individual, centered, bar))
    return Effects(tuple(found)) if several else found[0]


class _Axis:
    """One feature's grid, and the grid point nearest to each row (-1 for none)."""

    def __init__(self, rows: Rows, j: int, given: Any, n: int) -> None:
        self.j, self.name, column = j, rows.players.columns[j], rows.column(j)
        self.note, gaps = None, column.cells.isna().to_numpy()
        if given is not None:
            values = pd.Series(list(given) if np.ndim(given) == 1 else [], dtype=object)
            if not len(values):
                raise ArgumentError(f"grid must list values of {self.name!r}; got {given!r}.")
            values = column.like_own_dates(values) if column.is_date else values
            self.values = values.astype(object).where(values.notna(), np.nan).infer_objects().to_numpy(object)
        else:
            _check_varies(column, self.name)
            levels = len(column.factors[1]) - gaps.any()
            if column.is_ordered:
                picked = column.quantile_rows(
                    np.linspace(0, 1, len(gaps) + 1) if levels <= n else (np.arange(n) + 0.5) / n
                )
                picked = picked if len(picked) > 1 or levels == 1 else column.quantile_rows(np.linspace(0, 1, n))
            else:
                first = np.unique(column.factors[0], return_index=True)[1][column.bins(0).marks]
                picked = first[~gaps[first]][:n]
                self.note = f"the commonest {n:,} of {levels:,} categories" if levels > n else None
            self.values = np.array([*column.cells.iloc[picked], *[np.nan] * int(gaps.any())], object)
        self.nearest = self._nearest(column)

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


def _check_varies(column: Column, name: str) -> None:
    if len(column.factors[1]) < 2:
        state = "is missing in every row" if column.cells.isna().all() else "has the same value in every row"
        raise DataError(
            f"Column {name!r} {state}, so the data gives it no range. Pass more rows, or grid= for partial dependence."
        )


def _typed(values: Array) -> Array:
    numeric = Column(values)
    return np.asarray(numeric.cells.to_numpy()) if numeric.is_ordered and not numeric.is_date else values


def _dependence(rows: Rows, mixer: Mixer, axes: list[_Axis], individual: bool, centered: bool, bar: Progress) -> Effect:
    shape, n, outputs = tuple(len(axis.values) for axis in axes), len(rows.table), rows.outputs
    points = np.array(list(product(*(axis.values for axis in axes))), object)
    if individual and n * len(points) * len(outputs) > MAX_CURVE_CELLS:
        raise DataError(
            f"The curves would hold over {MAX_CURVE_CELLS:,} values. Pass fewer rows, or leave out individual=."
        )
    sums, squares = np.zeros((2, len(points), len(outputs)))
    kept, done = np.empty((n * individual, *sums.shape)), 0
    columns = [axis.j for axis in axes]
    order = mixer.in_fast_order(np.arange(n), np.array(columns))
    for curves in mixer.sweep(np.array(columns), rows.rows_with(columns, points), order, outputs.of):
        curves = curves - curves[:, :1] if centered else curves
        sums += curves.sum(0)
        squares += np.einsum("ngk,ngk->gk", curves, curves)
        if individual:
            kept[order[done : (done := done + len(curves))]] = curves
        bar.advance(len(curves))
    error = np.sqrt((squares / n - (sums / n) ** 2).clip(min=0) / (n - 1 or np.nan))
    nearest = np.array([axis.nearest for axis in axes])
    density = np.bincount(np.ravel_multi_index(tuple(nearest[:, (nearest >= 0).all(0)]), shape), minlength=len(points))
    average, error, ice = (
        outputs.squeezed(each.reshape(*lead, *shape, len(outputs)))
        for each, lead in ((sums / n, ()), (error, ()), (kept, (len(kept),)))
    )
    grids = tuple(_typed(axis.values) for axis in axes)
    note = "; ".join(axis.note for axis in axes if axis.note)
    notes = {"rows": n, "centered": centered, **({"note": note} if note else {})}
    names = tuple(axis.name for axis in axes)
    return Effect(
        grids if len(axes) > 1 else grids[0], average, ice if individual else None, error, density.reshape(shape),
        names, outputs.names, rows.model.unit, "partial dependence", notes,
    )  # fmt: skip
