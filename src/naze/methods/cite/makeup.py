"""What a function is made of: its code, and the plain values within its reach, such as the name of a model."""

import os
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from logging import Logger
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

type Makeup = str | dict[str, Makeup]

DEPTH = 12
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def makeup(function: Any) -> Makeup:
    """The same in every process. Of a library's objects it holds the public attributes, and of its code the names."""
    seen: dict[int, tuple[Any, str]] = {}  # the value is held, so that no other takes its id

    def walk(value: Any, path: tuple[str, ...]) -> Makeup:
        if value is None or isinstance(value, str | bytes | int | float | os.PathLike):
            return repr(value)
        if id(value) in seen:
            return seen[id(value)][1]
        if len(path) > DEPTH or isinstance(value, Logger):  # a logger reaches all others, as they come to be
            return ""
        seen[id(value)] = value, "/".join(path)
        parts = {name: walk(part, (*path, name)) for name, part in _parts(value).items()}
        return parts | {"": type(value).__qualname__}

    return walk(function, ())


def unchanged(before: Makeup, after: Makeup) -> Makeup:
    """Without what a call changed, such as a count of calls or a log."""
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
        return {name: unchanged(part, after[name]) for name, part in before.items()}
    return before if before == after else ""


def _is_library(module: str | None) -> bool:
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return module in sys.builtin_module_names or file.startswith(_LIBRARIES)


def _parts(value: Any) -> dict[str, Any]:
    match value:
        case dict():
            return {repr(key): part for key, part in value.copy().items() if isinstance(key, str | int | tuple)}
        case list() | tuple():
            return {str(i): part for i, part in enumerate(value)}
        case set() | frozenset():
            return {"members": sorted(repr(each) for each in value if isinstance(each, str | int | float))}
        case partial():
            return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
        case MethodType():
            return {"function": value.__func__, "self": value.__self__}
        case CodeType():
            return {"code": value.co_code, "constants": value.co_consts, "names": value.co_names}
        case FunctionType():
            return _of_function(value)
        case ModuleType():
            return {"name": value.__name__}
        case type():
            own = {} if _is_library(value.__module__) else vars(value) | {"bases": value.__bases__}
            return {name: part for name, part in own.items() if name == "__call__" or not name.startswith("__")}
    return _of_object(value)


def _of_object(value: Any) -> dict[str, Any]:
    state = getattr(value, "__dict__", {})
    own = dict(state if isinstance(state, Mapping) else {})
    own |= {name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())}
    if _is_library(type(value).__module__):
        own = {name: part for name, part in own.items() if name == "__wrapped__" or not name.startswith("_")}
    return own | {"class": type(value)}


def _of_function(function: FunctionType) -> dict[str, Any]:
    parts: dict[str, Any] = {"name": function.__qualname__, "attributes": vars(function)}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            parts[f"enclosed {name}"] = cell.cell_contents
    if not function.__code__.co_filename.startswith(_LIBRARIES):
        names = _names(function.__code__)
        parts |= {"code": function.__code__, "defaults": (function.__defaults__, function.__kwdefaults__)}
        parts |= {"environment": {name: os.environ[name] for name in names if name in os.environ}}
        parts |= {"globals": {name: function.__globals__[name] for name in names if name in function.__globals__}}
        for name in names:
            if isinstance(module := function.__globals__.get(name), ModuleType) and not _is_library(module.__name__):
                parts[f"module {name}"] = {each: vars(module)[each] for each in names if each in vars(module)}
    return parts


def _names(code: CodeType) -> list[str]:
    """Those of globals and attributes, and the constants that could name a variable of the environment."""
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each)]
    return [*code.co_names, *(each for each in code.co_consts if isinstance(each, str) and each.isidentifier()), *inner]
