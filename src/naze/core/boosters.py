"""Adapters for XGBoost, LightGBM and CatBoost: their wrappers and their native boosters alike."""

import json
import re
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
import pandas as pd

from naze.core.adapters import Adapter
from naze.core.arrays import plain
from naze.core.errors import DataError, listing
from naze.core.pipeline import lineage
from naze.core.table import Table
from naze.core.threads import allowed


class BoosterAdapter(Adapter):
    """What the three share: a loss that fixes the unit, and categories that must arrive typed."""

    binary_losses: tuple[str, ...]
    multiclass_losses: tuple[str, ...]
    logarithmic_losses: tuple[str, ...]
    score_losses: tuple[str, ...]

    @cached_property
    def loss(self) -> str:
        raise NotImplementedError

    @cached_property
    def raw_unit(self) -> str:
        units = {
            "log-odds": self.binary_losses,
            "logit": self.multiclass_losses,
            "log": self.logarithmic_losses,
            "score": self.score_losses,
        }
        otherwise = "score" if hasattr(self.estimator, "predict_proba") else "prediction"
        return next((unit for unit, losses in units.items() if self.loss.startswith(losses)), otherwise)

    def _classes(self, n_outputs: int) -> list[Any] | None:
        """A wrapper's labels, or the codes that a native booster was trained on."""
        if n_outputs > 1 and self.raw_unit == "log-odds":
            return None  # several yes-or-no outputs, not one choice
        labels = getattr(self.estimator, "classes_", None)
        if labels is not None and len(labels):
            return [plain(label) for label in labels]
        return list(range(max(n_outputs, 2))) if self.raw_unit in ("log-odds", "logit") else None

    def labels(self, table: Table) -> dict[int, list[Any] | None]:
        return self.categories if table.labelled else {}

    def _typed(self, table: Table) -> Any:
        """The table as the library takes it: a pandas frame with typed categories, or an array."""
        if not table.labelled:
            return table.native
        frame, labels = table.to_pandas().copy(deep=False), self.labels(table)
        for j, dtype in enumerate(frame.dtypes):
            if (known := labels.get(j)) is not None:
                codes = pd.Index(known).get_indexer(frame.iloc[:, j].astype(object))
                self.check_known(table, j, codes)
                frame.isetitem(j, pd.Categorical.from_codes(codes, known))
            elif j not in labels and dtype.kind not in "biuf":
                frame.isetitem(j, table.numbers(np.array([j]))[:, 0])
        return frame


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


class LightGBMAdapter(BoosterAdapter):
    binary_losses = ("binary", "cross_entropy ")
    multiclass_losses = ("multiclass",)
    logarithmic_losses = ("poisson", "gamma", "tweedie")
    score_losses = ("lambdarank", "rank_xendcg", "cross_entropy_lambda", "custom", "regression sqrt")

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        self.booster = getattr(estimator, "booster_", estimator)
        self.header = self.booster.model_to_string(num_iteration=1)

    def setting(self, name: str) -> str | None:
        found = re.search(rf"^{name}(?:=(.*))?$", self.header.partition("\nTree=")[0], re.MULTILINE)
        return found and (found[1] or "")

    @cached_property
    def loss(self) -> str:
        return f"{self.setting('objective') or 'custom'} "

    @cached_property
    def raw_unit(self) -> str:
        steepness = re.search(r"sigmoid:(\S+)", self.loss)
        return "score" if (steepness and float(steepness[1]) != 1) or " sqrt" in self.loss else super().raw_unit

    @cached_property
    def divisor(self) -> int:
        """Forest mode averages its rounds, but leaves the raw score undivided."""
        if self.setting("average_output") is None:
            return 1
        return int(max(self.booster.best_iteration, 0) or self.booster.current_iteration())

    @cached_property
    def feature_names(self) -> list[str] | None:
        names = self.booster.feature_name()
        return None if names == [f"Column_{j}" for j in range(len(names))] else list(names)

    @cached_property
    def n_features(self) -> int | None:
        return int(self.booster.num_feature())

    @cached_property
    def classes(self) -> list[Any] | None:
        return self._classes(self.booster.num_model_per_iteration())

    def spelling(self, name: str) -> str:
        return name.replace(" ", "_")

    @cached_property
    def categories(self) -> dict[int, list[Any] | None]:
        """LightGBM lists the labels of each typed column, but not which columns those were."""
        stored = self.booster.pandas_categorical or []
        ranges = (self.setting("feature_infos") or "").split()
        declared = re.search(r"\[categorical_feature: ([\d,]+)]", self.header)
        columns = {j for j, span in enumerate(ranges) if span[0] != "[" and span != "none"}
        columns |= {int(j) for j in declared[1].split(",")} if declared else set()
        return dict(zip(sorted(columns), stored, strict=True)) if len(columns) == len(stored) else {}

    @property
    def has_unplaced_categories(self) -> bool:
        return len(self.categories) != len(self.booster.pandas_categorical or ())

    def labels(self, table: Table) -> dict[int, list[Any] | None]:
        stored = self.booster.pandas_categorical or []
        if not stored or not table.labelled:
            return {}
        if not self.has_unplaced_categories:
            return self.categories
        dtypes = table.to_pandas().dtypes
        columns = [j for j, dtype in enumerate(dtypes) if dtype.kind not in "biuf"]
        if len(columns) != len(stored):
            raise DataError(
                f"This LightGBM model was trained with {len(stored)} category columns, but the data has "
                f"{len(columns)}. Give those columns the category dtype, as in training."
            )
        return dict(zip(columns, stored, strict=True))

    def _predict(self, table: Table, raw: bool) -> Any:
        data = self._typed(table)
        if isinstance(data, pd.DataFrame) and self.booster.pandas_categorical is None:
            data = table.numbers(np.arange(table.width))
        return self.booster.predict(data, raw_score=raw, num_threads=allowed(self.threads))

    def raw(self, table: Table) -> Any:
        return self._predict(table, raw=True) / self.divisor

    def response(self, table: Table) -> Any:
        return self._predict(table, raw=False)


class CatBoostAdapter(BoosterAdapter):
    binary_losses = ("Logloss", "CrossEntropy", "MultiLogloss", "MultiCrossEntropy", "Focal")
    multiclass_losses = ("MultiClass",)
    logarithmic_losses = ("Poisson", "Tweedie", "Cox", "SurvivalAft")
    score_losses = ("YetiRank", "PairLogit", "Query", "LambdaMart", "Stochastic", "RMSEWithUncertainty")

    @cached_property
    def loss(self) -> str:
        return str(self.estimator._object._get_loss_function_name() or "")

    @cached_property
    def feature_names(self) -> list[str] | None:
        names = self.estimator.feature_names_
        return None if not all(names) or names == [str(j) for j in range(len(names))] else list(names)

    @cached_property
    def n_features(self) -> int | None:
        return len(self.estimator.feature_names_)

    @cached_property
    def classes(self) -> list[Any] | None:
        return self._classes(np.size(self.estimator.get_scale_and_bias()[1]))

    @cached_property
    def categories(self) -> dict[int, list[Any] | None]:
        return dict.fromkeys(self.estimator.get_cat_feature_indices())

    def recognised(self, column: int, labels: list[str]) -> int:
        """How many of ``labels`` take another way through the trees than a label never seen."""
        rows = np.zeros((len(labels) + 1, self.n_features or 0), object)
        rows[:, column] = ["\N{OBJECT REPLACEMENT CHARACTER}", *labels]
        leaves = self.estimator.calc_leaf_indexes(rows)
        return int((leaves[1:] != leaves[0]).any(1).sum())

    def _predict(self, table: Table, kind: str) -> Any:
        from catboost import CatBoost

        data = table.native
        if table.labelled:
            data = table.to_pandas().set_axis(self.estimator.feature_names_, axis=1)
            for j in self.categories:
                if data.dtypes.iloc[j].kind in "fb" or data.iloc[:, j].hasnans:
                    data.isetitem(j, catboost_labels(table.cells[:, j], table.names[j]))
        return CatBoost.predict(self.estimator, data, prediction_type=kind, thread_count=allowed(self.threads))

    def raw(self, table: Table) -> Any:
        return self._predict(table, "RawFormulaVal")

    def response(self, table: Table) -> Any:
        kinds = {"log-odds": "Probability", "logit": "Probability", "log": "Exponent"}
        return self._predict(table, kinds.get(self.raw_unit, "RawFormulaVal"))


def catboost_labels(values: Any, column: str) -> list[Any]:
    """CatBoost takes strings and integers as labels; integers that became floats on the way are put back."""
    if pd.isna(values).any():
        raise DataError(
            f"Column {column!r} has missing values, which CatBoost refuses in a category column. "
            "Fill them with the label that was used in training."
        )
    return [int(value) if isinstance(value, float) and value.is_integer() else value for value in values.tolist()]
