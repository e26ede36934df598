"""Why a model's mean output moved between two sets of rows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from naze.data.column import cell_text
from naze.results.base import Result, number
from naze.results.tabular import Tabular, View, and_more, quantity, with_margin
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr
from naze.runtime.validation import listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_FEATURES = 10


@dataclass(frozen=True, eq=False, repr=False)
class Movement(Result):
    """How one column's distribution moved.

    Attributes:
        shares: Of the rows in each bin, (2, bins): before, then after.
        before: The mean; or, if there is a ``level``, the share of the rows that have it. ``after`` is likewise.
        level: The value whose share changed most, for categories, or NaN where gaps changed most; otherwise None.
    """

    column: str
    shares: Array
    before: Any
    after: Any
    level: Any = None

    @property
    def distance(self) -> float:
        """The share of the rows that would have to change bins to turn one distribution into the other."""
        return float(np.abs(self.shares[1] - self.shares[0]).sum() / 2)

    @property
    def statistic(self) -> str:
        if self.level is None:
            return tr("mean")
        return tr("missing") if self.level != self.level else cell_text(self.level, 24)

    def __repr__(self) -> str:
        ends = [self.before, self.after]
        if self.level is not None:
            texts = [f"{share:.1%}" for share in ends]
        else:
            texts = [_mean_text(mean) if isinstance(mean, float) else str(mean) for mean in ends]
        return f"{self.statistic}: {texts[0]} → {texts[1]}"


def _mean_text(mean: float) -> str:
    return number(mean) if abs(mean) >= 1000 else f"{mean:.4g}"


@dataclass(frozen=True, eq=False, repr=False)
class Drift(Tabular):
    """Each feature's share in the change of a model's mean output, beside how that feature's distribution moved.

    Attributes:
        values: (p,), or (p, k) for several outputs. They add up to ``change``.
        std_error: Of each value, with both sets of rows taken as samples. It includes any sampling of naze's own.
        before: The mean output on the earlier rows, and ``after`` on the later: a number, or (k,).
        movements: How each feature moved: its ``statistic`` with the values ``before`` and ``after``, its ``shares``
            of the rows by bin, and their ``distance``. For a group, its column that moved most.
        counts: The rows before and after.
        method: ``"tree"``, ``"linear"`` or ``"exact"``, which sample nothing, or ``"permutation"``.
    """

    values: Array
    std_error: Array
    before: Any
    after: Any
    movements: tuple[Movement, ...]
    counts: tuple[int, int]
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...]
    scale: str
    method: str
    diagnostics: dict[str, Any] = field(default_factory=dict)

    @property
    def change(self) -> Any:
        """The mean output after, less the mean output before."""
        return self.after - self.before

    def one_output(self, target: Any = None) -> Self:
        """Keep one of several outputs.

        Args:
            target: The name of the output. By default the one with the largest values.

        Returns:
            A drift whose ``values`` are of shape (p,).
        """
        if target is not None and str(target) not in self.output_names:
            raise ArgumentError(f"target must be one of {listing(self.output_names)}; got {target!r}.")
        if self.values.ndim == 1:
            return self
        k = np.abs(self.values).sum(0).argmax() if target is None else self.output_names.index(str(target))
        fields = {name: getattr(self, name).take(k, -1) for name in ("values", "std_error", "before", "after")}
        return replace(self, **fields, output_names=(self.output_names[k],))

    def ranking(self) -> Array:
        """Order the features by the size of their values, summed over any outputs.

        Returns:
            Positions in ``feature_names``, of shape (p,), the largest first.
        """
        return np.argsort(-np.abs(self.values).reshape(len(self.values), -1).sum(1), kind="stable")

    def to_frame(self) -> pd.DataFrame:
        """Lay the values out as a table, the largest first.

        Returns:
            A pandas frame of p rows, indexed by feature; or of p * k, by feature and output. Its columns are the
            ``contribution`` and its ``std_error``; then ``moved``, the share of the rows that would have to change
            bins to undo the feature's drift, and that ``movement`` in words.
        """
        order = self.ranking()
        index = pd.Index([self.feature_names[j] for j in order], name="feature")
        if self.values.ndim == 2:
            index = pd.MultiIndex.from_product([index, self.output_names], names=["feature", "output"])
        lines = order.repeat(len(self.output_names))
        columns = {
            "contribution": self.values[order].ravel(),
            "std_error": self.std_error[order].ravel(),
            "moved": [self.movements[j].distance for j in lines],
            "movement": [self._movement_text(j) for j in lines],
        }
        return pd.DataFrame(columns, index)

    def plot(self, *, ax: Axes | None = None, **options: Any) -> Axes:
        """Draw the values beside each feature's two distributions, as `naze.plots.drift` does.

        Args:
            ax: The axes to draw on. By default a new figure is made.
            **options: ``max_features``, the most to show; and ``target``, the name of the output to draw.

        Returns:
            The axes drawn on.
        """
        from naze import plots

        return plots.drift(self, ax=ax, **options)

    def _movement_text(self, j: int) -> str:
        movement = self.movements[j]
        return repr(movement) if movement.column == self.feature_names[j] else f"{movement.column}, {movement!r}"

    def _headline(self) -> str:
        ends = {"before": _mean_text(self.before), "after": _mean_text(self.after)}
        explained = quantity(self.scale, self.output_names)
        change = number(self.change, signed=True)
        return tr(
            "Drift of the mean {quantity}: {before} → {after} ({change})", quantity=explained, change=change, **ends
        )

    def _view(self) -> View:
        one = self.one_output()
        shown = one.ranking()[:SHOWN_FEATURES]
        table = [["", tr("contribution"), tr("rows moved"), ""]]
        for j in shown:
            contribution = with_margin(one.values[j], 1.96 * one.std_error[j])
            moved = f"{one.movements[j].distance:.0%}"
            table.append([cell_text(one.feature_names[j]), contribution, moved, one._movement_text(j)])
        sizes = {"n": self.counts[0], "m": self.counts[1], "method": self.method}
        note = tr("{n:,} rows before and {m:,} after; method “{method}”; 95% margins", **sizes)
        return View(one._headline(), [note], table, and_more(len(one.feature_names), len(shown)))
