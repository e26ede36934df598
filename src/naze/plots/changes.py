"""What would change an outcome."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from naze.plots import style
from naze.plots.lettering import names, wrapped
from naze.results.base import number, positions
from naze.results.counterfactuals import Counterfactuals
from naze.results.counterfactuals import _texts as in_full
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr

_OF_DETECTORS = ("path length", "normality", "anomaly score")
_MOST_MOVES = 6
_MOST_FEATURES = 15


def changes(ways: Counterfactuals, *, row: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw where each option takes one input; or for several inputs, how often their best answers change each feature.

    Args:
        ways: What `naze.counterfactuals` returned.
        row: The position of the input to draw; by default all of them.
        ax: The axes to draw on; by default a new figure.

    Returns:
        The axes.

    Examples:
        >>> ways = naze.counterfactuals(model, X[:5], background=X, n_options=2)
        >>> naze.plots.changes(ways, row=0).figure.savefig("ways.png")
    """
    if not isinstance(ways, Counterfactuals):
        raise ArgumentError("This figure takes what naze.counterfactuals returns.")
    if row is None and len(ways.before) > 1:
        return _counts(ways, ax)
    return _options(ways, int(positions(row or 0, len(ways.before), "row")), ax)


def _label(ways: Counterfactuals, k: int) -> str:
    moves = [_move(ways, k, int(j)) for j in np.flatnonzero(ways.changed[k])]
    if len(moves) > _MOST_MOVES:
        moves[_MOST_MOVES - 1 :] = [tr("and {n} more changes", n=len(moves) - _MOST_MOVES + 1)]
    return "\n".join(moves)


def _move(ways: Counterfactuals, k: int, j: int) -> str:
    """A new number keeps all its digits, since a rounded one may fall short."""
    before, after = ways.before[ways.source[k], j], ways.after[k, j]
    old, new = names([before, after])
    if isinstance(after, float) and after == after:
        new = in_full(before, after)[1]
    elif style.name(after) != style.name(before):
        new = style.name(after)
    return f"{style.name(ways.feature_names[j])}: {old} → {new}"


def _options(ways: Counterfactuals, row: int, ax: Axes | None) -> Axes:
    options, start = ways.options_of(row), ways.prediction_before[row]
    labels = [_label(ways, k) for k in options] or [tr("As it is")]
    is_range = isinstance(ways.target, tuple)
    is_of_class = not is_range and ways.scale not in _OF_DETECTORS
    quantity = style.quantity(ways.scale, (str(ways.target[row]),) if is_of_class else ("output",))
    labels = [wrapped(label, style.LABEL_WIDTH) for label in labels]
    pitch = 0.45 + 0.16 * max(label.count("\n") for label in labels)
    ax = style.row_axes(ax, labels, style.capitalised(quantity), width=8.5, pitch=pitch + 0.15)
    ax.plot([start] * len(labels), range(len(labels)), "o", color=style.GREY)
    for place, k in enumerate(options):
        end = ways.prediction[k]
        colour = style.UP if end > start else style.DOWN
        arrow = {"arrowstyle": "-|>", "color": colour, "linewidth": 2, "shrinkA": 4, "shrinkB": 0}
        ax.annotate("", (end, place), (start, place), arrowprops=arrow)
        ax.update_datalim([(end, place)])
        side = 1 if end > start else -1
        beside: dict[str, Any] = {"textcoords": "offset points", "va": "center", "ha": "left" if side > 0 else "right"}
        ax.annotate(number(end), (end, place), (4 * side, 0), **beside, **style.text(color=colour))
        note = ways.quality(k)
        below: dict[str, Any] = {
            "textcoords": "offset points",
            "xycoords": ("axes fraction", "data"),
            "va": "top",
            "ha": "center",
        }
        ax.annotate(note, (0.5, place), (0, -5), **below, **style.text(fontsize="small", color=style.INK))
    for end in ways.target if is_range else [ways.threshold or np.inf]:
        if np.isfinite(end):
            ax.axvline(end, color=style.INK, linewidth=0.8, linestyle=":")
    ax.margins(x=0.15)
    ax.autoscale(axis="x")
    style.set_title(ax, ways.heading(row))
    style.footnote(ax, ways.verdict(row))
    return ax


def _counts(ways: Counterfactuals, ax: Axes | None) -> Axes:
    best = np.flatnonzero(np.diff(ways.source, prepend=-1))
    counts = ways.changed[best].sum(0)
    shown = style.top(counts, _MOST_FEATURES)[0][: max(np.count_nonzero(counts), 1)]
    labels = [style.name(ways.feature_names[j]) for j in shown]
    ax = style.row_axes(ax, labels, tr("Rows whose best answer changes the feature"))
    ax.bar_label(ax.barh(range(len(shown)), counts[shown], color=style.DOWN), padding=3, **style.text())
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.set_xlim(0, 1.1 * max(counts.max(), 1))
    style.footnote(ax, ways.summary())
    return ax
