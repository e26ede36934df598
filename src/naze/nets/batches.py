"""The user's tensors as a batch that can be differentiated, and the way back to the user's terms."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.scores import Reading
from naze.models.torch.state import to_numpy
from naze.results.explained import Explained
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError

type Call = Callable[..., Reading]
"""Calls the module with the arguments that it is given."""
type Arguments = dict[Any, Tensor]
"""A module's arguments by name, or by position from 0."""


class Batch:
    """Inputs of one shape. ``x`` is what the methods move, (n, ...), and ``first`` is the position of the first."""

    x: Tensor
    first: int
    default_baseline = "zeros"
    channel_axis = 1
    has_tokens = False
    held: Mapping[Any, Tensor] = {}  # the module's other inputs, where ``x`` is one of several
    row_bytes: int | None = None  # what a pass takes for each input, if that is known

    def __len__(self) -> int:
        return len(self.x)

    @property
    def members(self) -> Array:
        """The position of each input among those of the call, in rising order."""
        return self.first + np.arange(len(self))

    @property
    def grid(self) -> tuple[int, ...]:
        """The positions that a map covers."""
        return tuple(self.x.shape[2:])

    @property
    def has_positions(self) -> bool:
        """Whether it holds an image or a signal."""
        return not self.has_tokens and bool(self.grid)

    def run(self, call: Call, x: Tensor, rows: Tensor) -> Reading:
        """The module on ``x``, whose entries stand in for the inputs ``rows``."""
        raise NotImplementedError

    def describe(self, i: int, values: Array, errors: Array | None, by_area: bool) -> Explained:
        """Input i in the user's terms. ``values`` has its shape, or that of `grid`."""
        raise NotImplementedError

    def baselines(self, baseline: Any) -> Tensor:
        """(n or 1, baselines, ...)."""
        baseline = self.default_baseline if baseline is None else baseline
        if isinstance(baseline, str):
            return (
                torch.zeros_like(self.x[:1, None]) if baseline == "zeros" else self._named_baseline(baseline)[:, None]
            )
        if isinstance(baseline, Real):
            return torch.full_like(self.x[:1, None], float(baseline))
        given, shape = self._references(baseline), self.x.shape[1:]
        given = given[None] if given.shape == shape else given
        if given.shape[1:] != shape or not len(given):
            raise DataError(f"A reference must have the shape of an input, {tuple(shape)}; got {tuple(given.shape)}.")
        return given[None].to(self.x)

    def _named_baseline(self, name: str) -> Tensor:
        if name == "blur" and self.x.ndim > 2:
            from scipy.ndimage import gaussian_filter

            width = [0, 0, *[min(self.grid) / 20] * len(self.grid)]
            return torch.as_tensor(gaussian_filter(to_numpy(self.x), width)).to(self.x)
        raise ArgumentError(
            f"baseline={name!r} does not apply: a tensor is taken as it is, so naze cannot know what black is. "
            "Use 'zeros', 'blur', a number or a tensor."
        )

    def _references(self, given: Any) -> Tensor:
        return as_tensor(given)


def called(call: Call, arguments: Arguments) -> Reading:
    return call(*arguments.values()) if 0 in arguments else call(**arguments)


def as_tensor(value: Any) -> Tensor:
    """A copy, so that neither an in-place layer nor inference mode reaches the user's."""
    if isinstance(value, list) and value and isinstance(value[0], Tensor):
        if len({each.shape for each in value}) > 1:
            raise DataError("The tensors in the list differ in shape. Resize them, or explain each shape by itself.")
        value = torch.stack(value)
    try:
        tensor = value.detach().clone() if isinstance(value, Tensor) else torch.tensor(np.ascontiguousarray(value))
    except (TypeError, ValueError) as error:
        raise DataError(
            f"A network takes numbers, and this input is none ({error}). Encode it as in training."
        ) from error
    if not tensor.numel() or not tensor.isfinite().all():
        raise DataError("The input is empty, or holds NaN or infinity. Fill it as was done in training.")
    return tensor


class TensorBatch(Batch):
    """One tensor, passed under ``key``. ``x`` has its channels first, wherever the module wants them.

    Args:
        axis: The axis of the module's input that holds its channels, or None if it has none.
    """

    def __init__(self, given: Tensor, first: int, key: Any = 0, axis: int | None = 1) -> None:
        self.first, self.key, self.axis = first, key, axis
        self._shape = given.shape[1:]
        self.x = self._channels_first(given)

    def _channels_first(self, given: Tensor) -> Tensor:
        if self.axis is None:
            return given[:, None]
        return given.movedim(self.axis, 1).contiguous()

    def _as_given(self, x: Tensor) -> Tensor:
        if self.axis is None:
            return x[:, 0]
        return x if self.axis == 1 else x.movedim(1, self.axis).contiguous()

    def run(self, call: Call, x: Tensor, rows: Tensor) -> Reading:
        return called(call, {self.key: self._as_given(x)})

    def _references(self, given: Any) -> Tensor:
        tensor = as_tensor(given.get(self.key, ()) if isinstance(given, dict) else given)
        tensor = tensor[None] if tensor.shape == self._shape else tensor
        if tensor.shape[1:] != self._shape:
            raise DataError(
                f"A reference must have the shape of an input, {tuple(self._shape)}; got {tuple(tensor.shape)}."
            )
        return self._channels_first(tensor)

    def data(self, i: int) -> Array:
        return to_numpy(self._as_given(self.x[i : i + 1])[0])

    def describe(self, i: int, values: Array, errors: Array | None, by_area: bool) -> Explained:
        def as_given(array: Array) -> Array:
            is_map = array.ndim < self.x.ndim - 1
            return array if is_map or self.axis == 1 else self._as_given(torch.from_numpy(array)[None])[0].numpy()

        return Explained(
            values=as_given(values), std_error=0.0 if errors is None else as_given(errors), data=self.data(i)
        )
