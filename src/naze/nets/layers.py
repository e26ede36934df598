"""Catching a layer's feature maps, and laying them out on the input."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from naze.nets.runner import Rules, Runner
from naze.nets.trace import is_map

MOST_EXTRA_TOKENS = 9
KEPT_FINDINGS = 256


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
        is_convolved = any(each.shape[1:] == shape and each.received for each in runner.trace.operations)
        return options[0] if min(shape[1:]) > 1 and (shape[-1] <= grid[-1] or is_convolved) else None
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

    @property
    def holds_tokens(self) -> bool:
        """Those of a transformer, or the steps of a recurrent layer."""
        return len(self.shape) == 2 and self.layout.channels_last


class Inside:
    """What maps need of a network's layers, whichever library holds them."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    @property
    def places(self) -> dict[Any, Any]:
        """What was measured of its layers. It lasts as long as the network has the same parts."""
        raise NotImplementedError

    def remembered[Found](self, what: Any, measure: Callable[[], Found]) -> Found:
        """Measured once for each shape of input."""
        batch, known = self.runner.batch, self.places
        key = what, batch.x.shape[1:], getattr(batch, "key", None), getattr(batch, "axis", None)
        if key not in known:
            if len(known) >= KEPT_FINDINGS:
                known.clear()
            known[key] = measure()
        found: Found = known[key]
        return found

    @property
    def has_backbone(self) -> bool:
        """Whether it is a detector or a segmenter, whose head draws on several stages by design."""
        return self.runner.is_local

    def lines_up(self, layer: Layer) -> bool:
        """Whether what is taken for the layer's grid runs along the input's axes, as far as can be told."""
        raise NotImplementedError

    def mixes_positions(self, layer: Layer) -> bool:
        """Whether attention, recurrence or dilation has moved evidence from one of the layer's positions to another."""
        raise NotImplementedError

    def find(self, asked: Any) -> Layer:
        """The layer that the user names; for None, the one whose maps explain the output."""
        raise NotImplementedError

    def first_maps(self) -> Layer | None:
        """The first convolution over the input."""
        raise NotImplementedError

    def catching(self, layer: Layer) -> AbstractContextManager[tuple[list[Tensor], Rules]]:
        """A list that will hold the layer's output, and the rules to run the pass under."""
        raise NotImplementedError

    def narrowly(self, layer: Layer, x: Tensor) -> Tensor:
        """A tensor like the layer's output, whose gradient reaches ``x`` through the middle of each kernel."""
        raise NotImplementedError

    def held_still(self, layer: Layer, x: Tensor, others: Tensor) -> list[Tensor]:
        """The outputs of one input ``x``, then those of each of ``others`` while the layer stays as it was for it."""
        raise NotImplementedError

    def last_bias(self) -> Tensor | None:
        raise NotImplementedError


def sums_up(before: tuple[int, ...], after: tuple[int, ...]) -> bool:
    """Whether going from one grid to the other pools for the head, and does not merely halve the maps."""
    return max(old / new for old, new in zip(before, after, strict=True)) >= 3


class _Catch(TorchFunctionMode):
    def __init__(self, layer: Layer, hold: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.layer, self.hold, self.seen = layer, hold, 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if is_map(result) and result.shape[1:] == self.layer.shape:
            self.seen += 1
            if self.seen == self.layer.count:
                return self.hold(result)
        return result


def held(tensor: Tensor, caught: list[Tensor]) -> Tensor:
    """The graph starts here. The network goes on with a copy, which it may change in place."""
    caught[:] = [tensor if tensor.requires_grad else tensor.detach().requires_grad_()]
    return caught[0].clone()


@contextmanager
def catching(
    module: Any, layer: Layer, keep: Callable[[Tensor, list[Tensor]], Tensor] = held
) -> Iterator[tuple[list[Tensor], Rules]]:
    """`Inside.catching` for a PyTorch module."""
    caught: list[Tensor] = []

    def hold(tensor: Tensor) -> Tensor:
        return keep(tensor, caught)

    if layer.count:
        yield caught, _Catch(layer, hold)
        return

    calls = count(1)

    def hook(part: Any, args: Any, output: Any) -> Any:
        if layer.call not in (0, next(calls)):
            return output
        if isinstance(output, dict):
            output[next(iter(output))] = hold(next(iter(output.values())))
            return output
        return hold(output) if isinstance(output, Tensor) else type(output)([hold(output[0]), *output[1:]])

    with module.get_submodule(layer.name).register_forward_hook(hook):
        yield caught, None


def enlarged(maps: Tensor, grid: tuple[int, ...]) -> Tensor:
    """(n, channels, ...) on the input's own grid."""
    mode = ("linear", "bilinear", "trilinear")[len(grid) - 1]
    return maps if maps.shape[2:] == grid else torch.nn.functional.interpolate(maps, grid, mode=mode)
