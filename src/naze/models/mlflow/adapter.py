"""MLflow's models: the library's own model inside one where there is such, and otherwise its ``predict``."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from naze.data.needs import Need, narrowed
from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.models.feeds import column_names, side_by_side
from naze.runtime.libraries import lineage

NATIVE_FILES = {
    "mlflow.sklearn": "pickled_model",
    "mlflow.xgboost": "data",
    "mlflow.lightgbm": "data",
    "mlflow.catboost": "data",
    "mlflow.statsmodels": "data",
    "mlflow.onnx": "data",
    "mlflow.keras": "data",
}
"""The loaders whose ``predict`` only calls a library's model, and the entry of their flavour that names its file."""


class PyfuncAdapter(Adapter):
    """Its signature gives the columns and their types. It says nothing of what the outputs mean."""

    _names: list[str] | None = None

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return "PyFuncModel" in lineage(estimator, "mlflow")

    @cached_property
    def _columns(self) -> list[Any]:
        schema = self.estimator.metadata.get_input_schema()
        return [] if schema is None or schema.is_tensor_spec() else list(schema.inputs)

    @cached_property
    def _tensor_type(self) -> Any:
        schema = self.estimator.metadata.get_input_schema()
        return schema.inputs[0].type if schema and schema.is_tensor_spec() and len(schema.inputs) == 1 else None

    @cached_property
    def feature_names(self) -> list[str] | None:
        names = [column.name for column in self._columns]
        return [str(name) for name in names] if names and None not in names else None

    def need(self, column: int) -> Need:
        kind = getattr(self._columns[column].type, "name", None) if column < len(self._columns) else None
        if kind in ("integer", "long", "float", "double"):
            return Need("number")
        return Need("category" if kind == "string" else "anything")

    @property
    def is_unknown_code(self) -> bool:
        return True

    def output_names(self, k: int) -> list[str]:
        return self._names or super().output_names(k)

    def rows_for(self, table: Table) -> Any:
        return table.to_pandas().copy() if table.named else table.expendable()

    def predict(self, rows: Any) -> Any:
        answer = self.estimator.predict(self._typed(rows))
        if isinstance(answer, dict):
            answer = {name: np.asarray(each) for name, each in answer.items()}
        elif not isinstance(answer, pd.DataFrame):
            return answer
        numeric = {str(name): np.asarray(each) for name, each in answer.items() if each.dtype.kind in "biuf"}
        if not numeric:
            return answer
        if not all(name.isdecimal() for name in numeric):
            self._names = column_names(list(numeric), [np.size(each[0]) for each in numeric.values()])
        return side_by_side(list(numeric.values()))

    def _typed(self, rows: Any) -> Any:
        """A signature refuses whole numbers for a double and the like, though a file does not tell them apart."""
        if self._tensor_type is not None:
            cells = np.asarray(rows)
            return (
                cells.astype(self._tensor_type) if self._tensor_type.kind == "f" else narrowed(cells, self._tensor_type)
            )
        if not isinstance(rows, pd.DataFrame) or len(self._columns) != rows.shape[1]:
            return rows
        rows = rows.copy(deep=False)
        for j, column in enumerate(self._columns):
            if self.need(j).kind == "number":
                cells, dtype = rows.iloc[:, j], column.type.to_numpy()
                rows.isetitem(j, cells.astype(dtype) if dtype.kind == "f" else narrowed(cells, dtype))
        return rows


def without_pyfunc(model: Any) -> Any:
    """The library's own model, if ``model`` is MLflow's wrapper of one."""
    if not PyfuncAdapter.accepts(model) or model.loader_module not in NATIVE_FILES:
        return model
    return with_columns(model.get_raw_model(), PyfuncAdapter(model, 1).feature_names)


def with_columns(native: Any, names: list[str] | None) -> Any:
    """A signature may name the columns of a model that takes them by position. A first step then picks them."""
    from sklearn.compose import ColumnTransformer
    from sklearn.pipeline import Pipeline

    from naze.models.model import Model

    if not names or Model(native).feature_names:
        return native
    picker = ColumnTransformer([("columns", "passthrough", names)]).fit(pd.DataFrame([[0] * len(names)], columns=names))
    return Pipeline([("signature", picker), ("model", native)])
