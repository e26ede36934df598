"""Importance and cohort means that add up as batches pass, in memory that does not grow with the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from naze.results.attribution import Attribution
from naze.results.cohorts import Cohorts
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError

MAX_COHORTS = 1000


@dataclass
class Summary:
    """``sums`` holds, by cohort, the count, then the sums of the values, their sizes, their squares and the outputs."""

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
            outputs = np.broadcast_to(a.prediction[rows].sum(0), count.shape)
            sums[name] = np.array([count, values.sum(0), np.abs(values).sum(0), squares, outputs])
        return cls(about, sums)

    def add(self, other: "Summary") -> None:
        self.about = self.about or other.about
        for name, sums in other.sums.items():
            self.sums[name] = self.sums.get(name, 0) + np.asarray(sums)
        if len(self.sums) > MAX_COHORTS:
            raise DataError(
                f"The cohort column has over {MAX_COHORTS:,} values. Choose one with a few, such as a region, or for "
                "dates longer periods with --every."
            )

    def __len__(self) -> int:
        return int(sum(each[0, 0, 0] for each in self.sums.values()))

    def importance(self) -> Importance:
        n, _, sizes, squares, _ = np.sum(list(self.sums.values()), 0)
        return importance_from_sums(len(self), sizes / n, squares / n, **self.about)

    def cohorts(self, name: str) -> Cohorts:
        """In the order of their names; the one without a name comes last, as missing."""
        keys = sorted(self.sums, key=lambda key: (not key, key))
        sums = np.array([self.sums[key] for key in keys])
        sums = sums if sums.shape[-1] > 1 else sums[..., 0]
        counts = sums[:, 0]
        means, sizes, squares, predictions = (sums[:, i] / counts for i in range(1, 5))
        return Cohorts(
            values=means,
            std_error=np.sqrt((squares - means**2).clip(min=0) / np.where(counts > 1, counts - 1, np.nan)),
            magnitudes=sizes,
            prediction=predictions[:, 0],
            counts=counts.reshape(len(keys), -1)[:, 0].astype(int),
            labels=np.array([key or np.nan for key in keys], object),
            name=name,
            feature_names=tuple(self.about["feature_names"]),
            output_names=tuple(self.about["output_names"]),
            scale=self.about["scale"],
        )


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
