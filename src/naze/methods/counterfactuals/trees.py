"""The exact search in a sum of trees: the sets of one player, then of two, and so on, each by branch and bound."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from naze.data.table import Table
from naze.methods.counterfactuals.cells import find_cells, through_known_steps
from naze.methods.counterfactuals.goal import Goal
from naze.methods.counterfactuals.space import Found, Space, Wish
from naze.models.outputs import check_totals
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import UnsupportedModelError
from naze.search.boxes import best_sets, room_with, work_for
from naze.search.forest import Query, follow, lay_out, scores_of
from naze.search.leaves import leaves_for
from naze.search.sieve import sieve_for
from naze.trees.ensemble import NUMERIC

NODE_VISITS = 20_000_000
"""The usual budget for one row."""
_CHECKED_ROWS = 32
_DOUBTED_SIZE = 3
"""Before sets of this size, one walk of all the trees asks whether any change at all could do."""


class TreeSearch:
    method = "tree"
    gives_nearest = True

    def __init__(self, space: Space, goal: Goal, wish: Wish) -> None:
        self.space, self.goal, self.wish = space, goal, wish
        self.model = model = goal.model.anew("raw")
        self.trees = trees = model.trees()
        if not len(trees.columns):
            raise UnsupportedModelError("its trees have no split")
        self.raw = model.outputs(len(trees.intercept))
        goal.bounds(0, self.raw)
        owners = model.owners(space.players, model.adapter.n_features, trees.sources)
        self.players = [player for player in space.free if player in owners]
        self.columns = {player: np.flatnonzero(owners == player) for player in self.players}
        known = through_known_steps(model.steps, space, model.adapter.n_features) if model.steps else None
        found = find_cells(space, self._thresholds(), self._encode_options, known)
        self.cells = [found[player] for player in self.players]
        self.is_whole = all(cells.is_whole for cells in self.cells)
        self._lay_out()
        self._check()

    def _thresholds(self) -> dict[int, list[Array]]:
        nodes = self.trees.nodes
        splits = np.flatnonzero(nodes.left >= 0)
        splits = splits[np.argsort(nodes.column[splits], kind="stable")]
        by_column = np.split(splits, np.flatnonzero(np.diff(nodes.column[splits])) + 1)
        return {player: [self._cuts(by_column[j]) for j in columns] for player, columns in self.columns.items()}

    def _cuts(self, splits: Array) -> Array:
        """The values past which any of one column's splits may turn. One on categories may at every whole number."""
        nodes = self.trees.nodes
        is_numeric = nodes.category[splits] == NUMERIC
        n_codes = 32 * self.trees.sets[nodes.category[splits[~is_numeric]]].max(initial=0)
        below_codes = [] if is_numeric.all() else [-1, *np.nextafter(np.arange(1, n_codes + 1), 0)]
        return np.unique(np.r_[nodes.threshold[splits[is_numeric]], below_codes])

    def encode(self, table: Table) -> Array:
        return self.trees.encoding(self.model.transform(table), self.trees.columns)

    def _encode_options(self, options: dict[int, Array]) -> dict[int, Array]:
        table = self.space.showing(options)
        found: dict[int, list[Array]] = {player: [] for player in options}
        for part in batches(len(table), self.model.batch_rows(table, dense=True)):
            encoded = self.encode(table.rows(part))
            for player, parts in found.items():
                parts.append(encoded[: max(len(options[player]) - part.start, 0), self.columns[player]])
        return {player: np.concatenate(parts) for player, parts in found.items()}

    def _lay_out(self) -> None:
        """The kernels number the players that have options, and one more stands for all the others."""
        owners = np.full(len(self.trees.columns), len(self.players))
        encoded = [np.zeros(0)] * len(owners)
        for place, (player, cells) in enumerate(zip(self.players, self.cells, strict=True)):
            owners[self.columns[player]] = place
            for j, values in zip(self.columns[player], cells.encoded.T, strict=True):
                encoded[j] = values
        self.offsets = np.cumsum([0, *(len(cells.first) for cells in self.cells), 0])
        self.forest = lay_out(self.trees, owners, encoded, self.offsets)

    def _check(self) -> None:
        """The trees must give the model's own scores, for the user's rows and for mixtures of the options."""
        space, rng = self.space, np.random.default_rng(0)
        source = np.linspace(0, len(space.table) - 1, 2 * _CHECKED_ROWS).astype(int)
        changes, expected = space.no_change(len(source)), []
        for player, cells in zip(self.players, self.cells, strict=True):
            picks = rng.integers(len(cells.last), size=_CHECKED_ROWS)
            changes[1::2, space.players.members[player]] = cells.last[picks]
            expected.append(cells.encoded[picks])
        transformed = self.model.transform(space.rows(source, changes))
        encoded = self.trees.encoding(transformed, self.trees.columns).copy()
        for player, values in zip(self.players, expected, strict=True):
            encoded[1::2, self.columns[player]] = values
        check_totals(scores_of(self.forest, encoded), self.model.estimate(transformed), self.trees.tolerance())

    def _options(self, rows: int | Array, place: int) -> Array:
        """Of a stretch, the code nearest to the row's own. For a column of rows, those of each."""
        player, cells = self.players[place], self.cells[place]
        domain = self.space.sliding(player)
        if domain is None:
            return cells.first
        own = self.space.own[rows, self.space.players.members[player][0], None]
        start = np.where(np.isnan(own), domain.median, own) if np.isnan(own).any() else own
        return np.asarray(np.minimum(np.maximum(start, cells.first), cells.last))

    def searches(self, rows: Array) -> Iterator[list[Callable[[], Found]]]:
        """One for each row, in batches whose prices are worked out together."""
        encoded = self.encode(self.space.table.rows(rows))
        for part in batches(len(rows), max(BATCH_CELLS // 4 // (self.offsets[-1] + 1), self.model.threads)):
            some = rows[part, None]
            prices = [self.space.prices(some, player, self._options(some, i)) for i, player in enumerate(self.players)]
            tasks = zip(rows[part].tolist(), encoded[part], np.hstack([some[:, :0], *prices]), strict=True)
            yield [partial(self._search, *task) for task in tasks]

    def _search(self, row: int, encoded: Array, prices: Array) -> Found:
        if not self.players:
            return Found([], is_proven=True)
        movable = np.flatnonzero(np.minimum.reduceat(prices, self.offsets[:-2]) < np.inf)
        weights, least = self.goal.bounds(row, self.raw)
        encoded = encoded.copy()
        scores, turns = scores_of(self.forest, encoded[None])[0], follow(self.forest, encoded, len(self.offsets) - 1)
        query = Query(encoded, turns, prices, self.offsets, np.ascontiguousarray(weights), least)
        answers, is_proven = self._best_options(query, movable, least - weights @ scores)
        changes = []
        for answer in answers:
            places = np.searchsorted(self.offsets, answer, "right") - 1
            picks = zip(places, answer - self.offsets[places], strict=True)
            chosen = [(self.players[place], self._options(row, place)[k]) for place, k in picks]
            changes.append(self.space.change(row, chosen))
        return Found(changes, is_proven and self.is_whole)

    def _best_options(self, query: Query, movable: Array, gaps: Array) -> tuple[list[Array], bool]:
        """The options of each answer, and whether the search was complete up to the first.

        ``gaps`` are how far the row falls short of each bound.
        """
        forest, wish, n_places = self.forest, self.wish, len(self.offsets) - 1
        budget = np.array([min(int(NODE_VISITS * wish.budget), 1 << 62)])
        answers: list[Array] = []
        taken = np.zeros((0, n_places + 1), np.int64)
        is_proven, is_movable = True, np.bincount(movable, minlength=n_places) > 0
        weights, gap = (
            (query.weights[gaps.argmax()], gaps.max()) if len(gaps) else (np.zeros(len(forest.intercept)), 0.0)
        )
        for size in range(1, min(len(movable), wish.max_changes) + 1):
            prices = np.full(wish.n_options - len(answers), np.inf)
            options = np.zeros((len(prices), size), np.int64)
            work = work_for(forest, n_places, size, budget)
            if size == _DOUBTED_SIZE and not answers and room_with(forest, query, work, movable) < 0:
                break
            leaves = leaves_for(forest, query, weights, is_movable, size, budget)
            sieve = sieve_for(leaves, len(forest.roots), gap, is_movable, taken)
            best_sets(forest, query, work, sieve, prices, options)
            is_proven = is_proven and (bool(answers) or budget[0] > 0)
            answers += list(options[prices < np.inf])
            if len(answers) == wish.n_options or budget[0] <= 0:
                break
            for answer in options[prices < np.inf]:
                flags = np.bincount(np.searchsorted(self.offsets, answer, "right") - 1, minlength=n_places)
                taken = np.vstack([taken, np.r_[flags, size]])
        return answers, bool(is_proven)
