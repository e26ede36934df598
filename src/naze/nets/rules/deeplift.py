"""DeepLIFT's multipliers (Shrikumar et al. 2017), by rules on operations.

The reference goes through the network first, and each nonlinear operation's inputs are recorded. When the input
follows, each such operation keeps its value but takes the gradient of a linear map L with L(x - r) = f(x) - f(r).
By the chain rule, gradient times (input - reference) then sums to the change in the output.

- one argument, by element: L = (f(x) - f(r)) / (x - r)
- a product of two: its gradient at their midpoints, which gives the two factors' Shapley values
- a maximum: a blend of its gradients at x and at r, which bracket the change
- softmax: with l the logarithmic mean of the two outputs, L(d) = l (d - sum(l d) / sum(l))
- normalisations and quotients are written out in those terms
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from naze.nets.rules.operations import ACTIVATIONS, PRODUCTS, Operations, moves, on_others, with_gradient
from naze.nets.rules.written_out import WRITTEN_OUT
from naze.runtime.errors import UnsupportedModelError

BY_ELEMENT = ACTIVATIONS | {
    *("sigmoid", "hardsigmoid", "log_sigmoid", "tanh", "softplus", "softsign", "tanhshrink", "softshrink", "threshold"),
    *("exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "square", "pow", "rpow", "reciprocal", "rdiv", "rtruediv"),
    *("abs", "erf", "sin", "cos", "clamp", "clamp_min", "clamp_max"),
}
LINEAR = {
    *("add", "radd", "sub", "rsub", "neg", "mul", "rmul", "div", "matmul", "bmm", "addmm", "einsum", "linear"),
    *("sum", "mean", "batch_norm", "pad", "cat", "stack", "split", "chunk", "unbind", "getitem", "setitem", "get"),
    *("gather", "roll", "flip", "view", "reshape", "flatten", "unflatten", "permute", "transpose", "movedim"),
    *("squeeze", "unsqueeze", "expand", "expand_as", "repeat", "contiguous", "clone", "to", "float", "type"),
    *("type_as", "masked_fill", "interpolate", "unfold", "copy", "view_as"),
}


class DeepLift(Operations):
    """Run the reference under it, set ``recording`` to False, and run the input. Both must require gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.recording = True
        self.tape: deque[Tensor] = deque()
        self.unruled: dict[str, None] = {}
        self.dtypes: set[torch.dtype] = set()

    def _reference(self, x: Tensor) -> Tensor | None:
        if self.recording:
            self.tape.append(x.detach().clone())
            return None
        if not self.tape or self.tape[0].shape != x.shape:
            raise UnsupportedModelError("The network takes another path for the reference than for the input.")
        return self.tape.popleft()

    def apply(self, name: str, in_place: bool, function: Any, args: Any, kwargs: Any) -> Any:
        moving = [i for i, value in enumerate(args) if moves(value)]
        self.dtypes.update(args[i].dtype for i in moving)
        rule = self._rule(name, moving, args, kwargs) if moving else None
        if rule is None:
            result = function(*args, **kwargs)
            known = name in LINEAR or any(part in name for part in ("conv", "avg_pool", "dropout"))
            if not known and any(map(moves, result if isinstance(result, tuple) else [result])):
                self.unruled[name] = None
            return result
        result = rule(on_others(function, args, kwargs, moving, in_place), *(args[i] for i in moving))
        return args[0].copy_(result) if in_place else result

    def _rule(self, name: str, moving: list[int], args: Any, kwargs: Any) -> Callable[..., Any] | None:
        if name in BY_ELEMENT and len(moving) == 1:
            return self._secant
        if name in PRODUCTS and len(moving) == 2:
            return self._product
        if name == "div" and 1 in moving and not kwargs.get("rounding_mode"):
            return lambda *_: self._written_out(lambda: args[0] * args[1].reciprocal())
        if name in ("softmax", "log_softmax"):
            dim = args[1] if len(args) > 1 else kwargs.get("dim")
            return lambda f, x: self._softmax(f, x, -1 if dim is None else dim, name == "log_softmax")
        if "max_pool" in name or name in ("amax", "amin", "max", "min", "maximum", "minimum"):
            return self._maximum
        if name in WRITTEN_OUT:
            return lambda *_: self._written_out(lambda: WRITTEN_OUT[name](*args, **kwargs))
        return None

    def _written_out(self, steps: Callable[[], Tensor]) -> Tensor:
        with self:
            return steps()

    def _secant(self, f: Callable[..., Tensor], x: Tensor) -> Tensor:
        if (r := self._reference(x)) is None:
            return f(x)
        point = x.detach()
        y, change = f(point), point - r
        middle = ((point + r) / 2).requires_grad_()
        (tangent,) = torch.autograd.grad(f(middle).sum(), middle)
        tiny = change.abs() <= min(100 * torch.finfo(x.dtype).eps, 0.02) * (point.abs() + r.abs())
        return with_gradient(y, x * torch.where(tiny, tangent, (y - f(r)) / change))

    def _product(self, f: Callable[..., Tensor], a: Tensor, b: Tensor) -> Tensor:
        ra, rb = self._reference(a), self._reference(b)
        if ra is None or rb is None:
            return f(a, b)
        return with_gradient(f(a.detach(), b.detach()), f(a - (a.detach() - ra) / 2, b - (b.detach() - rb) / 2))

    def _softmax(self, f: Callable[..., Tensor], x: Tensor, dim: int, logarithm: bool) -> Tensor:
        if (r := self._reference(x)) is None:
            return f(x)
        ours, theirs = x.detach().log_softmax(dim), r.log_softmax(dim)
        gap = (ours - theirs).abs().nan_to_num(0).clamp(min=1e-20)
        mean = torch.maximum(ours, theirs).exp() * -torch.expm1(-gap) / gap
        finite = torch.where(x.abs() < 1e30, x, 0)  # a mask may have put infinity there
        shifted = finite - (mean * finite).sum(dim, keepdim=True) / mean.sum(dim, keepdim=True)
        return with_gradient(f(x.detach()), shifted if logarithm else mean * shifted)

    def _maximum(self, f: Callable[..., Any], *xs: Tensor) -> Any:
        references = [r for x in xs if (r := self._reference(x)) is not None]
        given = f(*xs)
        if not references:
            return given

        def values(*points: Tensor) -> Tensor:
            return result[0] if isinstance(result := f(*points), tuple) else result  # type: ignore[no-any-return]

        changes = tuple(x.detach() - r for x, r in zip(xs, references, strict=True))
        y, at_input = torch.autograd.functional.jvp(values, tuple(x.detach() for x in xs), changes)  # type: ignore[no-untyped-call]
        y0, at_reference = torch.autograd.functional.jvp(values, tuple(references), changes)  # type: ignore[no-untyped-call]
        blend = ((y - y0 - at_reference) / (at_input - at_reference)).nan_to_num(0.5, 0.5, 0.5).clamp(0, 1)
        from_reference = values(*(x - x.detach() + r for x, r in zip(xs, references, strict=True)))
        result = with_gradient(y, blend * values(*xs) + (1 - blend) * from_reference)
        if not isinstance(given, tuple):
            return result
        return type(given)((result, *given[1:]))
