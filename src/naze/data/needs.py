"""What a model needs in a column, and cells put back as they were in training.

A dict, Arrow, Spark and Dask each have their own missing string or boolean, and an encoder tells them all apart.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

_TRUTHS = {"True": 1.0, "False": 0.0}


@dataclass(frozen=True)
class Need:
    """``labels`` are those seen in training, if the model keeps them; ``strict`` if it refuses any other.

    ``missing`` is what stood for a missing cell in training.
    """

    kind: Literal["number", "category", "text", "anything"]
    labels: list[Any] | None = None
    strict: bool = False
    refuses_missing: bool = False
    missing: Any = np.nan

    def imputed(self, missing: Any) -> "Need":
        """The same need behind an imputer that fills cells of that value."""
        return replace(self, refuses_missing=False, missing=None if missing is None else np.nan)


Needs: TypeAlias = Mapping[int, Need]


def needs_shown(frame: Any) -> dict[int, Need]:
    """What the columns of a pandas frame that hold no numbers show of how such cells are written."""
    shown = {}
    for j, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_object_dtype(dtype):
            values = frame.iloc[:, j].to_numpy()
            gaps = pd.isna(values)
            missing = values[gaps][0] if gaps.any() else np.nan
            truths = pd.api.types.infer_dtype(values[~gaps]) == "boolean"
            shown[j] = Need("category", [False, True] if truths else None, missing=missing)
        elif pd.api.types.is_string_dtype(dtype):
            shown[j] = Need("category")
    return shown


def as_trained(frame: Any, needs: Needs) -> Any:
    """A pandas frame that was made from another container, with its cells as the model knows them."""
    frame = frame.copy(deep=False)
    for j, dtype in enumerate(frame.dtypes):
        if not isinstance(dtype, pd.CategoricalDtype) and dtype.kind not in "mM":
            frame.isetitem(j, _column_as_trained(frame.iloc[:, j], needs.get(j, Need("anything"))))
    return frame


def _column_as_trained(column: Any, need: Need) -> Any:
    gaps = column.isna().to_numpy()
    holds_labels = need.kind in ("category", "text")
    if column.dtype.kind in "biuf" and not (holds_labels and gaps.all()):
        plain_dtype = getattr(column.dtype, "numpy_dtype", column.dtype)  # of a nullable column
        if not gaps.any():
            return column.astype(plain_dtype)
        if column.dtype.kind != "b":
            return column.astype(plain_dtype if column.dtype.kind == "f" else float)
    cells = column.to_numpy(object, copy=True)
    # Dask turns a column of objects into their text.
    known = {str(label): label for label in need.labels or () if not isinstance(label, str)}
    known = _TRUTHS if need.kind == "number" else known
    if known and pd.api.types.infer_dtype(cells) == "string":
        own = set(need.labels or ())
        cells[~gaps] = [cell if cell in own else known.get(cell, cell) for cell in cells[~gaps]]
    cells[gaps] = need.missing
    all_numbers = need.kind == "number" and all(isinstance(cell, Real | np.bool_) for cell in cells[~gaps])
    return pd.Series(cells, column.index, dtype=float if all_numbers else object)
