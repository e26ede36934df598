"""The transformers of category_encoders and feature-engine that are known to work column by column."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from naze.data.needs import Need
from naze.data.terms import Term
from naze.models.sklearn.transformers import Rule
from naze.runtime.arrays import plain

_ENCODERS = {
    f"{name}Encoder"
    for name in (
        *("BackwardDifference", "BaseN", "Binary", "CatBoost", "Count", "GLMM", "Gray", "Helmert", "JamesStein"),
        *("LeaveOneOut", "MEstimate", "OneHot", "Ordinal", "Polynomial", "Quantile", "RankHot", "Sum", "Summary"),
        *("Target", "WOE"),
    )
}
_NUMERIC_PACKAGES = ("discretisation", "outliers", "scaling", "transformation")
_ACROSS_ROWS = ("RandomSampleImputer", "DropMissingData", "OutlierTrimmer")


class ByName(Rule):
    """Changes the ``changed`` inputs and hands the others on. An output's name starts with that of its input."""

    def __init__(self, step: Any, changed: list[Any]) -> None:
        super().__init__(step)
        self.inputs = list(step.feature_names_in_)
        self.outputs = [str(name) for name in step.get_feature_names_out()]
        self.changed = {str(name) for name in changed}

    def origins(self, n: int) -> list[int] | None:
        position = {str(name): j for j, name in enumerate(self.inputs)}
        if self.outputs == list(position):
            return list(range(n))
        found = []
        for output in self.outputs:
            if output in position and output not in self.changed:
                candidates = [output]
            else:
                candidates = [name for name in self.changed if f"{output}_".startswith(f"{name}_")]
            if len(candidates) != 1 or len(set(self.outputs)) < len(self.outputs):
                return None
            found.append(position[candidates[0]])
        return found

    def need(self, column: int) -> Need | None:
        return self._need_of(self.inputs[column]) if str(self.inputs[column]) in self.changed else None

    def _need_of(self, name: Any) -> Need:
        return Need("anything")

    def terms(self, inputs: list[Term], width: int | None) -> list[Term]:
        origins = self.origins(len(inputs))
        if origins is None:
            return super().terms(inputs, width)
        found = []
        for output, j in zip(self.outputs, origins, strict=True):
            is_changed = str(self.inputs[j]) in self.changed
            found.append(self._term(inputs[j], self.inputs[j], output) if is_changed else inputs[j])
        return found

    def _term(self, given: Term, name: Any, output: str) -> Term:
        if output == str(name):
            return Term(f"{type(self.step).__name__}({given.label})", "given")
        return Term(given.label + output.removeprefix(str(name)), "given")


class _Numeric(ByName):
    def _need_of(self, name: Any) -> Need:
        return Need("number")


class _Imputer(ByName):
    def _term(self, given: Term, name: Any, output: str) -> Term:
        return given if output == str(name) else Term(given.column, "level", np.nan)


class _Encoder(ByName):
    def _labels(self, name: Any) -> list[Any]:
        """All that it was trained on; none if it does not list them."""
        raise NotImplementedError

    def _level(self, name: Any, output: str) -> list[Any]:
        """The labels for which an output of a one-hot encoder is 1."""
        raise NotImplementedError

    def _need_of(self, name: Any) -> Need:
        labels = [plain(label) for label in self._labels(name)]
        need = Need("category", labels, strict=self._refuses_unseen())
        return need if labels else replace(need, kind="anything", labels=None, strict=False)

    def _refuses_unseen(self) -> bool:
        return getattr(self.step, "handle_unknown", None) == "error" or getattr(self.step, "unseen", None) == "raise"

    def _term(self, given: Term, name: Any, output: str) -> Term:
        is_plain = (given.kind, given.scale, given.shift) == ("number", 1, 0)
        if type(self.step).__name__ == "OneHotEncoder" and is_plain and len(level := self._level(name, output)) == 1:
            return Term(given.column, "level", plain(level[0]))
        return super()._term(given, name, output)


class _CategoryEncoder(_Encoder):
    def _codes(self, name: Any) -> Any:
        """A Series by label."""
        mapping = getattr(getattr(self.step, "ordinal_encoder", self.step), "mapping", None)
        return pd.Series(_of_column(mapping, name), dtype=object)

    def _labels(self, name: Any) -> list[Any]:
        is_lumped = bool(getattr(self.step, "min_group_size", None))
        is_listed = hasattr(self.step, "ordinal_encoder") or type(self.step).__name__ == "OrdinalEncoder"
        return list(self._codes(name).index) if is_listed and not is_lumped else []

    def _level(self, name: Any, output: str) -> list[Any]:
        ones, codes = _of_column(self.step.mapping, name)[output], self._codes(name)
        return list(codes.index[codes.isin(ones.index[ones == 1])])


def _of_column(mappings: Any, name: Any) -> Any:
    return next((each["mapping"] for each in mappings or () if each["col"] == name), None)


class _EngineEncoder(_Encoder):
    def _labels(self, name: Any) -> list[Any]:
        known = getattr(self.step, "encoder_dict_", {}).get(name)
        return list(known) if isinstance(known, dict) else []  # a list holds only the commonest

    def _level(self, name: Any, output: str) -> list[Any]:
        return [label for label in self.step.encoder_dict_[name] if f"{name}_{label}" == output]

    def _term(self, given: Term, name: Any, output: str) -> Term:
        only_regroups = type(self.step).__name__ == "RareLabelEncoder"
        return given if only_regroups else super()._term(given, name, output)


def library_rule(step: Any) -> Rule | None:
    """None for any other step, for a subclass, and for a release that keeps its columns in another way."""
    library, _, inside = type(step).__module__.partition(".")
    package, name = inside.partition(".")[0], type(step).__name__
    try:
        if library == "category_encoders" and name in _ENCODERS and not getattr(step, "composite_cols", None):
            return _CategoryEncoder(step, step.cols)
        if library != "feature_engine" or name in _ACROSS_ROWS:
            return None
        if package == "selection":
            return ByName(step, [])
        if package in _NUMERIC_PACKAGES:
            return _Numeric(step, step.variables_)
        if package in ("imputation", "encoding"):
            return (_Imputer if package == "imputation" else _EngineEncoder)(step, step.variables_)
    except AttributeError, TypeError, ValueError:
        return None
    return None
