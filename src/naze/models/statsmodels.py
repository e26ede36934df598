"""The fitted results of statsmodels."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from naze.data.needs import Need
from naze.data.table import Table
from naze.models.adapter import Adapter
from naze.models.formulas import Formula
from naze.models.units import Task, Unit
from naze.runtime.arrays import Array, plain
from naze.runtime.errors import ModelError, UnsupportedModelError
from naze.runtime.libraries import lineage

_WITHOUT_LINK = {"RegressionModel", "RLM", "MixedLM", "PHReg"}
_COUNTS = {"Poisson", "NegativeBinomial", "NegativeBinomialP", "GeneralizedPoisson"}
_WITH_LINK = {"GLM", "BinaryModel", "MNLogit", *_COUNTS}
_LINK_UNITS: dict[str, Unit] = {
    "Logit": "log-odds",
    "logit": "log-odds",
    "Log": "log",
    "log": "log",
    "Identity": "prediction",
    "identity": "prediction",
}


class StatsmodelsAdapter(Adapter):
    """Without a formula, statsmodels takes columns by position whatever their names, so naze orders them."""

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return bool(lineage(estimator, "statsmodels") & {"ResultsWrapper", "Results", "Model"})

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        if "Model" in lineage(estimator, "statsmodels"):
            raise ModelError(f"This {type(estimator).__name__} is not fitted. Pass the results that its fit returns.")
        self._model = estimator.model
        self._kinds = lineage(self._model, "statsmodels")
        if "TimeSeriesModel" in self._kinds:
            raise UnsupportedModelError(
                f"{type(self._model).__name__} predicts for dates, and not for rows. Pass a function from rows, or "
                "from windows of the series, to its forecast."
            )
        self._is_linear = bool(self._kinds & (_WITHOUT_LINK | _WITH_LINK)) and "GLMGam" not in self._kinds
        # A Cox model's first argument is not the rows, and a Pipeline that names another's columns cannot call it.
        self.method = None if "PHReg" in self._kinds or self.feature_names is None else "predict"

    # What the outputs mean

    @cached_property
    def unit(self) -> Unit:
        if "PHReg" in self._kinds:
            return "log-hazard"
        family = lineage(getattr(self._model, "family", None), "statsmodels")
        has_chances = (self._kinds | family) & {"BinaryModel", "Binomial", "MultinomialModel", "OrderedModel"}
        return "probability" if has_chances else "prediction"

    @cached_property
    def raw_unit(self) -> Unit:
        if not self._is_linear or self._kinds & _WITHOUT_LINK:
            return self.unit
        if "MNLogit" in self._kinds:
            return "logit"
        if self._kinds & _COUNTS:
            return "log"
        link = self._model.family.link if "GLM" in self._kinds else self._model.link
        unit = _LINK_UNITS.get(type(link).__name__, "score")
        return self.unit if unit == "prediction" else unit

    @cached_property
    def classes(self) -> list[Any] | None:
        model = self._model
        if "OrderedModel" in self._kinds:
            return [plain(label) for label in model.labels]
        if "MNLogit" in self._kinds:
            return _as_trained(list(model._ynames_map.values()), model.data.orig_endog)
        if self.unit != "probability":
            return None
        names = model.endog_names
        if isinstance(names, list):  # a formula makes a column of each label, and the first counts as the success
            return _as_trained(names, None)[::-1] if names[0].endswith("]") else None
        return [0, 1] if model.endog is None or np.isin(model.endog, (0, 1)).all() else None

    @cached_property
    def task(self) -> Task | None:
        if "PHReg" in self._kinds:
            return "survival"
        return "regression" if self.classes is None else "classification"

    # What the model takes

    @cached_property
    def formula(self) -> Formula | None:
        model = self._model
        if _spec_of(model) is None:
            return None
        deviations = {} if model.exog is None else dict(zip(self._design_names, model.exog.std(0), strict=True))
        frame = getattr(model.data, "frame", None)
        formula = Formula(partial(_spec_of, model), None if frame is None else list(frame.keys()), deviations)
        if not formula.terms:
            raise UnsupportedModelError("This model's formula reads no column, so there is nothing to explain.")
        return formula

    @cached_property
    def _design_names(self) -> list[str]:
        """A model may drop its formula's intercept, and may name further parameters."""
        known = set(self._model.exog_names)
        return [name for name in _spec_of(self._model).column_names if name in known]

    @cached_property
    def feature_names(self) -> list[str] | None:
        if self.formula is not None:
            return self.formula.labels
        given = self._model.data.orig_exog
        if isinstance(given, pd.Series) and given.name is not None:
            return [str(given.name)]
        if isinstance(given, pd.DataFrame):
            return [str(name) for name in given.columns]
        if given is None and "PandasData" in lineage(self._model.data, "statsmodels"):
            names = self._model.exog_names
            if names is None:
                raise ModelError("These results lost their columns' names in remove_data. Call summary before that.")
            return [str(name) for name in names[: self._width]]
        return None

    @cached_property
    def n_features(self) -> int | None:
        return self._width if self.feature_names is None else len(self.feature_names)

    @cached_property
    def _width(self) -> int:
        """Of the library's design matrix."""
        model = self._model
        if model.exog is not None:
            return int(model.exog.shape[1])
        return int(getattr(model, "k_fe", len(self.estimator.params) - getattr(model, "k_extra", 0)))

    @cached_property
    def _positions(self) -> list[int]:
        """Of the formula's columns in that matrix."""
        position = {name: j for j, name in enumerate(self._design_names)}
        return [position[name] for name in self.feature_names or ()]

    def need(self, column: int) -> Need:
        return Need("number")

    # How naze calls it

    def rows_for(self, table: Table) -> Any:
        return table.to_pandas().copy() if table.named else table.expendable()

    def predict(self, rows: Any, **options: Any) -> Any:
        """For rows of the design, which after a formula lack the intercept."""
        design = np.asarray(rows, float)
        if self.formula is not None:
            design = np.ones((len(rows), self._width))
            design[:, self._positions] = rows
        answer = self.estimator.predict(exog=design, transform=False, **options)
        return getattr(answer, "predicted_values", answer)

    def predict_raw(self, rows: Any) -> Any:
        if self.raw_unit == self.unit:
            return self.predict(rows)
        return self.predict(rows, which="linear")

    @property
    def takes_offset(self) -> bool:
        return self._is_linear and bool(self._kinds & {"GLM", "BinaryModel", *_COUNTS})

    def raw_with_offset(self, rows: Any, offset: Array) -> Any:
        return self.predict(rows, which="linear", offset=offset)

    def response(self, table: Table) -> Any:
        return self.predict(table.numbers())

    def raw(self, table: Table) -> Any:
        return self.predict_raw(table.numbers())

    def snapshot(self) -> Any:
        return self.estimator  # a further fit gives new results

    def weights(self) -> Array | None:
        if not self._is_linear:
            return None
        weights = np.asarray(self.estimator.params, float)[: self._width].reshape(self._width, -1)
        if "MNLogit" in self._kinds:  # the first class is the reference
            weights = np.pad(weights, ((0, 0), (1, 0)))
        return weights if self.formula is None else weights[self._positions]


def _spec_of(model: Any) -> Any:
    """What builds the design matrix, if the model has a formula. Its place depends on the release."""
    specs = (getattr(owner, name, None) for owner in (model, model.data) for name in ("model_spec", "design_info"))
    return next((each for each in specs if each is not None), None) if hasattr(model, "formula") else None


def _as_trained(names: list[str], given: Any) -> list[Any]:
    """The labels behind statsmodels' names for classes, which are text such as ``"2.0"`` or ``"plan[basic]"``."""
    if given is not None and np.size(given) == len(given):
        labels = pd.unique(np.ravel(given)).tolist()
        whole = [int(label) if isinstance(label, float) and label.is_integer() else label for label in labels]
        known = dict(zip(map(str, labels + whole), whole + whole, strict=True))
        return [known.get(name, name) for name in map(str, names)]
    texts = [name.partition("[")[2].removesuffix("]") or name for name in map(str, names)]
    if sorted(texts) == ["False", "True"]:
        return [text == "True" for text in texts]
    return [int(text) for text in texts] if all(text.lstrip("-").isdecimal() for text in texts) else list(texts)
