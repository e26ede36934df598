"""A change that meets the goal, made as small and then as round as the model allows."""

import numpy as np

from naze.methods.counterfactuals.domains import Domain
from naze.methods.counterfactuals.space import Space
from naze.methods.counterfactuals.trials import Trials
from naze.runtime.arrays import Array

ROUNDING_SHARE = 0.1
"""Rounding may lengthen a move by this share, both in the column's unit and in distance."""
ROUNDING_FLOOR = 0.005
"""And any move by this share of the column's spread, and of the background."""
_POINTS = 15


def polished(space: Space, row: int, change: Array, is_nearest: bool) -> Trials[Array]:
    """Is sent whether the goal holds."""
    change = change.copy()
    sliding = [space.players.members[player][0] for player in sorted(space.changed(change)) if space.sliding(player)]
    if not is_nearest:
        prices = {j: space.domains[j].prices(space.own[row, j], change[j : j + 1])[0] for j in sliding}
        for j in sorted(sliding, key=lambda j: -prices[j]):
            change[j] = yield from _pulled_back(space.domains[j], space.own[row, j], change, j)
    for j in sliding:
        codes = _rounder(space.domains[j], space.own[row, j], change[j])
        holds = yield _with(change, j, codes)
        change[j] = codes[holds.argmax()] if holds.any() else change[j]
    return change


def _with(change: Array, j: int, codes: Array) -> Array:
    changes = np.tile(change, (len(codes), 1))
    changes[:, j] = codes
    return changes


def _pulled_back(domain: Domain, own: float, change: Array, j: int) -> Trials[float]:
    """The code nearest to the row's own at which the goal was seen to hold."""
    start = domain.median if np.isnan(own) else own
    fails, holds = float(np.clip(start, domain.low, domain.high)), float(change[j])
    while abs(holds - fails) > 0.005 * abs(holds - start) or np.ptp(domain.quantile([fails, holds])) > 0.002:
        codes = np.unique(domain.nearest(np.linspace(fails, holds, _POINTS + 2)))
        codes = codes[(codes != holds) & np.isfinite(domain.prices(own, codes)) & (codes != own)]
        codes = codes[np.argsort(np.abs(codes - start), kind="stable")]
        is_met = yield _with(change, j, codes)
        first = int(is_met.argmax()) if is_met.any() else len(codes)
        holds = float(codes[first]) if first < len(codes) else holds
        if not first or len(codes) < _POINTS:  # every step between was tried
            break
        fails = float(codes[first - 1])
    return holds


def _rounder(domain: Domain, own: float, code: float) -> Array:
    """The numbers close to this one that have fewer digits, the roundest first."""
    if domain.levels is not None:
        return np.zeros(0)
    steps = float(domain.steps(code).round())
    units = 10.0 ** np.arange(np.ceil(np.log10(abs(steps) + 1)), 0, -1)
    units = units[steps % units != 0, None]
    codes = domain.at_step((np.floor(steps / units) + np.array([0, 1])) * units).ravel()
    start = domain.median if np.isnan(own) else own
    is_close = np.abs(codes - code) <= max(ROUNDING_SHARE * abs(code - start), ROUNDING_FLOOR * domain.spread)
    distance = abs(domain.quantile(code) - domain.quantile(start))
    is_close &= np.abs(domain.quantile(codes) - domain.quantile(code)) <= max(ROUNDING_SHARE * distance, ROUNDING_FLOOR)
    return np.asarray(codes[is_close & np.isfinite(domain.prices(own, codes)) & (codes != own)])
