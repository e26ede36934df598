import os
import sys

os.environ.setdefault("MPLBACKEND", "agg")
os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
if "PYTEST_XDIST_WORKER" in os.environ:  # one worker per core: spinning OpenMP threads would starve the others
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=30, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def customers():
    """A raw table with strings, missing values and a label, as a user would have it."""
    rng = np.random.default_rng(0)
    n = 400
    X = pd.DataFrame(
        {
            "tenure": rng.integers(0, 72, n),
            "plan": rng.choice(["basic", "plus", "pro", "NA"], n),
            "monthly fee": np.where(rng.random(n) < 0.1, np.nan, rng.uniform(20, 120, n).round(2)),
            "地域": rng.choice(["東京", "大阪", "札幌"], n),
            "paperless": rng.random(n) < 0.5,
        },
        index=np.arange(n) + 1000,
    )
    risk = (X["plan"] == "basic") * 2 - X["tenure"] / 24 + X["monthly fee"].fillna(90) / 60 * (X["地域"] != "大阪")
    return X, pd.Series(np.where(risk + rng.normal(0, 0.6, n) > 0, "left", "stayed"), X.index, name="outcome")


@pytest.fixture(scope="session")
def pipeline(customers):
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import GradientBoostingClassifier
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    encode = make_column_transformer(
        (OneHotEncoder(), ["plan", "地域"]), (SimpleImputer(), ["monthly fee"]), remainder="passthrough"
    )
    return make_pipeline(encode, GradientBoostingClassifier(n_estimators=30, random_state=0)).fit(*customers)


@pytest.fixture(autouse=True, scope="session")
def no_notice_of_compiling():
    """It is printed once, in whichever test first needs a kernel that is not cached."""
    from naze.runtime import jit

    jit._Notice.given = True


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True)
def seeded():
    """Networks and estimators that are given no seed then do not depend on which tests ran before."""
    np.random.seed(0)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)
