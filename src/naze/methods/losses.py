"""How wrong a model's output is for each row, given the truth."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from naze.methods.labels import Labels
from naze.models.outputs import checked_outputs
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError, blaming
from naze.runtime.validation import check_choice, choices_of

type LossName = Literal["zero_one", "log_loss", "squared_error", "absolute_error"]
type LossFunction = Callable[[Any, Any], Any]

UNITS: dict[LossName, str] = {
    "zero_one": "error rate",
    "log_loss": "log loss",
    "squared_error": "squared error",
    "absolute_error": "absolute error",
}
LEAST_CHANCE = float(np.finfo(np.float64).eps)
"""A smaller probability counts as this one, as in scikit-learn, so that the log loss stays finite."""


class Loss:
    """One of the named losses, or the user's function, for the rows and the labels of a problem."""

    def __init__(self, labels: Labels, asked: LossName | LossFunction) -> None:
        self.labels = labels
        self.asked = asked
        if callable(asked):
            self.unit = "loss"
            return
        check_choice("loss", asked, choices_of(LossName))
        self.unit = UNITS[asked]
        if asked == "log_loss" or labels.problem.own.shape[1] > 1:
            _settle_classes(labels)
        self.is_of_classes = labels.classes is not None and (asked == "zero_one" or gives_chances(labels))
        self._check_applies()

    def _check_applies(self) -> None:
        labels = self.labels
        model = labels.problem.model
        if self.asked == "zero_one" and labels.decisions is None:
            raise ArgumentError(f"{model.name} decides on no class that naze knows of. Choose another loss=.")
        if self.is_of_classes:
            return
        if self.asked == "log_loss" or (labels.classes is not None and model.adapter.task == "classification"):
            raise ArgumentError(
                f"The {self.unit} needs probabilities of the classes in y, and {model.name} gives none that naze knows "
                "of. Calibrate it, or pass loss= as a function of y and its outputs."
            )
        if model.adapter.task in ("ranking", "clustering", "outliers", "survival"):
            raise ArgumentError(
                f"The outputs of {model.name} are not meant to equal y. Pass loss= as a function of y and its outputs."
            )
        labels.refuse_one_for_several("pass loss= as a function of y and the outputs")
        own = labels.problem.own
        if labels.y.dtype.kind not in "biuf" or labels.y.size != own.size or not np.isfinite(labels.y).all():
            raise DataError(
                f"The {self.unit} needs y as finite numbers of the outputs' shape, {np.squeeze(own).shape}; got "
                f"{labels.y.dtype} of shape {labels.y.shape}. Pass what the model was trained to predict."
            )

    def of_rows(self) -> Array:
        """(n,): the loss of the model's own answer for each row."""
        labels = self.labels
        if self.asked == "zero_one":
            return np.asarray(labels.decisions != labels.positions, float)
        return self.of(labels.problem.own, np.arange(len(labels.y)))

    def of(self, own: Array, rows: Array) -> Array:
        """(m,): the loss of the outputs ``own``, (m, k), against the truths of ``rows``: one for each, or for all."""
        if callable(self.asked):
            y = self.labels.y[np.broadcast_to(rows, len(own))]
            with blaming(self.asked, "A loss takes y and the outputs of a batch, and gives one number for each row"):
                given = self.asked(y, own[:, 0].copy() if own.shape[1] == 1 else own.copy())
            return checked_outputs(given, len(own), "loss", k=1)[:, 0]
        if self.is_of_classes:
            return self._of_chances(self.labels.chances(own), self.labels.positions[rows])
        gaps = own - self.labels.y[rows].reshape(len(rows), -1)
        return np.asarray((gaps**2 if self.asked == "squared_error" else np.abs(gaps)).mean(1))

    def _of_chances(self, chances: Array, positions: Array) -> Array:
        right = chances[np.arange(len(chances)), positions]
        if self.asked == "log_loss":
            return np.asarray(-np.log(right.clip(min=LEAST_CHANCE)))
        if self.asked == "absolute_error":
            return np.asarray(1 - right)
        brier = (chances**2).sum(1) - 2 * right + 1
        return np.asarray(brier / 2 if chances.shape[1] == 2 else brier)  # of two classes, only one counts


def default_loss(labels: Labels) -> LossName:
    """For attribution. It goes by the model alone, so that a row's values do not depend on the labels beside it."""
    problem = labels.problem
    is_classifier = problem.model.adapter.task == "classification" or problem.unit in (
        "probability",
        "log-odds",
        "logit",
    )
    gives_shares = problem.own.shape[1] > 1 and labels.are_shares
    return "log_loss" if (is_classifier or gives_shares) and labels.y.ndim == 1 else "squared_error"


def _settle_classes(labels: Labels) -> None:
    """The probabilities of a function or a network go by position, also where y happens to hold only one class."""
    if labels.classes is not None or labels.y.ndim > 1:
        return
    if labels.problem.model.adapter.task not in (None, "classification"):
        return
    positions = np.arange(max(labels.problem.own.shape[1], 2))
    if labels.y.dtype.kind in "biuf" and np.isin(labels.y, positions).all() and labels.are_shares:
        labels.classes = positions


def gives_chances(labels: Labels) -> bool:
    """Whether the outputs are probabilities of the classes, or turn into such by a known link."""
    problem = labels.problem
    if labels.classes is None:
        return False
    if problem.unit in ("probability", "log-odds", "logit"):
        return True
    return problem.model.adapter.task != "classification" and labels.are_shares
