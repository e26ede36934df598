"""The cheapest choice of one option from each of so many players, whose gains must add up to a gap."""

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel


@kernel
def cheapest_choice(gains: Array, prices: Array, offsets: Array, gap: float, size: int, most: int) -> Array:
    """The options, by dynamic programming over whole prices up to ``most``; none if no choice reaches the gap.

    Each player's options start at its offset, with rising prices and gains. The players come in the order of falling
    greatest gains, so that the next few tell what a partial choice can still reach.
    """
    n_players = len(offsets) - 1
    best = np.full((size + 1, most + 1), -np.inf)  # the greatest gain of so many options at that price
    best[0, 0] = 0.0
    taken = np.full((n_players, size + 1, most + 1), -1, np.int32)
    total = most + 1  # the least price of a choice that is complete
    for player in range(n_players):
        for count in range(min(size, player + 1), max(0, size - n_players + player), -1):
            needed = gap
            for later in range(player + 1, player + 1 + size - count):
                needed -= gains[offsets[later + 1] - 1]
            for price in range(total):
                before = best[count - 1, price]
                for option in range(offsets[player + 1] - 1, offsets[player] - 1, -1):
                    gain, paid = before + gains[option], price + prices[option]
                    if gain < needed:
                        break
                    if paid < total and gain > best[count, paid]:
                        best[count, paid] = gain
                        taken[player, count, paid] = option
                        total = paid if count == size else total
    chosen = np.empty(size if total <= most else 0, np.int64)
    count = len(chosen)
    for player in range(n_players - 1, -1, -1):
        if count and taken[player, count, total] >= 0:
            chosen[count - 1] = taken[player, count, total]
            total -= prices[chosen[count - 1]]
            count -= 1
    return chosen
