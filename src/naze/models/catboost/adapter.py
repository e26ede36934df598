"""CatBoost's wrappers and its native booster alike."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from naze.data.table import Table
from naze.models.booster import BoosterAdapter
from naze.runtime.errors import DataError
from naze.runtime.threads import allowed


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
