"""naze's errors. Each message says what was expected, what came, and what to do."""

import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from numbers import Integral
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


class MismatchError(UnsupportedModelError):
    """What was read from a model's insides does not give the model's own prediction."""


class FileError(NazeError):
    """A file cannot be read or written."""


class MissingDependencyError(NazeError, ImportError):
    """An optional package is needed."""


class NazeWarning(UserWarning):
    """The result stands, but was not reached in the usual way."""


def warn(message: str) -> None:
    warnings.warn(message, NazeWarning, stacklevel=3)


def listing(items: Iterable[Any], most: int = 8) -> str:
    """``'a', 'b' and 3 more``, for a message."""
    shown = [repr(item.item() if hasattr(item, "item") else item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def suggestion(name: Any, known: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the right ones."""
    names = list(known)
    close = get_close_matches(str(name), names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {listing(names)}."


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ArgumentError(f"{name} must be one of {listing(choices)}; got {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse anything but None or a whole number from ``least`` up."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least):
        raise ArgumentError(f"{name} must be a whole number of at least {least}; got {value!r}.")


def refuse(subject: str, **options: Any) -> None:
    """Refuse whichever of these options were given, since they mean nothing for ``subject``."""
    if given := [
        name + "=" * (name.isidentifier() and name.islower())
        for name, value in options.items()
        if value is not None and value is not False
    ]:
        raise ArgumentError(
            f"{' and '.join(given)} cannot apply to {subject}. Leave {'them' if given[1:] else 'it'} out."
        )


def require(module: str, purpose: str, package: str | None = None) -> Any:
    """Import an optional module, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingDependencyError(f"{purpose} needs {module}. Run: pip install {package or module}") from error


@contextmanager
def blaming(model: Any) -> Iterator[None]:
    """Turn a failure inside the user's model into a `ModelError` that keeps the cause."""
    try:
        yield
    except NazeError:
        raise
    except Exception as error:
        name = getattr(model, "__name__", type(model).__name__)
        cause = " ".join(str(error).split("Stack trace")[0].split())[:500].rstrip(".")
        remedy = "Check that the model itself accepts this input"
        raise ModelError(f"{name} failed with {type(error).__name__}: {cause}. {remedy}.") from error
