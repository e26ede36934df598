"""Table files as batches of Arrow columns: the header found, the cells not yet interpreted."""

import csv
import io
import json
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from naze.runtime.errors import FileError
from naze.runtime.files import check_archive, reading

HEADER_WITHIN = 50
"""The header is looked for among this many rows."""
BLOCK_BYTES, BLOCK_ROWS = 1 << 22, 1 << 16
MAX_WHOLE_BYTES = 1e9
"""Of a workbook, a JSON file or a list of texts once unpacked, since those are read whole."""
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp932", "cp1252")


def fold(name: Any) -> str:
    """A name without what people vary when they type it: case, width, spacing and quotes."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ")
    return " ".join(text.replace("\ufeff", "").replace("\u200b", "").split()).strip('"')


def fold_name(name: Any) -> str:
    """Column names are also written as one word or as several."""
    return fold(name).replace(" ", "")


@dataclass
class Sheet:
    header: list[str]
    batches: Iterator[Any]  # of pyarrow.Table
    first_row: int = 1  # the number of the first data row, as a spreadsheet would show it
    separator: str | None = None
    share: Callable[[int], float] = lambda _: 1.0  # of the file that so many rows make up


def open_sheet(path: Path, names: Collection[str], encoding: str | None = None) -> Sheet:
    """``names``, the columns that are looked for, tell the header from any rows above it."""
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if path.is_dir() or suffixes & {".parquet", ".pq", ".feather", ".arrow"}:
        from pyarrow import dataset

        data = dataset.dataset(
            path, format="ipc" if suffixes & {".feather", ".arrow"} else "parquet", partitioning="hive"
        )
        total = data.count_rows()
        return Sheet(data.schema.names, _columnar(data), share=lambda rows: rows / total)
    if suffixes & {".xlsx", ".xlsm"}:
        check_archive(path, MAX_WHOLE_BYTES)
        return _workbook(path, names)
    if suffixes & {".jsonl", ".ndjson", ".json"}:
        text = _whole_text(path, encoding)
        records = (
            json.loads(text) if ".json" in suffixes else [json.loads(line) for line in text.split("\n") if line.strip()]
        )
        frame = pd.DataFrame(records, dtype=object)
        return Sheet([str(name) for name in frame], iter([_as_text(frame)]))
    return _delimited(path, names, encoding or _encoding(path))


def _columnar(data: Any) -> Iterator[Any]:
    """File by file, since a scan of the whole set reads ahead without bound."""
    for fragment in data.get_fragments():
        if not hasattr(fragment, "row_groups") or fragment.physical_schema != data.schema:
            batches = fragment.to_batches(data.schema, batch_size=BLOCK_ROWS, batch_readahead=1, use_threads=False)
        else:
            batches = parquet.ParquetFile(fragment.path, buffer_size=1 << 20, pre_buffer=False).iter_batches(BLOCK_ROWS)
        yield from (pa.Table.from_batches([batch]) for batch in batches)


def _open(path: Path) -> Any:
    return io.BufferedReader(pa.input_stream(path), 1 << 20)  # unpacks .gz, .bz2 and .zst


def _encoding(path: Path) -> str:
    with _open(path) as file:
        telling = b"".join(islice((line for line in io.BytesIO(file.read(8 * BLOCK_BYTES)) if not line.isascii()), 200))
    return chardet.detect(telling, include_encodings=ENCODINGS)["encoding"] or "utf-8"


def _whole_text(path: Path, encoding: str | None) -> str:
    content = bytearray()
    with _open(path) as file:
        while len(content) <= MAX_WHOLE_BYTES and (block := file.read(BLOCK_BYTES)):
            content += block
    if len(content) > MAX_WHOLE_BYTES:
        raise FileError(f"{path} holds over 1 GB. Save it as CSV or Parquet, which are streamed.")
    return content.decode(encoding or _encoding(path))


def read_lines(path: Path, encoding: str | None) -> list[str]:
    with reading(path, "text file"):
        lines = [line.strip() for line in io.StringIO(_whole_text(path, encoding), None) if line.strip()]
    if not lines:
        raise FileError(f"{path} is empty. It needs one text on each line.")
    return lines


def _as_text(frame: Any) -> Any:
    """Cells of mixed types as text, in which numbers have a point and missing values are null."""

    def text(cell: Any) -> str | None:
        if cell is None or cell != cell:
            return None
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).removesuffix(" 00:00:00")

    columns = [pa.array(map(text, frame.iloc[:, j]), pa.string()) for j in range(frame.shape[1])]
    return pa.table(columns, [str(j) for j in range(len(columns))])


def _find_header(rows: list[list[str]], names: Collection[str]) -> tuple[int, int]:
    """A score for these rows as a table, and the header's row; -1 if the first row is data already."""
    if names:
        wanted = set(map(fold_name, names))
        found = [len(wanted.intersection(map(fold_name, row))) for row in rows]
        if max(found, default=0):
            return 1_000_000 * max(found) + len(rows[found.index(max(found))]), found.index(max(found))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    width = Counter(count for count in filled if count).most_common(1)
    if not width:
        return 0, 0
    first = next(i for i, count in enumerate(filled) if count >= width[0][0])
    cells = pd.Series(rows[first]).str.strip().str.replace(",", ".")
    numbered = [cell for cell in cells if cell] == [str(j) for j in range(filled[first])]
    is_data = first == 0 and not numbered and pd.to_numeric(cells, errors="coerce").notna().any()
    return width[0][0] * width[0][1] * (width[0][0] > 1), -1 if is_data and not names else first


def _workbook(path: Path, names: Collection[str]) -> Sheet:
    """The sheet that has the wanted columns; of equals, the first."""
    sheets = [
        _as_text(frame) for frame in pd.read_excel(path, None, header=None, dtype=object, na_filter=False).values()
    ]
    heads = [[[cell or "" for cell in row.values()] for row in sheet[:HEADER_WITHIN].to_pylist()] for sheet in sheets]
    scores = [_find_header(head, names) for head in heads]
    best = max(range(len(sheets)), key=lambda i: scores[i][0] // 1_000_000 if names else bool(heads[i]))
    row = scores[best][1]
    header = heads[best][row] if row >= 0 and heads[best] else [f"x{j}" for j in range(sheets[best].num_columns)]
    return Sheet(header, iter([sheets[best][row + 1 :]]), row + 2)


def _delimited(path: Path, names: Collection[str], encoding: str) -> Sheet:
    with io.TextIOWrapper(_open(path), encoding, newline="") as file:
        lines = list(islice(io.StringIO(head := file.read(BLOCK_BYTES), ""), HEADER_WITHIN))
    if not "".join(lines).strip():
        raise FileError(f"{path} is empty. It needs a header and at least one row.")
    heads = {mark: list(csv.reader(lines, delimiter=mark, skipinitialspace=True)) for mark in "\t;|,"}
    separator = max(",\t;|" if names else heads, key=lambda mark: _find_header(heads[mark], names)[0])
    row = _find_header(heads[separator], names)[1]
    header = heads[separator][row] if row >= 0 else [f"x{j}" for j in range(len(heads[separator][0]))]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    below = list(islice(reader, row + 1)) and reader.line_num
    # Some programs end each data row, or only the header, with a separator.
    widths = Counter(len(cells) for cells in heads[separator][row + 1 :] if any(cell.strip() for cell in cells))
    width = widths.most_common(1)[0][0] if widths else len(header)
    if not any(any(cells[min(width, len(header)) :]) for cells in heads[separator][max(row, 0) : -1]):
        header = [*header, *[""] * width][:width]
    quoted = separator != "\t" or _follows_quoting(head)
    blocks, share = _blocks(path, encoding, separator, below or 0, len(header), quoted), _share_reader(path)
    return Sheet(header, blocks, row + 2, separator, share)


def _follows_quoting(head: str) -> bool:
    """Tab-separated texts are often written with no quoting, so that a quote mark in them is just a character."""
    try:
        list(csv.reader(io.StringIO(head, ""), delimiter="\t", strict=True))
    except csv.Error as error:
        return "end of data" in str(error) and len(head) == BLOCK_BYTES
    return True


def _share_reader(path: Path) -> Callable[[int], float]:
    """Estimates the share of the file from the bytes that its first rows take, packed as they are."""
    with path.open("rb") as raw:
        packing = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(path.suffix.lower())
        stream = pa.input_stream(raw, packing)
        rows = stream.read(4 * BLOCK_BYTES).count(b"\n")
        per_row = raw.tell() / max(rows, 1) / max(path.stat().st_size, 1)
    return lambda rows: min(rows * per_row, 1.0)


def _blocks(path: Path, encoding: str, separator: str, skip: int, width: int, quoted: bool) -> Iterator[Any]:
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(separator, "").strip(' \t"\x1a'):
            ragged.append(row)
            return "error"
        return "skip"

    names = [str(j) for j in range(width)]
    try:
        with _open(path) as file:
            read = {"use_threads": False, "block_size": BLOCK_BYTES, "skip_rows": skip, "encoding": encoding}
            parse = {"newlines_in_values": True, "ignore_empty_lines": False, "invalid_row_handler": on_ragged}
            reader = arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(column_names=names, **read),
                arrow_csv.ParseOptions(delimiter=separator, quote_char=quoted and '"', **parse),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            yield from (pa.Table.from_batches([batch]) for batch in reader)
    except pa.ArrowInvalid as error:
        if ragged:
            raise FileError(
                f"Row {ragged[0].number} of {path} has {ragged[0].actual_columns} cells, and the header has {width}: "
                f"{ragged[0].text[:60]!r}. Remove that row, or put quotes around cells that hold a {separator!r}."
            ) from error
        if "invalid UTF8" in str(error):
            raise FileError(
                f"{path} is not {encoding} throughout. Name its encoding, as in --encoding cp932."
            ) from error
        if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
            raise
