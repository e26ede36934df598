"""Fixed marks in images, and attribution that lies outside the objects."""

from typing import Any, cast

import numpy as np
import pandas as pd
from PIL import Image

from naze.checks.findings import Findings
from naze.checks.similarity import as_array, heat_seen
from naze.results.attribution import Attribution
from naze.results.check import Chart, Verdict
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.language import tr

LEAST_INPUTS = 8
SIDE = 30
WINDOW = 7
STUCK = 0.7
"""The share of a class's images whose peak lies in one small window off the centre."""
OUTSIDE = 0.5


def _resized(values: Array, shape: tuple[int, int]) -> Array:
    flat = values.reshape(-1, *values.shape[-2:]).sum(0) if values.ndim > 2 else values  # a volume, seen from above
    image = Image.fromarray(np.atleast_2d(flat).astype(np.float32))
    return np.asarray(image.resize(shape[::-1], Image.Resampling.BOX))


def search_images(findings: Findings, a: Attribution, masks: Any, wrong: Array | None) -> None:

    a = cast(ImageAttribution, a)
    maps = np.array([_resized(heat_seen(one).clip(min=0), (SIDE, SIDE)) for one in a])
    shown = maps.any((1, 2))
    classes = a.target.astype(str)
    maps /= np.maximum(maps.sum((1, 2), keepdims=True), 1e-30)
    counts = pd.Series(classes[shown]).value_counts()
    means = {name: maps[shown & (classes == name)].mean(0) for name in counts.index}
    findings.figures["mean_map"] = means
    if wrong is not None and (wrong & shown).any():
        findings.figures["mean_map_of_errors"] = maps[wrong & shown].mean(0)
    if means:
        first_six = dict(list(means.items())[:6])
        findings.charts.append(Chart(kind="images", title=tr("Mean map"), labels=(), series=first_six))
    stuck: dict[str, float] = {}
    findings.figures["stuck"] = stuck
    for name in counts.index[counts >= LEAST_INPUTS]:
        peaks = _peaks(maps[shown & (classes == name)])
        stuck[name] = _fullest_window(peaks)
        if stuck[name] >= STUCK:
            down, across = np.array(np.unravel_index(peaks.argmax(), peaks.shape)) / SIDE
            text = (
                "For “{name}”, {share:.0%} of the maps peak at one spot ({across:.0%} across, {down:.0%} down): "
                "look for a watermark or a frame."
            )
            findings.add("fail", text, name=name, share=stuck[name], across=across, down=down)
    if masks is not None:
        _outside(findings, a, masks)
    elif not stuck:
        findings.add("warn", "No class has {n} images or more, so a fixed mark cannot be ruled out.", n=LEAST_INPUTS)


def _peaks(maps: Array) -> Array:
    """(SIDE, SIDE): the share of the maps that peak at each position."""
    positions = maps.reshape(len(maps), -1).argmax(1)
    return np.bincount(positions, minlength=SIDE**2).reshape(SIDE, SIDE) / len(maps)


def _fullest_window(peaks: Array) -> float:
    """The largest share of the peaks that one small window holds."""
    from scipy.ndimage import uniform_filter

    windows = uniform_filter(peaks, WINDOW, mode="constant") * WINDOW**2
    middle = slice(SIDE // 3, -SIDE // 3)
    if peaks[middle, middle].sum() >= 0.5:  # photographers centre their subjects, so that proves nothing
        touching_middle = slice(middle.start - WINDOW // 2, middle.stop + WINDOW // 2)
        windows[touching_middle, touching_middle] = 0
    return float(windows.max())


def _outside(findings: Findings, a: ImageAttribution, masks: Any) -> None:
    if len(masks) != len(a):
        raise DataError(f"masks has {len(masks):,} entries for {len(a):,} images. Give one for each.")
    shares = []
    areas = []
    for one, mask in zip(a, masks, strict=True):
        heat = one.heat().clip(min=0)
        outside = as_array(mask).squeeze() == 0
        if outside.shape != heat.shape:
            raise DataError(f"A mask has shape {outside.shape}, and its image {heat.shape}. They must match.")
        shares.append(heat[outside].sum() / heat.sum() if heat.any() else np.nan)
        areas.append(outside.mean())
    share = float(pd.Series(shares).mean())
    area = float(np.mean(areas))
    findings.figures |= {"outside": np.array(shares), "outside_area": area}
    text = "{share:.0%} of the attribution lies outside the objects, on {area:.0%} of the area."
    findings.add(_outside_verdict(share, area), text, share=share, area=area)


def _outside_verdict(share: float, area: float) -> Verdict:
    """It fails if the surroundings get about as much attribution as an even spread would give them, or more."""
    if share < OUTSIDE:
        return "pass"
    return "fail" if share >= 0.9 * area else "warn"
