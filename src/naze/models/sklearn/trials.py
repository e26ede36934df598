"""A Pipeline's steps that naze does not know, tried on the rows that are to be mixed."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from naze.data import palette
from naze.data.containers import wrap
from naze.data.frames import RecordTable
from naze.data.joining import join, same_types
from naze.data.table import SparseTable, Table
from naze.models.sklearn import pipeline
from naze.models.sklearn.probing import MIXED_CELLS, Pool, Tried, apply
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import DataError, name_of

if TYPE_CHECKING:
    from naze.models.model import Model

MOST_COLUMNS = 1000
"""A step with more inputs or outputs is not tried."""
KEPT_ROWS = 256
KEPT_BACKGROUND_ROWS = 8192
JOINED_ROWS = 10_000
ENOUGH_ROWS = 50
"""Without a background, fewer rows may not show what the step did in training."""


class Trials:
    """``data`` and ``background`` are in the model's columns. With no data, or too little, cells are made up."""

    _fewest_columns = 2  # what a step makes of one column belongs to that column

    def __init__(self, model: Model, data: Table | None, background: Table | None = None) -> None:
        self._model, self._has_background = model, background is not None
        tables = [background, data] if data is not background else [data]
        self._tables = [table for table in tables if table is not None]
        self._data, self._background = data, background
        self._of_members: dict[int, tuple[Trials, Callable[[Table], Table]]] = {}
        self._outputs: list[tuple[Table, int, Table]] = []
        self.has_traced_columns = False  # set once the columns behind the estimator's are taken from the rules
        self._is_scarce = background is None and (data is None or len(data) < ENOUGH_ROWS)

    @cached_property
    def rules(self) -> list[Tried]:
        """One for each unknown step; none if they cannot be tried, as when one refuses recombined rows."""
        if not pipeline.has_unknown_step(self._model.steps):
            return []
        try:
            with quietly():
                return self._try()
        except Exception:  # the user's own code, on rows that it need not take
            return []

    def pass_on(self, member: Model, received: Callable[[Table], Table]) -> None:
        """To a model inside the estimator, which gets what ``received`` makes of the rows."""
        data, background = (None if rows is None else received(rows) for rows in (self._data, self._background))
        member.trials = Trials(member, data, background)
        self._of_members[id(member)] = member.trials, received

    @property
    def are_relied_on(self) -> bool:
        return bool(vars(self).get("rules")) or any(trials.are_relied_on for trials, _ in self._of_members.values())

    @property
    def trusted_steps(self) -> list[str]:
        """The names of the steps that are taken to keep columns apart because their trial showed nothing else."""
        own = [name_of(rule.step) for rule in self.rules] if self.has_traced_columns else []
        return own + [name for trials, _ in self._of_members.values() for name in trials.trusted_steps]

    @property
    def found_rare_rule(self) -> bool:
        """Whether a step mixes columns, but so seldom that a sample of mixed rows may never show it."""
        if any(trials.found_rare_rule for trials, _ in self._of_members.values()):
            return True
        try:
            with quietly():
                return any(rule.mixes_rarely for rule in self.rules)
        except Exception:  # the user's own code; to assume a rule costs only time
            return True

    def hold_for(self, table: Table) -> bool:
        """Whether what has been found so far is true of further rows too."""
        if not all(trials.hold_for(received(table)) for trials, received in self._of_members.values()):
            return False
        if not vars(self).get("rules"):
            return True  # nothing has been relied on
        try:
            with np.errstate(all="ignore"):
                return not any(surprised.any() for _, surprised in self._surprises(self.rules, table))
        except Exception:
            return False

    def _try(self) -> list[Tried]:
        """Tables that fit one batch are tried along with the palette, which saves calls."""
        parts = [self._palette, *(table if self._fits(table) else _some_rows(table) for table in self._tables)]
        rules = []
        for step, pool in self._pools(_joined(parts), fresh=0, explained=sum(map(len, parts[:-1]))):
            rule = Tried(step, pool)
            rule.depends[rule.surprises(pool)] = True
            rules.append(rule)
            self._keep_outputs(step, parts, pool.found)
        for table in self._tables:
            for rule, surprised in () if self._fits(table) else self._surprises(rules, table):
                rule.depends[surprised] = True
        steps = [id(rule.step) for rule in rules]
        return [rule for rule in rules if steps.count(id(rule.step)) == 1 and self._settle(rule)]

    def _keep_outputs(self, step: Any, parts: list[Table], found: Table) -> None:
        places = [i for i, each in enumerate(self._model.steps) if each is step]
        if places and all(same_types(parts[0], part) for part in parts):
            ends = pairwise(accumulate(map(len, parts), initial=0))
            outputs = [found.rows(slice(*each)) for each in ends]
            self._outputs = [(part, places[0] + 1, output) for part, output in zip(parts, outputs, strict=True)]

    def start(self, table: Table) -> tuple[int, Any]:
        """How many steps the trial has taken this very table through, and the rows for the next.

        Steps were tried without the rows' index, so they get none now. If one reads it, the witness will object.
        """
        for i, (tried, n_steps, output) in enumerate(self._outputs):
            if tried is table and self._show_rows_stand_alone:
                self._outputs = self._outputs[:i] + self._outputs[i + 1 :]
                return n_steps, output.expendable()
        rows = self._model.rows_for(table)
        return 0, rows.reset_index(drop=True) if self.are_relied_on and isinstance(rows, pd.DataFrame) else rows

    def _fits(self, table: Table) -> bool:
        return len(table) <= max(KEPT_ROWS, BATCH_CELLS // 16 // max(table.width, self._model.adapter.n_features or 1))

    @property
    def _show_rows_stand_alone(self) -> bool:
        """Whether every unknown step has been tried in unlike batches, and nothing in it followed the whole row."""
        is_complete = "rules" in vars(self) and len(self.rules) == pipeline.count_unknown(self._model.steps)
        return is_complete and not self._is_scarce and not any(rule.depends.all(1).any() for rule in self.rules)

    def _settle(self, rule: Tried) -> bool:
        """Whether the rows have shown enough. Against a background, an output that never moves gets no credit."""
        is_still = ~rule.depends.any(1)
        if self._has_background:
            rule.depends[is_still, 0] = True  # as `Tried.surprises` has taken it
            return True
        if self._is_scarce:
            return bool(rule.depends.any(0).all() and not is_still.any())
        rule.depends[is_still] = True
        return True

    def _surprises(self, rules: list[Tried], table: Table) -> Iterator[tuple[Tried, Array]]:
        reference = self._reference
        width = max([table.width, *(max(rule.depends.shape) for rule in rules)])
        for part in batches(len(table), BATCH_CELLS // 8 // width):
            for step, pool in self._pools(join(reference, table.rows(part)), len(reference), len(reference)):
                for rule in rules:
                    if rule.step is step:
                        yield rule, rule.surprises(pool) & ~rule.depends.all(1)

    def _pools(self, rows: Table, fresh: int, explained: int) -> Iterator[tuple[Any, Pool]]:
        for step, received in pipeline.unknown_steps(self._model.steps, self._model.rows_for(rows)):
            if len(np.shape(received)) != 2 or not self._fewest_columns <= np.shape(received)[1] <= MOST_COLUMNS:
                continue
            given = wrap(received)
            found = apply(step, given)
            if found.width <= MOST_COLUMNS and not isinstance(given, SparseTable):
                yield step, Pool(given, found, fresh, explained if self._has_background else None)

    @cached_property
    def _palette(self) -> Table:
        """The start of every `Pool`: a palette of all rows, shuffled, and then its row of rare values."""
        model = self._model
        found = palette_of([*self._tables] or [model.align(_blank_row(model))])
        if self._is_scarce:
            found = palette.with_made_up_cells(found, model.needs(found.width))
        return found.gather(np.vstack([shuffled(np.arange(palette.SIZE), found.width), np.zeros(found.width, int)]))

    @cached_property
    def _reference(self) -> Table:
        """What further rows are crossed with."""
        most = np.clip(MIXED_CELLS // 8 // self._palette.width, KEPT_ROWS, KEPT_BACKGROUND_ROWS)
        kept = [_some_rows(table, most if table is self._background else KEPT_ROWS) for table in self._tables]
        return _joined([self._palette, *kept])


class TermTrials(Trials):
    """For naming what each column stands for, which a step of one column changes too."""

    _fewest_columns = 1


def _some_rows(table: Table, most: int = KEPT_ROWS) -> Table:
    return table.rows(np.sort(np.random.default_rng(0).permutation(len(table))[:most]))


def _joined(tables: list[Table]) -> Table:
    joined = reduce(join, tables)
    joined.is_mixed = False  # so that each step gets a copy
    return joined


def palette_of(tables: list[Table]) -> Table:
    """Each column's telling values in any of the tables."""
    distinct = {id(table): table for table in tables}.values()
    if any(isinstance(table, SparseTable) or table.width > MOST_COLUMNS for table in distinct):
        raise DataError("it has too many columns to try")
    rows = reduce(join, [table if len(table) <= JOINED_ROWS else _palette(table) for table in distinct])
    return _palette(rows)


def _palette(table: Table) -> Table:
    return table.gather(palette.palette_rows(table))


def shuffled(rows: Array, width: int) -> Array:
    """Rows of a palette, in another order for each column."""
    return np.random.default_rng(0).permuted(np.tile(rows[:, None], width), axis=0)


def _blank_row(model: Model) -> Table:
    cells = np.zeros((1, len(model.input_names)))
    return RecordTable(cells, model.feature_names) if model.feature_names else Table(cells)


@contextmanager
def quietly() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
