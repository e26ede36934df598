"""Figures of checks, and of methods side by side."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from naze.plots import style
from naze.plots.bars import weights
from naze.plots.images import grid
from naze.plots.lettering import conditions
from naze.plots.style import DOWN, GREY, INK, LEVELS, UP, AxesArray, GivenAxes, name, text
from naze.results.check import Chart, Check, Comparison
from naze.results.items import ImageAttribution
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr


def check(result: Check, *, ax: GivenAxes = None) -> AxesArray:
    """Draw the charts behind a check's verdict.

    Args:
        result: What one of `naze.checks` gave.
        ax: An array of axes: one for each of ``result.charts``, or for each image of a chart of images. By default a
            new figure is made, with the verdict as its title.

    Returns:
        The axes drawn on, as an array of shape (panels,).

    Examples:
        >>> axes = naze.plots.check(naze.checks.correlation(X))
        >>> axes[0].get_title()
        'The most dependent pairs'
    """
    panels: list[tuple[Chart, str]] = []
    for chart in result.charts:
        keys = list(chart.series) if chart.kind == "images" else [""]
        panels += [(chart, key) for key in keys]
    if not panels:
        raise ArgumentError(f"This check has nothing to draw: {result.summary}")
    axes = _axes_for(ax, [chart for chart, _ in panels])
    for panel, (chart, key) in zip(axes, panels, strict=True):
        _draw_chart(panel, chart, key)
    if ax is None:
        axes[0].figure.suptitle(f"{tr(result.name).capitalize()}: {tr(result.verdict)}", **text())
    return axes


def _axes_for(ax: GivenAxes, charts: list[Chart]) -> AxesArray:
    """One panel for each chart, of a size that suits the first."""
    if charts[0].kind == "images":
        return style.panels(ax, len(charts), width=2.6, height=2.8, most_columns=3)
    width = 6 if len(charts) > 1 else 7.5
    if charts[0].kind == "lines":
        return style.panels(ax, len(charts), width=width, height=3.4, most_columns=2)
    rows = max(len(chart.labels) * (1.5 if len(chart.series) > 1 else 1) for chart in charts)
    return style.panels(ax, len(charts), width=width, height=1.5 + 0.25 * rows, most_columns=2)


def _draw_chart(ax: Axes, chart: Chart, key: str) -> None:
    """Of a chart of images, ``key`` names the one to draw."""
    title = f"{chart.title}: {name(key.split(', ')[0], 20)}" if key else chart.title
    style.axes(ax)
    if chart.kind == "images":
        ax.imshow(chart.series[key], "Oranges", vmin=0)
        ax.set(xticks=[], yticks=[], frame_on=False)
    elif chart.kind == "lines":
        _lines(ax, chart)
    else:
        _bars(ax, chart)
    style.set_title(ax, title, width=2.8 if chart.kind == "bars" and len(chart.series) > 1 else None)


def _lines(ax: Axes, chart: Chart) -> None:
    looks: tuple[dict[str, Any], ...] = (
        {"color": UP, "linewidth": 2.2},
        {"color": DOWN, "linestyle": "--"},
        {"color": GREY},
    )
    lines = [
        ax.plot(chart.labels, values, **look)[0] for values, look in zip(chart.series.values(), looks, strict=False)
    ]
    style.label_axis(ax.xaxis, chart.axis)
    style.label_axis(ax.yaxis, tr("Output"))
    style.legend(ax, handles=lines, labels=list(chart.series))


def _bars(ax: Axes, chart: Chart) -> None:
    n = len(chart.series)
    labels = conditions([name(label) for label in chart.labels])
    style.row_axes(ax, labels, chart.axis, pitch=0.25 * (1.5 if n > 1 else 1))
    y = np.arange(len(chart.labels))
    bars = []
    for i, (key, values) in enumerate(chart.series.items()):
        offset = (i - (n - 1) / 2) * 0.75 / n
        bars.append(ax.barh(y + offset, values, height=0.75 / n, color=LEVELS[i]))
        if key in chart.intervals:
            low, high = chart.intervals[key]
            ax.hlines(y + offset, low, high, color=INK, linewidth=1)
    if chart.threshold is not None:
        ax.axvline(chart.threshold, color=INK, linewidth=1, linestyle=":")
    if n > 1:
        labels = conditions([name(label) for label in chart.series])
        style.legend(ax, handles=bars, labels=labels, loc="upper left", bbox_to_anchor=(1, 1))


def comparison(result: Comparison, *, row: int = 0, ax: GivenAxes = None) -> AxesArray:
    """Draw one input under each method of a comparison, with that method's verdicts.

    Args:
        result: What `naze.compare` gave.
        row: The position of the input to draw.
        ax: An array of axes, one for each method. By default a new figure is made.

    Returns:
        The axes drawn on, as an array of shape (methods,).

    Examples:
        >>> both = naze.compare(model, X[:5], methods=["shap", "occlusion"], background=X[:20])
        >>> naze.plots.comparison(both).shape
        (2,)
    """
    titles = []
    for method, a in result.attributions.items():
        verdicts = result.verdicts(method).replace(", ", "\n")
        titles.append(f"{style.method_name(a)}\n{verdicts}")
    shown = [a.as_rows()[row] for a in result.attributions.values()]
    if isinstance(shown[0], ImageAttribution):
        distinct_titles = [title + " " * i for i, title in enumerate(titles)]
        return grid(dict(zip(distinct_titles, shown, strict=True)), ax=ax)  # type: ignore[arg-type]
    axes = style.panels(ax, len(shown), width=5.2, height=3.6, most_columns=3)
    for panel, title, one in zip(axes, titles, shown, strict=True):
        weights(one, max_features=8, ax=panel)
        panel.set_title("\n".join([title, *style.warnings_of(one)]), loc="left", **text(fontsize="medium"))
    return axes
