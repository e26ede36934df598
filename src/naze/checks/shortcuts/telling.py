"""Cells that are filled in, or hold some value, for one class alone."""

import numpy as np

from naze.data.column import Column, cell_text
from naze.runtime.arrays import Array

RATIO = 40
"""How many times as often one class must have the sign as any other."""
MOST_VALUES = 20


def gaps_tell(column: Column, y: Array) -> bool:
    """Whether the filled rows, or the empty ones, mark much of one class and hardly any other.

    Where a column has no gaps, its commonest value may stand for them, as 0 or "none" does. A count that is mostly
    zero looks much the same, so more is asked of that.
    """
    is_empty = column.cells.isna().to_numpy()
    if is_empty.any():
        return _marks_one_class(is_empty, y, 0.25) or _marks_one_class(~is_empty, y, 0.25)
    codes, values = column.factors
    return len(values) > 3 and _marks_one_class(codes != np.bincount(codes).argmax(), y, 0.35)


def telling_value(column: Column, y: Array) -> str | None:
    """One of the commonest values that does the same, as a status of "written off" does."""
    codes, values = column.factors
    for code in np.argsort(-np.bincount(codes), kind="stable")[:MOST_VALUES]:
        rows = codes == code
        if _marks_one_class(rows, y, 0.35) and not _ends_a_slope(column, rows, y):
            return cell_text(values[code])
    return None


def _ends_a_slope(column: Column, rows: Array, y: Array) -> bool:
    """A strong cause grows surer from grade to grade, so the grade beside this one is mostly of its class too."""
    if not column.is_ordered:
        return False
    distances = np.nan_to_num(np.abs(column.numbers - column.numbers[rows][0]), nan=np.inf)
    beside = distances == distances[~rows].min()
    return bool(np.mean(y[beside] == np.bincount(y[rows]).argmax()) >= 0.8)


def _marks_one_class(rows: Array, y: Array, coverage: float) -> bool:
    """Whether these rows are that share of one class, beyond chance, and next to none of each other."""
    sizes, counts = np.bincount(y), np.bincount(y, rows)
    rates = counts / sizes.clip(min=1)
    marked = int(counts.argmax())
    share = sizes[marked] / len(y)
    strays = np.delete((counts - 1) / sizes.clip(min=1), marked)  # one row of a small class says little
    is_apart = rates[marked] >= RATIO * strays.max(initial=0) or counts[marked] >= 0.98 * rows.sum()
    return bool(is_apart and rates[marked] >= coverage and share < 0.8 and share ** counts[marked] < 1e-4)
