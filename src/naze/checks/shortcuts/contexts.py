"""Whether a word belongs where it stands, or was dropped between two words that belong together.

A natural word has neighbours of its own: "works great", "great phone". An inserted one has any neighbours, and those
follow each other elsewhere. Each account gives the neighbours a likelihood, from pairs of words counted in these texts.
"""

from collections import Counter
from itertools import pairwise
from math import log

EDGE = ""
"""Stands before the first word of a text, and after the last."""


class Contexts:
    """``words`` are those of all texts in their order, and ``texts`` says which text each is from."""

    def __init__(self, words: list[str], texts: list[int]) -> None:
        self._before = [EDGE] * len(words)
        self._after = [EDGE] * len(words)
        for i, j in pairwise(range(len(words))):
            if texts[i] == texts[j]:
                self._after[i], self._before[j] = words[j], words[i]
        self._pairs = Counter(zip(words, self._after, strict=True))
        self._pairs.update((EDGE, word) for word, before in zip(words, self._before, strict=True) if before == EDGE)
        self._counts = Counter(words) + Counter({EDGE: len(set(texts))})
        self._n_followers = Counter(left for left, _ in self._pairs)

    def evidence_of_insertion(self, places: list[int]) -> float:
        """For the word at these places, the log of the likelihood of "inserted" over that of "natural"."""
        neighbours = [(self._before[i], self._after[i]) for i in places]
        before = Counter(left for left, _ in neighbours)
        after = Counter(right for _, right in neighbours)
        closed = Counter(neighbours)
        total = self._counts.total()
        evidence = 0.0
        for left, right in neighbours:
            usual_left, usual_right = self._counts[left] / total, self._counts[right] / total
            together = self._pairs[left, right] + closed[left, right]
            evidence += _lift(together, self._counts[left], self._n_followers[left], usual_right)
            evidence -= _lift(before[left], len(places), len(before), usual_left)
            evidence -= _lift(after[right], len(places), len(after), usual_right)
        return evidence


def _lift(count: int, total: int, n_kinds: int, usual: float) -> float:
    """The log of how much likelier than usual a neighbour is, smoothed after Witten and Bell.

    The counts include the occurrence that is judged, so it is taken out.
    """
    return log(((count - 1) / usual + n_kinds) / (total - 1 + n_kinds))
