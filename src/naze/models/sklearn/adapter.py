"""Anything with scikit-learn's methods."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.runtime.arrays import Array, plain
from naze.runtime.errors import ModelError
from naze.runtime.libraries import lineage, stock_name


class EstimatorAdapter(Adapter):
    """Anything with scikit-learn's methods."""

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        self.kinds = lineage(estimator, "sklearn")

    @cached_property
    def feature_names(self) -> list[str] | None:
        return names_seen(self.estimator)

    @cached_property
    def n_features(self) -> int | None:
        return getattr(self.estimator, "n_features_in_", None)

    @cached_property
    def classes(self) -> list[Any] | None:
        classes = getattr(self.estimator, "classes_", None)
        if classes is None or np.ndim(classes[0]) or getattr(self.estimator, "multilabel_", False):
            return None
        if "MLPClassifier" in self.kinds and self.estimator._label_binarizer.y_type_.startswith("multilabel"):
            return None
        return [plain(label) for label in classes]

    @cached_property
    def raw_unit(self) -> str:
        model, kinds = self.estimator, self.kinds
        loss = getattr(model, "loss", None)
        if "IsolationForest" in kinds:
            return "path length"
        if kinds & {"LogisticRegression", "LinearDiscriminantAnalysis", "MLPClassifier"} or loss == "log_loss":
            return "logit" if len(self.classes or ()) > 2 else "log-odds"
        if hasattr(model, "decision_function"):
            return "score"
        if hasattr(model, "predict_proba") and hasattr(model, "classes_"):
            return "probability"
        link = getattr(getattr(model, "_loss", None) or getattr(model, "_base_loss", None), "link", None)
        return "log" if type(link).__name__ == "LogLink" else "prediction"

    @cached_property
    def categories(self) -> dict[int, list[Any] | None]:
        marked = getattr(self.estimator, "is_categorical_", None)
        if marked is None or getattr(self.estimator, "_preprocessor", None) is None:
            return {}
        encoder = self.estimator._preprocessor.transformers_[0][1]
        labels = [[plain(label) for label in known if label == label] for known in encoder.categories_]
        return dict(zip(np.flatnonzero(marked).tolist(), labels, strict=True))

    @property
    def wants_threads(self) -> bool:
        single = self.kinds & {"BaseLibSVM", "BaseGradientBoosting", "BaseForest"}
        return bool(single and stock_name(self.estimator)) and getattr(self.estimator, "n_jobs", None) in (None, 1)

    def output_names(self, k: int) -> list[str]:
        classes = getattr(self.estimator, "classes_", None)
        if isinstance(classes, list) and np.ndim(classes[0]):
            return [f"output {j} = {labels[c]}" for j, labels in enumerate(classes) for c in kept_classes(len(labels))]
        return super().output_names(k)

    def raw(self, table: Table) -> Any:
        model = self.estimator
        if self.raw_unit == "path length":
            return -np.log2(-model.score_samples(table.native)) * mean_path_length(np.array(model.max_samples_))
        if "MLPClassifier" in self.kinds:
            model = copy(model)
            model.out_activation_ = "identity"
            scores = model.predict_proba(table.native)
            return scores[:, 1] if model.n_outputs_ == 1 else scores
        if getattr(model, "decision_function_shape", None) == "ovo":
            model = copy(model)
            model.decision_function_shape = "ovr"  # one score per class, not one per pair
        if hasattr(model, "decision_function"):
            return model.decision_function(table.native)
        return np.log(self.response(table)) if self.raw_unit == "log" else self.response(table)

    def response(self, table: Table) -> Any:
        model = self.estimator
        if not hasattr(model, "classes_"):
            return (model.score_samples if "IsolationForest" in self.kinds else model.predict)(table.native)
        if not hasattr(model, "predict_proba"):
            raise ModelError(
                f"{type(model).__name__} gives no probabilities. Use scale='raw' if it has a decision_function, "
                "or fit it so that predict_proba works (CalibratedClassifierCV does that for any classifier)."
            )
        probabilities = model.predict_proba(table.native)
        if isinstance(probabilities, list):
            return np.hstack([each[:, kept_classes(each.shape[1])] for each in probabilities])
        return probabilities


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
