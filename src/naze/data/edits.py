"""Copies of a table's rows with some cells replaced, in the table's own container."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from naze.data.frames import PandasTable
from naze.data.joining import join
from naze.data.needs import narrowed
from naze.data.table import SparseTable, Table
from naze.runtime.arrays import Array


class Edit(NamedTuple):
    """Of one column: the new rows at ``positions`` get ``values[picks]``."""

    positions: Array
    values: Array
    picks: Array


def edited(table: Table, source: Array, edits: Mapping[int, Edit]) -> Table:
    """The rows ``source``, with the edits of some columns. A dtype widens only where it cannot hold a new value."""
    if isinstance(table, PandasTable):
        return _edited_frame(table, source, edits)
    if len(table) > len(source) > 0:  # the work must not grow with the rows that are left out
        used, source = np.unique(source, return_inverse=True)
        table = table.rows(used)
    if table.named:
        new = _edited_frame(PandasTable(table.to_pandas(), table.names), source, edits)
    else:
        new = _edited_matrix(table, source, edits)
    if type(new.native) is not type(table.native):
        new = join(table.rows(slice(0, 1)), new, data_leads=False).rows(slice(1, None))
    return new


def _edited_matrix(table: Table, source: Array, edits: Mapping[int, Edit]) -> Table:
    cells = table.rows(source).cells
    for j, edit in edits.items():
        values = narrowed(edit.values, cells.dtype)
        if values.dtype != cells.dtype:
            cells = cells.astype(values.dtype if cells.dtype.kind in "biuf" else object)
        cells[edit.positions, j] = values[edit.picks]
    return SparseTable(type(table.native)(cells)) if isinstance(table, SparseTable) else Table(cells)


def _edited_frame(table: PandasTable, source: Array, edits: Mapping[int, Edit]) -> Table:
    frame = table.native
    columns = [
        _edited_column(array, source, edits[j]) if j in edits else array.take(source)
        for j, array in enumerate(table.arrays)
    ]
    if all(isinstance(cells, np.ndarray) and cells.dtype == columns[0].dtype != object for cells in columns):
        new = pd.DataFrame(np.array(columns).T, frame.index[source], frame.columns, copy=False)  # in one block
    else:
        kept = (pd.Series(cells, dtype=object, copy=False) if cells.dtype == object else cells for cells in columns)
        new = pd.DataFrame(dict(enumerate(kept)), copy=False)
        new.columns, new.index = frame.columns, frame.index[source]
    return PandasTable(new, table.names)


def _edited_column(column: Any, source: Array, edit: Edit) -> Any:
    """``column`` is a NumPy array, or one of pandas's own."""
    dtype, cells = column.dtype, column.take(source)
    if isinstance(column, np.ndarray) and (values := narrowed(edit.values, dtype)).dtype == dtype:
        cells[edit.positions] = values[edit.picks]
        return cells
    if isinstance(dtype, pd.CategoricalDtype):
        return _edited_categories(column, source, edit)
    new = narrowed(pd.Series(edit.values).infer_objects(), dtype)
    index = np.arange(len(source))
    index[edit.positions] = len(source) + edit.picks
    joined = pd.concat([pd.Series(cells, dtype=dtype, copy=False), new])
    return (joined.to_numpy() if isinstance(joined.dtype, np.dtype) else joined.array).take(index)


def _edited_categories(column: Any, source: Array, edit: Edit) -> Any:
    if (is_new := column.categories.get_indexer(edit.values) < 0).any():
        column = column.add_categories(pd.unique(edit.values[is_new]))
    codes = column.codes[source]
    codes[edit.positions] = column.categories.get_indexer(edit.values)[edit.picks]
    return pd.Categorical.from_codes(codes, dtype=column.dtype)
