"""What is inside scikit-learn's wrappers."""

from typing import Any

from naze.runtime.libraries import lineage, stock_name

_SEARCHES = {"GridSearchCV", "RandomizedSearchCV", "HalvingGridSearchCV", "HalvingRandomSearchCV"}


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """The transformers that run before the estimator, and the estimator, with every wrapper peeled off."""
    name = stock_name(model)
    if name == "Pipeline":
        steps, estimator = unwrap(model.steps[-1][1])
        return [*active(model.steps[:-1]), *steps], estimator
    if name == "FrozenEstimator":
        return unwrap(model.estimator)
    if hasattr(model, "best_estimator_") and (name in _SEARCHES or "BaseSearchCV" in lineage(model, "sklearn")):
        return unwrap(model.best_estimator_)
    if name in ("FixedThresholdClassifier", "TunedThresholdClassifierCV"):
        return unwrap(model.estimator_ if hasattr(model, "estimator_") else model.estimator)
    return [], model


def active(steps: list[tuple[str, Any]]) -> list[Any]:
    """Samplers act only while fitting."""
    return [step for _, step in steps if step not in (None, "passthrough") and not hasattr(step, "fit_resample")]
