"""The figure of drift: each feature's share in the change, beside its two distributions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from naze.plots import style
from naze.plots.bars import signed_bars
from naze.plots.lettering import inches, wrapped
from naze.plots.style import GREY, INK, LEVELS, name, text
from naze.results.drift import Drift, Movement
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr

BEFORE = GREY
AFTER = LEVELS[2]
STRIP_START = 0.2
"""Inches to the right of the axes."""
STRIP_WIDTH = 1.4


def drift(result: Drift, *, max_features: int = 10, target: Any = None, ax: Axes | None = None) -> Axes:
    """Draw each feature's share in the change of the mean output, with a 95% interval.

    Beside each bar are the shares of the rows before and after, in the feature's tenths or its commonest categories.

    Args:
        result: The result of `naze.drift`.
        max_features: How many features get a bar of their own. The others share one.
        target: The name of the output to draw, where there are several. By default the one with the largest values.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> ax = naze.plots.drift(naze.drift(model, X, X.assign(age=X["age"] + 15)))
        >>> ax.get_yticklabels()[0].get_text()
        'age'
    """
    if not isinstance(result, Drift):
        raise ArgumentError(f"This figure takes the result of naze.drift; got a {type(result).__name__}.")
    one = result.one_output(target)
    shown, hidden = style.top(one.values, max_features)
    labels = [name(one.feature_names[j]) for j in shown]
    sizes = one.values[shown]
    errors = one.std_error[shown]
    if len(hidden):
        labels.append(tr("{n:,} more", n=len(hidden)))
        sizes = np.append(sizes, one.values[hidden].sum())
        errors = np.append(errors, 0)
    ax = style.row_axes(ax, labels, tr("Contribution to the change"), width=10.5, pitch=0.44)
    signed_bars(ax, sizes, errors)
    ax.axvline(0, color=GREY, linewidth=0.8)
    style.set_title(ax, one._headline(), "left")
    for y, j in enumerate(shown):
        _distributions(ax, y, one.movements[j], one._movement_text(j))
    marks = [Patch(color=BEFORE), Patch(color=AFTER)]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 0), "ncols": 2}
    style.legend(ax, handles=marks, labels=[tr("before"), tr("after")], **place)
    return ax


def _distributions(ax: Axes, y: int, movement: Movement, caption: str) -> None:
    """A small pair of histograms to the right of row y."""
    from_the_edge = ax.figure.dpi_scale_trans + ScaledTranslation(1, 0, ax.transAxes)  # type: ignore[arg-type]
    beside = blended_transform_factory(from_the_edge, ax.transData)
    strip = ax.inset_axes((STRIP_START, y - 0.38, STRIP_WIDTH, 0.76), transform=beside)
    strip.set_axis_off()
    x = np.arange(movement.shares.shape[1])
    strip.bar(x - 0.2, movement.shares[0], 0.4, color=BEFORE)
    strip.bar(x + 0.2, movement.shares[1], 0.4, color=AFTER)
    where = (STRIP_START + STRIP_WIDTH + 0.1, y)
    look = text(fontsize="small", color=INK)
    caption = wrapped(caption, 2.8, "small", most_lines=2)
    style.make_room(ax, "right", inches(caption, "small") - 1.8)
    ax.annotate(caption, where, xycoords=beside, va="center", annotation_clip=False, **look)
