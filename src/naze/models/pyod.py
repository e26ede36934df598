"""The outlier detectors of PyOD."""

from typing import Any

from naze.models.sklearn.adapter import EstimatorAdapter, not_fitted
from naze.runtime.errors import UnsupportedModelError, name_of
from naze.runtime.libraries import lineage

_OF_THE_BATCH = {"ECOD", "COPOD", "COF", "LMDD", "LOCI", "ROD", "SOD", "SOS"}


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
        if lineage(estimator, "pyod") & _OF_THE_BATCH:
            raise UnsupportedModelError(
                f"{name_of(estimator)} scores a row against the other rows in the call, so a row has no score of its "
                "own to explain. Use a detector that scores rows one by one, such as HBOS or IForest."
            )
        super().__init__(estimator, threads)

    def _choose_method(self) -> str:
        return "decision_function"

    def weights(self) -> None:
        return None
