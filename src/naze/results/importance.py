"""One number per feature, for a model as a whole."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from naze.results.base import Result, SelectionError, number, positions, text_table
from naze.runtime.arrays import Array
from naze.runtime.language import tr

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Importance(Result):
    """How much a model relies on each feature.

    Attributes:
        values: (p,), or (p, k) for several outputs.
        std_error: Of each value, over the rows or repeats behind it. The printed result says which.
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

    def __getitem__(self, key: Any) -> Self:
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

    def _indexed(self, key: Any, **names: Any) -> Self:
        details = {name: each[key] for name, each in self.details.items()}
        return replace(self, values=self.values[key], std_error=self.std_error[key], details=details, **names)

    def comparable(self) -> "Importance":
        """Give the figures by which features can be ranked against each other.

        Returns:
            An `Importance` of the same shape: this one; for coefficients, those per standard deviation if all are
            known.
        """
        return self

    def ranking(self) -> Array:
        """Order the features by magnitude, summed over any outputs.

        Returns:
            Positions in ``feature_names``, of shape (p,), the largest first.
        """
        return np.argsort(-np.abs(self.comparable().values).reshape(len(self), -1).sum(1), kind="stable")

    def to_frame(self) -> pd.DataFrame:
        """Lay the importances out as a table, the largest first.

        Returns:
            A pandas frame of p rows, indexed by feature; or of p * k, by feature and output. Its columns are
            ``importance`` and ``std_error``, or for coefficients ``coefficient``, and then any ``details``.
        """
        ranked = self[self.ranking()]
        index = pd.Index(ranked.feature_names, name="feature")
        if self.values.ndim == 2:
            index = pd.MultiIndex.from_product([index, self.output_names], names=["feature", "output"])
        columns = ranked._columns() | ranked.details
        return pd.DataFrame({name: column.ravel() for name, column in columns.items()}, index)

    def _columns(self) -> dict[str, Array]:
        return {"importance": self.values, "std_error": self.std_error}

    def plot(self, *, max_features: int = 15, ax: "Axes | None" = None) -> "Axes":
        """Draw the features as bars, the largest first, as `naze.plots.bar` does.

        Args:
            max_features: The most features to show.
            ax: The axes to draw on. By default a new figure is made.

        Returns:
            The axes drawn on.
        """
        from naze import plots

        return plots.bar(self, max_features=max_features, ax=ax)

    def __repr__(self) -> str:
        title = f"{tr(type(self).__name__)}: {tr(self.method)}"
        if self.scale:
            title += f" ({tr(self.scale)})"
        if "note" in self.diagnostics:
            title += f"; {self.diagnostics['note']}"
        return "\n".join([title, *self._precision(), self.top_lines()])

    def _precision(self) -> list[str]:
        """A line on the largest standard error and what it accounts for, if there is one."""
        errors = self.std_error[self.std_error > 0]
        if not errors.size:
            return []
        covers = self.diagnostics.get("error_covers")
        covered = f"of {covers}" if covers else tr("of the choice of rows")
        return ["  " + tr("standard error up to {error} ({covered})", error=number(errors.max()), covered=covered)]

    def top_lines(self, most: int = 10) -> str:
        """List the leading features as aligned text.

        Args:
            most: The most features to list.

        Returns:
            One line for each feature, with up to six outputs, and a count of the features left out.
        """
        shown = self.values.reshape(len(self), -1)[:, :6]
        rows = [[self.feature_names[j], *map(number, shown[j])] for j in self.ranking()[:most]]
        header = [["", *self.output_names[:6]]] if self.values.ndim == 2 else []
        return text_table(header + rows) + (
            "\n  " + tr("and {n:,} more", n=len(self) - most) if len(self) > most else ""
        )


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(Importance):
    """``values`` are per unit of each original column, or for having a level. ``details`` holds ``"per_sd"``, the
    same per standard deviation (NaN where that is unknown), and for a logistic model the ``"odds_ratio"`` per unit;
    for a survival model, the ``"hazard_ratio"`` or the ``"time_ratio"``.
    """

    def _columns(self) -> dict[str, Array]:
        return {"coefficient": self.values}

    def comparable(self) -> Importance:
        per_sd = self.details["per_sd"]
        known = not np.isnan(per_sd).any()
        return Importance(
            values=per_sd if known else self.values,
            std_error=self.std_error,
            feature_names=self.feature_names,
            output_names=self.output_names,
            method="coefficient per standard deviation" if known else "coefficient",
            scale=self.scale,
        )
