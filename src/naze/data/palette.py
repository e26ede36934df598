"""A few rows that hold each column's telling values, and ways to combine rows' cells."""

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.data.joining import rows_like
from naze.data.needs import Needs
from naze.data.table import PandasTable, Table
from naze.runtime.arrays import Array

SIZE = 53
"""A prime, which `all_pairs` needs."""
EXTREMES = 12
"""So many rows hold the least value of a column, and as many its greatest, so that several extremes meet."""


def palette_rows(table: Table) -> Array:
    """(`SIZE`, columns): rows that hold all of a column's values, or else its telling ones, from the lowest.

    Those are the extremes, some quantiles, a gap and the commonest value; or the rarest and the commonest labels.
    """
    return np.column_stack([_telling_rows(Column(table.column(j))) for j in range(table.width)])


def _telling_rows(column: Column) -> Array:
    codes = column.factors[0]
    counts = np.bincount(codes)
    rows = np.empty(len(counts), np.intp)
    rows[codes] = np.arange(len(codes))  # one for each distinct value
    rows = rows[np.argsort(column.numbers[rows] if column.is_ordered else counts, kind="stable")]
    if len(rows) <= SIZE:
        return np.asarray(rows[np.arange(SIZE) * len(rows) // SIZE])
    is_gap = column.cells.isna().to_numpy()[rows]
    gaps, rows = rows[is_gap][:1], rows[~is_gap]
    if not column.is_ordered:
        return np.concatenate([rows[: SIZE // 2 + 1 - len(gaps)], gaps, rows[-(SIZE // 2) :]])
    commonest = np.argmax(codes == counts.argmax())
    quantiles = rows[np.linspace(0, len(rows) - 1, SIZE - 2 * EXTREMES + 1 - len(gaps)).round().astype(int)]
    return np.hstack([rows[:1].repeat(EXTREMES - 1), gaps, commonest, quantiles, rows[-1:].repeat(EXTREMES - 1)])


def with_made_up_cells(palette: Table, needs: Needs) -> Table:
    """Numbers of every size and sign in each column of numbers, and its labels where the model lists them."""
    sizes = np.geomspace(0.01, 1e6, SIZE // 2)
    cells = palette.cells.astype(object)
    for j in range(palette.width):
        kind = pd.api.types.infer_dtype(cells[:, j])
        if j in needs and (labels := needs[j].labels):
            cells[:, j] = np.resize(np.fromiter(labels, object), SIZE)
        elif kind == "floating":
            cells[:, j] = np.r_[-sizes[::-1], 0, sizes]
        elif kind == "integer":
            cells[:, j] = np.r_[-sizes[::-1], 0, sizes].astype(int)
    if isinstance(palette, PandasTable):
        return PandasTable(pd.DataFrame(cells, columns=palette.native.columns).infer_objects(), palette.names)
    return rows_like(palette, cells)


def all_pairs(n_columns: int) -> Array:
    """(`SIZE`², columns) rows of a palette, in which any two of `SIZE` neighbouring columns meet in every way."""
    first, second = np.divmod(np.arange(SIZE**2)[:, None], SIZE)
    lap, place = np.divmod(np.arange(n_columns), SIZE)
    return np.asarray((first + place * second + lap * second**2) % SIZE)
