"""Figures with one dot per row: the beeswarm, and one feature's dependence."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, HPacker, TextArea, VPacker

from naze.plots import style
from naze.plots.columns import Column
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


def _note_sample(ax: Any, n: int) -> None:
    if n > MAX_DOTS:
        style.footnote(ax, tr("A sample of {n:,} of the {total:,} rows, and the extremes", n=MAX_DOTS, total=n))


def _dots(n: int) -> dict[str, Any]:
    return {"s": 18 if n < 300 else 7, "linewidths": 0, "alpha": 0.8, "rasterized": n > 500}


def beeswarm(a: Attribution, *, target: Any = None, max_features: int = 12, ax: Any = None) -> Any:
    """Every row's value for the most important features, coloured by the feature's own value.

    The key beside each feature gives its lowest and highest value, or its categories.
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
    return np.asarray((-1) ** height * np.ceil(height / 2) * 0.38 / max(np.ceil(height.max() / 2), 4))


def _draw_key(ax: Any, y: int, key: list[tuple[Any, str]]) -> None:
    def entry(colour: Any, label: str) -> list[Any]:
        return [
            TextArea(part, textprops=text(color=ink, fontsize="small"))
            for part, ink in (("●", colour), (f"{label}  ", INK))
        ]

    half = (len(key) + 1) // 2
    lines = [key] if sum(len(label) + 3 for _, label in key) <= 34 else [key[:half], key[half:]]
    packed: Any = [HPacker(children=[p for pair in line for p in entry(*pair)], pad=0, sep=3) for line in lines if line]
    place: Any = {"xycoords": ("axes fraction", "data"), "box_alignment": (0, 0.5), "frameon": False}
    ax.add_artist(AnnotationBbox(VPacker(children=packed, pad=0, sep=2), (1.01, y), **place))


def scatter(a: Attribution, feature: Any = None, *, color: Any = None, target: Any = None, ax: Any = None) -> Any:
    """One feature's value against its contribution; by default the most important feature.

    ``color`` names a second feature, whose colours show how the two interact.
    """
    a = style.one_output(a, target).main_values()
    one = a[:, int(np.abs(a.values).mean(0).argmax()) if feature is None else feature]
    if one.axes != ("row",):
        raise ArgumentError(f"scatter shows one feature; got {feature!r}. Give one name, and a second as color=.")
    ax = style.axes(ax)
    rows = _drawn_rows(one.values[:, None])
    column, y = Column(one.data[rows]), one.values[rows]
    x = column.place(ax, name(one.feature_names[0], 60), by=y)
    if not column.is_ordered:
        x = x + np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
    colours: Any = DOWN
    if color is not None:
        other = a[:, color]
        colours, key = Column(other.data[rows]).colours(len(style.LEVELS))
        marks = [Line2D([], [], color=colour, marker="o", linestyle="") for colour, _ in key]
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handles": marks}
        style.legend(ax, name(other.feature_names[0]), labels=[label for _, label in key], **place)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.scatter(x, y, c=colours, **_dots(len(x)))
    style.label_axis(ax.yaxis, style.effect_label(a))
    _note_sample(ax, len(a))
    return ax
