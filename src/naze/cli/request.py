"""A command's shared options, and the model and data that they name."""

import inspect
import json
import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

import naze
from naze.cli.options import InputOptions, OutputOptions, RunOptions
from naze.cli.terminal import note
from naze.data.needs import Need
from naze.data.photos import SUFFIXES
from naze.fileio import cells
from naze.fileio.reader import ReadOptions, TableFile, read_columns
from naze.fileio.sniffing import fold, fold_name, read_lines
from naze.models.loading import load_model
from naze.models.model import Model
from naze.models.torch.network import is_network
from naze.results.methods import FUNCTIONS
from naze.runtime.errors import ArgumentError, DataError, FileError
from naze.runtime.files import check_output
from naze.runtime.validation import check_choice, listing, refuse, suggestion

TABLE_FORMATS = (".csv", ".parquet", ".xlsx", ".npz")
FIGURE_FORMATS = (".png", ".svg", ".pdf")


@dataclass
class Loaded:
    """``data`` is a frame, with any protected columns beside the model's; or a list of texts or photos."""

    data: Any
    y: Any = None
    ids: Any = None


@dataclass
class Request:
    input: InputOptions
    output: OutputOptions
    run: RunOptions

    def __post_init__(self) -> None:
        check_choice("--decimal", self.input.decimal, (None, ".", ","))
        if self.input.text and self.input.data:
            raise ArgumentError("Give either DATA or --text, not both.")
        self.check_output(self.output.plot, FIGURE_FORMATS)

    def check_output(self, path: Path | None, formats: tuple[str, ...] = TABLE_FORMATS) -> None:
        if path:
            check_output(path, (Path(self.input.model), self.input.data, self.input.background), formats)

    # The model

    @cached_property
    def fitted(self) -> Any:
        if is_import(self.input.model):
            return imported(self.input.model)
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
        return _photos(self.data)

    def table_file(self, path: Path, *carry: str | None) -> TableFile:
        if is_network(self.fitted) and getattr(self.fitted, "preprocess", None):
            raise FileError(f"This model takes photos, and {path} holds none ({', '.join(SUFFIXES)}). Check the path.")
        options = ReadOptions(self.input.decimal, self.input.encoding, tuple(self.input.allow_unseen or ()))
        return TableFile(path, self.wrapped, [name for name in carry if name], options, note)

    @cached_property
    def background(self) -> Any:
        path = self.input.background
        if path is None:
            return None
        return _photos(path) if self.kind == "photo" else self.table_file(path).whole().features

    @cached_property
    def loaded(self) -> Loaded:
        return {"table": self._table, "text": self._texts, "photo": self._photos}[self.kind]()

    def _table(self) -> Loaded:
        features = set(map(fold_name, self.wrapped.feature_names or ()))
        extra = [name for name in self.input.protected or () if fold_name(name) not in features]
        rows = self.table_file(self.data, self.input.label, self.input.identifier, *extra).whole()
        for name in extra:
            rows.features[name] = cells.inferred(rows.carried[name], self.input.decimal)
        return self._with_carried(rows.features, rows.carried)

    def _texts(self) -> Loaded:
        given = self.input
        if given.text:
            return Loaded(given.text)
        if self.data.suffix.lower() == ".txt" and not given.text_column:
            refuse("a file of plain lines", **{"--label": given.label, "--id": given.identifier})
            return Loaded(read_lines(self.data, given.encoding))
        columns, texts = read_columns(self.data, [given.label, given.identifier], given.text_column, given.encoding)
        return self._with_carried(texts, columns)

    def _photos(self) -> Loaded:
        refuse("photos", **{"--label": self.input.label, "--id": self.input.identifier})
        folder = self.data if self.data.is_dir() else self.data.parent
        names = [path.relative_to(folder) for path in self.photos]
        return Loaded(self.photos, self._folder_labels(names), list(map(str, names)))

    def _with_carried(self, data: Any, columns: Any) -> Loaded:
        y = self._labels(columns[self.input.label]) if self.input.label else None
        ids = columns[self.input.identifier] if self.input.identifier else None
        return Loaded(data, y, ids)

    def _folder_labels(self, names: list[Path]) -> Any:
        labels = getattr(self.fitted, "labels", None) or ()
        known = {fold(synonym): label for label in labels for synonym in (label, *label.split(", "))}
        folders = [fold(name.parent.name) for name in names]
        if all(folder in known for folder in folders):
            return [known[folder] for folder in folders]
        if any(folders):
            note("the subfolders are not all named as the model's labels, so they are not used as such.")
        return None

    def _labels(self, column: Any) -> Any:
        """The file's labels as the model's classes, or as numbers."""
        label = self.input.label
        positive = self.input.positive
        texts = column.astype("string").fillna("")
        if positive is not None:
            chosen = (texts.map(fold) == fold(positive)).to_numpy()
            if not chosen.any():
                raise DataError(f"No row has {positive!r} in column {label!r}. {suggestion(positive, texts.unique())}")
            texts = texts.where(texts.str.strip() == "", np.where(chosen, "1", "0"))
        classes = self.wrapped.adapter.classes
        if classes is None:
            return cells.inferred(texts, self.input.decimal).to_numpy()
        convert = cells.Labels(Need("category", classes, strict=True, refuses_missing=True), self.input.decimal)
        try:
            return texts.map({text: convert(text) for text in texts.unique()}).to_numpy()
        except cells.BadCell as bad:
            hint = " If one label stands for class 1, name it with --positive." if classes == [0, 1] else ""
            raise DataError(
                f"Column {label!r} has the label {bad.text!r}, and the model's classes are {listing(classes)}.{hint}"
            ) from None

    def column(self, name: str) -> str:
        """A column's name as the loaded frame spells it."""
        return next((each for each in self.loaded.data if fold_name(each) == fold_name(name)), name)

    @property
    def protected(self) -> list[str] | None:
        return [self.column(name) for name in self.input.protected or ()] or None

    # The function to call

    def local_method(self, name: str | None) -> Any:
        """The function that explains single predictions: the one named, or the one that suits the model and data."""
        name = (name or self._default_method()).lower().replace("-", "_")
        check_choice("--method", name, FUNCTIONS)
        return getattr(naze, name)

    def _default_method(self) -> str:
        if self.kind == "table" or not is_network(self.fitted):
            return "shap"
        return "grad_cam" if self.kind == "photo" else "integrated_gradients"

    def options(self, function: Callable[..., Any], **given: Any) -> dict[str, Any]:
        """The keywords for ``function``. An option that it does not take is refused, never dropped."""
        taken = inspect.signature(function).parameters
        given["target"] = self._target()
        given["background"] = self.background
        if self.input.preprocess:
            given["preprocess"] = imported(self.input.preprocess)
        if self.run.seed or "random_state" in taken:
            given["random_state"] = self.run.seed
        options = {name: value for name, value in given.items() if value is not None}
        options.update(map(_setting, self.run.settings or ()))
        for name in options:
            if name not in taken:
                hint = suggestion(name, list(taken)[2:])
                raise ArgumentError(f"{function.__name__} takes no option {name!r}. {hint}")
        return options

    def _target(self) -> Any:
        target = self.run.target
        if target is None:
            return None
        classes = self.wrapped.adapter.classes
        if classes is None:
            return int(target) if target.isdecimal() else target
        return {str(label): label for label in classes}.get(target, target)


def _photos(path: Path) -> list[Path]:
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [each for each in found if each.suffix.lower() in SUFFIXES and not each.name.startswith(".")]


def _setting(setting: str) -> tuple[str, Any]:
    """The name and the value of ``--set NAME=VALUE``. The value is JSON if it can be, and otherwise text."""
    name, equals, text = setting.partition("=")
    if not equals:
        raise ArgumentError(f"--set takes NAME=VALUE; got {setting!r}.")
    try:
        return name, json.loads(text)
    except ValueError:
        return name, text


def is_import(source: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[\w.]+", source)) and not Path(source).exists()


def imported(name: str) -> Any:
    """``module:attribute``, looked for in the working folder too."""
    sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise FileError(
            f"Cannot import {name}: {type(error).__name__}: {error}. Check the module and its attribute."
        ) from error
    finally:
        sys.path.remove(str(Path.cwd()))
