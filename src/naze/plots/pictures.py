"""An input and its values as pixels: the window of its levels, the pooling of the values, and their colours."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap, Normalize, to_rgba
from PIL import Image
from scipy.ndimage import gaussian_filter

from naze.plots.style import DOWN, UP
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import suggestion

type Window = tuple[float, float]
MAX_SIDE = 900
"""Pixels drawn along an image's longer side."""
POOLING_OF_SIGNALS, POOLING_OF_SIZES, POOLING_OF_SIGNED = 0.002, 0.02, 0.05
"""Shares of the longest side. Neighbouring pixels differ in sign, so their net effect shows only over a wider area."""
LEGIBLE_SIDE = 32
"""Up to this many pixels, each is drawn large enough to be read by itself."""
BOTH = LinearSegmentedColormap.from_list(
    "both", [to_rgba(DOWN, 0.9), to_rgba(DOWN, 0.55), to_rgba("white", 0), to_rgba(UP, 0.55), to_rgba(UP, 0.9)]
)
_FOR_AND_AGAINST = LinearSegmentedColormap.from_list(
    "for and against", [(0, "#003C8F"), (0.3, DOWN), (0.499, "#56B4E9"), (0.501, "#FF9500"), (0.7, UP), (1, "#B01800")]
)


@dataclass(frozen=True)
class Look:
    """The options that all figures of images share."""

    cmap: str | Colormap | None = None
    opacity: float = 0.8
    window: Window | None = None
    pooling: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.cmap, Colormap | None) and str(self.cmap) not in colormaps:
            raise ArgumentError(f"matplotlib has no colour map {self.cmap!r}. {suggestion(self.cmap, colormaps)}")
        for name, share in (("opacity", self.opacity), ("pooling", self.pooling or 0)):
            if not isinstance(share, Real) or not 0 <= float(share) <= 1:
                raise ArgumentError(f"{name} must be a number from 0 to 1; got {share!r}.")
        window: Any = self.window
        if window is not None and not (np.shape(window) == (2,) and window[0] < window[1]):
            raise ArgumentError(f"window must be the levels of black and of white, as in (-160, 240); got {window!r}.")

    def colours(self, limits: Normalize, usual: str | Colormap = "plasma") -> Colormap:
        """Clear at zero, so that the input shows wherever nothing counts."""
        own = self.cmap or (_FOR_AND_AGAINST if is_signed(limits) else usual)
        table = colormaps.get_cmap(own)(np.linspace(0, 1, 255))
        size = np.abs(np.linspace(-1 if is_signed(limits) else 0, 1, len(table)))
        table[:, 3] = self.opacity * np.interp(size, [0, 0.08, 0.3, 0.6, 1], [0, 0.04, 0.55, 0.85, 1])
        return ListedColormap(table)


def is_signed(limits: Normalize) -> bool:
    return bool(limits.vmin)


def step_for(shape: tuple[int, ...]) -> int:
    return -(-max(shape) // MAX_SIDE)


def shrunk(pixels: Array) -> Array:
    step = step_for(pixels.shape[:2])
    return pixels[::step, ::step]


def window_of(a: ImageAttribution, window: Window | None) -> Window:
    """The levels drawn black and white. One channel's leave out the extremes, such as metal in a scan."""
    if window is not None:
        return window
    if a.data.dtype == np.uint8 and (a.is_photo or a.data.max() > 1):
        return 0, 255
    levels = _visible(a, a.channels_last())
    if levels.shape[-1] == 1:
        low, high = np.quantile(levels.ravel()[:: levels.size // 1_000_000 + 1], [0.005, 0.995])
        if low < high:
            return float(low), float(high)
    return float(levels.min()), float(levels.max())


def _visible(a: ImageAttribution, levels: Array) -> Array:
    """Three channels are taken for colours, as are a photo's with its transparency. Any others are averaged."""
    if levels.shape[-1] in (1, 3) or (levels.shape[-1] == 4 and a.is_photo):
        return levels[..., :3]
    return np.asarray(levels.mean(-1, keepdims=True))


def in_window(a: ImageAttribution, levels: Array, window: Window | None) -> Array:
    """Some of the input's (height, width, channels) as RGB from 0 to 1."""
    low, high = window_of(a, window)
    scaled = ((_visible(a, levels).astype(np.float32) - low) / (high - low or 1)).clip(0, 1)
    return np.asarray(np.repeat(scaled, 3 // scaled.shape[-1], -1))


def picture(a: ImageAttribution, window: Window | None = None) -> Array:
    """An image as RGB from 0 to 1, at the size drawn."""
    return in_window(a, shrunk(a.channels_last()), window)


def backdrop(pixels: Array, limits: Normalize) -> Array:
    """Under signed values the colours are paler, so that an orange cat is not taken for evidence."""
    if not is_signed(limits) or not np.ptp(pixels, axis=-1).any():
        return pixels
    return np.asarray(0.3 + 0.3 * pixels + 0.4 * pixels.mean(-1, keepdims=True))


def is_speckled(a: ImageAttribution) -> bool:
    return a.info.by_area and a.info.function != "attention"


def sizes_or_values(a: ImageAttribution) -> Array:
    """The values; or their sizes, where the sign of a single one means nothing."""
    return a.values if a.info.signed else np.abs(a.values)


def usual_pooling(a: ImageAttribution) -> float:
    if not is_speckled(a) or max(a.channels_last().shape[:-1]) <= LEGIBLE_SIDE:
        return 0
    if a.n_axes == 1:
        return POOLING_OF_SIGNALS
    return POOLING_OF_SIGNED if a.info.signed else POOLING_OF_SIZES


def pooled(a: ImageAttribution, heat: Array, pooling: float | None) -> Array:
    """Each value as the mean of those around it. By default, only for methods whose values are speckled."""
    if pooling is None:
        pooling = usual_pooling(a)
    heat = heat.astype(np.float32)
    if heat.ndim != 2 or not a.is_photo:
        sides = heat.shape if heat.ndim == 3 else max(heat.shape)  # a volume's few slices are usually thick
        return np.asarray(gaussian_filter(heat, np.multiply(pooling, sides)))
    scale = np.repeat(np.divide(heat.shape, a.data.shape[:2]), 2)
    top, bottom, left, right = (a.diagnostics["box"] * scale).round().astype(int)
    seen = heat[top:bottom, left:right]
    seen[:] = gaussian_filter(seen, pooling * max(seen.shape))
    return heat


def heat_of(a: ImageAttribution, pooling: float | None) -> Array:
    """One input's values as they are drawn: summed over any channels, and pooled."""
    heat = a.summed(sizes_or_values(a))
    if heat.ndim > 3:
        raise ArgumentError(
            f"naze draws signals, images and volumes, and this input has shape {a.data.shape}. Draw a slice of it."
        )
    if heat.ndim == 2 and (step := step_for(heat.shape)) > 1:
        heat = np.asarray(Image.fromarray(heat.astype(np.float32)).reduce(step))
    return pooled(a, heat, pooling)


def limits_of(heats: list[Array], a: ImageAttribution) -> Normalize:
    """From zero, or about it. A few speckles do not set the scale."""
    quantile = 0.998 if is_speckled(a) else 1
    peaks = [float(np.quantile(np.abs(heat), quantile)) or float(np.abs(heat).max()) for heat in heats]
    top = max(peaks) or 1
    return Normalize(-top if any(heat.min() < 0 for heat in heats) else 0, top)
