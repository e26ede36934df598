"""A few rows for a prepared explainer, without settling anew what an earlier call of the same form has settled."""

from typing import Any

import numpy as np

from naze.data.index import as_fields
from naze.data.table import Table
from naze.methods.shap.engine import Engine
from naze.problem import Problem
from naze.results.attribution import Attribution

MOST_ROWS = 16
_OF_THE_ROWS = ("values", "std_error", "base_values", "prediction", "data", "diagnostics", "index", "index_names")


type Form = tuple[type, tuple[str, ...] | int]
"""A container, and its columns or their number."""


def form_of(table: Table) -> Form:
    return type(table), table.names if table.named else table.width


class Route:
    """From rows of one form to their attribution, as it went for ``problem`` and its exact ``result``."""

    def __init__(self, problem: Problem, engine: Engine, result: Attribution) -> None:
        rows = problem.rows
        self._engine, self._model, self._players = engine, problem.model, rows.players
        self._names = rows.table.names if rows.table.named else None
        self._is_aligned = rows.table is rows.given
        is_in_order = result.feature_names == rows.players.names
        self._order = None if is_in_order else rows.players.order_in(rows.given.names)
        self._notes = {name: note for name, note in result.diagnostics.items() if not isinstance(note, np.ndarray)}
        self._fields: dict[str, Any] = {name: each for name, each in vars(result).items() if name not in _OF_THE_ROWS}
        self._fields["feature_names"] = rows.players.names
        self._base = engine.target.squeezed(engine.base[None])

    def __call__(self, given: Table) -> Attribution:
        table = given if self._is_aligned else self._model.align(given, "data", self._names)
        answer = self._engine(table, _unwatched, None, False)
        squeezed = self._engine.target.squeezed
        values = squeezed(answer.values)
        result = Attribution(
            values=values,
            std_error=np.zeros(values.shape) if answer.std_error is None else squeezed(answer.std_error),
            base_values=self._base.repeat(len(values), 0),
            prediction=squeezed(answer.prediction),
            data=self._players.data(table),
            diagnostics=self._notes | answer.diagnostics,
            **self._fields,
            **as_fields(given.index),
        )
        return result if self._order is None else result[:, self._order]


def _unwatched(_: float) -> None:
    """Too few rows for a progress bar."""
