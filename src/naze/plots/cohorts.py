"""Figures of cohorts: bars side by side, and contributions over time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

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


def cohorts(
    result: Cohorts,
    *,
    features: list[str] | None = None,
    max_features: int = 6,
    target: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean contributions of each cohort, with 95% intervals.

    Periods and other cohorts that follow each other give a line for each feature. The rest give bars side by side,
    for the seven largest cohorts.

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
    known = np.array([label == label for label in result.labels])
    lines = []
    for place, j in enumerate(shown):
        colour = LEVELS[place % len(LEVELS)]
        y = result.values[:, j]
        margin = result._margins()[:, j]
        dashes = "-" if place < len(LEVELS) else "--"
        marker = "o" if len(x) <= 31 else None
        lines += ax.plot(x[known], y[known], color=colour, linestyle=dashes, marker=marker, markersize=4)
        ax.fill_between(x[known], (y - margin)[known], (y + margin)[known], color=colour, alpha=0.15, linewidth=0)
        ax.errorbar(x[~known], y[~known], margin[~known], fmt="o", color=colour, markersize=4)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    means = np.r_[0, result.values[:, shown].ravel()]
    room = max(np.ptp(means) / 4, np.median(result._margins()[:, shown]))
    if room:  # the band of a cohort of two or three rows would flatten the rest
        ax.set_ylim(*np.clip(ax.get_ylim(), means.min() - room, means.max() + room))
    style.label_axis(ax.yaxis, unit)
    labels = [name(result.feature_names[j]) for j in shown]
    style.legend(ax, handles=lines, labels=labels, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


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
