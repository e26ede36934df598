"""Values as the mean of draws: over a sample of the games, or over passes through all of them.

The spread of the draws says nothing of an effect that none of them met. So every 95% interval holds at least what one
more draw, as large as the largest, would change.
"""

from collections.abc import Iterator
from math import prod

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.solvers import draws, rare
from naze.solvers.control import ControlledMean, shortfall_of, unseen, widening
from naze.solvers.games import Estimate, Games, Play

LEAST_DRAWS = 16
"""Fewer give no usable standard error."""
FIRST_DRAWS = 128
REPEATED_FROM = 0.2
"""Once this share of the games is sampled, some are drawn twice, to tell the error of a draw from that of sampling."""


def _parts(games: Games, n: int) -> Iterator[slice]:
    return iter(batches(n, BATCH_CELLS // 8 // prod(games.shape)))


def _growth(shortfall: float) -> float:
    return min(max(1.1 * shortfall**2, 1.3), 8)


def sample_games(games: Games, budget: int, adaptive: bool, rng: np.random.Generator) -> Play:
    """One draw from each of a random sample of the games. Ends with ``references`` of 0 if too few are affordable."""
    order = rng.choice(len(games), min(len(games), budget), replace=False)
    mean = ControlledMean()
    base = games.empty.mean(0)
    noise = np.zeros(games.shape)
    twins = 0
    largest = np.zeros(len(games.full))
    seen = np.zeros(games.n_players, int)
    wanted = min(FIRST_DRAWS, len(order)) if adaptive else len(order)
    typical = draws.cost(games.active(order[:64]).sum(1), games.pairs).mean()
    affordable = budget / max(typical, 1)
    # The share of games that are drawn twice: a quarter, or whatever a fixed budget has left over.
    repeated = 0.0 if affordable < REPEATED_FROM * len(games) else 0.25
    repeated = repeated if adaptive else float(np.clip(affordable / len(games) - 1, repeated, 1))
    rare_players = yield from rare.probe(games, order, min(wanted, int(affordable)), budget // 8, rng)
    spent = rare_players.rows
    while True:
        start = mean.n
        broke = False
        for part in _parts(games, wanted - start):
            position = np.arange(start + part.start, start + part.stop)
            active = games.active(order[position])
            twice = (np.floor((position + 1) * repeated) > np.floor(position * repeated)) & (position < 1024)
            costs = spent + np.cumsum(draws.cost(active.sum(1), games.pairs) * (1 + twice))
            n = int(np.searchsorted(costs, budget, "right"))
            if n:
                taken = np.r_[:n, np.flatnonzero(twice[:n])]
                references = order[position[taken]]
                values = yield from draws.draw(games, references, active[taken], rng)
                mean.add(values[:n], *_controls(games, references[:n], base))
                noise += ((values[n:] - values[taken[n:]]) ** 2).sum(0) / 2
                twins += len(taken) - n
                spent = int(costs[n - 1])
                largest = np.maximum(largest, _largest(values))
                seen += active[:n].sum(0)
            if broke := n < len(position):
                break
        if mean.n < LEAST_DRAWS:
            return Estimate(noise, noise, spent, 0)
        sampled = mean.n / len(games) if twins >= 8 else 0.0
        values, error = mean.result(games.full - base, sampled, _of_one_draw(noise, twins))
        observed = Estimate(values, error, spent, mean.n)
        least = np.maximum(_one_more_draw(games, largest, mean.n), rare_players.error(seen, mean.n))
        estimate = observed.with_least_error(least, rare_players.can_matter)
        shortfall = shortfall_of(games, observed, estimate, spent / budget)
        if broke or mean.n == len(order) or shortfall <= 1:
            return estimate
        wanted = min(int(mean.n * _growth(shortfall)), len(order))


def _largest(values: Array) -> Array:
    """For each output, the largest size in some draws."""
    return np.asarray(np.abs(values).reshape(-1, values.shape[-1]).max(0))


def _one_more_draw(games: Games, largest: Array, n: int) -> Array:
    """Where every draw was zero, the largest gain of a whole game stands in for the largest draw."""
    if not largest.all():
        largest = np.where(largest > 0, largest, _largest(games.full - games.empty))
    return largest / n / 1.96


def _of_one_draw(noise: Array, twins: int) -> Array:
    """The variance of a draw, from the summed half squares of the differences between ``twins`` pairs of them."""
    variance = noise / max(twins, 1)
    return np.asarray((variance + unseen(variance, twins, tuple(range(noise.ndim - 1)))) * widening(twins) ** 2)


def _controls(games: Games, references: Array, base: Array) -> list[Array]:
    surplus = (games.empty[references] - base).reshape(len(references), *[1] * (1 + games.pairs), -1)
    if games.control is None:
        return [surplus]
    own = games.control(references)
    return [surplus, own[:, :, None] * np.eye(games.n_players)[..., None] if games.pairs else own]


def pass_cost(games: Games) -> int:
    """A pass draws every game twice."""
    return int(2 * draws.cost(games.sizes, games.pairs).sum())


def least_pass_cost(games: Games) -> int:
    return pass_cost(games) * -(-LEAST_DRAWS // 2 // len(games))


def pass_through_games(games: Games, budget: int, adaptive: bool, rng: np.random.Generator) -> Play:
    total, noise = np.zeros((2, *games.shape))
    largest = np.zeros(len(games.full))
    done = 0
    most = budget // max(pass_cost(games), 1)
    wanted = min(-(-FIRST_DRAWS // 4 // len(games)), most) if adaptive else most
    while True:
        for part in _parts(games, (wanted - done) * len(games)):
            references = (np.arange(part.start, part.stop) % len(games)).repeat(2)
            values = yield from draws.draw(games, references, games.active(references), rng)
            total += values.sum(0)
            largest = np.maximum(largest, _largest(values))
            noise += ((values[0::2] - values[1::2]) ** 2).sum(0) / 2
        done = wanted
        n = 2 * done * len(games)
        error = np.sqrt((total != 0) * _of_one_draw(noise, n // 2) / n)
        observed = Estimate(total / n, error, done * pass_cost(games), len(games))
        estimate = observed.with_least_error(_one_more_draw(games, largest, n), games.can_matter)
        shortfall = shortfall_of(games, observed, estimate, estimate.rows / budget)
        if done == most or shortfall <= 1:
            return estimate
        wanted = min(int(done * _growth(shortfall)) + 1, most)
