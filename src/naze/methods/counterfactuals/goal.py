"""What the model must say of a changed row: a class, or a number within a range."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from naze.data.table import Table
from naze.models import witness
from naze.models.model import Model
from naze.models.outputs import Outputs
from naze.models.sklearn.wrappers import unwrap
from naze.models.target import is_for_each_input, positions_of
from naze.models.units import Unit, through_link
from naze.problem import Problem
from naze.runtime.arrays import Array, stacked
from naze.runtime.errors import ArgumentError, UnsupportedModelError
from naze.runtime.libraries import stock_name
from naze.runtime.validation import refuse

_ROUNDING = 1e-10
"""Two sums of float64 that differ by less than this share are tied."""
_TINY = 1e-300
_COMPARED_ROWS = 256


class Bounds(NamedTuple):
    """A goal as ``weights @ scores >= least``, in the model's raw scores."""

    weights: Array
    least: Array


class Goal:
    """Row i of a table or of the model's own outputs is a change of the user's row ``source[i]``.

    Attributes:
        follows_outputs: The outputs tell whether the goal is met, without a call of ``predict``.
    """

    follows_outputs = True

    def __init__(self, problem: Problem) -> None:
        self.model, self.outputs = problem.model, problem.outputs

    def margins(self, own: Array, source: Array) -> Array:
        """How far the outputs lie inside the goal; negative outside it."""
        raise NotImplementedError

    def holds(self, table: Table, source: Array) -> Array:
        """Whether the model's own decision meets the goal."""
        return self.margins(self.model(table), source) >= 0

    def confirms(self, table: Table, source: Array) -> Array:
        """The same by the user's own call, with all its wrappers."""
        return self.holds(table, source)

    def shown(self, own: Array, source: Array) -> Array:
        """The one number that a result shows for each row."""
        raise NotImplementedError

    def bounds(self, row: int, raw: Outputs) -> Bounds:
        """For a model whose raw scores are ``raw``. Refused where the goal is no set of bounds on their sums."""
        raise NotImplementedError

    def as_fields(self) -> dict[str, Any]:
        raise NotImplementedError

    def _before_link(self, value: float, raw_unit: Unit) -> float:
        if raw_unit == self.outputs.unit or np.isinf(value):
            return value
        if raw_unit == "log-odds":
            return float(logit(np.clip(value, 0, 1)))
        if raw_unit in ("log", "log-time"):
            return float(np.log(value)) if value > 0 else -np.inf
        raise UnsupportedModelError("the goal is no bound on its raw score")


class RangeGoal(Goal):
    def __init__(self, problem: Problem, ends: tuple[Any, ...]) -> None:
        super().__init__(problem)
        if self.outputs.classes is not None:
            raise ArgumentError(
                f"{self.model.name} is a classifier, so target must name a class. To ask for some probability of it, "
                "pass threshold= as well."
            )
        if len(self.outputs.names) > 1:
            raise ArgumentError(
                f"A range is for one output, and {self.model.name} has {len(self.outputs.names)}. Pass a function that "
                "gives the one that you mean."
            )
        are_numbers = len(ends) == 2 and all(isinstance(end, Real | None) for end in ends) and ends != (None, None)
        if are_numbers:
            self.low = -np.inf if ends[0] is None else float(ends[0])
            self.high = np.inf if ends[1] is None else float(ends[1])
        if not are_numbers or not self.low <= self.high:
            raise ArgumentError(f"target must be a range (low, high), of which one end may be None; got {ends!r}.")

    def margins(self, own: Array, source: Array) -> Array:
        return np.asarray(np.minimum(own[:, 0] - self.low, self.high - own[:, 0]))

    def confirms(self, table: Table, source: Array) -> Array:
        if self.model.unit != self.model.adapter.unit:
            return self.holds(table, source)
        return self.margins(witness.ask(self.model, self.model.rows_for(table), len(table)), source) >= 0

    def shown(self, own: Array, source: Array) -> Array:
        return own[:, 0]

    def bounds(self, row: int, raw: Outputs) -> Bounds:
        least = np.array([self._before_link(self.low, raw.unit), -self._before_link(self.high, raw.unit)])
        matters = least > -np.inf
        return Bounds(np.array([[1.0], [-1.0]])[matters], with_ties(least[matters], wins=True))

    def as_fields(self) -> dict[str, Any]:
        return {"target": (self.low, self.high)}


class ClassGoal(Goal):
    """Each row's ``wanted`` choice must be the highest; or, where there are ``cutoffs``, reach its own."""

    def __init__(self, problem: Problem, threshold: float | None) -> None:
        super().__init__(problem)
        outputs, self.threshold = self.outputs, threshold
        if outputs.n_choices == 1 or (self.model.adapter.task == "regression" and outputs.classes is None):
            raise ArgumentError(
                f"{self.model.name} gives a number and no class, so target must be a range, as in target=(100, None)."
            )
        self.cutoffs: Array | None = None
        self.wins_ties = np.ones(outputs.n_choices, bool)
        self.wanted = self._wanted(problem)
        if threshold is not None:
            self._use_threshold(threshold, problem)
        elif not self.model.decides_by_highest:
            self.follows_outputs = self._read_rule() and self._rule_fits(problem.reference("counterfactuals"))

    def _wanted(self, problem: Problem) -> Array:
        asked, outputs = problem.asked, self.outputs
        if callable(asked):
            raise ArgumentError("target must be a class or a range. Pass a function of the outputs as the model.")
        if is_for_each_input(asked):
            return positions_of(asked, outputs)
        if asked is not None:
            return np.full(len(problem.rows), outputs.position(asked))
        scores = self._scores(problem.own).copy()
        scores[np.arange(len(scores)), problem.decided] = -np.inf
        return np.asarray(scores.argmax(1))

    def _use_threshold(self, threshold: float, problem: Problem) -> None:
        if not isinstance(threshold, Real) or not 0 < threshold <= 1:
            raise ArgumentError(f"threshold must be a probability above 0; got {threshold!r}.")
        if problem.asked is None:
            raise ArgumentError("threshold is the probability that one class must reach. Name that class as target.")
        if self.outputs.chances(problem.own) is None:
            refuse(f"{self.model.name}, which gives no probabilities", threshold=threshold)
        self.cutoffs = np.full(self.outputs.n_choices, float(threshold))

    def _read_rule(self) -> bool:
        """Whether naze knows how the model decides. Takes the cutoffs from a wrapper that has them."""
        wrapper = threshold_wrapper(self.model.given)
        if wrapper is None:
            return bool(stock_name(self.model.estimator)) and not unwrap(self.model.given).own_decision
        rule = own_cutoff(self.model, self.outputs)
        if rule is None:
            return False
        position, cutoff = rule
        is_probability = self.outputs.unit == "probability"
        self.wins_ties = np.arange(2) == position
        self.cutoffs = np.where(self.wins_ties, cutoff, is_probability - cutoff)
        return True

    def _rule_fits(self, background: Table) -> bool:
        rows = background.rows(np.arange(0, len(background), len(background) // _COMPARED_ROWS + 1))
        own = self.model(rows)
        decided = self.outputs.decided(own, self.model.own_decisions(rows, self.outputs))
        return bool((self._margins(own, decided) >= 0).all())

    def _scores(self, own: Array) -> Array:
        """(n, choices), where higher is likelier."""
        chances = None if self.threshold is None else self.outputs.chances(own)
        scores = self.outputs.by_choice(own) if chances is None else chances
        return -scores if self.outputs.unit == "distance" else scores

    def margins(self, own: Array, source: Array) -> Array:
        return self._margins(own, self.wanted[source])

    def _margins(self, own: Array, wanted: Array) -> Array:
        scores = self._scores(own)
        mine = scores[np.arange(len(own)), wanted]
        if self.cutoffs is None:
            rival = np.where(np.arange(scores.shape[1]) == wanted[:, None], -np.inf, scores).max(1)
            is_met = scores.argmax(1) == wanted
        else:
            rival = self.cutoffs[wanted]
            is_met = (mine > rival) | ((mine == rival) & self.wins_ties[wanted])
        if self.outputs.unit == "probability":  # a tiny probability still shows which way it moves
            mine, rival = np.log(mine.clip(_TINY)), np.log(rival.clip(_TINY))
        return signed(mine - rival, is_met)

    def holds(self, table: Table, source: Array) -> Array:
        return super().holds(table, source) if self.model.decides_by_highest else self.confirms(table, source)

    def confirms(self, table: Table, source: Array) -> Array:
        labels = self.model.decisions(table) if self.threshold is None else None
        if labels is None or labels.ndim > 1:
            return super().holds(table, source)
        classes = np.array(self.outputs.classes or range(self.outputs.n_choices), object)
        return np.asarray(labels.astype(object) == classes[self.wanted[source]])

    def shown(self, own: Array, source: Array) -> Array:
        scores = self.outputs.by_choice(own) if self.threshold is None else self._scores(own)
        return np.asarray(scores[np.arange(len(own)), self.wanted[source]])

    def bounds(self, row: int, raw: Outputs) -> Bounds:
        if not self.follows_outputs or raw.unit == "distance" or raw.n_choices != self.outputs.n_choices:
            raise UnsupportedModelError("naze does not know how it decides")
        wanted = self.wanted[row]
        weights, offset = raw.as_sums(np.arange(raw.n_choices))
        if self.cutoffs is not None:
            if self.threshold is not None and self.outputs.unit != "probability":
                raise UnsupportedModelError("the goal is no bound on its raw score")
            least = np.array([self._before_link(self.cutoffs[wanted], raw.unit) - offset[wanted]])
            return Bounds(weights.T[[wanted]], with_ties(least, self.wins_ties[wanted]))
        rivals = np.flatnonzero(np.arange(raw.n_choices) != wanted)
        least = with_ties(offset[rivals] - offset[wanted], wins=wanted < rivals)
        return Bounds(weights.T[wanted] - weights.T[rivals], least)

    def as_fields(self) -> dict[str, Any]:
        labels = stacked([self.outputs.label(position) for position in range(self.outputs.n_choices)])
        fields = {"target": labels[self.wanted], "threshold": self.threshold}
        return fields if self.threshold is None else fields | {"scale": "probability"}


def signed(margins: Array, is_met: Array) -> Array:
    """Margins that are negative exactly where the goal is not met."""
    return np.where(is_met, np.maximum(margins, 0), np.minimum(margins, -_TINY))


def with_ties(least: Array, wins: Any) -> Array:
    rounding = _ROUNDING * (np.abs(np.where(np.isfinite(least), least, 0)) + 1e-2)
    return np.asarray(least + np.where(wins, -rounding, rounding))


def own_cutoff(model: Model, outputs: Outputs) -> tuple[int, float] | None:
    """The class that a threshold wrapper gives, and from which output up; None if there is none that naze can read."""
    wrapper = threshold_wrapper(model.given)
    if wrapper is None:
        return None
    cutoff = wrapper.best_threshold_ if hasattr(wrapper, "best_threshold_") else wrapper.threshold
    is_probability = outputs.unit == "probability"
    if is_probability and wrapper.response_method == "decision_function":
        if model.adapter.raw_unit != "log-odds":
            return None
        cutoff = through_link("log-odds", np.array(0.0 if cutoff == "auto" else cutoff))
    cutoff = 0.5 * is_probability if cutoff == "auto" else float(cutoff)
    label = getattr(wrapper, "pos_label", None)
    if hasattr(wrapper, "_curve_scorer"):
        label = wrapper._curve_scorer._get_pos_label()
    return 1 if label is None else outputs.position(label), cutoff


def threshold_wrapper(model: Any) -> Any:
    """The outermost, if there is one."""
    name = stock_name(model)
    if name in ("FixedThresholdClassifier", "TunedThresholdClassifierCV"):
        return model
    if name in ("Pipeline", "FrozenEstimator"):
        return threshold_wrapper(model.steps[-1][1] if name == "Pipeline" else model.estimator)
    return threshold_wrapper(model.best_estimator_) if hasattr(model, "best_estimator_") else None
