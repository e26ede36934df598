"""Attention weights as a map of the input: of one layer, or rolled out through all of them."""

from math import prod

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.state import to_numpy
from naze.nets.layers import Layout, enlarged, token_layout
from naze.nets.rules.attending import Attending
from naze.nets.runner import Runner
from naze.nets.values import BatchValues
from naze.runtime.errors import ArgumentError, UnsupportedModelError


def layout_of_attention(runner: Runner, weights: list[Tensor]) -> Layout:
    if not weights:
        raise UnsupportedModelError(
            "naze saw no self-attention in this network. Use naze.grad_cam or a gradient method."
        )
    grid, sizes = runner.batch.grid, {each.shape[-1] for each in weights}
    n = max(sizes)
    layout = Layout(grid, True) if grid == (n,) else token_layout(n, grid) if grid else None
    if len(sizes) > 1 or layout is None or len({len(each) for each in weights}) > 1:
        raise UnsupportedModelError(
            "This network's attention is not over all of its tokens at once (Swin's is within windows), so it has no "
            "one map. Use naze.grad_cam."
        )
    return layout


def attention(runner: Runner, kind: str, layer: int | None, head: int | None, matrices: bool) -> BatchValues:
    maps, kept = [], []
    for part in runner.parts(len(runner.x), weight=2):
        with torch.set_grad_enabled(kind == "gradient"):
            y = runner.own_output(part, rules := Attending())
        layout = layout_of_attention(runner, rules.weights)
        weights = _by_layer(rules.weights, len(y))
        kept += [to_numpy(weights)] * matrices
        if kind == "gradient":  # Chefer et al. 2021
            weights = (weights * _by_layer(runner.back(y, rules.weights), len(y))).relu()
        query = _query(runner, _by_layer(rules.weights[:1], len(y)), layout)
        weights = _pick(weights, 2, head, "head").mean(2)
        if kind == "weights":
            flow = query @ _pick(weights, 1, -1 if layer is None else layer, "layer")[:, 0]
        else:
            flow = query
            last = (
                weights.shape[1] - 1 if layer is None else int(_pick(torch.arange(weights.shape[1]), 0, layer, "layer"))
            )
            for each in weights[:, : last + 1].flip(1).unbind(1):  # the residual stream carries each token on
                flow = (flow + flow @ each) / (2 if kind == "rollout" else 1)
            flow = flow - query if kind == "gradient" else flow
        maps.append(layout.maps(flow.transpose(1, 2)))
    values = enlarged(torch.cat(maps), runner.batch.grid)[:, 0] * (prod(layout.grid) / prod(runner.batch.grid))
    return BatchValues(values, notes={"weights": np.concatenate(kept)} if matrices else {})


def _by_layer(weights: list[Tensor], n: int) -> Tensor:
    """(n, layers, heads, tokens, tokens)."""
    return torch.stack([each.detach().float().reshape(n, -1, *each.shape[-2:]) for each in weights], 1)


def _query(runner: Runner, weights: Tensor, layout: Layout) -> Tensor:
    """(1, tokens): the token that the head reads. The first; the last under a causal mask; all if none is special."""
    n = weights.shape[-1]
    if not layout.extra and not runner.batch.has_tokens:
        return weights.new_full((1, n), 1 / n)
    return torch.eye(n).to(weights)[[0 if weights.triu(1).any() else -1]]


def _pick(weights: Tensor, axis: int, index: int | None, name: str) -> Tensor:
    size = weights.shape[axis]
    if index is not None and (not isinstance(index, int | np.integer) or not -size <= index < size):
        raise ArgumentError(f"{name} must be a number from 0 to {size - 1}; got {index!r}.")
    return weights if index is None else weights.narrow(axis, int(index) % size, 1)
