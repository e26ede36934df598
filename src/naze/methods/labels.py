"""The true labels of a table's rows, beside what the model makes of those rows."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from scipy.stats import rankdata

from naze.data.survival import times_and_events
from naze.models.booster import BoosterAdapter
from naze.models.named_columns import columns_of
from naze.models.outputs import are_distributions
from naze.problem import Problem
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.validation import listing


class Labels:
    """``problem`` is on the scale that people read. A decision is what the user's own ``predict`` returns."""

    def __init__(self, problem: Problem, y: Any) -> None:
        self.problem = problem
        self.task = problem.model.adapter.task
        if y is None:
            raise ArgumentError(f"{problem.model.name} is judged against the true labels. Pass them as y.")
        if self.task == "survival":
            y = times_and_events(y, signed=isinstance(problem.model.adapter, BoosterAdapter))
        self.y = problem.inputs.beside(y, "y")
        if columns := columns_of(y):
            self.y = problem.outputs.in_order(self.y, columns)

    @cached_property
    def classes(self) -> Array | None:
        """The class behind each of the model's choices; None where ``y`` is a quantity, or several."""
        outputs, y = self.problem.outputs, self.y
        if y.ndim > 1 or self.task in ("regression", "ranking", "clustering", "outliers"):
            return None
        if (named := self._named_classes()) is not None:
            return named
        if outputs.classes is not None and not self.problem.is_network:
            return np.array(outputs.classes)
        seen, n_choices = np.unique(y), max(outputs.n_choices, 2)
        are_positions = y.dtype.kind in "biuf" and set(seen.tolist()) <= set(range(n_choices))
        if are_positions and len(seen) > 1:
            return np.arange(n_choices)
        return self._in_sorted_order(seen) if len(seen) == n_choices else None

    def _named_classes(self) -> Array | None:
        """A network's labels, if ``y`` is text. A returned frame's columns, if ``y`` holds those."""
        names, kind = self.problem.outputs.labels, self.y.dtype.kind
        if names is None or (self.problem.is_network and kind not in "UO"):
            return None
        classes = np.array(names) if kind in "UO" else np.asarray(pd.to_numeric(names, errors="coerce"))
        return classes if self.problem.is_network or set(self.y.tolist()) <= set(classes.tolist()) else None

    def _in_sorted_order(self, seen: Array) -> Array:
        """A function does not name its outputs. scikit-learn's order is taken only if the rows bear it out."""
        own = self.problem.own
        scores = np.hstack([-own, own]) if own.shape[1] == 1 else own
        if not all(
            scores[self.y == label, j].mean() > scores[self.y != label, j].mean() for j, label in enumerate(seen)
        ):
            raise DataError(
                f"The model does not say which of its outputs stands for which of {listing(seen)}. Give y as the "
                "position of each row's output; for one output, as 1 where it should be high and 0 elsewhere."
            )
        return seen

    @cached_property
    def positions(self) -> Array:
        """Each row's true class, as a position among `classes`."""
        positions = self._positions_of(self.y)
        if (positions < 0).any():
            unknown = pd.unique(self.y[positions < 0])
            known: Any = self.classes
            raise DataError(f"y holds {listing(unknown)}, and the model's classes are {listing(known)}. Use those.")
        return positions

    def _positions_of(self, labels: Array) -> Array:
        """-1 for a label that is no class, such as an abstention."""
        assert self.classes is not None
        known = {label: j for j, label in enumerate(self.classes.tolist())}
        codes, distinct = pd.factorize(labels, use_na_sentinel=False)
        return np.asarray(np.take([known.get(label, -1) for label in distinct.tolist()], codes))

    @cached_property
    def decisions(self) -> Array | None:
        """Each row's predicted class, as a position among `classes`.

        None where the model gives one score, and neither it nor the score's unit says where the classes part.
        """
        problem = self.problem
        if self.classes is None:
            return None
        if problem.offsets is None and (labels := problem.model.decisions(problem.rows.table)) is not None:
            return self._positions_of(labels)
        own = problem.own
        if own.shape[1] > 1 or problem.unit in ("probability", "log-odds") or np.isin(own, (0, 1)).all():
            return np.asarray(self.chances(own).argmax(1))
        return None

    def chances(self, own: Array) -> Array:
        """Some outputs, (..., k), as one share for each class. Plain scores keep their order, and mean no more."""
        if not self.are_shares:
            own = expit(own) if own.shape[-1] == 1 else softmax(own, axis=-1)
        return np.concatenate([1 - own, own], -1) if own.shape[-1] == 1 else own

    @cached_property
    def are_shares(self) -> bool:
        if self.problem.unit == "probability":
            return True
        own = self.problem.own
        return are_distributions(own) or bool(own.shape[1] == 1 and own.min() >= 0 and own.max() <= 1)

    @property
    def is_quantity(self) -> bool:
        """Whether the model's outputs are meant to equal ``y``."""
        fits = self.y.dtype.kind in "biuf" and self.y.size == self.problem.own.size
        return self.classes is None and fits and self.task not in ("ranking", "clustering", "outliers")

    def refuse_one_for_several(self, remedy: str) -> None:
        """A model of several quantiles, or of a mean and a variance, has no one output that is to equal ``y``."""
        names = self.problem.outputs.names
        if self.task == "regression" and self.y.ndim == 1 and len(names) > 1:
            raise DataError(
                f"{self.problem.model.name} gives {listing(names)} for each row, and y is one number. Give y a column "
                f"for each output, or {remedy}."
            )

    def misses(self) -> Array | None:
        """How wrong each prediction is: the share that went to other classes, or the absolute error."""
        own = self.problem.own
        if self.classes is not None:
            return np.asarray(1 - self.chances(own)[np.arange(len(own)), self.positions])
        return np.abs(own - self.y.reshape(own.shape)).mean(1) if self.is_quantity else None

    def wrong(self) -> Array | None:
        """The rows put in another class; where the model decides nothing, the tenth that it misses most."""
        if self.decisions is not None:
            return np.asarray(self.decisions != self.positions)
        misses = self.misses()
        return None if misses is None else misses > np.quantile(misses, 0.9)


def rank_correlation(y: Array, scores: Array, sample_weight: Array | None = None) -> float:
    """Spearman's, which does not change with the scale of a ranker's scores. Flat scores get 0."""
    (y_variance, covariance), (_, variance) = np.cov(rankdata(y), rankdata(scores), aweights=sample_weight)
    return float(covariance / np.sqrt(y_variance * variance)) if y_variance * variance else 0.0
