"""The outlier detectors of PyOD."""

from typing import Any

from naze.models.sklearn.adapter import EstimatorAdapter, not_fitted
from naze.runtime.libraries import lineage


class PyodAdapter(EstimatorAdapter):
    """Unlike scikit-learn's, their score is high for an odd row. Their ``predict_proba`` only rescales it."""

    task = "outliers"
    unit = "anomaly score"

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return "BaseDetector" in lineage(estimator, "pyod")

    def __init__(self, estimator: Any, threads: int) -> None:
        if not hasattr(estimator, "decision_scores_"):
            raise not_fitted(estimator)
        super().__init__(estimator, threads)

    def _choose_method(self) -> str:
        return "decision_function"

    def weights(self) -> None:
        return None
