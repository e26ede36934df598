"""The weighted sums that a line is fitted from. Their terms are the features, then the output, then a constant."""

from functools import cache
from typing import Protocol

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, count_bits, kernel

MOST_PATTERN_BITS = 12


class Moments(Protocol):
    """Of samples, of which those before a cut are fitted first and the rest are held out."""

    def fitted(self) -> Array:
        """The Gram matrix of all terms."""

    def keep(self, chosen: Array) -> None:
        """From now on, these are the only features."""

    def held(self) -> Array:
        """The Gram matrix of the held samples."""

    def misses(self, line: Array) -> Array:
        """Over all samples, the Gram matrix of the features and the constant, times the squared weighted residuals."""


class DenseMoments:
    def __init__(self, samples: Array, y: Array, weights: Array, cut: int) -> None:
        p, n = samples.shape
        root = np.sqrt(weights)
        self.rows, self.cut = np.empty((p + 2, n)), cut
        np.multiply(samples, root, out=self.rows[:p])
        self.rows[p], self.rows[p + 1] = y * root, root

    def fitted(self) -> Array:
        return np.asarray(self.rows[:, : self.cut] @ self.rows[:, : self.cut].T)

    def keep(self, chosen: Array) -> None:
        self.rows = self.rows[np.append(chosen, [-2, -1])]

    def held(self) -> Array:
        return np.asarray(self.rows[:, self.cut :] @ self.rows[:, self.cut :].T)

    def misses(self, line: Array) -> Array:
        design = np.delete(self.rows, -2, 0)
        design *= self.rows[-2] - line @ design
        return np.asarray(design @ design.T)


class BitMoments:
    """For yes-or-no features, and weights that depend only on how many of those are present.

    Samples of one weight are packed 64 to a word, so a product of two features is a count of bits. The few features
    that are kept have few patterns, and the later sums are taken for each pattern.
    """

    def __init__(self, samples: Array, y: Array, weights: Array, cut: int) -> None:
        self.samples, self.y, self.weights, self.cut = samples.view(np.uint8), y, weights, cut

    def fitted(self) -> Array:
        gram = np.zeros((len(self.samples) + 2,) * 2)
        _fill_gram(self.samples, count_present(self.samples)[: self.cut], self.y, self.weights, gram)
        return gram

    def keep(self, chosen: Array) -> None:
        self.design, self.patterns = _design(len(chosen)), _patterns(self.samples, chosen)

    def held(self) -> Array:
        design, held = self.design, slice(self.cut, None)
        total, of_y, of_squares = _sums(self.patterns[held], self.y[held], self.weights[held], design.shape[1])
        gram: Array = design * total @ design.T
        gram[-2] = gram[:, -2] = design @ of_y
        gram[-2, -2] = of_squares.sum()
        return gram

    def misses(self, line: Array) -> Array:
        design = np.delete(self.design, -2, 0)
        return np.asarray(design * _squared_misses(self.patterns, self.y, self.weights, line @ design) @ design.T)


@cache
def _design(k: int) -> Array:
    """(the terms of k features, every pattern), with zeros for the output."""
    return np.vstack([np.arange(1 << k) >> np.arange(k)[:, None] & 1, np.zeros(1 << k), np.ones(1 << k)])


@kernel
def count_present(samples: Array) -> Array:
    counts = np.zeros(samples.shape[1], np.uint16)
    for feature in samples:
        for s in range(len(counts)):
            counts[s] += feature[s]
    return counts


@kernel
def _fill_gram(samples: Array, counts: Array, y: Array, weights: Array, gram: Array) -> None:
    """Over as many samples as have ``counts``."""
    p, n = len(samples), len(counts)
    sizes = np.zeros(p + 1, np.int64)
    for count in counts:
        sizes[count] += 1
    places, n_words = np.zeros(p + 1, np.int64), 0
    for count in range(p + 1):
        places[count] = 64 * n_words
        n_words += (sizes[count] + 63) // 64
    members, word_weights = np.zeros(64 * n_words, np.uint32), np.zeros(n_words)
    filled, weighted = np.zeros(n_words, np.int64), np.empty(n)
    for s in range(n):
        place = np.uint64(places[counts[s]])
        places[counts[s]] += 1
        members[place], word_weights[place >> np.uint64(6)] = s, weights[s]
        filled[place >> np.uint64(6)] += 1
    for s in range(n):
        weighted[s] = weights[s] * y[s]
        gram[p, p] += weighted[s] * y[s]
        gram[p, p + 1] += weighted[s]
        gram[p + 1, p + 1] += weights[s]
    words = np.zeros((p, n_words), np.int64)
    for i in range(p):
        feature, mine = samples[i], words[i]
        for w in range(n_words):
            word = 0
            for bit in range(64):
                word |= int(feature[at(members, 64 * w + bit)]) << bit
            mine[w] = word if filled[w] == 64 else word & (1 << filled[w]) - 1
        product = 0.0
        for s in range(n):
            product += feature[s] * weighted[s]
        gram[i, p] = product
        for j in range(i + 1):
            product, other = 0.0, words[j]
            for w in range(n_words):
                product += word_weights[w] * count_bits(mine[w] & other[w])
            gram[j, i] = product
        gram[i, p + 1] = gram[i, i]
    for i in range(p + 2):
        for j in range(i):
            gram[i, j] = gram[j, i]


@kernel
def _patterns(samples: Array, chosen: Array) -> Array:
    patterns = np.zeros(samples.shape[1], np.uint16)
    for bit in range(len(chosen)):
        feature, value = samples[chosen[bit]], np.uint16(1 << bit)
        for s in range(len(patterns)):
            patterns[s] += feature[s] * value
    return patterns


@kernel
def _sums(patterns: Array, y: Array, weights: Array, size: int) -> Array:
    """For each pattern: of the weights, and of them times the output and its square."""
    sums = np.zeros((3, size))
    for s in range(len(patterns)):
        sums[0, patterns[s]] += weights[s]
        sums[1, patterns[s]] += weights[s] * y[s]
        sums[2, patterns[s]] += weights[s] * y[s] ** 2
    return sums


@kernel
def _squared_misses(patterns: Array, y: Array, weights: Array, predicted: Array) -> Array:
    sums = np.zeros(len(predicted))
    for s in range(len(patterns)):
        sums[patterns[s]] += (weights[s] * (y[s] - predicted[patterns[s]])) ** 2
    return sums
