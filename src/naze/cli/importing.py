"""Objects that the command line names as ``module:attribute``."""

import pkgutil
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from naze.runtime.errors import FileError


def is_import(source: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", source)) and not Path(source).exists()


def imported(name: str) -> Any:
    """``module:attribute``, looked for in the working folder too."""
    try:
        with working_folder_importable():
            return pkgutil.resolve_name(name)
    except Exception as error:
        raise FileError(
            f"Cannot import {name}: {type(error).__name__}: {error}. Check the module and its attribute."
        ) from error


@contextmanager
def working_folder_importable() -> Iterator[None]:
    folder = str(Path.cwd())
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path.remove(folder)
