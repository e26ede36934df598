"""The weighted sums that a line is fitted from. Their terms are the features, then the output, then a constant."""

from typing import Protocol

import numpy as np

from naze.runtime.arrays import Array
from naze.runtime.jit import at, count_bits, kernel, step

MOST_PATTERN_BITS = 12
LOWEST_BITS = 0x0101010101010101
PARTS = 4
"""Of a sum that most samples may add to, so that each addition need not wait for the last."""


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
        self.k, self.patterns = len(chosen), _patterns(self.samples, chosen)

    def held(self) -> Array:
        return _gram_of_patterns(self.patterns[self.cut :], self.y[self.cut :], self.weights[self.cut :], self.k)

    def misses(self, line: Array) -> Array:
        return _misses_of_patterns(self.patterns, self.y, self.weights, line)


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
    words, eights = np.empty((starts[-1], p + 7), np.uint64), np.empty(n, np.uint8)
    by_count, by_byte = np.zeros(64 * starts[-1], np.uint8), np.empty((PARTS, 256))
    for first in range(0, p, 8):
        _pack_eight(samples[first : first + 8], eights)
        _spread(eights, weighted, places, by_count, by_byte)
        _transpose(by_count.view(np.uint64), words, first)
        for i in range(first, min(first + 8, p)):
            for byte in range(256):
                gram[i, p] += (byte >> i - first & 1) * by_byte[0, byte]
    both = np.empty(p, np.int64)
    for count in range(p + 1):
        if starts[count] < starts[count + 1]:
            _add_pairs(words.view(np.int64), starts[count], starts[count + 1], weight_of[count], both, gram)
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
    """Put the bytes in their places, and sum ``weighted`` for each value of a byte, into ``by_byte[0]``."""
    for part, byte in np.ndindex(by_byte.shape):
        by_byte[part, byte] = 0.0
    for s in range(len(eights)):
        byte = eights[s]
        by_count[places[s]] = byte
        by_byte[s & PARTS - 1, byte] += weighted[s]
    for part in range(1, PARTS):
        for byte in range(256):
            by_byte[0, byte] += by_byte[part, byte]


@step
def _transpose(by_sample: Array, words: Array, first: int) -> None:
    """From a byte for each sample to a word for each feature and 64 samples, in an order that all features share."""
    for w in range(len(words)):
        for bit in range(8):
            word = np.uint64(0)
            for k in range(8):
                word |= (at(by_sample, 8 * w + k) >> np.uint64(bit) & np.uint64(LOWEST_BITS)) << np.uint64(k)
            words[w, np.uint64(first + bit)] = word


@step
def _add_pairs(words: Array, start: int, stop: int, weight: float, both: Array, gram: Array) -> None:
    for i in range(len(gram) - 2):
        for j in range(i + 1):
            both[j] = 0
        for w in range(start, stop):
            features = words[w]
            own = features[i]
            for j in range(i + 1):
                both[j] += count_bits(own & features[j])
        for j in range(i + 1):
            gram[j, i] += weight * both[j]


@kernel
def _patterns(samples: Array, chosen: Array) -> Array:
    patterns = np.zeros(samples.shape[1], np.uint16)
    for bit in range(len(chosen)):
        feature, value = samples[chosen[bit]], np.uint16(1 << bit)
        for s in range(len(patterns)):
            patterns[s] += feature[s] * value
    return patterns


@step
def _sum_over_supersets(sums: Array, k: int) -> None:
    """From a sum for each pattern of k features, to one over the patterns that have at least those."""
    for bit in range(k):
        for start in range(0, len(sums), 2 << bit):
            for i in range(np.uint64(start), np.uint64(start + (1 << bit))):
                sums[i] += sums[i + np.uint64(1 << bit)]


@step
def _term(i: int, k: int) -> int:
    """The pattern of one feature, or of the constant."""
    return 1 << i if i < k else 0


@kernel
def _gram_of_patterns(patterns: Array, y: Array, weights: Array, k: int) -> Array:
    total, of_y, of_squares = np.zeros(1 << k), np.zeros(1 << k), 0.0
    for s in range(len(patterns)):
        total[patterns[s]] += weights[s]
        of_y[patterns[s]] += weights[s] * y[s]
        of_squares += weights[s] * y[s] ** 2
    _sum_over_supersets(total, k)
    _sum_over_supersets(of_y, k)
    gram = np.empty((k + 2, k + 2))
    for i in range(k + 2):
        for j in range(k + 2):
            gram[i, j] = (of_y if i == k or j == k else total)[_term(i, k) | _term(j, k)]
    gram[k, k] = of_squares
    return gram


@kernel
def _misses_of_patterns(patterns: Array, y: Array, weights: Array, line: Array) -> Array:
    k = len(line) - 1
    predicted, sums, gram = np.full(1 << k, line[k]), np.zeros(1 << k), np.empty((k + 1, k + 1))
    for bit in range(k):
        for pattern in range(1 << bit):
            predicted[pattern + (1 << bit)] = predicted[pattern] + line[bit]
    for s in range(len(patterns)):
        sums[patterns[s]] += (weights[s] * (y[s] - predicted[patterns[s]])) ** 2
    _sum_over_supersets(sums, k)
    for i in range(k + 1):
        for j in range(k + 1):
            gram[i, j] = sums[_term(i, k) | _term(j, k)]
    return gram
