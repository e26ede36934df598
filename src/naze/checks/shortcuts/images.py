"""Fixed marks in images, and attribution that lies outside the objects."""

from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from naze.checks.shortcuts.findings import Findings
from naze.checks.similarity import as_array, heat_seen
from naze.results.check import Chart
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.language import tr

LEAST_INPUTS, SIDE = 8, 30
STUCK = 0.7
"""The share of a class's images whose peak lies in one small window off the centre."""
OUTSIDE = 0.5


def _resized(values: Array, shape: tuple[int, int]) -> Array:
    flat = values.reshape(-1, *values.shape[-2:]).sum(0) if values.ndim > 2 else values  # a volume, seen from above
    return np.asarray(Image.fromarray(np.atleast_2d(flat).astype(np.float32)).resize(shape[::-1], Image.Resampling.BOX))


def search_images(findings: Findings, a: Any, masks: Any, wrong: Array | None) -> None:
    from scipy.ndimage import uniform_filter

    maps = np.array([_resized(heat_seen(one).clip(min=0), (SIDE, SIDE)) for one in a])
    shown, classes = maps.any((1, 2)), a.target.astype(str)
    maps /= np.maximum(maps.sum((1, 2), keepdims=True), 1e-30)
    counts = pd.Series(classes[shown]).value_counts()
    findings.figures["mean_map"] = means = {name: maps[shown & (classes == name)].mean(0) for name in counts.index}
    if wrong is not None and (wrong & shown).any():
        findings.figures["mean_map_of_errors"] = maps[wrong & shown].mean(0)
    if means:
        findings.charts.append(Chart("images", tr("Mean map"), (), dict(list(means.items())[:6])))
    stuck = findings.figures["stuck"] = {}
    for name in counts.index[counts >= LEAST_INPUTS]:
        own = maps[shown & (classes == name)].reshape(counts[name], -1)
        peaks = np.bincount(own.argmax(1), minlength=SIDE**2).reshape(SIDE, SIDE) / len(own)
        windows = uniform_filter(peaks, 7, mode="constant") * 49
        middle = slice(SIDE // 3, -SIDE // 3)
        centred = peaks[middle, middle].sum()  # photographers centre their subjects, so that proves nothing
        windows[SIDE // 3 - 3 : -SIDE // 3 + 3, SIDE // 3 - 3 : -SIDE // 3 + 3] *= centred < 0.5
        stuck[name] = float(windows.max())
        if stuck[name] >= STUCK:
            row, column = np.argwhere(peaks > 0)[np.argmax(peaks[peaks > 0])] / SIDE
            text = (
                "For “{name}”, {share:.0%} of the maps peak at one spot ({across:.0%} across, {down:.0%} down): "
                "look for a watermark or a frame."
            )
            findings.add("fail", text, name=name, share=stuck[name], across=column, down=row)
    if masks is not None:
        _outside(findings, a, masks)
    elif not stuck:
        findings.add("warn", "No class has {n} images or more, so a fixed mark cannot be ruled out.", n=LEAST_INPUTS)


def _outside(findings: Findings, a: Any, masks: Any) -> None:
    if len(masks) != len(a):
        raise DataError(f"masks has {len(masks):,} entries for {len(a):,} images. Give one for each.")
    shares, areas = [], []
    for one, mask in zip(a, masks, strict=True):
        heat, outside = one.heat().clip(min=0), as_array(mask).squeeze() == 0
        if outside.shape != heat.shape:
            raise DataError(f"A mask has shape {outside.shape}, and its image {heat.shape}. They must match.")
        shares.append(heat[outside].sum() / heat.sum() if heat.any() else np.nan)
        areas.append(outside.mean())
    share, area = float(pd.Series(shares).mean()), float(np.mean(areas))
    findings.figures |= {"outside": np.array(shares), "outside_area": area}
    text = "{share:.0%} of the attribution lies outside the objects, on {area:.0%} of the area."
    findings.add("pass" if share < OUTSIDE else "fail" if share >= 0.9 * area else "warn", text, share=share, area=area)
