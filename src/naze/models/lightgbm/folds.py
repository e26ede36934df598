"""What ``lightgbm.cv`` returns: one booster for each fold, explained as their mean."""

from dataclasses import replace
from typing import Any

import numpy as np

from naze.data.needs import Need
from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.models.lightgbm.adapter import LightGBMAdapter
from naze.models.units import LINKED_UNITS
from naze.runtime.errors import ModelError
from naze.runtime.libraries import lineage


class CVBoosterAdapter(Adapter):
    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return "CVBooster" in lineage(estimator, "lightgbm")

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        if not estimator.boosters:
            raise ModelError("This CVBooster holds no boosters. Call lightgbm.cv with return_cvbooster=True.")
        self.folds = [LightGBMAdapter(booster, threads) for booster in estimator.boosters]
        first = self.folds[0]
        self.unit, self.task, self.classes = first.unit, first.task, first.classes
        self.feature_names, self.n_features, self.categories = first.feature_names, first.n_features, first.categories
        # No link leads from the mean of the raw scores to the mean of the predictions.
        self.raw_unit = "score" if first.raw_unit in LINKED_UNITS else first.raw_unit

    @property
    def is_mean_of_logs(self) -> bool:
        return self.folds[0].raw_unit == "log"

    def predict(self, rows: Any) -> Any:
        return np.mean(self.estimator.predict(rows), 0)

    def predict_raw(self, rows: Any) -> Any:
        return np.mean([fold.predict_raw(rows) for fold in self.folds], 0)

    def raw(self, table: Table) -> Any:
        return np.mean([fold.raw(table) for fold in self.folds], 0)

    def rows_for(self, table: Table) -> Any:
        return self.folds[0].rows_for(table)

    def takes_as_is(self, table: Table) -> bool:
        return self.folds[0].takes_as_is(table)

    def need(self, column: int) -> Need:
        return replace(super().need(column), is_coded=any(fold.need(column).is_coded for fold in self.folds))

    def spelling(self, name: str) -> str:
        return self.folds[0].spelling(name)

    @property
    def wants_names(self) -> bool:
        return False

    @property
    def uses_openmp(self) -> bool:
        return True
