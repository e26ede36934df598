"""What the methods for tables share: the model, the rows in its column order, and the result in the user's."""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from naze.core.arrays import Array
from naze.core.column import Column
from naze.core.errors import ArgumentError, DataError
from naze.core.model import Model
from naze.core.outputs import Outputs
from naze.core.players import Groups, Players
from naze.core.table import RecordTable, Table, as_table
from naze.masking.mixer import Mixer
from naze.methods.mixing import mixer_for
from naze.results.attribution import Attribution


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
    def outputs(self) -> Outputs:
        k = vars(self).get("own", self.model(self.table.rows(slice(0, 1)))).shape[1]
        outputs = self.model.outputs(k, self.target)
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
        from naze.core.joining import join

        pool = self.background
        if type(pool) is not type(self.table) and not isinstance(self.table, RecordTable):
            pool = join(pool, self.table.rows(slice(0, 1))).rows(slice(0, len(pool)))
        return mixer_for(self.model, players or self.players, pool)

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
            target=outputs.target,
            absent=absent,
            std_error=np.broadcast_to(0.0, values.shape) if errors is None else errors,
            diagnostics=notes,
            index=self.given.index,
            axes=("row", "feature", "output")[: values.ndim],
        )
        return in_users_order(result, self.players, self.table, self.given)


def in_users_order(result: Attribution, players: Players, table: Table, given: Table) -> Attribution:
    """So that the values line up with the user's frame."""
    if table.names == given.names or not given.named or isinstance(given, RecordTable):
        return result
    return result[:, players.order_in(given.names)]
