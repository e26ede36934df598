"""From whatever holds the user's rows to a `Table`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from naze.data.frames import FrameTable, PandasTable, RecordTable
from naze.data.library_rows import offset_refused, unpack
from naze.data.table import SparseTable, Table, TensorTable, with_nan
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.validation import listing


def as_table(data: Any, role: str = "data") -> Table:
    """Wrap what the user gave, refusing a table that is empty or names a column twice."""
    table = wrap(data, role)
    if not len(table) or not table.width:
        raise DataError(f"The {role} is empty ({len(table)} rows, {table.width} columns). Pass at least one row.")
    if table.named and len(set(table.names)) < table.width:
        twice = [name for name, count in Counter(table.names).items() if count > 1]
        raise DataError(f"The {role} has duplicate columns: {listing(twice)}. Rename or drop the copies.")
    return table


def wrap(data: Any, role: str = "data") -> Table:
    """The `Table` for a container, unchecked."""
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame):
        return PandasTable(data, [str(name) for name in data.columns.tolist()])
    if isinstance(data, pd.Series | Mapping):
        return _from_mapping(data, role)
    if sparse.issparse(data):
        matrix = data.reshape(1, -1).tocsr() if data.ndim == 1 else data.tocsr()
        return SparseTable(matrix if matrix.has_canonical_format else matrix.tocoo().tocsr())
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return _from_records(data)
    if hasattr(data, "requires_grad") and data.ndim in (1, 2):
        return TensorTable(data.detach().reshape(-1, data.shape[-1]))
    if not isinstance(data, np.ndarray | list | tuple):
        if (unpacked := unpack(data, role)) is not None:
            if unpacked.offset is not None:
                raise offset_refused(data, role)
            return wrap(unpacked.rows, role)
        frame = nw.from_native(data, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return FrameTable(data, frame.columns)
    return Table(_as_matrix(data, role))


def _from_records(records: Any) -> Table:
    frame = pd.DataFrame(records)
    table = wrap(frame)
    table.is_from_records = True
    for name in frame.columns[frame.isna().any()]:
        cells = np.fromiter((record.get(name) for record in records), object)
        if pd.api.types.infer_dtype(cells[pd.notna(cells)]) == "integer":
            table.whole_columns.add(str(name))
    return table


def _from_mapping(data: Any, role: str) -> Table:
    """One row; or, if all values are lists, whole columns."""
    names, values = zip(*data.items(), strict=True) if len(data) else ((), ())
    kinds = set(map(type, values))
    has_lists = any(issubclass(kind, list | np.ndarray | pd.Series) for kind in kinds)
    if has_lists and all(map(pd.api.types.is_list_like, values)):
        try:
            return wrap(pd.DataFrame(data))
        except ValueError as error:
            raise DataError(f"The columns of the {role} differ in length. Pass one value per row in each.") from error
    all_floats = kinds <= {float, np.float64}  # a whole number must stay one
    cells = np.array(values, np.float64) if all_floats else with_nan(np.fromiter(values, object, len(values)))
    return RecordTable(cells[None], list(map(str, names)))


def _as_matrix(data: Any, role: str) -> Array:
    expected = f"The {role} must be a table: an array, a pandas, polars or Arrow frame, a sparse matrix, or one row"
    try:
        array = np.asarray(np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else data)
    except (TypeError, ValueError) as error:
        raise DataError(f"{expected}. Its rows differ in length or cannot be read: {error}") from error
    if array.ndim not in (1, 2):
        got = f"an array of shape {array.shape}" if array.ndim else f"a {type(data).__name__}"
        raise DataError(f"{expected}; got {got}. Load or collect it into one of those first.")
    if array.dtype.kind == "U" and not isinstance(data, np.ndarray):
        array = np.array(data, dtype=object)  # a list of words and numbers keeps its numbers
    return np.atleast_2d(array)
