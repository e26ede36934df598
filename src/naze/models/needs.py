"""What a model needs in each of its input columns, as far as the fitted model tells."""

from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from naze.models.adapter import Adapter
from naze.models.booster import BoosterAdapter
from naze.models.sklearn.pipeline import branches, column_origins
from naze.models.sklearn.wrappers import active
from naze.runtime.arrays import plain
from naze.runtime.libraries import lineage, stock_name


@dataclass(frozen=True)
class Need:
    """``labels`` are those seen in training, if the model keeps them; ``strict`` if it refuses any other."""

    kind: Literal["number", "category", "text", "anything"]
    labels: list[Any] | None = None
    strict: bool = False
    refuses_missing: bool = False


Columns = list[int | None]
"""For each column at some point of a Pipeline, the input column that it still is, or None."""


def column_needs(steps: list[Any], adapter: Adapter, width: int) -> dict[int, Need]:
    """By input column. A column that the model drops has no entry."""
    needs: dict[int, Need] = {}
    columns = _visit(steps, list(range(width)), needs, set())
    numeric = isinstance(adapter, BoosterAdapter) or (
        stock_name(adapter.estimator) and not {"estimator", "estimators", "regressor"} & set(vars(adapter.estimator))
    )
    for j, column in enumerate(columns):
        if j in adapter.categories:
            need = Need("category", adapter.categories[j], bool(lineage(adapter.estimator, "xgboost")))
        else:
            need = Need("number" if numeric and not adapter.has_unplaced_categories else "anything")
        _record([column], need, needs)
    return needs


def _record(columns: Columns, need: Need, needs: dict[int, Need]) -> None:
    for column in columns:
        if column is not None:
            needs.setdefault(column, need)


def _visit(steps: list[Any], columns: Columns, needs: dict[int, Need], imputed: set[int | None]) -> Columns:
    """Note the need of the first step that reads each column; returns the columns that pass through untouched."""
    for step in steps:
        name = stock_name(step)
        if not columns:
            break
        if name == "Pipeline":
            columns = _visit(active(step.steps), columns, needs, imputed)
        elif name == "ColumnTransformer":
            given, columns = columns, []
            for part, inputs, outputs in branches(step):
                columns += _visit([part], [given[j] for j in inputs], needs, imputed) or [None] * (
                    outputs.stop - outputs.start
                )
        elif _passes_labels(step):
            imputed.update(columns if name == "SimpleImputer" else ())
            columns = [columns[j] for j in column_origins(step, len(columns)) or ()]
        elif name and hasattr(step, "categories_"):
            for column, labels in zip(columns, step.categories_, strict=True):
                strict = getattr(step, "handle_unknown", None) == "error"
                complete = strict and not pd.isna(labels).any() and column not in imputed
                _record([column], Need("category", [plain(label) for label in labels], strict, complete), needs)
            return []
        else:
            opaque = not name or name in ("FunctionTransformer", "FeatureUnion", "FrozenEstimator")
            _record(
                columns, Need("text" if hasattr(step, "build_analyzer") else "anything" if opaque else "number"), needs
            )
            return []
    return columns


def _passes_labels(step: Any) -> bool:
    name = stock_name(step)
    if name == "FunctionTransformer":
        return step.func is None
    if name == "SimpleImputer":
        return step.strategy in ("most_frequent", "constant")
    return bool(step == "passthrough" or (name and "SelectorMixin" in lineage(step, "sklearn")))
