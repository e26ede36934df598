"""How a model's output moves with one or two features."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from naze.data.column import cell_text
from naze.results.base import Result, SelectionError, number, text_table
from naze.runtime.arrays import Array
from naze.runtime.validation import listing, suggestion

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from naze.plots.style import AxesArray, GivenAxes


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Result):
    """A curve over one feature, or a surface over two.

    Attributes:
        grid: The feature's values, with NaN last where it has missing ones; for two features, a pair of such arrays.
            For a part of a date, hours from 0, weekdays by name, or months from 1.
        average: (grid[, grid]), with a last axis for several outputs.
        individual: Each row's own curve (ICE), (rows, grid[, outputs]), if it was asked for.
        std_error: Of ``average``, over the rows.
        density: How many rows lie at or nearest to each grid point.
        method: ``"partial dependence"`` or ``"ALE"``.
    """

    grid: Any
    average: Array
    individual: Array | None
    std_error: Array
    density: Array
    feature_names: tuple[str, ...]
    output_names: tuple[str, ...]
    scale: str
    method: str
    diagnostics: dict[str, Any] = field(default_factory=dict)

    def spread(self) -> float:
        """Measure how much the feature matters, by the curve's standard deviation over the data.

        Returns:
            One number, in the unit of ``scale``. The variances of several outputs are added.
        """
        values = self.average.reshape(self.density.size, -1)
        weights = self.density.ravel() + 1e-12
        mean = np.average(values, axis=0, weights=weights)
        variances = np.average((values - mean) ** 2, axis=0, weights=weights)
        return float(np.sqrt(variances.sum()))

    def to_frame(self) -> pd.DataFrame:
        """Lay the effect out as a table, indexed by the features' values and, if there are several, by the output.

        Returns:
            A pandas frame of shape (grid points * outputs, 3): the ``average``, its ``std_error``, and how many
            ``rows`` of the data lie there.
        """
        levels = list(self.grid) if isinstance(self.grid, tuple) else [self.grid]
        names = list(self.feature_names)
        n_outputs = len(self.output_names)
        if n_outputs > 1:
            levels.append(self.output_names)
            names.append("output")
        index = (
            pd.MultiIndex.from_product(levels, names=names) if len(levels) > 1 else pd.Index(levels[0], name=names[0])
        )
        columns = {
            "average": self.average.ravel(),
            "std_error": self.std_error.ravel(),
            "rows": self.density.repeat(n_outputs),
        }
        return pd.DataFrame(columns, index)

    def plot(self, *, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw the curve or the surface, as `naze.plots.effect` does.

        Args:
            ax: The axes to draw on. By default a new figure is made.
            **options: ``target``, the name of the output to draw where there are several.

        Returns:
            The axes drawn on.
        """
        from naze import plots

        return plots.effect(self, ax=ax, **options)

    def __repr__(self) -> str:
        of = "" if self.output_names == ("output",) else f" of {listing(self.output_names, 4)}"
        part = f"the {self.diagnostics['part']} of " if "part" in self.diagnostics else ""
        title = f"Effect: {self.method} on {part}{' and '.join(map(repr, self.feature_names))}; {self.scale}{of}"
        notes = [f"  {self.diagnostics['note']}"] if "note" in self.diagnostics else []
        if isinstance(self.grid, tuple):
            return "\n".join([title, f"  from {number(self.average.min())} to {number(self.average.max())}", *notes])
        shown = np.unique(np.linspace(0, len(self.grid) - 1, 24 if part else 10).round().astype(int))
        rows = [[cell_text(self.grid[g]), *map(number, np.atleast_1d(self.average[g])[:6])] for g in shown]
        return "\n".join([title, text_table(rows), *notes])


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Result, Mapping[str, Effect]):
    """One `Effect` for each of several features, by name."""

    effects: tuple[Effect, ...]

    def __getitem__(self, name: str) -> Effect:
        names = list(self)
        if name not in names:
            raise SelectionError(f"There is no feature {name!r}. {suggestion(name, names)}")
        return self.effects[names.index(name)]

    def __iter__(self) -> Iterator[str]:
        return (effect.feature_names[0] for effect in self.effects)

    def __len__(self) -> int:
        return len(self.effects)

    def ranked(self) -> list[Effect]:
        """Order the effects by how much each moves the output.

        Returns:
            One `Effect` for each feature, the largest `Effect.spread` first.
        """
        return sorted(self.effects, key=lambda effect: -effect.spread())

    def to_frame(self) -> pd.DataFrame:
        """Lay all the effects out as one table, indexed by feature.

        Returns:
            A pandas frame with one row for each grid point and output: the feature's ``value``, the ``output`` if
            there are several, the ``average``, its ``std_error``, and how many ``rows`` of the data lie there.
        """
        frames = []
        for name, effect in self.items():
            frame = effect.to_frame().rename_axis(index={name: "value"}).reset_index()
            frames.append(frame.astype({"value": object}))
        return pd.concat(frames, keys=list(self), names=["feature"]).droplevel(1)

    def plot(self, *, ax: "GivenAxes" = None, **options: Any) -> "AxesArray":
        """Draw the features that move the output most, on one scale, as `naze.plots.effects` does.

        Args:
            ax: An array of axes, one for each feature shown. By default a new figure is made.
            **options: ``max_features``, the most to show; and ``target``, the name of the output to draw.

        Returns:
            The axes drawn on, as an array of shape (features shown,).
        """
        from naze import plots

        return plots.effects(self, ax=ax, **options)

    def __repr__(self) -> str:
        rows = [[effect.feature_names[0], number(effect.spread())] for effect in self.ranked()[:10]]
        first = self.effects[0]
        title = f"Effects: {first.method} on {len(self):,} features; standard deviation in {first.scale}"
        return f"{title}\n{text_table(rows)}"
