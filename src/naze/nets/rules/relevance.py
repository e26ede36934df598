"""Layer-wise relevance propagation for transformers (AttnLRP, Achtibat et al. 2024), by rules on operations.

Each operation keeps its value and changes its gradient, so that gradient times input is the input's relevance.

- an activation is its argument times a constant: the slope of its secant from zero
- a normalisation's divisor is a constant, and so is a gate such as the sigmoid in x * sigmoid(x)
- in any other product of two, each factor gets half; so queries and keys get a quarter each, and values a half
- linear layers, softmax and all else keep their gradient

Divisors and gates are known by how they were made, so a model may write out its RMSNorm or its GELU.
"""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

from naze.nets.rules.operations import ACTIVATIONS, PRODUCTS, Operations, moves, on_others
from naze.nets.rules.written_out import WRITTEN_OUT

type Role = Literal["square", "tanh", "factor"]
"""A factor is a divisor or a gate. A sum of squares becomes one, and so does a tanh that is shifted."""

CURVES = (ACTIVATIONS | {"sigmoid", "hardsigmoid", "tanh", "softplus", "softsign"}) - {"relu", "leaky_relu", "prelu"}
FACTORS = {"sigmoid", "hardsigmoid", "erf", "var", "std", "norm", "linalg_norm", "linalg_vector_norm"}
KEEPS_ROLE = {
    *("add", "radd", "sub", "rsub", "mul", "rmul", "div", "rdiv", "rtruediv", "sqrt", "rsqrt", "pow", "reciprocal"),
    *("clamp", "clamp_min", "to", "float", "type", "type_as", "clone", "contiguous", "dropout", "getitem"),
    *("view", "reshape", "unsqueeze", "expand", "expand_as"),
}
RECURRENT = {"lstm", "gru", "rnn_tanh", "lstm_cell", "gru_cell", "rnn_tanh_cell"}
"""Fused, so that no rule reaches their gates."""


class _Share(torch.autograd.Function):
    """The identity, which passes back a share of the gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, share: float) -> Tensor:
        ctx.share = share
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0] * ctx.share, None


class _Secant(torch.autograd.Function):
    """A function by element, whose gradient is (f(x) - f(0)) / x."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, f: Callable[[Tensor], Tensor]) -> Tensor:
        y = f(x)
        step = torch.finfo(x.dtype).eps ** 0.5
        at_zero, below, above = f(x.new_tensor([0, -step, step]))
        ctx.save_for_backward(torch.where(x.abs() < step, (above - below) / (2 * step), (y - at_zero) / x))
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0] * ctx.saved_tensors[0], None


def _shared(x: Tensor, share: float) -> Tensor:
    return _Share.apply(x, share) if moves(x) else x


class Relevance(Operations):
    """Run a forward pass under it. The backward pass may come after the block."""

    def __init__(self) -> None:
        super().__init__()
        self._roles: Any = WeakTensorKeyDictionary()
        self.unruled: set[str] = set()

    def attend(self, query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Stays fused, so that memory does not grow with the square of the tokens."""
        to_values = 0.5 if moves(query) or moves(key) else 1.0
        to_weights = 0.5 if moves(value) else 1.0
        to_each = to_weights / 2 if moves(query) and moves(key) else to_weights
        return torch.nn.functional.scaled_dot_product_attention(
            _shared(query, to_each), _shared(key, to_each), _shared(value, to_values), *args, **kwargs
        )

    def apply(self, name: str, in_place: bool, function: Any, args: Any, kwargs: Any) -> Any:
        moving = [i for i, value in enumerate(args) if moves(value)]
        if name in RECURRENT:
            self.unruled.add(name)
        if not moving or not torch.is_grad_enabled():
            result = function(*args, **kwargs)
            return result.detach() if name in KEEPS_ROLE and moves(result) else result  # such as 1 + weight
        if name in WRITTEN_OUT and name not in FACTORS:
            precise = args[0].to(torch.promote_types(args[0].dtype, torch.float32))
            with self:
                return WRITTEN_OUT[name](precise, *args[1:], **kwargs).to(args[0].dtype)
        role = self._role(name, args, moving)
        rule = self._rule(name, moving, [args[i] for i in moving])
        if rule is None:
            result = function(*args, **kwargs)
        else:
            result = rule(on_others(function, args, kwargs, moving, in_place))
            result = args[0].copy_(result) if in_place else result
        if isinstance(result, Tensor) and (role or in_place):
            self._roles[result] = role
        return result

    def _rule(self, name: str, moving: list[int], xs: list[Tensor]) -> Callable[[Any], Tensor] | None:
        if name in CURVES and moving == [0]:
            return lambda f: _Secant.apply(xs[0], f)
        if len(xs) < 2 or not (name in PRODUCTS or name == "div"):
            return None
        held = [self._roles.get(x) == "factor" for x in xs]
        if name in ("mul", "rmul", "div") and held.count(True) == 1 and (name != "div" or held[1]):
            return lambda f: f(*(x.detach() if is_held else x for x, is_held in zip(xs, held, strict=True)))
        added = int(name == "baddbmm" and moving[0] == 0)
        if name == "div" or len(xs) - added < 2:
            return None
        return lambda f: f(*xs[:added], *(_shared(x, 1 / (len(xs) - added)) for x in xs[added:]))

    def _role(self, name: str, args: Any, moving: list[int]) -> Role | None:
        """What the result of an operation is, from what its arguments are."""
        roles = {self._roles.get(args[i]) for i in (moving[:1] if name.endswith("_as") else moving)}
        if name in FACTORS or (roles == {"factor"} and name in KEEPS_ROLE):
            return "factor"
        if name == "tanh":
            return "tanh"
        other = args[1] if len(args) > 1 else None
        is_number = isinstance(other, int | float)
        if name == "square" or (name == "pow" and is_number and other == 2) or (name == "mul" and other is args[0]):
            return "square"
        if roles == {"square"} and name in ("mean", "sum"):
            return "factor"
        return "factor" if roles == {"tanh"} and name in ("add", "radd") and is_number else None
