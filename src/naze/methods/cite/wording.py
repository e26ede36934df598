"""How much of a sentence another text says, as far as words can tell."""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import SequenceMatcher
from itertools import product

import numpy as np

from naze.data.prompts import sentence_spans
from naze.data.words import word_spans
from naze.runtime.arrays import Array

SLIGHT = 0.1
"""The weight of a symbol, and of a word that the question has too, which even a refusal may repeat."""
NEAR = 0.7
"""The share of their words, in order, that a sentence and its variant have in common."""
_TELLING = re.compile(r"[\d\u30a1-\u30ff\u3400-\u9fff]")  # digits, katakana and kanji say more than a letter does
_NUMBERING = re.compile(r"^\s*\d+[.)]\s|\[\d+\]", re.M)  # it shifts when another item or source goes
_STOPS = set(".,;:!*。、！")
_COMMON = {"the", "and", "are", "was", "for", "has", "that", "this", "with", "from", "have", "what"}
_GRAMMAR = re.compile(
    "|".join(sorted(_COMMON)) + "|an?|i[nst]|o[nfr]|a[ts]|b[ey]|to|do|does|were|not|there|can"
    "|[\u3041-\u309f]{1,2}|ありま|ありません|ました|ません|でした|います|ください|[的了是在不有没]"
)
"""Words that unrelated sentences share. ICU cuts the endings of Japanese into such pieces."""


def words_of(text: str) -> list[str]:
    """In order, with symbols, and without punctuation and numbering unless there is nothing else."""
    for each in (_NUMBERING.sub(" ", text), text):
        pieces = [each[start:end].casefold() for start, end in word_spans(each)] if each.strip() else []
        if words := [piece for piece in pieces if piece not in _STOPS]:
            return words
    return pieces


def stems(text: str) -> set[str]:
    """The starts of the words that say what a text is about."""
    words = set(words_of(text)) - _COMMON
    return {word[:4].removesuffix("s") for word in words if len(word) > 2 or _TELLING.search(word)}


def differ(these: Iterable[Collection[str]], those: Iterable[Collection[str]]) -> bool:
    """Whether every text on one side has some word that none on the other has."""
    a, b = list(map(set, these)), list(map(set, those))
    return bool(set.intersection(*a) - set.union(*b) or set.intersection(*b) - set.union(*a))


def _sentences(text: str) -> list[list[str]]:
    return [words_of(text[start:end]) for _, start, end in sentence_spans(text)] if text.strip() else [[]]


def _content(words: Iterable[str]) -> set[str]:
    return {word for word in words if any(map(str.isalnum, word)) and not _GRAMMAR.fullmatch(word)}


def _pairs(these: list[list[str]], those: list[list[str]]) -> dict[int, int]:
    """The place of a sentence among these, and of its version among those. The most alike pair off first."""
    likeness = {
        (j, i): SequenceMatcher(None, a, b, autojunk=False).ratio()
        for (j, a), (i, b) in product(enumerate(these), enumerate(those))
    }
    pairs: dict[int, int] = {}
    for j, i in sorted(likeness, key=lambda pair: -likeness[pair]):
        if likeness[j, i] and j not in pairs and i not in pairs.values():
            pairs[j] = i
    return pairs


class Wording:
    """An answer's sentences, to compare with other texts. Only the same words in the same order keep all of one."""

    def __init__(self, answer: str, question: str = "") -> None:
        self.sentences = _sentences(answer)
        self._echoes = set(words_of(question))
        self._weights = list(map(self._weighed, self.sentences))

    def _weight(self, word: str) -> float:
        is_slight = word in self._echoes or not any(map(str.isalnum, word))
        return (len(word) + 2 * len(_TELLING.findall(word))) * (SLIGHT if is_slight else 1)

    def _weighed(self, words: Sequence[str]) -> Array:
        """Numbers make up at least a third."""
        weights = np.array(list(map(self._weight, words)), float)
        numbers = np.array([any(map(str.isdigit, word)) and word not in self._echoes for word in words], bool)
        if numbers.any():
            weights[numbers] *= max(1, weights[~numbers].sum() / 2 / weights[numbers].sum())
        return weights

    def held(self, text: str) -> Array:
        """The share of each sentence's words that the text has anywhere."""
        words = set(words_of(text))
        pairs = zip(self.sentences, self._weights, strict=True)
        return np.array([np.average([word in words for word in own], weights=weights) for own, weights in pairs])

    def nearest(self, text: str) -> tuple[Array, list[list[str]]]:
        """The share of each sentence that the text keeps, and the words of the text's sentence that keeps most."""
        others = _sentences(text)
        anywhere = set().union(*others)
        shares = np.array([[self._kept(j, each, anywhere) for each in others] for j in range(len(self.sentences))])
        for (owner, i), j in product(_pairs(self.sentences, others).items(), range(len(self.sentences))):
            shares[j, i] *= self._is_within(j, owner, others[i])
        return shares.max(1), [others[i] for i in shares.argmax(1)]

    def _is_within(self, sentence: int, owner: int, version: list[str]) -> bool:
        """Whether the owner's version has half of what sets this sentence apart from the owner, as when they merge."""
        own = self.sentences[sentence]
        apart = self._weights[sentence] * [word not in self.sentences[owner] for word in own]
        return bool(2 * apart @ [word in version for word in own] >= apart.sum())

    def _kept(self, sentence: int, other: list[str], anywhere: set[str]) -> float:
        """A word that has moved counts half. Added words count against it, unless they take the place of lost ones."""
        own, weights = self.sentences[sentence], self._weights[sentence]
        if own == other:
            return 1.0
        content, theirs = _content(own), _content(other)
        if content and theirs and content.isdisjoint(theirs):  # another sentence, whatever grammar they share
            return float(np.average([word in content & anywhere for word in own], weights=weights)) / 2
        kept = np.array([(word in anywhere) / 2 for word in own])
        added = np.array([self._weight(word) for word in other], float)
        for a, b, size in SequenceMatcher(None, own, other, autojunk=False).get_matching_blocks():
            kept[a : a + size], added[b : b + size] = 1, 0
        return float(kept @ weights / max(weights.sum(), kept @ weights + added.sum()))


def is_variant(sentence: str, text: str, original: str) -> bool:
    """Whether the text says what the original does of a sentence but for a word or so, by which it is further off."""
    wording = Wording(sentence)
    (kept, (words, *_)), (kept_there, (words_there, *_)) = wording.nearest(text), wording.nearest(original)
    has_its_own = set(wording.sentences[0]).intersection(words).difference(words_of(original))
    is_near = SequenceMatcher(None, words, words_there, autojunk=False).ratio() >= NEAR
    return bool(is_near and not has_its_own and kept[0] < kept_there[0])
