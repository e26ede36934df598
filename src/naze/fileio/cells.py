"""Cells of text as what the model needs. A cell that cannot be that is named, never guessed at."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from naze.data.needs import LabelRecord, Need
from naze.fileio.sniffing import fold
from naze.runtime.arrays import Array
from naze.runtime.validation import listing

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "\\n"}
_TRUTHS = {"true": 1.0, "false": 0.0}
_PLAIN = r"[+-]?(?:(?:\d+|\d{{1,3}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
_NUMBER = {mark: re.compile(_PLAIN.format(mark=mark, group=group)) for mark, group in (".,", ",.")}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class BadCell(Exception):
    """Raised with the cell's text and what is wrong; the caller knows the row and the column."""

    def __init__(self, text: str, problem: str) -> None:
        self.text, self.problem = text, problem


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().strip('"').replace("\N{MINUS SIGN}", "-").lower()


def decimal_mark(columns: list[Any], separator: str | None) -> str | None:
    """The mark that some number among ``columns`` proves. None if none does, as 1,234 could have either."""
    votes = {".": 0, ",": 0}
    for column in columns:
        for text in map(_tidy, compute.unique(column[:2000].drop_null()).to_pylist()):
            fits = [mark for mark in votes if _NUMBER[mark].fullmatch(text)]
            if len(fits) == 1 and not _EITHER.fullmatch(text):
                votes[fits[0]] += 1
    if any(votes.values()):
        return max(votes, key=lambda mark: votes[mark])
    return "." if separator is None else None


def to_number(text: str, mark: str | None, separator: str | None = None) -> float:
    tidy = _tidy(text)
    if tidy in MISSING or tidy in _TRUTHS:
        return _TRUTHS.get(tidy, np.nan)
    if mark is None and _EITHER.fullmatch(tidy) and ("," in tidy or separator == ";"):
        raise BadCell(
            text, "which may have a decimal mark or a thousands mark. Say which with --decimal . or --decimal ,"
        )
    mark = mark or "."
    if not _NUMBER[mark].fullmatch(tidy) or re.match(r"[+-]?0\d*[., ']\d{3}", tidy.split(mark)[0]):
        raise BadCell(text, f"where the model needs a number (with {mark!r} as the decimal mark). Correct or clear it")
    return float(re.sub(r"[^\de+-]", lambda found: "." if found[0] == mark else "", tidy))


def by_distinct(column: Any, convert: Callable[[str], Any], dtype: Any) -> Array:
    """``convert`` applied once to each distinct text. Null is an empty cell."""
    coded = compute.fill_null(column, "").combine_chunks().dictionary_encode()
    values = np.fromiter(map(convert, coded.dictionary.to_pylist()), dtype, len(coded.dictionary))
    return np.asarray(values[coded.indices.to_numpy()])


def numbers(column: Any, mark: str | None, separator: str | None) -> Array:
    if mark == "." or (mark is None and separator != ";"):
        try:
            if not np.isinf(values := np.asarray(compute.cast(column, pa.float64()).to_numpy())).any():
                return values
        except pa.ArrowInvalid:
            pass  # some cell is blank, padded or wrong: look at each
    return by_distinct(column, lambda text: to_number(text, mark, separator), float)


class Labels:
    """Finds the label that the model was trained on. "NA" and "007" stay labels if they were labels."""

    def __init__(self, need: Need, mark: str | None) -> None:
        self.mark, self.need, labels = mark, need, need.labels or []
        present = [label for label in labels if label is not None and label == label]
        self.missing = None if any(label is None for label in labels) else np.nan
        self.exact = {str(label): label for label in present}
        self.folded: dict[str, list[Any]] = {}
        for label in present:
            self.folded.setdefault(fold(label), []).append(label)
        self.numeric = {float(label): label for label in present if isinstance(label, int | float)}
        self.unseen: dict[str, None] = {}

    def __call__(self, text: str) -> Any:
        if text in self.exact:
            return self.exact[text]
        close = self.folded.get(fold(text), [])
        if len(close) > 1:
            raise BadCell(text, f"which could be the category {close[0]!r} or {close[1]!r}. Spell it as in training")
        if close:
            return close[0]
        if _tidy(text) in MISSING:
            if self.need.refuses_missing:
                raise BadCell(text, f"where the model needs one of {listing(self.exact)}. Fill it, or remove the row")
            return self.missing
        value: Any = to_number(text, self.mark) if self.numeric else text
        if value not in self.numeric:
            if self.need.strict:
                raise BadCell(text, f"an unknown category, which the model refuses. It knows {listing(self.exact)}")
            self.unseen[text] = None
        return self.numeric.get(value, value)


class RecordedLabels:
    """For a model that keeps only hashes: a cell goes as it is written, less any padding that training lacked."""

    def __init__(self, record: LabelRecord) -> None:
        self.record = record
        self.unseen: dict[str, None] = {}

    def __call__(self, column: Any) -> Array:
        texts = compute.unique(compute.fill_null(column, "")).to_pylist()
        known = self.record.among([*texts, *map(str.strip, texts)])

        def label(text: str) -> str:
            for spelling in (text, text.strip()):
                if spelling in known:
                    return spelling
            self.unseen[text] = None
            return text

        return by_distinct(column, label, object)


def looks_numeric(column: Any, mark: str | None, separator: str | None) -> bool:
    """Codes with leading zeros are no numbers."""
    try:
        values = numbers(column, mark, separator)
    except BadCell:
        return False
    return not (pd.isna(values).all() or compute.any(compute.match_substring_regex(column, r"^\s*0\d")).as_py())


def inferred(series: Any, mark: str | None) -> Any:
    """A column that the model says nothing about: numbers if all of it reads as such, and otherwise trimmed text."""
    if not pd.api.types.is_string_dtype(series):
        return series
    column = pa.chunked_array([pa.array(series.to_numpy(object, na_value=None), pa.string())])
    mark = mark or decimal_mark([column], None)
    if looks_numeric(column, mark, None):
        values = pd.Series(numbers(column, mark, None), series.index)
        return values.astype(int) if (values % 1 == 0).all() else values
    return series.str.strip().replace("", np.nan)
