"""The surrogate that is fitted to one input's neighbours, and how well it fits."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from naze.data.terms import Term
from naze.results.explained import Predicted
from naze.results.surrogate import Surrogate, Tree
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.validation import check_choice, check_count, check_positive, refuse
from naze.solvers import sparse_fit

MAX_FEATURES = 5000
WIDTH = 0.8
"""With the fourth root of the features, the share of effective samples hardly depends on how many they are."""
NOISY_FROM = 0.125
"""Weights are noisy if a standard error is this part of the largest, so that its interval is a quarter either way."""
DROWNED_FROM = 0.04
"""The same where a hundredth of the outputs hold most of the variance. Their column then dwarfs the other weights."""
ORDINARY, EXTREME_FROM = 0.95, 3
"""A crossing is extreme if its outputs lie so many times further apart than those of this share of the crossings."""


@dataclass(frozen=True)
class Neighbours:
    """What a surrogate is fitted to.

    Attributes:
        samples: (features, neighbours).
        point: The input itself, in the same features.
        complete: Whether these are all the neighbours that exist, so that none need be held out.
        n_crossed: The first neighbours are four runs of so many: two of parents, and two of their crossings.
        by_count: Whether the samples are bools, whose weights depend only on how many are true.
    """

    samples: Array
    point: Array
    outputs: Array
    weights: Array
    complete: bool = False
    n_crossed: int = 0
    by_count: bool = False


@dataclass(frozen=True)
class Line:
    values: Array
    std_error: Array
    intercept: float
    quality: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Fitter:
    surrogate: str
    n_features: int | None
    default_features: int
    selection: str
    max_depth: int | None
    kernel_width: float | None
    distance: str

    def __post_init__(self) -> None:
        check_choice("surrogate", self.surrogate, ("linear", "tree"))
        check_choice("selection", self.selection, sparse_fit.SELECTIONS)
        check_choice("distance", self.distance, sparse_fit.DISTANCES)
        check_count("n_features", self.n_features)
        check_count("max_depth", self.max_depth)
        check_positive("kernel_width", self.kernel_width)
        if self.surrogate == "tree":
            refuse("a tree", n_features=self.n_features, selection=self.selection != "lasso")
        else:
            refuse("a linear surrogate", max_depth=self.max_depth)

    def weights(self, samples: Array, point: Array) -> Array:
        width = self.kernel_width or (0.35 if self.distance == "cosine" else WIDTH * len(point) ** 0.25)
        return sparse_fit.kernel_weights(samples, point, self.distance, width)

    def line(self, near: Neighbours, unasked: Array | None = None) -> Line:
        """``unasked`` are further samples that the model has not seen, which steady a fit to probabilities."""
        most = self.n_features or self.default_features
        fit = sparse_fit.fit(
            near.samples, near.outputs, near.weights, most, self.selection, near.complete, near.by_count
        )
        if unasked is not None:
            weights = self.weights(unasked, near.point)
            fit = sparse_fit.steadied(fit, near.samples, near.outputs, near.weights, unasked, weights)
        quality = {"r2": fit.r2, **_quality(near, fit.r2, fit.intercept + fit.weights @ near.point)}
        quality["noisy"] = _is_noisy(fit, near.outputs)
        return Line(fit.weights, fit.std_error, fit.intercept, quality)

    def tree(self, near: Neighbours, terms: list[Term], predicted: Predicted, unit: str) -> Surrogate:
        from sklearn.tree import DecisionTreeRegressor

        samples, outputs, weights = near.samples.T, near.outputs, near.weights
        fitted = slice(sparse_fit.fitted_count(len(outputs), near.complete))
        held = slice(0 if near.complete else fitted.stop, None)
        grown = DecisionTreeRegressor(max_depth=self.max_depth or 3, min_weight_fraction_leaf=0.01, random_state=0)
        tree = Tree.of(grown.fit(samples[fitted], outputs[fitted], weights[fitted]))
        r2 = sparse_fit.r_squared(outputs[held], tree.predict(samples[held])[:, 0], weights[held])
        notes = {"prediction": predicted.value, **_quality(near, r2, tree.predict(near.point[None])[0, 0])}
        return Surrogate(tree, tuple(terms), r2, (str(predicted.label),), unit, notes)


def _quality(near: Neighbours, r2: float, local_prediction: float) -> dict[str, Any]:
    """A condition says only whether a cell is in the row's bin, so even a plain sum leaves R² low. Where the
    neighbours can tell, a fit is poor only if the model is no such sum either.
    """
    size = float(len(near.weights)) if near.complete else sparse_fit.effective_size(near.weights)
    quality: dict[str, Any] = {"effective_samples": size, "local_prediction": float(local_prediction)}
    if near.n_crossed:
        quality["additivity"] = _additivity(near)
    misses_most = max(r2, quality.get("additivity", r2)) < sparse_fit.POOR_R2
    has_few = size < sparse_fit.FEW_SAMPLES and not near.complete
    return quality | {"poor_fit": bool(misses_most or has_few)}


def _is_noisy(fit: sparse_fit.Fit, outputs: Array) -> bool:
    error, largest = fit.std_error.max(), np.abs(fit.weights).max()
    if error <= DROWNED_FROM * largest:
        return False
    if error > NOISY_FROM * largest:
        return True
    squares, usual = (outputs - outputs.mean()) ** 2, len(outputs) - len(outputs) // 100
    squares.partition(usual - 1)
    return bool(squares[usual:].sum() > squares.sum() / 2)


def _additivity(near: Neighbours) -> float:
    """The share of the output's variance near the input that is not due to interactions.

    For a sum of single features' effects, two neighbours give the same total whichever features they swap. A swap
    parts a pair of features half of the time, and the total then moves with four times that pair's variance.
    Interactions of more features are parted more often, and count up to double.

    A few extreme outputs can hold nearly all the variance, and hide what rules the other neighbours. So the share is
    also taken without them, and the lower one counts.
    """
    outputs = near.outputs[: 4 * near.n_crossed].reshape(4, -1)
    of_a, of_b = near.weights[: 2 * near.n_crossed].reshape(2, -1)
    weights = of_a * of_b
    a, b, c, d = outputs
    squares = np.array([(a + b - c - d) ** 2, (a - b) ** 2 + (c - d) ** 2])
    share = _additive_share(squares, weights)
    ranges = np.ptp(outputs, axis=0)
    rank = int(ORDINARY * (len(ranges) - 1))
    usual = np.partition(ranges, rank)[rank]
    is_ordinary = ranges <= EXTREME_FROM * usual
    if is_ordinary.all() or usual <= 1e-5 * np.abs(outputs[:, is_ordinary]).max():  # the rest may be mere rounding
        return share
    return min(share, _additive_share(squares, weights * is_ordinary))


def _additive_share(squares: Array, weights: Array) -> float:
    interactions, variance = (squares @ weights).tolist()
    return max(1 - 2 * interactions / variance, 0.0) if variance else 1.0


def check_width(p: int, remedy: str) -> None:
    if p > MAX_FEATURES:
        raise DataError(f"LIME takes up to {MAX_FEATURES:,} features, and this input has {p:,}. {remedy}")
