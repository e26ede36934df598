"""Figures of cohorts: bars side by side, and contributions over time."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from naze.data.dates import PART_VALUES, period_numbers
from naze.plots import style
from naze.plots.columns import Column
from naze.plots.lettering import conditions
from naze.plots.style import GREY, INK, LEVELS, name
from naze.results.base import positions
from naze.results.cohorts import Cohorts
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr
from naze.runtime.validation import check_count

MOST_TICKS = 12
MOST_DOTS = 31
FEWEST_ROWS = 5
"""The interval of a smaller cohort would flatten the rest of a figure of lines."""


def cohorts(
    result: Cohorts,
    *,
    features: list[str] | None = None,
    max_features: int = 6,
    target: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean contributions of each cohort, with 95% intervals.

    Periods and other cohorts that follow each other give a line for each feature, which breaks at a period with no
    rows. The rest give bars side by side, for the seven largest cohorts.

    Args:
        result: The cohorts, from `Attribution.by`.
        features: The names of those to show. By default the ones that differ most between the cohorts.
        max_features: The most features to show, where none are named.
        target: The name of the output to draw, where there are several. By default the one with the largest values.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> why = naze.shap(model, X, background=X)
        >>> ax = naze.plots.cohorts(why.by("age", bins=4), features=["age", "income"])
        >>> ax.get_xlabel()
        'age'
    """
    if not isinstance(result, Cohorts):
        raise ArgumentError(f"This figure takes cohorts, such as why.by('region'); got a {type(result).__name__}.")
    check_count("max_features", max_features, required=True)
    one = result.one_output(target)
    shown = one.ranking()[:max_features]
    if features is not None:
        shown = np.atleast_1d(positions(features, len(one.feature_names), "feature", one.feature_names))
    unit = tr("Mean contribution to the {quantity}", quantity=one._quantity())
    draw = _lines if one.is_ordered and len(one) > 2 else _bars
    return draw(one, shown, unit, ax)


def _bars(result: Cohorts, shown: Array, unit: str, ax: Axes | None) -> Axes:
    largest = np.sort(np.argsort(-result.counts, kind="stable")[: len(LEVELS)])
    names = [name(result.feature_names[j]) for j in shown]
    ax = style.row_axes(ax, names, unit, width=8.5, pitch=0.25 + 0.12 * len(largest))
    height = 0.8 / len(largest)
    bars = []
    for place, (i, colour) in enumerate(zip(largest, LEVELS, strict=False)):
        y = np.arange(len(shown)) - 0.4 + height * (place + 0.5)
        margins = result._margins()[i, shown]
        look = {"ecolor": INK, "elinewidth": 1}
        bars.append(ax.barh(y, result.values[i, shown], height, xerr=margins, color=colour, error_kw=look))
    ax.axvline(0, color=GREY, linewidth=0.8)
    texts = conditions(result._texts())
    labels = [f"{texts[i]} ({result.counts[i]:,})" for i in largest]
    style.legend(ax, name(result._heading()), handles=bars, labels=labels, loc="upper left", bbox_to_anchor=(1, 1))
    if len(largest) < len(result):
        style.footnote(ax, tr("The commonest {n:,} of {total:,} categories", n=len(largest), total=len(result)))
    return ax


def _lines(result: Cohorts, shown: Array, unit: str, ax: Axes | None) -> Axes:
    ax = style.axes(ax, width=9)
    x = _place(result, ax)
    is_joined = _follows(result)
    is_sure = result.counts >= FEWEST_ROWS
    is_banded = is_joined & is_sure[:-1] & is_sure[1:]
    has_bar = is_sure & _is_alone(is_banded)
    has_dot = is_sure & (_is_alone(is_joined) | (len(x) <= MOST_DOTS))
    lines = []
    for place, j in enumerate(shown):
        colour = LEVELS[place % len(LEVELS)]
        y = result.values[:, j]
        margin = result._margins()[:, j]
        dashes = "-" if place < len(LEVELS) else "--"
        lines += ax.plot(_broken(x, is_joined), _broken(y, is_joined), color=colour, linestyle=dashes)
        low, high = (_broken(np.where(is_sure, end, np.nan), is_banded) for end in (y - margin, y + margin))
        ax.fill_between(_broken(x, is_banded), low, high, color=colour, alpha=0.15, linewidth=0)
        ax.vlines(x[has_bar], (y - margin)[has_bar], (y + margin)[has_bar], color=colour, alpha=0.5, linewidth=1)
        ax.plot(x[has_dot], y[has_dot], "o", color=colour, markersize=4)
        ax.plot(x[~is_sure], y[~is_sure], "o", color=colour, markersize=4, markerfacecolor="white")
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    if not is_sure.all():
        style.footnote(ax, tr("A hollow point has under {n} rows, and its interval is not drawn", n=FEWEST_ROWS))
    style.label_axis(ax.yaxis, unit)
    labels = [name(result.feature_names[j]) for j in shown]
    style.legend(ax, handles=lines, labels=labels, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _follows(result: Cohorts) -> Array:
    """For each cohort but the first, whether it comes right after the one before, with no empty period between."""
    labels = result.labels[[label == label for label in result.labels]]
    if result.every:
        steps = period_numbers(labels, result.every)
    elif result.part:
        steps = pd.Index(PART_VALUES[result.part].tolist()).get_indexer(labels)
    else:
        steps = np.array([label.ordinal if isinstance(label, pd.Period) else i for i, label in enumerate(labels)])
    return np.append(np.diff(steps) == 1, np.zeros(len(result) - len(labels), bool))


def _is_alone(is_joined: Array) -> Array:
    return np.asarray(~np.r_[False, is_joined] & ~np.r_[is_joined, False])


def _broken(values: Array, is_joined: Array) -> Array:
    """With a NaN, at which Matplotlib lifts its pen, between the neighbours that are not joined."""
    return np.insert(values, np.flatnonzero(~is_joined) + 1, np.nan)


def _place(result: Cohorts, ax: Axes) -> Array:
    """Label the x axis. Periods and numbers keep their distances, so that a gap shows."""
    heading = name(result._heading())
    column = Column(result.labels)
    if column.is_ordered and (result.every or len(result) > MOST_TICKS):
        return column.place(ax, heading)
    ticks = np.arange(len(result))[:: (len(result) - 1) // MOST_TICKS + 1]
    texts = result._texts()
    style.category_ticks(ax, ticks, conditions([texts[tick] for tick in ticks]))
    style.name_axis(ax.xaxis, heading)
    return np.arange(len(result), dtype=float)
