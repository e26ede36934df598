"""Figures that show a matrix as colour."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from naze.plots import style
from naze.plots.lettering import wrapped
from naze.plots.style import SIGNED, name, text
from naze.results.attribution import Attribution
from naze.results.sequences import SequenceAttribution, feature_names
from naze.runtime.language import tr

MAX_STRIPES = 1000


def heatmap(a: Attribution, *, target: Any = None, max_features: int = 12, ax: Axes | None = None) -> Axes:
    """Draw the values as colour: features by rows, in order of prediction. For interactions, features by features.

    For sequences it is features by steps: one row's values, or the mean size of several rows'.

    Args:
        a: The attribution of a table's rows. More than 1,000 rows are averaged into that many stripes.
        target: The name of the output to draw, where there are several. By default the one with the largest values;
            for one row, its predicted class.
        max_features: The most features to show.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> ax = naze.plots.heatmap(naze.shap(model, X[:50], background=X))
        >>> ax.images[0].get_array().shape
        (3, 50)
    """
    if isinstance(a, SequenceAttribution):
        return _steps(style.one_output(a, target), a.grid, max_features, ax)
    a = style.one_output(a, target)
    shown, _ = style.top(np.abs(a.main_values().values).mean(0), max_features)
    labels = [name(a.feature_names[j]) for j in shown]
    left_out = style.largest_of(len(shown), len(a.feature_names))
    if a.axes.count("feature") == 2:
        ax = _pairs(a[:, shown], labels, ax)
        style.footnote(ax, left_out)
        return ax
    ax = style.row_axes(ax, labels, tr("Rows, from the lowest prediction to the highest"))
    ordered = a.values[:, shown][np.argsort(a.prediction, kind="stable")]
    edges = np.linspace(0, len(a), min(len(a), MAX_STRIPES) + 1).astype(int)
    stripes = np.add.reduceat(ordered, edges[:-1]) / np.diff(edges)[:, None]
    limit = np.abs(stripes).max() or 1
    extent = (0, len(a), len(shown) - 0.5, -0.5)
    image = ax.imshow(stripes.T, SIGNED, aspect="auto", interpolation="nearest", vmin=-limit, vmax=limit, extent=extent)
    style.colour_bar(ax, image, style.effect_label(a))
    averaged = tr("Each stripe is the mean of about {n:,} rows", n=round(len(a) / MAX_STRIPES))
    style.footnote(ax, left_out, averaged if len(a) > MAX_STRIPES else "")
    return ax


def _steps(cells: Attribution, grid: tuple[int, int], max_features: int, ax: Axes | None) -> Axes:
    signed = len(cells) == 1
    values = (cells.values[0] if signed else np.abs(cells.values).mean(0)).reshape(grid).T
    shown, hidden = style.top(np.abs(values).sum(1), max_features)
    names = feature_names(len(values))
    ax = style.row_axes(ax, [names[j] for j in shown], tr("Step"))
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    limit = np.abs(values).max() or 1
    colours, least = (SIGNED, -limit) if signed else ("Blues", 0)
    image = ax.imshow(values[shown], colours, aspect="auto", interpolation="nearest", vmin=least, vmax=limit)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    style.colour_bar(ax, image, "")
    mean_size = f"{tr('mean |value|')} ({style.quantity(cells.scale, cells.output_names)})"
    ax.set_title(style.effect_label(cells) if signed else style.capitalised(mean_size), **text(fontsize="medium"))
    if len(hidden):
        style.footnote(ax, tr("The leading {n:,} of {total:,} features", n=len(shown), total=len(values)))
    return ax


def _pairs(a: Attribution, labels: list[str], ax: Axes | None) -> Axes:
    """Both halves of each pair together. The main effects would outshine them, so the diagonal stays blank."""
    signed = len(a) == 1
    pairs = 2 * (a.values[0] if signed else np.abs(a.values).mean(0))
    np.fill_diagonal(pairs, 0)
    limit = np.abs(pairs).max() or 1
    np.fill_diagonal(pairs, np.nan)
    ax = style.axes(ax, 7.5, 6)
    if signed:
        image = ax.imshow(pairs, SIGNED, vmin=-limit, vmax=limit, aspect="auto")
    else:
        image = ax.imshow(pairs, "Blues", vmin=0, vmax=limit, aspect="auto")
    ax.set_yticks(range(len(labels)), [wrapped(label, 2.2, most_lines=2) for label in labels], **text())
    style.category_ticks(ax, range(len(labels)), labels, span=1.2 * len(labels))
    unit = style.quantity(a.scale, a.output_names)
    measure = tr("Interaction") if signed else tr("Mean |interaction|")
    style.colour_bar(ax, image, f"{measure} ({unit})")
    return ax
