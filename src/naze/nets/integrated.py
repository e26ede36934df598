"""Integrated Gradients on a batch, at a bounded cost."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.precision import precision_of
from naze.models.torch.state import to_numpy
from naze.nets.quadrature import ROUND_STEPS, Nodes
from naze.nets.runner import Runner
from naze.nets.sums import WRONG_GAP, for_each, gap_of, precise_zeros, sums
from naze.nets.values import BatchValues
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import MismatchError, ModelError, warn

USUAL_STEPS, MOST_STEPS = 48, 144
GOOD_ERROR, MOST_ERROR = 0.03, 0.15
"""Steps are added for the first up to `USUAL_STEPS`, and for the second up to `MOST_STEPS`.

A smooth path between tokens may show twice the first, since its true error is several times smaller.
"""
MOST_GAP = 0.01
MOST_MISS = 0.025
"""Of the output's travel along the path: what the gradient may leave unexplained between two nodes."""
KEPT_BYTES = 128 << 20
"""For the gradients of the paths that are refined together."""
MOST_KEPT_BYTES = 512 << 20
"""An input whose own gradients would take more, such as a volume, gets even steps, which keep none."""


def integrated(runner: Runner, baseline: Any, n_steps: int | None, advance: Callable[[float], None]) -> BatchValues:
    """The mean over the baselines. Each input and baseline is refined on its own."""
    runner.predict()
    baselines = runner.batch.baselines(baseline)
    n, count = len(runner.x), baselines.shape[1]
    values: Any = 0
    base, steps, error = np.zeros((3, n))
    converged = np.ones(n, bool)
    with runner.hurrying((n_steps or USUAL_STEPS) * n * count):
        for start in baselines.transpose(0, 1):
            paths = _Paths(runner, start.expand_as(runner.x), n_steps, lambda done: advance(done / count))
            paths.integrate()
            values = values + paths.values / count
            base = base + paths.base / count
            steps = steps + paths.steps
            error = np.maximum(error, paths.error)
            converged = converged & paths.converged
    change = runner.prediction - base
    if n_steps is None and not converged.all():
        _complain(values, change, error, ~converged)
    notes = {"steps": steps.astype(int), "gap": gap_of(values, change), "error": error, "converged": converged}
    return BatchValues(values, base=base, errors=np.nan, notes=notes)


def _complain(values: Tensor, change: Array, error: Array, failed: Array) -> None:
    missed = np.abs(to_numpy(sums(values)) - change)
    size = np.maximum(np.abs(change), to_numpy(values.flatten(1).norm(dim=1)))
    gap = gap_of(values, change)[failed].max()
    finding = f"With up to {MOST_STEPS} steps, Integrated Gradients misses the change in the output by {gap:.0%}"
    if (missed > WRONG_GAP * size)[failed].any():
        raise MismatchError(
            f"{finding}: the network has a step with no usable gradient on the way, such as a lookup of category "
            "codes or a rounding. Use naze.shap, or another baseline. With n_steps= you get the values as they are, "
            "with their gap."
        )
    warn(
        f"{finding}, and its values may be {error[failed].max():.0%} off. The result's diagnostics say for which "
        "inputs. Use naze.explain, another baseline, or a larger n_steps=."
    )


class _Paths:
    """The lines from one baseline to each input. A token's value is that of its whole embedding.

    At t, a path has gone t to the ``power`` of its way. That is 2, since a gradient changes fastest near a blank
    baseline; but 1 from one token to another, where it does so near the middle.
    """

    def __init__(self, runner: Runner, start: Tensor, n_steps: int | None, advance: Callable[[float], None]) -> None:
        self.runner, self.start, self.n_steps, self.advance = runner, start, n_steps, advance
        self.way = precise_zeros(start) + runner.x - start
        self.values = self._by_feature(torch.zeros_like(self.way))
        self.kept_bytes = MOST_STEPS * self.values[0].nbytes
        is_refined = n_steps is None and self.kept_bytes <= MOST_KEPT_BYTES
        self.power = 1 if is_refined and runner.batch.has_tokens and start.any(-1).all() else 2
        self.base = np.zeros(len(start)) if self.power == 1 else to_numpy(runner.outputs(start, runner.rows))
        self.steps, self.error = np.zeros((2, len(start)))
        self.converged = np.zeros(len(start), bool)

    def _by_feature(self, values: Tensor) -> Tensor:
        return values.sum(-1, keepdim=True) if self.runner.batch.has_tokens else values

    def _at(self, paths: Array, t: Array) -> tuple[Array, Tensor]:
        """For each path and its t, the output and the derivative of the values by t."""
        rows = torch.as_tensor(paths, device=self.way.device)
        way = self.way[rows]
        x = (self.start[rows] + for_each(torch.as_tensor(t**self.power), way) * way).to(self.start).requires_grad_()
        y = self.runner.output(x, rows)
        speed = for_each(torch.as_tensor(self.power * t ** (self.power - 1)), way)
        slopes = self._by_feature(self.runner.back(y, [x])[0] * way) * speed
        if not slopes.sum().isfinite():
            raise ModelError("The network's gradient is NaN or infinite on the way. Use another baseline.")
        return to_numpy(y), slopes.flatten(1)

    def _probe(self, paths: Array, t: Array) -> tuple[Array, Tensor]:
        each_path, each_t = paths.repeat(t.shape[1]), t.ravel()
        outputs, slopes = zip(
            *(self._at(each_path[part], each_t[part]) for part in self.runner.parts(t.size)), strict=True
        )
        self.advance(t.size / MOST_STEPS)
        return np.concatenate(outputs).reshape(t.shape), torch.cat(slopes).reshape(*t.shape, -1)

    def integrate(self) -> None:
        paths = np.arange(len(self.start))
        if self.n_steps is not None:
            self._evenly(paths, self.n_steps, GOOD_ERROR)
        elif self.kept_bytes > MOST_KEPT_BYTES:
            self._evenly(paths, USUAL_STEPS, MOST_ERROR)
            if not self.converged.all():
                self._evenly(paths[~self.converged], MOST_STEPS - USUAL_STEPS, MOST_ERROR)
        else:
            for part in batches(len(paths), max(KEPT_BYTES // self.kept_bytes, 1)):
                self._refine(paths[part])

    def _refine(self, paths: Array) -> None:
        if self.power == 1:
            nodes = Nodes.even(self._probe, paths)
            self.base[paths] = nodes.outputs[:, 0]
        else:
            nodes = Nodes.squared(self._probe, paths, self.base[paths])
        while len(nodes.paths):
            nodes = nodes.refined(self._probe)
            nodes = nodes.only(~self._finish(nodes))

    def _finish(self, nodes: Nodes) -> Array:
        """Keep the values of the paths that need, or may have, no more steps; and tell which those are."""
        values, paths = nodes.values, nodes.paths
        gap = (self.runner.prediction - self.base)[paths] - to_numpy(values.sum(1))
        total = to_numpy(values.abs().sum(1))
        rounding = 2 * precision_of(self.runner.module).epsilon * np.abs(nodes.outputs).max(1)
        is_sound = (
            (nodes.misses.max(1) <= MOST_MISS * nodes.travel + rounding)
            & (np.abs(gap) <= np.minimum(MOST_GAP * total, WRONG_GAP * nodes.travel) + rounding)
            & (nodes.error <= MOST_ERROR)
        )
        is_good = nodes.error <= GOOD_ERROR * np.where(self.power == 1 and nodes.is_smooth, 2, 1)
        is_done = (is_sound & (is_good | (nodes.steps >= USUAL_STEPS))) | (nodes.steps + ROUND_STEPS > MOST_STEPS)
        # The exact values add up. So the little that sound ones miss is shared among them by size, and moves each by
        # no more than MOST_GAP. A gap that only rounding explains is left to be seen.
        share = np.where(is_sound & (np.abs(gap) <= MOST_GAP * total), gap / total.clip(min=1e-30), 0)
        values = values + values.abs() * for_each(torch.as_tensor(share), values)
        self.values[paths.tolist()] = values.reshape(-1, *self.values.shape[1:])
        self.steps[paths], self.error[paths], self.converged[paths] = nodes.steps, nodes.error, is_sound
        self.advance(is_done.sum() * (1 - nodes.steps / MOST_STEPS))
        return np.asarray(is_done)

    def _evenly(self, paths: Array, n: int, most_error: float) -> None:
        """The trapezoid rule in t, which keeps no gradient. Every other node gives the estimate of the error."""
        t = np.arange(1, n + 1) / n
        weights = np.where(t == 1, 0.5, 1) / n
        half = weights * (np.arange(n)[::-1] % 2 == 0)
        half = half / (half @ (2 * t))
        values, coarse = (self.values.new_zeros(len(paths), self.values[0].numel()) for _ in range(2))
        for part in self.runner.parts(len(paths) * n):
            which, node = np.divmod(np.arange(part.start, part.stop), n)
            _, slopes = self._at(paths[which], t[node])
            for total, each in ((values, weights), (coarse, half)):
                weighted = slopes * for_each(torch.as_tensor(each[node]), slopes)
                total.index_add_(0, torch.as_tensor(which, device=total.device), weighted)
            self.advance(len(which) / n)
        self.values[paths.tolist()] = values.reshape(-1, *self.values.shape[1:])
        self.steps[paths] += n
        self.error[paths] = to_numpy((values - coarse).norm(dim=1) / values.norm(dim=1).clamp(min=1e-30))
        gap = gap_of(values, (self.runner.prediction - self.base)[paths])
        self.converged[paths] = (self.error[paths] <= most_error) & (gap <= MOST_GAP)
