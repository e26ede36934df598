"""What a solver sees of a problem, and how it asks for payoffs.

One input is played against each of N references, and its values are the mean over those N games. A solver is a
generator: it yields the references and coalitions that it wants, and is sent their payoffs. So the requests of
many inputs can share one call of the model.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches

TOLERANCE = 0.01
"""An estimate has converged when every standard error is under this share of its largest value."""
QUIET_SHARE = 0.05
"""A sample in which nothing varied may have missed what does, so it spends at least this share of its budget."""


@dataclass
class Games:
    """``active(references)`` marks the players that can matter: one whose value equals the reference's cannot."""

    n_players: int
    empty: Array  # (N, k): each game's payoff with no player
    full: Array  # (k,): the payoff with all players, which the games share
    active: Callable[[Array], Array]
    pairs: bool = False
    unions: Array | None = None  # each player's group, for Owen values
    control: Callable[[Array], Array] | None = None  # (references, players, k), of mean zero over all references
    tolerance: float = TOLERANCE
    plays_all: bool = False  # whether a few games may be so unlike the others that no sample of them will do

    def __len__(self) -> int:
        return len(self.empty)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*[self.n_players] * (1 + self.pairs), len(self.full))

    @property
    def request_rows(self) -> int:
        """Coalitions in one request."""
        return max(min(4 * BATCH_CELLS // self.n_players, BATCH_CELLS // len(self.full), 1 << 16), 2)

    @cached_property
    def sizes(self) -> Array:
        """Each game's number of active players."""
        every = np.arange(len(self))
        return np.concatenate([self.active(every[part]).sum(1) for part in batches(len(self), self.request_rows)])

    @cached_property
    def can_matter(self) -> Array:
        """The players that are active in some game."""
        every = np.arange(len(self))
        in_parts = [self.active(every[part]).any(0) for part in batches(len(self), self.request_rows)]
        return np.asarray(np.any(in_parts, axis=0))

    def members(self, references: Array) -> Array:
        """(games, size): the active players of some games of one size."""
        return np.nonzero(self.active(references))[1].reshape(len(references), -1)

    def coalitions(self, members: Array, subsets: Array) -> Array:
        """(games * subsets, players), for the same ``subsets`` of each game's ``members``."""
        slots = np.full((len(members), self.n_players), members.shape[1])
        np.put_along_axis(slots, members, np.arange(members.shape[1]), 1)
        padded = np.hstack([subsets, np.zeros((len(subsets), 1), bool)])
        return padded[:, slots].swapaxes(0, 1).reshape(-1, self.n_players)


@dataclass
class Estimate:
    values: Array
    std_error: Array
    rows: int  # payoffs asked for
    references: int  # games played
    enumerated: bool = False  # whether every coalition of every game was seen
    limit: int | None = None  # of payoffs, where the solver held itself to less than its budget

    def shortfall(self, games: Games) -> float:
        """The largest standard error over the one that is aimed at. Errors that rounding explains count as none."""
        largest = np.abs(self.values).max()
        aim = max(games.tolerance * largest, 1e-7 * np.abs(games.full).max(), 1e-300)
        return float(self.std_error.max() / aim)

    def is_quiet(self, games: Games) -> bool:
        """Whether the sample showed next to no variation."""
        return not self.enumerated and self.shortfall(games) < 1e-3

    def with_least_error(self, least: Array, players: Array) -> "Estimate":
        """``least`` is for each output, and applies to the ``players`` that can matter, or to their pairs."""
        cells = np.outer(players, players) if self.values.ndim == 3 else players
        return replace(self, std_error=np.maximum(self.std_error, cells[..., None] * least))


type Play = Generator[tuple[Array, Array], Array, Estimate]


def with_diagonal(pairs: Array, values: Array) -> Array:
    """(..., p, p, k) halves of interactions, with each player's value less its pairs on the diagonal."""
    i = np.arange(pairs.shape[-2])
    pairs[..., i, i, :] = 0
    pairs[..., i, i, :] = values - pairs.sum(-2)
    return pairs
