"""Columns that follow from others, as a square, a total or a product does.

Each column becomes a few terms: polynomials of its ranks, or its commonest levels. A column's own first term is then
fitted from the other columns' terms by forward selection, which needs only their correlations.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.runtime.arrays import Array

MOST_TERMS, MOST_LEVELS, DEGREE = 4000, 8, 4
PRODUCTS_UP_TO = 30
"""In a table of more columns, products of two are not tried."""
MOST_STEPS, LEAST_GAIN = 40, 0.01
LEAST_VALUES = 40


@dataclass(frozen=True)
class Derived:
    """``fit`` is the correlation of a column with its fit from the ``sources``."""

    column: int
    sources: list[int]
    fit: float


def derived_columns(columns: list[Column], candidates: Array, least_fit: float) -> list[Derived]:
    """Those of the candidates that other columns fit so well, the best first. Each is a number or has two levels."""
    if not len(candidates):
        return []
    terms, owners = _design(columns)
    correlations = terms @ terms.T
    found = []
    for j in candidates.tolist():
        column = columns[j]
        n = int(np.sum(~np.isnan(column.numbers))) if column.is_ordered else len(column.cells)
        if n < LEAST_VALUES or not (column.is_ordered or len(column.factors[1]) == 2):
            continue
        is_own = (owners == j).any(1)
        chosen, fit = _select(correlations, int(is_own.argmax()), ~is_own, n)
        if fit >= least_fit:
            found.append(Derived(j, np.unique(owners[chosen]).tolist(), fit))
    # A total and each of its parts fit about equally well. Sums are usually put after their parts.
    return sorted(found, key=lambda each: (-round(each.fit, 1), -each.column))


def _design(columns: list[Column]) -> tuple[Array, Array]:
    """(terms, rows), centred and of unit length; and (terms, 2), the one or two columns behind each."""
    most = max(MOST_TERMS // len(columns), 2)
    blocks = [_terms(column, most) for column in columns]
    owners = [(j, j) for j, block in enumerate(blocks) for _ in block]
    if len(columns) <= PRODUCTS_UP_TO:
        pairs = list(combinations(range(len(columns)), 2))
        blocks += [blocks[i][:1] * blocks[j][:1] for i, j in pairs]
        owners += pairs
    terms = np.concatenate(blocks)
    terms -= terms.mean(1, keepdims=True)
    terms /= np.maximum(np.sqrt(np.einsum("ij,ij->i", terms, terms)), 1e-3)[:, None]
    return terms, np.array(owners)


def _terms(column: Column, most: int) -> Array:
    """(terms, rows), centred. A missing number counts as the middle one."""
    if column.is_ordered:
        ranks = pd.Series(column.numbers).rank(pct=True)
        centred = 2 * (ranks - ranks.mean()).fillna(0).to_numpy()
        terms = np.polynomial.legendre.legvander(centred, min(most, DEGREE)).T[1:]
    else:
        terms = column.factors[0] == column.bins(0, min(most, MOST_LEVELS)).marks[:, None]
    return np.asarray(terms - terms.mean(1, keepdims=True), np.float32)


def _select(correlations: Array, target: int, allowed: Array, n: int) -> tuple[list[int], float]:
    """The terms that explain most of the target, one at a time, and the correlation of their fit with it."""
    by_chance = 1 - np.exp(-(2 * np.log(len(allowed)) + 8) / n)  # more than the best of so many idle terms explains
    shared = correlations[target].astype(float)
    free = correlations.diagonal().astype(float)  # of each term, the variance that the chosen ones leave
    directions = np.empty((MOST_STEPS, len(allowed)))
    chosen: list[int] = []
    unexplained = 1.0
    for step in range(MOST_STEPS):
        gains = np.where(allowed & (free > 1e-3), shared**2 / np.maximum(free, 1e-3), 0)
        best = int(gains.argmax())
        if gains[best] < max(LEAST_GAIN, by_chance * unexplained):
            break
        length = np.sqrt(free[best])
        directions[step] = (correlations[best] - directions[:step, best] @ directions[:step]) / length
        shared -= shared[best] / length * directions[step]
        free -= directions[step] ** 2
        unexplained -= gains[best]
        chosen.append(best)
    return chosen, float(np.sqrt(min(1 - unexplained, 1)))
