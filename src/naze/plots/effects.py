"""Figures of effects: curves over one feature, and surfaces over two."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from naze.plots import style
from naze.plots.columns import Column
from naze.plots.style import DOWN, GREY, INK, LEVELS, name, text
from naze.results.effect import Effect, Effects
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr
from naze.runtime.validation import check_count, listing

MAX_CURVES, MAX_LEVELS = 150, 15


def _outputs(e: Effect, target: Any) -> list[int]:
    """The outputs drawn: the one named, or those that move most."""
    if target is not None and str(target) not in e.output_names:
        raise ArgumentError(f"target must be one of {listing(e.output_names)}; got {target!r}.")
    moves = np.ptp(e.average.reshape(-1, len(e.output_names)), axis=0)
    return [e.output_names.index(str(target))] if target is not None else sorted(style.top(moves, len(LEVELS))[0])


def _label(e: Effect, outputs: list[int]) -> str:
    unit = style.quantity(e.scale, tuple(e.output_names[k] for k in outputs))
    return tr(
        "Change in the {quantity}" if e.method == "ALE" or e.diagnostics.get("centered") else "Mean {quantity}",
        quantity=unit,
    )


def effect(e: Effect, *, target: Any = None, ax: Any = None) -> Any:
    """A curve, with the data's density in grey below it and any single rows' curves behind it; or a surface."""
    outputs = _outputs(e, target)
    if isinstance(e.grid, tuple):
        return _surface(e, outputs[0], style.axes(ax, 7.5, 5))
    ax, column, k = style.axes(ax), Column(e.grid), len(e.output_names)
    average, error = e.average.reshape(-1, k), 1.96 * np.nan_to_num(e.std_error.reshape(-1, k))
    shown = np.argsort(column.numbers) if column.is_ordered else np.argsort(-e.density, kind="stable")[:MAX_LEVELS]
    if not column.is_ordered and len(e.grid) > MAX_LEVELS:
        style.footnote(ax, tr("The commonest {n:,} of {total:,} categories", n=MAX_LEVELS, total=len(e.grid)))
    x = Column(e.grid[shown]).place(ax, name(e.feature_names[0], 50), by=average[shown, outputs[0]])
    joined = ~np.isnan(column.numbers[shown]) & column.is_ordered
    _density(ax, x, e.density[shown], joined)
    if e.individual is not None and len(outputs) == 1:
        rows = np.random.default_rng(0).permutation(len(e.individual))[:MAX_CURVES]
        curves = e.individual[rows].reshape(len(rows), -1, k)[:, shown, outputs[0]]
        ax.add_collection(
            LineCollection([np.c_[x[joined], y[joined]] for y in curves], color=DOWN, alpha=0.15, linewidth=0.6)
        )
        ax.scatter(np.tile(x[~joined], len(rows)), curves[:, ~joined].ravel(), 30, DOWN, marker="_", alpha=0.2)
    lines = []
    for output, colour in zip(outputs, LEVELS, strict=False):
        y, margin = average[shown, output], error[shown, output]
        lines += ax.plot(x[joined], y[joined], color=colour, linewidth=2, marker="o" if joined.sum() < 13 else None)
        ax.fill_between(x[joined], (y - margin)[joined], (y + margin)[joined], color=colour, alpha=0.2, linewidth=0)
        ax.errorbar(
            x[~joined], y[~joined], margin[~joined], fmt="o", color=colour, markeredgecolor="white", markersize=8
        )
    ax.margins(y=0.22)
    style.label_axis(ax.yaxis, _label(e, outputs))
    if len(outputs) > 1:
        style.legend(ax, handles=lines, labels=[name(e.output_names[j], 20) for j in outputs])
    return ax


def _density(ax: Any, x: Array, counts: Array, joined: Array) -> None:
    look = {"color": GREY, "alpha": 0.35, "linewidth": 0, "transform": ax.get_xaxis_transform()}
    if joined.sum() > 12:
        edges = np.r_[x[joined][0], (x[joined][1:] + x[joined][:-1]) / 2, x[joined][-1]]
        heights = (counts[joined] / np.diff(edges).clip(min=np.ptp(edges) / 100))[1:-1]
        ax.stairs(0.12 * heights / (heights.max() or 1), edges[1:-1], fill=True, **look)
    apart = ~joined if joined.sum() > 12 else np.ones(len(x), bool)
    width = 0.04 * (np.ptp(x) or 1) if joined.any() else 0.5
    ax.bar(x[apart], 0.12 * counts[apart] / (counts.max() or 1), width, **look)
    ax.ignore_existing_data_limits = True  # the bars' heights are no data


def _surface(e: Effect, output: int, ax: Any) -> Any:
    values = e.average.reshape(*e.density.shape, -1)[..., output]
    image = ax.imshow(values.T, "viridis", origin="lower", aspect="auto")
    ax.scatter(
        *np.nonzero(e.density), 60 * e.density[e.density > 0] / e.density.max(), "white", edgecolors=INK, linewidths=0.4
    )
    for axis, grid, feature in zip((ax.xaxis, ax.yaxis), e.grid, e.feature_names, strict=True):
        ticks = np.unique(np.linspace(0, len(grid) - 1, 8 if Column(grid).is_ordered else 20).round().astype(int))
        slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if axis is ax.xaxis else {}
        axis.set_ticks(ticks, [name(grid[g], 22) for g in ticks], **text(**slant))
        axis.set_label_text(name(feature, 50), **text())
    style.colour_bar(ax, image, _label(e, [output]))
    style.footnote(ax, tr("Dots show where the rows lie"))
    return ax


def effects(every: Effects, *, max_features: int = 6, target: Any = None, ax: Any = None) -> Any:
    """The features that move the output most, on one scale. ``ax`` is an array of axes, and so is the result."""
    check_count("max_features", max_features)
    shown = every.ranked()[:max_features]
    axes = style.panels(ax, len(shown), 3.6, 3.2, 3)
    for panel, one in zip(axes, shown, strict=True):
        effect(one, target=target, ax=panel)
    limits = np.array([panel.get_ylim() for panel in axes])
    for panel in axes:
        panel.set_ylim(limits.min(), limits.max())
        panel.yaxis.label.set_visible(panel.get_subplotspec() is None or panel.get_subplotspec().is_first_col())
    return axes
