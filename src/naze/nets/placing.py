"""Where a layer's cells lie in the input, measured by gradient, and maps laid there.

Each convolution passes gradients through the middle of its kernel only, so a cell's gradient is narrow even where its
receptive field is wider than the input. Noise at the cells is sent back once as it is, and once times each of their
coordinates. The ratio of those gradients says which cell each position feeds.
"""

from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from math import prod
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from naze.models.torch.state import to_numpy
from naze.nets.layers import Inside, Layer, enlarged
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError

LEAST_FIT = 0.65
"""The share of the variance in position that the cells must account for. With less, they have no clear place."""
LEAST_TRACE = 0.2
"""With less than this share, they do not run along that axis at all. Few cells and max pooling blur a fit far less."""
LEAST_SAMPLES = 8
"""Of the gradient at each position of an axis. A signal with few channels needs several draws of noise."""


@dataclass(frozen=True)
class Place:
    """For each axis of the input: the axis of the maps that runs along it, and where that begins and ends."""

    grid: tuple[int, ...]
    axes: tuple[int, ...]
    spans: tuple[tuple[float, float], ...]

    @classmethod
    def whole(cls, grid: tuple[int, ...]) -> "Place":
        return cls(grid, tuple(range(len(grid))), tuple((0, size) for size in grid))

    @property
    def volume(self) -> float:
        """In positions of the input, with those of any padding."""
        return prod(abs(stop - start) for start, stop in self.spans)

    def lay(self, maps: Tensor) -> Tensor:
        """(n, channels, ...) on the input's grid, and zero where the layer has no cell."""
        if self == Place.whole(self.grid):
            return enlarged(maps, self.grid)
        maps = maps.permute(0, 1, *(2 + axis for axis in self.axes))
        for axis, (size, (start, stop)) in enumerate(zip(self.grid, self.spans, strict=True), 2):
            lines, n = maps.movedim(axis, -1), maps.shape[axis]
            at = (torch.arange(size, device=maps.device) + 0.5 - start) * (n / (stop - start))
            cell = (at - 0.5).clamp(0, n - 1)
            mixed = lines[..., cell.long()].lerp(lines[..., cell.ceil().long()], cell.frac().to(maps))
            maps = (mixed * ((at >= 0) & (at <= n))).movedim(-1, axis)
        return maps


type _Finding = Place | Literal["unclear", "scattered"]


def place_of(inside: Inside, layer: Layer | None) -> Place:
    """Of a layer; or of the first convolution, for None and where the layer's own place is unclear."""
    batch = inside.runner.batch
    if batch.has_tokens or not batch.grid:
        return Place.whole(batch.grid)
    found = (_finding(inside, each) for each in (layer, inside.first_maps()) if each is not None)
    return next((each for each in found if isinstance(each, Place)), Place.whole(batch.grid))


def is_scattered(inside: Inside, layer: Layer) -> bool:
    """Whether the gradient shows that what is taken for the layer's grid does not run along the input's axes."""
    return not inside.runner.batch.has_tokens and _finding(inside, layer) == "scattered"


def _finding(inside: Inside, layer: Layer) -> _Finding:
    def measure() -> _Finding:
        x = inside.runner.x[:1]
        found = _measured(inside, layer, noise_like(x))  # an input's blank parts may pass no gradient
        if isinstance(found, Place):
            return found
        again = _measured(inside, layer, x.detach().clone())
        return again if isinstance(again, Place) else found

    return inside.remembered(layer, measure)


def noise_like(x: Tensor) -> Tensor:
    low, span = float(x.min()), float(x.max() - x.min()) or 1
    return low + span * torch.rand(x.shape, generator=torch.Generator().manual_seed(0)).to(x)


class _Line(NamedTuple):
    """The cell with index j lies at ``first + step * j``. The rest tells how well that holds."""

    first: float = 0
    step: float = 0
    fit: float = 0
    scatter: float = 0  # of a cell's gradient about its place, in positions
    is_broken: bool = False  # each position feeds certain cells, but those are not in a row


def _measured(inside: Inside, layer: Layer, x: Tensor) -> _Finding:
    sums = None
    with suppress(Exception):  # a network may have no gradient before the layer; the real pass reports any failure
        sums = _sums(inside, layer, x.requires_grad_())
    if sums is None or not np.isfinite(sums[0]).all() or not sums[0].any():
        return "unclear"
    grid, cells = tuple(x.shape[2:]), layer.layout.grid
    lines = [[_line(each[0, 0], each[0, j], each[1, j], n) for j, n in enumerate(cells, 1)] for each in sums]

    def merit(axes: tuple[int, ...]) -> float:
        return sum(lines[i][j].fit + 0.2 * (i == j) for i, j in enumerate(axes))

    axes = max(permutations(range(len(grid))), key=merit)
    chosen = [(lines[i][j], cells[j], grid[i]) for i, j in enumerate(axes)]
    if any(line.is_broken for line, _, _ in chosen):
        raise UnsupportedModelError(
            f"The network puts the input's positions in another order before {layer.name!r}, so its map has no one "
            "place. Name an earlier layer with layer=, or use naze.integrated_gradients."
        )
    fit = min((line.fit for line, n, _ in chosen if n > 1), default=1)
    if fit < LEAST_FIT:
        return "scattered" if fit < LEAST_TRACE else "unclear"
    return Place(grid, axes, tuple(_span(*each, may_lag=len(grid) != 2) for each in chosen))


def _sums(inside: Inside, layer: Layer, x: Tensor) -> list[Array]:
    """For each axis of ``x``, (2, gradients, positions): each gradient times the plain one, and times itself."""
    maps = layer.layout.maps(inside.narrowly(layer, x))
    cells = torch.meshgrid([torch.linspace(-1, 1, n) for n in maps.shape[2:]], indexing="ij")
    generator = torch.Generator().manual_seed(0)
    draws = []
    for _ in range(-(-LEAST_SAMPLES * max(x.shape[2:]) // x.numel())):
        noise = torch.randn(maps.shape, generator=generator)
        sent = [noise, *(noise * each for each in cells)]
        draws.append(torch.cat([torch.autograd.grad(maps, x, each.to(maps), retain_graph=True)[0] for each in sent]))
    back = torch.cat(draws, 1).cpu().double()
    products = torch.stack([back * back[0], back.square()])
    return [to_numpy(products.movedim(axis, 2).flatten(3).sum(3)) for axis in range(3, products.ndim)]


def _line(weights: Array, first_moments: Array, second_moments: Array, n: int) -> _Line:
    """The regression of positions on the index of the cell that they feed, among ``n``."""
    total, half = weights.sum(), (n - 1) / 2
    shares, at = weights / total, np.arange(len(weights)) + 0.5
    fed = half * first_moments / np.where(weights > 0, weights, 1)  # from the middle cell
    mean_at, mean_cell = shares @ at, shares @ fed
    var_at, var_fed = shares @ (at - mean_at) ** 2, shares @ (fed - mean_cell) ** 2
    var_cell = half**2 * second_moments.sum() / total - mean_cell**2
    if min(var_at, var_cell) < 0.01:
        return _Line()
    covariance = shares @ ((at - mean_at) * fed)
    step, fit = covariance / var_cell, min(covariance**2 / (var_at * var_cell), 1)
    blur, bend = np.sqrt(np.maximum([var_cell - var_fed, var_fed - fit * var_cell], 0))
    if abs(step - round(step)) * n < 0.3 * abs(step):
        step = round(step)
    scatter = np.sqrt(var_at * (1 - fit))
    return _Line(mean_at - step * (mean_cell + half), step, fit, scatter, bend > 0.5 + 2 * blur)


def _span(line: _Line, n: int, size: int, may_lag: bool) -> tuple[float, float]:
    """Cells that tile the input to within one cell are stretched over it, as is usual for a padded network.

    The cells of a causal network do so too, though they ``may_lag`` behind the middle of what they see.
    """
    if n == 1:
        return 0, size
    if line.step < 0:
        start, stop = _span(line._replace(first=size - line.first, step=-line.step), n, size, may_lag)
        return size - start, size - stop
    start, length = round(2 * line.first - line.step) / 2, float(n * line.step)
    slack = line.step + line.scatter + 24 * line.scatter**2 / size  # scatter draws a regression to the middle
    if abs(length - size) < slack - 0.01 and start < slack and (may_lag or start > -slack):
        return 0, size
    start = 0 if -line.step / 2 <= start < 0 else start  # as the same cells would be stretched, were the input longer
    return start, start + length
