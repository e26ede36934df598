"""Each row's influence on a score: the score on a sample differs from that on all rows by about the mean of these.

They are first-order expansions (Hampel 1974); for the area under the ROC curve, DeLong's placements (1988).
Weights have a mean of one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from naze.runtime.arrays import Array


@dataclass(frozen=True)
class Influence:
    """``of(y, predictions, weights)`` reads what the first of ``methods`` that the model has gives.

    Where it reads probabilities or scores, ``y`` is each row's position among the classes.
    """

    methods: tuple[str, ...]
    of: Callable[[Array, Array, Array], Array]


def _of_mean(terms: Array, weights: Array) -> Array:
    return np.asarray(weights * (terms - np.mean(weights * terms)))


def _accuracy(y: Array, predicted: Array, weights: Array) -> Array:
    return _of_mean(predicted.ravel() == y, weights)


def _squared_error(y: Array, predicted: Array, weights: Array) -> Array:
    return _of_mean(-((y.astype(float) - predicted.ravel()) ** 2), weights)


def _absolute_error(y: Array, predicted: Array, weights: Array) -> Array:
    return _of_mean(-np.abs(y.astype(float) - predicted.ravel()), weights)


def _r2(y: Array, predicted: Array, weights: Array) -> Array:
    y = y.astype(float)
    misses = (y - predicted.ravel()) ** 2
    spreads = (y - np.mean(weights * y)) ** 2
    variance = np.mean(weights * spreads)
    if not variance:
        return np.full(len(y), np.nan)
    unexplained = np.mean(weights * misses) / variance
    return np.asarray(weights * (unexplained * spreads - misses) / variance)


def _log_loss(y: Array, chances: Array, weights: Array) -> Array:
    of_truth = chances[np.arange(len(y)), y]
    return _of_mean(np.log(of_truth.clip(min=np.finfo(chances.dtype).eps)), weights)


def _roc_auc(y: Array, scores: Array, weights: Array) -> Array:
    levels = np.unique(scores if scores.ndim == 1 else scores[:, -1], return_inverse=True)[1]
    positive = weights * (y == 1) / np.sum(weights * (y == 1))
    negative = weights * (y == 0) / np.sum(weights * (y == 0))

    def share_below(shares: Array) -> Array:
        at_level = np.bincount(levels, shares)
        return np.asarray((np.cumsum(at_level) - at_level / 2)[levels])

    negatives_below = share_below(negative)
    positives_above = 1 - share_below(positive)
    area = positive @ negatives_below
    return np.asarray(len(y) * (positive * (negatives_below - area) + negative * (positives_above - area)))


INFLUENCES = {
    "accuracy": Influence(("predict",), _accuracy),
    "r2": Influence(("predict",), _r2),
    "neg_mean_squared_error": Influence(("predict",), _squared_error),
    "neg_mean_absolute_error": Influence(("predict",), _absolute_error),
    "neg_log_loss": Influence(("predict_proba",), _log_loss),
    "roc_auc": Influence(("decision_function", "predict_proba"), _roc_auc),
}
"""By the name of scikit-learn's scorer."""
