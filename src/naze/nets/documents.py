"""A text as a transformer's embeddings, and the tokens' values as the text's words."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.data.words import Text, part_numbers, word_shares, word_spans, words_read
from naze.models.text_tasks import has_encoder
from naze.models.torch.scores import Reading
from naze.nets.batches import Call
from naze.nets.encoding import Encoder, Ending, Tokens, special_id
from naze.nets.padding import Padding
from naze.nets.tokens import TokenBatch
from naze.results.explained import Explained
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, UnsupportedModelError


class Document(TokenBatch):
    """By default every word piece gives way to the mask token, which the model has learnt to read as unknown.

    The first text of a pair gives way to another token, since a reranker takes two rows of masks for a perfect match.

    Attributes:
        pinned: The positions of the tokens at which the target is read.
        no_map: Why the network's layers hold no one map of these tokens, if they do not.
    """

    def __init__(self, encoder: Encoder, text: Text, first: int, tokens: Tokens | None = None) -> None:
        self.encoder, self.text = encoder, text
        self.words = word_spans(text)
        self.tokens = tokens or encoder.tokens(text)
        self.names = encoder.argument_names(self.tokens.row)
        self.pinned = np.zeros(0, int)
        self.no_map = "its decoder has tokens of its own" if has_encoder(encoder.network.module) else None
        super().__init__(encoder.network.module, encoder.arguments([self.tokens.row]), first)
        self.own = self.tokens.own
        self.shares = word_shares(self.words, self.tokens.spans[self.own])
        self.default_baseline = self._blank()

    def _blank(self) -> str:
        blank = next((name for name in ("mask", "pad") if self._id(name) is not None), "zeros")
        others = [name for name in ("pad", "unk") if self._id(name) not in (None, self._id(blank))]
        return blank if isinstance(self.text, str) or blank == "zeros" or not others else f"{others[0]}/{blank}"

    def _id(self, name: str) -> int | None:
        return special_id(self.encoder.network.tokenizer, name) if name in ("mask", "pad", "unk") else None

    @property
    def grid(self) -> tuple[int, ...]:
        if self.no_map:
            raise UnsupportedModelError(
                f"The network's layers and attention give no one map of the text, since {self.no_map}. "
                "Use a gradient method, or naze.shap."
            )
        return super().grid

    def positions(self, x: Tensor) -> Tensor:
        """(m, tokens): where each token is in the text's own sequence."""
        return torch.arange(x.shape[1], device=x.device).expand(len(x), -1)

    def run(self, call: Call, x: Tensor, rows: Tensor, ending: Ending | None = None) -> Reading:
        if ending is None:
            return super().run(call, x, rows)
        parts = ending.on({key: part[rows] for key, part in self.parts.items()}, self.names)
        tail = self.embedding(self.ids.new_tensor([ending.tail["input_ids"]])).expand(len(x), -1, -1)
        return self.swapped(call, torch.cat([x[:, : ending.kept(x.shape[1])], tail], 1), parts)

    def baselines(self, baseline: Any) -> Tensor:
        """The special tokens stay, so that all of the change is owed to words."""
        own = torch.as_tensor(self.own, device=self.x.device)[:, None]
        return torch.where(own, super().baselines(baseline), self.x[:, None])

    def _named_baseline(self, name: str) -> Tensor:
        tokens = [self._id(each) for each in name.split("/", 0 if isinstance(self.text, str) else 1)]
        if None in tokens:
            raise ArgumentError(
                "For text, baseline is 'zeros' or a token that the tokenizer has: 'mask', 'pad' or 'unk'; "
                f"for pairs, also one for each text, as in 'pad/mask'; got {name!r}."
            )
        parts = part_numbers(self.text, self.tokens.spans).clip(max=len(tokens) - 1)
        return self._references(torch.as_tensor(np.array(tokens)[parts][None]))

    def describe(self, i: int, values: Array, errors: Array | None, by_area: bool) -> Explained:
        values, errors = self.by_token(values, errors)
        read = words_read(self.words, self.tokens.spans) if self.tokens.is_cut else np.ones(len(self.words), bool)
        return Explained(
            values=self.shares @ values[self.own],
            std_error=0.0 if errors is None else np.sqrt(self.shares**2 @ errors[self.own] ** 2),
            data=self.text,
            notes={"spans": self.words, "read": read},
        )


class Documents(TokenBatch):
    """Several, padded, for the methods that take one gradient of each."""

    def __init__(self, texts: list[Document], padding: Padding) -> None:
        self._texts, self.default_baseline = texts, texts[0].default_baseline
        encoder, length = texts[0].encoder, max(each.ids.shape[1] for each in texts)
        rows = [padding.padded(each.tokens.row, length) for each in texts]
        super().__init__(encoder.network.module, encoder.arguments(rows), texts[0].first)
        self.row_bytes = padding.row_bytes(length)

    @property
    def members(self) -> Array:
        return np.array([each.first for each in self._texts])

    def describe(self, i: int, values: Array, errors: Array | None, by_area: bool) -> Explained:
        assert errors is None
        return self._texts[i].describe(0, values[: self._texts[i].ids.shape[1]], None, by_area)
