"""A command's shared options, and the model and data that they name."""

import codecs
import inspect
import json
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

import naze
from naze.cli import labels
from naze.cli.importing import imported, is_import, working_folder_importable
from naze.cli.options import InputOptions, OutputOptions, RunOptions
from naze.cli.terminal import FLAGS, note
from naze.cli.texts import paired, text_target, truncating
from naze.data.glossary import Glossary
from naze.data.photos import SUFFIXES
from naze.data.spelling import fold_name
from naze.fileio import cells
from naze.fileio.formats import ReadOptions, holds_text, open_sheet, read_lines, reading_text
from naze.fileio.glossary import load_glossary
from naze.fileio.photos import find_photos
from naze.fileio.reader import File, Rows, TableFile, TextFile
from naze.models.loading import load_model
from naze.models.model import Model
from naze.models.torch.network import is_network
from naze.results.methods import FUNCTIONS
from naze.runtime.errors import ArgumentError, DataError, FileError
from naze.runtime.files import check_output
from naze.runtime.validation import check_choice, listing, refuse, suggestion

TABLE_FORMATS = (".csv", ".parquet", ".xlsx", ".npz")
FIGURE_FORMATS = (".png", ".svg", ".pdf")
_OF_COLUMNS = ("--label", "--id", "--sheet", "--decimal")


@dataclass
class Loaded:
    """``data`` is a frame, with any protected columns beside the model's; or a list of texts or photos."""

    data: Any
    y: Any = None
    ids: Any = None
    queries: Any = None
    truths: Collection[str] = ()  # the columns that the file writes as true and false

    def column(self, name: str) -> str:
        """A column's name as the frame spells it."""
        return next((each for each in self.data if fold_name(each) == fold_name(name)), name)


@dataclass
class Request:
    input: InputOptions
    output: OutputOptions
    run: RunOptions

    def __post_init__(self) -> None:
        self.class_names: tuple[str, str] | None = None  # of classes 0 and 1, once --positive has been read
        check_choice("--decimal", self.input.decimal, (None, ".", ","))
        if self.input.text and self.input.data:
            raise ArgumentError("Give either DATA or --text, not both.")
        if self.input.pair and len(self.input.pair) != len(self.input.text or ()):
            raise ArgumentError("--pair gives the second text of a --text. Give as many of each.")
        if self.input.pair_column and not self.input.text_column:
            raise ArgumentError("--pair-column names the second texts. Name the first with --text-column.")
        if self.input.positive is not None and not self.input.label:
            raise ArgumentError("--positive names one of the true labels. Name their column with --label.")
        if (self.input.event or self.input.query) and not self.input.label:
            raise ArgumentError("--event and --query go with the true labels. Name their column with --label.")
        if self.input.background_sheet and not self.input.background:
            raise ArgumentError("--background-sheet names a sheet of the background. Name its file with --background.")
        try:
            codecs.lookup(self.input.encoding or "utf-8")
        except LookupError:
            raise ArgumentError(f"--encoding {self.input.encoding} is unknown. Try utf-8, cp932 or cp1252.") from None
        if not any(path and holds_text(path) for path in (self.input.data, self.input.background)):
            refuse("files that store no plain text", **{"--encoding": self.input.encoding})
        self.check_output(self.output.plot, FIGURE_FORMATS)

    def check_output(self, path: Path | None, formats: tuple[str, ...] = TABLE_FORMATS) -> None:
        if path:
            read = (Path(self.input.model), self.input.data, self.input.background, self.output.glossary)
            check_output(path, read, formats)

    def check_outputs(self, also_read: Path) -> None:
        """For a command that reads one more file, which no output may replace."""
        self.check_output(self.output.out)
        for path, formats in ((self.output.out, TABLE_FORMATS), (self.output.plot, FIGURE_FORMATS)):
            if path:
                check_output(path, (also_read,), formats)

    # The glossary

    @cached_property
    def _given_words(self) -> Glossary:
        """With its columns spelled as the model or the options spell them."""
        assert self.output.glossary is not None
        words = load_glossary(self.output.glossary)
        named = [self.input.label, *(self.input.protected or ()), *(self.wrapped.feature_names or ())]
        columns = [*self._header(), *filter(None, named)]
        spellings = {fold_name(name): name for name in columns}
        exact = set(self.wrapped.feature_names or columns)
        entries = {
            name if name in exact else spellings.get(fold_name(name), name): entry
            for name, entry in words.entries.items()
        }
        if len(entries) < len(words.entries):
            odd = listing(set(words.entries) - set(entries))
            raise ArgumentError(f"{self.output.glossary} spells one column in two ways; see {odd}. Keep one spelling.")
        words = replace(words, entries=entries)
        words.check(columns, complete=bool(columns))
        return words

    def _header(self) -> list[str]:
        if self.input.data is None or self.kind == "photo" or self.data.suffix.lower() == ".txt":
            return []
        with reading_text(self.data, "table"):
            return open_sheet(self.data, self.wrapped.feature_names or (), self.read_options).header

    def check_glossary(self) -> None:
        """Before any long work."""
        if self.output.glossary:
            _ = self._given_words

    @property
    def glossary(self) -> Glossary | None:
        """The labels of the ``--label`` column name the classes too."""
        if not self.output.glossary:
            return None
        return self._given_words.with_label(self.input.label, self.class_names or ())

    def worded(self, result: Any) -> Any:
        return result if self.glossary is None else result.renamed(self.glossary, strict=False)

    # The model

    @cached_property
    def fitted(self) -> Any:
        return truncating(self._opened()) if self.input.truncate else self._opened()

    def _opened(self) -> Any:
        if is_import(self.input.model):
            return imported(self.input.model)
        with working_folder_importable() if self.input.trust_pickle else nullcontext():  # for the user's own steps
            return load_model(self.input.model, trust_pickle=self.input.trust_pickle)

    @cached_property
    def wrapped(self) -> Model:
        return Model(self.fitted)

    # The data

    @cached_property
    def kind(self) -> Literal["table", "text", "photo"]:
        if self.input.data is None and not self.input.text:
            raise ArgumentError("This needs DATA, the file to explain. See --help.")
        if self.input.text or self.input.text_column or self.wrapped.takes == "text":
            return "text"
        return "photo" if self.photos else "table"

    @property
    def data(self) -> Path:
        assert self.input.data is not None
        return self.input.data

    @cached_property
    def photos(self) -> list[Path]:
        return find_photos(self.data, note)

    @property
    def read_options(self) -> ReadOptions:
        given = self.input
        dates = tuple(given.date or ())
        return ReadOptions(given.decimal, given.encoding, given.sheet, dates, tuple(given.allow_unseen or ()))

    def table_file(self, *carry: str | None) -> TableFile:
        if is_network(self.fitted) and getattr(self.fitted, "preprocess", None):
            raise FileError(
                f"This model takes photos, and {self.data} holds none ({', '.join(SUFFIXES)}). Check the path."
            )
        carried = [name for name in (*carry, self.input.offset) if name]
        return TableFile(self.data, self.wrapped, carried, self.read_options, note)

    def add_offset(self, file: TableFile, rows: Rows) -> None:
        """Put the column of ``--offset`` beside the model's."""
        if self.input.offset and self.input.offset not in rows.features:
            rows.features[self.input.offset] = file.inferred(rows, self.input.offset)

    @cached_property
    def background(self) -> Any:
        path = self.input.background
        if path is None:
            return None
        if self.kind == "photo":
            return find_photos(path, note)
        if self.kind == "text":
            refuse("texts", **{"--background": path})
        options = replace(self.read_options, sheet=self.input.background_sheet)
        rows = TableFile(path, self.wrapped, [], options, note).whole().features
        return rows if self.wrapped.feature_names else self._in_order_of_data(rows)

    def _in_order_of_data(self, rows: Any) -> Any:
        """A model that stores no names takes its columns in the order of DATA."""
        place = {fold_name(name): j for j, name in enumerate(self._header())}
        if not all(fold_name(name) in place for name in rows):
            return rows
        return rows[sorted(rows, key=lambda name: place[fold_name(name)])]

    @cached_property
    def loaded(self) -> Loaded:
        return {"table": self.table, "text": self._texts, "photo": self._photos}[self.kind]()

    def table(self, also: Sequence[str] = ()) -> Loaded:
        """With the protected columns, and those named in ``also``, beside the model's."""
        if self.kind != "table":
            raise ArgumentError(f"This command takes a table, and no {self.kind}s. See naze explain for those.")
        features = set(map(fold_name, self.wrapped.feature_names or ()))
        extra = [name for name in (*(self.input.protected or ()), *also) if fold_name(name) not in features]
        given = self.input
        file = self.table_file(given.label, given.event, given.query, given.identifier, *extra)
        rows = file.whole()
        for name in extra:
            rows.features[name] = file.inferred(rows, name)
        self.add_offset(file, rows)
        return replace(self._with_carried(file, rows), truths=file.truths)

    def labelled_rows(self, loaded: Loaded, row: str | None) -> Any:
        """The table under its ``--id``, if any; or only the row that ``--row`` names."""
        rows = loaded.data
        if loaded.ids is not None:
            rows = rows.set_axis(loaded.ids.to_numpy()).rename_axis(self.input.identifier)
        if row is not None:
            rows = rows[rows.index.astype(str) == row]
            if not len(rows):
                raise DataError(f"{self.data} has no row {row!r}. Give a value of the --id column, or a number from 0.")
        return rows

    def _refuse_table_options(self, subject: str, *more: str) -> None:
        given = self.input
        values = {
            "--date": given.date,
            "--allow-unseen": given.allow_unseen,
            "--protected": given.protected,
            "--offset": given.offset,
            "--label": given.label,
            "--id": given.identifier,
            "--sheet": given.sheet,
            "--decimal": given.decimal,
            "--encoding": given.encoding,
            "--text-column": given.text_column,
        }
        refuse(
            subject,
            **{flag: values[flag] or None for flag in ("--date", "--allow-unseen", "--protected", "--offset", *more)},
        )

    def _texts(self) -> Loaded:
        given = self.input
        if given.text:
            self._refuse_table_options("--text", *_OF_COLUMNS, "--encoding", "--text-column")
            return Loaded(paired(given.text, given.pair))
        if self.data.suffix.lower() == ".txt" and not given.text_column:
            self._refuse_table_options("a file of plain lines", *_OF_COLUMNS)
            return Loaded(read_lines(self.data, given.encoding, note))
        self._refuse_table_options("texts")
        carry = [name for name in (given.label, given.identifier, given.pair_column) if name]
        file = TextFile(self.data, carry, self.read_options, note)
        rows = file.read(given.text_column)
        seconds = list(map(cells.spelled, rows.cells(given.pair_column))) if given.pair_column else None
        return replace(self._with_carried(file, rows), data=paired(rows.features, seconds))

    def _photos(self) -> Loaded:
        self._refuse_table_options("photos", *_OF_COLUMNS, "--encoding")
        folder = self.data if self.data.is_dir() else self.data.parent
        names = [path.relative_to(folder) for path in self.photos]
        y = labels.of_folders(names, getattr(self.fitted, "labels", None) or ())
        return Loaded(self.photos, y, list(map(str, names)))

    def _with_carried(self, file: File, rows: Rows) -> Loaded:
        y = self._labels(file, rows, self.input.label) if self.input.label else None
        ids = rows.carried[self.input.identifier].astype(object) if self.input.identifier else None
        if self.input.event:
            if self.wrapped.adapter.task != "survival":
                refuse(f"{self.wrapped.name}, which is no survival model", **{"--event": True})
            y = np.column_stack([np.asarray(y), labels.as_events(file, rows, self.input.event)])
        queries = file.inferred(rows, self.input.query) if self.input.query else None
        return Loaded(rows.features, y, ids, queries)

    def _labels(self, file: File, rows: Rows, name: str) -> Any:
        """The file's labels as the model's classes, or as numbers."""
        classes = self.wrapped.adapter.classes
        if self.input.positive is not None:
            y, self.class_names = labels.as_zeros_and_ones(file, rows, name, classes, self.input.positive)
            return y
        return file.inferred(rows, name) if classes is None else labels.as_classes(file, rows, name, classes)

    def column(self, name: str) -> str:
        return self.loaded.column(name)

    @property
    def protected(self) -> list[str] | None:
        return [self.column(name) for name in self.input.protected or ()] or None

    @property
    def grouping(self) -> dict[str, Any]:
        """The ``cuts`` and the ``threshold`` by which protected groups are compared, if they are given."""
        if not self.input.protected:
            refuse(
                "a run without --protected", **{"--cut": self.input.cut or None, "--threshold": self.input.threshold}
            )
        cuts = {self.column(name): values for name, values in map(_cut_offs, self.input.cut or ())}
        given = {"cuts": cuts or None, "threshold": self.input.threshold}
        return {name: value for name, value in given.items() if value is not None}

    # The function to call

    def local_methods(self, name: str | None, scale: str | None = None) -> tuple[Callable[..., Any], ...]:
        """The functions to try for single predictions: the one named, or the best that take the options given."""
        if name:
            name = name.lower().replace("-", "_")
            check_choice("--method", name, FUNCTIONS)
            return (getattr(naze, name),)
        from naze.methods.explain import CHOICES, candidates

        if self.kind == "table":
            return CHOICES["table"]
        taking = [*dict(map(_setting, self.run.settings or ())), *["scale"] * bool(scale)]
        return candidates(self.fitted, self.loaded.data[:1], taking, **self._asked())

    def method_to_check(self, name: str | None, n: int) -> Callable[..., Any]:
        """The first of those that serves the first ``n`` inputs."""
        from naze.methods.explain import best_method

        methods = self.local_methods(name)
        if len(methods) == 1:
            return methods[0]
        return best_method(methods, self.fitted, self.loaded.data[:n], **self._asked())

    def _asked(self) -> dict[str, Any]:
        preprocess = imported(self.input.preprocess) if self.input.preprocess else None
        return {"target": self._target(), "preprocess": preprocess}

    def options(self, function: Callable[..., Any], **given: Any) -> dict[str, Any]:
        """The keywords for ``function``. An option that it does not take is refused, never dropped."""
        taken = inspect.signature(function).parameters
        given["target"] = self._target()
        given["background"] = self.background
        given["offset"] = self.input.offset
        if self.input.preprocess:
            given["preprocess"] = imported(self.input.preprocess)
        if "random_state" in taken:  # any other method gives the same for every seed
            given["random_state"] = self.run.seed
        options = {name: value for name, value in given.items() if value is not None}
        options.update(map(_setting, self.run.settings or ()))
        for name in options:
            if name in FLAGS and name not in taken:
                refuse(function.__name__, **{FLAGS[name]: True})
            if name not in taken:
                hint = suggestion(name, list(taken)[2:])
                raise ArgumentError(f"{function.__name__} takes no option {name!r}. {hint}")
        return options

    def _target(self) -> Any:
        target = self.run.target
        if (bound := text_target(self.run, self.wrapped)) is not None:
            return bound
        if target is None:
            return None
        classes = self.wrapped.adapter.classes
        if classes is None:
            return int(target) if target.isdecimal() else target
        return {str(label): label for label in classes}.get(target, target)


def _cut_offs(cut: str) -> tuple[str, list[str]]:
    name, equals, values = cut.rpartition("=")
    if not equals:
        raise ArgumentError(f"--cut takes COLUMN=VALUES, as in age=40,65; got {cut!r}.")
    return name, [value.strip() for value in values.split(",")]


def _setting(setting: str) -> tuple[str, Any]:
    """The name and the value of ``--set NAME=VALUE``. The value is JSON if it can be, and otherwise text."""
    name, equals, text = setting.partition("=")
    if not equals:
        raise ArgumentError(f"--set takes NAME=VALUE; got {setting!r}.")
    try:
        return name, json.loads(text)
    except ValueError:
        return name, text
