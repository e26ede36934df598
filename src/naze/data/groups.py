"""Who shares the credit: each column, or each group of columns."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from naze.data.table import Table
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import suggestion

type Groups = Mapping[str, Sequence[str | int]]


def column_position(names: Sequence[str], column: Any) -> int:
    """Where a column, given by name or by position, stands."""
    if isinstance(column, Integral) and 0 <= int(column) < len(names):
        return int(column)
    if isinstance(column, str) and column in names:
        return names.index(column)
    raise ArgumentError(f"The model has no column {column!r}. {suggestion(column, names)}")


def _group_of_each_column(columns: Sequence[str], groups: Groups, spelling: Callable[[str], str]) -> dict[int, str]:
    """By the column's position, for those that are in a group."""
    group_of: dict[int, str] = {}
    for name, given in groups.items():
        members = [given] if isinstance(given, str | int) else list(given)
        if not members:
            raise ArgumentError(f"The group {name!r} is empty. List its columns, or leave it out.")
        for member in members:
            if isinstance(member, str) and member not in columns:
                member = spelling(str(member))
            j = column_position(columns, member)
            if j in group_of and group_of[j] != str(name):
                raise ArgumentError(f"{columns[j]!r} is in both {group_of[j]!r} and {name!r}. Keep it in one.")
            group_of[j] = str(name)
    return group_of


class Players:
    """A partition of the columns. A group stands where its first column stood."""

    def __init__(
        self, columns: Sequence[str], groups: Groups | None = None, spelling: Callable[[str], str] = str
    ) -> None:
        if not isinstance(groups, Mapping | None):
            raise ArgumentError(f"groups must map names to columns, as in {{'place': ['lat', 'lon']}}; got {groups!r}.")
        group_of = _group_of_each_column(columns, groups or {}, spelling)
        taken = set(group_of.values())
        by_name: dict[str, list[int]] = {}
        for j, column in enumerate(columns):
            if j not in group_of and column in taken:
                raise ArgumentError(f"The group {column!r} has the name of a column outside it. Rename the group.")
            by_name.setdefault(group_of.get(j, column), []).append(j)
        self.columns = tuple(columns)
        self.names = tuple(by_name)
        self._groups = {name: held for name, held in by_name.items() if name in taken}
        self.members = list(by_name.values())
        self.of_column = np.empty(len(columns), np.int64)
        for player, held in enumerate(self.members):
            self.of_column[held] = player

    def __len__(self) -> int:
        return len(self.names)

    def renamed(self, columns: Sequence[str]) -> "Players":
        return Players(columns, self._groups)

    def order_in(self, columns: Sequence[str]) -> list[int]:
        """The players in the order in which they first appear among ``columns``."""
        player = dict(zip(self.columns, self.of_column.tolist(), strict=True))
        return list(dict.fromkeys(player[name] for name in columns if name in player))

    def summed(self, by_column: Array) -> Array:
        """Axis 1, which runs over the columns, summed to the players."""
        if len(self) == len(self.columns):
            return by_column
        starts = np.cumsum([0, *map(len, self.members[:-1])])
        return np.add.reduceat(by_column[:, np.concatenate(self.members)], starts, axis=1)

    def data(self, table: Table) -> Array:
        """Each player's value in each row; a tuple for a group. The result shares no memory with the user's."""
        cells = table.cells
        if len(self) == table.width:
            return cells.copy() if table.shares_cells else cells
        data = cells[:, [held[0] for held in self.members]].astype(object)
        for player, held in enumerate(self.members):
            if len(held) > 1:
                data[:, player] = np.fromiter(map(tuple, cells[:, held].tolist()), object, len(cells))
        return data
