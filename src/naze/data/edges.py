"""Where a preprocessing puts a photo's pixels, found by passing plain patterns through it.

Each function gives the borders of the network's pixels along one axis, in the photo's pixels. ``prepare`` takes an RGB
image, and gives (channels, height, width).
"""

from collections.abc import Callable

import numpy as np
from PIL import Image

from naze.runtime.arrays import Array

type Prepare = Callable[[Image.Image], Array]
_CUTS = (0.08, 0.19, 0.31, 0.42, 0.5, 0.57, 0.68, 0.8, 0.93)


def _striped(levels: Array, shape: tuple[int, int], axis: int) -> Image.Image:
    strip = Image.fromarray(np.expand_dims(levels.astype(np.uint8), 1 - axis))
    return strip.convert("RGB").resize(shape[::-1], Image.Resampling.NEAREST)


def by_ramps(prepare: Prepare, shape: tuple[int, int]) -> list[Array | None]:
    """For both axes. If levels are only scaled, each pixel of a ramp from black to white tells where it came from."""
    black, dark, white = (prepare(Image.new("RGB", shape[::-1], (level,) * 3)).mean(0) for level in (0, 64, 255))
    span = white - black
    seen = np.abs(span) > 0.99 * np.abs(span).max()
    if not seen.any() or not np.allclose((dark - black)[seen] / span[seen], 64 / 255, atol=0.004):
        return [None, None]
    found = []
    for axis, size in enumerate(shape):
        ramp = _striped(((np.arange(size) + 0.5) * 255 / size).round(), shape, axis)
        sources = (prepare(ramp).mean(0) - black)[seen] / span[seen] * size
        found.append(_fitted(np.nonzero(seen)[axis] + 0.5, sources, seen.shape[axis], size, blur=0.004 * size))
    return found


def by_steps(prepare: Prepare, shape: tuple[int, int], axis: int) -> Array | None:
    """Slower, but blind to what is done to the levels: a window, a gamma, or scaling by the image's own range.

    A step from black to white and its negative come out alike only at the step.
    """
    size, places, sources = shape[axis], [], []
    for cut in sorted({round(share * size) for share in _CUTS} - {0, size}):
        step = 255 * (np.arange(size) >= cut)
        up, down = (prepare(_striped(each, shape, axis)).mean(0).swapaxes(axis, 1) for each in (step, 255 - step))
        for line in (int(0.45 * len(up)), int(0.55 * len(up))):
            if (place := _crossing(up[line], down[line])) is not None:
                places.append(place)
                sources.append(cut)
    if len(set(sources)) < 3:
        return None
    n_pixels = up.shape[1]
    return _fitted(np.array(places), np.array(sources), n_pixels, size, blur=0.75 * max(size / n_pixels, 1))


def _crossing(up: Array, down: Array) -> float | None:
    """Of several, the steepest: padding may add others. None if the step was cropped off."""
    if not all(np.ptp(each) > 1e-3 * np.abs(each).max() for each in (up, down)):
        return None
    line = (up - up.min()) / np.ptp(up) - (down - down.min()) / np.ptp(down)
    clear = np.flatnonzero(np.abs(line) > 1e-3 * np.abs(line).max())
    before, after = line[clear[:-1]], line[clear[1:]]
    jumps = np.where(before * after < 0, np.abs(after - before), 0)
    if not jumps.any():
        return None
    j = jumps.argmax()
    return float(clear[j] + 0.5 + (clear[j + 1] - clear[j]) * before[j] / (before[j] - after[j]))


def _fitted(places: Array, sources: Array, n_pixels: int, size: int, blur: float) -> Array | None:
    """None unless the ``sources`` in the photo lie on a line. An end within ``blur`` of its border is that border."""
    if not np.ptp(places) or not np.isfinite(sources).all():
        return None
    line = np.polyfit(places, sources, 1)
    if np.std(sources - np.polyval(line, places)) > max(0.01 * size + 0.5, blur / 2):
        return None
    ends = np.polyval(line, [0, n_pixels])
    for border in (0, size):
        ends[np.abs(ends - border) < blur] = border
    return np.linspace(ends[0], ends[1], n_pixels + 1)
