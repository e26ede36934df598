"""What one pass shows about a network: its layers' shapes, and the memory that it takes."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from traceback import walk_stack
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from naze.runtime.errors import blaming


class Seen(BaseException):
    """Ends a pass once what was looked for has been seen. No handler in the user's code is meant to catch it."""


class Operation(NamedTuple):
    name: str
    shape: tuple[int, ...]  # with the batch axis


@dataclass
class Trace:
    """Shapes are without the batch axis, and in the order in which the tensors were finished."""

    layers: list[tuple[str, tuple[int, ...]]] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)  # those that may give maps
    output: tuple[int, ...] = ()
    bytes: int = 1
    channels_last: bool = False  # whether the network takes that faster layout
    layer: Any = None  # the one found for maps
    keeps_places: bool | None = None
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


class _Watch(TorchFunctionMode):
    def __init__(self, found: Trace) -> None:
        super().__init__()
        self.found = found

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if (
            (tensor := first_tensor(result)) is not None
            and tensor._base is None
            and not any(tensor is each for each in args)
        ):
            attends = "attention" in getattr(function, "__name__", "") and args[0].ndim == 4
            self.found.bytes += tensor.nbytes * (1 + 2 * args[0].shape[2] // args[0].shape[3] if attends else 1)
        if is_map(result):
            self.found.recomputes = self.found.recomputes or _in_checkpoint()
            self.found.operations.append(Operation(getattr(function, "__name__", ""), tuple(result.shape)))
        return result


def _in_checkpoint() -> bool:
    return any(frame.f_globals.get("__name__") == "torch.utils.checkpoint" for frame, _ in walk_stack(None))


def trace(module: Any, x: Tensor, run: Callable[[Tensor], Tensor]) -> Trace:
    """Kept for as long as the module has the same parts and is given the same shape."""
    named = list(module.named_modules())
    key = x.shape[1:], x.dtype, x.device, [(name, id(part), type(part)) for name, part in named]
    if (known := _KNOWN.get(module)) and known[0] == key:
        return known[1]

    def look(x: Tensor, channels_last: bool) -> Trace:
        found = Trace(bytes=3 * x.nbytes, channels_last=channels_last)

        def note(name: str, part: Any, args: Any, output: Any) -> None:
            if (tensor := first_tensor(output)) is not None and len(tensor.shape) > 1:
                found.layers.append((name, tuple(tensor.shape[1:])))

        with ExitStack() as hooks, torch.no_grad():
            for name, part in named[1:]:
                if not isinstance(part, torch.jit.ScriptModule):
                    hooks.enter_context(part.register_forward_hook(partial(note, name)))
            with _Watch(found):
                found.output = tuple(run(x).shape[1:])
        found.bytes *= 100 if isinstance(module, torch.jit.ScriptModule) else 1  # its operations cannot be seen
        return found

    result = None
    if x.ndim == 4 and x.shape[1] > 1:
        with suppress(RuntimeError):  # a view of the wrong strides
            result = look(x[:1].clone(memory_format=torch.channels_last), True)
    with blaming(module):
        result = result or look(x[:1].clone(), False)
    _KNOWN[module] = key, result
    return result


def input_channels(module: Any) -> int | None:
    """What its first two-dimensional convolution takes."""
    return next((part.in_channels for part in module.modules() if isinstance(part, torch.nn.Conv2d)), None)


class FirstLayer(TorchFunctionMode):
    """Stops at the first operation that tells channels from positions, and keeps what that ``received``."""

    name = ""
    received: Tensor | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name.startswith(("conv", "rnn_")) or name in ("lstm", "gru", "linear", "multi_head_attention_forward"):
            self.name, self.received = name, args[0]
            raise Seen
        return function(*args, **(kwargs or {}))


def first_layer(run: Callable[[Tensor], Any], x: Tensor) -> FirstLayer:
    first = FirstLayer()
    with suppress(Seen, Exception), first:  # a failure is for the real pass to report
        run(x.clone())
    return first


def find_channel_axis(run: Callable[[Tensor], Any], x: Tensor) -> int | None:
    """Of a batch ``x``, by what the first layer receives; None if the network adds that axis itself."""
    first, own = first_layer(run, x[:1]), tuple(x.shape[1:])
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


def keeps_places(run: Callable[[Tensor], Any], x: Tensor) -> bool:
    """Whether positions reach the first convolution where they are in ``x``: not cropped, flipped or turned."""
    x = x[:1].detach().requires_grad_()
    first = first_layer(run, x)
    received = first.received
    if received is None or not first.name.startswith("conv") or received.ndim != x.ndim or not received.requires_grad:
        return True
    noise = torch.randn(received.shape, generator=torch.Generator().manual_seed(0)).to(received)
    for axis in (axis for axis in range(2, x.ndim) if min(x.shape[axis], received.shape[axis]) >= 8):
        inner, outer = received.shape[axis], x.shape[axis]
        start = (received * noise).narrow(axis, 0, inner // 4).sum()
        (gradient,) = torch.autograd.grad(start, x, retain_graph=True, materialize_grads=True)
        weights = gradient.float().square().movedim(axis, 0).flatten(1).sum(1)
        centre = float(weights @ (torch.arange(outer).to(weights) + 0.5) / weights.sum()) / outer
        if abs(centre - (inner // 4) / inner / 2) > 0.07 + 1 / outer:
            return False
    return True
