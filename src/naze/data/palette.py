"""A few rows that hold each column's telling values, and ways to combine rows' cells."""

from typing import Any

import numpy as np
import pandas as pd

from naze.data.frames import PandasTable
from naze.data.joining import rows_like
from naze.data.needs import Needs
from naze.data.table import Table
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError

SIZE = 53
"""A prime, which `all_pairs` needs."""
EXTREMES = 12
"""So many rows hold the least value of a column, and as many its greatest, so that several extremes meet."""


def palette_rows(table: Table) -> Array:
    """(`SIZE`, columns): rows that hold all of a column's values, or else its telling ones.

    Those are the extremes, some quantiles, a gap and the commonest value; or the rarest and the commonest labels. The
    first and the last row hold the two ends, the rarer one first.
    """
    if isinstance(table, PandasTable):
        columns = table.arrays
    else:
        columns = [pd.Series(table.column(j)).infer_objects().array for j in range(table.width)]
    return np.column_stack([_telling_rows(values) for values in columns])


def _telling_rows(values: Any) -> Array:
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, ValueError) as error:  # cells that are lists, or numbers in another byte order
        raise DataError("its cells cannot be compared") from error
    gap = np.flatnonzero(codes < 0)[:1]
    if not len(distinct):
        return gap.repeat(SIZE)
    counts = np.bincount(codes + 1)[1:]
    row_of = np.empty(len(distinct) + 1, np.intp)  # of each distinct value
    row_of[codes] = np.arange(len(codes))
    is_ordered = values.dtype.kind in "iufmM"
    order = np.argsort(distinct if is_ordered else counts, kind="stable")
    rows = row_of[order[::-1] if counts[order[0]] > counts[order[-1]] else order]
    room = SIZE - len(gap)
    if len(rows) <= room:
        rows = rows[np.arange(room) * len(rows) // room]
    elif is_ordered:
        quantiles = rows[np.linspace(0, len(rows) - 1, room - 2 * EXTREMES + 1).round().astype(int)]
        ends = rows[[0, -1]].repeat(EXTREMES - 1)
        rows = np.insert(ends, EXTREMES - 1, [*quantiles, row_of[counts.argmax()]])
    else:
        rows = np.delete(rows, slice(room // 2, len(rows) - (room - room // 2)))
    return np.insert(rows, len(rows) // 2, gap)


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
