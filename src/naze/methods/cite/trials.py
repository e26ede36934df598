"""What removing sources did to each sentence, and the citations that follow from it."""

from collections.abc import Iterable

import numpy as np

from naze.data.prompts import Prompt, Span
from naze.results.citations import Citations, Scale, Verdict
from naze.runtime.arrays import Array

Removal = frozenset[int]


class Trials:
    """A search fills in ``falls`` and ``cited``, and ``ranks`` for what it does not measure."""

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
        self.unsteady = np.zeros(len(sentences), bool)
        self.n_calls = 0
        self.n_cached = 0

    def known(self, removed: Iterable[int], sentence: int) -> float:
        """The fall, or NaN if this removal has not been tried."""
        falls = self.falls.get(Removal(removed))
        return np.nan if falls is None else float(falls[sentence])

    def result(self, is_cut: bool = False) -> Citations:
        sentences = range(len(self.sentences))
        alone = np.array([[self.known([i], j) for j in sentences] for i in sorted(self.everything)])
        together = np.array([self.known(self.cited[j], j) for j in sentences])
        without_any = np.array([self.known(self.everything, j) for j in sentences])
        cited = np.zeros(alone.shape, bool)
        for j in sentences:
            cited[self.cited[j], j] = True
        further = np.fmax(together - np.sum(alone, 0, where=cited), 0)
        shares = alone + cited * further / cited.sum(0).clip(min=1)
        ceilings = np.minimum(self.thresholds, np.min(shares, 0, where=cited, initial=np.inf)).clip(min=0)
        estimates = ceilings / 2 * self.ranks / np.abs(self.ranks).max(0).clip(min=1e-30)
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
        )

    def _verdict(self, sentence: int) -> Verdict:
        if self.unsteady[sentence]:
            return "unsteady"
        if self.cited[sentence]:
            return "cited"
        without_any = self.known(self.everything, sentence)
        if np.isnan(without_any):
            return "untraced"
        return "none" if without_any < self.thresholds[sentence] else "spread"
