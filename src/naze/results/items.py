"""Attributions of inputs that bring their own features: images and other tensors, and texts."""

from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from naze.results import summaries
from naze.results.attribution import Attribution
from naze.results.base import SelectionError, number, text_table
from naze.results.diagnostics import along
from naze.results.importance import Importance
from naze.runtime.arrays import Array, stacked
from naze.runtime.errors import ArgumentError

UP, DOWN = (213, 94, 0), (0, 114, 178)


@dataclass(frozen=True, eq=False, repr=False)
class ItemAttribution(Attribution):
    """``values`` is one array if the inputs agree in size, and otherwise holds one array for each."""

    axes: tuple[str, ...] = ("row", "item")

    def __getitem__(self, key: Any) -> Any:
        if "row" not in self.axes or isinstance(key, tuple | str):
            raise SelectionError("This attribution is indexed by input alone. Index its values for anything finer.")
        rows = self._row_positions(key, "input")
        if np.ndim(rows):
            return self._map_rows(lambda array: _restacked(array[rows]))
        names = (str(self.target[rows]),) if isinstance(self.target, np.ndarray) else self.output_names
        return self._map_rows(lambda array: array[int(rows)], axes=("item",), output_names=names)

    def as_rows(self) -> Any:
        if "row" in self.axes:
            return self
        fields: dict[str, Any] = {
            name: stacked([getattr(self, name)])
            for name in ("values", "std_error", "base_values", "prediction", "data")
        }
        if self.index is not None:
            fields["index"] = np.fromiter([self.index], object, 1)
        notes = along(self.diagnostics, "row", lambda figure: stacked([figure]))
        names: dict[str, Any] = {"target": stacked([self.target]), "output_names": ("target",)}
        return replace(self, **fields, **names, diagnostics=notes, axes=("row", "item"))

    def label(self) -> str:
        """One input's class, with its probability where the model gives one."""
        chance = self.diagnostics.get("probability", np.nan)
        return self.output_names[0] + (
            "" if np.isnan(chance) else f" ({chance:.1%})" if chance >= 1e-3 else f" ({chance:.1e})"
        )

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
        """One input's values, summed over any channels."""
        if "row" in self.axes:
            raise ArgumentError("heat is of one input. Pick one, as in a[0].")
        axis = -1 if self.is_photo else self.channel_axis
        by_channel = axis is not None and self.values.ndim == self.data.ndim > 1
        return self.values.sum(axis) if by_channel else self.values

    def channels_last(self) -> Array:
        """One input as (..., channels)."""
        if self.is_photo:
            return np.atleast_3d(self.data)
        if self.channel_axis is None or self.data.ndim == 1:
            return self.data[..., None]
        return np.moveaxis(self.data, self.channel_axis, -1)

    def shrunk(self, side: int) -> "ImageAttribution":
        """One photo at no more than ``side`` pixels either way, for display. Sums over its pixels no longer hold."""
        step, notes = -(-max(self.data.shape[:2]) // side), self.diagnostics
        fields: dict[str, Any] = {
            name: getattr(self, name)[::step, ::step].copy() for name in ("values", "std_error", "data")
        }
        segments = {"segments": notes["segments"][::step, ::step].copy()} if "segments" in notes else {}
        return replace(self, **fields, diagnostics=notes | segments | {"box": notes["box"] / step})

    def importance(self) -> Importance:
        raise ArgumentError("Pixels are not the same feature from one image to the next. See naze.checks.shortcuts.")

    def to_frame(self) -> Any:
        """One row per input: its class, the output explained, and the sum and the peak of its values."""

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

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        if "row" in part.axes:
            return part
        return replace(part, feature_names=tuple(part.data[start:end] for start, end in part.diagnostics["spans"]))

    def as_rows(self) -> Any:
        return self if "row" in self.axes else replace(super().as_rows(), feature_names=())

    def __repr__(self) -> str:
        return summaries.of_items(self, "text")

    def highlights(self) -> list[str]:
        order = np.argsort(-np.abs(self.values), kind="stable")[:5]
        return [text_table([[f"  {self.feature_names[j]}", number(self.values[j], True)] for j in order])]

    def to_frame(self) -> Any:
        """One row per word. ``text`` is the position of the word's text, and the index is that of a Series of them."""

        def words(i: int, one: TextAttribution) -> Any:
            start, end = one.diagnostics["spans"].T
            columns = {"text": i, "target": one.output_names[0], "word": one.feature_names, "start": start, "end": end}
            return pd.DataFrame({**columns, "value": one.values, "std_error": one.std_error})

        frame = pd.concat([words(i, one) for i, one in enumerate(self.as_rows())], ignore_index=True)
        return frame if self.index is None else frame.set_axis(self.row_labels()[frame["text"]])

    def importance(self) -> Importance:
        """Each distinct word's absolute value in a text, averaged over all texts."""
        frame, n = self.to_frame().reset_index(drop=True), len(self.as_rows())
        sizes = frame.groupby([frame["word"].str.casefold(), "text"])["value"].sum().abs()
        mean = sizes.groupby(level=0).sum() / n
        error = np.sqrt(((sizes**2).groupby(level=0).sum() / n - mean**2).clip(lower=0) / (n - 1 or np.nan))
        return Importance(
            mean.to_numpy(), error.to_numpy(), tuple(mean.index), self.output_names, "mean |value|", self.scale
        )

    def to_html(self) -> str:
        """The texts with their words highlighted: orange speaks for the class, blue against it."""
        blocks = []
        for one in self.as_rows():
            parts, position, top = [], 0, np.abs(one.values).max() or 1
            for (start, end), value in zip(one.diagnostics["spans"], one.values, strict=True):
                colour = f"rgba{(*(UP if value > 0 else DOWN), round(0.65 * float(abs(value) / top), 2))}"
                word = escape(one.data[start:end])
                word = f'<span style="background:{colour}" title="{number(value, True)}">{word}</span>'
                parts += [escape(one.data[position:start]), word]
                position = end
            words = "".join(parts) + escape(one.data[position:])
            blocks.append(
                f'<p style="white-space:pre-wrap;line-height:1.8"><b>{escape(one.label())}</b><br>{words}</p>'
            )
        return "\n".join(blocks)

    def _repr_html_(self) -> str:
        full = self.as_rows()
        return f"{full[:20].to_html()}<pre>{escape(summaries.of_run(self))}</pre>"


def _restacked(items: Array) -> Array:
    """Some of inputs of several sizes may all have one size."""
    holds_arrays = items.dtype == object and len(items) and isinstance(items[0], np.ndarray)
    return stacked(list(items)) if holds_arrays else items
