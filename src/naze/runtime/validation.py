"""Checks of options, and the wording that their errors share."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, get_args

from naze.runtime.errors import ArgumentError


def listing(items: Iterable[Any], most: int = 8) -> str:
    """``'a', 'b' and 3 more``, for a message."""
    shown = [repr(item.item() if hasattr(item, "item") else item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def suggestion(name: Any, known: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the right ones."""
    names = list(known)
    close = get_close_matches(str(name), names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {listing(names)}."


def choices_of(alias: Any) -> tuple[str, ...]:
    """The values of an alias of a ``Literal``."""
    return get_args(alias.__value__)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ArgumentError(f"{name} must be one of {listing(choices)}; got {value!r}.")


def check_count(name: str, value: Any, least: int = 1, required: bool = False) -> None:
    """Refuse anything but a whole number from ``least`` up, or None where it is not ``required``."""
    if value is None and not required:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ArgumentError(f"{name} must be a whole number of at least {least}; got {value!r}.")


def check_flags(**flags: Any) -> None:
    """Python would take the string "False" for true."""
    for name, value in flags.items():
        if type(value).__name__ != "bool":  # Python's or NumPy's
            raise ArgumentError(f"{name} must be True or False; got {value!r}.")


def check_positive(name: str, value: Any, required: bool = False) -> None:
    if value is None and not required:
        return
    if not isinstance(value, Real) or not 0 < float(value) < float("inf"):
        raise ArgumentError(f"{name} must be a number above 0; got {value!r}.")


def refuse(subject: str, **options: Any) -> None:
    """Refuse whichever of these options were given, since they mean nothing for ``subject``."""
    given = [name for name, value in options.items() if value is not None and value is not False]
    if not given:
        return
    spelled = [f"{name}=" if name.isidentifier() and name.islower() else name for name in given]
    pronoun = "them" if len(given) > 1 else "it"
    raise ArgumentError(f"{' and '.join(spelled)} cannot apply to {subject}. Leave {pronoun} out.")
