"""Opens a file by the format that its name gives."""

import io
import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from naze.fileio.delimited import open_delimited
from naze.fileio.sheet import Sheet, of_arrow, of_objects
from naze.fileio.sniffing import BLOCK_BYTES, BLOCK_ROWS, detect_encoding, encoding_remark, open_bytes
from naze.runtime.errors import FileError
from naze.runtime.files import check_archive, reading
from naze.runtime.validation import refuse

MAX_WHOLE_BYTES = 1e9
"""Of a workbook, a JSON file or a list of texts once unpacked, since those are read whole."""


@dataclass(frozen=True)
class ReadOptions:
    """What a file does not tell of itself. Each of ``dates`` is a column's name, or ``name=format``."""

    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    dates: tuple[str, ...] = ()
    allow_unseen: tuple[str, ...] = ()


@contextmanager
def reading_text(path: Path, kind: str) -> Iterator[None]:
    with reading(path, kind):
        try:
            yield
        except UnicodeError as error:
            raise FileError(
                f"{path} cannot be decoded to its end. Name its encoding, as in --encoding cp932."
            ) from error


def holds_text(path: Path) -> bool:
    """Whether its bytes need an encoding."""
    return not path.is_dir() and path.suffix.lower() not in (".xlsx", ".xlsm", ".feather", ".arrow", ".parquet", ".pq")


def open_sheet(path: Path, wanted: Collection[str], options: ReadOptions) -> Sheet:
    """``wanted``, the columns that are looked for, tell the header from any rows above it."""
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if suffixes & {".xlsx", ".xlsm"}:
        from naze.fileio.workbook import open_workbook

        check_archive(path, MAX_WHOLE_BYTES)
        return open_workbook(path, wanted, options.sheet)
    refuse(f"{path}, which is no workbook", **{"a sheet's name (--sheet)": options.sheet})
    if suffixes & {".xls", ".xlsb", ".ods", ".numbers"}:
        raise FileError(f"naze does not read {path.suffix} files. Save {path} as .xlsx or .csv.")
    if suffixes & {".feather", ".arrow"}:
        return _columnar(path, "ipc")
    if path.is_dir() or suffixes & {".parquet", ".pq"}:
        return _columnar(path, "parquet")
    encoding = options.encoding or detect_encoding(path)
    if suffixes & {".jsonl", ".ndjson", ".json"}:
        return replace(_records(_whole_text(path, encoding)), encoding=encoding)
    return open_delimited(path, wanted, encoding)


def _columnar(path: Path, kind: str) -> Sheet:
    from pyarrow import dataset

    data = dataset.dataset(path, format=kind, partitioning="hive")
    total = data.count_rows()
    ranges = _named_ranges(data.schema, total) if path.is_file() else {}
    parts = _with_ranges(_fragments(data), ranges)
    return Sheet([*data.schema.names, *ranges], of_arrow(parts, 1), share=lambda rows: rows / total)


def _named_ranges(schema: Any, n_rows: int) -> dict[str, range]:
    """pandas saves an index of evenly spaced numbers as its ends and its step, and not as a column."""
    ranges = {}
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] and index["name"] not in schema.names:
            ranges[index["name"]] = range(index["start"], index["stop"], index["step"])
    return {name: numbers for name, numbers in ranges.items() if len(numbers) == n_rows}


def _with_ranges(parts: Iterator[Any], ranges: dict[str, range]) -> Iterator[Any]:
    start = 0
    for part in parts:
        rows = slice(start, start + len(part))
        for name, numbers in ranges.items():
            part = part.append_column(name, pa.array(numbers[rows], pa.int64()))
        start = rows.stop
        yield part


def _fragments(data: Any) -> Iterator[Any]:
    """File by file, since a scan of the whole set reads ahead without bound."""
    for fragment in data.get_fragments():
        if hasattr(fragment, "row_groups") and fragment.physical_schema == data.schema:
            file = parquet.ParquetFile(fragment.path, buffer_size=1 << 20, pre_buffer=False)
            yield from file.iter_batches(BLOCK_ROWS)
        else:
            yield from fragment.to_batches(data.schema, batch_size=BLOCK_ROWS, batch_readahead=1, use_threads=False)


def _records(text: str) -> Sheet:
    """Objects on a line each; or one document that is a list of them, or that holds each column."""
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        content = [json.loads(line) for line in io.StringIO(text, None) if line.strip()]
    if isinstance(content, dict) and not all(isinstance(column, list | dict) for column in content.values()):
        content = [content]
    if isinstance(content, dict):
        content = pd.DataFrame(content, dtype=object).to_dict("records")
    content = [{f"x{j}": cell for j, cell in enumerate(row)} if isinstance(row, list) else row for row in content]
    names = list(dict.fromkeys(name for record in content for name in record))
    rows = [[record.get(name) for name in names] for record in content]
    return Sheet(list(map(str, names)), iter([of_objects(rows, len(names), 1)]))


def _whole_text(path: Path, encoding: str) -> str:
    content = bytearray()
    with open_bytes(path) as file:
        for block in iter(lambda: file.read(BLOCK_BYTES), b""):
            content += block
            if len(content) > MAX_WHOLE_BYTES:
                raise FileError(f"{path} holds over 1 GB. Save it as CSV or Parquet, which are streamed.")
    return content.decode(encoding).removeprefix("\ufeff")


def read_lines(path: Path, encoding: str | None, note: Callable[[str], None]) -> list[str]:
    with reading_text(path, "text file"):
        used = encoding or detect_encoding(path)
        lines = [line.strip() for line in io.StringIO(_whole_text(path, used), None)]
    texts = [line for line in lines if line]
    if not texts:
        raise FileError(f"{path} is empty. It needs one text on each line.")
    remark = "" if encoding else encoding_remark(used)
    note(f"read {len(texts):,} lines of {path}, and left out {len(lines) - len(texts):,} empty.{remark}")
    return texts
