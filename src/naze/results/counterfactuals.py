"""The changes that would bring each row to another outcome."""

import re
from dataclasses import dataclass, field
from html import escape
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from naze.data.column import cell_text
from naze.data.index import from_fields
from naze.results.base import Result, number, printable
from naze.runtime.arrays import Array
from naze.runtime.language import tr

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_INPUTS = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Counterfactuals(Result):
    """For n inputs of p features, m changed rows in all. Those of one input stand together, its best first.

    Attributes:
        source: (m,): the position in the data of the input that each changes.
        optimal: (n,): it is proven that the input's first answer has the fewest changes and then the least distance,
            but for rounding; or that it has none.
        already: (n,): the input meets the target as it is, and so has no changed row.
        before: (n, p): the cells of the inputs, in the columns that the model reads.
        after: (m, p): those of the changed rows.
        changed: (m, p): which of those differ.
        n_changes: (m,): the features changed, where a group counts as one.
        distance: (m,): the sum over the changes of the share of the background that a number passes over, or 1 for
            another category, each times its cost.
        typicality: (m,): the share of the background's rows that lie as far from their nearest neighbour, or further.
            Real rows have 0.5 on average, and under 0.05 is unusual. It is measured on up to 1,000 evenly spaced rows.
        survival: (m,): the share of 16 nudges under which the target is still met. A nudge moves each number that is
            not fixed by up to a percentile.
        prediction_before: (n,): the model's output for the class wanted, or a regressor's prediction.
        prediction: (m,): the same for the changed rows.
        target: The class wanted for each input, (n,); or the range, as a tuple.
        threshold: The probability that the class had to reach, if one was given.
        scale: The unit of the predictions.
        method: ``"tree"`` or ``"linear"``, which are exact; or ``"search"``, which proves nothing.
    """

    source: Array
    optimal: Array
    already: Array
    feature_names: tuple[str, ...]
    before: Array
    after: Array
    changed: Array
    n_changes: Array
    distance: Array
    typicality: Array
    survival: Array
    prediction_before: Array
    prediction: Array
    target: Any
    scale: str
    method: str
    threshold: float | None = None
    index: Array | None = None
    index_names: tuple[Any, ...] = ()
    given_rows: Any = field(default=None, metadata={"saved": False})

    @property
    def rows(self) -> Any:
        """The m changed rows, in the data's container, columns and dtypes. From a dict or a file, a pandas frame."""
        if self.given_rows is not None:
            return self.given_rows
        return pd.DataFrame(self.after, self.row_labels()[self.source], list(self.feature_names)).infer_objects()

    @property
    def found(self) -> Array:
        """(n,): whether the input has a changed row."""
        return np.bincount(self.source, minlength=len(self.before)) > 0

    def row_labels(self) -> pd.Index:
        return from_fields(self.index, self.index_names, len(self.before))

    def options_of(self, position: int) -> range:
        """Find the changed rows of one input.

        Args:
            position: That of the input in the data.

        Returns:
            Their positions among the `rows`, the best first.
        """
        return range(*np.searchsorted(self.source, [position, position + 1]))

    def moves(self, k: int) -> list[str]:
        return [
            f"{self.feature_names[j]}: {' → '.join(_texts(self.before[self.source[k], j], self.after[k, j]))}"
            for j in np.flatnonzero(self.changed[k])
        ]

    def describe(self, k: int) -> str:
        """Put one changed row into words.

        Args:
            k: Its position among the `rows`.

        Returns:
            Its changes, such as ``"tenure: 2 → 14; plan: basic → pro"``.
        """
        return "; ".join(self.moves(k))

    def wish(self, position: int) -> str:
        if isinstance(self.target, tuple):
            low, high = _texts(*self.target)
            if np.isinf(self.target).any():
                return tr("at least {low}", low=low) if np.isinf(self.target[1]) else tr("at most {high}", high=high)
            return tr("from {low} to {high}", low=low, high=high)
        name = tr("“{name}”", name=cell_text(self.target[position]))
        return name if self.threshold is None else f"{name} ≥ {self.threshold:g}"

    def verdict(self, position: int) -> str:
        if self.already[position]:
            return tr("It meets the target already.")
        if self.options_of(position):
            proven = "Option 1 is proven best, but for rounding."
            return tr(proven if self.optimal[position] else "A better option may exist.")
        if self.optimal[position]:
            return tr("Proven: no change within the limits reaches the target.")
        return tr("No way was found, though one may exist.")

    def to_frame(self) -> pd.DataFrame:
        """List the changed rows, with one line too for each input that has none.

        Returns:
            A pandas frame under the data's index: ``status``, which is ``"found"``, ``"already"``, ``"impossible"``
            or ``"not found"``; the ``target``; the ``option``, from 1; its ``changes`` in words; ``n_changes``,
            ``distance``, ``prediction_before``, ``prediction``, ``typicality`` and ``survival``; and ``optimal``, which
            only an input's first line can be. Then each feature that any option changes has a column of its new
            values, called ``new_`` and its name.
        """
        inputs = np.sort(np.r_[self.source, np.flatnonzero(~self.found)])
        lines = np.flatnonzero(self.found[inputs])
        options = np.arange(len(self.source)) - np.searchsorted(self.source, self.source) + 1

        def spread(values: Any, dtype: Any = None) -> Any:
            return pd.Series(values, lines, dtype).reindex(range(len(inputs))).array

        status = np.select([self.found, self.already, self.optimal], ["found", "already", "impossible"], "not found")
        columns = {
            "status": status[inputs],
            "target": self.wish(0) if isinstance(self.target, tuple) else self.target[inputs],
            "option": spread(options, "Int64"),
            "changes": spread(list(map(self.describe, range(len(lines)))), "string"),
            "n_changes": spread(self.n_changes, "Int64"),
            "distance": spread(self.distance),
            "prediction_before": self.prediction_before[inputs],
            "prediction": spread(self.prediction),
            "typicality": spread(self.typicality),
            "survival": spread(self.survival),
            "optimal": self.optimal[inputs] & (np.diff(inputs, prepend=-1) > 0),
        }
        for j in np.flatnonzero(self.changed.any(0)):
            new = spread(np.where(self.changed[:, j], self.after[:, j], np.nan), object)
            columns[f"new_{self.feature_names[j]}"] = pd.Series(new).infer_objects().array
        return pd.DataFrame(columns, self.row_labels()[inputs])

    def plot(self, *, row: int | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw one input's options; or for several inputs, how often their best answers change each feature.

        Args:
            row: The position of the input to draw.
            ax: The axes to draw on; by default a new figure.

        Returns:
            The axes.
        """
        from naze import plots

        return plots.changes(self, row=row, ax=ax)

    def summary(self) -> str:
        counts = {
            "with a way: {n}": self.found,
            "already there: {n}": self.already,
            "proven impossible: {n}": ~self.found & ~self.already & self.optimal,
            "none found: {n}": ~self.found & ~self.optimal,
        }
        parts = [tr(text, n=f"{own.sum():,}") for text, own in counts.items() if own.any()]
        return tr("Counterfactuals ({method}). Rows {counts}.", method=self.method, counts=tr(", ").join(parts))

    def heading(self, position: int) -> str:
        return tr(
            "Row {label}, to become {target}: {unit} now {value}.",
            label=cell_text(self.row_labels()[position]),
            target=self.wish(position),
            unit=tr(self.scale),
            value=number(self.prediction_before[position]),
        )

    def quality(self, k: int) -> str:
        return tr(
            "typicality {typicality:.2f}, survives {survival:.0%} of nudges",
            typicality=self.typicality[k],
            survival=self.survival[k],
        )

    def _outcome(self, k: int) -> str:
        return tr(", ").join([f"{tr(self.scale)} {number(self.prediction[k])}", self.quality(k)])

    def _left_out(self) -> list[str]:
        more = len(self.before) - _SHOWN_INPUTS
        return [tr("Rows not shown: {n:,}", n=more)] if more > 0 else []

    def __repr__(self) -> str:
        lines = [self.summary()]
        for position in range(min(len(self.before), _SHOWN_INPUTS)):
            lines.append(f"{self.heading(position)} {self.verdict(position)}")
            for rank, k in enumerate(self.options_of(position), 1):
                lines += [f"  {rank}. {self.describe(k)}", f"     {self._outcome(k)}"]
        return "\n".join(map(printable, lines + self._left_out()))

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{escape(self.summary())}</b></p>"]
        for position in range(min(len(self.before), _SHOWN_INPUTS)):
            options = [
                f"<li><b>{escape(self.describe(k))}</b><br><small>{escape(self._outcome(k))}</small></li>"
                for k in self.options_of(position)
            ]
            parts.append(f"<p>{escape(self.heading(position))} {escape(self.verdict(position))}</p>")
            parts += [f"<ol>{''.join(options)}</ol>"] if options else []
        return "".join(parts + [f"<p>{escape(text)}</p>" for text in self._left_out()])


def _texts(*cells: Any) -> list[str]:
    """Numbers that stand together get thousands separators if any has five digits, which no year has."""
    texts = list(map(_text, cells))
    wholes = [
        re.match(r"-?\d+", text) if isinstance(cell, Real) else None for cell, text in zip(cells, texts, strict=True)
    ]
    if not any(whole and abs(int(whole[0])) >= 10_000 for whole in wholes):
        return texts
    return [
        f"{int(whole[0]):,}{text[whole.end() :]}" if whole and abs(int(whole[0])) >= 1000 else text
        for whole, text in zip(wholes, texts, strict=True)
    ]


def _text(cell: Any) -> str:
    """With every digit that a new value may have. A float32 shows no more than it holds."""
    if cell != cell:
        return tr("missing")
    is_long = isinstance(cell, float) and abs(cell) < 1e38 and float(f"{cell:.13g}") != cell
    if is_long and float(np.float32(cell)) == cell:
        cell = float(str(np.float32(cell)))
    return cell_text(cell, 60, digits=13)
