"""The probability of one answer under many prompts, and which of a prompt's tokens it rests on.

Logits are made for the answer's positions alone. A causal model reads only what follows the longest start that it has
read before, in pieces, and the backward pass stops at the cached values, or at an encoder's output. So no graph is kept
over the prompt, and the pass costs only as much as the sentence is long.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.state import placement, to_numpy
from naze.nets.language.writer import Writer, shared_start
from naze.nets.rules.relevance import Relevance
from naze.runtime.arrays import Array
from naze.runtime.errors import ModelError, WitnessError, blaming
from naze.runtime.signatures import parameters_of

PIECE = 1024
"""The most tokens of a prompt that a causal model reads at once."""
TRIAL = 64
"""Tokens from each end of a prompt, and of the answer, on which the witness calls the model."""
Layers = list[tuple[Tensor, Tensor]]


class Reader:
    """Serves any causal model, by reading each prompt whole. The backward pass runs to its embeddings."""

    def __init__(self, writer: Writer, answer: list[int]) -> None:
        self.module = writer.module
        self.answer = answer
        inner = getattr(self.module, "get_base_model", lambda: self.module)()  # within PEFT's wrapper
        self._takes = parameters_of(inner.forward)

    def log_probabilities(self, prompt: list[int]) -> Array:
        """Of each token of the answer."""
        with blaming(self.module), torch.no_grad():
            found = to_numpy(_of_tokens(self._logits(prompt), self.answer)).astype(float)
        if not np.isfinite(found).all():
            raise ModelError("The model gives the answer no finite probability. Load it in float32 or bfloat16.")
        return found

    def relevance(self, prompt: list[int], weights: Array) -> Array:
        """Each prompt token's share in the weighted sum of the logits of the answer's tokens."""
        first, last = np.flatnonzero(weights)[[0, -1]].tolist()
        with blaming(self.module):
            logits, leaves = self._traced(prompt, first, last + 1)
            logits = logits.float()
            raised = logits.gather(1, self._ids(self.answer[first : last + 1]).T.to(logits.device))[:, 0]
            score = (raised - logits.mean(1)) @ logits.new_tensor(weights[first : last + 1])
            gradients = torch.autograd.grad(score, leaves, materialize_grads=True)
        shares = np.zeros(len(prompt))
        for leaf, gradient in zip(leaves, gradients, strict=True):
            by_token = (leaf.detach().float() * gradient).sum(-1).flatten(0, -2).sum(0)[: len(prompt)]
            shares[: len(by_token)] += to_numpy(by_token)
        return shares

    def witness(self, prompt: list[int], ours: Array) -> None:
        """Compare with the model's own plain call, which makes logits for every position and so must be short."""
        if len(prompt) > 2 * TRIAL:
            prompt = prompt[:TRIAL] + prompt[-TRIAL:]
            ours = self.log_probabilities(prompt)
        with blaming(self.module), torch.no_grad():
            logits = self._own_logits(prompt)
        answer = self.answer[: len(logits)]
        theirs = to_numpy(logits.float().log_softmax(-1)[range(len(answer)), answer])
        gap = np.abs(ours[: len(answer)] - theirs).mean()
        if not gap <= max(0.01, 32 * torch.finfo(placement(self.module)["dtype"]).eps):
            raise WitnessError(
                f"The model's own call and naze's differ by {gap:.3g} in a token's log-probability. If the model "
                "draws random numbers or keeps a state, pass a function from a prompt to its answer."
            )

    def _ids(self, tokens: list[int]) -> Tensor:
        return torch.tensor([tokens], device=self.module.device)

    def _last(self, n: int, **inputs: Any) -> Tensor:
        """The logits of a causal model's last n positions."""
        trimming = {"logits_to_keep": n} if "logits_to_keep" in self._takes else {}
        logits: Tensor = self.module(**inputs, **trimming).logits[0, -n:]
        return logits

    def _own_logits(self, prompt: list[int]) -> Tensor:
        logits: Tensor = self.module(input_ids=self._ids(prompt + self.answer[:TRIAL])).logits[0, len(prompt) - 1 : -1]
        return logits

    def _logits(self, prompt: list[int]) -> Tensor:
        return self._last(len(self.answer), input_ids=self._ids(prompt + self.answer[:-1]), use_cache=False)

    def _traced(self, prompt: list[int], first: int, stop: int) -> tuple[Tensor, list[Tensor]]:
        """The logits of these tokens of the answer, with a graph back to leaves of shape (..., tokens, width)."""
        ids = self._ids(prompt + self.answer[: stop - 1])
        embedded = self.module.get_input_embeddings()(ids).detach().requires_grad_()
        with Relevance():
            return self._last(stop - first, inputs_embeds=embedded, use_cache=False), [embedded]


class EncodingReader(Reader):
    """For an encoder and a decoder. It keeps the encoder's output for the first prompt and the last."""

    def __init__(self, writer: Writer, answer: list[int]) -> None:
        super().__init__(writer, answer)
        self._read: list[tuple[list[int], Tensor]] = []

    def _own_logits(self, prompt: list[int]) -> Tensor:
        logits: Tensor = self.module(input_ids=self._ids(prompt), labels=self._ids(self.answer)).logits[0]
        return logits

    def _encoded(self, prompt: list[int]) -> Tensor:
        if not any(read == prompt for read, _ in self._read):
            self._read[1:] = [(prompt, self.module.get_encoder()(input_ids=self._ids(prompt))[0].detach())]
        return next(states for read, states in self._read if read == prompt)

    def _decoded(self, states: Tensor) -> Tensor:
        from transformers.modeling_outputs import BaseModelOutput

        logits: Tensor = self.module(encoder_outputs=BaseModelOutput(states), labels=self._ids(self.answer)).logits[0]
        return logits

    def _logits(self, prompt: list[int]) -> Tensor:
        return self._decoded(self._encoded(prompt))

    def _traced(self, prompt: list[int], first: int, stop: int) -> tuple[Tensor, list[Tensor]]:
        states = self._encoded(prompt).detach().requires_grad_()
        with Relevance():
            return self._decoded(states)[first:stop], [states]


class CachingReader(Reader):
    """For a causal model whose whole memory of a text is its keys and values. It keeps the first text and the last."""

    def __init__(self, writer: Writer, answer: list[int]) -> None:
        super().__init__(writer, answer)
        self._read: list[tuple[list[int], Layers]] = []

    def _logits(self, prompt: list[int]) -> Tensor:
        tokens = prompt + self.answer[:-1]
        known, layers = self._longest_start(prompt[:-1])
        cache = _cache(layers)
        while len(prompt) - known > PIECE:
            self._after(cache, tokens[known : known + PIECE], 1)
            known += PIECE
        logits = self._after(cache, tokens[known:], len(self.answer))
        layers = [(layer.keys, layer.values) for layer in cache.layers]
        if not layers or any(keys.shape[-2] != len(tokens) for keys, _ in layers):
            raise WitnessError("This model does not cache a key and a value for each token.")
        self._read[1:] = [(tokens, layers)]
        return logits

    def _after(self, cache: Any, tokens: list[int], n: int) -> Tensor:
        keyword = "cache" if "cache" in self._takes else "past_key_values"  # transformers 5 renamed it
        return self._last(n, input_ids=self._ids(tokens), use_cache=True, **{keyword: cache})

    def _longest_start(self, tokens: list[int]) -> tuple[int, Layers]:
        starts = [(shared_start(tokens, read), layers) for read, layers in self._read]
        n, layers = max(starts, key=lambda start: start[0], default=(0, []))
        return n, [(keys[..., :n, :], values[..., :n, :]) for keys, values in layers if n]

    def _traced(self, prompt: list[int], first: int, stop: int) -> tuple[Tensor, list[Tensor]]:
        tokens = prompt + self.answer[: stop - 1]
        start = len(prompt) - 1 + first
        if not start:
            return super()._traced(prompt, first, stop)
        if self._longest_start(tokens[:start])[0] < start:
            self.log_probabilities(prompt)
        layers = [(keys, values.detach().requires_grad_()) for keys, values in self._longest_start(tokens[:start])[1]]
        cache = _cache(layers)
        with Relevance():
            logits = self._after(cache, tokens[start:], stop - first)
        return logits, [values for _, values in layers]


def open_reader(writer: Writer, answer: list[int], whole: list[int], bare: list[int]) -> tuple[Reader, Array, Array]:
    """The quickest reader that agrees with the model's own call; and what it finds after two prompts."""

    def tried(reader: Reader) -> tuple[Reader, Array, Array]:
        found = reader, reader.log_probabilities(whole), reader.log_probabilities(bare)
        reader.witness(bare, found[2])
        return found

    if writer.has_encoder:
        return tried(EncodingReader(writer, answer))
    if len(whole) + len(answer) <= _steady_length(writer.module.config.get_text_config()):
        try:
            return tried(CachingReader(writer, answer))
        except ModelError as error:  # a recurrent model has a state that cannot be cut back
            if isinstance(error.__cause__, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
                raise
    return tried(Reader(writer, answer))


def _steady_length(config: Any) -> float:
    """Beyond it, LongRoPE turns every position otherwise, so that the keys of a start depend on what follows."""
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    if rope.get("rope_type", rope.get("type")) != "longrope":
        return np.inf
    name = "original_max_position_embeddings"
    return float(min(filter(None, (rope.get(name), getattr(config, name, None), config.max_position_embeddings))))


def _cache(layers: Layers) -> Any:
    from transformers import DynamicCache

    cache = DynamicCache()
    for number, (keys, values) in enumerate(layers):
        cache.update(keys, values, number)
    return cache


def _of_tokens(logits: Tensor, tokens: list[int]) -> Tensor:
    logits = logits.float()
    return logits[range(len(tokens)), tokens] - logits.logsumexp(-1)
