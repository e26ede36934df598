"""Figures. Each takes ``ax``, returns its axes, and neither shows anything nor changes matplotlib's settings."""

from collections.abc import Callable
from typing import Any

from naze.plots import export as export
from naze.plots.bars import bar, waterfall, weights
from naze.plots.changes import changes
from naze.plots.citations import citations
from naze.plots.cohorts import cohorts
from naze.plots.dots import beeswarm, scatter
from naze.plots.drift import drift
from naze.plots.effects import effect, effects
from naze.plots.images import grid, overlay
from naze.plots.matrices import heatmap
from naze.plots.rules import rules
from naze.plots.segments import neighbours, regions, segments
from naze.plots.signals import traces
from naze.plots.verdicts import check, comparison
from naze.plots.volumes import slices
from naze.plots.weak_spots import weak_spots
from naze.plots.words import highlight
from naze.results.attribution import Attribution
from naze.results.items import ImageAttribution
from naze.results.texts import TextAttribution

__all__ = [
    "bar",
    "beeswarm",
    "changes",
    "check",
    "citations",
    "cohorts",
    "comparison",
    "drift",
    "effect",
    "effects",
    "grid",
    "heatmap",
    "highlight",
    "neighbours",
    "overlay",
    "regions",
    "rules",
    "scatter",
    "segments",
    "slices",
    "traces",
    "waterfall",
    "weak_spots",
    "weights",
]


def choose(a: Attribution) -> Callable[..., Any]:
    """The figure behind `Attribution.plot`."""
    full = a.as_rows()
    if isinstance(full, TextAttribution):
        return highlight if len(full) == 1 else bar
    if "step" in full.axes:
        return heatmap
    if isinstance(full, ImageAttribution):
        by_axes: dict[int, Callable[..., Any]] = {1: traces, 3: slices}
        return by_axes.get(full[0].n_axes, overlay) if len(full) == 1 else grid
    if not full.info.additive and len(full) == 1:
        return weights
    if full.axes.count("feature") == 2:
        return heatmap
    if len(full) == 1:
        return waterfall
    if len(full.feature_names) == 1:
        return scatter
    return bar if "output" in full.axes else beeswarm
