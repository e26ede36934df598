"""The models of scikit-survival."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from naze.data.needs import Need
from naze.data.table import Table
from naze.models.sklearn.adapter import EstimatorAdapter, not_fitted
from naze.models.units import Task, Unit
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.libraries import lineage

if TYPE_CHECKING:
    from naze.trees.ensemble import TreeEnsemble

_COX = {"CoxPHSurvivalAnalysis", "CoxnetSurvivalAnalysis"}
_BOOSTED = {"GradientBoostingSurvivalAnalysis", "ComponentwiseGradientBoostingSurvivalAnalysis"}
_FORESTS = {"SurvivalTree", "_BaseSurvivalForest"}


class SksurvAdapter(EstimatorAdapter):
    """``predict`` gives a risk, which is higher for an earlier event; or, for some models, the time itself."""

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return "SurvivalAnalysisMixin" in lineage(estimator, "sksurv")

    def __init__(self, estimator: Any, threads: int) -> None:
        self._own_kinds = lineage(estimator, "sksurv")
        if not any(name.endswith("_") for name in vars(estimator)):
            raise not_fitted(estimator)
        super().__init__(estimator, threads)

    def _choose_method(self) -> str:
        return "predict"

    @cached_property
    def task(self) -> Task:
        return "survival"

    @cached_property
    def unit(self) -> Unit:
        if not getattr(self.estimator, "_predict_risk_score", True):
            return "time"
        return "log-hazard" if self._own_kinds & (_COX | _BOOSTED) else "risk"

    @cached_property
    def raw_unit(self) -> Unit:
        is_exponential = self._own_kinds & {"IPCRidge", "BaseSurvivalSVM", *_BOOSTED}
        return "log-time" if self.unit == "time" and is_exponential else self.unit

    def need(self, column: int) -> Need:
        return Need("anything" if hasattr(self.estimator, "kernel") else "number")

    def predict_raw(self, rows: Any) -> Any:
        return np.log(self.predict(rows)) if self.raw_unit == "log-time" else self.predict(rows)

    def response(self, table: Table) -> Any:
        """A forest's own call adds up whole curves, which takes time and memory for every event time."""
        if not self._own_kinds & _FORESTS or not self._is_stock:
            return super().response(table)
        rows = np.ascontiguousarray(table.numbers(), np.float32)
        return sum(risks[tree.apply(rows)] for tree, risks in self._leaf_risks)

    def raw(self, table: Table) -> Any:
        return np.log(self.response(table)) if self.raw_unit == "log-time" else self.response(table)

    @property
    def _is_stock(self) -> bool:
        return type(self.estimator).__module__.startswith("sksurv.")

    def weights(self) -> Array | None:
        model, kinds = self.estimator, self._own_kinds
        if "CoxnetSurvivalAnalysis" in kinds:
            return np.asarray(model.coef_[:, -1:])  # predict takes the last penalty of the path
        if "ComponentwiseGradientBoostingSurvivalAnalysis" in kinds:
            return np.asarray(model.coef_[1:, None])  # the first is the intercept
        if "FastSurvivalSVM" in kinds:
            return np.asarray(model.coef_[:, None] * (-1 if self.unit == "risk" else 1))
        if "NaiveSurvivalSVM" in kinds:
            return np.asarray(-model.coef_.T)
        return super().weights() if kinds & {"CoxPHSurvivalAnalysis", "IPCRidge"} else None

    @property
    def has_trees(self) -> bool:
        return bool(self._own_kinds & {*_FORESTS, "GradientBoostingSurvivalAnalysis"})

    @cached_property
    def _leaf_risks(self) -> list[tuple[Any, Array]]:
        """Each tree, with its share of the risk at each node: the cumulative hazard summed over the event times."""
        members = getattr(self.estimator, "estimators_", [self.estimator])
        found = []
        for member in members:
            hazards = member.tree_.value[:, :, 0]
            risks = hazards[:, 0] if member.low_memory else hazards @ member.is_event_time_.astype(float)
            found.append((member.tree_, risks / len(members)))
        return found

    def gains(self) -> None:
        if self._own_kinds & _FORESTS:
            raise UnsupportedModelError(
                "A survival tree splits by the log-rank test, and keeps no gain. Use naze.permutation_importance."
            )

    def trees(self) -> TreeEnsemble:
        from naze.models.sklearn.trees import sum_of

        if not self.has_trees:
            raise UnsupportedModelError("it is not a tree model")
        model = self.estimator
        if self._own_kinds & _FORESTS:
            members = getattr(model, "estimators_", [model])
            values = [risks[:, None] for _, risks in self._leaf_risks]
        else:
            members = model.estimators_[:, 0]
            rates = model.learning_rate * getattr(model, "_scale", np.ones(len(members)))  # dropout weighs each tree
            values = [member.tree_.value[:, :, 0] * rate for member, rate in zip(members, rates, strict=False)]
        return sum_of(self, [(member, value, 0, None) for member, value in zip(members, values, strict=True)])
