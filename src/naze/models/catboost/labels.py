"""Which labels a CatBoost model was trained on. It keeps their hashes, and never their text."""

from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson

_MIXER = 0x4906BA494954CB65
"""CatBoost files a label's statistics under its signed hash times the square of this, modulo 2**64."""


class StoredHashes:
    """The hashes of every category column. They are read when first asked for, since that dumps the whole model."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @cached_property
    def columns(self) -> dict[int, tuple[set[int], float]]:
        """For each column in use, the keys of its labels, and how many more labels it may have had in training."""
        dump = _dump(self.estimator)
        tables = {}
        combined: set[int] = set()
        for name, table in dump.get("ctr_data", {}).items():
            first, *others = orjson.loads(name)["identifier"]
            combined |= {each.get("cat_feature_index") for each in (first, *others)}
            if not others:
                tables[first["cat_feature_index"]] = set(map(int, table["hash_map"][:: table["hash_stride"]]))
        most_one_hot = self.estimator.get_all_params().get("one_hot_max_size", 2)
        columns: dict[int, tuple[set[int], float]] = {}
        for feature in dump["features_info"]["categorical_features"]:
            column = feature["flat_feature_index"]
            if feature["feature_index"] in tables:
                columns[column] = tables[feature["feature_index"]], 0
            elif feature.get("values"):  # one-hot, of which only the labels that a split tests are kept
                columns[column] = set(map(_key, feature["values"])), most_one_hot - len(feature["values"])
            elif feature["feature_index"] in combined:
                columns[column] = set(), float("inf")
        return columns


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
        return {label for label, hashed in _hashes(labels).items() if _key(hashed) in keys}


def _key(hashed: int) -> int:
    signed = (hashed + 2**31) % 2**32 - 2**31
    return signed * _MIXER**2 % 2**64


def _hashes(labels: list[str]) -> dict[str, int]:
    """CatBoost shows its hashes only in the dump of a model, so this dumps the smallest one."""
    from catboost import CatBoostRegressor, Pool

    stump = CatBoostRegressor(1, depth=1, thread_count=1, verbose=0, allow_writing_files=False)
    stump.fit([["a"], ["b"]], [0, 1], cat_features=[0])
    dump = _dump(stump, Pool([[label] for label in labels], cat_features=[0]))
    return {each["value"]: each["hash"] for each in dump["features_info"]["cat_features_hash"]}


def _dump(model: Any, pool: Any = None) -> Any:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json", pool=pool)
        return orjson.loads(path.read_bytes())
