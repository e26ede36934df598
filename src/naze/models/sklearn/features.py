"""What each column that comes out of a Pipeline stands for."""

from dataclasses import replace
from typing import Any

import numpy as np

from naze.data.terms import Term
from naze.models.sklearn.pipeline import branches, column_origins
from naze.models.sklearn.wrappers import active
from naze.runtime.arrays import plain
from naze.runtime.libraries import lineage, stock_name


def through(steps: list[Any], terms: list[Term]) -> list[Term]:
    """What each column that comes out of a Pipeline's ``steps`` stands for."""
    for step in steps:
        name = stock_name(step)
        if name == "Pipeline":
            terms = through(active(step.steps), terms)
        elif name == "ColumnTransformer":
            terms = [term for part, inputs, _ in branches(step) for term in through([part], [terms[j] for j in inputs])]
        elif name in ("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler"):
            terms = _scaled(step, terms)
        elif name == "OneHotEncoder" and all((t.kind, t.scale, t.shift) == ("number", 1, 0) for t in terms):
            labels = _names_out(step, [str(j) for j in range(len(terms))])
            terms = [_level(terms, step, label) for label in labels]
        elif (origins := column_origins(step, len(terms))) is not None and _keeps_values(step):
            flags = len(step.indicator_.features_) if getattr(step, "indicator_", None) else 0
            terms = [
                terms[j] if i < len(origins) - flags else Term(terms[j].column, "level", np.nan)
                for i, j in enumerate(origins)
            ]
        else:
            labels = _names_out(step, [term.label for term in terms])
            same = labels == [term.label for term in terms]
            terms = [Term(f"{type(step).__name__}({label})" if same else label, "given") for label in labels]
    return terms


def _keeps_values(step: Any) -> bool:
    plain_function = stock_name(step) == "FunctionTransformer" and step.func is None
    return bool(
        step == "passthrough" or plain_function or lineage(step, "sklearn") & {"SimpleImputer", "SelectorMixin"}
    )


def _names_out(step: Any, names: list[str]) -> list[str]:
    from copy import copy

    anonymous = copy(step)
    vars(anonymous).pop("feature_names_in_", None)
    if not hasattr(anonymous, "get_feature_names_out"):
        return names
    return [str(name) for name in anonymous.get_feature_names_out(names)]


def _level(terms: list[Term], encoder: Any, label: str) -> Term:
    j, _, text = label.partition("_")
    known = {str(level): plain(level) for level in encoder.categories_[int(j)]}
    column = terms[int(j)].column
    if text not in known:
        return Term(f"{column} = (infrequent)", "given", True)
    return Term(column, "level", np.nan if known[text] is None else known[text])


def _scaled(step: Any, terms: list[Term]) -> list[Term]:
    if stock_name(step) == "MinMaxScaler":
        scale, shift = step.scale_, step.min_
    else:
        scale = np.ones(len(terms)) if step.scale_ is None else 1 / step.scale_
        centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
        shift = -scale * (0 if centre is None else centre)
    spread = np.full(len(terms), np.nan) if getattr(step, "var_", None) is None else np.sqrt(step.var_)
    return [
        replace(
            term,
            scale=term.scale * a,
            shift=term.shift * a + b,
            deviation=term.deviation if np.isnan(s) else s / abs(term.scale),
        )
        for term, a, b, s in zip(terms, scale.tolist(), shift.tolist(), spread.tolist(), strict=True)
    ]
