"""Numbers that are looked up by a combination of a row's values, as CatBoost's statistics of categories are.

A combination's key is the sum of its parts, each times its own factor, modulo 2**64. So the key of a row that is mixed
from two is the sum of a term from each.
"""

from typing import Any, NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel, step

LABEL, ABOVE, EQUAL = range(3)  # a part is a label's hash, or whether a value is above, or equal to, the operand
EMPTY = np.uint64(2**64 - 1)

PART = np.dtype(
    [("column", "i4"), ("kind", "i4"), ("operand", "f8"), ("missing_above", "?"), ("factor", "u8")], align=True
)
LOOKUP = np.dtype([("first_part", "i8"), ("n_parts", "i8"), ("first_key", "u8"), ("first_value", "u8"), ("mask", "u8")])


class Statistics(NamedTuple):
    """Each lookup has an open hash table of ``mask + 1`` buckets. An `EMPTY` one holds the value of an unseen key."""

    lookups: Array
    parts: Array
    keys: Array
    values: Array

    def among(self, columns: Array) -> "Statistics":
        """The same for rows that have only these columns, in order."""
        parts = self.parts.copy()
        parts["column"] = np.searchsorted(columns, parts["column"])
        return self._replace(parts=parts)


@step
def term(part: Any, value: float) -> Any:
    """What a value adds to a key."""
    if part.kind == LABEL:
        return np.uint64(np.int64(value)) * part.factor
    if part.kind == EQUAL:
        return np.uint64(value == part.operand) * part.factor
    return np.uint64((value > part.operand) | (np.isnan(value) & part.missing_above)) * part.factor


@step
def fill_keys(statistics: Statistics, lookup: Any, x: Array, keys: Array) -> None:
    """x is (columns, rows)."""
    for row in range(len(keys)):
        keys[row] = 0
    for i in range(lookup.first_part, lookup.first_part + lookup.n_parts):
        part = statistics.parts[i]
        values = x[part.column]
        for row in range(len(keys)):
            keys[row] += term(part, values[row])


@step
def look_up(statistics: Statistics, lookup: Any, key: Any) -> Any:
    bucket = key & lookup.mask
    while True:
        found = at(statistics.keys, lookup.first_key + bucket)
        if (found == key) | (found == EMPTY):
            return at(statistics.values, lookup.first_value + bucket)
        bucket = (bucket + np.uint64(1)) & lookup.mask


@kernel
def evaluate(statistics: Statistics, wanted: Array, x: Array) -> Array:
    """(wanted, rows), from x of shape (columns, rows)."""
    values, keys = np.empty((len(wanted), x.shape[1])), np.empty(x.shape[1], np.uint64)
    for i in range(len(wanted)):
        lookup = statistics.lookups[wanted[i]]
        fill_keys(statistics, lookup, x, keys)
        for row in range(len(keys)):
            values[i, row] = look_up(statistics, lookup, keys[row])
    return values
