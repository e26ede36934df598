"""Wrappers that fit one classifier for each class or output. Their raw score is their members', side by side."""

from functools import cached_property
from typing import Any

import numpy as np

from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.models.sklearn.adapter import EstimatorAdapter, kept_classes
from naze.models.sklearn.compositions import as_distribution
from naze.models.sklearn.wrappers import unwrap
from naze.models.units import Unit
from naze.runtime.arrays import Array
from naze.runtime.errors import NazeError
from naze.runtime.libraries import stock_name


class OneForEachAdapter(EstimatorAdapter):
    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return stock_name(estimator) in ("OneVsRestClassifier", "MultiOutputClassifier")

    @cached_property
    def _members(self) -> list[tuple[list[Any], Adapter]]:
        """Each one's steps and adapter; none unless their raw scores are all of one kind that naze knows."""
        from naze.models.registry import adapter_for

        try:
            inside = [unwrap(member) for member in self.estimator.estimators_]
            members = [(each.steps, adapter_for(each.estimator, self.threads)) for each in inside]
        except NazeError:
            return []
        kinds = {(adapter.raw_unit, len(adapter.classes or ()) == 2) for _, adapter in members}
        is_linked = kinds <= {("log-odds", True), ("logit", False)}
        return members if is_linked or (kinds == {("probability", True)} and self._is_normalised) else []

    @property
    def _is_normalised(self) -> bool:
        """Whether the members' probabilities are divided by their sum."""
        return len(self.classes or ()) > 2

    @cached_property
    def raw_unit(self) -> Unit:
        if not self._members:
            return super().raw_unit
        all_log_odds = all(adapter.raw_unit == "log-odds" for _, adapter in self._members)
        return "log-odds" if all_log_odds and not self._is_normalised else "score"

    @property
    def decides_by_highest(self) -> bool:
        """Forests may tie, and the wrapper has its own way with that."""
        return self.classes is not None and {adapter.raw_unit for _, adapter in self._members} == {"log-odds"}

    def linked(self, raw: Array) -> Array:
        if not self._members or not self._is_normalised:
            return super().linked(raw)
        return as_distribution(self._members[0][1].linked(raw))

    def raw(self, table: Table) -> Any:
        if not self._members or any(steps or not adapter.feature_names for steps, adapter in self._members):
            return super().raw(table)
        return np.hstack([_as_columns(adapter.raw(table)) for _, adapter in self._members])

    def predict_raw(self, rows: Any) -> Any:
        if not self._members:
            return super().predict_raw(rows)
        return np.hstack([_raw_score(steps, adapter, rows) for steps, adapter in self._members])


def _raw_score(steps: list[Any], adapter: Adapter, rows: Any) -> Any:
    for step in steps:
        rows = step.transform(rows)
    return _as_columns(adapter.predict_raw(rows))


def _as_columns(raw: Any) -> Any:
    scores = np.asarray(raw)
    return scores[:, None] if scores.ndim == 1 else scores[:, kept_classes(scores.shape[1])]
