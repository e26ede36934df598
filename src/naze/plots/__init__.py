"""Figures. Each takes ``ax``, returns its axes, and neither shows anything nor changes matplotlib's settings."""

from collections.abc import Callable
from typing import Any

from naze.plots.bars import bar, waterfall
from naze.plots.dots import beeswarm, scatter
from naze.plots.matrices import heatmap
from naze.results.attribution import Attribution

__all__ = ["bar", "beeswarm", "heatmap", "scatter", "waterfall"]


def choose(a: Attribution) -> Callable[..., Any]:
    """The figure behind `Attribution.plot`."""
    full = a.as_rows()
    if full.axes.count("feature") == 2:
        return heatmap
    if len(full) == 1:
        return waterfall
    if len(full.feature_names) == 1:
        return scatter
    return bar if "output" in full.axes else beeswarm
