"""Calling a module without leaving a trace."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from threading import Lock
from typing import Any

import torch
from torch import Tensor

from naze.runtime.arrays import Array
from naze.runtime.threads import thread_count

MOST_STATISTICS = 1 << 16
"""Numbers in one buffer. A larger one holds weights or a table, which would be dear to copy."""
_BATCH_NORMS = torch.nn.BatchNorm1d | torch.nn.BatchNorm2d | torch.nn.BatchNorm3d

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
        _spare_statistics(module, undo)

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

    def swap_all(undo: ExitStack) -> None:
        for part in module.modules():
            for name, buffer in list(part.named_buffers(recurse=False, remove_duplicate=False)):
                _swap(part, name, buffer, undo)

    with _shared(("buffers", id(module)), swap_all):
        yield


def _spare_statistics(module: Any, undo: ExitStack) -> None:
    """Observers of quantisation learn in evaluation mode too, and so may any part that saves small buffers."""
    for part in module.modules():
        if isinstance(part, _BATCH_NORMS):  # they are still, and many
            continue
        for name, buffer in list(part.named_buffers(recurse=False, remove_duplicate=False)):
            if buffer.numel() <= MOST_STATISTICS and name not in getattr(part, "_non_persistent_buffers_set", ()):
                _swap(part, name, buffer, undo)
        if hasattr(type(part), "disable_observer") and (getattr(part, "scale", torch.ones(1)) != 1).any():
            part.disable_observer()  # unless it has yet to see its first input


def _swap(part: Any, name: str, buffer: Tensor, undo: ExitStack) -> None:
    """A copy stands in. A table that the part then builds anew at another size stays, as the part counts on it."""

    def put_back() -> None:
        now = getattr(part, name)
        if now is spare or now is None or now.shape == buffer.shape:
            setattr(part, name, buffer)

    spare = buffer.clone()
    setattr(part, name, spare)
    undo.callback(put_back)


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
