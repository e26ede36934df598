"""Values from their definition, by enumerating coalitions.

With w(s, n) = s! (n - s - 1)! / n!, a coalition of size s gives w(s - 1, n) of its payoff to each member and takes
w(s, n) from each other player. Pairs (Grabisch and Roubens 1999) use w(., n - 1) twice over in the same way, and
Owen values (Owen 1977) use the product of the weight among the groups and the weight within the group.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import beta

from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import ArgumentError
from naze.solvers.games import Estimate, Games, Play, with_diagonal

MAX_ROWS = 1 << 27
"""The most payoffs that exact values may cost for one input."""


def cost(sizes: Array, unions: Array | None = None) -> float:
    """The payoffs needed for games with these numbers of active players."""
    if unions is not None:
        counts = np.bincount(unions)
        sizes = np.tile([len(counts), *(len(counts) - 1 + counts[counts > 1])], len(sizes))
    return float(np.exp2(np.minimum(sizes, 900)).sum())


def check_cost(rows: float, what: str, remedy: str) -> None:
    if rows > MAX_ROWS:
        raise ArgumentError(f"Exact values of {what} need {rows:.3g} payoffs, over the limit of {MAX_ROWS:,}. {remedy}")


def _w(size: Array, n: int) -> Array:
    return np.where((size >= 0) & (size < n), beta(np.clip(size + 1, 1, None), np.clip(n - size, 1, None)), 0)


def all_subsets(n: int, most: int) -> Iterator[Array]:
    for part in batches(1 << n, most):
        yield (np.arange(part.start, part.stop)[:, None] >> np.arange(n) & 1).astype(bool)


def shapley_weights(subsets: Array) -> Array:
    size, n = subsets.sum(1, keepdims=True), subsets.shape[1]
    return np.where(subsets, _w(size - 1, n), -_w(size, n))


def pair_weights(subsets: Array) -> Array:
    size, n = subsets.sum(1)[:, None], subsets.shape[1]
    by_members = _w(size - np.arange(3), n - 1) * [0.5, -0.5, 0.5]
    inside = subsets[:, :, None].astype(np.int8) + subsets[:, None, :]
    pairs = by_members[np.arange(len(subsets))[:, None, None], inside]
    return with_diagonal(pairs[..., None], shapley_weights(subsets)[..., None])[..., 0]


def enumerate_games(games: Games) -> Play:
    if games.unions is not None:
        return (yield from _owen(games, games.unions))
    values, k = np.zeros(games.shape), len(games.full)
    for n in np.unique(games.sizes[games.sizes > 0]).tolist():
        same = np.flatnonzero(games.sizes == n)
        for subsets in all_subsets(n, min(games.request_rows, BATCH_CELLS // n ** (1 + games.pairs))):
            weights = (pair_weights if games.pairs else shapley_weights)(subsets)
            for part in batches(len(same), games.request_rows // len(subsets)):
                members = games.members(same[part])
                payoffs = yield same[part].repeat(len(subsets)), games.coalitions(members, subsets)
                gains = payoffs.reshape(len(members), -1, k) - games.empty[same[part], None]
                shares = weights.reshape(len(subsets), -1).T @ gains
                cells = (members[:, :, None], members[:, None, :]) if games.pairs else members
                np.add.at(values, cells, shares.reshape(len(members), *weights.shape[1:], k))
    rows = int(cost(games.sizes[games.sizes > 0]))
    return Estimate(values / len(games), np.zeros(games.shape), rows, len(games), enumerated=True)


def _owen(games: Games, unions: Array) -> Play:
    """Groups of one take their values from the game among the groups. Each larger one is opened in turn."""
    values, counts, rows = np.zeros(games.shape), np.bincount(unions), 0
    every, n_unions = np.arange(len(games)), len(counts)
    for opened in (None, *np.flatnonzero(counts > 1)):
        inside = np.flatnonzero(counts[unions] == 1 if opened is None else unions == opened)
        slots = unions if opened is None else unions - (unions > opened)
        if opened is not None:
            slots[inside] = n_unions - 1 + np.arange(len(inside))
        for subsets in all_subsets(slots.max() + 1, games.request_rows):
            if opened is None:
                weights = shapley_weights(subsets)[:, unions[inside]]
            else:
                others, own = np.hsplit(subsets, [n_unions - 1])
                weights = _w(others.sum(1, keepdims=True), n_unions) * shapley_weights(own)
            for part in batches(len(games), games.request_rows // len(subsets)):
                payoffs = yield every[part].repeat(len(subsets)), np.tile(subsets[:, slots], (len(every[part]), 1))
                values[inside] += weights.T @ payoffs.reshape(-1, len(subsets), len(games.full)).sum(0)
                rows += len(payoffs)
    return Estimate(values / len(games), np.zeros(games.shape), rows, len(games), enumerated=True)
