"""SHAP for tables: settles what is asked, chooses the algorithm, and runs it over batches of rows."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from naze.data.fingerprint import fingerprint
from naze.data.groups import Players
from naze.data.table import Table
from naze.methods.shap.convergence import warn_if_rough
from naze.methods.shap.engine import Absent, Answer, Engine, Question, ShapOptions
from naze.methods.shap.lookups import LookupEngine
from naze.methods.shap.refit import RefitEngine
from naze.methods.shap.sums import SumEngine
from naze.models.model import Model
from naze.models.sklearn.trials import Trials
from naze.models.target import is_selection
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError, DataError, MismatchError, ModelFailedError, UnsupportedModelError, warn

MAX_RESULT_CELLS = 1 << 31
"""16 GB of values in one result."""


class TableShap:
    """Prepared from one problem, it serves that and any other about the same model and columns.

    For Owen values the problem has no groups, since each column gets a value.
    """

    def __init__(self, problem: Problem, options: ShapOptions, reused: bool = False, checks_once: bool = False) -> None:
        background, players = problem.background, problem.rows.players
        absent = _settle_absent(options, background, problem.model)
        self.question = Question(
            model=problem.model,
            players=players,
            background=background,
            absent=absent,
            dependence=_settle_dependence(options, absent, background),
            unions=_unions(options, problem),
            asked=problem.asked,
            pairs=options.pairs,
            n_samples=options.n_samples,
            seed=problem.run.seed,
            reused=reused,
            checks_once=checks_once,
            may_estimate=options.method == "auto",
        )
        problem.model.trials = Trials(problem.model, problem.rows.table, background)
        self._method = options.method
        self._problem = problem
        notes = {"dependence": self.question.dependence, "owen": options.owen, "background_rows": len(background or ())}
        self._notes: dict[str, Any] = {name: note for name, note in notes.items() if note}
        if background is not None:
            self._notes["background_fingerprint"] = fingerprint(background, players.columns)
        try:
            self.engine = self._choose()
        except ModelFailedError:
            if background is not None:
                problem.confirm()  # it may know the cause
            raise

    def _choose(self) -> Engine:
        """An algorithm that reads the model's insides if one applies, and otherwise one that only calls it."""
        model, method = self.question.model, self._method
        closed_form = closed_form_for(model) if method == "auto" else method
        if closed_form not in ("tree", "linear"):
            return self._black_box(method)
        try:
            return self._built(lambda question: _closed_form(question, closed_form))
        except UnsupportedModelError as error:
            return self._instead_of(closed_form, error)

    def _instead_of(self, method: str, error: UnsupportedModelError) -> Engine:
        question = self.question
        refusal = f"{method.capitalize()} SHAP cannot explain this {question.model.name}: {error}."
        if question.background is None:
            raise UnsupportedModelError(f"{refusal} Pass background=, such as the training data.") from error
        if self._method != "auto":
            raise UnsupportedModelError(f"{refusal} Leave out method=.") from error
        if question.model.is_raw and question.dependence is None and question.unions is None:
            self._notes["note"] = refusal
        if not isinstance(error, MismatchError):
            return self._black_box("auto")
        warn(f"{refusal} It is explained as a black box instead.")
        return self._black_box("black box")

    def _black_box(self, method: str) -> Engine:
        from naze.methods.shap.sampled import BlackBoxEngine

        if self.question.background is None:
            raise needs_background(self.question.model.name)
        self._problem.confirm()  # before any long work
        return self._built(lambda question: BlackBoxEngine(question, method))

    def _built(self, build: Callable[[Question], Engine]) -> Engine:
        engine = build(self.question)
        return engine if self.question.dependence is None else RefitEngine(engine, self.question, build)

    def __call__(self, problem: Problem) -> Attribution:
        try:
            return self._explain(problem)
        except ModelFailedError:
            problem.confirm()  # it may know the cause
            raise
        except MismatchError as error:
            self.engine = self._instead_of("linear" if self.engine.method == "linear" else "tree", error)
            return self._explain(problem)

    def _explain(self, problem: Problem) -> Attribution:
        engine, table = self.engine, problem.rows.table
        target = engine.target
        check = not (self.question.checks_once and problem.is_confirmed)
        n = len(table)
        shape = (n, *[len(self.question.players)] * (1 + self.question.pairs), len(target))
        _check_size(shape)
        whole = Answer(np.empty(shape), np.empty((n, len(target))), diagnostics=dict(self._notes))
        in_place = n <= getattr(engine, "rows_in_place", 0)  # so many need little memory beside the result
        size = n if in_place else BATCH_CELLS // max(engine.cells_per_row, prod(shape[1:]))
        with problem.progress(n, "SHAP") as progress:
            for rows in batches(n, problem.run.batch_size or size):
                pick = None if target.pick is None else target.pick[rows]
                answer = engine(table.rows(rows), progress.advance, pick, check)
                problem.confirm(answer.own)
                _fill_in(whole, rows, answer, in_place)
        if self.question.n_samples is None:
            warn_if_rough(whole.diagnostics)
        if (trials := self.question.model.trials) is not None and (steps := trials.trusted_steps):
            whole.diagnostics["tried_steps"] = ", ".join(dict.fromkeys(steps))
        return problem.table_result(
            engine.method,
            target.squeezed(whole.values),
            base_values=target.squeezed(engine.base[None].repeat(n, 0)),
            std_error=0.0 if whole.std_error is None else target.squeezed(whole.std_error),
            prediction=target.squeezed(whole.prediction),
            absent=self.question.absent,
            notes=whole.diagnostics,
        )


def needs_background(name: str) -> ArgumentError:
    return ArgumentError(f"{name} needs reference rows. Pass background=, such as the training data.")


def _check_size(shape: tuple[int, ...]) -> None:
    if prod(shape) > MAX_RESULT_CELLS:
        raise DataError(
            f"The result would hold {' × '.join(f'{size:,}' for size in shape)} values, over the limit of "
            f"{MAX_RESULT_CELLS:,}. Explain fewer rows at a time, or use groups= or target=."
        )


def _fill_in(whole: Answer, rows: slice, part: Answer, keeps_layout: bool) -> None:
    if part.values.shape == whole.values.shape:
        whole.values = np.asarray(part.values, float, order=None if keeps_layout else "C")
    else:
        whole.values[rows] = part.values
    whole.prediction[rows] = part.prediction
    if part.std_error is not None:
        if whole.std_error is None:
            whole.std_error = np.zeros(whole.values.shape)
        whole.std_error[rows] = part.std_error
    for name, note in part.diagnostics.items():
        if isinstance(note, np.ndarray):
            whole.diagnostics.setdefault(name, np.zeros(len(whole.values), note.dtype))[rows] = note
        else:
            whole.diagnostics[name] = note


def _unions(options: ShapOptions, problem: Problem) -> Array | None:
    if not options.owen:
        return None
    if not options.groups or options.pairs:
        raise ArgumentError("owen=True splits each group's credit among its members. Pass groups=, and no pairs.")
    return Players(problem.rows.players.columns, options.groups, problem.model.adapter.spelling).of_column


def _settle_absent(options: ShapOptions, background: Table | None, model: Model) -> Absent:
    if background is not None:
        if options.absent == "tree_path":
            raise ArgumentError("absent='tree_path' uses the counts stored in the trees. Leave out background=.")
        return options.absent or "marginal"
    stored: Absent = "tree_path" if model.adapter.lookups() is None else "marginal"  # over the training rows' bins
    if options.absent not in (None, stored):
        raise needs_background(f"absent={options.absent!r}")
    if options.n_samples is not None:
        raise ArgumentError("n_samples does not apply without a background: nothing is sampled. Leave it out.")
    return stored


def _settle_dependence(options: ShapOptions, absent: Absent, background: Table | None) -> str | None:
    if absent != "conditional" or background is None:
        if options.dependence is not None:
            raise ArgumentError("dependence applies only with absent='conditional'. Add that, or leave it out.")
        return None
    from naze.masking.conditional import settle_dependence

    return settle_dependence(options.dependence, background)


def closed_form_for(model: Model) -> str:
    """The method that reads this kind of model, or else "kernel". A sum goes by its members."""
    if model.members is not None:
        methods = {closed_form_for(member) if member.is_raw else "kernel" for member in model.members.models}
        if "kernel" in methods or not model.members.is_sum:
            return "kernel"
        return "tree" if "tree" in methods else "linear"
    if model.adapter.has_trees or model.adapter.lookups() is not None:
        return "tree"
    return "linear" if model.is_linear else "kernel"


def _closed_form(question: Question, method: str) -> Engine:
    if not question.model.is_raw or not is_selection(question.asked):
        raise UnsupportedModelError("only its raw score is a sum of parts")
    model = question.model
    if (method == "tree" or model.members) and (question.dependence or question.unions is not None):
        raise UnsupportedModelError("it gives neither conditional values nor Owen values")
    if model.members is not None:
        if closed_form_for(model) != method:
            raise UnsupportedModelError(f"it is no sum of {method} models' raw scores")
        return SumEngine(question, method, lambda part: _closed_form(part, closed_form_for(part.model)))
    if method == "tree" and (lookups := model.adapter.lookups()) is not None:
        return LookupEngine(question, lookups)
    if method == "tree":
        from naze.methods.shap.tree import TreeEngine

        return TreeEngine(question)
    from naze.methods.shap.linear import GaussianLinearEngine, LinearEngine

    if question.background is None:
        raise UnsupportedModelError("it needs a background")
    if question.dependence not in (None, "gaussian"):
        raise UnsupportedModelError("its conditional values need a Gaussian dependence")
    return (GaussianLinearEngine if question.dependence else LinearEngine)(question, question.background)
