"""One feature's values, ready to be placed on an axis or shown as colour."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from naze.data import column
from naze.data.dates import PART_VALUES, Part, part_name, part_text
from naze.plots import style
from naze.plots.style import GREY, LEVELS, LOW_TO_HIGH, name, text
from naze.runtime.arrays import Array
from naze.runtime.language import tr


class Column(column.Column):
    def __init__(self, cells: Array) -> None:
        super().__init__(cells)
        self.numbers = np.where(np.isinf(self.numbers), np.nan, self.numbers)
        self.is_ordered = self.is_ordered and not np.isnan(self.numbers).all()

    def levels(self, most: int, by: Array | None = None) -> tuple[Array, list[str]]:
        """Each row's code and each code's label: the commonest values in order of mean ``by``, then all others."""
        codes, values = self.factors
        counts = np.bincount(codes)
        n_kept = most if len(counts) <= most else most - 1
        kept = np.argsort(-counts, kind="stable")[:n_kept]
        if by is not None:
            kept = kept[np.argsort(np.bincount(codes, by)[kept] / counts[kept], kind="stable")]
        place = np.full(len(counts), len(kept))
        place[kept] = np.arange(len(kept))
        labels = [name(values[k], 22) for k in kept]
        if len(kept) < len(counts):
            labels.append(tr("{n:,} more", n=len(counts) - len(kept)))
        return place[codes], labels

    def colours(self, most: int, by: Array | None = None) -> tuple[Array, list[tuple[Any, str]]]:
        """A colour for each row, and the key: pairs of a colour and what it stands for."""
        if not self.is_ordered:
            if isinstance(self.cells.iloc[0], tuple) and self.cells.nunique() > min(most, len(self.cells) / 2):
                return to_rgba_array([LEVELS[0]] * len(self.cells)), []  # a group's values hardly repeat
            codes, labels = self.levels(most, by)
            palette = list(LEVELS[: len(labels)])
            if self.cells.nunique(dropna=False) > most:
                palette[-1] = GREY
            return to_rgba_array(palette)[codes], list(zip(palette, labels, strict=True))
        rank = pd.Series(self.numbers).rank().to_numpy()  # by rank, so that one outlier does not take all the range
        low, high = np.nanargmin(rank), np.nanargmax(rank)
        shade = (rank - rank[low]) / (rank[high] - rank[low] or 1)
        key: list[tuple[Any, str]] = [
            (LOW_TO_HIGH(shade[i]), name(self.cells[i], 22)) for i in dict.fromkeys((low, high))
        ]
        missing = np.isnan(rank)
        colours = np.where(missing[:, None], to_rgba_array(GREY), LOW_TO_HIGH(np.nan_to_num(shade)))
        if missing.any():
            key.append((GREY, tr("missing")))
        return colours, key

    def place(self, ax: Axes, label: str, by: Array | None = None) -> Array:
        """Label the x axis with this feature, and return each row's position. Missing values stand apart."""
        if not self.is_ordered:
            codes, labels = self.levels(16, by)
            slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if sum(map(len, labels)) > 50 else {}
            ax.set_xticks(range(len(labels)), labels, **text(**slant))
            ax.set_xlabel(label, **text())
            return codes.astype(float)
        style.label_axis(ax.xaxis, label)
        if self.is_date:
            from matplotlib import dates

            locator = dates.AutoDateLocator(maxticks=7)  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_locator(locator)
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        if not np.isnan(self.numbers).any():
            return np.asarray(self.numbers)
        return self._place_with_missing(ax)

    def _place_with_missing(self, ax: Axes) -> Array:
        """Missing values get a tick of their own, beyond a dotted line to the right of the numbers."""
        low, high = np.nanmin(self.numbers), np.nanmax(self.numbers)
        span = high - low or abs(high) or 1
        left = low - 0.04 * span
        right = high + 0.04 * span
        missing_x = high + 0.16 * span
        locator = ax.xaxis.get_major_locator()
        ax.set_xlim(left, right)
        ax.set_xticks([tick for tick in locator() if left <= tick <= right])
        ax.set_xticks([missing_x], [tr("missing")], minor=True, **text())
        ax.axvline(high + 0.08 * span, color=GREY, linewidth=0.6, linestyle=":")
        ax.set_xlim(right=high + 0.24 * span)
        return np.asarray(np.nan_to_num(self.numbers, nan=missing_x))


def place_part(ax: Axes, label: str, part: Part, codes: Array) -> Array:
    """Label the x axis with a date's hours, weekdays or months, and return the position of each code; -1 is missing."""
    values = PART_VALUES[part]
    ticks = list(range(0, len(values), 3 if part == "hour" else 1))
    labels = [part_text(values[tick]) for tick in ticks]
    missing_x = len(values) + ticks[1] - 0.5
    if (codes < 0).any():
        ticks_and_missing = [*ticks, missing_x]
        ax.set_xticks(ticks_and_missing, [*labels, tr("missing")], **text())
    else:
        ax.set_xticks(ticks, labels, **text())
    ax.set_xlabel(part_name(label, part), **text())
    return np.where(codes < 0, missing_x, codes)
