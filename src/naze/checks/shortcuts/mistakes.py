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
    truth: list[Any] = problem.inputs.beside(y, "y").tolist()
    adapter = problem.model.adapter
    labels = adapter.network.labels if isinstance(adapter, TorchAdapter) else None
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


def mistakes(problem: Problem, a: Attribution, y: Any) -> Array | None:
    """``a`` explains each input's predicted class. None if there are no true labels, or no classes."""
    if y is None or a.function is not None or problem.model.adapter.task == "regression":
        return None
    pairs = zip(true_labels(problem, y), a.target.tolist(), strict=True)
    return np.array([truth != guess and str(truth) != str(guess) for truth, guess in pairs])
