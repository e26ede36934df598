"""Compilation of hot loops with Numba."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be fused and reordered, but NaN and infinity keep their meaning: they route rows.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "arcp"}}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no writable cache folder: compile in each process
        return cast(Function, numba.njit(**_OPTIONS)(function))


def step(function: Function) -> Function:
    """Compile a named step that is inlined into the kernels that call it.

    Steps allocate nothing, so they skip the counting of references to the arrays they are given.
    """
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))


@step
def at(array: Any, index: Any) -> Any:
    """``array[index]`` without the test for a negative index, which costs as much as a step of a hot loop."""
    return array[np.uint64(index)]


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
