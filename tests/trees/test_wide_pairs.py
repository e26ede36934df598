"""Interactions of small trees on many columns, whose rows are shared out among the threads."""

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose

import naze
from naze.trees import tree_shap


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_they_are_the_librarys_own_however_the_rows_are_cut(n_classes, n_jobs, monkeypatch):
    monkeypatch.setattr(tree_shap, "CHUNK_CELLS", 1 << 15)
    X = np.random.default_rng(0).normal(size=(301, 30))
    y = np.digitize(X[:, :15].sum(1) * X[:, 20], np.arange(n_classes - 1))
    model = xgboost.XGBClassifier(n_estimators=8, max_depth=4, n_jobs=1).fit(X, y)
    own = model.get_booster().predict(xgboost.DMatrix(X), pred_interactions=True)[..., :-1, :-1]
    found = naze.shap_interactions(model, X, n_jobs=n_jobs).values
    assert_allclose(found, own if n_classes == 2 else np.moveaxis(own, 1, -1), atol=1e-5)
    together = naze.shap_interactions(model, X, background=X[:20], n_jobs=n_jobs)
    assert_allclose(together.values[-3:], naze.shap_interactions(model, X[-3:], background=X[:20]).values, atol=1e-9)
