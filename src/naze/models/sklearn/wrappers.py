"""What is inside scikit-learn's wrappers, where a wrapper passes its inner model's scores on unchanged."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from naze.runtime.errors import ModelError
from naze.runtime.libraries import lineage, stock_name


@dataclass(frozen=True)
class Unwrapped:
    """The transformers that run before the estimator, and the estimator.

    ``own_decision`` says that a wrapper turns the scores into labels by a rule of its own.
    """

    steps: list[Any]
    estimator: Any
    own_decision: bool = False


def _pipeline(pipeline: Any) -> Unwrapped:
    inner = unwrap(pipeline.steps[-1][1])
    return replace(inner, steps=[*active(pipeline.steps[:-1]), *inner.steps])


def _search(search: Any) -> Unwrapped:
    if hasattr(search, "best_estimator_"):
        return unwrap(search.best_estimator_)
    if hasattr(search, "best_params_") or hasattr(search, "cv_results_"):
        name = type(search).__name__
        raise ModelError(f"This {name} kept no model. Search with refit=True, or fit its best parameters.")
    return Unwrapped([], search)


def _threshold(wrapper: Any) -> Unwrapped:
    return replace(unwrap(getattr(wrapper, "estimator_", wrapper.estimator)), own_decision=True)


_UNWRAPPERS: dict[str, Callable[[Any], Unwrapped]] = {
    "Pipeline": _pipeline,
    "FrozenEstimator": lambda frozen: unwrap(frozen.estimator),
    "FixedThresholdClassifier": _threshold,
    "TunedThresholdClassifierCV": _threshold,
}


def unwrap(model: Any) -> Unwrapped:
    if "BaseSearchCV" in lineage(model, "sklearn"):  # other libraries' searches derive from it too
        return _search(model)
    if unwrapper := _UNWRAPPERS.get(stock_name(model)):
        return unwrapper(model)
    return Unwrapped([], model)


def members(estimator: Any) -> list[Any]:
    """The fitted models inside a meta-estimator that each receive its rows as they are."""
    name = stock_name(estimator)
    if name == "TransformedTargetRegressor":
        return [estimator.regressor_]
    if name == "CalibratedClassifierCV":
        return [each.estimator for each in estimator.calibrated_classifiers_]
    if name in ("SelfTrainingClassifier", "RANSACRegressor"):
        return [estimator.estimator_]
    if name and name.startswith(("Voting", "Stacking", "MultiOutput", "OneVs", "OutputCode", "AdaBoost")):
        return [each for each in estimator.estimators_ if not isinstance(each, str)]
    return []


def active(steps: list[tuple[str, Any]]) -> list[Any]:
    """Samplers act only while fitting."""
    return [step for _, step in steps if step not in (None, "passthrough") and not hasattr(step, "fit_resample")]
