"""A convolution's kernel, cut down to its middle."""

import torch
from torch import Tensor


def middle_taps(kernel: Tensor, axes: range) -> Tensor:
    """Zero but for the middle one or two taps along those axes, which are enlarged to keep the kernel's norm."""
    kept = kernel.float()
    for axis in axes:
        size = kernel.shape[axis]
        is_middle = (torch.arange(size, device=kernel.device) - (size - 1) / 2).abs() < 1
        kept = (kept.movedim(axis, -1) * is_middle).movedim(-1, axis)
    gain: Tensor = kernel.float().norm() / kept.norm().clamp(min=1e-30)
    return (kept * gain).to(kernel.dtype)
