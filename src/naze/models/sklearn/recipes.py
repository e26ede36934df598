"""How each column that a Pipeline's steps give is made from one of the user's: by arithmetic, or from a list."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from naze.models.sklearn import pipeline
from naze.models.sklearn.libraries import ByName
from naze.models.sklearn.transformers import Imputer, Indicator, Rule, Selection, Weight
from naze.runtime.arrays import Array
from naze.runtime.libraries import stock_name

_FUNCTIONS = (np.log1p, np.log, np.log2, np.log10, np.sqrt, np.cbrt, np.abs, np.exp, np.tanh, np.arcsinh)


class Operation(NamedTuple):
    """``function`` takes a column, and the operand if there is one."""

    function: Callable[..., Array]
    operand: float | None = None


@dataclass(frozen=True)
class Recipe:
    """``operations`` are the very ones of the steps, so that they round alike; None if naze does not know them.

    ``labels`` are those of the first encoder on the way.
    """

    column: int
    operations: tuple[Operation, ...] | None = ()
    labels: tuple[Any, ...] | None = None


def fill(values: Array, operand: Array) -> Array:
    return np.where(np.isnan(values), operand, values)


def recipes(steps: list[Any], n_inputs: int, width: int | None) -> list[Recipe] | None:
    """One for each column that comes out; None if any has no recipe."""

    def visit(rule: Rule, given: list[Recipe | None], n_outputs: int | None) -> list[Recipe | None]:
        origins = rule.origins(len(given))
        if origins is None:
            return [None] * (n_outputs or 1)
        needs = [rule.need(j) for j in range(len(given))]
        labels = [tuple(need.labels) if need and need.labels else None for need in needs]
        return [_extended(given[j], _operations(rule, j, k, len(origins)), labels[j]) for k, j in enumerate(origins)]

    inputs: list[Recipe | None] = [Recipe(j) for j in range(n_inputs)]
    found = pipeline.walk(steps, inputs, visit, width)
    known = [each for each in found if each is not None and (each.labels or each.operations is not None)]
    return known if len(known) == len(found) else None


def _extended(recipe: Recipe | None, more: list[Operation] | None, labels: tuple[Any, ...] | None) -> Recipe | None:
    if recipe is None:
        return None
    operations = None if more is None or recipe.operations is None else (*recipe.operations, *more)
    return replace(recipe, operations=operations, labels=recipe.labels or labels)


def _operations(rule: Rule, j: int, k: int, n_outputs: int) -> list[Operation] | None:
    """What leads from a step's input ``j`` to its output ``k``."""
    step = rule.step
    if isinstance(rule, Selection) or (isinstance(rule, ByName) and rule.need(j) is None):
        return []
    if isinstance(rule, Weight):
        return [Operation(np.multiply, step)]
    if isinstance(rule, Imputer | Indicator):
        if step.missing_values == step.missing_values:  # anything but NaN
            return None
        if isinstance(rule, Indicator) or k >= n_outputs - len(getattr(step.indicator_, "features_", ())):
            return [Operation(np.isnan)]
        return [Operation(fill, step.statistics_[j])] if isinstance(step.statistics_[j], int | float) else None
    if stock_name(step) == "FunctionTransformer":
        return [Operation(step.func)] if step.func in _FUNCTIONS and not step.kw_args else None
    return _scaling(step, j)


def _scaling(step: Any, j: int) -> list[Operation] | None:
    name = stock_name(step)
    if name == "MinMaxScaler":
        operations = [Operation(np.multiply, step.scale_[j]), Operation(np.add, step.min_[j])]
    elif name in ("StandardScaler", "RobustScaler", "MaxAbsScaler"):
        centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
        pairs = ((np.subtract, centre), (np.divide, step.scale_))
        operations = [Operation(function, operands[j]) for function, operands in pairs if operands is not None]
    else:
        return None
    if getattr(step, "clip", False):
        low, high = getattr(step, "feature_range", (-1, 1))
        operations += [Operation(np.maximum, low), Operation(np.minimum, high)]
    return operations
