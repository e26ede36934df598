"""What a class activation map takes for granted, each tried on the network itself."""

from contextlib import suppress

import torch
from torch import Tensor

from naze.nets.layers import Inside, Layer
from naze.nets.placing import noise_like
from naze.runtime.errors import ModelError, NoMapError, UnsupportedModelError

LEAST_EVEN = 0.55
"""The share of the gradient's square that its mean over positions must keep.

Average pooling keeps all of it, and the dense head of a trained VGG about two thirds.
"""
MOST_UNEVEN = 2
"""Along that mean, no position may count for more than this many times the average, or for as many times less."""
ROUNDING = 1e-5


def check_lines_up(inside: Inside, layer: Layer) -> None:
    if not inside.lines_up(layer):
        raise NoMapError(
            f"The cells of {layer.name!r} do not run along the input's axes, so its map has no place there. Name an "
            "earlier layer with layer=, or use naze.lrp or naze.integrated_gradients."
        )


def check_carries_all(inside: Inside, layer: Layer) -> None:
    if inside.remembered(("bypassed", layer), lambda: _is_bypassed(inside, layer)):
        raise UnsupportedModelError(
            f"The input also reaches the output around {layer.name!r}, by another branch or a skip connection, so that "
            "layer's map would show only a part. naze.explain covers every path. To see one branch, name its layer "
            "with layer= in naze.grad_cam."
        )


def _is_bypassed(inside: Inside, layer: Layer) -> bool:
    """Whether the scores still follow the input while the layer is held still."""
    x = inside.runner.x[:1]
    with suppress(ModelError), torch.no_grad():  # a network may fail on noise
        own, other = inside.held_still(layer, x, noise_like(x))
        return bool(own.shape != other.shape or (own - other).abs().max() > ROUNDING * own.abs().max())
    return False


def check_for_default(inside: Inside, layer: Layer) -> None:
    """What `naze.explain` asks besides. The HiResCAM of a box or a region needs none of it."""
    if inside.runner.is_local:
        return
    if inside.mixes_positions(layer):
        raise UnsupportedModelError(
            f"Attention or recurrence moves evidence between the positions of {layer.name!r}. Use naze.lrp."
        )
    check_carries_all(inside, layer)


def check_is_even(layer: Layer, gradient: Tensor) -> None:
    """Grad-CAM averages the gradient over positions, and so gives credit to those that the head does not read."""
    gradient = gradient.flatten(2)
    gradient = gradient / gradient.abs().amax((1, 2), keepdim=True).clamp(min=1e-30)
    mean = gradient.mean(2, keepdim=True)
    kept, counts = mean.square().mean(1), (gradient * mean).mean(1)
    loses_much = kept < LEAST_EVEN * gradient.square().mean((1, 2))[:, None]
    if (loses_much | (counts > MOST_UNEVEN * kept) | (counts < kept / MOST_UNEVEN)).any():
        raise UnsupportedModelError(f"The network tells the positions of {layer.name!r} apart. Use naze.lrp.")
