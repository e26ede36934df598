"""The user's table, whatever holds it: typed columns that go back to the model in the same container."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from naze.core.arrays import Array
from naze.core.errors import DataError, listing


class Table:
    """A 2-D NumPy array; the subclasses hold the other containers.

    ``native`` is what the model receives. ``cells`` is the same data as one array: numeric where every
    column is, and otherwise of objects, with NaN for every kind of missing value.
    """

    def __init__(self, native: Any, names: Sequence[str] | None = None) -> None:
        self.native = native
        self.named = names is not None
        self.width: int = native.shape[1]
        if names is not None:
            self.names = tuple(names)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(f"x{j}" for j in range(self.width))

    def __len__(self) -> int:
        return int(self.native.shape[0])

    @cached_property
    def cells(self) -> Array:
        return _with_nan(self.native)

    @property
    def labelled(self) -> bool:
        """Whether categories come as labels. A bare numeric matrix holds their codes."""
        return self.named or self.native.dtype.kind not in "biuf"

    @property
    def index(self) -> Array | None:
        """The row labels, where the container has any."""
        return None

    def rows(self, which: slice | Array) -> Table:
        if isinstance(which, slice) and which == slice(0, len(self)):
            return self
        part = self._like(self._take_rows(which))
        if "cells" in vars(self):
            part.cells = self.cells[which]
        return part

    def row(self, i: int) -> Array:
        return np.asarray(self.cells[i])

    def column(self, j: int) -> Array:
        return self.block(np.array([j]))[:, 0]

    def columns(self, which: Sequence[int]) -> Table:
        return type(self)(self._take_columns(list(which)), [self.names[j] for j in which])

    def block(self, columns: Array, absent: float = 0.0) -> Array:
        """Some columns of ``cells``. ``absent`` stands for the entries that a sparse matrix leaves out."""
        return self.cells[:, columns]

    def numbers(self, columns: Array, absent: float = 0.0) -> Array:
        """Some columns as float64, or an error that names the first cell that is no number."""
        block = self.block(columns, absent)
        try:
            return block.astype(np.float64, copy=False)
        except (TypeError, ValueError) as error:
            (_, j), value = next(cell for cell in np.ndenumerate(block) if not _is_number(cell[1]))
            raise DataError(
                f"The model needs numbers in column {self.names[columns[j]]!r}, but found {value!r} in it. "
                "Convert the column as it was for training, or pass the whole Pipeline that encodes it."
            ) from error

    def to_pandas(self) -> Any:
        return pd.DataFrame(self.cells, columns=list(self.names)).infer_objects()

    def gather(self, index: Array) -> Table:
        """New rows in the same container and dtypes: cell (i, j) comes from row ``index[i, j]``."""
        return self._like(self._gather(index))

    def mix(self, masks: Array, own: Array, other: Array) -> Table:
        """New rows: row i has the columns ``masks[i]`` of row ``own[i]``, and the rest of row ``other[i]``."""
        return self.gather(choose_rows(masks, own, other))

    def _like(self, native: Any) -> Table:
        return type(self)(native, self.names if self.named else None)

    def _gather(self, index: Array) -> Any:
        return _gathered(self.native, index)

    def _take_rows(self, which: slice | Array) -> Any:
        return self.native[which]

    def _take_columns(self, which: list[int]) -> Any:
        return self.native[:, which]


class TensorTable(Table):
    """A 2-D PyTorch tensor."""

    @cached_property
    def cells(self) -> Array:
        tensor = self.native.detach().cpu()
        return np.asarray((tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy())

    @property
    def labelled(self) -> bool:
        return False

    def _gather(self, index: Array) -> Any:
        return self.native.new_tensor(_gathered(self.cells, index))


class SparseTable(Table):
    """A SciPy sparse matrix, in CSR form."""

    @cached_property
    def cells(self) -> Array:
        return np.asarray(self.native.toarray())

    def row(self, i: int) -> Array:
        return np.asarray(self.native[[i]].toarray()[0])

    def block(self, columns: Array, absent: float = 0.0) -> Array:
        stored = self.native[:, columns].tocoo()
        block = np.full(stored.shape, absent)
        block[stored.row, stored.col] = stored.data
        return block

    def mix(self, masks: Array, own: Array, other: Array) -> Table:
        parts = []
        for rows, present in ((own, True), (other, False)):
            stored = self.native[rows].tocoo()
            kept = masks[stored.row, stored.col] == present
            parts.append((stored.data[kept], stored.row[kept], stored.col[kept]))
        data, row, column = map(np.concatenate, zip(*parts, strict=True))
        return self._like(type(self.native)((data, (row, column)), masks.shape))

    def _gather(self, index: Array) -> Any:
        cells = self.native[index.ravel(), np.tile(np.arange(self.width), len(index))]
        return type(self.native)(np.asarray(cells).reshape(index.shape))


class PandasTable(Table):
    """A pandas frame, reached directly because one row must cost microseconds."""

    @cached_property
    def cells(self) -> Array:
        cells = self.native.to_numpy()
        return _with_nan(self.native.astype(object).to_numpy() if cells.dtype.kind in "mM" else cells)

    @property
    def index(self) -> Array | None:
        return np.asarray(self.native.index.to_numpy())

    def to_pandas(self) -> Any:
        return self.native

    @cached_property
    def _arrays(self) -> list[Any]:
        return [c.to_numpy() if isinstance(c.dtype, np.dtype) else c.array for _, c in self.native.items()]

    def _gather(self, index: Array) -> Any:
        dtypes = set(self.native.dtypes)
        if len(dtypes) == 1 and isinstance(dtype := dtypes.pop(), np.dtype) and dtype.kind in "biuf":
            return pd.DataFrame(_gathered(self.cells, index), columns=self.native.columns, copy=False)
        taken = (array.take(rows) for array, rows in zip(self._arrays, index.T, strict=True))
        frame = pd.DataFrame({j: pd.Series(c, dtype=c.dtype, copy=False) for j, c in enumerate(taken)}, copy=False)
        frame.columns = self.native.columns
        return frame

    def _take_rows(self, which: slice | Array) -> Any:
        return self.native.iloc[which]

    def _take_columns(self, which: list[int]) -> Any:
        return self.native.iloc[:, which]


class FrameTable(Table):
    """A polars frame, an Arrow table, or any other eager frame that narwhals knows."""

    @cached_property
    def cells(self) -> Array:
        return PandasTable(self.to_pandas(), self.names).cells

    def to_pandas(self) -> Any:
        return nw.from_native(self.native).to_pandas()

    def _gather(self, index: Array) -> Any:
        frame = nw.from_native(self.native)
        columns = {name: frame[name][np.ascontiguousarray(index[:, j])] for j, name in enumerate(frame.columns)}
        return nw.from_dict(columns, backend=frame.implementation).to_native()

    def _take_rows(self, which: slice | Array) -> Any:
        return nw.from_native(self.native)[which, :].to_native()

    def _take_columns(self, which: list[int]) -> Any:
        return nw.from_native(self.native)[:, which].to_native()


class RecordTable(Table):
    """Named values with no container of their own, such as a dict. They become a frame only if a model is called."""

    def __init__(self, cells: Array, names: Sequence[str] | None) -> None:
        self.cells, self.names, self.named, self.width = cells, tuple(names or ()), True, cells.shape[1]

    @cached_property
    def native(self) -> Any:
        return self.to_pandas()

    def __len__(self) -> int:
        return len(self.cells)

    def gather(self, index: Array) -> Table:
        return PandasTable(self.native, self.names).gather(index)

    def _take_rows(self, which: slice | Array) -> Any:
        return self.cells[which]

    def _take_columns(self, which: list[int]) -> Any:
        return self.cells[:, which]


class Items(Table):
    """Images or texts, which reach the model as they are."""

    def __init__(self, native: Any, names: None = None) -> None:
        self.native, self.named, self.width = native, False, 1

    def __len__(self) -> int:
        return len(self.native)


def choose_rows(masks: Array, own: Array, other: Array) -> Array:
    """The index for `Table.gather` that takes the cells in ``masks`` from ``own``, and the rest from ``other``."""
    index: Array = masks * (own - other).astype(np.int32)[:, None]
    index += other.astype(np.int32)[:, None]
    return index


def _gathered(cells: Array, index: Array) -> Array:
    if cells.flags.f_contiguous:
        return cells.T.take(index + len(cells) * np.arange(cells.shape[1]))
    return cells.take(index * np.int64(cells.shape[1]) + np.arange(cells.shape[1]))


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
        return wrap(pd.DataFrame(data))
    if hasattr(data, "requires_grad") and data.ndim in (1, 2):
        return TensorTable(data.detach().reshape(-1, data.shape[-1]))
    if not isinstance(data, np.ndarray | list | tuple):
        frame = nw.from_native(data, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return FrameTable(data, frame.columns)
    return Table(_as_matrix(data, role))


def _from_mapping(data: Any, role: str) -> Table:
    items = list(data.items())
    if any(isinstance(value, list | np.ndarray | pd.Series) for _, value in items):
        try:
            return wrap(pd.DataFrame(data))
        except ValueError as error:
            raise DataError(f"The columns of the {role} differ in length. Pass one value per row in each.") from error
    cells = np.empty((1, len(items)), object)
    cells[0] = [value for _, value in items]
    cells = _with_nan(cells)
    if all(isinstance(value, int | float | np.number) and not isinstance(value, bool) for value in cells[0]):
        cells = cells.astype(np.float64)
    return RecordTable(cells, [str(name) for name, _ in items])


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


def _with_nan(cells: Array) -> Array:
    if cells.dtype.kind in "biuf":
        return cells
    cells = cells.astype(object)
    cells[pd.isna(cells)] = np.nan
    return cells


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True
