"""SHAP values: the functions that users call, and the choice of algorithm."""

from typing import Any

import numpy as np

from naze.core.arrays import BATCH_CELLS, batches
from naze.core.errors import ArgumentError, DataError, UnsupportedModelError, check_choice, check_count
from naze.core.model import Model
from naze.core.players import Groups, Players
from naze.core.progress import Progress
from naze.core.table import RecordTable, Table, as_table
from naze.methods.shapley.engine import Engine, Question
from naze.results.attribution import Attribution

METHODS = ("auto", "tree")
ABSENT = (None, "marginal", "tree_path")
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
        target: Any = None,
        groups: Groups | None = None,
        interactions: bool = False,
        n_samples: int | None = None,
        batch_size: int | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
        _data: Table | None = None,
    ) -> None:
        check_choice("method", method, METHODS)
        check_count("n_samples", n_samples)
        check_count("batch_size", batch_size)
        check_count("random_state", random_state, least=0)
        if np.ndim(target) and _data is None:
            raise ArgumentError("An Explainer takes one target for all rows. Leave it out and index the result.")
        self._model = Model(model, scale, n_jobs)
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
        self._players = {players.columns: players}
        absent = _settle_absent(absent, background, n_samples)
        self._question = Question(
            self._model, players, background, absent, target, interactions, n_samples, random_state, _data is None
        )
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
        from naze.methods.shapley.tree import TreeEngine

        try:
            if not self._model.is_raw or callable(self._question.target):
                raise UnsupportedModelError("only its raw score is a sum of leaves")
            return TreeEngine(self._question)
        except UnsupportedModelError as error:
            raise UnsupportedModelError(f"Tree SHAP cannot explain this {self._model.name}: {error}.") from error

    def __call__(self, data: Any) -> Attribution:
        """Explain each row of ``data``."""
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
        if np.prod(shape, dtype=float) > MAX_RESULT_CELLS:
            raise DataError(
                f"The result would hold {' × '.join(f'{size:,}' for size in shape)} values, over the limit of "
                f"{MAX_RESULT_CELLS:,}. Explain fewer rows at a time, or use groups= or target=."
            )
        values, prediction, errors = np.empty(shape), np.empty((n, len(outputs))), None
        notes: dict[str, Any] = {} if question.background is None else {"background_rows": len(question.background)}
        players = self._players_named(table)
        cells = players.data(table)
        size = self._batch_size or BATCH_CELLS // max(engine.cells_per_row, values[0].size)
        with Progress(n, "SHAP", self._progress) as progress:
            for rows in batches(n, size):
                answer = engine(table.rows(rows), progress.advance)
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
            target=outputs.target,
            absent=question.absent,
            std_error=np.broadcast_to(0.0, values.shape) if errors is None else outputs.squeezed(errors),
            diagnostics=notes,
            index=given.index,
            axes=("row", "feature", "feature")[: 2 + question.pairs] + ("output",) * (values.ndim - 2 - question.pairs),
        )
        if table.names == given.names or not given.named or isinstance(given, RecordTable):
            return result
        return result[:, players.order_in(given.names)]  # so that the values line up with the user's frame

    def _players_named(self, table: Table) -> Players:
        """The players under the table's own column names, which the model may lack or spell otherwise."""
        players = self._question.players
        if not table.named or table.names == players.columns:
            return players
        named = self._players.get(table.names) or players.renamed(table.names)
        self._players = {table.names: named}
        return named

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


def shap(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    method: str = "auto",
    scale: str = "raw",
    absent: str | None = None,
    target: Any = None,
    groups: Groups | None = None,
    n_samples: int | None = None,
    batch_size: int | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """Share each prediction among the features, as Shapley values.

    Args:
        model: A fitted model or Pipeline.
        data: The rows to explain: an array, a pandas, polars or Arrow frame, a sparse matrix, or one row as
            a Series or dict. Columns are matched by name.
        background: Reference rows, all of which count. A tree model may go without.
        method: The algorithm. ``"auto"`` takes the fastest that computes what the other options ask.
        scale: ``"raw"``, the score before the model's last link.
        absent: ``"marginal"`` (the default with a background): absent features take the background's values.
            ``"tree_path"`` (the default without): both branches are followed, weighted by training cover.
        target: A class label, or an output's index or name; or one for each row. By default the positive class
            of a binary classifier, and otherwise every output.
        groups: Names for sets of columns that each act as one feature.
        n_samples: Use only this many background rows, and report standard errors.
        batch_size: Rows at a time. By default, as many as fit a fixed amount of memory.
        random_state: The seed of any sampling.
        n_jobs: Threads; all cores by default.
        progress: Whether to show a bar. By default, on a terminal or in a notebook once two seconds have passed.

    Returns:
        Values of shape (n, p), or (n, p, k) for several outputs, that sum to the prediction less the base value.
    """
    table = as_table(data)
    return Explainer(
        model,
        background=background,
        method=method,
        scale=scale,
        absent=absent,
        target=target,
        groups=groups,
        n_samples=n_samples,
        batch_size=batch_size,
        random_state=random_state,
        n_jobs=n_jobs,
        progress=progress,
        _data=table,
    )(table)


def shap_interactions(
    model: Any,
    data: Any,
    *,
    background: Any = None,
    method: str = "auto",
    scale: str = "raw",
    absent: str | None = None,
    target: Any = None,
    groups: Groups | None = None,
    n_samples: int | None = None,
    batch_size: int | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Attribution:
    """`shap`, with each value split into a main effect and its pairs. The options are the same.

    Returns:
        Values of shape (n, p, p[, k]). Entry (i, j) is half of the pair's Shapley interaction index, and the
        diagonal holds the rest, so that each row of the matrix sums to that feature's SHAP value.
    """
    table = as_table(data)
    return Explainer(
        model,
        background=background,
        method=method,
        scale=scale,
        absent=absent,
        target=target,
        groups=groups,
        interactions=True,
        n_samples=n_samples,
        batch_size=batch_size,
        random_state=random_state,
        n_jobs=n_jobs,
        progress=progress,
        _data=table,
    )(table)
