"""SHAP for tables, prepared once for many calls."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from copy import copy, deepcopy
from typing import Any, Literal

import numpy as np
import pandas as pd

from naze.data.containers import as_table
from naze.data.frames import RecordTable
from naze.data.groups import Groups
from naze.data.library_rows import unpack
from naze.data.needs import as_trained
from naze.data.table import Table
from naze.inputs.sequences import are_sequences
from naze.methods.shap.engine import Absent, Algorithm, Dependence, ShapOptions
from naze.methods.shap.offsets import explain_rows
from naze.methods.shap.serving import MOST_ROWS, Form, Route, form_of
from naze.methods.shap.tables import TableShap, needs_background
from naze.models.model import Model
from naze.models.sklearn.quick_steps import QuickSteps
from naze.models.target import is_for_each_input
from naze.models.units import Scale
from naze.models.whole_numbers import WholeNumbers
from naze.models.witness import agree, ask
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.methods import method_info
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, ModelError, name_of
from naze.runtime.libraries import lineage
from naze.runtime.options import RunOptions
from naze.runtime.validation import check_choice

WATCHED_ROWS = 32
MOST_FORMS = 16
"""So many containers and orders of columns are remembered."""
_PLAIN_CONTAINERS = (pd.DataFrame, dict, np.ndarray, pd.Series, list)


class Explainer:
    """`shap` for tables, prepared once for many calls. It can be pickled, and called from many threads and after a
    fork.

    It keeps a copy of the background, and of a tree or linear model, so a refit does not reach it. Any other model is
    refused once it has changed.

    Args:
        model: A fitted model or Pipeline, or a function from rows to numbers.
        background: Reference rows, all of which count. A tree model may go without.
        method: The algorithm: ``"tree"``, ``"linear"``, ``"exact"`` or ``"kernel"``. ``"auto"`` takes the fastest that
            computes what the other options ask.
        scale: ``"raw"``, the score before the model's last link; ``"probability"``; or ``"prediction"``, a regressor's
            output after its link.
        absent: ``"marginal"`` (the default with a background): absent features take the background's values.
            ``"tree_path"`` (the default without): both branches are followed, weighted by training cover.
            ``"conditional"``: they are drawn given the present ones.
        dependence: For conditional values, ``"gaussian"``, ``"copula"`` or ``"neighbours"``. By default, the first of
            these that suits the background.
        target: A class label, an output's index or name, or a function of the outputs. By default the positive class of
            a binary classifier, and otherwise every output.
        groups: Names for sets of columns that each act as one feature.
        owen: Split each group's credit among its members, as Owen values.
        interactions: Give what `shap_interactions` gives.
        n_samples: The model rows to spend on each row; for Tree SHAP, the background rows to use. By default, sampling
            stops once every standard error is under 1% of the row's largest value, or at a limit.
        check: ``"once"``: the model is compared with naze's reading of it at the start and at the first call.
            ``"always"``: at every call, as in `shap`.
        batch_size: The most inputs in one call of the model. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling. None draws a new one.
        n_jobs: Threads; by default all cores.
        progress: Whether to show a bar. By default it appears on a terminal or in a notebook, after two seconds.

    Examples:
        >>> explain = naze.Explainer(model, background=X)
        >>> explain({"age": 41, "income": 52.0, "plan": "basic"}).shape
        (1, 3)
    """

    def __init__(
        self,
        model: Any,
        *,
        background: Any = None,
        method: Algorithm = "auto",
        scale: Scale = "raw",
        absent: Absent | None = None,
        dependence: Dependence | None = None,
        target: Any = None,
        groups: Groups | None = None,
        owen: bool = False,
        interactions: bool = False,
        n_samples: int | None = None,
        check: Literal["once", "always"] = "once",
        batch_size: int | None = None,
        random_state: int | None = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> None:
        check_choice("check", check, ("once", "always"))
        if is_for_each_input(target):
            raise ArgumentError("An Explainer takes one target for all rows. Leave it out and index the result.")
        run = RunOptions(batch_size=batch_size, n_jobs=n_jobs, progress=progress, random_state=random_state)
        options = ShapOptions(
            method=method,
            absent=absent,
            dependence=dependence,
            groups=groups,
            owen=owen,
            pairs=interactions,
            n_samples=n_samples,
        )
        self._options = options
        live = Model(model, scale, n_jobs, batch_size)
        self._model = live.snapshot() or live
        self._checks_once = check == "once"
        if unpacked := unpack(background, "background"):
            background = unpacked.rows  # only the offsets of the rows explained count
        has_sequences = are_sequences(background)
        if background is not None:
            background = deepcopy(background) if has_sequences else as_table(background, "background").copy()
        self._problem = Problem(
            self._model,
            _placeholder(live) if background is None else background,
            target=target,
            background=background,
            groups=None if owen else groups,
            run=run,
            only_table=not has_sequences,
        )
        is_live, self._model = self._model is live, self._problem.model
        self._rows_show_types = background is None and self._model.whole_numbers is not None
        if background is None:
            self._model.whole_numbers = None  # the placeholder shows nothing of how numbers are written
        else:
            self._problem.confirm()
        self._shap = TableShap(self._problem, options, reused=True, checks_once=self._checks_once)
        self._is_confirmed = False
        self._is_own_copy = not is_live
        self._routes: dict[Form, Route] = {}
        self._watched: tuple[Table, Array] | None = None
        if background is not None:
            self._watch(self._problem.rows.table)

    def __call__(self, data: Any, *, offset: Any = None) -> Attribution:
        """Explain each row.

        Args:
            data: A table, or one row as a dict or a Series.
            offset: For a booster or GLM trained with one (``base_margin``, ``init_score``, ``baseline``): each row's
                offset on the raw scale, (n,) or (n, k); one number for all; or the name of the column that holds it.

        Returns:
            What `shap` gives: values of shape (n, p), or (n, p, k) for several outputs.
        """
        self._check_unchanged()
        if self._rows_show_types and (whole_numbers := self._lost_whole_numbers(data)) is not None:
            return self._explain_afresh(data, offset, whole_numbers)
        if self._routes and offset is None and isinstance(data, _PLAIN_CONTAINERS):
            data = as_table(data)
            if len(data) <= MOST_ROWS and (route := self._routes.get(form_of(data))):
                with suppress(ModelError):  # the full way finds the cause, or another algorithm
                    return route(data)
        problem = self._problem.on(data, confirmed=self._is_confirmed, offset=offset)
        trials = self._model.trials
        if trials is not None and not trials.hold_for(problem.rows.table):
            return self._explain_afresh(data, offset, self._model.whole_numbers)
        result = explain_rows(self._shap, problem, self._options)
        self._watch(problem.rows.table)
        if self._checks_once:
            self._learn_from(problem, result)
        return result

    def _learn_from(self, problem: Problem, result: Attribution) -> None:
        """Keep what later calls need not work out again."""
        model, rows, engine = self._model, problem.rows, self._shap.engine
        has_closed_form = engine.method in ("tree", "linear") and self._shap.question.dependence is None
        if not self._is_confirmed:
            self._problem = problem.on(rows.given.rows(slice(0, 1)).copy(), confirmed=True)
            if has_closed_form and self._is_own_copy:
                model.quick_steps = QuickSteps.checked(model, rows.table)
            self._is_confirmed = True
        tries_rows = model.trials is not None and model.trials.are_relied_on
        is_plain = has_closed_form and not (tries_rows or self.is_sampled) and problem.own_decisions is None
        if is_plain and problem.offsets is None and len(self._routes) < MOST_FORMS:
            self._routes[form_of(rows.given)] = Route(problem, engine, result)

    def _whole_numbers_of(self, rows: Table, whole: Collection[str]) -> WholeNumbers | None:
        """Without a background, each call's rows tell which of their columns are integers."""
        model = copy(self._model)
        model.note_whole_numbers(rows, whole)
        return model.whole_numbers

    def _lost_whole_numbers(self, data: Any) -> WholeNumbers | None:
        """Where a missing cell has made floats of some integers, and the model tells those apart."""
        if not isinstance(data, list | tuple) and not lineage(data, "pyarrow"):
            return None
        rows = self._problem.rows.with_rows(data)
        found = self._whole_numbers_of(rows.table, rows.given.whole_columns)
        return found if found is not None and found.miswritten(rows.table.to_pandas()) else None

    def _explain_afresh(self, data: Any, offset: Any, whole_numbers: WholeNumbers | None) -> Attribution:
        """For rows on which a step of the Pipeline does something that the earlier ones did not show."""
        problem = copy(self._problem)
        problem.model = self._model.anew(self._model.scale)
        problem.model.whole_numbers = whole_numbers
        problem = problem.on(data, confirmed=False, offset=offset)
        return explain_rows(TableShap(problem, self._options), problem, self._options)

    def _answer(self, rows: Table) -> Array:
        return ask(self._model, self._model.rows_for(rows), len(rows))

    def _watch(self, table: Table) -> None:
        """Note what a model that was not copied gives for the first rows that come, of the background or of a call."""
        if not self._is_own_copy and self._watched is None:
            rows = table.rows(slice(0, WATCHED_ROWS)).copy()
            self._watched = rows, self._answer(rows)

    def _check_unchanged(self) -> None:
        """What was learnt of the model at the start would not fit a model that has changed since."""
        if self._watched is None:
            return
        rows, before = self._watched
        if not agree(self._answer(rows), before, self._model.adapter.tolerance):
            name = name_of(self._model.given)
            raise ModelError(f"This {name} has changed since the Explainer was made. Make a new one.")

    @property
    def method(self) -> str:
        """The algorithm that was chosen."""
        return self._shap.engine.method

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self._shap.question.players.names

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._shap.engine.target.names

    @property
    def scale(self) -> str:
        return self._model.unit

    @property
    def interactions(self) -> bool:
        return self._shap.question.pairs

    @property
    def is_sampled(self) -> bool:
        """Whether the values may have standard errors."""
        samples_background = getattr(self._shap.engine, "is_sampled", False)
        is_fitted = self._shap.question.dependence is not None
        return method_info(self.method).sampled or samples_background or is_fitted

    def features_as_in(self, columns: Sequence[str]) -> tuple[str, ...]:
        """`feature_names`, spelled as some columns are: LightGBM stores a space as an underscore."""
        spelled = {self._model.adapter.spelling(name): name for name in columns}
        return tuple(name if name in columns else spelled.get(name, name) for name in self.feature_names)

    def columns_among(self, names: Sequence[str], besides: Sequence[str] = ()) -> list[str]:
        """Which of a table's columns the model takes, in its order. One that stores no names takes all ``besides``."""
        rows = self._problem.rows
        names = [name for name in names if rows.has_names or name not in besides]
        return list(rows.with_rows(RecordTable(np.zeros((1, len(names))), names)).table.names)

    def as_trained(self, frame: Any, whole: Collection[str] = ()) -> Any:
        """A pandas frame of the model's columns that Arrow, Spark or Dask made, with its cells as in training.

        Without a background, ``whole`` names the columns that were integers before a missing cell made floats of them.
        """
        frame, whole_numbers = as_trained(frame, self._model.needs(frame.shape[1])), self._model.whole_numbers
        if self._rows_show_types:
            rows = as_table(frame)
            whole_numbers = self._whole_numbers_of(rows, {*whole, *rows.whole_columns})
        return frame if whole_numbers is None else whole_numbers.restored(frame)

    def __repr__(self) -> str:
        return f"Explainer({self._model.name}, method={self.method!r}, absent={self._shap.question.absent!r})"


def _placeholder(model: Model) -> Table:
    """One row that only gives the columns, and is never shown to the model."""
    if model.feature_names:
        return RecordTable(np.zeros((1, len(model.feature_names))), model.feature_names)
    if model.n_features is None:
        raise needs_background(model.name)
    return Table(np.zeros((1, model.n_features)))
