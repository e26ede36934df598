"""LIME's fit: a sparse linear model of weighted samples (Ribeiro et al. 2016), from their Gram matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel, step

SELECTIONS = ("lasso", "forward", "weight")
DISTANCES = ("euclidean", "cosine")
POOR_R2, FEW_SAMPLES = 0.5, 30
"""A fit is called poor below either: it then misses most of the variation, or rests on a handful of samples."""


def kernel_weights(samples: Array, point: Array, distance: str, width: float) -> Array:
    """exp(-D^2 / width^2). ``samples`` is (features, samples)."""
    if distance == "cosine":
        lengths = np.sqrt(np.einsum("ij,ij->j", samples, samples) * (point @ point))
        squares = (1 - point @ samples / np.maximum(lengths, 1e-300)) ** 2
    else:
        squares = np.einsum("ij,ij->j", samples, samples) - 2 * point @ samples + point @ point
    return np.asarray(np.exp((squares.min() - squares) / width**2))


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def fitted_count(n: int, whole: bool) -> int:
    """The samples that the fit is first made on. The rest are held out, unless the samples are all that there are."""
    return n if whole else n - n // 5


def r_squared(y: Array, predicted: Array, weights: Array) -> float:
    """1 where there is nothing to explain and nothing is missed."""
    mean = weights @ y / weights.sum()
    floor = 1e-14 * (weights @ y**2) + 1e-300
    return float(1 - weights @ (y - predicted) ** 2 / max(weights @ (y - mean) ** 2, floor))


@dataclass
class Fit:
    weights: Array  # (features,), zero where a feature was not chosen
    std_error: Array
    intercept: float
    r2: float


def fit(samples: Array, y: Array, weights: Array, n_features: int, selection: str, whole: bool = False) -> Fit:
    """Choose features and measure the fit on separate samples, then fit the chosen ones to all of them."""
    p, n = samples.shape
    cut, root = fitted_count(n, whole), np.sqrt(weights)
    rows = np.empty((p + 2, n))  # the features, the output and a constant
    np.multiply(samples, root, out=rows[:p])
    rows[p], rows[p + 1] = (y - y[0]) * root, root
    first = rows[:, :cut] @ rows[:, :cut].T
    scatter = first[:-1, :-1] - np.outer(first[-1, :-1], first[-1, :-1]) / max(first[-1, -1], 1e-300)
    usable = np.flatnonzero(scatter.diagonal()[:p] > 1e-10 * first.diagonal()[:p])
    usable = usable if scatter[p, p] > 1e-14 * y[0] ** 2 * first[-1, -1] else usable[:0]
    chosen = usable[choose(scatter[usable][:, usable], scatter[usable, p], min(n_features, cut // 2), selection)]
    terms = np.append(chosen, p + 1)
    design, ridge = rows[terms], 1e-10 * first[-1, -1] * np.diag(np.append(np.ones(len(chosen)), 0))
    gram = first[terms][:, terms] + ridge
    trial = np.linalg.solve(gram, first[terms, p])
    held = slice(0 if whole else cut, n)
    r2 = r_squared(y[held], y[0] + trial[-1] + trial[:-1] @ samples[chosen, held], weights[held])

    inverse = np.linalg.inv(gram + design[:, cut:] @ design[:, cut:].T)
    solution = inverse @ (design @ rows[p])
    values, errors = np.zeros((2, p))
    values[chosen] = solution[:-1]
    if not whole:  # White's sandwich, with residuals enlarged for the leverage that the weights give
        design *= (rows[p] - solution @ design) / max(1 - len(terms) / effective_size(weights), 0.1)
        errors[chosen] = np.sqrt((inverse @ (design @ design.T) @ inverse).diagonal()[:-1].clip(min=0))
    return Fit(values, errors, float(y[0] + solution[-1]), r2)


def steadied(found: Fit, samples: Array, y: Array, weights: Array, more: Array, more_weights: Array) -> Fit:
    """The same line through a probability, with less noise.

    Most of what a line misses there is the bend of the link. A logistic curve through the samples has that bend,
    and its own line can be found on ``more`` samples, which cost no prediction. It serves as a control variate.
    """
    if not len(chosen := np.flatnonzero(found.weights)):
        return found

    def line(features: Array, outputs: Array, each: Array) -> Fit:
        return fit(features, outputs, each, len(features), "weight")

    curve = line(samples, logit(y.clip(1e-6, 1 - 1e-6)), weights * (y * (1 - y) + 1e-3))
    here, there = (expit(curve.intercept + curve.weights @ each) for each in (samples, more))
    slope = line(np.vstack([samples[chosen], here]), y, weights).weights[-1]
    rest, known = line(samples[chosen], y - slope * here, weights), line(more[chosen], slope * there, more_weights)
    values, errors = np.zeros((2, len(samples)))
    values[chosen], errors[chosen] = rest.weights + known.weights, np.hypot(rest.std_error, known.std_error)
    better = errors @ errors < found.std_error @ found.std_error
    return Fit(values, errors, rest.intercept + known.intercept, found.r2) if better else found


def choose(gram: Array, products: Array, k: int, selection: str) -> Array:
    """At most k features, from their centred Gram matrix and their products with the output."""
    if k >= len(gram):
        return np.arange(len(gram))
    gram = np.ascontiguousarray(gram + 1e-10 * np.diag(gram.diagonal()))
    if selection == "weight":
        return np.argsort(-np.abs(np.linalg.solve(gram, products)), kind="stable")[:k]
    return np.array((_lasso if selection == "lasso" else _forward)(gram, products.copy(), k), int)


def _forward(gram: Array, products: Array, k: int) -> list[int]:
    """Each step takes the feature that lowers the error most, and projects it out of the others."""
    chosen: list[int] = []
    basis, left = np.zeros((k, len(gram))), gram.diagonal().copy()
    for turn in range(k):
        j = int(np.argmax(products**2 / np.where(left > 1e-8 * gram.diagonal(), left, np.inf)))
        if j in chosen:
            break
        basis[turn] = (gram[j] - basis[:, j] @ basis) / np.sqrt(left[j])
        products -= basis[turn] * products[j] / np.sqrt(left[j])
        left -= basis[turn] ** 2
        chosen.append(j)
    return chosen


@kernel
def _lasso(gram: Array, products: Array, k: int) -> Array:
    """Follows the Lasso path (Efron et al. 2004) until a further feature would make more than k.

    scikit-learn's path costs several times the rest of a row's explanation.
    """
    p, active, n, start = len(gram), np.zeros(k, np.int64), 1, 0.0
    for j in range(p):
        if abs(products[j]) > start:
            active[0], start = j, abs(products[j])
    values, drift, system, level = np.zeros(p), np.zeros(p), np.zeros((k, k + 1)), start
    for _ in range(8 * k):
        _direction(gram, products, active, n, system)
        length, joining, leaving = level - 1e-9 * start, -1, -1
        for j in range(p):
            drift[j], inside = 0.0, False
            for a in range(n):
                drift[j] += gram[j, active[a]] * system[a, n]
                inside |= active[a] == j
            for sign in (-1.0, 1.0):
                reach = (level + sign * products[j]) / (1 + sign * drift[j])
                if not inside and reach > 1e-12 * start and reach < length:
                    length, joining = reach, j
        for a in range(n):
            reach = -values[active[a]] / system[a, n]
            if reach > 1e-12 * start and reach < length:
                length, leaving = reach, a
        if leaving < 0 and (joining < 0 or n == k):
            break
        for a in range(n):
            values[active[a]] += length * system[a, n]
        for j in range(p):
            products[j] -= length * drift[j]
        level -= length
        if leaving < 0:
            active[n], n = joining, n + 1
        else:
            active[leaving], n = active[n - 1], n - 1
    return active[:n]


@step
def _direction(gram: Array, products: Array, active: Array, n: int, system: Array) -> None:
    """Solve the active features' Gram matrix for their signs, into column n of ``system``."""
    for a in range(n):
        for b in range(n):
            system[a, b] = gram[active[a], active[b]]
        system[a, n] = 1.0 if products[active[a]] > 0 else -1.0
    for a in range(n):
        for b in range(n, a - 1, -1):
            system[a, b] /= system[a, a]
        for other in range(n):
            for b in range(n if other != a else -1, a - 1, -1):
                system[other, b] -= system[other, a] * system[a, b]
