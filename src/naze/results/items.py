"""Attributions of inputs that bring their own features: images and other tensors, and texts."""

from dataclasses import dataclass, replace
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd

from naze.results import summaries
from naze.results.attribution import Attribution
from naze.results.base import SelectionError, number, text_table
from naze.results.diagnostics import along
from naze.results.importance import Importance
from naze.runtime.arrays import Array, stacked
from naze.runtime.errors import ArgumentError

UP = (213, 94, 0)
DOWN = (0, 114, 178)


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
        return [] if self.values.any() else ["    all values are zero: this method finds nothing that speaks for it"]

    def heat(self) -> Array:
        """Sum one input's values over any channels. Pick the input first, as in ``a[0].heat()``.

        Returns:
            An array of (height, width) for an image, (length,) for a signal, or (depth, height, width) for a volume.
        """
        if "row" in self.axes:
            raise ArgumentError("heat is of one input. Pick one, as in a[0].")
        axis = -1 if self.is_photo else self.channel_axis
        by_channel = axis is not None and self.values.ndim == self.data.ndim > 1
        return self.values.sum(axis) if by_channel else self.values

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
        if "segments" in notes:
            notes["segments"] = notes["segments"][::step, ::step].copy()
        notes["box"] = notes["box"] / step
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


@dataclass(frozen=True, eq=False, repr=False)
class TextAttribution(ItemAttribution):
    """Of texts, by word. ``data`` holds the texts, ``a[i].feature_names`` are the words of text i, and
    ``diagnostics["spans"]`` says where each starts and ends.
    """

    def __getitem__(self, key: Any) -> Self:
        part = super().__getitem__(key)
        if "row" in part.axes:
            return part
        text: Any = part.data
        words = tuple(text[start:end] for start, end in part.diagnostics["spans"])
        return replace(part, feature_names=words)

    def as_rows(self) -> Self:
        return self if "row" in self.axes else replace(super().as_rows(), feature_names=())

    def __repr__(self) -> str:
        return summaries.of_items(self, "text")

    def highlights(self) -> list[str]:
        order = np.argsort(-np.abs(self.values), kind="stable")[:5]
        return [text_table([[f"  {self.feature_names[j]}", number(self.values[j], True)] for j in order])]

    def to_frame(self) -> pd.DataFrame:
        """Lay the values out as a table with one row for each word.

        Returns:
            A pandas frame of shape (words of all texts, 7): the position of the word's ``text``, the ``target`` class,
            the ``word`` with its ``start`` and ``end``, its ``value`` and its ``std_error``. If the texts came as a
            Series, each row has the label of its text.
        """

        def words(i: int, one: TextAttribution) -> pd.DataFrame:
            start, end = one.diagnostics["spans"].T
            columns = {"text": i, "target": one.output_names[0], "word": one.feature_names, "start": start, "end": end}
            return pd.DataFrame({**columns, "value": one.values, "std_error": one.std_error})

        frame = pd.concat([words(i, one) for i, one in enumerate(self.as_rows())], ignore_index=True)
        return frame if self.index is None else frame.set_axis(self.row_labels()[frame["text"]])

    def importance(self) -> Importance:
        """Measure each distinct word by its absolute value in a text, averaged over all texts. Case is ignored.

        Returns:
            An `Importance` of shape (distinct words,), with the standard error of each mean.
        """
        frame = self.to_frame().reset_index(drop=True)
        n = len(self.as_rows())
        sizes = frame.groupby([frame["word"].str.casefold(), "text"])["value"].sum().abs()
        mean = sizes.groupby(level=0).sum() / n
        mean_square = (sizes**2).groupby(level=0).sum() / n
        error = np.sqrt((mean_square - mean**2).clip(lower=0) / (n - 1 or np.nan))
        return Importance(
            values=mean.to_numpy(),
            std_error=error.to_numpy(),
            diagnostics={"error_covers": "the choice of texts"},
            feature_names=tuple(mean.index),
            output_names=self.output_names,
            method="mean |value|",
            scale=self.scale,
        )

    def to_html(self) -> str:
        """Highlight the words for a web page: orange speaks for the class, and blue against it.

        Returns:
            HTML with one paragraph for each text, headed by its class. The texts are escaped.
        """
        return "\n".join(_highlighted(one) for one in self.as_rows())

    def _repr_html_(self) -> str:
        full = self.as_rows()
        return f"{full[:20].to_html()}<pre>{escape(summaries.of_run(self))}</pre>"


def _highlighted(one: TextAttribution) -> str:
    """One text as a paragraph of HTML."""
    text: Any = one.data
    largest = np.abs(one.values).max() or 1
    parts = []
    position = 0
    for (start, end), value in zip(one.diagnostics["spans"], one.values, strict=True):
        red, green, blue = UP if value > 0 else DOWN
        opacity = round(0.65 * float(abs(value) / largest), 2)
        colour = f"rgba({red}, {green}, {blue}, {opacity})"
        word = escape(text[start:end])
        parts.append(escape(text[position:start]))
        parts.append(f'<span style="background:{colour}" title="{number(value, signed=True)}">{word}</span>')
        position = end
    parts.append(escape(text[position:]))
    return f'<p style="white-space:pre-wrap;line-height:1.8"><b>{escape(one.label())}</b><br>{"".join(parts)}</p>'


def _restacked(items: Array) -> Array:
    """Some of inputs of several sizes may all have one size."""
    holds_arrays = items.dtype == object and len(items) and isinstance(items[0], np.ndarray)
    return stacked(list(items)) if holds_arrays else items
