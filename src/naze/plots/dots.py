"""Figures with one dot per row: the beeswarm, and one feature's dependence."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, DrawingArea, HPacker, TextArea, VPacker
from matplotlib.patches import Rectangle

from naze.data.dates import Dates, Part
from naze.plots import style
from naze.plots.columns import Column, place_part
from naze.plots.lettering import inches, shortened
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


def _sample_note(n: int) -> str:
    return tr("A sample of {n:,} of the {total:,} rows, and the extremes", n=MAX_DOTS, total=n) if n > MAX_DOTS else ""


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
        column = Column(a.data[rows, j])
        colours, key = column.colours(6, by=x)
        ax.scatter(x, y + _swarm(x, np.ptp(values)), c=colours, **_dots(len(x)))
        _draw_key(ax, y, key, column.is_continuous)
    style.footnote(ax, style.largest_of(len(shown), len(a.feature_names)), _sample_note(len(a)))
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


def _draw_key(ax: Axes, y: int, key: list[tuple[Any, str]], is_continuous: bool) -> None:
    """To the right of row y: on one line, or on two if it is long."""
    if not key:
        return
    key = [(colour, shortened(label, 1.4, "small")) for colour, label in key]
    half = (len(key) + 1) // 2
    lines = [key] if _key_width(key) <= 2.4 else [key[:half], key[half:]]
    style.make_room(ax, "right", max(map(_key_width, lines)) - 2.4)
    packed = [_key_line(line, is_continuous and not i) for i, line in enumerate(lines) if line]
    box = VPacker(children=[*packed], pad=0, sep=2)
    place: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "box_alignment": (0, 0.5), "frameon": False}
    ax.add_artist(AnnotationBbox(box, (1.01, y), **place))


def _key_width(entries: list[tuple[Any, str]]) -> float:
    return sum(inches(label, "small") + 0.25 for _, label in entries)


def _key_line(entries: list[tuple[Any, str]], is_scale: bool) -> HPacker:
    """On a scale, the first two entries are the ends of a small colour bar."""
    parts: list[Artist] = []
    if is_scale:
        (_, low), (_, high), *entries = entries
        bar = DrawingArea(32, 7)
        for i, shade in enumerate(np.linspace(0, 1, 16)):
            bar.add_artist(Rectangle((2 * i, 0), 2.2, 7, facecolor=style.LOW_TO_HIGH(shade), linewidth=0))
        look = text(color=INK, fontsize="small")
        parts += [TextArea(low, textprops=look), bar, TextArea(f"{high}  ", textprops=look)]
    for colour, label in entries:
        parts.append(TextArea("●", textprops=text(color=colour, fontsize="small")))
        parts.append(TextArea(f"{label}  ", textprops=text(color=INK, fontsize="small")))
    return HPacker(children=parts, pad=0, sep=3)


def _colours_with_key(ax: Axes, feature: Attribution, rows: Array) -> Array:
    column = Column(feature.data[rows])
    label = name(feature.feature_names[0])
    colours, key = column.colours(len(style.LEVELS))
    if column.is_continuous:
        column.colour_bar(ax, label)
    else:
        marks = [Line2D([], [], color=colour, marker="o", linestyle="") for colour, _ in key]
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handles": marks}
        style.legend(ax, label, labels=[words for _, words in key], **place)
    return colours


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
        color: A second feature, whose colours show how the two interact. Numbers and dates get a colour bar, by rank.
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
    label = name(one.feature_names[0])
    x = place_part(ax, label, part, Dates(column, label).codes(part)) if part else column.place(ax, label, by=y)
    if part or not column.is_ordered:
        x = x + np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
    colours: Any = DOWN if color is None else _colours_with_key(ax, a[:, color], rows)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.scatter(x, y, c=colours, **_dots(len(x)))
    style.label_axis(ax.yaxis, style.effect_label(a))
    style.footnote(ax, _sample_note(len(a)))
    return ax
