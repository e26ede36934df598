"""A row's offset, from wherever the user has it: a column, a list of numbers, or the library's own container."""

from typing import Any, NamedTuple

import numpy as np

from naze.data.containers import as_table
from naze.data.index import beside_rows
from naze.data.library_rows import unpack
from naze.models.model import Model
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError, UnsupportedModelError
from naze.runtime.validation import suggestion


class Separated(NamedTuple):
    data: Any
    offset: Array | None  # one number for all rows, or (rows, outputs)
    container: Any  # the library's own, if the rows came in one


def separate(model: Model, data: Any, offset: Any) -> Separated:
    """The rows as the model takes them, and their offsets."""
    container = None
    if (unpacked := unpack(data)) is not None:
        if offset is not None and unpacked.offset is not None:
            raise ArgumentError(f"This {type(data).__name__} carries an offset already. Leave out offset=.")
        container = data if offset is None else None
        data, offset = unpacked.rows, unpacked.offset if offset is None else offset
    if offset is None:
        return Separated(data, None, container)
    if not model.adapter.takes_offset:
        raise UnsupportedModelError(
            f"naze takes an offset only for XGBoost, LightGBM and CatBoost, as one booster, and for the GLMs of "
            f"statsmodels, not for {model.name}. Pass a function that reads the offset from a column of its rows."
        )
    table = as_table(data)
    if isinstance(offset, str):
        if not table.named or offset not in table.names:
            hint = suggestion(offset, table.names) if table.named else "Pass the offsets themselves."
            raise DataError(f"The data has no column {offset!r} to take the offset from. {hint}")
        column = table.names.index(offset)
        offset = table.column(column)
        if not model.feature_names and table.width != model.n_features:
            table = table.columns([j for j in range(table.width) if j != column])
    return Separated(table, _numbers(beside_rows(offset, table.index, "offset"), len(table)), container)


def _numbers(offset: Any, n: int) -> Array:
    try:
        numbers = np.array(offset.to_numpy() if hasattr(offset, "to_numpy") else offset, float)
    except (TypeError, ValueError) as error:
        raise DataError(f"The offset must hold numbers, in the unit of the model's raw score ({error}).") from error
    if numbers.ndim and len(numbers) != n:
        raise DataError(f"The offset has {len(numbers):,} entries for {n:,} rows. Give one for each row.")
    if not (is_finite := np.isfinite(np.atleast_1d(numbers))).all():
        raise DataError(
            f"The offset is missing or infinite in row {np.argwhere(~is_finite)[0, 0]}, as the log of no exposure "
            "would be. Leave out such rows."
        )
    return numbers.reshape(n, -1) if numbers.ndim else numbers
