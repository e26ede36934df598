"""A table file as the frames that a model takes: columns matched by name, cells typed as in training."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from naze.data.containers import wrap
from naze.data.needs import Need, as_trained
from naze.data.spelling import fold_name
from naze.fileio import cells
from naze.fileio.categories import Categories, HashedCategories, ListedCategories
from naze.fileio.dates import DateReader
from naze.fileio.formats import ReadOptions, open_sheet, reading_text
from naze.fileio.sheet import Batch, Cells, Sheet
from naze.fileio.sniffing import encoding_remark
from naze.fileio.totals import ColumnSums, named_total
from naze.models.model import Model
from naze.models.sklearn import pipeline
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.validation import listing, suggestion

Note = Callable[[str], None]


@dataclass
class Rows:
    features: Any  # a frame of the model's columns, or a list of texts
    carried: Any  # a frame of the other columns asked for, as the file has them
    numbers: Array  # of the rows, as a spreadsheet would show them
    stored: dict[str, list[Cells]]  # the carried columns again, batch by batch

    def cells(self, name: str) -> Array:
        """Of a carried column, each with the type that the file gave it."""
        return np.fromiter(chain.from_iterable(part.tolist() for part in self.stored[name]), object)


def _joined(parts: list[Rows], features: Any) -> Rows:
    carried = pd.concat([part.carried for part in parts], ignore_index=True)
    stored = {name: [each for part in parts for each in part.stored[name]] for name in parts[0].stored}
    return Rows(features, carried, np.concatenate([part.numbers for part in parts]), stored)


class File:
    """What every reading of a table shares: columns found by name, and every row accounted for.

    ``carry`` names columns to keep beside the model's, such as an identifier. ``note`` is told what was read.
    """

    def __init__(self, path: Path, carry: Sequence[str], options: ReadOptions, note: Note) -> None:
        self.path = path
        self.carry = carry
        self.options = options
        self.note = note
        self.notation = cells.Notation(options.decimal)
        self._n_seen = 0
        self._n_kept = 0

    def _open(self, wanted: Sequence[str]) -> Sheet:
        self._sheet = open_sheet(self.path, wanted, self.options)
        self._carried_at = {name: self._position(name) for name in self.carry}
        self._n_seen = 0
        self._n_kept = 0
        self.notation = cells.Notation(self.options.decimal, self._sheet.separator)
        return self._sheet

    def share_read(self) -> float:
        return self._sheet.share(self._n_seen)

    def _position(self, name: str) -> int:
        header = self._sheet.header
        found = [j for j, cell in enumerate(header) if cell == name]
        found = found or [j for j, cell in enumerate(header) if fold_name(cell) == fold_name(name)]
        if len(found) > 1:
            raise DataError(f"{self.path} has duplicate columns called {name!r}. Rename or drop the copies.")
        if not found:
            raise DataError(f"{self.path} has no column {name!r}. {suggestion(name, header)}")
        return found[0]

    def _others(self) -> list[str]:
        """The columns that have a name and are not carried."""
        carried = set(self._carried_at.values())
        return [name for j, name in enumerate(self._sheet.header) if j not in carried and name.strip()]

    def _batches(self) -> Iterator[tuple[Batch, bool]]:
        """Each batch without its empty rows, and whether it is the last."""
        filled = filter(len, map(self._without_empty_rows, self._sheet.batches))
        for batch, following in pairwise(chain(filled, [None])):
            assert batch is not None
            self._n_kept += len(batch)
            if following is None:
                self._refuse_footnote(batch)
            yield batch, following is None
        if not self._n_kept:
            raise DataError(f"{self.path} has no rows of data. It needs a header and at least one row.")
        self.note(self._account())

    def _without_empty_rows(self, batch: Batch) -> Batch:
        self._n_seen += len(batch)
        if self._sheet.header_row is None:
            return batch
        empty = np.ones(len(batch), bool)
        for column in batch.columns:
            if empty.any():
                empty &= cells.blank(column)
        return batch.where(~empty)

    def _refuse_footnote(self, batch: Batch) -> None:
        """A last row with text in its first cell, and nothing in the two or more after it."""
        first, *rest = (column[len(batch) - 1 :] for column in batch.columns)
        if self._sheet.header_row is None or len(rest) < 2 or not all(cells.blank(each)[0] for each in rest):
            return
        text = first.tolist()[0]
        if isinstance(text, str) and not cells.looks_numeric(first):
            raise DataError(
                f"Row {batch.rows[-1]} of {self.path} holds nothing but {text!r}, so it is a note and no case to "
                "explain. Remove that row."
            )

    def _account(self) -> str:
        header_row = self._sheet.header_row or 0
        left_out = {"above the header": max(header_row, 0), "empty": self._n_seen - self._n_kept}
        listed = " and ".join(f"{count:,} {why}" for why, count in left_out.items() if count)
        remarks = " It has no header, so its first row is data." if header_row < 0 else ""
        if not self.options.encoding:
            remarks += encoding_remark(self._sheet.encoding)
        return f"read {self._n_kept:,} rows of {self.path}, and left out {listed or 'none'}.{remarks}"

    def _refuse_named_total(self, batch: Batch, is_last: bool, data: Mapping[int, Collection[Any]]) -> None:
        """The word stands in the first column or beside the identifiers, and is not among that column's ``data``."""
        if self._sheet.header_row is None:
            return
        for j in {0, *self._carried_at.values()}:
            position = named_total(batch.columns[j], is_last)
            if position is None:
                continue
            word = str(batch.columns[j][position])
            if word not in data.get(j, ()):
                raise self._total_error(batch.rows[position], f"is called {word!r}")

    def _total_error(self, row: int, why: str) -> DataError:
        return DataError(f"Row {row} of {self.path} {why}, so it is a total and no case to explain. Remove that row.")

    def _with_carried(self, features: Any, batch: Batch, index: Any) -> Rows:
        columns = {}
        for name, j in self._carried_at.items():
            with self.naming_bad_cell(name, batch.rows):
                columns[name] = cells.carried(batch.columns[j]).set_axis(index)
        stored = {name: [batch.columns[j]] for name, j in self._carried_at.items()}
        return Rows(features, pd.DataFrame(columns, index), batch.rows, stored)

    @contextmanager
    def naming_bad_cell(self, column: str, rows: Array, hint: str = "") -> Iterator[None]:
        try:
            yield
        except cells.BadCell as bad:
            cell = "nothing" if bad.cell is None else repr(bad.cell)
            raise DataError(
                f"Row {rows[bad.position]} of {self.path} has {cell} in column {column!r}, {bad.problem}.{hint}"
            ) from None

    def inferred(self, rows: Rows, name: str) -> Any:
        """A carried column as numbers in the file's notation, if it holds such, and otherwise as trimmed text."""
        column = rows.cells(name)
        if not cells.looks_numeric(column):
            return cells.convert_each(column, lambda cell: cells.text_or_missing(cells.spelled(cell).strip()))
        notation = replace(self.notation, mark=self.notation.mark or cells.decimal_mark([column]))
        with self.naming_bad_cell(name, rows.numbers):
            return notation.numbers_as_written(column)


class TextFile(File):
    def read(self, column: str | None) -> Rows:
        """The texts of ``column``, or of the only one that is not carried."""
        with reading_text(self.path, "table file"):
            self._open([*self.carry, column] if column else self.carry)
            if column is None and len(self._others()) != 1:
                raise DataError(
                    f"{self.path} has the columns {listing(self._others())}. "
                    "Name the one with the texts by --text-column."
                )
            name = column or self._others()[0]
            parts = [self._rows(batch, name, is_last) for batch, is_last in self._batches()]
        return _joined(parts, [text for part in parts for text in part.features])

    def _rows(self, batch: Batch, name: str, is_last: bool) -> Rows:
        j = self._position(name)
        column = batch.columns[j]
        self._refuse_named_total(batch, is_last, {j: column.tolist()})  # any word may be a text
        empty = cells.blank(column)
        if empty.any():
            raise DataError(f"Row {batch.rows[empty][0]} of {self.path} has no text. Fill it in, or remove the row.")
        with self.naming_bad_cell(name, batch.rows):
            texts = cells.convert_each(column, cells.spelled)
        return self._with_carried(texts, batch, pd.RangeIndex(len(batch)))


class TableFile(File):
    """Iterates over a file in batches of a model's rows."""

    def __init__(self, path: Path, model: Model, carry: Sequence[str], options: ReadOptions, note: Note) -> None:
        super().__init__(path, carry, options, note)
        self.model = copy(model)  # it may learn to do without some columns
        self._converters: dict[str, Callable[[Cells], Any]] = {}
        self.truths: set[str] = set()  # the columns written as true and false, which a model may take as numbers
        self._later_labels: dict[str, list[Any]] = {}
        self._unseen_later: dict[str, list[Any]] = {}

    def whole(self) -> Rows:
        parts = list(self)
        return _joined(parts, pd.concat([part.features for part in parts]))

    def __iter__(self) -> Iterator[Rows]:
        self._converters = {}
        sums = ColumnSums()
        with reading_text(self.path, "table file"):
            sheet = self._open(self.model.feature_names or self.carry)
            features = self._features()
            for batch, is_last in self._batches():
                is_first = self._n_kept == len(batch)
                if is_first:
                    self._settle(batch, features)
                self._refuse_named_total(batch, is_last, self._known_labels(features))
                index = pd.RangeIndex(self._n_kept - len(batch), self._n_kept)
                frame = self._frame(batch, features).set_axis(index)
                if sheet.header_row is not None:
                    sums.add(frame)
                if is_last and sums.last_is_total:
                    raise self._total_error(batch.rows[-1], "holds the sums of the rows above it")
                self._check_categories(frame)
                yield self._with_carried(frame, batch, index)
        self._note_unseen()

    def _features(self) -> dict[str, int]:
        """The position of each of the model's columns, in the model's order."""
        header = self._sheet.header
        present = set(map(fold_name, header))
        self.model.do_without_dropped(lambda name: fold_name(name) in present)
        names = self.model.feature_names
        if not names:
            names = self._others()
            if self.model.n_features not in (None, len(names)):
                raise DataError(
                    f"The model stores no column names and takes {self.model.n_features} columns, but {self.path} has "
                    f"{len(names)}. Leave only the training columns in it, in their order."
                )
        missing = [name for name in names if fold_name(name) not in present]
        if missing:
            hint = "" if "".join(missing + header).isascii() else " If that is garbled, pass --encoding."
            raise DataError(
                f"{self.path} lacks columns that the model needs: {listing(missing)}. It has {listing(header)}.{hint}"
            )
        features = {}
        for name in names:
            j = self._position(name)
            was_respelled = self.model.adapter.spelling(header[j]) == name  # then the user's spelling is shown
            features[header[j] if was_respelled else name] = j
        return features

    def _settle(self, batch: Batch, features: dict[str, int]) -> None:
        """Settle how each column is read from the first batch, so that all batches are read alike."""
        needs = self.model.needs(len(features))
        self._later_labels = pipeline.later_labels(self.model.steps, self.model.estimator)
        layouts = {}
        for option in self.options.dates:
            name, _, layout = option.partition("=")
            layouts[_feature("--date", name, features)] = layout
        for name in self.options.allow_unseen:
            _feature("--allow-unseen", name, [*features, *self._later_labels])
        columns = {name: batch.columns[j] for name, j in features.items()}
        self.truths = {name for name, column in columns.items() if cells.spells_truths(column[:20])}
        kinds = {name: needs[i] for i, name in enumerate(features) if i in needs}
        numeric = [columns[name] for name, need in kinds.items() if need.kind in ("number", "anything")]
        self.notation = replace(self.notation, mark=self.options.decimal or cells.decimal_mark(numeric))
        for name, column in columns.items():
            if name in layouts:
                self._converters[name] = DateReader(layouts[name])
            elif name in kinds:
                self._converters[name] = self._converter(column, kinds[name], self._later_labels.get(name, ()))
            else:  # the model drops it, so no cell can be wrong
                self._converters[name] = _as_it_is if self._sheet.header_row is None else _texts
        if self._later_labels:
            self._match_behind_own_code(batch, features)

    def _match_behind_own_code(self, batch: Batch, features: dict[str, int]) -> None:
        """A column that the user's own step hands on unchanged is matched to the encoder after it, as any other is."""
        frame = self._frame(batch, features)
        for name, later in pipeline.later_columns(self.model.steps, self.model.estimator, frame).items():
            if name in frame and _is_handed_on(frame[name], later):
                labels = self._later_labels.pop(name)
                need = Need("category", labels, missing=None if None in labels else np.nan)
                self._converters[name] = ListedCategories(need, self.notation)
        for each in self._categories().values():
            each.forget()

    def _check_categories(self, frame: Any) -> None:
        """What the user's own step makes or changes can only be compared with the labels of the encoder after it."""
        for name, each in self._categories().items():
            if each.mostly_unseen:
                self._refuse_unseen(name, list(each.unseen))
        if not self._later_labels:
            return
        later = pipeline.later_columns(self.model.steps, self.model.estimator, frame)
        for name in later.keys() & self._later_labels.keys():
            filled = later[name].dropna()
            unseen = filled[~filled.isin(self._later_labels[name])]
            if len(unseen) > len(filled) / 2:
                self._refuse_unseen(name, unseen.unique().tolist())
            if len(unseen):
                self._unseen_later.setdefault(name, unseen.unique().tolist())

    def _converter(self, column: Cells, need: Need, later_labels: Sequence[Any]) -> Callable[[Cells], Any]:
        if need.labels is not None:
            return ListedCategories(need, self.notation)
        if need.record is not None:
            return HashedCategories(need)
        is_columnar = self._sheet.header_row is None
        if need.kind == "number":
            keeps_type = not isinstance(column, np.ndarray) and pa.types.is_primitive(column.type)
            return _as_it_is if keeps_type else self.notation.numbers
        if is_columnar:
            return _as_it_is
        if need.kind == "text":
            return partial(cells.convert_each, convert=cells.spelled)
        if need.kind == "anything" and cells.looks_numeric(column, later_labels):
            return self.notation.numbers_as_written
        return partial(cells.convert_each, convert=partial(cells.text_or_missing, labels=later_labels))

    def _frame(self, batch: Batch, features: dict[str, int]) -> Any:
        columns = {}
        for name, j in features.items():
            with self.naming_bad_cell(name, batch.rows):
                values = pd.Series(self._converters[name](batch.columns[j]))
            columns[name] = values if values.isna().all() else values.infer_objects()
        frame = as_trained(pd.DataFrame(columns), self.model.needs(len(features)))
        return self._with_whole_numbers(frame, {name: batch.columns[j] for name, j in features.items()})

    def _with_whole_numbers(self, frame: Any, written: dict[str, Cells]) -> Any:
        """A missing cell has made floats of a column of integers, which the user's own step may tell apart."""
        with_gaps = [name for name, column in frame.items() if column.dtype.kind == "f" and column.hasnans]
        if not (whole := {name for name in with_gaps if cells.are_whole(written[name])}):
            return frame
        table, model = wrap(frame), copy(self.model)
        model.note_whole_numbers(table, whole | table.whole_columns)
        return frame if model.whole_numbers is None else model.whole_numbers.restored(frame)

    def _known_labels(self, features: dict[str, int]) -> dict[int, Collection[Any]]:
        return {features[name]: each.need.labels or () for name, each in self._categories().items()}

    def _categories(self) -> dict[str, Categories]:
        return {name: each for name, each in self._converters.items() if isinstance(each, Categories)}

    def _refuse_unseen(self, name: str, labels: list[Any]) -> None:
        if fold_name(name) not in map(fold_name, self.options.allow_unseen):
            raise DataError(
                f"The model never saw most of column {name!r} in {self.path}, such as {listing(labels, 4)}. Spell "
                f"them as in training, and check --encoding; if they are new, pass --allow-unseen {name!r}."
            )

    def _note_unseen(self) -> None:
        for name, unseen in self._unseen_later.items():
            self.note(f"the model never saw {listing(unseen, 4)} in column {name!r}.")
        for name, each in self._categories().items():
            labels = listing(each.unseen, 4)
            if each.has_unseen:
                self.note(f"the model never saw {labels} in column {name!r} ({each.n_unseen:,} rows).")
            elif each.unseen and each.n_unseen == each.n_filled:
                self.note(f"the model keeps no trace of {labels} in column {name!r}. Check the spelling.")


def _feature(flag: str, name: str, features: Collection[str]) -> str:
    for feature in features:
        if fold_name(feature) == fold_name(name):
            return feature
    raise ArgumentError(f"{flag} names {name!r}, which is no column of the model. {suggestion(name, features)}")


def _is_handed_on(given: Any, later: Any) -> bool:
    if isinstance(given.dtype, pd.CategoricalDtype):
        return False  # the step may rely on that type, which matching would lose
    return list(map(repr, given.tolist())) == list(map(repr, later.tolist()))


def _as_it_is(column: Cells) -> Any:
    return column if isinstance(column, np.ndarray) else column.to_pandas()


def _texts(column: Cells) -> Array:
    return np.fromiter(map(cells.spelled, column.tolist()), object, len(column))
