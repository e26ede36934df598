"""CSV and TSV, streamed."""

import csv
import io
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from naze.fileio.sheet import Sheet, of_arrow
from naze.fileio.sniffing import BLOCK_BYTES, Layout, find_layout, open_bytes
from naze.runtime.errors import FileError


def open_delimited(path: Path, wanted: Collection[str], encoding: str) -> Sheet:
    with io.TextIOWrapper(open_bytes(path), encoding, newline="") as file:
        head = file.read(BLOCK_BYTES)
    if not head.strip():
        raise FileError(f"{path} is empty. It needs a header and at least one row.")
    layout = find_layout(head, wanted)
    batches = of_arrow(_blocks(path, encoding, layout), layout.header.row + 2)
    return Sheet(layout.header.names, batches, layout.header.row, layout.separator, _share_reader(path), encoding)


def _share_reader(path: Path) -> Callable[[int], float]:
    """Estimates the share of the file from the bytes that its first rows take, packed as they are."""
    with path.open("rb") as raw:
        packing = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(path.suffix.lower())
        stream = pa.input_stream(raw, packing)
        rows = stream.read(4 * BLOCK_BYTES).count(b"\n")
        per_row = raw.tell() / max(rows, 1) / max(path.stat().st_size, 1)
    return lambda rows: min(rows * per_row, 1.0)


def _blocks(path: Path, encoding: str, layout: Layout) -> Iterator[Any]:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if not row.text.replace(layout.separator, "").strip(' \t"\x1a'):
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(j) for j in range(len(layout.header.names))]
    read = arrow_csv.ReadOptions(
        column_names=names, use_threads=False, block_size=BLOCK_BYTES, skip_rows=layout.skipped_lines, encoding=encoding
    )
    parse = arrow_csv.ParseOptions(
        delimiter=layout.separator,
        quote_char='"' if layout.quoted else False,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=on_ragged,
    )
    convert = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    quotes_in_doubt = layout.quoted
    try:
        with pa.input_stream(path) as file:  # Arrow reads ahead in a thread, which a Python file would tie to the GIL
            for block in arrow_csv.open_csv(file, read, parse, convert):
                if quotes_in_doubt and _has_line_breaks(block):
                    _check_quotes(path, encoding, layout)
                    quotes_in_doubt = False
                yield block
    except pa.ArrowInvalid as error:
        if "Empty CSV" in str(error) or "Could not skip" in str(error):
            return
        if "invalid UTF8" in str(error):
            raise UnicodeError from error
        if quotes_in_doubt:
            _check_quotes(path, encoding, layout)
        if not ragged:
            raise
        row = ragged[0]
        raise FileError(
            f"Row {row.number} of {path} has {row.actual_columns} cells, and the header has {len(names)}: "
            f"{row.text[:60]!r}. Remove that row, or put quotes around cells that hold a {layout.separator!r}."
        ) from error


def _has_line_breaks(block: Any) -> bool:
    return any(compute.any(compute.match_substring(cells, end)).as_py() for cells in block.columns for end in "\n\r")


def _check_quotes(path: Path, encoding: str, layout: Layout) -> None:
    """Arrow lets a stray quote take in every row up to the next one. Only a cell of several lines can be such."""
    with io.TextIOWrapper(open_bytes(path), encoding, newline="") as file:
        reader = csv.reader(file, delimiter=layout.separator, strict=True)
        while True:
            line = reader.line_num + 1
            try:
                row = next(reader)
                is_stray = reader.line_num > line and _holds_rows(row, layout.separator)
            except StopIteration:
                return
            except csv.Error:
                is_stray = reader.line_num > line
            if is_stray:
                raise FileError(
                    f"Line {line} of {path} opens a quote that takes in the rows down to line {reader.line_num}. "
                    "Remove that quote, or close it."
                )


def _holds_rows(row: list[str], separator: str) -> bool:
    """Whether a cell's lines are the end of one row, whole rows, and the start of another, too many to be chance."""
    last = len(row) - 1
    for j, cell in enumerate(row):
        counts = [line.count(separator) for line in cell.splitlines()]
        if sum(counts) >= 3 and counts == [last - j, *[last] * (len(counts) - 2), j]:
            return True
    return False
