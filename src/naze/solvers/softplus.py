"""log(1 + exp(x)) for the millions of scores behind a log loss.

Without AVX-512, NumPy's own takes one float64 at a time. Series have no branches, so these run as vectors anywhere.
"""

from math import factorial

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel

_HALVINGS = 8
_FAR = 200.0  # beyond which the exponential counts as none
_EXP = tuple(1 / factorial(n) for n in range(16, -1, -1))
_ATANH = tuple(1 / n for n in range(31, 0, -2))


@kernel
def softplus(x: Array) -> Array:
    """Of a vector, to a relative error of 1e-12."""
    found = np.empty(len(x))
    for i in range(len(x)):
        small, decay = -min(abs(x[i]), _FAR) / 2**_HALVINGS, 0.0
        for coefficient in _EXP:
            decay = decay * small + coefficient
        for _ in range(_HALVINGS):
            decay *= decay
        ratio, series = decay / (2 + decay), 0.0
        for coefficient in _ATANH:  # log(1 + d) = 2 atanh(d / (2 + d))
            series = series * (ratio * ratio) + coefficient
        found[i] = (0.0 if x[i] < 0 else x[i]) + 2 * ratio * series
    return found
