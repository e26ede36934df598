"""Drift for any model: each earlier row is turned into a later one, a feature at a time.

The steps of one such walk add up to the difference of the two outputs. Every round pairs all rows of both sets, with
weights under which each row of a set counts alike, so a round adds up to the change in the mean exactly.
"""

import numpy as np

from naze.masking.mixed_rows import Mixer
from naze.models.target import Target
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.progress import Progress

MOST_ROUNDS = 256


def coupling(n: int, m: int) -> tuple[Array, Array, Array]:
    """Pairs of one of n rows and one of m, and their weights: both sets laid side by side along the same length."""
    ends = np.union1d(np.arange(n + 1) * m, np.arange(m + 1) * n)
    return ends[:-1] // m, ends[:-1] // n, np.diff(ends) / (n * m)


class PairWalks:
    """The pool of ``mixer`` is the earlier rows and then the later ones, whose outputs are ``before`` and ``after``."""

    def __init__(self, mixer: Mixer, target: Target, n_players: int, before: Array, after: Array) -> None:
        self.mixer = mixer
        self.target = target
        self.n_players = n_players
        self.before = before
        self.after = after
        self.earlier, self.later, self.weights = coupling(len(before), len(after))
        self.rows_per_round = 2 * (n_players - 1) * len(self.weights)

    def rounds_within(self, budget: int) -> int:
        return int(np.clip(budget // max(self.rows_per_round, 1), 1, MOST_ROUNDS))

    def estimate(self, n_rounds: int, rng: np.random.Generator, progress: Progress) -> tuple[Array, Array]:
        """The values and their standard errors, (players, outputs)."""
        shape = (self.n_players, len(self.target))
        sums = [np.zeros((len(side), *shape), np.float32) for side in (self.before, self.after)]  # for errors
        values, weighted, squares = np.zeros((3, *shape))
        weights = self.weights / n_rounds
        size = max(BATCH_CELLS // (4 * self.n_players * max(shape)), 1)
        for _ in range(n_rounds):
            earlier = rng.permutation(len(self.before))[self.earlier]
            later = rng.permutation(len(self.after))[self.later]
            for some in batches(len(weights), size):
                steps = self._walk(earlier[some], later[some], rng) * weights[some, None, None]
                values += steps.sum(0)
                for side, rows in zip(sums, (earlier[some], later[some]), strict=True):
                    np.add.at(side, rows, steps.astype(np.float32))
                weighted += np.tensordot(weights[some], steps, 1)
                squares += (steps**2).sum(0)
                progress.advance(len(steps) / len(weights))
        # Walks that share a row are related. Both sides' variances count each walk's own, so that is taken off once.
        by_side = [variance_of_mean(side).astype(float) * len(side) ** 2 for side in sums]
        by_walk = squares - 2 * values * weighted + values**2 * n_rounds * (weights @ weights)
        return values, np.sqrt(np.maximum(by_side[0] + by_side[1] - by_walk, np.maximum(*by_side)))

    def _walk(self, earlier: Array, later: Array, rng: np.random.Generator) -> Array:
        """(pairs, players, outputs): each player's step in a random order, averaged with that in the reverse order."""
        n, p = len(earlier), self.n_players
        forward = rng.random((n, p)).argsort(1)
        turns = np.stack([forward, p - 1 - forward], 1)
        outputs = np.empty((n, 2, p + 1, len(self.target)))
        outputs[:, :, 0] = self.before[earlier, None]
        outputs[:, :, p] = self.after[later, None]
        if p > 1:
            masks = (turns[:, :, None] < np.arange(1, p)[:, None]).reshape(-1, p)
            own = self.mixer.mix(masks, (len(self.before) + later).repeat(2 * (p - 1)), earlier.repeat(2 * (p - 1)))
            outputs[:, :, 1:p] = self.target.of(own).reshape(n, 2, p - 1, -1)
        return np.asarray(np.take_along_axis(np.diff(outputs, axis=2), turns[..., None], 2).mean(1))


def variance_of_mean(values: Array) -> Array:
    """Over the first axis. A single row is taken as given, and not as a sample."""
    return np.asarray(values.var(0, ddof=1) / len(values) if len(values) > 1 else np.zeros(values.shape[1:]))
