"""Catching a layer's feature maps, and laying them out on the input."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from naze.models.bridge import is_bridge
from naze.nets.runner import Runner
from naze.nets.trace import is_map

MOST_EXTRA_TOKENS = 9


@dataclass(frozen=True)
class Layout:
    """How a tensor holds maps: over which grid, with the channels first or last, after how many other tokens."""

    grid: tuple[int, ...]
    channels_last: bool = False
    extra: int = 0

    def maps(self, tensor: Tensor) -> Tensor:
        """(n, channels, *grid)."""
        if self.channels_last:
            tensor = tensor.flatten(1, -2)[:, self.extra :].transpose(1, 2)
        return tensor.reshape(*tensor.shape[:2], *self.grid)


def token_layout(n_tokens: int, grid: tuple[int, ...]) -> Layout | None:
    """Square patches of the input, after a class token or a few registers."""
    for extra in range(MOST_EXTRA_TOKENS + 1):
        for patch in range(1, min(grid) + 1):
            for cells in (tuple(size // patch for size in grid), tuple(-(-size // patch) for size in grid)):
                if prod(cells) + extra == n_tokens and prod(cells) > 1:
                    return Layout(cells, True, extra)
    return None


def layout_of(shape: tuple[int, ...], runner: Runner) -> Layout | None:
    grid = runner.batch.grid
    if runner.batch.has_tokens and shape[:-1] == grid:
        return Layout(grid, True)
    if len(shape) == len(grid) + 1:
        if len(grid) == 1 and shape[:1] == grid != shape[1:]:  # the steps of a recurrent layer
            return Layout(grid, True)
        options = [Layout(shape[1:]), Layout(shape[:-1], True)][: 1 + (len(grid) > 1)]
        for option in options:  # the one with the input's proportions
            ratios = [own / size for own, size in zip(option.grid, grid, strict=True)]
            slack = max(1.5 / size for size in grid)
            if prod(option.grid) > 1 and max(ratios) <= 1.1 and max(ratios) - min(ratios) <= slack:
                return option
        return options[0] if min(shape[1:]) > 1 and shape[-1] <= grid[-1] else None
    return token_layout(shape[0], grid) if len(shape) == 2 == len(grid) else None


@dataclass(frozen=True)
class Layer:
    """A module's output; or, with ``count``, the result of that many-th operation that gives ``shape``.

    Of a module that runs several times, ``call`` says which counts; by default the last.
    """

    name: str
    layout: Layout
    shape: tuple[int, ...]
    count: int = 0
    call: int = 0
    shares: tuple[float, ...] = ()  # of each axis of its maps, that lie over the input and not over padding


class _Catch(TorchFunctionMode):
    def __init__(self, layer: Layer, caught: list[Tensor]) -> None:
        super().__init__()
        self.layer, self.caught, self.seen = layer, caught, 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if is_map(result) and result.shape[1:] == self.layer.shape:
            self.seen += 1
            if self.seen == self.layer.count:
                return _held(result, self.caught)
        return result


def _held(tensor: Tensor, caught: list[Tensor]) -> Tensor:
    """The graph starts here. The network goes on with a copy, which it may change in place."""
    caught[:] = [tensor if tensor.requires_grad else tensor.detach().requires_grad_()]
    return caught[0].clone()


@contextmanager
def catching(module: Any, layer: Layer) -> Iterator[tuple[list[Tensor], Any]]:
    """A list that will hold the layer's output, and the rules to run the pass under."""
    caught: list[Tensor] = []
    if is_bridge(module):
        with module.catching(layer.count - 1, lambda maps: _held(maps, caught)):
            yield caught, None
        return
    if layer.count:
        yield caught, _Catch(layer, caught)
        return

    calls = count(1)

    def hook(part: Any, args: Any, output: Any) -> Any:
        if layer.call not in (0, next(calls)):
            return output
        if isinstance(output, dict):
            output[next(iter(output))] = _held(next(iter(output.values())), caught)
            return output
        return (
            _held(output, caught)
            if isinstance(output, Tensor)
            else type(output)([_held(output[0], caught), *output[1:]])
        )

    with module.get_submodule(layer.name).register_forward_hook(hook):
        yield caught, None


def enlarged(maps: Tensor, grid: tuple[int, ...]) -> Tensor:
    """(n, channels, ...) on the input's own grid."""
    mode = ("linear", "bilinear", "trilinear")[len(grid) - 1]
    return maps if maps.shape[2:] == grid else torch.nn.functional.interpolate(maps, grid, mode=mode)
