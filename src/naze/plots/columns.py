"""One feature's values, ready to be placed on an axis or shown as colour."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D

from naze.data import column
from naze.data.dates import PART_VALUES, Part, part_name, part_text
from naze.plots import style
from naze.plots.lettering import names
from naze.plots.style import GREY, LEVELS, LOW_TO_HIGH, name, text
from naze.runtime.arrays import Array
from naze.runtime.language import current, tr

_JAPANESE_DATES: dict[str, Any] = {
    "formats": ["%Y年", "%m月", "%d日", "%H:%M", "%H:%M", "%S.%f"],
    "zero_formats": ["", "%Y年", "%m月", "%m/%d", "%H:%M", "%H:%M"],
    "offset_formats": ["", "%Y年", "%Y年%m月", "%Y-%m-%d", "%Y-%m-%d", "%Y-%m-%d %H:%M"],
}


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
        labels = [name(values[k]) for k in kept]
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
        ends = list(dict.fromkeys((low, high)))
        key: list[tuple[Any, str]] = list(
            zip(map(LOW_TO_HIGH, shade[ends]), names(self.at(np.array(ends))), strict=True)
        )
        missing = np.isnan(rank)
        colours = np.where(missing[:, None], to_rgba_array(GREY), LOW_TO_HIGH(np.nan_to_num(shade)))
        if missing.any():
            key.append((GREY, tr("missing")))
        return colours, key

    @property
    def is_continuous(self) -> bool:
        """Whether its colours run through shades that the key's two ends do not show."""
        return self.is_ordered and len(self.distinct_numbers) > 2

    def colour_bar(self, ax: Axes, label: str) -> None:
        """For `colours`, which go by rank. So do the ticks: they are the quartiles."""
        rank = pd.Series(self.numbers).rank().to_numpy()
        bar = style.colour_bar(ax, ScalarMappable(Normalize(np.nanmin(rank), np.nanmax(rank)), LOW_TO_HIGH), label)
        quartiles = self.quantile_rows(np.linspace(0, 1, 5))
        rows = quartiles[np.diff(rank[quartiles], prepend=-np.inf) > 0.07 * self.n_known]
        bar.set_ticks(rank[rows].tolist(), labels=names(self.at(rows)), **text())
        if np.isnan(rank).any():
            grey = Line2D([], [], color=GREY, marker="o", linestyle="")
            place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 0), "handlelength": 0.5}
            style.legend(ax, handles=[grey], labels=[tr("missing")], **place)

    def place(self, ax: Axes, label: str, by: Array | None = None) -> Array:
        """Label the x axis with this feature, and return each row's position. Missing values stand apart."""
        if not self.is_ordered:
            codes, labels = self.levels(16, by)
            style.category_ticks(ax, range(len(labels)), labels)
            style.name_axis(ax.xaxis, label)
            return codes.astype(float)
        style.label_axis(ax.xaxis, label)
        if self.is_date:
            _date_ticks(ax, getattr(self.cells.dropna().iloc[0], "tzinfo", None))
        elif np.nanmax(np.abs(self.numbers)) < 1e4:  # perhaps years, which take no comma
            with_commas = ax.xaxis.get_major_formatter()
            ax.xaxis.set_major_formatter(lambda value, _: with_commas(value).replace(",", ""))
        elif style.length_of(ax.xaxis) < 3.5:
            ax.locator_params(axis="x", nbins=3)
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
        last_tick = min(right, missing_x - 0.75 * span / style.length_of(ax.xaxis))  # clear of the word
        locator = ax.xaxis.get_major_locator()
        ax.set_xlim(left, right)
        ax.set_xticks([tick for tick in locator() if left <= tick <= last_tick])
        ax.set_xticks([missing_x], [tr("missing")], minor=True, **text())
        ax.axvline(high + 0.08 * span, color=GREY, linewidth=0.6, linestyle=":")
        ax.set_xlim(right=high + 0.24 * span)
        return np.asarray(np.nan_to_num(self.numbers, nan=missing_x))


def _date_ticks(ax: Axes, zone: Any) -> None:
    """In the dates' own time zone, and in the language in force."""
    from matplotlib import dates

    is_narrow = style.length_of(ax.xaxis) < 3.5
    locator = dates.AutoDateLocator(zone, 2 if is_narrow else 3, 5 if is_narrow else 8)  # type: ignore[no-untyped-call]
    locator.maxticks[dates.DAILY] += is_narrow  # two months must fit at its widest step, of 14 days
    forms = _JAPANESE_DATES if current.get() == "ja" else {}
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, zone, **forms))  # type: ignore[no-untyped-call]
    ax.tick_params(axis="x", labelfontfamily=text()["fontfamily"])
    ax.xaxis.get_offset_text().set(**text())


def place_part(ax: Axes, label: str, part: Part, codes: Array) -> Array:
    """Label the x axis with a date's hours, weekdays or months, and return the position of each code; -1 is missing."""
    values = PART_VALUES[part]
    ticks = list(range(0, len(values), 3 if part == "hour" else 1))
    labels = [part_text(values[tick]) for tick in ticks]
    missing_x = len(values) + ticks[1] - 0.5
    if (codes < 0).any():
        style.category_ticks(ax, [*ticks, missing_x], [*labels, tr("missing")])
    else:
        style.category_ticks(ax, ticks, labels)
    style.name_axis(ax.xaxis, part_name(label, part))
    return np.where(codes < 0, missing_x, codes)
