"""Attention weights as a map of the input: of one layer, or rolled out through all of them."""

from math import prod

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.state import to_numpy
from naze.nets.documents import Document
from naze.nets.insides import TorchInside
from naze.nets.layers import Layout, token_layout
from naze.nets.placing import place_of
from naze.nets.rules.attending import Attending
from naze.nets.runner import Runner
from naze.nets.values import BatchValues
from naze.runtime.errors import ArgumentError, UnsupportedModelError


def layout_of_attention(runner: Runner, weights: list[Tensor]) -> Layout:
    if not weights:
        raise UnsupportedModelError(
            "naze saw no self-attention in this network. Use naze.grad_cam or a gradient method."
        )
    grid = runner.batch.grid
    sizes = {each.shape[-1] for each in weights}
    n = max(sizes)
    layout: Layout | None = None
    if grid == (n,):
        layout = Layout(grid, True)
    elif grid:
        layout = token_layout(n, grid)
    if len(sizes) > 1 or layout is None or len({len(each) for each in weights}) > 1:
        raise UnsupportedModelError(
            "This network's attention is not over all of its tokens at once (Swin's is within windows), so it has no "
            "one map. Use naze.grad_cam."
        )
    return layout


def attention(runner: Runner, kind: str, layer: int | None, head: int | None, matrices: bool) -> BatchValues:
    maps = []
    kept = []
    for part in runner.parts(len(runner.x), weight=2):
        rules = Attending()
        with torch.set_grad_enabled(kind == "gradient"):
            y = runner.own_output(part, rules)
        layout = layout_of_attention(runner, rules.weights)
        weights = _by_layer(rules.weights, len(y))
        if matrices:
            kept.append(to_numpy(weights))
        if kind == "gradient":  # Chefer et al. 2021
            gradients = _by_layer(runner.back(y, rules.weights), len(y))
            weights = (weights * gradients).relu()
        query = _query(runner, _by_layer(rules.weights[:1], len(y)), layout)
        weights = _pick(weights, 2, head, "head").mean(2)
        flow = _flow(query, weights, kind, layer)
        maps.append(layout.maps(flow.transpose(1, 2)))
    place = place_of(TorchInside(runner), None)
    values = place.lay(torch.cat(maps))[:, 0] * (prod(layout.grid) / place.volume)
    return BatchValues(values, notes={"weights": np.concatenate(kept)} if matrices else {})


def _flow(query: Tensor, weights: Tensor, kind: str, layer: int | None) -> Tensor:
    """(n, 1, tokens): what the query draws from each token, in one layer or in all up to it."""
    layer = -1 if layer is None else layer
    if kind == "weights":
        return query @ _pick(weights, 1, layer, "layer")[:, 0]
    last = int(_pick(torch.arange(weights.shape[1]), 0, layer, "layer"))
    flow = query
    for each in weights[:, : last + 1].flip(1).unbind(1):
        flow = flow + flow @ each  # the residual stream carries each token on
        if kind == "rollout":
            flow = flow / 2
    return flow - query if kind == "gradient" else flow


def _by_layer(weights: list[Tensor], n: int) -> Tensor:
    """(n, layers, heads, tokens, tokens)."""
    return torch.stack([each.detach().float().reshape(n, -1, *each.shape[-2:]) for each in weights], 1)


def _query(runner: Runner, weights: Tensor, layout: Layout) -> Tensor:
    """(1, tokens): the tokens that the head reads.

    A target's own; or else the first, the last under a causal mask, or all if none is special.
    """
    n = weights.shape[-1]
    if isinstance(runner.batch, Document) and len(runner.batch.pinned):
        return torch.eye(n)[runner.batch.pinned].mean(0, keepdim=True).to(weights)
    if not layout.extra and not runner.batch.has_tokens:
        return weights.new_full((1, n), 1 / n)
    is_causal = not weights.triu(1).any()
    token = -1 if is_causal else 0
    return torch.eye(n).to(weights)[[token]]


def _pick(weights: Tensor, axis: int, index: int | None, name: str) -> Tensor:
    size = weights.shape[axis]
    if index is not None and (not isinstance(index, int | np.integer) or not -size <= index < size):
        raise ArgumentError(f"{name} must be a number from 0 to {size - 1}; got {index!r}.")
    return weights if index is None else weights.narrow(axis, int(index) % size, 1)
