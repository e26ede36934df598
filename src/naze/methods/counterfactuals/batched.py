"""The search in any model, which sees only its outputs.

Every single move on a coarse grid is tried. The most promising are extended by one more move, and so on, until some
meet the goal. If that fails, many moves are taken at once, and rows of the background are tried whole; what then meets
the goal is stripped of the changes that it does not need.
"""

from itertools import product
from math import prod

import numpy as np

from naze.data.table import Table
from naze.methods.counterfactuals import trials
from naze.methods.counterfactuals.goal import Goal, signed
from naze.methods.counterfactuals.space import Space, Wish
from naze.methods.counterfactuals.trials import Trials
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS

TRIED_ROWS = 20_000
"""The usual budget for one row."""
GRID = 12
MOST_LEVELS = 64
MOST_MOVES = 256
"""That extend one set of changes."""
SPARE_SETS = 2
"""Beyond the options asked for: a set that is further on the coarse grid may prove nearer."""
_DONORS = 1024
_MIXTURES = 128
_LEAPS = 6


class BatchedSearch:
    def __init__(self, space: Space, goal: Goal, wish: Wish, seed: int) -> None:
        self.space, self.goal, self.wish, self.seed = space, goal, wish, seed
        fineness = min(max(wish.budget, 1.0) ** 0.5, BATCH_CELLS / (GRID * len(space.free) * space.width))
        self.options = {
            player: space.options(player, max(int(fineness * (GRID if space.sliding(player) else MOST_LEVELS)), 2))[0]
            for player in space.free
        }
        sizes = [len(options) for options in self.options.values()]
        self.mover = np.repeat(space.free, sizes)
        self.moves = space.no_change(len(self.mover))
        for player, options in self.options.items():
            self.moves[np.flatnonzero(self.mover == player)[:, None], space.players.members[player]] = options

    def __call__(self, rows: list[int], asks_predict: bool) -> list[list[Array]]:
        """Some changes for each row. If ``asks_predict``, the user's own call says which meet the goal."""
        goal = self.goal

        def judge(table: Table, source: Array) -> Array:
            margins = goal.margins(goal.model(table), source)
            return signed(margins, goal.confirms(table, source)) if asks_predict else margins

        return trials.run(self.space, judge, ((row, _Row(self, row).search()) for row in rows))


class _Row:
    def __init__(self, shared: BatchedSearch, row: int) -> None:
        self.shared, self.space, self.wish, self.row = shared, shared.space, shared.wish, row
        self.budget = TRIED_ROWS * self.wish.budget
        self.found: list[Array] = []

    def search(self) -> Trials[list[Array]]:
        space, options = self.space, self.shared.options
        self.prices = np.concatenate([space.prices(self.row, player, own) for player, own in options.items()])
        yield from self._grow()
        if not self.found:
            yield from self._leap()
        if not self.found or len(space.changed(self.found[0])) > 3:
            yield from self._borrow()
        return [change for change in self.found if len(space.changed(change)) <= self.wish.max_changes]

    def _changes(self, sets: Array) -> Array:
        """From (n, size) moves."""
        changes = self.shared.moves[sets[:, 0]]
        for moves in sets.T[1:]:
            changes = np.fmax(changes, self.shared.moves[moves])
        changes[changes == self.space.own[self.row]] = np.nan
        return changes

    def _try(self, changes: Array) -> Trials[Array]:
        self.budget -= len(changes)
        return (yield changes)

    def _grow(self) -> Trials[None]:
        moves = np.flatnonzero(self.prices < np.inf)
        sets, best, stalled = moves[:, None], -np.inf, 0
        while len(sets) and sets.shape[1] <= self.wish.max_changes:
            size = sets.shape[1]
            margins = yield from self._try(self._changes(sets))
            is_met = margins >= 0
            by_price = np.argsort(self.prices[sets[is_met]].sum(1), kind="stable")
            for hit in self._one_of_each(sets[is_met][by_price], self.wish.n_options + SPARE_SETS):
                yield from self._keep(hit)
            if len(self.space.best(self.row, self.found, self.wish.n_options)) == self.wish.n_options or is_met.all():
                return
            stalled = 0 if margins[~is_met].max() > best else stalled + 1
            best = max(best, margins[~is_met].max())
            if stalled == 2 or self.budget <= 0:
                return
            ranked = sets[~is_met][np.lexsort((self.prices[sets[~is_met]].sum(1), -margins[~is_met]))]
            ranked = self._without_found(ranked)
            if size == 1:
                moves = self._likeliest(ranked[:, 0])
            width = min(
                (6 if size < 3 else 2) * max(self.wish.budget, 1), BATCH_CELLS / (MOST_MOVES * self.space.width)
            )
            sets = self._extended(self._one_of_each(ranked, int(width)), moves)

    def _likeliest(self, moves: Array) -> Array:
        """Of moves from the best, so many that each player's best are among them."""
        movers = self.shared.mover[moves]
        by_mover = np.argsort(movers, kind="stable")
        places = np.empty(len(moves), int)
        places[by_mover] = np.arange(len(moves)) - np.searchsorted(movers[by_mover], movers[by_mover])
        return moves[np.argsort(np.arange(len(moves)) + len(moves) / 16 * places, kind="stable")[:MOST_MOVES]]

    def _one_of_each(self, sets: Array, n: int) -> Array:
        """The first for each of the first ``n`` sets of players."""
        movers = np.sort(self.shared.mover[sets], 1)
        kept: list[int] = []
        is_new = np.ones(len(sets), bool)
        while len(kept) < n and is_new.any():
            kept.append(int(is_new.argmax()))
            is_new &= (movers != movers[kept[-1]]).any(1)
        return sets[kept]

    def _extended(self, sets: Array, moves: Array) -> Array:
        mover = self.shared.mover
        longer = np.column_stack([sets.repeat(len(moves), 0), np.tile(moves, len(sets))])
        return self._without_found(longer[(mover[longer[:, :-1]] != mover[longer[:, -1:]]).all(1)])

    def _without_found(self, sets: Array) -> Array:
        for players in map(self.space.changed, self.found):
            sets = sets[np.isin(self.shared.mover[sets], list(players)).sum(1) < len(players)]
        return sets

    def _keep(self, hit: Array) -> Trials[None]:
        """The moves that led here were chosen for their effect, so others of the same players may be cheaper."""
        if len(hit) > 1:
            mixtures = self._cheaper_mixtures(hit)
            is_met = (yield from self._try(self._changes(mixtures))) >= 0
            hit = mixtures[is_met.argmax()] if is_met.any() else hit
        change = self._changes(hit[None])[0]
        self.found.append((yield from self._stripped(change)) if len(hit) > 2 else change)

    def _cheaper_mixtures(self, hit: Array) -> Array:
        """From the cheapest."""
        mover, price = self.shared.mover, self.prices[hit].sum()
        choices = [np.flatnonzero((mover == player) & (self.prices <= price)) for player in mover[hit]]
        if prod(map(len, choices)) <= 2 * _MIXTURES:
            mixtures = np.array(list(product(*choices)))
        else:
            rng = np.random.default_rng(self.shared.seed)
            drawn = np.column_stack([rng.choice(own, _MIXTURES) for own in choices])
            mixtures = np.where(rng.random(drawn.shape) < 2 / len(hit), drawn, hit)
        prices = self.prices[mixtures].sum(1)
        return mixtures[np.argsort(prices, kind="stable")[: np.count_nonzero(prices < price)]]

    def _stripped(self, change: Array) -> Trials[Array]:
        """Takes back the changes that matter least, for as long as the goal holds."""
        of_column = self.space.players.of_column
        while len(players := np.array(sorted(self.space.changed(change)))) > 1:
            is_its = of_column == players[:, None]
            margins = yield from self._try(np.where(is_its, np.nan, change))
            spare = np.argsort(-margins, kind="stable")[: np.count_nonzero(margins >= 0)]
            if not len(spare):
                break
            fewer = np.where(np.logical_or.accumulate(is_its[spare[: max(len(spare) // 2, 1)]]), np.nan, change)
            still_met = (yield from self._try(fewer[1:])) >= 0
            change = fewer[np.flatnonzero(np.r_[True, still_met])[-1]]
        return change

    def _leap(self) -> Trials[None]:
        """Takes the best move of the best player, of the best two, and so on; and goes on from the best of those."""
        space, mover = self.space, self.shared.mover
        moves = np.flatnonzero(self.prices < np.inf)
        singles, is_its = self._changes(moves[:, None]), space.players.of_column == mover[moves, None]
        change, best = space.no_change(1)[0], -np.inf
        for _ in range(_LEAPS if len(moves) else 0):
            margins = yield from self._try(np.where(is_its, singles, change))
            ranked = np.lexsort((self.prices[moves], -margins))
            ranked = ranked[np.sort(np.unique(mover[moves[ranked]], return_index=True)[1])]
            is_taken = np.logical_or.accumulate(is_its[ranked])
            leaps = np.where(is_taken, np.fmax.accumulate(singles[ranked]), change)
            margins = yield from self._try(leaps)
            if margins.max() >= 0:
                self.found.append((yield from self._stripped(leaps[(margins >= 0).argmax()])))
            if margins.max() >= 0 or margins.max() <= best:
                return
            change, best = leaps[margins.argmax()], margins.max()

    def _borrow(self) -> Trials[None]:
        """Rows of the background lend all the values that this row may take."""
        space, n_seen = self.space, len(self.space.domains[0].seen)
        n_donors = min(int(_DONORS * self.wish.budget) + 1, BATCH_CELLS // space.width, n_seen)
        donors = np.linspace(0, n_seen - 1, n_donors).astype(int)
        changes, distances = space.no_change(len(donors)), np.zeros(len(donors))
        for player in space.free:
            columns, domain = space.players.members[player], space.sliding(player)
            options = np.column_stack([space.domains[j].seen[donors] for j in columns])
            options = options if domain is None else domain.nearest(options)
            prices = space.prices(self.row, player, options)
            is_allowed = prices < np.inf
            changes[np.flatnonzero(is_allowed)[:, None], columns] = options[is_allowed]
            distances[is_allowed] += prices[is_allowed]
        changes[changes == space.own[self.row]] = np.nan
        changes = changes[np.argsort(distances, kind="stable")]
        changes = changes[~np.isnan(changes).all(1)]
        is_met = (yield from self._try(changes)) >= 0
        for change in changes[is_met][: self.wish.n_options + 1]:
            self.found.append((yield from self._stripped(change)))
