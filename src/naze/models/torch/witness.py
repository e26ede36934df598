"""The witness for a network: the user's own object on the first input, with none of naze's hooks or batching."""

from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from naze.models import huggingface
from naze.models.torch.adapter import TorchAdapter
from naze.models.torch.scores import pick_scores
from naze.models.torch.state import placement, to_numpy
from naze.models.witness import agree, mismatch
from naze.runtime.arrays import Array
from naze.runtime.errors import ModelFailedError, blaming
from naze.runtime.libraries import is_tensor, lineage

_CONFIRMED: WeakKeyDictionary[Any, set[Any]] = WeakKeyDictionary()
"""For each of the user's objects, the ways of calling it that have been confirmed."""


class NetworkWitness:
    """A further pass would double the cost of a quick method, so each way of calling a network is confirmed once.

    Args:
        ask: Calls the user's object on the first input.
        way: What, besides the network itself, decides how naze calls it: the kind and the shape of the input.
    """

    def __init__(self, adapter: TorchAdapter, ask: Callable[[], Any], way: tuple[Any, ...]) -> None:
        network = adapter.network
        parts = tuple(id(part) for part in network.module.modules())
        helpers = (type(network.preprocess), id(network.tokenizer), id(network.output), network.channel_axis)
        self._adapter = adapter
        self._way = (*way, *helpers, hash(parts))
        self._confirmed = _CONFIRMED.setdefault(adapter.given, set())
        self._answer = None if self._way in self._confirmed else self._ask(ask)

    def _ask(self, ask: Callable[[], Any]) -> Array | None:
        try:
            with torch.no_grad(), blaming(self._adapter.given):
                answer = ask()
        except ModelFailedError:
            return None  # naze's own call will say why, unless it takes what the plain call does not
        if huggingface.is_pipeline(self._adapter.given):
            return np.sort([each["score"] for each in answer])
        return to_numpy(pick_scores(self._adapter.network, answer))

    def confirm(self, returned: Tensor) -> None:
        """``returned`` is what naze's own pass gave for the first input, with a batch axis."""
        answer, adapter = self._answer, self._adapter
        if answer is None:
            return
        assert adapter.meaning is not None
        if huggingface.is_pipeline(adapter.given):
            ours = np.sort(to_numpy(adapter.meaning.response(returned)).ravel())[-len(answer) :]
        else:
            ours = to_numpy(returned)
        if not agree(ours.reshape(1, -1), answer.reshape(1, -1), adapter.tolerance):
            raise mismatch(adapter.given, answer)
        self._confirmed.add(self._way)
        self._answer = None


def on_tensors(adapter: TorchAdapter, data: Any) -> Any:
    def first(values: Any) -> Tensor:
        values = torch.stack(values[:1]) if isinstance(values, list) and is_tensor(values[0]) else values
        values = values[:1]
        if isinstance(data, Mapping | tuple) and len(data) > 1 and not torch.as_tensor(values).is_floating_point():
            return torch.as_tensor(values).clone().to(placement(adapter.estimator)["device"])
        return adapter.as_input(values)

    if isinstance(data, Mapping):
        return adapter.given(**{name: first(values) for name, values in data.items()})
    return adapter.given(*map(first, data if isinstance(data, tuple) else [data]))


def on_photo(adapter: TorchAdapter, photo: Any) -> Any:
    preprocess = adapter.network.preprocess
    assert preprocess is not None
    if huggingface.is_pipeline(adapter.given):
        return adapter.given(photo.copy(), top_k=5)
    options = {"return_tensors": "pt"} if lineage(preprocess, "transformers") else {}
    prepared = preprocess(photo.copy(), **options)
    if isinstance(prepared, Mapping):
        return adapter.given(**{name: adapter.as_input(values) for name, values in prepared.items()})
    pixels = adapter.as_input(prepared)
    return adapter.given(pixels if pixels.ndim == 4 else pixels[None])


def on_text(adapter: TorchAdapter, text: str) -> Any:
    if huggingface.is_pipeline(adapter.given):
        return adapter.given(text, top_k=5)
    encoded = adapter.network.tokenizer(text, return_tensors="pt", verbose=False)
    encoded = encoded.to(placement(adapter.estimator)["device"])
    try:
        return adapter.given(**encoded)
    except TypeError:  # a module of the user's own, which takes the ids alone
        return adapter.given(encoded["input_ids"])
