"""Calls of a function from a prompt to its answer, and the cache that saves them."""

import json
from collections.abc import Callable, MutableMapping
from functools import partial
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
    ``n_calls``, so that the result is the same with and without it, unless finding it stale has cost a call.
    """

    def __init__(
        self,
        function: Callable[[Any], str],
        prompt: Prompt,
        cache: MutableMapping[str, str] | None,
        bar: Progress,
        threads: int,
    ) -> None:
        self._function = function
        self._prompt = prompt
        self._cache = {} if cache is None else cache
        self._is_shared = cache is not None
        self._bar = bar
        self._threads = threads
        self._maker = _identity(function)
        self._series = 0
        self._own: set[str] = set()
        self._asked_again: dict[Removal, str] = {}
        self.n_asked = 0
        self.n_cached = 0
        self.n_calls = 0

    def given(self, removed: Removal) -> Any:
        return self._prompt.as_given(removed)

    def _key(self, removed: Removal, draw: int) -> str:
        return _digest([self._maker, self.given(Removal()), self._series, self.given(removed), draw])

    def check_cache(self, draw: int) -> None:
        """Nothing in a function says which model it calls. So the whole prompt, the one without sources, and one
        removal that changed the answer are asked afresh, and only a series of answers that agrees will serve. The fresh
        answers join it where it lacks them, the first as this draw.
        """
        if not self._is_shared:
            return
        fresh = {(Removal(), draw): self._afresh(Removal())}
        everything = Removal(range(len(self._prompt.sources)))
        if self._kept(everything):
            fresh[everything, 0] = self._afresh(everything)
        while (
            not all(_agrees(answer, self._kept(removed)) for (removed, _), answer in fresh.items()) or self._is_stale()
        ):
            self._series += 1
        for request, answer in fresh.items():
            if (key := self._key(*request)) not in self._cache:
                self._cache[key] = answer
                self._own.add(key)

    def _is_stale(self) -> bool:
        """Whether the first source whose removal changed the kept answer no longer does so."""
        whole = self._kept(Removal())
        for source in range(len(self._prompt.sources)):
            kept = self._kept(removed := Removal([source]))
            if kept and not _agrees(kept[0], whole):
                if removed not in self._asked_again:
                    self._asked_again[removed] = self._afresh(removed)
                    self.n_asked += _agrees(self._asked_again[removed], whole)  # no kept answer makes up for it
                return _agrees(self._asked_again[removed], whole)
        return False

    def _kept(self, removed: Removal) -> list[str]:
        return [self._cache[key] for draw in range(3) if (key := self._key(removed, draw)) in self._cache]

    def _afresh(self, removed: Removal) -> str:
        answer = self._call(self.given(removed))
        self._bar.advance(1)
        self.n_calls += 1
        return answer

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


def _identity(function: Any) -> list[Any]:
    """Its full name; for a partial, with the strings and numbers bound to it, which often name the model."""
    if isinstance(function, partial):
        bound = [*enumerate(function.args), *sorted(function.keywords.items())]
        return [*_identity(function.func), *(each for each in bound if isinstance(each[1], str | int | float))]
    named = function if hasattr(function, "__qualname__") else type(function)
    return [getattr(named, "__module__", None), named.__qualname__]


def _digest(value: Any) -> str:
    return sha256(json.dumps(value, default=str).encode()).hexdigest()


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
