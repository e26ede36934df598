"""Attributions of texts, by word."""

from dataclasses import dataclass, replace
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd

from naze.results import summaries
from naze.results.base import number, text_table
from naze.results.importance import Importance
from naze.results.items import ItemAttribution

UP = (213, 94, 0)
DOWN = (0, 114, 178)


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
