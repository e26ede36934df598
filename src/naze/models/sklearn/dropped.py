"""Columns that a Pipeline's first step drops by name, and that its user therefore need not have."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from naze.data.frames import PandasTable, RecordTable
from naze.data.table import Table
from naze.models.sklearn.wrappers import active
from naze.runtime.libraries import stock_name


class LeftOut:
    """A step of naze's own that changes nothing. It tells the walk where the columns that are there belong."""

    def __init__(self, present: Sequence[str], expected: Sequence[str]) -> None:
        position = {name: j for j, name in enumerate(present)}
        self.places = [position.get(name, 0) for name in expected]  # nothing reads one that is absent

    def transform(self, rows: Any) -> Any:
        return rows

    def get_support(self, indices: bool) -> list[int]:
        return self.places


def dropped_names(steps: list[Any]) -> set[str]:
    if not steps:
        return set()
    first, name = steps[0], stock_name(steps[0])
    if isinstance(first, LeftOut):
        return dropped_names(steps[1:])
    if name in ("Pipeline", "FrozenEstimator"):
        return dropped_names(active(first.steps) if name == "Pipeline" else [first.estimator])
    if name != "ColumnTransformer" or not hasattr(first, "feature_names_in_"):
        return set()
    kept = [each for each, transformer, _ in first.transformers_ if not _is_drop(transformer)]
    read = {j for each in kept for j in first._transformer_to_input_indices[each]}
    return {str(column) for j, column in enumerate(first.feature_names_in_) if j not in read}


def _is_drop(transformer: Any) -> bool:
    return isinstance(transformer, str) and transformer == "drop"


def with_blank_columns(table: Table, names: Sequence[str]) -> Table:
    if isinstance(table, RecordTable):
        return RecordTable(np.hstack([table.cells, np.full((len(table), len(names)), np.nan)]), (*table.names, *names))
    return PandasTable(table.to_pandas().assign(**dict.fromkeys(names, np.nan)), (*table.names, *names))
