"""A CatBoost model as its binary format holds it. No other format has text features, and none is as quick to read.

The format is a mark, the size of the core, the core, and then the tables of counts, each after its size.
"""

import struct
from enum import IntEnum
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from naze.models.catboost.flatbuffer import Record
from naze.runtime.arrays import Array

CORE_START = 8
BUCKET = np.dtype([("key", "<u8"), ("row", "<u4")])


class Field(IntEnum):
    """Of the record that holds the trees."""

    N_OUTPUTS = 0
    SPLITS = 1
    SIZES = 2
    STARTS = 3
    CATEGORY_FEATURES = 4
    NUMBER_FEATURES = 5
    ONE_HOT_FEATURES = 6
    COUNTERS = 7
    LEAF_VALUES = 8
    LEAF_WEIGHTS = 9
    STEPS = 10
    VALUE_OF_NODE = 11
    DERIVED_FEATURES = 13


class CounterKind(IntEnum):
    BORDERS = 0
    BUCKETS = 1
    BINARISED_MEAN = 2
    MEAN = 3
    COUNT = 4
    FREQUENCY = 5


class Combination(NamedTuple):
    """What a table of counts is looked up by. Features are numbered within their kind."""

    categories: bytes  # int32
    borders: bytes  # pairs of an int32 number feature and a float32
    one_hot: bytes  # pairs of an int32 category feature and a label's hash


class Number(NamedTuple):
    column: int
    borders: Array
    missing_left: bool


class Counts:
    """For each combination of values seen in training: its key, in an open hash table, and its row of counts."""

    def __init__(self, record: Record) -> None:
        buckets = record.array(1, np.uint8).view(BUCKET)
        self.keys, self._rows = buckets["key"], buckets["row"]
        self._record = record
        self._ratios: dict[int, tuple[Array, Array]] = {}

    def ratio(self, kind: int, target: int) -> tuple[Array, Array]:
        """A numerator and a denominator for each bucket. An empty bucket has those of an unseen combination."""
        if target not in self._ratios:
            part, whole = self._by_row(kind, target)
            rows = np.minimum(self._rows, len(part) - 1, dtype=np.intp)
            rows[self.keys == 2**64 - 1] = len(part) - 1
            self._ratios[target] = part.astype(np.float32).take(rows), whole.astype(np.float32).take(rows)
        return self._ratios[target]

    def _by_row(self, kind: int, target: int) -> tuple[Array, Array]:
        """The last row is added, and has no counts."""
        width = self._record.integer(4) if kind in (CounterKind.BORDERS, CounterKind.BUCKETS) else 2
        counts = np.frombuffer(self._record.raw(2) + bytes(4 * width), "<i4")
        if kind in (CounterKind.COUNT, CounterKind.FREQUENCY):
            return counts, np.full(len(counts), self._record.integer(3))
        if kind in (CounterKind.BINARISED_MEAN, CounterKind.MEAN):
            return counts[::2].view("<f4"), counts[1::2]
        by_class = [counts[i::width] for i in range(width)]
        chosen = [by_class[target]] if kind == CounterKind.BUCKETS else by_class[target + 1 :]
        return sum(chosen[1:], chosen[0]), sum(by_class[1:], by_class[0])


class Counter(NamedTuple):
    """A number that CatBoost works out from a table of counts, and calls a CTR."""

    combination: Combination
    counts: Counts
    kind: int
    settings: Record
    borders: Array

    def values(self) -> Array:
        """For each bucket, in CatBoost's own precision."""
        settings = self.settings
        part, whole = self.counts.ratio(self.kind, settings.integer(1))
        values = part + settings.number(2)
        values /= whole + settings.number(3, 1.0)
        values += settings.number(4)
        values *= settings.number(5, 1.0)
        return values


class StoredModel:
    """Splits are numbered through the borders of `numbers` and `derived`, the labels of `one_hot`, and the borders of
    `counters`, in that order.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self._buffer = bytes(estimator._serialize_model())
        self._core_end = CORE_START + struct.unpack_from("<I", self._buffer, 4)[0]
        self.trees = Record(self._buffer, CORE_START).record(1)
        self.n_outputs = self.trees.integer(Field.N_OUTPUTS)

    def digest(self) -> bytes:
        return sha256(self._buffer).digest()

    @cached_property
    def numbers(self) -> dict[int, Number]:
        goes_right = 2
        return {
            each.integer(1, -1): Number(each.integer(2, -1), each.array(3, "<f4"), each.choice(5) != goes_right)
            for each in self.trees.records(Field.NUMBER_FEATURES)
        }

    @cached_property
    def categories(self) -> dict[int, int]:
        """The input column of each category feature."""
        return {each.integer(0, -1): each.integer(1, -1) for each in self.trees.records(Field.CATEGORY_FEATURES)}

    @cached_property
    def derived(self) -> list[int]:
        """For each split on a feature that is derived from a text or an embedding, that input column."""
        columns = self.estimator.get_text_feature_indices(), self.estimator.get_embedding_feature_indices()
        features = self.trees.records(Field.DERIVED_FEATURES)
        return [columns[each.choice(4)][each.integer(0, -1)] for each in features for _ in each.array(3, "<f4")]

    @cached_property
    def one_hot(self) -> dict[int, Array]:
        """By input column, the hashes of the labels that a split tests."""
        features = self.trees.records(Field.ONE_HOT_FEATURES)
        return {self.categories[each.integer(0, -1)]: each.array(1, "<i4") for each in features}

    @cached_property
    def counters(self) -> list[Counter]:
        features = self.trees.records(Field.COUNTERS)
        tables = self._tables() if features else {}
        counters = []
        for feature in features:
            settings = feature.record(0)
            name = combination, kind, _ = _table_name(settings.record(0))
            counters.append(Counter(combination, tables[name], kind, settings, feature.array(1, "<f4")))
        return counters

    def _tables(self) -> dict[tuple[Combination, int, int], Counts]:
        tables = {}
        position = self._core_end + 4
        for _ in range(struct.unpack_from("<I", self._buffer, self._core_end)[0]):
            record = Record(self._buffer, position + 4)
            tables[_table_name(record.record(0))] = Counts(record)
            position += 4 + struct.unpack_from("<I", self._buffer, position)[0]
        return tables


def _table_name(base: Record) -> tuple[Combination, int, int]:
    parts = base.record(0)
    return Combination(parts.raw(0, 4), parts.raw(1, 8), parts.raw(2, 8)), base.choice(1), base.integer(2)
