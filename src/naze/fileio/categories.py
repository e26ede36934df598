"""Cells matched to the categories that a model was trained on, whatever the file's format and the model's library."""

from typing import Any

import numpy as np

from naze.data.needs import Need
from naze.data.spelling import fold
from naze.fileio.cells import TRUTHS, BadCell, Notation, convert_each, distinct, is_missing, spelled, tidy
from naze.fileio.sheet import Cells
from naze.runtime.arrays import Array
from naze.runtime.validation import listing

_MOST_NAMED = 1000
"""Unseen categories that are remembered for a message, so that memory does not grow with them."""


class Categories:
    """Converts one column, batch after batch, and counts the rows whose category is new to the model."""

    def __init__(self, need: Need) -> None:
        self.need = need
        self.forget()

    def forget(self) -> None:
        """Start the counts again."""
        self.unseen: dict[str, None] = {}
        self.n_unseen = 0
        self.n_filled = 0
        self._new: set[str] = set()  # in the batch at hand

    def __call__(self, cells: Cells) -> Array:
        found, codes = distinct(cells)
        self._new = set()
        self._prepare(found)
        values = convert_each(cells, self._label)
        for cell, count in zip(found, np.bincount(codes).tolist(), strict=True):
            is_new = spelled(cell) in self._new
            self.n_unseen += count if is_new else 0
            self.n_filled += count if is_new or not is_missing(cell) else 0
            if is_new and len(self.unseen) < _MOST_NAMED:
                self.unseen[spelled(cell)] = None
        return values

    def _prepare(self, found: list[Any]) -> None:
        pass

    def _label(self, cell: Any) -> Any:
        raise NotImplementedError

    @property
    def has_unseen(self) -> bool:
        """For certain."""
        return len(self.unseen) > (self.need.record.unrecorded if self.need.record else 0)

    @property
    def mostly_unseen(self) -> bool:
        if self.need.record and self.need.record.unrecorded:  # some of those counted may have been seen
            return self.has_unseen and self.n_unseen == self.n_filled
        return self.n_unseen > self.n_filled / 2


class ListedCategories(Categories):
    """For a model that lists its labels. "NA" and "007" stay labels if they were labels."""

    def __init__(self, need: Need, notation: Notation) -> None:
        super().__init__(need)
        self.notation = notation
        present = [label for label in need.labels or () if label is not None and label == label]
        self.exact = {spelled(label): label for label in present}
        self.numeric = {label: label for label in present if isinstance(label, int | float)}
        self.folded: dict[str, list[Any]] = {}
        for text, label in self.exact.items():
            self.folded.setdefault(fold(text), []).append(label)

    def _label(self, cell: Any) -> Any:
        text = spelled(cell)
        if text in self.exact and cell is not None:
            return self.exact[text]
        close = [] if cell is None else self.folded.get(fold(text), []) or self.folded.get(fold(cell), [])
        if len(close) > 1:
            raise BadCell(f"which could be the category {close[0]!r} or {close[1]!r}. Spell it as in training")
        if close:
            return close[0]
        if is_missing(cell):
            if self.need.refuses_missing:
                raise BadCell(f"where the model needs one of {listing(self.exact)}. Fill it, or remove the row")
            return self.need.missing
        value = self.notation.number(cell) if self.numeric else text
        if value in self.numeric:
            return self.numeric[value]
        if self.need.strict:
            raise BadCell(f"an unknown category, which the model refuses. It knows {listing(self.exact)}")
        self._new.add(text)
        return value


class HashedCategories(Categories):
    """For a model that keeps only hashes: a cell goes as it is written, or as training wrote the same value."""

    def _prepare(self, found: list[Any]) -> None:
        assert self.need.record is not None
        self._known = self.need.record.among([spelling for cell in found for spelling in _spellings(cell)])

    def _label(self, cell: Any) -> Any:
        text = spelled(cell)
        for spelling in _spellings(cell):
            if spelling in self._known:
                return spelling
        if cell is None:
            raise BadCell("where the model needs a category. Fill it with the label that was used in training")
        self._new.add(text)
        return text


def _spellings(cell: Any) -> list[str]:
    """CatBoost hashes a truth as 1 or 0, and a whole number without padding."""
    text = spelled(cell)
    value = cell if isinstance(cell, int) else TRUTHS.get(tidy(text))
    return [text, text.strip(), *([] if value is None else [str(int(value))])]
