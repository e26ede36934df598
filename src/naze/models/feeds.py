"""Rows as the typed arrays that a compiled model takes, in batches of the sizes that it was compiled for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from naze.data.containers import wrap
from naze.data.needs import Need
from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS
from naze.runtime.errors import DataError, UnsupportedModelError

COMPILED_SIZES = (1, 4, 16, 64, 256, 1024, 4096)
"""JAX and TensorFlow compile anew for each size of batch, so naze uses only these."""
SHORTEST_SIGNAL = 100
"""Convolutions are also used on the columns of tables, but seldom on so many."""


@dataclass(frozen=True)
class Slot:
    """One input of a model. ``shape`` is that of one row, with None for any length; or None if it is not declared."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...] | None

    @property
    def width(self) -> int | None:
        """The columns of a table that it takes, if that is known."""
        if self.shape is None or None in self.shape:
            return None
        return prod(size or 1 for size in self.shape)

    def with_channel(self, data: Any) -> Any:
        """Where it takes images: a grey one, or a stack of those, with a last axis. Anything else stays as it is."""
        shape = self.shape or ()
        if not isinstance(data, np.ndarray) or len(shape) != 3 or data.ndim not in (2, 3):
            return data
        is_one = data.ndim == 2 and (data.shape[1] != self.width or data.shape == shape[:2])  # and no flat rows
        is_stack = data.ndim == 3 and data.shape[2] not in (1, 3, 4)
        fits = shape[2] == 1 or (shape[2] == 3 and is_one and data.dtype == np.uint8)
        return data[..., None] if fits and (is_one or is_stack) else data

    def filled(self, cells: Array) -> Array:
        if self.width is not None and (cells.ndim <= 2 or cells.shape[1:] == self.shape[:-1]):  # type: ignore[index]
            if cells.size != len(cells) * self.width:
                raise DataError(f"The model takes rows of shape {self.shape}; got {cells.shape[1:]}. Pass those.")
            cells = cells.reshape(len(cells), *self.shape)  # type: ignore[misc]
        return self._strings(cells) if self.dtype == object else self._numbers(cells)

    def _strings(self, cells: Array) -> Array:
        cells = cells.astype(object)
        if pd.api.types.infer_dtype(cells.ravel(), skipna=False) == "string":
            return cells
        gaps = pd.isna(cells)
        if others := [cell for cell in cells[~gaps] if not isinstance(cell, str)]:
            raise DataError(f"The model's input {self.name!r} takes strings; got {others[0]!r}. Convert the column.")
        cells[gaps] = "nan"  # as a missing label is spelt when an encoder is exported
        return cells

    def _numbers(self, cells: Array) -> Array:
        try:
            numbers = np.where(pd.isna(cells), np.nan, cells).astype(float) if cells.dtype == object else cells
            with np.errstate(invalid="ignore"):
                typed = np.ascontiguousarray(numbers, self.dtype)
        except (TypeError, ValueError) as error:
            raise DataError(f"The model's input {self.name!r} takes numbers ({error}). Convert the column.") from error
        if self.dtype.kind in "biu" and (typed != numbers).any():
            raise DataError(
                f"The model's input {self.name!r} takes {self.dtype}; got {numbers[typed != numbers][0]}. "
                "Give it whole numbers, with none missing."
            )
        return typed


class SlotsAdapter(Adapter):
    """Several inputs of one column each are matched to a frame by name. Otherwise columns fill the inputs in order."""

    slots: list[Slot]
    slots_are_named = True

    @cached_property
    def feature_names(self) -> list[str] | None:
        one_each = len(self.slots) > 1 and all(slot.width == 1 for slot in self.slots)
        return [slot.name for slot in self.slots] if one_each and self.slots_are_named else None

    @cached_property
    def n_features(self) -> int | None:
        return len(self._slot_of_column) or None

    @cached_property
    def _slot_of_column(self) -> list[Slot]:
        """Empty unless the model is known to take a table."""
        if any(slot.width is None or len(slot.shape or ()) > 1 for slot in self.slots):
            return []
        return [slot for slot in self.slots for _ in range(slot.width or 0)]

    def need(self, column: int) -> Need:
        slot = self._slot_of_column[column] if self._slot_of_column else self.slots[0]
        return Need("category" if slot.dtype == object else "number")

    def rows_for(self, table: Table) -> Any:
        return table.native  # they are only read

    def arrays(self, rows: Any) -> list[Array]:
        """One for each slot."""
        rows = rows.toarray() if sparse.issparse(rows) else rows
        if len(self.slots) == 1:
            return [self.slots[0].filled(np.asarray(rows))]
        if not self._slot_of_column:
            raise UnsupportedModelError(
                "This model takes several inputs that are no columns of a table. Pass a function of the one to "
                "explain, which supplies the others."
            )
        frame = wrap(rows).to_pandas()
        ends = np.cumsum([slot.width for slot in self.slots]).tolist()
        parts = [frame.iloc[:, start:end].to_numpy() for start, end in zip([0, *ends], ends, strict=False)]
        return [slot.filled(part) for slot, part in zip(self.slots, parts, strict=True)]


def in_sizes(
    call: Callable[[list[Array]], Array],
    arrays: list[Array],
    sizes: Sequence[int] = COMPILED_SIZES,
    cells_per_row: int | None = None,
) -> Array:
    """``call`` on batches of those ascending sizes alone. The last batch is filled up with copies of a row."""
    n, cells = len(arrays[0]), cells_per_row or sum(each[0].size for each in arrays)
    sizes = [size for size in sizes if size * cells <= BATCH_CELLS] or sizes[:1]
    found = []
    for start in range(0, n, sizes[-1]):
        count = min(sizes[-1], n - start)
        size = next(size for size in sizes if size >= count)
        rows = slice(start, start + size) if size == count else start + np.arange(size).clip(max=count - 1)
        found.append(call([each[rows] for each in arrays])[:count])
    return np.concatenate(found)


def side_by_side(outputs: Sequence[Any]) -> Array:
    """A model's outputs for a batch, as (n, k)."""
    return np.hstack([np.asarray(each).reshape(len(each), -1) for each in outputs])


def column_names(names: Sequence[str], widths: Sequence[int]) -> list[str]:
    """For the columns of `side_by_side`."""
    by_output = zip(names, widths, strict=True)
    return [name if width == 1 else f"{name} {j}" for name, width in by_output for j in range(width)]
