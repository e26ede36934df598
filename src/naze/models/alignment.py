"""A table's columns, matched to those that a model takes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from naze.data.frames import RecordTable
from naze.data.table import SparseTable, Table
from naze.models.sklearn.dropped import dropped_names, with_blank_columns
from naze.runtime.errors import DataError
from naze.runtime.validation import listing, suggestion

if TYPE_CHECKING:
    from naze.models.model import Model


def aligned(model: Model, table: Table, role: str, names: Sequence[str] | None) -> Table:
    expected = model.feature_names or names
    width = model.n_features if expected is None else len(expected)
    if expected is not None and table.named:
        table = _by_name(model, table, expected, role)
    elif expected is not None and len(expected) > 1 and not _has_order(model):
        raise DataError(
            f"{model.name} finds its columns by name, and the {role} has no names. Pass a frame or a dict with the "
            f"columns {listing(expected)}."
        )
    elif width is not None and table.width != width:
        raise DataError(
            f"The model takes {width} columns, but the {role} has {table.width}. With no names to match them by, "
            "pass exactly the training columns, in their order."
        )
    needs = partial(model.needs, table.width)
    if isinstance(table, RecordTable):
        return RecordTable(table.cells, table.names, needs)
    wants_names = model.feature_names and (model.steps or model.adapter.wants_names)
    if wants_names and not table.named and not isinstance(table, SparseTable):
        return RecordTable(table.cells, model.feature_names, needs)
    return table


def _has_order(model: Model) -> bool:
    return model.adapter.has_order or any(step is not model.adapter.formula for step in model.steps)


def _by_name(model: Model, table: Table, expected: Sequence[str], role: str) -> Table:
    if table.names == tuple(expected):
        return table
    position = {name: j for j, name in enumerate(table.names)}
    position = {model.adapter.spelling(name): j for name, j in position.items()} | position
    if missing := [name for name in expected if name not in position]:
        dropped = dropped_names(model.steps)
        if dropped.issuperset(missing):
            return _by_name(model, with_blank_columns(table, missing), expected, role)
        missing = [name for name in missing if name not in dropped]
        spare = set(table.names) - set(expected)
        hint = suggestion(missing[0], spare) if spare else ""
        hint = f" {hint}" if hint.startswith("Did") else ""
        raise DataError(f"The {role} lacks columns that the model needs: {listing(missing)}. Add them.{hint}")
    return table.columns([position[name] for name in expected])
