"""A network as a black box for texts with some words removed.

Texts go in batches of equal length. With no padding, a model needs no mask and no position shifts.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.network import Network
from naze.models.torch.scores import Reading
from naze.models.torch.state import placement, to_numpy
from naze.nets.batches import Batch, Call, called
from naze.nets.documents import argument_names, tokenize
from naze.nets.runner import Runner
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ModelFailedError, UnsupportedModelError

BATCH_TOKENS = 2048


class EncodedText(Batch):
    """``x`` is (texts, the module's arguments, tokens)."""

    def __init__(self, network: Network, text: str, first: int) -> None:
        self.network, self.first = network, first
        self.device = placement(network.module)["device"]
        self.names = argument_names(network, tokenize(network, [text]))
        self.x = torch.tensor(self.encode([text]), device=self.device)

    def encode(self, texts: list[str]) -> list[list[list[int]]]:
        tokens = tokenize(self.network, texts)
        encoded = [[tokens[name][i] for name in self.names.values()] for i in range(len(texts))]
        return [each if each[0] else self._empty() for each in encoded]

    def _empty(self) -> list[list[int]]:
        """No network reads nothing, so the token that stands between documents stands for a text with no words."""
        tokenizer = self.network.tokenizer
        candidates = (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id, tokenizer.unk_token_id)
        token = next((each for each in candidates if each is not None), None)
        if token is None:
            raise UnsupportedModelError("The tokenizer has no token for an empty text. Pass fill=, such as '...'.")
        return [[{"input_ids": token, "attention_mask": 1}.get(name, 0)] for name in self.names.values()]

    def run(self, call: Call, x: Tensor, rows: Tensor) -> Reading:
        return called(call, {key: x[:, i].contiguous() for i, key in enumerate(self.names)})


class Reader:
    """The output explained, for variants of the one text of a runner that has made its prediction."""

    def __init__(self, runner: Runner, text: EncodedText) -> None:
        self.runner, self.text = runner, text
        self.length = text.x.shape[2]
        self.batch_size = runner.batch_size or BATCH_TOKENS // self.length
        self.needs_same_length = _reads_inner_tokens(runner, self.length)

    def __call__(self, texts: list[str]) -> Array:
        encoded = self.text.encode(texts)
        by_length = defaultdict(list)
        for i, each in enumerate(encoded):
            by_length[len(each[0])].append(i)
        if self.needs_same_length and set(by_length) != {self.length}:
            raise UnsupportedModelError(
                "The target reads the output at a token's position, which moves when words are removed. Use a "
                "gradient method such as naze.integrated_gradients, which keeps every token in its place."
            )
        found = np.empty(len(texts))
        for members in by_length.values():
            x = torch.tensor([encoded[i] for i in members], device=self.text.device)
            found[members] = np.concatenate([self._outputs(x[part]) for part in batches(len(x), self.batch_size)])
        return found

    def _outputs(self, x: Tensor) -> Array:
        try:
            with torch.no_grad():
                return to_numpy(self.runner.output(x, self.runner.rows[0].expand(len(x))))
        except ModelFailedError:
            if len(x) == 1:
                raise
        self.batch_size = 1  # a decoder with no padding token in its configuration takes one text at a time
        return np.concatenate([self._outputs(one[None]) for one in x])


def _reads_inner_tokens(runner: Runner, length: int) -> bool:
    """Whether the target picks from an output for each token, other than at the ends or from all of them."""
    shape: Any = runner.output_shape
    if len(shape) < 2 or length not in shape:
        return False
    scores = torch.randn(1, *shape, generator=torch.Generator().manual_seed(0)).to(runner.x.device).requires_grad_()
    picked = runner.target.each(scores, np.zeros(1, int))
    if not picked.requires_grad:
        return True
    (gradient,) = torch.autograd.grad(picked.sum(), scores)
    read = gradient[0].movedim(shape.index(length), 0).flatten(1).any(1)
    return bool(read[1:-1].any() and not read.all())
