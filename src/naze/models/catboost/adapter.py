"""CatBoost's wrappers and its plain model."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from naze.data.needs import Need
from naze.data.table import Table
from naze.models.booster import BoosterAdapter
from naze.models.catboost.labels import HashedLabels, StoredHashes, catboost_labels
from naze.models.catboost.stored import StoredModel
from naze.models.recent import remembered_trees
from naze.models.sklearn.adapter import not_fitted
from naze.models.units import Unit
from naze.runtime.arrays import Array
from naze.runtime.errors import UnsupportedModelError
from naze.runtime.libraries import lineage
from naze.runtime.threads import allowed

if TYPE_CHECKING:
    from naze.trees.ensemble import TreeEnsemble


class CatBoostAdapter(BoosterAdapter):
    binary_losses = ("Logloss", "CrossEntropy", "MultiLogloss", "MultiCrossEntropy", "Focal")
    multiclass_losses = ("MultiClass",)
    logarithmic_losses = ("Poisson", "Tweedie")
    ranking_losses = ("YetiRank", "PairLogit", "Query", "LambdaMart", "Stochastic", "GroupQuantile")
    score_losses = ("RMSEWithUncertainty", "MultiClassOneVsAll", "Cox", "SurvivalAft")

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return "CatBoost" in lineage(estimator, "catboost")

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        if not estimator.is_fitted():
            raise not_fitted(estimator)

    @cached_property
    def loss(self) -> str:
        name = str(self.estimator._object._get_loss_function_name() or "")
        if self.is_classifier and not name.startswith(self.binary_losses + self.multiclass_losses):
            return "Logloss" if self.n_outputs == 1 else "MultiClass"  # predict_proba treats a custom loss as these
        return name

    @cached_property
    def unit(self) -> Unit:
        return "prediction" if self.loss == "RMSEWithUncertainty" else super().unit

    @property
    def decides_by_highest(self) -> bool:
        threshold = self.estimator.get_metadata().get("binclass_probability_threshold", 0.5)
        return super().decides_by_highest and float(threshold) == 0.5

    @cached_property
    def n_outputs(self) -> int:
        return int(np.size(self.estimator.get_scale_and_bias()[1]))

    @cached_property
    def feature_names(self) -> list[str] | None:
        names = self.estimator.feature_names_
        return None if not all(names) or names == [str(j) for j in range(len(names))] else list(names)

    @cached_property
    def n_features(self) -> int | None:
        return len(self.estimator.feature_names_)

    @cached_property
    def categories(self) -> dict[int, list[Any] | None]:
        return dict.fromkeys(self.estimator.get_cat_feature_indices())

    def need(self, column: int) -> Need:
        if column in self.estimator.get_text_feature_indices():
            return Need("text")
        if column in self.estimator.get_embedding_feature_indices():
            return Need("anything")
        if column not in self.categories:
            return Need("number")
        return Need("category", record=HashedLabels(self._hashes, column))

    @cached_property
    def _hashes(self) -> StoredHashes:
        return StoredHashes(self.estimator)

    def rows_for(self, table: Table) -> Any:
        if not table.labelled:
            return table.native
        frame = table.to_pandas().set_axis(self.estimator.feature_names_, axis=1)
        dtypes, has_gaps = frame.dtypes.tolist(), frame.isna().to_numpy().any(0)
        for j in self.categories:
            if dtypes[j].kind in "fb" or has_gaps[j]:
                frame.isetitem(j, catboost_labels(table.cells[:, j], table.names[j]))
        return frame

    @cached_property
    def method(self) -> str | None:
        if self.is_classifier:
            return "predict_proba"
        return "predict" if self.raw_unit == "prediction" else None

    @property
    def _prediction_type(self) -> str:
        if self.unit == "probability":
            return "Probability"
        if self.loss == "RMSEWithUncertainty":
            return self.loss
        return "Exponent" if self.raw_unit == "log" else "RawFormulaVal"

    def predict(self, rows: Any) -> Any:
        if self.method:
            return getattr(self.estimator, self.method)(rows)
        return self._predict_as(rows, self._prediction_type)

    def decide(self, model: Any, rows: Any) -> Any:
        if self.is_classifier:
            return model.predict(rows)
        return self._predict_as(rows, "Class") if self.classes is not None and self.task != "regression" else None

    def predict_raw(self, rows: Any) -> Any:
        return self._predict_as(rows, "RawFormulaVal")

    def raw_with_offset(self, rows: Any, offset: Array) -> Any:
        from catboost import Pool

        model = self.estimator
        kinds = {
            "cat_features": model.get_cat_feature_indices(),
            "text_features": model.get_text_feature_indices(),
            "embedding_features": model.get_embedding_feature_indices(),
        }
        return self.predict_raw(Pool(rows, baseline=offset, **kinds))

    def raw_of_container(self, container: Any, positions: Array) -> Any:
        return self.predict_raw(container)[positions] if lineage(container, "catboost") else None

    def raw(self, table: Table) -> Any:
        return self._predict_as(self._quick_rows(table), "RawFormulaVal")

    def response(self, table: Table) -> Any:
        return self._predict_as(self._quick_rows(table), self._prediction_type)

    def _predict_as(self, rows: Any, kind: str) -> Any:
        from catboost import CatBoost

        return CatBoost.predict(self.estimator, rows, prediction_type=kind, thread_count=allowed(self.threads))

    def trees(self) -> TreeEnsemble:
        from naze.trees.combinations import CombinedEnsemble

        trees = self.trees_for_shap()
        if isinstance(trees, CombinedEnsemble):
            raise UnsupportedModelError("a split tests a combination of columns")
        return trees

    def trees_for_shap(self) -> TreeEnsemble:
        from naze.models.catboost.trees import read

        stored = StoredModel(self.estimator)
        return remembered_trees(self, stored.digest(), lambda: read(self, stored))

    def gains(self) -> tuple[Array, str]:
        return self.estimator.get_feature_importance(type="PredictionValuesChange"), "change in the prediction"
