"""What the samplers share: when to stop, where to draw next, and a mean that is corrected by control variates."""

import numpy as np
from scipy.special import stdtrit

from naze.runtime.arrays import Array
from naze.solvers.games import QUIET_SHARE, Estimate, Games


def widening(degrees: float | Array) -> Array:
    """The factor on a standard error from few draws that keeps 1.96 of it a 95% interval."""
    return np.asarray(stdtrit(np.maximum(degrees, 1), 0.975) / 1.96)


def unseen(variance: Array, n: int, players: tuple[int, ...]) -> Array:
    """Effects that are rare and large may not have shown in n draws, so each player owes some of typical size."""
    return np.asarray(variance.mean(players, keepdims=True) * 3 / max(n, 1))


def shortfall_of(games: Games, observed: Estimate, found: Estimate, spent: float) -> float:
    """The factor by which the error must yet fall, once a share ``spent`` of the budget is gone.

    ``found`` is ``observed`` with the least errors. Those fall with the draws themselves, and the rest with their root.
    """
    shortfall = max(observed.shortfall(games), np.sqrt(found.shortfall(games)))
    if observed.is_quiet(games):  # it may have missed what varies
        shortfall = max(shortfall, np.sqrt(QUIET_SHARE / max(spent, 1e-300)))
    return float(shortfall)


def allot(n: int, taken: Array, least: Array | float, need: Array) -> Array:
    """``n`` more draws for parts that have ``taken`` some: toward their ``least`` shares, the rest by ``need``."""
    least = np.broadcast_to(least, taken.shape)
    aim = (taken.sum() + n) * (least + (1 - least.sum()) * need / need.sum())
    lacking = np.cumsum(np.maximum(aim - taken, 1e-9))
    ends: Array = np.round(lacking * (n / lacking[-1])).astype(int)
    return np.diff(ends, prepend=0)


class ControlledMean:
    """A running regression of each value on its control variates, read off where they are zero, their true mean."""

    def __init__(self) -> None:
        self.n = 0

    def add(self, values: Array, *controls: Array) -> None:
        """``values`` is (draws, ..., k), and each control broadcasts to it."""
        columns = np.stack(np.broadcast_arrays(values, *controls), -1)
        if not self.n:
            self.shift = columns[0].copy()  # sums of squares about a typical draw lose no digits
            self.sums, self.products = np.zeros(self.shift.shape), np.zeros((*self.shift.shape, len(controls) + 1))
        columns = np.moveaxis(columns - self.shift, 0, -1)
        self.n += len(values)
        self.sums += columns.sum(-1)
        self.products += columns @ columns.swapaxes(-1, -2)

    def result(self, total: Array, sampled: float = 0.0, noise: Array | float = 0.0) -> tuple[Array, Array]:
        """The mean, which sums to ``total`` over the players, and its standard error.

        ``sampled`` is the share of the population that was drawn. ``noise`` is the part of a draw's variance that
        drawing everything would not remove.
        """
        n, mean = self.n, self.sums / self.n
        scatter = self.products - n * mean[..., None] * mean[..., None, :]
        mean, offset = (mean + self.shift)[..., 0], (mean + self.shift)[..., 1:]
        # A control that hardly varied in the sample would extrapolate wildly, so the ridge takes it out.
        ridge = 1e-9 * scatter.diagonal(0, -2, -1)[..., 1:] + 4 * offset**2 + 1e-300
        inverse = np.linalg.inv(scatter[..., 1:, 1:] + ridge[..., None] * np.eye(offset.shape[-1]))
        slopes = (inverse @ scatter[..., 1:, :1])[..., 0]
        degrees = n - 1 - offset.shape[-1]
        spread = np.maximum(scatter[..., 0, 0] - (slopes * scatter[..., 0, 1:]).sum(-1), 0) / degrees
        players = tuple(range(total.ndim - 1, mean.ndim - 1))
        varies = spread > 0
        spread += varies * unseen(spread, n, players)
        leverage = (offset[..., None, :] @ inverse @ offset[..., None])[..., 0, 0]
        variance = spread * (1 - sampled) * (1 / n + leverage) * widening(degrees) ** 2 + varies * noise * sampled / n
        values = mean - (slopes * offset).sum(-1)
        # What is left of the gap to the known total goes where the estimate is least sure.
        claim = variance + 1e-12 * (values**2 + self.products[..., 0, 0] / n)
        claim = np.where(claim.sum(players, keepdims=True) > 0, claim, 1)
        correction = np.expand_dims(total - values.sum(players), players) * claim / claim.sum(players, keepdims=True)
        return values + correction, np.sqrt(np.maximum(variance, correction**2))
