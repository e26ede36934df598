"""The probability of one answer under many prompts, and which of a prompt's tokens it rests on.

Logits are made for the answer's positions alone. A causal model reads only what follows the longest start that it has
read before, in pieces, and the backward pass stops at the cached values, or at an encoder's output. So no graph is kept
over the prompt, and the pass costs only as much as the sentence is long.
"""

from collections.abc import Callable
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
"""Tokens from each end of a prompt on which the witness calls the model."""
FEW = 8
"""Tokens of the answer that a witness of a causal model reads again."""
KEPT = 2**28
"""Bytes of what was read. The first text and the last are kept whatever their size."""
Layers = list[tuple[Tensor, Tensor]]


class Reader:
    """Serves any causal model, by reading each prompt whole. The backward pass runs to its embeddings."""

    def __init__(self, writer: Writer, answer: list[int]) -> None:
        self.module = writer.module
        self.answer = answer
        inner = getattr(self.module, "get_base_model", lambda: self.module)()  # within PEFT's wrapper
        self._takes = parameters_of(inner.forward)

    def log_probabilities(self, prompt: list[int], n: int | None = None) -> Array:
        """Of each token of the answer, or of its first n."""
        with blaming(self.module), torch.no_grad():
            found = _of_tokens(self._logits(prompt, self.answer[:n]), self.answer[:n])
        if not np.isfinite(found).all():
            raise ModelError("The model gives the answer no finite probability. Load it in float32 or bfloat16.")
        return found

    def relevance(self, prompt: list[int], weights: Array, rivalry: float = 0.0) -> Array:
        """Each prompt token's share in the weighted sum of the logits of the answer's tokens.

        ``rivalry`` times their log-probability is added, against which counts whatever raises other likely tokens.
        """
        first, last = np.flatnonzero(weights)[[0, -1]].tolist()
        with blaming(self.module):
            logits, leaves = self._traced(prompt, first, last + 1)
            logits = logits.float()
            raised = logits.gather(1, self._ids(self.answer[first : last + 1]).T.to(logits.device))[:, 0]
            score = (raised - logits.mean(1)) @ logits.new_tensor(weights[first : last + 1])
            if rivalry:
                score = score + rivalry * (raised - logits.logsumexp(1)).sum()
            gradients = torch.autograd.grad(score, leaves, retain_graph=True, materialize_grads=True)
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
        self._compare(ours, _of_tokens(logits, self.answer[: len(logits)]))

    @property
    def _tolerance(self) -> float:
        return max(0.01, 32 * torch.finfo(placement(self.module)["dtype"]).eps)

    def _compare(self, ours: Array, theirs: Array) -> None:
        gap = np.abs(ours[: len(theirs)] - theirs).mean()
        if not gap <= self._tolerance:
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
        logits: Tensor = self.module(input_ids=self._ids(prompt + self.answer[:FEW])).logits[0, len(prompt) - 1 : -1]
        return logits

    def _logits(self, prompt: list[int], answer: list[int]) -> Tensor:
        return self._last(len(answer), input_ids=self._ids(prompt + answer[:-1]), use_cache=False)

    def _traced(self, prompt: list[int], first: int, stop: int) -> tuple[Tensor, list[Tensor]]:
        """The logits of these tokens of the answer, with a graph back to leaves of shape (..., tokens, width)."""
        ids = self._ids(prompt + self.answer[: stop - 1])
        embedded = self.module.get_input_embeddings()(ids).detach().requires_grad_()
        with Relevance():
            return self._last(stop - first, inputs_embeds=embedded, use_cache=False), [embedded]


class EncodingReader(Reader):
    """For an encoder and a decoder. It keeps the encoder's outputs."""

    def __init__(self, writer: Writer, answer: list[int]) -> None:
        super().__init__(writer, answer)
        self._read: list[tuple[list[int], Tensor]] = []

    def _own_logits(self, prompt: list[int]) -> Tensor:
        logits: Tensor = self.module(input_ids=self._ids(prompt), labels=self._ids(self.answer)).logits[0]
        return logits

    def _encoded(self, prompt: list[int]) -> Tensor:
        if not any(read == prompt for read, _ in self._read):
            with torch.no_grad():
                states = self.module.get_encoder()(input_ids=self._ids(prompt))[0]
            _keep(self._read, (prompt, states), lambda each: each.nbytes)
        return next(states for read, states in self._read if read == prompt)

    def _decoded(self, states: Tensor) -> Tensor:
        from transformers.modeling_outputs import BaseModelOutput

        logits: Tensor = self.module(encoder_outputs=BaseModelOutput(states), labels=self._ids(self.answer)).logits[0]
        return logits

    def _logits(self, prompt: list[int], answer: list[int]) -> Tensor:
        return self._decoded(self._encoded(prompt))[: len(answer)]

    def _traced(self, prompt: list[int], first: int, stop: int) -> tuple[Tensor, list[Tensor]]:
        states = self._encoded(prompt).detach().requires_grad_()
        with Relevance():
            return self._decoded(states)[first:stop], [states]


class TracingReader(EncodingReader):
    """Keeps the decoder's graph for the first prompt and the last, so that to rank costs only a backward pass."""

    def __init__(self, writer: Writer, answer: list[int]) -> None:
        super().__init__(writer, answer)
        self._graphs: list[tuple[list[int], Tensor, list[Tensor]]] = []

    def _logits(self, prompt: list[int], answer: list[int]) -> Tensor:
        with torch.enable_grad():
            return self._traced(prompt, 0, len(answer))[0].detach()

    def _traced(self, prompt: list[int], first: int, stop: int) -> tuple[Tensor, list[Tensor]]:
        if not any(read == prompt for read, *_ in self._graphs):
            del self._graphs[1:]
            self._graphs.append((prompt, *super()._traced(prompt, 0, len(self.answer))))
        return next((logits[first:stop], leaves) for read, logits, leaves in self._graphs if read == prompt)


class CachingReader(Reader):
    """For a causal model whose whole memory of a text is its keys and values."""

    def __init__(self, writer: Writer, answer: list[int]) -> None:
        super().__init__(writer, answer)
        self._read: list[tuple[list[int], Layers]] = []

    def _logits(self, prompt: list[int], answer: list[int]) -> Tensor:
        tokens = prompt + answer[:-1]
        known, layers = self._longest_start(prompt[:-1])
        cache = _cache(layers)
        while len(prompt) - known > PIECE:
            self._after(cache, tokens[known : known + PIECE], 1)
            known += PIECE
        logits = self._after(cache, tokens[known:], len(answer))
        layers = [(layer.keys, layer.values) for layer in cache.layers]
        if not layers or any(keys.shape[-2] != len(tokens) for keys, _ in layers):
            raise WitnessError("This model does not cache a key and a value for each token.")
        _keep(self._read, (tokens, layers), lambda each: sum(keys.nbytes + values.nbytes for keys, values in each))
        return logits

    def witness_cache(self, prompt: list[int], ours: Array) -> None:
        """That the prompt that was read first gives the same in one call as from the cache, at its real length.

        One that was read in pieces is compared up to just beyond the model's sliding window.
        """
        self._check_start(prompt)
        if len(prompt) > PIECE:
            prompt = prompt[: max(PIECE, _window(self.module.config.get_text_config())) + TRIAL]
            with blaming(self.module), torch.no_grad():
                ours = _of_tokens(super()._logits(prompt, self.answer[:FEW]), self.answer[:FEW])
        self._compare(ours, self.log_probabilities(prompt, FEW))

    def _check_start(self, prompt: list[int]) -> None:
        """The keys and values of a start must be the same in a short text, and in one that reaches as far as this."""
        (tokens, layers), n = self._read[0], min(FEW, len(prompt))
        ways: list[dict[str, Tensor]] = [{}]
        if len(prompt) > PIECE and "position_ids" in self._takes:
            ways.append({"position_ids": self._ids([*range(n), len(tokens) - 1])})
        for way in ways:
            cache = _cache([])
            with blaming(self.module), torch.no_grad():
                self._after(cache, tokens[: n + len(way)], 1, **way)
            for kept, layer in zip(layers, cache.layers, strict=True):
                for old, new in zip(kept, (layer.keys, layer.values), strict=True):
                    old, new = old[..., :n, :].float(), new[..., :n, :].float()
                    if not (old - new).norm() <= self._tolerance * old.norm():
                        raise WitnessError("This model's keys and values depend on the text that follows them.")

    def _after(self, cache: Any, tokens: list[int], n: int, **more: Tensor) -> Tensor:
        keyword = "cache" if "cache" in self._takes else "past_key_values"  # transformers 5 renamed it
        return self._last(n, input_ids=self._ids(tokens), use_cache=True, **{keyword: cache}, **more)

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
        layers = [(keys, values.detach()) for keys, values in self._longest_start(tokens[:start])[1]]
        leaves = [values.requires_grad_() for _, values in layers[len(layers) // 3 :]]  # the lowest hardly sway a rank
        cache = _cache(layers)
        with Relevance():
            return self._after(cache, tokens[start:], stop - first), leaves


def open_reader(writer: Writer, answer: list[int], whole: list[int], bare: list[int]) -> tuple[Reader, Array, Array]:
    """The quickest reader that agrees with the model's own call; and what it finds after two prompts."""

    def tried(reader: Reader) -> tuple[Reader, Array, Array]:
        with_all, with_none = reader.log_probabilities(whole), reader.log_probabilities(bare)
        if isinstance(reader, CachingReader):
            reader.witness_cache(whole, with_all)
        if not isinstance(reader, CachingReader) or len(whole) <= PIECE:  # else a call without a cache has agreed
            reader.witness(bare, with_none)
        return reader, with_all, with_none

    quick, plain = (TracingReader, EncodingReader) if writer.has_encoder else (CachingReader, Reader)
    if writer.has_encoder or len(whole) + len(answer) <= _steady_length(writer.module.config.get_text_config()):
        try:
            return tried(quick(writer, answer))
        except ModelError as error:  # a recurrent model has a state that cannot be cut back
            if isinstance(error.__cause__, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
                raise
    return tried(plain(writer, answer))


def _steady_length(config: Any) -> float:
    """Beyond it, LongRoPE turns every position otherwise, so that the keys of a start depend on what follows."""
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    if rope.get("rope_type", rope.get("type")) != "longrope":
        return np.inf
    name = "original_max_position_embeddings"
    return float(min(filter(None, (rope.get(name), getattr(config, name, None), config.max_position_embeddings))))


def _window(config: Any) -> int:
    """How far back a layer with local attention looks."""
    sizes = (getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size", "window_size"))
    return max((size for size in sizes if isinstance(size, int)), default=0)


def _keep[T](read: list[tuple[list[int], T]], new: tuple[list[int], T], size: Callable[[T], int]) -> None:
    read.append(new)
    while len(read) > 2 and sum(size(each) for _, each in read) > KEPT:
        del read[1]


def _cache(layers: Layers) -> Any:
    from transformers import DynamicCache

    cache = DynamicCache()
    for number, (keys, values) in enumerate(layers):
        cache.update(keys, values, number)
    return cache


def _of_tokens(logits: Tensor, tokens: list[int]) -> Array:
    return to_numpy(logits.log_softmax(-1, torch.float32)[range(len(tokens)), tokens]).astype(float)
