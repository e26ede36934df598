"""A loop of small calls reads its booster once, and never gets the trees of an earlier state."""

import gc
import weakref

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import naze

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
y = X[:, 0] * X[:, 1] + X[:, 2]
QUIET = {"verbose": -1, "num_threads": 1}


def assert_own_values(booster):
    is_xgboost = isinstance(booster, xgboost.Booster)
    own = booster.predict(xgboost.DMatrix(X[:2]), pred_contribs=True) if is_xgboost else None
    own = booster.predict(X[:2], pred_contrib=True) if own is None else own
    for _ in range(3):
        np.testing.assert_allclose(naze.shap(booster, X[:2]).values, own[:, :-1], atol=1e-5)


def test_xgboost_is_read_once_and_again_after_each_change_in_place(monkeypatch):
    from naze.models.xgboost import trees

    readings, read = [], trees.read
    monkeypatch.setattr(trees, "read", lambda adapter: readings.append(1) or read(adapter))
    booster = xgboost.train({}, xgboost.DMatrix(X, y), 5)
    assert_own_values(booster)
    assert len(readings) == 1
    booster.update(xgboost.DMatrix(X, -y), 5)
    assert_own_values(booster)
    booster.load_model(xgboost.train({}, xgboost.DMatrix(X, y + X[:, 0]), 6).save_raw())
    assert_own_values(booster)


def test_an_edit_to_a_leaf_that_the_rows_do_not_reach_is_seen():
    booster = lightgbm.train(QUIET, lightgbm.Dataset(X, y), 5)
    assert_own_values(booster)
    unreached = min({0, 1, 2} - set(booster.predict(X[:2], pred_leaf=True)[:, 3]))
    booster.set_leaf_output(3, unreached, 5.0)
    assert_own_values(booster)


def test_a_model_with_the_same_trees_and_other_labels_keeps_its_own():
    for labels in (["a", "b", "c"], ["b", "c", "d"]):
        frame = pd.DataFrame({"plan": pd.Categorical.from_codes(np.arange(200) % 3, labels), "x": X[:, 0]})
        model = xgboost.XGBRegressor(n_estimators=3, enable_categorical=True).fit(frame, np.arange(200) % 3 + y)
        np.testing.assert_allclose(naze.shap(model, frame[:3]).prediction, model.predict(frame[:3]), atol=1e-5)


@pytest.mark.parametrize("kind", [xgboost.XGBRegressor, lambda: lightgbm.LGBMRegressor(**QUIET)])
def test_the_model_is_not_kept_alive(kind):
    model = kind().fit(X, y)
    naze.shap(model, X[:1]), naze.shap(model, X[:1])
    model = weakref.ref(model)
    gc.collect()
    assert model() is None


def test_a_booster_can_be_explained_between_its_rounds():
    """LightGBM would abort the process, had naze asked it for its own SHAP values."""
    rows = np.random.default_rng(0).normal(size=(200, 3))
    data = lightgbm.Dataset(rows, rows[:, 0] * rows[:, 1])
    booster = lightgbm.train({"verbose": -1}, data, 2, keep_training_booster=True)
    for _ in range(2):
        found = naze.shap(booster, rows[:3])
        np.testing.assert_allclose(found.prediction, booster.predict(rows[:3]))
        booster.update()
    own = booster.predict(rows[:3], pred_contrib=True)
    np.testing.assert_allclose(naze.shap(booster, rows[:3]).values, own[:, :-1], atol=1e-12)
