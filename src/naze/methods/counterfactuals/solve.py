"""From rows to confirmed changes: the exact search where the model has one, and the batched one for the rest."""

from functools import cached_property
from operator import call

import numpy as np

from naze.methods.counterfactuals import trials
from naze.methods.counterfactuals.batched import BatchedSearch
from naze.methods.counterfactuals.goal import Goal
from naze.methods.counterfactuals.linear import LinearSearch
from naze.methods.counterfactuals.polish import polished
from naze.methods.counterfactuals.space import Found, Space, Wish
from naze.methods.counterfactuals.trees import TreeSearch
from naze.runtime.arrays import Array
from naze.runtime.errors import MismatchError, UnsupportedModelError, warn
from naze.runtime.threads import parallel


class Solver:
    def __init__(self, space: Space, goal: Goal, wish: Wish, seed: int) -> None:
        self.space, self.goal, self.wish, self.seed = space, goal, wish, seed
        self.exact = self._exact_search()
        self.method = "search" if self.exact is None else self.exact.method

    def _exact_search(self) -> TreeSearch | LinearSearch | None:
        model = self.goal.model
        try:
            if model.adapter.has_trees:
                return TreeSearch(self.space, self.goal, self.wish)
            if model.is_linear:
                return LinearSearch(self.space, self.goal, self.wish)
        except MismatchError as error:
            if model.adapter.has_trees:
                warn(f"This {model.name} is treated as a black box: {error}.")
        except UnsupportedModelError:
            pass
        return None

    @cached_property
    def batched(self) -> BatchedSearch:
        return BatchedSearch(self.space, self.goal, self.wish, self.seed)

    def __call__(self, rows: Array) -> dict[int, Found]:
        """For rows that do not meet the goal yet."""
        found = self._exactly(rows)
        starts = [(row, change, self._is_nearest) for row, own in found.items() for change in own.changes]
        unproven = [row for row, own in found.items() if not own.is_proven]
        searched = self._searched(unproven, asks_predict=not self.goal.follows_outputs)
        starts += [start for start in searched if self._may_improve(found[start[0]], start[1])]
        kept, refuted = self._finished(starts)
        if refuted:  # the model's own rounding, or a rule of its own, decides otherwise
            more, _ = self._finished(self._searched(sorted(refuted), asks_predict=True))
            kept += more
        answers = {row: Found([], own.is_proven and row not in refuted) for row, own in found.items()}
        for row, change in kept:
            answers[row].changes.append(change)
        for row, answer in answers.items():
            answer.changes = self.space.best(row, answer.changes, self.wish.n_options)
        return answers

    def _may_improve(self, found: Found, change: Array) -> bool:
        """Polishing takes many calls of the model, and never lessens the count of changes."""
        sizes = [len(self.space.changed(each)) for each in found.changes]
        return len(sizes) < self.wish.n_options or len(self.space.changed(change)) <= max(sizes)

    @property
    def _is_nearest(self) -> bool:
        return self.exact is not None and self.exact.gives_nearest

    def _exactly(self, rows: Array) -> dict[int, Found]:
        exact = self.exact
        if exact is None:
            return {row: Found([]) for row in rows.tolist()}
        found: list[Found] = []
        for searches in exact.searches(rows):
            threads = min(self.goal.model.threads, len(searches))
            found += map(call, searches) if threads == 1 else parallel(call, searches, threads, len(searches))
        return dict(zip(rows.tolist(), found, strict=True))

    def _searched(self, rows: list[int], asks_predict: bool) -> list[tuple[int, Array, bool]]:
        found = self.batched(rows, asks_predict) if rows else []
        return [(row, change, False) for row, changes in zip(rows, found, strict=True) for change in changes]

    def _finished(self, starts: list[tuple[int, Array, bool]]) -> tuple[list[tuple[int, Array]], set[int]]:
        """The polished changes that the user's own call confirms, and the rows of those that it does not."""
        if not starts:
            return [], set()
        space, source = self.space, np.array([row for row, _, _ in starts])
        changes = trials.run(space, self.goal.holds, ((start[0], polished(space, *start)) for start in starts))
        is_confirmed = self.goal.confirms(space.rows(source, np.array(changes)), source)
        kept = [(int(source[i]), changes[i]) for i in np.flatnonzero(is_confirmed)]
        return kept, set(source[~is_confirmed].tolist())
