"""An answer that is taken from a passage."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from naze.data.words import joined
from naze.models import text_tasks
from naze.models.target import NetworkTarget
from naze.models.torch.state import to_numpy
from naze.nets.aims import Aim, Scene
from naze.nets.encoding import Tokens
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, UnsupportedModelError, blaming
from naze.runtime.language import tr
from naze.targets.texts import Passed, TextAim, at_positions, check_types, places_of, quoted, start_in

LONGEST_ANSWER = 15
"""In tokens, as in the question-answering pipeline."""


@dataclass(frozen=True)
class Span(NetworkTarget):
    """An answer of an extractive model to a pair of a question and a context.

    The raw score is the logit of its start plus that of its end. The probability is the product of theirs.

    Args:
        answer: As the context spells it, or one of the answers that a Hugging Face pipeline returned. ``""`` stands
            for no answer. By default it is the model's own.
        start: The character of the context at which it begins. By default it is the likeliest of its places.

    Examples:
        >>> naze.targets.Span("Paris").answer
        'Paris'
    """

    answer: Any = None
    start: int | None = None

    unit = "logit"
    has_probability = True

    def __post_init__(self) -> None:
        if isinstance(given := self.answer, Mapping) and "answer" in given:
            start = start_in(given, self.start)
            vars(self).update(answer=given["answer"], start=start if given["answer"] else None)
        check_types(self, answer=str, start=int | np.integer)
        if self.start is not None and not self.answer:
            raise ArgumentError("start says where an answer begins. Give the answer too.")

    def bind(self, scene: Scene) -> Aim:
        return _Answer(scene, self)


class _Window(NamedTuple):
    """``allowed`` are the tokens that compete, and ``chances`` (2, tokens) theirs to be the start and the end."""

    tokens: Tokens
    in_context: Array
    allowed: Array
    chances: Array

    def best(self, n: int, longest: int) -> list[tuple[int, int]]:
        starts, ends = self.chances * self.in_context
        products = np.tril(np.triu(np.outer(starts, ends)), longest - 1)
        order = np.argsort(-products, axis=None, kind="stable")[:n]
        return [divmod(int(k), len(ends)) for k in order if products.flat[k] > 0]

    def chance(self, spans: list[tuple[int, int]]) -> float:
        return float(sum(self.chances[0, first] * self.chances[1, last] for first, last in spans))

    def characters(self, span: tuple[int, int], in_whole_words: bool = False) -> tuple[int, int]:
        words = self.tokens.words
        first, last = (np.flatnonzero(self.in_context & (words == words[j])) if in_whole_words else [j] for j in span)
        return int(self.tokens.spans[first, 0].min()), int(self.tokens.spans[last, 1].max())


_Found = list[tuple[_Window, list[tuple[int, int]]]]
"""Each way in which an answer may be found: a window, and the first and last tokens of its places in that."""


class _Answer(TextAim):
    def __init__(self, scene: Scene, asked: Span) -> None:
        super().__init__(scene, "Span", takes_pair=True)
        self.pipe = self.pipeline("QuestionAnsweringPipeline")
        self.offset = len(self.text[0]) + 1
        if not self.network.tokenizer_options and not self.encoder.fits(self.text):
            options = text_tasks.answering_windows(self.network.tokenizer, {})
            self.encoder = replace(self.encoder, network=replace(self.network, tokenizer_options=options))
        windows = [self._window(tokens) for tokens in self.encoder.windows(self.text)]
        is_merged = self.pipe is not None and asked.start is None
        self.reported_answers = self._pipelines_answers() if is_merged else []
        answer = self.reported_answers[0]["answer"] if is_merged and asked.answer is None else asked.answer
        merged = self._merged(windows, answer) if is_merged and answer else []
        window, self.spans = max(
            merged or self._found(windows, answer, asked.start), key=lambda way: way[0].chance(way[1])
        )
        self.elsewhere = sum(other.chance(spans) for other, spans in merged if other is not window)
        start, end = (0, 0) if answer == "" else window.characters(self.spans[0], bool(merged))
        if answer is None:
            answer = joined(self.text)[start:end].strip()
            start = joined(self.text).index(answer, start)
        self.target = Span(answer, None if merged or not answer else self._start(answer, start))
        self.label = quoted(answer) if answer else tr("no answer")
        self.notes["target_span"] = np.array([start, end])
        self.settle(window.tokens, sorted({j for first, last in self.spans for j in range(first, last + 1)}))
        self.allowed = torch.as_tensor(window.allowed, device=self.batch.x.device)

    def _start(self, answer: str, near: int) -> int:
        return self.text[1].index(answer, near - self.offset)

    def _window(self, tokens: Tokens) -> _Window:
        in_context = tokens.spans[:, 0] >= self.offset
        allowed = in_context | (np.array(tokens.row["input_ids"]) == self.network.tokenizer.cls_token_id)
        logits = _logits(self.plainly(tokens))[0].T
        chances = logits.masked_fill(torch.as_tensor(~allowed, device=logits.device), -torch.inf).double().softmax(1)
        return _Window(tokens, in_context, allowed, to_numpy(chances))

    def _pipelines_answers(self) -> list[dict[str, Any]]:
        with blaming(self.pipe):
            answers = self.pipe(question=self.text[0], context=self.text[1])
        return answers if isinstance(answers, list) else [answers]

    def _merged(self, windows: list[_Window], answer: str) -> _Found:
        """The pipeline adds up those of its best spans that read the same."""
        options, text = self.pipe._postprocess_params, joined(self.text)
        is_aligned, n = options.get("align_to_words", True), options.get("top_k", 1)
        found = []
        for window in windows:
            best = window.best(2 * n + 10 if is_aligned else n, options.get("max_answer_len", LONGEST_ANSWER))
            same = [
                span for span in best if text[slice(*window.characters(span, is_aligned))].lower() == answer.lower()
            ]
            found += [(window, same)] * bool(same)
        return found

    def _found(self, windows: list[_Window], answer: str | None, start: int | None) -> _Found:
        if answer == "":
            return [(min(windows, key=lambda window: window.chance([(0, 0)])), [(0, 0)])]
        if answer is None:
            found = [(window, [span]) for window in windows for span in window.best(1, LONGEST_ANSWER)]
        else:
            places = [
                (self.offset + at, self.offset + at + len(answer)) for at in places_of(answer, self.text[1], start)
            ]
            held = [
                (each, each.tokens.within(*place)) for each in windows for place in places if each.tokens.holds(*place)
            ]
            found = [(window, [(int(inside[0]), int(inside[-1]))]) for window, inside in held]
        if not found:
            raise ArgumentError("The model reads no such answer, since the context is empty or is cut before it.")
        return found

    def _sums(self, logits: Tensor, positions: Tensor) -> Tensor:
        """(m, spans)."""
        firsts, lasts = zip(*self.spans, strict=True)
        return at_positions(logits[..., 0], positions, firsts) + at_positions(logits[..., 1], positions, lasts)

    def score(self, output: Passed) -> Tensor:
        sums = self._sums(_logits(output.outputs[0]), output.positions)
        return sums[:, 0] if len(self.spans) == 1 else (sums - sums.log_softmax(1))[:, 0]

    def probability(self, output: Passed) -> Tensor:
        logits = _logits(output.outputs[0]).masked_fill(~self.allowed[output.positions][..., None], -1e4)
        return self._sums(logits.log_softmax(1), output.positions).exp().sum(1)

    def witnessed(self) -> float:
        assert isinstance(self.target, Span)
        for each in self.reported_answers:
            if each["answer"].lower() == str(self.target.answer).lower():
                return float(each["score"]) - self.elsewhere
        return super().witnessed()


def _logits(output: Any) -> Tensor:
    """(m, tokens, 2)."""
    both = [output.get(name) for name in ("start_logits", "end_logits")] if isinstance(output, Mapping) else output
    if not isinstance(both, list | tuple) or len(both) < 2 or not all(isinstance(each, Tensor) for each in both[:2]):
        raise UnsupportedModelError("A Span needs a model that returns start and end logits. Load it with that head.")
    return torch.stack(list(both[:2]), -1).float()
