"""The user's own words for columns, their units and categories, and for classes."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from naze.data.column import cell_text
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, FileError
from naze.runtime.files import PathLike, as_path, reading
from naze.runtime.validation import listing, suggestion

type GlossaryLike = Glossary | Mapping[Any, Any] | PathLike
CLASSES = "classes"
DOCUMENT_FORMATS = (".json", ".toml")
MOST_CODES = 16
"""A column with more distinct numbers is a quantity. It stays one, unless every number has a label."""
_FIELDS = ("name", "unit", "values")


@dataclass(frozen=True)
class Labels:
    """Words for values. A file's keys are text, so ``"1"`` also stands for 1, 1.0 and True."""

    subject: str = ""
    by_text: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, subject: str, given: Any) -> "Labels":
        if not isinstance(given, Mapping):
            raise ArgumentError(f"In the glossary, {subject} must map each value to its label; got {given!r}.")
        labels = cls(subject, {str(key): _words(f"the label of {key!r}", label) for key, label in given.items()})
        _refuse_twins(labels.by_text.items(), f"In {subject}, the glossary calls both")
        return labels

    @cached_property
    def _by_number(self) -> dict[float, str]:
        numbers = {as_number(text): label for text, label in self.by_text.items()}
        return {number: label for number, label in numbers.items() if number is not None}

    def get(self, value: Any) -> Any:
        """The label, or else the value as it is."""
        text = str(value)
        if text in self.by_text:
            return self.by_text[text]
        is_code = isinstance(value, str) and not re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.0)?|True|False", text)
        number = None if is_code else as_number(text)
        return value if number is None else self._by_number.get(number, value)

    def each(self, cells: Array) -> Array:
        """A copy with labels in the place of values. Values that differ still do."""
        codes, values = pd.factorize(np.asarray(cells, object).ravel())
        labels = np.fromiter(map(self.get, values), object, len(values))
        _refuse_twins(zip(values, labels, strict=True), f"In {self.subject}, the glossary calls both")
        found = np.array(cells, object).ravel()
        found[codes >= 0] = labels[codes[codes >= 0]]
        return found.reshape(np.shape(cells))


@dataclass(frozen=True)
class Entry:
    name: str
    unit: str = ""
    values: Labels = field(default_factory=Labels)


@dataclass(frozen=True)
class Glossary:
    """Names, units and category labels for columns, and names for classes. Whatever it lacks stays as it is.

    `Glossary.of` makes one from a dict, and `naze.load_glossary` from a file.
    """

    entries: dict[str, Entry] = field(default_factory=dict)
    classes: Labels = field(default_factory=Labels)

    @classmethod
    def of(cls, given: "GlossaryLike | None") -> "Glossary":
        """Make a glossary.

        Args:
            given: A dict, or a JSON or TOML file of one. Each column maps to its name, or to a dict with any of
                ``name``, ``unit`` and ``values``, the labels of its categories. ``"classes"`` maps classes to names.

        Returns:
            The glossary; for None, an empty one.

        Examples:
            >>> words = naze.Glossary.of({"income": {"name": "Pay", "unit": "EUR"}, "classes": {1: "leaves"}})
            >>> words.column("income"), words.value("income", 900.0), words.class_name(1)
            ('Pay (EUR)', '900 EUR', 'leaves')
        """
        if given is None or isinstance(given, Glossary):
            return given or cls()
        content = _read(as_path(given, "glossary")) if isinstance(given, str | os.PathLike) else given
        if not isinstance(content, Mapping):
            raise ArgumentError(f"A glossary maps columns to their words; got a {type(content).__name__}. Give a dict.")
        columns = {str(column): words for column, words in content.items()}
        names_classes = isinstance(columns.get(CLASSES), Mapping) and not set(columns[CLASSES]) <= set(_FIELDS)
        classes = Labels.of("the classes", columns.pop(CLASSES) if names_classes else {})
        glossary = cls({column: _entry(column, words) for column, words in columns.items()}, classes)
        glossary.check(columns)
        return glossary

    def check(self, columns: Iterable[Any], complete: bool = True) -> None:
        """Refuse two columns that would get one name; and if ``columns`` is ``complete``, an entry for any other."""
        known = list(dict.fromkeys(map(str, columns)))
        _refuse_twins(((column, self.column(column)) for column in known), "The glossary calls both the columns")
        unknown = sorted(set(self.entries) - set(known))
        if complete and unknown:
            raise ArgumentError(
                f"The glossary has {listing(unknown)}, which the data lacks. {suggestion(unknown[0], known)}"
            )

    def with_label(self, column: Any, classes: Iterable[Any] = ()) -> "Glossary":
        """With the classes named as the values of this column, the true labels, are.

        ``classes`` are the values that stand for a model's 0 and 1, where those differ.
        """
        own = self._entry(column).values.by_text | self.classes.by_text
        known = Labels("the classes", own)
        numbered = {str(k): str(known.get(value)) for k, value in enumerate(classes)}
        return replace(self, classes=Labels("the classes", numbered | own))

    def _entry(self, column: Any) -> Entry:
        return self.entries.get(str(column)) or Entry(str(column))

    def name(self, column: Any) -> str:
        """Such as ``Loan``."""
        return self._entry(column).name

    def column(self, column: Any) -> str:
        """The name with its unit, such as ``Loan (EUR)``."""
        entry = self._entry(column)
        return f"{entry.name} ({entry.unit})" if entry.unit else entry.name

    def label(self, column: Any, cell: Any) -> Any:
        """A category's label; any other cell as it is."""
        return self._entry(column).values.get(cell)

    def value(self, column: Any, cell: Any) -> str:
        """A cell as text: its label, or a number with its unit, such as ``900 EUR``."""
        label = self.label(column, cell)
        unit = self._entry(column).unit
        text = cell_text(label, most=200)
        return f"{text} {unit}" if unit and label is cell and as_number(text) is not None else text

    def class_name(self, output: Any) -> str:
        """The name of a class, or of an output."""
        return str(self.classes.get(output))

    def cells(self, column: Any, cells: Array) -> Array:
        """A column with labels for its categories. Numbers of which only a few have a label stay numbers."""
        labels = self._entry(column).values
        if not labels.by_text:
            return cells
        labelled = labels.each(cells)
        distinct = pd.Series(labelled.ravel()).dropna().unique()
        is_quantity = len(distinct) > MOST_CODES and any(isinstance(cell, Real) for cell in distinct)
        return cells if is_quantity else labelled


def as_number(text: str) -> float | None:
    try:
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        return None


def _entry(column: str, words: Any) -> Entry:
    if not isinstance(words, Mapping):
        words = {"name": words}
    for key in words:
        if key not in _FIELDS:
            raise ArgumentError(f"In the glossary, {column!r} has the unknown key {key!r}. {suggestion(key, _FIELDS)}")
    name = _words(f"the name of {column!r}", words.get("name", column))
    unit = _words(f"the unit of {column!r}", words["unit"]) if words.get("unit") else ""
    return Entry(name, unit, Labels.of(f"the values of {column!r}", words.get("values", {})))


def _words(subject: str, given: Any) -> str:
    if not isinstance(given, str) or not given.strip():
        raise ArgumentError(f"In the glossary, {subject} must be some text; got {given!r}.")
    return given


def _refuse_twins(pairs: Iterable[tuple[Any, Any]], opening: str) -> None:
    owners: dict[Any, Any] = {}
    for thing, words in pairs:
        if words in owners:
            raise ArgumentError(f"{opening} {owners[words]!r} and {thing!r} {words!r}. Give each its own words.")
        owners[words] = thing


def _read(path: Path) -> Any:
    if path.suffix.lower() not in DOCUMENT_FORMATS:
        raise FileError(f"{path} is no .json or .toml file. If it is a table, open it with naze.load_glossary.")
    with reading(path, "glossary in UTF-8"):
        text = path.read_text("utf-8-sig")
        return tomllib.loads(text) if path.suffix.lower() == ".toml" else json.loads(text)
