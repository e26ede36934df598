"""The words that figures, verdicts and reports show, in the language in force.

English sentences stand in the code, and are the keys of each other language's catalogue.
"""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from naze.runtime.validation import check_choice, choices_of

type Language = Literal["en", "ja"]
LANGUAGES = choices_of(Language)
current: ContextVar[Language] = ContextVar("language", default="en")


@cache
def catalogue(lang: str) -> dict[str, str]:
    return {} if lang == "en" else tomllib.loads(files("naze.runtime").joinpath(f"{lang}.toml").read_text("utf-8"))


@contextmanager
def language(lang: Language) -> Iterator[None]:
    """Within this block, figures, verdicts and reports speak another language.

    Args:
        lang: ``"en"`` or ``"ja"``.

    Examples:
        >>> with naze.language("ja"):
        ...     naze.checks.correlation(X[:5]).summary.isascii()
        False
    """
    check_choice("lang", lang, LANGUAGES)
    token = current.set(lang)
    try:
        yield
    finally:
        current.reset(token)


def tr(text: str, /, **fields: Any) -> str:
    """``text`` translated, with its ``{fields}`` filled in."""
    translated = catalogue(current.get()).get(text, text)
    return translated.format(**fields) if fields else translated
