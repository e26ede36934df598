"""A forest's own threads cost more than a few rows do."""

import threading

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import naze


def test_a_forest_starts_no_threads_for_a_few_rows_and_keeps_its_setting(monkeypatch):
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = RandomForestRegressor(8, n_jobs=2, random_state=0).fit(X, X[:, 0])
    threads, predict = set(), DecisionTreeRegressor.predict

    def noting(tree, *arguments, **options):
        threads.add(threading.current_thread())
        return predict(tree, *arguments, **options)

    monkeypatch.setattr(DecisionTreeRegressor, "predict", noting)
    why = naze.shap(model, X)
    naze.permutation_importance(model, X, X[:, 0], n_jobs=1)
    assert threads == {threading.current_thread()}
    np.testing.assert_allclose(why.prediction, model.predict(X))
    assert len(threads) > 1
