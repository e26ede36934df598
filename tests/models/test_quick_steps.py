"""A prepared explainer applies a Pipeline's steps itself, and gives what it would with the real ones."""

import pickle

import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import model_of_missing_cells, table
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import naze


def customers(n=300, words="str"):
    rng = np.random.default_rng(3)
    X = table(n).assign(visits=rng.poisson(2, n), paid=rng.random(n) < 0.5, code=rng.choice([1, 5, 9], n))
    X["plan"] = pd.Series(rng.choice(["basic", "plus", "pro", None], n), dtype=words)
    y = (
        X["a"]
        + X["b"] * X["paid"]
        + (X["visits"] == 0)
        + (X["code"] == 5)
        + 2 * X["plan"].isna()
        + (X["plan"] == "pro")
    )
    X.loc[::7, "a"] = np.nan
    return X, y


def columns(numbers, labels, **options):
    parts = [("numbers", make_pipeline(*numbers), ["a", "b", "visits"]), ("labels", labels, ["plan", "code"])]
    return ColumnTransformer(parts, remainder="passthrough", **options)


def one_hot(**options):
    return pre.OneHotEncoder(handle_unknown="ignore", **options)


def filled(encoder):
    return make_pipeline(SimpleImputer(strategy="most_frequent"), encoder)


STEPS = {
    "usual": lambda: [columns([SimpleImputer(), pre.StandardScaler()], filled(one_hot()))],
    "sparse": lambda: [columns([SimpleImputer(add_indicator=True), pre.MaxAbsScaler()], one_hot(), sparse_threshold=1)],
    "frames": lambda: [
        columns([pre.MinMaxScaler(clip=True)], one_hot(sparse_output=False)).set_output(transform="pandas")
    ],
    "ordinal, then more": lambda: [
        columns([pre.RobustScaler()], pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)),
        SimpleImputer(),
        pre.StandardScaler(with_mean=False),
        SelectKBest(f_regression, k=6),
    ],
    "weights": lambda: [
        columns([pre.FunctionTransformer(np.cbrt)], pre.TargetEncoder(), transformer_weights={"numbers": 3})
    ],
    "category_encoders": lambda: [ce.TargetEncoder()],
}


def fitted(name, estimator=None, words="str"):
    X, y = customers(words=words)
    return make_pipeline(*STEPS[name](), estimator or xgboost.XGBRegressor(n_estimators=15, n_jobs=1)).fit(X, y), X


def prepared(model, X, **options):
    explainer = naze.Explainer(model, **options)
    explainer(X[:1])
    return pickle.loads(pickle.dumps(explainer))


def forbid_real_steps(explainer):
    explainer._model.steps = [None]


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("words", ["str", object], ids=["strings", "objects, whose gaps are None"])
def test_single_rows_get_the_values_of_a_plain_call_without_the_real_steps(name, words):
    model, X = fitted(name, words=words)
    expected, explainer = naze.shap(model, X[:40]), prepared(model, X)
    explainer(X.iloc[0].to_dict())
    forbid_real_steps(explainer)
    for rows in ([X[i : i + 1] for i in range(40)], X[:40].to_dict("records"), [X[:7], X[7:40]]):
        found = naze.concat(map(explainer, rows))
        np.testing.assert_allclose(found.values, expected.values, atol=1e-9)
        np.testing.assert_allclose(found.prediction, model.predict(X[:40]), atol=1e-5)


@pytest.mark.parametrize("name", ["usual", "sparse"])
def test_a_linear_model_is_served_too(name):
    model, X = fitted(name, Ridge())
    explainer = prepared(model, X, background=X)
    forbid_real_steps(explainer)
    found = naze.concat(explainer(X[i : i + 1]) for i in range(20))
    np.testing.assert_allclose(found.values, naze.shap(model, X[:20], background=X).values, atol=1e-9)


@pytest.fixture(scope="module")
def service():
    model, X = fitted("sparse")
    real = prepared(model, X)
    real._model.quick_steps = None
    return prepared(model, X), real, X


def outcome(explainer, row):
    try:
        return explainer(row).values.round(9).tolist()
    except naze.NazeError as error:
        return type(error)


ODD_CELLS = ["pro", "new", "5", "", None, np.nan, pd.NA, np.inf, 0, 5, 5.0, 1, True, -1e300, np.float32(0.1), 2**70]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(["a", "visits", "c", "code", "plan"]), st.sampled_from(ODD_CELLS), st.booleans())
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_odd_cell_has_the_outcome_that_it_has_with_the_real_steps(service, column, cell, as_frame):
    quick, real, X = service
    row = X.iloc[1].to_dict() | {column: cell}
    row = pd.DataFrame([row]) if as_frame else row
    assert outcome(quick, row) == outcome(real, row)


@pytest.mark.parametrize("missing", [np.nan, None])
def test_none_and_nan_stay_apart_in_a_frame(missing):
    model, X = model_of_missing_cells(missing)
    explainer = prepared(model, X)
    for gap in (np.nan, None):
        row = X[2:3].assign(plan=pd.Series([gap], [2], object))
        assert explainer(row).prediction == pytest.approx(model.predict(row))


def test_numbers_of_32_bits_go_to_the_real_steps():
    X = table()
    model = make_pipeline(pre.StandardScaler(), Ridge()).fit(X + 1e4, 1e3 * X["a"])
    explainer, rows = prepared(model, X + 1e4, background=X + 1e4), (X[:5] + 1e4).astype(np.float32)
    np.testing.assert_allclose(explainer(rows).prediction, model.predict(rows), rtol=1e-6)


def test_a_later_call_gives_the_whole_result_of_the_first():
    X = table(60).set_axis(pd.Index(range(100, 160), name="customer"))
    model = xgboost.XGBClassifier(n_estimators=5, n_jobs=1).fit(X, np.digitize(X["a"], [-0.5, 0.5]))
    for options in ({}, {"background": X, "target": 2}, {"groups": {"ab": ["a", "b"]}}, {"interactions": True}):
        explainer = naze.Explainer(model, **options)
        for rows in (X[:2], X[3:4][["c", "a", "b"]].assign(note="x"), X.to_numpy()[:1], X.iloc[5], dict(X.iloc[6])):
            first, second = explainer(rows), explainer(rows)
            np.testing.assert_equal(vars(second), vars(first))
