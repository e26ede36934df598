"""Figures of checks, and of methods side by side."""

from typing import Any

import numpy as np

from naze.plots import style
from naze.plots.bars import weights
from naze.plots.images import grid
from naze.plots.style import DOWN, GREY, INK, LEVELS, UP, name, text
from naze.results.check import Chart, Check, Comparison
from naze.results.items import ImageAttribution
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr


def check(result: Check, *, ax: Any = None) -> Any:
    """The figures behind a verdict. ``ax`` is an array of axes, one for each panel; so is the result."""
    panels = [(chart, key) for chart in result.charts for key in (chart.series if chart.kind == "images" else [""])]
    if not panels:
        raise ArgumentError(f"This check has nothing to draw: {result.summary}")
    maps = panels[0][0].kind == "images"
    height = 1.5 + 0.25 * max(len(chart.labels) * (1 + (len(chart.series) > 1) / 2) for chart, _ in panels)
    axes = style.panels(
        ax,
        len(panels),
        2.6 if maps else 5 if panels[1:] else 7.5,
        2.8 if maps else 3.4 if panels[0][0].kind == "lines" else height,
        3 if maps else 2,
    )
    for panel, (chart, key) in zip(axes, panels, strict=True):
        style.axes(panel).set_title(
            f"{chart.title}: {name(key.split(', ')[0], 20)}" if key else chart.title, **text(fontsize="medium")
        )
        if chart.kind == "images":
            panel.imshow(chart.series[key], "Oranges", vmin=0)
            panel.set(xticks=[], yticks=[], frame_on=False)
        else:
            (_lines if chart.kind == "lines" else _bars)(panel, chart)
    if ax is None:
        axes[0].figure.suptitle(f"{tr(result.name).capitalize()}: {tr(result.verdict)}", **text())
    return axes


def _lines(ax: Any, chart: Chart) -> None:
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


def _bars(ax: Any, chart: Chart) -> None:
    style.row_axes(ax, [name(label, 40) for label in chart.labels], chart.axis)
    n, y = len(chart.series), np.arange(len(chart.labels))
    bars = [
        ax.barh(y + (i - (n - 1) / 2) * 0.75 / n, values, 0.75 / n, color=LEVELS[i])
        for i, values in enumerate(chart.series.values())
    ]
    if chart.threshold is not None:
        ax.axvline(chart.threshold, color=INK, linewidth=1, linestyle=":")
    if n > 1:
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if chart.threshold else {}
        style.legend(ax, handles=bars, labels=[name(label, 30) for label in chart.series], **place)


def comparison(result: Comparison, *, row: int = 0, ax: Any = None) -> Any:
    """One input under each method, with that method's verdicts."""
    titles = [
        f"{style.method_name(a)}\n{result.verdicts(method).replace(', ', chr(10))}"
        for method, a in result.attributions.items()
    ]
    shown = [a.as_rows()[row] for a in result.attributions.values()]
    if isinstance(shown[0], ImageAttribution):
        return grid(dict(zip((title + " " * i for i, title in enumerate(titles)), shown, strict=True)), ax=ax)  # type: ignore[arg-type]
    axes = style.panels(ax, len(shown), 5.2, 3.6, 3)
    for panel, title, one in zip(axes, titles, shown, strict=True):
        weights(one, max_features=8, ax=panel).set_title(
            "\n".join([title, *style.warnings_of(one)]), loc="left", **text(fontsize="medium")
        )
    return axes
