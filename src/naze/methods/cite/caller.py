"""Calls of a function from a prompt to its answer, and the cache that saves them."""

import json
from collections.abc import Callable, MutableMapping
from hashlib import sha256
from itertools import permutations
from typing import Any

from naze.data.prompts import Prompt
from naze.methods.cite.trials import Removal
from naze.methods.cite.wording import Wording
from naze.runtime.errors import ModelError, blaming, name_of
from naze.runtime.progress import Progress
from naze.runtime.threads import parallel

STEADY = 0.5
"""The share of a sentence that must come back when nothing is removed."""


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
        self._prompt = prompt
        self._cache = cache
        self._bar = bar
        self._threads = threads
        self._series = 0
        self._own: set[str] = set()
        self.n_asked = 0
        self.n_cached = 0
        self.n_calls = 0

    def given(self, removed: Removal) -> Any:
        return self._prompt.as_given(removed)

    def _key(self, removed: Removal, draw: int) -> str:
        name = getattr(self._function, "__qualname__", type(self._function).__qualname__)
        asked = [name, self.given(Removal()), self._series, self.given(removed), draw]
        return sha256(json.dumps(asked, default=str).encode()).hexdigest()

    def check_cache(self, draw: int) -> None:
        """Nothing in a function says which model it calls. So the whole prompt is asked afresh, and the cache serves
        only a series of answers that agrees. The fresh answer becomes this draw, if the series lacks it.
        """
        fresh = self._call(self.given(Removal()))
        self._bar.advance(1)
        self.n_calls += 1
        while True:
            keys = [self._key(Removal(), each) for each in range(3)]
            if _agrees(fresh, [self._cache[key] for key in keys if key in self._cache]):
                break
            self._series += 1
        if keys[draw] not in self._cache:
            self._cache[keys[draw]] = fresh
            self._own.add(keys[draw])

    def answers(self, requests: list[tuple[Removal, int]]) -> list[str]:
        """Each request is a removal, and which of the function's answers to it is meant."""
        prompts = [self.given(removed) for removed, _ in requests]
        keys = [self._key(*request) for request in requests]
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
        with blaming(self._function, "With cache=, a second try takes up the answers that were kept"):
            answer: Any = self._function(prompt)
        if not isinstance(answer, str):
            raise ModelError(
                f"{name_of(self._function)} must return its answer as a string; got a {type(answer).__name__}. Wrap it "
                "in a function that returns the text alone."
            )
        return answer


def _agrees(fresh: str, known: list[str]) -> bool:
    """Whether it is as like one of the known answers as those are like each other."""
    if not known or fresh in known:
        return True
    if len(set(known)) == 1 or not all(map(str.strip, [fresh, *known])):
        return False

    def likeness(a: str, b: str) -> float:
        return float(min(Wording(a).nearest(b)[0].min(), Wording(b).nearest(a)[0].min()))

    least = min(likeness(*pair) for pair in permutations(known, 2))
    return max(likeness(fresh, each) for each in known) >= max(least, STEADY)
