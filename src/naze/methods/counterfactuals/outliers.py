"""The goal of an outlier detector: to call a row an inlier, or an outlier."""

from typing import Any

import numpy as np

from naze.data.table import Table
from naze.methods.counterfactuals.goal import Bounds, Goal, with_ties
from naze.models.outputs import Outputs
from naze.models.sklearn.adapter import mean_path_length
from naze.problem import Problem
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, UnsupportedModelError


class OutlierGoal(Goal):
    """A row is an inlier where ``sign * (score - cutoff)`` is not negative."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        detector, unit = self.model.estimator, self.outputs.unit
        is_pyod = unit == "anomaly score"
        self.sign, self.inlier_label = (-1.0, 0) if is_pyod else (1.0, 1)
        self.cutoff = float(detector.threshold_) if is_pyod else 0.0
        if unit == "path length":
            self.cutoff = float(-np.log2(-detector.offset_) * mean_path_length(np.array(detector.max_samples_)))
        is_inlier = self._are_inliers(problem.rows.table)
        self.wants_inlier = ~is_inlier if problem.asked is None else np.full(len(is_inlier), self._read(problem.asked))
        self.follows_outputs = bool((is_inlier == (self.sign * (problem.own[:, 0] - self.cutoff) >= 0)).all())

    def _read(self, asked: Any) -> bool:
        if not isinstance(asked, str) or asked not in ("inlier", "outlier"):
            raise ArgumentError(f"target must be 'inlier', 'outlier' or a range of the score; got {asked!r}.")
        return asked == "inlier"

    def _are_inliers(self, table: Table) -> Array:
        labels = self.model.decisions(table)
        if labels is None:
            raise ArgumentError(f"{self.model.name} has no predict, so target must be a range of its score.")
        return np.asarray(labels == self.inlier_label)

    def _signs(self, source: Any) -> Array:
        return np.where(self.wants_inlier[source], self.sign, -self.sign)

    def margins(self, own: Array, source: Array) -> Array:
        return np.asarray(self._signs(source) * (own[:, 0] - self.cutoff))

    def holds(self, table: Table, source: Array) -> Array:
        return np.asarray(self._are_inliers(table) == self.wants_inlier[source])

    def shown(self, own: Array, source: Array) -> Array:
        return own[:, 0]

    def bounds(self, row: int, raw: Outputs) -> Bounds:
        if not self.follows_outputs or raw.unit != self.outputs.unit:
            raise UnsupportedModelError("naze does not know how it decides")
        sign = self._signs([row])
        return Bounds(sign[:, None], with_ties(sign * self.cutoff, wins=self.wants_inlier[row]))

    def as_fields(self) -> dict[str, Any]:
        return {"target": np.where(self.wants_inlier, "inlier", "outlier").astype(object)}
