"""Importance and cohort means that add up as batches pass, in memory that does not grow with the rows."""

from dataclasses import dataclass, field
from typing import Any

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
    def of(cls, a: Attribution, cohorts: Any = None) -> "Summary":
        one = a[:1].importance()
        about = {
            "feature_names": list(a.feature_names),
            "output_names": list(a.output_names),
            "method": one.method,
            "scale": a.scale,
        }
        groups = (
            {"": slice(None)}
            if cohorts is None
            else pd.Series(cohorts).groupby(pd.Series(cohorts).astype("string").fillna("").str.strip()).indices
        )
        sums = {}
        for name, rows in groups.items():
            values = a.values[rows].reshape(-1, len(a.feature_names), len(a.output_names))
            sums[name] = np.array(
                [
                    np.full(values.shape[1:], len(values)),
                    values.sum(0),
                    np.abs(values).sum(0),
                    np.einsum("npk,npk->pk", values, values),
                ]
            )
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

    def cohorts(self) -> Any:
        """Each feature's mean value in each cohort, and per output where there are several."""
        outputs, names = self.about["output_names"], sorted(self.sums)
        index = pd.MultiIndex.from_product(
            [
                names,
                outputs,
            ],
            names=["cohort", "output"],
        )
        frame = pd.DataFrame(
            np.vstack([(self.sums[name][1] / self.sums[name][0]).T for name in names]),
            index,
            self.about["feature_names"],
        )
        frame = frame.set_index(
            pd.Index(np.repeat([int(self.sums[name][0, 0, 0]) for name in names], len(outputs)), name="rows"),
            append=True,
        )
        return frame if outputs[1:] else frame.droplevel("output")


def importance_from_sums(
    n: int, size: Array, square: Array, feature_names: Any, output_names: Any, method: str, scale: str
) -> Importance:
    """From the means of the values' sizes and of their squares, (features, outputs)."""
    error = np.sqrt((square - size**2).clip(min=0) / (n - 1 or np.nan))
    size, error = (each if each.shape[1] > 1 else each[:, 0] for each in (size, error))
    return Importance(size, error, tuple(feature_names), tuple(output_names), method, scale)
