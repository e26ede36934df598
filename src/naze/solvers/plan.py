"""Which solver spends a budget best."""

import numpy as np

from naze.runtime.errors import ArgumentError
from naze.solvers import averaging, draws, exact, regression
from naze.solvers.games import Games, Play

ALWAYS_EXACT = 2048
"""Payoffs so few that nothing is sampled."""
FEW_GAMES = 200
"""Up to this many games, all are played from the start."""


def least_budget(n_players: int, pairs: bool) -> int:
    """What is enough for an estimate with standard errors, whatever the games."""
    return int(2 * averaging.LEAST_DRAWS * draws.cost(np.array(n_players), pairs)) + 4


def budget_for_all(n_games: int, n_players: int, pairs: bool) -> int:
    """What is enough to play every one of so many games."""
    return 4 * n_games * int(draws.cost(np.array(n_players), pairs))


def should_enumerate(games: Games, budget: int, adaptive: bool) -> bool:
    limit = min(ALWAYS_EXACT, budget) if adaptive and not games.plays_all else budget
    return len(games) <= limit and exact.cost(games.sizes, games.unions) <= limit


def estimate(games: Games, budget: int, adaptive: bool, rng: np.random.Generator, seed: int) -> Play:
    """Values within ``budget`` payoffs. If ``adaptive``, it stops as soon as they have converged."""
    by_regression = not games.pairs and games.unions is None

    def whole() -> float:
        """The least that playing every game costs."""
        if len(games) > budget:
            return np.inf
        return regression.cost(games.sizes) if by_regression else averaging.least_pass_cost(games)

    if should_enumerate(games, budget, adaptive):
        return (yield from exact.enumerate_games(games))
    spent = 0
    if (adaptive and len(games) > FEW_GAMES and not games.plays_all) or whole() > budget:
        sampled = yield from averaging.sample_games(games, budget, adaptive, rng)
        if not sampled.references:
            least = int(min(whole(), least_budget(games.n_players, games.pairs)))
            raise ArgumentError(f"n_samples={budget:,} is too few for {games.n_players:,} features. Allow {least:,}.")
        spent = sampled.rows
        if not adaptive or sampled.shortfall(games) <= 1 or 1.5 * spent > budget or whole() > budget - spent:
            return sampled
    if by_regression:
        result = yield from regression.regress(games, budget - spent, adaptive, rng, seed)
    else:
        result = yield from averaging.pass_through_games(games, budget - spent, adaptive, rng)
    result.rows += spent
    return result
