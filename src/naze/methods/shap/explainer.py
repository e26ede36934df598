"""SHAP for tables: settles what is asked, chooses the algorithm, and runs it over batches of rows."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from naze.data.containers import as_table
from naze.data.groups import Groups, Players
from naze.data.index import as_fields
from naze.data.table import RecordTable, Table
from naze.methods.shap.engine import Engine, Question
from naze.methods.tables import in_users_order
from naze.models.model import Model
from naze.results.attribution import Attribution
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError, DataError, MismatchError, UnsupportedModelError, warn
from naze.runtime.progress import Progress
from naze.runtime.validation import check_choice, check_count

METHODS = ("auto", "tree", "linear", "exact", "kernel")
ABSENT = (None, "marginal", "tree_path", "conditional")
DEPENDENCES = (None, "gaussian", "copula", "neighbours")
MAX_RESULT_CELLS = 1 << 31
"""16 GB of values in one result."""


class Explainer:
    """`shap`, prepared once for many calls. It can be pickled, and called from many threads.

    Takes the options of `shap`, and ``interactions=True`` for `shap_interactions`. The model is read, and
    checked on probe rows, once; so make a new explainer after you refit the model.

    >>> explain = naze.Explainer(model, background=train)  # doctest: +SKIP
    >>> explain({"age": 41, "plan": "basic"}).values  # doctest: +SKIP
    """

    def __init__(
        self,
        model: Any,
        *,
        background: Any = None,
        method: str = "auto",
        scale: str = "raw",
        absent: str | None = None,
        dependence: str | None = None,
        target: Any = None,
        groups: Groups | None = None,
        owen: bool = False,
        interactions: bool = False,
        n_samples: int | None = None,
        batch_size: int | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
        _data: Table | None = None,
        _again: bool = False,
    ) -> None:
        check_choice("method", method, METHODS)
        check_count("n_samples", n_samples)
        check_count("random_state", random_state, least=0)
        if np.ndim(target) and _data is None:
            raise ArgumentError("An Explainer takes one target for all rows. Leave it out and index the result.")
        self._model = Model(model, scale, n_jobs, batch_size)
        self._method, self._batch_size, self._progress = method, batch_size, progress
        self._names = None
        known = None if _data is None else self._align(_data)
        if background is not None:
            background = self._model.align(background, "background", known.names if known and known.named else None)
            if known is not None and known.width != background.width:
                raise DataError(
                    f"The data has {known.width} columns, the background {background.width}. They must match."
                )
        self._names = next((table.names for table in (known, background) if table and table.named), None)
        players = Players(self._columns(known or background), groups, self._model.adapter.spelling)
        unions = None
        if owen:
            if not groups or interactions:
                raise ArgumentError(
                    "owen=True splits each group's credit among its members. Pass groups=, and no pairs."
                )
            players, unions = Players(players.columns), players.of_column
        self._players = {players.columns: players}
        absent = _settle_absent(absent, background, n_samples)
        dependence = _settle_dependence(dependence, absent, background)
        self._question = Question(
            self._model, players, background, absent, dependence, unions, target, interactions, n_samples,
            random_state, prepared=_data is None, reused=_data is None or _again,
        )  # fmt: skip
        self._notes = {
            "dependence": dependence,
            "owen": owen or None,
            "background_rows": background and len(background),
        }
        self._engine = self._choose()

    def _columns(self, table: Table | None) -> tuple[str, ...]:
        if names := self._names or self._model.feature_names:
            return tuple(names)
        width = table.width if table is not None else self._model.n_features
        if width is None:
            raise ArgumentError(
                f"{self._model.name} needs reference rows. Pass background=, such as the training data."
            )
        return tuple(f"x{j}" for j in range(width))

    def _align(self, data: Table) -> Table:
        return self._model.align(data, "data", self._names)

    def _choose(self) -> Engine:
        """An algorithm that reads the model's insides if one applies, and otherwise one that only calls it."""
        model, method = self._model, self._method
        if method == "auto":
            method = "tree" if model.adapter.has_trees else "linear" if model.is_linear else method
        if method not in ("tree", "linear"):
            return self._black_box()
        try:
            return _closed_form(self._question, method)
        except UnsupportedModelError as error:
            return self._instead_of(method, error)

    def _instead_of(self, method: str, error: UnsupportedModelError) -> Engine:
        refusal = f"{method.capitalize()} SHAP cannot explain this {self._model.name}: {error}."
        if self._question.background is None:
            raise UnsupportedModelError(f"{refusal} Pass background=, such as the training data.") from error
        if self._method != "auto":
            raise UnsupportedModelError(f"{refusal} Leave out method=.") from error
        if isinstance(error, MismatchError):
            warn(f"{refusal} It is explained as a black box instead.")
        if self._model.is_raw and self._question.dependence is None and self._question.unions is None:
            self._notes["note"] = refusal
        return self._black_box("black box" if isinstance(error, MismatchError) else None)

    def _black_box(self, method: str | None = None) -> Engine:
        from naze.methods.shap.sampled import BlackBoxEngine

        if self._question.background is None:
            raise ArgumentError(
                f"{self._model.name} needs reference rows. Pass background=, such as the training data."
            )
        return BlackBoxEngine(self._question, method or self._method, self._question.background)

    def __call__(self, data: Any) -> Attribution:
        """Explain each row of ``data``."""
        try:
            return self._explain(data)
        except MismatchError as error:
            self._engine = self._instead_of("linear" if self._engine.method == "linear" else "tree", error)
            return self._explain(data)

    def _explain(self, data: Any) -> Attribution:
        given = as_table(data)
        table, question, engine = self._align(given), self._question, self._engine
        outputs, n, p = engine.outputs, len(table), len(question.players)
        if table.width != len(question.players.columns):
            raise DataError(
                f"Expected {len(question.players.columns)} columns, as in the background; got {table.width}."
            )
        if outputs.pick is not None and len(outputs.pick) != n:
            raise ArgumentError(f"target has {len(outputs.pick)} entries for {n} rows. Give one, or one for each row.")
        shape = (n, *[p] * (1 + question.pairs), len(outputs))
        if prod(shape) > MAX_RESULT_CELLS:
            raise DataError(
                f"The result would hold {' × '.join(f'{size:,}' for size in shape)} values, over the limit of "
                f"{MAX_RESULT_CELLS:,}. Explain fewer rows at a time, or use groups= or target=."
            )
        values, prediction, errors = np.empty(shape), np.empty((n, len(outputs))), None
        notes: dict[str, Any] = {name: note for name, note in self._notes.items() if note}
        players = self._players_named(table)
        cells = players.data(table)
        size = self._batch_size or BATCH_CELLS // max(engine.cells_per_row, values[0].size)
        with Progress(n, "SHAP", self._progress) as progress:
            for rows in batches(n, size):
                answer = engine(
                    table.rows(rows), progress.advance, None if outputs.pick is None else outputs.pick[rows]
                )
                values[rows], prediction[rows] = answer.values, answer.prediction
                if answer.std_error is not None:
                    errors = np.zeros(shape) if errors is None else errors
                    errors[rows] = answer.std_error
                for name, note in answer.diagnostics.items():
                    if isinstance(note, np.ndarray):
                        notes.setdefault(name, np.zeros(n, note.dtype))[rows] = note
                    else:
                        notes[name] = note
        values = outputs.squeezed(values)
        result = Attribution(
            values=values,
            base_values=outputs.squeezed(engine.base[None].repeat(n, 0)),
            prediction=outputs.squeezed(prediction),
            data=cells,
            feature_names=players.names,
            output_names=outputs.names,
            scale=self._model.unit,
            method=engine.method,
            target=outputs.label,
            absent=question.absent,
            std_error=np.broadcast_to(0.0, values.shape) if errors is None else outputs.squeezed(errors),
            diagnostics=notes,
            **as_fields(given.index),
            axes=("row", "feature", "feature")[: 2 + question.pairs] + ("output",) * (values.ndim - 2 - question.pairs),
        )
        return in_users_order(result, players, table, given)

    def _players_named(self, table: Table) -> Players:
        """The players under the table's own column names, which the model may lack or spell otherwise."""
        players = self._question.players
        if not table.named or table.names == players.columns:
            return players
        named = self._players.get(table.names) or players.renamed(table.names)
        self._players = {table.names: named}
        return named

    @property
    def method(self) -> str:
        """The algorithm that was chosen."""
        return self._engine.method

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self._question.players.names

    def features_as_in(self, columns: Sequence[str]) -> tuple[str, ...]:
        """`feature_names`, spelled as some columns are: LightGBM stores a space as an underscore."""
        spelled = {self._model.adapter.spelling(name): name for name in columns}
        return tuple(name if name in columns else spelled.get(name, name) for name in self.feature_names)

    @property
    def output_names(self) -> tuple[str, ...]:
        return self._engine.outputs.names

    @property
    def scale(self) -> str:
        return self._model.unit

    @property
    def interactions(self) -> bool:
        return self._question.pairs

    @property
    def is_sampled(self) -> bool:
        """Whether the values may have standard errors."""
        return self.method == "kernel" or (self.method == "tree" and self._question.n_samples is not None)

    def columns_among(self, names: Sequence[str], besides: Sequence[str] = ()) -> list[str]:
        """Which of a table's columns the model takes, in its order. One that stores no names takes all ``besides``."""
        named = self._names or self._model.feature_names
        names = [name for name in names if named or name not in besides]
        found = self._align(RecordTable(np.zeros((1, len(names))), names)).names
        return list(found)

    def __repr__(self) -> str:
        return f"Explainer({self._model.name}, method={self._engine.method!r}, absent={self._question.absent!r})"


def _settle_absent(absent: str | None, background: Table | None, n_samples: int | None) -> str:
    check_choice("absent", absent, ABSENT)
    if background is None and absent not in (None, "tree_path"):
        raise ArgumentError(f"absent={absent!r} needs reference rows. Pass background=, such as the training data.")
    if background is not None and absent == "tree_path":
        raise ArgumentError("absent='tree_path' uses the counts stored in the trees. Leave out background=.")
    if background is None and n_samples is not None:
        raise ArgumentError("n_samples does not apply without a background: nothing is sampled. Leave it out.")
    return absent or ("tree_path" if background is None else "marginal")


def _settle_dependence(dependence: str | None, absent: str, background: Table | None) -> str | None:
    check_choice("dependence", dependence, DEPENDENCES)
    if absent != "conditional" or background is None:
        if dependence is not None:
            raise ArgumentError("dependence applies only with absent='conditional'. Add that, or leave it out.")
        return None
    from naze.masking.conditional import settle_dependence

    return settle_dependence(dependence, background)


def _closed_form(question: Question, method: str) -> Engine:
    if not question.model.is_raw or callable(question.target):
        raise UnsupportedModelError("only its raw score is a sum of parts")
    if method == "tree":
        from naze.methods.shap.tree import TreeEngine

        if question.dependence or question.unions is not None:
            raise UnsupportedModelError("it gives neither conditional values nor Owen values")
        return TreeEngine(question)
    from naze.methods.shap.linear import GaussianLinearEngine, LinearEngine

    if question.background is None or question.dependence not in (None, "gaussian"):
        raise UnsupportedModelError("it needs a background, and for conditional values a Gaussian one")
    return (GaussianLinearEngine if question.dependence else LinearEngine)(question, question.background)
