"""The user's table, whatever holds it: typed columns that go back to the model in the same container."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.libraries import without_tensor


class Table:
    """A 2-D NumPy array; the subclasses, here and in `frames`, hold the other containers.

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

    def expendable_rows(self, which: Array) -> Any:
        """The same for some rows."""
        return self.rows(which).expendable()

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
