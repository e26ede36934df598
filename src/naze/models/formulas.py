"""A model's formula, as a step that turns the user's columns into its design matrix.

Each term of the formula reads a few columns, as a branch of a ColumnTransformer does. So a formula without
interactions works column by column, whatever logarithms, splines or contrasts it holds.
"""

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from naze.data.needs import Need
from naze.data.terms import Term
from naze.models.sklearn.transformers import Rule
from naze.runtime.arrays import Array, plain
from naze.runtime.errors import DataError
from naze.runtime.libraries import lineage
from naze.runtime.validation import listing


class FormulaTerm(Rule):
    """The design columns ``labels``, made of the user's ``columns``."""

    def __init__(self, columns: list[str], labels: list[str], needs: list[Need], deviations: Array) -> None:
        super().__init__(self)
        self.columns, self.labels, self._needs, self._deviations = columns, labels, needs, deviations

    def origins(self, n: int) -> list[int] | None:
        return [0] * len(self.labels) if n == 1 else None

    def need(self, column: int) -> Need:
        return self._needs[column]

    def terms(self, inputs: list[Term], width: int | None) -> list[Term]:
        return [Term(label, "given", deviation=sd) for label, sd in zip(self.labels, self._deviations, strict=True)]


class Formula:
    """From patsy's ``DesignInfo`` or formulaic's ``ModelSpec``. The intercept is left to the model.

    patsy's cannot be pickled, so it is not kept: ``find_spec`` fetches it from the model, which can.

    ``columns`` are those of the training frame, and ``deviations`` those of its design's columns, where they are known.

    Attributes:
        labels: The names of the columns that `transform` gives.
    """

    def __init__(
        self, find_spec: Callable[[], Any], columns: Sequence[Any] | None, deviations: dict[str, float]
    ) -> None:
        self._find_spec = find_spec
        spec = find_spec()
        self._is_patsy = bool(lineage(spec, "patsy"))
        factors = _patsy_factors(spec, columns) if self._is_patsy else _formulaic_factors(spec)
        in_order = [_code(factor) for term in spec.term_slices for factor in term.factors]
        used = list(dict.fromkeys(column for code in in_order for column in factors[code][0]))
        self.feature_names_in_ = used if columns is None else [name for name in columns if name in used]
        self.n_features_in_ = len(used)
        self._levels = _plain_categories(factors)
        self.terms: list[FormulaTerm] = []
        self._positions: list[int] = []
        for term, span in spec.term_slices.items():
            read = list(dict.fromkeys(column for factor in term.factors for column in factors[_code(factor)][0]))
            labels = list(spec.column_names[span])
            if read and labels:
                needs = [self._need(column) for column in read]
                spreads = np.array([deviations.get(label, np.nan) for label in labels])
                self.terms.append(FormulaTerm(read, labels, needs, spreads))
                self._positions += range(span.start, span.stop)
        self.labels = [label for term in self.terms for label in term.labels]

    def _need(self, column: str) -> Need:
        if column not in self._levels:
            return Need("anything")
        return Need("category", self._levels[column], strict=self._is_patsy, refuses_missing=True)

    def transform(self, rows: Any) -> Array:
        frame = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows).infer_objects()
        if self._is_patsy:
            from patsy import build_design_matrices

            (design,) = build_design_matrices([self._find_spec()], self._with_codes(frame))
        else:
            design = self._find_spec().get_model_matrix(frame)
        if len(design) != len(frame):
            gaps = [name for name in self.feature_names_in_ if frame[name].isna().any()]
            cause = f"a missing cell in {listing(gaps)}" if gaps else "a value on which a term is not defined"
            raise DataError(f"The model's formula drops rows that have {cause}. Correct those, or leave the rows out.")
        return np.asarray(design, float)[:, self._positions]

    def _with_codes(self, frame: Any) -> Any:
        """patsy looks labels up one by one, unless they come as a pandas category."""
        frame = frame.copy(deep=False)
        for column, levels in self._levels.items():
            codes = pd.Index(levels).get_indexer(frame[column])
            if (codes >= 0).all():
                frame[column] = pd.Categorical.from_codes(codes, levels)
        return frame


Factors = dict[str, tuple[list[str], list[Any] | None]]
"""By each factor's code: the columns that it reads, and its levels if it is a category."""


def _code(factor: Any) -> str:
    return str(factor.code if lineage(factor, "patsy") else factor.expr)


def _patsy_factors(spec: Any, columns: Sequence[Any] | None) -> Factors:
    found: Factors = {}
    for factor, about in spec.factor_infos.items():
        read = [name for name in _variables(factor.code) if columns is None or name in columns]
        found[factor.code] = read, None if about.categories is None else list(about.categories)
    return found


def _variables(code: str) -> list[str]:
    """The names in some code that are not called, and those quoted as in ``Q("floor area")``."""
    nodes = list(ast.walk(ast.parse(code.strip(), mode="eval")))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    called = [call.func for call in calls]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    quoted = [call.args[0] for call in calls if getattr(call.func, "id", None) == "Q" and call.args]
    return names + [str(node.value) for node in quoted if isinstance(node, ast.Constant)]


def _formulaic_factors(spec: Any) -> Factors:
    found: Factors = {}
    for factor in spec.factors:
        variables = spec.factor_variables.get(factor, ())
        read = sorted({_column_of(variable, factor) for variable in variables if variable.source == "data"})
        levels = spec.encoder_state.get(factor.expr, (None, {}))[1].get("categories")
        found[factor.expr] = read, None if levels is None else list(levels)
    return found


def _column_of(variable: Any, factor: Any) -> str:
    """In ``x.abs`` the column is ``x``; but a column's own name may hold a dot."""
    is_whole = variable == factor.expr or f"`{variable}`" in factor.expr
    return str(variable if is_whole else variable.root)


def _plain_categories(factors: Factors) -> dict[str, list[Any]]:
    """The levels of each column that the formula reads only as the category that it is."""
    levels: dict[str, list[Any]] = {}
    others: set[str] = set()
    for code, (read, known) in factors.items():
        name = re.escape(read[0]) if len(read) == 1 else ""
        spelt = rf"""(`?{name}`?|Q\(['"]{name}['"]\))"""
        is_plain = name and re.fullmatch(rf"{spelt}|C\({spelt}(,.*)?\)", code)
        if known is not None and is_plain and levels.get(read[0], known) == known:
            levels[read[0]] = [plain(level) for level in known]
        else:
            others.update(read)
    return {column: known for column, known in levels.items() if column not in others}
