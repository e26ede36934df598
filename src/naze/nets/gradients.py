"""Attributions made of gradients with respect to the input."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.state import has_part, to_numpy
from naze.nets.rules.gamma import Gamma
from naze.nets.rules.guided import Guided
from naze.nets.rules.relevance import Relevance
from naze.nets.runner import Rules, Runner
from naze.nets.sums import for_each, precise_zeros
from naze.nets.values import BatchValues
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.seeds import generator_for
from naze.runtime.validation import listing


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
    rules = Gamma() if runner.batch.has_positions else Relevance()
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
