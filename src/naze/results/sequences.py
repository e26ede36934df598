"""Attributions with a value for each feature at each step of a sequence."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd

from naze.results.attribution import Attribution
from naze.results.base import SelectionError
from naze.results.importance import Importance


def feature_names(n_features: int) -> list[str]:
    return [f"x{j}" for j in range(n_features)]


def cell_names(n_steps: int, n_features: int) -> list[str]:
    return [f"{name}[{step}]" for step in range(n_steps) for name in feature_names(n_features)]


@dataclass(frozen=True, eq=False, repr=False)
class SequenceAttribution(Attribution):
    """``values`` are (n, steps, features), or (n, steps, features, k) for several outputs.

    Index it by row and by output. Its `plot` is a map of features by steps.
    """

    @property
    def grid(self) -> tuple[int, int]:
        """The numbers of steps and of features."""
        n_steps, n_features = self.data.shape[-2:]
        return n_steps, n_features

    def main_values(self) -> Any:
        """Lay the cells out as the columns of a table. Feature 0 at step 3 is called ``x0[3]``.

        Returns:
            An `Attribution` of shape (n, steps * features[, k]), which every figure of a table takes.
        """
        found = {each.name: getattr(self, each.name) for each in fields(self)}
        step = self.axes.index("step")
        for name in ("values", "std_error", "data"):
            shape = found[name].shape
            found[name] = found[name].reshape(*shape[:step], shape[step] * shape[step + 1], *shape[step + 2 :])
        found["axes"] = tuple(axis for axis in self.axes if axis != "step")
        found["feature_names"] = tuple(cell_names(*self.grid))
        return Attribution(**found)

    def __sub__(self, other: Any) -> Any:
        return self.main_values() - (other.main_values() if isinstance(other, SequenceAttribution) else other)

    def _take_features(self, keys: list[Any]) -> Self:
        raise SelectionError("This attribution is indexed by row and output. Index its values for steps and features.")

    def importance(self) -> Importance:
        """Measure each feature at each step by its mean absolute value over the rows.

        Returns:
            An `Importance` of shape (steps * features,), or (steps * features, k) for several outputs.
        """
        cells: Attribution = self.main_values()
        return cells.importance()

    def to_frame(self) -> pd.DataFrame:
        """Lay the values out as a table with a column for each feature.

        Returns:
            A pandas frame of shape (n * steps, features), indexed by row and step. Several outputs are a third level.
        """
        full, (n_steps, n_features) = self.as_rows(), self.grid
        levels = {"row": range(len(full)), "step": range(n_steps), "output": self.output_names}
        names = [axis for axis in full.axes if axis != "feature"]
        index = pd.MultiIndex.from_product([levels[name] for name in names], names=names)
        values = np.moveaxis(full.values, 2, -1).reshape(-1, n_features)
        return pd.DataFrame(values, index, feature_names(n_features), copy=True)
