"""Players that differ from so few references that a random sample of the games may never show what they do."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS
from naze.solvers import draws
from naze.solvers.games import Games

ENOUGH = 4
"""The games in which a player must have been active for the sample to speak of it."""
MOST_PROBED = 16


@dataclass
class RarePlayers:
    """What was learnt by playing a few games of each on purpose.

    Those games are no random sample, so they leave the values alone. They tell how much the sample has yet to see.
    """

    can_matter: Array  # (players,)
    variance: Array  # (players, k): what a rare player adds to the variance of one random draw
    rows: int = 0

    def error(self, seen: Array, n: int) -> Array:
        """For each output, after ``n`` draws in which each player was active ``seen`` times."""
        return np.asarray(np.sqrt(self.variance[seen < ENOUGH].max(0, initial=0) / n))


def probe(
    games: Games, order: Array, first: int, budget: int, rng: np.random.Generator
) -> Generator[tuple[Array, Array], Array, RarePlayers]:
    """Play, within ``budget``, the players that the ``first`` games of a random ``order`` hardly involve."""
    found = RarePlayers(np.ones(games.n_players, bool), np.zeros((games.n_players, len(games.full))))
    scanned = order[: 4 * BATCH_CELLS // games.n_players]
    is_rare = games.active(scanned[:first]).sum(0) < ENOUGH
    if not is_rare.any():
        return found
    active = games.active(scanned)
    rare = np.flatnonzero(is_rare)
    counts = active[:, rare].sum(0)
    if len(scanned) == len(games):
        found.can_matter[rare] = counts > 0
    commonest = np.argsort(-counts, kind="stable")[: min(MOST_PROBED, np.count_nonzero(counts))]
    for player, count in zip(rare[commonest], counts[commonest], strict=True):
        taken = np.flatnonzero(active[:, player])[:ENOUGH]
        cost = int(draws.cost(active[taken].sum(1), games.pairs).sum())
        if found.rows + cost > budget:
            break
        values = yield from draws.draw(games, scanned[taken], active[taken], rng)
        own = values[:, player].sum(1) if games.pairs else values[:, player]
        found.variance[player] = (own**2).mean(0) * count / len(scanned)
        found.rows += cost
    return found
