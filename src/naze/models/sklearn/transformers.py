"""What each of scikit-learn's transformers does to its columns: one `Rule` for each kind."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from naze.data.needs import Need
from naze.data.terms import Term
from naze.models.sklearn.dropped import LeftOut
from naze.runtime.arrays import Array, plain
from naze.runtime.libraries import lineage, stock_name


class Rule:
    """A step of which nothing is known: it may take anything, and mix all of it."""

    def __init__(self, step: Any) -> None:
        self.step = step

    def origins(self, n: int) -> list[int] | None:
        """The one input behind each output, of ``n`` inputs; None if the step may mix them."""
        return None

    def sources(self, n: int) -> list[list[int]] | None:
        """The inputs that each output may depend on; None if any may depend on all."""
        origins = self.origins(n)
        return None if origins is None else [[j] for j in origins]

    def need(self, column: int) -> Need | None:
        """What the step needs in one of its inputs; None if it hands the cells on unread."""
        return Need("anything")

    def terms(self, inputs: list[Term], width: int | None) -> list[Term]:
        """What each of the ``width`` outputs stands for."""
        step_name = type(self.step).__name__
        labels = [term.label for term in inputs]
        names = self._names_out(labels) or labels
        if width is not None and len(names) != width:
            names = [f"column {j} after {step_name}" for j in range(width)]
        elif names == labels:
            names = [f"{step_name}({label})" for label in labels]
        return [Term(name, "given") for name in names]

    def _names_out(self, names: list[str]) -> list[str] | None:
        """The step's names for its outputs, had its inputs had these; or else for those that it was fitted on."""
        for step, arguments in ((_anonymous(self.step), [names]), (self.step, [])):
            with suppress(Exception):  # the user's own code, which is only asked for labels
                return [str(name) for name in step.get_feature_names_out(*arguments)]
        return None


class Numeric(Rule):
    def need(self, column: int) -> Need | None:
        return Need("number")


class Vectorizer(Rule):
    def need(self, column: int) -> Need | None:
        return Need("text")


class OneToOne(Numeric):
    def origins(self, n: int) -> list[int]:
        return list(range(n))


class Expansion(Numeric):
    """Each input gives some outputs of its own."""

    def origins(self, n: int) -> list[int]:
        step = self.step
        if stock_name(step) == "SplineTransformer":
            return _repeated(n, step.n_features_out_ // n)
        return _repeated(n, 1 if step.encode == "ordinal" else step.n_bins_)


class Indicator(Rule):
    def origins(self, n: int) -> list[int]:
        return [int(j) for j in self.step.features_]


class Selection(Rule):
    """Hands some or all of its columns on as they are."""

    def origins(self, n: int) -> list[int]:
        if hasattr(self.step, "get_support"):
            return [int(j) for j in self.step.get_support(indices=True)]
        return list(range(n))

    def need(self, column: int) -> Need | None:
        return None

    def terms(self, inputs: list[Term], width: int | None) -> list[Term]:
        return [inputs[j] for j in self.origins(len(inputs))]


class Imputer(Rule):
    def origins(self, n: int) -> list[int]:
        names = _anonymous(self.step).get_feature_names_out([f"x{j}" for j in range(n)])
        return [int(name.rpartition("x")[2]) for name in names]

    def need(self, column: int) -> Need | None:
        return None if self.step.strategy in ("most_frequent", "constant") else Need("number")

    def terms(self, inputs: list[Term], width: int | None) -> list[Term]:
        origins = self.origins(len(inputs))
        n_flags = len(self.step.indicator_.features_) if self.step.indicator_ else 0
        filled, flagged = origins[: len(origins) - n_flags], origins[len(origins) - n_flags :]
        return [inputs[j] for j in filled] + [Term(inputs[j].column, "level", np.nan) for j in flagged]


class Scaler(OneToOne):
    def _line(self, n: int) -> tuple[Array, Array]:
        """Each column's factor, and what is added after it."""
        step = self.step
        if stock_name(step) == "MinMaxScaler":
            return step.scale_, step.min_
        scale = np.ones(n) if step.scale_ is None else 1 / step.scale_
        centre = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
        return scale, -scale * (0 if centre is None else centre)

    def terms(self, inputs: list[Term], width: int | None) -> list[Term]:
        scales, shifts = self._line(len(inputs))
        variances = getattr(self.step, "var_", None)
        scaled = []
        for j, term in enumerate(inputs):
            if variances is not None:
                term = replace(term, deviation=float(np.sqrt(variances[j]) / abs(term.scale)))
            scaled.append(term.through_line(float(scales[j]), float(shifts[j])))
        return scaled


class Weight(Scaler):
    """A branch's entry in ``transformer_weights``, which is the step."""

    def _line(self, n: int) -> tuple[Array, Array]:
        return np.full(n, float(self.step)), np.zeros(n)


class Encoder(Rule):
    """Turns each category into one number, or into one for each class."""

    def origins(self, n: int) -> list[int]:
        return _repeated(n, len(self.step.encodings_) // n if hasattr(self.step, "encodings_") else 1)

    def need(self, column: int) -> Need | None:
        labels = [plain(label) for label in self.step.categories_[column]]
        strict = getattr(self.step, "handle_unknown", None) == "error"
        missing = None if any(label is None for label in labels) else np.nan
        return Need("category", labels, strict, strict and not pd.isna(labels).any(), missing)


class OneHot(Encoder):
    def origins(self, n: int) -> list[int]:
        return _repeated(n, self.step._n_features_outs)

    def terms(self, inputs: list[Term], width: int | None) -> list[Term]:
        if any((term.kind, term.scale, term.shift) != ("number", 1, 0) for term in inputs):
            return super().terms(inputs, width)
        encoder = _anonymous(self.step)
        encoder.feature_name_combiner = "concat"
        known = [{str(level): plain(level) for level in levels} for levels in encoder.categories_]
        terms = []
        for name in encoder.get_feature_names_out([str(j) for j in range(len(inputs))]):
            position, _, text = name.partition("_")
            column, levels = inputs[int(position)].column, known[int(position)]
            if text in levels:
                terms.append(Term(column, "level", np.nan if levels[text] is None else levels[text]))
            else:
                terms.append(Term(f"{column} = (infrequent)", "given", True))
        return terms


_RULES: dict[str, type[Rule]] = {
    **dict.fromkeys(("StandardScaler", "RobustScaler", "MinMaxScaler", "MaxAbsScaler"), Scaler),
    **dict.fromkeys(("Binarizer", "PowerTransformer", "QuantileTransformer"), OneToOne),
    **dict.fromkeys(("KBinsDiscretizer", "SplineTransformer"), Expansion),
    **dict.fromkeys(("OrdinalEncoder", "TargetEncoder"), Encoder),
    "OneHotEncoder": OneHot,
    "SimpleImputer": Imputer,
    "MissingIndicator": Indicator,
}


def rule_for(step: Any) -> Rule:
    name = stock_name(step)
    if name in _RULES:
        return _RULES[name](step)
    if isinstance(step, str | LeftOut) or (name and "SelectorMixin" in lineage(step, "sklearn")):  # "passthrough"
        return Selection(step)
    if name == "FunctionTransformer":
        if step.func is None:
            return Selection(step)
        return OneToOne(step) if isinstance(step.func, np.ufunc) else Rule(step)
    if hasattr(step, "build_analyzer"):
        return Vectorizer(step)
    return Numeric(step) if name else Rule(step)


def _repeated(n: int, counts: Any) -> list[int]:
    return [int(j) for j in np.repeat(np.arange(n), counts)]


def _anonymous(step: Any) -> Any:
    """A copy that takes any names for its inputs."""
    step = copy(step)
    getattr(step, "__dict__", {}).pop("feature_names_in_", None)
    return step
