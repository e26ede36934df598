"""How to call each kind of estimator, and what its numbers mean."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from naze.core.arrays import Array, plain
from naze.core.errors import ModelError
from naze.core.pipeline import lineage, stock_name
from naze.core.table import Table


class Adapter:
    """A plain function from a table to numbers; the subclasses know one library each.

    ``raw`` is the score before the last link, in ``raw_unit``. ``response`` is what comes after the link:
    a classifier's probabilities, or the prediction of anything else.
    """

    def __init__(self, estimator: Any, threads: int) -> None:
        self.estimator, self.threads = estimator, threads

    @cached_property
    def feature_names(self) -> list[str] | None:
        return None

    @cached_property
    def n_features(self) -> int | None:
        return None

    @cached_property
    def classes(self) -> list[Any] | None:
        return None

    @cached_property
    def raw_unit(self) -> str:
        return "prediction"

    @cached_property
    def categories(self) -> dict[int, list[Any] | None]:
        """The columns that the estimator itself treats as categories, with their labels where it keeps them."""
        return {}

    @property
    def has_unplaced_categories(self) -> bool:
        """Whether the estimator has category columns that it cannot point to."""
        return False

    @property
    def wants_threads(self) -> bool:
        """Whether the estimator predicts on one core, and can safely be called from several threads."""
        return False

    def labels(self, table: Table) -> dict[int, list[Any] | None]:
        """The labels behind the codes of each category column of ``table``; empty if it holds codes already."""
        return self.categories

    def check_known(self, table: Table, column: int, codes: Array) -> None:
        """Refuse labels that the library refuses. A code of -1 is a missing or unseen label."""

    def output_names(self, k: int) -> list[str]:
        return ["output"] if k == 1 else [f"output {j}" for j in range(k)]

    def spelling(self, name: str) -> str:
        """A column name as the estimator stores it."""
        return name

    def raw(self, table: Table) -> Any:
        return self.response(table)

    def response(self, table: Table) -> Any:
        return self.estimator(table.native)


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
