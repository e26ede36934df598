"""Importance and cohort means that add up as batches pass, in memory that does not grow with the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from naze.results.attribution import Attribution
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError

MAX_COHORTS = 1000


@dataclass
class Summary:
    """``sums`` holds, by cohort, the count, then the sums of the values, of their sizes and of their squares."""

    about: dict[str, Any] = field(default_factory=dict)
    sums: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, a: Attribution, cohorts: Any = None) -> Self:
        one = a[:1].importance()
        about = {
            "feature_names": list(a.feature_names),
            "output_names": list(a.output_names),
            "method": one.method,
            "scale": a.scale,
        }
        sums = {}
        for name, rows in _rows_by_cohort(cohorts).items():
            values = a.values[rows].reshape(-1, len(a.feature_names), len(a.output_names))
            count = np.full(values.shape[1:], len(values))
            squares = np.einsum("npk,npk->pk", values, values)
            sums[name] = np.array([count, values.sum(0), np.abs(values).sum(0), squares])
        return cls(about, sums)

    def add(self, other: "Summary") -> None:
        self.about = self.about or other.about
        for name, sums in other.sums.items():
            self.sums[name] = self.sums.get(name, 0) + np.asarray(sums)
        if len(self.sums) > MAX_COHORTS:
            raise DataError(
                f"The cohort column has over {MAX_COHORTS:,} values. Choose one with a few, such as a region."
            )

    def __len__(self) -> int:
        return int(sum(each[0, 0, 0] for each in self.sums.values()))

    def importance(self) -> Importance:
        n, _, sizes, squares = np.sum(list(self.sums.values()), 0)
        return importance_from_sums(len(self), sizes / n, squares / n, **self.about)

    def cohorts(self) -> pd.DataFrame:
        """Each feature's mean value in each cohort, and per output where there are several."""
        outputs = self.about["output_names"]
        names = sorted(self.sums)
        means = []
        counts = []
        for name in names:
            count, total, _, _ = self.sums[name]
            means.append((total / count).T)
            counts.append(int(count[0, 0]))
        index = pd.MultiIndex.from_product([names, outputs], names=["cohort", "output"])
        frame = pd.DataFrame(np.vstack(means), index=index, columns=self.about["feature_names"])
        frame = frame.set_index(pd.Index(np.repeat(counts, len(outputs)), name="rows"), append=True)
        return frame if len(outputs) > 1 else frame.droplevel("output")


def _rows_by_cohort(cohorts: Any) -> dict[str, Array | slice]:
    """Without cohorts, all rows form one that has no name."""
    if cohorts is None:
        return {"": slice(None)}
    cells = pd.Series(cohorts)
    names = cells.astype("string").fillna("").str.strip()
    return dict(cells.groupby(names).indices)


def importance_from_sums(
    n: int,
    size: Array,
    square: Array,
    feature_names: Sequence[str],
    output_names: Sequence[str],
    method: str,
    scale: str,
) -> Importance:
    """From the means of the values' sizes and of their squares, (features, outputs)."""
    error = np.sqrt((square - size**2).clip(min=0) / (n - 1 or np.nan))
    if size.shape[1] == 1:
        size = size[:, 0]
        error = error[:, 0]
    return Importance(size, error, tuple(feature_names), tuple(output_names), method, scale)
