"""Adding up a batch's values, and how far they are from the change in the output."""

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.state import to_numpy
from naze.runtime.arrays import Array

WRONG_GAP = 0.05
"""Values that miss the change in the output by this share of it, or of their own size, are no answer."""


def for_each(factors: Tensor, like: Tensor) -> Tensor:
    return factors.reshape(-1, *[1] * (like.ndim - 1)).to(like)


def sums(values: Tensor) -> Tensor:
    return values.flatten(1).sum(1)


def precise_zeros(like: Tensor) -> Tensor:
    return torch.zeros_like(like, dtype=torch.promote_types(like.dtype, torch.float32))


def gap_of(values: Tensor, change: Array) -> Array:
    """As a share of the change in the output; or, where that is next to nothing, of the values' size."""
    size = np.maximum(np.abs(change), 1e-4 * to_numpy(sums(values.abs())))
    missed = np.abs(to_numpy(sums(values)) - change)
    return np.asarray(missed / np.maximum(size, 1e-30))
