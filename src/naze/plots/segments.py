"""Figures of an image's segments, for LIME, black-box SHAP and occlusion."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from skimage.segmentation import find_boundaries

from naze.plots import style
from naze.plots.images import caption, picture, show, shrunk, single
from naze.plots.style import DOWN, UP, text
from naze.results.base import number
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr
from naze.runtime.validation import check_count


def _parts(a: ImageAttribution, needs: str = "segments") -> tuple[ImageAttribution, Array, Array]:
    a = single(a)
    if needs not in a.diagnostics or a.diagnostics["segments"].ndim != 2:
        raise ArgumentError(f"This figure needs an image's {needs}, which naze.lime gives; this is {a.method!r}.")
    return a, picture(a).copy(), shrunk(a.diagnostics["segments"])


def segments(a: ImageAttribution, *, ax: Any = None) -> Any:
    """The image with the borders of its segments."""
    a, pixels, labels = _parts(a)
    pixels[find_boundaries(labels)] = to_rgb("#FFE066")
    show(ax := style.axes(ax, 6, 4.4), a, pixels)
    ax.set_title(tr("{n:,} segments", n=len(a.diagnostics["weights"])), **text())
    return ax


def regions(a: ImageAttribution, *, n: int = 5, ax: Any = None) -> Any:
    """The n segments that speak most for the class, and the n that speak most against it; the rest is faded."""
    from matplotlib.patches import Patch

    check_count("n", n)
    (a, original, labels), marks = _parts(a), []
    pixels, weights = 0.7 + 0.3 * original.mean(2, keepdims=True).repeat(3, 2), a.diagnostics["weights"]
    for sign, colour in ((1, UP), (-1, DOWN)):
        top = np.argsort(-sign * weights, kind="stable")[:n]
        inside = np.isin(labels, top[sign * weights[top] > 0])
        pixels[inside] = 0.8 * original[inside] + 0.2 * np.array(to_rgb(colour))
        pixels[find_boundaries(inside, connectivity=2)] = to_rgb(colour)
        marks.append(Patch(color=colour))
    show(ax := style.axes(ax, 6, 4.7), a, pixels)
    ax.set_title(caption(a), **text())
    style.legend(
        ax, handles=marks, labels=[tr("For"), tr("Against")], loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2
    )
    return ax


def neighbours(a: ImageAttribution, *, ax: Any = None) -> Any:
    """Some of LIME's neighbours, from the lowest output to the highest. Absent segments are drawn grey."""
    a, pixels, labels = _parts(a, "neighbours")
    masks = a.diagnostics["neighbours"]
    axes = style.panels(ax, len(masks), 1.9, 1.9, len(masks))
    for panel, mask, output in zip(axes, masks, a.diagnostics["neighbour_outputs"], strict=True):
        show(panel, a, np.where(np.append(mask, True)[labels][..., None], pixels, 0.5))
        panel.set_title(number(output), **text(fontsize="medium"))
    axes[0].figure.suptitle(style.quantity(a.scale, a.output_names), **text())
    return axes
