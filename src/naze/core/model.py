"""The user's model behind one call: a table in, an (n, k) array out, on a named scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from naze.core.adapters import Adapter, EstimatorAdapter, names_seen
from naze.core.arrays import BATCH_CELLS, Array, batches
from naze.core.boosters import CatBoostAdapter, LightGBMAdapter, XGBoostAdapter
from naze.core.errors import ArgumentError, DataError, ModelError, blaming, check_choice, listing, suggestion
from naze.core.outputs import Outputs, choose_outputs
from naze.core.pipeline import lineage, stock_name, unwrap
from naze.core.schema import Need, column_needs
from naze.core.table import RecordTable, SparseTable, Table, as_table, wrap
from naze.core.threads import thread_count

SCALES = ("raw", "probability", "prediction")


class Model:
    """A fitted model: the transformers in ``steps``, then the estimator behind ``adapter``."""

    def __init__(self, model: Any, scale: str = "raw", n_jobs: int | None = None) -> None:
        check_choice("scale", scale, SCALES)
        self.threads = thread_count(n_jobs)
        self.steps, self.estimator = unwrap(model)
        self.name = getattr(self.estimator, "__name__", type(self.estimator).__name__)
        self.adapter = _adapt(self.estimator, self.threads)
        self.unit = self._unit(scale)
        self.is_raw = self.unit == self.adapter.raw_unit
        self.feature_names = names_seen(self.steps[0]) if self.steps else self.adapter.feature_names
        self.n_features = getattr(self.steps[0], "n_features_in_", None) if self.steps else self.adapter.n_features

    def _unit(self, scale: str) -> str:
        raw = self.adapter.raw_unit
        classifies = self.adapter.classes is not None or raw in ("log-odds", "logit", "probability")
        if scale == "probability" and not classifies:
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
            if need.strict and (unseen := {value for value in table.cells[:, j] if value == value} - known):
                raise DataError(
                    f"Column {table.names[j]!r} has the unknown category {listing(unseen)}; the model knows "
                    f"{listing(need.labels or ())}. Correct the value, or fit the encoder with handle_unknown set."
                ) from error.__cause__

    def estimate(self, transformed: Table) -> Array:
        """The estimator's own outputs, (n, k), for rows that have been through `transform`."""
        with blaming(self.estimator):
            given = (self.adapter.raw if self.is_raw else self.adapter.response)(transformed)
        return checked_outputs(given, len(transformed), self.name)

    def __call__(self, table: Table) -> Array:
        parts = batches(len(table), BATCH_CELLS // max(table.width, self.adapter.n_features or 1))
        return np.concatenate([self.estimate(self.transform(table.rows(part))) for part in parts])

    def outputs(self, k: int, target: Any) -> Outputs:
        """What ``target`` chooses from the ``k`` own outputs."""
        if k == 2 and self.unit == "logit" and self.adapter.classes is not None:
            self.unit = "log-odds"  # the difference of two logits
        return choose_outputs(self.adapter.output_names(k), self.adapter.classes, self.unit, target)


def checked_outputs(given: Any, n: int, name: str) -> Array:
    """What a model returned for ``n`` inputs, as (n, k) finite numbers."""
    try:
        outputs = np.asarray(given)
        if outputs.dtype.kind in "US" or (outputs.dtype == object and isinstance(outputs.flat[0], str)):
            raise TypeError("labels")
        outputs = outputs.astype(np.float64)
    except (TypeError, ValueError, IndexError) as error:
        raise ModelError(
            f"{name} returned labels or objects ({str(given)[:60]}), not numbers. Pass the fitted classifier "
            "itself, or a function that returns scores or probabilities."
        ) from error
    if n == 1 and outputs.ndim < 2:
        outputs = outputs.reshape(1, -1)
    if outputs.ndim not in (1, 2) or len(outputs) != n or not outputs.size:
        raise ModelError(f"{name} returned shape {outputs.shape} for {n} rows. It must return ({n},) or ({n}, k).")
    if not np.isfinite(outputs).all():
        raise ModelError(
            f"{name} returned NaN or infinity for {(~np.isfinite(outputs.reshape(n, -1))).any(1).sum()} of {n} inputs. "
            "It must give a finite number for every input, those mixed from several rows included."
        )
    return outputs.reshape(n, -1)


def _adapt(estimator: Any, threads: int) -> Adapter:
    _check_fitted(estimator)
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
