"""What removing sources did to each sentence, and the citations that follow from it."""

from collections.abc import Iterable

import numpy as np

from naze.data.prompts import Prompt, Span
from naze.methods.cite.wording import stems
from naze.results.citations import Citations, Scale, Verdict
from naze.runtime.arrays import Array

Removal = frozenset[int]


class Trials:
    """A search fills in ``falls`` and ``cited``, and leaves in ``ranks`` a guess at the falls it does not measure.

    ``passed_over`` are sources that share in a fall, and so in ``values``, but that the sentence does not rest on.
    """

    scale: Scale

    def __init__(self, prompt: Prompt, answer: str, sentences: list[Span]) -> None:
        self.prompt = prompt
        self.answer = answer
        self.sentences = sentences
        self.everything = Removal(range(len(prompt.sources)))
        self.falls: dict[Removal, Array] = {Removal(): np.zeros(len(sentences))}
        self.thresholds = np.zeros(len(sentences))
        self.ranks = np.zeros((len(prompt.sources), len(sentences)))
        self.cited: list[list[int]] = [[] for _ in sentences]
        self.passed_over: list[list[int]] = [[] for _ in sentences]
        self.question = " ".join(message["content"] for message in prompt.without(self.everything))
        self._stems = list(map(stems, prompt.sources))
        self.outnumbered: set[int] = set()
        self.unread: tuple[int, ...] = ()
        self.unsteady = np.zeros(len(sentences), bool)
        self.n_calls = 0
        self.n_cached = 0

    def known(self, removed: Iterable[int], sentence: int) -> float:
        """The fall, or NaN if this removal has not been tried."""
        falls = self.falls.get(Removal(removed))
        return np.nan if falls is None else float(falls[sentence])

    def stems(self, source: int) -> set[str]:
        return self._stems[source]

    def twins(self, source: int) -> list[int]:
        """This source, and then the others of the same text."""
        texts = self.prompt.sources
        return [source, *(i for i, text in enumerate(texts) if text == texts[source] and i != source)]

    def needs_sources(self, sentence: int) -> bool:
        return bool(self.known(self.everything, sentence) >= self.thresholds[sentence])

    def shares(self, sources: list[int], sentence: int) -> Array:
        """The fall without each, and an equal part of the further fall without all."""
        alone = np.array([self.known([i], sentence) for i in sources])
        together = self.known(self.everything if sentence in self.outnumbered else sources, sentence)
        if np.isnan(together):
            together = max(falls[sentence] for removed, falls in self.falls.items() if removed.issubset(sources))
        return np.asarray(alone + np.fmax(together - alone.sum(), 0) / max(len(sources), 1))

    def result(self, is_cut: bool = False) -> Citations:
        sentences = range(len(self.sentences))
        alone = np.array([[self.known([i], j) for j in sentences] for i in sorted(self.everything)])
        together = np.array([self.known(self.cited[j], j) for j in sentences])
        without_any = np.array([self.known(self.everything, j) for j in sentences])
        cited = np.zeros(alone.shape, bool)
        shares = alone.copy()
        for j in sentences:
            cited[self.cited[j], j] = True
            sharing = [*self.cited[j], *self.passed_over[j]]
            shares[sharing, j] = self.shares(sharing, j)
        ceilings = np.minimum(self.thresholds, np.min(shares, 0, where=cited, initial=np.inf)).clip(min=0)
        estimates = ceilings * self.ranks / np.hypot(self.ranks, ceilings).clip(min=1e-30)
        text, places = self.prompt.joined()
        return Citations(
            answer=self.answer,
            spans=np.array(self.sentences)[:, 1:],
            sources=self.prompt.sources,
            source_names=self.prompt.names,
            values=np.where(np.isnan(alone), estimates, shares),
            alone=alone,
            cited=cited,
            together=together,
            without_any=without_any,
            thresholds=self.thresholds,
            verdicts=tuple(map(self._verdict, sentences)),
            scale=self.scale,
            prompt=text,
            places=np.array(places),
            n_calls=self.n_calls,
            is_cut=is_cut,
            n_cached=self.n_cached,
            unread=self.unread,
            outnumbered=tuple(sorted(self.outnumbered)),
        )

    def _verdict(self, sentence: int) -> Verdict:
        if self.unsteady[sentence]:
            return "unsteady"
        if self.cited[sentence]:
            return "cited"
        if self.everything not in self.falls:
            return "untraced"
        return "spread" if self.needs_sources(sentence) else "none"
