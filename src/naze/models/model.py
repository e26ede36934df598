"""The user's model behind one call: a table in, an (n, k) array out, on a named scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from naze.data.containers import as_table, wrap
from naze.data.table import RecordTable, SparseTable, Table
from naze.models.adapter import Adapter
from naze.models.catboost.adapter import CatBoostAdapter
from naze.models.lightgbm.adapter import LightGBMAdapter
from naze.models.needs import Need, column_needs
from naze.models.sklearn.adapter import EstimatorAdapter, names_seen
from naze.models.sklearn.wrappers import unwrap
from naze.models.target import Outputs, checked_outputs, choose_outputs
from naze.models.torch.adapter import TorchAdapter
from naze.models.xgboost.adapter import XGBoostAdapter
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError, DataError, ModelError, blaming
from naze.runtime.libraries import lineage, stock_name
from naze.runtime.threads import parallel, thread_count
from naze.runtime.validation import check_choice, check_count, listing, suggestion

SCALES = ("raw", "probability", "prediction")
BATCH_ROWS = 1 << 14
"""Rows in one call. The model's own working memory, such as a hidden layer, grows with them."""


class Model:
    """A fitted model: the transformers in ``steps``, then the estimator behind ``adapter``.

    A ``scale`` of None is the one that people read: the probability if there is one, and otherwise the prediction.
    """

    def __init__(
        self, model: Any, scale: str | None = "raw", n_jobs: int | None = None, batch_size: int | None = None
    ) -> None:
        check_choice("scale", scale, (*SCALES, None))
        check_count("batch_size", batch_size)
        self.batch_size = batch_size
        self.n_outputs: int | None = None  # known once it has been called
        self.threads = thread_count(n_jobs)
        model = model.module if "Network" in lineage(model, "naze") else model
        model, scale = _behind_method(model, scale)
        self.steps, self.estimator = unwrap(model)
        self.name = getattr(self.estimator, "__name__", type(self.estimator).__name__)
        self.adapter = _adapt(self.estimator, self.threads)
        self.unit = self._unit(scale)
        self.is_raw = self.unit == self.adapter.raw_unit
        self.feature_names = names_seen(self.steps[0]) if self.steps else self.adapter.feature_names
        self.n_features = getattr(self.steps[0], "n_features_in_", None) if self.steps else self.adapter.n_features

    def _unit(self, scale: str | None) -> str:
        raw = self.adapter.raw_unit
        classifies = self.adapter.classes is not None or raw in ("log-odds", "logit", "probability")
        if scale is None:
            gives = hasattr(self.estimator, "predict_proba") or (
                raw in ("log-odds", "logit") and not stock_name(self.estimator)
            )
            return "probability" if classifies and gives else "prediction" if raw == "log" else raw
        if scale == "probability" and not classifies and not isinstance(self.adapter, TorchAdapter):
            raise ArgumentError(
                f"scale='probability' needs a classifier, and {self.name} is not known to be one. Use scale='raw' "
                "or 'prediction'; a function's outputs are explained as they are."
            )
        if scale == "prediction" and classifies:
            raise ArgumentError(f"{self.name} predicts labels, which are no quantity. Use scale='probability'.")
        return raw if scale == "raw" else scale

    def align(self, data: Any, role: str = "data", names: Sequence[str] | None = None) -> Table:
        """The model's columns of ``data``, in the model's order. ``names`` serve a model that stores none."""
        table = as_table(data, role)
        expected = self.feature_names or names
        if expected is not None and table.named:
            return self._by_name(table, expected, role)
        width = len(expected) if expected is not None else self.n_features
        if width is not None and table.width != width:
            raise DataError(
                f"The model takes {width} columns, but the {role} has {table.width}. With no names to match them by, "
                "pass exactly the training columns, in their order."
            )
        wants_names = self.feature_names and (self.steps or isinstance(self.adapter, EstimatorAdapter))
        if wants_names and not isinstance(table, SparseTable):  # scikit-learn picks columns by them
            return RecordTable(table.cells, self.feature_names)
        return table

    def _by_name(self, table: Table, expected: Sequence[str], role: str) -> Table:
        if table.names == tuple(expected):
            return table
        position = {name: j for j, name in enumerate(table.names)}
        position = {self.adapter.spelling(name): j for name, j in position.items()} | position
        if missing := [name for name in expected if name not in position]:
            spare = set(table.names) - set(expected)
            hint = suggestion(missing[0], spare) if spare else ""
            hint = f" {hint}" if hint.startswith("Did") else ""
            raise DataError(f"The {role} lacks columns that the model needs: {listing(missing)}. Add them.{hint}")
        return table.columns([position[name] for name in expected])

    def transform(self, table: Table) -> Table:
        """What the estimator receives."""
        if not self.steps:
            return table
        # scikit-learn's transformers cannot hand an Arrow table on.
        data = table.to_pandas() if lineage(table.native, "pyarrow") else table.native
        try:
            for step in self.steps:
                with blaming(step):
                    data = step.transform(data)
        except ModelError as error:
            self._name_unknown_category(table, error)
            raise
        return wrap(data)

    def needs(self, width: int) -> dict[int, Need]:
        return column_needs(self.steps, self.adapter, width)

    def _name_unknown_category(self, table: Table, error: ModelError) -> None:
        """An encoder's own message numbers the column within its branch, which tells the user little."""
        for j, need in self.needs(table.width).items():
            known = set(need.labels or ())
            values = table.cells[:, j] if need.strict else ()
            if need.refuses_missing and any(value != value for value in values):
                raise DataError(
                    f"Column {table.names[j]!r} has missing values, which its encoder refuses as it saw none in "
                    "training. Fill them, or put an imputer before the encoder."
                ) from error.__cause__
            if unseen := {value for value in values if value == value} - known:
                raise DataError(
                    f"Column {table.names[j]!r} has the unknown category {listing(unseen)}; the model knows "
                    f"{listing(need.labels or ())}. Correct the value, or fit the encoder with handle_unknown set."
                ) from error.__cause__

    def estimate(self, transformed: Table) -> Array:
        """The estimator's own outputs, (n, k), for rows that have been through `transform`."""
        if self.threads > 1 and len(transformed) > 1000 and self.adapter.wants_threads:
            parts = [transformed.rows(part) for part in batches(len(transformed), len(transformed) // self.threads + 1)]
            return np.concatenate(list(parallel(self._estimate, parts, self.threads)))
        return self._estimate(transformed)

    def _estimate(self, transformed: Table) -> Array:
        with blaming(self.estimator):
            given = (self.adapter.raw if self.is_raw else self.adapter.response)(transformed)
        outputs = checked_outputs(given, len(transformed), self.name, self.n_outputs)
        self.n_outputs = outputs.shape[1]
        return outputs

    def batch_rows(self, table: Table) -> int:
        """How many rows like those of ``table`` go into one call."""
        width = max(table.width, self.adapter.n_features or 1) // (8 if isinstance(table, SparseTable) else 1)
        return self.batch_size or min(BATCH_ROWS, max(BATCH_CELLS // max(width, 1), 1))

    def __call__(self, table: Table) -> Array:
        parts = batches(len(table), self.batch_rows(table))
        return np.concatenate([self.estimate(self.transform(table.rows(part))) for part in parts])

    def outputs(self, k: int, target: Any, every: bool = False) -> Outputs:
        """What ``target`` chooses from the ``k`` own outputs. With ``every``, no target means both of two classes."""
        if k == 2 and self.unit == "logit" and self.adapter.classes is not None:
            self.unit = "log-odds"  # the difference of two logits
        return choose_outputs(self.adapter.output_names(k), self.adapter.classes, self.unit, target, every)


def _behind_method(model: Any, scale: str | None) -> tuple[Any, str | None]:
    """``pipe.predict_proba`` stands for the Pipeline on that scale, which keeps its column names and classes."""
    owner, name = getattr(model, "__self__", None), getattr(model, "__name__", "")
    if owner is None or not hasattr(owner, "get_params"):
        return model, scale
    classifies = hasattr(owner, "predict_proba") or getattr(owner, "classes_", None) is not None
    if name == "predict" and classifies and (stock_name(owner) or "Classifier" in type(owner).__name__):
        raise ModelError(
            f"{type(owner).__name__}.predict returns labels only, which are no quantity. Pass the classifier itself."
        )
    if name == "predict_proba":
        return owner, "probability" if scale == "raw" else scale
    if name == "predict" and stock_name(owner) and scale in ("raw", None) and not hasattr(owner, "decision_function"):
        return owner, "prediction"
    return model, scale


def _adapt(estimator: Any, threads: int) -> Adapter:
    _check_fitted(estimator)
    if "Module" in lineage(estimator, "torch"):
        return TorchAdapter(estimator, threads)
    with blaming(estimator):
        if lineage(estimator, "xgboost"):
            return XGBoostAdapter(estimator, threads)
        if lineage(estimator, "lightgbm"):
            return LightGBMAdapter(estimator, threads)
    if lineage(estimator, "catboost"):
        return CatBoostAdapter(estimator, threads)
    if any(hasattr(estimator, method) for method in ("predict", "predict_proba", "decision_function")):
        return EstimatorAdapter(estimator, threads)
    if callable(estimator):
        return Adapter(estimator, threads)
    raise ModelError(
        f"Expected a fitted model or a function; got a {type(estimator).__name__}. "
        "The model comes first, then the data; naze.load_model opens a model file."
    )


def _check_fitted(estimator: Any) -> None:
    name = type(estimator).__name__
    if isinstance(estimator, type):
        raise ModelError(f"Got the class {estimator.__name__}, not a model. Make an instance and fit it.")
    if hasattr(estimator, "best_params_"):
        raise ModelError(f"This {name} kept no model. Search with refit=True, or fit its best parameters.")
    if lineage(estimator, "catboost"):
        fitted = estimator.is_fitted()
    elif stock_name(estimator) or hasattr(estimator, "__sklearn_is_fitted__"):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(estimator)
            fitted = True
        except NotFittedError:
            fitted = False
    else:
        return
    if not fitted:
        raise ModelError(f"This {name} is not fitted. Call its fit method first.")
