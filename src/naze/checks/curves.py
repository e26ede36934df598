"""One input's deletion and insertion curves: in an explanation's order, in measured orders, and at random."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from naze.runtime.arrays import Array

STEPS, RANDOM_ORDERS = 8, 8
SHARES = np.linspace(0, 1, STEPS + 1) ** 1.5
"""Of the features, at each step. The first few tell most."""
LEAST_NAMED = 10
"""An explanation may name only so many features, as LIME does. The measured orders then name no more."""
EXPLAINED, OCCLUSION, BOTH_ENDS, RANDOM = 0, 1, 2, slice(3, None)
"""Where each order lies in `Curves.payoffs`."""


@dataclass(frozen=True)
class Curves:
    """``payoffs`` is (orders, deletion and insertion, steps).

    ``values`` are the explanation's, and ``effects`` the measured ones: the mean of what a feature takes away when it
    alone is absent, and of what it adds when it alone is present. The second sees features that stand in for each
    other, to which occlusion is blind. ``insight`` is what an image's map tells beyond maps that ignore the model,
    with its variance by chance.
    """

    payoffs: Array
    values: Array
    effects: Array
    insight: tuple[float, float] | None = None

    @property
    def scores(self) -> Array:
        """For each order, half of its insertion area less its deletion area."""
        return np.asarray((self.payoffs[:, 1] - self.payoffs[:, 0]).mean(1) / 2)


def most_coalitions(n_players: int) -> int:
    """That `trace` asks for."""
    return 2 * n_players + 2 * (STEPS - 1) * (RANDOM.start + RANDOM_ORDERS) + 4


def trace(game: Callable[[Array], Array], values: Array, rng: np.random.Generator) -> Curves:
    """``game`` gives the payoff of each row of a mask of the features that are present."""
    p, game = len(values), _remembering(game)
    single = np.eye(p, dtype=bool)
    ends = np.array([[True], [False]]).repeat(p, axis=1)
    measured = game(np.concatenate([ends, ~single, single]))
    full, empty = measured[:2]
    without, alone = measured[2:].reshape(2, p)
    effects = ((full - without) + (alone - empty)) / 2
    n_named = max(int(np.count_nonzero(values)), LEAST_NAMED)
    yardsticks = [_largest(each, n_named) for each in (full - without, effects)]
    ties = rng.random(p)  # equal values give no order, and the features' own must not stand in for one
    orders = [np.lexsort((ties, -each)) for each in (values, *yardsticks)]
    orders += [rng.permutation(p) for _ in range(RANDOM_ORDERS)]
    inserted = np.argsort(orders)[:, None] < np.ceil(SHARES * p - 1e-9)[:, None]
    masks = np.stack([~inserted, inserted], 1).reshape(-1, p)
    payoffs = game(masks).reshape(len(orders), 2, -1)
    return Curves(payoffs, values, effects)


def _largest(effects: Array, n: int) -> Array:
    """With zeros for all but the ``n`` of largest size."""
    kept = effects.copy()
    kept[np.argsort(-np.abs(effects), kind="stable")[n:]] = 0
    return kept


def _remembering(game: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """The game, which plays each coalition once."""
    known: dict[bytes, float] = {}

    def payoffs(masks: Array) -> Array:
        keys = list(map(bytes, np.packbits(masks, axis=1)))
        if new := {key: i for i, key in enumerate(keys) if key not in known}:
            known.update(zip(new, game(masks[list(new.values())]).tolist(), strict=True))
        return np.array([known[key] for key in keys])

    return payoffs
