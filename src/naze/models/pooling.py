"""From what an encoder returns to one vector for each input, in the way that the model or the user says."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakKeyDictionary

from naze.runtime.errors import ArgumentError, ModelError, UnsupportedModelError
from naze.runtime.libraries import is_tensor
from naze.runtime.validation import choices_of

if TYPE_CHECKING:
    from torch import Tensor

type Pooling = Literal["mean", "cls", "max", "last", "pooler"]

_STORED: dict[str, Pooling] = {
    **dict.fromkeys(("mean", "mean_tokens"), "mean"),
    **dict.fromkeys(("cls", "cls_token"), "cls"),
    **dict.fromkeys(("max", "max_tokens"), "max"),
    "lasttoken": "last",
}
_PROJECTED = ("sentence_embedding", "image_embeds", "text_embeds")
_OF_MODULES: WeakKeyDictionary[Any, Pooling | None] = WeakKeyDictionary()
"""Read once for each loaded model, since its folder may be saved again."""


def pooled(output: Any, pooling: Pooling | None, module: Any, mask: Tensor | None = None) -> Tensor:
    """(n, width). ``mask`` marks the tokens that are no padding."""
    if isinstance(output, Mapping) and pooling is None:
        if name := next((name for name in _PROJECTED if name in output), None):
            return _vectors(output[name], None, mask)
        pooling = _own_pooling(module, output)
    if pooling == "pooler":
        if not isinstance(output, Mapping) or "pooler_output" not in output:
            raise ArgumentError("This model returns no pooler_output. Choose another pooling, such as 'mean'.")
        output, pooling = output["pooler_output"], None
    if isinstance(output, Mapping) and "last_hidden_state" in output:
        output = output["last_hidden_state"]
    if not is_tensor(output):
        raise ModelError(
            f"The network returned a {type(output).__name__} with no embedding that naze knows. Load the encoder "
            "without its head, or say which it is: naze.Network(net, output=lambda out: out[0])."
        )
    return _vectors(output, pooling, mask)


def _vectors(states: Tensor, pooling: Pooling | None, mask: Tensor | None) -> Tensor:
    if states.ndim > 3:  # maps, whose channels come first
        states = states.flatten(2).transpose(1, 2)
    if states.ndim == 2 or states.shape[1] == 1:
        return states.flatten(1)
    if pooling is None:
        raise ArgumentError(
            f"The network gives {states.shape[1]} vectors for each input, and does not say how they become one. Say "
            f"what it was trained with, as in Similarity(other, pooling='mean'); the choices are {choices_of(Pooling)}."
        )
    if pooling == "cls":
        return states[:, 0]
    has_mask = mask is not None and mask.shape == states.shape[:2]
    kept = mask.to(states)[..., None] if mask is not None and has_mask else states.new_ones(*states.shape[:2], 1)
    if pooling == "max":
        return states.masked_fill(kept == 0, -1e4).amax(1)
    if pooling == "last":
        kept = kept * (kept.cumsum(1) == kept.sum(1, keepdim=True))
    return (states * kept).sum(1) / kept.sum(1)


def _own_pooling(module: Any, output: Mapping[str, Any]) -> Pooling | None:
    """A pooler with weights of its own may never have been trained, and sentence embeddings pass it by."""
    if "last_hidden_state" not in output:
        return "pooler" if "pooler_output" in output else None
    if getattr(module, "main_input_name", None) == "input_ids":
        if module not in _OF_MODULES:
            _OF_MODULES[module] = _stored_pooling(module.name_or_path) if module.name_or_path else None
        return _OF_MODULES[module]
    pooler = getattr(module, "pooler", None)
    has_weights = pooler is not None and any(True for _ in pooler.parameters())
    return "pooler" if "pooler_output" in output and not has_weights else None


def _stored_pooling(source: str) -> Pooling | None:
    """As sentence-transformers saves it beside the model."""
    steps = {each["type"].rpartition(".")[2]: each["path"] for each in _stored(source, "modules.json") or ()}
    if "Pooling" not in steps or (config := _stored(source, f"{steps['Pooling']}/config.json")) is None:
        return None
    modes = config.get("pooling_mode") or [
        name.removeprefix("pooling_mode_") for name, is_on in config.items() if "mode_" in name and is_on
    ]
    modes = [modes] if isinstance(modes, str) else modes
    if set(steps) - {"Transformer", "Pooling", "Normalize"} or len(modes) != 1 or modes[0] not in _STORED:
        raise UnsupportedModelError(
            f"The embeddings of {source} take more steps than its transformer and one pooling. Load it as a "
            "SentenceTransformer, and pass that."
        )
    return _STORED[modes[0]]


def _stored(source: str, name: str) -> Any:
    from transformers.utils import cached_file

    try:
        path = cached_file(source, name)
    except OSError:
        return None
    return None if path is None else json.loads(Path(path).read_bytes())
