"""What the start of a file tells: its encoding, its separator and its header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import pandas as pd
import pyarrow as pa

from naze.data.spelling import fold_name
from naze.runtime.errors import FileError

HEADER_WITHIN = 50
"""The header is looked for among this many rows."""
BLOCK_BYTES = 1 << 22
BLOCK_ROWS = 1 << 16
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp932", "euc-jp", "cp1252")


def open_bytes(path: Path) -> Any:
    return io.BufferedReader(pa.input_stream(path), 1 << 20)  # unpacks .gz, .bz2 and .zst


def detect_encoding(path: Path) -> str:
    """From the distinct words that are not ASCII, since all the rest of a table would drown them."""
    with open_bytes(path) as file:
        lines = (line for line in io.BytesIO(file.read(8 * BLOCK_BYTES)) if not line.isascii())
        words = re.split(rb'[\t\r\n,;"]', b"".join(islice(lines, 2000)))
    telling = b" ".join(dict.fromkeys(word for word in words if not word.isascii()))
    return chardet.detect(telling, include_encodings=ENCODINGS)["encoding"] or "utf-8"


def encoding_remark(encoding: str) -> str:
    """Any encoding but Unicode's may be mistaken for another, so the user is told."""
    if encoding.lower().startswith(("utf", "ascii")):
        return ""
    return f" It was read as {encoding}; --encoding names another."


@dataclass(frozen=True)
class Header:
    names: list[str]
    row: int  # from 0; or -1 if the first row is data already
    matches: int = 0  # how many of the wanted columns it holds
    size: int = 0  # larger where the rows look more like a table


def find_header(rows: Sequence[list[str]], wanted: Collection[str]) -> Header:
    """The row with most of the ``wanted`` names; or else the first that is as full as the table."""
    folded = set(map(fold_name, wanted))
    matches = [len(folded.intersection(map(fold_name, row))) for row in rows]
    if any(matches):
        row = matches.index(max(matches))
        return Header(rows[row], row, matches[row], len(rows[row]))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return Header([], 0)
    ((width, count),) = Counter(filter(None, filled)).most_common(1)
    row = next(i for i, each in enumerate(filled) if each >= width)
    size = width * count if width > 1 else 0
    if row == 0 and not wanted and _is_data(rows[0]):
        return Header([f"x{j}" for j in range(len(rows[0]))], -1, size=size)
    return Header(rows[row], row, size=size)


def _is_data(row: list[str]) -> bool:
    cells = [cell.strip().replace(",", ".") for cell in row if cell.strip()]
    counts_up = cells[0].isdecimal() and cells == [str(int(cells[0]) + j) for j in range(len(cells))]
    if counts_up and cells[0] == "0":  # as pandas names the columns of an array
        return False
    if counts_up and len(cells) > 1:
        raise FileError(
            f"The first row, {', '.join(cells[:4])}, may be a header or data. Give the file a header of words."
        )
    return bool(pd.to_numeric(pd.Series(cells), errors="coerce").notna().any())


@dataclass(frozen=True)
class Layout:
    """Of a delimited file."""

    header: Header
    separator: str
    quoted: bool
    skipped_lines: int


def find_layout(head: str, wanted: Collection[str]) -> Layout:
    """``head`` is the first `BLOCK_BYTES` characters of the file."""
    csv.field_size_limit(2 * BLOCK_BYTES)
    if len(head) == BLOCK_BYTES:
        head = head.rpartition("\n")[0] or head  # its last line is cut short
    lines = list(islice(io.StringIO(head, ""), HEADER_WITHIN))
    separators = ",\t;|" if wanted else "\t;|,"
    rows = {mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in separators}
    headers = {mark: find_header(rows[mark], wanted) for mark in separators}
    separator = max(separators, key=lambda mark: (headers[mark].matches, headers[mark].size))
    header = _as_wide_as_the_rows(headers[separator], rows[separator])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for _ in range(header.row + 1):
        next(reader)
    quoted = separator != "\t" or _follows_quoting(head)
    return Layout(header, separator, quoted, reader.line_num)


def _as_wide_as_the_rows(header: Header, rows: list[list[str]]) -> Header:
    """Some programs end each data row, or only the header, with a separator."""
    data = [row for row in rows[header.row + 1 :] if any(map(str.strip, row))]
    if not data:
        return header
    ((width, _),) = Counter(map(len, data)).most_common(1)
    shared = min(width, len(header.names))
    if any(any(row[shared:]) for row in (header.names, *data)):
        return header
    names = header.names[:width] + [""] * (width - shared)
    return Header(names, header.row)


def _follows_quoting(head: str) -> bool:
    """Tab-separated texts are often written with no quoting, so that a quote mark in them is just a character."""
    try:
        list(csv.reader(io.StringIO(head, ""), delimiter="\t", strict=True))
    except csv.Error as error:
        return "end of data" in str(error) and len(head) > BLOCK_BYTES // 2
    return True
