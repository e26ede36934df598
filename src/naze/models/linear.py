"""The weights of a linear estimator."""

from typing import Any

import numpy as np
from scipy import sparse

from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError


def is_linear(estimator: Any) -> bool:
    return getattr(estimator, "coef_", None) is not None


def coefficient_matrix(estimator: Any) -> Array:
    """(the estimator's input columns, its outputs)."""
    if not is_linear(estimator):
        raise UnsupportedModelError("it is not a linear model")
    weights = estimator.coef_
    return np.atleast_2d(weights.toarray() if sparse.issparse(weights) else np.asarray(weights, float)).T
