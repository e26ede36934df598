"""What a class activation map takes for granted, each tried on the network itself."""

from contextlib import suppress

import torch
from torch import Tensor

from naze.nets.layers import Inside, Layer
from naze.nets.placing import noise_like
from naze.runtime.errors import ModelError, NoMapError, UnsupportedModelError

LEAST_EVEN = 0.5
"""The share of the gradient's square that its mean over positions must keep, with channels weighed by their activity.

Pretrained ResNet-18, MobileNetV3, EfficientNet-B0, DenseNet-121 and ConvNeXt pool by the average, and keep all of it.
The dense head of VGG-16 kept 0.59 to 0.78, on 60 crops of six photos and for 12 other classes.
"""
MOST_UNEVEN = 2
"""Along that mean, no position may count for more than this many times the average, or for as many times less.

Those of VGG-16 counted for 0.69 to 1.32 times the average.
"""
MOST_UNREAD = 0.05
"""The share of the credit that may lie where the head reads less than half of what the mean makes it seem to.

VGG-16 had none there: it read at least 0.64 of that at every position.
"""
ROUNDING = 1e-5
LOUD = 2000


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
    """Whether the scores still follow the input while the layer is held still.

    The answer is kept, so it must hold for any input and weights. NaN crosses a closed ReLU and a weight of zero, and
    loud noise crosses a comparison. Noise in the input's own range is for a network that refuses those.
    """
    x = inside.runner.x[:1]
    loud = LOUD * (noise_like(torch.zeros_like(x)) - 0.5)
    for others in (torch.cat([torch.full_like(x, torch.nan), loud]), noise_like(x)):
        with suppress(ModelError), torch.no_grad():
            own, *held = inside.held_still(layer, x, others)
            if own.isfinite().all():  # otherwise the real pass says what is wrong
                slack = ROUNDING * own.abs().max()
                return not all(each.shape == own.shape and (each - own).abs().max() <= slack for each in held)
    return False


def check_stays_in_place(inside: Inside, layer: Layer) -> None:
    if inside.mixes_positions(layer):
        raise UnsupportedModelError(
            f"Attention, recurrence or dilation moves evidence between the positions of {layer.name!r}. Use naze.lrp."
        )


def check_is_even(layer: Layer, maps: Tensor, gradient: Tensor) -> None:
    """Grad-CAM averages the gradient over positions, and so gives credit to those that the head does not read."""
    activity, gradient = _scaled(maps).abs(), _scaled(gradient)
    if _varies(activity, gradient) or _credits_unread(activity, gradient):
        raise UnsupportedModelError(f"The network tells the positions of {layer.name!r} apart. Use naze.lrp.")


def _scaled(maps: Tensor) -> Tensor:
    """(n, channels, positions), up to 1 for each input."""
    maps = maps.flatten(2)
    return maps / maps.abs().amax((1, 2), keepdim=True).clamp(min=1e-30)


def _varies(activity: Tensor, gradient: Tensor) -> bool:
    gradient = gradient * activity.mean(2, keepdim=True).sqrt()  # a silent channel adds nothing to the map
    mean = gradient.mean(2, keepdim=True)
    kept, counts = mean.square().mean(1), (gradient * mean).mean(1)
    loses_much = kept < LEAST_EVEN * gradient.square().mean((1, 2))[:, None]
    return bool((loses_much | (counts > MOST_UNEVEN * kept) | (counts < kept / MOST_UNEVEN)).any())


def _credits_unread(activity: Tensor, gradient: Tensor) -> bool:
    """Position by position, since a channel that is read evenly may be active only elsewhere."""
    credit = (gradient.mean(2, keepdim=True).abs() * activity).sum(1)
    is_unread = (gradient.abs() * activity).sum(1) < credit / MOST_UNEVEN
    return bool(((credit * is_unread).sum(1) > MOST_UNREAD * credit.sum(1)).any())
