"""Results as files, figures, JSON and text. Whatever users wrote stays text in each."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from naze.cli.request import Request
from naze.results.check import Check
from naze.runtime.errors import FileError
from naze.runtime.files import atomic

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 1_048_575, 16_384
Write = Callable[[Any], None]


def say(text: str, error: bool = False) -> None:
    """Print, without the control characters that would command a terminal."""
    file = sys.stderr if error else sys.stdout
    text = "".join(c if c.isprintable() or c in "\n\u3000" else " " for c in text)
    print(text.encode(file.encoding or "utf-8", "backslashreplace").decode(file.encoding or "utf-8"), file=file)


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell
    return cell if cell[1:].replace(".", "", 1).isdecimal() and cell[0] == "-" else f"'{cell}"


def _arrow(frame: Any) -> Any:
    mixed = [
        name
        for name in frame
        if frame[name].dtype == object and pd.api.types.infer_dtype(frame[name]).startswith("mixed")
    ]
    return pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False)


@contextmanager
def table_writer(path: Path) -> Iterator[Write]:
    """Takes frame after frame. The file appears only once all have been written."""
    with atomic(path) as draft, ExitStack() as stack:
        yield {".csv": _csv, ".parquet": _parquet, ".xlsx": _workbook}[path.suffix.lower()](draft, stack)


def _csv(path: Path, stack: ExitStack) -> Write:
    from pyarrow import csv

    file = stack.enter_context(path.open("wb"))

    def write(frame: Any) -> None:
        texts = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
        frame = frame.assign(**{name: frame[name].map(_inert) for name in texts}).rename(columns=_inert)
        if first := not file.tell():  # Excel reads UTF-8 only after a byte-order mark
            file.write(b"\xef\xbb\xbf" * bool(texts or not "".join(frame).isascii()))
        csv.write_csv(_arrow(frame), file, csv.WriteOptions(include_header=first))

    return write


def _parquet(path: Path, stack: ExitStack) -> Write:
    from pyarrow import parquet

    writers: list[Any] = []

    def write(frame: Any) -> None:
        table = _arrow(frame)
        writers[:] = writers or [stack.enter_context(parquet.ParquetWriter(path, table.schema, use_dictionary=False))]
        writers[0].write_table(table.cast(writers[0].schema))

    return write


def _workbook(path: Path, stack: ExitStack) -> Write:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet, counts = book.create_sheet(), []
    stack.callback(book.save, path)

    def cell(value: Any) -> Any:
        if pd.isna(value) is True or isinstance(value, int | float):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(" ", str(value)))
        text.data_type = "s"
        return text

    def write(frame: Any) -> None:
        counts.append(len(frame))
        if sum(counts) > MAX_SHEET_ROWS or frame.shape[1] > MAX_SHEET_COLUMNS:
            raise FileError(
                f"A sheet holds {MAX_SHEET_ROWS:,} rows and {MAX_SHEET_COLUMNS:,} columns. Write .csv or .parquet."
            )
        for row in [list(frame)] * (len(counts) == 1) + frame.astype(object).to_numpy().tolist():
            sheet.append(list(map(cell, row)))

    return write


class JsonWriter:
    """Prints ``{"values": [rows], ...extra}`` as the rows come."""

    def __init__(self) -> None:
        self.extra: dict[str, Any] = {}
        self.started = False

    @staticmethod
    def text(content: Any) -> str:
        """In ASCII, so that it survives any terminal's encoding."""

        def plain(value: Any) -> Any:
            return (
                value.tolist() if isinstance(value, np.ndarray | np.generic) else None if value is pd.NA else str(value)
            )

        return json.dumps(orjson.loads(orjson.dumps(content, plain, orjson.OPT_NON_STR_KEYS)))

    def __call__(self, frame: Any) -> None:
        print("," if self.started else '{"values": [', self.text(frame.to_dict("records"))[1:-1], sep="\n", end="")
        self.started = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            print("],\n" + self.text(self.extra)[1:])


def draw(request: Request, result: Any) -> None:
    if request.plot:
        from naze.plots import style

        with style.detached(), atomic(request.plot) as draft:
            np.ravel(result.plot())[0].figure.savefig(draft, dpi=130)


def _frame(result: Any, ids: Any) -> Any:
    frame = result.to_frame()
    if frame.index.names != [None] or frame.index.dtype.kind != "i":
        return frame.reset_index(
            allow_duplicates=False,
            names=[f"_{name}" if name in frame else name or "name" for name in frame.index.names],
        )
    if ids is not None:
        frame.insert(0, "id", np.asarray(ids)[frame.get("text", frame.index)])
    return frame


def _content(result: Any, ids: Any) -> dict[str, Any]:
    if isinstance(result, Check):
        small = {name: value for name, value in result.figures.items() if "map" not in name and name != "association"}
        return {
            "check": result.name,
            "verdict": result.verdict,
            "summary": result.summary,
            "findings": result.findings,
            "figures": small,
        }
    about = {
        name: getattr(result, name) for name in ("method", "scale", "fidelity", "held_up") if hasattr(result, name)
    }
    return about | {"values": _frame(result, ids).to_dict("records")}


def present(request: Request, result: Any, ids: Any = None, drawn: Any = None) -> None:
    """Write, draw and print a result, or a list of them, as the options ask."""
    if request.out and request.out.suffix.lower() == ".npz":
        result.save(request.out)
    elif request.out:
        with table_writer(request.out) as write:
            write(_frame(result, ids))
    draw(request, result if drawn is None else drawn)
    several = isinstance(result, list)
    if request.as_json:
        print(JsonWriter.text([_content(each, ids) for each in result] if several else _content(result, ids)))
    else:
        say("\n".join(map(repr, result if several else [result])))
