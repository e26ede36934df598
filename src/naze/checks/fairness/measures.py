"""Rates and means for each group, with intervals for them and for their gaps and ratios.

A rate has Wilson's interval, and a mean Student's. Those of a gap or a ratio are recovered from the two groups' own
(MOVER), so they hold at rates of 0 and 1 too.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from naze.checks.fairness.attributes import Attribute
from naze.checks.fairness.outcomes import Outcome, Quantity
from naze.runtime.arrays import Array

type MeasureName = Literal[
    "decision rate",
    "true positive rate",
    "false positive rate",
    "calibration error",
    "mean prediction",
    "mean error",
    "mean absolute error",
]


class Estimates(NamedTuple):
    value: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Measure:
    """A mean in each group over ``rows`` rows, and NaN where there is none. A rate needs no standard ``deviation``."""

    value: Array
    rows: Array
    deviation: Array | None

    def estimates(self, alpha: float = 0.05) -> Estimates:
        """With intervals that miss with probability ``alpha``."""
        n = np.where(self.rows > 0, self.rows, np.nan)
        if self.deviation is not None:
            reach = stdtrit(n - 1, 1 - alpha / 2) * self.deviation / np.sqrt(n)
            return Estimates(self.value, self.value - reach, self.value + reach)
        z = ndtri(1 - alpha / 2)
        centre = (n * self.value + z**2 / 2) / (n + z**2)
        reach = z * np.sqrt(n * self.value * (1 - self.value) + z**2 / 4) / (n + z**2)
        return Estimates(self.value, (centre - reach).clip(0, self.value), (centre + reach).clip(self.value, 1))

    def gaps(self, alpha: float = 0.05) -> Estimates:
        """(groups, groups): the row's value less the column's."""
        value, low, high = self.estimates(alpha)
        gap = value[:, None] - value
        below = np.hypot((value - low)[:, None], high - value)
        return Estimates(gap, gap - below, gap + below.T)

    def ratios(self, alpha: float = 0.05) -> Estimates:
        """(groups, groups): the row's rate over the column's; NaN where both are zero."""
        value, low, high = self.estimates(alpha)
        product = np.outer(value, value)
        of_low = low * (2 * value - low)
        of_high = high * (2 * value - high)
        root = np.sqrt((product**2 - np.outer(of_low, of_high)).clip(0))
        with np.errstate(divide="ignore", invalid="ignore"):
            lowest = np.where(value[:, None] > 0, of_low[:, None] / (product + root), 0)
            return Estimates(value[:, None] / value, lowest, 1 / lowest.T)


def measures_of(outcome: Outcome, attribute: Attribute) -> dict[MeasureName, Measure]:
    """All that can be measured with what is known of the outcome."""
    given, true = outcome.given, outcome.true
    found: dict[MeasureName, Measure] = {}
    if isinstance(outcome, Quantity):
        found["mean prediction"] = _mean(given, attribute)
        if true is not None:
            found["mean error"] = _mean(given - true, attribute)
            found["mean absolute error"] = _mean(np.abs(given - true), attribute)
        return found
    found["decision rate"] = _rate(given, np.ones(len(given), bool), attribute)
    if true is not None:
        found["true positive rate"] = _rate(given, true, attribute)
        found["false positive rate"] = _rate(given, ~true, attribute)
        if outcome.chance is not None:
            found["calibration error"] = _mean(outcome.chance - true, attribute)
    return found


def _rate(given: Array, among: Array, attribute: Attribute) -> Measure:
    rows = np.bincount(attribute.codes[among], minlength=len(attribute.groups))
    hits = np.bincount(attribute.codes[among & given], minlength=len(attribute.groups))
    return Measure(hits / np.where(rows > 0, rows, np.nan), rows, None)


def _mean(values: Array, attribute: Attribute) -> Measure:
    grouped = pd.Series(values).groupby(attribute.codes)
    return Measure(grouped.mean().to_numpy(), attribute.sizes, grouped.std().to_numpy())
