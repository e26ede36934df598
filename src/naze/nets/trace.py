"""What one pass shows about a network: its layers' shapes, and the memory that it takes."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from math import prod
from traceback import walk_stack
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from naze.runtime.errors import blaming

_OTHER_LAYERS = ("lstm", "gru", "linear", "multi_head_attention_forward")


class Seen(BaseException):
    """Ends a pass once what was looked for has been seen. No handler in the user's code is meant to catch it."""


type Source = Literal["own", "shared", "other"]
"""Whether a tensor comes from the input explained alone, from that and the network's other inputs, or not from it."""


class Operation(NamedTuple):
    name: str
    shape: tuple[int, ...]  # with the batch axis
    source: Source = "own"
    received: tuple[int, ...] = ()  # the shape of its input, if it is a convolution that mixes channels
    spreads: bool = False  # whether it is a convolution over several positions


class Output(NamedTuple):
    """Of one call of a layer."""

    name: str
    shape: tuple[int, ...]
    source: Source = "own"
    made_by: Operation | None = None  # the last operation that gave its tensor


@dataclass
class Trace:
    """Shapes are without the batch axis, and in the order in which the tensors were finished."""

    layers: list[Output] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)  # those that may give maps
    output: tuple[int, ...] = ()
    bytes: int = 1
    channels_last: bool = False  # whether the network takes that faster layout
    layer: Any = None  # the one found for maps
    places: dict[Any, Any] = field(default_factory=dict)  # of layers in the input, for every shape seen
    recomputes: bool = False  # it uses checkpoints, inside which no graph can be started


_KNOWN: WeakKeyDictionary[Any, tuple[Any, Trace]] = WeakKeyDictionary()


def first_tensor(output: Any) -> Tensor | None:
    if isinstance(output, dict):
        output = list(output.values())
    while isinstance(output, tuple | list) and output:
        output = output[0]
    return output if isinstance(output, Tensor) and output.is_floating_point() else None


def is_map(result: Any) -> bool:
    return isinstance(result, Tensor) and result.ndim > 2 and result.is_floating_point()


class Weighing(TorchFunctionMode):
    """Adds up the tensors that a module makes of ``x``."""

    def __init__(self, module: Any, x: Tensor) -> None:
        super().__init__()
        self._total, self._n = 3 * x.nbytes, len(x)
        self._factor = 100 if isinstance(module, torch.jit.ScriptModule) else 1  # its operations cannot be seen

    @property
    def row_bytes(self) -> int:
        return max(self._total * self._factor // self._n, 1)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if (
            (tensor := first_tensor(result)) is not None
            and tensor._base is None
            and not any(tensor is each for each in args)
        ):
            attends = "attention" in getattr(function, "__name__", "") and args[0].ndim == 4
            self._total += tensor.nbytes * (1 + 2 * args[0].shape[2] // args[0].shape[3] if attends else 1)
        return result


class _Watch(Weighing):
    def __init__(self, found: Trace, module: Any, x: Tensor, held: Iterable[Tensor]) -> None:
        super().__init__(module, x)
        self.found = found
        self.makers: Any = WeakTensorKeyDictionary()
        self._sources: Any = WeakTensorKeyDictionary(dict.fromkeys(held, "other"))
        if self._sources:
            self._sources[x] = "own"

    def source(self, tensor: Tensor) -> Source:
        found: Source = self._sources.get(tensor, "other") if self._sources else "own"
        return found

    def _pass_on(self, given: Any, made: Any) -> None:
        sources = {self._sources[each] for each in _tensors(given) if each in self._sources}
        for tensor in _tensors(made) if sources else ():
            self._sources[tensor] = "shared" if len(sources) > 1 else next(iter(sources))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_function__(function, types, args, kwargs)
        name = getattr(function, "__name__", "")
        if self._sources:
            given = args[:1] if name in ("to", "type_as", "expand_as", "view_as") else [args, *(kwargs or {}).values()]
            self._pass_on(given, args[0] if name == "__setitem__" else result)
        if is_map(result):
            self.found.recomputes = self.found.recomputes or _in_checkpoint()
            spreads = name.startswith("conv") and len(args) > 1 and prod(args[1].shape[2:]) > 1
            received = tuple(args[0].shape) if _mixes_channels(name, args) else ()
            self.found.operations.append(Operation(name, tuple(result.shape), self.source(result), received, spreads))
            self.makers[result] = self.found.operations[-1]
        return result


def _tensors(values: Any) -> list[Tensor]:
    if isinstance(values, list | tuple):
        return [tensor for each in values for tensor in _tensors(each)]
    return [values] if isinstance(values, Tensor) else []


def _mixes_channels(name: str, args: Any) -> bool:
    """Whether it is a convolution, and not one that takes each channel by itself."""
    return name.startswith("conv") and len(args) > 1 and (args[1].shape[1] > 1 or args[0].shape[1] == 1)


def _in_checkpoint() -> bool:
    return any(frame.f_globals.get("__name__") == "torch.utils.checkpoint" for frame, _ in walk_stack(None))


def trace(module: Any, x: Tensor, run: Callable[[Tensor], Tensor], held: Mapping[Any, Tensor], output: Any) -> Trace:
    """Kept for as long as the module has the same parts, is given the same shapes, and has the same ``output`` read."""
    named = list(module.named_modules())
    way = [(name, part.shape[1:]) for name, part in held.items()], getattr(output, "__code__", type(output))
    key = x.shape[1:], x.dtype, x.device, way, [(name, id(part), type(part)) for name, part in named]
    if (known := _KNOWN.get(module)) and known[0] == key:
        return known[1]

    def look(x: Tensor, channels_last: bool) -> Trace:
        found = Trace(channels_last=channels_last)
        watch = _Watch(found, module, x, held.values())

        def note(name: str, part: Any, args: Any, output: Any) -> None:
            if (tensor := first_tensor(output)) is not None and len(tensor.shape) > 1:
                found.layers.append(
                    Output(name, tuple(tensor.shape[1:]), watch.source(tensor), watch.makers.get(tensor))
                )

        with ExitStack() as hooks, torch.no_grad():
            for name, part in named[1:]:
                if not isinstance(part, torch.jit.ScriptModule):
                    hooks.enter_context(part.register_forward_hook(partial(note, name)))
            with watch:
                found.output = tuple(run(x).shape[1:])
        found.bytes = watch.row_bytes
        return found

    result = None
    if x.ndim == 4 and x.shape[1] > 1:
        with suppress(RuntimeError):  # a view of the wrong strides
            result = look(x[:1].clone(memory_format=torch.channels_last), True)
    with blaming(module):
        result = result or look(x[:1].clone(), False)
    if known and known[0][1:] == key[1:]:
        result.places = known[1].places
    _KNOWN[module] = key, result
    return result


def input_channels(module: Any) -> int | None:
    """What its first two-dimensional convolution takes."""
    return next((part.in_channels for part in module.modules() if isinstance(part, torch.nn.Conv2d)), None)


class FirstLayer(TorchFunctionMode):
    """Stops at the first operation that tells channels from positions, and keeps what that ``received``.

    Among several inputs, the one that is followed is told by its gradient.
    """

    name = ""
    received: Tensor | None = None

    def __init__(self, is_one_of_several: bool) -> None:
        super().__init__()
        self._takes_any = not is_one_of_several

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        is_layer = name.startswith(("conv", "rnn_")) or name in _OTHER_LAYERS
        if is_layer and (self._takes_any or getattr(args[0], "requires_grad", False)):
            self.name, self.received = name, args[0]
            raise Seen
        return function(*args, **(kwargs or {}))


def first_layer(run: Callable[[Tensor], Any], x: Tensor, is_one_of_several: bool = False) -> FirstLayer:
    first = FirstLayer(is_one_of_several)
    x = x.detach().requires_grad_() if is_one_of_several and not x.requires_grad else x
    with suppress(Seen, Exception), first:  # a failure is for the real pass to report
        run(x.clone())
    return first


def find_channel_axis(run: Callable[[Tensor], Any], x: Tensor, is_one_of_several: bool) -> int | None:
    """Of a batch ``x``, by what the first layer receives; None if the network adds that axis itself."""
    first, own = first_layer(run, x[:1], is_one_of_several), tuple(x.shape[1:])
    received = () if first.received is None else tuple(first.received.shape)
    if not first.name.startswith("conv"):
        return -1 if len(received) == x.ndim and received[-1] == own[-1] else 1
    if received[1:] == (1, *own):
        return None
    if received == own != received[1:] and x.ndim > 4:  # the frames of a video go as a batch
        return 2
    if received[1] == own[0] or received[1] not in own:
        return 1
    return -1 if received[1] == own[-1] else 1 + own.index(received[1])
