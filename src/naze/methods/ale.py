"""Accumulated local effects."""

from typing import Any

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.methods.partial_dependence import _check_varies, _typed
from naze.methods.tables import Rows
from naze.results.effect import Effect
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.validation import check_count


def ale(
    model: Any,
    data: Any,
    feature: Any,
    *,
    n_points: int = 21,
    target: Any = None,
    scale: str | None = None,
    batch_size: int | None = None,
    n_jobs: int | None = None,
) -> Effect:
    """Accumulated local effects (Apley and Zhu 2020): small moves of the rows that really lie at each value, summed.

    Unlike partial dependence, it asks the model about no row far from the data, so it suits correlated features.
    Categories are put in an order in which neighbours have similar rows. The curve has a mean of zero.
    """
    check_count("n_points", n_points, least=2)
    rows = Rows(model, data, scale, None, batch_size, n_jobs, target).whole()
    j, *others = rows.positions(feature)
    if others:
        raise ArgumentError("ale takes one feature. For a pair, use naze.partial_dependence.")
    column, name, n = rows.column(j), rows.players.columns[j], len(rows.table)
    _check_varies(column, name)
    if column.is_ordered:
        few = len(column.factors[1]) <= n_points
        points = column.quantile_rows(np.linspace(0, 1, n + 1 if few else n_points))
        moved = np.flatnonzero(~np.isnan(column.numbers))
        if len(points) < 2:
            raise DataError(f"Column {name!r} has one value and gaps, so ALE has no step. Use naze.partial_dependence.")
        at = np.searchsorted(column.numbers[points], column.numbers[moved])
        step = (at - 1).clip(min=0)
    else:
        points, at = _similar_levels(rows, j, column)
        up, down = np.flatnonzero(at < len(points) - 1), np.flatnonzero(at > 0)
        moved, step = np.r_[up, down], np.r_[at[up], at[down] - 1]
    ends = np.stack([points[step], points[step + 1]], 1).ravel()
    masks = np.broadcast_to(np.arange(rows.table.width) == j, (len(ends), rows.table.width))
    given = rows.outputs.of(rows.mixer().mix(masks, ends, moved.repeat(2)))
    changes = pd.DataFrame(given[1::2] - given[0::2]).groupby(step)
    zero, density = np.zeros((1, given.shape[1])), np.bincount(at, minlength=len(points))
    curve = np.vstack([zero, changes.mean().cumsum()])
    # Row by row the centred curve is a weighted sum of the steps, so its variance is one of theirs.
    reach = np.tri(len(points), len(points) - 1, -1)
    centre = density / density.sum()
    if column.is_ordered and not few:  # a row lies between two points
        centre = np.convolve(np.bincount(step) / len(step), [0.5, 0.5])
    error = np.sqrt((reach - centre @ reach) ** 2 @ (changes.sem().fillna(0).to_numpy() ** 2))
    notes: dict[str, Any] = {"rows": n}
    if column.is_ordered and len(moved) < n:
        notes["note"] = f"{n - len(moved):,} rows lack a value, and are left out"
    values = _typed(column.cells.iloc[points].to_numpy(object))
    average, error = (rows.outputs.squeezed(each) for each in (curve - centre @ curve, error))
    return Effect(values, average, None, error, density, (name,), rows.outputs.names, rows.model.unit, "ALE", notes)


def _similar_levels(rows: Rows, j: int, column: Column) -> tuple[Array, Array]:
    """A row of each level, in the order of the levels' first principal component; and each row's place in it."""
    codes = column.factors[0]
    _, others = rows.design([other for other in range(rows.table.width) if other != j], standardised=True)
    means = pd.DataFrame(others).groupby(codes).mean().to_numpy()
    axis = np.linalg.svd(means - means.mean(0), full_matrices=False)[0][:, 0] if means.size else np.arange(len(means))
    order = np.argsort(axis * (1 if axis[0] <= 0 else -1), kind="stable")
    return np.unique(codes, return_index=True)[1][order], np.argsort(order)[codes]
