"""Numeric stand-ins for a table's columns, which can say in the user's own units what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from naze.core.arrays import Array, plain
from naze.core.column import Column, cell_text
from naze.core.containers import as_table
from naze.core.errors import DataError, listing
from naze.core.language import tr
from naze.core.pipeline import active, branches, column_origins, lineage, stock_name


@dataclass(frozen=True)
class Term:
    """``scale`` * v + ``shift``, where v is the column's number, or 1 where the column has the ``level`` and else 0.

    A "given" term is known only by its name; with a ``level`` of True it is a statement that holds or not.
    """

    column: str
    kind: Literal["number", "date", "level", "given"] = "number"
    level: Any = None
    scale: float = 1.0
    shift: float = 0.0
    deviation: float = np.nan  # of v, where it is known
    has_gaps: bool = False
    fill: float = np.nan  # stands for a missing number

    @property
    def label(self) -> str:
        return Column.equality(self.column, self.level) if self.kind == "level" else self.column

    def test(self, threshold: float, left: bool, missing_left: bool) -> str:
        """In words, the rows to one side of a split on this term."""
        cut, below = (threshold - self.shift) / self.scale, left == (self.scale > 0)
        if self.kind == "level":
            return Column.equality(self.column, self.level, equal=not below)
        if self.kind == "given" and self.level is True:
            return tr("not ({condition})", condition=self.column) if below else self.column
        if np.isinf(cut):
            return Column.equality(self.column, np.nan, equal=not below)
        shown = cell_text(pd.Timestamp(0) + pd.Timedelta(days=cut).floor("s") if self.kind == "date" else float(cut))
        text = f"{self.column} {'<=' if below else '>'} {shown}"
        return tr("({condition} or missing)", condition=text) if self.has_gaps and left == missing_left else text


def terms_of(name: str, column: Column, most_levels: int, filled: bool) -> list[Term]:
    """A number as it is, and a category as its commonest levels. If ``filled``, gaps get the median and a term."""
    if not column.is_ordered:
        levels = column.factors[1][column.bins(0, most_levels).marks]
        return [Term(name, "level", plain(level)) for level in levels[len(levels) == 2 :] if len(levels) > 1]
    gaps = bool(np.isnan(column.numbers).any())
    fill = float(np.nanmedian(column.numbers)) if filled else np.nan
    own = Term(name, "date" if column.is_date else "number", has_gaps=gaps, fill=fill)
    return [own, Term(name, "level", np.nan)] if gaps and filled else [own]


def evaluate(terms: Sequence[Term], data: Any) -> Array:
    """(rows, terms)."""
    table = as_table(data)
    position = {name: j for j, name in enumerate(table.names)}
    if missing := {term.column for term in terms} - set(position):
        raise DataError(f"The data lacks the columns {listing(sorted(missing))}. Add them.")
    blocks = [of_column([term], Column(table.column(position[term.column]))) for term in terms]
    return np.hstack([np.zeros((len(table), 0)), *blocks])


def of_column(terms: Sequence[Term], column: Column) -> Array:
    """(rows, terms), for terms of this one column."""
    values = np.empty((len(column.cells), len(terms)))
    for i, term in enumerate(terms):
        if term.kind == "level":
            values[:, i] = column.factors[0] == column.codes_of(np.fromiter([term.level], object))[0]
        else:
            values[:, i] = np.where(np.isfinite(column.numbers), column.numbers, term.fill)
    return np.asarray(values * [term.scale for term in terms] + [term.shift for term in terms])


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
