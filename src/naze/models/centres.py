"""scikit-learn's clusterers that send a new row to the nearest centre, but give no distances themselves."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from naze.models.sklearn.adapter import EstimatorAdapter
from naze.runtime.errors import ModelError
from naze.runtime.libraries import stock_name


class CentresAdapter(EstimatorAdapter):
    """The output is the distance from each cluster, as for k-means. Birch's clusters have several centres each."""

    unit = "distance"

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        by_centres = stock_name(estimator) in ("MeanShift", "AffinityPropagation", "Birch")
        return by_centres and getattr(estimator, "affinity", None) != "precomputed"

    def _choose_method(self) -> None:  # type: ignore[override]
        return None

    @cached_property
    def _clusters(self) -> list[Any]:
        model = self.estimator
        if hasattr(model, "subcluster_centers_"):
            labels = model.subcluster_labels_
            return [model.subcluster_centers_[labels == j] for j in range(labels.max() + 1)]
        if not model.cluster_centers_.shape[0]:
            raise ModelError(f"This {type(model).__name__} found no clusters. Fit it until it converges.")
        return [model.cluster_centers_[[j]] for j in range(model.cluster_centers_.shape[0])]

    def predict(self, rows: Any) -> Any:
        from sklearn.metrics import euclidean_distances

        rows = rows if sparse.issparse(rows) else np.asarray(rows, float)
        centres = self._clusters
        stack = sparse.vstack if sparse.issparse(centres[0]) else np.vstack
        starts = np.cumsum([0, *(each.shape[0] for each in centres[:-1])])
        return np.minimum.reduceat(euclidean_distances(rows, stack(centres)), starts, axis=1)
