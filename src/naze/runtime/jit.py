"""Compilation of hot loops with Numba."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, event, types
from numba.extending import intrinsic

# Sums may be fused and reordered, but NaN and infinity keep their meaning: they route rows.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "arcp"}}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder can be written
        compiled = numba.njit(**_OPTIONS)(function)
        with suppress(RuntimeError):
            compiled._cache = _ReadOnlyCache(function)
    if index := getattr(compiled._cache, "_cache_file", None):
        index._source_stamp = _sources_digest(function.__module__.split(".")[1])
    return cast(Function, compiled)


@cache
def _sources_digest(package: str) -> str:
    """Stands for all the code that a kernel of one of naze's packages can inline.

    Numba by itself looks only at the kernel's own file, so it would run old code after an upgrade that changed a step.
    """
    here = Path(__file__)
    files = [here, *sorted((here.parent.parent / package).rglob("*.py"))]
    return blake2b(b"".join(file.read_bytes() for file in files)).hexdigest()


def _read_only(locator: Any) -> type:
    return type(locator.__name__, (locator,), {"ensure_cache_path": lambda self: None})


class _ReadOnlyCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba passes over a cache that it cannot write to, though one baked into an image can still be read."""

    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = tuple(map(_read_only, caching.CompileResultCacheImpl._locator_classes[:2]))

    def save_overload(self, signature: Any, data: Any) -> None:
        pass


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a named step that is inlined into the kernels that call it.

    Steps allocate nothing, so they skip the counting of references to the arrays they are given.
    """
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))


@step
def at(array: Any, index: Any) -> Any:
    """``array[index]`` without the test for a negative index, which costs as much as a step of a hot loop."""
    return array[np.uint64(index)]


@intrinsic  # type: ignore[untyped-decorator]
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


class _Notice(event.Listener):  # type: ignore[misc]
    """Says why the first call is slow. Numba raises the event only when its cache has no answer."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].py_func.__module__.startswith("naze."):
            self.given = True
            print("naze: compiling for this machine. This takes some seconds, once.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Notice())
