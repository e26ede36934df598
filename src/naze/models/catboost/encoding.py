"""Rows as CatBoost's trees see them."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from naze.data.table import Table
from naze.models.catboost.labels import catboost_labels, hashes_of
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError, blaming
from naze.runtime.threads import allowed
from naze.trees.encoding import Encoding
from naze.trees.kernels.statistics import Statistics, evaluate

KEPT_LABELS = 10_000
"""A service that meets ever new labels must not grow."""


@dataclass(kw_only=True)
class CatBoostEncoding(Encoding):
    """First come the input's own columns, a label as its hash. Then each split on a text or an embedding, as 1 where a
    row goes right. Those are the plain columns, and last come the statistics of them.
    """

    origins: Array  # an input column behind each encoded column
    statistics: Statistics
    derived: Array  # (splits on texts and embeddings, 2): a tree, and the bit of its leaf index that gives the side
    known: dict[str, int] = field(default_factory=dict)

    @property
    def n_plain(self) -> int:
        return len(self.origins) - len(self.statistics.lookups)

    def sources(self, columns: Array) -> Array:
        return np.asarray(self.origins[columns])

    def __call__(self, table: Table, columns: Array) -> Array:
        is_plain = columns < self.n_plain
        if is_plain.all():
            return self._plain(table, columns).T
        wanted = columns[~is_plain] - self.n_plain
        read = np.union1d(columns[is_plain], self.statistics.parts["column"])
        plain = self._plain(table, read)
        encoded = np.empty((len(columns), len(table)))
        encoded[is_plain] = plain[np.searchsorted(read, columns[is_plain])]
        encoded[~is_plain] = evaluate(self.statistics.among(read), wanted, plain)
        return encoded.T

    def _plain(self, table: Table, columns: Array) -> Array:
        """(columns, rows)."""
        is_derived = columns >= table.width
        is_label = np.array([j in self.adapter.categories for j in columns.tolist()], bool)
        is_number = ~is_derived & ~is_label
        encoded = np.empty((len(columns), len(table)))
        encoded[is_number] = self.numbers(table, columns[is_number]).T
        if is_label.any():
            encoded[is_label] = self._hashes(table, columns[is_label])
        if is_derived.any():
            rows = self.adapter.rows_for(table)
            with blaming(self.adapter.estimator):
                leaves = self.adapter.estimator.calc_leaf_indexes(rows, thread_count=allowed(self.adapter.threads))
            trees, bits = self.derived[columns[is_derived] - table.width].T
            encoded[is_derived] = (leaves[:, trees] >> bits & 1).T
        return encoded

    def _hashes(self, table: Table, columns: Array) -> Array:
        codes = []
        texts: list[str] = []
        for j in columns.tolist():
            own, labels = _distinct(table.column(j))
            codes.append(own + len(texts))
            texts += [_text(label, table.names[j]) for label in catboost_labels(labels, table.names[j])]
        new = {text for text in texts if text not in self.known}
        found = hashes_of(new) if new else {}
        if len(self.known) + len(found) <= KEPT_LABELS:
            self.known.update(found)
        return np.asarray(np.array([found[text] if text in found else self.known[text] for text in texts])[codes])


def _distinct(cells: Array) -> tuple[Array, Array]:
    if len(cells) == 1:
        return np.zeros(1, np.intp), cells
    codes, labels = pd.factorize(cells, use_na_sentinel=False)
    return codes, labels


def _text(label: Any, column: str) -> str:
    if isinstance(label, str):
        return label
    if isinstance(label, bytes):
        return label.decode()
    if isinstance(label, Integral | np.bool_):
        return str(int(label))
    raise DataError(
        f"Column {column!r} holds {label!r}, and CatBoost takes only strings and whole numbers as categories. "
        "Write its labels as in training."
    )
