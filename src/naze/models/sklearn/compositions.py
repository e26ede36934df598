"""How each meta-estimator makes its outputs from those of the models inside it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from naze.runtime.arrays import Array
from naze.runtime.libraries import lineage, stock_name

MOST_PASSED_ON = 200
"""Columns that a stack hands to its last model: each counts as an output of a member."""
_AFFINE_STEPS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


class Part(NamedTuple):
    """A fitted model that receives the wrapper's rows, and whether its raw score counts or else its response."""

    model: Any
    raw: bool = False


@dataclass(frozen=True)
class Composition:
    """The wrapper's own outputs are ``combine`` of a list with one (n, k) array for each part.

    A part with two classes gives one column, that of the second class.

    Attributes:
        is_sum: Whether ``combine`` is a weighted sum plus a constant.
        shares: How much say each part has; None if that is not one number.
        can_open: False for the few forms of a wrapper that ``combine`` does not cover.
    """

    parts: list[Part]
    combine: Callable[[list[Array]], Array]
    is_sum: bool
    shares: Array | None
    can_open: bool = True


def average(models: list[Any], raw: bool, weights: Any = None) -> Composition:
    shares = np.ones(len(models)) if weights is None else np.asarray(weights, float)
    shares = shares / shares.sum()
    return Composition([Part(model, raw) for model in models], partial(_weighted_sum, shares), True, shares)


def _weighted_sum(shares: Array, outputs: list[Array]) -> Array:
    return np.asarray(sum(share * each for share, each in zip(shares, outputs, strict=True)))


def _for_all_classes(chances: Array) -> Array:
    return np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances


def as_distribution(chances: Array) -> Array:
    """Where no class has any chance, all have the same."""
    if chances.shape[1] == 1:
        return _for_all_classes(chances)
    totals = chances.sum(1, keepdims=True)
    return np.asarray(np.divide(chances, totals, out=np.full_like(chances, 1 / chances.shape[1]), where=totals != 0))


def _then(last: Callable[[Array], Array], first: Callable[[list[Array]], Array], outputs: list[Array]) -> Array:
    return last(first(outputs))


def _followed_by(composition: Composition, last: Callable[[Array], Array], is_sum: bool) -> Composition:
    return replace(composition, combine=partial(_then, last, composition.combine), is_sum=is_sum)


def _of_probabilities(wrapper: Any, composition: Composition, raw: bool) -> Composition:
    is_probability = hasattr(wrapper, "predict_proba") and not raw
    return _followed_by(composition, _for_all_classes, True) if is_probability else composition


def vote(wrapper: Any, raw: bool) -> Composition:
    return _of_probabilities(wrapper, average(wrapper.estimators_, raw, wrapper._weights_not_none), raw)


def one_inside(wrapper: Any, raw: bool) -> Composition:
    return _of_probabilities(wrapper, average([wrapper.estimator_], raw), raw)


def folds(wrapper: Any, raw: bool) -> Composition:
    return average(wrapper.boosters, raw)


def side_by_side(wrapper: Any, raw: bool) -> Composition:
    parts = [Part(model, raw) for model in wrapper.estimators_]
    are_fitted = all(stock_name(part.model) != "_ConstantPredictor" for part in parts)  # for a label that never varied
    return Composition(parts, np.hstack, True, np.full(len(parts), 1 / len(parts)), are_fitted)


def one_against_the_rest(wrapper: Any, raw: bool) -> Composition:
    each = side_by_side(wrapper, raw)
    if raw or wrapper.multilabel_:
        return each
    return _followed_by(each, as_distribution, len(each.parts) == 1)


def transformed_target(wrapper: Any, raw: bool) -> Composition:
    step = wrapper.transformer_
    is_sum = stock_name(step) in _AFFINE_STEPS
    return _followed_by(average([wrapper.regressor_], False), partial(_undo, step), is_sum)


def _undo(step: Any, predictions: Array) -> Array:
    return np.asarray(step.inverse_transform(predictions), float).reshape(len(predictions), -1)


def calibrated(wrapper: Any, raw: bool) -> Composition:
    fits = wrapper.calibrated_classifiers_
    parts = [Part(fit.estimator, _is_calibrated_on_scores(fit.estimator)) for fit in fits]
    return Composition(parts, partial(_mean_calibrated, fits, parts), False, np.full(len(fits), 1 / len(fits)))


@cache
def _calibrates_logits() -> bool:
    """From 1.10, scikit-learn prefers a model's probabilities to its scores, and fits its curves to their logits."""
    import sklearn

    return tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 10)


def _is_calibrated_on_scores(estimator: Any) -> bool:
    if _calibrates_logits():
        return not hasattr(estimator, "predict_proba")
    return hasattr(estimator, "decision_function")


def _as_calibrators_take(fit: Any, part: Part, outputs: Array) -> Array:
    if part.raw or fit.method == "isotonic":
        return outputs
    chances = _for_all_classes(outputs) if fit.method == "temperature" else outputs
    if not _calibrates_logits():
        return chances
    least = np.finfo(float).eps
    chances = chances.clip(least, 1 - least)
    return np.asarray(np.log(chances) if fit.method == "temperature" else logit(chances))


def _mean_calibrated(fits: list[Any], parts: list[Part], outputs: list[Array]) -> Array:
    chances = sum(map(_calibrated, fits, parts, outputs, strict=True))
    return _for_all_classes(np.asarray(chances) / len(fits))


def _calibrated(fit: Any, part: Part, outputs: Array) -> Array:
    """Of two classes, only the second."""
    is_binary = len(fit.classes) == 2
    outputs = _as_calibrators_take(fit, part, outputs)
    if fit.method == "temperature":
        chances = fit.calibrators[0].predict(outputs)
        return np.asarray(chances[:, 1:] if is_binary else chances)
    if is_binary:
        return _along_curve(fit.calibrators[0], outputs[:, 0])[:, None]
    chances = np.zeros((len(outputs), len(fit.classes)))
    places = np.searchsorted(fit.classes, fit.estimator.classes_)  # a fold may lack a class
    for place, calibrator, column in zip(places, fit.calibrators, outputs.T, strict=False):
        chances[:, place] = _along_curve(calibrator, column)
    return as_distribution(chances)


def _along_curve(calibrator: Any, scores: Array) -> Array:
    if stock_name(calibrator) == "IsotonicRegression":  # its own predict takes several times as long
        return np.asarray(np.interp(scores, calibrator.X_thresholds_, calibrator.y_thresholds_))
    return np.asarray(calibrator.predict(scores))


class Columns:
    """The rows themselves as a linear model, for a stack that passes them on to its last model."""

    def __init__(self, width: int) -> None:
        self.n_features_in_ = width

    @property
    def coef_(self) -> Array:
        return np.eye(self.n_features_in_)

    def predict(self, rows: Any) -> Array:
        return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, float)


def stack(wrapper: Any, raw: bool) -> Composition:
    methods = [method for method in wrapper.stack_method_ if method != "drop"]
    pairs = zip(wrapper.estimators_, methods, strict=True)
    parts = [Part(model, method == "decision_function") for model, method in pairs]
    width = getattr(wrapper, "n_features_in_", 0) if wrapper.passthrough else 0
    if width:
        parts.append(Part(Columns(width)))
    last = wrapper.final_estimator_
    method = "decision_function" if raw else "predict_proba" if hasattr(wrapper, "predict_proba") else "predict"
    is_linear = bool(stock_name(last) and lineage(last, "sklearn") & {"LinearModel", "LinearClassifierMixin"})
    is_too_wide = wrapper.passthrough and not 0 < width <= MOST_PASSED_ON
    has_many_labels = isinstance(getattr(wrapper, "classes_", None), list)
    return Composition(
        parts,
        partial(_by_last_model, last, method),
        is_sum=is_linear and method != "predict_proba",
        shares=None,
        can_open=not is_too_wide and not has_many_labels,
    )


def _by_last_model(last: Any, method: str, outputs: list[Array]) -> Array:
    return np.asarray(getattr(last, method)(np.hstack(outputs)), float).reshape(len(outputs[0]), -1)
