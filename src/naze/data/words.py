"""A text's words and sentences, in any script, as spans of characters."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from icu4py.breakers import SentenceBreaker, WordBreaker

from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError, blaming

type Text = str | tuple[str, str]
"""One input. The characters of a pair are counted as if a line break joined its two texts."""

_GOES_ON = re.compile(
    r"(?<![\w.°'’])(?:Mrs?|Ms|Mx|Messrs|Mme|Mlle|Drs?|Prof|Rev|Hon|Gov|Sen|Rep|Gen|Col|Maj|Capt|Lt|Sgt|St|Mt"
    r"|vs?|cf|[Ee]\.g|i\.e|[A-HJ-Z])\.[ \xa0]+"
    r"|!(?==)|\?(?=[\w-]+=)"
)
"""Titles, initials, ``!=`` and a URL's query, where ICU starts a sentence. Its own list of exceptions
(``@ss=standard``) lacks "Dr.", and has "Joe." and "OK."."""


def parts_of(text: Text) -> tuple[str, ...]:
    return (text,) if isinstance(text, str) else text


def joined(text: Text) -> str:
    return "\n".join(parts_of(text))


def part_numbers(text: Text, spans: Array) -> Array:
    """For each span, 1 if it is in the second text of a pair, and otherwise 0."""
    return np.asarray(spans[:, 0] > len(parts_of(text)[0]), int)


def _spans(breaker: Any, text: str) -> Array:
    pieces = list(breaker(text, "en"))  # the locale does not matter: ICU picks its dictionaries by script
    borders = np.cumsum([0, *map(len, pieces)])
    spans = np.stack([borders[:-1], borders[1:]], axis=1)
    return np.compress([not piece.isspace() for piece in pieces], spans, axis=0)


def word_spans(text: Text, tokenizer: Callable[..., Any] | None = None) -> Array:
    """(words, 2): where each starts and ends. Punctuation marks and emoji count as words; spaces do not."""
    parts = parts_of(text)
    each = [_spans(WordBreaker, part) if tokenizer is None else _own_spans(part, tokenizer) for part in parts]
    spans = np.concatenate([each[0], *(second + len(parts[0]) + 1 for second in each[1:])])
    if not len(spans):
        raise DataError(f"The text {text!r} has no words, so there is nothing to explain. Leave it out.")
    return spans


def sentence_numbers(text: Text, spans: Array) -> Array:
    """The sentence of each word, counted from 0."""
    whole = joined(text)
    sentence_starts = np.setdiff1d(_spans(SentenceBreaker, whole)[:, 0], [m.end() for m in _GOES_ON.finditer(whole)])
    sentences = np.searchsorted(sentence_starts, spans[:, 0], side="right")
    return np.unique(sentences, return_inverse=True)[1]


def _own_spans(text: str, tokenizer: Callable[..., Any]) -> Array:
    with blaming(tokenizer):
        if hasattr(tokenizer, "is_fast"):
            given = tokenizer(text, return_offsets_mapping=True, add_special_tokens=False)
        else:
            given = tokenizer(text)
    pieces = given["offset_mapping"] if isinstance(given, Mapping) else given
    spans = []
    end = 0
    for piece in pieces:
        if isinstance(piece, str):
            start = text.find(piece, end)
            if start < 0:
                raise ArgumentError(
                    f"The tokenizer gave {piece!r}, which the text lacks. Let it give (start, end) pairs."
                )
            stop = start + len(piece)
        else:
            start = max(piece[0], end)  # bytes of one character share its span
            stop = piece[1]
        if text[start:stop].strip():
            spans.append((start, stop))
            end = stop
    return np.array(spans, int).reshape(-1, 2)


def words_read(words: Array, tokens: Array) -> Array:
    """Whether each word overlaps any of some tokens. A token that is not of the text is at -1."""
    tokens = tokens[tokens[:, 1] > tokens[:, 0]]
    return np.asarray(np.searchsorted(tokens[:, 0], words[:, 1]) > np.searchsorted(tokens[:, 1], words[:, 0], "right"))


def word_shares(words: Array, tokens: Array) -> Array:
    """(words, tokens): the share of each token that lies in each word. A token of spaces goes to the next word."""
    starts = np.maximum(words[:, [0]], tokens[:, 0])
    ends = np.minimum(words[:, [1]], tokens[:, 1])
    overlap = (ends - starts).clip(min=0)
    between = np.flatnonzero(~overlap.any(0))
    next_words = np.searchsorted(words[:, 0], tokens[between, 0]).clip(max=len(words) - 1)
    overlap[next_words, between] = 1
    return np.asarray(overlap / overlap.sum(0))
