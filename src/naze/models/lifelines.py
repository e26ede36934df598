"""The regression fitters of lifelines."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from naze.data.needs import Need
from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.models.formulas import Formula
from naze.models.sklearn.adapter import not_fitted
from naze.models.units import Task, Unit
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.libraries import lineage

_COX = {"SemiParametricPHFitter", "CoxTimeVaryingFitter"}
_ACCELERATED = {"WeibullAFTFitter", "LogNormalAFTFitter", "LogLogisticAFTFitter"}


class LifelinesAdapter(Adapter):
    """A Cox model gives its log partial hazard, an accelerated one its median time, and any other its expected time."""

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return "BaseFitter" in lineage(estimator, "lifelines")

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        if "RegressionFitter" not in lineage(estimator, "lifelines"):
            raise UnsupportedModelError(
                f"{type(estimator).__name__} gives one curve for all rows, so no feature acts on it. "
                "Fit a regression, such as CoxPHFitter."
            )
        self._fitter = vars(estimator).get("_model", estimator)
        if not hasattr(self._fitter, "regressors"):
            raise not_fitted(estimator)
        self._kinds = lineage(self._fitter, "lifelines")
        self._sources: dict[str, Any] = self._fitter.regressors.mappings
        self.task: Task | None = "survival"
        self.method = "predict_expectation"
        self.unit: Unit = "time"
        if self._kinds & _COX:
            self.method, self.unit = "predict_log_partial_hazard", "log-hazard"
        elif self._kinds & _ACCELERATED:
            self.method, self.raw_unit = "predict_median", "log-time"

    @cached_property
    def _linear_part(self) -> str | None:
        """The one parameter that depends on the row, if the raw output is linear in its columns."""
        if self._kinds & _COX:
            return "beta_"
        if self._kinds & _ACCELERATED and not self._columns_of(self._fitter._ancillary_parameter_name):
            return str(self._fitter._primary_parameter_name)
        return None

    def _columns_of(self, parameter: str) -> list[str]:
        source = self._sources[parameter]
        if isinstance(source, list):
            return [name for name in source if name != "Intercept"]
        return self._formula_of(parameter).feature_names_in_

    @cached_property
    def formula(self) -> Formula | None:
        part = self._linear_part
        return None if part is None or isinstance(self._sources[part], list) else self._formula_of(part)

    def _formula_of(self, parameter: str) -> Formula:
        return Formula(partial(self._sources.get, parameter), None, {})

    @cached_property
    def _columns(self) -> list[Any]:
        """As lifelines keeps them, which may be as numbers."""
        if self.formula is not None:
            return self.formula.labels
        columns = [name for parameter in self._sources for name in self._columns_of(parameter)]
        strata = None if self._linear_part else getattr(self._fitter, "strata", None)
        return list(dict.fromkeys([*columns, *([strata] if isinstance(strata, str) else strata or ())]))

    @cached_property
    def feature_names(self) -> list[str]:
        return [str(name) for name in self._columns]

    @property
    def has_order(self) -> bool:
        return self.formula is None and bool(self._kinds & _COX)  # the other fitters sort their columns

    def need(self, column: int) -> Need:
        return Need("number" if self._linear_part else "anything")

    def rows_for(self, table: Table) -> Any:
        return table.to_pandas().copy()

    def predict(self, rows: Any) -> Any:
        answer = getattr(self.estimator, str(self.method))(rows.reset_index(drop=True))
        return answer.sort_index() if isinstance(answer, pd.Series | pd.DataFrame) else answer  # strata come grouped

    def response(self, table: Table) -> Any:
        if self._linear_part is None:
            return super().response(table)
        return np.exp(self.raw(table)) if self.raw_unit == "log-time" else self.raw(table)

    def raw(self, table: Table) -> Any:
        if (weights := self.weights()) is not None:
            return table.numbers() @ weights + self._intercept
        return np.log(self.response(table)) if self.raw_unit == "log-time" else self.response(table)

    def weights(self) -> Array | None:
        return None if self._linear_part is None else self._slopes

    @cached_property
    def _slopes(self) -> Array:
        known = self._fitter.params_ if self._kinds & _COX else self._fitter.params_[self._linear_part]
        return np.asarray(known.loc[self._columns], float)[:, None]

    @cached_property
    def _intercept(self) -> float:
        fitter = self._fitter
        if self._kinds & _COX:  # its hazard is relative to that of the mean row
            return -float(np.asarray(fitter._norm_mean) @ np.asarray(fitter.params_))
        intercept = float(fitter.params_[self._linear_part].get("Intercept", 0))
        if "WeibullAFTFitter" not in self._kinds:
            return intercept
        shape = np.exp(fitter.params_["rho_"].get("Intercept", 0))
        return float(intercept + np.log(np.log(2)) / shape)
