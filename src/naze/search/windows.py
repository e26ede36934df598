"""A second test of a set that is complete or lacks one player: the leaves that it gains by must be reached at once.

The box of the chosen players' options is cut where the leaves' windows end. In each part only those leaves count whose
windows meet it, at a price below the limit. One search serves all players that could complete the set.
"""

from typing import NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import step
from naze.search.leaves import LEAF, Leaves, Tally, least_price, tally

CHOSEN, OPEN, CLOSED = 0, 1, 1 << 20
"""A player's standing. Summed over the players that a leaf needs, it is how many are lacking, or more than any set."""
_MOST_CUTS = 40
_PART = np.dtype([(name, "i8") for name in ("depth", "first", "end", "place", "low", "high")])


class Boxes(NamedTuple):
    """What `close_hopeless` works in."""

    lists: Array  # the leaves of each box of the present branch, one list after another
    lows: Array  # (size + 1, leaves): the windows of the chosen players; the last row takes those of all others
    highs: Array
    prices: Array  # the least in those windows
    ends: Array  # (depths, size, 2): the boxes of the present branch
    parts: Array  # still to be searched: the list of the box above, and the new range of one player
    places: Array  # (players,): among the chosen
    is_hopeless: Array  # (players,)


def boxes_for(n_leaves: int, n_players: int, size: int) -> Boxes:
    return Boxes(
        lists=np.empty(min(_MOST_CUTS * n_leaves, 2 * n_leaves + (1 << 16)), LEAF),
        lows=np.empty((size + 1, n_leaves), np.int32),
        highs=np.empty((size + 1, n_leaves), np.int32),
        prices=np.empty((size, n_leaves)),
        ends=np.empty((_MOST_CUTS + 1, size, 2), np.int32),
        parts=np.empty(_MOST_CUTS + 2, _PART),
        places=np.empty(n_players, np.int64),
        is_hopeless=np.empty(n_players, bool),
    )


@step
def _gather(leaves: Leaves, some: Array, chosen: Array, standing: Array, boxes: Boxes, limit: float) -> int:
    """The first box, and its list. A leaf's number becomes its place there. Returns the length."""
    for player in range(len(standing)):
        boxes.places[player] = len(boxes.lows) - 1
    for i, player in enumerate(chosen):
        boxes.places[player] = i
        boxes.ends[0, i, 0], boxes.ends[0, i, 1] = leaves.offsets[player], leaves.offsets[player + 1] - 1
    n = np.uint64(0)
    for j in range(len(some)):
        if standing[np.uint64(some[j].lacking)] == CLOSED:
            continue
        for i in range(len(chosen)):
            boxes.lows[i, n], boxes.highs[i, n] = boxes.ends[0, i, 0], boxes.ends[0, i, 1]
        price = 0.0
        for k in range(leaves.starts[np.uint64(some[j].number)], leaves.starts[np.uint64(some[j].number + 1)]):
            window = leaves.windows[np.uint64(k)]
            place = np.uint64(boxes.places[np.uint64(window.player)])
            boxes.lows[place, n], boxes.highs[place, n] = window.low, window.high
            if window.player == some[j].lacking:
                price = least_price(leaves.floors, leaves.cheapest[window.player], window.low, window.high)
        for i in range(len(chosen)):
            cheapest = leaves.cheapest[np.uint64(chosen[i])]
            boxes.prices[i, n] = least_price(leaves.floors, cheapest, boxes.lows[i, n], boxes.highs[i, n])
            price += boxes.prices[i, n]
        boxes.lists[n] = some[j]
        boxes.lists[n].number, boxes.lists[n].price = n, price
        n += np.uint64(price < limit)
    return int(np.int64(n))


@step
def _enter(leaves: Leaves, chosen: Array, boxes: Boxes, at: int, limit: float) -> int:
    """Make a part's box, and its list after that of the box above. Returns where the list ends."""
    part = boxes.parts[at]
    depth, place, low, high, end = part.depth, np.uint64(part.place), part.low, part.high, part.end
    for i in range(len(chosen)):
        boxes.ends[depth, i, 0], boxes.ends[depth, i, 1] = boxes.ends[depth - 1, i, 0], boxes.ends[depth - 1, i, 1]
    cheapest = leaves.cheapest[chosen[place]]
    before = least_price(leaves.floors, cheapest, boxes.ends[depth, place, 0], boxes.ends[depth, place, 1])
    after = least_price(leaves.floors, cheapest, low, high)
    boxes.ends[depth, place, 0], boxes.ends[depth, place, 1] = low, high
    for j in range(part.first, part.end):
        leaf = boxes.lists[np.uint64(j)]
        number = np.uint64(leaf.number)
        price = leaf.price + max(after - max(boxes.prices[place, number], before), 0.0)
        boxes.lists[np.uint64(end)] = leaf
        boxes.lists[np.uint64(end)].price = price
        end += (boxes.lows[place, number] <= high) & (boxes.highs[place, number] >= low) & (price < limit)
    return int(end)


@step
def _where_to_cut(boxes: Boxes, n_chosen: int, depth: int, first: int, end: int) -> tuple[int, int]:
    """A place, or -1, and the first option of the upper part. Each window that ends inside votes with its gain."""
    cut, upper, most = -1, 0, 0.0
    for i in range(n_chosen):
        low, high = boxes.ends[depth, i, 0], boxes.ends[depth, i, 1]
        votes, moment = 0.0, 0.0
        for j in range(first, end):
            leaf = boxes.lists[np.uint64(j)]
            start, stop = boxes.lows[i, np.uint64(leaf.number)], boxes.highs[i, np.uint64(leaf.number)] + 1
            votes += leaf.gain * ((start > low) + (stop <= high))
            moment += leaf.gain * ((start > low) * start + (stop <= high) * stop)
        if votes > most:
            cut, upper, most = i, min(max(int(moment / votes + 0.5), low + 1), high), votes
    return cut, upper


@step
def close_hopeless(
    leaves: Leaves,
    some: Array,
    chosen: Array,
    standing: Array,
    boxes: Boxes,
    sums: Tally,
    gap: float,
    limit: float,
    budget: Array,
) -> bool:
    """Close the players with which the ``chosen`` cannot gain the gap below the limit. Returns whether any is left.

    The leaves are ``some``, which lack one player at most. For a complete set, the last player stands in.
    """
    is_complete = len(chosen) == len(boxes.prices)
    n_hopeless = 0
    for player in range(len(standing)):
        boxes.is_hopeless[player] = player == len(standing) - 1 if is_complete else standing[player] == OPEN
        n_hopeless += boxes.is_hopeless[player]
    n_tested, depth, first, n_parts = n_hopeless, 0, 0, 0
    end = _gather(leaves, some, chosen, standing, boxes, limit)
    budget[0] -= 3 * end
    while True:
        budget[0] -= 3 * (end - first) // 4 + (len(sums.best) + len(standing)) // 16 + 2
        short = gap - tally(boxes.lists, first, end, leaves.needs, sums)
        is_alive = False
        for player in range(len(standing)):
            is_alive |= boxes.is_hopeless[player] & (sums.credits[player] >= short)
        if is_alive:
            end, given_end = first, end
            for j in range(first, given_end):
                leaf = boxes.lists[np.uint64(j)]
                lacking = np.uint64(leaf.lacking)
                is_kept = (leaf.n_lacking == 0) | (boxes.is_hopeless[lacking] & (sums.credits[lacking] >= short))
                boxes.lists[np.uint64(end)] = leaf
                end += is_kept
            cut, upper = _where_to_cut(boxes, len(chosen), depth, first, end)
            if cut < 0 or depth == _MOST_CUTS or 2 * end - first > len(boxes.lists) or budget[0] <= 0:
                for player in range(len(standing)):
                    if boxes.is_hopeless[player] and sums.credits[player] >= short:
                        boxes.is_hopeless[player] = False
                        n_hopeless -= 1
            else:
                is_dearer_below = leaves.cheapest[chosen[cut]] >= upper  # the dearer part goes on top
                for i in range(2):
                    part = boxes.parts[n_parts + i]
                    part.depth, part.first, part.end, part.place = depth + 1, first, end, cut
                    part.low = boxes.ends[depth, cut, 0] if i == is_dearer_below else upper
                    part.high = upper - 1 if i == is_dearer_below else boxes.ends[depth, cut, 1]
                n_parts += 2
        if not n_parts or not n_hopeless:
            break
        n_parts -= 1
        depth, first = boxes.parts[n_parts].depth, boxes.parts[n_parts].end
        end = _enter(leaves, chosen, boxes, n_parts, limit)
    for player in range(len(standing)):
        standing[player] = CLOSED if boxes.is_hopeless[player] else standing[player]
    return n_hopeless < n_tested
