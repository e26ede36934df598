"""InterpretML's Explainable Boosting Machines."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from naze.data.needs import Need
from naze.data.table import Table
from naze.models.lookups import Lookup, Lookups
from naze.models.sklearn.adapter import EstimatorAdapter, not_fitted
from naze.models.units import Unit
from naze.runtime.arrays import Array
from naze.runtime.errors import blaming
from naze.runtime.libraries import lineage

_UNITS: dict[str, Unit] = {"identity": "prediction", "log": "log", "logit": "log-odds", "mlogit": "logit"}


class EBMAdapter(EstimatorAdapter):
    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return "EBMModel" in lineage(estimator, "interpret")

    def __init__(self, estimator: Any, threads: int) -> None:
        if not hasattr(estimator, "term_scores_"):
            raise not_fitted(estimator)
        super().__init__(estimator, threads)

    @cached_property
    def raw_unit(self) -> Unit:
        return _UNITS.get(self.estimator.link_, "score")

    @cached_property
    def feature_names(self) -> list[str] | None:
        """It makes up names for an array's columns."""
        names = list(self.estimator.feature_names_in_)
        return None if names == [f"feature_{j:04}" for j in range(len(names))] else names

    def need(self, column: int) -> Need:
        return Need("number" if self.estimator.feature_types_in_[column] == "continuous" else "anything")

    def predict_raw(self, rows: Any) -> Any:
        if self.task == "regression" and self.raw_unit == "score":
            return self.estimator.eval_terms(rows).sum(1) + self.estimator.intercept_
        return super().predict_raw(rows)

    def lookups(self) -> Lookups:
        model = self.estimator
        terms = zip(model.term_features_, model.term_scores_, model.bin_weights_, strict=True)
        tables = [Lookup(columns, scores.reshape(*cover.shape, -1), cover) for columns, scores, cover in terms]
        return Lookups(tables, np.atleast_1d(model.intercept_), self._cells)

    @cached_property
    def _numbering(self) -> Any:
        """A copy whose terms hold the numbers of their own cells, so that the library itself bins the rows."""
        model = copy(self.estimator)
        model.term_scores_ = [np.arange(cover.size, dtype=float).reshape(cover.shape) for cover in model.bin_weights_]
        model.intercept_ = 0.0
        return model

    def _cells(self, table: Table) -> Array:
        with blaming(self.estimator):
            return np.asarray(self._numbering.eval_terms(self.rows_for(table)).T, np.intp)

    def gains(self) -> tuple[Array, str]:
        """The columns of a term have equal parts in it."""
        gains = np.zeros(self.estimator.n_features_in_)
        for columns, size in zip(self.estimator.term_features_, self.estimator.term_importances(), strict=True):
            gains[list(columns)] += size / len(columns)
        return gains, "mean size of the terms"
