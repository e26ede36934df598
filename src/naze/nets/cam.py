"""Class activation maps. A is a layer's feature maps, (n, channels, ...), and G the class score's gradient there."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.state import to_numpy
from naze.nets import premises
from naze.nets.gradients import guided
from naze.nets.insides import inside_of
from naze.nets.layers import Layer
from naze.nets.placing import Place, place_of
from naze.nets.runner import Runner
from naze.nets.values import BatchValues
from naze.runtime.arrays import Array
from naze.runtime.errors import NoMapError, UnsupportedModelError


def _over_space(maps: Tensor) -> dict[str, Any]:
    return {"dim": tuple(range(2, maps.ndim)), "keepdim": True}


def _plus_plus(a: Tensor, g: Tensor) -> Tensor:
    """Chattopadhay et al. 2018, equation 19."""
    alpha = g**2 / (2 * g**2 + a.sum(**_over_space(a)) * g**3 + 1e-30)
    return (alpha * g.relu()).sum(**_over_space(g))


WEIGHTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "grad_cam": lambda a, g: g.mean(**_over_space(g)),
    "grad_cam++": _plus_plus,
    "layer_cam": lambda a, g: g.relu(),
    "hires_cam": lambda a, g: g,
}


def usual_variant(is_local: bool) -> str:
    """For one place of an image, each position keeps its own gradient. Under average pooling the two are the same."""
    return "hires_cam" if is_local else "grad_cam"


def _layer_and_place(runner: Runner, asked: Any, is_strict: bool = False) -> tuple[Layer, Place]:
    inside = inside_of(runner)
    if not runner.batch.grid:
        raise NoMapError(
            "A map lies over an image, a signal or a text, and this input was read as a table. If rows are signals, "
            "pass naze.Network(net, channel_axis=1) and an array of floats; otherwise use naze.integrated_gradients."
        )
    layer = inside.find(asked)
    if not inside.has_backbone:
        premises.check_lines_up(inside, layer)
    if is_strict:
        premises.check_stays_in_place(inside, layer)
    if is_strict or (asked is None and not inside.has_backbone):
        premises.check_carries_all(inside, layer)
    return layer, place_of(inside, layer)


def _maps_and_gradients(runner: Runner, layer: Layer) -> Iterator[tuple[Tensor, Tensor]]:
    every = slice(0, len(runner.x))
    for part in [every] if len(runner.distinct(every)) == 1 else runner.parts(len(runner.x)):
        x = runner.distinct(part).detach().requires_grad_(runner.trace.recomputes)
        with inside_of(runner).catching(layer) as (caught, rules):
            y = runner.own_output(part, rules, x)
        if not caught or len(caught[0]) != len(x):
            raise UnsupportedModelError(
                f"The layer {layer.name!r} gives no maps for each input. Name another as layer=."
            )
        gradient = layer.layout.maps(runner.back_of_each(y, caught[0]))
        if not gradient.any():
            raise UnsupportedModelError(
                f"No gradient reaches the positions of layer {layer.name!r}, so its map would be blank. After a "
                "transformer's last attention only the class token matters. Name an earlier layer, or leave layer= out."
            )
        dtype = torch.promote_types(gradient.dtype, torch.float32)
        maps = layer.layout.maps(caught[0].detach()).expand_as(gradient)
        yield maps.to(dtype), gradient.to(dtype)


def _finished(maps: list[Tensor], layer: Layer, place: Place, **fields: Any) -> BatchValues:
    values = place.lay(torch.cat(maps)[:, None])[:, 0]
    result = BatchValues(values, **fields)
    result.notes["layer"] = layer.name
    return result


def weighted(runner: Runner, asked: Any, variant: str, is_strict: bool = False) -> BatchValues:
    """``is_strict`` refuses a network on which the formula would mislead. That of a box or a region cannot."""
    is_strict = is_strict and not runner.is_local
    layer, place = _layer_and_place(runner, asked, is_strict)
    maps = []
    for a, g in _maps_and_gradients(runner, layer):
        if is_strict:
            premises.check_is_even(layer, a, g)
        maps.append((WEIGHTS[variant](a, g) * a).sum(1).relu())
    return _finished(maps, layer, place)


def plain_cam(runner: Runner) -> BatchValues:
    """Under global average pooling and a linear head, G is w / Z at every position, whatever the input.

    So the weights are read from G, and the head is proved by the score being the map's mean plus the bias.
    """
    layer, place = _layer_and_place(runner, None)
    maps = []
    refusal = "CAM needs global average pooling and then one linear layer, but this network {}. Use naze.grad_cam."
    for a, g in _maps_and_gradients(runner, layer):
        if (g - g.mean(**_over_space(g))).abs().max() > 1e-4 * g.abs().max():
            raise UnsupportedModelError(refusal.format(f"does not average the positions of {layer.name!r} alike"))
        maps.append((g * a).sum(1) * a[0, 0].numel())
    bias = _bias(runner)
    joined = to_numpy(torch.cat(maps).flatten(1))
    slack = max(1e-4, 10 * torch.finfo(runner.x.dtype).eps) * (np.abs(joined).mean(1) + np.abs(bias))
    if (np.abs(joined.mean(1) + bias - runner.prediction) > slack).any():
        raise UnsupportedModelError(refusal.format("has more than that between its last maps and its score"))
    return _finished(maps, layer, place, base=bias)


def _bias(runner: Runner) -> Array:
    """The last layer's bias for each input's class."""
    bias = inside_of(runner).last_bias()
    n, k = runner.own.shape
    own = to_numpy(bias).astype(float) if bias is not None and len(bias) == k else np.zeros(k)
    return np.asarray(runner.target.each(np.tile(own, (n, 1)), np.arange(n)))


def score_cam(runner: Runner, asked: Any, advance: Callable[[float], None]) -> BatchValues:
    layer, place = _layer_and_place(runner, asked)
    maps = []
    every = [a for batch, _ in _maps_and_gradients(runner, layer) for a in batch]
    with runner.hurrying(len(every) * len(every[0])):
        for i, a in enumerate(every):
            scores = _masked_scores(runner, place, i, a, lambda done: advance(done / len(every[0])))
            maps.append(torch.tensordot(scores.softmax(0), a, 1).relu()[None])
    return _finished(maps, layer, place)


def _masked_scores(runner: Runner, place: Place, i: int, channels: Tensor, advance: Callable[[float], None]) -> Tensor:
    """The score of input i under each channel's map, scaled to [0, 1]. Flat maps all mask alike."""
    flat = channels.flatten(1).amax(1) == channels.flatten(1).amin(1)
    needed = torch.cat([torch.nonzero(~flat)[:, 0], torch.nonzero(flat)[:1, 0]])
    scores = channels.new_zeros(len(channels))
    for part in runner.parts(len(needed)):
        chosen = needed[part]
        masks = place.lay(channels[chosen, None])
        low = masks.amin(**_over_space(masks))
        high = masks.amax(**_over_space(masks))
        masks = (masks - low) / (high - low).clamp(min=1e-30)
        masks = masks * ~flat[chosen].reshape(low.shape)
        masks = masks.movedim(1, runner.batch.channel_axis)
        masked = runner.x[i] * masks.to(runner.x)
        scores[chosen] = runner.outputs(masked, runner.rows[i].expand(len(masks))).to(scores)
        advance(len(masks))
    return torch.where(flat, scores[needed[-1]], scores)


def guided_grad_cam(runner: Runner, asked: Any) -> BatchValues:
    result = weighted(runner, asked, usual_variant(runner.is_local))
    result.values = guided(runner).values * result.values.unsqueeze(runner.batch.channel_axis)
    return result
