"""The mean of Shapley values over a sample of the background, corrected by what is known of all of it."""

import numpy as np

from naze.core.arrays import Array


def controlled_mean(values: Array, surplus: Array, sampled_share: float = 0.0) -> tuple[Array, Array]:
    """The mean over axis 0 of ``values`` (draws, ..., k), and its standard error.

    ``surplus`` (draws, k) is each draw's mean prediction over its background rows, less the mean over all of
    them. It is zero on average, so it serves as a control variate. As each draw's values sum to f(x) less that
    draw's mean, the slopes sum to -1, and the corrected values sum to f(x) less the true mean, exactly.
    """
    n = len(values)
    surplus = surplus.reshape(n, *[1] * (values.ndim - 2), -1)
    mean, offset = values.mean(0), surplus.mean(0)
    spread = surplus - offset
    power = (spread**2).sum(0)
    varies = power > 1e-20 * (surplus**2).sum(0)
    power = np.where(varies, power, np.inf)
    slope = (spread * (values - mean)).sum(0) / power
    variance = ((values - mean - slope * spread) ** 2).sum(0) / (n - 2)
    # Where every draw had the same surplus there is no slope to learn, so the players share the correction.
    unexplained = np.where(varies, 0, offset) / np.prod(values.shape[2:-1])
    error = np.sqrt(variance * (1 - sampled_share) * (1 / n + offset**2 / power) + unexplained**2)
    return mean - slope * offset + unexplained, error
