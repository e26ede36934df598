"""What a model needs in a column, and cells put back as they were in training.

A dict, Arrow, Spark and Dask each have their own missing string or boolean, and an encoder tells them all apart.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, Protocol

import numpy as np
import pandas as pd

_TRUTHS = {"True": 1.0, "False": 0.0}


class LabelRecord(Protocol):
    """What a model that keeps no list of its labels can still say of them."""

    @property
    def unrecorded(self) -> float:
        """How many labels it may have been trained on and kept no trace of."""

    def among(self, labels: list[str]) -> set[str]:
        """Those of ``labels`` that it was certainly trained on."""


@dataclass(frozen=True)
class Need:
    """``labels`` are those seen in training, if the model keeps them; ``strict`` if it refuses any other.

    ``missing`` is what stood for a missing cell in training, and ``dtype`` the column's, if some rows have shown it.
    ``is_coded`` if the model reads the column's numbers as the codes of categories.
    """

    kind: Literal["number", "category", "text", "anything"]
    labels: list[Any] | None = None
    strict: bool = False
    refuses_missing: bool = False
    missing: Any = np.nan
    dtype: Any = None
    record: LabelRecord | None = None
    is_coded: bool = False

    @property
    def is_nominal(self) -> bool:
        """Whether the model takes the cells for names, even if they are numbers."""
        return self.is_coded or self.labels is not None or self.record is not None

    def imputed(self, missing: Any) -> "Need":
        """The same need behind an imputer that fills cells of that value. One for NaN lets None pass as a label."""
        passed_none = any(label is None for label in self.labels or ())
        return replace(self, refuses_missing=False, missing=None if missing is None or passed_none else np.nan)


def merged(needs: list[Need]) -> Need | None:
    """What serves several models that read one column: the most exacting need, with the labels that any knows."""
    listed = [need for need in needs if need.labels is not None]
    if listed:
        labels = list(dict.fromkeys(label for need in listed for label in need.labels or ()))
        return replace(max(listed, key=lambda need: need.strict), labels=labels)
    order = ("category", "text", "anything", "number")
    found = min(needs, key=lambda need: order.index(need.kind), default=None)
    return found and replace(found, is_coded=any(need.is_coded for need in needs))


type Needs = Mapping[int, Need]


def needs_shown(frame: Any) -> dict[int, Need]:
    """What the columns of a pandas frame show of how their cells are written."""
    shown = {}
    for j, dtype in enumerate(frame.dtypes):
        shown[j] = Need("anything", dtype=dtype)
        if pd.api.types.is_object_dtype(dtype):
            values = frame.iloc[:, j].to_numpy()
            gaps = pd.isna(values)
            truths = [False, True] if pd.api.types.infer_dtype(values[~gaps]) == "boolean" else None
            shown[j] = Need("category", truths, missing=values[gaps][0] if gaps.any() else np.nan, dtype=dtype)
    return shown


def as_trained(frame: Any, needs: Needs) -> Any:
    """A pandas frame that was made from another container, with its cells as the model knows them."""
    frame = frame.copy(deep=False)
    for j in range(frame.shape[1]):
        need, column = needs.get(j, Need("anything")), frame.iloc[:, j]
        if need.dtype is not None and column.dtype == need.dtype and column.dtype != object:
            continue
        is_blank_label = need.kind in ("category", "text") and column.isna().all()
        holds_objects = column.dtype.kind not in "biufmM" and not isinstance(column.dtype, pd.CategoricalDtype)
        if holds_objects or is_blank_label:
            column = _with_known_cells(column, need)
        frame.isetitem(j, column if need.dtype is None else narrowed(column, need.dtype))
    return frame


def _with_known_cells(column: Any, need: Need) -> Any:
    gaps = column.isna().to_numpy()
    cells = column.to_numpy(object, copy=True)
    # Dask turns a column of objects into their text.
    known = {str(label): label for label in need.labels or () if not isinstance(label, str)}
    known = _TRUTHS if need.kind == "number" else known
    if known and pd.api.types.infer_dtype(cells) == "string":
        own = set(need.labels or ())
        cells[~gaps] = [cell if cell in own else known.get(cell, cell) for cell in cells[~gaps]]
    cells[gaps] = need.missing
    all_numbers = need.kind == "number" and all(isinstance(cell, Real | np.bool_) for cell in cells[~gaps])
    if all_numbers:
        with suppress(OverflowError):  # the model's failure will name the cell
            return pd.Series(cells, column.index, dtype=float)
    return pd.Series(cells, column.index, dtype=object)


def same_cells(before: Any, after: Any) -> bool:
    are_numbers = all(isinstance(each, np.ndarray) and each.dtype.kind in "iuf" for each in (before, after))
    if are_numbers and (np.abs(before.astype(float)) < 2.0**53).all():  # so NumPy compares them without rounding
        return bool((before == after).all())
    before, after = np.asarray(before, object), np.asarray(after, object)
    missing = pd.isna(before)
    return bool((missing == pd.isna(after)).all() and (before[~missing] == after[~missing]).all())


def narrowed(values: Any, dtype: Any) -> Any:
    """An array or a Series as ``dtype``, if that changes no value."""
    if isinstance(dtype, pd.CategoricalDtype) and not values.dropna().isin(dtype.categories).all():
        return values
    with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        if values.dtype != dtype and same_cells(values, cast := values.astype(dtype)):
            return cast
    return values
