"""Texts with some words removed or replaced."""

from typing import Any
from unicodedata import east_asian_width

import numpy as np
import pandas as pd

from naze.data.words import Text, joined, part_numbers, parts_of, sentence_numbers, word_shares, words_read
from naze.masking.items import ItemMasker
from naze.results.explained import Explained
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import check_choice


class WordMasker(ItemMasker):
    """With ``bag``, all copies of a word are one player, and share its value evenly.

    Attributes:
        read: Whether the model gets to read each word. Only such words are players.
        players: That of each word read.
    """

    default_samples = 2000

    def __init__(self, text: Text, spans: Array, fill: str | None = None, bag: bool = False) -> None:
        if not isinstance(fill, str | None):
            raise ArgumentError(f"For text, fill is the string that replaces a word; got {fill!r}.")
        self.text, self.fill, self.bag = text, fill, bag
        self.absent = "word removed" if fill is None else f"fill {fill}"
        self._cut(spans)

    def _cut(self, spans: Array) -> None:
        text = self.content
        self.spans, self.read = spans, self._read(spans)
        self.words = [text[start:end] for start, end in spans[self.read]]
        self.players = pd.factorize(np.array(self.words, object))[0] if self.bag else np.arange(len(self.words))
        self.n_players = int(self.players.max()) + 1

    def _read(self, spans: Array) -> Array:
        return np.ones(len(spans), bool)

    @property
    def content(self) -> str:
        return joined(self.text)

    def unions(self, groups: Any) -> Array:
        """Each word's sentence."""
        check_choice("groups", groups, ("sentences",))
        if self.bag:
            raise ArgumentError("A bag of words has no sentences. Leave out bag= or groups=.")
        return sentence_numbers(self.text, self.spans[self.read])

    def merge(self, unions: Array) -> None:
        unions = sentence_numbers(self.text, self.spans)  # of the words that are not read, too
        first = np.flatnonzero(np.diff(unions, prepend=-1))
        last = np.append(first[1:], len(unions)) - 1
        self._cut(np.stack([self.spans[first, 0], self.spans[last, 1]], 1))

    def describe(self, values: Array, errors: Array) -> Explained:
        by_word = np.zeros((2, len(self.spans)))
        by_word[:, self.read] = (np.stack([values, errors]) / np.bincount(self.players))[:, self.players]
        notes = {"spans": self.spans, "read": self.read}
        return Explained(values=by_word[0], std_error=by_word[1], data=self.text, notes=notes)

    def conditions(self) -> list[str]:
        return [f"“{self.words[j]}”" for j in np.unique(self.players, return_index=True)[1]]

    def pooled(self, values: Array) -> Array:
        if values.shape != self.read.shape:
            raise ArgumentError(
                f"The attribution has shape {values.shape}, and the text {len(self.spans)} words. They must match."
            )
        return np.bincount(self.players, values[self.read])


class TextMasker(WordMasker):
    """Gives strings, or pairs of them."""

    def _cut(self, spans: Array) -> None:
        super()._cut(spans)
        parts, numbers = parts_of(self.text), part_numbers(self.text, spans)
        self._parts = [
            (numbers == k, _Pieces(part, spans[numbers == k] - k * (len(parts[0]) + 1), self.fill))
            for k, part in enumerate(parts)
        ]

    def __call__(self, coalitions: Array) -> list[Any]:
        present = coalitions[:, self.players]
        columns = [pieces.texts(present[:, words]) for words, pieces in self._parts]
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


class _Pieces:
    """One string, as each word with the gap after it."""

    def __init__(self, text: str, spans: Array, fill: str | None) -> None:
        self.words, self.fill = [text[start:end] for start, end in spans], fill
        gaps = [text[end:start] for end, start in zip([0, *spans[:, 1]], [*spans[:, 0], len(text)], strict=True)]
        self._lead = gaps[0]
        self._present = np.array([word + gap for word, gap in zip(self.words, gaps[1:], strict=True)], object)
        self._absent = np.array([self._without(j, gaps) for j in range(len(spans))], object)
        self._trailing = "" if text.endswith(" ") else " "  # a space left at the end would be a token of its own

    def _without(self, j: int, gaps: list[str]) -> str:
        """What is left of word j and the gap after it: no doubled space, and no two words run together."""
        word, before, after = self.words[j], gaps[j], gaps[j + 1]
        if self.fill is not None:
            return self.fill + after
        if after == " " and (before[-1:].isspace() or not j):
            return ""
        parts = not (before or after or word[0].isalnum()) and east_asian_width(word[0]) not in "WF"
        return " " if parts and 0 < j < len(self.words) - 1 else after

    def texts(self, present: Array) -> list[str]:
        pieces = np.where(present, self._present, self._absent)
        return [(self._lead + "".join(row)).rstrip(self._trailing) for row in pieces.tolist()]


class TokenMasker(WordMasker):
    """Tells which of a network's tokens are absent, where it reads only some of the text or a token must be followed.

    Args:
        tokens: The span of each in the text, or -1.
    """

    def __init__(self, text: Text, spans: Array, fill: str | None, bag: bool, tokens: Array, is_cut: bool) -> None:
        self._tokens, self._is_cut = tokens, is_cut
        super().__init__(text, spans, fill, bag)

    def _read(self, spans: Array) -> Array:
        return words_read(spans, self._tokens) if self._is_cut else super()._read(spans)

    def _cut(self, spans: Array) -> None:
        super()._cut(spans)
        own = self._tokens[:, 0] >= 0
        self._overlaps = np.zeros((len(self.words), len(own)), np.float32)
        self._overlaps[:, own] = word_shares(spans[self.read], self._tokens[own]) > 0

    def __call__(self, coalitions: Array) -> tuple[Array, Array]:
        """(coalitions, tokens) that are absent, as one is with any of its words; and which tokens begin a word."""
        starts = np.isin(np.arange(len(self._tokens)), self._overlaps.argmax(1))
        return (~coalitions[:, self.players]).astype(np.float32) @ self._overlaps > 0, starts
