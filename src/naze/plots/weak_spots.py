"""The figure of weak spots."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from naze.plots import style
from naze.plots.style import GREY, INK, UP, name, text
from naze.results.weak_spots import WeakSpots
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr


def weak_spots(spots: WeakSpots, *, ax: Axes | None = None) -> Axes:
    """Draw each spot's error with its 95% interval, above that of all rows.

    Args:
        spots: The result of `naze.weak_spots`.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> garbled = y.where(X["plan"] != "pro", 1 - y)
        >>> ax = naze.plots.weak_spots(naze.weak_spots(model, X, garbled))
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['plan = pro', 'all rows']
    """
    if not isinstance(spots, WeakSpots):
        raise ArgumentError(f"This figure takes the result of naze.weak_spots; got a {type(spots).__name__}.")
    labels = ["\n".join(name(repr(condition)) for condition in spot.conditions) for spot in spots]
    pitch = 0.3 + 0.16 * max((len(spot.conditions) for spot in spots), default=1)
    ax = style.row_axes(ax, [*labels, tr("all rows")], style.capitalised(tr(spots.scale)), width=8.5, pitch=pitch)
    overall = spots.losses.mean()
    errors = np.array([*(spot.error for spot in spots), overall])
    lows = np.array([*(spot.low for spot in spots), overall])
    highs = np.array([*(spot.high for spot in spots), overall])
    counts = [*(spot.members.sum() for spot in spots), len(spots.losses)]
    y = np.arange(len(errors))
    ax.barh(y, errors, height=0.6, color=[UP] * len(spots) + [GREY])
    ax.hlines(y, lows, highs, color=INK, linewidth=1)
    ax.axvline(overall, color=INK, linewidth=0.8, linestyle=":")
    for i, count in enumerate(counts):
        caption = tr("{error} ({n:,} rows)", error=spots._text(errors[i]), n=count)
        ax.annotate(caption, (highs[i], i), (5, 0), textcoords="offset points", va="center", **text(fontsize="small"))
    ax.set_xlim(0, 1.35 * highs.max() or 1)
    if spots.scale == "error rate":
        ax.set_xticks([tick for tick in ax.get_xticks() if tick <= min(1, ax.get_xlim()[1])])
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0 if highs.max() > 0.05 else None))
    if not len(spots):
        style.footnote(ax, tr("No rule was confirmed. A small or mild spot may need more rows to show."))
    return ax
