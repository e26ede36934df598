"""A language model's prompt and its sources, from files."""

import json
import re
from pathlib import Path
from typing import Any

from naze.fileio.sniffing import detect_encoding
from naze.runtime.errors import FileError
from naze.runtime.files import reading

_TEXTS = (".txt", ".md")


def read_prompt(path: Path) -> Any:
    """Chat messages from JSON, and otherwise the text."""
    return _json(path) if path.suffix.lower() == ".json" else _text(path)


def read_passages(paths: list[Path]) -> dict[str, Any]:
    """By name. Where there are several paths, each name begins with its own."""
    passages: dict[str, str] = {}
    for path in paths:
        own = _passages(path)
        if not own:
            raise FileError(f"{path} holds no passage. Give a text file, a .json file, or a folder of .txt or .md.")
        passages |= {f"{path}:{name}" if len(paths) > 1 else name: text for name, text in own.items()}
    return passages


def _passages(path: Path) -> dict[str, Any]:
    if path.is_dir():
        files = [each for each in sorted(path.rglob("*")) if each.suffix.lower() in _TEXTS and each.is_file()]
        return {each.relative_to(path).as_posix(): text for each in files if (text := _text(each))}
    if path.suffix.lower() == ".json":
        held = _json(path)
        if isinstance(held, dict):
            return held
        texts = held if isinstance(held, list) else []
    else:
        paragraphs = re.split(r"\n\s*\n", _text(path))
        texts = paragraphs if len(paragraphs) > 1 else paragraphs[0].splitlines()
    return {str(number): text for number, text in enumerate(texts, 1)}


def _text(path: Path) -> str:
    with reading(path, "text file"):
        text = path.read_text(detect_encoding(path))
        if "\0" in text or text.startswith("%PDF"):
            raise ValueError("it is not plain text")
    return text.strip()


def _json(path: Path) -> Any:
    with reading(path, "JSON file"):
        return json.loads(_text(path))
