"""The table of what wraps a model.

A wrapper that passes its inner model's scores on unchanged is peeled off. Any other stays the estimator, and has a
`Composition` that says how its outputs come from its members'.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from naze.models.sklearn import compositions
from naze.models.sklearn.compositions import Composition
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


def _selector(selector: Any) -> Unwrapped:
    if not hasattr(selector, "estimator_"):
        return Unwrapped([], selector)  # its adapter says that it is not fitted
    inner = unwrap(selector.estimator_)
    return replace(inner, steps=[selector, *inner.steps])


_UNWRAPPERS: dict[str, Callable[[Any], Unwrapped]] = {
    "Pipeline": _pipeline,
    "FrozenEstimator": lambda frozen: unwrap(frozen.estimator),
    "FixedThresholdClassifier": _threshold,
    "TunedThresholdClassifierCV": _threshold,
    "RFE": _selector,
    "RFECV": _selector,
}
_COMPOSITIONS: dict[str, Callable[[Any, bool], Composition]] = {
    "MultiOutputRegressor": compositions.side_by_side,
    "MultiOutputClassifier": compositions.side_by_side,
    "OneVsRestClassifier": compositions.one_against_the_rest,
    "VotingRegressor": compositions.vote,
    "VotingClassifier": compositions.vote,
    "StackingRegressor": compositions.stack,
    "StackingClassifier": compositions.stack,
    "CalibratedClassifierCV": compositions.calibrated,
    "TransformedTargetRegressor": compositions.transformed_target,
    "SelfTrainingClassifier": compositions.one_inside,
    "RANSACRegressor": compositions.one_inside,
    "CVBooster": compositions.folds,
}


def unwrap(model: Any) -> Unwrapped:
    if "BaseSearchCV" in lineage(model, "sklearn"):  # other libraries' searches derive from it too
        return _search(model)
    if unwrapper := _UNWRAPPERS.get(stock_name(model)):
        return unwrapper(model)
    return Unwrapped([], model)


def composition_of(estimator: Any, raw: bool) -> Composition | None:
    """Of its raw score or else its response; None for an estimator that naze cannot open."""
    name = "CVBooster" if "CVBooster" in lineage(estimator, "lightgbm") else stock_name(estimator)
    return _COMPOSITIONS[name](estimator, raw) if name in _COMPOSITIONS else None


def members(estimator: Any) -> list[Any]:
    """The fitted models inside a meta-estimator that each receive its rows as they are."""
    if composition := composition_of(estimator, raw=False):
        return [part.model for part in composition.parts if not isinstance(part.model, compositions.Columns)]
    if stock_name(estimator).startswith(("OneVsOne", "OutputCode", "AdaBoost")):
        return list(estimator.estimators_)
    return []


def active(steps: list[tuple[str, Any]]) -> list[Any]:
    """Samplers act only while fitting."""
    return [step for _, step in steps if step not in (None, "passthrough") and not hasattr(step, "fit_resample")]
