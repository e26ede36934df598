"""Values of a game that is a function of one score, against so few references that all are played.

Against each reference, the game is a slope times the score plus a remainder. The score's values are known, so only the
remainder is left to random orders, each taken forwards and backwards. Any slope leaves that unbiased. After a first
pass through all references, those whose remainders vary most get most of the orders.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel
from naze.solvers.control import allot, shortfall_of, unseen, widening
from naze.solvers.games import Estimate, Games

LEAST_BLOCKS = 48
MOST_BLOCKS = 2048
"""In one round."""
EVEN_SHARE = 0.2
"""Of the blocks, which are spread evenly whatever the references need."""


class Walks(NamedTuple):
    """Blocks of orders, reference after reference. A block has a line for each player that moves its score.

    Attributes:
        known: (references, players): the score's own values, against the references that were walked.
        sizes: (references,): the lines of each one's blocks.
        orders: (lines, orders): who joins next.
        scores: (lines, 2, orders): with the players who have joined before, and with just the others.
    """

    known: Array
    sizes: Array
    orders: Array
    scores: Array


def least_budget(n_games: int, n_players: int, n_orders: int) -> int:
    """With ``n_orders`` in a block."""
    return -(-LEAST_BLOCKS // n_games) * n_games * 2 * n_orders * n_players


def estimate(
    games: Games,
    starts: Array,
    end: float,
    walk: Callable[[Array], Walks],
    payoffs: Callable[[Array], Array],
    budget: int,
    adaptive: bool,
) -> Estimate:
    """Values within ``budget`` payoffs. If ``adaptive``, it stops as soon as they have converged.

    The score goes from each reference's ``starts`` to the row's ``end``. ``walk`` takes a number of blocks for each
    reference, and ``payoffs`` goes from (m,) scores to (m,).
    """
    n = len(games)
    slopes = _slopes(starts, end, payoffs)
    gains = games.full[0] - games.empty[:, 0] - slopes * (end - starts)
    moments, largest = np.zeros((2, n, games.n_players)), np.zeros(n)
    blocks, taken, rows = np.full(n, -(-LEAST_BLOCKS // n)), np.zeros(n, int), 0
    while True:
        walks = walk(blocks)
        n_orders = walks.orders.shape[1]
        if not taken.any():
            known, costs = slopes @ walks.known / n, 2 * n_orders * np.maximum(walks.sizes, 1)
            can_matter = walks.known.any(0)
        given = payoffs(walks.scores.ravel()) if walks.scores.size else np.zeros(0)
        given = np.ascontiguousarray(given, float).reshape(walks.scores.shape)
        _add_moments(walks, blocks, given, slopes, gains, moments, largest)
        taken, rows = taken + blocks, rows + int(blocks @ costs)

        draws = n_orders * taken
        scatter = np.maximum(moments[1] - moments[0] ** 2 / draws[:, None], 0) / (draws[:, None] - 1)
        variance = (1 / draws) @ scatter / n**2
        total = int(draws.sum())
        variance = (variance + (variance > 0) * unseen(variance, total, (0,))) * widening(total - n) ** 2
        observed = Estimate((known + (1 / draws) @ moments[0] / n)[:, None], np.sqrt(variance)[:, None], rows, n)
        found = observed.with_least_error((largest / draws).max(keepdims=True) / n / 1.96, can_matter)
        shortfall = shortfall_of(games, observed, found, rows / budget)
        if adaptive and shortfall <= 1:
            return found
        growth = min(max(shortfall**2, 1.2), 4) if adaptive else 4
        need = np.sqrt(scatter @ (variance / (variance.max() + 1e-300)) ** 2) + 1e-300
        blocks = _affordable(min(int(taken.sum() * (growth - 1)), MOST_BLOCKS), taken, need, costs, budget - rows)
        if blocks.sum() < 4:
            return found


def _slopes(starts: Array, end: float, payoffs: Callable[[Array], Array]) -> Array:
    """From each reference to the row, and a little beyond both, but within the scores that are known to occur."""
    margin, least, most = 0.1 * starts.std(), min(starts.min(), end), max(starts.max(), end)
    ends = np.clip([np.minimum(starts, end) - margin, np.maximum(starts, end) + margin], least, most)
    below, above = payoffs(ends.ravel()).reshape(2, -1)
    return np.asarray((above - below) / np.where(ends[1] - ends[0] > 1e-6 * abs(end), ends[1] - ends[0], np.inf))


def _affordable(n_blocks: int, taken: Array, need: Array, costs: Array, budget: int) -> Array:
    """New blocks for each reference: ``n_blocks`` in all, or as many as the budget allows."""
    blocks = allot(n_blocks, taken, EVEN_SHARE / len(taken), need)
    if (cost := blocks @ costs) > budget:
        blocks = allot(max(n_blocks * budget // cost, 0), taken, EVEN_SHARE / len(taken), need)
    return np.where(np.cumsum(blocks * costs) <= budget, blocks, 0)


@kernel
def _add_moments(
    walks: Walks, blocks: Array, payoffs: Array, slopes: Array, gains: Array, moments: Array, largest: Array
) -> None:
    """Add to ``moments`` what each player adds to the remainder, and its square. ``gains`` are the whole remainders."""
    start = 0
    for reference in range(len(blocks)):
        size, slope = walks.sizes[reference], slopes[reference]
        sums, squares, most = moments[0, reference], moments[1, reference], largest[reference]
        for _ in range(blocks[reference]):
            for order in range(walks.orders.shape[1]):
                # The odd part of the game: half of the difference between a coalition and its complement.
                before = -gains[reference] / 2
                for line in range(start, start + size):
                    after, i = gains[reference] / 2, np.uint64(line + 1)
                    if line + 1 < start + size:
                        moved = walks.scores[i, 0, order] - walks.scores[i, 1, order]
                        after = (payoffs[i, 0, order] - payoffs[i, 1, order] - slope * moved) / 2
                    player = walks.orders[np.uint64(line), order]
                    sums[player] += after - before
                    squares[player] += (after - before) ** 2
                    most = max(most, abs(after - before))
                    before = after
            start += size
        largest[reference] = most
