"""A model whose raw score starts from a number that each row brings, such as the log of its exposure."""

from functools import partial
from typing import Any

import numpy as np

from naze.data.table import Table
from naze.models.booster import BoosterAdapter
from naze.models.model import Model
from naze.models.outputs import checked_outputs
from naze.models.units import LINKED_UNITS, as_own_outputs
from naze.models.witness import WITNESSED_ROWS, agree
from naze.runtime.arrays import Array
from naze.runtime.batching import evenly_spaced
from naze.runtime.errors import ArgumentError, DataError, UnsupportedModelError, WitnessError


class Offsets:
    """The offsets of a table's rows, confirmed by the library's own call on some of them.

    Attributes:
        given: (rows, raw outputs), as the user gave them.
        shifts: What they add to the raw scores of a call without them. XGBoost drops its intercept for an offset.
        raw: The model on the raw scale.
    """

    def __init__(self, model: Model, table: Table, given: Array) -> None:
        adapter = model.adapter
        if adapter.classes is not None and not model.decides_by_highest:
            raise UnsupportedModelError(
                f"{model.name} decides by a rule of its own, which naze cannot apply with an offset. Pass the booster "
                "without its threshold."
            )
        self.model, self.raw, self._adapter = model, _on_raw_scale(model), adapter
        picked = evenly_spaced(len(table), WITNESSED_ROWS)
        rows = table.rows(picked)
        scores = self.raw(rows)
        self.given = _for_each_output(given, len(table), scores.shape[1])
        dropped = scores - self._own_call(rows, np.zeros(scores.shape))
        self.shifts = self.given - dropped.mean(0)
        theirs = self._own_call(rows, self.given[picked])
        if not agree(scores + self.shifts[picked], theirs, adapter.tolerance):
            raise WitnessError(
                f"Called with this offset, {model.name} does not simply add it to its raw score, so naze will not "
                "explain that. Pass a function that reads the offset from a column of its rows."
            )
        own = model(rows)
        self._width = own.shape[1]
        is_known = model.is_raw or adapter.raw_unit in LINKED_UNITS
        if not is_known or not agree(self.outputs(scores), own, adapter.tolerance):
            raise ArgumentError(
                f"naze does not know how this {model.name} turns a raw score into its {model.unit}, so it cannot "
                "put an offset in between. Use scale='raw'."
            )

    def _own_call(self, rows: Table, offset: Array) -> Array:
        model = self.model
        native = self._adapter.rows_for(model.transform(rows))
        offset = offset[:, 0] if offset.shape[1] == 1 else offset
        answer = model.call(model.estimator, partial(self._adapter.raw_with_offset, native, offset))
        return checked_outputs(answer, len(rows), model.name)

    def outputs(self, scores: Array) -> Array:
        """Raw scores, (..., k), as the model's own outputs on the scale that is explained."""
        return scores if self.model.is_raw else as_own_outputs(self._adapter.raw_unit, scores, self._width)


def confirm_container(model: Model, container: Any, table: Table, offsets: Offsets | None) -> None:
    """Compare the rows and offsets that were taken out of a library's container with its call on the container."""
    adapter = model.adapter
    if model.steps or not isinstance(adapter, BoosterAdapter):
        return
    picked = evenly_spaced(len(table), WITNESSED_ROWS)
    answer = model.call(model.estimator, partial(adapter.raw_of_container, container, picked))
    if answer is None:
        return
    ours = _on_raw_scale(model)(table.rows(picked)) + (0 if offsets is None else offsets.shifts[picked])
    if not agree(ours, checked_outputs(answer, len(picked), model.name), adapter.tolerance):
        raise WitnessError(
            f"{model.name} predicts otherwise for this {type(container).__name__} than for the rows that naze finds "
            "in it. Pass the frame or array that it was made from."
        )


def _on_raw_scale(model: Model) -> Model:
    return model if model.scale == "raw" else model.anew("raw")


def _for_each_output(given: Array, n: int, k: int) -> Array:
    if given.ndim and given.shape[1] != k:
        raise DataError(f"The model has {k} raw outputs, so the offset must have shape ({n}, {k}); got {given.shape}.")
    return np.broadcast_to(given, (n, k))
