"""Finding the layer whose feature maps explain a class, catching them, and laying them out on the input."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from naze.models.bridge import is_bridge
from naze.nets.runner import Runner
from naze.nets.trace import Operation, is_map, keeps_places
from naze.runtime.errors import ArgumentError, UnsupportedModelError
from naze.runtime.validation import suggestion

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
    """A module's output; or, with ``count``, the result of that many-th operation that gives ``shape``."""

    name: str
    layout: Layout
    shape: tuple[int, ...]
    count: int = 0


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

    def hook(part: Any, args: Any, output: Any) -> Any:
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


def find_layer(runner: Runner, asked: Any) -> Layer:
    if is_bridge(runner.module):
        from naze.nets.keras_maps import keras_layer

        return keras_layer(runner, asked)
    if not runner.batch.grid:
        raise UnsupportedModelError(
            "A map lies over one image, signal or text, and this input is a table or several tensors. Use "
            "naze.integrated_gradients; or wrap the network in a module that takes one input and holds the others."
        )
    check_places(runner)
    if asked is not None:
        return _named(runner, asked)
    trace = runner.trace
    if not runner.batch.has_tokens and _gives_several_objects(runner):
        raise UnsupportedModelError(
            f"The network gives a list of objects, of shape {trace.output}, whose last layers have no place in the "
            "image. Name a layer of its backbone with layer=."
        )
    layer: Layer | None = trace.layer if runner.session.selects else None  # a function may read other tokens
    layer = layer or _token_layer(runner) or _last_maps(runner)
    if layer is None:
        raise UnsupportedModelError(
            "naze finds no feature maps in this network: it has no convolution or tokens over the input, or is "
            "TorchScript. Name a layer with layer=, or use naze.integrated_gradients."
        )
    if runner.session.selects:
        trace.layer = layer
    return layer


def check_places(runner: Runner) -> None:
    """A map is stretched over the whole input, so the network must not have moved its positions."""
    trace = runner.trace
    if trace.keeps_places is None:
        trace.keeps_places = runner.batch.has_tokens or keeps_places(runner.first_returns, runner.x)
    if not trace.keeps_places:
        raise UnsupportedModelError(
            "The network crops, flips or turns its input before its first layer, so a map would lie in the wrong "
            "place. Do that outside it, as preprocess= does for photos; or use naze.integrated_gradients."
        )


def _gives_several_objects(runner: Runner) -> bool:
    output = runner.trace.output
    return len(output) == 2 == len(runner.batch.grid) and min(output) > 1


def _named(runner: Runner, asked: Any) -> Layer:
    if isinstance(asked, list | tuple) and len(asked) == 1:  # as the grad-cam package takes it
        asked = asked[0]
    if not isinstance(asked, str | torch.nn.Module):
        raise ArgumentError(f"layer must be one module of the network, or its name; got a {type(asked).__name__}.")
    shapes = dict(runner.trace.layers)
    name = next((name for name, part in runner.module.named_modules() if part is asked), asked)
    if name not in shapes:
        raise ArgumentError(f"The network runs no layer {asked!r}. {suggestion(name, reversed(shapes))}")
    if (layout := layout_of(shapes[name], runner)) is None:
        raise ArgumentError(
            f"The layer {name!r} gives shape {shapes[name]}, which is no map of the input. Name an earlier one."
        )
    return Layer(name, layout, shapes[name])


def _last_maps(runner: Runner) -> Layer | None:
    """The tensor that is pooled, which may come from a function and not from a module."""
    trace, rank = runner.trace, len(runner.batch.grid) + 1
    maps = [each for each in trace.operations if each.shape[0] == 1 and len(each.shape) == rank + 1]
    if len(trace.output) == rank and prod(trace.output[1:]) > 1:  # a segmenter, whose last maps are its own scores
        while maps and maps[-1].shape[1] == trace.output[0]:
            maps.pop()
    while maps:
        shape = maps[-1].shape[1:]
        layout = layout_of(shape, runner)
        last = max(i for i, each in enumerate(trace.operations) if each is maps[-1])
        alike = []
        while maps and maps[-1].shape[1:] == shape:
            alike.append(maps.pop())
        maker, convolved = alike[-1], any("conv" in each.name for each in alike)
        pools_for_head = maps and _sums_up(maker, maps[-1]) and not convolved
        if layout is not None and not pools_for_head:
            name = next((name for name, own in reversed(trace.layers) if own == shape), "the last feature maps")
            return Layer(name, layout, shape, sum(each.shape[1:] == shape for each in trace.operations[: last + 1]))
    return None


def _sums_up(operation: Operation, before: Operation) -> bool:
    """Whether it pools for the head, and does not merely halve the maps between two blocks."""
    shrinks = max(old / new for old, new in zip(before.shape[2:], operation.shape[2:], strict=True))
    return "pool" in operation.name and ("adaptive" in operation.name or shrinks >= 3)


def _token_layer(runner: Runner) -> Layer | None:
    """In a transformer, the last block's tokens that still reach the output.

    After the last attention only the class token does, so a map from there would be blank.
    """
    layers = [
        Layer(name, layout, shape) for name, shape in runner.trace.layers[-80:] if (layout := layout_of(shape, runner))
    ]
    tokens = [layer for layer in layers if len(layer.shape) == 2 and layer.layout.channels_last]
    norms = [layer for layer in tokens if "Norm" in type(runner.module.get_submodule(layer.name)).__name__]
    if not norms or layers[-1] not in tokens:
        return None
    with ExitStack() as stack:
        caught = [stack.enter_context(catching(runner.module, layer))[0] for layer in norms[-6:]]
        scores = runner.scores(runner.x[:1], runner.rows[:1])
    first = np.zeros(1, int)
    picked = (
        scores[0, 0] if runner.session.selects else runner.session.choose(np.zeros((1, 1)), first).each(scores, first)
    )
    gradients = runner.back(picked, [each[0] for each in caught])
    for layer, gradient in zip(norms[-6:][::-1], gradients[::-1], strict=True):
        if layer.layout.maps(gradient).any(1).sum() > 1:
            return layer
    return None


def enlarged(maps: Tensor, grid: tuple[int, ...]) -> Tensor:
    """(n, channels, ...) on the input's own grid."""
    mode = ("linear", "bilinear", "trilinear")[len(grid) - 1]
    return maps if maps.shape[2:] == grid else torch.nn.functional.interpolate(maps, grid, mode=mode)
