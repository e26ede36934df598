"""Cells as numbers and text. Only text is parsed, and a cell that cannot be what is needed is named."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from naze.fileio.sheet import Cells, Uncomputed
from naze.runtime.arrays import Array

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "\\n"}
_MISSING_FOR_PANDAS = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"}
_SPREADSHEET_ERRORS = {"#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
TRUTHS = {"true": True, "false": False}
_PLAIN = r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
_NUMBER = {mark: re.compile(_PLAIN.format(mark=mark, group=group)) for mark, group in (".,", ",.")}
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class BadCell(Exception):
    """What is wrong with a cell. `convert_each` adds which one it is; the reader knows the file and the column."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.cell: Any = None
        self.position = 0


def tidy(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().strip('"').replace("\N{MINUS SIGN}", "-").lower()


def is_missing(cell: Any) -> bool:
    return tidy(cell) in _MISSING if isinstance(cell, str) else pd.isna(cell) is True


def spelled(cell: Any) -> str:
    """As a spreadsheet shows it."""
    if isinstance(cell, str):
        return cell
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).removesuffix(" 00:00:00")


def is_arrow_text(cells: Cells) -> bool:
    return not isinstance(cells, np.ndarray) and cells.type in (pa.string(), pa.large_string())


def distinct(cells: Cells) -> tuple[list[Any], Array]:
    """The different cells, and each row's position among them."""
    if isinstance(cells, np.ndarray):
        first: dict[str, tuple[int, Any]] = {}  # by repr, which tells 1 from True and 1.0
        codes = [first.setdefault(repr(cell), (len(first), cell))[0] for cell in cells]
        return [cell for _, cell in first.values()], np.array(codes, int)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    coded = cells.dictionary_encode(null_encoding="encode")
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def convert_each(cells: Cells, convert: Callable[[Any], Any], dtype: Any = object) -> Array:
    """``convert`` applied once to each different cell."""
    found, codes = distinct(cells)
    values = np.empty(len(found), dtype)
    for code, cell in enumerate(found):
        try:
            _check_computed(cell)
            values[code] = convert(cell)
        except BadCell as bad:
            bad.cell = cell
            bad.position = int(np.argmax(codes == code))
            raise
    return np.asarray(values[codes])


def _check_computed(cell: Any) -> None:
    if isinstance(cell, Uncomputed):
        raise BadCell("a formula with no stored value. Open the workbook in a spreadsheet program and save it")
    if isinstance(cell, str) and cell in _SPREADSHEET_ERRORS:
        raise BadCell("the error of a formula. Correct or clear it")


def blank(cells: Cells) -> Array:
    if is_arrow_text(cells):
        return np.asarray(compute.equal(compute.utf8_trim_whitespace(cells.fill_null("")), ""))
    found, codes = distinct(cells)
    return np.asarray(np.array([not spelled(cell).strip() for cell in found], bool)[codes])


def decimal_mark(columns: Iterable[Cells]) -> str | None:
    """The mark that the numbers written as text prove. None if none does, as 1,234 could have either."""
    votes = {".": 0, ",": 0}
    for cells in columns:
        if not isinstance(cells, np.ndarray) and not is_arrow_text(cells):
            continue
        for text in (tidy(cell) for cell in distinct(cells[:2000])[0] if isinstance(cell, str)):
            fits = [mark for mark in votes if _NUMBER[mark].fullmatch(text)]
            if len(fits) == 1 and not _EITHER.fullmatch(text):
                votes[fits[0]] += 1
    return max(votes, key=lambda mark: votes[mark]) if any(votes.values()) else None


def _why_no_number(text: str, mark: str) -> str:
    bare = "".join(sign for sign in text if sign not in "%円" and unicodedata.category(sign) != "Sc").strip()
    if not _NUMBER[mark].fullmatch(bare):
        return f"where a number is needed (with {mark!r} as the decimal mark). Correct or clear it"
    number = _parsed(bare, mark)
    remedy = "Write the column as plain numbers, as in training"
    if "%" not in text:
        return f"where a number is needed with no currency sign. {remedy}"
    return (
        f"which the model may have been trained on as {number:g} or as {number / 100:g}. {remedy}; in a spreadsheet, "
        f"the format General gives {number / 100:g}"
    )


def _parsed(text: str, mark: str) -> float:
    return float(re.sub(rf"[^\de+{mark}-]", "", text).replace(mark, "."))


@dataclass(frozen=True)
class Notation:
    """How a file writes its numbers: the decimal ``mark`` if it is known, and what separates the cells."""

    mark: str | None = None
    separator: str | None = None

    def number(self, cell: Any) -> float:
        if is_missing(cell):
            return np.nan
        if isinstance(cell, int | float | Decimal):
            return float(cell)
        if not isinstance(cell, str):
            raise BadCell("where a number is needed. Correct or clear it")
        text = tidy(cell)
        if text in TRUTHS:
            return float(TRUTHS[text])
        if self.mark is None and _EITHER.fullmatch(text) and ("," in text or self.separator == ";"):
            raise BadCell(
                "which may have a decimal mark or a thousands mark. Say which with --decimal . or --decimal ,"
            )
        mark = self.mark or "."
        if not _NUMBER[mark].fullmatch(text):
            raise BadCell(_why_no_number(text, mark))
        return _parsed(text, mark)

    def numbers(self, cells: Cells) -> Array:
        reads_as_arrow_does = self.mark == "." or (self.mark is None and self.separator != ";")
        if is_arrow_text(cells) and reads_as_arrow_does:
            try:
                values = np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
                if not np.isinf(values).any():
                    return values
            except pa.ArrowInvalid:
                pass  # some cell is blank, padded or wrong: look at each
        return convert_each(cells, self.number, float)

    def numbers_as_written(self, cells: Cells) -> Array:
        """Whole numbers and truths stay such, as pandas reads them, since a step may turn them into text."""
        values = self.numbers(cells)
        if (values % 1 != 0).any():  # or are missing
            return values
        texts = [tidy(str(cell)) for cell in distinct(cells)[0]]
        if set(texts) <= set(TRUTHS):
            return values.astype(bool)
        if all(re.fullmatch(r"[+-]?\d{1,18}", text) for text in texts):
            return convert_each(cells, lambda cell: int(tidy(str(cell))), np.int64)
        return values


def are_whole(cells: Cells) -> bool:
    """Whether all that are not missing are written as integers."""
    if not isinstance(cells, np.ndarray) and pa.types.is_primitive(cells.type):
        return bool(pa.types.is_integer(cells.type))
    return all(is_missing(cell) or re.fullmatch(r"[+-]?\d{1,18}", tidy(str(cell))) for cell in distinct(cells)[0])


def _has_leading_zero(texts: Iterable[Any]) -> bool:
    return any(re.fullmatch(r"0\d+", str(text)) for text in texts)


def spells_truths(cells: Cells) -> bool:
    """Whether the cells are the words true and false, in any case."""
    texts = {tidy(spelled(cell)) for cell in distinct(cells)[0] if not is_missing(cell)}
    return bool(texts) and texts <= set(TRUTHS)


def looks_numeric(cells: Cells, labels: Collection[Any] = ()) -> bool:
    """Whether most different cells are numbers, in either notation.

    Codes with leading zeros are none, unless the model's ``labels`` show that training dropped the zeros.
    """
    texts = [tidy(spelled(cell)) for cell in distinct(cells[:2000])[0] if not is_missing(cell)]
    if _has_leading_zero(texts) and (not labels or _has_leading_zero(labels)):
        return False
    fitting = [text in TRUTHS or any(each.fullmatch(text) for each in _NUMBER.values()) for text in texts]
    return not texts or sum(fitting) > 0.9 * len(texts)


def text_or_missing(cell: Any, labels: Collection[Any] = ()) -> Any:
    """Where the model does not say what it needs: missing as pandas reads it, unless it is one of ``labels``."""
    if isinstance(cell, str) and cell.strip() in _MISSING_FOR_PANDAS and cell not in labels:
        return np.nan
    return np.nan if cell is None else cell


def carried(cells: Cells) -> Any:
    """A column such as an identifier, to be written out as it came in: no whole number passes through a float."""
    if isinstance(cells, np.ndarray):
        if all(cell is None or (type(cell) is int and abs(cell) < 2**63) for cell in cells):
            return pd.Series(cells, dtype="Int64")
        return pd.Series(convert_each(cells, lambda cell: None if cell is None else spelled(cell)), dtype="string")
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_integer(cells.type):
        whole = pd.UInt64Dtype() if cells.type == pa.uint64() else pd.Int64Dtype()
        return pd.Series(whole.__from_arrow__(cells))
    return cells.to_pandas()
