"""Text in figures: its font, its measured size, its line breaks, and numbers and times cut to what a reader needs."""

import datetime
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.textpath import text_to_path

from naze.data.column import cell_text
from naze.results.base import printable
from naze.runtime.language import tr

Size = str | float
LINE = 0.17
"""The height of a line of text, in inches."""
_TIME_FORMS = ("%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M:%S.%f")
_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[\d.:+…-]*"
_DECIMAL = r"-?\d+\.\d+(?:e[-+]\d+)?"
_EDGE = re.compile(rf"{_TIME}|(?:(?<=[<>–≥] )|(?<=<= )){_DECIMAL}(?![\w.])|(?<![\w.]){_DECIMAL}(?= [<–])")
# A line may break at a space, after a hyphen or an underscore, and between Japanese characters but not before a mark
# that closes or after one that opens.
_PIECE = re.compile(r"[（「]*(?:[^\s\u3000-\uffff_-]*[_-](?=[A-Za-z])|[^\s\u3000-\uffff]+|.)[）」、。ー]* *")


@cache
def _japanese_font() -> str:
    """The packaged font is found without importing its package, which would change the global settings."""
    package = find_spec("matplotlib_fontja")
    assert package is not None and package.origin is not None
    path = Path(package.origin).parent / "fonts" / "ipaexg.ttf"
    font_manager.fontManager.addfont(path)
    return font_manager.FontProperties(fname=path).get_name()


def text(**more: Any) -> dict[str, Any]:
    """Properties for any text: the user's font, then the Japanese one, and ``$`` left as it is."""
    return {
        "fontfamily": [*mpl.rcParams["font.family"], _japanese_font()],
        "parse_math": False,
        "usetex": False,
        **more,
    }


@lru_cache(4096)
def _advance(character: str, family: tuple[str, ...]) -> float:
    """As a share of the font's size. Between two bars, a character's bearings count too."""
    font = font_manager.FontProperties(family=list(family), size=100)
    with_it, without = (
        text_to_path.get_text_width_height_descent(f"|{each}|", font, False)[0] for each in (character, "")
    )
    return float(with_it - without) / 100


def inches(label: str, size: Size = "medium") -> float:
    """The width of the longest line."""
    family = tuple(text()["fontfamily"])
    points = size if not isinstance(size, str) else font_manager.font_scalings[size] * mpl.rcParams["font.size"]
    widths = [sum(_advance(character, family) for character in line) for line in label.split("\n")]
    return float(max(widths) * points / 72)


def shortened(label: str, width: float, size: Size = "medium") -> str:
    """On one line. The middle goes, since labels that begin alike mostly differ at the end."""
    label = printable(label)
    if inches(label, size) <= width:
        return label
    kept = min(len(label), 200)
    while True:
        kept -= 1
        short = label[: kept - kept // 2] + "…" + label[len(label) - kept // 2 :]
        if kept <= 2 or inches(short, size) <= width:
            return short


def wrapped(label: str, width: float, size: Size = "medium", most_lines: int = 3) -> str:
    """With each line broken into at most so many, of up to ``width`` inches."""
    return "\n".join(part for line in label.split("\n") for part in _broken(printable(line), width, size, most_lines))


def _broken(line: str, width: float, size: Size, most_lines: int) -> list[str]:
    if inches(line, size) <= width:
        return [line]
    lines = [""]
    for piece in _PIECE.findall(line):
        if lines[-1] and len(lines) < most_lines and inches(lines[-1] + piece.rstrip(), size) > width:
            lines.append("")
        lines[-1] += piece
    return [shortened(each.rstrip(), width, size) for each in lines]


def name(value: Any, most: int = 120) -> str:
    """A column's name or a cell. A number keeps three significant digits or two decimals, and a time its minute."""
    if isinstance(value, tuple):
        return cell_text(", ".join(map(name, value)), min(most, 40))
    if value != value:
        return tr("missing")
    if isinstance(value, datetime.datetime):
        return value.strftime(_TIME_FORMS[1]).removesuffix(" 00:00")
    return _rounded(value, 0) if isinstance(value, float | np.floating) else cell_text(value, most)


def names(values: Sequence[Any]) -> list[str]:
    """Cells that stand together, with no more digits than tell them apart."""
    n_distinct = len({str(value) for value in values})
    for detail in range(13):
        labels = [_in_detail(value, detail) for value in values]
        if len(set(labels)) >= n_distinct:
            break
    return labels


def _in_detail(value: Any, detail: int) -> str:
    if value == value and isinstance(value, datetime.datetime):
        return value.strftime(_TIME_FORMS[min(detail, len(_TIME_FORMS) - 1)])
    return _rounded(value, detail) if value == value and isinstance(value, float | np.floating) else name(value)


def _rounded(value: Any, more_digits: int) -> str:
    whole_digits = len(f"{abs(value):.0f}") if 1 <= abs(value) < 1e15 else 0
    decimals = 2 if whole_digits < 5 else 0
    return cell_text(float(value), digits=max(3, whole_digits + decimals) + more_digits)


def conditions(labels: Sequence[str]) -> list[str]:
    """Conditions and ranges, with their edges as short as `name` makes a cell, while those that differ still do."""
    edges = list({edge for label in labels for edge in _EDGE.findall(label)})
    numbers = [edge for edge in edges if ":" not in edge]
    short = dict(zip(numbers, names([float(edge) for edge in numbers]), strict=True))
    minutes = {edge: edge[:16].removesuffix(" 00:00") for edge in edges if ":" in edge}
    if len(set(minutes.values())) == len(minutes):
        short |= minutes
    return [_EDGE.sub(lambda edge: short.get(edge[0], edge[0]), label) for label in labels]
