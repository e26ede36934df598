"""Single unbiased looks at a game's values, each from a few coalitions."""

from collections.abc import Generator

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.solvers.games import Games, with_diagonal

type Draw = Generator[tuple[Array, Array], Array, Array]


def cost(sizes: Array, pairs: bool) -> Array:
    """The payoffs that one draw takes, for games with these numbers of active players."""
    return np.asarray(2 * np.maximum(sizes - 1, 0) + pairs * (sizes > 1) * (2 + sizes * (sizes + 1)))


def draw(games: Games, references: Array, active: Array, rng: np.random.Generator) -> Draw:
    """(references, *games.shape). Each draw sums to its game's whole gain."""
    values = yield from _orders(games, references, active, rng)
    if not games.pairs:
        return values
    pairs = np.zeros((len(references), *games.shape))
    for g in np.flatnonzero(active.sum(1) > 1):
        members = np.flatnonzero(active[g])
        pairs[g][np.ix_(members, members)] = yield from _second_differences(games, references[g], members, rng)
    return with_diagonal(pairs, values)


def _orders(games: Games, references: Array, active: Array, rng: np.random.Generator) -> Draw:
    """What each player adds in a random order, and in its reverse. For Owen values, groups stay together."""
    game, player = np.nonzero(active)
    keys = rng.random(len(game))
    if games.unions is not None:
        n_unions = games.unions.max() + 1
        places = rng.permuted(np.tile(np.arange(n_unions), (len(active), 1)), axis=1)
        keys = (places[game, games.unions[player]] + keys) / n_unions
    player = player[np.argsort(game + keys / 2)]
    sizes = active.sum(1)
    place = np.arange(len(game)) - (np.cumsum(sizes) - sizes)[game]
    rank = np.full(active.shape, games.n_players, np.min_scalar_type(games.n_players))
    rank[game, player] = place

    # The odd part of the game just after each player has joined; the last one completes the game.
    half_gain = (games.full - games.empty[references]) / 2
    after = half_gain[game]
    inner = np.flatnonzero(place < sizes[game] - 1)
    for part in batches(len(inner), games.request_rows // 2):
        steps = inner[part]
        joined = rank[game[steps]] <= place[steps, None].astype(rank.dtype)
        payoffs = yield references[game[steps]].repeat(2), np.hstack([joined, ~joined]).reshape(-1, games.n_players)
        after[steps] = (payoffs[0::2] - payoffs[1::2]) / 2
    values = np.zeros((*active.shape, len(games.full)))
    values[game, player] = after - np.where(place[:, None] == 0, -half_gain[game], np.roll(after, 1, axis=0))
    return values


def _second_differences(games: Games, reference: int, members: Array, rng: np.random.Generator) -> Draw:
    """Half of every pair's interaction at one coalition and at its complement.

    The interaction index is the mean of that difference over coalitions which hold each player with a chance t,
    itself uniform. Flipping none, one and two players gives it for all pairs from the same coalition.
    """
    n = len(members)
    i, j = np.triu_indices(n, 1)
    first, second = np.r_[-1, np.arange(n), i], np.r_[np.full(n + 1, -1), j]
    centre = rng.random(n) < rng.random()
    even = np.empty((len(first), len(games.full)))
    for part in batches(len(first), games.request_rows // 2):
        subsets = centre ^ (first[part, None] == np.arange(n)) ^ (second[part, None] == np.arange(n))
        both = np.hstack([subsets, ~subsets]).reshape(-1, n)
        payoffs = yield np.full(len(both), reference), games.coalitions(members[None], both)
        even[part] = (payoffs[0::2] + payoffs[1::2]) / 2
    halves = np.zeros((n, n, len(games.full)))
    sign = np.where(centre[i] == centre[j], 0.5, -0.5)[:, None]
    halves[i, j] = halves[j, i] = sign * (even[n + 1 :] - even[1 + i] - even[1 + j] + even[0])
    return halves
