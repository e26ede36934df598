"""What is possible follows from the model and the background, however the cells happen to be written."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from sklearn.tree import DecisionTreeRegressor

import naze

RNG = np.random.default_rng(0)
X = pd.DataFrame({"job": RNG.choice([10, 20, 35, 90], 400), "rate": RNG.integers(11, 50, 400) / 10})
Y = 10.0 * (X["job"] != 35) + X["rate"] / 10


def light():
    return lightgbm.LGBMRegressor(n_estimators=30, verbose=-1)


def encoded(encoder):
    return make_pipeline(make_column_transformer((encoder, ["job"]), remainder="passthrough"), LinearRegression())


CODED = {
    "lightgbm": lambda: light().fit(X, Y, categorical_feature=["job"]),
    "folds": lambda: lightgbm.cv(
        {"verbose": -1},
        lightgbm.Dataset(X, Y, categorical_feature=["job"]),
        30,
        stratified=False,
        return_cvbooster=True,
    )["cvbooster"],
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=30, categorical_features=["job"]).fit(X, Y),
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=9, enable_categorical=True, feature_types=["c", "q"]).fit(
        X, Y
    ),
    "catboost": lambda: catboost.CatBoostRegressor(
        iterations=30, cat_features=["job"], verbose=0, allow_writing_files=False
    ).fit(X, Y),
    "one-hot": lambda: encoded(OneHotEncoder()).fit(X, Y),
    "target": lambda: encoded(TargetEncoder(target_type="continuous")).fit(X, Y),
}


@pytest.mark.parametrize("kind", CODED)
def test_codes_are_categories(kind):
    model, rows = CODED[kind](), X[X["job"] == 35][:3]
    wish = {"background": X, "target": (6, None), "fixed": "rate"}
    ways = naze.counterfactuals(model, rows, **wish)
    assert ways.found.all() and ways.rows["job"].isin([10, 20, 90]).all() and (ways.distance == 1).all()
    assert naze.counterfactuals(model, rows, directions={"job": "up"}, **wish).rows["job"].tolist() == [90] * 3
    moved = naze.drift(model, X, X[X["job"] != 35], n_samples=2000).movements[0]
    assert (moved.level, moved.before, moved.after) == (35, (X["job"] == 35).mean(), 0)


def test_lightgbm_codes_beside_a_category_dtype():
    both = X.assign(plan=pd.Categorical(["a", "b"] * 200))
    model = light().fit(both, Y, categorical_feature=["job", "plan"])
    ways = naze.counterfactuals(model, both[X["job"] == 35][:3], background=both, target=(6, None))
    assert ways.found.all() and ways.rows["job"].isin([10, 20, 90]).all()


@pytest.mark.parametrize("contain", [pd.DataFrame, pd.DataFrame.convert_dtypes, pl.from_pandas, np.asarray])
def test_rows_of_integers_take_the_decimals_of_the_background(contain):
    model = DecisionTreeRegressor().fit(contain(X), X["rate"] == 1.1)
    rows = contain(pd.DataFrame({"job": [10], "rate": [4]}))
    ways = naze.counterfactuals(model, rows, background=contain(X), target=(1, None))
    assert np.asarray(ways.rows).tolist() == [[10, 1.1]] and type(ways.rows) is type(rows)


@pytest.mark.parametrize(
    ("separator", "drop_first", "order"),
    [
        *((separator, True, slice(None)) for separator in ("=", ".", ":", "-", " ", "__", " = ")),
        ("", False, slice(None)),
        ("=", False, [0, 2, 1, 3, 4, 5]),
    ],
)
def test_dummies_have_one_level_however_they_are_named(separator, drop_first, order):
    flagged = X.assign(owner=np.arange(400) % 2)
    dummies = pd.get_dummies(flagged, columns=["job"], prefix_sep=separator, drop_first=drop_first).iloc[:, order]
    model = LinearRegression().fit(dummies, X["job"])
    ways = naze.counterfactuals(model, dummies[X["job"] == 35][:3], background=dummies, target=(40, None))
    levels = ways.rows.filter(like="job")
    assert ways.n_changes.tolist() == [1] * 3 and (levels.sum(axis=1) == 1).all() and levels.iloc[:, -1].all()
