"""Calling a module without leaving a trace."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from naze.runtime.arrays import Array
from naze.runtime.threads import thread_count

_lock = Lock()
_in_use: dict[Any, tuple[int, ExitStack]] = {}


@contextmanager
def _shared(key: Any, change: Callable[[ExitStack], None]) -> Iterator[None]:
    """A change that threads share: the first to come makes it, and the last to leave undoes it."""
    with _lock:
        users, undo = _in_use.get(key, (0, ExitStack()))
        if not users:
            change(undo)
        _in_use[key] = users + 1, undo
    try:
        yield
    finally:
        with _lock:
            users, undo = _in_use.pop(key)
            if users > 1:
                _in_use[key] = users - 1, undo
            else:
                undo.close()


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Dropout off, batch statistics and quantisation frozen, uncompiled, and in the module's own precision."""

    def stop_training(undo: ExitStack) -> None:
        for part in module.modules():
            if getattr(part, "training", False):
                undo.callback(setattr, part, "training", True)
                part.training = False
        observers = [part for part in module.modules() if hasattr(type(part), "calculate_qparams")]
        _swap_buffers(observers, undo)  # they learn in any mode
        for part in observers:
            if hasattr(part, "observer_enabled") and (part.scale != 1).any():  # else it has yet to see its first input
                part.disable_observer()

    def stop_compiling(undo: ExitStack) -> None:
        if "torch._dynamo" in sys.modules:  # compiled code hides its operations, and compiles again for each shape
            undo.enter_context(torch.compiler.set_stance("force_eager"))

    with _shared(("training", id(module)), stop_training), _shared("compiling", stop_compiling), ExitStack() as stack:
        for device in ("cpu", "cuda"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def borrowed(module: Any, n_jobs: int | None = None) -> Iterator[None]:
    """The module in evaluation mode, with gradients for its inputs but none for its parameters."""

    def freeze(undo: ExitStack) -> None:
        for parameter in module.parameters():
            if parameter.requires_grad:
                undo.callback(parameter.requires_grad_, True)
                parameter.requires_grad_(False)
        if has_part(module, torch.nn.RNNBase):  # cuDNN's has no gradient in evaluation mode
            undo.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
            torch.backends.cudnn.enabled = False

    with ExitStack() as stack:
        for context in (torch.inference_mode(False), torch.enable_grad(), evaluating(module)):
            stack.enter_context(context)
        stack.enter_context(_shared(("frozen", id(module)), freeze))
        if n_jobs is not None:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(thread_count(n_jobs))
        yield


@contextmanager
def with_spare_buffers(module: Any) -> Iterator[None]:
    """For a pass on inputs so unreal that no part which keeps statistics may remember them."""
    with _shared(("buffers", id(module)), lambda undo: _swap_buffers(module.modules(), undo)):
        yield


def _swap_buffers(parts: Iterable[Any], undo: ExitStack) -> None:
    for part in parts:
        for name, buffer in list(part.named_buffers(recurse=False, remove_duplicate=False)):
            undo.callback(setattr, part, name, buffer)
            setattr(part, name, buffer.clone())


def has_part(module: Any, kind: type) -> bool:
    return any(isinstance(part, kind) for part in module.modules())


def placement(module: Any) -> dict[str, Any]:
    """The device and the floating-point type that the module computes in."""
    for tensor in chain(module.parameters(), module.buffers()):
        if tensor.is_floating_point():
            return {"device": tensor.device, "dtype": tensor.dtype}
    return {"device": "cpu", "dtype": torch.float32}


def to_numpy(tensor: Tensor) -> Array:
    tensor = tensor.detach().cpu()
    if tensor.dtype in (torch.float16, torch.bfloat16):
        tensor = tensor.float()
    return tensor.numpy().copy(order="C")
