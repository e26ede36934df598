"""Telling a rough copy of the label from a strong cause that agrees with it as often.

A copy is made from the label. So it goes with whatever the label goes with, and with nothing once the label is known. A
cause does not: within a class it is tied to the other causes, if only because one makes up for the lack of another.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from naze.runtime.arrays import Array

TIED, UNTIED = 0.001, 0.01
"""The chances under which a dependence counts as shown, and over which it counts as absent."""


def follows_the_label(codes: Array, y: Array, others: list[Array]) -> bool:
    """Whether the column of these ``codes`` is tied to the other columns through the classes ``y`` alone."""
    ranks = pd.DataFrame(dict(enumerate(others))).rank(pct=True).fillna(0.5).to_numpy()
    if not ranks.size:
        return False
    ranks = ranks - ranks.mean(0)
    values = pd.get_dummies(codes, dtype=float).to_numpy()
    classes = pd.get_dummies(y, dtype=float).to_numpy()
    guesses, unseen = _guesses(ranks, classes - classes.mean(0))
    everyone = np.zeros_like(y)
    if min(_chance(values, ranks, everyone), _chance(values, unseen, everyone)) > TIED:
        return False
    return min(_chance(values, ranks, y), _chance(values, guesses, y)) > UNTIED


def _guesses(ranks: Array, classes: Array) -> tuple[Array, Array]:
    """Linear guesses of the classes, in which weak ties add up; and each row's when it is left out of the fit.

    The first hold a little of each row's own label, which would tie them to any cause.
    """
    inverse = np.linalg.pinv(ranks)
    guesses = ranks @ (inverse @ classes)
    leverages = np.sum(ranks * inverse.T, axis=1, keepdims=True)
    return guesses, (guesses - leverages * classes) / (1 - leverages)


def _chance(first: Array, second: Array, groups: Array) -> float:
    """That of so close a tie within the groups, between any column of the first and any of the second, by luck."""
    first, second = (each - pd.DataFrame(each).groupby(groups).transform("mean").to_numpy() for each in (first, second))
    errors = np.sqrt(np.square(first).T @ np.square(second))
    scores = np.abs(first.T @ second) / np.maximum(errors, 1e-9)
    return float(2 * ndtr(-scores.max()) * scores.size)
