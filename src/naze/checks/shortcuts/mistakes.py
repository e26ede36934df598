"""Which images or texts a model gets wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from naze.methods.masking import plain_outputs
from naze.models.named_columns import columns_of, in_order_of
from naze.models.text_tasks import candidate_labels
from naze.models.torch.adapter import TorchAdapter
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.validation import listing


def given_labels(problem: Problem, y: Any) -> list[Any]:
    """One for each input, whatever they stand for: classes, grades or answers."""
    given = problem.inputs.beside(y, "y")
    if given.ndim == 2 and given.shape[1] > 1 and np.isin(given, (0, 1)).all() and (given.sum(1) == 1).all():
        given = _marked(problem, given, columns_of(y))
    if given.ndim > 1:
        raise DataError(
            f"y must hold one label for each image or text, or be one-hot; got shape {given.shape}. Only a report "
            "takes several labels at once, as a column of 0 and 1 for each. Otherwise leave y out."
        )
    truth: list[Any] = (given.astype(int) if given.dtype.kind == "f" and not (given % 1).any() else given).tolist()
    return truth


def _marked(problem: Problem, one_hot: Array, columns: Sequence[str]) -> Array:
    """Each row's class, as the model calls it."""
    classes: Sequence[Any] | None = class_names(problem) or problem.model.adapter.classes
    if classes is None or len(classes) != one_hot.shape[1]:
        return np.asarray(one_hot.argmax(1))
    return np.array(classes)[in_order_of(list(map(str, classes)), one_hot, columns, must_match=True).argmax(1)]


def class_names(problem: Problem) -> Sequence[str] | None:
    """Those that a network or a returned frame names. A zero-shot pipeline's are not its model's own."""
    adapter = problem.model.adapter
    if not isinstance(adapter, TorchAdapter):
        return plain_outputs(problem).labels if problem.custom_target is None else None
    if problem.custom_target is not None:
        return candidate_labels(adapter.given)
    return None if adapter.network.link == "identity" else adapter.network.labels


def true_labels(problem: Problem, y: Any) -> list[Any]:
    """Named classes may be given by number, by name, or by one of their synonyms."""
    truth, labels = given_labels(problem, y), class_names(problem)
    if labels is None:
        return truth
    if len(labels) == 1:
        labels = [f"not {labels[0]}", labels[0]]
    known = {name.casefold(): label for label in labels for name in str(label).split(", ")}
    known |= {str(label).casefold(): label for label in labels}
    if any(str(each).casefold() not in known for each in truth):
        known |= {str(j): label for j, label in enumerate(labels)}
        truth = [int(each) if isinstance(each, bool) else each for each in truth]
    if unknown := {each for each in truth if str(each).casefold() not in known}:
        raise DataError(f"y holds {listing(unknown)}, and the model's labels are {listing(labels)}. Use those.")
    return [known[str(each).casefold()] for each in truth]


def predicts_classes(problem: Problem, a: Attribution) -> bool:
    """Whether the output that ``a`` explains for each input is a class that the model chose among several."""
    names = class_names(problem)
    if problem.custom_target is not None:  # of these, only a zero-shot pipeline left to itself chooses a class
        return len(names or ()) > 1 and a.function == problem.custom_target
    is_regression = problem.is_network and a.scale == "prediction"
    is_one_score = len(names or ()) == 1 and a.scale == "score"
    is_chosen = a.function is None and problem.asked is None
    return is_chosen and not (is_regression or is_one_score) and set(a.target.tolist()) != {"output"}


def mistakes(problem: Problem, a: Attribution, y: Any) -> Array | None:
    """``a`` explains each input's predicted class. None if there are no true labels, or no classes."""
    if y is None or not predicts_classes(problem, a):
        return None
    pairs = zip(true_labels(problem, y), a.target.tolist(), strict=True)
    return np.array([truth != guess and str(truth) != str(guess) for truth, guess in pairs])
