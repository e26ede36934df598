"""Figures of effects: curves over one feature, and surfaces over two."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from naze.data.dates import PART_VALUES
from naze.plots import style
from naze.plots.columns import Column, place_part
from naze.plots.lettering import names, shortened
from naze.plots.style import DOWN, GREY, INK, LEVELS, AxesArray, GivenAxes, name, text
from naze.results.effect import Effect, Effects
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr
from naze.runtime.validation import check_count, listing

MAX_CURVES = 150
MAX_LEVELS = 15


def _outputs(e: Effect, target: Any) -> list[int]:
    """The outputs drawn: the one named, or those that move most."""
    if target is not None and str(target) not in e.output_names:
        raise ArgumentError(f"target must be one of {listing(e.output_names)}; got {target!r}.")
    if target is not None:
        return [e.output_names.index(str(target))]
    moves = np.ptp(e.average.reshape(-1, len(e.output_names)), axis=0)
    largest, _ = style.top(moves, len(LEVELS))
    return sorted(largest)


def _label(e: Effect, outputs: list[int]) -> str:
    unit = style.quantity(e.scale, tuple(e.output_names[k] for k in outputs))
    if e.method == "ALE" or e.diagnostics.get("centered"):
        return tr("Change in the {quantity}", quantity=unit)
    return tr("Mean {quantity}", quantity=unit)


def effect(e: Effect, *, target: Any = None, ax: Axes | None = None) -> Axes:
    """Draw how the output moves with one feature, as a curve, or with two, as a surface.

    The data's density lies in grey below a curve, and any single rows' curves lie behind it.

    Args:
        e: The effect, from `naze.partial_dependence` or `naze.ale`.
        target: The name of the output to draw, where there are several. By default curves are drawn for the seven
            that move most, and a surface for the first of those.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> ax = naze.plots.effect(naze.partial_dependence(model, X, "age"))
        >>> ax.get_xlabel()
        'age'
    """
    outputs = _outputs(e, target)
    if isinstance(e.grid, tuple):
        return _surface(e, outputs[0], style.axes(ax, 7.5, 5))
    return _curves(e, outputs, style.axes(ax))


def _place(e: Effect, heights: Array, ax: Axes) -> tuple[Array, Array, Array]:
    """Label the x axis. Returns the grid points shown, their positions, and which of them a line joins."""
    label = name(e.feature_names[0])
    if part := e.diagnostics.get("part"):
        codes = pd.Index(PART_VALUES[part]).get_indexer(e.grid)
        return np.arange(len(codes)), place_part(ax, label, part, codes), codes >= 0
    column = Column(e.grid)
    shown = np.argsort(column.numbers) if column.is_ordered else np.argsort(-e.density, kind="stable")[:MAX_LEVELS]
    if not column.is_ordered and len(e.grid) > MAX_LEVELS:
        style.footnote(ax, tr("The commonest {n:,} of {total:,} categories", n=MAX_LEVELS, total=len(e.grid)))
    x = Column(e.grid[shown]).place(ax, label, by=heights[shown])
    return shown, x, ~np.isnan(column.numbers[shown]) & column.is_ordered


def _curves(e: Effect, outputs: list[int], ax: Axes, has_key: bool = True) -> Axes:
    n_outputs = len(e.output_names)
    average = e.average.reshape(-1, n_outputs)
    margins = 1.96 * np.nan_to_num(e.std_error.reshape(-1, n_outputs))
    shown, x, joined = _place(e, average[:, outputs[0]], ax)
    _density(ax, x, e.density[shown], joined)
    if e.individual is not None and len(outputs) == 1:
        rows = np.random.default_rng(0).permutation(len(e.individual))[:MAX_CURVES]
        curves = e.individual[rows].reshape(len(rows), -1, n_outputs)
        _row_curves(ax, x, curves[:, shown, outputs[0]], joined)
    lines = []
    for output, colour in zip(outputs, LEVELS, strict=False):
        lines += _mean_curve(ax, x, average[shown, output], margins[shown, output], joined=joined, colour=colour)
    ax.margins(y=0.22)
    style.label_axis(ax.yaxis, _label(e, outputs))
    if len(outputs) > 1 and has_key:
        labels = [name(e.output_names[j]) for j in outputs]
        style.legend(ax, handles=lines, labels=labels, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _row_curves(ax: Axes, x: Array, curves: Array, joined: Array) -> None:
    paths = [np.c_[x[joined], y[joined]] for y in curves]
    ax.add_collection(LineCollection(paths, color=DOWN, alpha=0.15, linewidth=0.6))
    ax.scatter(np.tile(x[~joined], len(curves)), curves[:, ~joined].ravel(), s=30, c=DOWN, marker="_", alpha=0.2)


def _mean_curve(ax: Axes, x: Array, y: Array, margin: Array, *, joined: Array, colour: str) -> list[Line2D]:
    """A line in a band through the ``joined`` points, and a dot with an error bar for each of the others."""
    lines = ax.plot(x[joined], y[joined], color=colour, linewidth=2, marker="o" if joined.sum() < 13 else None)
    ax.fill_between(x[joined], (y - margin)[joined], (y + margin)[joined], color=colour, alpha=0.2, linewidth=0)
    apart = ~joined
    ax.errorbar(x[apart], y[apart], margin[apart], fmt="o", color=colour, markeredgecolor="white", markersize=8)
    return lines


def _density(ax: Axes, x: Array, counts: Array, joined: Array) -> None:
    look: dict[str, Any] = {"color": GREY, "alpha": 0.35, "linewidth": 0, "transform": ax.get_xaxis_transform()}
    if joined.sum() > 12:
        edges = np.r_[x[joined][0], (x[joined][1:] + x[joined][:-1]) / 2, x[joined][-1]]
        heights = (counts[joined] / np.diff(edges).clip(min=np.ptp(edges) / 100))[1:-1]
        ax.stairs(0.12 * heights / (heights.max() or 1), edges[1:-1], fill=True, **look)
    apart = ~joined if joined.sum() > 12 else np.ones(len(x), bool)
    width = 0.04 * (np.ptp(x) or 1) if joined.any() else 0.5
    ax.bar(x[apart], 0.12 * counts[apart] / (counts.max() or 1), width, **look)
    ax.ignore_existing_data_limits = True  # the bars' heights are no data


def _surface(e: Effect, output: int, ax: Axes) -> Axes:
    values = e.average.reshape(*e.density.shape, -1)[..., output]
    image = ax.imshow(values.T, "viridis", origin="lower", aspect="auto")
    x, y = np.nonzero(e.density)
    dot_sizes = 60 * e.density[e.density > 0] / e.density.max()
    ax.scatter(x, y, s=dot_sizes, c="white", edgecolors=INK, linewidths=0.4)
    style.make_room(ax, "right", 0.5)
    for axis, grid, feature in zip((ax.xaxis, ax.yaxis), e.grid, e.feature_names, strict=True):
        n_ticks = 8 if Column(grid).is_ordered else 20
        ticks = np.unique(np.linspace(0, len(grid) - 1, n_ticks).round().astype(int))
        labels = names([grid[g] for g in ticks])
        if axis is ax.xaxis:
            style.category_ticks(ax, ticks, labels)
        else:
            axis.set_ticks(ticks, [shortened(label, 2) for label in labels], **text())
        style.name_axis(axis, name(feature))
    style.colour_bar(ax, image, _label(e, [output]))
    style.footnote(ax, tr("Dots show where the rows lie"))
    return ax


def effects(every: Effects, *, max_features: int = 6, target: Any = None, ax: GivenAxes = None) -> AxesArray:
    """Draw the effects of the features that move the output most, side by side on one scale.

    Args:
        every: The effects of several features, from `naze.partial_dependence` or `naze.ale`.
        max_features: The most features to show.
        target: The name of the output to draw, where there are several. By default the seven that move most.
        ax: An array of axes, one for each feature shown. By default a new figure is made.

    Returns:
        The axes drawn on, as an array of shape (features shown,).

    Examples:
        >>> axes = naze.plots.effects(naze.partial_dependence(model, X), max_features=2)
        >>> axes.shape
        (2,)
    """
    check_count("max_features", max_features)
    shown = every.ranked()[:max_features]
    axes = style.panels(ax, len(shown), width=3.6, height=3.2, most_columns=3)
    outputs = [_outputs(one, target) for one in shown]
    shares_a_key = all(own == outputs[0] for own in outputs)
    for panel, one, own in zip(axes, shown, outputs, strict=True):
        _curves(one, own, style.axes(panel), has_key=panel is axes[-1] or not shares_a_key)
    limits = np.array([panel.get_ylim() for panel in axes])
    for panel in axes:
        panel.set_ylim(limits.min(), limits.max())
        panel.yaxis.label.set_visible(panel.get_subplotspec() is None or panel.get_subplotspec().is_first_col())
    return axes
