"""Columns of zeros and ones that spell one category, as ``get_dummies`` makes them, change together."""

from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from naze.data.groups import Players
from naze.methods.counterfactuals.domains import Domain
from naze.runtime.arrays import Array


def with_dummies_joined(players: Players, domains: list[Domain]) -> Players:
    """A further group for each run of columns that share a prefix, and of which no background row has two set."""
    groups = {name: held for name, held in zip(players.names, players.members, strict=True) if len(held) > 1}
    alone = [held[0] for held in players.members if len(held) == 1]
    for run in _runs(alone, domains):
        if len(run) > 1:
            names = [domains[j].name for j in run]
            name = _prefix(names)
            groups[", ".join(names) if name in (*players.names, *groups) else name] = run
    return Players(players.columns, groups) if groups else players


def _runs(columns: list[int], domains: list[Domain]) -> Iterator[list[int]]:
    run: list[int] = []
    taken = np.zeros(len(domains[0].seen), bool)
    for j in columns:
        is_set = _rows_set(domains[j])
        if is_set is None:
            continue
        if (taken & is_set).any() or not _prefix([domains[each].name for each in (*run, j)]):
            yield run
            run, taken = [], np.zeros_like(taken)
        run.append(j)
        taken |= is_set
    yield run


def _rows_set(domain: Domain) -> Array | None:
    """None unless the column holds nothing but zeros and ones."""
    if "_" not in domain.name or np.isnan(domain.seen).any() or domain.size > 2:
        return None
    cells = domain.cells(domain.seen)
    return np.asarray(cells == 1) if ((cells == 0) | (cells == 1)).all() else None


def _prefix(names: list[str]) -> str:
    """The words between underscores that all start with."""
    by_place = zip(*(name.split("_")[:-1] for name in names), strict=False)
    return "_".join(words[0] for words in takewhile(lambda words: len(set(words)) == 1, by_place))
