"""Shapley values of a plain cooperative game."""

from collections.abc import Callable
from typing import Any

import numpy as np

from naze.models.outputs import checked_outputs
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, blaming
from naze.runtime.validation import check_count
from naze.solvers import exact
from naze.solvers.driver import drive
from naze.solvers.games import Games


def shapley_values(game: Callable[[Array], Any], n_players: int) -> Array:
    """Each player's exact Shapley value, by enumerating all coalitions; up to 27 players.

    Args:
        game: Takes coalitions as (m, n_players) booleans, and returns their (m,) payoffs.
        n_players: How many players the game has.

    Returns:
        The values, (n_players,); or (n_players, k) for a game with k payoffs.

    Examples:
        >>> payoffs = np.array([10, 14, 11, 17])
        >>> naze.shapley_values(lambda present: payoffs[present @ [1, 2]], 2)
        array([5., 2.])
    """
    if not callable(game) or n_players is None:
        raise ArgumentError("shapley_values takes a function from coalitions to payoffs, then the number of players.")
    check_count("n_players", n_players)
    exact.check_cost(exact.cost(np.array([n_players])), f"{n_players} players", "Merge players, or use naze.shap.")

    def payoffs(_: Any, __: Any, coalitions: Array) -> Array:
        with blaming(game):
            return checked_outputs(game(coalitions), len(coalitions), "The game")

    ends = payoffs(None, None, np.array([[False] * n_players, [True] * n_players]))
    games = Games(n_players, ends[:1], ends[1], lambda references: np.ones((len(references), n_players), bool))
    ((_, estimate),) = drive([(0, exact.enumerate_games(games))], payoffs, 1)
    return estimate.values[:, 0] if ends.shape[1] == 1 else estimate.values
