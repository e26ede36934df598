"""Small tables and models, for the tests of files."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBRegressor


def numbers(n=40):
    return pd.DataFrame(np.random.default_rng(0).uniform(0, 3, (n, 2)).round(2), columns=["width", "depth"])


def saved_booster():
    X = numbers(200)
    model = XGBRegressor(n_estimators=10, n_jobs=1).fit(X, X.sum(axis=1))
    model.save_model("m.json")
    return model


def with_kinds(levels, n=60):
    codes = np.arange(n) % len(levels)
    X = numbers(n).assign(kind=pd.Series([levels[code] for code in codes]))
    return X, 1 + 5 * codes + X["width"]


def encoded(*first_steps):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["kind"]), remainder="passthrough")
    return make_pipeline(*first_steps, encoder, GradientBoostingRegressor(n_estimators=10, random_state=0))


def kind_as_text(X):
    return X.astype({"kind": str})


def month_of_joining(X):
    return X.assign(joined=X["joined"].dt.month)


def assert_predicts(result, expected):
    assert result.code == 0, result.err
    np.testing.assert_allclose(pd.read_csv("why.csv")["prediction"], expected, atol=1e-5)


def assert_refused(result, *causes):
    assert result.code == 1
    assert all(cause in result.err for cause in causes), result.err


def hour_of_joining(X):
    return X.assign(joined=X["joined"].dt.hour)
