"""A glossary from a file, which may be a table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from naze.data.column import cell_text
from naze.data.glossary import CLASSES, DOCUMENT_FORMATS, Glossary
from naze.data.spelling import fold_name
from naze.fileio.formats import ReadOptions, open_sheet, reading_text
from naze.runtime.errors import FileError
from naze.runtime.files import PathLike, as_path
from naze.runtime.validation import listing

HEADINGS = ("column", "name", "unit", "value", "label")


def load_glossary(path: PathLike, *, encoding: str | None = None, sheet: str | None = None) -> Glossary:
    """Read the user's words for columns, categories and classes.

    Args:
        path: A JSON or TOML file of the dict that `Glossary.of` takes. Or a CSV or xlsx table with the heading
            ``column``, and any of ``name``, ``unit``, and ``value`` with ``label``. A row without a column continues
            the one above, and the column ``classes`` labels the classes.
        encoding: That of a CSV file, where the file does not tell.
        sheet: The sheet to read, where a workbook has several.

    Returns:
        The `Glossary`, for a result's ``renamed``.

    Examples:
        >>> with open("words.csv", "w") as file:
        ...     print("column,name,unit", "income,Pay,EUR", sep="\\n", file=file)
        >>> naze.load_glossary("words.csv").column("income")
        'Pay (EUR)'
    """
    path = as_path(path, "glossary")
    if path.suffix.lower() in DOCUMENT_FORMATS:
        return Glossary.of(path)
    with reading_text(path, "glossary"):
        rows = list(_rows(path, ReadOptions(encoding=encoding, sheet=sheet)))
    if not rows:
        raise FileError(f"{path} has no entries. Add a row for each column or category below the headings.")
    return Glossary.of(_gathered(path, rows))


def _rows(path: Path, options: ReadOptions) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's number, and its filled cells by heading."""
    table = open_sheet(path, HEADINGS, options)
    header = list(map(fold_name, table.header))
    found = [heading for heading in header if heading in HEADINGS]
    if "column" not in found or len(found) < 2 or len(set(found)) < len(found):
        raise FileError(
            f"{path} has the headings {listing(table.header)}. A glossary needs 'column', and any of "
            f"{listing(HEADINGS[1:])}, once each."
        )
    for batch in table.batches:
        columns = [batch.columns[header.index(heading)].tolist() for heading in found]
        for number, *cells in zip(batch.rows, *columns, strict=True):
            texts = ["" if cell is None else cell_text(cell, most=10_000, digits=15).strip() for cell in cells]
            if any(texts):
                yield number, {heading: text for heading, text in zip(found, texts, strict=True) if text}


def _gathered(path: Path, rows: list[tuple[int, dict[str, str]]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    column = None
    for number, row in rows:
        column = row.get("column", column)
        place = f"Row {number} of {path}"
        if column is None:
            raise FileError(f"{place} names no column. Fill that in.")
        if ("value" in row) != ("label" in row):
            raise FileError(f"{place} has only one of a value and its label. Fill in both, or neither.")
        entry = content.setdefault(column, {"values": {}})
        said: list[tuple[Any, str, str]] = [(entry, key, row[key]) for key in ("name", "unit") if key in row]
        if "value" in row:
            said.append((entry["values"], row["value"], row["label"]))
        for known, key, words in said:
            if known.setdefault(key, words) != words:
                raise FileError(f"{place} says {words!r} where an earlier one says {known[key]!r}. Keep one of them.")
    if set(content.get(CLASSES, ())) == {"values"}:
        content[CLASSES] = content[CLASSES]["values"]
    return content
