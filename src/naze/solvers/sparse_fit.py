"""LIME's fit: a sparse linear model of weighted samples (Ribeiro et al. 2016), from their Gram matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel, step
from naze.solvers.moments import MOST_PATTERN_BITS, BitMoments, DenseMoments, Moments, count_present

SELECTIONS = ("lasso", "forward", "weight")
DISTANCES = ("euclidean", "cosine")
POOR_R2, FEW_SAMPLES = 0.5, 30
"""A fit is called poor below either: it then misses most of the variation, or rests on a handful of samples."""


def kernel_weights(samples: Array, point: Array, distance: str, width: float) -> Array:
    """exp(-D^2 / width^2). ``samples`` is (features, samples); if they are bools, the point has every feature."""
    if samples.dtype != bool:
        return _weights(np.einsum("ij,ij->j", samples, samples), point @ samples, (point**2).sum(), distance, width)
    counts = count_present(samples.view(np.uint8))
    present = np.arange(counts.max() + 1.0)
    return _look_up(_weights(present, present, len(point), distance, width), counts)


@kernel
def _look_up(table: Array, places: Array) -> Array:
    """NumPy would first widen the places."""
    found = np.empty(len(places))
    for i in range(len(places)):
        found[i] = table[places[i]]
    return found


def _weights(lengths: Array, products: Array, own_length: float, distance: str, width: float) -> Array:
    """From the samples' squared lengths, their products with the point, and its own squared length."""
    if distance == "cosine":
        squares = (1 - products / np.maximum(np.sqrt(lengths * own_length), 1e-300)) ** 2
    else:
        squares = lengths - 2 * products + own_length
    return np.asarray(np.maximum(np.exp((squares.min() - squares) / width**2), 1e-100))


@kernel
def effective_size(weights: Array) -> float:
    total = squares = 0.0
    for i in range(len(weights)):
        total += weights[i]
        squares += weights[i] ** 2
    return total**2 / squares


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


def fit(
    samples: Array,
    y: Array,
    weights: Array,
    n_features: int,
    selection: str,
    whole: bool = False,
    by_count: bool = False,
) -> Fit:
    """Choose features and measure the fit on separate samples, then fit the chosen ones to all of them.

    ``by_count`` promises that ``samples`` are bools, and that weights depend only on how many of them are true.
    """
    p, n = samples.shape
    cut = fitted_count(n, whole)
    has_bits = by_count and min(n_features, p) <= MOST_PATTERN_BITS
    moments: Moments = (BitMoments if has_bits else DenseMoments)(samples, y - y[0], weights, cut)
    first = moments.fitted()
    chosen = _choose_terms(first, y[0], min(n_features, cut // 2), selection)
    k, terms = len(chosen), np.append(chosen, [p, p + 1])
    moments.keep(chosen)
    first, held = first.take(terms, 0).take(terms, 1), moments.held()
    trial, _ = _least_squares(first)
    r2 = _r_squared_of(trial, first if whole else held, y[0])

    line, inverse = _least_squares(first + held)
    values, errors = np.zeros((2, p))
    values[chosen] = line[:-1]
    if not whole:  # White's sandwich, with residuals enlarged for the leverage that the weights give
        variances = (inverse @ moments.misses(line) @ inverse).diagonal()[:-1]
        errors[chosen] = np.sqrt(np.maximum(variances, 0)) / max(1 - (k + 1) / effective_size(weights), 0.1)
    return Fit(values, errors, float(y[0] + line[-1]), r2)


def _choose_terms(gram: Array, origin: float, most: int, selection: str) -> Array:
    """From the Gram matrix of `Moments`, whose output is measured from ``origin``. What never varies is left out."""
    p = len(gram) - 2
    scatter = gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1]) / max(gram[-1, -1], 1e-300)
    usable = np.flatnonzero(scatter.diagonal()[:p] > 1e-10 * gram.diagonal()[:p])
    if not scatter[p, p] > 1e-14 * origin**2 * gram[-1, -1]:
        return usable[:0]
    rows = scatter.take(usable, 0)
    return usable.take(choose(rows.take(usable, 1), rows[:, p], most, selection))


def _least_squares(gram: Array) -> tuple[Array, Array]:
    """The features' weights and then the intercept; and the inverse of their Gram matrix."""
    k = len(gram) - 2
    terms = np.arange(k + 1)
    terms[k] += 1
    rows = gram.take(terms, 0)
    system = rows.take(terms, 1)
    system.reshape(-1)[: -1 : k + 2] += 1e-10 * gram[-1, -1]
    inverse = np.linalg.inv(system)
    return inverse @ rows[:, k], inverse


def _r_squared_of(line: Array, gram: Array, origin: float) -> float:
    """`r_squared` from the Gram matrix of the samples."""
    residual = np.concatenate([line[:-1], [-1], line[-1:]])
    total, of_y, of_squares = gram[-1, -1], gram[-1, -2], gram[-2, -2]
    floor = 1e-14 * (of_squares + 2 * origin * of_y + origin**2 * total) + 1e-300
    return float(1 - max(residual @ gram @ residual, 0) / max(of_squares - of_y**2 / total, floor))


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
