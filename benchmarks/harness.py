"""Timing, and the rows of the results table."""

import gc
from dataclasses import dataclass
from time import perf_counter

import numpy as np

from naze.models import recent


def timed(function, budget=2.0, most=7):
    """The median time of a call and its result. A quick call is run once to warm up, then repeated.

    No call profits from a model that an earlier one has read.
    """
    times = []
    while len(times) <= most and (sum(times) < budget or (len(times) < 2 and times[0] < budget)):
        recent.forget()
        gc.collect()
        start = perf_counter()
        result = function()
        times.append(perf_counter() - start)
    return float(np.median(times[1:] or times)), result


def latencies(function, items):
    """Each call's time."""
    function(items[0])
    times = []
    for item in items:
        start = perf_counter()
        function(item)
        times.append(perf_counter() - start)
    return np.array(times)


def seconds(value):
    if value >= 1000:
        return f"{value / 60:.0f} min"
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


@dataclass
class Row:
    """``ratio`` is the peer's cost over naze's. It is None where there is no peer, and ``aim`` is then in words."""

    job: str
    naze: str
    peer: str = ""
    ratio: float | None = None
    floor: float | None = None
    goal: float | None = None
    agreement: str = ""
    aim: str = ""

    def cells(self):
        ratio = (
            "" if self.ratio is None else f"**{self.ratio:.3g}×**" if self.ratio < 1000 else f"**{self.ratio:,.0f}×**"
        )
        return [self.job, self.naze, self.peer, ratio, self.agreement]

    def aims(self):
        """For whoever tunes naze. They are printed, and kept out of the manual."""
        aims = [f"{name} {ratio:g}×" for name, ratio in (("floor", self.floor), ("goal", self.goal)) if ratio]
        if self.floor and self.ratio < self.floor:
            aims.append("BELOW")
        return ", ".join(filter(None, [*aims, self.aim]))


HEADER = ["Job", "naze", "Peer", "Ratio", "Agreement"]


def difference(ours, theirs):
    return f"{np.abs(np.asarray(ours) - np.asarray(theirs)).max():.0e}"


def race(job, ours, peers, floor=None, goal=None, compare=difference):
    """Time ``ours`` and each peer; one row per peer. The targets apply to the first."""
    ours()
    mine, result = timed(ours)
    for i, (name, peer) in enumerate(peers.items()):
        theirs, answer = timed(peer)
        targets = (floor, goal) if i == 0 else (None, None)
        yield Row(job, seconds(mine), f"{name}, {seconds(theirs)}", theirs / mine, *targets, compare(result, answer))
