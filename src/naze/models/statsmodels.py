"""The fitted results of statsmodels."""

import re
from functools import cached_property
from typing import Any

from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.models.units import Unit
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
        if formula := getattr(model, "formula", None):
            return _named_in(str(formula).partition("~")[2], getattr(model.data.frame, "columns", ()))
        columns = getattr(model.data.orig_exog, "columns", None)
        return None if columns is None else [str(name) for name in columns]

    @cached_property
    def unit(self) -> Unit:
        model = self.estimator.model
        kinds = lineage(model, "statsmodels") | lineage(getattr(model, "family", None), "statsmodels")
        return "probability" if kinds & {"BinaryModel", "Binomial", "MultinomialModel"} else "prediction"

    def rows_for(self, table: Table) -> Any:
        return table.to_pandas().copy() if table.named else table.expendable()

    def predict(self, rows: Any) -> Any:
        return self.estimator.predict(rows)


def _named_in(terms: str, columns: Any) -> list[str] | None:
    """The columns that the right side of a formula mentions. A lone dot stands for all."""
    if re.search(r"(?<![\w)])\.(?!\w)", terms):
        return None
    return [str(name) for name in columns if re.search(rf"(?<!\w){re.escape(str(name))}(?!\w)", terms)] or None
