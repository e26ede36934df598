"""Anything with scikit-learn's methods."""

from __future__ import annotations

from contextlib import AbstractContextManager
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from scipy import sparse

from naze.data.frames import PandasTable
from naze.data.needs import Need
from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.models.sklearn import kernel_machines, perceptrons
from naze.models.units import Task, Unit
from naze.runtime.arrays import Array, plain
from naze.runtime.errors import ModelError, UnsupportedModelError
from naze.runtime.libraries import lineage, stock_name

if TYPE_CHECKING:
    from naze.trees.ensemble import TreeEnsemble

_TREE_FAMILIES = {"BaseDecisionTree", "BaseForest", "BaseGradientBoosting", "BaseHistGradientBoosting"}
_LOGISTIC = {"LogisticRegression", "LinearDiscriminantAnalysis", "MLPClassifier"}
_FEW_ROWS = 1000
_ONE_CORE = {"BaseLibSVM", "BaseGradientBoosting", "BaseForest"}


class EstimatorAdapter(Adapter):
    """The output is a probability where there is one, then a score or a distance, and never a label."""

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        predicts = any(hasattr(estimator, name) for name in ("predict", "predict_proba", "decision_function"))
        return predicts or bool(stock_name(estimator))

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        check_fitted(estimator)
        self.kinds = lineage(estimator, "sklearn")
        self.method = self._choose_method()

    @property
    def is_unknown_code(self) -> bool:
        return not stock_name(self.estimator)

    def _choose_method(self) -> str:
        model, name = self.estimator, type(self.estimator).__name__
        if "IsolationForest" in self.kinds:
            return "score_samples"
        if self.task == "regression":
            return "predict"
        if hasattr(model, "predict_proba") and self.task != "outliers":
            return "predict_proba"
        if hasattr(model, "decision_function"):
            return "decision_function"
        if "_BaseKMeans" in self.kinds:
            return "transform"
        if self.task == "clustering":
            raise UnsupportedModelError(
                f"{name} gives only a cluster's number, which is no quantity. Pass a function that gives each row's "
                "distance from a cluster, or fit a classifier to the clusters and explain that."
            )
        if self.task == "classification":
            raise ModelError(
                f"{name} gives labels only, which are no quantity. Fit it so that predict_proba works "
                "(a voting model needs voting='soft'), or pass a function that gives scores."
            )
        if not hasattr(model, "predict"):
            remedy = "Fit it with novelty=True" if self.task == "outliers" else "Pass a model, or a function of rows"
            raise ModelError(f"{name} makes no predictions for new rows. {remedy}.")
        return "predict"

    @cached_property
    def task(self) -> Task | None:
        if "RegressorMixin" in self.kinds:
            return "regression"
        if "OutlierMixin" in self.kinds:
            return "outliers"
        if self.kinds & {"ClusterMixin", "BaseMixture"}:
            return "clustering"
        if hasattr(self.estimator, "classes_") or hasattr(self.estimator, "predict_proba"):
            return "classification"
        return None

    @cached_property
    def unit(self) -> Unit:
        if self.task == "outliers":
            return "normality"
        units: dict[str | None, Unit] = {
            "predict_proba": "probability",
            "decision_function": "score",
            "transform": "distance",
        }
        return units.get(self.method, "prediction")

    @cached_property
    def raw_unit(self) -> Unit:
        model = self.estimator
        if "IsolationForest" in self.kinds:
            return "path length"
        if self.unit == "probability":
            if self.kinds & _LOGISTIC or getattr(model, "loss", None) == "log_loss":
                return "logit" if len(self.classes or ()) > 2 else "log-odds"
            return "score" if hasattr(model, "decision_function") else "probability"
        loss = getattr(model, "_loss", None) or getattr(model, "_base_loss", None)
        return "log" if type(getattr(loss, "link", None)).__name__ == "LogLink" else self.unit

    @cached_property
    def classes(self) -> list[Any] | None:
        model = self.estimator
        classes = getattr(model, "classes_", None) if self.task == "classification" else None
        if classes is None or np.ndim(classes[0]) or getattr(model, "multilabel_", False):
            return None
        if "MLPClassifier" in self.kinds and model._label_binarizer.y_type_.startswith("multilabel"):
            return None
        return [plain(label) for label in classes]

    def output_names(self, k: int) -> list[str]:
        if self.task == "clustering":
            return [f"cluster {j}" for j in range(k)]
        classes = getattr(self.estimator, "classes_", None)
        if isinstance(classes, list) and np.ndim(classes[0]):
            return [f"output {j} = {labels[c]}" for j, labels in enumerate(classes) for c in kept_classes(len(labels))]
        return super().output_names(k)

    @property
    def predict_gives_labels(self) -> bool:
        return self.task in ("classification", "clustering", "outliers") and hasattr(self.estimator, "predict")

    @property
    def decides_by_highest(self) -> bool:
        return bool(stock_name(self.estimator) and self.kinds & (_TREE_FAMILIES | _LOGISTIC))

    @cached_property
    def feature_names(self) -> list[str] | None:
        return names_seen(self.estimator)

    @cached_property
    def n_features(self) -> int | None:
        return getattr(self.estimator, "n_features_in_", None) or None  # around a loaded CatBoost model it is 0

    @cached_property
    def categories(self) -> dict[int, list[Any] | None]:
        marked = getattr(self.estimator, "is_categorical_", None)
        if marked is None or getattr(self.estimator, "_preprocessor", None) is None:
            return {}
        encoder = self.estimator._preprocessor.transformers_[0][1]
        labels = [[plain(label) for label in known if label == label] for known in encoder.categories_]
        return dict(zip(np.flatnonzero(marked).tolist(), labels, strict=True))

    def need(self, column: int) -> Need:
        if column in self.categories:
            return Need("category", self.categories[column])
        return Need("number" if self._takes_numbers else "anything")

    @cached_property
    def _takes_numbers(self) -> bool:
        """A model that holds other models may hold a Pipeline too."""
        if not stock_name(self.estimator):
            return False
        return "BaseForest" in self.kinds or not {"estimator", "estimators", "regressor"} & set(vars(self.estimator))

    def rows_for(self, table: Table) -> Any:
        only_reads = self._takes_numbers and getattr(self.estimator, "copy", True)
        return table.native if only_reads else table.expendable()

    def predict(self, rows: Any) -> Any:
        return self.as_outputs(getattr(self.estimator, str(self.method))(rows))

    def as_outputs(self, answer: Any) -> Any:
        by_output = isinstance(answer, list) and answer and np.ndim(answer[0]) == 2
        if by_output:
            return np.hstack([each[:, kept_classes(each.shape[1])] for each in answer])
        return answer

    def response(self, table: Table) -> Any:
        quick = perceptrons.outputs(self.estimator, table, linked=True)
        if quick is None:
            return super().response(table)
        return np.hstack([1 - quick, quick]) if self.task == "classification" and quick.shape[1] == 1 else quick

    def raw(self, table: Table) -> Any:
        is_linked = self.task == "regression"  # its prediction is its raw score
        if (quick := perceptrons.outputs(self.estimator, table, is_linked)) is not None:
            return quick
        is_own_frame = self._is_stock_linear and isinstance(table, PandasTable) and [*table.names] == self.feature_names
        if is_own_frame and table.cells.dtype.kind == "f":
            return self._without_names().predict_raw(table.cells)
        rows = self.rows_for(table)
        quick = kernel_machines.scores(self.estimator, rows)
        return self.predict_raw(rows) if quick is None else quick

    @cached_property
    def _is_stock_linear(self) -> bool:
        return type(self.estimator).__module__.startswith("sklearn.linear_model") and "coef_" in vars(self.estimator)

    def _without_names(self) -> EstimatorAdapter:
        """It takes an array. Looking through a frame's columns takes scikit-learn longer than a linear model does."""
        other = copy(self)
        other.estimator = copy(self.estimator)
        vars(other.estimator).pop("feature_names_in_", None)
        return other

    def predict_raw(self, rows: Any) -> Any:
        model = self.estimator
        if self.raw_unit == "path length":
            return -np.log2(-self.predict(rows)) * mean_path_length(np.array(model.max_samples_))
        if self.raw_unit == "log":
            return np.log(self.predict(rows))
        if "MLPClassifier" in self.kinds:
            model = copy(model)
            model.out_activation_ = "identity"
            scores = model.predict_proba(rows)
            return scores[:, 1] if model.n_outputs_ == 1 else scores
        if getattr(model, "decision_function_shape", None) == "ovo":
            model = copy(model)
            model.decision_function_shape = "ovr"  # one score per class, not one per pair
        if hasattr(model, "decision_function") and self.task != "regression":
            return model.decision_function(rows)
        return self.predict(rows)

    @property
    def wants_threads(self) -> bool:
        one_core = self.kinds & _ONE_CORE and getattr(self.estimator, "n_jobs", None) in (None, 1)
        return bool(one_core and stock_name(self.estimator))

    def sized_for(self, n_rows: int) -> AbstractContextManager[Any]:
        """A forest with ``n_jobs`` takes longer to start its threads than to predict a few rows."""
        if n_rows > _FEW_ROWS or "BaseForest" not in self.kinds:
            return super().sized_for(n_rows)
        from joblib import parallel_config

        return cast(AbstractContextManager[Any], parallel_config(backend="sequential"))

    @property
    def uses_openmp(self) -> bool:
        return bool(stock_name(self.estimator))

    def weights(self) -> Array | None:
        weights = getattr(self.estimator, "coef_", None)
        is_a_vote_of_pairs = "BaseSVC" in self.kinds and len(self.estimator.classes_) > 2
        if weights is None or is_a_vote_of_pairs:
            return None
        return np.atleast_2d(weights.toarray() if sparse.issparse(weights) else np.asarray(weights, float)).T

    @property
    def has_trees(self) -> bool:
        if self.kinds & {"BaseBagging", "BaseWeightBoosting", "BaseForest"}:
            return "BaseDecisionTree" in lineage(self.estimator.estimators_[0], "sklearn")
        return bool(self.kinds & _TREE_FAMILIES)

    def trees(self) -> TreeEnsemble:
        from naze.models.sklearn.trees import read

        return read(self) if self.has_trees else super().trees()

    def gains(self) -> tuple[Array, str] | None:
        if "BaseWeightBoosting" in self.kinds:
            return self.estimator.feature_importances_, "weighted share of the gain"
        return None


def check_fitted(estimator: Any) -> None:
    """Only where the estimator can tell: a class of the user's own need not follow scikit-learn's conventions."""
    if not stock_name(estimator) and not hasattr(estimator, "__sklearn_is_fitted__"):
        return
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise not_fitted(estimator) from None


def not_fitted(estimator: Any) -> ModelError:
    return ModelError(f"This {type(estimator).__name__} is not fitted. Call its fit method first.")


def names_seen(estimator: Any) -> list[str] | None:
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else [str(name) for name in names]


def kept_classes(n_classes: int) -> list[int]:
    """The classes that stand for one output of a multi-output classifier: of two, only the positive."""
    return [1] if n_classes == 2 else list(range(n_classes))


def mean_path_length(n: Array) -> Array:
    """c(n) of an isolation forest: the mean depth still to go among n points (Liu et al. 2008)."""
    safe = np.maximum(n, 2.0)
    return np.where(n <= 2, np.maximum(n - 1.0, 0), 2 * (np.log(safe - 1) + np.euler_gamma) - 2 * (safe - 1) / safe)
