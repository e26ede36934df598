"""log(1 + exp(x)) for the millions of scores behind a log loss.

Without AVX-512, NumPy's own takes one float64 at a time. Series have no branches, so these run as vectors anywhere.
"""

from math import factorial

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel, step

_CHUNK = 256
_HALVINGS = 8
_FAR = 200.0  # beyond which the exponential counts as none
_EXP = np.array([1 / factorial(n) for n in range(15, -1, -1)])
_ATANH = 1 / np.arange(31, 0, -2)


@step
def _polynomial(coefficients: Array, x: Array, found: Array) -> None:
    """The highest power's coefficient comes first, and they come in fours."""
    found[:] = 0
    for k in range(0, len(coefficients), 4):
        a, b, c, d = coefficients[k], coefficients[k + 1], coefficients[k + 2], coefficients[k + 3]
        for i in range(len(x)):
            found[i] = (((found[i] * x[i] + a) * x[i] + b) * x[i] + c) * x[i] + d


@kernel
def softplus(x: Array) -> Array:
    """Of a vector, to a relative error of 1e-12."""
    found = np.empty(len(x))
    small, series = np.empty(_CHUNK), np.empty(_CHUNK)
    for start in range(0, len(x), _CHUNK):
        given, ratio = x[start : start + _CHUNK], found[start : start + _CHUNK]
        for i in range(len(given)):
            small[i] = -min(abs(given[i]), _FAR) / 2**_HALVINGS
        _polynomial(_EXP, small[: len(given)], series)
        for i in range(len(given)):
            decay = series[i]
            for _ in range(_HALVINGS):
                decay *= decay
            ratio[i] = decay / (2 + decay)  # log(1 + d) = 2 atanh(d / (2 + d))
            small[i] = ratio[i] * ratio[i]
        _polynomial(_ATANH, small[: len(given)], series)
        for i in range(len(given)):
            ratio[i] = (0.0 if given[i] < 0 else given[i]) + 2 * ratio[i] * series[i]
    return found
