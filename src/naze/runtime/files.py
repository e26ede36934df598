"""Files that appear whole or not at all."""

import glob
import os
import platform
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import ZipFile
from zlib import crc32

from naze.runtime.errors import ArgumentError, FileError, NazeError
from naze.runtime.validation import listing

type PathLike = str | os.PathLike[str]
MAX_EXPANSION = 100
ABANDONED_SECONDS = 24 * 3600
_DRAFT = re.compile(r"\.[0-9a-f]{8}(?:-(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,8}))?\.")


def as_path(value: PathLike, name: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise ArgumentError(f"{name} must be the path of a file; got {value!r}.")
    return Path(value)


def _unwritable(path: PathLike, error: OSError) -> FileError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    return FileError(f"Cannot write {path}: {cause}. Check the folder, its permissions and free space.")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from error


def _machine() -> str:
    return f"{crc32(platform.node().encode()):08x}"


def _is_gone(machine: str, process: int) -> bool:
    if os.name != "posix" or machine != _machine():
        return False
    try:
        os.kill(process, 0)  # signal 0 only asks
    except ProcessLookupError:
        return True
    return False


def _remove_abandoned_drafts(target: Path) -> None:
    """Those of a run that was killed. Where its process cannot be looked for, a draft counts as such after a day."""
    for draft in target.parent.glob(f".{'[0-9a-f]' * 8}*.{glob.escape(target.name)}"):
        if owner := _DRAFT.fullmatch(draft.name.removesuffix(target.name)):
            with suppress(OSError):
                is_old = time.time() - draft.stat().st_mtime > ABANDONED_SECONDS
                if is_old or (owner["machine"] and _is_gone(owner["machine"], int(owner["process"]))):
                    draft.unlink()


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path beside ``path``, and move it into place if the block succeeds."""
    target = as_path(path, "path").resolve()
    draft = target.with_name(f".{uuid.uuid4().hex[:8]}-{_machine()}-{os.getpid()}.{target.name}")
    try:
        _remove_abandoned_drafts(target)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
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
    if not as_path(path, "path").exists():
        raise FileError(f"{path} does not exist. Check the path of the {kind}.")
    try:
        yield Path(path)
    except NazeError:
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:300].rstrip(".")
        raise FileError(f"{path} is damaged or is no {kind} ({cause}). Check the file, or save it again.") from error


def check_output(path: Path, inputs: Iterable[Path | None], formats: tuple[str, ...]) -> None:
    """Refuse, before any work is done, an output that could not be written or would destroy an input."""
    if path.suffix.lower() not in formats:
        raise ArgumentError(f"{path} must end in one of {listing(formats)}, which sets its format.")
    check_outside(path, inputs)
    if not path.resolve().parent.is_dir():
        raise ArgumentError(f"The folder {path.parent} does not exist. Create it, or choose another.")


def check_outside(path: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that would replace an input, or be read back as part of one."""
    for given in inputs:
        if given is None or not given.exists():
            continue
        if path.resolve().is_relative_to(given.resolve()) or (path.exists() and path.samefile(given)):
            raise ArgumentError(f"{path} is one of the inputs, or inside one. Choose another place for the output.")


def check_archive(path: Path, most_bytes: float = float("inf")) -> list[str]:
    """The names in a zip file, if it does not unpack to far more than any real one does."""
    with ZipFile(path) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
    if unpacked > max(MAX_EXPANSION * path.stat().st_size, 1 << 24):
        raise FileError(f"{path} unpacks to over {MAX_EXPANSION} times its size. Use the file as it was first saved.")
    if unpacked > most_bytes:
        raise FileError(
            f"{path} unpacks to over {most_bytes / 1e9:.0f} GB. Save it as CSV or Parquet, which are streamed."
        )
    return archive.namelist()
