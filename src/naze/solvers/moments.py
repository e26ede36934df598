"""The weighted sums that a line is fitted from. Their terms are the features, then the output, then a constant."""

from functools import cache
from typing import Protocol

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, count_bits, kernel, step

MOST_PATTERN_BITS = 12
LOWEST_BITS = 0x0101010101010101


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
        design = _design(len(line) - 1, with_output=False)
        return np.asarray(design * _squared_misses(self.patterns, self.y, self.weights, line @ design) @ design.T)


@cache
def _design(k: int, with_output: bool = True) -> Array:
    """(the terms of k features, every pattern), with zeros for the output."""
    features = np.arange(1 << k) >> np.arange(k)[:, None] & 1
    return np.vstack([features, np.zeros((int(with_output), 1 << k)), np.ones(1 << k)])


@kernel
def count_present(samples: Array) -> Array:
    counts = np.zeros(samples.shape[1], np.uint16)
    for feature in samples:
        for s in range(len(counts)):
            counts[s] += feature[s]
    return counts


@kernel
def _fill_gram(samples: Array, counts: Array, y: Array, weights: Array, gram: Array) -> None:
    """Over as many samples as have ``counts``. Each count's samples fill words of their own."""
    p, n = len(samples), len(counts)
    starts, places, weight_of = np.zeros(p + 2, np.int64), np.empty(n, np.uint32), np.zeros(p + 1)
    _place_by_count(counts, weights, starts, places, weight_of)
    weighted = weights[:n] * y[:n]
    _add_totals(weights, y, weighted, gram)
    words, eights = np.empty((p + 7, starts[-1]), np.uint64), np.empty(n, np.uint8)
    by_count, by_byte = np.zeros(64 * starts[-1], np.uint8), np.empty((2, 256))
    for first in range(0, p, 8):
        _pack_eight(samples[first : first + 8], eights)
        _spread(eights, weighted, places, by_count, by_byte)
        _transpose(by_count.view(np.uint64), words[first : first + 8])
        for i in range(first, min(first + 8, p)):
            for byte in range(256):
                gram[i, p] += (byte >> i - first & 1) * (by_byte[0, byte] + by_byte[1, byte])
    for count in range(p + 1):
        if starts[count] < starts[count + 1]:
            _add_pairs(words.view(np.int64), starts[count], starts[count + 1], weight_of[count], gram)
    for i in range(p):
        gram[i, p + 1] = gram[i, i]
    for i in range(p + 2):
        for j in range(i):
            gram[i, j] = gram[j, i]


@step
def _place_by_count(counts: Array, weights: Array, starts: Array, places: Array, weight_of: Array) -> None:
    """Find each count's first word and its weight, and each sample's place among the bits of all words."""
    for s in range(len(counts)):
        places[s], weight_of[counts[s]] = starts[counts[s]], weights[s]
        starts[counts[s]] += 1
    n_words = 0
    for count in range(len(starts)):
        starts[count], n_words = n_words, n_words + (starts[count] + 63) // 64
    for s in range(len(counts)):
        places[s] += 64 * starts[counts[s]]


@step
def _add_totals(weights: Array, y: Array, weighted: Array, gram: Array) -> None:
    of_squares = of_y = total = 0.0
    for s in range(len(weighted)):
        of_squares += weighted[s] * y[s]
        of_y += weighted[s]
        total += weights[s]
    gram[-2, -2], gram[-2, -1], gram[-1, -1] = of_squares, of_y, total


@step
def _pack_eight(features: Array, eights: Array) -> None:
    """Up to eight features of each sample, as the bits of a byte."""
    for s in range(len(eights)):
        eights[s] = 0
    for bit in range(len(features)):
        feature, value = features[bit], np.uint8(1 << bit)
        for s in range(len(eights)):
            eights[s] |= np.uint8(-feature[s]) & value


@step
def _spread(eights: Array, weighted: Array, places: Array, by_count: Array, by_byte: Array) -> None:
    """Put the bytes in their places, and sum ``weighted`` for each value of a byte: in two halves, which overlap."""
    for byte in range(256):
        by_byte[0, byte] = by_byte[1, byte] = 0.0
    for s in range(len(eights)):
        byte = eights[s]
        by_count[places[s]] = byte
        by_byte[s & 1, byte] += weighted[s]


@step
def _transpose(by_sample: Array, words: Array) -> None:
    """From a byte for each sample to a word for each feature and 64 samples, in an order that all features share."""
    for w in range(words.shape[1]):
        for bit in range(8):
            word = np.uint64(0)
            for k in range(8):
                word |= (at(by_sample, 8 * w + k) >> np.uint64(bit) & np.uint64(LOWEST_BITS)) << np.uint64(k)
            words[bit, w] = word


@step
def _add_pairs(words: Array, start: int, stop: int, weight: float, gram: Array) -> None:
    for i in range(len(gram) - 2):
        for j in range(i + 1):
            both = 0
            for w in range(np.uint64(start), np.uint64(stop)):
                both += count_bits(words[i, w] & words[j, w])
            gram[j, i] += weight * both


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
