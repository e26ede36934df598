"""SHAP for rows with offsets. A row's offset is present in every coalition, so it is part of its base value."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from naze.methods.shap.engine import ShapOptions
from naze.methods.shap.tables import TableShap
from naze.models.offsets import Offsets
from naze.models.target import Selection, Target
from naze.problem import Problem
from naze.results.attribution import Attribution
from naze.results.joining import concat
from naze.runtime.arrays import Array


def explain_rows(shap: TableShap, problem: Problem, options: ShapOptions) -> Attribution:
    """What ``shap`` gives for the problem's rows, with their offsets if they have any."""
    offsets = problem.offsets
    if offsets is None:
        return shap(problem)
    target, model = problem.target, problem.model
    if isinstance(target, Selection) and model.is_raw:
        result = _moved(shap(problem), target.squeezed(offsets.shifts @ target.weights))
    elif isinstance(target, Selection) and model.adapter.raw_unit == "log":
        result = _scaled(shap(problem), target.squeezed(np.exp(offsets.shifts @ target.weights)))
    else:
        result = _offset_by_offset(problem, offsets, options)
    given = offsets.given[:, 0] if offsets.given.shape[1] == 1 else offsets.given
    return replace(result, diagnostics=result.diagnostics | {"offset": given.copy()})


def _moved(result: Attribution, shifts: Array) -> Attribution:
    return replace(result, base_values=result.base_values + shifts, prediction=result.prediction + shifts)


def _scaled(result: Attribution, factors: Array) -> Attribution:
    """After a log link, an offset multiplies every payoff of the row's game."""
    by_value = np.expand_dims(factors, tuple(i for i, axis in enumerate(result.axes) if axis == "feature"))
    return replace(
        result,
        values=result.values * by_value,
        std_error=result.std_error * by_value,
        base_values=result.base_values * factors,
        prediction=result.prediction * factors,
    )


@dataclass(frozen=True, kw_only=True)
class _AtOffset(Target):
    """The user's target as a function of the raw scores, for rows of one offset."""

    target: Target
    offsets: Offsets
    shift: Array

    def __len__(self) -> int:
        return len(self.target)

    def of(self, own: Any) -> Any:
        return self.target.of(self.offsets.outputs(own + self.shift))


def _offset_by_offset(problem: Problem, offsets: Offsets, options: ShapOptions) -> Attribution:
    """Each distinct offset makes another game of the same raw scores."""
    target, given = problem.target, problem.rows.given
    about: dict[str, Any] = {"names": target.names, "unit": target.unit, "target": target, "offsets": offsets}
    shifts, which, counts = np.unique(offsets.shifts, axis=0, return_inverse=True, return_counts=True)
    order = np.argsort(which.ravel(), kind="stable")
    on_raw_scale = problem.on_raw_scale()
    parts = []
    with problem.progress(len(given), "SHAP") as progress:
        for shift, rows in zip(shifts, np.split(order, counts.cumsum()[:-1]), strict=True):
            pick = None if target.pick is None else target.pick[rows]
            at_offset = _AtOffset(**about, shift=shift, pick=pick)
            part = on_raw_scale.on(given.rows(rows), confirmed=True).asking(at_offset)
            parts.append(TableShap(part, options)(part))
            progress.advance(len(rows))
    return replace(concat(parts)[np.argsort(order)], target=target.label, function=problem.custom_target)
