"""Why two models disagree: one attribution less another, matched by row label and by name."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NoReturn

import numpy as np

from naze.data.column import cell_text, cells_differ
from naze.results.attribution import Attribution
from naze.results.base import number
from naze.results.importance import Importance
from naze.results.tabular import View, and_more, quantity, with_margin
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, DataError
from naze.runtime.language import tr
from naze.runtime.validation import listing

SHOWN_FEATURES = 10
_ALIKE = {
    "scale": "Explain both with the same scale=; for classifiers of different kinds, scale='probability'.",
    "absent": "Explain both with the same background= and absent=.",
    "axes": "Take the same rows, features and target of both.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Attribution):
    """``why_new - why_old``: the SHAP values of the new model's output less the old one's.

    It is an `Attribution` in which ``values``, ``base_values`` and ``prediction`` are all differences, so it is
    indexed, drawn and sorted into cohorts as one. ``diagnostics`` holds each row's ``"old_prediction"`` and
    ``"new_prediction"``. A feature that only one model takes counts as zero in the other.
    """

    is_difference: ClassVar[bool] = True

    def importance(self) -> Importance:
        """Measure how much of the disagreement lies with each feature, by its mean absolute difference.

        Returns:
            An `Importance` of shape (p,), or (p, k) for several outputs, with the standard error of each mean.
        """
        return replace(super().importance(), method="mean |difference|")

    def reasons(self, *args: Any, **options: Any) -> NoReturn:
        raise ArgumentError("Reasons belong to one model's outcome. Ask either attribution, or index the difference.")

    def __repr__(self) -> str:
        return self._view().text()

    def _repr_html_(self) -> str:
        return self._view().html()

    def _view(self) -> View:
        full = self.main_values().as_rows()
        if "output" in full.axes:
            full = full[..., int(np.abs(full.values).sum((0, 1)).argmax())]
        explained = quantity(full.scale, full.output_names)
        title = tr("Difference, new model less old; {quantity}", quantity=explained)
        if not len(full):
            return View(title, [], [])
        shown = np.argsort(-np.abs(full.values).mean(0), kind="stable")[:SHOWN_FEATURES]
        notes, table = _of_one_row(full[0], shown) if len(full) == 1 else _of_rows(full, shown)
        return View(title, notes, table, and_more(len(full.feature_names), len(shown)))


def _outputs(a: Attribution) -> dict[str, str]:
    return {
        "old": number(float(np.mean(a.diagnostics["old_prediction"]))),
        "new": number(float(np.mean(a.diagnostics["new_prediction"]))),
        "base": number(float(np.mean(a.base_values)), signed=True),
    }


def _of_one_row(row: Attribution, shown: Array) -> tuple[list[str], list[list[str]]]:
    note = tr("From {old} to {new}, of which the base value makes {base}", **_outputs(row))
    lines = [[row.describe(j), with_margin(row.values[j], 1.96 * row.std_error[j])] for j in shown]
    return [note], [["", tr("difference")], *lines]


def _of_rows(a: Attribution, shown: Array) -> tuple[list[str], list[list[str]]]:
    gaps = np.abs(a.prediction)
    farthest = cell_text(a.row_labels()[int(gaps.argmax())])
    notes = [
        tr("Mean of {n:,} rows: from {old} to {new}, of which the base value makes {base}", n=len(a), **_outputs(a)),
        tr(
            "They differ by {mean} on average, and by {most} at most, in row {row}",
            mean=number(gaps.mean()),
            most=number(gaps.max()),
            row=farthest,
        ),
    ]
    table = [["", tr("mean |difference|"), tr("mean")]]
    for j in shown:
        values = a.values[:, j]
        table.append([cell_text(a.feature_names[j]), number(np.abs(values).mean()), number(values.mean(), signed=True)])
    return notes, table


def subtract(new: Attribution, old: Attribution) -> Difference:
    _check_comparable(new, old)
    axes = new.axes
    new = new.as_rows()
    old = _matched_outputs(new, _matched_rows(new, old.as_rows()))
    _check_same_cells(new, old)
    _check_same_truths(new, old)
    _check_same_background(new, old)
    only_old = [name for name in old.feature_names if name not in new.feature_names]
    names = (*new.feature_names, *only_old)
    new_values, new_errors = _widened(new, names, old)
    old_values, old_errors = _widened(old, names, new)
    notes = {"old_prediction": old.prediction, "new_prediction": new.prediction}
    if "output" in new.axes:
        notes["decision"] = np.array(new.output_names, object)[new.decided_outputs()]
    labelled = old if new.index is None else new
    difference = Difference(
        values=new_values - old_values,
        base_values=new.base_values - old.base_values,
        prediction=new.prediction - old.prediction,
        data=_with_cells_of(new, old, only_old),
        feature_names=names,
        output_names=new.output_names,
        scale=new.scale,
        method=" + ".join(dict.fromkeys([new.method, old.method])),
        target=new.target,
        absent=new.absent,
        std_error=new_errors + old_errors,  # the two samples may be related in any way
        diagnostics=notes,
        index=labelled.index,
        axes=new.axes,
        index_names=labelled.index_names,
    )
    if "feature" not in axes:
        difference = difference[:, 0]
    return difference if "row" in axes else difference[0]


def _check_comparable(new: Attribution, old: Attribution) -> None:
    for each in (new, old):
        if "item" in each.axes or each.info.function != "shap" or each.is_difference:
            raise ArgumentError(
                "Only SHAP values of a table add up to a difference between two models. Explain both with naze.shap."
            )
    for name, remedy in _ALIKE.items():
        if getattr(new, name) != getattr(old, name):
            raise ArgumentError(
                f"The two differ in {name}: {getattr(new, name)!r} and {getattr(old, name)!r}. {remedy}"
            )
    if any(new.diagnostics.get(name) != old.diagnostics.get(name) for name in ("dependence", "owen")):
        raise ArgumentError("The two differ in dependence= or owen=. Explain both with the same options.")


def _check_same_background(new: Attribution, old: Attribution) -> None:
    sizes = [each.diagnostics.get("background_rows") for each in (new, old)]
    if None not in sizes and sizes[0] != sizes[1]:
        raise ArgumentError(
            f"One was explained against {sizes[0]:,} background rows and the other against {sizes[1]:,}, which by "
            "itself changes the values. Pass the same background= to both."
        )
    ours, theirs = (each.diagnostics.get("background_fingerprint", {}) for each in (new, old))
    if differing := [name for name in ours if name in theirs and ours[name] != theirs[name]]:
        raise ArgumentError(
            f"The two backgrounds differ in {listing(differing, 4)}, which by itself changes the values. Pass the same "
            "background= to both, with its rows in the same order."
        )


def _matched_rows(new: Attribution, old: Attribution) -> Attribution:
    """By label where both have an index, and otherwise by position."""
    wanted, labels = new.row_labels(), old.row_labels()
    if new.index is None or old.index is None or wanted.equals(labels):
        if len(new) != len(old):
            raise DataError(f"One has {len(new):,} rows and the other {len(old):,}. Explain the same rows with both.")
        return old
    if not wanted.is_unique or not labels.is_unique:
        raise DataError(
            "The two indexes differ and repeat labels. Explain the same rows, in the same order, with both."
        )
    unmatched = [*wanted[~wanted.isin(labels)], *labels[~labels.isin(wanted)]]
    if unmatched:
        raise DataError(
            f"Only one of the two has the rows {listing(unmatched, 4)}. Explain the same rows with both, or pick the "
            "shared ones with .loc."
        )
    return old[labels.get_indexer(wanted)]


def _matched_outputs(new: Attribution, old: Attribution) -> Attribution:
    if sorted(new.output_names) != sorted(old.output_names):
        raise ArgumentError(
            f"One explains {listing(new.output_names)} and the other {listing(old.output_names)}. Give both the same "
            "target=, and both models the same labels."
        )
    if isinstance(new.target, np.ndarray) and not np.array_equal(new.target.astype(str), old.target.astype(str)):
        raise ArgumentError("The two explain different classes in some rows. Give both the same target=.")
    return old[..., list(new.output_names)] if "output" in old.axes else old


def _check_same_cells(new: Attribution, old: Attribution) -> None:
    shared = [name for name in new.feature_names if name in old.feature_names]
    if not shared:
        raise DataError(
            f"The two share no feature: one has {listing(new.feature_names, 3)} and the other "
            f"{listing(old.feature_names, 3)}. Explain both on a frame with the same column names."
        )
    for name in shared:
        ours, theirs = (each.data[:, each.feature_names.index(name)] for each in (new, old))
        differs = cells_differ(ours, theirs)
        if differs.any():
            i = int(differs.argmax())
            raise DataError(
                f"In row {cell_text(new.row_labels()[i])}, {name!r} is {cell_text(ours[i])} in one and "
                f"{cell_text(theirs[i])} in the other. Explain the same rows with both, and let each model's Pipeline "
                "do its own encoding."
            )


def _check_same_truths(new: Attribution, old: Attribution) -> None:
    """Of two losses. One model may name the classes that the other numbers, in sorted order."""
    if not len(new) or any(each.diagnostics.get("y") is None for each in (new, old)):
        return
    truths = [np.reshape(each.diagnostics["y"], (len(each), -1)) for each in (new, old)]
    if truths[0].shape != truths[1].shape:
        raise DataError("The two losses are of different numbers of outputs. Pass the same y= to both.")
    ours, theirs = (each.ravel() for each in truths)
    if (ours.dtype.kind in "biuf") == (theirs.dtype.kind in "biuf"):
        differs = cells_differ(ours, theirs)
    else:
        differs = np.unique(ours, return_inverse=True)[1] != np.unique(theirs, return_inverse=True)[1]
    if differs.any():
        i = int(differs.argmax())
        raise DataError(
            f"In row {cell_text(new.row_labels()[i // truths[0].shape[1]])}, y is {cell_text(ours[i])} in one and "
            f"{cell_text(theirs[i])} in the other, which by itself changes the loss. Pass the same y= to both."
        )


def _widened(a: Attribution, names: tuple[str, ...], other: Attribution) -> tuple[Array, Array]:
    """The values and errors of all ``names``, with zeros for the features that the model does not take."""
    if len(names) > len(a.feature_names):
        _check_lacking(a, other)
    place = {name: j for j, name in enumerate(names)}
    own = np.array([place[name] for name in a.feature_names])
    n_axes = a.axes.count("feature")
    values, errors = np.zeros((2, len(a), *[len(names)] * n_axes, *a.shape[1 + n_axes :]))
    cells = (slice(None), *np.ix_(*[own] * n_axes))
    values[cells] = a.values
    errors[cells] = a.std_error
    return values, errors


def _check_lacking(a: Attribution, other: Attribution) -> None:
    """A feature that ``a`` lacks must be one that its model does not take, and not one cut off or put in a group."""
    lacking = [name for name in other.feature_names if name not in a.feature_names]
    values = a.main_values().values
    size = np.abs(values).sum(1) + np.abs(a.prediction)
    if (np.abs(a.base_values + values.sum(1) - a.prediction) > 1e-3 * size + 1e-6).any():
        raise ArgumentError(
            f"One was cut to features without {listing(lacking)}. Subtract first, and index the result."
        )
    if len(other) and any(isinstance(cell, tuple) for cell in other[:1, lacking].data[0]):
        raise ArgumentError(f"Only one of the two has {listing(lacking)}. Explain both with the same groups=.")


def _with_cells_of(new: Attribution, old: Attribution, only_old: list[str]) -> Array:
    if not only_old:
        return new.data
    more = old[:, only_old].data
    return np.hstack([new.data, more], dtype=None if new.data.dtype == more.dtype else object)
