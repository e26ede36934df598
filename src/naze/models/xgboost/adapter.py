"""XGBoost's wrappers and its native booster."""

from __future__ import annotations

import json
import re
import weakref
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from naze.data.needs import Need
from naze.data.table import Table
from naze.models.booster import BoosterAdapter
from naze.models.recent import remembered_trees
from naze.models.sklearn.adapter import check_fitted
from naze.models.units import Unit
from naze.models.xgboost.stored import learner
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError, blaming
from naze.runtime.libraries import lineage
from naze.runtime.threads import safe_from_fork
from naze.runtime.validation import listing

if TYPE_CHECKING:
    from naze.trees.ensemble import TreeEnsemble


_NO_PROBABILITY_FROM_PREDICT = ("binary:hinge", "binary:logitraw", "multi:softmax")
# Regressions that predict the sum of their trees. Any other passes it through something, as a later one may too.
_PLAIN_SUMS = ("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror", "reg:normal")


class XGBoostAdapter(BoosterAdapter):
    binary_losses = ("binary:logi", "reg:logistic")
    multiclass_losses = ("multi:",)
    logarithmic_losses = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:")
    ranking_losses = ("rank:",)
    score_losses = ("binary:hinge",)

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return bool(lineage(estimator, "xgboost") & {"XGBModel", "Booster"})

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        check_fitted(estimator)
        self.wrapped = "XGBModel" in lineage(estimator, "xgboost")
        self.booster = estimator.get_booster() if self.wrapped else estimator
        with blaming(estimator, "Check that it has been trained or loaded"):
            self.config = json.loads(self.booster.save_config())["learner"]
        sentinel = estimator.missing if self.wrapped else None
        self.missing = np.nan if sentinel is None else float(sentinel)

    @cached_property
    def _content(self) -> bytes:
        return bytes(self.booster.save_raw("ubj"))

    @cached_property
    def learner(self) -> Any:
        return learner(self._content)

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
    def _is_reshaped(self) -> bool:
        """Whether a regression's prediction differs from its margin by no usual link: several quantiles are sorted."""
        is_plain = self.loss in _PLAIN_SUMS or (self.loss == "reg:quantileerror" and self.n_outputs == 1)
        return self._unit_of_loss == "prediction" and not is_plain

    @cached_property
    def raw_unit(self) -> Unit:
        return "score" if self._is_reshaped else self._unit_of_loss

    @cached_property
    def unit(self) -> Unit:
        return "prediction" if self._is_reshaped else super().unit

    def output_names(self, k: int) -> list[str]:
        kind = self.loss.removeprefix("reg:").removesuffix("error")
        if kind in ("quantile", "expectile") and k > 1:
            levels = json.loads(self.config["objective"][f"{kind}_loss_param"][f"{kind}_alpha"])
            return [f"{kind} {level:g}" for level in levels]
        return ["mean", "log variance"] if kind == "normal" else super().output_names(k)

    @property
    def decides_by_highest(self) -> bool:
        return super().decides_by_highest and self.loss != "binary:logitraw"  # whose margin is cut at one half

    @cached_property
    def classes(self) -> list[Any] | None:
        return [0, 1] if self.loss == "binary:hinge" and not self.wrapped else super().classes

    @cached_property
    def _stored_labels(self) -> dict[int, Any]:
        columns = [j for j, kind in enumerate(self.booster.feature_types or ()) if kind == "c"]
        if not columns:
            return {}
        booster = self.learner["gradient_booster"]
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
        values = table.to_pandas().iloc[:, column]
        stored = self._stored_labels[column]
        if stored is None and values.dtype.kind in "biuf" and self._was_given_codes:
            return None
        labels = list(values.astype("category").cat.categories)
        if stored is None and isinstance(values.dtype, pd.CategoricalDtype):
            return labels
        if stored is not None and _cut_short(labels) == (stored["offsets"], _bytes(stored)):
            return labels
        cause = "releases before 3.1 keep none" if stored is None else "releases before 3.4 damage those not in ASCII"
        raise DataError(
            f"This XGBoost model does not hold the labels of column {table.names[column]!r} ({cause}). Give the "
            "column the category dtype that it had in training, with the same categories in the same order (a Parquet "
            "file keeps it), or train with XGBoost 3.4 or later. "
            "If the column holds the codes themselves, pass a NumPy array."
        )

    @property
    def _was_given_codes(self) -> bool:
        """Otherwise a column of whole numbers may as well hold labels, such as 12, 36 and 60 for the codes 0 to 2."""
        declared = self.wrapped and self.estimator.feature_types is not None
        return declared or self.feature_names is None

    def need(self, column: int) -> Need:
        return replace(super().need(column), strict=column in self.categories)

    def check_known(self, table: Table, column: int, codes: Any) -> None:
        values = table.cells[codes < 0, column]
        if unseen := dict.fromkeys(value for value in values if value == value):
            raise DataError(
                f"Column {table.names[column]!r} has the unknown category {listing(unseen)}, which XGBoost refuses. "
                "Correct it, or mark it as missing."
            )

    @cached_property
    def method(self) -> str | None:
        if not self.wrapped or self.loss in _NO_PROBABILITY_FROM_PREDICT:
            return None
        return "predict_proba" if self.is_classifier else "predict"

    def predict(self, rows: Any) -> Any:
        if self.method:
            return getattr(self.estimator, self.method)(rows)
        if self.loss in _NO_PROBABILITY_FROM_PREDICT:
            return self._linked(self.predict_raw(rows))
        return self.booster.predict(self._matrix(rows))

    def predict_raw(self, rows: Any) -> Any:
        return self.estimator.predict(rows if self.wrapped else self._matrix(rows), output_margin=True)

    def raw_with_offset(self, rows: Any, offset: Array) -> Any:
        if self.wrapped:
            return self.estimator.predict(rows, output_margin=True, base_margin=offset)
        matrix = self._matrix(rows)
        matrix.set_base_margin(offset)
        return self.booster.predict(matrix, output_margin=True)

    def raw_of_container(self, container: Any, positions: Array) -> Any:
        if not lineage(container, "xgboost"):
            return None
        best = self.booster.attr("best_iteration") if self.wrapped and self.has_trees else None
        rounds = (0, 0 if best is None else int(best) + 1)
        rows = container.slice(positions, allow_groups=True)
        return self.booster.predict(rows, output_margin=True, iteration_range=rounds)

    def _matrix(self, rows: Any) -> Any:
        from xgboost import DMatrix

        names = None if hasattr(rows, "columns") else self.feature_names
        return DMatrix(rows, feature_names=names, enable_categorical=True)

    def _linked(self, margin: Any) -> Any:
        if self.raw_unit == "logit":
            return softmax(margin, axis=1)
        return expit(margin) if self.raw_unit == "log-odds" else margin

    def raw(self, table: Table) -> Any:
        return self._fast_predict(table, margin=True)

    def response(self, table: Table) -> Any:
        if self.loss in _NO_PROBABILITY_FROM_PREDICT:
            return self._linked(self.raw(table))
        return self._fast_predict(table, margin=False)

    def _fast_predict(self, table: Table, margin: bool) -> Any:
        rows = self._quick_rows(table)
        if self.is_classifier and not margin:
            return self.estimator.predict_proba(rows, validate_features=False)
        if self.wrapped:
            return self.estimator.predict(rows, output_margin=margin, validate_features=False)
        if not self.has_trees:
            return self.booster.predict(self._matrix(rows), output_margin=margin, validate_features=False)
        return self.booster.inplace_predict(rows, predict_type="margin" if margin else "value", validate_features=False)

    def weights(self) -> Array | None:
        if self.has_trees or not self.wrapped:
            return None
        return np.atleast_2d(np.asarray(self.estimator.coef_, float)).T

    @property
    def has_trees(self) -> bool:
        return bool(self.config["gradient_booster"]["name"] != "gblinear")

    def trees(self) -> TreeEnsemble:
        from naze.models.xgboost.trees import read

        if not self.has_trees:
            return super().trees()
        return remembered_trees(self, safe_from_fork(self._signature), lambda: read(self))

    def _signature(self) -> Any:
        """Its own rough contributions for one row, whose base value depends on every leaf and every cover."""
        from xgboost import DMatrix

        if self.n_outputs > 1 or self._stored_labels:  # it may give no contributions for those
            return sha256(self._content).digest(), self.wrapped, repr(self.missing)
        row = DMatrix(np.full((1, self.booster.num_features()), np.nan), nthread=1)
        values = self.booster.predict(row, pred_contribs=True, approx_contribs=True, validate_features=False)
        settings = self.config, self.booster.attr("best_iteration"), self.wrapped, repr(self.missing)
        return weakref.ref(self.booster), self.booster.num_boosted_rounds(), values.tobytes(), settings


def release() -> tuple[int, ...]:
    from xgboost import __version__

    return tuple(map(int, re.findall(r"\d+", __version__)[:2]))


def _bytes(stored: Any) -> bytes:
    """The key is ``values`` before 3.5."""
    return bytes(value & 0xFF for value in stored.get("utf8_bytes", stored.get("values")))


def _cut_short(labels: list[Any]) -> tuple[list[int], bytes]:
    """Labels as XGBoost before 3.4 stores them: offsets count characters, and the bytes end at the last offset."""
    offsets = np.cumsum([0, *(len(str(label)) for label in labels)]).tolist()
    return offsets, "".join(map(str, labels)).encode()[: offsets[-1]]


def _decode_labels(stored: Any) -> list[Any] | None:
    if stored is None or "offsets" not in stored:
        return stored and list(stored["values"])
    text = _bytes(stored)
    if not text.isascii() and release() < (3, 4):
        return None
    try:
        return [text[start:stop].decode() for start, stop in pairwise(stored["offsets"])]
    except UnicodeDecodeError:
        return None
