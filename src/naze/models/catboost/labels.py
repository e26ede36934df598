"""CatBoost's labels. It keeps their hashes, and never their text."""

from collections.abc import Collection
from functools import cache, cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import orjson
import pandas as pd

from naze.models.catboost.stored import StoredModel
from naze.runtime.errors import DataError

MIXER = 0x4906BA494954CB65
"""A key takes in each value of a combination in turn, as ``MIXER * (key + MIXER * value)`` modulo 2**64."""


def catboost_labels(values: Any, column: str) -> list[Any]:
    """CatBoost takes strings and integers as labels; integers that became floats on the way are put back."""
    if pd.isna(values).any():
        raise DataError(
            f"Column {column!r} has missing values, which CatBoost refuses in a category column. "
            "Fill them with the label that was used in training."
        )
    return [int(value) if isinstance(value, float) and value.is_integer() else value for value in values.tolist()]


def hashes_of(labels: Collection[str]) -> dict[str, int]:
    """CatBoost shows its hashes only in the dump of a model, so this dumps the smallest one."""
    from catboost import Pool

    pool = Pool([[label] for label in labels], cat_features=[0], thread_count=1)
    with NamedTemporaryFile(suffix=".json", delete_on_close=False) as file:
        file.close()
        _stump().save_model(file.name, format="json", pool=pool)
        listed = orjson.loads(Path(file.name).read_bytes())["features_info"]["cat_features_hash"]
    hashes = {each["value"]: (each["hash"] + 2**31) % 2**32 - 2**31 for each in listed}
    left_out = set(labels) - hashes.keys()  # of two labels with one hash, it lists one
    return hashes | hashes_of(left_out) if 0 < len(left_out) < len(labels) else hashes


@cache
def _stump() -> Any:
    from catboost import CatBoostRegressor

    stump = CatBoostRegressor(1, depth=1, thread_count=1, verbose=0, allow_writing_files=False)
    return stump.fit([["a"], ["b"]], [0, 1], cat_features=[0])


def key_of(hashed: int) -> int:
    """Of a combination of one label."""
    return hashed * MIXER**2 % 2**64


class StoredHashes:
    """The hashes of every category column. They are read when first asked for."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @cached_property
    def columns(self) -> dict[int, tuple[set[int], float]]:
        """For each column in use, the keys of its labels, and how many more labels it may have had in training."""
        stored = StoredModel(self.estimator)
        alone = {}
        columns: dict[int, tuple[set[int], float]] = {}
        counters = stored.counters
        for (categories, borders, one_hot), first, n in zip(
            counters.combinations, counters.first_key, counters.n_keys, strict=True
        ):
            read = [stored.categories[i] for i in np.frombuffer(categories, "<i4").tolist()]
            columns |= dict.fromkeys(read, (set(), float("inf")))
            if len(read) == 1 and not borders and not one_hot:
                alone[read[0]] = counters.keys[first : first + n]
        most_one_hot = self.estimator.get_all_params().get("one_hot_max_size", 2)
        for column, hashes in stored.one_hot.items():  # only the labels that a split tests are kept
            columns[column] = set(map(key_of, hashes.tolist())), most_one_hot - len(hashes)
        return columns | {column: (set(keys.tolist()), 0) for column, keys in alone.items()}


class HashedLabels:
    """One column's `LabelRecord`."""

    def __init__(self, stored: StoredHashes, column: int) -> None:
        self.stored = stored
        self.column = column

    @property
    def unrecorded(self) -> float:
        return self.stored.columns[self.column][1] if self.column in self.stored.columns else 0

    def among(self, labels: list[str]) -> set[str]:
        if self.column not in self.stored.columns:
            return set(labels)  # no tree reads the column, so one label is as good as another
        keys = self.stored.columns[self.column][0]
        if not keys or not labels:
            return set()
        return {label for label, hashed in hashes_of(labels).items() if key_of(hashed) in keys}
