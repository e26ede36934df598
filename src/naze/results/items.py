"""Attributions of inputs that bring their own features: images and other tensors. Texts are in texts.py."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from naze.data.photos import SUFFIXES
from naze.results import summaries
from naze.results.attribution import Attribution
from naze.results.base import SelectionError
from naze.results.diagnostics import along
from naze.results.importance import Importance
from naze.runtime.arrays import Array, stacked
from naze.runtime.errors import ArgumentError
from naze.runtime.files import PathLike, as_path, atomic
from naze.runtime.language import tr
from naze.runtime.validation import listing

if TYPE_CHECKING:
    from matplotlib.colors import Colormap
    from PIL.Image import Image


@dataclass(frozen=True, eq=False, repr=False)
class ItemAttribution(Attribution):
    """``values`` is one array if the inputs agree in size, and otherwise holds one array for each."""

    axes: tuple[str, ...] = ("row", "item")

    def __getitem__(self, key: Any) -> Self:
        if "row" not in self.axes or isinstance(key, tuple | str):
            raise SelectionError("This attribution is indexed by input alone. Index its values for anything finer.")
        rows = self._row_positions(key, "input")
        if np.ndim(rows):
            return self._map_rows(lambda array: _restacked(array[rows]))
        names = (str(self.target[rows]),) if isinstance(self.target, np.ndarray) else self.output_names
        return self._map_rows(lambda array: array[int(rows)], axes=("item",), output_names=names)

    def as_rows(self) -> Self:
        if "row" in self.axes:
            return self
        fields: dict[str, Any] = {
            name: stacked([getattr(self, name)])
            for name in ("values", "std_error", "base_values", "prediction", "data")
        }
        if self.index is not None:
            fields["index"] = np.fromiter([self.index], object, 1)
        notes = along(self.diagnostics, "row", lambda figure: stacked([figure]))
        target = stacked([self.target])
        return replace(self, **fields, target=target, output_names=("target",), diagnostics=notes, axes=("row", "item"))

    @property
    def repeats_one_input(self) -> bool:
        """Whether it has several rows that are all of one input, as for several classes of one photo."""
        rows = self.as_rows().data
        return len(rows) > 1 and all(np.array_equal(rows[0], each) for each in rows[1:])

    def label(self) -> str:
        """Name what is explained for one input.

        Returns:
            The class, with its probability where the model gives one, such as ``"tabby (82.0%)"``.
        """
        name = self.output_names[0]
        chance = self.diagnostics.get("probability", np.nan)
        if np.isnan(chance):
            return name
        return f"{name} ({chance:.1%})" if chance >= 1e-3 else f"{name} ({chance:.1e})"

    def highlights(self) -> list[str]:
        """What is printed under one input's label."""
        return []


@dataclass(frozen=True, eq=False, repr=False)
class ImageAttribution(ItemAttribution):
    """Of photos, in their own pixels, or of tensors of any shape. ``data`` holds the inputs.

    For a photo, ``diagnostics["box"]`` is the top, bottom, left and right of the part that the model saw.

    Attributes:
        channel_axis: The axis of one tensor that runs over its channels, or None if it has none.
    """

    channel_axis: int | None = 0

    @property
    def is_photo(self) -> bool:
        """Whether the inputs are photos, (height, width, channels), and not tensors as the model takes them."""
        return "box" in self.diagnostics

    def __repr__(self) -> str:
        return summaries.of_items(self, "photo" if self.is_photo else "input")

    def highlights(self) -> list[str]:
        if self.values.any():
            return []
        lines = [tr("all values are zero: this method finds nothing that speaks for it")]
        if self.info.function != "shap":
            lines.append(tr("if the output has saturated, as a quantised one may, naze.shap still sees why"))
        return ["    " + line for line in lines]

    def heat(self) -> Array:
        """Sum one input's values over any channels. Pick the input first, as in ``a[0].heat()``.

        Returns:
            An array of (height, width) for an image, (length,) for a signal, or (depth, height, width) for a volume.
        """
        if "row" in self.axes:
            raise ArgumentError("heat is of one input. Pick one, as in a[0].")
        return self.summed(self.values)

    def summed(self, values: Array) -> Array:
        """Sum anything in the shape of one input's values over its channels, as `heat` does the values.

        Args:
            values: Such as ``abs(a.values)``.

        Returns:
            An array in the shape of `heat`.
        """
        axis = -1 if self.is_photo else self.channel_axis
        by_channel = axis is not None and values.ndim == self.data.ndim > 1
        return values.sum(axis) if by_channel else values

    @property
    def n_axes(self) -> int:
        """Of one input, without its channels: 1 for a signal, 2 for an image and 3 for a volume."""
        return self.channels_last().ndim - 1

    def to_image(
        self,
        path: PathLike | None = None,
        *,
        cmap: "str | Colormap | None" = None,
        opacity: float = 0.8,
        window: tuple[float, float] | None = None,
        pooling: float | None = None,
    ) -> "Image":
        """Lay one image's values over it, as `naze.plots.overlay` does, at its own size and without title or bar.

        Args:
            path: A file to write it to, such as ``"cat.png"``.
            cmap: A matplotlib colour map, or its name.
            opacity: Of the strongest values, from 0 to 1. Weaker ones fade.
            window: The levels drawn black and white.
            pooling: The share of the longer side over which values are averaged.

        Returns:
            A PIL image in RGB.

        Examples:
            >>> naze.grad_cam(net, images)[0].to_image(cmap="turbo").size
            (16, 16)
        """
        from naze import plots

        if path is not None and as_path(path, "path").suffix.lower() not in SUFFIXES:
            raise ArgumentError(f"{path} must end in one of {listing(SUFFIXES)}, which sets its format.")
        image = plots.export.as_image(self, cmap=cmap, opacity=opacity, window=window, pooling=pooling)
        if path is not None:
            with atomic(path) as draft:
                image.save(draft, quality=92)
        return image

    def channels_last(self) -> Array:
        """One input itself, laid out for drawing.

        Returns:
            An array of (..., channels), such as (height, width, 3). An input without channels is given one.
        """
        if self.is_photo:
            return np.atleast_3d(self.data)
        if self.channel_axis is None or self.data.ndim == 1:
            return self.data[..., None]
        return np.moveaxis(self.data, self.channel_axis, -1)

    def shrunk(self, side: int) -> Self:
        """Make a smaller copy of one photo's attribution, for display. Sums over its pixels no longer hold.

        Args:
            side: The most pixels along either side.

        Returns:
            An attribution whose values and photo keep every few pixels, to fit within (side, side).
        """
        step = -(-max(self.data.shape[:2]) // side)
        fields: dict[str, Any] = {
            name: getattr(self, name)[::step, ::step].copy() for name in ("values", "std_error", "data")
        }
        notes = dict(self.diagnostics)
        for name in {"segments", "target_region"} & set(notes):
            notes[name] = notes[name][::step, ::step].copy()
        for name in {"box", "target_box"} & set(notes):
            notes[name] = notes[name] / step
        return replace(self, **fields, diagnostics=notes)

    def importance(self) -> Importance:
        """Images have no importance by feature, since a pixel means something else in each.

        Raises:
            ArgumentError: Always. `naze.checks.shortcuts` sums up the maps of many images.
        """
        raise ArgumentError("Pixels are not the same feature from one image to the next. See naze.checks.shortcuts.")

    def to_frame(self) -> pd.DataFrame:
        """Sum up each input's map in one row of a table.

        Returns:
            A pandas frame of shape (inputs, 6): the ``target`` class, its ``prediction`` and ``base_value``, the
            ``sum`` and the ``max`` of the values, and the position of that ``peak``.
        """

        def summary(one: ImageAttribution) -> dict[str, Any]:
            heat = one.heat()
            shares = one.diagnostics["weights"] if "segments" in one.diagnostics else heat
            return {
                "target": one.output_names[0],
                "prediction": one.prediction,
                "base_value": one.base_values,
                "sum": float(shares.sum(dtype=float)),
                "max": float(heat.max()),
                "peak": tuple(map(int, np.unravel_index(heat.argmax(), heat.shape))),
            }

        return pd.DataFrame(map(summary, self.as_rows()), self.row_labels())


def _restacked(items: Array) -> Array:
    """Some of inputs of several sizes may all have one size."""
    holds_arrays = items.dtype == object and len(items) and isinstance(items[0], np.ndarray)
    return stacked(list(items)) if holds_arrays else items
