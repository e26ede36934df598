"""Catching, and changing, a transformer's attention weights."""

from typing import Any

import torch
from torch import Tensor

from naze.nets.rules.operations import Operations


class Attending(Operations):
    """Keeps each layer's attention weights, (n, heads, tokens, tokens). ``change`` may put others in their place."""

    def __init__(self, change: Any = None) -> None:
        super().__init__()
        self.weights: list[Tensor] = []
        self.change = change

    def apply(self, name: str, in_place: bool, function: Any, args: Any, kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if name == "softmax" and result.ndim in (3, 4) and result.shape[-1] == result.shape[-2] > 1:
            result = self.change(result) if self.change else result
            self.weights.append(
                result if result.requires_grad or not torch.is_grad_enabled() else result.requires_grad_()
            )
        return result
