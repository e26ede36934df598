"""SHAP values of each row's loss.

For a row x with the truth y, a coalition S is worth the mean, over the background rows b, of loss(y, f(x_S, b)). So
each truth has its own game and its own base value. The loss is one more function after the model's scores, which makes
these the games of `naze.methods.shap.sampled` with other payoffs.
"""

from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from naze.data.table import Table
from naze.masking.marginal import MarginalMasker
from naze.masking.mixed_rows import TableMixer
from naze.methods.labels import Labels
from naze.methods.losses import Loss, LossFunction, LossName, default_loss
from naze.methods.shap.engine import Engine, Question, ShapOptions
from naze.methods.shap.sampled import Batch, BlackBoxEngine, Sampler
from naze.methods.shap.tables import TableShap
from naze.models.outputs import Outputs
from naze.models.target import Target
from naze.models.units import Unit
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, ModelError
from naze.solvers.games import Estimate, Games

if TYPE_CHECKING:
    from naze.methods.shap.loss_trees import AllCoalitions


def loss_shap(
    problem_on: Callable[[Any], Problem], y: Any, asked: LossName | LossFunction | None, options: ShapOptions
) -> Attribution:
    """``problem_on`` makes the problem on a given scale."""
    if y is None:
        raise ArgumentError("scale='loss' needs the true labels. Pass y=.")
    if options.method in ("tree", "linear"):
        raise ArgumentError(f"The loss is no sum of parts, so method={options.method!r} has no values. Leave it out.")
    if asked == "zero_one":
        raise ArgumentError("The zero-one loss is no function of a model's scores alone. Use loss='log_loss'.")
    problem = problem_on(None)
    if not problem.is_table:
        raise ArgumentError(f"scale='loss' takes a table, and not {problem.inputs.noun}. Pass target=y for those.")
    background = problem.reference("SHAP of the loss")
    labels = Labels(problem, [y] if np.isscalar(y) else y)
    loss = Loss(labels, default_loss(labels) if asked is None else asked)
    of_outputs: Callable[[Array, Array], Array] = loss.of
    if loss.asked == "log_loss" and (raw := _on_raw_scale(problem_on, labels)) is not None:
        problem = raw
        of_outputs = partial(_log_loss_of_scores, raw.outputs, labels.positions, _softplus_for(raw))
    n = len(problem.rows)
    target = LossTarget(
        names=("output",),
        unit=cast(Unit, loss.unit),
        pick=np.arange(n),
        loss=of_outputs,
        is_binary=problem.outputs.is_binary,
        classes=None if labels.classes is None else labels.positions,
    )
    problem = problem.asking(target)
    result = _LossShap(problem, options)(problem)
    base_values = _base_values(target, labels.y, problem.model(background))
    return replace(
        result, base_values=base_values, diagnostics=result.diagnostics | {"y": labels.y.copy()}, function=None
    )


def _on_raw_scale(problem_on: Callable[[Any], Problem], labels: Labels) -> Problem | None:
    """Scores keep the digits that a probability near 1 has lost. They serve if they give the model's probabilities."""
    model = labels.problem.model
    if model.is_raw or model.adapter.raw_unit not in ("log-odds", "logit"):
        return None
    with suppress(ModelError):
        raw = problem_on("raw")
        gives_scores = raw.unit == "logit" or (raw.unit == "log-odds" and raw.outputs.is_binary)
        chances = raw.outputs.chances(raw.own) if gives_scores else None
        if chances is not None and np.allclose(chances, labels.chances(labels.problem.own), rtol=0, atol=1e-5):
            return raw
    return None


def _softplus_for(problem: Problem) -> Callable[[Array], Array]:
    """Trees give scores so quickly that the loss is much of the work, and they need the compiler anyway."""
    if not problem.model.adapter.has_trees:
        return lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    from naze.solvers.softplus import softplus

    return softplus


def _log_loss_of_scores(
    outputs: Outputs, classes: Array, softplus: Callable[[Array], Array], scores: Array, rows: Array
) -> Array:
    if outputs.is_binary:
        log_odds = scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]
        return softplus(log_odds * (1.0 - 2 * classes[rows]))
    gaps = scores - scores.max(1, keepdims=True)
    return np.asarray(np.log(np.exp(gaps).sum(1)) - gaps[np.arange(len(gaps)), classes[rows]])


def _base_values(target: "LossTarget", y: Array, outputs: Array) -> Array:
    """For each row, the mean loss of the background's ``outputs`` against its truth."""
    codes = pd.factorize(y)[0] if y.ndim == 1 else np.arange(len(y))
    firsts = np.unique(codes, return_index=True)[1]
    return np.asarray(np.array([target.against(row, outputs).mean() for row in firsts.tolist()])[codes])


@dataclass(frozen=True, kw_only=True)
class LossTarget(Target):
    """``pick`` counts the rows, so that an engine knows whose truth applies. ``loss`` takes outputs and such rows."""

    loss: Callable[[Array, Array], Array]
    is_binary: bool
    classes: Array | None  # each row's true one

    def of(self, own: Any) -> Any:
        """No loss, for lack of a truth, but the outputs that the losses of all rows depend on."""
        return own[:, -1:] if self.is_binary else own

    def against(self, row: int, own: Array) -> Array:
        """(m, 1): the loss of some outputs against the truth of one row."""
        return self.loss(own, np.array([row]))[:, None]

    def squeezed(self, array: Array) -> Array:
        return array[..., 0]


class _LossShap(TableShap):
    def _choose(self) -> Engine:
        self._problem.confirm()  # before any long work
        return self._built(lambda question: _LossEngine(question, self._method))


class _LossEngine(BlackBoxEngine):
    def __init__(self, question: Question, method: str) -> None:
        super().__init__(question, method)
        self.base = np.full(1, np.nan)  # each row has its own
        self.coalitions: AllCoalitions | None = None
        if self._may_be_forest:
            from naze.methods.shap.loss_trees import all_coalitions

            self.coalitions = all_coalitions(self)

    @property
    def _may_be_forest(self) -> bool:
        """Otherwise the kernels need not be loaded."""
        is_plain = isinstance(self.masker, MarginalMasker) and self.question.unions is None
        return is_plain and not isinstance(self.mixer, TableMixer)

    def _guide(self) -> Sampler | None:
        if not self._may_be_forest:
            return None
        from naze.methods.shap.loss_trees import term_guide

        return term_guide(self) or super()._guide()

    def batch(self, table: Table, pick: Array | None) -> Batch:
        assert pick is not None
        return _LossBatch(self, table, pick)


class _LossBatch(Batch):
    def __init__(self, engine: _LossEngine, table: Table, rows: Array) -> None:
        self.coalitions = engine.coalitions
        super().__init__(engine, table, None)
        self.target = cast(LossTarget, engine.target)
        self.rows = rows
        self.prediction = self.target.loss(self.own, rows)[:, None]

    @cached_property
    def is_enumerated(self) -> list[bool]:
        """For each row, whether all of its coalitions are affordable by way of the trees."""
        coalitions = self.coalitions
        return [coalitions is not None and coalitions.are_few(self.masker, row) for row in range(len(self.table))]

    def samples(self) -> bool:
        return not all(self.is_enumerated)

    def play(self, row: int) -> Generator[tuple[Array, Array], Array, tuple[Estimate, float]]:
        if self.coalitions is None or not self.is_enumerated[row]:
            return (yield from super().play(row))
        return self.coalitions.solve(self.masker, row, partial(self.explained, row)), 0.0

    def explained(self, row: int, own: Array) -> Array:
        return self.target.against(self.rows[row], own)

    def payoffs(self, rows: Array, references: Array, masks: Array) -> Array:
        return self.target.loss(self.masker.payoffs(rows, references, masks), self.rows[rows])[:, None]

    def games(self, row: int) -> Games:
        """Their control, if any, is that of the output which bears most on the loss."""
        games = replace(super().games(row), empty=self.explained(row, self.engine.own))
        if (control := games.control) is not None:
            classes = self.target.classes
            column = 0 if classes is None or self.engine.empty.shape[1] == 1 else classes[self.rows[row]]
            games.control = lambda references: control(references)[..., column, None]
        return games
