"""Figures of an image's segments, for LIME, black-box SHAP and occlusion."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from skimage.segmentation import find_boundaries

from naze.plots import style
from naze.plots.captions import caption, single
from naze.plots.images import outline_target, show
from naze.plots.pictures import picture, shrunk
from naze.plots.style import DOWN, UP, AxesArray, GivenAxes, text
from naze.results.base import number
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr
from naze.runtime.validation import check_count


def _segmented(a: ImageAttribution, needs: str = "segments") -> tuple[ImageAttribution, Array, Array]:
    a = single(a, ImageAttribution)
    if needs not in a.diagnostics or a.diagnostics["segments"].ndim != 2:
        raise ArgumentError(f"This figure needs an image's {needs}, which naze.lime gives; this is {a.method!r}.")
    return a, picture(a).copy(), shrunk(a.diagnostics["segments"])


def segments(a: ImageAttribution, *, ax: Axes | None = None) -> Axes:
    """Draw an image with the borders of its segments.

    Args:
        a: The attribution of one image by a method that masks segments: LIME, black-box SHAP or occlusion.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> ax = naze.plots.segments(naze.lime(redness, photo, segments="grid", n_segments=6))
        >>> ax.get_title()
        '6 segments'
    """
    a, pixels, labels = _segmented(a)
    pixels[find_boundaries(labels)] = to_rgb("#FFE066")
    ax = style.axes(ax, 6, 4.4)
    show(ax, a, pixels)
    outline_target(ax, a)
    ax.set_title(tr("{n:,} segments", n=len(a.diagnostics["weights"])), **text())
    return ax


def regions(a: ImageAttribution, *, n: int = 5, ax: Axes | None = None) -> Axes:
    """Draw the segments that speak most for the class and most against it, and fade the rest of the image.

    Args:
        a: The attribution of one image by a method that masks segments: LIME, black-box SHAP or occlusion.
        n: The most segments to mark on each side.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> ax = naze.plots.regions(naze.lime(redness, photo, segments="grid", n_segments=6), n=2)
        >>> [label.get_text() for label in ax.get_legend().get_texts()]
        ['For', 'Against']
    """
    check_count("n", n, required=True)
    a, original, labels = _segmented(a)
    pixels = 0.6 + 0.15 * original + 0.25 * original.mean(2, keepdims=True)
    weights = a.diagnostics["weights"]
    marks = []
    for sign, colour in ((1, UP), (-1, DOWN)):
        top = np.argsort(-sign * weights, kind="stable")[:n]
        inside = np.isin(labels, top[sign * weights[top] > 0])
        pixels[inside] = 0.8 * original[inside] + 0.2 * np.array(to_rgb(colour))
        pixels[find_boundaries(inside, connectivity=2)] = to_rgb(colour)
        marks.append(Patch(color=colour))
    ax = style.axes(ax, 6, 4.7)
    show(ax, a, pixels)
    outline_target(ax, a)
    ax.set_title(caption(a), **text())
    style.legend(
        ax, handles=marks, labels=[tr("For"), tr("Against")], loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2
    )
    return ax


def neighbours(a: ImageAttribution, *, ax: GivenAxes = None) -> AxesArray:
    """Draw some of the masked images that LIME showed the model, from the lowest output to the highest.

    Absent segments are drawn grey, whatever filled them.

    Args:
        a: The attribution of one image by `naze.lime`.
        ax: An array of axes, one for each of ``a[0].diagnostics["neighbours"]``. By default a new figure is made.

    Returns:
        The axes drawn on, as an array of shape (neighbours,).

    Examples:
        >>> axes = naze.plots.neighbours(naze.lime(redness, photo, segments="grid", n_segments=6))
        >>> axes[0].images[0].get_array().shape
        (40, 60, 3)
    """
    a, pixels, labels = _segmented(a, "neighbours")
    masks = a.diagnostics["neighbours"]
    axes = style.panels(ax, len(masks), width=1.9, height=1.9, most_columns=len(masks))
    for panel, mask, output in zip(axes, masks, a.diagnostics["neighbour_outputs"], strict=True):
        present = np.append(mask, True)[labels]  # the label -1 marks pixels that the model never saw
        show(panel, a, np.where(present[..., None], pixels, 0.5))
        panel.set_title(number(output), **text(fontsize="medium"))
    axes[0].figure.suptitle(style.quantity(a.scale, a.output_names), **text())
    return axes
