"""A model of (rows, steps, features), seen as one of a table that has a column for each step of each feature."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from naze.data.table import Items, Table
from naze.models.adapter import Adapter
from naze.results.sequences import cell_names
from naze.runtime.arrays import Array
from naze.runtime.batching import batches

if TYPE_CHECKING:
    from naze.models.model import Model

STEPS_PER_CALL = 1 << 17
"""A recurrent model keeps a hidden state for each."""


@dataclass(frozen=True, eq=False)
class Flattened:
    """``shape`` is (steps, features), and ``restore`` makes the user's kind of array from NumPy's."""

    inner: "Model"
    shape: tuple[int, int]
    restore: Callable[[Array], Any]

    @property
    def __name__(self) -> str:
        return self.inner.name

    def unflattened(self, rows: Any) -> Any:
        return self.restore(np.asarray(rows).reshape(-1, *self.shape))


class FlattenedAdapter(Adapter):
    """The inner model has been called, so it knows what it gives."""

    estimator: Flattened
    wants_names = False

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return isinstance(estimator, Flattened)

    def __init__(self, estimator: Flattened, threads: int) -> None:
        super().__init__(estimator, threads)
        self._inner = estimator.inner
        self.unit, self.raw_unit = self._inner.adapter.unit, self._inner.adapter.raw_unit
        self._raw_model, self._linked_model = copy(self._inner), copy(self._inner)
        self._raw_model.scale, self._linked_model.scale = "raw", "prediction"
        self._raw_model.n_outputs = self._linked_model.n_outputs = None
        self.classes, self.task = self._inner.adapter.classes, self._inner.adapter.task

    @cached_property
    def feature_names(self) -> list[str]:
        return cell_names(*self.estimator.shape)

    def output_names(self, k: int) -> list[str]:
        return self._inner.adapter.output_names(k)

    def choice_labels(self, n: int) -> tuple[Any, ...] | None:
        return self._inner.adapter.choice_labels(n)

    @property
    def is_unknown_code(self) -> bool:
        return self._inner.adapter.is_unknown_code

    @property
    def tolerance(self) -> float:
        return self._inner.adapter.tolerance

    def predict(self, rows: Any) -> Any:
        from naze.models import witness

        return witness.ask(self._inner, self.estimator.unflattened(rows), len(rows))

    def predict_raw(self, rows: Any) -> Any:
        return self._raw_model(Items(self.estimator.unflattened(rows)))

    def raw(self, table: Table) -> Any:
        return self._in_parts(self._raw_model, table)

    def response(self, table: Table) -> Any:
        return self._in_parts(self._linked_model, table)

    def _in_parts(self, model: "Model", table: Table) -> Array:
        cells = np.asarray(table.expendable())
        parts = batches(len(cells), STEPS_PER_CALL // self.estimator.shape[0])
        return np.concatenate([model(Items(self.estimator.unflattened(cells[part]))) for part in parts])

    def decide(self, model: Any, rows: Any) -> Any:
        return self._inner.decisions(Items(self.estimator.unflattened(rows)))

    @property
    def decides_by_highest(self) -> bool:
        return self._inner.decides_by_highest
