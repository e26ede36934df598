"""How a text, or a pair of texts, becomes the tokens that a network reads."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter
from typing import Any

import numpy as np
import torch

from naze.data.words import Text, joined, parts_of
from naze.models.torch.network import Network
from naze.models.torch.state import placement
from naze.nets.batches import Arguments
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError, UnsupportedModelError, blaming
from naze.runtime.signatures import parameters_of

type Row = dict[str, list[int]]
"""One sequence: its ``input_ids``, and whatever else the tokenizer gives for each token."""


@dataclass(frozen=True)
class Tokens:
    """One sequence that the network reads.

    Attributes:
        spans: (tokens, 2), in the text; -1 for a token that is not of it.
        words: The tokenizer's own number for the word of each token.
        is_cut: Whether some of the text is left out.
    """

    row: Row
    spans: Array
    words: Array
    is_cut: bool

    @property
    def own(self) -> Array:
        return np.asarray(self.spans[:, 0] >= 0)

    def within(self, start: int, end: int) -> Array:
        """The positions of the tokens that cover some of these characters."""
        return np.flatnonzero((self.spans[:, 0] < end) & (self.spans[:, 1] > start))

    def holds(self, start: int, end: int) -> bool:
        """Whether it has these characters from the first to the last."""
        return bool(len(self.within(start, start + 1)) and len(self.within(end - 1, end)))


@dataclass(frozen=True)
class Encoder:
    """Tokens are not padded here, and are cut only if the network's ``tokenizer_options`` say so.

    The rest is what a task puts around the text: a ``prefix``, a ``second`` text, and ids that are ``appended``.
    """

    network: Network
    prefix: str = ""
    second: str | None = None
    appended: tuple[int, ...] = ()

    def _parts(self, text: Text) -> list[str]:
        first, *rest = parts_of(text)
        return [self.prefix + first, *(rest if self.second is None else [self.second])]

    def _tokenized(self, texts: list[Text], **more: Any) -> Any:
        tokenizer = self.network.tokenizer
        columns = map(list, zip(*map(self._parts, texts), strict=True))
        options = {**(self.network.tokenizer_options or {}), "padding": False, "verbose": False, **more}
        with blaming(tokenizer):
            return tokenizer(*columns, **options)

    def _row(self, tokenized: Any, i: int, text: Text) -> Row:
        names = [name for name in self.network.tokenizer.model_input_names if name in tokenized]
        row = {name: tokenized[name][i] for name in names}
        if not row["input_ids"]:
            row = self.empty(names)
        if self.appended:
            row = {name: ids + filled(name, self.appended) for name, ids in row.items()}
        if (length := len(row["input_ids"])) > self._positions - 2 and length > self._limit:
            raise DataError(
                f"The text {joined(text)[:30]!r}… has {length:,} tokens, and the model takes {self._limit:,}. Split it "
                "into parts, or cut it as your application does: with truncation=True in the pipeline, with "
                "naze.Network(model, tokenizer_options={'truncation': True}), or with --truncate."
            )
        return row

    def empty(self, names: list[str]) -> Row:
        """No network reads nothing, so the token that stands between documents stands for a text with no words."""
        token = special_id(self.network.tokenizer, "bos", "eos", "pad", "unk")
        if token is None:
            raise UnsupportedModelError("The tokenizer has no token for an empty text. Pass fill=, such as '...'.")
        return {name: filled(name, (token,)) for name in names}

    @cached_property
    def _positions(self) -> float:
        positions = getattr(getattr(self.network.module, "config", None), "max_position_embeddings", None) or 0
        return positions if positions > 0 else np.inf

    @cached_property
    def _limit(self) -> float:
        """Only a table of positions runs out. RoBERTa's starts after its padding entry."""
        tables = [part for part in self.network.module.modules() if isinstance(part, torch.nn.Embedding)]
        for table in tables:
            if 0 <= table.num_embeddings - self._positions <= 2:
                return min(self._positions, table.num_embeddings - 2 * (table.padding_idx == 1))
        return np.inf

    def fits(self, text: Text) -> bool:
        return bool(len(self._tokenized([text])["input_ids"][0]) <= self._limit)

    def rows(self, texts: list[Text]) -> list[Row]:
        tokenized = self._tokenized(texts)
        return [self._row(tokenized, i, text) for i, text in enumerate(texts)]

    def tokens(self, text: Text) -> Tokens:
        return self.windows(text)[0]

    def windows(self, text: Text) -> list[Tokens]:
        """One sequence; or several, where the options ask for the overflowing tokens too."""
        is_fast, options = self.network.tokenizer.is_fast, self.network.tokenizer_options
        more = {"return_offsets_mapping": True} if is_fast else {"return_overflowing_tokens": False}
        tokenized = self._tokenized([text], return_special_tokens_mask=True, **more)
        whole = self._tokenized([text], truncation=False, max_length=None, stride=0) if options else tokenized
        parts = self._parts(text)
        found = []
        for i, ids in enumerate(tokenized["input_ids"]):
            spans = _offsets(tokenized, i, parts) if is_fast else self._searched(tokenized, parts)
            spans -= len(self.prefix)
            is_foreign = (spans[:, 1] <= 0) if self.prefix else (spans[:, 1] < 0)
            is_foreign |= spans[:, 0] > len(joined(text))
            row = self._row(tokenized, i, text)
            added = (0, len(row["input_ids"]) - len(ids))
            spans = np.pad(np.where(is_foreign[:, None], -1, spans.clip(0)), (added, (0, 0)), constant_values=-1)
            words = np.array(tokenized.word_ids(i) if is_fast else range(len(ids)), float)
            found.append(Tokens(row, spans, np.pad(words, added), len(ids) < len(whole["input_ids"][0])))
        return found

    def _searched(self, tokenized: Any, parts: list[str]) -> Array:
        """The spans for a tokenizer that gives none. Special tokens part the two texts of a pair, if any do."""
        pieces = self.network.tokenizer.convert_ids_to_tokens(tokenized["input_ids"][0])
        own = np.flatnonzero(np.array(tokenized["special_tokens_mask"][0]) == 0)
        runs = np.split(own, np.flatnonzero(np.diff(own) > 1) + 1)
        if len(runs) != len(parts):
            runs, parts = [own], ["\n".join(parts)]
        spans = np.full((len(pieces), 2), -1)
        for run, part, start in zip(runs, parts, (0, len(parts[0]) + 1), strict=False):
            spans[run] = start + _located(part, [pieces[j] for j in run])
        return spans

    def arguments(self, rows: list[Row]) -> Arguments:
        """Sequences of one length, as the module takes them."""
        device = placement(self.network.module)["device"]
        names = self.argument_names(rows[0])
        return {key: torch.tensor([row[name] for row in rows], device=device) for key, name in names.items()}

    def argument_names(self, row: Row) -> dict[Any, str]:
        """For each argument that the module takes, the entry of ``row`` that goes there."""
        parameters = parameters_of(self.network.module.forward)
        if "input_ids" in parameters:
            return {name: name for name in row if name in parameters}
        positional = [each.name for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
        if not positional and any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            return {name: name for name in row}
        wants_mask = len(positional) > 1 and "mask" in positional[1] and "pad" not in positional[1]
        required = wants_mask and parameters[positional[1]].default is Parameter.empty
        return {0: "input_ids", 1: "attention_mask"} if required else {0: "input_ids"}


@dataclass(frozen=True)
class Ending:
    """Another ``tail`` for sequences, in place of the last tokens, which are ``dropped``."""

    dropped: int
    tail: Row
    longest: int = 1 << 30

    def kept(self, length: int) -> int:
        return min(length - self.dropped, self.longest - len(self.tail["input_ids"]))

    def on(self, arguments: Arguments, names: dict[Any, str]) -> Arguments:
        return {
            key: torch.cat(
                [ids[:, : self.kept(ids.shape[1])], ids.new_tensor(self.tail[names[key]]).expand(len(ids), -1)], 1
            )
            for key, ids in arguments.items()
        }


def filled(name: str, ids: tuple[int, ...]) -> list[int]:
    """One entry of a `Row` for these ids."""
    return list(ids) if name == "input_ids" else [int(name == "attention_mask")] * len(ids)


def special_id(tokenizer: Any, *names: str) -> int | None:
    """Of the first of these tokens that the tokenizer has. T5's mask is its first sentinel."""
    for name in names:
        if (token := getattr(tokenizer, f"{name}_token_id", None)) is not None:
            return int(token)
        if name == "mask" and "<extra_id_0>" in tokenizer.all_special_tokens:
            return int(tokenizer.convert_tokens_to_ids("<extra_id_0>"))
    return None


def _offsets(tokenized: Any, i: int, parts: list[str]) -> Array:
    spans = np.array(tokenized["offset_mapping"][i], int).reshape(-1, 2)
    spans[np.array(tokenized.sequence_ids(i), float) == 1] += len(parts[0]) + 1
    spans[np.array(tokenized["special_tokens_mask"][i], bool)] = -1
    return spans


def _located(text: str, tokens: list[str]) -> Array:
    """Spans for a tokenizer that gives none, as those on MeCab do. An unknown token takes the gap that it left."""
    forms = [unicodedata.normalize("NFKD", character).casefold() for character in text]
    folded = "".join(forms)
    origin = np.r_[np.repeat(np.arange(len(text)), list(map(len, forms))), len(text)]
    spans = np.zeros((len(tokens), 2), int)
    end, lost = 0, 0
    for i, token in enumerate(tokens):
        piece = unicodedata.normalize("NFKD", token.removeprefix("##").lstrip("▁Ġ").removesuffix("@@")).casefold()
        start = folded.find(piece, end, end + len(piece) + 20 * (lost + 1)) if piece else -1
        if start < 0:
            spans[i] = origin[end], len(text)
            lost += 1
            continue
        spans[i - lost : i, 1] = origin[start]
        end, lost = start + len(piece), 0
        spans[i] = origin[start], origin[end - 1] + 1
    return spans
