"""The numbers that CatBoost works out from tables of counts, and calls CTRs."""

from typing import NamedTuple

import numpy as np

from naze.models.catboost.flatbuffer import Records
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.jit import kernel

BORDERS, BUCKETS, BINARISED_MEAN, MEAN, COUNT, FREQUENCY = range(6)  # the kinds of counter
_BUCKET = np.dtype([("key", "<u8"), ("row", "<u4")])
_RATIO = np.dtype(
    [(name, "i8") for name in ("kind", "target", "first_key", "n_keys", "first_count", "n_counts", "width", "total")]
    + [("part_prior", "f4"), ("whole_prior", "f4")]
)


class Combination(NamedTuple):
    """What a table of counts is looked up by. Features are numbered within their kind."""

    categories: bytes  # int32
    borders: bytes  # pairs of an int32 number feature and a float32
    one_hot: bytes  # pairs of an int32 category feature and a label's hash


class Counters:
    """All of a model's. Each reads an open hash table, with a key and a row of counts for each combination of values
    seen in training. Those that differ only in their prior share it.

    Attributes:
        keys: Of all tables. A counter has ``n_keys`` of them, from its ``first_key`` on.
        borders: Of all counters, one after another. Each has ``n_borders``.
    """

    def __init__(self, features: Records, tables: Records) -> None:
        self._settings, self._tables = features.inner(0), tables
        self.borders, self.n_borders = features.array(1, "<f4"), features.lengths(1)
        names = _table_names(self._settings.inner(0))
        places = {name: i for i, name in enumerate(_table_names(tables.inner(0)))}
        self.combinations = [combination for combination, _, _ in names]
        self._kinds = np.array([kind for _, kind, _ in names], int)
        self._places = np.array([places[name] for name in names], int)
        buckets = tables.array(1, np.uint8).view(_BUCKET)
        self.keys, self._rows = buckets["key"].copy(), buckets["row"].copy()
        self.first_key, self.n_keys = self._spans(1, _BUCKET.itemsize)

    def _spans(self, field: int, item_size: int) -> tuple[Array, Array]:
        lengths = self._tables.lengths(field) // item_size
        return (lengths.cumsum() - lengths)[self._places], lengths[self._places]

    def values(self) -> Array:
        """For each bucket of each counter, in CatBoost's own precision. An empty one has that of an unseen key."""
        if not self.combinations:
            return np.zeros(0, np.float32)
        settings, tables = self._settings, self._tables
        ratios = np.zeros(len(settings), _RATIO)
        ratios["kind"], ratios["target"] = self._kinds, settings.scalars(1)
        ratios["first_key"], ratios["n_keys"] = self.first_key, self.n_keys
        ratios["first_count"], ratios["n_counts"] = self._spans(2, 4)
        by_class = tables.scalars(4)[self._places]
        ratios["width"] = np.select([self._kinds <= BUCKETS, self._kinds <= MEAN], [by_class, 2], 1)
        ratios["total"] = tables.scalars(3)[self._places]
        ratios["part_prior"], ratios["whole_prior"] = settings.scalars(2, "<f4"), settings.scalars(3, "<f4", 1)
        counts = tables.array(2, np.uint8)
        if len(counts) % 4 or ratios["width"].min() < 1:
            raise UnsupportedModelError("its tables of counts have other sizes than it states")
        values, wholes = np.empty((2, self.n_keys.sum()), np.float32)
        _fill_ratios(ratios, self.keys, self._rows, counts.view("<i4"), counts.view("<f4"), values, wholes)
        values = values / wholes  # by NumPy, since a kernel may round otherwise
        values += settings.scalars(4, "<f4").repeat(self.n_keys)
        values *= settings.scalars(5, "<f4", 1).repeat(self.n_keys)
        return np.asarray(values)


def _table_names(bases: Records) -> list[tuple[Combination, int, int]]:
    parts = bases.inner(0)
    combinations = map(Combination, parts.raw(0, 4), parts.raw(1, 8), parts.raw(2, 8), strict=True)
    return list(zip(combinations, bases.scalars(1, "i1").tolist(), bases.scalars(2).tolist(), strict=True))


@kernel
def _fill_ratios(
    ratios: Array, keys: Array, rows: Array, counts: Array, sums: Array, parts: Array, wholes: Array
) -> None:
    """A numerator and a denominator for each bucket. ``sums`` are the same bytes as ``counts``, read as floats."""
    n = 0
    for ratio in ratios:
        for bucket in range(ratio.first_key, ratio.first_key + ratio.n_keys):
            first = ratio.first_count + rows[bucket] * ratio.width
            part, whole = 0.0, ratio.total if ratio.kind >= COUNT else 0
            if keys[bucket] != ~np.uint64(0) and first + ratio.width <= ratio.first_count + ratio.n_counts:
                if ratio.kind >= COUNT:
                    part = counts[first]
                elif ratio.kind >= BINARISED_MEAN:
                    part, whole = sums[first], counts[first + 1]
                else:
                    for i in range(ratio.width):
                        part += counts[first + i] * (i == ratio.target if ratio.kind == BUCKETS else i > ratio.target)
                        whole += counts[first + i]
            parts[n], wholes[n] = np.float32(part) + ratio.part_prior, np.float32(whole) + ratio.whole_prior
            n += 1
