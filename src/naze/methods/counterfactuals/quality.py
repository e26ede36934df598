"""How far a changed row can be relied on: whether it looks like real ones, and whether a nudge undoes it."""

import numpy as np
from scipy.spatial.distance import cdist

from naze.methods.counterfactuals.space import Space
from naze.methods.counterfactuals.trials import Trials
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches

NUDGES = 16
NUDGE_QUANTILE = 0.01
NEIGHBOURS = 1000
JUDGED_NEIGHBOURS = 200


def survival(space: Space, source: Array, changes: Array, seed: int) -> list[tuple[int, Trials[float]]]:
    """For each change, a search that gives the share of small nudges under which the goal still holds.

    A nudge moves each number that is not fixed, whether it was changed or not. They come in opposite pairs.
    """
    half = np.random.default_rng(seed).uniform(-NUDGE_QUANTILE, NUDGE_QUANTILE, (NUDGES // 2, space.width))
    shifts = np.vstack([half, -half])
    nudged = changes[:, None].repeat(NUDGES, 1)
    for player in space.free:
        if (domain := space.sliding(player)) is not None:
            (j,) = space.players.members[player]
            codes = np.where(np.isnan(changes[:, j]), space.own[source, j], changes[:, j])[:, None]
            quantiles = domain.quantile(codes)
            moves = domain.at_quantile(quantiles + shifts[:, j]) - domain.at_quantile(quantiles)
            moves = domain.at_step(domain.steps(moves).round())
            nudged[:, :, j] = np.where(moves == 0, nudged[:, :, j], domain.at_step(domain.steps(codes + moves).round()))
            if domain.levels is not None:
                nudged[:, :, j] = nudged[:, :, j].clip(0, len(domain.levels) - 1)

    def share(rows: Array) -> Trials[float]:
        return float((yield rows).mean())

    return [(row, share(rows)) for row, rows in zip(source.tolist(), nudged, strict=True)]


class Typicality:
    """The share of background rows that lie at least as far from their nearest neighbour as a changed row does."""

    def __init__(self, space: Space) -> None:
        self.space = space
        n = len(space.domains[0].seen)
        rows = np.linspace(0, n - 1, min(n, NEIGHBOURS)).astype(int)
        self.neighbours = self._placed(np.column_stack([domain.seen[rows] for domain in space.domains]))
        judged = np.linspace(0, len(rows) - 1, min(n, JUDGED_NEIGHBOURS)).astype(int)
        distances = self._distances(self.neighbours[judged])
        distances[np.arange(len(judged)), judged] = np.inf
        self.usual = np.sort(distances.min(1))

    def _placed(self, codes: Array) -> Array:
        """Ordered columns as quantiles, where a missing value is the median; and categories as codes."""
        columns = [
            np.nan_to_num(domain.quantile(own), nan=0.5) if domain.is_ordered else np.nan_to_num(own, nan=-1)
            for domain, own in zip(self.space.domains, codes.T, strict=True)
        ]
        return np.column_stack(columns)

    def _distances(self, placed: Array) -> Array:
        is_ordered = np.array([domain.is_ordered for domain in self.space.domains])
        distances = np.zeros((len(placed), len(self.neighbours)))
        for columns, metric, scale in ((is_ordered, "cityblock", 1), (~is_ordered, "hamming", (~is_ordered).sum())):
            if columns.any():
                own, others = (np.ascontiguousarray(each[:, columns]) for each in (placed, self.neighbours))
                distances += scale * cdist(own, others, metric)
        return distances

    def _nearest(self, own: Array, changes: Array) -> Array:
        """A row that is in the background does not vouch for its own changed copy."""
        distances = self._distances(self._placed(np.where(np.isnan(changes), own, changes)))
        distances[self._distances(self._placed(own)) == 0] = np.inf
        return np.asarray(distances.min(1))

    def __call__(self, source: Array, changes: Array) -> Array:
        if len(self.neighbours) < 2 or not len(source):
            return np.full(len(source), np.nan)
        parts = batches(len(source), BATCH_CELLS // NEIGHBOURS)
        nearest = np.concatenate([self._nearest(self.space.own[source[part]], changes[part]) for part in parts])
        return np.asarray(1 - np.searchsorted(self.usual, nearest - 1e-9) / len(self.usual))
