"""Small tables, and settings that keep the boosters quick and quiet."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

LIGHTGBM = {"n_estimators": 30, "verbose": -1, "n_jobs": 1}
CATBOOST = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}


def table(n=400, p=3):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, p)), columns=list("abcdefghij"[:p]))


def noise(n=400):
    return np.random.default_rng(1).logistic(size=n)


def model_of_missing_cells(missing=np.nan):
    """A missing plan, and a missing answer to a yes-or-no question, each move the prediction."""
    X = table(300)
    X["plan"] = pd.Series([missing, "basic", "pro"] * 100, dtype=object)
    X["paperless"] = pd.Series([True, missing, False, False] * 75, dtype=object)
    y = 5 * X["plan"].isna() + 3 * X["paperless"].isna() + 2 * X["paperless"].eq(True) + X["a"]
    encoder = OneHotEncoder(handle_unknown="ignore")
    encode = make_column_transformer((encoder, ["plan", "paperless"]), remainder="passthrough")
    return make_pipeline(encode, GradientBoostingRegressor(n_estimators=30, random_state=0)).fit(X, y), X
