"""One sheet of an xlsx file, each cell with its own type."""

import re
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, Self

from openpyxl import load_workbook
from openpyxl.utils import range_boundaries

from naze.fileio.cells import spelled
from naze.fileio.sheet import Sheet, Uncomputed, of_objects
from naze.fileio.sniffing import HEADER_WITHIN, Header, find_header
from naze.runtime.errors import FileError
from naze.runtime.validation import listing, suggestion


def open_workbook(path: Path, wanted: Collection[str], title: str | None) -> Sheet:
    """The sheet of that ``title``; or else the one visible sheet that has the ``wanted`` columns."""
    with (
        closing(load_workbook(path, read_only=True, data_only=True)) as values,
        closing(load_workbook(path, read_only=True)) as formulas,
    ):
        if title is not None and title not in values.sheetnames:
            raise FileError(f"{path} has no sheet {title!r}. {suggestion(title, values.sheetnames)}")
        visible = [sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible"]
        titles = visible if title is None else [title]
        headers = {each: _header(_rows(values[each], formulas[each]), wanted) for each in titles}
        title = _only_sheet(path, headers)
        header = headers[title]
        rows = list(_rows(values[title], formulas[title]))
        _fill_merged(rows, values[title], header.row + 1)
    rows = rows[header.row + 1 :]
    width = max(map(len, [header.names, *rows]))
    names = header.names + [""] * (width - len(header.names))
    return Sheet(names, iter([of_objects(rows, width, header.row + 2)]), header.row)


def _header(rows: Iterator[list[Any]], wanted: Collection[str]) -> Header:
    return find_header([list(map(spelled, row)) for row in islice(rows, HEADER_WITHIN)], wanted)


def _only_sheet(path: Path, headers: dict[str, Header]) -> str:
    most = max((header.matches for header in headers.values()), default=0)
    titles = [title for title, header in headers.items() if header.names and header.matches == most]
    if not titles:
        raise FileError(f"{path} is empty. It needs a visible sheet with a header and at least one row.")
    if len(titles) > 1:
        raise FileError(
            f"{path} has data on the sheets {listing(titles)}. Name one with --sheet, or with --background-sheet "
            "for the background."
        )
    return titles[0]


def _rows(values: Any, formulas: Any) -> Iterator[list[Any]]:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some programs record too few rows
    for stored, written in zip(values.iter_rows(), formulas.iter_rows(), strict=True):
        yield list(map(_value, stored, written, strict=False))


def _fill_merged(rows: list[list[Any]], sheet: Any, first_data_row: int) -> None:
    """A cell merged over several rows belongs to each, though only the first stores it."""
    with sheet._get_source() as source:  # a read-only sheet does not list its merged cells
        ranges = re.findall(rb'mergeCell ref="([A-Z0-9:]+)"', source.read())
    for each in ranges:
        column, top, _, bottom = range_boundaries(each.decode())
        if first_data_row < top <= len(rows) and column <= len(rows[top - 1]):
            for row in rows[top:bottom]:
                row.extend([None] * (column - len(row)))
                row[column - 1] = rows[top - 1][column - 1]


def _value(stored: Any, written: Any) -> Any:
    gave_empty_text = stored.data_type in ("str", "s")
    if written.data_type == "f" and stored.value is None and not gave_empty_text:
        return Uncomputed(str(getattr(written.value, "text", written.value)))
    if type(stored.value) is int and re.fullmatch("00+", stored.number_format):
        return _Padded(stored.value, len(stored.number_format))
    return stored.value


class _Padded(int):
    """A whole number that the sheet shows with leading zeros. As an id or a label, it is spelled so."""

    width: int

    def __new__(cls, value: int, width: int) -> Self:
        number = super().__new__(cls, value)
        number.width = width
        return number

    def __getnewargs__(self) -> tuple[int, int]:  # type: ignore[override]
        return int(self), self.width

    def __repr__(self) -> str:
        return f"{int(self):0{self.width}}"
