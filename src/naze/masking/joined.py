"""Several inputs in one game: the segments of each image or signal, and each cell of the other inputs."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from naze.masking.base import MaskOptions
from naze.masking.image import Canvas, ImageMasker, segment
from naze.masking.items import ItemMasker
from naze.results.explained import Explained
from naze.results.items import ImageAttribution
from naze.runtime.arrays import Array, stacked
from naze.runtime.errors import ArgumentError


def players_of(given: Array, axis: int | None, options: MaskOptions) -> tuple[Array, Array]:
    """For each cell of one input, its player and what stands there when that is absent. ``axis`` has its channels."""
    if not has_positions(given, axis):
        is_filled = isinstance(options.fill, Real) and given.dtype.kind == "f"
        return np.arange(given.size).reshape(given.shape), np.full_like(given, options.fill if is_filled else 0)
    canvas = Canvas(given[None] if axis is None else np.moveaxis(given, axis, 0))
    segments = options.default_segments if options.segments is None else options.segments
    masker = ImageMasker(canvas, segment(canvas, segments, options.n_segments), options.fill)
    labels = np.broadcast_to(masker.labels, canvas.pixels.shape)
    if axis is None:
        return labels[0], masker.filling[0]
    return np.moveaxis(labels, 0, axis), np.moveaxis(masker.filling, 0, axis)


def has_positions(given: Array, axis: int | None) -> bool:
    """A row of floats is a recording if it has no ``axis`` of features."""
    return (given.ndim > 1 or (given.ndim == 1 and axis is None)) and given.dtype.kind == "f"


class JoinedMasker(ItemMasker):
    """The model takes one vector, which is ``present`` with every player and ``filling`` with none.

    Args:
        labels: The player of each cell of ``data``, which holds the inputs end to end.
        cells: For each entry of the vector, the cell that it stands for.
        places: For each input, the player at each of its positions.
    """

    default_samples = ImageMasker.default_samples

    def __init__(
        self,
        data: Array,
        labels: Array,
        cells: Array,
        present: Array,
        filling: Array,
        fill: Any,
        places: dict[Any, Array],
    ) -> None:
        self.places = places
        self.data, self.labels, self.present, self.filling = data, labels, present, filling
        self._by_entry = labels[cells]
        self.n_players = int(labels.max()) + 1
        self.absent = f"fill {'zeros' if fill is None else fill}"

    def __call__(self, coalitions: Array) -> Any:
        return np.where(coalitions.take(self._by_entry, 1), self.present, self.filling)

    @property
    def content(self) -> Array:
        return self.labels

    def unions(self, groups: Any) -> Array:
        raise ArgumentError("groups= does not apply to several inputs. Leave it out.")

    def conditions(self) -> list[str]:
        return [f"part {j}" for j in range(self.n_players)]

    def describe(self, values: Array, errors: Array) -> Explained:
        """Each cell holds its player's value."""
        notes = {"segments": self.labels, "weights": values}
        by_cell = values.astype(np.float32)[self.labels]
        return Explained(values=by_cell, std_error=errors.astype(np.float32)[self.labels], data=self.data, notes=notes)


def as_segments(result: ImageAttribution, labels: Array) -> ImageAttribution:
    """One input's part of a result, as if it had been masked alone. ``labels`` are its cells' players, by row."""
    axis = result.channel_axis if has_positions(result.data[0], result.channel_axis) else None

    def by_position(cells: Array) -> Array:
        return cells if axis is None else cells.take(0, axis + (axis >= 0))

    labels = by_position(labels)
    weights = [each[own.min() : own.max() + 1] for each, own in zip(result.diagnostics["weights"], labels, strict=True)]
    notes = {"segments": np.array([own - own.min() for own in labels]), "weights": stacked(weights)}
    return replace(
        result,
        values=by_position(result.values),
        std_error=by_position(result.std_error),
        diagnostics=result.diagnostics | notes,
    )
