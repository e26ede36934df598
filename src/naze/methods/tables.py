"""What the methods for tables share: the model, the rows in its column order, and the result in the user's."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from naze.data.column import Column
from naze.data.containers import as_table
from naze.data.groups import Groups, Players, column_position
from naze.data.index import as_fields
from naze.data.joining import join
from naze.data.table import RecordTable, Table
from naze.data.terms import Term, of_column, terms_of
from naze.masking.mixed_rows import Mixer
from naze.masking.mixing import mixer_for
from naze.models.booster import BoosterAdapter
from naze.models.model import Model
from naze.models.sklearn.adapter import EstimatorAdapter
from naze.models.target import Target
from naze.models.torch.adapter import probabilities
from naze.results.attribution import Attribution
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.validation import listing

MOST_LEVELS = 30


class Rows:
    """Without `against`, the rows are their own background."""

    def __init__(
        self,
        model: Any,
        data: Any,
        scale: str | None = None,
        groups: Groups | None = None,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        target: Any = None,
    ) -> None:
        self.model, self.given, self.target = Model(model, scale, n_jobs, batch_size), as_table(data), target
        self.background = self.table = self.model.align(self.given)
        names = self.table.names if self.table.named else self.model.feature_names or self.table.names
        self.players = Players(names, groups, self.model.adapter.spelling)
        self._columns: dict[int, Column] = {}
        self._designs: dict[tuple[int, bool], tuple[list[Term], Array]] = {}

    def against(self, background: Any, method: str) -> Self:
        if background is None:
            raise ArgumentError(
                f"{method} on a table needs reference rows. Pass background=, such as the training data."
            )
        self.background = self.model.align(background, "background", self.table.names if self.table.named else None)
        if self.background.width != self.table.width:
            raise DataError(
                f"The data has {self.table.width} columns, the background {self.background.width}. They must match."
            )
        return self

    @cached_property
    def own(self) -> Array:
        """The model's own outputs for the rows."""
        return self.model(self.table)

    @cached_property
    def outputs(self) -> Target:
        k = self.model.n_outputs or self.model(self.table.rows(slice(0, 1))).shape[1]
        outputs = self.model.target(k, self.target)
        if outputs.pick is not None and len(outputs.pick) != len(self.table):
            raise ArgumentError(
                f"target has {len(outputs.pick)} entries for {len(self.table)} rows. Give one, or one for each row."
            )
        return outputs

    @cached_property
    def prediction(self) -> Array:
        own = self.own
        return self.outputs.of(own)

    def mixer(self, players: Players | None = None) -> Mixer:
        """Its pool is the background, in the container of the rows."""
        pool = self.background
        if type(pool) is not type(self.table) and not isinstance(self.table, RecordTable):
            pool = join(pool, self.table.rows(slice(0, 1))).rows(slice(0, len(pool)))
        return mixer_for(self.model, players or self.players, pool)

    def whole(self) -> Self:
        """For a method about the model as a whole."""
        if np.ndim(self.target):
            raise ArgumentError("This method takes one target for all rows. Name one class or output.")
        return self

    def positions(self, features: Any) -> list[int]:
        """The columns of one feature, or of a tuple of two."""
        names = features if isinstance(features, tuple) else (features,)
        found = [column_position(self.players.columns, name) for name in names]
        if len(set(found)) != len(found) or len(found) not in (1, 2):
            raise ArgumentError(f"Expected one feature, or a tuple of two different ones; got {features!r}.")
        return found

    def column(self, j: int) -> Column:
        if j not in self._columns:
            self._columns = {j: Column(self.table.column(j))} | dict(list(self._columns.items())[:63])
        return self._columns[j]

    def rows_with(self, columns: list[int], cells: Array) -> Table:
        """Copies of the first row with other values in some columns, in the table's own container."""
        first = self.table.rows(slice(0, 1))
        new = np.tile(first.cells.astype(object), (len(cells), 1))
        new[:, columns] = cells
        return rows_like(first, new)

    def design(
        self, columns: Iterable[int], filled: bool = False, standardised: bool = False
    ) -> tuple[list[Term], Array]:
        """Some columns as numbers, for a small model of naze's own."""
        terms: list[Term] = []
        blocks = [np.zeros((len(self.table), 0))]
        for j in columns:
            if (j, filled or standardised) not in self._designs:
                own = terms_of(self.players.columns[j], self.column(j), MOST_LEVELS, filled or standardised)
                self._designs[j, filled or standardised] = own, of_column(own, self.column(j))
            own, block = self._designs[j, filled or standardised]
            terms, blocks = [*terms, *own], [*blocks, block]
        design = np.hstack(blocks)
        return terms, (design - design.mean(0)) / (design.std(0) + 1e-300) if standardised else design

    def beside(self, values: Any, name: str) -> Array:
        """Something with one entry for each row, such as the labels."""
        found = np.asarray(values.to_numpy() if hasattr(values, "to_numpy") else values)
        found = found[:, 0] if found.shape[1:] == (1,) else found
        if found.ndim == 0 or len(found) != len(self.table):
            raise DataError(f"{name} has {found.size:,} entries for {len(self.table):,} rows. Give one for each row.")
        if pd.isna(found).any():
            raise DataError(
                f"{name} is missing in row {np.argwhere(pd.isna(found))[0, 0]}. Leave out the rows without it."
            )
        return np.array(found.tolist()) if found.dtype == object else found

    def classes_for(self, y: Array) -> Array | None:
        """The model's classes. A function or a network has those of ``y``, in order, if its outputs fit them."""
        if (classes := self.model.adapter.classes) is not None:
            return np.array(classes)
        if y.ndim > 1 or isinstance(self.model.adapter, EstimatorAdapter | BoosterAdapter):
            return None
        k, seen = self.own.shape[1], np.unique(y)
        if k > 1 and y.dtype.kind in "iub" and 0 <= seen[0] <= seen[-1] < k:
            return np.arange(k)
        return seen if len(seen) == max(k, 2) else None

    def class_numbers(self, y: Array, classes: Array) -> Array:
        numbers = pd.Index(classes.tolist(), dtype=object).get_indexer(
            pd.Index((y * 1 if y.dtype == bool and classes.dtype != bool else y).tolist(), dtype=object)
        )
        if (numbers < 0).any():
            raise DataError(
                f"y holds {listing(np.unique(y[numbers < 0]))}, and the model's classes are {listing(classes)}. "
                "Use those."
            )
        return np.asarray(numbers)

    def chances(self, own: Array) -> Array:
        """A classifier's own outputs as one probability for each class."""
        given = self.own if self.model.unit != "probability" else np.zeros((1, 1))
        as_is = (
            given.min() >= 0 and given.max() <= 1 and (given.shape[1] == 1 or np.allclose(given.sum(1), 1, atol=1e-4))
        )
        own = own if as_is else probabilities(own, None)
        return np.concatenate([1 - own, own], -1) if own.shape[-1] == 1 else own

    def misses(self, y: Array) -> Array:
        """How wrong each prediction is: the probability that went to other classes, or the absolute error."""
        if (classes := self.classes_for(y)) is None:
            return np.asarray(np.abs(self.own - y.reshape(len(y), -1)).mean(1))
        return np.asarray(1 - self.chances(self.own)[np.arange(len(y)), self.class_numbers(y, classes)])

    def wrong(self, y: Array) -> Array:
        """The rows put in another class; for a regressor, the tenth with the largest errors."""
        if (classes := self.classes_for(y)) is None:
            return np.asarray((misses := self.misses(y)) > np.quantile(misses, 0.9))
        return np.asarray(self.chances(self.own).argmax(1) != self.class_numbers(y, classes))

    def ordered(self, result: Importance) -> Importance:
        return (
            result[self.players.order_in(self.given.names)]
            if self.given.named and self.given.names != self.table.names
            else result
        )

    def numbers_of(self, row: int, j: int) -> tuple[float, Literal["date", "number"]]:
        column = Column(self.table.row(row)[[j]])
        return float(column.numbers[0]), "date" if column.is_date else "number"

    def attribution(
        self, method: str, values: Array, base: Array, errors: Array | None, absent: str | None, notes: dict[str, Any]
    ) -> Attribution:
        """``values`` and ``base`` have no axis of outputs where each row has one."""
        outputs = self.outputs
        result = Attribution(
            values=values,
            base_values=base,
            prediction=outputs.squeezed(self.prediction),
            data=self.players.data(self.table),
            feature_names=self.players.names,
            output_names=outputs.names,
            scale=self.model.unit,
            method=method,
            target=outputs.label,
            absent=absent,
            std_error=np.broadcast_to(0.0, values.shape) if errors is None else errors,
            diagnostics=notes,
            **as_fields(self.given.index),
            axes=("row", "feature", "output")[: values.ndim],
        )
        return in_users_order(result, self.players, self.table, self.given)


def rows_like(table: Table, cells: Array) -> Table:
    """New rows in the table's own container, and in its dtypes as far as those hold them."""
    first = table.rows(slice(0, 1))
    if first.cells.dtype != object:
        try:
            cells = cells.astype(float)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"The table holds numbers only, and these values are none ({error}).") from error
    return join(first, RecordTable(cells, first.names) if first.named else Table(cells), False).rows(slice(1, None))


def in_users_order(result: Attribution, players: Players, table: Table, given: Table) -> Attribution:
    """So that the values line up with the user's frame."""
    if table.names == given.names or not given.named or isinstance(given, RecordTable):
        return result
    return result[:, players.order_in(given.names)]
