"""Branch and bound over boxes of options, for one set of changed players at a time.

A box gives each changed player a range of options, while the others keep the row's values. The least and the most of
the leaves that it reaches, summed over the trees, bound each output. A box is dropped if those bounds cannot meet the
goal, or if its cheapest point costs more than an answer in hand. One that reaches a single leaf of each tree has that
point as its answer. Any other is cut in two, where the open splits of the trees whose leaves differ most lie.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import boolean, int64  # a bare constant would compile `_narrow` once more for each value

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel, step
from naze.search.forest import Forest, Query, goes_left
from naze.search.sieve import Sieve, next_set

STAYS = -1
"""In place of an option, for a player that keeps the row's value."""
_LEFT, _RIGHT, _BOTH = 1, 2, 3
_FREE_CUTS = 32
"""Below so many cuts a range is halved, which bounds the depth of the search."""


class Work(NamedTuple):
    """What a search writes to. Each level holds what is left of the trees in one box of the present branch."""

    low: Array  # (players,): the box at hand
    high: Array
    open_nodes: Array  # (levels, trees): the first split of each tree that the box lies on both sides of
    n_open: Array
    settled: Array  # (levels, outputs): the sum of the other trees
    extremes: Array  # (2, outputs): the least and the most in the box at hand
    leaves: Array  # (2, outputs per tree): the same of one tree
    widths: Array  # (trees,): how far apart the leaves of each open tree lie, in the box at hand
    stack: Array
    shortcuts: Array  # (nodes,): where the row's own values lead from each, and in the high bits for which set
    n_sets: Array  # (1,): how many sets have been started, in those bits
    budget: Array  # (1,): the nodes that may still be visited


def work_for(forest: Forest, n_players: int, size: int, budget: Array) -> Work:
    """For sets of ``size`` players."""
    levels = _FREE_CUTS + 32 * size + 3
    n_outputs = len(forest.intercept)
    return Work(
        low=np.full(n_players, STAYS),
        high=np.full(n_players, STAYS),
        open_nodes=np.empty((levels, len(forest.roots)), np.int32),
        n_open=np.empty(levels, np.int64),
        settled=np.empty((levels, n_outputs)),
        extremes=np.empty((2, n_outputs)),
        leaves=np.empty((2, forest.values.shape[1])),
        widths=np.empty(len(forest.roots)),
        stack=np.empty(forest.largest_tree, np.int32),
        shortcuts=np.zeros(len(forest.nodes), np.int64),
        n_sets=np.zeros(1, np.int64),
        budget=budget,
    )


@step
def _next_switch(node: Any, switches: Array, option: int) -> int:
    """The place of the node's first switch after this option."""
    first, end = node.first_switch, node.end_switch
    while first < end:
        middle = (first + end) >> 1
        if switches[middle] <= option:
            first = middle + 1
        else:
            end = middle
    return int(first)


@step
def _past_unchanged(start: int, forest: Forest, row: Array, work: Work) -> int:
    """The first split on a changed player from this node on, or else the leaf. It is the same in all boxes of a set."""
    at = work.shortcuts[np.uint64(start)] - work.n_sets[0]
    if at < 0:
        at, node = np.int64(start), forest.nodes[np.uint64(start)]
        while node.left >= 0 and work.low[np.uint64(node.player)] == STAYS:
            at = np.int64(node.left if goes_left(node, forest.sets, row[np.uint64(node.column)]) else node.right)
            node = forest.nodes[np.uint64(at)]
            work.budget[0] -= 1
        work.shortcuts[np.uint64(start)] = work.n_sets[0] + at
    return int(at)


@step
def _sides(node: Any, forest: Forest, row: Array, work: Work, may_stay: bool) -> int:
    """The branches that the box takes at a split on a changed player."""
    low, high = work.low[node.player], work.high[node.player]
    own = 0
    if may_stay:
        own = _LEFT if goes_left(node, forest.sets, row[node.column]) else _RIGHT
    following = _next_switch(node, forest.switches, low)
    if following < node.end_switch and forest.switches[following] <= high:
        return _BOTH
    is_left = node.starts_left != bool((following - node.first_switch) & 1)
    return own | (_LEFT if is_left else _RIGHT)


@step
def _span_leaves(top: int, forest: Forest, row: Array, work: Work, may_stay: bool) -> int:
    """Put the extremes of the leaves that the box reaches under an open split into ``leaves``. Returns the visits."""
    for k in range(forest.values.shape[1]):
        work.leaves[0, k], work.leaves[1, k] = np.inf, -np.inf
    work.stack[0], work.stack[1] = forest.nodes[top].left, forest.nodes[top].right
    pending, visits = 2, 0
    while pending:
        pending -= 1
        at = _past_unchanged(work.stack[pending], forest, row, work)
        while forest.nodes[at].left >= 0:
            node = forest.nodes[at]
            sides = _sides(node, forest, row, work, may_stay)
            work.stack[pending] = node.right
            pending += sides == _BOTH
            at = _past_unchanged(node.left if sides & _LEFT else node.right, forest, row, work)
            visits += 1
        for k in range(forest.values.shape[1]):
            work.leaves[0, k] = min(work.leaves[0, k], forest.values[at, k])
            work.leaves[1, k] = max(work.leaves[1, k], forest.values[at, k])
    return visits


@step
def _room(query: Query, extremes: Array) -> float:
    """By how much the box could at best exceed the tightest bound of the goal."""
    room = np.inf
    for i in range(len(query.bounds)):
        best = -query.bounds[i]
        for k in range(query.weights.shape[1]):
            best += query.weights[i, k] * extremes[1 if query.weights[i, k] > 0 else 0, k]
        room = min(room, best)
    return float(room)


@kernel
def _narrow(forest: Forest, query: Query, work: Work, level: int, may_stay: bool) -> float:
    """Fill a level from the one above, for the box at hand. Returns its `_room`."""
    for k in range(work.settled.shape[1]):
        work.settled[level, k] = work.settled[level - 1, k]
        work.extremes[0, k], work.extremes[1, k] = 0.0, 0.0
    n_open, visits = 0, work.n_open[level - 1] + 16
    for tree in range(work.n_open[level - 1]):
        at: Any = np.int64(work.open_nodes[level - 1, tree])  # a leaf, or a split on a changed player
        while forest.nodes[at].left >= 0:
            sides = _sides(forest.nodes[at], forest, query.row, work, may_stay)
            if sides == _BOTH:
                break
            child = forest.nodes[at].left if sides == _LEFT else forest.nodes[at].right
            at = _past_unchanged(child, forest, query.row, work)
            visits += 1
        output = forest.nodes[at].output
        if forest.nodes[at].left < 0:
            for k in range(forest.values.shape[1]):
                work.settled[level, output + k] += forest.values[at, k]
            continue
        work.open_nodes[level, n_open] = at
        visits += _span_leaves(at, forest, query.row, work, may_stay)
        width = 0.0
        for k in range(forest.values.shape[1]):
            work.extremes[0, output + k] += work.leaves[0, k]
            work.extremes[1, output + k] += work.leaves[1, k]
            width += work.leaves[1, k] - work.leaves[0, k]
        work.widths[n_open] = width
        n_open += 1
    for k in range(work.settled.shape[1]):
        work.extremes[0, k] += work.settled[level, k]
        work.extremes[1, k] += work.settled[level, k]
    work.n_open[level] = n_open
    work.budget[0] -= visits
    return _room(query, work.extremes)


@step
def _start(forest: Forest, query: Query, work: Work, players: Array) -> None:
    """Level 0: each tree where a change of these players could first turn the row. The box is all their options."""
    for tree in range(len(forest.roots)):
        first = query.turns[players[0], tree]
        for i in range(1, len(players)):
            first = min(first, query.turns[players[i], tree])
        work.open_nodes[0, tree] = first & 0xFFFFFFFF
    work.n_open[0] = len(forest.roots)
    work.n_sets[0] += 1 << 32
    for k in range(len(forest.intercept)):
        work.settled[0, k] = forest.intercept[k]
    for player in players:
        work.low[player], work.high[player] = query.offsets[player], query.offsets[player + 1] - 1


@kernel
def _trim(prices: Array, work: Work, players: Array, limit: float, cheapest: Array) -> float:
    """The price of the box's ``cheapest`` point. If below the limit, ends of ranges that would exceed it are cut."""
    total = 0.0
    for i, player in enumerate(players):
        cheapest[i] = work.low[player]
        for option in range(work.low[player] + 1, work.high[player] + 1):
            if prices[option] < prices[cheapest[i]]:
                cheapest[i] = option
        total += prices[cheapest[i]]
        work.budget[0] -= (work.high[player] - work.low[player]) // 8 + 1
    if total < limit:
        for i, player in enumerate(players):
            most = limit - total + prices[cheapest[i]]
            while work.low[player] < cheapest[i] and prices[work.low[player]] >= most:
                work.low[player] += 1
            while work.high[player] > cheapest[i] and prices[work.high[player]] >= most:
                work.high[player] -= 1
    return total


@kernel
def room_with(forest: Forest, query: Query, work: Work, players: Array) -> float:
    """Negative if no change among these players can meet the goal. Each must have an option that is allowed."""
    _start(forest, query, work, players)
    _trim(query.prices, work, players, np.inf, np.empty(len(players), np.int64))
    room = _narrow(forest, query, work, int64(1), boolean(True))
    for player in players:
        work.low[player] = STAYS
    return room


@step
def _where_to_cut(forest: Forest, work: Work, players: Array, level: int) -> tuple[int, int]:
    """The place of a player, and the first option of the upper part. Each open tree votes with its width."""
    cut, upper, most = 0, 0, -1.0
    for i in range(len(players)):
        low, high = work.low[players[i]], work.high[players[i]]
        middle = (low + high + 1) // 2
        votes, moment = 0.0, 0.0
        for tree in range(work.n_open[level]):
            node = forest.nodes[work.open_nodes[level, tree]]
            if node.player == players[i]:
                following = _next_switch(node, forest.switches, middle)
                is_inside = following < node.end_switch and forest.switches[following] <= high
                votes += work.widths[tree]
                moment += work.widths[tree] * forest.switches[following if is_inside else following - 1]
        if low < high and votes > most:
            cut, upper, most = i, middle, votes
            if votes > 0 and level <= _FREE_CUTS:
                upper = min(max(round(moment / votes), low + 1), high)
    return cut, upper


@kernel
def _cheapest(forest: Forest, query: Query, work: Work, players: Array, limit: float, answer: Array) -> float:
    """The least price below ``limit`` at which these players meet the goal, or else the limit. Fills in the options."""
    size = len(players)
    boxes = np.empty((len(work.n_open), 2 * size + 1), np.int64)  # the lows, the highs and the level
    point = np.empty(size, np.int64)
    _start(forest, query, work, players)
    for i in range(size):
        boxes[0, i], boxes[0, size + i] = work.low[players[i]], work.high[players[i]]
    boxes[0, -1], pending = 1, 1
    while pending and work.budget[0] > 0:
        pending -= 1
        level = boxes[pending, -1]
        for i in range(size):
            work.low[players[i]], work.high[players[i]] = boxes[pending, i], boxes[pending, size + i]
        price = _trim(query.prices, work, players, limit, point)
        if price >= limit:
            continue
        if _narrow(forest, query, work, level, boolean(False)) < 0:
            continue
        if not work.n_open[level]:
            limit = price
            for i in range(size):
                answer[i] = point[i]
            continue
        cut, upper = _where_to_cut(forest, work, players, level)
        for i in range(size):
            boxes[pending, i], boxes[pending, size + i] = work.low[players[i]], work.high[players[i]]
        boxes[pending, -1] = level + 1
        for i in range(2 * size + 1):
            boxes[pending + 1, i] = boxes[pending, i]
        is_cheaper_below = point[cut] < upper  # the cheaper part goes on top
        boxes[pending + is_cheaper_below, size + cut] = upper - 1
        boxes[pending + 1 - is_cheaper_below, cut] = upper
        pending += 2
    for player in players:
        work.low[player] = STAYS
    return limit


@kernel
def best_sets(forest: Forest, query: Query, work: Work, sieve: Sieve, prices: Array, answers: Array) -> None:
    """Fill ``answers``, (n, size), with the options of the n cheapest of the sieve's sets that meet the goal.

    ``prices``, (n,), start infinite. All sets have been tried if some budget is left.
    """
    answer, worst = np.empty(answers.shape[1], np.int64), 0
    while next_set(sieve, prices[worst], work.budget):
        price = _cheapest(forest, query, work, sieve.chosen, prices[worst], answer)
        if price < prices[worst]:
            prices[worst] = price
            for i in range(len(answer)):
                answers[worst, i] = answer[i]
            for i in range(len(prices)):
                worst = i if prices[i] > prices[worst] else worst
