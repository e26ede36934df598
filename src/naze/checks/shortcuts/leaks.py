"""Columns that give the label away."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from naze.checks.findings import MUCH, SOME, Findings
from naze.checks.shortcuts.copies import follows_the_label
from naze.checks.shortcuts.pairs import best_pairs
from naze.checks.shortcuts.telling import gaps_tell, nearly_tells, telling_default, telling_values
from naze.data.column import Column
from naze.runtime.arrays import Array
from naze.runtime.language import tr

MOST_ROWS = 5000
PERFECT, STRONG, MARKED, ROUGH = 0.95, 0.85, 0.7, 0.5
"""Skills of one column: shares of the way from guessing to perfection."""
PERFECT_PAIR = 0.97
HIDDEN_PAIR, BLIND = 0.9, 0.5
"""A pair of this skill is also a suspect if each of its columns alone has under that share of it."""
LEAD = 0.1
"""The skill by which a suspect must beat the other columns together. Otherwise the task is just easy."""
DOMINANT = 0.4
"""A share of all attribution."""
N_PAIRED, N_SCREENED, N_OTHERS = 4, 3, 20
"""The leading columns of which all pairs are tried, the other pairs tried, and the columns that a suspect must beat."""
MOST_COLUMNS = 200


class Judge:
    """Tells how well some columns predict ``y``, by small models scored on rows that they were not fitted to."""

    def __init__(self, y: Array, classifies: bool) -> None:
        self.rows = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
        self.y = y[self.rows]
        self.classifies = classifies

    def skill(self, features: list[Array]) -> float:
        """0 for guessing and 1 for perfection: the mean recall beyond chance, or R²."""
        from sklearn.metrics import r2_score
        from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

        if not features:
            return 0.0
        x = np.column_stack([each[self.rows] for each in features])
        x[~(np.abs(x) < 1e30)] = np.nan  # trees take neither infinity nor more than a float32
        size = {"max_leaf_nodes": 64, "min_samples_leaf": 3, "random_state": 0}
        tree = (
            DecisionTreeClassifier(class_weight="balanced", **size)
            if self.classifies
            else DecisionTreeRegressor(**size)
        )
        guess = np.empty_like(self.y)
        first = np.arange(len(x)) % 2 == 0
        for train in (first, ~first):
            guess[~train] = tree.fit(x[train], self.y[train]).predict(x[~train])
        if not self.classifies:
            return max(float(r2_score(self.y, guess)), self._skill_of_a_line(x))
        recall = pd.Series(guess == self.y).groupby(self.y).mean()
        return float((recall.sum() - 1) / max(len(recall) - 1, 1))

    def _skill_of_a_line(self, x: Array) -> float:
        """A tree's steps fall short of an exact sum. This is adjusted R², of the features that have no gaps."""
        full = x[:, ~np.isnan(x).any(0) & (np.ptp(x, axis=0) > 0)]
        n, p = full.shape
        if not p or n < 5 * p or not self.y.var():
            return 0.0
        scaled = (full - full.mean(0)) / full.std(0)
        centred = self.y - self.y.mean()
        misses = centred - scaled @ np.linalg.lstsq(scaled, centred, rcond=None)[0]
        return float(1 - misses.var() / centred.var() * (n - 1) / (n - p - 1))


def search_leaks(
    findings: Findings, columns: dict[str, Column], share: dict[str, float], y: Array, classifies: bool
) -> None:
    """``columns`` come in the order of their shares, the largest first."""
    judge = Judge(y, classifies)
    numbers = {name: _as_feature(column) for name, column in columns.items()}

    def without(*names: str) -> list[Array]:
        return [each for name, each in numbers.items() if name not in names][:N_OTHERS]

    def stands_out(skill: float, *names: str) -> bool:
        return skill - judge.skill(without(*names)) >= LEAD

    alone = {name: judge.skill([numbers[name]]) for name in columns if share[name] >= MUCH}
    findings.figures["alone"] = alone
    for name, skill in alone.items():
        is_suspect = skill >= STRONG or (skill >= MARKED and share[name] >= DOMINANT and classifies)
        is_leak = is_suspect and stands_out(skill, name)
        if skill >= PERFECT:
            text = "“{name}” alone predicts the label almost perfectly: it may be a leak, known only after the outcome."
            findings.add("fail" if is_leak else "warn", text, name=name)
        elif is_leak:
            text = "“{name}” alone predicts the label far better than all other columns: was it known beforehand?"
            findings.add("warn", text, name=name)
        elif _is_copy(columns[name], y, skill, classifies):
            findings.add("warn", "“{name}” is close to a copy of the label: was it known beforehand?", name=name)
        elif classifies and skill >= ROUGH and _mirrors_the_classes(columns[name], y):
            _rough_copy(findings, name, columns[name], y, without(name))
    for name in columns:
        if classifies and share[name] and alone.get(name, 0) < PERFECT:
            _telling(findings, name, columns[name], y, share[name])
    unnamed = {name: each for name, each in numbers.items() if name not in findings.accused}
    used = [name for name in unnamed if share[name] >= SOME]
    for one, other, blends in _suspect_pairs(unnamed, used, y, classifies):
        if not share[one] + share[other]:
            continue
        skill = judge.skill(blends + _combined(numbers[one], numbers[other]))
        if skill < HIDDEN_PAIR:
            continue
        is_hidden = max(judge.skill([numbers[one]]), judge.skill([numbers[other]])) < BLIND * skill
        if is_hidden or (skill >= PERFECT_PAIR and stands_out(skill, one, other)):
            text = "“{one}” and “{other}” together give the label almost exactly: were both known beforehand?"
            findings.add("warn", text, one=one, other=other)
            return


def _telling(findings: Findings, name: str, column: Column, y: Array, share: float) -> None:
    if gaps_tell(column, y):
        text = "Whether “{name}” is filled in gives the label away: it may be recorded only after the outcome."
        findings.add("warn", text, name=name)
    elif (usual := telling_default(column, y)) is not None:
        text = (
            "Whether “{name}” differs from “{value}” gives the label away: it may be recorded only after the outcome."
        )
        findings.add("warn", text, name=name, value=usual)
    elif share < SOME or name in findings.accused:
        return
    elif values := telling_values(column, y):
        text = "Where “{name}” is {values}, it gives the label away: it may be recorded only after the outcome."
        findings.add("warn", text, name=name, values=tr(" or ").join(tr("“{name}”", name=each) for each in values))
    elif not findings.questions and nearly_tells(column, y):
        text = "Some values of “{name}” nearly give the label away: make sure that they were known before the outcome."
        findings.ask(text, name=name)


def _suspect_pairs(
    numbers: dict[str, Array], used: list[str], y: Array, classifies: bool
) -> Iterator[tuple[str, str, list[Array]]]:
    """Their names, and their best weighted sum if that is known. A model may lean only a little on such a pair."""
    names = list(numbers)
    if len(names) < 2:
        return
    table = np.column_stack(list(numbers.values()))
    for pair in best_pairs(table, y, classifies, N_SCREENED):
        yield names[pair.first], names[pair.second], [pair.blend]
    for one, other in combinations(used[:N_PAIRED], 2):
        yield one, other, []


def ask_about_a_dominant_column(findings: Findings, share: dict[str, float]) -> None:
    """No statistic tells such a leak from a strong cause, so the reader is asked."""
    name = max(share, key=lambda each: share[each])
    if share[name] >= DOMINANT and len(share) > 2:
        text = "“{name}” has {share:.0%} of the influence: make sure that it was known before the outcome."
        findings.ask(text, name=name, share=share[name])


def _as_feature(column: Column) -> Array:
    return column.numbers if column.is_ordered else column.factors[0].astype(float)


def _combined(a: Array, b: Array) -> list[Array]:
    """A total, a change, an amount and a rate are what labels are commonly computed from."""
    with np.errstate(all="ignore"):
        return [a, b, a + b, a - b, a * b, a / b]


def _is_copy(column: Column, y: Array, skill: float, classifies: bool) -> bool:
    """One value for each class, and mostly the right one; or the very amount of the label in half of the rows."""
    if classifies:
        return _has_a_value_per_class(column, y) and skill >= MARKED
    telling = y != pd.Series(y).mode()[0]  # two columns that are mostly zero agree without that meaning anything
    least = 0.5 if len(np.unique(y)) > 20 else 0.8  # grades agree more easily than amounts
    return bool(telling.any() and (column.numbers == y)[telling].mean() >= least)


def _has_a_value_per_class(column: Column, y: Array) -> bool:
    return bool(column.cells.nunique() <= len(np.unique(y)))


def _mirrors_the_classes(column: Column, y: Array) -> bool:
    """Whether each value is held by most rows of one class."""
    if not _has_a_value_per_class(column, y):
        return False
    codes = column.factors[0]
    is_known = column.cells.notna().to_numpy()
    shares = pd.crosstab(codes[is_known], y[is_known], normalize="columns")
    return bool(((shares > 0.5).sum(axis=1) == 1).all())


def _rough_copy(findings: Findings, name: str, column: Column, y: Array, others: list[Array]) -> None:
    """A strong cause may agree with the label as often, as sex does with survival on the Titanic."""
    if telling_values(column, y):  # it errs on one side only, and is named for that
        return
    if follows_the_label(column.factors[0], y, others):
        text = "“{name}” mostly agrees with the label, and differs from it only at random: is it a copy of it?"
        findings.add("warn", text, name=name)
    else:
        findings.ask(
            "“{name}” mostly agrees with the label: make sure that it was known before the outcome.", name=name
        )
