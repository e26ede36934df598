"""LIME's fit: a sparse linear model of weighted samples (Ribeiro et al. 2016), from their Gram matrix."""

from dataclasses import dataclass

import numpy as np

from naze.core.arrays import Array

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


def choose(gram: Array, products: Array, k: int, selection: str) -> Array:
    """At most k features, from their centred Gram matrix and their products with the output."""
    if k >= len(gram):
        return np.arange(len(gram))
    gram = gram + 1e-10 * np.diag(gram.diagonal())
    if selection == "weight":
        return np.argsort(-np.abs(np.linalg.solve(gram, products)), kind="stable")[:k]
    return np.array((_lasso if selection == "lasso" else _forward)(gram, products.copy(), k), int)


def _forward(gram: Array, products: Array, k: int) -> list[int]:
    """Each step takes the feature that lowers the error most, and projects it out of the others."""
    chosen: list[int] = []
    basis, left = np.zeros((k, len(gram))), gram.diagonal().copy()
    for step in range(k):
        j = int(np.argmax(products**2 / np.where(left > 1e-8 * gram.diagonal(), left, np.inf)))
        if j in chosen:
            break
        basis[step] = (gram[j] - basis[:, j] @ basis) / np.sqrt(left[j])
        products -= basis[step] * products[j] / np.sqrt(left[j])
        left -= basis[step] ** 2
        chosen.append(j)
    return chosen


def _lasso(gram: Array, products: Array, k: int) -> list[int]:
    """Follows the Lasso path (Efron et al. 2004) until a further feature would make more than k.

    scikit-learn's path costs several times the rest of a row's explanation.
    """
    active, values = [int(np.abs(products).argmax())], np.zeros(len(gram))
    level = start = abs(products[active[0]])
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(8 * k):
            own = gram[active]
            direction = np.linalg.solve(own[:, active], np.sign(products[active]))
            drift = direction @ own
            steps = np.array([(level - products) / (1 - drift), (level + products) / (1 + drift), 0 * drift])
            steps[:2, active], steps[2, active] = 0, -values[active] / direction
            steps[~(steps > 1e-12 * start)] = np.inf
            event, j = divmod(int(steps.argmin()), len(gram))
            if (step := steps[event, j]) >= level - 1e-9 * start or (event < 2 and len(active) == k):
                break
            values[active] += step * direction
            products, level = products - step * drift, level - step
            active = [i for i in active if i != j] if event == 2 else [*active, j]
    return active
