"""Citations from a function of text, which gives no probabilities: is a sentence written again without a source?

Shared words say which sources to remove first. Then all that are not cited go at once, and while that changes the
sentence, bisection finds a set among them that does so and has no member to spare. The sentences' searches advance in
rounds, and a round's calls run side by side.
"""

from collections.abc import Callable, Generator, Iterable, MutableMapping
from typing import Any

import numpy as np

from naze.data.prompts import Prompt, sentence_spans
from naze.methods.cite.caller import STEADY, Caller
from naze.methods.cite.trials import Removal, Trials
from naze.methods.cite.wording import Wording, differ, stems
from naze.results.citations import Citations
from naze.runtime.arrays import Array
from naze.runtime.errors import ModelError
from naze.runtime.progress import Progress

LEAST_CALLS = 5
"""The answer, two repeats of it, no source, and one source removed."""
CLEAR = 0.25
"""The share of a sentence that must be lost, beyond what the function's own repeats of it vary by."""
MOSTLY = 0.75
"""A share whose loss is more than rewording."""
ANY = 1e-6
"""The fall that counts where the function repeats a sentence word for word."""


def cite_function(
    function: Callable[[Any], str],
    prompt: Prompt,
    answer: str | None,
    *,
    max_calls: int,
    max_sources: int,
    cache: MutableMapping[str, str] | None,
    threads: int,
    progress: bool | None,
) -> Citations:
    with Progress(max_calls, "cite", progress) as bar:
        caller = Caller(function, prompt, cache, bar, threads)
        draws = [0, 1, 2] if answer is None else [1, 2]
        caller.check_cache(draws[0])
        answer = caller.answers([(Removal(), 0)])[0] if answer is None else answer
        if not answer.strip():
            raise ModelError("The function's answer is empty, so there is nothing to cite. Change the prompt.")
        repeats = caller.answers([(Removal(), 1), (Removal(), 2)])
        trials = FunctionTrials(caller, prompt, answer.strip(), [answer, *repeats][-len(draws) :], max_calls)
        trials.search(max_sources)
    trials.n_calls, trials.n_cached = caller.n_calls, caller.n_cached
    return trials.result()


class FunctionTrials(Trials):
    """``intact`` are the function's own answers to the whole prompt, of which the last two are repeats."""

    scale = "share of the words"

    def __init__(self, caller: Caller, prompt: Prompt, answer: str, intact: list[str], max_calls: int) -> None:
        super().__init__(prompt, answer, sentence_spans(answer))
        self._caller = caller
        self._max_calls = max_calls
        self._wording = Wording(answer, self.question)
        self._said: dict[Removal, list[list[list[str]]]] = {}  # for each call, what became of each sentence
        self.ranks = np.array([self._wording.held(source) for source in prompt.sources])
        kept = np.array([self._read(Removal(), each) for each in intact])
        self._varies = len(set(map(str.strip, intact))) > 1
        self._base = kept[-2:].mean(0)
        self._clear = CLEAR + np.ptp(kept[-2:], axis=0)
        self.thresholds = np.where(np.ptp(kept, axis=0) > 0, self._clear, ANY)
        self.unsteady = self._base < np.maximum(STEADY, self.thresholds)
        self._steady = np.flatnonzero(~self.unsteady).tolist()

    def _read(self, removed: Removal, answer: str) -> Array:
        kept, said = self._wording.nearest(answer)
        self._said.setdefault(removed, []).append(said)
        return kept

    @property
    def _left(self) -> int:
        return self._max_calls - self._caller.n_asked

    def _try(self, removals: Iterable[Iterable[int]]) -> None:
        """As many as the budget allows. Where the function varies, a change is asked again, and the lesser counts."""
        new = [each for each in dict.fromkeys(map(Removal, removals)) if each not in self.falls]
        new = [each for each in new if self._caller.given(each)][: self._left]
        for removed, answer in zip(new, self._caller.answers([(each, 0) for each in new]), strict=True):
            self.falls[removed] = self._base - self._read(removed, answer)
        changed = [each for each in new if each == self.everything or any(self._changes(each, j) for j in self._steady)]
        again = changed[: self._left] if self._varies else []
        for removed, answer in zip(again, self._caller.answers([(each, 1) for each in again]), strict=True):
            self.falls[removed] = np.minimum(self.falls[removed], self._base - self._read(removed, answer))

    def _versions(self, removed: Iterable[int], sentence: int) -> list[list[str]]:
        return [said[sentence] for said in self._said[Removal(removed)]]

    def needs_sources(self, sentence: int) -> bool:
        """Also where one word changes, however little that weighs beside the function's own variation."""
        tried = [each for each, said in self._said.items() if each and len(said) > self._varies]
        intact = self._versions([], sentence)
        return super().needs_sources(sentence) or any(differ(intact, self._versions(each, sentence)) for each in tried)

    def _takes_a_word(self, removed: Iterable[int], sentence: int) -> bool:
        """Whether it is one source, without which the sentence always lacks a word of that source's."""
        source, *others = removed
        if others:
            return False
        always = set.intersection(*(stems(" ".join(words)) for words in self._versions([], sentence)))
        left = stems(" ".join(word for words in self._versions([source], sentence) for word in words))
        return bool((always - left) & self.stems(source))

    def _changes(self, removed: Iterable[int], sentence: int) -> bool:
        fall = self.known(removed, sentence)
        return bool(fall >= self.thresholds[sentence] or (fall > 0 and self._takes_a_word(removed, sentence)))

    def _lost_alone(self, sentence: int) -> tuple[list[int], list[int]]:
        """The sources whose removal changes the sentence; and of those, the ones that may only have reworded it."""
        lost = [i for i in sorted(self.everything) if self._changes([i], sentence)]
        lost.sort(key=lambda i: -self.known([i], sentence))
        slight = [i for i in lost if self.known([i], sentence) < MOSTLY and not self._takes_a_word([i], sentence)]
        return lost, slight if len(slight) > (2 if slight == lost else 1) else []

    def _cite(self, sentence: int, most: int) -> None:
        """Any edit of a prompt can reword an answer. But the falls of rewording do not add up, as those of facts do."""
        lost, doubtful = self._lost_alone(sentence)
        adds_up = self.known(doubtful, sentence) >= MOSTLY * min(sum(self.known([i], sentence) for i in doubtful), 1)
        found = [*(i for i in lost if adds_up or i not in doubtful), *self.cited[sentence]]
        self.cited[sentence] = list(dict.fromkeys(found))[:most]

    def search(self, most: int) -> None:
        steady = self._steady
        orders = np.argsort(-self.ranks[:, steady], axis=0, kind="stable")
        if 2 * len(orders) > self._left:
            orders = orders[:2]
        self._try([self.everything, *([i] for i in orders.ravel().tolist())])
        searches = [self._complete(j, most) for j in steady]
        while wanted := [removed for search in searches if (removed := next(search, None)) is not None]:
            self._try(wanted)
        self._try(self._lost_alone(j)[1] for j in steady)
        for j in steady:
            self._cite(j, most)
        self._try(self.cited)

    def _complete(self, sentence: int, most: int) -> Generator[list[int]]:
        """Yields the removals that it needs tried, until the sources found are enough to write the sentence."""
        threshold, order = self.thresholds[sentence], np.argsort(-self.ranks[:, sentence], kind="stable").tolist()
        seen = [i for i in order if self._changes([i], sentence)]
        while len(seen) < most and (suspects := [i for i in order if i not in seen]):
            yield suspects
            fall = self.known(suspects, sentence)
            if fall < threshold or (seen and np.isnan(fall)):
                return
            enough = max(threshold, np.fmin(self._clear[sentence], fall / 2))
            needed = yield from self._bisect(sentence, suspects, enough, most - len(seen))
            if not needed:
                if not seen:
                    yield from self._cite_sufficient(sentence, order[0], enough, most)
                return
            if len(needed) > 1 and (not seen or self.known(needed, sentence) >= self._clear[sentence]):
                self.cited[sentence] += needed
            seen += needed

    def _cite_sufficient(self, sentence: int, leader: int, enough: float, most: int) -> Generator[list[int]]:
        """Where too many sources stand in for each other to remove them all."""
        yield (others := sorted(self.everything - {leader}))
        if self.known(others, sentence) < enough <= self.known(self.everything, sentence):
            yield from ([i] for i in self.twins(leader)[:most])
            self.cited[sentence] = [i for i in self.twins(leader)[:most] if Removal([i]) in self.falls]
            self.outnumbered.add(sentence)

    def _bisect(
        self, sentence: int, suspects: list[int], enough: float, most: int
    ) -> Generator[list[int], None, list[int]]:
        """The last of the shortest run that loses the sentence is needed. Returns none if it cannot finish."""
        needed: list[int] = []
        while suspects and len(needed) < most:
            low, high = 0, len(suspects)
            while high - low > 1:
                middle = min((low + high) // 2, 2 * low + 2)  # likely sources come first, so short runs are tried first
                yield (removed := [*needed, *suspects[:middle]])
                if Removal(removed) not in self.falls:
                    return []
                low, high = (low, middle) if self.known(removed, sentence) >= enough else (middle, high)
            needed.append(suspects[low])
            suspects = suspects[:low]
            yield needed
            if self.known(needed, sentence) >= enough:
                yield from ([i] for i in needed)
                return needed if all(Removal([i]) in self.falls for i in needed) else []
        return []
