"""Lines for a terminal, without the control characters that would command it."""

import sys
from typing import TextIO


def say(text: str) -> None:
    """Print a result."""
    _print(text, sys.stdout)


def note(text: str) -> None:
    """Print one line about the run, apart from the result."""
    _print("naze: " + text.replace("\n", " "), sys.stderr)


def _print(text: str, file: TextIO) -> None:
    printable = "".join(c if c.isprintable() or c in "\n\u3000" else " " for c in text)
    encoding = file.encoding or "utf-8"
    print(printable.encode(encoding, "backslashreplace").decode(encoding), file=file)
