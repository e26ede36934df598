"""Keras models and JAX functions as PyTorch modules, so that each gradient method is written once.

Their own library computes the outputs and the gradients. PyTorch only carries those to the method.
"""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from naze.runtime.libraries import is_jax_array, lineage

if TYPE_CHECKING:
    from naze.models.bridge.module import Bridge


def is_keras(model: Any) -> bool:
    return "Model" in lineage(model, "keras")


def is_bridge(module: Any) -> bool:
    return "Bridge" in lineage(module, "naze")


def can_bridge(model: Any) -> bool:
    """Whether a function is one of JAX shows only when it is called."""
    may_be_jax = callable(model) and "jax" in sys.modules and not isinstance(model, type)
    return is_keras(model) or (may_be_jax and not lineage(model, "torch") and not lineage(model, "transformers"))


def bridge(model: Any) -> "Bridge":
    if is_keras(model):
        from naze.models.bridge.keras import KerasBridge

        return KerasBridge(model)
    from naze.models.bridge.function import FunctionBridge

    return FunctionBridge(model)


def as_naze_takes(module: Any, data: Any) -> Any:
    """Data as Keras and JAX take it: their own arrays, or several in a tuple, a dict or Keras's list."""
    if not is_bridge(module):
        return data
    import torch

    def plain(part: Any) -> Any:
        return np.asarray(part) if is_jax_array(part) or lineage(part, "tensorflow") else part

    if isinstance(data, list) and len(getattr(module.model, "inputs", None) or ()) > 1:
        data = tuple(data)
    if not isinstance(data, tuple | Mapping):
        return plain(data)
    parts = [plain(part) for part in (data.values() if isinstance(data, Mapping) else data)]
    if not all(isinstance(part, np.ndarray) and part.dtype.kind in "biuf" for part in parts):
        return data
    tensors = [torch.tensor(np.ascontiguousarray(part)) for part in parts]
    return dict(zip(data, tensors, strict=True)) if isinstance(data, Mapping) else tuple(tensors)
