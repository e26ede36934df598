"""Cells that are filled in, or hold some values, for one class alone."""

import numpy as np

from naze.data.column import Column, cell_text
from naze.runtime.arrays import Array

TELLING, NEARLY = 40, 15
"""How many times as often one class must have the sign as any other."""
OF_GAPS, OF_VALUES, OF_EACH = 0.25, 0.35, 0.05
"""The share of a class that must have it. A count that is mostly zero looks much like a sign, so values need more."""
MOST_VALUES = 20


def gaps_tell(column: Column, y: Array, ratio: float = TELLING) -> bool:
    """Whether the filled rows, or the empty ones, mark much of one class and hardly any other."""
    is_empty = column.cells.isna().to_numpy()
    return bool(is_empty.any()) and any(_marks_one_class(rows, y, OF_GAPS, ratio) for rows in (is_empty, ~is_empty))


def telling_default(column: Column, y: Array, ratio: float = TELLING) -> str | None:
    """The commonest value, such as 0 or "none", if it stands for a gap and the other filled rows tell."""
    codes, values = column.factors
    if len(values) <= 3:
        return None
    is_filled = column.cells.notna().to_numpy()
    usual = np.bincount(codes[is_filled]).argmax()
    return cell_text(values[usual]) if _marks_one_class(is_filled & (codes != usual), y, OF_VALUES, ratio) else None


def telling_values(column: Column, y: Array, ratio: float = TELLING) -> list[str]:
    """Some of the commonest values that do the same, as "written off" and "in recovery" do."""
    codes, values = column.factors
    by_class: dict[int, list[int]] = {}
    for code in np.argsort(-np.bincount(codes), kind="stable")[:MOST_VALUES].tolist():
        if _marks_one_class(codes == code, y, OF_EACH, ratio):
            by_class.setdefault(int(np.bincount(y[codes == code]).argmax()), []).append(code)
    for own in by_class.values():
        for chosen in (own, own[:1]):
            rows = np.isin(codes, chosen)
            if _marks_one_class(rows, y, OF_VALUES, ratio) and not _ends_a_slope(column, rows, y):
                return [cell_text(values[code]) for code in chosen]
    return []


def nearly_tells(column: Column, y: Array) -> bool:
    """As a strong cause may do too."""
    return any(sign(column, y, NEARLY) for sign in (gaps_tell, telling_default, telling_values))


def _ends_a_slope(column: Column, rows: Array, y: Array) -> bool:
    """A strong cause grows surer from grade to grade, so the grade beside these leans to their class too.

    Beside a single grade it must be mostly of that class.
    """
    if not column.is_ordered:
        return False
    grades, is_own = np.unique(column.numbers[rows]), y == np.bincount(y[rows]).argmax()
    with np.errstate(invalid="ignore"):  # infinity less itself
        distances = np.nan_to_num(np.abs(column.numbers[:, None] - grades).min(1), nan=np.inf)
    beside = distances == distances[~rows].min()
    return bool(is_own[beside].mean() >= (0.8 if len(grades) == 1 else is_own.mean()))


def _marks_one_class(rows: Array, y: Array, coverage: float, ratio: float) -> bool:
    """Whether these rows are that share of one class, beyond chance, and next to none of each other.

    Half that share is enough where they are many, and all of a class that is no majority.
    """
    sizes, counts = np.bincount(y), np.bincount(y, rows)
    rates = counts / sizes.clip(min=1)
    marked = int(counts.argmax())
    share = sizes[marked] / len(y)
    chance = share ** counts[marked]
    if counts[marked] == rows.sum() and share <= 0.5 and chance < 1e-12:
        coverage /= 2
    strays = np.delete((counts - 1) / sizes.clip(min=1), marked)  # one row of a small class says little
    is_apart = rates[marked] >= ratio * strays.max(initial=0) or counts[marked] >= 0.98 * rows.sum()
    return bool(is_apart and rates[marked] >= coverage and share < 0.8 and chance < 1e-4)
