"""Whether a rule that the search found holds on rows that the search never saw."""

import numpy as np
from scipy import stats

from naze.runtime.arrays import Array

LEVEL = 0.01
"""The chance of confirming any rule at all where the losses are even."""
OVER_THE_REST = 1.25
OVER_ALL = 1.1
"""A spot's mean loss is at least so many times that of the other rows and of all rows, however many rows there are."""
LEAST_ROWS = 5


def confirmed(members: list[Array], losses: Array) -> list[int]:
    """The positions of the rules that hold, from a mask of rows for each, in the order in which they were found.

    Half of `LEVEL` goes to the first rule and the rest is shared by the others. A rule must also be worse than the
    rows that lie in the same earlier spots, so that it does not pass only by overlapping one of them.
    """
    kept = []
    everywhere = np.zeros(len(losses), int)
    strata = everywhere
    for i, inside in enumerate(members):
        level = LEVEL if len(members) == 1 else LEVEL / 2 / (len(members) - 1 if i else 1)
        if min(inside.sum(), (~inside).sum()) < LEAST_ROWS or not is_bad_enough(inside, losses):
            continue
        if max(_p_value(inside, losses, everywhere), _p_value(inside, losses, strata)) <= level:
            kept.append(i)
            strata = np.unique(2 * strata + inside, return_inverse=True)[1]
    return kept


def is_bad_enough(inside: Array, losses: Array) -> bool:
    return bool(losses[inside].mean() >= max(OVER_THE_REST * losses[~inside].mean(), OVER_ALL * losses.mean()) > 0)


def is_binary(losses: Array) -> bool:
    return bool(((losses == 0) | (losses == 1)).all())


def _p_value(inside: Array, losses: Array, strata: Array) -> float:
    """One-sided, for more loss inside than outside within each stratum."""
    if is_binary(losses) and not strata.any():  # Fisher's exact test
        return float(stats.hypergeom.sf(losses[inside].sum() - 1, len(losses), int(losses.sum()), inside.sum()))
    sizes = np.bincount(strata)
    contrast = inside - (np.bincount(strata, inside) / sizes)[strata]
    residuals = losses - (np.bincount(strata, losses) / sizes)[strata]
    spreads = (np.bincount(strata, residuals**2) / np.maximum(sizes - 1, 1))[strata]
    if not contrast.any():
        return 1.0
    excess = contrast @ residuals
    # With skewed losses, the pooled variance is too small for a few rows inside, and each side's own for a few outside.
    own = residuals - contrast * excess / (contrast @ contrast)
    variance = max(contrast**2 @ spreads, contrast**2 @ own**2)
    degrees = min(inside.sum(), (~inside).sum()) - 1
    return float(stats.t.sf(excess / np.sqrt(variance), degrees)) if variance else 1.0


def interval(losses: Array, binary: bool) -> tuple[float, float]:
    """95% for the mean: Wilson's for a rate, and otherwise Student's on a logarithmic scale, as losses are skewed."""
    if binary:
        low, high = stats.binomtest(int(losses.sum()), len(losses)).proportion_ci(method="wilson")
        return float(low), float(high)
    mean = losses.mean()
    factor = np.exp(stats.t.ppf(0.975, len(losses) - 1) * stats.sem(losses) / mean)
    return float(mean / factor), float(mean * factor)
