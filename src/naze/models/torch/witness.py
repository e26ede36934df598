"""The witness for a network: the user's own object on the first input, with none of naze's hooks or batching."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from naze.data.words import Text, parts_of
from naze.models import huggingface
from naze.models.text_tasks import is_cross_encoder
from naze.models.torch.adapter import TorchAdapter
from naze.models.torch.scores import pick_scores
from naze.models.torch.state import placement, to_numpy
from naze.models.witness import agree, mismatch, warn_unconfirmed
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError, ModelFailedError, blaming
from naze.runtime.libraries import is_tensor, lineage

_CONFIRMED: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()
"""For each of the user's objects, the last way of calling it that was confirmed."""


class NetworkWitness:
    """Asks at once, before naze has put any hook on the network, and compares later.

    Args:
        ask: Calls the user's object on the first input.
        way: For a call of a single pass, whose cost a further one would double: all that decides how naze calls the
            network. If that is as in the last call and no weight has changed, the answer still stands.
    """

    def __init__(self, adapter: TorchAdapter, ask: Callable[[], Any], way: tuple[Any, ...] | None) -> None:
        self._adapter = adapter
        self._way = None if way is None else (way, _state_of(adapter))
        self._labels: list[str] = []
        self._failure: ModelFailedError | None = None
        is_known = way is not None and _CONFIRMED.get(adapter.given) == self._way
        self._answer = None if is_known else self._ask(ask)

    def _ask(self, ask: Callable[[], Any]) -> Array | None:
        try:
            with torch.no_grad(), blaming(self._adapter.given):
                answer = ask()
        except ModelFailedError as error:
            self._failure = error  # naze's own call will say why, unless it takes what the plain call does not
            return None
        if is_cross_encoder(self._adapter.given):
            return np.asarray(answer)
        if huggingface.is_pipeline(self._adapter.given):
            self._labels = [each["label"] for each in answer]
            return np.array([each["score"] for each in answer])
        return to_numpy(pick_scores(self._adapter.network, answer))

    def confirm(self, returned: Tensor) -> None:
        """``returned`` is what naze's own pass gave for the first input, with a batch axis."""
        answer, adapter = self._answer, self._adapter
        if self._failure is not None:
            warn_unconfirmed(adapter.given, self._failure)
        if answer is None:
            return
        if huggingface.is_pipeline(adapter.given):
            assert adapter.meaning is not None
            ours = self._by_label(to_numpy(adapter.meaning.response(returned)).ravel(), answer)
        else:
            ours = to_numpy(adapter.given.activation_fn(returned) if is_cross_encoder(adapter.given) else returned)
        if not agree(ours.reshape(1, -1), answer.reshape(1, -1), adapter.tolerance):
            raise mismatch(adapter.given, answer)

    def remember(self) -> None:
        if self._answer is not None:
            _CONFIRMED[self._adapter.given] = self._way

    @property
    def has_answer(self) -> bool:
        return self._answer is not None

    def _by_label(self, scores: Array, answer: Array) -> Array:
        """naze's scores for the labels that a pipeline gave. Of two outputs with one label, the nearer counts."""
        names = np.array(self._adapter.network.labels)
        alike = [scores[names == label] for label in self._labels]
        return np.array(
            [
                each[np.abs(each - own).argmin()] if len(each) else np.nan
                for each, own in zip(alike, answer, strict=True)
            ]
        )


def _state_of(adapter: TorchAdapter) -> tuple[Any, ...]:
    network = adapter.network
    weights = [0 if each.is_inference() else each._version for each in network.module.parameters()]
    parts = [id(part) for part in network.module.modules()]
    helpers = id(network.preprocess), id(network.tokenizer), id(network.output)
    return weights, parts, helpers, network.channel_axis, dict(network.tokenizer_options or {})


def on_tensors(adapter: TorchAdapter, data: Any) -> Any:
    def first(values: Any) -> Tensor:
        values = torch.stack(values[:1]) if isinstance(values, list) and is_tensor(values[0]) else values
        values = values[:1]
        if isinstance(data, Mapping | tuple) and len(data) > 1 and not torch.as_tensor(values).is_floating_point():
            return torch.as_tensor(values).clone().to(placement(adapter.estimator)["device"])
        if str(values.dtype).endswith("uint8") and values.ndim > 2:
            return _as_bytes(adapter, values)
        return adapter.as_input(values)

    if isinstance(data, Mapping):
        return adapter.given(**{name: first(values) for name, values in data.items()})
    return adapter.given(*map(first, data if isinstance(data, tuple) else [data]))


def _as_bytes(adapter: TorchAdapter, pixels: Any) -> Tensor:
    """Only a network that scales them itself can be given the bytes of an image."""
    tensor = torch.as_tensor(pixels).clone().to(placement(adapter.estimator)["device"])
    try:
        adapter.given(tensor.clone())
    except RuntimeError as error:
        raise DataError(
            "The images are bytes, which this network does not take, and naze will not guess their scaling. Pass "
            "preprocess=, or scale them as in training."
        ) from error
    return tensor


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


def on_text(adapter: TorchAdapter, text: Text) -> Any:
    if huggingface.is_pipeline(adapter.given):
        return adapter.given(text if isinstance(text, str) else {"text": text[0], "text_pair": text[1]}, top_k=5)
    if is_cross_encoder(adapter.given):
        if isinstance(text, str):
            raise DataError("A CrossEncoder takes a pair for each input, as in [(query, passage)].")
        return adapter.given.predict([text], show_progress_bar=False)
    options = {**(adapter.network.tokenizer_options or {}), "return_tensors": "pt", "verbose": False}
    encoded = adapter.network.tokenizer(*parts_of(text), **options)
    encoded = encoded.to(placement(adapter.estimator)["device"])
    try:
        return adapter.given(**encoded)
    except TypeError:  # a module of the user's own, which takes the ids alone or with their mask
        with suppress(TypeError):
            return adapter.given(encoded["input_ids"])
        return adapter.given(encoded["input_ids"], encoded["attention_mask"])
