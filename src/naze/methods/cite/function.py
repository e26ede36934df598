"""Citations from a function of text, which gives no probabilities: is a sentence written again without a source?

Shared words say which sources to remove first. Where no single removal loses a sentence, bisection finds a set that
does and that has no member to spare. The sentences' searches advance in rounds, and a round's calls run side by side.
"""

import inspect
import json
import re
from collections.abc import Callable, Generator, Iterable, MutableMapping
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np

from naze.data.prompts import Prompt, sentence_spans
from naze.data.words import word_spans
from naze.methods.cite.trials import Removal, Trials
from naze.results.citations import Citations
from naze.runtime.arrays import Array
from naze.runtime.errors import ModelError, blaming, name_of
from naze.runtime.progress import Progress
from naze.runtime.threads import parallel

LEAST_CALLS = 5
"""The answer, two repeats of it, no source, and one source removed."""
LEAST = 0.25
"""The share of a sentence that must be lost, beyond what the function's own repeats vary by."""
STEADY = 0.5
"""The share of a sentence that must come back when nothing is removed."""
ECHO = 0.1
"""The weight of a word that the question has too, and that even a refusal may repeat."""
_TELLING = re.compile(r"[\d\u30a1-\u30ff\u3400-\u9fff]")  # digits, katakana and kanji say more than a letter does


class Caller:
    """Calls the function for each prompt once. An answer from the cache counts toward the budget, though not in
    ``n_calls``, so that the result is the same with and without it.
    """

    def __init__(
        self,
        function: Callable[[Any], str],
        prompt: Prompt,
        cache: MutableMapping[str, str],
        bar: Progress,
        threads: int,
    ) -> None:
        self._function = function
        self._identity = _identity(function)
        self._prompt = prompt
        self._cache = cache
        self._bar = bar
        self._threads = threads
        self._own: set[str] = set()
        self.n_asked = 0
        self.n_cached = 0
        self.n_calls = 0

    def given(self, removed: Removal) -> Any:
        """What the function gets: a string or messages, as the user gave. Empty messages are left out."""
        messages = self._prompt.without(removed)
        if self._prompt.is_string:
            return messages[0]["content"] if messages[0]["content"].strip() else ""
        kept = zip(messages, self._prompt.spans, strict=True)
        return [message for message, spans in kept if message["content"].strip() or not spans]

    def answers(self, requests: list[tuple[Removal, int]]) -> list[str]:
        """Each request is a removal, and which of the function's answers to it is meant."""
        prompts = [self.given(removed) for removed, _ in requests]
        asked = [[self._identity, prompt, draw] for prompt, (_, draw) in zip(prompts, requests, strict=True)]
        keys = [sha256(json.dumps(each, default=str).encode()).hexdigest() for each in asked]
        new = {key: prompt for key, prompt in zip(keys, prompts, strict=True) if key not in self._cache}
        found: dict[str, str] = {}

        def call(key: str) -> None:
            found[key] = self._call(new[key])

        try:
            for _ in map(call, new) if self._threads == 1 else parallel(call, list(new), self._threads):
                self._bar.advance(1)
        finally:  # what was paid for is kept, and by this thread, since a shelf serves only one
            self._cache.update(found.copy())
        self.n_cached += sum(key not in new and key not in self._own for key in keys)
        self._own.update(keys)
        self.n_asked += len(requests)
        self.n_calls += len(new)
        return [self._cache[key] for key in keys]

    def _call(self, prompt: Any) -> str:
        with blaming(self._function, "With cache=, a second try repeats none of the calls that were kept"):
            answer: Any = self._function(prompt)
        if not isinstance(answer, str):
            raise ModelError(
                f"{name_of(self._function)} must return its answer as a string; got a {type(answer).__name__}. Wrap it "
                "in a function that returns the text alone."
            )
        return answer


def _identity(function: Any) -> list[Any]:
    """What tells functions apart from one run to the next: name, code, and the strings held, such as a model's name."""
    if isinstance(function, partial):
        return [*_identity(function.func), _strings([*function.args, *function.keywords.values()])]
    owner = getattr(function, "__self__", function)
    named = function if inspect.isroutine(function) else type(function)
    found = [getattr(named, "__module__", ""), named.__qualname__, _strings(getattr(owner, "__dict__", {}).values())]
    with suppress(TypeError, ValueError, OSError):  # not all have variables, or a source
        variables = inspect.getclosurevars(function)
        held = [value for _, value in sorted({**variables.globals, **variables.nonlocals}.items())]
        found.append(_strings([*held, *(function.__defaults__ or ()), *function.__code__.co_consts]))
        found.append(inspect.getsource(function))
    return found


def _strings(values: Iterable[Any]) -> list[str]:
    return [value for value in values if isinstance(value, str)]


def cite_function(
    function: Callable[[Any], str],
    prompt: Prompt,
    answer: str | None,
    *,
    max_calls: int,
    max_sources: int,
    cache: MutableMapping[str, str],
    threads: int,
    progress: bool | None,
) -> Citations:
    with Progress(max_calls, "cite", progress) as bar:
        caller = Caller(function, prompt, cache, bar, threads)
        answer = caller.answers([(Removal(), 0)])[0] if answer is None else answer
        if not answer.strip():
            raise ModelError("The function's answer is empty, so there is nothing to cite. Change the prompt.")
        trials = FunctionTrials(caller, prompt, answer.strip(), max_calls)
        trials.search(max_sources)
    trials.n_calls, trials.n_cached = caller.n_calls, caller.n_cached
    return trials.result()


def _words(text: str) -> set[str]:
    """Without punctuation, unless there is nothing else."""
    pieces = {text[start:end].casefold() for start, end in word_spans(text)} if text.strip() else set()
    return {piece for piece in pieces if any(map(str.isalnum, piece))} or pieces


class FunctionTrials(Trials):
    scale = "share of the words"

    def __init__(self, caller: Caller, prompt: Prompt, answer: str, max_calls: int) -> None:
        super().__init__(prompt, answer, sentence_spans(answer))
        self._caller = caller
        self._max_calls = max_calls
        echoes = _words(" ".join(message["content"] for message in prompt.without(self.everything)))
        self._weights = [
            {
                word: (len(word) + 2 * len(_TELLING.findall(word))) * (ECHO if word in echoes else 1)
                for word in sorted(_words(answer[start:end]))
            }
            for _, start, end in self.sentences
        ]
        self.ranks = np.array([self._kept(source) for source in prompt.sources])
        repeats = caller.answers([(Removal(), 1), (Removal(), 2)])
        kept = np.array([self._kept(each) for each in repeats])
        self._varies = any(each.strip() != answer for each in repeats)
        self._base = kept.mean(0)
        self.thresholds = LEAST + np.ptp(kept, axis=0)
        self.unsteady = self._base < np.maximum(STEADY, self.thresholds)

    def _kept(self, text: str) -> Array:
        """The share of each sentence's words that the text has."""
        words = _words(text)
        return np.array([sum(own[word] for word in own if word in words) / sum(own.values()) for own in self._weights])

    @property
    def _left(self) -> int:
        return self._max_calls - self._caller.n_asked

    def _try(self, removals: Iterable[Iterable[int]]) -> None:
        """As many as the budget allows. Where the function varies, a fall that counts is the mean of two calls."""
        new = [each for each in dict.fromkeys(map(Removal, removals)) if each not in self.falls]
        new = [each for each in new if self._caller.given(each)][: self._left]
        for removed, answer in zip(new, self._caller.answers([(each, 0) for each in new]), strict=True):
            self.falls[removed] = self._base - self._kept(answer)
        again = [each for each in new if self._varies and (self.falls[each] >= self.thresholds).any()][: self._left]
        for removed, answer in zip(again, self._caller.answers([(each, 1) for each in again]), strict=True):
            self.falls[removed] = (self.falls[removed] + self._base - self._kept(answer)) / 2

    def _is_lost(self, removed: Iterable[int], sentence: int) -> bool:
        return bool(self.known(removed, sentence) >= self.thresholds[sentence])

    def _lost_alone(self, sentence: int) -> list[int]:
        lost = [i for i in sorted(self.everything) if self._is_lost([i], sentence)]
        return sorted(lost, key=lambda i: -self.known([i], sentence))

    def search(self, most: int) -> None:
        steady = np.flatnonzero(~self.unsteady).tolist()
        orders = np.argsort(-self.ranks[:, steady], axis=0, kind="stable")
        if 2 * len(orders) > self._left:
            orders = orders[:2]
        self._try([self.everything, *([i] for i in orders.ravel().tolist())])
        unexplained = [j for j in steady if not self._lost_alone(j)]
        searches = [
            self._bisect(j, most) for j in unexplained if not self.known(self.everything, j) < self.thresholds[j]
        ]
        while wanted := [removed for search in searches if (removed := next(search, None)) is not None]:
            self._try(wanted)
        for j in steady:
            self.cited[j] = self.cited[j] or self._lost_alone(j)[:most]
        self._try(self.cited)

    def _bisect(self, sentence: int, most: int) -> Generator[list[int]]:
        """Yields the removals that it needs tried. The last of the shortest run that loses the sentence is needed."""
        needed: list[int] = []
        suspects = np.argsort(-self.ranks[:, sentence], kind="stable").tolist()
        while suspects and len(needed) < most:
            low, high = 0, len(suspects)
            while high - low > 1:
                middle = min((low + high) // 2, 2 * low + 2)  # likely sources come first, so short runs are tried first
                yield (removed := [*needed, *suspects[:middle]])
                if Removal(removed) not in self.falls:
                    return
                low, high = (low, middle) if self._is_lost(removed, sentence) else (middle, high)
            needed.append(suspects[low])
            suspects = suspects[:low]
            yield needed
            if self._is_lost(needed, sentence):
                yield from ([i] for i in needed)
                if all(Removal([i]) in self.falls for i in needed):
                    self.cited[sentence] = needed
                return
