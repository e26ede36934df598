"""Which images or texts a model gets wrong."""

from typing import Any

import numpy as np

from naze.models.torch.adapter import TorchAdapter
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.validation import listing


def true_labels(problem: Problem, y: Any) -> list[Any]:
    """A network's labels may be given by number, by name, or by one of their synonyms."""
    given = problem.inputs.beside(y, "y")
    if given.ndim > 1:
        raise DataError(f"y must hold one label for each image or text; got shape {given.shape}. Or leave it out.")
    truth: list[Any] = given.tolist()
    adapter = problem.model.adapter
    has_classes = isinstance(adapter, TorchAdapter) and adapter.network.link != "identity"
    labels = adapter.network.labels if isinstance(adapter, TorchAdapter) and has_classes else None
    if given.dtype.kind == "f" and not (given % 1).any():
        truth = given.astype(int).tolist()
    if labels is None:
        return truth
    if len(labels) == 1:
        labels = [f"not {labels[0]}", labels[0]]
    known = {str(j): label for j, label in enumerate(labels)}
    known |= {name.casefold(): label for label in labels for name in str(label).split(", ")}
    known |= {str(label).casefold(): label for label in labels}
    if unknown := {each for each in truth if str(each).casefold() not in known}:
        raise DataError(f"y holds {listing(unknown)}, and the model's labels are {listing(labels)}. Use those.")
    return [known[str(each).casefold()] for each in truth]


def predicts_classes(problem: Problem, a: Attribution) -> bool:
    """Whether the output that ``a`` explains for each input is a class that the model chose among several."""
    is_regression = problem.is_network and a.scale == "prediction"
    is_chosen = a.function is None and problem.asked is None
    return is_chosen and not is_regression and set(a.target.tolist()) != {"output"}


def mistakes(problem: Problem, a: Attribution, y: Any) -> Array | None:
    """``a`` explains each input's predicted class. None if there are no true labels, or no classes."""
    if y is None or not predicts_classes(problem, a):
        return None
    pairs = zip(true_labels(problem, y), a.target.tolist(), strict=True)
    return np.array([truth != guess and str(truth) != str(guess) for truth, guess in pairs])
