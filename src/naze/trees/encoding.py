"""A table as the numbers that a library's trees compare with their thresholds."""

from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from naze.data.table import Table
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError

if TYPE_CHECKING:
    from naze.models.adapter import Adapter


@dataclass
class Encoding:
    """Casts values as the library does, and turns labels into codes and everything missing into NaN."""

    adapter: "Adapter"
    precision: type[np.floating[Any]] = np.float32
    absent: float = 0.0  # what a sparse matrix's absent entries mean
    takes_nan: bool = True
    takes_infinity: bool = True
    hashes_labels: bool = False  # any label is valid, and the model lists none

    def sources(self, columns: Array) -> Array:
        return columns

    def __call__(self, table: Table, columns: Array) -> Array:
        """The given encoded columns, as float64 of shape (rows, columns)."""
        labels = self.adapter.labels(table)
        coded = [(i, j) for i, j in enumerate(columns.tolist()) if labels.get(j) is not None] if labels else []
        if not coded:
            return self.numbers(table, columns)
        encoded = np.empty((len(table), len(columns)))
        numeric = np.ones(len(columns), bool)
        for i, j in coded:
            encoded[:, i], numeric[i] = self._codes(table, j, labels[j] or []), False
        encoded[:, numeric] = self.numbers(table, columns[numeric])
        return encoded

    def numbers(self, table: Table, columns: Array) -> Array:
        with np.errstate(over="ignore"):
            values = table.numbers(columns, self.absent).astype(self.precision, copy=False)
        for taken, test, what in ((self.takes_nan, np.isnan, "missing"), (self.takes_infinity, np.isinf, "infinite")):
            if not taken and (found := test(values)).any():
                raise DataError(
                    f"Column {table.names[columns[found.any(0).argmax()]]!r} has {what} values, which "
                    f"{type(self.adapter.estimator).__name__} refuses. Fill them as was done in training."
                )
        return values.astype(np.float64, copy=False)

    @cached_property
    def _code_books(self) -> dict[int, tuple[list[Any], dict[Any, int]]]:
        return {}

    def _codes(self, table: Table, column: int, labels: list[Any]) -> Array:
        known, book = self._code_books.get(column, (None, {}))
        if known is not labels:
            book = {label: code for code, label in enumerate(labels)}
            self._code_books[column] = labels, book
        codes = np.fromiter(map(book.get, table.cells[:, column].tolist(), repeat(-1)), np.float64, len(table))
        if (unknown := codes < 0).any():
            self.adapter.check_known(table, column, codes)
            codes[unknown] = np.nan
        return codes
