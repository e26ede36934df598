"""Figures with one dot per row: the beeswarm, and one feature's dependence."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, HPacker, TextArea, VPacker

from naze.data.dates import Dates, Part
from naze.plots import style
from naze.plots.columns import Column, place_part
from naze.plots.style import DOWN, GREY, INK, name, text
from naze.results.attribution import Attribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr

MAX_DOTS = 10_000
"""Rows drawn. More would only hide each other; the figure says when it shows a sample."""


def _drawn_rows(values: Array) -> Array:
    """Rows in random order, so that no colour covers another, with each column's extremes among them."""
    sample = np.random.default_rng(0).permutation(len(values))[:MAX_DOTS]
    return sample if len(sample) == len(values) else np.r_[sample, values.argmin(0), values.argmax(0)]


def _note_sample(ax: Axes, n: int) -> None:
    if n > MAX_DOTS:
        style.footnote(ax, tr("A sample of {n:,} of the {total:,} rows, and the extremes", n=MAX_DOTS, total=n))


def _dots(n: int) -> dict[str, Any]:
    return {"s": 18 if n < 300 else 7, "linewidths": 0, "alpha": 0.8, "rasterized": n > 500}


def beeswarm(a: Attribution, *, target: Any = None, max_features: int = 12, ax: Axes | None = None) -> Axes:
    """Draw every row's value for the most important features, coloured by the feature's own value.

    The key beside each feature gives its lowest and highest value, or its categories.

    Args:
        a: The attribution of a table's rows. Of more than 10,000, a sample and the extremes are drawn.
        target: The name of the output to draw, where there are several. By default the one with the largest values.
        max_features: The most features to show.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> why = naze.shap(model, X[:50], background=X)
        >>> ax = naze.plots.beeswarm(why, max_features=2)
        >>> len(ax.get_yticklabels())
        2
    """
    a = style.one_output(a, target).main_values()
    shown, _ = style.top(np.abs(a.values).mean(0), max_features)
    ax = style.row_axes(ax, [name(a.feature_names[j]) for j in shown], style.effect_label(a), width=9, pitch=0.44)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    values = a.values[:, shown]
    rows = _drawn_rows(values)
    for y, j in enumerate(shown):
        x = values[rows, y]
        colours, key = Column(a.data[rows, j]).colours(6, by=x)
        ax.scatter(x, y + _swarm(x, np.ptp(values)), c=colours, **_dots(len(x)))
        _draw_key(ax, y, key)
    _note_sample(ax, len(a))
    return ax


def _swarm(x: Array, span: float) -> Array:
    """Offsets that pile up the dots of each narrow bin to either side of the row."""
    bins = np.round((x - x.min()) / (span or 1) * 120).astype(int)
    order = np.argsort(bins, kind="stable")
    height = np.empty(len(x))
    height[order] = np.arange(len(x)) - np.searchsorted(bins[order], bins[order])
    side = (-1) ** height
    distance = np.ceil(height / 2)
    return np.asarray(side * distance * 0.38 / max(distance.max(), 4))


def _draw_key(ax: Axes, y: int, key: list[tuple[Any, str]]) -> None:
    """To the right of row y: on one line, or on two if it is long."""
    if not key:
        return
    half = (len(key) + 1) // 2
    characters = sum(len(label) + 3 for _, label in key)
    lines = [key] if characters <= 34 else [key[:half], key[half:]]
    box = VPacker(children=[_key_line(line) for line in lines if line], pad=0, sep=2)
    place: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "box_alignment": (0, 0.5), "frameon": False}
    ax.add_artist(AnnotationBbox(box, (1.01, y), **place))


def _key_line(entries: list[tuple[Any, str]]) -> HPacker:
    parts: list[Artist] = []
    for colour, label in entries:
        parts.append(TextArea("●", textprops=text(color=colour, fontsize="small")))
        parts.append(TextArea(f"{label}  ", textprops=text(color=INK, fontsize="small")))
    return HPacker(children=parts, pad=0, sep=3)


def scatter(
    a: Attribution,
    feature: str | int | None = None,
    *,
    color: str | int | None = None,
    part: Part | None = None,
    target: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one feature's value against its contribution, with a dot for each row.

    Args:
        a: The attribution of a table's rows. Of more than 10,000, a sample and the extremes are drawn.
        feature: The name or position of the feature. By default the most important one.
        color: A second feature, whose colours show how the two interact.
        part: Show a date as its ``"hour"``, ``"weekday"`` or ``"month"``.
        target: The name of the output to draw, where there are several. By default the one with the largest values.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> why = naze.shap(model, X[:50], background=X)
        >>> ax = naze.plots.scatter(why, "age", color="plan")
        >>> ax.get_xlabel()
        'age'
    """
    a = style.one_output(a, target).main_values()
    if feature is None:
        feature = int(np.abs(a.values).mean(0).argmax())
    one = a[:, feature]
    if one.axes != ("row",):
        raise ArgumentError(f"scatter shows one feature; got {feature!r}. Give one name, and a second as color=.")
    ax = style.axes(ax)
    rows = _drawn_rows(one.values[:, None])
    column = Column(one.data[rows])
    y = one.values[rows]
    label = name(one.feature_names[0], 60)
    x = place_part(ax, label, part, Dates(column, label).codes(part)) if part else column.place(ax, label, by=y)
    if part or not column.is_ordered:
        x = x + np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
    colours: Any = DOWN
    if color is not None:
        other = a[:, color]
        colours, key = Column(other.data[rows]).colours(len(style.LEVELS))
        marks = [Line2D([], [], color=colour, marker="o", linestyle="") for colour, _ in key]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handles": marks}
        style.legend(ax, name(other.feature_names[0]), labels=[label for _, label in key], **place)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.scatter(x, y, c=colours, **_dots(len(x)))
    style.label_axis(ax.yaxis, style.effect_label(a))
    _note_sample(ax, len(a))
    return ax
