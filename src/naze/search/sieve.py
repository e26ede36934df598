"""Branch and bound over sets of players, which rules out most of them before any tree is walked.

A set gains at most the best leaf of each tree among those that need no other player. Sets are built a player at a
time: the one with the most credit is chosen, and is closed once all sets with it have been seen. A branch ends when
what the chosen gain, with the highest credits of as many others as may still be chosen, falls short of the gap.
"""

from typing import NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel, step
from naze.search.leaves import LEAF, Leaves, Tally, tally
from naze.search.windows import CHOSEN, CLOSED, OPEN, Boxes, boxes_for, close_hopeless

_ROUNDING = 1e-12


class Sieve(NamedTuple):
    """Level n holds the state with n players chosen."""

    leaves: Leaves
    gap: float  # the least gain that the goal needs
    taken: Array  # sets that none may contain: a row of flags for the players, and then their count
    chosen: Array  # (size,)
    level: Array  # (1,): that to go on from; -1 before the first set
    standings: Array  # (levels, players)
    lists: Array  # (levels, leaves): those that can still be reached
    lengths: Array  # (levels,)
    highest: Array  # (size,): credits
    sums: Tally
    boxes: Boxes


def sieve_for(leaves: Leaves, n_trees: int, gap: float, movable: Array, taken: Array) -> Sieve:
    """For sets of as many players as a leaf may need, among those that ``movable`` flags."""
    (n_leaves, size), n_players = leaves.needs.shape, len(movable)
    standings = np.tile(np.where(movable, OPEN, CLOSED), (size + 1, 1))
    standings[:, -1] = CHOSEN
    return Sieve(
        leaves=leaves,
        gap=float(gap - 1e-9 * abs(gap) - _ROUNDING),
        taken=taken,
        chosen=np.empty(size, np.int64),
        level=np.full(1, -1),
        standings=standings,
        lists=np.empty((size + 1, n_leaves), LEAF),
        lengths=np.zeros(size + 1, np.int64),
        highest=np.empty(size),
        sums=Tally(np.empty(n_players), np.empty(n_trees), np.empty(n_players), np.zeros(n_players, np.int32)),
        boxes=boxes_for(n_leaves, n_players, size),
    )


@step
def _list(sieve: Sieve, given: Array, level: int, limit: float) -> None:
    """Make a level's list, of those ``given`` leaves that its players can still reach."""
    standing, needs, kept = sieve.standings[level], sieve.leaves.needs, sieve.lists[level]
    n, nobody = 0, len(standing) - 1
    for j in range(len(given)):
        n_lacking, lacking, number, price = 0, nobody, np.uint64(given[j].number), given[j].price
        for i in range(needs.shape[1]):
            n_lacking += standing[np.uint64(needs[number, i])]
            lacking += (needs[number, i] - nobody) * standing[np.uint64(needs[number, i])]
        kept[np.uint64(n)] = given[j]
        kept[np.uint64(n)].n_lacking, kept[np.uint64(n)].lacking = n_lacking, lacking
        n += (n_lacking <= len(sieve.chosen) - level) & (price < limit)
    sieve.lengths[level] = n


@step
def _close_weak(sieve: Sieve, level: int, short: float) -> bool:
    """Close the players whose credit is too low even beside the highest. Returns whether any set is left."""
    standing, credits, highest = sieve.standings[level], sieve.sums.credits, sieve.highest
    n = len(sieve.chosen) - level
    if not n:
        return short <= 0
    for i in range(n):
        highest[i] = -np.inf
    for player in range(len(standing)):
        if standing[player] == OPEN and credits[player] > highest[n - 1]:
            credit = credits[player]
            for i in range(n):
                highest[i], credit = max(highest[i], credit), min(highest[i], credit)
    for i in range(n - 1):
        short -= highest[i]
    for player in range(len(standing)):
        standing[player] = CLOSED if standing[player] == OPEN and credits[player] < short else standing[player]
    return bool(highest[n - 1] >= short)


@step
def _contains_any(players: Array, taken: Array) -> bool:
    for i in range(len(taken)):
        lacking = taken[i, -1]
        for player in players:
            lacking -= taken[i, player]
        if not lacking:
            return True
    return False


@step
def _choose(sieve: Sieve, level: int) -> bool:
    """Start the next level with the open player that has the most credit. False if that completes a set taken."""
    standing, credits, best = sieve.standings[level], sieve.sums.credits, -1
    for player in range(len(standing)):
        sieve.standings[level + 1, player] = standing[player]
        if standing[player] == OPEN and (best < 0 or credits[player] > credits[best]):
            best = player
    sieve.chosen[level], standing[best], sieve.standings[level + 1, best] = best, CLOSED, CHOSEN
    return not _contains_any(sieve.chosen[: level + 1], sieve.taken)


@step
def _next_set(sieve: Sieve, limit: float, budget: Array) -> bool:
    leaves, size = sieve.leaves, len(sieve.chosen)
    level, above = max(sieve.level[0], 0), sieve.level[0]  # whose list this level's is made from
    while level >= 0 and budget[0] > 0:
        given = leaves.listed if above < 0 else sieve.lists[above, : sieve.lengths[above]]
        _list(sieve, given, level, limit)
        some = sieve.lists[level, : sieve.lengths[level]]
        budget[0] -= (len(given) + len(some)) // 2 + (len(sieve.sums.best) + len(sieve.sums.credits)) // 16 + 2
        is_new, above = above < level, level
        goes_on = _close_weak(sieve, level, sieve.gap - tally(some, 0, len(some), leaves.needs, sieve.sums))
        if goes_on and is_new and level >= size - 1:
            chosen, standing = sieve.chosen[:level], sieve.standings[level]
            goes_on = close_hopeless(leaves, some, chosen, standing, sieve.boxes, sieve.sums, sieve.gap, limit, budget)
            if goes_on and level < size:
                continue
        if not goes_on:
            level = above = level - 1
        elif level == size:
            sieve.level[0] = size - 1
            return True
        else:
            level += _choose(sieve, level)
    return False


@kernel
def next_set(sieve: Sieve, limit: float, budget: Array) -> bool:
    """Put into ``chosen`` a further set that may meet the goal below this price, if there is one and budget is left."""
    return _next_set(sieve, limit - _ROUNDING, budget)
