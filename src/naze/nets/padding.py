"""Short texts of unequal length in one pass, for a network that has shown that padding changes nothing.

A pass reads all of a network's weights, which takes about as long as some tens of tokens do.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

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
    """Masked tokens on the right of a text. Whether a network ignores them is tried once, when that would pay.

    Attributes:
        token_bytes: What a pass takes for each token, once that has been tried.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._is_harmless: bool | None = None
        self.token_bytes = 0

    @cached_property
    def _token(self) -> int | None:
        return special_id(self._encoder.network.tokenizer, "pad")

    def filler(self, name: str) -> int:
        """For one entry of a `Row`."""
        return self._token or 0 if name == "input_ids" else 0

    def padded(self, row: Row, length: int) -> Row:
        return {name: ids + [self.filler(name)] * (length - len(ids)) for name, ids in row.items()}

    def saves(self, passes: int, row: Row) -> bool:
        """Whether to pad, if that would save so many ``passes``. ``row`` is a text to try it on."""
        if self._is_harmless is None and passes > TRIAL_PASSES:
            self._is_harmless = False
            if self._token is not None and "attention_mask" in self._encoder.argument_names(row).values():
                with suppress(ModelError):  # as by a decoder that takes one text at a time
                    self._is_harmless = self._is_ignored(row)
        return bool(self._is_harmless)

    def groups(self, rows: list[Row]) -> list[Array]:
        """The positions of the texts of each batch, in the order of their first. Without padding, each goes alone."""
        lengths = [len(row["input_ids"]) for row in rows]
        short = [group for group in by_length(lengths, PASS_TOKENS) if lengths[group[0]] <= LONGEST]
        if not self.saves(sum(len(group) - 1 for group in short), rows[0]):
            short = []
        alone = np.setdiff1d(np.arange(len(rows)), [i for group in short for i in group])
        return sorted([*short, *alone[:, None]], key=lambda group: group[0])

    def _is_ignored(self, row: Row) -> bool:
        """The mask must undo all that the padding does without it, which is nothing if the output is stuck."""
        row = {name: ids[:-1][:TRIED_TOKENS] + ids[-1:] for name, ids in row.items()}
        padded = self.padded(row, len(row["input_ids"]) + TRIED_PADDING)
        alone = self._scores([row])
        both = self._scores([padded, padded | {"attention_mask": [1] * len(padded["input_ids"])}])
        if alone.ndim > 2 or both.shape != (2, *alone.shape[1:]):
            return False
        masked, unmasked = (float((each - alone).abs().max()) for each in both)
        return masked < min(1e-3 * unmasked, 1e-4 * float(alone.abs().max()))

    def _scores(self, rows: list[Row]) -> Tensor:
        """Before a final softmax, which would hide a change."""
        network, arguments = self._encoder.network, self._encoder.arguments(rows)
        ids = next(iter(arguments.values()))
        with torch.no_grad(), blaming(network.module), Weighing(network.module, ids) as weighing:
            reading = called(partial(read, network, network.module), arguments)
        self.token_bytes = weighing.row_bytes // ids.shape[1] + 1
        logits = reading.squashing.logits if reading.squashing else None
        return torch.atleast_1d(reading.returned if logits is None else logits)
