"""What a model says of itself: a linear model's coefficients, or a tree's rules."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from naze.data.frames import RecordTable
from naze.data.table import Items, Table
from naze.data.terms import Term
from naze.models.members import Members
from naze.models.model import Model
from naze.models.outputs import check_totals
from naze.models.sklearn import pipeline
from naze.models.sklearn.trials import TermTrials
from naze.models.target import choose_target, is_for_each_input
from naze.problem import Problem
from naze.results.importance import Coefficients
from naze.results.surrogate import Surrogate, Tree
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, UnsupportedModelError
from naze.runtime.libraries import lineage


def coefficients(model: Any, data: Any = None, *, target: Any = None) -> Coefficients | Surrogate:
    """A linear model's coefficients, by the user's own columns and levels. For one decision tree, its rules.

    Scalers in a Pipeline are undone, so a coefficient is per unit of the original column.

    Args:
        model: A fitted linear model or decision tree, alone or at the end of a Pipeline; or a wrapper that adds up
            linear models or sets them side by side.
        data: Rows that give the standard deviations. A StandardScaler in the Pipeline gives them too.
        target: A class label, an output's index or name, or a function of the outputs, which for a linear model must be
            a weighted sum. By default the positive class of two, and otherwise every output.

    Returns:
        `Coefficients` of shape (terms,) or (terms, k), a category having one term for each level; for a tree, a
        `Surrogate`.

    Examples:
        >>> from sklearn.linear_model import LinearRegression
        >>> line = LinearRegression().fit(X[["age"]], 3 * X["age"])
        >>> naze.coefficients(line).values.round(6)
        array([3.])
    """
    wrapped = Model(model)
    is_tree = "BaseDecisionTree" in lineage(wrapped.estimator, "sklearn")
    if not is_tree and not _is_linear(wrapped):
        raise UnsupportedModelError(
            f"{wrapped.name} has no coefficients that naze can read, and is no single tree. "
            "Use naze.surrogate or naze.permutation_importance."
        )
    if is_for_each_input(target):
        raise ArgumentError("Coefficients take one target. Name one class or output.")
    names = wrapped.input_names
    rows: Table | None = None
    if data is not None and wrapped.takes == "text":
        rows = Items(list(data))
    elif data is not None:
        problem = Problem.of_table(wrapped, data)
        problem.confirm()
        names, rows = list(problem.rows.players.columns), problem.rows.table
    if is_tree:
        terms = _terms(wrapped, names, rows)
        return _rules(wrapped, terms, None if rows is None else wrapped.transform(rows), target)
    return _coefficients(wrapped, _slopes(wrapped, names, rows), target)


def _terms(model: Model, names: list[str], rows: Table | None) -> list[Term]:
    return pipeline.terms(model.steps, names, model.adapter.n_features, TermTrials(model, rows).rules)


class _Slopes(NamedTuple):
    """Of each term: its label, how each own output moves with one unit of it, and its standard deviation."""

    labels: list[str]
    weights: Array  # (terms, k)
    deviations: Array


def _is_linear(model: Model) -> bool:
    if model.members is None:
        return model.is_linear
    return model.members.is_sum and all(each.is_raw and _is_linear(each) for each in model.members.models)


def _slopes(model: Model, names: list[str], rows: Table | None) -> _Slopes:
    if model.members is not None:
        return _summed(model.members, [_slopes(each, names, rows) for each in model.members.behind_steps()])
    terms = _terms(model, names, rows)
    scales = np.array([term.scale for term in terms])
    if rows is None:
        deviations = np.array([term.deviation for term in terms])
    else:
        deviations = _deviations(model.transform(rows)) / np.where(scales == 0, 1, np.abs(scales))
    slopes = _Slopes([term.label for term in terms], _confirmed_weights(model) * scales[:, None], deviations)
    # A column that two branches hand on has one slope. Terms that are known only by name may differ under one.
    return _added_up([slopes], [[j if term.kind == "given" else term.label for j, term in enumerate(terms)]])


def _summed(members: Members, found: list[_Slopes]) -> _Slopes:
    """Members may each have their own steps, so their terms are matched by label."""
    by_member = [each.weights for each in found]
    matrices, _ = members.as_sum([members.given_by(i, each).shape[1] for i, each in enumerate(by_member)])
    parts = [each._replace(weights=members.given_by(i, each.weights) @ matrices[i]) for i, each in enumerate(found)]
    return _added_up(parts, [_numbered(each.labels) for each in found])


def _added_up(parts: list[_Slopes], keys: Sequence[Sequence[Hashable]]) -> _Slopes:
    """One term for each distinct key."""
    labels = dict(zip(chain(*keys), chain(*(part.labels for part in parts)), strict=True))
    places = {key: j for j, key in enumerate(labels)}
    weights, deviations = np.zeros((len(places), parts[0].weights.shape[1])), np.full(len(places), np.nan)
    for part, own_keys in zip(parts, keys, strict=True):
        rows = [places[key] for key in own_keys]
        np.add.at(weights, rows, part.weights)
        np.fmax.at(deviations, rows, part.deviations)
    return _Slopes(list(labels.values()), weights, deviations)


def _numbered(labels: list[str]) -> list[tuple[str, int]]:
    """Each label with the number of its occurrence, since two branches of one model may give the same."""
    counters: defaultdict[str, count[int]] = defaultdict(count)
    return [(label, next(counters[label])) for label in labels]


def _coefficients(model: Model, slopes: _Slopes, asked: Any) -> Coefficients:
    k = slopes.weights.shape[1]
    target = choose_target(asked, model.outputs(k))
    weights = slopes.weights @ target.slopes(k)
    values = target.squeezed(weights)
    details = {"per_sd": target.squeezed(weights * slopes.deviations[:, None])}
    if ratio := {"log-odds": "odds_ratio", "log-hazard": "hazard_ratio", "log-time": "time_ratio"}.get(target.unit):
        with np.errstate(over="ignore"):
            details[ratio] = np.exp(values)
    names = tuple(slopes.labels)
    return Coefficients(values, np.full(values.shape, np.nan), names, target.names, "coefficient", target.unit, details)


def _confirmed_weights(model: Model) -> Array:
    """The estimator's coefficients, once they have given the change in its own output on some made-up rows."""
    try:
        weights = model.weights()
        rows = np.random.default_rng(0).normal(size=(8, len(weights))) / (np.linalg.norm(weights) or 1)
        names = model.adapter.feature_names
        own = model.estimate(RecordTable(rows, names) if names else Table(rows))
        expected = (rows - rows[0]) @ weights + own[0] if own.shape[1] == weights.shape[1] else np.inf
        check_totals(np.broadcast_to(expected, own.shape), own, 1e-3 + 1e-5 * np.abs(own).max())
    except UnsupportedModelError as error:
        raise UnsupportedModelError(
            f"The coefficients of this {model.name} are not the slopes of its output: {error}. Use naze.shap."
        ) from error
    return weights


def _deviations(table: Table) -> Any:
    if sparse.issparse(table.native):
        from sklearn.utils.sparsefuncs import mean_variance_axis

        return np.sqrt(mean_variance_axis(table.native.astype(float), 0)[1])
    return table.numbers().std(0)


def _rules(model: Model, terms: list[Term], given: Table | None, target: Any) -> Surrogate:
    if model.adapter.categories or (model.estimator.n_outputs_ > 1 and hasattr(model.estimator, "classes_")):
        raise UnsupportedModelError(
            "naze writes no rules for native category splits or several labels. Use naze.surrogate."
        )
    tree = Tree.of(model.estimator)
    if given is not None:
        gaps = [bool(np.isnan(each).any()) for each in given.numbers().T]
        terms = [replace(term, has_gaps=each) for term, each in zip(terms, gaps, strict=True)]
    outputs = choose_target(target, model.outputs(tree.value.shape[1]))
    return Surrogate(
        replace(tree, value=outputs.of(tree.value)), tuple(terms), 1.0, outputs.names, outputs.unit, {"exact": True}
    )
