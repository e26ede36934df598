"""Figures of images with their attributions laid over them."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.patheffects import AbstractPathEffect, withStroke

from naze.plots import signals, style, volumes
from naze.plots.captions import caption as caption
from naze.plots.captions import finish
from naze.plots.captions import single as single
from naze.plots.lettering import wrapped
from naze.plots.pictures import BOTH as BOTH
from naze.plots.pictures import Look, Window, backdrop, heat_of, limits_of, picture, shrunk
from naze.plots.style import AxesArray, GivenAxes, text
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr
from naze.runtime.validation import check_flags, refuse

MAX_PANELS = 16
TARGET = "#00E5A0"
"""Of the outline of a box or a region that is explained. No colour map in common use has it at its strong end."""


def show(ax: Axes, a: ImageAttribution, pixels: Array, **options: Any) -> AxesImage:
    height, width = a.channels_last().shape[-3:-1]
    ax.set_axis_off()
    return ax.imshow(pixels, extent=(0, width, height, 0), **options)


def outline_target(ax: Axes, a: ImageAttribution) -> None:
    """The box or the region that is explained, if it is one."""
    edge: list[AbstractPathEffect] = [withStroke(linewidth=3.2, foreground="black")]
    if "target_box" in a.diagnostics:
        _draw_box(ax, a.diagnostics["target_box"], color=TARGET, linewidth=1.8, path_effects=edge)
    if "target_region" in a.diagnostics and a.diagnostics["target_region"].any():
        height, width = a.diagnostics["target_region"].shape
        region = np.pad(shrunk(a.diagnostics["target_region"]), 1).astype(float)
        rows, columns = (
            (np.arange(n) - 0.5) * size / (n - 2) for n, size in zip(region.shape, (height, width), strict=True)
        )
        ax.contour(columns, rows, region, [0.5], colors=TARGET, linewidths=1.8).set_path_effects(edge)
        ax.set(xlim=(0, width), ylim=(height, 0))


def _draw_box(ax: Axes, box: Array, **look: Any) -> None:
    top, bottom, left, right = box
    ax.add_artist(Rectangle((left, top), right - left, bottom - top, fill=False, **look))


def is_cropped(a: ImageAttribution) -> bool:
    return a.is_photo and _area_seen(a) < 0.99 * a.data.shape[0] * a.data.shape[1]


def _area_seen(a: ImageAttribution) -> float:
    top, bottom, left, right = a.diagnostics["box"]
    return float((bottom - top) * (right - left))


def _draw(ax: Axes, a: ImageAttribution, heat: Array, limits: Normalize, look: Look) -> AxesImage:
    if (n_axes := a.n_axes) != 2:
        return (signals.draw if n_axes == 1 else volumes.draw)(ax, a, heat, limits, look)
    show(ax, a, backdrop(picture(a, look.window), limits))
    image = show(ax, a, heat, cmap=look.colours(limits), norm=limits)
    if is_cropped(a):
        _draw_box(ax, a.diagnostics["box"], color="black", linewidth=0.9, alpha=0.5)
        _draw_box(ax, a.diagnostics["box"], color="white", linewidth=0.9, linestyle=(0, (3, 3)))
    outline_target(ax, a)
    return image


def overlay(
    a: ImageAttribution,
    *,
    cmap: str | Colormap | None = None,
    opacity: float = 0.8,
    window: Window | None = None,
    pooling: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one image under its values, with the target, its probability and a colour bar.

    A dashed box is the part that the model saw, and a green outline is the box or region explained. A signal is drawn
    by `traces`, and a volume by `slices`.

    Args:
        a: The attribution of one photo or tensor.
        cmap: A matplotlib colour map, or its name. By default "plasma"; or, for values of both signs, orange for and
            blue against.
        opacity: Of the strongest values, from 0 to 1. Weaker ones fade.
        window: The levels drawn black and white. By default 0 and 255 for bytes, and for any other one channel those
            that leave out 0.5% at either end.
        pooling: The share of the longer side over which values are averaged. By default 0.02 for the sizes of
            gradients, 0.05 for values by pixel that have both signs, and 0, which is none, for maps, segments
            and images of up to 32 pixels a side.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on. They hold two images: the input, and the values over it.

    Examples:
        >>> ax = naze.plots.overlay(naze.grad_cam(net, images)[0], cmap="turbo", opacity=0.6)
        >>> ax.images[-1].get_array().shape
        (16, 16)
    """
    a = single(a, ImageAttribution)
    if a.n_axes == 1:
        refuse("a signal", window=window)
        return signals.traces(a, cmap=cmap, opacity=opacity, pooling=pooling, ax=ax)
    if a.n_axes == 3:
        return volumes.slices(a, window=window, cmap=cmap, opacity=opacity, pooling=pooling, ax=ax)
    look = Look(cmap, opacity, window, pooling)
    heat = heat_of(a, pooling)
    wideness = float(np.clip(heat.shape[1] / heat.shape[0], 0.6, 2))
    if ax is None:
        ax = style.axes(None, 4.2 * wideness + 1.5, 4.7)
        cast(Figure, ax.figure).set_layout_engine("compressed")  # the usual one cuts the label beside a fixed aspect
    return finish(ax, a, _draw(ax, a, heat, limits_of([heat], a), look))


def grid(
    results: ImageAttribution | Sequence[ImageAttribution] | Mapping[str, ImageAttribution],
    *,
    cmap: str | Colormap | None = None,
    opacity: float = 0.8,
    window: Window | None = None,
    pooling: float | None = None,
    share: bool | None = None,
    ax: GivenAxes = None,
) -> AxesArray:
    """Draw images under their values side by side: several inputs, classes or methods.

    Args:
        results: An attribution of photos or tensors, a list of them, or a dict of them by title. Each input of each
            gets a panel, up to 16 in all.
        cmap: A matplotlib colour map, or its name, as for `overlay`.
        opacity: Of the strongest values, from 0 to 1.
        window: The levels drawn black and white, as for `overlay`.
        pooling: The share of the longer side over which values are averaged, as for `overlay`.
        share: Whether panels share a colour scale, which they never do across methods, layers, baselines or units. By
            default the classes of one input do, and so do the inputs of one result that have the same target. True
            adds all others, such as two models or two detected objects; False gives each panel its own.
        ax: An array of axes, one for each panel. By default a new figure is made.

    Returns:
        The axes drawn on, as an array of shape (panels,).

    Examples:
        >>> axes = naze.plots.grid([naze.grad_cam(net, images), naze.saliency(net, images)])
        >>> axes.shape
        (4,)
    """
    look = Look(cmap, opacity, window, pooling)
    check_flags(share=share is not None and share)
    given = [results] if isinstance(results, ImageAttribution) else results
    named = list(given.items()) if isinstance(given, Mapping) else [(None, a) for a in given]
    if not named or not all(isinstance(a, ImageAttribution) for _, a in named):
        raise ArgumentError("grid takes the attributions of images, signals or volumes: one, a list or a dict.")
    places = [(source, i) for source, (_, a) in enumerate(named) for i in range(len(a.as_rows()))]
    sources = [source for source, _ in places[:MAX_PANELS]]
    panels = [named[source][1].as_rows()[i] for source, i in places[:MAX_PANELS]]
    titles = [
        f"{named[j][0] or style.method_name(one)}\n{caption(one)}" for j, one in zip(sources, panels, strict=True)
    ]
    axes = _axes_for(ax, panels, max(title.count("\n") for title in titles))
    heats = [signals.by_channel(one, pooling) if one.n_axes == 1 else heat_of(one, pooling) for one in panels]
    scales = _scales(panels, sources, share)
    for i, one in enumerate(panels):
        alike = [j for j, scale in enumerate(scales) if scale == scales[i]]
        in_own_pixels = [heats[j] * _pixels_per_value(panels[j]) / _pixels_per_value(one) for j in alike]
        image = _draw(axes[i], one, heats[i], limits_of(in_own_pixels, one), look)
        axes[i].set_title(wrapped(titles[i], 2.9, "small"), **text(fontsize="small"))
        style.colour_bar(axes[i], image, "").ax.tick_params(labelsize="x-small")
    if len(places) > len(panels):
        axes[0].figure.supxlabel(
            tr("The first {n:,} of {total:,}", n=len(panels), total=len(places)), **text(fontsize="small")
        )
    return axes


def _axes_for(ax: GivenAxes, panels: list[ImageAttribution], more_lines: int) -> AxesArray:
    if all(one.n_axes == 2 for one in panels):
        tallness = max(np.divide(*one.channels_last().shape[:2]) for one in panels)
        height = 2.6 * float(np.clip(tallness, 0.5, 1.1)) + 0.4 + 0.18 * more_lines
        return style.panels(
            ax, len(panels), width=3.4, height=height, most_columns=3 if len(panels) in (5, 6, 9) else 4
        )
    n_rows = max(min(one.channels_last().shape[-1], signals.MOST_CHANNELS) for one in panels)
    return style.panels(ax, len(panels), width=6, height=max(1.6 + 0.3 * n_rows, 4), most_columns=2)


def _pixels_per_value(a: ImageAttribution) -> float:
    """The same attribution is spread more thinly over a larger copy of a photo."""
    return _area_seen(a) if a.is_photo and a.info.by_area else 1


def _scales(panels: list[ImageAttribution], sources: list[int], share: bool | None) -> list[int]:
    """The number of each panel's colour scale. ``sources`` says which result each is from.

    A result does not name its model, so two are known to be of one only where they ask about two classes of one input.
    """

    def kind(a: ImageAttribution) -> tuple[Any, ...]:
        formula = a.output_names[0] if a.function is not None and a.scale == "score" else None
        return a.method, a.diagnostics.get("layer"), a.scale, a.absent, a.is_photo, a.n_axes, formula

    def are_comparable(i: int, j: int) -> bool:
        one, other = panels[i], panels[j]
        if share is False or kind(one) != kind(other):
            return False
        if "target_box" in one.diagnostics or "target_region" in one.diagnostics:  # a small one's values are denser
            return bool(share)
        if one.output_names == other.output_names:
            return bool(share) or sources[i] == sources[j]
        return bool(share) or np.array_equal(one.data, other.data)

    scales: list[int] = []
    for i in range(len(panels)):
        scales.append(next((scales[j] for j in range(i) if are_comparable(i, j)), i))
    return scales
