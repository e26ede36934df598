"""About how long a model takes for a row. It is read from the model's size, as a clock would differ from run to run."""

from typing import Any

import numpy as np

from naze.models.model import Model
from naze.models.sklearn import kernel_machines
from naze.runtime.libraries import lineage

OVERHEAD = 3.0
"""Microseconds that naze spends on putting a row together, and on using its output."""
UNKNOWN = 10.0
"""Microseconds for a model whose size does not show, such as a function."""
_HOLDERS = ("estimators_", "calibrated_classifiers_", "estimator_", "regressor_", "final_estimator_", "best_estimator_")


def microseconds_per_row(model: Model) -> float:
    """On one ordinary core, to within a factor of a few."""
    estimator = model.estimator
    if model.is_raw and kernel_machines.is_one_sum(estimator):
        return OVERHEAD + float(len(estimator.support_) * (0.004 + 0.00005 * estimator.n_features_in_))
    return OVERHEAD + _cost(estimator)


def _cost(estimator: Any) -> float:
    kinds = lineage(estimator, "sklearn")
    if "BaseLibSVM" in kinds:
        return float(len(estimator.support_) * (0.025 + 0.0007 * estimator.n_features_in_))
    if "BaseDecisionTree" in kinds:
        return float(0.005 * estimator.get_depth())
    if "BaseMultilayerPerceptron" in kinds:
        return 0.0001 * sum(weights.size for weights in estimator.coefs_)
    if "Module" in lineage(estimator, "torch"):
        return 0.0001 * sum(weights.numel() for weights in estimator.parameters())
    if kinds and (stored := _stored_rows(estimator)) is not None:
        return float(stored.shape[0] * (0.005 + 0.0001 * stored.shape[1]))
    if kinds and (parts := _parts(estimator)):
        return sum(map(_cost, parts))
    return 1.0 if kinds else UNKNOWN


def _stored_rows(estimator: Any) -> Any:
    """The training rows with which neighbours and Gaussian processes compare each new one."""
    holder = getattr(estimator, "base_estimator_", estimator)
    names = [name for name in ("_fit_X", "X_train_", "X_fit_") if np.ndim(getattr(holder, name, 0)) == 2]
    return getattr(holder, names[0]) if names else None


def _parts(estimator: Any) -> list[Any]:
    """The fitted models inside one of scikit-learn's."""
    if hasattr(estimator, "steps"):
        return [estimator.steps[-1][1]]
    if lineage(estimator, "sklearn") & {"_CalibratedClassifier", "FrozenEstimator"}:
        return [estimator.estimator]
    parts: list[Any] = []
    for held in (getattr(estimator, name) for name in _HOLDERS if hasattr(estimator, name)):
        if isinstance(held, list | np.ndarray):
            return [*np.ravel(held)] if isinstance(held, np.ndarray) else held
        parts.append(held)
    return parts
