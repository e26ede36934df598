"""A booster's objective decides what lies between the sum of its trees and its prediction."""

import catboost as cb
import lightgbm as lgb
import numpy as np
import oracles
import pytest
import xgboost as xgb

import naze
from naze.data.table import Table
from naze.models.model import Model
from naze.models.xgboost.adapter import release

X = np.random.default_rng(0).normal(size=(300, 3))
y = np.exp(X[:, 0] + X[:, 1] * X[:, 2] / 2)


def xgboost(objective, since=(3, 0), **settings):
    model = xgb.XGBRegressor(n_estimators=12, objective=objective, **settings)
    return pytest.param(model, id=objective, marks=pytest.mark.skipif(release() < since, reason="a later objective"))


def catboost(loss):
    model = cb.CatBoostRegressor(12, loss_function=loss, verbose=0, allow_writing_files=False)
    return pytest.param(model, id=loss)


@pytest.mark.parametrize(
    "model",
    [
        xgboost("reg:squaredlogerror"),
        xgboost("reg:quantileerror", quantile_alpha=0.7),
        xgboost("reg:quantileerror", quantile_alpha=[0.45, 0.5, 0.55]),
        xgboost("reg:quantileerror", quantile_alpha=[0.2, 0.8]),
        xgboost("reg:expectileerror", (3, 4), expectile_alpha=[0.3, 0.7]),
        xgboost("reg:squaredlog1perror", (3, 5)),
        xgboost("reg:normal", (3, 5)),
        pytest.param(lgb.LGBMRegressor(n_estimators=12, reg_sqrt=True, verbose=-1), id="reg_sqrt"),
        catboost("MultiQuantile:alpha=0.45,0.55"),
        catboost("RMSEWithUncertainty"),
        catboost("Tweedie:variance_power=1.5"),
    ],
)
def test_what_is_called_the_prediction_is_the_models_prediction(model):
    model.fit(X, y)
    plain = naze.shap(model, X)
    assert plain.method == "tree"
    if plain.scale == "prediction":
        np.testing.assert_allclose(plain.prediction, model.predict(X), atol=1e-4)

    found = naze.shap(model, X[:30], background=X[30:50], scale="prediction")
    np.testing.assert_allclose(found.values, oracles.marginal(model.predict, X[:30], X[30:50]), atol=1e-4)

    effect = naze.partial_dependence(model, X, 0, grid=[-1.0, 1.0])
    expected = [model.predict(np.column_stack([np.full(len(X), x), X[:, 1:]])).mean(0) for x in (-1, 1)]
    np.testing.assert_allclose(effect.average, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["classes", "forest", "stopped early"])
def test_lightgbm_gives_the_same_scores_on_many_rows_as_on_few(kind):
    """Many rows go through a few rounds at a time."""
    settings = {"num_leaves": 200, "min_child_samples": 5, "verbose": -1}
    if kind == "classes":
        booster = lgb.LGBMClassifier(n_estimators=9, **settings).fit(X, np.digitize(y, [0.7, 1.5])).booster_
    elif kind == "forest":
        booster = lgb.LGBMRegressor(
            boosting_type="rf", n_estimators=25, subsample=0.6, subsample_freq=1, **settings
        ).fit(X, y)
    else:
        booster = lgb.LGBMRegressor(n_estimators=40, **settings).fit(X, y).booster_
        booster.best_iteration = 27
    rows = np.tile(X, (4, 1))
    expected = booster.predict(rows, raw_score=kind == "classes")
    np.testing.assert_allclose(naze.shap(booster, rows).prediction, expected, atol=1e-12)
    np.testing.assert_allclose(Model(booster, "raw")(Table(rows)).squeeze(), expected, atol=1e-12)


def test_several_quantiles_are_named_and_judged_by_a_loss_of_the_users():
    model = xgb.XGBRegressor(n_estimators=5, objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]).fit(X, y)
    assert naze.shap(model, X[:2]).output_names == ("quantile 0.1", "quantile 0.9")
    with pytest.raises(naze.DataError, match="pass scoring="):
        naze.permutation_importance(model, X, y)
    with pytest.raises(naze.DataError, match="pass loss="):
        naze.weak_spots(model, X, y)

    def is_outside(y, ends):
        return ((y < ends[:, 0]) | (y > ends[:, 1])).astype(float)

    found = naze.shap(model, X[:50], y=y[:50], background=X[:20], scale="loss", loss=is_outside)
    np.testing.assert_array_equal(found.prediction, is_outside(y, model.predict(X))[:50])
