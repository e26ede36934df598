"""Tables with named columns: frames of pandas, polars and Arrow, and records."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from naze.data.needs import Needs, as_trained
from naze.data.table import Table, with_nan
from naze.runtime.arrays import Array

FEW_CELLS = 10_000
"""Copying fewer is quicker than finding out whether they need it."""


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

    def expendable_rows(self, which: Array) -> Any:
        is_copied = len(which) < len(self)  # of all rows, pandas takes a view
        return self.native.take(which) if is_copied else super().expendable_rows(which)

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
