"""A multi-layer perceptron's outputs, in pieces that stay in the processor's cache."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from naze.data.table import SparseTable, Table
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.libraries import stock_name

PIECE_CELLS, LEAST_ROWS = 1 << 19, 256
"""Of the widest layer, in one piece."""


def _softmax(units: Array) -> Array:
    units -= units.max(0)
    np.exp(units, out=units)
    units /= units.sum(0)
    return units


_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda units: units,
    "relu": lambda units: np.maximum(units, 0, out=units),
    "tanh": lambda units: np.tanh(units, out=units),
    "logistic": lambda units: expit(units, out=units),
    "exp": lambda units: np.exp(units, out=units),
    "softmax": _softmax,
}


def outputs(estimator: Any, table: Table, linked: bool) -> Array | None:
    """(n, the last layer's units), after its activation if ``linked``. None where scikit-learn must answer."""
    if stock_name(estimator) not in ("MLPClassifier", "MLPRegressor") or isinstance(table, SparseTable):
        return None
    cells = table.cells
    if cells.dtype.kind not in "biuf" or table.width != estimator.n_features_in_ or not np.isfinite(cells).all():
        return None
    if cells.dtype != np.float32:
        cells = cells.astype(np.float64, copy=False)
    names = [estimator.activation] * (len(estimator.coefs_) - 1) + [estimator.out_activation_ if linked else "identity"]

    def forward(rows: slice) -> Array:
        units = cells[rows].T  # with a unit's rows side by side, sums over the units are quick
        for weights, bias, name in zip(estimator.coefs_, estimator.intercepts_, names, strict=True):
            units = weights.T @ units
            units += bias[:, None]
            units = _ACTIVATIONS[name](units)
        return units

    pieces = batches(len(cells), max(PIECE_CELLS // max(map(len, estimator.intercepts_)), LEAST_ROWS))
    return np.concatenate(list(map(forward, pieces)), 1).T
