"""Proxies: columns from which a protected attribute can be told, alone or together.

The attribute is learnt on one half of the rows and told on the other. The score is the AUC of the group that is
easiest to tell from the rest.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from naze.checks.fairness.attributes import LEAST_ROWS
from naze.data.column import Column
from naze.runtime.arrays import Array

PROXY = 0.75
"""An AUC halfway from guessing to certainty."""
BETTER = 0.05
"""What several columns must add to the AUC of the best single one."""
NEEDED = 0.15
"""A column is part of a joint proxy if shuffling it costs this share of what the costliest does."""
MOST_JOINED = 20
FOLDS = 5
BINS = 16


@dataclass(frozen=True)
class Proxy:
    columns: tuple[str, ...]
    auc: float


def find_proxies(groups: Array, columns: dict[str, Column], seed: int) -> list[Proxy]:
    """``groups`` holds each row's code. ``columns`` come in falling order of importance."""
    rng = np.random.default_rng([seed, 2])
    halves = _Halves(groups, rng)
    if not columns or len(halves.told) < 2:
        return []
    encodings = {name: halves.encodings(column) for name, column in columns.items()}
    alone = {name: max(halves.auc(each[halves.test]) for each in encodings[name]) for name in columns}
    proxies = [Proxy((name,), auc) for name, auc in alone.items() if auc >= PROXY]
    if len(columns) > 1:
        blocks = {name: _block(halves, columns[name], encodings[name]) for name in list(columns)[:MOST_JOINED]}
        joint = _joint(halves, blocks, max(PROXY, max(alone.values()) + BETTER * bool(proxies)), rng)
        proxies += [joint] if joint else []
    return proxies


class _Halves:
    """The rows to learn from and those to test on, with half of each group in either."""

    def __init__(self, groups: Array, rng: np.random.Generator) -> None:
        self.groups = groups
        self.told = np.flatnonzero(np.bincount(groups) >= LEAST_ROWS)
        self.members = groups[:, None] == self.told
        order = np.lexsort([rng.random(len(groups)), groups])
        self.train = order[::2]
        self.test = order[1::2]

    def encodings(self, column: Column) -> list[Array]:
        """The column read as codes, which finds a postcode, and if it is ordered also as ranges."""
        levels = [column.factors[0], column.bins(BINS).codes] if column.is_ordered else [column.factors[0]]
        return [self._shares(each) for each in levels]

    def _shares(self, levels: Array) -> Array:
        """(rows, groups): each group's share of the training rows at a row's level, never counting that row."""
        folds = np.full(len(levels), -1)
        folds[self.train] = np.arange(len(self.train)) % FOLDS
        overall = self.members.mean(0)
        shares = np.empty(self.members.shape)
        for fold in range(-1, FOLDS):
            known = (folds >= 0) & (folds != fold)
            rows = np.bincount(levels[known], minlength=levels.max() + 1)
            hits = np.column_stack([np.bincount(levels[known], each, len(rows)) for each in self.members[known].T])
            shares[folds == fold] = ((hits + overall) / (rows[:, None] + 1))[levels[folds == fold]]
        return shares

    def auc(self, scores: Array, rows: Array | None = None) -> float:
        """Of scores (rows, groups), by default of the test rows. A group counts from four standard errors above 0.5."""
        members = self.members[self.test if rows is None else rows]
        inside = members.sum(0)
        outside = len(members) - inside
        aucs = ((rankdata(scores, axis=0) * members).sum(0) - inside * (inside + 1) / 2) / (inside * outside)
        errors = np.sqrt((len(members) + 1) / (12 * inside * outside))
        return float(np.where(aucs > 0.5 + 4 * errors, aucs, 0.5).max())


def _block(halves: _Halves, column: Column, encodings: list[Array]) -> Array:
    """A column for the joint models. An encoding of a number that tells nothing would only distract them."""
    if not column.is_ordered:
        return np.column_stack([*encodings, column.factors[0] / len(column.factors[1])])
    numbers = pd.Series(np.where(np.isfinite(column.numbers), column.numbers, np.nan))
    scores = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
    return np.column_stack(
        [scores, *(each for each in encodings if halves.auc(each[halves.train], halves.train) > 0.5)]
    )


def _joint(halves: _Halves, blocks: dict[str, Array], least_auc: float, rng: np.random.Generator) -> Proxy | None:
    """The columns that the better of two small models needs, if it reaches this AUC."""
    design = np.hstack(list(blocks.values()))
    test = design[halves.test]
    predict = max(_fitted(halves, design, rng), key=lambda each: halves.auc(each(test)))
    auc = halves.auc(predict(test))
    if auc < least_auc:
        return None
    owner = np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])
    shuffled = rng.permutation(test)
    costs = pd.Series({name: auc - halves.auc(predict(np.where(owner == name, shuffled, test))) for name in blocks})
    costs = costs.sort_values(ascending=False, kind="stable")
    return Proxy(tuple(costs.index[: max((costs >= NEEDED * costs.max()).sum(), 2)]), auc)


def _fitted(halves: _Halves, design: Array, rng: np.random.Generator) -> list[Callable[[Array], Array]]:
    """A linear model finds a difference of two close columns, and a forest finds an interaction."""
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.linear_model import Ridge

    forest = ExtraTreesRegressor(40, min_samples_leaf=5, max_features=0.7, random_state=int(rng.integers(2**31)))
    members = halves.members[halves.train].astype(float)
    return [model.fit(design[halves.train], members).predict for model in (Ridge(), forest)]
