"""Short texts of unequal length in one pass, for a model of transformers that has shown that it ignores padding.

A pass reads all of a network's weights, which takes about as long as some tens of tokens do.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from naze.models import witness
from naze.models.torch.scores import read
from naze.nets.batches import called
from naze.nets.encoding import Encoder, Row, special_id
from naze.nets.trace import Weighing
from naze.runtime.arrays import Array
from naze.runtime.errors import ModelError, blaming

PASS_TOKENS = 40
"""The most padding in one batch."""
LONGEST = 128
"""Longer texts gain little, and some networks compute otherwise from some length on."""
TRIED_TOKENS, TRIED_PADDING = 12, 5
TRIAL_PASSES = 2


def by_length(lengths: Sequence[int], padding: int = 0) -> list[Array]:
    """The positions of texts of like length, in rising order. Each group needs at most so much ``padding``."""
    groups: list[list[int]] = []
    for length, alike in groupby(np.argsort(lengths, kind="stable").tolist(), lengths.__getitem__):
        if groups and length <= LONGEST and sum(length - lengths[i] for i in groups[-1]) <= padding:
            groups[-1] += alike
        else:
            groups.append(list(alike))
    return [np.sort(group) for group in groups]


class Padding:
    """Masked tokens on the right of a text. Whether a network ignores them is tried once, when that would pay."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._token_bytes: int | None = None  # what a pass takes for a token; 0 if the trial has failed

    @cached_property
    def _token(self) -> int | None:
        """One that was added to the tokenizer may be beyond the network's table, which is fatal on a GPU."""
        network = self._encoder.network
        token = special_id(network.tokenizer, "pad")
        known = getattr(getattr(network.module, "config", None), "vocab_size", None) or network.tokenizer.vocab_size
        return token if token is not None and token < known else None

    @property
    def _is_stock(self) -> bool:
        """A user's own pooling can pass any trial and still see the padding, as ``(x * mask).amax(1)`` seldom does."""
        network = self._encoder.network
        return type(network.module).__module__.startswith("transformers.") and network.output is None

    def filler(self, name: str) -> int:
        """For one entry of a `Row`."""
        return self._token or 0 if name == "input_ids" else 0

    def padded(self, row: Row, length: int) -> Row:
        return {name: ids + [self.filler(name)] * (length - len(ids)) for name, ids in row.items()}

    def row_bytes(self, length: int) -> int:
        assert self._token_bytes
        return self._token_bytes * length

    def saves(self, passes: int, row: Row) -> bool:
        """Whether to pad, if that would save so many ``passes``. ``row`` is a text to try it on."""
        if self._token_bytes is None and passes > TRIAL_PASSES and self._is_stock:
            network = self._encoder.network
            question = "padding", network.module, id(network.tokenizer), tuple(row)
            self._token_bytes = witness.once(question, partial(self._tried, row))
        return bool(self._token_bytes)

    def groups(self, rows: list[Row]) -> list[Array]:
        """The positions of the texts of each batch, in the order of their first. Without padding, each goes alone."""
        lengths = [len(row["input_ids"]) for row in rows]
        short = [group for group in by_length(lengths, PASS_TOKENS) if lengths[group[0]] <= LONGEST]
        if not self.saves(sum(len(group) - 1 for group in short), rows[0]):
            short = []
        alone = np.setdiff1d(np.arange(len(rows)), [i for group in short for i in group])
        return sorted([*short, *alone[:, None]], key=lambda group: group[0])

    def _tried(self, row: Row) -> int:
        """The mask must undo all that the padding does without it, which is nothing if the output is stuck."""
        if self._token is None or "attention_mask" not in self._encoder.argument_names(row).values():
            return 0
        row = {name: ids[:-1][:TRIED_TOKENS] + ids[-1:] for name, ids in row.items()}
        length = len(row["input_ids"]) + TRIED_PADDING
        padded = self.padded(row, length)
        try:
            alone, _ = self._scores([row])
            both, row_bytes = self._scores([padded, padded | {"attention_mask": [1] * length}])
        except ModelError:  # as of a decoder that takes one text at a time
            return 0
        if alone.ndim > 2 or both.shape != (2, *alone.shape[1:]):
            return 0
        masked, unmasked = (float((each - alone).abs().max()) for each in both)
        return row_bytes // length + 1 if masked < min(1e-3 * unmasked, 1e-4 * float(alone.abs().max())) else 0

    def _scores(self, rows: list[Row]) -> tuple[Tensor, int]:
        """Before a final softmax, which would hide a change; and the bytes that a row takes."""
        network, arguments = self._encoder.network, self._encoder.arguments(rows)
        ids = next(iter(arguments.values()))
        with torch.no_grad(), blaming(network.module), Weighing(network.module, ids) as weighing:
            reading = called(partial(read, network, network.module), arguments)
        logits = reading.squashing.logits if reading.squashing else None
        scores = reading.returned if logits is None else logits
        return scores if scores.ndim else scores[None], weighing.row_bytes
