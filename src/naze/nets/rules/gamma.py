"""The gamma rule of relevance propagation (Montavon et al. 2019), for images and signals.

Gradients through convolutions are mostly noise. So of the terms x w that add up to a unit's value z, those with the
sign of z count 1 + gamma times. With A the sum of all |x w| and k = gamma / (2 + gamma), that is the gradient of

    r (z + k sign(z) A),  holding  r = |z| / (|z| + k A)  constant.

A batch norm counts as a part of the convolution before it, and a residual sum after them takes the rule too: without
that, strided shortcuts draw a grid on the map. The head, which reads one vector, keeps its gradient.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from naze.nets.rules.operations import moves
from naze.nets.rules.relevance import Relevance

GAMMAS = {"conv1d": 1.0, "conv2d": 1.0, "conv3d": 1.0, "linear": 0.05}


class _Favour(torch.autograd.Function):
    """z, with the gradient of the gamma rule."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, sizes: Tensor, gamma: float) -> Tensor:
        k = gamma / (2 + gamma)
        to_sizes = (z / z.abs().add_(sizes, alpha=k)).nan_to_num_(0)
        ctx.save_for_backward(to_sizes)
        ctx.k = k
        return z.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (signed,) = ctx.saved_tensors
        return signed.abs().mul_(gradients[0]), (gradients[0] * signed).mul_(ctx.k), None


class Gamma(Relevance):
    """`Relevance`, with the gamma rule in convolutions and in the linear layers that act at each position."""

    def __init__(self) -> None:
        super().__init__()
        self._convolved: Any = WeakTensorKeyDictionary()

    def apply(self, name: str, in_place: bool, function: Any, args: Any, kwargs: Any) -> Any:
        if name in GAMMAS and len(args) > 1 and moves(args[0]) and args[0].ndim > 2 and not moves(args[1]):
            sizes = function(args[0].abs(), args[1].abs(), None, *args[3:], **_without_bias(kwargs))
            return self._favoured(function(*args, **kwargs), sizes, GAMMAS[name], is_convolved=name != "linear")
        if name == "batch_norm" and args[0] in self._convolved and args[1] is not None and "eps" in kwargs:
            z, sizes, gamma = self._convolved.pop(args[0])
            scale = (args[2] + kwargs["eps"]).rsqrt() * (1 if kwargs["weight"] is None else kwargs["weight"].abs())
            scale = scale.detach().reshape(-1, *[1] * (z.ndim - 2)).to(z)
            return self._favoured(function(z, *args[1:], **kwargs), sizes * scale, gamma, is_convolved=True)
        is_residual = name == "add" and not kwargs and all(map(moves, args)) and any(x in self._convolved for x in args)
        if in_place and moves(args[0]):
            self._convolved.pop(args[0], None)
        if not is_residual:
            return super().apply(name, in_place, function, args, kwargs)
        first, second = (x.clone() for x in args)  # either may be overwritten before the backward pass
        result = self._favoured(first + second, first.abs() + second.abs(), GAMMAS["conv2d"], is_convolved=False)
        return args[0].copy_(result) if in_place else result

    def _favoured(self, z: Tensor, sizes: Tensor, gamma: float, is_convolved: bool) -> Tensor:
        result: Tensor = _Favour.apply(z, sizes, gamma)
        if is_convolved:
            self._convolved[result] = z, sizes, gamma
        return result


def _without_bias(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in kwargs.items() if name != "bias"}
