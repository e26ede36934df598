"""Fused operations in their elementary steps, so that the rules for those steps cover them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def _normalised(x: Tensor, dims: tuple[int, ...], eps: float | None, centre: bool = True) -> Tensor:
    x = x - x.mean(dims, keepdim=True) if centre else x
    return x * (x.square().mean(dims, keepdim=True) + (torch.finfo(x.dtype).eps if eps is None else eps)).rsqrt()


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None, trailing: int = 0) -> Tensor:
    x = x if weight is None else x * weight.reshape(*weight.shape, *[1] * trailing)
    return x if bias is None else x + bias.reshape(*bias.shape, *[1] * trailing)


def _layer_norm(
    x: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    return _affine(_normalised(x, tuple(range(-len(normalized_shape), 0)), eps), weight, bias)


def _rms_norm(x: Tensor, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Tensor:
    return _affine(_normalised(x, tuple(range(-len(normalized_shape), 0)), eps, centre=False), weight, None)


def _group_norm(x: Tensor, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any) -> Tensor:
    return _affine(_normalised(x.reshape(len(x), num_groups, -1), (2,), eps).reshape(x.shape), weight, bias, x.ndim - 2)


def _instance_norm(
    x: Tensor, running_mean: Any = None, running_var: Any = None, weight: Any = None, bias: Any = None,
    use_input_stats: bool = True, momentum: float = 0.1, eps: float = 1e-5,
) -> Tensor:  # fmt: skip
    if use_input_stats:
        return _group_norm(x, x.shape[1], weight, bias, eps)
    return torch.nn.functional.batch_norm(x, running_mean, running_var, weight, bias, eps=eps)


def _norm(x: Tensor, p: Any = 2, dim: Any = None, keepdim: bool = False, ord: Any = None, **_: Any) -> Tensor:
    power = ord or (2 if p == "fro" else p)
    return x.abs().pow(power).sum(dim, keepdim=keepdim).pow(1 / power)


def _variance(
    x: Tensor, dim: Any = None, unbiased: bool = True, keepdim: bool = False, correction: int | None = None
) -> Tensor:
    squares = (x - x.mean(dim, keepdim=True)).square().sum(dim, keepdim=keepdim)
    return squares / (x.numel() // squares.numel() - (unbiased if correction is None else correction))


WRITTEN_OUT: dict[str, Callable[..., Tensor]] = {
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "group_norm": _group_norm,
    "instance_norm": _instance_norm,
    "norm": _norm,
    "linalg_vector_norm": _norm,
    "var": _variance,
    "std": lambda *args, **kwargs: _variance(*args, **kwargs).sqrt(),
    "normalize": lambda x, p=2.0, dim=1, eps=1e-12, out=None: x / _norm(x, p, dim, True).clamp_min(eps),
    "glu": lambda x, dim=-1: x.chunk(2, dim)[0] * x.chunk(2, dim)[1].sigmoid(),
}
