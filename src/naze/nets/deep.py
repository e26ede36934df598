"""Deep SHAP on a batch: DeepLIFT against each reference, averaged."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.precision import Precision, precision_of
from naze.models.torch.state import to_numpy
from naze.nets.rules.deeplift import DeepLift
from naze.nets.runner import Runner
from naze.nets.sums import WRONG_GAP, gap_of, precise_zeros, sums
from naze.nets.values import BatchValues
from naze.runtime.arrays import Array
from naze.runtime.errors import MismatchError
from naze.runtime.validation import listing


def deep(runner: Runner, background: Any, advance: Callable[[float], None]) -> BatchValues:
    """Each pair of an input and a reference must add up as nearly as rounding allows."""
    runner.predict()
    references = runner.batch.baselines(background)
    n = len(runner.x)
    count = references.shape[1]
    references = references.expand(n, *references.shape[1:])
    values = precise_zeros(runner.x)
    base, size = np.zeros((2, n))
    for part in runner.parts(n * count, weight=4):
        pairs = torch.arange(part.start, part.stop, device=runner.x.device)  # of an input and a reference
        rows = pairs // count
        x = runner.x[rows]
        start = references[rows, pairs % count]
        rules = DeepLift()
        before = to_numpy(runner.output(start.requires_grad_(), rows, rules))
        rules.recording = False
        shares = runner.gradient(x, rows, rules).to(values) * (x.to(values) - start.detach())
        after = runner.prediction[rows.tolist()]
        precision = precision_of(runner.module, rules.dtypes)
        gap = np.abs(to_numpy(sums(shares)) - (after - before))
        if not (gap <= _rounding(shares, before, after, precision)).all():
            raise _mismatch(gap, rules, precision)
        values.index_add_(0, rows, shares / count)
        np.add.at(base, rows.tolist(), before / count)
        np.add.at(size, rows.tolist(), _size(shares, after - before) / count)
        advance(len(pairs) / count)
    if precision.is_coarse and precision.is_stored:  # the rounding of large outputs may swamp a small change
        gap = np.abs(to_numpy(sums(values)) - (runner.prediction - base))
        if ((gap > WRONG_GAP * size) & (size > 0)).any():
            raise _mismatch(gap, rules, precision)
    notes = {"background_rows": count, "gap": gap_of(values, runner.prediction - base)}
    return BatchValues(values, base=base, errors=np.nan, notes=notes)


def _size(shares: Tensor, change: Array) -> Array:
    """The change in the output; or the length of the values, where they cancel."""
    return np.asarray(np.maximum(np.abs(change), to_numpy(shares.flatten(1).norm(dim=1))))


def _rounding(shares: Tensor, before: Array, after: Array, precision: Precision) -> Array:
    """The most that rounding can be blamed for."""
    outputs = np.abs(after) + np.abs(before)
    if precision.is_coarse:  # the bound below would let anything pass
        return np.asarray(WRONG_GAP * _size(shares, after - before) + 4 * precision.epsilon * outputs)
    terms = 10 * to_numpy(sums(shares.abs())) + 100 * outputs
    return np.asarray(1e-3 * np.abs(after - before) + precision.epsilon * terms)


def _mismatch(gap: Array, rules: DeepLift, precision: Precision) -> MismatchError:
    if rules.unruled:
        cause = f"it has no rule for {listing(rules.unruled)}. Use naze.integrated_gradients"
    elif precision.is_coarse and precision.is_stored:
        cause = f"{precision.name} is too coarse for it. Use module.float(), with no autocast inside it"
    else:
        cause = "some step hides from its rules, as TorchScript does. Use naze.integrated_gradients"
    return MismatchError(f"Deep SHAP misses this network's output by {gap.max():.3g}: {cause}.")
