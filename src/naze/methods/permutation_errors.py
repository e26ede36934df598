"""The standard error of a fall in the score, over the choice of rows."""

import warnings

import numpy as np
import pandas as pd

from naze.methods.scoring import Judge, ScorerJudge, Shuffles
from naze.runtime.arrays import Array
from naze.runtime.errors import ModelFailedError
from naze.solvers.control import widening

BLOCK_COUNTS = (10, 5, 3)
"""The blocks of rows that a score with no formula for its error is taken on: fewer if it fails on so small ones."""
CHAIN = 16

MOST_COUNTED_CLASSES = 10
N_DRAWS = 32


def errors_for(judge: Judge, n_repeats: int, seed: int) -> "_InfluenceErrors | _BlockErrors":
    """It is given each player's shuffles in a row, and then has ``found`` each player's error."""
    if judge.has_influences:
        return _InfluenceErrors(judge, n_repeats)
    if isinstance(judge, ScorerJudge) and 0 < len(judge.scored_classes) <= MOST_COUNTED_CLASSES:
        return _CountErrors(judge, seed)
    return _BlockErrors(judge, seed)


class _InfluenceErrors:
    """Each player's standard error, from every row's influence on the fall. A player's shuffles come in a row."""

    def __init__(self, judge: Judge, n_repeats: int) -> None:
        self.n_repeats, self.units = n_repeats, judge.units
        self.unshuffled = judge.unshuffled().influences(0)
        self.total = np.zeros(len(self.unshuffled))
        self.found: list[float] = []

    def add(self, shuffled: Shuffles, i: int, repeat: int) -> None:
        on_fall = self.unshuffled - shuffled.influences(i)
        self.total += on_fall
        self.total[shuffled.orders[i]] += on_fall
        if repeat < self.n_repeats - 1:
            return
        by_unit = self.total if self.units is None else np.bincount(self.units, self.total)
        n = len(by_unit)
        spread = by_unit.std() * n / len(self.total) / self.n_repeats
        self.found.append(spread / np.sqrt(n - 1) * widening(n - 1) if n > 1 else np.nan)
        self.total[:] = 0


class _BlockErrors:
    """The same for any score, from the spread of the fall over separate blocks of rows.

    It takes a player's first shuffle alone, so it leaves in the noise that further shuffles remove.
    """

    def __init__(self, judge: Judge, seed: int) -> None:
        self.unshuffled = judge.unshuffled()
        self.rng = np.random.default_rng([seed, 1])
        self.found: list[float] = []

    def add(self, shuffled: Shuffles, i: int, repeat: int) -> None:
        if repeat == 0:
            self.found.append(self._error(shuffled, i))

    def _error(self, shuffled: Shuffles, i: int) -> float:
        chained = _along_cycles(shuffled.orders[i])
        for count in BLOCK_COUNTS:
            if len(chained) < 2 * count:
                continue
            n_chains = count * max(len(chained) // (CHAIN * count), 1)
            dealt = self.rng.permutation(n_chains) % count
            blocks = dealt[np.arange(len(chained)) * n_chains // len(chained)]
            falls = [self._fall(shuffled, i, np.sort(chained[blocks == block])) for block in range(count)]
            if np.isfinite(falls).all():
                return float(np.std(falls, ddof=1) / np.sqrt(count) * widening(count - 1))
        return np.nan

    def _fall(self, shuffled: Shuffles, i: int, rows: Array) -> float:
        """NaN where the score is not defined on these rows, which may lack a class."""
        with warnings.catch_warnings(action="ignore"):
            try:
                return self.unshuffled.score(0, rows) - shuffled.score(i, rows)
            except ModelFailedError:
                return np.nan


class _CountErrors(_BlockErrors):
    """For a score of predicted classes, which blocks would estimate badly where a class is rare.

    The fall depends only on how many rows have each true class, each class predicted before and each predicted after.
    Those counts are drawn again, as in a Bayesian bootstrap (Rubin 1981), and a kind of row that did not occur gets a
    fraction of one.
    """

    def __init__(self, judge: ScorerJudge, seed: int) -> None:
        super().__init__(judge, seed)
        self.judge = judge

    def _error(self, shuffled: Shuffles, i: int) -> float:
        judge, classes = self.judge, self.judge.scored_classes
        k = len(classes)
        labels = [judge.y, judge.predicted(self.unshuffled, 0), judge.predicted(shuffled, i)]
        kinds = np.ravel_multi_index([pd.Index(classes).get_indexer(each) for each in labels], (k, k, k))
        weights = np.asarray(judge.options.get("sample_weight", np.ones(len(kinds))), float)
        weights = weights / weights.mean()
        totals, squares = (np.bincount(kinds, each, k**3) + 1 / k**2 for each in (weights, weights**2))
        draws = self.rng.gamma(totals**2 / squares, squares / totals, (N_DRAWS, k**3))
        true, before, after = classes[np.indices((k, k, k)).reshape(3, -1)]
        try:
            falls = [judge.score_of(true, before, draw) - judge.score_of(true, after, draw) for draw in draws]
        except ModelFailedError:  # the metric takes no weights
            return super()._error(shuffled, i)
        # About the fall that was found: from very few rows of a class, the draws lie to one side of it.
        found = judge.baseline - shuffled.score(i)
        return float(np.sqrt(np.mean((np.array(falls) - found) ** 2)) * widening(N_DRAWS))


def _along_cycles(order: Array) -> Array:
    """The rows, each followed by the one that it takes its value from. A stretch of them needs hardly any other."""
    givers = dict(enumerate(order.tolist()))
    chained = []
    for row in range(len(order)):
        while row in givers:
            chained.append(row)
            row = givers.pop(row)
    return np.array(chained)
