"""Finding the layer whose feature maps explain an output."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import dropwhile
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from naze.nets.layers import Layer, Layout, catching, layout_of, sums_up
from naze.nets.runner import Runner
from naze.nets.trace import Operation, Output, Source, is_map
from naze.runtime.errors import ArgumentError, NoMapError
from naze.runtime.validation import suggestion

type Sources = tuple[Source, ...]
type Test = Callable[[Layer], bool]

PRODUCTS = ("matmul", "bmm", "baddbmm", "einsum", "tensordot")
"""The operations of which attention is written by hand."""


def find_layer(runner: Runner, asked: Any, lines_up: Test) -> Layer:
    return _chosen(runner, lines_up) if asked is None else _named(runner, asked)


def first_maps(runner: Runner) -> Layer | None:
    first = next((each for each in _maps_among(runner, ("own", "shared")) if each.name.startswith("conv")), None)
    return first and _result_of(runner, first, Layout(first.shape[2:]))


def _chosen(runner: Runner, lines_up: Test) -> Layer:
    trace = runner.trace
    layer: Layer | None = trace.layer if runner.session.selects else None  # a function may read other tokens
    layer = layer or _found(runner, ("own",), lines_up)
    if layer is None and runner.batch.held:  # the inputs are joined before any maps are made
        layer = _found(runner, ("own", "shared"), lines_up)
    if layer is None:
        raise NoMapError(
            "naze finds no feature maps in this network: it has no convolution or tokens along the input's axes, takes "
            "frames or tiles as a batch, has maps only just before its output, or is TorchScript. Use naze.explain, "
            "which finds a method that serves, or name a layer with layer=."
        )
    if runner.session.selects:
        trace.layer = layer
    return layer


def has_backbone(runner: Runner) -> bool:
    is_dense = len(runner.batch.grid) > 1 and sum(size > 1 for size in runner.trace.output) > 1
    return (is_dense or runner.is_local) and not runner.batch.has_tokens


def _found(runner: Runner, sources: Sources, lines_up: Test) -> Layer | None:
    if has_backbone(runner):
        return _end_of_backbone(runner, sources)
    return _token_layer(runner, sources) or next(filter(lines_up, _last_maps(runner, sources)), None)


def _named(runner: Runner, asked: Any) -> Layer:
    """Of a list of layers, the first that this input passes through."""
    listed = list(asked) if isinstance(asked, list | tuple) else [asked]
    if len(listed) != 1 and not runner.batch.held:  # the grad-cam package takes a list of one
        raise ArgumentError(f"layer must be one module of the network, or its name; got {len(listed)}.")
    for name in [_name_of(runner, each) for each in listed]:
        calls = [each for each in runner.trace.layers if each.name == name and each.source != "other"]
        if not calls:
            continue
        if (layout := layout_of(calls[-1].shape, runner)) is None:
            raise ArgumentError(
                f"The layer {name!r} gives shape {calls[-1].shape}, which is no map of the input. Name an earlier one."
            )
        return _output_of(runner, calls[-1], layout)
    raise NoMapError("No image or signal among the inputs passes through that layer. Name another as layer=.")


def _name_of(runner: Runner, asked: Any) -> str:
    if not isinstance(asked, str | torch.nn.Module):
        raise ArgumentError(f"layer must be one module of the network, or its name; got a {type(asked).__name__}.")
    names = dict.fromkeys(each.name for each in runner.trace.layers)
    name = next((name for name, part in runner.module.named_modules() if part is asked), asked)
    if not isinstance(name, str) or name not in names:
        raise ArgumentError(f"The network runs no layer {asked!r}. {suggestion(name, reversed(names))}")
    return name


def _output_of(runner: Runner, output: Output, layout: Layout) -> Layer:
    calls = [each for each in runner.trace.layers if each.name == output.name] if runner.batch.held else []
    call = next((j for j, each in enumerate(calls, 1) if each is output), 0)
    return Layer(output.name, layout, output.shape, call=call)


def _result_of(runner: Runner, operation: Operation, layout: Layout) -> Layer:
    trace, shape = runner.trace, operation.shape[1:]
    alike = [each for each in trace.operations if each.shape[1:] == shape]
    count = next(j for j, each in enumerate(alike, 1) if each is operation)
    counts = {id(each): j for j, each in enumerate(alike[:count], 1) if each.source == operation.source}
    earlier = [each for each in trace.layers if id(each.made_by) in counts]
    names = [each.name for each in sorted(earlier, key=lambda each: counts[id(each.made_by)])]
    return Layer(names[-1] if names else "the last feature maps", layout, shape, count)


def _features(runner: Runner) -> list[Operation]:
    """Without the first operations, which only scale or rearrange the input; nor a recurrent layer's blank state."""
    operations = [each for each in runner.trace.operations if "zeros" not in each.name]
    if runner.batch.has_tokens:
        return operations
    if any(each.name.startswith("conv") for each in operations):
        return list(dropwhile(lambda each: not each.name.startswith("conv"), operations))
    return list(dropwhile(lambda each: prod(each.shape) == runner.x[0].numel(), operations))


def _maps_among(runner: Runner, sources: Sources) -> list[Operation]:
    rank = len(runner.batch.grid) + 2
    operations = _features(runner)
    return [each for each in operations if each.shape[0] == 1 and len(each.shape) == rank and each.source in sources]


def _last_maps(runner: Runner, sources: Sources) -> Iterator[Layer]:
    """The tensor that is pooled, which may come from a function and not from a module; then those of earlier shapes."""
    trace, rank = runner.trace, len(runner.batch.grid) + 1
    maps = _maps_among(runner, sources)
    if len(trace.output) == rank and prod(trace.output[1:]) > 1:  # a segmenter, whose last maps are its own scores
        while maps and maps[-1].shape[1] == trace.output[0]:
            maps.pop()
    seen = set()
    while maps:
        shape = maps[-1].shape[1:]
        layout = layout_of(shape, runner)
        last = maps[-1]
        alike = []
        while maps and maps[-1].shape[1:] == shape:
            alike.append(maps.pop())
        maker, convolved = alike[-1], any("conv" in each.name for each in alike)
        pools_for_head = maps and _pools_for_head(maker, maps[-1]) and not convolved
        if layout is not None and not pools_for_head and shape not in seen:
            seen.add(shape)
            yield _result_of(runner, last, layout)


def _pools_for_head(operation: Operation, before: Operation) -> bool:
    return "pool" in operation.name and ("adaptive" in operation.name or sums_up(before.shape[2:], operation.shape[2:]))


def _token_layer(runner: Runner, sources: Sources) -> Layer | None:
    """In a transformer, the last block's tokens that still reach the output.

    After the last attention only the class token does, so a map from there would be blank.
    """
    outputs = [each for each in runner.trace.layers if each.source in sources][-80:]
    layers = [_output_of(runner, each, layout) for each in outputs if (layout := layout_of(each.shape, runner))]
    tokens = [layer for layer in layers if layer.holds_tokens]
    norms = [layer for layer in tokens if "Norm" in type(runner.module.get_submodule(layer.name)).__name__]
    if not norms or layers[-1] not in tokens:
        return None
    with ExitStack() as stack:
        caught = [stack.enter_context(catching(runner.module, layer))[0] for layer in norms[-6:]]
        scores = runner.scores(runner.x[:1], runner.rows[:1])
    picked = _some_output(runner, scores)
    gradients = runner.back(picked, [each[0] for each in caught])
    for layer, gradient in zip(norms[-6:][::-1], gradients[::-1], strict=True):
        if layer.layout.maps(gradient).any(1).sum() > 1:
            return layer
    return None


def _some_output(runner: Runner, scores: Tensor) -> Tensor:
    """Of the first input: one that depends on the network as the one explained does."""
    if runner.session.selects:
        return scores[0, 0]
    first = np.zeros(1, int)
    picked: Tensor = runner.session.choose(np.zeros((1, 1)), first).each(scores, first)
    return picked


class _Reached(TorchFunctionMode):
    """For each map of some shapes, in order, notes whether any gradient arrives."""

    def __init__(self, shapes: set[tuple[int, ...]]) -> None:
        super().__init__()
        self.by_shape: dict[tuple[int, ...], list[bool]] = {shape: [] for shape in shapes}

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if is_map(result) and (found := self.by_shape.get(tuple(result.shape[1:]))) is not None:
            if result.requires_grad:
                result.register_hook(partial(self._note, found, len(found)))
            found.append(False)
        return result

    @staticmethod
    def _note(found: list[bool], j: int, gradient: Tensor) -> None:
        found[j] = bool(gradient.any())


def _drawn_on(runner: Runner, shapes: set[tuple[int, ...]]) -> list[Operation]:
    """The operations that give one of these shapes and move the output explained."""
    x, reached = runner.x[:1].detach().requires_grad_(), _Reached(shapes)
    runner.back(_some_output(runner, runner.scores(x, runner.rows[:1], reached)), [x])
    in_turn = {shape: iter(found) for shape, found in reached.by_shape.items()}
    operations = runner.trace.operations
    return [each for each in operations if each.shape[1:] in shapes and next(in_turn[each.shape[1:]], False)]


def _end_of_backbone(runner: Runner, sources: Sources) -> Layer | None:
    """For a segmenter or a detector: the last of the widest convolutional maps that the output draws on.

    Later maps would only repeat a segmenter's own output, and a detector's queries have no place in the image.
    """
    maps = _maps_among(runner, sources)
    convolutions = [each for each in maps if each.received]
    if not convolutions or (len(convolutions) == 1 and attends(runner)):  # it only cuts the image into patches
        return None
    shapes = {each.shape[1:] for each in convolutions} | {each.received[1:] for each in convolutions[1:]}
    makers = {each.shape[2:]: each.name for each in reversed(maps)}  # the first of each size
    shapes = {shape for shape in shapes if "adaptive" not in makers.get(shape[1:], "")}  # a few bins are no map
    used = _drawn_on(runner, shapes)
    if runner.gives_map:  # at the head's resolution, only maps whose positions are still to be mixed say anything new
        last_mixing = max((j for j, each in enumerate(used) if each.spreads), default=0)
        used = [each for j, each in enumerate(used) if j < last_mixing or each.shape[2:] != convolutions[-1].shape[2:]]
    own = [each for each in used if each.source in sources and each.shape[0] == 1]
    own = [each for each in own if not each.name.startswith(("cat", "concat"))]
    candidates = [each for each in own if layout_of(each.shape[1:], runner) == Layout(each.shape[2:])]
    if not candidates:
        return None
    best = max(reversed(candidates), key=lambda each: (each.shape[1], -prod(each.shape[2:])))
    return _encoded(runner, best.shape[2:]) or _result_of(runner, best, Layout(best.shape[2:]))


def _encoded(runner: Runner, grid: tuple[int, ...]) -> Layer | None:
    """Where an encoder goes on from the backbone with a token for each cell, as DETR's does: what the queries read."""
    for each in () if runner.gives_map else reversed(runner.trace.layers):
        if each.name.rpartition(".")[2] == "encoder" and each.shape[:-1] == (prod(grid),) and each.source != "other":
            return _output_of(runner, each, Layout(grid, True))
    return None


def attends(runner: Runner) -> bool:
    names = {each.name for each in _features(runner)}
    return any("attention" in name for name in names) or not names.isdisjoint(PRODUCTS)
