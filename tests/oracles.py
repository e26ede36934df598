"""Slow, plain references: Shapley values from their definition, by enumerating every coalition."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd


def coalitions(p):
    return (np.arange(2**p)[:, None] >> np.arange(p) & 1).astype(bool)


def shapley(payoffs):
    """(p, ...) from the payoffs of `coalitions`, in that order."""
    p = len(payoffs).bit_length() - 1
    phi = np.zeros((p, *payoffs.shape[1:]))
    for s in range(2**p):
        for i in range(p):
            if not s >> i & 1:
                size = s.bit_count()
                phi[i] += factorial(size) * factorial(p - size - 1) / factorial(p) * (payoffs[s | 1 << i] - payoffs[s])
    return phi


def interactions(payoffs):
    p = len(payoffs).bit_length() - 1
    pairs = np.zeros((p, p, *payoffs.shape[1:]))
    for i, j in combinations(range(p), 2):
        a, b = 1 << i, 1 << j
        for s in range(2**p):
            if not s & (a | b):
                weight = factorial(s.bit_count()) * factorial(p - s.bit_count() - 2) / (2 * factorial(p - 1))
                pairs[i, j] += weight * (payoffs[s | a | b] - payoffs[s | a] - payoffs[s | b] + payoffs[s])
        pairs[j, i] = pairs[i, j]
    pairs[range(p), range(p)] = shapley(payoffs) - pairs.sum(1)
    return pairs


def marginal_payoffs(predict, X, background, players=None):
    """For each row of X, the mean prediction over the background with each coalition's columns taken from it."""
    players = np.arange(X.shape[1]) if players is None else np.asarray(players)
    masks = np.repeat(coalitions(players.max() + 1)[:, players], len(background), axis=0)
    others = np.tile(np.arange(len(background)), len(masks) // len(background)) + len(X)
    for i in range(len(X)):
        index = np.where(masks, i, others[:, None])
        if isinstance(X, pd.DataFrame):
            both = pd.concat([X, background])
            mixed = pd.DataFrame({name: both[name].array[index[:, j]] for j, name in enumerate(X)})
        else:
            mixed = np.take_along_axis(np.vstack([X, background]), index, 0)
        out = np.asarray(predict(mixed), float)
        yield out.reshape(-1, len(background), *out.shape[1:]).mean(1)


def marginal(predict, X, background, players=None, solve=shapley):
    return np.array([solve(payoffs) for payoffs in marginal_payoffs(predict, X, background, players)])


def tree_path_payoffs(tree, x, players=None):
    """For a scikit-learn regression tree: follow known features, and average over the others by cover."""
    players = np.arange(len(x)) if players is None else np.asarray(players)

    def expect(node, known):
        left, right = tree.children_left[node], tree.children_right[node]
        if left < 0:
            return tree.value[node, 0, 0]
        if known[players[tree.feature[node]]]:
            value = np.float32(x[tree.feature[node]])
            goes_left = tree.missing_go_to_left[node] if np.isnan(value) else float(value) <= tree.threshold[node]
            return expect(left if goes_left else right, known)
        a, b = tree.weighted_n_node_samples[[left, right]]
        return (a * expect(left, known) + b * expect(right, known)) / (a + b)

    return np.array([expect(0, known) for known in coalitions(players.max() + 1)])
