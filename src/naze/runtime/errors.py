"""naze's errors. Each message says what was expected, what came, and what to do."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


class NazeError(Exception):
    """Base of every error that naze raises on purpose."""


class ArgumentError(NazeError, ValueError):
    """An option has a value that cannot apply."""


class DataError(NazeError, ValueError):
    """The data does not fit the model or the method."""


class ModelError(NazeError):
    """The model is unfitted, failed, or returned something unusable."""


class UnsupportedModelError(ModelError):
    """The method asked for cannot explain this model."""


class NoMapError(UnsupportedModelError):
    """A network has no feature maps of this input, though it may of another."""


class MismatchError(UnsupportedModelError):
    """What was read from a model's insides does not give the model's own prediction."""


class ModelFailedError(ModelError):
    """The user's own code raised an exception, which is the cause of this one."""


class WitnessError(ModelError):
    """The user's own call of the model gives something else than naze's does. Nothing falls back from this."""


class FileError(NazeError):
    """A file cannot be read or written."""


class MissingDependencyError(NazeError, ImportError):
    """An optional package is needed."""


class NazeWarning(UserWarning):
    """The result stands, but was not reached in the usual way."""


def warn(message: str) -> None:
    warnings.warn(message, NazeWarning, stacklevel=3)


def require(module: str, purpose: str, package: str | None = None) -> Any:
    """Import an optional module, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingDependencyError(f"{purpose} needs {module}. Run: pip install {package or module}") from error


@contextmanager
def blaming(model: Any, remedy: str = "Check that the model itself accepts this input") -> Iterator[None]:
    """Turn a failure inside the user's own code into a `ModelError` that keeps the cause."""
    try:
        yield
    except NazeError:
        raise
    except Exception as error:
        raise ModelFailedError(f"{name_of(model)} failed with {in_short(error)}. {remedy}.") from error


def name_of(model: Any) -> str:
    name = getattr(model, "__name__", None)  # a CVBooster answers to any attribute with a function
    return name if isinstance(name, str) else type(model).__name__


def in_short(error: BaseException) -> str:
    """An exception's type and message on one line."""
    message = " ".join(str(error).split("Stack trace")[0].split())
    return f"{type(error).__name__}: {message[:500].rstrip('.')}"
