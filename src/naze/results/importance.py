"""One number per feature, for a model as a whole."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from naze.results.base import Result, SelectionError, number, positions, text_table
from naze.runtime.arrays import Array


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Result):
    """How much a model relies on each feature.

    Attributes:
        values: (p,), or (p, k) for several outputs.
        std_error: Of each value, over the rows or repeats behind it.
        method: What was measured, such as ``"mean |SHAP value|"``.
        scale: The unit of the values.
        details: Further figures by feature, shaped like ``values``; `to_frame` shows them too.
    """

    values: Array
    std_error: Array
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...]
    method: str
    scale: str
    details: dict[str, Array] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.feature_names)

    def __getitem__(self, key: Any) -> "Importance":
        """``[features]`` or ``[features, outputs]``, by name or position. The feature axis always stays."""
        features, *rest = key if isinstance(key, tuple) else (key,)
        if len(rest) >= self.values.ndim:
            raise SelectionError(f"This importance has {self.values.ndim} axes; got {len(rest) + 1} indices.")
        j = np.atleast_1d(positions(features, len(self), "feature", self.feature_names))
        names = tuple(self.feature_names[i] for i in j)
        part = self._indexed(j, feature_names=names)
        if not rest:
            return part
        k = positions(rest[0], len(self.output_names), "output", self.output_names)
        outputs = tuple(self.output_names[i] for i in np.atleast_1d(k))
        return part._indexed((slice(None), k), output_names=outputs)

    def _indexed(self, key: Any, **names: Any) -> "Importance":
        details = {name: each[key] for name, each in self.details.items()}
        return replace(self, values=self.values[key], std_error=self.std_error[key], details=details, **names)

    def comparable(self) -> "Importance":
        """The figures by which features can be ranked against each other."""
        return self

    def ranking(self) -> Array:
        """The features' positions, largest magnitude first."""
        return np.argsort(-np.abs(self.comparable().values).reshape(len(self), -1).sum(1), kind="stable")

    def to_frame(self) -> Any:
        """A pandas frame of ``importance`` and ``std_error``, largest first; by feature, then output."""
        import pandas as pd

        ranked = self[self.ranking()]
        index = pd.Index(ranked.feature_names, name="feature")
        if self.values.ndim == 2:
            index = pd.MultiIndex.from_product([index, self.output_names], names=["feature", "output"])
        return pd.DataFrame({name: each.ravel() for name, each in (ranked._columns() | ranked.details).items()}, index)

    def _columns(self) -> dict[str, Array]:
        return {"importance": self.values, "std_error": self.std_error}

    def plot(self, *, max_features: int = 15, ax: Any = None) -> Any:
        """Draw `naze.plots.bar`, and return its axes."""
        from naze import plots

        return plots.bar(self, max_features=max_features, ax=ax)

    def __repr__(self) -> str:
        title = f"{type(self).__name__}: {self.method}" + f" ({self.scale})" * bool(self.scale)
        note = f"; {self.diagnostics['note']}" if "note" in self.diagnostics else ""
        return f"{title}{note}\n{self.top_lines()}"

    def top_lines(self, most: int = 10) -> str:
        shown = self.values.reshape(len(self), -1)[:, :6]
        rows = [[self.feature_names[j], *map(number, shown[j])] for j in self.ranking()[:most]]
        header = [["", *self.output_names[:6]]] if self.values.ndim == 2 else []
        return text_table(header + rows) + (f"\n  and {len(self) - most:,} more" if len(self) > most else "")


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(Importance):
    """``values`` are per unit of each original column, or for having a level. ``details`` holds ``"per_sd"``, the
    same per standard deviation (NaN where that is unknown), and for a logistic model the ``"odds_ratio"`` per unit.
    """

    def _columns(self) -> dict[str, Array]:
        return {"coefficient": self.values}

    def comparable(self) -> Importance:
        per_sd, names = self.details["per_sd"], (self.feature_names, self.output_names)
        known = not np.isnan(per_sd).any()
        method = "coefficient per standard deviation" if known else "coefficient"
        return Importance(per_sd if known else self.values, self.std_error, *names, method, self.scale)
