"""The figure of a volume or a video: some of its slices, side by side."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize
from matplotlib.image import AxesImage

from naze.plots import style
from naze.plots.captions import finish, single
from naze.plots.pictures import Look, Window, backdrop, heat_of, in_window, limits_of, window_of
from naze.plots.style import text
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr

GAP = 0.03
"""Between slices, as a share of their width."""


def slices(
    a: ImageAttribution,
    *,
    axis: int = 0,
    at: int | Sequence[int] = 6,
    spacing: tuple[float, float, float] = (1, 1, 1),
    window: Window | None = None,
    cmap: str | Colormap | None = None,
    opacity: float = 0.6,
    pooling: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw slices of a volume, or frames of a video, under their values. All share one window and one colour scale.

    Args:
        a: The attribution of one volume.
        axis: Which of its three axes is cut, not counting the channels.
        at: The positions of the slices. A number takes so many of the strongest, kept a little apart.
        spacing: The size of a voxel along each axis, so that slices keep their proportions.
        window: The levels drawn black and white. By default those that leave out 0.5% at either end.
        cmap: A matplotlib colour map, or its name.
        opacity: Of the strongest values, from 0 to 1. Weaker ones fade.
        pooling: The share of each side over which values are averaged, as for `overlay`.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> from torch import nn
        >>> scanner = nn.Sequential(nn.Conv3d(1, 4, 3), nn.Tanh(), nn.AdaptiveAvgPool3d(1), nn.Flatten())
        >>> ax = naze.plots.slices(naze.saliency(scanner, torch.randn(1, 1, 8, 12, 12)), axis=1, at=[2, 9])
        >>> [label.get_text() for label in ax.texts[:2]]
        ['2', '9']
    """
    a = single(a, ImageAttribution)
    look = Look(cmap, opacity, window, pooling)
    heat = heat_of(a, pooling)
    if heat.ndim != 3:
        raise ArgumentError(f"This figure takes a volume, and the input has shape {a.data.shape}. Use a.plot().")
    if not isinstance(axis, Integral) or not -3 <= axis < 3:
        raise ArgumentError(f"axis must be 0, 1 or 2; got {axis!r}.")
    if np.shape(spacing) != (3,) or min(spacing) <= 0:
        raise ArgumentError(f"spacing must be three sizes above 0, as in (5, 0.7, 0.7); got {spacing!r}.")
    positions = _positions(heat, axis % 3, at)
    height, width = np.delete(np.multiply(heat.shape, spacing), axis)
    rows, columns = _tiling(len(positions), height / width)
    inches = min(8 / columns, 4.5, 7 / rows * width / height)
    ax = style.axes(ax, max(inches * columns, 3) + 1.4, max(inches * rows * height / width, 1.8) + 1)
    return finish(ax, a, draw(ax, a, heat, limits_of([heat], a), look, axis % 3, positions, spacing))


def _positions(heat: Array, axis: int, at: Any) -> list[int]:
    strengths = np.abs(np.moveaxis(heat, axis, 0)).sum((1, 2))
    n = len(strengths)
    if isinstance(at, Integral) and int(at) > 0:
        return _strongest(strengths, min(int(at), n))
    if np.ndim(at) != 1 or not len(at) or not all(isinstance(each, Integral) and -n <= int(each) < n for each in at):
        raise ArgumentError(f"at must be a number of slices, or list positions from 0 to {n - 1}; got {at!r}.")
    return [int(each) % n for each in at]


def _strongest(strengths: Array, count: int) -> list[int]:
    """Neighbouring slices look alike, so each one taken rules out as many as still leaves enough."""
    reach, chosen = (len(strengths) // count - 1) // 2, []
    left = strengths.astype(float)
    for _ in range(count):
        chosen.append(int(left.argmax()))
        left[max(chosen[-1] - reach, 0) : chosen[-1] + reach + 1] = -1
    return sorted(chosen)


def _tiling(n: int, tallness: float) -> tuple[int, int]:
    """Rows and columns, for a whole that is about as wide as a slide."""
    rows = int(np.clip(round(np.sqrt(n / tallness / 1.6)), 1, n))
    columns = -(-n // rows)
    return -(-n // columns), columns


def draw(
    ax: Axes,
    a: ImageAttribution,
    heat: Array,
    limits: Normalize,
    look: Look,
    axis: int = 0,
    positions: list[int] | None = None,
    spacing: tuple[float, float, float] = (1, 1, 1),
) -> AxesImage:
    positions = positions or _positions(heat, axis, 6)
    height, width = np.delete(np.multiply(heat.shape, spacing), axis)
    rows, columns = _tiling(len(positions), height / width)
    window, gap = window_of(a, look.window), GAP * width
    number = {"color": "white", "va": "top", "bbox": {"facecolor": "black", "alpha": 0.6, "pad": 1.5, "linewidth": 0}}
    for j, position in enumerate(positions):
        top, left = j // columns * (height + gap), j % columns * (width + gap)
        place = (left, left + width, top + height, top)
        pixels = in_window(a, a.channels_last().take(position, axis), window)
        ax.imshow(backdrop(pixels, limits), extent=place)
        image = ax.imshow(heat.take(position, axis), look.colours(limits), limits, extent=place)
        ax.text(left + gap, top + gap, str(position), **text(fontsize="small", **number))
    ax.set(xlim=(0, columns * (width + gap) - gap), ylim=(rows * (height + gap) - gap, 0))
    ax.set_axis_off()
    n, total = len(positions), heat.shape[axis]
    note = tr("{n:,} of {total:,} slices or frames, along axis {axis}", n=n, total=total, axis=axis)
    below: dict[str, Any] = {"xycoords": "axes fraction", "xytext": (0, -4), "textcoords": "offset points"}
    ax.annotate(note, (0.5, 0), ha="center", va="top", **below, **text(fontsize="small", color=style.INK))
    return image
