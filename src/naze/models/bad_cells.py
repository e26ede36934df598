"""Which cell made a model fail. Its own message numbers the columns of some inner step, which tells the user little."""

from collections.abc import Callable, Hashable

import numpy as np

from naze.data.needs import Need, Needs
from naze.data.table import Items, SparseTable, Table
from naze.runtime.errors import DataError, ModelFailedError
from naze.runtime.validation import listing


def name_bad_cell(table: Table, needs_for: Callable[[int], Needs], error: ModelFailedError) -> None:
    """Raise an error that names a column which does not meet its need, if there is one."""
    if isinstance(table, SparseTable | Items):
        return
    needs = needs_for(table.width)
    for j, need in needs.items():
        if problem := _category_problem(table, j, need):
            raise DataError(f"Column {table.names[j]!r} has {problem}.") from error.__cause__
    numeric = [j for j, need in needs.items() if need.kind == "number"]
    numbers = table.numbers(np.array(numeric, int))
    gaps = [table.names[j] for j, cells in zip(numeric, numbers.T, strict=True) if np.isnan(cells).any()]
    if gaps and "contains NaN" in str(error):
        raise DataError(
            f"There are missing values in {listing(gaps)}, and the model refuses some of them. "
            "Fill them as was done in training."
        ) from error.__cause__


def _category_problem(table: Table, j: int, need: Need) -> str | None:
    if need.labels is None:
        return None
    values = table.column(j)
    if odd := [value for value in values if not isinstance(value, Hashable)]:
        return f"a {type(odd[0]).__name__} where the model needs one category. Give each cell a single value"
    if not need.strict:
        return None
    present = [value for value in values if value == value]
    if need.refuses_missing and len(present) < len(values):
        return (
            "missing values, which its encoder refuses as it saw none in training. Fill them, or put an imputer "
            "before the encoder"
        )
    if unseen := set(present) - set(need.labels):
        return (
            f"the unknown category {listing(unseen)}; the model knows {listing(need.labels)}. Correct the value, or "
            "fit the encoder with handle_unknown set"
        )
    return None
