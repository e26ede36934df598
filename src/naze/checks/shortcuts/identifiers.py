"""Columns that tell which row it is, or when, and so cannot carry over to new rows."""

import re

import numpy as np

from naze.checks.findings import MUCH, Findings
from naze.data.column import Column
from naze.runtime.arrays import Array

LEAST_SHARE = 0.005
"""Of all attribution. Such a column is of no use at all, so a little reliance on it is worth a word."""
DISTINCT = 0.95
BEYOND = 0.9
"""The share of the rows that lie above all of the background."""
_NAMED_AS_ID = re.compile(r"(^|[^A-Za-z])(?i:id|uuid|key|no|order|index)$|[a-z]I[Dd]$|番号$")
_SECONDS_SINCE_1970 = (9e8, 2.3e9)
"""From 1998 to 2042."""


def search_identifiers(
    findings: Findings, used: dict[str, Column], share: dict[str, float], background: dict[str, Column]
) -> None:
    for name, column in used.items():
        fields = {"name": name, "share": share[name]}
        is_distinct = len(column.factors[1]) >= DISTINCT * len(column.cells)
        if is_distinct and _is_time(column):
            text = "“{name}” looks like a time stamp, yet has {share:.0%} of the influence: later rows will be new."
            findings.add("warn", text, **fields)
        elif is_distinct and _is_identifier(name, column):
            text = "“{name}” looks like an identifier, yet has {share:.0%} of the influence."
            findings.add("fail" if share[name] >= MUCH else "warn", text, **fields)
        elif name in background and _lies_beyond(column, background[name]):
            text = (
                "“{name}” lies above all of the background, as a counter would, yet has {share:.0%} of the influence."
            )
            findings.add("warn", text, **fields)


def _is_time(column: Column) -> bool:
    """Dates, or seconds since 1970, or thousandths, millionths or billionths of those."""
    if column.is_date or not column.is_ordered:
        return column.is_date
    first, last = _SECONDS_SINCE_1970
    low, high = np.nanmin(column.numbers), np.nanmax(column.numbers)
    return any(first * unit <= low and high <= last * unit for unit in (1, 1e3, 1e6, 1e9))


def _is_identifier(name: str, column: Column) -> bool:
    """Of a column whose values nearly all differ: text that is no prose, or whole numbers that were handed out."""
    if not column.is_ordered:
        return not _is_prose(column)
    numbers = column.numbers[np.isfinite(column.numbers)]
    if not len(numbers) or (numbers % 1).any():
        return False
    in_order = (np.diff(numbers) > 0).all()
    return bool(in_order or np.ptp(numbers) < 2 * len(numbers) or _NAMED_AS_ID.search(name) or _is_serial(numbers))


def _is_prose(column: Column) -> bool:
    """Four words or more; or, in a script without spaces, more characters than a name has."""
    texts = column.cells.dropna().astype(str)
    return bool(texts.map(lambda text: len(text.split()) >= 4 or (len(text) >= 12 and not text.isascii())).mean() > 0.5)


def _is_serial(numbers: Array) -> bool:
    """A sample of serial numbers never repeats, and is spread evenly. Measured amounts bunch together."""
    n = len(numbers)
    ordered = np.unique(numbers)
    if len(ordered) < n:
        return False
    repeats_by_chance = (1 / np.diff(ordered)).sum() / 2  # neighbours come this close only where values could repeat
    unevenness = np.abs((ordered - ordered[0]) / np.ptp(ordered) - np.linspace(0, 1, n)).max()
    return bool(repeats_by_chance >= 10 or (n >= 100 and unevenness < 1.63 / np.sqrt(n)))


def _lies_beyond(column: Column, background: Column) -> bool:
    if not (column.is_ordered and background.is_ordered) or len(background.cells) < 20:
        return False
    return bool((column.numbers > np.nanmax(background.numbers)).mean() >= BEYOND)
