"""The search for rules whose rows have more loss than expected.

A rule's score is the likelihood ratio of Kulldorff's scan statistic, in units of the losses' dispersion, less a price
for each condition. A beam search finds the best rule. Its rows are then expected to have the loss that they have, so
the next search finds something else: another spot, or a worse one inside it.

The first searches count only the excess inside a rule, so that a wide and mild spot does not swallow a bad one. Once
that finds nothing clear, the lack of loss outside counts too, which tells more about wide spots.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from naze.methods.weak_spots.variables import Variable
from naze.runtime.arrays import Array
from naze.runtime.jit import kernel, step

BEAM = 6
CLEAR = 10.0
"""A score that chance seldom gives."""
SECOND_EDGE = 4.0
"""The further price of a range with two edges."""


class Test(NamedTuple):
    """A variable lies in the bins from ``low`` to ``high``; or, if ``negated``, in any other."""

    variable: int
    low: int
    high: int
    negated: bool

    def passes(self, codes: Array) -> Array:
        return np.asarray(((codes >= self.low) & (codes <= self.high)) != self.negated)


type Rule = frozenset[Test]


class Search:
    """On the ``rows`` given, whose ``losses`` are not negative."""

    def __init__(self, variables: list[Variable], rows: Array, losses: Array, max_conditions: int, least: int) -> None:
        self.max_conditions = max_conditions
        self.least = least
        self.by_variable = np.stack([variable.codes[rows] for variable in variables])
        self.by_row = np.ascontiguousarray(self.by_variable.T)
        self.n_bins = np.array([len(variable.levels) for variable in variables])
        self.is_ordered = np.array([variable.edges is not None for variable in variables])
        # A little under the best score that one condition gets by chance. Few bins have fewer chances.
        self.least_prices = 0.8 * np.log(len(variables) ** 2 * self.n_bins)
        self.losses = np.minimum(losses, np.quantile(losses[losses > 0], 0.99))  # so that no outlier makes a rule
        self.expected = np.full(len(rows), self.losses.mean())
        self.total = float(self.losses.sum())
        self.counts_outside = False

    def rules(self) -> Iterator[Rule]:
        """One after another, as long as they are worth their price. The best of all gets its chance in any case."""
        bar = -np.inf
        while True:
            self.dispersion = float(np.mean((self.losses - self.expected) ** 2 / self.expected))
            if self.dispersion <= 1e-12 * self.losses.mean():
                return
            self._scans: dict[Rule, tuple[Array, Array]] = {}
            self.prices = self.least_prices
            score, rule = self._best()
            if not self.counts_outside and score <= CLEAR:
                self.counts_outside = True
                continue
            if score <= bar:
                return
            if score > 3 * CLEAR and len(rule) > 1:  # so plain a spot can do without conditions that may be chance
                self.prices = 1.7 * self.least_prices
                _, rule = self._best()
            yield rule
            self._expect(rule)
            bar = 0.0

    def _best(self) -> tuple[float, Rule]:
        best: tuple[float, Rule] = (-np.inf, frozenset())
        beam = [best]
        for _ in range(self.max_conditions):
            found = {rule: score for _, parent in beam for score, rule in self._extended(parent)}
            beam = sorted(((score, rule) for rule, score in found.items()), key=lambda each: -each[0])[:BEAM]
            if beam:
                beam[0] = self._polished(*beam[0])
                best = max(best, beam[0], key=lambda each: each[0])
        return best

    def _polished(self, score: float, rule: Rule) -> tuple[float, Rule]:
        """Choose each condition again, given the others, until none improves."""
        others = [each for test in sorted(rule) for each in self._extended(rule - {test})]
        better = max(others, key=lambda each: each[0], default=(score, rule))
        return self._polished(*better) if better[0] > score + 1e-9 else (score, rule)

    def _extended(self, rule: Rule) -> list[tuple[float, Rule]]:
        """The rule with the best condition on one more variable, for the variables that score best."""
        if rule not in self._scans:
            sums = _histograms(self.by_row, self._rows(rule), self.losses, self.expected, self.n_bins.max())
            total = self.total if self.counts_outside else np.inf
            self._scans[rule] = _scan(sums, self.n_bins, self.is_ordered, total, self.least, self.dispersion)
        gains, tests = self._scans[rule]
        scores = gains - self.prices - sum(map(self._price, rule))
        scores[[test.variable for test in rule]] = -np.inf
        leading = [j for j in np.argsort(-scores, kind="stable")[:BEAM].tolist() if scores[j] > -np.inf]
        return [(scores[j], rule | {Test(j, *tests[j].tolist())}) for j in leading]

    def _price(self, test: Test) -> float:
        has_two_edges = self.is_ordered[test.variable] and test.low > 0 and test.high < self.n_bins[test.variable] - 2
        return float(self.prices[test.variable] + SECOND_EDGE * has_two_edges)

    def _rows(self, rule: Rule) -> Array:
        inside = np.ones(len(self.losses), bool)
        for test in rule:
            inside &= test.passes(self.by_variable[test.variable])
        return np.flatnonzero(inside)

    def _expect(self, rule: Rule) -> None:
        """Scale what is expected inside the rule and outside it to what is found there."""
        inside = np.zeros(len(self.losses), bool)
        inside[self._rows(rule)] = True
        for side in (inside, ~inside):
            self.expected[side] *= max(self.losses[side].sum() / self.expected[side].sum(), 1e-9)


@kernel
def _histograms(codes: Array, rows: Array, losses: Array, expected: Array, most_bins: int) -> Array:
    """(variables, bins + 1, 3): the count, the loss and the expected loss of some rows, summed below each bin."""
    sums = np.zeros((codes.shape[1], most_bins + 1, 3))
    for row in rows:
        loss, expectation = losses[row], expected[row]
        for j in range(codes.shape[1]):
            place = np.uint64(codes[row, j]) + np.uint64(1)
            sums[j, place, 0] += 1.0
            sums[j, place, 1] += loss
            sums[j, place, 2] += expectation
    for j in range(len(sums)):
        for edge in range(1, most_bins + 1):
            for figure in range(3):
                sums[j, edge, figure] += sums[j, edge - 1, figure]
    return sums


@step
def _deviance(loss: float, expected: float, total: float, to_beat: float) -> float:
    """Twice the log-likelihood ratio of some rows; minus infinity if they have no excess, or cannot beat the best.

    Against an infinite ``total``, the rows outside count for nothing.
    """
    excess = loss - expected
    if excess <= 1e-9 * expected or excess * excess * (1 / expected + 2 / (total - expected)) <= to_beat:
        return -np.inf
    inside = loss * np.log(loss / expected)
    if total == np.inf:
        return float(2 * (inside - excess))
    rest = max(total - loss, 1e-300)
    return float(2 * (inside + rest * np.log(rest / (total - expected))))


@kernel
def _scan(
    sums: Array, n_bins: Array, is_ordered: Array, total: float, least: int, dispersion: float
) -> tuple[Array, Array]:
    """For each variable, the best gain of a condition, and its ``low``, ``high`` and ``negated``."""
    gains = np.full(len(sums), -np.inf)
    tests = np.zeros((len(sums), 3), np.int64)
    for j in range(len(sums)):
        last = n_bins[j] - 1  # of missing values, or of rare levels
        for low in range(last + 1 if is_ordered[j] else last):
            for high in range(low, last if is_ordered[j] and low < last else low + 1):
                price = SECOND_EDGE if is_ordered[j] and low > 0 and high < last - 1 else 0.0
                # Of two levels, one need not be called "not the other".
                for negated in range(1 if is_ordered[j] or last <= 2 else 2):
                    count = sums[j, high + 1, 0] - sums[j, low, 0]
                    loss = sums[j, high + 1, 1] - sums[j, low, 1]
                    expected = sums[j, high + 1, 2] - sums[j, low, 2]
                    if negated:
                        count = sums[j, -1, 0] - count
                        loss = sums[j, -1, 1] - loss
                        expected = sums[j, -1, 2] - expected
                    if count < least or count == sums[j, -1, 0]:
                        continue
                    gain = _deviance(loss, expected, total, (gains[j] + price) * dispersion) / dispersion - price
                    if gain > gains[j] + 1e-9:
                        gains[j] = gain
                        tests[j, 0], tests[j, 1], tests[j, 2] = low, high, negated
    return gains, tests
