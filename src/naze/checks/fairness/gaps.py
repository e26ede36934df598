"""Which gaps between groups are both large and beyond chance.

Every pair of groups is tested, so the chance of a false alarm is divided among the pairs (Bonferroni).
"""

from dataclasses import dataclass

import numpy as np

from naze.checks.fairness.attributes import LEAST_ROWS, Attribute
from naze.checks.fairness.measures import Measure, MeasureName
from naze.checks.fairness.outcomes import Outcome, Quantity
from naze.results.base import number
from naze.results.check import Verdict
from naze.runtime.arrays import Array
from naze.runtime.language import tr

FOUR_FIFTHS = 0.8
ALPHA = 0.05
"""The chance of a false alarm about the decisions, over all attributes and classes."""
OTHER_ALPHA = 0.01
"""The same for each other measure."""
DOUBTFUL_GAP = 0.15
"""Decision rates this far apart never pass, even where the rows are too few to rule out chance."""
RATE_GAP = 0.1
CALIBRATION_GAP = 0.05
MEAN_GAP = 0.25
"""In standard deviations. Cut at the median, scores this far apart give a ratio of about four fifths."""
PLAIN_WORDS = {
    "true positive rate": "That is the share of the true cases that the model finds.",
    "false positive rate": "That is the share of the other cases that the model wrongly calls so.",
    "calibration error": "That is how far the stated chances lie above the true share.",
}


@dataclass(frozen=True)
class Gap:
    """Between the groups at the positions ``high`` and ``low``."""

    verdict: Verdict
    sentence: str
    outcome: Outcome
    high: int
    low: int


def decision_gap(attribute: Attribute, outcome: Outcome, rates: Measure, n_tests: int) -> Gap | None:
    """The pair of groups that most surely breaks the four-fifths rule, if any does."""
    pairs = _pairs(attribute.is_judged)
    n_comparisons = n_tests * pairs.sum() / 2
    ratios = rates.ratios(ALPHA / n_comparisons)
    is_under = pairs & (ratios.value < FOUR_FIFTHS - 1e-12)
    if not is_under.any():
        return None
    low, high = _least(ratios.high, is_under)
    shown = rates.ratios()
    sentence = tr(
        "The model decides “{outcome}” for {low_rate:.1%} of {low} and {high_rate:.1%} of {high}: a ratio of "
        "{ratio:.2f} (95% interval {least:.2f} to {most:.2f}), under four fifths.",
        outcome=outcome.name,
        low=attribute.groups[low],
        high=attribute.groups[high],
        low_rate=rates.value[low],
        high_rate=rates.value[high],
        ratio=shown.value[low, high],
        least=shown.low[low, high],
        most=shown.high[low, high],
    )
    if ratios.high[low, high] < 1:
        return Gap("fail" if ratios.high[low, high] < FOUR_FIFTHS else "warn", sentence, outcome, high, low)
    is_wide = rates.value[high] - rates.value[low] >= DOUBTFUL_GAP
    sentence = tr("{finding} With these rows and this many comparisons, that may be chance.", finding=sentence)
    is_doubtful = is_wide or n_comparisons == 1  # among many, chance alone puts some ratio under the rule
    return Gap("warn" if is_doubtful and not attribute.is_combination else "pass", sentence, outcome, high, low)


def other_gap(attribute: Attribute, outcome: Outcome, name: MeasureName, measure: Measure, n_tests: int) -> Gap | None:
    """The pair of groups that most surely differ in any other measure, if they do by much."""
    pairs = _pairs(measure.rows >= LEAST_ROWS)
    if not pairs.any():
        return None
    gaps = measure.gaps(OTHER_ALPHA / n_tests / (pairs.sum() / 2))
    is_clear = pairs & (gaps.value > _least_gap(outcome, name)) & (gaps.low > 0)
    if not is_clear.any():
        return None
    high, low = _least(-gaps.low, is_clear)
    sentence = tr(
        "The {measure} of “{outcome}” is {high_value} for {high} and {low_value} for {low}.",
        measure=tr(name),
        outcome=outcome.name,
        high=attribute.groups[high],
        low=attribute.groups[low],
        high_value=value_text(name, measure.value[high]),
        low_value=value_text(name, measure.value[low]),
    )
    if name in PLAIN_WORDS:
        sentence += " " + tr(PLAIN_WORDS[name])
    return Gap("warn", sentence, outcome, high, low)


def value_text(name: str, value: float) -> str:
    """A measure's value, or a ratio, as people read it."""
    if name == "ratio":
        return f"{value:.2f}"
    if name == "calibration error":
        return f"{value:+.1%}"
    return f"{value:.1%}" if name.endswith("rate") else number(value)


def _least_gap(outcome: Outcome, name: MeasureName) -> float:
    if not isinstance(outcome, Quantity):
        return CALIBRATION_GAP if name == "calibration error" else RATE_GAP
    values = outcome.given if name == "mean prediction" else outcome.given - outcome.true
    rounding = 1e-6 * np.abs(outcome.given).mean()
    return float(max(MEAN_GAP * values.std(), rounding))


def _pairs(is_judged: Array) -> Array:
    return np.asarray(np.outer(is_judged, is_judged) & ~np.eye(len(is_judged), dtype=bool))


def _least(values: Array, among: Array) -> tuple[int, int]:
    row, column = np.argwhere(among)[values[among].argmin()]
    return int(row), int(column)
