"""Copies of a table's rows with some cells replaced, in the table's own container."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from naze.data.joining import join
from naze.data.needs import narrowed
from naze.data.table import PandasTable, SparseTable, Table
from naze.runtime.arrays import Array


class Edit(NamedTuple):
    """Of one column: the new rows at ``positions`` get ``values[picks]``."""

    positions: Array
    values: Array
    picks: Array


def edited(table: Table, source: Array, edits: Mapping[int, Edit]) -> Table:
    """The rows ``source``, with the edits of some columns. A dtype widens only where it cannot hold a new value."""
    if len(table) > len(source) > 0:  # the work must not grow with the rows that are left out
        used, source = np.unique(source, return_inverse=True)
        table = table.rows(used)
    new = _edited_frame(table, source, edits) if table.named else _edited_matrix(table, source, edits)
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


def _edited_frame(table: Table, source: Array, edits: Mapping[int, Edit]) -> Table:
    frame = table.to_pandas()
    columns = {}
    for j, (_, column) in enumerate(frame.items()):
        cells = _edited_column(column, source, edits[j]) if j in edits else column.array.take(source)
        columns[j] = pd.Series(cells, dtype=object, copy=False) if cells.dtype.name == "object" else cells
    new = pd.DataFrame(columns, copy=False)
    new.columns, new.index = frame.columns, frame.index[source]
    return PandasTable(new, table.names)


def _edited_column(column: Any, source: Array, edit: Edit) -> Any:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "M" and (values := narrowed(edit.values, dtype)).dtype == dtype:
        cells = column.to_numpy()[source]
        cells[edit.positions] = values[edit.picks]
        return cells
    if isinstance(dtype, pd.CategoricalDtype):
        return _edited_categories(column.array, source, edit)
    new = narrowed(pd.Series(edit.values).infer_objects(), dtype)
    index = source.copy()
    index[edit.positions] = len(column) + edit.picks
    return pd.concat([column, new]).array.take(index)


def _edited_categories(column: Any, source: Array, edit: Edit) -> Any:
    if (is_new := column.categories.get_indexer(edit.values) < 0).any():
        column = column.add_categories(pd.unique(edit.values[is_new]))
    codes = column.codes[source]
    codes[edit.positions] = column.categories.get_indexer(edit.values)[edit.picks]
    return pd.Categorical.from_codes(codes, dtype=column.dtype)
