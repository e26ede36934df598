"""The figure of a signal: one row for each channel, with the values along its trace."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize
from matplotlib.image import AxesImage

from naze.plots import style
from naze.plots.captions import finish, single
from naze.plots.pictures import Look, limits_of, pooled, sizes_or_values
from naze.plots.style import UP, name, text
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr
from naze.runtime.validation import check_positive

MOST_CHANNELS = 24
ALIKE = 10
"""Channels share one scale, as the leads of an ECG must, if four in five have a range within this factor."""
_WARM = LinearSegmentedColormap.from_list("warm", ["#FFB000", UP])


def traces(
    a: ImageAttribution,
    *,
    names: Sequence[str] | None = None,
    channels: Sequence[int | str] | None = None,
    rate: float | None = None,
    cmap: str | Colormap | None = None,
    opacity: float = 0.8,
    pooling: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a signal with one row for each channel, and that channel's values as colour behind its trace.

    A map such as Grad-CAM's has no channels, and lies behind all rows alike.

    Args:
        a: The attribution of one signal.
        names: Of all its channels, in order.
        channels: Those to draw, by position or name. By default all; of more than 24, those with the largest values.
        rate: Samples in a second, for an axis in seconds.
        cmap: A matplotlib colour map, or its name.
        opacity: Of the strongest values, from 0 to 1. Weaker ones fade.
        pooling: The share of the length over which values are averaged. By default 0.002 for gradients; 0 for none.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> from torch import nn
        >>> beats = nn.Sequential(nn.Conv1d(2, 4, 5), nn.Tanh(), nn.AdaptiveAvgPool1d(1), nn.Flatten())
        >>> ax = naze.plots.traces(naze.grad_x_input(beats, torch.randn(1, 2, 200)), names=["I", "II"], rate=100)
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['I', 'II']
    """
    a = single(a, ImageAttribution)
    if a.n_axes != 1:
        raise ArgumentError(f"This figure takes a signal, and the input has shape {a.data.shape}. Use a.plot().")
    check_positive("rate", rate)
    look = Look(cmap, opacity, pooling=pooling)
    heat = by_channel(a, pooling)
    labels = _labels(names, len(heat))
    shown = _chosen(channels, labels, heat)
    ax = style.axes(ax, 9, 1.7 + max(0.48 * len(shown), 1.3))
    image = draw(ax, a, heat, limits_of([heat[shown]], a), look, labels, shown, rate)
    return finish(ax, a, image)


def by_channel(a: ImageAttribution, pooling: float | None) -> Array:
    """(channels, length)."""
    values, (length, n_channels) = sizes_or_values(a), a.channels_last().shape
    if values.ndim == 1:
        return np.broadcast_to(pooled(a, values, pooling), (n_channels, length))
    return np.array([pooled(a, row, pooling) for row in np.moveaxis(values, a.channel_axis or 0, 0)])


def _labels(names: Sequence[str] | None, n: int) -> list[str]:
    if names is not None and (isinstance(names, str) or len(names) != n):
        raise ArgumentError(f"names must list one name for each of the {n} channels; got {names!r}.")
    return list(map(str, range(n) if names is None else names))


def _chosen(channels: Sequence[int | str] | None, labels: list[str], heat: Array) -> list[int]:
    if channels is None:
        return sorted(style.top(np.abs(heat).sum(1), MOST_CHANNELS)[0].tolist())
    positions: dict[int | str, int] = {j: j for j in range(len(labels))} | {label: j for j, label in enumerate(labels)}
    if np.ndim(channels) != 1 or not len(channels) or not all(each in positions for each in channels):
        raise ArgumentError(f"channels must list positions below {len(labels)}, or some of names=; got {channels!r}.")
    return [positions[each] for each in channels]


def draw(
    ax: Axes,
    a: ImageAttribution,
    heat: Array,
    limits: Normalize,
    look: Look,
    labels: list[str] | None = None,
    shown: list[int] | None = None,
    rate: float | None = None,
) -> AxesImage:
    labels = labels or _labels(None, len(heat))
    shown = shown or _chosen(None, labels, heat)
    signal = a.channels_last().T[shown].astype(float)
    step = 1 / (rate or 1)
    times = np.arange(signal.shape[1]) * step
    notes = [tr("The strongest {n:,} of {total:,} channels", n=len(shown), total=len(heat))]
    notes *= len(shown) == MOST_CHANNELS < len(heat)
    if len(heat) == 1 and labels == ["0"]:
        ax.plot(times, signal[0], color="black", linewidth=0.8)
        bottom, top = ax.get_ylim()
    else:
        notes.append(_draw_rows(ax, times, signal))
        if a.values.ndim == 1 and len(heat) > 1:
            notes.append(tr("This method does not tell the channels apart"))
        ax.set_yticks(range(len(shown)), [name(labels[j], 30) for j in shown], **text(fontsize="small"))
        ax.tick_params(axis="y", length=0)
        bottom, top = len(shown) - 0.5, -0.5
    style.name_axis(ax.xaxis, tr("Seconds") if rate else tr("Step"))
    style.footnote(ax, *notes)
    extent = (-step / 2, times[-1] + step / 2, bottom, top)
    colours = look.colours(limits, _WARM)
    peaks = _peaks(heat[shown], int(style.length_of(ax.xaxis) * 80))
    return ax.imshow(peaks, colours, limits, aspect="auto", interpolation="nearest", extent=extent)


def _draw_rows(ax: Axes, times: Array, signal: Array) -> str:
    """Returns what the reader must know of their scale."""
    spans = np.ptp(signal, axis=1, keepdims=True)
    moving = spans[spans > 0]
    is_shared = not len(moving) or np.mean(ALIKE * moving >= moving.max()) >= 0.8
    heights = (np.full_like(spans, spans.max()) if is_shared else spans) / 0.9
    middles = signal.min(1, keepdims=True) + spans / 2
    rows = np.arange(len(signal))[:, None] - (signal - middles) / np.where(heights > 0, heights, 1)
    ax.plot(times, rows.T, color="black", linewidth=0.7)
    for border in np.arange(len(signal) - 1) + 0.5:
        ax.axhline(border, color="#DDDDDD", linewidth=0.6)
    if is_shared:
        return tr("A row is {span} high, in the signal's units", span=name(float(heights.max())))
    return tr("Each row has its own scale")


def _peaks(heat: Array, width: int) -> Array:
    """The strongest value of each stretch that one pixel covers, so that none is lost in a long signal."""
    if heat.shape[1] <= width:
        return heat
    starts = np.linspace(0, heat.shape[1], width, endpoint=False).astype(int)
    high, low = np.maximum.reduceat(heat, starts, 1), np.minimum.reduceat(heat, starts, 1)
    return np.where(high >= -low, high, low)
