"""A text as a transformer's tokens, and the tokens' values as the text's words."""

import inspect
import unicodedata
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.data.words import word_shares, word_spans
from naze.models.torch.network import Network
from naze.models.torch.state import placement
from naze.nets.batches import Arguments
from naze.nets.tokens import TokenBatch
from naze.results.explained import Explained
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError, blaming


def tokenize(network: Network, texts: list[str], **options: Any) -> Any:
    """Lists of tokens, never padded. A text that is too long is refused, never cut."""
    tokenizer = network.tokenizer
    with blaming(tokenizer):
        tokens = tokenizer(texts, padding=False, truncation=False, verbose=False, **options)
    positions = getattr(getattr(network.module, "config", None), "max_position_embeddings", None) or 0
    limit = min(tokenizer.model_max_length, positions if positions > 0 else np.inf)
    length = max(map(len, tokens["input_ids"]))
    if length > limit:
        raise DataError(
            f"The text {max(texts, key=len)[:30]!r}… has {length:,} tokens, and the model takes {limit:,}. "
            "Split it into parts, or cut it as your application does."
        )
    return tokens


def argument_names(network: Network, tokens: Any) -> dict[Any, str]:
    """For each argument that the module takes, the entry of ``tokens`` that goes there."""
    parameters = inspect.signature(network.module.forward).parameters
    given = [name for name in network.tokenizer.model_input_names if name in tokens]
    if "input_ids" in parameters:
        return {name: name for name in given if name in parameters}
    positional = [each.name for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
    if not positional and any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return {name: name for name in given}
    wants_mask = len(positional) > 1 and "mask" in positional[1] and "pad" not in positional[1]
    required = wants_mask and parameters[positional[1]].default is inspect.Parameter.empty
    return {0: "input_ids", 1: "attention_mask"} if required else {0: "input_ids"}


def arguments(network: Network, tokens: Any) -> Arguments:
    device = placement(network.module)["device"]
    return {key: torch.tensor(tokens[name], device=device) for key, name in argument_names(network, tokens).items()}


class Document(TokenBatch):
    """By default every word piece gives way to the mask token, which the model has learnt to read as unknown."""

    def __init__(self, network: Network, text: str, first: int) -> None:
        self.text = text
        self.words = word_spans(text)
        self.tokenizer = network.tokenizer
        offsets = {"return_offsets_mapping": True} if self.tokenizer.is_fast else {}
        tokens = tokenize(network, [text], return_special_tokens_mask=True, **offsets)
        super().__init__(network.module, arguments(network, tokens), first)
        self.own = ~np.array(tokens["special_tokens_mask"][0], bool)
        if offsets:
            spans = np.array(tokens["offset_mapping"][0])[self.own]
        else:
            own_ids = np.array(tokens["input_ids"][0])[self.own].tolist()
            spans = _located(text, self.tokenizer.convert_ids_to_tokens(own_ids))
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

    def describe(self, i: int, values: Array, errors: Array | None, by_area: bool) -> Explained:
        values, errors = self.by_token(values, errors)
        return Explained(
            values=self.shares @ values[self.own],
            std_error=0.0 if errors is None else np.sqrt(self.shares**2 @ errors[self.own] ** 2),
            data=self.text,
            notes={"spans": self.words},
        )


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
