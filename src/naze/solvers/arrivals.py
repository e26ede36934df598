"""A control variate for chains through a function of one score: the luck of arriving where that function is steep.

Take the few players that move the score the most, and stop a chain just before one of them joins. Each that is still
out is as likely as any other to be next, and would gain about what its usual step gains from there. So what the one
that comes would gain, less each one's even chance of its own gain, has a mean of zero whatever the guesses.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, kernel

N_LEADS = 10
GRID = 512


class Curve(NamedTuple):
    """The payoffs on an even grid of scores, and for each stratum the leading players with their steps on that grid."""

    low: float
    spacing: float
    payoffs: Array  # (k, grid)
    leads: Array  # (strata, leads)
    shifts: Array

    @classmethod
    def of(cls, payoffs: Callable[[Array], Array], low: float, high: float, steps: Array) -> Self:
        """``steps``, (strata, players), are the mean ones."""
        spacing = (high - low) / (GRID - 1) or 1.0
        leads = np.argsort(-np.abs(steps), 1, kind="stable")[:, :N_LEADS].copy()
        shifts = np.rint(np.take_along_axis(steps, leads, 1) / spacing).clip(-GRID, GRID).astype(np.int64)
        return cls(low, spacing, payoffs(np.linspace(low, high, GRID)[:, None]).T.astype(float, "C"), leads, shifts)

    @classmethod
    def none(cls, n_strata: int) -> Self:
        """With no leading players, for a function of several scores."""
        return cls(0.0, 1.0, np.zeros((0, GRID)), *np.zeros((2, n_strata, 0), np.int64))


@kernel
def fill_luck(curve: Curve, steps: Array, orders: Array, starts: Array, strata: Array, luck: Array) -> None:
    """Add to ``luck``, (k, draws, leads), the mean of each draw's two chains. The rest is as in `chain_sums`."""
    n_leads, p, per_block = curve.leads.shape[1], orders.shape[1], steps.shape[2] // 2
    lead_of = np.full((len(curve.leads), p), -1)
    for stratum, lead in np.ndindex(curve.leads.shape):
        lead_of[stratum, curve.leads[stratum, lead]] = lead
    chances = 1 / np.arange(n_leads, 0, -1)
    arrivals, scores, points = np.empty(n_leads + 1, np.int64), np.empty(n_leads + 1), np.empty(n_leads, np.int64)
    for draw in range(len(orders)):
        order, leading, shifts = orders[draw], lead_of[strata[draw]], curve.shifts[strata[draw]]
        for way in range(2):
            own, score, n = steps[draw // per_block, :, 2 * (draw % per_block) + way], starts[draw], np.uint64(0)
            for i in range(p):
                player = at(order, p - 1 - i if way else i)
                arrivals[n], scores[n] = at(leading, player), score
                n += np.uint64(at(leading, player) >= 0)
                score += at(own, player)
            for i in range(n_leads):
                points[i] = min(max(int((scores[i] - curve.low) / curve.spacing + 0.5), 0), GRID - 1)
            for output, payoffs in enumerate(curve.payoffs):
                for i in range(n_leads):
                    shift, gain, expected = at(shifts, arrivals[i]), 0.0, 0.0
                    for j in range(np.uint64(i + 1)):
                        gain = at(payoffs, min(max(points[j] + shift, 0), GRID - 1)) - at(payoffs, points[j])
                        expected += gain * chances[j]
                    luck[output, draw, np.uint64(arrivals[i])] += (gain - expected) / 2
