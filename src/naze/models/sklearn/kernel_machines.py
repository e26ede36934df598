"""A support vector machine's score by matrix products, where libsvm takes one pair of rows at a time."""

from typing import Any

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.libraries import stock_name

LEAST_ROWS = 64
"""For fewer, libsvm's own call is as quick."""
KERNEL_CELLS = 1 << 17
"""As many as stay in the processor's cache."""


def is_one_sum(estimator: Any) -> bool:
    """Whether the score is one weighted sum of Gaussian kernels: a regression, or a choice between two classes."""
    if stock_name(estimator) not in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"):
        return False
    return estimator.kernel == "rbf" and isinstance(estimator.dual_coef_, np.ndarray) and len(estimator.dual_coef_) == 1


def scores(estimator: Any, rows: Any) -> Array | None:
    """(n,): what ``decision_function`` gives, or a regressor's ``predict``. None where libsvm must answer."""
    if not is_one_sum(estimator) or rows.shape[0] < LEAST_ROWS or not len(estimator.support_):
        return None
    cells = np.asarray(rows)
    if cells.dtype.kind not in "biuf" or cells.shape[1:] != (estimator.n_features_in_,) or not np.isfinite(cells).all():
        return None
    centre = estimator.support_vectors_.mean(0)  # large offsets would cancel in the products
    stretch = np.sqrt(estimator._gamma)
    vectors = (estimator.support_vectors_ - centre) * stretch
    points = (cells - centre) * stretch
    # -|x - v|² = (x, |x|², 1) · (2v, -1, -|v|²)
    left = np.column_stack([points, (points**2).sum(1), np.ones(len(points))])
    right = np.vstack([2 * vectors.T, -np.ones(len(vectors)), -(vectors**2).sum(1)])
    if -right[-1].min() > 1e6:
        return None  # a kernel so narrow that rounding in those products would show
    found = np.empty(len(points))
    for part in batches(len(points), max(KERNEL_CELLS // len(vectors), 16)):
        exponents = left[part] @ right
        found[part] = np.exp(exponents, out=exponents) @ estimator.dual_coef_[0]
    return np.asarray(found + estimator.intercept_[0])
