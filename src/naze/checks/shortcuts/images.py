"""Marks in images, and attribution that lies outside the objects."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from naze.checks.findings import Findings
from naze.checks.shortcuts.marks import MarkSearch
from naze.checks.shortcuts.peaks import SIDE, STUCK, Spot, crowded_spots
from naze.checks.shortcuts.pictures import Pictures
from naze.checks.similarity import as_array, heat_seen
from naze.results.check import Chart, Verdict
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError
from naze.runtime.language import tr

LEAST_INPUTS = 8
OUTSIDE = 0.5
UNSEARCHED = 0.1
"""A smaller share of the images may be stray predictions, and is only told of."""


def _resized(values: Array, shape: tuple[int, int]) -> Array:
    flat = values.reshape(-1, *values.shape[-2:]).sum(0) if values.ndim > 2 else values  # a volume, seen from above
    image = Image.fromarray(np.atleast_2d(flat).astype(np.float32))
    return np.asarray(image.resize(shape[::-1], Image.Resampling.BOX))


def search_images(
    findings: Findings, a: ImageAttribution, pictures: Pictures | None, masks: Any, wrong: Array | None, seed: int
) -> None:
    """``pictures`` is None where nothing can be pasted, or the model chooses no class."""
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
    objects = None if masks is None else _objects(a, masks)
    sizes = pd.Series(classes).value_counts()
    searched = sizes.index[sizes >= LEAST_INPUTS]
    are_signals = a[0].heat().ndim == 1
    placed = maps[:, :1] if are_signals else maps
    spots = {name: crowded_spots(name, placed[shown & (classes == name)]) for name in searched if name in counts}
    findings.figures["stuck"] = {name: max((spot.share for spot in each), default=0.0) for name, each in spots.items()}
    tried: list[str] = []
    if pictures is not None:
        tried = MarkSearch(findings, pictures, classes, objects, seed).run(list(searched), spots)
    for spot in (each[0] for name, each in spots.items() if each and name not in tried):
        if spot.share >= STUCK:
            _add_stuck(findings, spot, are_signals)
    if len(searched) and len(small := sizes[sizes < LEAST_INPUTS]):
        text = "{share:.0%} of the images are in classes of under {n} images, where a mark cannot be ruled out."
        share = small.sum() / len(classes)
        findings.add("warn" if share >= UNSEARCHED else "pass", text, share=share, n=LEAST_INPUTS)
    if objects is not None:
        _outside(findings, a, objects)
    elif not tried and not spots:
        findings.add("warn", "No class has {n} images or more, so a fixed mark cannot be ruled out.", n=LEAST_INPUTS)


def _add_stuck(findings: Findings, spot: Spot, are_signals: bool) -> None:
    if are_signals:
        text = (
            "For “{name}”, {share:.0%} of the maps peak at one place, {across:.0%} of the way along: "
            "look for an artefact of the recording."
        )
    else:
        text = (
            "For “{name}”, {share:.0%} of the maps peak at one spot ({across:.0%} across, {down:.0%} down): "
            "look for a watermark or a frame."
        )
    findings.add("warn", text, **asdict(spot))


def _objects(a: ImageAttribution, masks: Any) -> list[Array]:
    if len(masks) != len(a):
        raise DataError(f"masks has {len(masks):,} entries for {len(a):,} images. Give one for each.")
    objects = [as_array(mask).squeeze() != 0 for mask in masks]
    for one, inside in zip(a, objects, strict=True):
        if inside.shape != (shape := one.heat().shape):
            raise DataError(f"A mask has shape {inside.shape}, and its image {shape}. They must match.")
    return objects


def _outside(findings: Findings, a: ImageAttribution, objects: list[Array]) -> None:
    shares = []
    areas = []
    for one, inside in zip(a, objects, strict=True):
        heat = one.heat().clip(min=0)
        outside = ~inside
        shares.append(heat[outside].sum() / heat.sum() if heat.any() else np.nan)
        areas.append(outside.mean())
    share = float(pd.Series(shares).mean())
    area = float(np.mean(areas))
    findings.figures |= {"outside": np.array(shares), "outside_area": area}
    text = "{share:.0%} of the influence lies outside the objects, on {area:.0%} of the area."
    findings.add(_outside_verdict(share, area), text, share=share, area=area)


def _outside_verdict(share: float, area: float) -> Verdict:
    """It fails if the surroundings get about as much attribution as an even spread would give them, or more."""
    if share < OUTSIDE:
        return "pass"
    return "fail" if share >= 0.9 * area else "warn"
