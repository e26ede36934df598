"""The user's model behind one call: a table in, an (n, k) array out, in a named unit."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from naze.data.containers import as_table, wrap
from naze.data.frames import PandasTable
from naze.data.groups import Players
from naze.data.needs import Need, Needs, as_trained, needs_shown
from naze.data.table import SparseTable, Table
from naze.models.adapter import Takes
from naze.models.alignment import aligned
from naze.models.bad_cells import name_bad_cell
from naze.models.function import FunctionAdapter
from naze.models.mlflow.adapter import PyfuncAdapter, without_pyfunc
from naze.models.named_columns import columns_of
from naze.models.outputs import Outputs, checked_outputs
from naze.models.registry import adapter_for
from naze.models.sklearn import pipeline
from naze.models.sklearn.adapter import names_seen
from naze.models.sklearn.dropped import LeftOut, dropped_names
from naze.models.sklearn.trials import Trials
from naze.models.sklearn.wrappers import unwrap
from naze.models.units import LINKED_UNITS, Scale, Unit
from naze.models.whole_numbers import WholeNumbers
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import (
    ArgumentError,
    ModelError,
    ModelFailedError,
    NazeError,
    UnsupportedModelError,
    blaming,
    in_short,
    name_of,
)
from naze.runtime.libraries import lineage
from naze.runtime.threads import parallel, safe_from_fork, thread_count
from naze.runtime.validation import check_choice, choices_of, listing

if TYPE_CHECKING:
    from naze.models.members import Members
    from naze.trees.ensemble import TreeEnsemble

BATCH_ROWS = 1 << 14
"""Rows in one call. The model's own working memory, such as a hidden layer, grows with them."""
_MIXED_ROWS = "naze put these rows together from cells of the data and the background, and the model must take any such"


class Model:
    """A fitted model: the object ``given``, seen as the transformers in ``steps`` and then the ``estimator``.

    A ``scale`` of None is the one that people read: the probability if there is one, and otherwise the prediction.
    """

    def __init__(
        self, model: Any, scale: Scale | None = "raw", n_jobs: int | None = None, batch_size: int | None = None
    ) -> None:
        check_choice("scale", scale, (*choices_of(Scale), None))
        self.given, self.scale = _behind_method(without_pyfunc(model), scale)
        inside = unwrap(self.given)
        self.steps = inside.steps
        self.threads = thread_count(n_jobs)
        self.batch_size = batch_size
        self.adapter = adapter_for(inside.estimator, self.threads)
        if self.adapter.formula is not None:
            self.steps = [*self.steps, self.adapter.formula]
        self.estimator = self.adapter.estimator
        self.name = name_of(self.estimator)
        self.decides_by_highest = self.adapter.decides_by_highest and not inside.own_decision
        self.n_outputs: int | None = None  # known once it has been called
        self.feature_names = names_seen(self.steps[0]) if self.steps else self.adapter.feature_names
        self.n_features = getattr(self.steps[0], "n_features_in_", None) if self.steps else self.adapter.n_features
        self.example: Table | None = None  # rows that show how cells are written, where the model does not tell
        self.whole_numbers: WholeNumbers | None = None  # where it runs code that may tell them from floats
        self.trials: Trials | None = None  # of unknown steps, once the rows that will be mixed are known
        self.quick_steps: Callable[[Table], Table | None] | None = None  # a prepared stand-in, which may decline
        self._stored_per_row = 0  # the most cells that the steps have given a row on average, if they give sparse ones
        self._needs: dict[int, dict[int, Need]] = {}
        self._check_scale()

    def snapshot(self) -> Model | None:
        """A copy that a refit does not reach. None for a function or a network, which may be anything, or huge."""
        if not self.adapter.has_trees and not self.is_linear:
            return None
        try:
            given = deepcopy(self.given, {id(self.estimator): self.adapter.snapshot()})
        except TypeError:  # it holds a lock, a file or a connection
            return None
        return Model(given, self.scale, self.threads, self.batch_size)

    def anew(self, scale: Scale | None) -> Model:
        """The same object on some scale. It takes the same columns, and keeps nothing that trying its steps showed."""
        other = Model(self.given, scale, self.threads, self.batch_size)
        other.example, other.whole_numbers = self.example, self.whole_numbers
        other.do_without_dropped(self.input_names.__contains__)
        return other

    # What it gives

    def _check_scale(self) -> None:
        adapter = self.adapter
        if self.scale == "probability" and adapter.unit != "probability":
            raise ArgumentError(
                f"{self.name} gives no probabilities that naze knows of. Use scale='raw' to explain its outputs as "
                f"they are, or {adapter.how_to_get_probabilities}."
            )
        if self.scale == "prediction" and adapter.task == "classification":
            remedy = "probability" if adapter.unit == "probability" else "raw"
            raise ArgumentError(f"{self.name} predicts labels, which are no quantity. Use scale={remedy!r}.")

    @property
    def is_raw(self) -> bool:
        """Whether the output explained is the one before any link."""
        adapter = self.adapter
        if self.scale == "raw" or adapter.unit == adapter.raw_unit:
            return True
        return self.scale is None and adapter.unit not in ("probability", "prediction")

    @property
    def unit(self) -> Unit:
        if self.is_raw and self.adapter.raw_unit == "logit" and len(self.adapter.classes or ()) == 2:
            return "log-odds"  # the difference of two logits
        if self.is_raw and self.adapter.is_mean_of_logs:
            return "log"
        return self.adapter.raw_unit if self.is_raw else self.adapter.unit

    def link(self) -> Unit:
        """The unit whose link leads from the raw score to the output explained."""
        if self.is_raw:
            return "score"
        if self.adapter.raw_unit not in LINKED_UNITS:
            raise UnsupportedModelError("naze does not know the link from its score to its prediction")
        return self.adapter.raw_unit

    def outputs(self, k: int) -> Outputs:
        """What its ``k`` own outputs are."""
        self._check_scale()  # a network shows what it gives only once it is called
        adapter = self.adapter
        classes = tuple(adapter.classes) if adapter.classes is not None and len(adapter.classes) == max(k, 2) else None
        labels = adapter.choice_labels(len(classes) if classes else k)
        return Outputs(tuple(adapter.output_names(k)), self.unit, classes, labels)

    # What it takes

    @property
    def takes(self) -> Takes | None:
        reads_text = self.steps and hasattr(self.steps[0], "build_analyzer")
        return "text" if reads_text else self.adapter.takes

    @property
    def input_names(self) -> list[str]:
        """Its columns, by the names that it stores or else by position."""
        return list(self.feature_names or (f"x{j}" for j in range(self.n_features or 1)))

    def do_without_dropped(self, is_present: Callable[[str], bool]) -> None:
        """From now on, do not ask for the absent columns that the Pipeline drops anyway."""
        absent = {name for name in dropped_names(self.steps) if not is_present(name)}
        names = self.feature_names or []
        if absent.isdisjoint(names):
            return
        self.feature_names = [name for name in names if name not in absent]
        self.n_features = len(self.feature_names)
        self.steps = [LeftOut(self.feature_names, names), *self.steps]
        self._needs = {}

    def align(self, data: Any, role: str = "data", names: Sequence[str] | None = None) -> Table:
        """The model's columns of ``data``, in the model's order. ``names`` serve a model that stores none."""
        return aligned(self, as_table(data, role), role, names)

    def needs(self, width: int) -> Needs:
        """What the model needs in each of ``width`` input columns, as far as it or the ``example`` tells."""
        if width not in self._needs:
            found = pipeline.needs(self.steps, self.adapter, width)
            if isinstance(self.example, PandasTable):
                for j, shown in needs_shown(self.example.native).items():
                    own = found.get(j, shown)
                    fuller = shown if own.kind == "anything" else own
                    found[j] = replace(fuller, dtype=shown.dtype, is_coded=own.is_coded)
            self._needs[width] = found
        return self._needs[width]

    def note_whole_numbers(self, example: Table, whole: Collection[str]) -> None:
        """From now on, write numbers as ``example`` does, whose columns ``whole`` were integers."""
        self.whole_numbers = None
        has_own_step = pipeline.has_unknown_step(self.steps) or pipeline.members_have_unknown_step(self.estimator)
        if example.named and (has_own_step or isinstance(self.adapter, FunctionAdapter | PyfuncAdapter)):
            self.whole_numbers = WholeNumbers(example, whole, copy(self)._on_frame)

    def _on_frame(self, frame: Any) -> Array:
        return self(wrap(frame))

    def _as_written(self, table: Table) -> Table:
        if self.whole_numbers is None or (frame := self.whole_numbers.restored(table.native)) is table.native:
            return table
        restored = PandasTable(frame, table.names)
        restored.is_mixed = table.is_mixed
        return restored

    # Calling it

    def __call__(self, table: Table) -> Array:
        parts = batches(len(table), self.batch_rows(table))
        return np.concatenate([self._predict(table.rows(part)) for part in parts])

    def _predict(self, table: Table) -> Array:
        transformed = self.transform(table)
        try:
            return self.estimate(transformed)
        except ModelFailedError as error:
            name_bad_cell(table, self.needs, error)
            raise

    def batch_rows(self, table: Table, dense: bool = False) -> int:
        """How many rows like those of ``table`` go into one call; ``dense`` if naze will spell out their zeros."""
        width = max(table.width, self.adapter.n_features or 1)
        if isinstance(table, SparseTable):
            width //= 8
        elif self._stored_per_row and not dense:
            width = min(width, max(table.width, 4 * self._stored_per_row))
        return self.batch_size or min(BATCH_ROWS, max(BATCH_CELLS // max(width, 1), 1))

    def transform(self, table: Table) -> Table:
        """What the estimator receives."""
        if not self.steps:
            return self._as_written(table)
        if self.quick_steps is not None and (quick := self.quick_steps(table)) is not None:
            return quick
        n_done, rows = (0, self.rows_for(table)) if self.trials is None else self.trials.start(table)
        try:
            for step in self.steps[n_done:]:
                rows = self.call(step, partial(step.transform, rows), table.is_mixed, len(table))
        except ModelFailedError as error:
            name_bad_cell(table, self.needs, error)
            raise
        transformed = wrap(rows)
        transformed.is_mixed = table.is_mixed
        if isinstance(transformed, SparseTable):
            self._stored_per_row = max(self._stored_per_row, transformed.native.nnz // max(len(table), 1) + 1)
        return transformed

    def rows_for(self, table: Table) -> Any:
        """The table as the user's object takes it, for code that may write to it."""
        if not self.steps or self.steps[0] is self.adapter.formula:
            return self.adapter.rows_for(self._as_written(table))
        if lineage(table.native, "pyarrow"):  # scikit-learn's transformers cannot hand an Arrow table on
            table = PandasTable(as_trained(table.to_pandas(), self.needs(table.width)), table.names)
        return self._as_written(table).expendable()

    def estimate(self, transformed: Table) -> Array:
        """The estimator's own outputs, (n, k), for rows that have been through `transform`."""
        n = len(transformed)
        if self.threads > 1 and n > 1000 and self.adapter.wants_threads:
            parts = [transformed.rows(part) for part in batches(n, n // self.threads + 1)]
            with warnings.catch_warnings():  # a forest resets the filters for each tree, and threads would lose them
                return np.concatenate(list(parallel(self._estimate, parts, self.threads)))
        return self._estimate(transformed)

    def _estimate(self, transformed: Table) -> Array:
        predict = self.adapter.raw if self.is_raw else self.adapter.response
        answer = self.call(self.estimator, partial(predict, transformed), transformed.is_mixed, len(transformed))
        outputs = self.as_outputs(answer, len(transformed), self.n_outputs)
        self.n_outputs = outputs.shape[1]
        return outputs

    def as_outputs(self, answer: Any, n: int, k: int | None = None) -> Array:
        """What it returned for ``n`` rows, as (n, k). A frame names them, and keeps the order of the first one."""
        outputs, adapter = checked_outputs(answer, n, self.name, k), self.adapter
        names = columns_of(answer)
        if len(names) < 2 or len(set(names)) < len(names) or adapter.classes is not None or not adapter.is_unknown_code:
            return outputs
        if not adapter.returned_names and names == tuple(map(str, range(len(names)))):
            return outputs
        first = adapter.returned_names = adapter.returned_names or names
        if set(names) != set(first):
            raise ModelError(
                f"{self.name} returned the columns {listing(first)}, and then {listing(names)}. It must return the "
                "same ones for any input."
            )
        return outputs if names == first else outputs[:, [names.index(name) for name in first]]

    def call[Answer](
        self, part: Any, function: Callable[[], Answer], on_mixed_rows: bool = False, n_rows: int = 0
    ) -> Answer:
        """Run a ``function`` that calls a ``part`` of the user's model: on so many rows, or else on a few."""
        with blaming(part, _MIXED_ROWS) if on_mixed_rows else blaming(part), self.adapter.sized_for(n_rows):
            return safe_from_fork(function) if self.adapter.uses_openmp else function()

    def decisions(self, table: Table) -> Array | None:
        """The label that the user's own ``predict`` gives each row; None for a model that gives none."""
        found = []
        for part in batches(len(table), self.batch_rows(table)):
            rows = table.rows(part)
            decide = partial(self.adapter.decide, self.given, self.rows_for(rows))
            labels = self.call(self.given, decide, n_rows=len(rows))
            if labels is None:
                return None
            found.append(np.asarray(labels).reshape(len(rows), -1))
        labels = np.concatenate(found)
        return labels[:, 0] if labels.shape[1] == 1 else labels

    def own_decisions(self, table: Table, outputs: Outputs) -> Array | None:
        """What its own ``predict`` says of each row, where that need not be the likeliest of ``outputs``."""
        is_clusterer = self.adapter.task == "clustering"
        if self.decides_by_highest or (outputs.classes is None and not is_clusterer):
            return None
        labels = self.decisions(table)
        if labels is None or labels.ndim > 1:
            return None
        return np.array(outputs.names, object)[labels] if is_clusterer else labels

    # What is inside it

    @cached_property
    def members(self) -> Members | None:
        """The models inside the estimator, if it is a wrapper that naze can open."""
        from naze.models.members import open_wrapper

        return open_wrapper(self)

    def trees(self, for_shap: bool = False) -> TreeEnsemble:
        try:
            return self.adapter.trees_for_shap() if for_shap else self.adapter.trees()
        except NazeError:
            raise
        except Exception as error:  # a subclass, or a release of the library, that stores them in another way
            raise UnsupportedModelError(f"naze cannot read its trees ({in_short(error)})") from error

    def weights(self) -> Array:
        """(the estimator's input columns, its outputs)."""
        weights = self.adapter.weights()
        if weights is None:
            raise UnsupportedModelError("it is not a linear model")
        if len(weights) != (self.adapter.n_features or len(weights)):
            raise UnsupportedModelError("it has not one coefficient for each of its columns")
        return np.asarray(weights, float).reshape(len(weights), -1)

    @property
    def is_linear(self) -> bool:
        return self.adapter.weights() is not None

    def owners(self, players: Players, width: int | None, columns: Array) -> Array:
        """The one player behind each of some columns that the estimator receives, ``width`` in all."""
        if not self.steps:
            return np.asarray(players.of_column[columns])
        inputs = [frozenset([j]) for j in players.of_column.tolist()]
        traced = pipeline.sources(self.steps, inputs, width)
        if self.trials is not None and any(len(traced[j]) > 1 for j in columns):
            traced = pipeline.sources(self.steps, inputs, width, self.trials.rules)
            self.trials.has_traced_columns |= all(len(traced[j]) <= 1 for j in columns)
        sources = [traced[j] for j in columns]
        if mixed := next((each for each in sources if len(each) > 1), None):
            raise UnsupportedModelError(
                f"a step of its Pipeline may mix {listing(players.names[j] for j in sorted(mixed))} into one column "
                "(making them one of the groups would keep it exact)"
            )
        return np.array([min(each) for each in sources], np.int64)


def _behind_method(model: Any, scale: Scale | None) -> tuple[Any, Scale | None]:
    """``pipe.predict_proba`` stands for the Pipeline on that scale, which keeps its column names and classes."""
    owner, name = getattr(model, "__self__", None), getattr(model, "__name__", "")
    if owner is None or name not in ("predict", "predict_proba"):
        return model, scale
    adapter = adapter_for(unwrap(owner).estimator, 1)
    if name == "predict" and adapter.predict_gives_labels:
        raise ModelError(
            f"{type(owner).__name__}.predict returns labels only, which are no quantity. Pass the model itself."
        )
    if adapter.method != name:  # naze would call the owner in another way
        return model, scale
    if scale in ("raw", None) and adapter.unit in ("probability", "prediction"):
        return owner, "probability" if adapter.unit == "probability" else "prediction"
    return owner, scale
