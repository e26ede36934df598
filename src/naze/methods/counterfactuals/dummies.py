"""Columns of zeros and ones that spell one category, as ``get_dummies`` makes them, change together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from os.path import commonprefix

import numpy as np

from naze.data.groups import Players
from naze.methods.counterfactuals.domains import Domain

_TELLING_ROWS = 20
"""In fewer rows, unrelated columns may well have exactly one set by chance."""


@dataclass(frozen=True)
class _Run:
    """Columns of which no background row has two set. ``rows`` has a bit for each row that has one."""

    columns: list[int]
    rows: int
    start: str  # of all their names

    def __add__(self, other: "_Run") -> "_Run":
        start = commonprefix([self.start, other.start])  # noqa: RUF071 (they are no paths)
        return _Run(self.columns + other.columns, self.rows | other.rows, start)

    @property
    def prefix(self) -> str:
        """The whole words that all names start with. Any sign or space ends a word, but for a decimal point."""
        start = re.sub(r"(?<=[\W_])\d+\.\d*$", "", self.start)
        words = re.match(r"(.*[^\W_])[\W_]", start)
        return words[1] if words else ""


def with_dummies_joined(players: Players, domains: list[Domain]) -> Players:
    """A further group for each set of columns that spell one category."""
    groups = {name: held for name, held in zip(players.names, players.members, strict=True) if len(held) > 1}
    alone = [held[0] for held in players.members if len(held) == 1]
    runs = _runs(alone, domains)
    n_rows = len(domains[0].seen)
    for run in _completed(runs, n_rows) if n_rows >= _TELLING_ROWS else runs:
        if len(run.columns) > 1:
            is_usable = run.prefix not in ("", *players.names, *groups)
            groups[run.prefix if is_usable else ", ".join(domains[j].name for j in run.columns)] = run.columns
    return Players(players.columns, groups) if groups else players


def _runs(columns: list[int], domains: list[Domain]) -> list[_Run]:
    """Of neighbours that share a prefix."""
    runs: list[_Run] = []
    for j in columns:
        if (rows := _rows_set(domains[j])) is None:
            continue
        own = _Run([j], rows, domains[j].name)
        if runs and not runs[-1].rows & rows and (runs[-1] + own).prefix:
            runs[-1] += own
        else:
            runs.append(own)
    return runs


def _completed(runs: list[_Run], n_rows: int) -> Iterator[_Run]:
    """Runs that together have exactly one column set in every row need only be neighbours, or only share a prefix."""
    while runs:
        first, *runs = runs
        joined = first
        others: list[_Run] = []
        for run in runs:
            is_apart = joined.rows.bit_count() == n_rows or joined.rows & run.rows
            if is_apart or (others and not (joined + run).prefix):
                others.append(run)
            else:
                joined += run
        if joined.rows.bit_count() == n_rows:
            first, runs = joined, others
        yield first


def _rows_set(domain: Domain) -> int | None:
    """A bit for each row of the background. None unless the column holds nothing but zeros and ones."""
    if np.isnan(domain.seen).any() or domain.size > 2:
        return None
    cells = domain.cells(domain.seen)
    if not ((cells == 0) | (cells == 1)).all():
        return None
    return int.from_bytes(np.packbits(cells == 1).tobytes(), "big")
