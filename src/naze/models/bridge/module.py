"""The PyTorch module that stands for a model of another library."""

from collections.abc import Callable
from copy import deepcopy
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.data.photos import unknown_scale
from naze.models.bridge import bridge
from naze.models.feeds import in_sizes, side_by_side
from naze.models.torch.network import Link
from naze.models.torch.state import to_numpy
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError, name_of

Pass = Callable[[list[Array]], list[Any]]
CELLS_PER_INPUT_CELL = 4
"""Makes batches smaller than for a plain prediction, since a backward pass holds every layer's output."""


class Bridge(torch.nn.Module):
    """Called with tensors, it gives tensors that have gradients.

    Attributes:
        model: The user's object.
        link: What its outputs mean, where it says so.
        ends_in: The softmax or sigmoid that it is known to end in.
        is_opaque: Whether its operations are hidden from PyTorch.
    """

    link: Link | None = None
    ends_in: Link | None = None
    is_opaque = True

    def __init__(self, model: Any, dtype: str) -> None:
        super().__init__()
        self.model = model
        self.__name__ = name_of(model)
        if not isinstance(model, torch.nn.Module):
            self.register_buffer("precision", torch.zeros(0, dtype=getattr(torch, dtype)))

    def __deepcopy__(self, memo: Any) -> "Bridge":
        """A copy is only made to change its weights."""
        if self.is_opaque:
            raise UnsupportedModelError("naze changes a network's weights only in PyTorch, not in JAX or TensorFlow.")
        return bridge(deepcopy(self.model, memo))

    def own_call(self, *args: Tensor, **kwargs: Tensor) -> Any:
        """For the witness: the user's object, called as they would call it."""
        raise NotImplementedError

    def as_given(self) -> Callable[..., Any]:
        """`own_call` under the model's name. It is a new object each time, so no earlier answer is relied on."""

        def call(*args: Tensor, **kwargs: Tensor) -> Any:
            return self.own_call(*args, **kwargs)

        call.__name__ = self.__name__
        return call

    def channel_axis(self, x: Tensor) -> int | None:
        """Of a batch; None if it has none."""
        raise NotImplementedError

    def lacks_batch_axis(self, shape: tuple[int, ...]) -> bool:
        return False

    def takes_recordings(self, x: Tensor) -> bool:
        """Whether it is seen to convolve rows of (n, samples) as signals of one channel."""
        return False

    def preprocessing(self) -> Callable[[Any], Tensor]:
        """From a photo to the input, where the model shows that itself."""
        raise unknown_scale(self.__name__)

    def refuse_rules(self) -> None:
        if self.is_opaque:
            raise UnsupportedModelError(
                f"This method changes a network's operations, and those of {self.__name__} are not PyTorch's. Use "
                "naze.integrated_gradients or naze.saliency."
            )


def to_torch(array: Any) -> Tensor:
    values = np.array(array)
    is_half = "float16" in values.dtype.name
    return torch.from_numpy(values.astype(np.float32) if is_half else values)


def in_compiled_sizes(call: Pass, tensors: list[Tensor], cells: int) -> list[Tensor]:
    """``call`` on batches of a few sizes only. ``cells`` are those of one input."""
    first: list[Tensor] = []

    def joined(arrays: list[Array]) -> Array:
        first[:] = map(to_torch, call(arrays))
        if any(each.shape[:1] != (len(arrays[0]),) for each in first):
            raise UnsupportedModelError(
                f"The model returned shapes {[tuple(each.shape) for each in first]} for {len(arrays[0])} inputs. It "
                "must give scores for each; for a function of one input, pass jax.vmap(function)."
            )
        return side_by_side(first)

    flat = torch.from_numpy(in_sizes(joined, list(map(to_numpy, tensors)), cells_per_row=CELLS_PER_INPUT_CELL * cells))
    pieces = torch.split(flat, [prod(each.shape[1:]) for each in first], 1)
    return [piece.reshape(-1, *each.shape[1:]).to(each.dtype) for piece, each in zip(pieces, first, strict=True)]


class Attached(torch.autograd.Function):
    """Outputs that were computed elsewhere, joined to the tensors that they depend on."""

    @staticmethod
    def forward(context: Any, outputs: list[Tensor], pull: Callable[..., list[Tensor]], *sources: Tensor) -> Any:
        context.pull = pull
        return tuple(each.clone() for each in outputs)

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> Any:
        return None, None, *context.pull(list(slopes))


def attached(
    outputs: list[Tensor], sources: list[Tensor], given: list[Tensor], pull: Callable[[list[Array], list[Array]], Any]
) -> list[Tensor]:
    """``pull`` takes a batch of ``given`` and of the gradients at the outputs, and gives those at the ``sources``."""
    n, cells = len(given), sum(each[0].numel() for each in given)

    def in_batches(slopes: list[Tensor]) -> list[Tensor]:
        return in_compiled_sizes(lambda arrays: pull(arrays[:n], arrays[n:]), [*given, *slopes], cells)

    return list(Attached.apply(outputs, in_batches, *sources))


def split_by_kind(parts: list[Any]) -> tuple[list[Any], dict[int, Any]]:
    """The inputs of floats, which have gradients, and the others by their positions."""
    fixed = {j: part for j, part in enumerate(parts) if "float" not in str(part.dtype)}
    return [part for j, part in enumerate(parts) if j not in fixed], fixed


def rejoined(moved: list[Any], fixed: dict[int, Any]) -> list[Any]:
    rest = iter(moved)
    return [fixed[j] if j in fixed else next(rest) for j in range(len(moved) + len(fixed))]
