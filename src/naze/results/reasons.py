"""Reason codes, and attributions laid out as flat tables for files and clusters."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from naze.data.column import cell_text
from naze.data.needs import same_cells
from naze.results.counterfactuals import Counterfactuals
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.validation import check_choice, check_count, listing

if TYPE_CHECKING:
    from naze.results.attribution import Attribution

_NORMALITY = ("path length", "normality")
"""The units of outlier detectors, in which a low output means an odd row."""
_HIGHER_IS_EARLIER = {"log-hazard": True, "risk": True, "log-time": False, "time": False}
"""The units of survival models."""
_SURE = 1.96
"""The standard errors by which a reason must exceed zero, and by which two must differ not to be tied."""


@dataclass
class Reasons:
    """Each row's leading features, (rows, n); ``valid`` is false where a row has fewer."""

    a: "Attribution"  # of one output per row
    outcome: Array  # its name
    features: Array
    sizes: Array
    errors: Array
    tied: Array
    valid: Array

    @classmethod
    def of(cls, a: "Attribution", n: int, target: Any, toward: str | None) -> "Reasons":
        check_count("n", n, required=True)
        check_choice("toward", toward, (None, "higher", "lower"))
        toward = toward or ("lower" if a.scale in (*_NORMALITY, "distance") else "higher")
        a = a.main_values().as_rows()
        if "item" in a.axes:
            raise ArgumentError("Reasons are for tables. For a text's words or an image's peak, use to_frame.")
        if target is not None and str(target) not in a.output_names:
            raise ArgumentError(
                f"This attribution explains {listing(a.output_names)}, not {target!r}. Explain again with that target."
            )
        if a.scale == "logit" and a.function is None:
            a = _against_the_rest(a)
        if "output" in a.axes:
            a = a.predicted() if target is None else a[..., str(target)]
        if a.scale in _NORMALITY:
            outcome = np.full(len(a), "outlier" if toward == "lower" else "inlier", object)
        elif a.scale == "anomaly score":
            outcome = np.full(len(a), "outlier" if toward == "higher" else "inlier", object)
        elif a.scale in _HIGHER_IS_EARLIER:
            is_earlier = (toward == "higher") == _HIGHER_IS_EARLIER[a.scale]
            outcome = np.full(len(a), "earlier event" if is_earlier else "later event", object)
        else:
            outcome = np.asarray(a.target, object) if np.ndim(a.target) else np.full(len(a), a.output_names[0], object)
        sign = 1 if toward == "higher" else -1
        rounding = 1e-12 * np.abs(a.values).max(1, keepdims=True)
        all_errors = np.nan_to_num(a.std_error)
        pushes = sign * a.values
        pushes = np.where(pushes > _SURE * all_errors + rounding, pushes, 0)
        # The first feature left out counts too: the last reason given may owe its place to chance.
        pushes = np.pad(pushes, ((0, 0), (0, n + 1)))
        order = np.argsort(-pushes, axis=1, kind="stable")[:, : n + 1]
        sizes = np.take_along_axis(pushes, order, 1)
        features = order.clip(max=len(a.feature_names) - 1)
        errors = np.take_along_axis(all_errors, features, 1)
        valid = sizes > 0
        close = valid[:, 1:] & (-np.diff(sizes) <= _SURE * np.hypot(errors[:, 1:], errors[:, :-1]) + rounding)
        tied = close | np.pad(close[:, :-1], ((0, 0), (1, 0)))
        return cls(a, outcome, features[:, :n], sign * sizes[:, :n], errors[:, :n], tied, valid[:, :n])

    def long(self, ways: Counterfactuals | None = None) -> Any:
        row, rank = np.nonzero(self.valid)
        j, a = self.features[row, rank], self.a
        columns = {
            "outcome": self.outcome[row],
            "rank": rank + 1,
            "feature": np.array(a.feature_names, object)[j],
            "value": a.data[row, j],
        }
        columns |= {
            "contribution": self.sizes[row, rank],
            "std_error": self.errors[row, rank],
            "tied": self.tied[row, rank],
        }
        if ways is not None:
            columns["what_would_change_it"] = in_words(ways, self.remedies(ways)[row, rank])
        index = a.row_labels()[row]
        return pd.DataFrame(columns, index.rename("row") if index.names == [None] else index)

    def remedies(self, ways: Counterfactuals) -> Array:
        """(rows, n): the best option that changes each reason's feature; failing that, the row's best; or else -1."""
        if not isinstance(ways, Counterfactuals):
            raise ArgumentError(f"ways must be what naze.counterfactuals returns; got a {type(ways).__name__}.")
        inputs = _same_rows(self.a, ways)
        place = {name: j for j, name in enumerate(ways.feature_names)}
        chosen = np.full(self.valid.shape, -1)
        for row, rank in np.argwhere(self.valid):
            options = ways.options_of(inputs[row])
            j = place.get(self.a.feature_names[self.features[row, rank]])
            changing = [k for k in options if j is not None and ways.changed[k, j]]
            chosen[row, rank] = next(iter(changing or options), -1)
        return chosen

    def wide(self, decisions: dict[str, Any] | None = None, typed: bool = False) -> Any:
        """One row per input, blank where it has fewer reasons, after any columns of ``decisions``.

        The features' values are text, so that the columns' types do not depend on the rows, unless they are ``typed``.
        """
        a, rows = self.a, np.arange(len(self.a))
        columns = dict(decisions or {})
        columns["reasons_for"] = pd.array(self.outcome.astype(str), "string")
        columns["prediction"] = a.prediction
        columns["unit"] = pd.array([a.scale] * len(a), "string")
        for rank, (j, valid) in enumerate(zip(self.features.T, self.valid.T, strict=True), 1):
            cells = pd.Series(a.data[rows, j], dtype=object)
            texts = cells.map(lambda cell: cell_text(cell, 1000, digits=15)).astype("string")
            values = cells.where(cells.notna(), texts.astype(object)) if typed else texts
            columns[f"reason_{rank}"] = pd.Series(np.array(a.feature_names, object)[j], dtype="string").where(valid)
            columns[f"value_{rank}"] = values.where(valid)
            columns[f"size_{rank}"] = np.where(valid, self.sizes[:, rank - 1], np.nan)
            columns[f"tied_{rank}"] = pd.Series(self.tied[:, rank - 1], dtype="boolean").where(valid)
        return pd.DataFrame(columns)


def in_words(ways: Counterfactuals, options: Array) -> Any:
    """The changes of each option, and a missing value for -1."""
    return pd.array([ways.describe(k) if k >= 0 else None for k in options.tolist()], "string")


def _same_rows(a: "Attribution", ways: Counterfactuals) -> Array:
    """The position among the inputs of ``ways`` of each row of ``a``, by the index. Their cells must agree."""
    own, others = a.row_labels(), ways.row_labels()
    inputs = np.arange(len(own))
    if not own.equals(others):
        inputs = others.get_indexer(own) if others.is_unique else np.full(len(own), -1)
    shared = [
        (i, ways.feature_names.index(name)) for i, name in enumerate(a.feature_names) if name in ways.feature_names
    ]
    if (inputs < 0).any() or not all(same_cells(a.data[:, i], ways.before[inputs, j]) for i, j in shared):
        raise ArgumentError("ways are of other rows than this attribution. Find the counterfactuals of the same data.")
    return inputs


def _against_the_rest(a: "Attribution") -> "Attribution":
    """Values of logits, as what each class's log-odds against all the others lose without them.

    A feature that raises a class's logit, and a rival's still more, lowers that class's probability.
    """
    if "output" not in a.axes or len(a.output_names) < 2:
        raise ArgumentError(
            "One class's logit does not tell what raises its probability. Explain every class and pass target= to "
            "reasons, or explain with scale='probability'."
        )
    values, errors = np.empty((2, *a.values.shape))
    for k in range(len(a.output_names)):
        rivals = np.arange(len(a.output_names)) != k
        logits = a.prediction[:, None, rivals]
        without = logits - a.values[..., rivals]
        values[..., k] = a.values[..., k] - (logsumexp(logits, -1) - logsumexp(without, -1))
        errors[..., k] = a.std_error[..., k] + (softmax(without, -1) * a.std_error[..., rivals]).sum(-1)
    return replace(a, values=values, std_error=errors)


def flat_columns(feature_names: tuple[str, ...], several: bool, errors: bool) -> list[str]:
    """naze's own columns yield to a feature of the same name, by taking an underscore."""

    def free(name: str) -> str:
        return free(f"_{name}") if name in feature_names else name

    extra = [free("base_value"), free("prediction"), *[free("max_std_error")] * errors]
    return [*[free("output")] * several, *feature_names, *extra]


def flat(a: "Attribution", errors: bool) -> Any:
    """One column per feature, then the base value and the prediction; with several outputs, one row for each."""
    several = "output" in a.axes
    figures = [a.base_values, a.prediction, *([a.std_error.max(1)] if errors else [])]
    values = np.column_stack(
        [np.moveaxis(a.values, 1, -1).reshape(-1, len(a.feature_names)), *(each.ravel() for each in figures)]
    )
    names = flat_columns(a.feature_names, several, errors)
    frame = pd.DataFrame(values.astype(float, copy=False), columns=names[several:], copy=False)
    if several:
        frame.insert(0, names[0], np.tile(np.array(a.output_names, object), len(a)))
    return frame
