"""A linear model's score is a sum of one gain for each player, whatever its Pipeline does to each column alone.

So the fewest changes have a closed form: take the players by their greatest gains until the gap is closed. The nearest
way with that many is a knapsack over a fine grid. Where the goal has several bounds, the one that needs most is solved,
which is the answer if it meets the others too.
"""

from collections.abc import Callable, Iterator
from functools import partial
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np
from scipy import sparse

from naze.data.table import SparseTable, Table
from naze.methods.counterfactuals.cells import MOST_OPTIONS, through_known_steps
from naze.methods.counterfactuals.goal import Goal
from naze.methods.counterfactuals.space import Found, Space, Wish
from naze.models.outputs import check_totals
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError
from naze.search.forest import is_monotone
from naze.search.knapsack import cheapest_choice

GRID = 768
PRICE_STEPS = 1024
"""For each change of an answer."""
TABLE_CELLS = 20_000_000
"""The usual budget for one row, and the most for one knapsack."""


class _Ladder(NamedTuple):
    """Those of a player's options that gain more than any cheaper one, from the cheapest."""

    player: int
    options: Array
    gains: Array
    prices: Array


class _Choice(NamedTuple):
    size: int
    price: float
    picks: tuple[tuple[int, int], ...]  # each player, and its option
    is_nearest: bool


class LinearSearch:
    method = "linear"
    gives_nearest = False

    def __init__(self, space: Space, goal: Goal, wish: Wish) -> None:
        self.space, self.goal, self.wish = space, goal, wish
        self.model = model = goal.model.anew("raw")
        self.weights = model.weights()
        width, k = self.weights.shape
        self.raw = model.outputs(k)
        goal.bounds(0, self.raw)
        self.owners = model.owners(space.players, width, np.arange(width))
        self.players = [player for player in space.free if self.weights[self.owners == player].any()]
        if not self.players:
            raise UnsupportedModelError("no column that may change has a weight")
        found = {
            player: space.options(player, GRID if space.sliding(player) else MOST_OPTIONS) for player in self.players
        }
        self.options = {player: options for player, (options, _) in found.items()}
        shown = self.encode(space.showing(self.options))
        self.terms = {player: shown[: len(self.options[player]), i] for i, player in enumerate(self.players)}
        self._check(shown)
        known = through_known_steps(model.steps, space, width)
        self.is_whole = all(is_all or self._has_its_ends(player, known) for player, (_, is_all) in found.items())

    def _has_its_ends(self, player: int, known: set[int]) -> bool:
        """Whether a grid holds the player's least and greatest gain."""
        is_sliding = self.space.sliding(player) is not None
        return is_sliding and player in known and all(map(is_monotone, self.terms[player].T))

    def encode(self, table: Table) -> Array:
        """(rows, players + 1, outputs): each player's term of the raw scores, and then the rest of them."""
        transformed = self.model.transform(table)
        features = transformed.native.astype(float) if isinstance(transformed, SparseTable) else transformed.numbers()
        scores = self.model.estimate(transformed)
        if scores.shape[1] != self.weights.shape[1]:
            raise UnsupportedModelError("it has not one set of coefficients for each output")
        belongs = sparse.csr_array(self.owners[:, None] == np.array(self.players), dtype=float)
        terms = [features @ belongs.multiply(weights[:, None]) for weights in self.weights.T]
        by_player = np.stack([each.toarray() if sparse.issparse(each) else np.asarray(each) for each in terms], -1)
        return np.concatenate([by_player, (scores - by_player.sum(1))[:, None]], 1)

    def _check(self, shown: Array) -> None:
        """Whatever the players' terms leave of the score must not move with them."""
        check_totals(shown[:, -1], shown[:1, -1], 1e-5 * np.abs(shown).sum(1).max())

    def searches(self, rows: Array) -> Iterator[list[Callable[[], Found]]]:
        """One for each row, in one batch."""
        tasks = zip(rows.tolist(), self.encode(self.space.table.rows(rows)), strict=True)
        yield [partial(self._search, *task) for task in tasks]

    def _search(self, row: int, encoded: Array) -> Found:
        weights, least = self.goal.bounds(row, self.raw)
        gaps = least - weights @ encoded.sum(0)
        if not len(gaps) or gaps.max() <= 0:  # the model's own rounding decides otherwise
            return Found([])
        gains = {player: (self.terms[player] - encoded[i]) @ weights.T for i, player in enumerate(self.players)}
        prices = {player: self.space.prices(row, player, self.options[player]) for player in self.players}
        best, is_met = None, False
        for bound in np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps > 0)]:
            ladders = [_ladder(player, gains[player][:, bound], prices[player]) for player in self.players]
            choices = self._choices([ladder for ladder in ladders if len(ladder.gains)], gaps[bound])
            if not choices:
                return Found([], self.is_whole)
            met = [each for each in choices if (sum(gains[j][option] for j, option in each.picks) >= gaps).all()]
            is_met = bool(met) and met[0] is choices[0]
            best = met if is_met or not best else best
            if is_met:
                break
        changes = [self.space.change(row, [(j, self.options[j][k]) for j, k in each.picks]) for each in best or ()]
        return Found(changes, is_met and self.is_whole and choices[0].is_nearest)

    def _choices(self, ladders: list[_Ladder], gap: float) -> list[_Choice]:
        """The best, and then the best that lack a player of each one before."""
        ladders.sort(key=lambda ladder: -ladder.gains[-1])
        budget = np.array([TABLE_CELLS * self.wish.budget])
        pending: list[tuple[_Choice, tuple[int, ...]]] = []
        tried, found = set[tuple[int, ...]](), list[_Choice]()

        def solve(banned: tuple[int, ...]) -> None:
            if banned not in tried:
                tried.add(banned)
                choice = _best_choice([each for each in ladders if each.player not in banned], gap, budget)
                if choice is not None and choice.size <= self.wish.max_changes:
                    heappush(pending, (choice, banned))

        solve(())
        while pending:
            choice, banned = heappop(pending)
            players = set(dict(choice.picks))
            inside = next((own for own in (set(dict(each.picks)) for each in found) if own <= players), None)
            found += [choice] if inside is None else []
            if len(found) == self.wish.n_options or len(tried) > 256 * self.wish.budget:
                break
            for player in sorted(inside or players):
                solve(tuple(sorted((*banned, player))))
        return found


def _ladder(player: int, gains: Array, prices: Array) -> _Ladder:
    order = np.argsort(prices, kind="stable")[: np.count_nonzero(prices < np.inf)]
    before = np.maximum.accumulate(np.r_[0, gains[order]])[:-1]
    options = order[gains[order] > before]
    return _Ladder(player, options, gains[options], prices[options])


def _best_choice(ladders: list[_Ladder], gap: float, budget: Array) -> _Choice | None:
    """The ladders come by falling greatest gain."""
    reach = np.cumsum([0, *(ladder.gains[-1] for ladder in ladders)])
    size = int(np.searchsorted(reach, gap))
    if size > len(ladders):
        return None
    ladders = [ladder for ladder in ladders if reach[size - 1] + ladder.gains[-1] >= gap]
    rungs = [(ladder, -1) for ladder in ladders[:size]]
    if size == 1:
        rungs = [(ladder, int(np.searchsorted(ladder.gains, gap))) for ladder in ladders]
        return _choice([min(rungs, key=lambda each: each[0].prices[each[1]])], is_nearest=True)
    closed_form = _choice(rungs, is_nearest=False)
    most = PRICE_STEPS * size
    cells = len(ladders) * size * most
    budget -= cells
    if budget[0] < 0 or cells > TABLE_CELLS:
        return closed_form
    offsets = np.cumsum([0, *(len(ladder.gains) for ladder in ladders)])
    gains = np.concatenate([ladder.gains for ladder in ladders])
    prices = np.concatenate([ladder.prices for ladder in ladders]) * most / closed_form.price
    chosen = cheapest_choice(gains, prices.clip(max=most + 1).astype(np.int64), offsets, float(gap), size, most)
    if not len(chosen):
        return closed_form
    places = np.searchsorted(offsets, chosen, "right") - 1
    return _choice([(ladders[i], k - offsets[i]) for i, k in zip(places, chosen, strict=True)], is_nearest=True)


def _choice(rungs: list[tuple[_Ladder, int]], is_nearest: bool) -> _Choice:
    price = sum(float(ladder.prices[rung]) for ladder, rung in rungs)
    picks = tuple((ladder.player, int(ladder.options[rung])) for ladder, rung in rungs)
    return _Choice(len(rungs), price, picks, is_nearest)
