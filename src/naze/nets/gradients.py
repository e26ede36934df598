"""Attributions made of gradients with respect to the input."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.state import has_part, to_numpy
from naze.nets.rules.gamma import Gamma
from naze.nets.rules.guided import Guided
from naze.nets.rules.relevance import Relevance
from naze.nets.runner import Rules, Runner
from naze.nets.sums import WRONG_GAP, for_each, gap_of, precise_zeros, sums
from naze.nets.values import BatchValues
from naze.runtime.arrays import Array
from naze.runtime.errors import MismatchError, UnsupportedModelError, warn
from naze.runtime.seeds import generator_for
from naze.runtime.validation import listing

FIRST_STEPS, MOST_STEPS = 16, 1024
MOST_GAP = 0.01
MOST_ERROR = 0.03


def plain(runner: Runner, rules: Rules = None) -> Tensor:
    return torch.cat([runner.own_gradient(part, rules) for part in runner.parts(len(runner.x))])


def saliency(runner: Runner, signed: bool) -> BatchValues:
    gradient = plain(runner)
    return BatchValues(gradient if signed else gradient.abs())


def times_input(runner: Runner) -> BatchValues:
    return BatchValues(plain(runner) * runner.x)


def guided(runner: Runner) -> BatchValues:
    rules = Guided()
    gradient = plain(runner, rules)
    if not rules.fired:
        raise UnsupportedModelError(
            "Guided Backprop saw no ReLU, GELU or SiLU in this network (TorchScript hides them), so its result "
            "would be the plain gradient. Use naze.saliency."
        )
    return BatchValues(gradient)


def relevance(runner: Runner) -> BatchValues:
    if has_part(runner.module, torch.jit.ScriptModule):
        raise UnsupportedModelError(
            "TorchScript hides this network's steps from the rules of LRP. Use naze.integrated_gradients."
        )
    has_positions = not runner.batch.has_tokens and bool(runner.batch.grid)
    rules = Gamma() if has_positions else Relevance()
    gradient = torch.cat([runner.own_gradient(part, rules) for part in runner.parts(len(runner.x), weight=3)])
    if rules.unruled:
        raise UnsupportedModelError(
            f"LRP has no rule for this network's {listing(rules.unruled)}. Use naze.integrated_gradients."
        )
    return BatchValues(gradient * runner.x)


def smooth(
    runner: Runner, n: int, noise: float, signed: bool, seed: int, advance: Callable[[float], None]
) -> BatchValues:
    """The noise's standard deviation is a share of each input's range."""
    runner.predict()
    x = runner.x
    total = precise_zeros(x)
    squares = precise_zeros(x)
    spread = noise * (x.flatten(1).amax(1) - x.flatten(1).amin(1))
    generators = [generator_for(seed, to_numpy(each)) for each in x]
    with runner.hurrying(n * len(x)):
        for part in runner.parts(n * len(x)):
            rows = torch.arange(part.start, part.stop, device=x.device) // n
            drawn = np.stack([generators[i].standard_normal(x.shape[1:], np.float32) for i in rows.tolist()])
            noisy = x[rows] + torch.as_tensor(drawn).to(x) * for_each(spread[rows], x)
            gradient = runner.gradient(noisy, rows).to(total)
            total.index_add_(0, rows, gradient if signed else gradient.abs())
            squares.index_add_(0, rows, gradient**2)
            advance(len(rows) / n)
    variance = (squares - total**2 / n).clamp(min=0) / (n - 1)
    return BatchValues(total / n, errors=(variance / n).sqrt())


def integrated(runner: Runner, baseline: Any, n_steps: int | None, advance: Callable[[float], None]) -> BatchValues:
    """The mean over the baselines. Each input and baseline is refined on its own."""
    runner.predict()
    baselines = runner.batch.baselines(baseline)
    count = baselines.shape[1]
    values = precise_zeros(runner.x)
    base, steps, error = np.zeros((3, len(runner.x)))
    with runner.hurrying((n_steps or 4 * FIRST_STEPS) * len(runner.x) * count):
        for start in baselines.transpose(0, 1):
            path = _Path(runner, start.expand_as(runner.x))
            path.refine(n_steps, lambda done: advance(done / count))
            values += path.values / count
            base = base + path.base / count
            steps = steps + path.steps
            error = np.maximum(error, path.error)
    gap = gap_of(values, runner.prediction - base)
    if n_steps is None:
        _check_adds_up(values, runner.prediction - base, gap)
    notes = {
        "steps": steps.astype(int),
        "gap": gap,
        "error": error,
        "converged": (gap <= MOST_GAP) & (error <= MOST_ERROR),
    }
    return BatchValues(values, base=base, errors=np.nan, notes=notes)


def _check_adds_up(values: Tensor, change: Array, gap: Array) -> None:
    if (gap <= MOST_GAP).all():
        return
    missed = np.abs(to_numpy(sums(values)) - change)
    size = np.maximum(np.abs(change), to_numpy(values.flatten(1).norm(dim=1)))
    finding = f"After {MOST_STEPS:,} steps, Integrated Gradients misses the change in the output by {gap.max():.0%}"
    if (missed > WRONG_GAP * size).any():
        raise MismatchError(
            f"{finding}: the network has a step with no usable gradient on the way, such as a lookup of category "
            "codes, a rounding or a very steep curve. Use naze.shap, or another baseline. With n_steps= you get the "
            "values as they are, with their gap."
        )
    warn(f"{finding}. The result's diagnostics give each input's gap.")


class _Path:
    """The trapezoid rule in t, with a = t^2: a network's gradient changes fastest near the baseline.

    Doubling the steps reuses every node, and the change from the half rule estimates the error.
    """

    def __init__(self, runner: Runner, start: Tensor) -> None:
        self.runner = runner
        self.start = start
        self.way = runner.x - start
        self.base = to_numpy(runner.outputs(start, runner.rows))
        self.values = precise_zeros(start)
        self.steps = np.zeros(len(start))
        self.error = np.zeros(len(start))

    def _sum(self, rows: Tensor, t: Tensor, advance: Callable[[float], None]) -> Tensor:
        """For each of ``rows``, the sum over ``t`` of 2 t times the gradient; the end of the path counts half."""
        total = precise_zeros(self.way[rows])
        weights = torch.where(t == 1, t, 2 * t)
        for part in self.runner.parts(len(rows) * len(t)):
            pairs = torch.arange(part.start, part.stop)  # of a row and a node
            which = (pairs // len(t)).to(rows.device)
            node = pairs % len(t)
            points = self.start[rows[which]] + for_each(t[node] ** 2, self.way) * self.way[rows[which]]
            gradient = self.runner.gradient(points, rows[which]).to(total)
            total.index_add_(0, which, gradient * for_each(weights[node], total))
            advance(len(pairs))
        return total * self.way[rows]

    def _record(self, rows: Tensor, values: Tensor, before: Tensor, steps: int) -> Array:
        """Keep these rows' values, and tell which still need more steps. ``before`` came from half as many."""
        listed = rows.tolist()
        moved = (values - before).flatten(1).norm(dim=1)
        size = values.flatten(1).norm(dim=1).clamp(min=1e-30)
        error = to_numpy(moved / size)
        self.values[rows] = values
        self.steps[listed] = steps
        self.error[listed] = error
        gap = gap_of(values, (self.runner.prediction - self.base)[listed])
        return (error > MOST_ERROR) | (gap > MOST_GAP)

    def refine(self, n_steps: int | None, advance: Callable[[float], None]) -> None:
        n = n_steps or FIRST_STEPS
        rows = self.runner.rows

        def count(passes: float) -> None:
            advance(passes / (n_steps or MOST_STEPS))

        t = torch.arange(1, n + 1, dtype=torch.float64) / n
        coarse = t[1 - n % 2 :: 2]  # every other node, with the end of the path among them
        rest = t[n % 2 :: 2]
        total = self._sum(rows, coarse, count)
        before = total / float(2 * coarse.sum() - 1)
        while True:
            total = total + self._sum(rows, rest, count)
            values = total / n
            going = self._record(rows, values, before, n)
            if n_steps or n >= MOST_STEPS:
                return
            count(float((~going).sum() * (MOST_STEPS - n)))
            if not going.any():
                return
            kept = torch.as_tensor(going, device=rows.device)
            rows = rows[kept]
            total = total[kept]
            before = values[kept]
            n = 2 * n
            rest = torch.arange(1, n, 2, dtype=torch.float64) / n
