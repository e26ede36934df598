"""What a model says of itself: a linear model's coefficients, a tree's rules, and the gain of its splits."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from naze.data.table import Items, Table
from naze.data.terms import Term
from naze.methods.scenes import reads_text
from naze.models.model import Model
from naze.models.sklearn import pipeline
from naze.results.importance import Coefficients
from naze.results.surrogate import Surrogate, Tree
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.libraries import lineage


def _names(model: Model, table: Table | None = None) -> list[str]:
    named = table.names if table is not None and table.named else None
    return list(named or model.feature_names or (f"x{j}" for j in range(model.n_features or 1)))


def coefficients(model: Any, data: Any = None, *, target: Any = None) -> Coefficients | Surrogate:
    """A linear model's coefficients, by the user's own columns and levels. For one decision tree, its rules.

    Scalers in a Pipeline are undone, so a coefficient is per unit of the original column.

    Args:
        data: Rows that give the standard deviations. A StandardScaler in the Pipeline gives them too.
    """
    wrapped = Model(model)
    table = None if data is None else Items(list(data)) if reads_text(model) else wrapped.align(data)
    is_tree = "BaseDecisionTree" in lineage(wrapped.estimator, "sklearn")
    if not is_tree and not wrapped.is_linear:
        raise UnsupportedModelError(
            f"{wrapped.name} has no coefficients and is no single tree. "
            "Use naze.surrogate or naze.permutation_importance."
        )
    terms = pipeline.terms(wrapped.steps, _names(wrapped, table), wrapped.adapter.n_features)
    given = None if table is None else wrapped.transform(table)
    if is_tree:
        return _rules(wrapped, terms, given, target)
    weights = wrapped.weights()
    if "BaseSVC" in lineage(wrapped.estimator, "sklearn") and weights.shape[1] > 1:
        raise UnsupportedModelError(
            "This SVC has coefficients for each pair of classes, not for each class. Use naze.shap."
        )
    outputs = wrapped.target(weights.shape[1], target)
    weights, scales = weights @ outputs.slopes(weights.shape[1]), np.array([term.scale for term in terms])
    deviations = np.abs(scales) * [term.deviation for term in terms] if given is None else _deviations(given)
    raw, per_sd = (outputs.squeezed(weights * each[:, None]) for each in (scales, deviations * np.sign(scales)))
    details = {"per_sd": per_sd}
    if wrapped.unit == "log-odds":
        with np.errstate(over="ignore"):
            details["odds_ratio"] = np.exp(raw)
    names = tuple(term.label for term in terms)
    return Coefficients(raw, np.full(raw.shape, np.nan), names, outputs.names, "coefficient", wrapped.unit, details)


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
    outputs = model.target(tree.value.shape[1], target)
    return Surrogate(
        replace(tree, value=outputs.of(tree.value)), tuple(terms), 1.0, outputs.names, model.unit, {"exact": True}
    )
