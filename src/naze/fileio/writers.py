"""Frames as CSV, Parquet, xlsx and JSON, one after another. Whatever users wrote stays text in each."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from naze.runtime.errors import FileError
from naze.runtime.files import atomic

MAX_SHEET_ROWS = 1_048_575
MAX_SHEET_COLUMNS = 16_384
_SIGNED_NUMBER = re.compile(r"[+-]\d*\.?\d+|\+\d[\d -]*")
"""Or a telephone number. Neither can run anything."""


class Writer:
    def write(self, frame: Any) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass


@contextmanager
def table_writer(path: Path) -> Iterator[Writer]:
    """The file appears only once every frame has been written."""
    kind = {".csv": _Csv, ".parquet": _Parquet, ".xlsx": _Workbook}[path.suffix.lower()]
    with atomic(path) as draft, closing(kind(draft)) as writer:
        yield writer


def as_arrow(frame: Any) -> Any:
    """A column of several types becomes text."""
    objects = [name for name in frame if frame[name].dtype == object]
    mixed = [name for name in objects if pd.api.types.infer_dtype(frame[name]).startswith("mixed")]
    return pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False)


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    if not isinstance(cell, str) or _SIGNED_NUMBER.fullmatch(cell):
        return cell
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


class _Csv(Writer):
    def __init__(self, path: Path) -> None:
        self.file = path.open("wb")

    def write(self, frame: Any) -> None:
        texts = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
        frame = frame.copy(deep=False)
        for name in texts:
            frame[name] = pd.Series(map(_inert, frame[name]), frame.index, dtype=object)
        is_first = self.file.tell() == 0
        if is_first and (texts or not "".join(frame).isascii()):
            self.file.write(b"\xef\xbb\xbf")  # Excel reads UTF-8 only after a byte-order mark
        csv.write_csv(as_arrow(frame.rename(columns=_inert)), self.file, csv.WriteOptions(include_header=is_first))

    def close(self) -> None:
        self.file.close()


class _Parquet(Writer):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.file: Any = None

    def write(self, frame: Any) -> None:
        table = as_arrow(frame)
        if self.file is None:
            self.file = parquet.ParquetWriter(self.path, table.schema, use_dictionary=False)
        self.file.write_table(table.cast(self.file.schema))

    def close(self) -> None:
        if self.file is not None:
            self.file.close()


class _Workbook(Writer):
    def __init__(self, path: Path) -> None:
        from openpyxl import Workbook

        self.path = path
        self.book = Workbook(write_only=True)
        self.sheet = self.book.create_sheet()
        self.n_rows = 0
        self.last_column = "A"

    def write(self, frame: Any) -> None:
        if self.n_rows + len(frame) > MAX_SHEET_ROWS or frame.shape[1] > MAX_SHEET_COLUMNS:
            raise FileError(
                f"A sheet holds {MAX_SHEET_ROWS:,} rows and {MAX_SHEET_COLUMNS:,} columns. Write .csv or .parquet."
            )
        if not self.n_rows:
            self._lay_out(frame)
            self.sheet.append([self._text(name) for name in frame])
        for row in frame.astype(object).to_numpy().tolist():
            self.sheet.append([self._cell(value) for value in row])
        self.n_rows += len(frame)

    def _lay_out(self, frame: Any) -> None:
        from openpyxl.utils import get_column_letter

        self.sheet.freeze_panes = "A2"
        for j, (name, column) in enumerate(frame[:200].items(), 1):
            shown = [name] if column.dtype.kind == "f" else [name, *column]
            widest = max(_width(str(value)) for value in shown)
            self.last_column = get_column_letter(j)
            self.sheet.column_dimensions[self.last_column].width = min(max(widest + 4, 12), 50)

    def _cell(self, value: Any) -> Any:
        if isinstance(value, np.number | np.bool_):
            value = value.item()
        if pd.isna(value) is True:
            return None
        if isinstance(value, int):
            return value if abs(value) < 10**15 else self._text(value)  # a sheet keeps 15 digits
        if isinstance(value, float) and np.isfinite(value):
            return value
        return self._text(value)

    def _text(self, value: Any) -> Any:
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

        cell = WriteOnlyCell(self.sheet, ILLEGAL_CHARACTERS_RE.sub(" ", str(value)))
        cell.data_type = "s"
        return cell

    def close(self) -> None:
        self.sheet.auto_filter.ref = f"A1:{self.last_column}{self.n_rows + 1}"
        self.book.save(self.path)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


class JsonWriter(Writer):
    """Prints ``{"values": [rows], ...}`` as the rows come."""

    def __init__(self) -> None:
        self.before = '{"values": ['

    def write(self, frame: Any) -> None:
        records = json_text(frame.to_dict("records"))[1:-1]
        print(f"{self.before}\n{records}", end="")
        self.before = ","

    def finish(self, more: dict[str, Any]) -> None:
        print("],\n" + json_text(more)[1:])


def json_text(content: Any) -> str:
    """In ASCII, so that it survives any terminal's encoding."""
    return json.dumps(orjson.loads(orjson.dumps(content, _as_json, orjson.OPT_NON_STR_KEYS)))


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return None if value is pd.NA or value is pd.NaT else str(value)
