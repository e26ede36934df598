"""The changes that are possible in the user's rows.

A *change* has a code for each column (see `Domain`), and NaN where the row keeps its own value. A player is a column,
or a group that changes as one; its *options* are codes for its columns, of shape (options, columns).
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from naze.data.edits import Edit, edited
from naze.data.frames import PandasTable, RecordTable
from naze.data.groups import column_position
from naze.data.table import Table
from naze.methods.counterfactuals.domains import Direction, Domain, domain_of
from naze.methods.counterfactuals.dummies import with_dummies_joined
from naze.problem import Problem
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.validation import check_choice, check_positive, choices_of

MOST_COLUMNS = 1000


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The user's arguments of these names."""

    fixed: Iterable[str | int] | None
    limits: Mapping[Any, Any] | None
    directions: Mapping[Any, Direction] | None
    costs: Mapping[Any, float] | None


@dataclass(frozen=True, kw_only=True)
class Wish:
    """How many answers are wanted for a row, how large they may be, and the multiple of the usual work to spend."""

    n_options: int
    max_changes: int
    budget: float


@dataclass
class Found:
    """One row's changes, the best first, and whether that one or their absence is proven."""

    changes: list[Array]
    is_proven: bool = False


class Space:
    """The user's rows, and the domain of each of the model's columns under the user's rules.

    Attributes:
        own: (rows, columns): the codes of the rows.
        free: The players that may change.
    """

    def __init__(self, problem: Problem, rules: Rules) -> None:
        self.table, self.players = problem.rows.table, problem.rows.players
        self._spelling = problem.model.adapter.spelling
        if self.table.width > MOST_COLUMNS:
            raise DataError(
                f"counterfactuals takes up to {MOST_COLUMNS:,} columns; got {self.table.width:,}. Pass a function of "
                "the columns that can be acted on."
            )
        background, columns = _arrays(problem.reference("counterfactuals")), _arrays(self.table)
        needs = problem.model.needs(self.table.width)
        has_dtypes = not isinstance(problem.rows.given, RecordTable)
        self.domains = [
            domain_of(name, background[j], columns[j].dtype if has_dtypes else None, needs.get(j))
            for j, name in enumerate(self.players.columns)
        ]
        self.own = np.column_stack([domain.codes(columns[j]) for j, domain in enumerate(self.domains)])
        self.players = with_dummies_joined(self.players, self.domains)
        self._apply(rules)
        is_read = [j in needs and not domain.is_fixed for j, domain in enumerate(self.domains)]
        self.free = [player for player, held in enumerate(self.players.members) if any(is_read[j] for j in held)]
        if not self.free:
            raise ArgumentError("No column that the model reads may change. Leave some out of fixed.")

    def _apply(self, rules: Rules) -> None:
        domains = self.domains
        for j, limit in self._by_column("limits", rules.limits):
            domains[j] = domains[j].within(limit)
        for j, direction in self._by_column("directions", rules.directions):
            check_choice(f"The direction of {domains[j].name!r}", direction, choices_of(Direction))
            domains[j].require_order("a direction")
            domains[j] = replace(domains[j], direction=direction)
        for j, cost in self._by_column("costs", rules.costs):
            check_positive(f"The cost of {domains[j].name!r}", cost, required=True)
            domains[j] = replace(domains[j], cost=float(cost))
        for j, _ in self._by_column("fixed", dict.fromkeys(_listed(rules.fixed))):
            domains[j] = replace(domains[j], is_fixed=True)

    def _by_column(self, argument: str, given: Mapping[Any, Any] | None) -> list[tuple[int, Any]]:
        """A group's name stands for each of its columns."""
        if not isinstance(given, Mapping | None):
            raise ArgumentError(f"{argument} must be a dict whose keys name columns; got {given!r}.")
        found = []
        for name, value in (given or {}).items():
            if isinstance(name, str) and name in self.players.names:
                found += [(j, value) for j in self.players.members[self.players.names.index(name)]]
                continue
            is_respelled = isinstance(name, str) and name not in self.players.columns
            found.append((column_position(self.players.columns, self._spelling(name) if is_respelled else name), value))
        return found

    @property
    def width(self) -> int:
        return len(self.domains)

    def no_change(self, n: int) -> Array:
        return np.full((n, self.width), np.nan)

    def sliding(self, player: int) -> Domain | None:
        """The domain of a player that can take any step of a range."""
        first, *others = self.players.members[player]
        return None if others or self.domains[first].listed is not None else self.domains[first]

    def options(self, player: int, n: int) -> tuple[Array, bool]:
        """About ``n`` at most, and whether those are all. A group takes its values together from a background row."""
        columns = self.players.members[player]
        if len(columns) == 1:
            domain = self.domains[columns[0]]
            return domain.grid(n)[:, None], domain.size <= n
        combinations = self._combinations[player]
        commonest = combinations[:n]
        return commonest[np.lexsort(commonest.T[::-1])], len(combinations) <= n  # neighbours often share a leaf

    @cached_property
    def _combinations(self) -> dict[int, Array]:
        """Those of each group, the commonest first."""
        found = {}
        for player in self.free:
            if len(columns := self.players.members[player]) > 1:
                counts = pd.DataFrame({j: self.domains[j].seen for j in columns}).value_counts(sort=False)
                order = np.random.default_rng(0).permutation(len(counts))  # so that equally rare ones are spread out
                order = order[np.argsort(-counts.to_numpy()[order], kind="stable")]
                found[player] = counts.index.to_frame().to_numpy(float)[order]
        return found

    def prices(self, row: int | Array, player: int, options: Array) -> Array:
        """The distance of each option; infinite where it is not allowed, or changes nothing.

        For a column of rows it is (rows, options), and each row may have its own options.
        """
        total: Any = 0.0
        is_same: Any = True
        for place, j in enumerate(self.players.members[player]):
            own, codes = self.own[row, j], options[..., place]
            total, is_same = total + self.domains[j].prices(own, codes), is_same & (codes == own)
        return np.where(is_same, np.inf, total)

    def change(self, row: int, chosen: Iterable[tuple[int, Array]]) -> Array:
        """From an option for each of some players."""
        change = np.full(self.width, np.nan)
        for player, option in chosen:
            change[self.players.members[player]] = option
        return np.where(change == self.own[row], np.nan, change)

    def changed(self, change: Array) -> frozenset[int]:
        return frozenset(self.players.of_column[~np.isnan(change)].tolist())

    def distance(self, row: int, change: Array) -> float:
        columns = np.flatnonzero(~np.isnan(change))
        return float(sum(self.domains[j].prices(self.own[row, j], change[j : j + 1])[0] for j in columns))

    def best(self, row: int, changes: list[Array], n: int) -> list[Array]:
        """The fewest changes first, then the nearest. None changes all the players that another does."""
        if len(changes) < 2:
            return changes
        kept: list[Array] = []
        for change in sorted(changes, key=lambda change: (len(self.changed(change)), self.distance(row, change))):
            if not any(self.changed(other) <= self.changed(change) for other in kept):
                kept.append(change)
        return kept[:n]

    def edits(self, changes: Array) -> dict[int, Edit]:
        is_changed = ~np.isnan(changes)
        edits = {}
        for j in np.flatnonzero(is_changed.any(0)).tolist():
            positions = np.flatnonzero(is_changed[:, j])
            edits[j] = self.domains[j].edit(positions, changes[positions, j])
        return edits

    def rows(self, source: Array, changes: Array) -> Table:
        """The rows ``source`` after the changes, as the model takes them."""
        table = edited(self.table, source, self.edits(changes))
        table.is_mixed = True
        return table

    def showing(self, options: Mapping[int, Array]) -> Table:
        """Rows in which each of some players runs through its options."""
        changes = self.no_change(max(1, *map(len, options.values())))
        for player, codes in options.items():
            changes[: len(codes), self.players.members[player]] = codes
        return self.rows(np.zeros(len(changes), int), changes)


def _arrays(table: Table) -> list[Any]:
    return PandasTable(table.to_pandas(), table.names).arrays


def _listed(fixed: Any) -> list[Any]:
    if fixed is None:
        return []
    columns = list(fixed) if np.iterable(fixed) and not isinstance(fixed, str) else [fixed]
    if not all(isinstance(column, str | Integral) for column in columns):
        raise ArgumentError(f"fixed must list columns, by name or position; got {fixed!r}.")
    return columns
