"""Seeing a network as its operations, however they are spelled, with fused attention opened up."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

ACTIVATIONS = {
    "relu",
    "relu6",
    "hardtanh",
    "leaky_relu",
    "prelu",
    "elu",
    "celu",
    "selu",
    "gelu",
    "silu",
    "mish",
    "hardswish",
}
PRODUCTS = {"mul", "rmul", "matmul", "bmm", "baddbmm", "einsum", "bilinear"}
_SYNONYMS = {
    "mm": "matmul",
    "truediv": "div",
    "true_divide": "div",
    "divide": "div",
    "multiply": "mul",
    "clip": "clamp",
    "swish": "silu",
}


def operation_name(function: Any) -> tuple[str, bool]:
    """Such as ``mul`` for ``*``, ``*=``, ``mul_`` and ``torch.multiply``; and whether the spelling works in place."""
    name = getattr(function, "__name__", "")
    augmented = name in ("__imul__", "__itruediv__", "__idiv__", "__ipow__", "__iadd__", "__isub__")
    plain = name.strip("_")[augmented:].removeprefix("special_")
    return _SYNONYMS.get(plain, plain), augmented or (name.endswith("_") and not name.endswith("__"))


def moves(value: Any) -> bool:
    """Whether an argument depends on the input that is explained."""
    return isinstance(value, Tensor) and value.requires_grad and not isinstance(value, torch.nn.Parameter)


def with_gradient(value: Tensor, linear: Tensor) -> Tensor:
    """``value``, with the gradient of ``linear``."""
    return value.detach() + (linear - linear.detach())


def on_others(function: Any, args: Any, kwargs: Any, moving: list[int], in_place: bool) -> Callable[..., Any]:
    """The operation as a function of its ``moving`` arguments, which leaves them untouched."""

    def apart(*values: Tensor) -> Any:
        changed = dict(zip(moving, values, strict=True))
        given = [changed.get(i, value) for i, value in enumerate(args)]
        return function(given[0].clone() if in_place else given[0], *given[1:], **kwargs)

    return apart


class Operations(TorchFunctionMode):
    """Subclasses define `apply`, which sees each operation once, and the steps of attention one by one."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, (name, in_place) = kwargs or {}, operation_name(function)
        if name not in ("scaled_dot_product_attention", "multi_head_attention_forward"):
            if not args and "input" in kwargs:
                args = (kwargs.pop("input"),)
            return self.apply(name, in_place or kwargs.get("inplace", False), function, args, kwargs)
        if name == "scaled_dot_product_attention":
            return self.attend(*args, **kwargs)
        with self:
            return _body_of(function)(*args, **kwargs)

    def attend(self, *args: Any, **kwargs: Any) -> Tensor:
        """Stands in for ``scaled_dot_product_attention``."""
        with self:
            return _attention(*args, **kwargs)

    def apply(self, name: str, in_place: bool, function: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


def _body_of(function: FunctionType) -> FunctionType:
    """A function of ``torch.nn.functional`` that runs its steps, and does not hand itself back to the mode."""
    names = function.__globals__ | {"has_torch_function": lambda _: False}
    return FunctionType(function.__code__, names, argdefs=function.__defaults__)


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = (each.repeat_interleave(query.shape[-3] // each.shape[-3], -3) for each in (key, value))
    scores = (query * (query.shape[-1] ** -0.5 if scale is None else scale)) @ key.transpose(-2, -1)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is not None:
        scores = scores + attn_mask if attn_mask.is_floating_point() else scores.masked_fill(~attn_mask, -torch.inf)
    return scores.softmax(-1) @ value
