"""Things that come with a pandas index, matched to the rows by it."""

from typing import Any

import pandas as pd

from naze.runtime.errors import DataError
from naze.runtime.libraries import without_tensor
from naze.runtime.validation import listing


def by_label(values: Any, index: Any, name: str, positional: str = "") -> Any:
    """A Series or a frame with one entry for each label of ``index``, in its order. Anything else stays as it is."""
    if not _differs(values, index):
        return values
    remedy = f"Give it the same index, or pass {positional or name}.to_numpy() to match by position."
    if not values.index.is_unique:
        raise DataError(f"The index of {name} differs from that of the rows, and repeats labels. {remedy}")
    found = values.index.get_indexer(index)
    if (found < 0).any():
        raise DataError(f"The index of {name} lacks {listing(index[found < 0], 4)}, which the rows have. {remedy}")
    return values.iloc[found]


def beside_rows(values: Any, index: Any, name: str) -> Any:
    """`by_label`, for something such as the true labels, which other libraries match by position.

    Where one side has only pandas's default numbers, those may have been reset, so neither reading is safe.
    """
    if _differs(values, index) and (_counts_from_zero(index) or _was_an_array(values, len(index))):
        raise DataError(
            f"The index of {name} differs from that of the data, and one of them is only 0, 1, 2 and so on. Pass "
            f"{name}.to_numpy() to match them by position, or {name}.loc[data.index] to match them by label."
        )
    return by_label(without_tensor(values), index, name)


def _differs(values: Any, index: Any) -> bool:
    return index is not None and isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(index)


def _counts_from_zero(index: Any) -> bool:
    return bool(index.equals(pd.RangeIndex(len(index))))


def _was_an_array(values: Any, n: int) -> bool:
    return isinstance(values.index, pd.RangeIndex) and len(values) == n and _counts_from_zero(values.index)


def as_fields(index: Any) -> dict[str, Any]:
    """An index as the two fields of an attribution that hold it."""
    return {} if index is None else {"index": index.to_numpy(copy=True), "index_names": tuple(index.names)}


def from_fields(labels: Any, names: tuple[Any, ...], n: int) -> pd.Index:
    """The index of ``n`` rows that those fields hold; 0, 1, 2 and so on, if there are no labels."""
    if labels is None:
        return pd.RangeIndex(n, name=next(iter(names), None))
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(labels, names=names)
    return pd.Index(labels, name=next(iter(names), None), tupleize_cols=False)
