"""The stretches of a column's range that a model's trees cannot tell apart, found through any Pipeline before them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from naze.methods.counterfactuals.domains import Domain
from naze.methods.counterfactuals.space import Space
from naze.models.sklearn import pipeline
from naze.models.sklearn.transformers import Rule, Selection, Weight
from naze.runtime.arrays import Array
from naze.runtime.libraries import stock_name
from naze.search.forest import is_monotone

MOST_OPTIONS = 2048
"""Of a category or a group; and the values of a number that are tried before the gaps between them are searched."""
Encode = Callable[[dict[int, Array]], dict[int, Array]]
"""From some players' options to their encoded columns there, each (options, the player's encoded columns)."""


@dataclass
class Cells:
    """One player's options. Those of a sliding player are stretches, each from a code in ``first`` to one in ``last``.

    Attributes:
        encoded: (options, the player's encoded columns).
        is_whole: No possible value behaves otherwise than one of these.
    """

    first: Array
    last: Array
    encoded: Array
    is_whole: bool


class _Survey:
    """A sliding player's encoded columns at ever more codes, until those on both sides of each threshold are known."""

    def __init__(self, domain: Domain, thresholds: list[Array]) -> None:
        self.domain, self.thresholds = domain, thresholds
        self.steps, self.encoded = np.zeros(0), np.zeros((0, len(thresholds)))

    def add(self, codes: Array, encoded: Array) -> None:
        self.steps, kept = np.unique(np.r_[self.steps, self.domain.steps(codes).round()], return_index=True)
        self.encoded = np.vstack([self.encoded, encoded])[kept]
        self.differs = np.zeros(len(kept) - 1, bool)  # each from the next
        for values, thresholds in zip(self.encoded.T, self.thresholds, strict=True):
            self.differs |= np.diff(np.where(np.isnan(values), -1, np.searchsorted(thresholds, values))) != 0

    def next_codes(self) -> Array:
        """The middle of each gap that hides a threshold, and both sides of where a straight line would meet that."""
        steps = self.steps
        is_open = self.differs & (np.diff(steps) > 1)
        if not is_open.any():
            return np.zeros(0)
        asked = [(steps[:-1] + steps[1:])[is_open] // 2]
        for values, thresholds in zip(self.encoded.T, self.thresholds, strict=True):
            if is_monotone(values):
                order = slice(None, None, 1 if values[0] <= values[-1] else -1)
                guess = np.interp(thresholds, values[order], steps[order]).round()
                asked += [guess - 1, guess, guess + 1]
        new = np.setdiff1d(np.concatenate(asked).clip(steps[0], steps[-1]), steps)
        return self.domain.at_step(new[is_open[np.searchsorted(steps, new) - 1]])

    def cells(self, is_known: bool) -> Cells:
        """``is_known``: the steps before the trees hide no spike between two codes that were tried."""
        firsts = np.flatnonzero(np.r_[True, self.differs])
        lasts = np.flatnonzero(np.r_[self.differs, True])
        codes = self.domain.at_step(self.steps)[:, None]
        is_whole = len(codes) == self.domain.size or (is_known and all(map(_has_no_turns, self.encoded.T)))
        return Cells(codes[firsts], codes[lasts], self.encoded[firsts], is_whole)


def _has_no_turns(values: Array) -> bool:
    """A flag for one stretch, such as a bin, has none that a search could miss."""
    values = values[~np.isnan(values)]
    return is_monotone(values) or (len(np.unique(values)) == 2 and np.count_nonzero(np.diff(values)) == 2)


def through_known_steps(steps: list[object], space: Space, width: int | None) -> set[int]:
    """The players that pass only through those steps of scikit-learn that take each column by itself."""
    unknown: set[int] = set()

    def visit(rule: Rule, given: list[frozenset[int]], n_outputs: int | None) -> list[frozenset[int]]:
        origins = rule.origins(len(given))
        is_stock = isinstance(rule, Selection | Weight) or stock_name(rule.step)
        function = getattr(rule.step, "func", None)
        if origins is None or not is_stock or not isinstance(function, np.ufunc | None):
            unknown.update(*given)
        return [frozenset()] * (n_outputs or 1) if origins is None else [given[j] for j in origins]

    pipeline.walk(steps, [frozenset([player]) for player in space.players.of_column.tolist()], visit, width)
    return set(space.free) - unknown


def find_cells(
    space: Space, thresholds: dict[int, list[Array]], encode: Encode, known: set[int] | None
) -> dict[int, Cells]:
    """``thresholds`` are those of each player's encoded columns. ``known`` is None where there are no steps."""
    found, surveys, asked, is_whole = {}, {}, {}, {}
    for player, own in thresholds.items():
        domain = space.sliding(player)
        if domain is None:
            asked[player], is_whole[player] = space.options(player, MOST_OPTIONS)
            continue
        is_smooth = known is None or player in known
        surveys[player] = _Survey(domain, own)
        beside_zero = domain.nearest(domain.at_step([-1, 0, 1]))  # a sparse matrix has a missing value there
        asked[player] = np.r_[domain.grid(256 if is_smooth else MOST_OPTIONS), beside_zero][:, None]
    while asked:
        for player, encoded in encode(asked).items():
            if player in surveys:
                surveys[player].add(asked[player][:, 0], encoded)
            else:
                found[player] = Cells(asked[player], asked[player], encoded, is_whole[player])
        following = {player: surveys[player].next_codes() for player in asked if player in surveys}
        asked = {player: codes[:, None] for player, codes in following.items() if len(codes)}
    return found | {player: survey.cells(known is None or player in known) for player, survey in surveys.items()}
