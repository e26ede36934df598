"""A table as any format gives it: a header, and batches of cells that are not yet interpreted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from naze.runtime.arrays import Array

type Cells = Any
"""One column of a batch: an Arrow array, or a NumPy array of objects where each cell has a type of its own."""


@dataclass(frozen=True)
class Uncomputed:
    """A formula whose value the workbook does not store."""

    formula: str

    def __repr__(self) -> str:
        return repr(self.formula)


@dataclass
class Batch:
    columns: list[Cells]
    rows: Array  # the number of each, as a spreadsheet would show it

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, kept: Array) -> "Batch":
        if kept.all():
            return self
        columns = [each[kept] if isinstance(each, np.ndarray) else each.filter(kept) for each in self.columns]
        return Batch(columns, self.rows[kept])


@dataclass
class Sheet:
    header: list[str]
    batches: Iterator[Batch]
    header_row: int | None = None  # from 0, or -1 for none; None in a format that people do not lay out by hand
    separator: str | None = None
    share: Callable[[int], float] = lambda _: 1.0  # of the file that so many rows make up
    encoding: str = "utf-8"


def of_objects(rows: list[list[Any]], width: int, first_row: int) -> Batch:
    """Short rows are filled with empty cells."""
    columns = [np.fromiter((row[j] if j < len(row) else None for row in rows), object, len(rows)) for j in range(width)]
    return Batch(columns, first_row + np.arange(len(rows)))


def of_arrow(batches: Iterator[Any], first_row: int) -> Iterator[Batch]:
    for batch in batches:
        yield Batch(batch.columns, first_row + np.arange(len(batch)))
        first_row += len(batch)
