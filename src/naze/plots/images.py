"""Figures of images and signals with their attributions laid over them."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from scipy.ndimage import gaussian_filter

from naze.plots import style
from naze.plots.style import DOWN, INK, UP, AxesArray, GivenAxes, name, text
from naze.results.attribution import Attribution
from naze.results.items import ImageAttribution, ItemAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr

MAX_SIDE = 700
"""Pixels drawn along an image's longer side."""
MAX_PANELS = 16
HOT = LinearSegmentedColormap.from_list("hot", [to_rgba(UP, 0), to_rgba(UP, 0.6), to_rgba("#FFE066", 0.85)])
BOTH = LinearSegmentedColormap.from_list(
    "both", [to_rgba(DOWN, 0.9), to_rgba(DOWN, 0.55), to_rgba("white", 0), to_rgba(UP, 0.55), to_rgba(UP, 0.9)]
)


Item = TypeVar("Item", bound=ItemAttribution)


def single(a: Attribution, kind: type[Item]) -> Item:
    if not isinstance(a, kind) or len(a.as_rows()) != 1:
        raise ArgumentError(f"This figure takes the {kind.__name__} of one input. Pick one, as in a[0].")
    return a.as_rows()[0]


def picture(a: ImageAttribution) -> Array:
    """The input as RGB from 0 to 1. A tensor's range is stretched, since its normalisation is unknown."""
    pixels = shrunk(_flat(a, a.channels_last()))
    if a.is_photo and a.data.dtype == np.uint8:
        pixels = pixels / 255
    else:
        pixels = (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    return np.asarray(pixels[..., :3] if pixels.shape[2] in (3, 4) else pixels.mean(2, keepdims=True).repeat(3, 2))


def _flat(a: ImageAttribution, values: Array) -> Array:
    """Of a volume, the slice in which the values are strongest."""
    if a.heat().ndim != 3:
        return values
    return np.asarray(values[int(np.abs(a.heat()).sum((1, 2)).argmax())])


def shrunk(pixels: Array) -> Array:
    step = -(-max(pixels.shape[:2]) // MAX_SIDE)
    return pixels[::step, ::step]


def show(ax: Axes, a: ImageAttribution, pixels: Array, **options: Any) -> AxesImage:
    height, width = a.channels_last().shape[-3:-1]
    ax.set_axis_off()
    return ax.imshow(pixels, extent=(0, width, height, 0), **options)


def _heat(a: ImageAttribution) -> Array:
    """Values by pixel are speckled, so they are drawn a little smoothed."""
    heat = _flat(a, a.heat())
    if heat.ndim != 2:
        return heat
    heat = shrunk(heat)
    return np.asarray(gaussian_filter(heat, max(heat.shape) / 250)) if _is_speckled(a) else heat


def _is_speckled(a: ImageAttribution) -> bool:
    return a.info.by_area and a.info.function != "attention"


def _pixels_per_value(a: ImageAttribution) -> float:
    """The same attribution is spread more thinly over a larger copy of a photo."""
    if not (a.is_photo and a.info.by_area):
        return 1
    top, bottom, left, right = a.diagnostics["box"]
    return float((bottom - top) * (right - left))


def _limits(heats: list[Array], speckled: bool) -> Normalize:
    quantile = 0.995 if speckled else 1
    peaks = [float(np.quantile(np.abs(heat), quantile)) or float(np.abs(heat).max()) for heat in heats]
    top = max(peaks) or 1
    signed = any(heat.min() < 0 for heat in heats)
    return Normalize(-top if signed else 0, top)


def caption(a: ItemAttribution) -> str:
    """The class and its probability, and below them anything that the reader must know."""
    label = a.label()
    chance = ""
    if not np.isnan(a.diagnostics.get("probability", np.nan)):
        label, _, chance = label.rpartition(" (")
    label = tr("class {name}", name=label) if label.isdigit() else name(label.split(", ")[0], 26)
    if chance:
        label += f" ({chance}"
    lines = [label, *style.warnings_of(a)]
    if isinstance(a, ImageAttribution) and a.heat().ndim == 3:
        lines.append(tr("The strongest of {n:,} slices", n=len(a.heat())))
    return "\n".join(lines)


def overlay(a: ImageAttribution, *, ax: Axes | None = None) -> Axes:
    """Draw one image under its values, with the class, its probability and a colour bar.

    A signal is drawn as a line, and a volume as the slice in which the values are strongest.

    Args:
        a: The attribution of one photo or tensor.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on. They hold two images: the input in grey, and the values over it.

    Examples:
        >>> ax = naze.plots.overlay(naze.grad_cam(net, images)[0])
        >>> ax.images[-1].get_array().shape
        (16, 16)
    """
    a = single(a, ImageAttribution)
    heat = _heat(a)
    ax = style.axes(ax, 6.5, 4.6 if heat.ndim == 2 else 3)
    image = _draw(ax, a, heat, _limits([heat], _is_speckled(a)))
    ax.set_title(caption(a), **text())
    style.colour_bar(ax, image, f"{style.method_name(a)} ({style.unit_of(a)})")
    return ax


def _draw(ax: Axes, a: ImageAttribution, heat: Array, limits: Normalize) -> AxesImage:
    signed = bool(limits.vmin)
    colours: dict[str, Any] = {"cmap": BOTH if signed else HOT, "norm": limits}
    if heat.ndim > 2:
        raise ArgumentError(
            f"naze draws signals and images, and this input has shape {a.data.shape}. Draw a slice of it."
        )
    if heat.ndim == 1:
        ax.plot(a.channels_last(), color=INK, linewidth=0.9)
        return ax.imshow(heat[None], extent=(-0.5, len(heat) - 0.5, *ax.get_ylim()), aspect="auto", **colours)
    grey = picture(a).mean(2)
    show(ax, a, 0.45 + 0.55 * grey if signed else 0.75 * grey, cmap="gray", vmin=0, vmax=1)
    if a.is_photo:
        _outline_seen_part(ax, a, INK if signed else "white")
    return show(ax, a, heat, **colours)


def _outline_seen_part(ax: Axes, a: ImageAttribution, colour: str) -> None:
    """A dotted box, if the model saw only a part of the photo."""
    top, bottom, left, right = a.diagnostics["box"]
    height = bottom - top
    width = right - left
    if height * width < 0.99 * a.data.shape[0] * a.data.shape[1]:
        ax.add_patch(Rectangle((left, top), width, height, fill=False, color=colour, linestyle=":"))


def grid(
    results: ImageAttribution | Sequence[ImageAttribution] | Mapping[str, ImageAttribution], *, ax: GivenAxes = None
) -> AxesArray:
    """Draw images under their values side by side: several inputs, classes or methods.

    Panels of one method share their colour scale.

    Args:
        results: An attribution of photos or tensors, a list of them, or a dict of them by title. Each input of each
            gets a panel, up to 16 in all.
        ax: An array of axes, one for each panel. By default a new figure is made.

    Returns:
        The axes drawn on, as an array of shape (panels,).

    Examples:
        >>> axes = naze.plots.grid([naze.grad_cam(net, images), naze.saliency(net, images)])
        >>> axes.shape
        (4,)
    """
    given = [results] if isinstance(results, ImageAttribution) else results
    named = given.items() if isinstance(given, Mapping) else [(None, a) for a in given]
    panels = [(title, one) for title, a in named for one in a.as_rows()]
    total = len(panels)
    panels = panels[:MAX_PANELS]
    first_title = panels[0][0] or ""
    axes = style.panels(ax, len(panels), width=3.3, height=2.7 + 0.2 * first_title.count("\n"))
    heats = [_heat(one) for _, one in panels]
    methods = [(one.method, one.diagnostics.get("layer")) for _, one in panels]
    for i, ((title, one), heat) in enumerate(zip(panels, heats, strict=True)):
        alike = [j for j, method in enumerate(methods) if method == methods[i]]
        in_own_pixels = [heats[j] * _pixels_per_value(panels[j][1]) / _pixels_per_value(one) for j in alike]
        limits = _limits(in_own_pixels, _is_speckled(one))
        image = _draw(axes[i], one, heat, limits)
        axes[i].set_title(f"{title or style.method_name(one)}\n{caption(one)}", **text(fontsize="small"))
        style.colour_bar(axes[i], image, "").ax.tick_params(labelsize="x-small")
    if total > len(panels):
        axes[0].figure.supxlabel(
            tr("The first {n:,} of {total:,}", n=len(panels), total=total), **text(fontsize="small")
        )
    return axes
