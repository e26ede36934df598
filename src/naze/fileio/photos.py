"""The photos of a folder, with every other file in it accounted for."""

from collections.abc import Callable
from pathlib import Path

from naze.data.photos import SUFFIXES
from naze.runtime.errors import FileError
from naze.runtime.validation import listing

_READ = {*SUFFIXES, ".jfif", ".jpe", ".jp2", ".avif", ".ppm", ".pgm", ".pbm", ".tga"}
_UNREAD = {".heic", ".heif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".dcm"}


def find_photos(path: Path, note: Callable[[str], None]) -> list[Path]:
    """The list is empty if ``path`` is no photo and holds none.

    Hidden files and folders are passed over. A link to a folder is not followed, and is named as left out.
    """
    files = [path]
    if path.is_dir():
        found = sorted(each for each in path.rglob("*") if each.is_symlink() or not each.is_dir())
        files = [each for each in found if not any(part.startswith(".") for part in each.relative_to(path).parts)]
    unread = [each.name for each in files if each.suffix.lower() in _UNREAD]
    if unread:
        raise FileError(f"naze cannot open photos of the type of {listing(unread, 3)}. Convert them to JPEG or PNG.")
    photos = [each for each in files if each.suffix.lower() in _READ]
    others = [each.name for each in files if each.suffix.lower() not in _READ]
    if photos and path.is_dir():
        note(f"read {len(photos):,} photos of {path}, and left out {listing(others, 4) or 'no file'}.")
    return photos
