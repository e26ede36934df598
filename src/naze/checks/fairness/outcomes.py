"""What a model does to each row: a decision for or against each class, or else a number."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from naze.methods.labels import Labels
from naze.problem import Problem
from naze.results.base import number
from naze.runtime.arrays import Array, plain
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.language import tr
from naze.runtime.validation import listing


@dataclass(frozen=True)
class Decision:
    """For each row: whether it is given this class, whether it truly has it, and the model's probability of that.

    The first of two classes ``is_mirror``: its errors are those of the second, so they are not tested twice.
    ``output`` names the model's output that lies behind the decision. A side of a threshold that is no class has a
    ``wording``, which makes its name from that.
    """

    name: str
    output: str
    given: Array
    true: Array | None
    chance: Array | None
    is_mirror: bool = False
    wording: Callable[[str], str] | None = None

    def renamed(self, word_for: Callable[[str], str]) -> Self:
        output = word_for(self.output)
        name = word_for(self.name) if self.wording is None else self.wording(output)
        return replace(self, name=name, output=output)


@dataclass(frozen=True)
class Quantity:
    """For each row: an output that decides nothing, and what it should have been."""

    name: str
    given: Array
    true: Array | None

    @property
    def output(self) -> str:
        return self.name

    def renamed(self, word_for: Callable[[str], str]) -> Self:
        return replace(self, name=word_for(self.name))


Outcome = Decision | Quantity


def outcomes_of(
    problem: Problem, labels: Labels | None, target: Any = None, threshold: float | None = None
) -> list[Outcome]:
    """Every class or output, or only ``target``."""
    if threshold is not None:
        below, above = sides_of(problem, labels, target, threshold)
        names_a_side = target is not None and not _needs_a_target(problem)
        return [above] if names_a_side else [below, above]
    decisions = _decisions(problem, labels)
    if not decisions:
        quantities = _quantities(problem, labels)
        return [*quantities] if target is None else [quantities[_output(problem, target)]]
    if target is None:
        return list(decisions.values())
    for label, decision in decisions.items():
        if np.ndim(target) == 0 and plain(target) in (label, decision.name):
            return [replace(decision, is_mirror=False)]
    raise ArgumentError(f"target must be one of the model's classes, {listing(decisions)}; got {target!r}.")


def _decisions(problem: Problem, labels: Labels | None) -> dict[Any, Decision]:
    """By class; none for a model that decides nothing."""
    outputs = problem.outputs
    chances = _chances(problem)
    true = None
    if labels is not None and labels.classes is not None and labels.decisions is not None:
        classes, given, true = labels.classes.tolist(), labels.decisions, labels.positions
    elif (said := problem.model.decisions(problem.rows.table)) is not None:
        if said.ndim > 1:
            return {}
        classes = list(outputs.classes or np.unique(said).tolist())
        given = pd.Index(classes, dtype=object).get_indexer(said.astype(object))
    elif chances is not None:
        classes = [outputs.label(j) for j in range(outputs.n_choices)] if outputs.n_choices > 1 else [0, 1]
        given = chances.argmax(1)
    elif problem.own.shape[1] == 1 and np.isin(problem.own, (0, 1)).all() and not _is_regressor(problem):
        classes, given = [0, 1], problem.own[:, 0]
    else:
        return {}
    return {
        label: Decision(
            name=str(label),
            output=outputs.name(j) if len(classes) == outputs.n_choices else str(label),
            given=given == j,
            true=None if true is None else true == j,
            chance=None if chances is None or true is None else chances[:, j],
            is_mirror=len(classes) == 2 and j == 0,
        )
        for j, label in enumerate(classes)
    }


def _is_regressor(problem: Problem) -> bool:
    return problem.model.adapter.task == "regression"


def _chances(problem: Problem) -> Array | None:
    """(rows, classes), if the outputs are the probabilities of classes that exclude each other."""
    chances = None if _is_regressor(problem) else problem.outputs.chances(problem.own)
    if chances is None:
        return None
    if chances.shape[1] == 1:
        return np.hstack([1 - chances, chances])
    return chances if np.allclose(chances.sum(1), 1, atol=1e-4) else None


def _quantities(problem: Problem, labels: Labels | None) -> list[Quantity]:
    own = problem.own
    true = labels.y.reshape(own.shape).astype(float) if labels is not None and labels.is_quantity else None
    return [
        Quantity(name, own[:, j], None if true is None else true[:, j]) for j, name in enumerate(problem.outputs.names)
    ]


def _needs_a_target(problem: Problem) -> bool:
    """To say which of several outputs a threshold cuts."""
    return problem.outputs.n_choices > 1 and not problem.outputs.is_binary


def _output(problem: Problem, target: Any) -> int:
    """The position of the one class or output that is meant."""
    outputs = problem.outputs
    if target is not None:
        return outputs.position(target)
    if _needs_a_target(problem):
        raise ArgumentError(f"threshold applies to one output, and the model has {outputs.n_choices}. Pass target=.")
    return outputs.n_choices - 1


def sides_of(problem: Problem, labels: Labels | None, target: Any, threshold: float) -> tuple[Decision, Decision]:
    """Below this probability of a class, or this value of any other output; and from it up."""
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not np.isfinite(threshold):
        raise ArgumentError(f"threshold must be a number; got {threshold!r}.")
    outputs = problem.outputs
    j = _output(problem, target)
    chances = outputs.chances(problem.own)
    if chances is not None and not 0 <= threshold <= 1:
        raise ArgumentError(f"The model gives probabilities, so threshold must lie between 0 and 1; got {threshold!r}.")
    scores = (outputs.by_choice(problem.own) if chances is None else chances)[:, j]
    true = None
    if labels is not None and labels.classes is not None:
        true = labels.positions == (1 if outputs.n_choices == 1 else j)
        if outputs.n_choices == 1:
            _refuse_reversed(scores, true, labels.classes[1])
    elif labels is not None and labels.is_quantity:
        true = labels.y.reshape(problem.own.shape)[:, j] >= threshold
    reached, chance = scores >= threshold, None if chances is None else scores
    output, edge = outputs.name(j), number(threshold)
    above = Decision(output, output, reached, true, chance)
    opposite = ~reached, None if true is None else ~true, None if chance is None else 1 - chance
    other = outputs.name(1 - j) if outputs.is_binary else output
    below = Decision(other, other, *opposite, is_mirror=True)
    if not outputs.classes:
        above = _worded(above, lambda name: f"{name} >= {edge}")
    if not outputs.is_binary:
        below = _worded(below, lambda name: tr("not {name}", name=name) if outputs.classes else f"{name} < {edge}")
    return below, above


def _worded(side: Decision, wording: Callable[[str], str]) -> Decision:
    return replace(side, name=wording(side.output), wording=wording)


def _refuse_reversed(scores: Array, true: Array, label: Any) -> None:
    """A scorecard is often high for the good and ``y`` 1 for the bad, which would swap right and wrong."""
    if true.any() and not true.all() and mannwhitneyu(scores[true], scores[~true], alternative="less").pvalue < 1e-4:
        raise DataError(
            f"The score is lower where y is {plain(label)!r}, so it is unclear which side of the threshold is right. "
            "Give y as 1 where the score should be high and 0 elsewhere, or pass a function that negates the score."
        )
