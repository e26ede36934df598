"""Integer ids cannot be moved, so what is explained is what an embedding layer makes of them."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.scores import Reading
from naze.models.torch.state import to_numpy
from naze.nets.batches import Arguments, Batch, Call, as_tensor, called
from naze.nets.trace import Seen
from naze.results.explained import Explained
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError, blaming


def _ids_in(parts: Arguments) -> Tensor:
    return parts["input_ids"] if "input_ids" in parts else next(iter(parts.values()))


def _starts_with(received: Tensor, ids: Tensor) -> bool:
    """A network may pad the ids itself, as Longformer does to fill its window."""
    return torch.equal(received[:, : ids.shape[1]] if received.ndim == ids.ndim == 2 else received, ids)


class TokenBatch(Batch):
    channel_axis = -1
    has_tokens = True
    tokens_first = False  # whether the module turns the ids to (tokens, batch) before it looks them up

    def __init__(self, module: Any, parts: Arguments, first: int) -> None:
        self.parts, self.first = parts, first
        self.ids = _ids_in(parts)
        self.embedding = self._find_embedding(module)
        with blaming(module):
            self.x = self.embedding(self.ids).detach()

    def _find_embedding(self, module: Any) -> Any:
        """The layer that receives the ids. The one that a model names may only share its weights, as in BART."""
        named: Any = None
        with suppress(AttributeError, NotImplementedError):  # not every module names one
            named = module.get_input_embeddings()
        found: list[Any] = []
        turned = self.ids.transpose(0, -1)

        def note(part: Any, args: Any) -> None:
            if args and (_starts_with(args[0], self.ids) or torch.equal(args[0], turned)):
                self.tokens_first = not _starts_with(args[0], self.ids)
                found.append(part)
                raise Seen

        with ExitStack() as hooks, suppress(Seen), blaming(module):
            for part in module.modules():
                shares_weights = named is not None and getattr(part, "weight", None) is getattr(named, "weight", 0)
                if part is named or (isinstance(part, torch.nn.Embedding) and (named is None or shares_weights)):
                    hooks.enter_context(part.register_forward_pre_hook(note))
            called(module, self.parts)
        if not found:
            raise UnsupportedModelError(
                "The input is of integers, and no nn.Embedding receives it whole, so it has no gradient. "
                "Pass floats, or use naze.shap, naze.lime or naze.occlusion."
            )
        return found[0]

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.ids.shape[1:])

    def run(self, call: Call, x: Tensor, rows: Tensor) -> Reading:
        return self.swapped(call, x, {key: part[rows] for key, part in self.parts.items()})

    def swapped(self, call: Call, x: Tensor, parts: Arguments) -> Reading:
        """The module on some ids, with ``x`` in place of their embeddings."""
        x = x.transpose(0, 1) if self.tokens_first else x
        unused = [x]  # a table that is looked up again, as for a decoder, gives its own values then

        def swap(part: Any, args: Any, output: Tensor) -> Tensor | None:
            if unused and output.shape == x.shape:
                return unused.pop().clone(memory_format=torch.contiguous_format)
            if unused and not self.tokens_first and _starts_with(args[0], _ids_in(parts)):
                return torch.cat([unused.pop(), output[:, x.shape[1] :]], 1)
            return None

        with self.embedding.register_forward_hook(swap):
            return called(call, parts)

    def _references(self, given: Any) -> Tensor:
        tensor = as_tensor(given["input_ids"] if isinstance(given, Mapping) else given).to(self.x.device)
        return tensor if tensor.is_floating_point() else self.embedding(tensor).detach()

    def by_token(self, values: Array, errors: Array | None) -> tuple[Array, Array | None]:
        if values.shape == self.ids.shape[1:]:
            return values, errors
        return values.sum(-1), None if errors is None else np.sqrt((errors**2).sum(-1))

    def describe(self, i: int, values: Array, errors: Array | None, by_area: bool) -> Explained:
        values, errors = self.by_token(values, errors)
        return Explained(values=values, std_error=0.0 if errors is None else errors, data=to_numpy(self.ids[i]))
