"""Scores of how well outputs order the rows: concordance for survival, and NDCG for the results of queries."""

import numpy as np
from scipy.stats import rankdata

from naze.runtime.arrays import Array
from naze.runtime.jit import kernel


@kernel
def _later_and_lower(order: Array, keys: Array, ranks: Array, weights: Array) -> tuple[Array, Array]:
    """For each row, the weight of the rows with a greater key; and of those with a lower rank too, ties counting half.

    ``order`` sorts the keys downward. The ranks start at 1, and index a Fenwick tree of the rows passed so far.
    """
    n = len(order)
    later, lower = np.zeros(n), np.zeros(n)
    tree, at_rank = np.zeros(n + 1), np.zeros(n + 1)
    total, passed = 0.0, 0
    for i in order:
        while keys[order[passed]] > keys[i]:
            j = order[passed]
            total += weights[j]
            at_rank[ranks[j]] += weights[j]
            node = ranks[j]
            while node <= n:
                tree[node] += weights[j]
                node += node & -node
            passed += 1
        later[i] = total
        lower[i] = at_rank[ranks[i]] / 2
        node = ranks[i] - 1
        while node > 0:
            lower[i] += tree[node]
            node -= node & -node
    return later, lower


class Concordance:
    """Harrell's C: of the pairs in which one row is known to fail first, the share in which it has the higher risk."""

    def __init__(self, times: Array, events: Array, weights: Array) -> None:
        self._weights, self._of_events = weights, weights * events
        self._keys = 2 * rankdata(times, "dense").astype(np.int64) - events.astype(np.int64)  # censoring comes last
        self._order = np.argsort(self._keys)

    def __call__(self, risks: Array) -> tuple[float, Array]:
        """The score, and each row's influence on it."""
        ranks = rankdata(risks, "dense").astype(np.int64)
        later, lower = _later_and_lower(self._order[::-1].copy(), self._keys, ranks, self._weights)
        earlier, higher = _later_and_lower(self._order, -self._keys, ranks.max() + 1 - ranks, self._of_events)
        pairs = self._of_events @ later
        if not pairs:
            return np.nan, np.zeros(len(risks))
        score = self._of_events @ lower / pairs
        excess = self._of_events * (lower - score * later) + self._weights * (higher - score * earlier)
        return float(score), len(risks) * excess / pairs


class Ndcg:
    """The mean over queries of the gain 2^relevance - 1, discounted by log2(1 + place), as a share of the best.

    As in LightGBM and XGBoost, a query with nothing relevant scores 1. Tied rows share their places.
    """

    def __init__(self, relevance: Array, queries: Array, weights: Array, cut: int | None) -> None:
        self._queries = queries
        self._gains = 2.0**relevance - 1
        self._sizes = np.bincount(queries)
        self._weights = np.bincount(queries, weights) / self._sizes
        self._weights /= self._weights.sum()
        self._sorted_queries = np.sort(queries)
        places = np.arange(len(queries)) - (np.cumsum(self._sizes) - self._sizes)[self._sorted_queries]
        self._discounts = (places < (cut or len(queries))) / np.log2(places + 2)
        self._best = self._discounted_gains(self._gains)

    def _discounted_gains(self, scores: Array) -> Array:
        order = np.lexsort((-scores, self._queries))
        is_new = (np.diff(scores[order]) != 0) | (np.diff(self._sorted_queries) != 0)
        ties = np.concatenate([[0], np.cumsum(is_new)])
        shared = np.bincount(ties, self._discounts) / np.bincount(ties)
        return np.bincount(self._sorted_queries, self._gains[order] * shared[ties])

    def __call__(self, scores: Array) -> tuple[float, Array]:
        """The score, and each row's part of its query's influence on it."""
        best = self._best
        by_query = np.divide(self._discounted_gains(scores), best, out=np.ones(len(best)), where=best > 0)
        score = self._weights @ by_query
        influences = len(scores) * self._weights * (by_query - score) / self._sizes
        return float(score), influences[self._queries]
