"""What all figures share: colours, fonts, axes, and the naming of units."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from naze.plots.lettering import LINE, inches, shortened, wrapped
from naze.plots.lettering import name as name
from naze.plots.lettering import text as text
from naze.results.attribution import Attribution
from naze.results.tabular import cluster_name as cluster_name
from naze.results.tabular import quantity as quantity
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr
from naze.runtime.validation import check_count, listing

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
UP = "#D55E00"
DOWN = "#0072B2"
GREY = "#999999"
INK = "#444444"
LEVELS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
LOW_TO_HIGH = LinearSegmentedColormap.from_list("low to high", [DOWN, "#9C7FB0", UP])
SIGNED = LinearSegmentedColormap.from_list("signed", [DOWN, "#F7F7F7", UP])
LABEL_WIDTH = 3.0
"""Inches, beyond which a row's label is broken into lines."""
_detached = ContextVar("detached", default=False)
_added_room: WeakKeyDictionary[Any, dict[tuple[str, int], float]] = WeakKeyDictionary()
"""For each figure that naze made, the inches added on a side of each of its columns or rows of panels."""

type AxesArray = Array
"""A flat array of matplotlib axes, one for each panel of a figure."""
type GivenAxes = Sequence[Axes] | AxesArray | None


@contextmanager
def detached() -> Iterator[None]:
    """Within this block new figures are unknown to pyplot, so that no window or notebook shows them."""
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


def _figure(width: float, height: float) -> Figure:
    if _detached.get():
        figure = Figure((width, height), layout="constrained")
    else:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(width, height), layout="constrained")
    _added_room[figure] = {}
    return figure


def make_room(ax: Axes, side: Literal["left", "right", "below", "within"], extra: float) -> None:
    """Enlarge the figure by so many inches, so that long labels do not squeeze the axes. The user's own stays."""
    cell = ax.get_subplotspec()
    if ax.figure not in _added_room or cell is None:
        return
    is_sideways = side in ("left", "right")
    place = (side, cell.colspan.start if is_sideways else cell.rowspan.start)
    added = _added_room[ax.figure]
    growth = max(extra - added.get(place, 0), 0)
    added[place] = added.get(place, 0) + growth
    assert isinstance(ax.figure, Figure)
    width, height = ax.figure.get_size_inches()
    ax.figure.set_size_inches((width + growth, height) if is_sideways else (width, height + growth))


def length_of(axis: Axis) -> float:
    """About how many inches the axis will have, once the figure is laid out."""
    ax = axis.axes
    width, height = np.divide(ax.bbox.size, ax.figure.dpi)
    is_x = axis is ax.xaxis
    added = _added_room.get(ax.figure, {})
    beside = sum(extra for (side, _), extra in added.items() if side in (("left", "right") if is_x else ("below",)))
    whole = ax.figure.bbox.size[0 if is_x else 1] / ax.figure.dpi
    return float((width if is_x else height) * (1 - beside / whole))


def axes(ax: Axes | None, width: float = 7.5, height: float = 4.2) -> Axes:
    ax = _figure(width, height).subplots() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def row_axes(ax: Axes | None, labels: list[str], unit: str, width: float = 7.5, pitch: float = 0.36) -> Axes:
    """Axes with one labelled row for each feature, the first at the top."""
    ax = axes(ax, width, 1.3 + pitch * len(labels))
    labels = [wrapped(label, LABEL_WIDTH) for label in labels]
    lines = max((label.count("\n") + 1 for label in labels), default=1)
    make_room(ax, "left", max(map(inches, labels), default=0) - 2)
    make_room(ax, "within", (LINE * lines + 0.06 - pitch) * len(labels))
    ax.set_yticks(range(len(labels)), labels, **text())
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    label_axis(ax.xaxis, unit)
    return ax


def category_ticks(ax: Axes, positions: Any, labels: Sequence[str], span: float | None = None) -> None:
    """Labels along x: level if they fit on a few lines, else slanted, else upright. ``span`` is the axis's, in data."""
    step = float(np.diff(positions).min()) if len(labels) > 1 else 1
    slot = 0.85 * length_of(ax.xaxis) * step / (span or np.ptp(positions) + step)
    level = [wrapped(label, 0.9 * slot, most_lines=4) for label in labels]
    if all(new.count("…") == old.count("…") for new, old in zip(level, labels, strict=True)) and (
        slot > 0.6 or level == list(labels)
    ):
        ax.set_xticks(positions, level, **text())
        make_room(ax, "below", LINE * max(label.count("\n") for label in level))
        return
    short = [shortened(label, 1.7, "small") for label in labels]
    angle = 45 if slot > 0.22 else 90
    look = {"ha": "right", "va": "center", "rotation_mode": "anchor", "fontsize": "small" if slot > 0.13 else "x-small"}
    ax.set_xticks(positions, short, **text(rotation=angle, **look))
    ax.tick_params(axis="x", pad=5)
    make_room(ax, "below", max(inches(label, "small") for label in short) * np.sin(np.radians(angle)) - LINE)


def name_axis(axis: Axis, label: str) -> None:
    axis.set_label_text(wrapped(label, max(length_of(axis), 2)), **text())


def set_title(ax: Axes, title: str, loc: Literal["left", "center"] = "center", width: float | None = None) -> None:
    """On lines of up to ``width`` inches; by default those of the axes."""
    ax.set_title(wrapped(title, width or max(0.85 * length_of(ax.xaxis), 2)), loc=loc, **text(fontsize="medium"))


def label_axis(axis: Axis, label: str) -> None:
    """A numeric axis whose ticks are whole numbers as they are, with no offset to add in one's head."""
    name_axis(axis, label)
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(
        FuncFormatter(lambda value, _: precise(value, np.ptp(axis.get_view_interval()), trim=True))
    )


def precise(value: float, span: float, trim: bool = False) -> str:
    """``value`` with the digits that tell it from its neighbours across ``span``."""
    decimals = 2 - int(np.floor(np.log10(span or abs(value) or 1)))
    value = round(value, decimals if abs(value) >= 1e9 else max(decimals, 0)) + 0.0
    if value and not 1e-4 <= abs(value) < 1e9:
        digits = max(int(np.floor(np.log10(abs(value)))) + decimals, 0)
        return np.format_float_scientific(value, min(digits, 15), trim="-", exp_digits=1)
    fixed = f"{value:,.{max(decimals, 0)}f}"
    return fixed.rstrip("0").rstrip(".") if trim and "." in fixed else fixed


def legend(ax: Axes, title: str | None = None, **options: Any) -> None:
    box = ax.legend(title=title, frameon=False, fontsize="small", **options)
    for label in box.get_texts():
        label.set(text=wrapped(label.get_text(), 2, "small"), **text())
    box.get_title().set(text=wrapped(title or "", 2.4), **text())
    if options.get("bbox_to_anchor") == (1, 1):
        widths = [inches(label.get_text(), "small") + 0.5 for label in box.get_texts()]
        make_room(ax, "right", max(inches(box.get_title().get_text()), *widths, 0) - 1)


def colour_bar(ax: Axes, image: ScalarMappable, label: str) -> Colorbar:
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.03, 1)))
    label_axis(bar.ax.yaxis, "")
    bar.set_label(wrapped(label, max(length_of(ax.yaxis), 2)), **text())
    bar.outline.set_visible(False)
    return bar


def capitalised(label: str) -> str:
    """With a capital first letter. Unlike ``str.capitalize``, it leaves the other letters as they are."""
    return label[0].upper() + label[1:]


def quantity_of(a: Attribution) -> str:
    explained = quantity(a.scale, a.output_names)
    return tr("difference in the {quantity}", quantity=explained) if a.is_difference else explained


def effect_label(a: Attribution) -> str:
    if not a.info.additive:
        return f"{method_name(a)} ({quantity(a.scale, a.output_names)})"
    return tr("Contribution to the {quantity}", quantity=quantity_of(a))


def one_output(a: Attribution, target: Any) -> Attribution:
    """(n, p[, p]) for the output named; by default one row's predicted class, or else the output that varies most."""
    if not isinstance(a, Attribution) or "item" in a.axes or not len(a.as_rows()):
        raise ArgumentError("This figure takes a table's Attribution with at least one row, such as naze.shap returns.")
    a = a.as_rows().main_values() if "step" in a.axes else a.as_rows()
    if target is not None and str(target) not in a.output_names:
        raise ArgumentError(f"target must be one of {listing(a.output_names)}; got {target!r}.")
    if "output" not in a.axes:
        return a
    if target is not None:
        return a[..., str(target)]
    if len(a) == 1:
        return a[..., int(a.decided_outputs()[0])]
    sizes = np.abs(a.values).reshape(-1, len(a.output_names)).sum(0)
    return a[..., int(np.argmax(sizes))]


def top(sizes: Array, most: int) -> tuple[Array, Array]:
    """The positions of the largest ``most`` sizes, largest first, and those of the rest."""
    check_count("max_features", most)
    order = np.argsort(-np.abs(sizes), kind="stable")
    return order[:most], order[most:]


def footnote(ax: Axes, *notes: str) -> None:
    """Below the x axis, with a line for each note that is not empty."""
    note = wrapped("\n".join(filter(None, notes)), max(length_of(ax.xaxis), 2), "small")
    if not note:
        return
    place: dict[str, Any] = {
        "xycoords": ("axes fraction", ax.xaxis.label),
        "xytext": (0, -4),
        "textcoords": "offset points",
    }
    ax.annotate(note, (0.5, 0), **place, ha="center", va="top", **text(fontsize="small", color=INK))


def largest_of(n: int, total: int) -> str:
    """The note of a figure that leaves features out."""
    return tr("The largest {n:,} of {total:,} features", n=n, total=total) if n < total else ""


def method_name(a: Attribution) -> str:
    return tr(a.info.label)


def unit_of(a: Attribution) -> str:
    return tr(a.info.unit or a.scale)


def warnings_of(a: Attribution) -> list[str]:
    """What a figure of one input must say about how far its values hold."""
    notes = a.diagnostics
    said = []
    if np.any(notes.get("poor_fit", False)):
        said.append(tr("Poor fit (R² {r2:.2f}): read with care", r2=float(np.min(notes["r2"]))))
    elif np.any(notes.get("noisy", False)):
        said.append(tr("Weights are hard to tell from noise"))
    if "steps" in notes and not np.all(notes["converged"]):
        said.append(tr("Not converged: gap {gap:.1%}", gap=float(np.max(notes["gap"]))))
    if not np.any(a.values):
        said.append(tr("All values are zero"))
    return said


def panels(ax: GivenAxes, n: int, width: float, height: float, most_columns: int = 4) -> AxesArray:
    """A flat array of n axes: those given, or a new grid."""
    if ax is not None:
        given = np.asarray(ax, object).ravel()
        if len(given) < n:
            raise ArgumentError(f"This figure has {n} panels, so ax must be an array of that many axes.")
        return given[:n]
    rows = -(-n // most_columns)
    columns = -(-n // rows)
    figure = _figure(width * columns, height * rows)
    cells: AxesArray = figure.subplots(rows, columns, squeeze=False).ravel()
    for spare in cells[n:]:
        spare.remove()
    return cells[:n]
