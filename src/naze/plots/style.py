"""What all figures share: colours, fonts, axes, and the naming of units."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from naze.data.column import cell_text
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
_detached = ContextVar("detached", default=False)

AxesArray: TypeAlias = Array
"""A flat array of matplotlib axes, one for each panel of a figure."""
GivenAxes: TypeAlias = Sequence[Axes] | AxesArray | None


@cache
def _japanese_font() -> str:
    """The packaged font is found without importing its package, which would change the global settings."""
    package = find_spec("matplotlib_fontja")
    assert package is not None and package.origin is not None
    path = Path(package.origin).parent / "fonts" / "ipaexg.ttf"
    font_manager.fontManager.addfont(path)
    return font_manager.FontProperties(fname=path).get_name()


def text(**more: Any) -> dict[str, Any]:
    """Properties for any text: the user's font, then the Japanese one, and ``$`` left as it is."""
    return {
        "fontfamily": [*mpl.rcParams["font.family"], _japanese_font()],
        "parse_math": False,
        "usetex": False,
        **more,
    }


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
        return Figure((width, height), layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes(ax: Axes | None, width: float = 7.5, height: float = 4.2) -> Axes:
    ax = _figure(width, height).subplots() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def row_axes(ax: Axes | None, labels: list[str], unit: str, width: float = 7.5, pitch: float = 0.36) -> Axes:
    """Axes with one labelled row for each feature, the first at the top."""
    ax = axes(ax, width, 1.3 + pitch * len(labels))
    ax.set_yticks(range(len(labels)), labels, **text())
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    label_axis(ax.xaxis, unit)
    return ax


def label_axis(axis: Axis, label: str) -> None:
    """A numeric axis whose ticks are whole numbers as they are, with no offset to add in one's head."""
    axis.set_label_text(label, **text())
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
    for label in (*box.get_texts(), box.get_title()):
        label.set(**text())


def colour_bar(ax: Axes, image: ScalarMappable, label: str) -> Colorbar:
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.03, 1)))
    label_axis(bar.ax.yaxis, label)
    bar.outline.set_visible(False)
    return bar


def name(value: Any, most: int = 32) -> str:
    return tr("missing") if value != value else cell_text(value, most)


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


def footnote(ax: Axes, note: str) -> None:
    place: dict[str, Any] = {
        "xycoords": ("axes fraction", ax.xaxis.label),
        "xytext": (0, -4),
        "textcoords": "offset points",
    }
    ax.annotate(note, (0.5, 0), **place, ha="center", va="top", **text(fontsize="small", color=INK))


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
