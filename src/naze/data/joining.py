"""Rows from two tables in one, so that their cells can be mixed."""

from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from naze.data.frames import FrameTable, PandasTable, RecordTable
from naze.data.needs import narrowed, needs_shown, same_cells
from naze.data.table import SparseTable, Table, TensorTable
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError


def join(reference: Table, data: Table, data_leads: bool = True) -> Table:
    """The rows of ``reference``, then those of ``data``, in the container and dtypes of the one that leads.

    A dtype widens only where it cannot hold the other table's values. Bare records take the reference's container.
    """
    lead = data if data_leads and not isinstance(data, RecordTable) else reference
    tables = (reference, data)
    names = lead.names if lead.named else None
    if isinstance(lead, SparseTable):
        parts = [table.native if isinstance(table, SparseTable) else _numeric(table) for table in tables]
        return SparseTable(type(lead.native)(sparse.vstack([sparse.csr_array(part) for part in parts])), names)
    if isinstance(lead, PandasTable | RecordTable):
        return PandasTable(_frames(tables, lead.to_pandas()), names)
    if isinstance(lead, FrameTable):
        return FrameTable(_other_frames(tables, lead), names)
    cells = np.concatenate([table.cells for table in tables])
    if isinstance(lead, TensorTable):
        return TensorTable(lead.native.new_tensor(cells))
    return Table(narrowed(cells, lead.cells.dtype), names)


def same_types(first: Table, second: Table) -> bool:
    """Whether `join` leaves both as they are."""
    if type(first.native) is not type(second.native):
        return False
    if isinstance(first, FrameTable):
        return bool(nw.from_native(first.native).schema == nw.from_native(second.native).schema)
    if isinstance(first.native, pd.DataFrame):
        return list(first.native.dtypes) == list(second.native.dtypes)
    return bool(first.native.dtype == second.native.dtype)


def rows_like(table: Table, cells: Array) -> Table:
    """New rows in the table's own container, and in its dtypes as far as those hold them."""
    first = table.rows(slice(0, 1))
    if first.cells.dtype != object:
        try:
            cells = cells.astype(float)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"The table holds numbers only, and these values are none ({error}).") from error
    new = RecordTable(cells, first.names, lambda: needs_shown(table.to_pandas())) if first.named else Table(cells)
    return join(first, new, data_leads=False).rows(slice(1, None))


def _numeric(table: Table) -> Any:
    return table.numbers()


def _frames(tables: tuple[Table, Table], lead: Any) -> Any:
    frames = [table.to_pandas().set_axis(lead.columns, axis=1) for table in tables]
    if all(frame.dtypes.equals(lead.dtypes) for frame in frames):
        return pd.concat(frames, ignore_index=True)
    columns = {}
    for j, dtype in enumerate(lead.dtypes):
        column = pd.concat([frame.iloc[:, j].astype(object) for frame in frames], ignore_index=True)
        if pd.api.types.is_object_dtype(dtype):  # inferring a type would turn None into NaN
            columns[j] = column
            continue
        column = column.infer_objects()
        if isinstance(dtype, pd.CategoricalDtype):
            new = pd.Index(column.dropna().unique()).difference(dtype.categories, sort=False)
            dtype = pd.CategoricalDtype(dtype.categories.append(new), dtype.ordered) if len(new) else dtype
        columns[j] = narrowed(column, dtype)
    return pd.DataFrame(columns).set_axis(lead.columns, axis=1)


def _other_frames(tables: tuple[Table, Table], lead: FrameTable) -> Any:
    model = nw.from_native(lead.native)
    if all(type(t.native) is type(lead.native) and nw.from_native(t.native).schema == model.schema for t in tables):
        return nw.concat([nw.from_native(table.native) for table in tables]).to_native()
    both = nw.from_native(_frames(tables, lead.to_pandas())).to_arrow()
    frame = nw.from_arrow(both, backend=model.implementation)
    for name, dtype in model.schema.items():
        with suppress(ValueError, nw.exceptions.NarwhalsError):
            if frame.schema[name] != dtype and same_cells(
                frame[name].to_list(), (cast := frame[name].cast(dtype)).to_list()
            ):
                frame = frame.with_columns(cast)
    finer = model.implementation.is_pyarrow() and frame.schema == model.schema  # Arrow has several types for each
    return frame.to_native().cast(lead.native.schema) if finer else frame.to_native()
