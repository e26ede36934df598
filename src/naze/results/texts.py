"""Attributions of texts, by word."""

from dataclasses import dataclass, replace
from html import escape
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from naze.data.words import Text, joined, part_numbers, parts_of
from naze.results import summaries
from naze.results.base import number, text_table
from naze.results.importance import Importance
from naze.results.items import ItemAttribution
from naze.runtime.arrays import Array
from naze.runtime.language import tr

UP = (213, 94, 0)
DOWN = (0, 114, 178)
_RULE = '<span style="display:block;border-top:1px solid #ccc;margin:0.3em 0"></span>'


@dataclass(frozen=True, eq=False, repr=False)
class TextAttribution(ItemAttribution):
    """Of texts, by word. ``data`` holds the texts, ``a[i].feature_names`` are the words of text i, and
    ``diagnostics["spans"]`` says where each starts and ends.

    A pair is a tuple, whose characters are counted as if a line break joined its texts. ``diagnostics["read"]`` is
    False for a word outside the model's window. It is zero in ``values``, and missing in `to_frame`.

    Texts of unequal length make ``values`` an object array of shape (n,), with an array of (words,) for each.
    """

    def __getitem__(self, key: Any) -> Self:
        part = super().__getitem__(key)
        if "row" in part.axes:
            return part
        text = joined(cast(Text, part.data))
        words = tuple(text[start:end] for start, end in part.diagnostics["spans"])
        return replace(part, feature_names=words)

    def as_rows(self) -> Self:
        return self if "row" in self.axes else replace(super().as_rows(), feature_names=())

    def __repr__(self) -> str:
        return summaries.of_items(self, "text")

    def highlights(self) -> list[str]:
        order = np.argsort(-np.abs(self.values), kind="stable")
        order = order[were_read(self)[order]][:5]
        table = text_table([[f"  {self.feature_names[j]}", number(self.values[j], True)] for j in order])
        return [table, *(f"    {line}" for line in unread_note(self))]

    def to_frame(self) -> pd.DataFrame:
        """Lay the values out as a table with one row for each word.

        Returns:
            A pandas frame of shape (words of all texts, 7): the position of the word's ``text``, the ``target`` class,
            the ``word`` with its ``start`` and ``end``, its ``value`` and its ``std_error``. If the texts came as a
            Series, each row has the label of its text. Pairs add the column ``part``: 0 for a word of the first text,
            and 1 for one of the second, in which its place is then counted. The value and the error are NaN for a word
            that the model never read.
        """

        def words(i: int, one: TextAttribution) -> pd.DataFrame:
            text, spans = cast(Text, one.data), one.diagnostics["spans"]
            parts = part_numbers(text, spans)
            start, end = spans.T - parts * (len(parts_of(text)[0]) + 1)
            columns = {"text": i, **({} if isinstance(text, str) else {"part": parts}), "target": one.output_names[0]}
            columns |= {"word": one.feature_names, "start": start, "end": end}
            value, error = (np.where(were_read(one), each, np.nan) for each in (one.values, one.std_error))
            return pd.DataFrame({**columns, "value": value, "std_error": error})

        frame = pd.concat([words(i, one) for i, one in enumerate(self.as_rows())], ignore_index=True)
        return frame if self.index is None else frame.set_axis(self.row_labels()[frame["text"]])

    def importance(self) -> Importance:
        """Measure each distinct word by its absolute value in a text, averaged over all texts. Case is ignored.

        Returns:
            An `Importance` of shape (distinct words,), with the standard error of each mean. It leaves out a word that
            the model read in no text.
        """
        frame = self.to_frame().dropna(subset="value").reset_index(drop=True)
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
            HTML with one paragraph for each text or pair, headed by its class. The texts are escaped.
        """
        return "\n".join(_highlighted(one) for one in self.as_rows())

    def _repr_html_(self) -> str:
        full = self.as_rows()
        return f"{full[:20].to_html()}<pre>{escape(summaries.of_run(self))}</pre>"


def were_read(one: TextAttribution) -> Array:
    """For each word of one text, whether it was in the model's window."""
    return np.asarray(one.diagnostics.get("read", np.ones(len(one.values))), bool)


def are_target(one: TextAttribution) -> Array:
    """For each word of one text, whether it is of the answer or the entity that is explained."""
    start, end = one.diagnostics.get("target_span", (0, 0))
    return np.asarray((one.diagnostics["spans"][:, 0] < end) & (one.diagnostics["spans"][:, 1] > start))


def with_score(one: TextAttribution, name: str) -> str:
    """The heading of one text: its target's ``name``, and the number explained unless a probability stands for it."""
    has_chance = not np.isnan(one.diagnostics.get("probability", np.nan))
    return name if has_chance else f"{name}: {number(float(one.prediction))}"


def unread_note(one: TextAttribution) -> list[str]:
    read = were_read(one)
    return [] if read.all() else [tr("The model read {n:,} of the {total:,} words", n=read.sum(), total=len(read))]


def _highlighted(one: TextAttribution) -> str:
    """One text as a paragraph of HTML. The target's own words are underlined, and those not read are faint."""
    given, spans = cast(Text, one.data), one.diagnostics["spans"]
    text, largest = joined(given), np.abs(one.values).max() or 1
    border = None if isinstance(given, str) else len(given[0])

    def gap(start: int, end: int) -> str:
        if border is None or not start <= border < end:
            return escape(text[start:end])
        return escape(text[start:border]) + _RULE + escape(text[border + 1 : end])

    parts = []
    position = 0
    for (start, end), value, is_read, is_target in zip(spans, one.values, were_read(one), are_target(one), strict=True):
        red, green, blue = UP if value > 0 else DOWN
        opacity = round(0.65 * float(abs(value) / largest), 2)
        style = f"background:rgba({red}, {green}, {blue}, {opacity})" if is_read else "opacity:0.45"
        style += ";border-bottom:2px solid" * int(is_target)
        parts.append(gap(position, start))
        hint = number(value, signed=True) if is_read else tr("not read")
        parts.append(f'<span style="{style}" title="{hint}">{escape(text[start:end])}</span>')
        position = end
    parts.append(gap(position, len(text)))
    heading = " · ".join([f"<b>{escape(with_score(one, one.label()))}</b>", *unread_note(one)])
    return f'<p style="white-space:pre-wrap;line-height:1.8">{heading}<br>{"".join(parts)}</p>'
