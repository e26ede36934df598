"""Integrating a gradient along a path, with more nodes where it bends and where it misses the rise of the output.

The path runs from t = 0 to 1. Every node also gives the output, so each interval's integral can be compared with the
true rise over it. That finds a steep step between nodes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.state import to_numpy
from naze.runtime.arrays import Array

FIRST_STEPS, FIRST_EVEN_STEPS, ROUND_STEPS = 16, 10, 8

Probe = Callable[[Array, Array], tuple[Array, Tensor]]
"""For (m,) paths and (m, k) values of t: the outputs, and the (m, k, features) derivatives of the values by t."""


def _weights(t: Array) -> Array:
    """The trapezoid rule, corrected for curvature where the spacing changes (by the Euler-Maclaurin formula)."""
    h = np.diff(t)
    edged = np.pad(h, ((0, 0), (1, 1)))
    weights = (edged[:, 1:] + edged[:, :-1]) / 2
    change = np.diff(edged) / 12
    weights[:, 1:] += change[:, :-1]
    weights[:, :-1] -= change[:, 1:]
    weights[:, 0] -= change[:, 0]
    weights[:, -1] += change[:, -1]
    return np.asarray(weights)


def _missed(t: Array, outputs: Array, slope: Array) -> Array:
    """(paths, intervals): the rise of the output, less what the corrected trapezoid rule makes of its slope."""
    h = np.diff(t).clip(min=1e-30)  # nodes meet at a jump
    rate = np.diff(slope) / h
    inner = (rate[:, 1:] * h[:, :-1] + rate[:, :-1] * h[:, 1:]) / (h[:, 1:] + h[:, :-1])
    bend = np.diff(np.c_[rate[:, 0], inner, rate[:, -1]])
    return np.asarray(np.diff(outputs) - h * (slope[:, 1:] + slope[:, :-1]) / 2 + h**2 * bend / 12)


@dataclass(frozen=True)
class Nodes:
    """Some paths, each with as many nodes. ``t`` and ``outputs`` are (paths, nodes), in the order of ``t``.

    ``slopes`` is (paths, nodes, features). It is large, so it stays in the order of its making, which ``order`` undoes.
    """

    paths: Array
    t: Array
    outputs: Array
    slopes: Tensor
    order: Array

    @classmethod
    def even(cls, probe: Probe, paths: Array) -> "Nodes":
        """The first ones of paths that are at t of their way."""
        t = np.tile(np.linspace(0, 1, FIRST_EVEN_STEPS + 1), (len(paths), 1))
        return cls(paths, t, *probe(paths, t), t.argsort(1))

    @classmethod
    def squared(cls, probe: Probe, paths: Array, base: Array) -> "Nodes":
        """The first ones of paths that are at t^2. At t = 0 the derivative is then zero, whatever the gradient."""
        t = np.tile(np.linspace(0, 1, FIRST_STEPS + 1), (len(paths), 1))
        outputs, slopes = probe(paths, t[:, 1:])
        slopes = torch.cat([torch.zeros_like(slopes[:, :1]), slopes], 1)
        return cls(paths, t, np.c_[base, outputs], slopes, t.argsort(1))

    @property
    def steps(self) -> int:
        return int(self.t.shape[1]) - 1

    def _combined(self, weights: Array) -> Tensor:
        """(paths, m, features): the sums of the slopes under (paths, m, nodes) weights."""
        as_made = np.take_along_axis(weights, self.order.argsort(1)[:, None], 2)
        return torch.as_tensor(as_made).to(self.slopes) @ self.slopes

    @cached_property
    def _integrals(self) -> Tensor:
        """From all nodes, and from every other one."""
        half = np.zeros_like(self.t)
        half[:, ::2] = _weights(self.t[:, ::2])
        return self._combined(np.stack([_weights(self.t), half], 1))

    @property
    def values(self) -> Tensor:
        return self._integrals[:, 0]

    @cached_property
    def _size(self) -> Array:
        return to_numpy(self.values.norm(dim=1).clamp(min=1e-30))

    @cached_property
    def error(self) -> Array:
        """Relative to the values' length: how far half of the nodes are from them, which mostly overstates it."""
        return np.asarray(to_numpy((self.values - self._integrals[:, 1]).norm(dim=1)) / self._size)

    @cached_property
    def travel(self) -> Array:
        """All of the output's rises and falls."""
        return np.asarray(np.abs(np.diff(self.outputs)).sum(1).clip(min=1e-30))

    @cached_property
    def _slope(self) -> Array:
        """The output's."""
        return np.take_along_axis(to_numpy(self.slopes.sum(2)), self.order, 1)

    @property
    def is_smooth(self) -> Array:
        """Whether all nodes give the output's rises far better than half of them do. `error` is then far too large."""
        known = self.t, self.outputs, self._slope
        fine, coarse = _missed(*known), _missed(*(each[:, ::2] for each in known))
        return np.asarray(np.abs(fine[:, ::2] + fine[:, 1::2]).sum(1) < np.abs(coarse).sum(1) / 4)

    @cached_property
    def misses(self) -> Array:
        """(paths, intervals): how far the gradient at an interval's ends is from giving the output's rise over it."""
        slope = self._slope
        return np.asarray(np.abs(np.diff(self.outputs) - np.diff(self.t) * (slope[:, 1:] + slope[:, :-1]) / 2))

    def _bends(self) -> Array:
        """(paths, intervals): the trapezoid rule's error in each, by the curvature at its ends."""
        h = np.diff(self.t)
        paths = torch.arange(len(h), device=self.slopes.device)
        order, widths = torch.as_tensor(self.order).to(paths), torch.as_tensor(h).to(self.slopes)
        turns: list[Tensor] = []
        before = None
        for i in range(self.steps):
            rate = (self.slopes[paths, order[:, i + 1]] - self.slopes[paths, order[:, i]]) / widths[:, i, None]
            turns += [] if before is None else [(rate - before).norm(dim=1)]
            before = rate
        curvature = np.pad(to_numpy(torch.stack(turns, 1)) / (h[:, 1:] + h[:, :-1]), ((0, 0), (1, 1)), "edge")
        return np.asarray((curvature[:, 1:] + curvature[:, :-1]) * h**3 / 12)

    def refined(self, probe: Probe) -> "Nodes":
        """With more nodes where they gain most. An interval in k parts is taken to keep 1 / k^2 of its error."""
        errors = self._bends() / self._size[:, None] + 0.5 * self.misses / self.travel[:, None]
        gains = errors[:, :, None] * -np.diff(1 / np.arange(1.0, ROUND_STEPS + 2) ** 2)
        best = np.argsort(-gains.reshape(len(gains), -1), axis=1, kind="stable")[:, :ROUND_STEPS]
        interval, rank = np.divmod(best, ROUND_STEPS)
        parts = 1 + (interval[:, :, None] == interval[:, None, :]).sum(2)
        start, end = (np.take_along_axis(self.t, interval + i, 1) for i in (0, 1))
        new = start + (end - start) * (rank + 1) / parts
        outputs, slopes = probe(self.paths, new)
        made = np.broadcast_to(self.t.shape[1] + np.arange(ROUND_STEPS), new.shape)
        by_t = np.c_[self.t, new].argsort(1, kind="stable")
        t, outputs, order = (
            np.take_along_axis(np.c_[old, added], by_t, 1)
            for old, added in ((self.t, new), (self.outputs, outputs), (self.order, made))
        )
        return Nodes(self.paths, t, outputs, torch.cat([self.slopes, slopes], 1), order)

    def only(self, kept: Array) -> "Nodes":
        if kept.all():
            return self
        slopes = self.slopes[torch.as_tensor(kept, device=self.slopes.device)]
        return Nodes(self.paths[kept], self.t[kept], self.outputs[kept], slopes, self.order[kept])
