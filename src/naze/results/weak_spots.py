"""Groups of rows on which a model does badly."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from naze.data.column import Column, cell_text
from naze.data.dates import Part, part_name, part_text
from naze.results.base import Result, number, positions
from naze.results.tabular import Tabular, View
from naze.runtime.arrays import Array
from naze.runtime.language import tr

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Condition(Result):
    """A feature, or a ``part`` of a date, equals ``value`` or does not; or it lies ``above`` one edge and ``up_to``
    another, either of which may be None. A missing value lies in no range, and a date is compared by its day.
    """

    feature: str
    relation: Literal["=", "≠", "within"]
    value: Any = None
    above: Any = None
    up_to: Any = None
    part: Part | None = None

    def __repr__(self) -> str:
        name = part_name(self.feature, self.part) if self.part else self.feature
        if self.relation != "within":
            value = part_text(self.value) if self.part == "weekday" else self.value
            if value != value:
                return Column.equality(name, value, self.relation == "=")
            return f"{name} {self.relation} {_in_full(value)}"
        if self.up_to is None:
            return f"{name} > {_in_full(self.above)}"
        upper = f"{name} <= {_in_full(self.up_to)}"
        return upper if self.above is None else f"{_in_full(self.above)} < {upper}"


def _in_full(value: Any) -> str:
    """An edge with fewer digits would take in other rows."""
    return repr(value).removesuffix(".0") if type(value) is float else cell_text(value, most=200)


@dataclass(frozen=True, eq=False, repr=False)
class Spot(Result):
    """The rows that meet all ``conditions``. `WeakSpots` describes the fields."""

    conditions: tuple[Condition, ...]
    members: Array
    error: float
    low: float
    high: float
    elsewhere: float

    @property
    def rule(self) -> str:
        return tr(" and ").join(map(repr, self.conditions))

    def __repr__(self) -> str:
        figures = {"n": self.members.sum(), "error": number(self.error), "elsewhere": number(self.elsewhere)}
        return tr("{rule}: {n:,} rows, error {error} against {elsewhere}", rule=self.rule, **figures)


@dataclass(frozen=True, eq=False, repr=False)
class WeakSpots(Tabular):
    """Rules for groups of rows on which a model does badly, the worst first. Spots may overlap.

    ``spots[0]`` has the ``rule``, its ``conditions``, and its ``members``: a mask of the data's rows, as in
    ``X[spots[0].members]``. Its ``error``, with the 95% interval from ``low`` to ``high``, and the error ``elsewhere``
    are mean losses of the confirming rows alone, since the search flatters the others.

    Attributes:
        losses: Of each row, (n,).
        confirming: Marks the half of the rows that the search did not see.
        scale: What the loss is, such as ``"error rate"``.
        index: The row labels of a pandas frame.
        index_names: The name of that index, or of each of its levels.
    """

    spots: tuple[Spot, ...]
    losses: Array
    confirming: Array
    scale: str
    index: Array | None = None
    index_names: tuple[Any, ...] = ()

    def __len__(self) -> int:
        return len(self.spots)

    def __iter__(self) -> Iterator[Spot]:
        return iter(self.spots)

    def __getitem__(self, position: int) -> Spot:
        return self.spots[int(positions(position, len(self), "spot"))]

    @property
    def rules(self) -> list[str]:
        """Each spot's rule in words, such as ``"tenure <= 3 and plan = basic"``."""
        return [spot.rule for spot in self.spots]

    def to_frame(self) -> pd.DataFrame:
        """Lay the spots out as a table, the worst first.

        Returns:
            A pandas frame of shape (spots, 8): the ``rule``, all of its ``rows`` and their ``share_of_loss``; then,
            on its ``confirming_rows``, the ``error`` with the ends ``low`` and ``high`` of its 95% interval, and the
            error ``elsewhere``.
        """
        columns = {
            "rule": pd.array(self.rules, "string"),
            "rows": np.array([spot.members.sum() for spot in self], int),
            **{
                name: np.array([getattr(spot, name) for spot in self]) for name in ("error", "low", "high", "elsewhere")
            },
            "confirming_rows": np.array([spot.members[self.confirming].sum() for spot in self], int),
            "share_of_loss": np.array([self.losses[spot.members].sum() / self.losses.sum() for spot in self]),
        }
        return pd.DataFrame(columns)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each spot's error beside that of all rows, as `naze.plots.weak_spots` does.

        Args:
            ax: The axes to draw on. By default a new figure is made.

        Returns:
            The axes drawn on.
        """
        from naze import plots

        return plots.weak_spots(self, ax=ax)

    def _text(self, loss: float) -> str:
        return f"{loss:.1%}" if self.scale == "error rate" else number(loss)

    def _view(self) -> View:
        overall = {"n": len(self.losses), "unit": tr(self.scale), "error": self._text(self.losses.mean())}
        title = tr("Weak spots among {n:,} rows, whose {unit} is {error}", **overall)
        if not self.spots:
            return View(title, [tr("No rule was confirmed. A small or mild spot may need more rows to show.")], [])
        table = [["", tr("rows"), tr(self.scale), tr("95% interval"), tr("elsewhere")]]
        for spot in self:
            ends = f"{self._text(spot.low)} – {self._text(spot.high)}"
            table.append(
                [spot.rule, f"{spot.members.sum():,}", self._text(spot.error), ends, self._text(spot.elsewhere)]
            )
        return View(title, [tr("Found on one half of the rows; confirmed and measured on the other")], table)
