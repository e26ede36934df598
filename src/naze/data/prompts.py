"""A language model's prompt, with the sources in it that can be left out."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

from naze.data.copies import Letters
from naze.data.words import sentence_numbers, word_spans
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.validation import listing

type Messages = list[dict[str, Any]]
PLACE = "{sources}"
# Unicode reserves these for a program's inner use, so no text holds them.
_OPEN, _NUMBERED, _CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"
_MARK = re.compile(f"{_OPEN}(\\d+){_NUMBERED}(.*?){_CLOSE}", re.S)
_TITLE = re.compile(r"\b(?:Mrs?|Ms|Dr|Prof|St|Mt|vs)\.$")


class Span(NamedTuple):
    """Where, in some text, the source or sentence of this number stands."""

    number: int
    start: int
    end: int

    def moved(self, shift: int) -> "Span":
        return Span(self.number, self.start + shift, self.end + shift)


@dataclass(frozen=True)
class Prompt:
    """``spans`` holds, for each message, the sources in its content. A string is one message from the user.
    Contents are strings here, whatever they are in ``originals``.
    """

    messages: Messages
    spans: list[list[Span]]
    sources: tuple[str, ...]
    names: tuple[Hashable, ...]
    is_string: bool
    originals: Messages

    def without(self, removed: Collection[int]) -> Messages:
        return [
            {**message, "content": _cut(message["content"], [span for span in spans if span.number in removed])}
            for message, spans in zip(self.messages, self.spans, strict=True)
        ]

    def as_given(self, removed: Collection[int]) -> Any:
        """The same in the user's own form. A message that is emptied is left out, unless a tool's call needs it."""
        messages = self.without(removed)
        if self.is_string:
            return messages[0]["content"] if messages[0]["content"].strip() else ""
        given = []
        for message, original, spans in zip(messages, self.originals, self.spans, strict=True):
            text = message["content"]
            if text == _text_of(original):
                given.append(dict(original))
            elif text.strip() or not spans or message["role"] == "tool" or message.get("tool_calls"):
                has_parts = isinstance(original.get("content"), list)
                given.append({**message, "content": [{"type": "text", "text": text}] if has_parts else text})
        return given

    def marked(self, removed: Collection[int]) -> Messages:
        """The same with marks around each source, by which `unmarked` finds it after a template has been applied."""
        messages = []
        for message, spans in zip(self.messages, self.spans, strict=True):
            text, parts, position = message["content"], [], 0
            for number, start, end in spans:
                parts += [text[position:start], f"{_OPEN}{number}{_NUMBERED}{text[start:end]}{_CLOSE}"]
                position = end
            marked = "".join([*parts, text[position:]])
            gone = [Span(0, *found.span()) for found in _MARK.finditer(marked) if int(found[1]) in removed]
            messages.append({**message, "content": _cut(marked, gone)})
        return messages

    def joined(self) -> tuple[str, list[Span]]:
        """All the contents as one text for a reader, and the sources in it."""
        contents, places, shift = [], [], 0
        for message, spans in zip(self.messages, self.spans, strict=True):
            role = f"{message['role']}: " if len(self.messages) > 1 else ""
            places += [span.moved(shift + len(role)) for span in spans]
            contents.append(role + message["content"])
            shift += len(contents[-1]) + 2
        return "\n\n".join(contents), places


def unmarked(text: str) -> list[Span]:
    """Where each marked source would stand in the text without the marks."""
    spans = []
    shift = 0
    for found in _MARK.finditer(text):
        start = found.start() - shift
        spans.append(Span(int(found[1]), start, start + len(found[2])))
        shift += len(found[0]) - len(found[2])
    return spans


def _cut(text: str, spans: list[Span]) -> str:
    """Of the white space on both sides of a cut, the larger stays; at an end of the text, the outer."""
    edges = [0, *(edge for span in spans for edge in (span.start, span.end)), len(text)]
    pieces = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    if len(pieces) == 1:
        return text
    parts: list[str] = []
    gaps: list[str] = []
    for piece in pieces:
        gaps.append(piece[: len(piece) - len(piece.lstrip())])
        if piece.strip():
            parts += [max(gaps, key=lambda gap: (gap.count("\n"), len(gap))) if parts else gaps[0], piece.strip()]
            gaps = [piece[len(piece.rstrip()) :]]
    return "".join([*parts, gaps[-1]])


def sentence_spans(text: str) -> list[Span]:
    """What has no letter, such as the number of a list's item, goes with the sentence after it, if there is one."""
    words = word_spans(text)
    numbers = sentence_numbers(text, words).tolist()
    starts = dict(zip(numbers[::-1], words[::-1, 0].tolist(), strict=True))
    ends = dict(zip(numbers, words[:, 1].tolist(), strict=True))
    spans: list[Span] = []
    start = None
    for number, end in ends.items():
        start = starts[number] if start is None else start
        goes_on = not any(map(str.isalpha, text[start:end])) or _TITLE.search(text[max(end - 6, start) : end])
        if not goes_on or number == numbers[-1]:
            spans.append(Span(len(spans), start, end))
            start = None
    return spans


def spellings(before: str, said: str) -> list[str]:
    """The ways in which ``said`` may follow. Only a model can tell whether a space belongs, as after "www.google."."""
    is_settled = not before or before[-1].isspace() or not said[:1].strip()
    return [said] if is_settled else [f" {said}", said]


def prompt_of(prompt: Any, sources: Any) -> Prompt:
    """From what the user gives to `naze.cite`."""
    originals = _messages(prompt)
    messages = [{**each, "content": _text_of(each)} for each in originals]
    names: list[Hashable]
    if sources is None or isinstance(sources, str):
        spans, texts = _own_parts(messages, sources)
        names = list(range(len(texts)))
    else:
        names, texts = _passages(sources)
        messages, spans = _placed(messages, texts, names)
    return Prompt(messages, spans, tuple(texts), tuple(names), isinstance(prompt, str), originals)


def _text_of(message: Mapping[str, Any]) -> str | None:
    """None if it holds anything but text. A call of a tool has no content."""
    content = message.get("content")
    if content is None:
        return "" if message["role"] == "assistant" else None
    if isinstance(content, list) and all(isinstance(part, Mapping) and "text" in part for part in content):
        return "\n".join(str(part["text"]) for part in content)
    return content if isinstance(content, str) else None


def _messages(prompt: Any) -> Messages:
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    is_chat = isinstance(messages, list | tuple) and all(
        isinstance(each, Mapping) and "role" in each and _text_of(each) is not None for each in messages
    )
    if not is_chat:
        raise ArgumentError(
            'prompt must be one string, or a list of messages such as {"role": "user", "content": "Why?"} whose '
            f"contents are text; got {repr(prompt)[:80]}."
        )
    if not any(str(_text_of(each)).strip() for each in messages):
        raise DataError("The prompt is empty. Give the question, or the text to continue.")
    return [dict(each) for each in messages]


def _own_parts(messages: Messages, unit: str | None) -> tuple[list[list[Span]], list[str]]:
    if unit not in (None, "sentences", "words"):
        raise ArgumentError(
            f"sources must be a list or dict of passages, 'sentences' or 'words'; got the string {unit[:40]!r}. Put "
            "one passage in a list; or put it in the prompt, to have its sentences cited."
        )
    spans: list[list[Span]] = [[] for _ in messages]
    texts: list[str] = []
    begun = messages[-1]["role"] == "assistant"  # the start of the answer, which the model is to continue
    for message, own in zip(messages[: len(messages) - begun], spans, strict=False):
        text = message["content"]
        if not text.strip():
            continue
        for *_, start, end in word_spans(text).tolist() if unit == "words" else sentence_spans(text):
            own.append(Span(len(texts), start, end))
            texts.append(text[start:end])
    if not texts:
        raise DataError("The prompt has no text but the start of the answer. Add a message from the user.")
    return _own_parts(messages, "words") if unit is None and len(texts) == 1 else (spans, texts)


def _passages(sources: Any) -> tuple[list[Hashable], list[str]]:
    """Names and texts. A pandas Series is named by its index."""
    if not isinstance(sources, Iterable) or isinstance(sources, set | bytes) or hasattr(sources, "columns"):
        raise ArgumentError(f"sources must be a list, dict or Series of passages; got a {type(sources).__name__}.")
    pairs = list(sources.items() if hasattr(sources, "items") else enumerate(sources))
    if not pairs:
        raise DataError("sources is empty. Give a passage, or leave it out to cite the prompt's own sentences.")
    bad = [name for name, text in pairs if not isinstance(text, str) or not text.strip()]
    if bad:
        raise DataError(f"Each source must be a string with some text, unlike {listing(bad)}. Pass the texts alone.")
    return [name for name, _ in pairs], [str(text).strip() for _, text in pairs]


def _placed(messages: Messages, texts: list[str], names: list[Hashable]) -> tuple[Messages, list[list[Span]]]:
    """At the placeholder; or where the prompt has them already; or else ahead of the user's last message.

    An earlier answer's quotation of a passage goes when the passage does, or it would stand in for it.
    """
    copies = _occurrences(messages, texts)
    if not any(PLACE in message["content"] for message in messages):
        found = {span.number for own in copies for span in own}
        if len(found) == len(texts):
            return messages, copies
        _refuse_some(messages, copies, texts, [name for number, name in enumerate(names) if number not in found])
        last = max((i for i, each in enumerate(messages) if each["role"] == "user"), default=0)
        messages[last]["content"] = f"{PLACE}\n\n{messages[last]['content']}"
    spans: list[list[Span]] = [[] for _ in messages]
    for message, own in zip(messages, spans, strict=True):
        start, *pieces = message["content"].split(PLACE)
        parts, position = [start], len(start)
        for piece in pieces:
            for number, text in enumerate(texts):
                own.append(Span(number, position, position + len(text)))
                parts.append(text + ("\n\n" if number < len(texts) - 1 else piece))
                position += len(parts[-1])
        message["content"] = "".join(parts)
    for message, own, quoted in zip(messages[:-1], spans, copies, strict=False):
        if message["role"] == "assistant" and not own:
            own += [span for span in quoted if _is_long(texts[span.number])]
    return messages, spans


def _is_long(text: str) -> bool:
    """A question may well name a shorter one."""
    return len(word_spans(text)) > 3


def _refuse_some(messages: Messages, copies: list[list[Span]], texts: list[str], missing: list[Hashable]) -> None:
    """To add passages to a prompt that holds some, or their starts, would leave a copy that is never removed."""
    given = [(each["content"], own) for each, own in zip(messages, copies, strict=True) if each["role"] != "assistant"]
    holder = Letters("\n".join(content for content, _ in given))
    holds_one = any(_is_long(texts[span.number]) for _, own in given for span in own)
    if holds_one or 2 * sum(map(holder.has_start_of, texts)) > len(texts):
        raise DataError(
            f"The prompt holds some of the sources' text, but not {listing(missing)} in full. Give the sources as they "
            f"stand in it, or write {PLACE} where they are to go."
        )


def _occurrences(messages: Messages, texts: list[str]) -> list[list[Span]]:
    """Every copy of each text, the exact and the longer first. Sources of the same text take its copies in turn."""
    numbers: dict[str, list[int]] = {}
    for number, text in enumerate(texts):
        numbers.setdefault(text, []).append(number)
    turns = {text: cycle(own) for text, own in numbers.items()}
    phrases = {text: Letters(text) for text in numbers if len(word_spans(text)) > 2}
    spans = []
    for content in (message["content"] for message in messages):
        holder = Letters(content)
        held = [text for text in numbers if text in content]
        exact = {(text, found.span()) for text in held for found in re.finditer(re.escape(text), content)}
        copies = exact | {(text, place) for text, letters in phrases.items() for place in holder.copies(letters)}
        taken = bytearray(len(content))
        kept = []
        for text, (start, end) in sorted(copies, key=lambda c: (-len(c[0]), c not in exact, c[1], c[0])):
            is_anothers = (text, (start, end)) not in exact and content[start:end] in numbers
            if not is_anothers and 1 not in taken[start:end]:
                taken[start:end] = b"\1" * (end - start)
                kept.append((start, end, text))
        spans.append([Span(next(turns[text]), start, end) for start, end, text in sorted(kept)])
    return spans
