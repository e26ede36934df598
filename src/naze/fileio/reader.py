"""A table file as the frames that a model takes: columns matched by name, cells typed as in training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from naze.data.needs import Need, as_trained
from naze.fileio import cells
from naze.fileio.sniffing import Sheet, fold_name, open_sheet
from naze.models.model import Model
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.files import reading
from naze.runtime.validation import listing, suggestion


@dataclass(frozen=True)
class ReadOptions:
    decimal: str | None = None
    encoding: str | None = None
    allow_unseen: tuple[str, ...] = ()


@dataclass
class Rows:
    features: Any  # a frame of the model's columns
    carried: Any  # a frame of the other columns asked for, as the file has them


class TableFile:
    """Iterates over a file in batches. ``carry`` names columns to keep beside the model's, such as an identifier."""

    def __init__(
        self, path: Path, model: Model, carry: Sequence[str], options: ReadOptions, note: Callable[[str], None]
    ) -> None:
        self.path = path
        self.model = model
        self.carry = carry
        self.options = options
        self.note = note
        self.share_read: Callable[[], float] = lambda: 0.0
        self._converters: dict[int, Callable[[Any], Array]] = {}
        self._labels: dict[str, cells.Labels | cells.RecordedLabels] = {}

    def whole(self) -> Rows:
        parts = list(self)
        return Rows(pd.concat([part.features for part in parts]), pd.concat([part.carried for part in parts]))

    def __iter__(self) -> Iterator[Rows]:
        with reading(self.path, "table file") as path:
            sheet = open_sheet(path, self.model.feature_names or self.carry, self.options.encoding)
            carried = {name: _position(self.path, sheet.header, name) for name in self.carry}
            features = self._features(sheet.header, set(carried.values()))
            seen, kept = 0, 0
            self.share_read = lambda: sheet.share(seen)
            for batch in sheet.batches:
                numbers = sheet.first_row + seen + np.arange(len(batch))
                seen += len(batch)
                if sheet.separator or sheet.first_row > 1:
                    filled = _filled(batch)
                    batch, numbers = (batch, numbers) if filled.all() else (batch.filter(filled), numbers[filled])
                if not len(batch):
                    continue
                if not kept:
                    self._prepare(sheet, batch, features)
                index = pd.RangeIndex(kept, kept := kept + len(batch))
                typed = {name: self._typed(batch, name, j, numbers) for name, j in features.items()}
                extra = {name: batch.column(j).to_pandas().set_axis(index) for name, j in carried.items()}
                yield Rows(self._as_trained(pd.DataFrame(typed)).set_axis(index), pd.DataFrame(extra, index))
        if not kept:
            raise DataError(f"{self.path} has no rows of data. It needs a header and at least one row.")
        for name, labels in self._labels.items():
            unrecorded = labels.record.unrecorded if isinstance(labels, cells.RecordedLabels) else 0
            if len(labels.unseen) > unrecorded:
                self.note(f"the model never saw {listing(labels.unseen, 4)} in column {name!r}.")

    def _as_trained(self, frame: Any) -> Any:
        """Parquet and JSON have their own missing string and boolean."""
        return as_trained(frame, self.model.needs(frame.shape[1]))

    def _features(self, header: list[str], carried: set[int]) -> dict[str, int]:
        """The position of each of the model's columns, in the model's order."""
        if names := self.model.feature_names:
            present = set(map(fold_name, header))
            if missing := [name for name in names if fold_name(name) not in present]:
                raise DataError(
                    f"{self.path} lacks columns that the model needs: {listing(missing)}. It has {listing(header)}."
                )
            positions = {name: _position(self.path, header, name) for name in names}
            # Where the model only respelled a name, the user's spelling is the one to show.
            return {
                header[j] if self.model.adapter.spelling(header[j]) == name else name: j
                for name, j in positions.items()
            }
        rest = [j for j, name in enumerate(header) if j not in carried and name.strip()]
        if self.model.n_features not in (None, len(rest)):
            raise DataError(
                f"The model stores no column names and takes {self.model.n_features} columns, but {self.path} has "
                f"{len(rest)}. Leave only the training columns in it, in their order."
            )
        return {header[j]: _position(self.path, header, header[j]) for j in rest}

    def _prepare(self, sheet: Sheet, batch: Any, features: dict[str, int]) -> None:
        """Settle how each column is read from the first batch, so that all batches are read alike."""
        needs = self.model.needs(len(features))
        texts = {i: batch.column(j) for i, j in enumerate(features.values()) if _is_text(batch.column(j))}
        numeric = [column for i, column in texts.items() if i in needs and needs[i].kind in ("number", "anything")]
        mark = self.options.decimal or cells.decimal_mark(numeric, sheet.separator)
        for i, (name, j) in enumerate(features.items()):
            if i not in texts:
                continue
            need = needs.get(i, Need("text"))
            convert: Callable[[str], Any]
            if need.kind == "number" or (
                need.kind == "anything" and cells.looks_numeric(texts[i], mark, sheet.separator)
            ):
                self._converters[j] = partial(cells.numbers, mark=mark, separator=sheet.separator)
                continue
            if need.labels is not None:
                convert = self._labels[name] = cells.Labels(need, mark)
            elif need.record is not None:
                self._converters[j] = self._labels[name] = cells.RecordedLabels(need.record)
                continue
            else:
                convert = str if need.kind == "text" else lambda text: text if text.strip() else np.nan
            self._converters[j] = partial(cells.by_distinct, convert=convert, dtype=object)

    def _typed(self, batch: Any, name: str, j: int, row_numbers: Array) -> Any:
        column = batch.column(j)
        if j not in self._converters:
            return column.to_pandas()
        try:
            values = pd.Series(self._converters[j](column))
            return values if values.isna().all() else values.infer_objects()
        except cells.BadCell as bad:
            row = row_numbers[compute.index(compute.fill_null(column, ""), bad.text).as_py()]
            raise DataError(f"Row {row} of {self.path} has {bad.text!r} in column {name!r}, {bad.problem}.") from None


def _position(path: Path, header: list[str], name: str) -> int:
    found = [j for j, cell in enumerate(header) if cell == name]
    found = found or [j for j, cell in enumerate(header) if fold_name(cell) == fold_name(name)]
    if len(found) > 1:
        raise DataError(f"{path} has duplicate columns called {name!r}. Rename or drop the copies.")
    if not found:
        raise DataError(f"{path} has no column {name!r}. {suggestion(name, header)}")
    return found[0]


def read_columns(path: Path, names: list[str | None], text: str | None, encoding: str | None) -> tuple[Any, list[str]]:
    """The named columns, and the texts: those of the column ``text``, or of the only other one."""
    wanted = [name for name in names if name]
    with reading(path, "table file"):
        sheet = open_sheet(path, [*wanted, *filter(None, [text])], encoding)
        positions = {name: _position(path, sheet.header, name) for name in wanted}
        rest = [name for j, name in enumerate(sheet.header) if j not in positions.values() and name.strip()]
        if text is None and len(rest) != 1:
            raise DataError(f"{path} has the columns {listing(rest)}. Name the one with the texts by --text-column.")
        j = _position(path, sheet.header, text or rest[0])
        frames = [batch.to_pandas() for batch in sheet.batches]
    if not sum(map(len, frames)):
        raise DataError(f"{path} has no rows of data. It needs a header and at least one row.")
    frame = pd.concat(frames, ignore_index=True)
    blank = frame.astype("string").fillna("").apply(lambda column: column.str.strip() == "")
    if (lacking := blank.iloc[:, j] & ~blank.all(axis=1)).any():
        raise DataError(
            f"Row {sheet.first_row + lacking.idxmax()} of {path} has no text. Fill it in, or remove the row."
        )
    frame = frame[~blank.iloc[:, j]]
    return pd.DataFrame({name: frame.iloc[:, i] for name, i in positions.items()}), frame.iloc[:, j].astype(
        str
    ).tolist()


def _is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _filled(batch: Any) -> Array:
    """Which rows hold anything."""
    filled = np.zeros(len(batch), bool)
    for column in batch.columns:
        filled |= compute.binary_length(compute.utf8_trim_whitespace(compute.fill_null(column, ""))).to_numpy() > 0
        if filled.all():
            break
    return filled
