"""A CatBoost model as its binary format holds it. No other format has text features, and none is as quick to read.

The format is a mark, the size of the core, the core, and then the tables of counts, each after its size.
"""

import struct
from enum import IntEnum
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from naze.models.catboost.counters import Counters
from naze.models.catboost.flatbuffer import Records
from naze.runtime.arrays import Array

CORE_START = 8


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


class Number(NamedTuple):
    column: int
    borders: Array
    missing_left: bool


class StoredModel:
    """Splits are numbered through the borders of `numbers` and `derived`, the labels of `one_hot`, and the borders of
    `counters`, in that order.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self._buffer = bytes(estimator._serialize_model())
        self._core_end = CORE_START + struct.unpack_from("<I", self._buffer, 4)[0]
        self.trees = Records(self._buffer, [CORE_START]).inner(1)
        self.n_outputs = int(self.trees.scalars(Field.N_OUTPUTS)[0])

    def digest(self) -> bytes:
        return sha256(self._buffer).digest()

    @cached_property
    def numbers(self) -> dict[int, Number]:
        features, goes_right = self.trees.listed(Field.NUMBER_FEATURES), 2
        borders = [np.frombuffer(each, "<f4") for each in features.raw(3, 4)]
        missing_left = (features.scalars(5, "i1") != goes_right).tolist()
        numbers = map(Number, _indices(features, 2), borders, missing_left, strict=True)
        return dict(zip(_indices(features, 1), numbers, strict=True))

    @cached_property
    def categories(self) -> dict[int, int]:
        """The input column of each category feature."""
        features = self.trees.listed(Field.CATEGORY_FEATURES)
        return dict(zip(_indices(features, 0), _indices(features, 1), strict=True))

    @cached_property
    def derived(self) -> list[int]:
        """For each split on a feature that is derived from a text or an embedding, that input column."""
        columns = self.estimator.get_text_feature_indices(), self.estimator.get_embedding_feature_indices()
        features = self.trees.listed(Field.DERIVED_FEATURES)
        described = zip(features.scalars(4, "i1"), _indices(features, 0), features.lengths(3), strict=True)
        return [columns[kind][i] for kind, i, n_borders in described for _ in range(n_borders)]

    @cached_property
    def one_hot(self) -> dict[int, Array]:
        """By input column, the hashes of the labels that a split tests."""
        features = self.trees.listed(Field.ONE_HOT_FEATURES)
        described = zip(_indices(features, 0), features.raw(1, 4), strict=True)
        return {self.categories[i]: np.frombuffer(hashes, "<i4") for i, hashes in described}

    @cached_property
    def counters(self) -> Counters:
        features, pointers, position = self.trees.listed(Field.COUNTERS), [], self._core_end + 4
        for _ in range(struct.unpack_from("<I", self._buffer, self._core_end)[0] if len(features) else 0):
            pointers.append(position + 4)
            position += 4 + struct.unpack_from("<I", self._buffer, position)[0]
        return Counters(features, Records(self._buffer, pointers))


def _indices(features: Records, field: int) -> list[int]:
    return list(features.scalars(field, default=-1).tolist())
