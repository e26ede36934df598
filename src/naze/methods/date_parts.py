"""The model on rows whose date is moved to another hour, weekday or month."""

from typing import Any

import numpy as np

from naze.data.dates import Dates, Part
from naze.masking.mixed_rows import TableMixer
from naze.problem import Problem
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ArgumentError


class DateMover:
    """``codes`` are each row's own position among the part's values, and -1 where it has no date."""

    def __init__(self, problem: Problem, feature: Any, part: Part) -> None:
        rows = problem.rows
        columns = [] if feature is None or isinstance(feature, list) else rows.positions(feature)
        if len(columns) != 1:
            raise ArgumentError("part applies to one column of dates. Name that column alone.")
        if problem.offsets is not None:
            raise ArgumentError("part takes no offset. Leave out part=, and give the dates to try as grid=.")
        self.problem = problem
        self.part = part
        self.j = columns[0]
        self.name = rows.players.columns[self.j]
        self.dates = Dates(rows.column(self.j), self.name)
        self.codes = self.dates.codes(part)
        self.batch_rows = problem.model.batch_rows(rows.table)
        problem.confirm()

    def outputs(self, rows: Array, codes: Array) -> Array:
        """(rows, the target's columns), with the part of each row's date set to its entry of ``codes``."""
        return np.concatenate([self._outputs(rows[some], codes[some]) for some in batches(len(rows), self.batch_rows)])

    def _outputs(self, rows: Array, codes: Array) -> Array:
        inputs = self.problem.rows
        distinct, places = np.unique(rows, return_inverse=True)
        donors = inputs.rows_with([self.j], self.dates.moved(rows, self.part, codes)[:, None])
        mixer = TableMixer(self.problem.model, inputs.players, inputs.table.rows(distinct)).with_rows(
            donors, lead=False
        )
        masks = np.broadcast_to(np.arange(inputs.table.width) == self.j, (len(rows), inputs.table.width))
        return np.asarray(self.problem.target.of(mixer.mix(masks, len(distinct) + np.arange(len(rows)), places)))
