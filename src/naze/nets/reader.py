"""A network as a black box for texts with some words removed.

Texts go in batches of equal length, or of like length if the network ignores padding.
"""

from bisect import bisect_left
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.data.words import Text
from naze.models.torch.scores import Reading
from naze.models.torch.state import placement, to_numpy
from naze.nets.batches import Batch, Call, called
from naze.nets.encoding import Encoder, Ending, Row, Tokens, special_id
from naze.nets.padding import PASS_TOKENS, Padding, by_length
from naze.nets.runner import Runner
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ModelFailedError, UnsupportedModelError, in_short, name_of

BATCH_TOKENS = 2048
PROBED_TOKENS = 8


class EncodedText(Batch):
    """``x`` is (texts, the module's arguments and then `positions`, tokens).

    Attributes:
        pinned: The positions of the tokens at which the target is read, and which must therefore keep a place.
    """

    def __init__(
        self, encoder: Encoder, text: Text, first: int, tokens: Tokens | None = None, padding: Padding | None = None
    ) -> None:
        self.encoder, self.first, self.padding = encoder, first, padding or Padding(encoder)
        self.tokens = tokens or encoder.tokens(text)
        self.names = encoder.argument_names(self.tokens.row)
        self.pinned = np.zeros(0, int)
        self.x = torch.as_tensor(
            self.stacked(self.tokens.row)[None], device=placement(encoder.network.module)["device"]
        )

    def stacked(self, row: Row) -> Array:
        return np.array([*(row[name] for name in self.names.values()), range(len(row["input_ids"]))], np.int64)

    def padded(self, stacks: list[Array]) -> Tensor:
        """Some `stacked` rows, as an ``x``."""
        x = np.zeros((len(stacks), len(self.names) + 1, max(each.shape[1] for each in stacks)), np.int64)
        x[:, :-1] = [[self.padding.filler(name)] for name in self.names.values()]
        for place, each in zip(x, stacks, strict=True):
            place[:, : each.shape[1]] = each
        return torch.as_tensor(x, device=self.x.device)

    def positions(self, x: Tensor) -> Tensor:
        """(m, tokens): where each token is in the text's own sequence, if any is pinned."""
        return x[:, -1]

    def run(self, call: Call, x: Tensor, rows: Tensor, ending: Ending | None = None) -> Reading:
        arguments = {key: x[:, i].contiguous() for i, key in enumerate(self.names)}
        return called(call, arguments if ending is None else ending.on(arguments, self.names))


class EncodedTexts(Batch):
    """Several, padded, for their own outputs."""

    def __init__(self, texts: list[EncodedText], padding: Padding) -> None:
        self._texts, self.first = texts, texts[0].first
        self.x = texts[0].padded([to_numpy(each.x[0]) for each in texts])
        self.row_bytes = padding.row_bytes(self.x.shape[2])

    @property
    def members(self) -> Array:
        return np.array([each.first for each in self._texts])

    def run(self, call: Call, x: Tensor, rows: Tensor) -> Reading:
        return self._texts[0].run(call, x, rows)


class Reader:
    """The output explained, for variants of the one text of a runner that has made its prediction."""

    def __init__(self, runner: Runner, text: EncodedText) -> None:
        self.runner, self.text = runner, text
        self.length = text.x.shape[2]
        self.batch_size = runner.batch_size or BATCH_TOKENS // self.length
        shape = runner.output_shape
        self._axis = 1 + shape.index(self.length) if len(shape) > 1 and self.length in shape else 0  # of tokens
        self._follows = False
        if self._axis and len(read := self._read_by_function()):
            text.pinned, self._follows = read, True

    def of_texts(self, texts: list[Text]) -> Array:
        return self._outputs(list(map(self.text.stacked, self.text.encoder.rows(texts))))

    def of_tokens(self, absent: Array, starts: Array, fill: str | None) -> Array:
        """For (variants, tokens) that are ``absent``. ``starts`` tells which tokens begin a word, for a ``fill``."""
        text, tokenizer = self.text, self.text.encoder.network.tokenizer
        whole, at = text.stacked(text.tokens.row), list(text.names.values()).index("input_ids")
        is_pinned = np.isin(np.arange(self.length), text.pinned)
        stand_in = special_id(tokenizer, "mask", "unk", "pad")
        if stand_in is None and is_pinned.any():
            raise UnsupportedModelError("The tokenizer has no token to hide a word with. Use a gradient method.")
        filling = [] if fill is None else tokenizer(f" {fill}", add_special_tokens=False)["input_ids"]
        variants = []
        for gone in absent:
            index = np.arange(self.length).repeat(np.where(gone & ~is_pinned, starts * len(filling), 1))
            variant = whole[:, index]
            variant[at, (gone & is_pinned)[index]] = stand_in or 0
            is_filled = (gone & ~is_pinned)[index]
            variant[at, is_filled] = np.resize(filling, is_filled.sum())
            variants.append(variant if len(index) else text.stacked(text.encoder.empty(list(text.tokens.row))))
        return self._outputs(variants)

    def _outputs(self, variants: list[Array]) -> Array:
        lengths = [each.shape[1] for each in variants]
        equal, alike = by_length(lengths), by_length(lengths, PASS_TOKENS)
        may_pad = not self.runner.is_aimed and self.batch_size > 1
        pads = may_pad and self.text.padding.saves(len(equal) - len(alike), self.text.tokens.row)
        found = np.empty(len(variants))
        for members in alike if pads else equal:
            x = self.text.padded([variants[i] for i in members])
            found[members] = np.concatenate([self._of_batch(x[part]) for part in batches(len(x), self.batch_size)])
        return found

    def _of_batch(self, x: Tensor) -> Array:
        try:
            with torch.no_grad():
                scores = self.runner.scores(x, self.runner.rows[0].expand(len(x)))
                return to_numpy(self._picked(self._in_own_places(scores, x) if self._follows else scores))
        except ModelFailedError as error:
            if len(x) == 1:
                raise ModelFailedError(
                    f"{name_of(self.runner.module)} failed with {in_short(error.__cause__ or error)}, on a text from "
                    "which naze had removed words. If it needs some length, pass fill= to replace them instead."
                ) from error.__cause__
        self.batch_size = 1  # a network may take one text at a time
        return np.concatenate([self._of_batch(one[None]) for one in x])

    def _picked(self, scores: Tensor) -> Any:
        return self.runner.target.each(scores, np.zeros(len(scores), int))

    # A target function that reads the output at some tokens' positions

    def _in_own_places(self, scores: Tensor, x: Tensor) -> Tensor:
        """The outputs of the tokens that are left, back at the positions that they have in the whole text."""
        positions = self.text.positions(x).contiguous()
        wanted = torch.arange(self.length, device=x.device).repeat(len(x), 1)
        index = torch.searchsorted(positions, wanted).clamp(max=positions.shape[1] - 1)
        moved = scores.movedim(self._axis, 1)[torch.arange(len(x), device=x.device)[:, None], index]
        return moved.movedim(1, self._axis)

    def _read_by_function(self) -> Array:
        """The positions from the first inner one that it reads to the last; none if it reads only the ends, or all."""
        n = self.length
        scores = torch.rand(1, *self.runner.output_shape, generator=torch.Generator().manual_seed(0))
        scores = scores.to(self.text.x.device)
        expected = self._picked(scores)

        def reads(start: int, stop: int) -> bool:
            spoilt = scores.clone()
            spoilt.narrow(self._axis, start, stop - start).fill_(torch.nan)
            return not torch.equal(self._picked(spoilt), expected)

        if (
            n < 3
            or not reads(1, n - 1)
            or all(reads(j, j + 1) for j in np.linspace(0, n - 1, PROBED_TOKENS, dtype=int))
        ):
            return np.zeros(0, int)
        first = bisect_left(range(n - 1), True, 1, key=lambda j: reads(1, j + 1))
        stop = bisect_left(range(n - 1), True, first, key=lambda j: not reads(j, n - 1))
        return np.arange(first, stop)
