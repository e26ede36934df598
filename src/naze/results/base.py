"""What every result can do."""

from dataclasses import dataclass
from html import escape
from typing import Any, Self
from unicodedata import east_asian_width

import numpy as np
import pandas as pd

from naze.data.glossary import Glossary, GlossaryLike
from naze.data.index import by_label
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.files import PathLike
from naze.runtime.validation import suggestion


class SelectionError(ArgumentError, IndexError, KeyError):
    """A result has no such row, feature or output."""

    __str__ = Exception.__str__  # KeyError's would put the sentence in quotes


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    def save(self, path: PathLike) -> None:
        """Write this result to a file that `naze.load` opens. Nothing in it is pickled.

        Args:
            path: The file to write, by custom ending in ``.npz``. One that exists is replaced.
        """
        from naze.results.storage import save

        save(self, path)

    def renamed(self, glossary: GlossaryLike, *, strict: bool = True) -> Self:
        """Put this result into the reader's words, for its figures, tables and sentences alike.

        Args:
            glossary: A `Glossary`, or the dict, JSON file or TOML file that `Glossary.of` takes.
            strict: Refuse an entry for a column that is no feature, where this result lists them all. Turn it off for
                a glossary of a wider table.

        Returns:
            A copy of the same class and shape, with the same numbers and row labels.
        """
        from naze.results import renaming

        words = Glossary.of(glossary)
        if strict:
            renaming.refuse_unknown(self, words)
        worded: Self = renaming.renamed(self, words)
        return worded

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def is_mask(key: Any) -> bool:
    """Whether the key is a pandas Series of booleans."""
    return isinstance(key, pd.Series) and pd.api.types.is_bool_dtype(key.infer_objects())


def positions(key: Any, size: int, axis: str, names: tuple[str, ...] = ()) -> Any:
    """An index along one axis as a position or an array of them. Strings are names; numbers are positions."""

    def position(item: Any) -> Any:
        if not isinstance(item, str):
            return item
        if item not in names:
            raise SelectionError(f"There is no {axis} {item!r}. {suggestion(item, names) if names else ''}".strip())
        return names.index(item)

    if is_mask(key):
        if names and pd.api.types.is_string_dtype(key.index):
            key = by_label(key, pd.Index(names), "the mask")
        key = key.to_numpy(bool, na_value=False)
    if not isinstance(key, slice):
        may_list_names = np.ndim(key) == 1 and np.asarray(key).dtype.kind in "UO"
        key = np.array([position(item) for item in key], int) if may_list_names else np.asarray(position(key))
    try:
        found: Array = np.arange(size)[key if np.size(key) else np.zeros(0, int)]
    except (IndexError, TypeError) as error:
        raise SelectionError(f"Cannot take that {axis} from {size}: {error}.") from error
    return found


def display_width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


def printable(text: str) -> str:
    """With a space for each line break or control character."""
    return "".join(character if character.isprintable() else " " for character in text)


def text_table(rows: list[list[str]]) -> str:
    """Rows as aligned text: the first column to the left, the others to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(display_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (most - display_width(cell)) for most, cell in zip(widths, row, strict=True)]
        first = row[0] + gaps[0]
        others = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
        lines.append("  ".join(["", first, *others]))
    return "\n".join(lines)


def number(value: float, signed: bool = False) -> str:
    """About three significant digits, at any magnitude."""
    sign = "+" if signed and value else ""
    return f"{value:{sign},.0f}" if 999.5 <= abs(value) < 1e10 else f"{value + 0.0:{sign}.3g}"
