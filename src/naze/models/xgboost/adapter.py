"""XGBoost's wrappers and its native booster alike."""

import json
import re
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
import pandas as pd

from naze.data.table import Table
from naze.models.booster import BoosterAdapter
from naze.runtime.errors import DataError
from naze.runtime.libraries import lineage
from naze.runtime.validation import listing


class XGBoostAdapter(BoosterAdapter):
    binary_losses = ("binary:logi", "reg:logistic")
    multiclass_losses = ("multi:",)
    logarithmic_losses = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:")
    score_losses = ("rank:", "binary:hinge", "reg:expectile")

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        self.wrapped = "XGBModel" in lineage(estimator, "xgboost")
        self.booster = estimator.get_booster() if self.wrapped else estimator
        self.config = json.loads(self.booster.save_config())["learner"]
        sentinel = estimator.missing if self.wrapped else None
        self.missing = np.nan if sentinel is None else float(sentinel)

    def dump(self) -> Any:
        raw = self.booster.save_raw("json")
        try:
            return orjson.loads(raw)["learner"]
        except orjson.JSONDecodeError:  # XGBoost writes NaN and Infinity, which strict JSON lacks
            return json.loads(raw)["learner"]

    @cached_property
    def loss(self) -> str:
        return str(self.config["objective"]["name"])

    @cached_property
    def n_outputs(self) -> int:
        sizes = self.config["learner_model_param"]
        return max(int(sizes["num_class"]), int(sizes["num_target"]))

    @cached_property
    def feature_names(self) -> list[str] | None:
        return list(self.booster.feature_names) if self.booster.feature_names else None

    @cached_property
    def n_features(self) -> int | None:
        return int(self.booster.num_features())

    @cached_property
    def classes(self) -> list[Any] | None:
        return self._classes(self.n_outputs)

    @cached_property
    def _stored_labels(self) -> dict[int, Any]:
        columns = [j for j, kind in enumerate(self.booster.feature_types or ()) if kind == "c"]
        if not columns:
            return {}
        booster = self.dump()["gradient_booster"]
        stored = booster.get("gbtree", booster)["model"].get("cats", {}).get("enc")
        return {j: stored[j] if stored else None for j in columns}

    @cached_property
    def categories(self) -> dict[int, list[Any] | None]:
        return {j: _decode_labels(stored) for j, stored in self._stored_labels.items()}

    def labels(self, table: Table) -> dict[int, list[Any] | None]:
        found = super().labels(table)
        return {j: self._own_labels(table, j) if known is None else known for j, known in found.items()}

    def _own_labels(self, table: Table, column: int) -> list[Any] | None:
        """Where the model's labels are absent or cut short, XGBoost goes by the frame's own codes."""
        values, stored = table.to_pandas().iloc[:, column], self._stored_labels[column]
        typed = isinstance(values.dtype, pd.CategoricalDtype)
        if stored is None and values.dtype.kind in "biuf":
            return None
        labels = list(values.astype("category").cat.categories)
        if typed if stored is None else _cut_short(labels) == (stored["offsets"], _bytes(stored)):
            return labels
        raise DataError(
            f"This XGBoost model does not hold the labels of column {table.names[column]!r} (releases before 3.4 "
            "damage labels that are not ASCII). Give the column the category dtype that it had in training, "
            "with the same categories in the same order, or train with XGBoost 3.4 or later."
        )

    def check_known(self, table: Table, column: int, codes: Any) -> None:
        values = table.cells[codes < 0, column]
        if unseen := dict.fromkeys(value for value in values if value == value):
            raise DataError(
                f"Column {table.names[column]!r} has the unknown category {listing(unseen)}, which XGBoost refuses. "
                "Correct it, or mark it as missing."
            )

    def _predict(self, table: Table, margin: bool) -> Any:
        data = self._typed(table)
        if self.wrapped and not margin and hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(data, validate_features=False)
        if self.wrapped:
            return self.estimator.predict(data, output_margin=margin, validate_features=False)
        if self.config["gradient_booster"]["name"] == "gblinear":
            from xgboost import DMatrix

            return self.booster.predict(DMatrix(data), output_margin=margin, validate_features=False)
        return self.booster.inplace_predict(data, predict_type="margin" if margin else "value", validate_features=False)

    def raw(self, table: Table) -> Any:
        return self._predict(table, margin=True)

    def response(self, table: Table) -> Any:
        from scipy.special import expit, softmax

        if self.loss == "multi:softmax":  # these two predict a label and a score
            return softmax(self.raw(table), axis=1)
        if self.loss == "binary:logitraw":
            return expit(self.raw(table))
        return self._predict(table, margin=False)


def _bytes(stored: Any) -> bytes:
    return bytes(value & 0xFF for value in stored["values"])


def _cut_short(labels: list[Any]) -> tuple[list[int], bytes]:
    """Labels as XGBoost before 3.4 stores them: offsets count characters, and the bytes end at the last offset."""
    offsets = np.cumsum([0, *(len(str(label)) for label in labels)]).tolist()
    return offsets, "".join(map(str, labels)).encode()[: offsets[-1]]


def _decode_labels(stored: Any) -> list[Any] | None:
    if stored is None or "offsets" not in stored:
        return stored and list(stored["values"])
    text = _bytes(stored)
    from xgboost import __version__

    if not text.isascii() and tuple(map(int, re.findall(r"\d+", __version__)[:2])) < (3, 4):
        return None
    try:
        return [text[start:stop].decode() for start, stop in pairwise(stored["offsets"])]
    except UnicodeDecodeError:
        return None
