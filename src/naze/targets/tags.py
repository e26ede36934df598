"""The tag that a token classifier gives to a word or to an entity."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import torch
from torch import Tensor

from naze.data.words import joined
from naze.models.target import NetworkTarget
from naze.models.torch.state import to_numpy
from naze.nets.aims import Aim, Scene
from naze.nets.encoding import Tokens
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError, UnsupportedModelError, blaming
from naze.runtime.language import tr
from naze.runtime.validation import listing
from naze.targets.texts import Passed, TextAim, at_positions, check_types, places_of, quoted, start_in


@dataclass(frozen=True)
class Word(NetworkTarget):
    """The tag of a word, or of the words of an entity, for a token classifier.

    The raw score is the tag's logit and the probability is the tag's, both averaged over the words. A word is read at
    its first token, or as the pipeline's ``aggregation_strategy`` says.

    Args:
        word: As the text spells it, or one of the entities that a Hugging Face pipeline returned. By default it is
            the first entity that the model finds.
        tag: Such as ``"B-PER"``; ``"PER"`` for the likelier of its forms; or a tuple with one for each word. By
            default it is the predicted one.
        start: The character at which the word begins. By default it is its first place.

    Examples:
        >>> naze.targets.Word("Washington", tag="PER").tag
        'PER'
    """

    word: Any = None
    tag: str | tuple[str, ...] | None = None
    start: int | None = None
    _end: int | None = field(default=None, init=False, repr=False)  # of an entity, as its tokens spell it

    unit = "logit"
    has_probability = True

    def __post_init__(self) -> None:
        if isinstance(entity := self.word, Mapping) and "word" in entity and {"entity", "entity_group"} & set(entity):
            tag = self.tag or _tag_of(entity)
            vars(self).update(word=entity["word"], tag=tag, start=start_in(entity, self.start), _end=entity.get("end"))
        check_types(self, word=str, tag=str | tuple, start=int | np.integer)
        if self.start is not None and self.word is None:
            raise ArgumentError("start says where a word begins. Give the word too.")

    def bind(self, scene: Scene) -> Aim:
        return _Tag(scene, self)


class _Tagged(NamedTuple):
    """In one window: for each word, the positions whose scores are averaged and its tag."""

    tokens: Tokens
    words: list[list[int]]
    tags: list[int]
    chance: float
    is_predicted: bool


class _Tag(TextAim):
    def __init__(self, scene: Scene, asked: Word) -> None:
        super().__init__(scene, "Word", takes_pair=None)
        is_asked = self.network.tokenizer.is_fast and isinstance(self.text, str)  # otherwise it gives no places
        self.pipe: Any = self.pipeline("TokenClassificationPipeline") if is_asked else None
        strategy = None if self.pipe is None else self.pipe._postprocess_params.get("aggregation_strategy")
        self.strategy = getattr(strategy, "value", "none")
        with blaming(self.pipe):
            self.entities = [] if self.pipe is None else self.pipe(self.text)
        windows = self.encoder.windows(self.text)
        start, end = self._place(asked, windows[0])
        found = [self._tagged(tokens, start, end, asked.tag) for tokens in windows if tokens.holds(start, end)]
        word = joined(self.text)[start:end]
        if not found:
            raise ArgumentError(f"The model does not read {word!r}, since the text is cut before it. Split the text.")
        self.found = max(found, key=lambda each: each.chance)
        tags = tuple(self.names[j] for j in self.found.tags)
        self.target = Word(word, tags, start)
        kinds = " + ".join(dict.fromkeys(map(_kind, tags)))
        self.label = tr("{word} as {tag}", word=quoted(word), tag=tags[0] if self._names_one_token() else kinds)
        self.notes["target_span"] = np.array([start, end])
        self.settle(self.found.tokens, self.found.tokens.within(start, end).tolist())

    def _names_one_token(self) -> bool:
        return self.strategy == "none" and len(self.found.tags) == 1

    def _scores(self, output: Any, length: int) -> Tensor:
        scores = self.scores_in(output)
        if scores.ndim != 3 or scores.shape[1] != length:
            raise UnsupportedModelError(
                f"A Word needs scores for each token, and the network returned shape {tuple(scores.shape)}. "
                "Load it with a head that classifies tokens."
            )
        return scores.float()

    def _chances(self, tokens: Tokens) -> Array:
        """(tokens, tags)."""
        chances = to_numpy(self._scores(self.plainly(tokens), len(tokens.spans))[0].softmax(1))
        self.names = list(map(str, self.network.labels or range(chances.shape[1])))
        return chances

    def _place(self, asked: Word, tokens: Tokens) -> tuple[int, int]:
        text = joined(self.text)
        if self._is_entity(asked, text):
            start, end = asked.start, asked._end
        elif asked.word is not None:
            start = places_of(asked.word, text, asked.start)[0]
            return start, start + len(asked.word)
        else:
            named = [each for each in self.entities if asked.tag is None or _kind(_tag_of(each)) == _kind(asked.tag)]
            start, end = (named[0]["start"], named[0]["end"]) if named else self._first_entity(tokens, asked.tag)
        assert start is not None and end is not None
        return int(start) + len(text[start:end]) - len(text[start:end].lstrip()), int(end)

    def _is_entity(self, asked: Word, text: str) -> bool:
        """Whether it is an entity of this text. Its tokens may have lost case and accents, or gained marks."""
        if asked._end is None:
            return False
        own = [(each["word"], each["start"], each["end"]) for each in self.entities]
        is_alike = _letters(asked.word) == _letters(text[asked.start : asked._end]) and asked._end <= len(text)
        return is_alike or (asked.word, asked.start, asked._end) in own

    def _first_entity(self, tokens: Tokens, tag: Any) -> tuple[int, int]:
        """With that tag, if one is given. Failing any, the word that comes nearest to being one."""
        words = _by_word(tokens, np.flatnonzero(tokens.own))
        if not words:
            raise DataError(f"The text {self.text!r} has no token to tag. Leave it out.")
        chances = self._chances(tokens)[[word[0] for word in words]]
        wanted = [j for j, name in enumerate(self.names) if name != "O"] if tag is None else self._fitting(tag)
        predicted = chances.argmax(1)
        is_entity = np.isin(predicted, wanted)
        first = last = int((is_entity if is_entity.any() else chances[:, wanted].sum(1)).argmax())
        inner = f"I-{_kind(self.names[predicted[first]])}"
        while last + 1 < len(words) and self.names[predicted[last + 1]] == inner:
            last += 1
        return tokens.spans[words[first][0], 0], tokens.spans[words[last][-1], 1]

    def _fitting(self, tag: Any) -> list[int]:
        fitting = [j for j, name in enumerate(self.names) if tag in (name, _kind(name))]
        if not fitting:
            raise ArgumentError(f"The tag must be one of {listing(self.names)}; got {tag!r}.")
        return fitting

    def _tagged(self, tokens: Tokens, start: int, end: int, tag: Any) -> _Tagged:
        chances = self._chances(tokens)
        words = self._read_at(tokens, tokens.within(start, end), chances)
        by_word = np.array([chances[word].mean(0) for word in words])
        asked = tag if isinstance(tag, tuple) else (tag,) * len(words)
        if len(asked) != len(words):
            raise ArgumentError(f"The model gives {len(words)} tags here, and the target has {len(asked)}. Give one.")
        options = [range(len(self.names)) if each is None else self._fitting(each) for each in asked]
        tags = [max(among, key=own.__getitem__) for among, own in zip(options, by_word, strict=True)]
        chance = float(by_word[range(len(words)), tags].mean())
        return _Tagged(tokens, words, tags, chance, tags == by_word.argmax(1).tolist())

    def _read_at(self, tokens: Tokens, inside: Array, chances: Array) -> list[list[int]]:
        if self.strategy == "simple":
            return [[j] for j in inside.tolist()]
        if self.strategy == "none":
            return [word[:1] for word in _by_word(tokens, inside)]
        ids, is_other = tokens.row["input_ids"], ~np.isin(range(len(chances)), inside)
        words: list[list[int]] = []
        for each in self.pipe.gather_pre_entities(self.text, ids, chances, tokens.spans.tolist(), is_other, None):
            words += [[]] if not (words and each["is_subword"]) else []
            words[-1].append(each["index"])
        if self.strategy == "max":
            return [[max(word, key=lambda j: chances[j].max())] for word in words]
        return [word[:1] for word in words] if self.strategy == "first" else words

    def _mean(self, scores: Tensor, positions: Tensor) -> Tensor:
        found = self.found
        each = [
            at_positions(scores[..., tag], positions, at).mean(1)
            for at, tag in zip(found.words, found.tags, strict=True)
        ]
        return torch.stack(each).mean(0)

    def score(self, output: Passed) -> Tensor:
        return self._mean(self._scores(output.outputs[0], output.positions.shape[1]), output.positions)

    def probability(self, output: Passed) -> Tensor:
        return self._mean(self._scores(output.outputs[0], output.positions.shape[1]).softmax(2), output.positions)

    def witnessed(self) -> float:
        tokens, pinned = self.found.tokens, self.batch.pinned
        for each in self.entities if self.found.is_predicted else ():
            if self._names_one_token():
                is_same = each["index"] == self.found.words[0][0]
            else:
                is_same = "index" not in each and np.array_equal(tokens.within(each["start"], each["end"]), pinned)
            if is_same:
                return float(each["score"])
        return super().witnessed()


def _by_word(tokens: Tokens, positions: Array) -> list[list[int]]:
    return [list(word) for _, word in groupby(positions.tolist(), lambda j: tokens.words[j])]


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, normalize("NFKD", word.removeprefix("Ġ").casefold())))


def _tag_of(entity: Mapping[str, Any]) -> Any:
    return entity.get("entity_group") or entity["entity"]


def _kind(tag: Any) -> Any:
    """A tag without the letter that tells the beginning of an entity from its inside."""
    return tag[2:] if tag[1:2] == "-" else tag
