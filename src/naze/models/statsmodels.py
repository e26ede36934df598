"""The fitted results of statsmodels."""

from functools import cached_property
from typing import Any

from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.runtime.libraries import lineage


class StatsmodelsAdapter(Adapter):
    """Without a formula, statsmodels takes columns by position whatever their names, so naze orders them."""

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return bool(lineage(estimator, "statsmodels") & {"ResultsWrapper", "Results"})

    @cached_property
    def method(self) -> str:
        return "predict"

    @cached_property
    def feature_names(self) -> list[str] | None:
        model = self.estimator.model
        columns = getattr(model.data.orig_exog, "columns", None)
        if columns is None or getattr(model, "formula", None):  # a formula finds its columns by name itself
            return None
        return [str(name) for name in columns]

    def rows_for(self, table: Table) -> Any:
        return table.to_pandas().copy() if table.named else table.expendable()

    def predict(self, rows: Any) -> Any:
        return self.estimator.predict(rows)
