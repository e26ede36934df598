"""How a model's output moves with one or two features."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from naze.data.column import cell_text
from naze.results.base import Result, SelectionError, number, text_table
from naze.runtime.arrays import Array
from naze.runtime.validation import listing, suggestion


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Result):
    """A curve over one feature, or a surface over two.

    Attributes:
        grid: The feature's values, with NaN last where it has missing ones; for two features, a pair of such arrays.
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
        """The curve's standard deviation over the data, which measures how much the feature matters."""
        values, weights = self.average.reshape(self.density.size, -1), self.density.ravel() + 1e-12
        return float(np.sqrt(np.average((values - np.average(values, 0, weights)) ** 2, 0, weights).sum()))

    def to_frame(self) -> Any:
        """One row per grid point; and per output, where there are several."""
        import pandas as pd

        levels, names = list(self.grid) if isinstance(self.grid, tuple) else [self.grid], list(self.feature_names)
        if (k := len(self.output_names)) > 1:
            levels, names = [*levels, self.output_names], [*names, "output"]
        index = pd.MultiIndex.from_product(levels, names=names) if levels[1:] else pd.Index(levels[0], name=names[0])
        return pd.DataFrame(
            {"average": self.average.ravel(), "std_error": self.std_error.ravel(), "rows": self.density.repeat(k)},
            index,
        )

    def plot(self, *, ax: Any = None, **options: Any) -> Any:
        """Draw `naze.plots.effect`, and return its axes."""
        from naze import plots

        return plots.effect(self, ax=ax, **options)

    def __repr__(self) -> str:
        of = "" if self.output_names == ("output",) else f" of {listing(self.output_names, 4)}"
        title = f"Effect: {self.method} on {' and '.join(map(repr, self.feature_names))}; {self.scale}{of}"
        notes = [f"  {self.diagnostics['note']}"] if "note" in self.diagnostics else []
        if isinstance(self.grid, tuple):
            return "\n".join([title, f"  from {number(self.average.min())} to {number(self.average.max())}", *notes])
        shown = np.unique(np.linspace(0, len(self.grid) - 1, 10).round().astype(int))
        rows = [[cell_text(self.grid[g]), *map(number, np.atleast_1d(self.average[g])[:6])] for g in shown]
        return "\n".join([title, text_table(rows), *notes])


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Result, Mapping[str, Effect]):
    """One `Effect` for each of several features, by name."""

    effects: tuple[Effect, ...]

    def __getitem__(self, name: str) -> Effect:
        if name not in (names := list(self)):
            raise SelectionError(f"There is no feature {name!r}. {suggestion(name, names)}")
        return self.effects[names.index(name)]

    def __iter__(self) -> Iterator[str]:
        return (effect.feature_names[0] for effect in self.effects)

    def __len__(self) -> int:
        return len(self.effects)

    def ranked(self) -> list[Effect]:
        return sorted(self.effects, key=lambda effect: -effect.spread())

    def to_frame(self) -> Any:
        import pandas as pd

        frames = [effect.to_frame().rename_axis(index={name: "value"}).reset_index() for name, effect in self.items()]
        return pd.concat(
            [frame.astype({"value": object}) for frame in frames], keys=list(self), names=["feature"]
        ).droplevel(1)

    def plot(self, *, ax: Any = None, **options: Any) -> Any:
        """Draw `naze.plots.effects`, and return the array of axes."""
        from naze import plots

        return plots.effects(self, ax=ax, **options)

    def __repr__(self) -> str:
        rows = [[effect.feature_names[0], number(effect.spread())] for effect in self.ranked()[:10]]
        first = self.effects[0]
        title = f"Effects: {first.method} on {len(self):,} features; standard deviation in {first.scale}"
        return f"{title}\n{text_table(rows)}"
