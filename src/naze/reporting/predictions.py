"""What the model says of every row of a table, beside the truth, as the report shows it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from naze.checks.fairness.outcomes import Decision, outcomes_of, sides_of
from naze.data.glossary import Glossary
from naze.methods.labels import Labels
from naze.models.target import is_selection
from naze.problem import Problem
from naze.runtime.arrays import Array
from naze.runtime.language import tr


@dataclass(frozen=True)
class Decisions:
    """``given`` and ``true`` are positions among ``classes``; -1 where the model abstains."""

    classes: list[str]
    given: Array
    true: Array | None

    @property
    def wrong(self) -> Array | None:
        return None if self.true is None else np.asarray(self.given != self.true)

    def name(self, position: int) -> str:
        return self.classes[position] if position >= 0 else tr("no decision")


class Predictions:
    """Attributes:
    focus: The class or output that chances and reasons are about. None stands for each row's predicted class.
    chances: Of each class, (rows, classes), if the model has them.
    score: The one number shown for each row, which is a chance if ``is_chance``.
    residuals: The predictions less the true values, (rows, outputs), of a quantity.
    """

    def __init__(self, problem: Problem, labels: Labels | None, threshold: float | None, words: Glossary) -> None:
        self._problem = problem
        self._words = words
        self.threshold = threshold
        outputs = problem.outputs
        is_quantity = labels is not None and labels.is_quantity
        has_chances = not is_quantity and problem.model.adapter.task != "regression"
        self.chances = outputs.chances(problem.own) if has_chances else None
        self.decisions = self._own_decisions(labels) if threshold is None else self._at_threshold(labels, threshold)
        self.residuals = None
        if labels is not None and is_quantity:
            self.residuals = problem.own - labels.y.reshape(problem.own.shape).astype(float)
        self.focus = self._focus()
        self.is_chance = self.chances is not None and is_selection(problem.asked)
        self.score, self.score_name = self._score()

    def _own_decisions(self, labels: Labels | None) -> Decisions | None:
        each = [outcome for outcome in outcomes_of(self._problem, labels) if isinstance(outcome, Decision)]
        if not each:
            return None
        given = np.column_stack([decision.given for decision in each])
        true = labels.positions if labels is not None and each[0].true is not None else None
        classes = [self._words.class_name(decision.name) for decision in each]
        return Decisions(classes, np.where(given.any(1), given.argmax(1), -1), true)

    def _at_threshold(self, labels: Labels | None, threshold: float) -> Decisions:
        """The rows that reach the threshold are of the second class."""
        sides = _, above = sides_of(self._problem, labels, self._problem.asked, threshold)
        names = [side.renamed(self._words.class_name).name for side in sides]
        return Decisions(names, above.given.astype(int), None if above.true is None else above.true.astype(int))

    def _focus(self) -> int | None:
        outputs, asked = self._problem.outputs, self._problem.asked
        if not is_selection(asked):
            return 0
        if asked is not None:
            return outputs.position(asked)
        if outputs.is_binary:
            return 1
        return None if self.decisions is not None and outputs.n_choices > 1 else 0

    @property
    def focus_name(self) -> str:
        outputs = self._problem.outputs
        if outputs.n_choices == 1 and self.is_chance and self.decisions is not None and self.threshold is None:
            return self.decisions.classes[-1]
        return self._words.class_name(outputs.name(self.focus or 0))

    def _score(self) -> tuple[Array, str]:
        problem = self._problem
        rows = np.arange(len(problem.own))
        if self.is_chance and self.chances is not None:
            if self.focus is None:
                return self.chances[rows, problem.decided], tr("Chance of the predicted class")
            return self.chances[:, self.focus], tr("Chance of “{name}”", name=self.focus_name)
        if self.focus is None and problem.prediction.shape[1] > 1:
            return problem.prediction[rows, problem.decided], tr("Score of the predicted class")
        name = self.focus_name if is_selection(problem.asked) else "output"
        return problem.prediction[:, 0], tr("Prediction") if name == "output" else tr("Prediction: {name}", name=name)

    @property
    def errors(self) -> Any:
        """The residuals of the output in focus, if there are any."""
        return None if self.residuals is None else self.residuals[:, self.focus or 0]
