"""Lines for a terminal, without the control characters that would command it."""

import re
import sys
from typing import TextIO

FLAGS = {
    **{name: f"--{name}" for name in ("background", "target", "scale", "preprocess", "protected", "offset")},
    "random_state": "--seed",
    "ids": "--id",
}
"""The flags that stand for arguments of the Python functions. ``--set`` reaches the others."""


def in_flags(message: str) -> str:
    """A message of the library, with each ``name=`` as the command line spells it."""

    def flag(found: re.Match[str]) -> str:
        name, value = found[1], found[2]
        if name in FLAGS:
            return f"{FLAGS[name]} {value}".strip()
        return f"--set {name}={value}"

    asked_for = r"(?:(?<=[Pp]ass )|(?<=[Uu]se )|(?<=[Ss]et )(?<!--set )|(?<=[Gg]ive )|(?<=or )|(?<=and )|^)"
    if " failed with " in message:  # these are the words of the user's own code
        return message
    return re.sub(asked_for + r"([a-z_]+)=('[^']*'|\w*)", flag, message)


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
