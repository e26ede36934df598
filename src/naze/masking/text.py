"""Texts with some words removed or replaced."""

from typing import Any
from unicodedata import east_asian_width

import numpy as np
import pandas as pd

from naze.data.words import sentence_numbers
from naze.masking.items import ItemMasker
from naze.results.explained import Explained
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import check_choice


class TextMasker(ItemMasker):
    """With ``bag``, all copies of a word are one player, and share its value evenly."""

    default_samples = 2000

    def __init__(self, text: str, spans: Array, fill: str | None = None, bag: bool = False) -> None:
        if not isinstance(fill, str | None):
            raise ArgumentError(f"For text, fill is the string that replaces a word; got {fill!r}.")
        self.text, self.fill, self.bag = text, fill, bag
        self.absent = "word removed" if fill is None else f"fill {fill}"
        self._cut(spans)

    def _cut(self, spans: Array) -> None:
        text = self.text
        self.spans = spans
        self.words = [text[start:end] for start, end in spans]
        self.players = pd.factorize(np.array(self.words, object))[0] if self.bag else np.arange(len(spans))
        self.n_players = int(self.players.max()) + 1
        gaps = [text[end:start] for end, start in zip([0, *spans[:, 1]], [*spans[:, 0], len(text)], strict=True)]
        self._lead = gaps[0]
        self._present = np.array([word + gap for word, gap in zip(self.words, gaps[1:], strict=True)], object)
        self._absent = np.array([self._without(j, gaps) for j in range(len(spans))], object)

    @property
    def content(self) -> str:
        return self.text

    def _without(self, j: int, gaps: list[str]) -> str:
        """What is left of word j and the gap after it: no doubled space, and no two words run together."""
        word, before, after = self.words[j], gaps[j], gaps[j + 1]
        if self.fill is not None:
            return self.fill + after
        if after == " " and (before[-1:].isspace() or not j):
            return ""
        parts = not (before or after or word[0].isalnum()) and east_asian_width(word[0]) not in "WF"
        return " " if parts and 0 < j < len(self.words) - 1 else after

    def __call__(self, coalitions: Array) -> list[str]:
        pieces = np.where(coalitions[:, self.players], self._present, self._absent)
        return [self._lead + "".join(row) for row in pieces.tolist()]

    def unions(self, groups: Any) -> Array:
        """Each word's sentence."""
        check_choice("groups", groups, ("sentences",))
        if self.bag:
            raise ArgumentError("A bag of words has no sentences. Leave out bag= or groups=.")
        return sentence_numbers(self.text, self.spans)

    def merge(self, unions: Array) -> None:
        first = np.flatnonzero(np.diff(unions, prepend=-1))
        last = np.append(first[1:], len(unions)) - 1
        self._cut(np.stack([self.spans[first, 0], self.spans[last, 1]], 1))

    def describe(self, values: Array, errors: Array) -> Explained:
        copies = np.bincount(self.players)
        return Explained(
            values=(values / copies)[self.players],
            std_error=(errors / copies)[self.players],
            data=self.text,
            notes={"spans": self.spans},
        )

    def conditions(self) -> list[str]:
        return [f"“{self.words[j]}”" for j in np.unique(self.players, return_index=True)[1]]

    def pooled(self, values: Array) -> Array:
        if values.shape != self.players.shape:
            raise ArgumentError(
                f"The attribution has shape {values.shape}, and the text {len(self.words)} words. They must match."
            )
        return np.bincount(self.players, values)
