"""Files that appear whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from naze.core.errors import FileError, NazeError

PathLike: TypeAlias = str | os.PathLike[str]


def _unwritable(path: PathLike, error: OSError) -> FileError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    return FileError(f"Cannot write {path}: {cause}. Check the folder, its permissions and free space.")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from error


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path beside ``path``, and move it into place if the block succeeds."""
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def reading(path: PathLike, kind: str) -> Iterator[Path]:
    """Turn any failure to read ``path`` as a ``kind`` into a `FileError`."""
    if not Path(path).exists():
        raise FileError(f"{path} does not exist. Check the path of the {kind}.")
    try:
        yield Path(path)
    except NazeError:
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:300].rstrip(".")
        raise FileError(f"{path} is damaged or is no {kind} ({cause}). Check the file, or save it again.") from error
