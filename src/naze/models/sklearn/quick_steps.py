"""A Pipeline's steps applied by naze to a few rows, where scikit-learn spends milliseconds on checking its input.

Numbers go through the steps' own arithmetic. What a label becomes is learnt from the real steps. Anything else is left
to those.
"""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from naze.data.frames import PandasTable, RecordTable
from naze.data.table import SparseTable, Table
from naze.models.sklearn.recipes import Recipe, recipes
from naze.runtime.arrays import Array
from naze.runtime.errors import NazeError

if TYPE_CHECKING:
    from naze.models.model import Model

MOST_ROWS = 256
CHECKED_ROWS = 64
MOST_CELLS = 1 << 21
"""Of the table from labels to outputs."""
_PLAIN_DTYPES = (np.dtype(np.float64), np.dtype(np.int64))
_PLAIN_NUMBERS = {float, int, np.float64, np.int64}
_GAP = (float, "gap")


class _ZerosLeftOut(SparseTable):
    """Rows that the real steps would give as a sparse matrix, whose absent cells some trees take for missing."""

    def __init__(self, cells: Array, kind: type) -> None:
        self.cells, self.named, self.width, self._kind = cells, False, cells.shape[1], kind

    @cached_property
    def native(self) -> Any:
        return self._kind(self.cells)

    def __len__(self) -> int:
        return len(self.cells)

    def block(self, columns: Array, absent: float = 0.0) -> Array:
        cells = self.cells[:, columns]
        return np.where(cells == 0, absent, cells)

    def _like(self, native: Any) -> Table:
        return SparseTable(native)


class _Arithmetic:
    """The outputs that are computed. Operations of one kind and depth run as one call."""

    def __init__(self, found: dict[int, Recipe]) -> None:
        self.outputs = np.array(list(found), np.intp)
        self.inputs = np.array([recipe.column for recipe in found.values()], np.intp)
        self.changed = sorted({recipe.column for recipe in found.values() if recipe.operations})
        grouped: dict[tuple[int, Callable[..., Array]], dict[int, float | None]] = defaultdict(dict)
        for place, recipe in enumerate(found.values()):
            for depth, (function, operand) in enumerate(recipe.operations or ()):
                grouped[depth, function][place] = operand
        self._calls = []
        for (_, function), operands in sorted(grouped.items(), key=lambda item: item[0][0]):
            places = slice(None) if len(operands) == len(found) else np.array(list(operands))
            arguments = [] if None in operands.values() else [np.array(list(operands.values()), float)]
            self._calls.append((function, places, arguments))

    def __call__(self, cells: Array, takes_gaps: bool) -> Array | None:
        given = cells[:, self.inputs]
        if given.dtype == object and not self._are_numbers(cells, given):
            return None
        try:
            values = given.astype(np.float64)
        except OverflowError:
            return None
        if not np.isfinite(values).all() and (np.isinf(values).any() or not takes_gaps):
            return None
        for function, places, arguments in self._calls:
            values[:, places] = function(values[:, places], *arguments)
        return None if np.isinf(values).any() else values

    def _are_numbers(self, cells: Array, given: Array) -> bool:
        """A boolean may only be handed on."""
        kinds = set(map(type, given.flat))
        if kinds <= _PLAIN_NUMBERS:
            return True
        return kinds <= _PLAIN_NUMBERS | {bool} and bool not in map(type, cells[:, self.changed].flat)


class _Lookup:
    """The outputs that follow from a label. Row i of ``found`` is what the real steps make of each column's i-th."""

    def __init__(self, sources: dict[int, int], labels: dict[int, list[Any]], found: Array) -> None:
        self.outputs = np.array(list(sources), np.intp)
        self.inputs = np.array(list(labels), np.intp)
        self._books = [_code_book(each) for each in labels.values()]
        self._places = np.array([list(labels).index(column) for column in sources.values()], np.intp)
        self._found = found[:, self.outputs]
        self._each = np.arange(len(sources))

    def __call__(self, cells: Array) -> Array | None:
        try:
            codes = [
                [
                    book[(type(cell), cell) if cell == cell else _GAP]
                    for book, cell in zip(self._books, row, strict=True)
                ]
                for row in cells[:, self.inputs].tolist()
            ]
        except KeyError, TypeError, ValueError:
            return None
        return np.asarray(self._found[np.array(codes, np.intp)[:, self._places], self._each])


def _code_book(labels: list[Any]) -> dict[tuple[type, Any], int]:
    """By type and value, since True equals 1. A number may come as any plain kind."""
    book: dict[tuple[type, Any], int] = {}
    for code, label in enumerate(labels):
        kinds = _PLAIN_NUMBERS if type(label) in _PLAIN_NUMBERS else [type(label)]
        book |= {(kind, label) if label == label else _GAP: code for kind in kinds}
    return book


class QuickSteps:
    """Called with rows in the model's columns, it gives what the estimator receives, or None where it is unsure."""

    def __init__(self, model: Model, example: Table, found: list[Recipe], takes_gaps: bool) -> None:
        needs = model.needs(example.width)
        labels: dict[int, list[Any]] = {}
        for recipe in found:
            if recipe.labels and recipe.column not in labels:
                gap = [np.nan] if takes_gaps and not needs[recipe.column].refuses_missing else []
                labels[recipe.column] = [label for label in recipe.labels if not pd.isna(label)] + gap
        self._labels, self._takes_gaps, self._width = labels, takes_gaps, len(found)
        self._n_rows = max([CHECKED_ROWS, *map(len, labels.values())])
        if self._n_rows * len(found) > MOST_CELLS:
            raise NazeError("it has too many labels")
        self._arithmetic = _Arithmetic({k: recipe for k, recipe in enumerate(found) if not recipe.labels})
        if any(needs[j].dtype not in (None, *_PLAIN_DTYPES) for j in self._arithmetic.changed):
            raise NazeError("its numbers are of another precision")
        made_up = self._made_up(model, example, seed=None)
        real = model.transform(made_up)
        self._names = real.names if real.named else None
        self._sparse_kind = type(real.native) if sparse.issparse(real.native) else None
        sources = {k: recipe.column for k, recipe in enumerate(found) if recipe.labels}
        self._lookup = _Lookup(sources, labels, real.numbers())
        self._known_gaps = self._gaps_like(model, made_up, real.numbers(), sources)

    def _gaps_like(self, model: Model, made_up: Table, found: Array, sources: dict[int, int]) -> set[tuple[int, bool]]:
        """Each column of labels, with whether it is None or else NaN, where a frame's gap gives what was ``found``."""
        if not made_up.named:
            return {(j, False) for j in self._labels}
        frame, is_gap = made_up.native, pd.isna(made_up.cells)
        columns = [j for j in self._labels if is_gap[:, j].any()]
        known = {(j, frame.iloc[int(is_gap[:, j].argmax()), j] is None) for j in columns}
        for gap in (None, np.nan):
            tried = [j for j in columns if (j, gap is None) not in known and frame.dtypes.iloc[j].kind == "O"]
            other = frame.copy()
            for j in tried:
                other.isetitem(j, pd.Series(np.where(is_gap[:, j], np.array(gap), made_up.cells[:, j]), dtype=object))
            with suppress(NazeError):  # an encoder may refuse the kind that it was not trained on
                given = model.transform(PandasTable(other, made_up.names)).numbers() if tried else found
                is_same = np.isclose(given, found, rtol=0, atol=0, equal_nan=True).all(0)
                known |= {(j, gap is None) for j in set(tried) - {j for k, j in sources.items() if not is_same[k]}}
        return known

    @classmethod
    def checked(cls, model: Model, example: Table) -> QuickSteps | None:
        """For a model that has taken the rows ``example``. None unless it gives what the real steps do, to the bit."""
        found = recipes(model.steps, example.width, model.adapter.n_features) if model.steps else None
        if found is None or isinstance(example, SparseTable):
            return None
        for takes_gaps in (True, False):
            with suppress(NazeError), warnings.catch_warnings(action="ignore"):
                quick = cls(model, example, found, takes_gaps)
                made_up = quick._made_up(model, example, seed=1)
                own = example.rows(slice(0, CHECKED_ROWS))
                if quick._agrees(model, made_up) and (quick(own) is None or quick._agrees(model, own)):
                    return quick
        return None

    def _made_up(self, model: Model, example: Table, seed: int | None) -> Table:
        """Every label, in order unless there is a ``seed``; and numbers of many sizes, with zeros and gaps."""
        rng, n = np.random.default_rng(seed or 0), self._n_rows
        cells = np.tile(example.row(0).astype(object), (n, 1))
        for j in self._arithmetic.inputs:
            cells[:, j] = rng.lognormal(0, 1.5, n).clip(max=50)
            cells[rng.integers(n // 2, size=4), j] = np.nan if self._takes_gaps else 1.0
            if j not in self._arithmetic.changed:
                cells[rng.integers(n), j] = 0.0
        for j, labels in self._labels.items():
            column = np.resize(np.fromiter(labels, object), n)
            cells[:, j] = column if seed is None else rng.permutation(column)
        if example.named:
            return model.align(RecordTable(cells, example.names))
        return Table(cells if example.cells.dtype == object else cells.astype(float))

    def _agrees(self, model: Model, rows: Table) -> bool:
        ours, real = self._apply(rows), model.transform(rows)
        if ours is None or real.category_columns or ours.width != real.width:
            return False
        every = np.arange(real.width)
        if not np.array_equal(ours.numbers(every, np.nan), real.numbers(every, np.nan), equal_nan=True):
            return False
        whole = np.flatnonzero(~np.isnan(ours.cells).any(1))  # the estimator may refuse gaps that the steps take
        answers = [model.estimate(each.rows(whole)) for each in (ours, real) if len(whole)]
        return not answers or bool(np.allclose(answers[0], answers[1], rtol=1e-12, atol=1e-12))

    def __call__(self, table: Table) -> Table | None:
        return self._apply(table) if len(table) <= MOST_ROWS else None

    def _apply(self, table: Table) -> Table | None:
        if not self._is_plain(table):
            return None
        computed = self._arithmetic(table.cells, self._takes_gaps)
        looked_up = self._lookup(table.cells)
        if computed is None or looked_up is None:
            return None
        cells = np.empty((len(table), self._width))
        cells[:, self._arithmetic.outputs] = computed
        cells[:, self._lookup.outputs] = looked_up
        if self._sparse_kind is not None:
            return _ZerosLeftOut(cells, self._sparse_kind)
        return Table(cells) if self._names is None else RecordTable(cells, self._names)

    def _is_plain(self, table: Table) -> bool:
        """Whether its ``cells`` say all that the steps would see: no other precision, and no unknown gap."""
        if isinstance(table, RecordTable):
            return table.cells.dtype in (*_PLAIN_DTYPES, object)
        if type(table) is Table:
            is_whole = table.native.dtype == object and not pd.isna(table.native).any()
            return table.native.dtype in _PLAIN_DTYPES or is_whole
        if not isinstance(table, PandasTable):
            return False
        arrays = table.arrays
        numbers = (arrays[j] for j in self._arithmetic.inputs.tolist())
        if not all(isinstance(each, np.ndarray) and each.dtype.kind in "bif" for each in numbers):
            return False
        if not all(arrays[j].dtype in _PLAIN_DTYPES for j in self._arithmetic.changed):
            return False
        labels = table.cells[:, self._lookup.inputs]
        rows, places = np.nonzero(labels != labels)
        gaps = ((j, arrays[j][i]) for i, j in zip(rows, self._lookup.inputs[places].tolist(), strict=True))
        return all(isinstance(gap, float | None) and (j, gap is None) in self._known_gaps for j, gap in gaps)
