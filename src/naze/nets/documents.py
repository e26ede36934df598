"""A text as a transformer's tokens, and the tokens' values as the text's words."""

import inspect
import unicodedata
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.data.words import word_shares, word_spans
from naze.models.torch.adapter import placement
from naze.models.torch.network import Network
from naze.nets.batches import Tokens
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError, blaming


def encode(network: Network, texts: list[str], **options: Any) -> tuple[dict[Any, Tensor], Any]:
    """The module's arguments, and all that the tokenizer gave. A text that is too long is refused, never cut."""
    module, tokenizer = network.module, network.tokenizer
    with blaming(tokenizer):
        given = tokenizer(
            texts, return_tensors="pt", padding=len(texts) > 1, truncation=False, verbose=False, **options
        )
    positions = getattr(getattr(module, "config", None), "max_position_embeddings", None) or np.inf
    limit, length = min(tokenizer.model_max_length, positions), given["input_ids"].shape[1]
    if length > limit:
        raise DataError(
            f"The text {max(texts, key=len)[:30]!r}… has {length:,} tokens, and the model takes {limit:,}. "
            "Split it into parts, or cut it as your application does."
        )
    accepted, device = inspect.signature(module.forward).parameters, placement(module)["device"]
    if "input_ids" not in accepted:
        return {0: given["input_ids"].to(device)}, given
    return {name: value.to(device) for name, value in given.items() if name in accepted}, given


class Document(Tokens):
    """By default every word piece gives way to the mask token, which the model has learnt to read as unknown."""

    def __init__(self, network: Network, text: str, first: int) -> None:
        self.text, self.words, self.tokenizer = text, word_spans(text), network.tokenizer
        fast = {"return_offsets_mapping": True} if self.tokenizer.is_fast else {}
        parts, given = encode(network, [text], return_special_tokens_mask=True, **fast)
        super().__init__(network.module, parts, first)
        self.own = ~given["special_tokens_mask"][0].numpy().astype(bool)
        if fast:
            spans = given["offset_mapping"][0].numpy()[self.own]
        else:
            spans = _located(
                text, self.tokenizer.convert_ids_to_tokens(given["input_ids"][0].numpy()[self.own].tolist())
            )
        self.shares = word_shares(self.words, spans)
        self.default_baseline = next((name for name in ("mask", "pad") if self._id(name) is not None), "zeros")

    def _id(self, name: str) -> int | None:
        return getattr(self.tokenizer, f"{name}_token_id", None) if name in ("mask", "pad", "unk") else None

    def baselines(self, baseline: Any) -> Tensor:
        """The special tokens stay, so that all of the change is owed to words."""
        own = torch.as_tensor(self.own, device=self.x.device)[:, None]
        return torch.where(own, super().baselines(baseline), self.x[:, None])

    def _named_baseline(self, name: str) -> Tensor:
        if (token := self._id(name)) is None:
            raise ArgumentError(
                "For text, baseline is 'zeros' or a token that the tokenizer has: 'mask', 'pad' or 'unk'; "
                f"got {name!r}."
            )
        return self._references(torch.full_like(self.ids, token))

    def describe(self, i: int, values: Array, errors: Array | None, additive: bool) -> dict[str, Any]:
        values, errors = self.by_token(values, errors)
        errors = None if errors is None else np.sqrt(self.shares**2 @ errors[self.own] ** 2)
        return {"values": self.shares @ values[self.own], "std_error": errors, "data": self.text, "spans": self.words}


def _located(text: str, tokens: list[str]) -> Array:
    """Spans for a tokenizer that gives none, as those built on MeCab do. An unknown token takes the gap that it
    left.
    """
    forms = [unicodedata.normalize("NFKD", character).casefold() for character in text]
    folded, origin = "".join(forms), np.r_[np.repeat(np.arange(len(text)), list(map(len, forms))), len(text)]
    spans, end, lost = np.zeros((len(tokens), 2), int), 0, 0
    for i, token in enumerate(tokens):
        piece = unicodedata.normalize("NFKD", token.removeprefix("##").lstrip("▁Ġ").removesuffix("@@")).casefold()
        start = folded.find(piece, end, end + len(piece) + 20 * (lost + 1)) if piece else -1
        if start < 0:
            spans[i], lost = (origin[end], len(text)), lost + 1
        else:
            spans[i - lost : i, 1], end, lost = origin[start], start + len(piece), 0
            spans[i] = origin[start], origin[end - 1] + 1
    return spans
