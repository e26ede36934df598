"""The user's table, whatever holds it: typed columns that go back to the model in the same container."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from naze.data.needs import Needs, as_trained
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.libraries import without_tensor

FEW_CELLS = 10_000
"""Copying fewer is quicker than finding out whether they need it."""


class Table:
    """A 2-D NumPy array; the subclasses hold the other containers.

    ``native`` is what the model receives. ``cells`` is the same data as one array: numeric where every
    column is, and otherwise of objects, with NaN for every kind of missing value. ``is_mixed`` marks rows
    that naze put together for one call of the model.
    """

    is_mixed = False
    is_from_records = False  # a frame that naze made of a list of dicts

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
        return with_nan(self.native)

    @property
    def shares_cells(self) -> bool:
        """Whether ``cells`` may be the container's own memory."""
        return True

    @property
    def labelled(self) -> bool:
        """Whether categories come as labels. A bare numeric matrix holds their codes."""
        return self.named or self.native.dtype.kind not in "biuf"

    @property
    def index(self) -> Any:
        """A pandas frame's index; None for any other container."""
        return None

    @property
    def category_columns(self) -> list[int]:
        """The columns of pandas's category dtype."""
        return []

    @cached_property
    def whole_columns(self) -> set[str]:
        """The columns that were written as integers, even if a missing cell has made floats of them."""
        return set()

    def expendable(self) -> Any:
        """``native`` for code that may write to it."""
        return self.native if self.is_mixed else self._copy()

    def copy(self) -> Table:
        """One that later changes to the user's container do not reach."""
        return self._like(self._copy())

    def _copy(self) -> Any:
        return self.native.copy(order="K")

    def rows(self, which: slice | Array) -> Table:
        if isinstance(which, slice) and which == slice(0, len(self)):
            return self
        part = self._like(self._take_rows(which))
        part.is_mixed, part.is_from_records = self.is_mixed, self.is_from_records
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

    def column_numbers(self, j: int) -> Array:
        return self.numbers(np.array([j]))[:, 0]

    def numbers(self, columns: Array | None = None, absent: float = 0.0) -> Array:
        """Some or all columns as float64, or an error that names the first cell that is no number."""
        every = columns is None
        columns = np.arange(self.width) if columns is None else columns
        block = self.cells if every and not isinstance(self, SparseTable) else self.block(columns, absent)
        try:
            return block.astype(np.float64, copy=False)
        except (TypeError, ValueError, OverflowError) as error:
            (_, j), value = next(cell for cell in np.ndenumerate(block) if not _is_number(cell[1]))
            raise DataError(
                f"The model needs numbers in column {self.names[columns[j]]!r}, but found {value!r:.60} in it. "
                "Convert the column as it was for training, or pass the whole Pipeline that encodes it."
            ) from error

    def to_pandas(self) -> Any:
        try:
            return pd.DataFrame(self.cells, columns=list(self.names)).infer_objects()
        except OverflowError as error:
            j = next(j for (_, j), cell in np.ndenumerate(self.cells) if isinstance(cell, int) and not _is_number(cell))
            raise DataError(f"Column {self.names[j]!r} has a number too large for any model. Correct it.") from error

    def in_one_block(self) -> Table:
        """The same, laid out so that a model need not collect its columns again."""
        if not self.named or not self._is_block:
            return self
        table = self._like(self._from_block(self.cells))
        table.cells = self.cells
        return table

    def gather(self, index: Array) -> Table:
        """New rows in the same container and dtypes: cell (i, j) comes from row ``index[i, j]``."""
        return self._mixed(self._gather(index))

    def mix(self, masks: Array, own: Array, other: Array) -> Table:
        """New rows: row i has the columns ``masks[i]`` of row ``own[i]``, and the rest of row ``other[i]``."""
        if not self._is_block:
            return self.gather(choose_rows(masks, own, other))
        rows = self._by_row.take(other, 0)
        if masks.strides[0] and masks.mean() > 0.15:
            rows = np.where(masks, self._by_row.take(own, 0), rows)
        elif masks.strides[0]:
            i, j = np.divmod(np.flatnonzero(masks), self.width)
            rows[i, j] = self._by_row[own[i], j]
        else:  # one mask for all rows
            j = np.flatnonzero(masks[0])
            rows[:, j] = self._by_row[own[:, None], j]
        return self._mixed(self._from_block(rows))

    @cached_property
    def _is_block(self) -> bool:
        """Whether ``cells`` is the container's own data, so that whole rows can be copied at once."""
        return type(self) in (Table, TensorTable)

    @cached_property
    def _by_row(self) -> Array:
        return np.ascontiguousarray(self.cells if self.labelled == self.named else self.native)

    def _from_block(self, rows: Array) -> Any:
        return rows

    def _like(self, native: Any) -> Table:
        return type(self)(native, self.names if self.named else None)

    def _mixed(self, native: Any) -> Table:
        table = self._like(native)
        table.is_mixed = True
        return table

    def _gather(self, index: Array) -> Any:
        return self._from_block(self._by_row.take(index * np.int64(self.width) + np.arange(self.width)))

    def _take_rows(self, which: slice | Array) -> Any:
        return self.native[which]

    def _take_columns(self, which: list[int]) -> Any:
        return self.native[:, which]


class TensorTable(Table):
    """A 2-D PyTorch tensor."""

    @cached_property
    def cells(self) -> Array:
        return np.asarray(without_tensor(self.native))

    @property
    def labelled(self) -> bool:
        return False

    def _from_block(self, rows: Array) -> Any:
        return self.native.new_tensor(rows)

    def _copy(self) -> Any:
        return self.native.clone()


class SparseTable(Table):
    """A SciPy sparse matrix, in CSR form."""

    @cached_property
    def cells(self) -> Array:
        return np.asarray(self.native.toarray())

    @property
    def shares_cells(self) -> bool:
        return False

    def _copy(self) -> Any:
        return self.native.copy()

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
        return self._mixed(type(self.native)((data, (row, column)), masks.shape))

    def _gather(self, index: Array) -> Any:
        cells = self.native[index.ravel(), np.tile(np.arange(self.width), len(index))]
        return type(self.native)(np.asarray(cells).reshape(index.shape))


class PandasTable(Table):
    """A pandas frame, reached directly because one row must cost microseconds."""

    def __len__(self) -> int:
        return len(self.native.index)

    @cached_property
    def cells(self) -> Array:
        if len(self) == 1 and (row := self._single_row()) is not None:
            return row
        cells = self.native.to_numpy()
        if cells.dtype.kind in "mM" or self._rounds_whole_numbers(cells):
            cells = self.native.astype(object).to_numpy()
        return with_nan(cells)

    def _single_row(self) -> Array | None:
        """Of floats, or of strings beside numbers. pandas takes at least twice as long."""
        if self._dtypes == {np.dtype(float)} and len(self.arrays) > 1:
            return np.concatenate(self.arrays)[None]
        if not any(isinstance(dtype, pd.StringDtype) for dtype in self._dtypes):
            return None
        values = []
        for array in self.arrays:
            if isinstance(array, np.ndarray):
                if array.dtype.kind not in "biufO":
                    return None
                values.append(array.item())
            elif hasattr(array, "_pa_array") and isinstance(array.dtype, pd.StringDtype):
                values.append(array._pa_array[0].as_py())
            else:
                values.append(array[0])
        return with_nan(np.fromiter(values, object, len(values))[None])

    def _rounds_whole_numbers(self, cells: Array) -> bool:
        """Beside a column of floats, pandas makes floats of all."""
        if cells.dtype != np.float64 or not any(dtype.kind in "iu" for dtype in self._dtypes):
            return False
        return bool(cells.size and max(np.fmax.reduce(cells, None), -np.fmin.reduce(cells, None)) >= 2**53)

    @cached_property
    def _dtypes(self) -> set[Any]:
        blocks = getattr(getattr(self.native, "_mgr", None), "blocks", None)  # much quicker than the public dtypes
        return set(self.native.dtypes) if blocks is None else {block.dtype for block in blocks}

    @property
    def shares_cells(self) -> bool:
        if self.cells.size < FEW_CELLS:
            return True
        first = self.arrays[0]  # columns are either all viewed, or all collected in a new array
        return not isinstance(first, np.ndarray) or np.may_share_memory(self.cells, first)

    @property
    def index(self) -> Any:
        return self.native.index

    @cached_property
    def category_columns(self) -> list[int]:
        return [j for j, dtype in enumerate(self.native.dtypes) if isinstance(dtype, pd.CategoricalDtype)]

    @cached_property
    def whole_columns(self) -> set[str]:
        if not any(dtype.kind in "iu" for dtype in self._dtypes):
            return set()
        return {name for name, dtype in zip(self.names, self.native.dtypes, strict=True) if dtype.kind in "iu"}

    def copy(self) -> Table:
        table = super().copy()
        table.is_from_records, table.whole_columns = self.is_from_records, self.whole_columns
        return table

    def to_pandas(self) -> Any:
        return self.native

    def _copy(self) -> Any:
        return self.native.copy()

    @cached_property
    def arrays(self) -> list[Any]:
        """Each column as the frame holds it, to be read only: a NumPy array, or one of pandas's own."""
        if hasattr(pd.DataFrame, "_iter_column_arrays"):  # twenty times quicker than making each a Series
            return list(self.native._iter_column_arrays())
        return [c.to_numpy() if isinstance(c.dtype, np.dtype) else c.array for _, c in self.native.items()]

    @cached_property
    def _is_block(self) -> bool:
        return len(self._dtypes) == 1 and all(isinstance(d, np.dtype) and d.kind in "biuf" for d in self._dtypes)

    def _from_block(self, rows: Array) -> Any:
        return pd.DataFrame(rows, columns=self.native.columns, copy=False)

    def _gather(self, index: Array) -> Any:
        if self._is_block:
            return super()._gather(index)
        taken = (array.take(rows) for array, rows in zip(self.arrays, index.T, strict=True))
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

    @cached_property
    def whole_columns(self) -> set[str]:
        return {name for name, dtype in nw.from_native(self.native).schema.items() if dtype.is_integer()}

    def to_pandas(self) -> Any:
        return nw.from_native(self.native).to_pandas()

    def _copy(self) -> Any:
        return nw.from_native(self.native).clone().to_native()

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

    def __init__(self, cells: Array, names: Sequence[str] | None, needs: Callable[[], Needs] = dict) -> None:
        self.cells = cells
        self.names = tuple(names or ())
        self.named = True
        self.width = cells.shape[1]
        self._needs = needs  # asked only once a frame is needed

    @cached_property
    def native(self) -> Any:
        frame, needs = super().to_pandas(), self._needs()
        has_gaps = self.cells.dtype.kind not in "biu" and pd.isna(self.cells).any()
        shows_dtypes = any(need.dtype is not None for need in needs.values())
        return as_trained(frame, needs) if has_gaps or shows_dtypes else frame

    @cached_property
    def whole_columns(self) -> set[str]:
        kinds = map(pd.api.types.infer_dtype, self.cells.T)
        return {name for name, kind in zip(self.names, kinds, strict=True) if kind in ("integer", "integer-na")}

    def to_pandas(self) -> Any:
        return self.native

    def _copy(self) -> Any:
        return self.native.copy()

    def copy(self) -> Table:
        return self._like(self.cells.copy())

    def _like(self, native: Any) -> Table:
        return RecordTable(native, self.names, self._needs)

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

    def _copy(self) -> Any:
        return self.native  # made for this one call


def choose_rows(masks: Array, own: Array, other: Array) -> Array:
    """The index for `Table.gather` that takes the cells in ``masks`` from ``own``, and the rest from ``other``."""
    index: Array = masks * (own - other).astype(np.int32)[:, None]
    index += other.astype(np.int32)[:, None]
    return index


def with_nan(cells: Array) -> Array:
    if cells.dtype.kind in "biuf":
        return cells
    cells = cells.astype(object)
    cells[pd.isna(cells)] = np.nan
    return cells


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except TypeError, ValueError, OverflowError:
        return False
    return True
