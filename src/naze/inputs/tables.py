"""Rows of a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from naze.data.column import Column
from naze.data.containers import as_table
from naze.data.frames import RecordTable
from naze.data.groups import Groups, Players, column_position
from naze.data.joining import rows_like
from naze.data.table import Table
from naze.data.terms import Term, of_column, terms_of
from naze.inputs.base import NUDGE, Inputs
from naze.inputs.tensors import Tensors
from naze.models.model import Model
from naze.results.attribution import Attribution
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.libraries import is_tensor

if TYPE_CHECKING:
    from naze.models.torch.adapter import TorchAdapter
    from naze.nets.batches import Batch

MOST_LEVELS = 30
KEPT_COLUMNS = 64


class TableInputs(Inputs):
    """The table that the user gave, and the model's view of it.

    Attributes:
        given: As the user gave it, with any other columns.
        table: The model's columns, in the model's order.
    """

    noun = "a table"

    def __init__(self, model: Model, data: Any, groups: Groups | None = None) -> None:
        self._model, self._groups = model, groups
        self._set_rows(data, None)
        self._names = self.table.names if self.table.named else model.feature_names

    @cached_property
    def players(self) -> Players:
        """The model's columns, or groups of them."""
        return Players(self._names or self.table.names, self._groups, self._model.adapter.spelling)

    @property
    def has_names(self) -> bool:
        return self._names is not None

    def _set_rows(self, data: Any, names: Sequence[str] | None) -> None:
        self.given = as_table(data)
        self.table = self._model.align(self.given, "data", names)
        self.index = self.given.index
        self._columns: dict[int, Column] = {}
        self._designs: dict[tuple[int, bool], tuple[list[Term], Array]] = {}

    def with_rows(self, data: Any) -> Self:
        """Other rows of the same columns, which keep their own spelling of the names."""
        columns = self.players.columns
        other = copy(self)
        other._set_rows(data, self._names)
        if other.table.width != len(columns):
            raise DataError(f"Expected {len(columns)} columns, as in the background; got {other.table.width}.")
        if other.table.named and other.table.names != columns:
            other.players = self.players.renamed(other.table.names)
        return other

    def align(self, other: Table, role: str) -> Table:
        """The same columns of further rows, such as a background."""
        aligned = self._model.align(other, role, self.table.names if self.table.named else None)
        if aligned.width != self.table.width:
            raise DataError(f"The data has {self.table.width} columns, the {role} {aligned.width}. They must match.")
        if aligned.named:
            self._names = self._names or aligned.names
        return aligned

    @property
    def data(self) -> Any:
        return self.given.native

    def __len__(self) -> int:
        return len(self.table)

    def take(self, positions: Array) -> Any:
        return self.given.rows(positions).native

    def nudged(self, rng: np.random.Generator, background: Table | None) -> Any:
        """Only columns of fractions move, and none below the least that it is known to hold.

        A value that fills most of its column, such as 0 for "none", is exact and stays.
        """
        table, reference = self.given, background or self.table
        cells = table.cells.astype(object)
        any_moved = False
        for j in range(table.width):
            own = self.table.names.index(table.names[j]) if table.names[j] in self.table.names else None
            if own is None and table.named:
                continue  # the model does not take it
            column, known = Column(table.column(j)), Column(reference.column(j if own is None else own))
            if column.is_ordered and not column.is_date and known.is_ordered and np.nanmax(known.numbers % 1):
                spreads = _spread_around(column.numbers, known.numbers)
                spreads[np.isin(column.numbers, known.numbers[known.heavy_rows(0.5)])] = 0
                moved = column.numbers + NUDGE * spreads * rng.normal(size=len(table))
                cells[:, j] = moved.clip(np.fmin(np.nanmin(known.numbers), column.numbers), None)
                any_moved |= bool(spreads.any())
        return rows_like(table, cells).native if any_moved else None

    # Columns

    def positions(self, features: Any) -> list[int]:
        """The columns of one feature, or of a tuple of two."""
        names = features if isinstance(features, tuple) else (features,)
        found = [column_position(self.players.columns, name) for name in names]
        if len(set(found)) != len(found) or len(found) not in (1, 2):
            raise ArgumentError(f"Expected one feature, or a tuple of two different ones; got {features!r}.")
        return found

    def column(self, j: int) -> Column:
        if j not in self._columns:
            if len(self._columns) == KEPT_COLUMNS:
                del self._columns[next(iter(self._columns))]
            self._columns[j] = Column(self.table.column(j))
        return self._columns[j]

    def rows_with(self, columns: list[int], cells: Array) -> Table:
        """Copies of the first row with other values in some columns, in the table's own container."""
        new = np.tile(self.table.row(0).astype(object), (len(cells), 1))
        new[:, columns] = cells
        return rows_like(self.table, new)

    def design(self, columns: Iterable[int], filled: bool = False) -> tuple[list[Term], Array]:
        """Some columns as numbers, for a small model of naze's own. If ``filled``, none is missing."""
        terms: list[Term] = []
        blocks = [np.zeros((len(self), 0))]
        for j in columns:
            if (j, filled) not in self._designs:
                own = terms_of(self.players.columns[j], self.column(j), MOST_LEVELS, filled)
                self._designs[j, filled] = own, of_column(own, self.column(j))
            own, block = self._designs[j, filled]
            terms += own
            blocks.append(block)
        return terms, np.hstack(blocks)

    def standardised(self, columns: Iterable[int]) -> Array:
        design = self.design(columns, filled=True)[1]
        return np.asarray((design - design.mean(0)) / (design.std(0) + 1e-300))

    # Networks

    def numbers(self, table: Table) -> Any:
        """Rows for a network: a tensor as it is, and otherwise an array."""
        if is_tensor(table.native):
            return table.native
        return table.numbers() if table.cells.dtype == object else table.cells

    def refuse_helpers(self, preprocess: Any, tokenizer: Any, for_network: bool) -> None:
        holds_token_ids = for_network and is_tensor(self.data)
        super().refuse_helpers(preprocess, None if holds_token_ids else tokenizer, for_network)

    def batches(self, adapter: TorchAdapter) -> Iterator[Batch]:
        return Tensors(self.numbers(self.table)).batches(adapter)

    def ask(self, adapter: TorchAdapter) -> Any:
        first = self.given.rows(slice(0, 1)).native
        if not is_tensor(first):
            first = np.asarray(first, self.numbers(self.table.rows(slice(0, 1))).dtype)
        return Tensors(first).ask(adapter)

    # Results

    def attribution(self, fields: dict[str, Any]) -> Attribution:
        has_outputs = np.ndim(fields["prediction"]) == 2
        feature_axes = ("feature",) * (fields["values"].ndim - 1 - has_outputs)
        axes = ("row", *feature_axes, *(("output",) if has_outputs else ()))
        result = Attribution(**fields, feature_names=self.players.names, axes=axes)
        return result if self._is_in_users_order else result[:, self.players.order_in(self.given.names)]

    def in_users_order(self, result: Importance) -> Importance:
        return result if self._is_in_users_order else result[self.players.order_in(self.given.names)]

    @property
    def _is_in_users_order(self) -> bool:
        """Values must line up with the columns of the user's frame. A dict has no order to keep."""
        return self.table.names == self.given.names or not self.given.named or isinstance(self.given, RecordTable)


def _spread_around(numbers: Array, known: Array) -> Array:
    """For each number, twice the range of the fifth of ``known`` that is nearest in rank, up to their deviation.

    For a normal column that is about the standard deviation. In a skewed one, a few large values set the deviation, and
    a hundredth of it would carry a common value far.
    """
    ordered = np.sort(known[np.isfinite(known)])
    ranks = (np.searchsorted(ordered, numbers) + np.searchsorted(ordered, numbers, "right")) / (2 * len(ordered))
    low, high = np.quantile(ordered, np.clip([ranks - 0.1, ranks + 0.1], 0, 1))
    return np.asarray(np.minimum(2 * (high - low), ordered.std()))
