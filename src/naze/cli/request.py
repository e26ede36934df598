"""A command's arguments, and the model and data that they name."""

import inspect
import json
import pkgutil
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from naze.data.needs import Need
from naze.data.photos import SUFFIXES
from naze.fileio import cells
from naze.fileio.reader import TableFile, read_columns
from naze.fileio.sniffing import fold, fold_name, read_lines
from naze.models.loading import load_model
from naze.models.model import Model
from naze.models.torch.network import is_network
from naze.runtime.errors import ArgumentError, DataError, FileError
from naze.runtime.files import check_output
from naze.runtime.validation import check_choice, listing, refuse, suggestion

TABLE_FORMATS, FIGURE_FORMATS = (".csv", ".parquet", ".xlsx", ".npz"), (".png", ".svg", ".pdf")


@dataclass
class Loaded:
    """``data`` is a frame, with any protected columns beside the model's; or a list of texts or photos."""

    data: Any
    y: Any = None
    ids: Any = None


@dataclass
class Request:
    model: str
    data: Path | None = None
    method: str | None = None
    out: Path | None = None
    background: Path | None = None
    target: str | None = None
    scale: str | None = None
    reasons: int | None = None
    identifier: str | None = None
    by: str | None = None
    label: str | None = None
    positive: str | None = None
    protected: list[str] | None = None
    features: list[str] | None = None
    only: list[str] | None = None
    text: list[str] | None = None
    text_column: str | None = None
    title: str | None = None
    rows: bool = True
    strict: bool = False
    plot: Path | None = None
    as_json: bool = False
    settings: list[str] | None = None
    preprocess: str | None = None
    seed: int = 0
    decimal: str | None = None
    encoding: str | None = None
    trust_pickle: bool = False

    def __post_init__(self) -> None:
        check_choice("--decimal", self.decimal, (None, ".", ","))
        if self.text and self.data:
            raise ArgumentError("Give either DATA or --text, not both.")
        if self.plot:
            self.check_output(self.plot, FIGURE_FORMATS)

    def check_output(self, path: Path | None, formats: tuple[str, ...] = TABLE_FORMATS) -> None:
        if path:
            check_output(path, (Path(self.model), self.data, self.background), formats)

    @cached_property
    def fitted(self) -> Any:
        return imported(self.model) if is_import(self.model) else load_model(self.model, trust_pickle=self.trust_pickle)

    @cached_property
    def wrapped(self) -> Model:
        return Model(self.fitted)

    @cached_property
    def photos(self) -> list[Path]:
        found = sorted(self.data.rglob("*")) if self.data and self.data.is_dir() else [self.data] if self.data else []
        return [path for path in found if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]

    @cached_property
    def kind(self) -> str:
        if self.data is None and not self.text:
            raise ArgumentError("This needs DATA, the file to explain. See --help.")
        if self.text or self.text_column or self.wrapped.takes == "text":
            return "text"
        return "photo" if self.photos else "table"

    def table_file(self, path: Path | None, *carry: str | None) -> TableFile:
        assert path is not None
        if is_network(self.fitted) and getattr(self.fitted, "preprocess", None):
            raise FileError(f"This model takes photos, and {path} holds none ({', '.join(SUFFIXES)}). Check the path.")
        return TableFile(path, self.wrapped, [name for name in carry if name], self.decimal, self.encoding)

    @cached_property
    def reference(self) -> Any:
        if self.background is not None and self.kind == "photo":
            return Request(self.model, self.background).photos
        return self.background and self.table_file(self.background).whole().features

    @cached_property
    def loaded(self) -> Loaded:
        if self.kind == "photo":
            refuse("photos", **{"--label": self.label, "--id": self.identifier})
            assert self.data is not None
            names = [path.relative_to(self.data) if self.data.is_dir() else Path(path.name) for path in self.photos]
            return Loaded(self.photos, self._folder_labels(names), list(map(str, names)))
        if self.kind == "text":
            return self._texts()
        inputs = set(map(fold_name, self.wrapped.feature_names or ()))
        extra = [name for name in self.protected or () if fold_name(name) not in inputs]
        rows = self.table_file(self.data, self.label, self.identifier, *extra).whole()
        for name in extra:
            rows.features[name] = cells.inferred(rows.carried[name], self.decimal)
        return Loaded(rows.features, *self._carried(rows.carried))

    def _carried(self, columns: Any) -> tuple[Any, Any]:
        return self.label and self._labels(columns[self.label]), columns[self.identifier] if self.identifier else None

    def _folder_labels(self, names: list[Path]) -> Any:
        known = {
            fold(part): label
            for label in getattr(self.fitted, "labels", None) or ()
            for part in (label, *label.split(", "))
        }
        folders = [fold(name.parent.name) for name in names]
        if all(folder in known for folder in folders):
            return [known[folder] for folder in folders]
        if any(folders):
            print(
                "naze: the subfolders are not all named as the model's labels, so they are not used as such.",
                file=sys.stderr,
            )
        return None

    def _texts(self) -> Loaded:
        if self.text or self.data is None:
            return Loaded(self.text)
        if self.data.suffix.lower() == ".txt" and not self.text_column:
            refuse("a file of plain lines", **{"--label": self.label, "--id": self.identifier})
            return Loaded(read_lines(self.data, self.encoding))
        columns, texts = read_columns(self.data, [self.label, self.identifier], self.text_column, self.encoding)
        return Loaded(texts, *self._carried(columns))

    def _labels(self, column: Any) -> Any:
        """The file's labels as the model's classes, or as numbers."""
        texts = column.astype("string").fillna("")
        if self.positive is not None:
            if not (chosen := (texts.map(fold) == fold(self.positive)).to_numpy()).any():
                raise DataError(
                    f"No row has {self.positive!r} in column {self.label!r}. "
                    f"{suggestion(self.positive, texts.unique())}"
                )
            texts = texts.where(texts.str.strip() == "", np.where(chosen, "1", "0"))
        classes = self.wrapped.adapter.classes
        if classes is None:
            return cells.inferred(texts, self.decimal).to_numpy()
        try:
            convert = cells.Labels(Need("category", classes, strict=True, refuses_missing=True), self.decimal)
            return texts.map({text: convert(text) for text in texts.unique()}).to_numpy()
        except cells.BadCell as bad:
            hint = " If one label stands for class 1, name it with --positive." * (classes in ([0, 1], [False, True]))
            raise DataError(
                f"Column {self.label!r} has the label {bad.text!r}, and the model's classes are "
                f"{listing(classes)}.{hint}"
            ) from None

    def column(self, name: str) -> str:
        """A column's name as the loaded frame spells it."""
        return next((each for each in self.loaded.data if fold_name(each) == fold_name(name)), name)

    def options(self, function: Callable[..., Any], **given: Any) -> dict[str, Any]:
        """The keywords for ``function``. An option that it does not take is refused, never dropped."""
        taken = inspect.signature(function).parameters
        given |= {
            "target": self._target(),
            "scale": self.scale,
            "preprocess": self.preprocess and imported(self.preprocess),
        }
        given |= {
            "background": self.reference,
            "random_state": self.seed if self.seed or "random_state" in taken else None,
        }
        for setting in self.settings or ():
            name, equals, text = setting.partition("=")
            if not equals:
                raise ArgumentError(f"--set takes NAME=VALUE; got {setting!r}.")
            value: Any = text
            with suppress(ValueError):
                value = json.loads(text)
            given[name] = _NONE if value is None else value
        for name in (name for name, value in given.items() if value is not None and name not in taken):
            raise ArgumentError(f"{function.__name__} takes no option {name!r}. {suggestion(name, list(taken)[2:])}")
        return {name: None if value is _NONE else value for name, value in given.items() if value is not None}

    def _target(self) -> Any:
        if self.target is None:
            return None
        classes = self.wrapped.adapter.classes
        if classes is None:
            return int(self.target) if self.target.isdecimal() else self.target
        return {str(label): label for label in classes}.get(self.target, self.target)


_NONE = object()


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
