"""A Pipeline's steps get the user's cells, and are followed back to the user's columns."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import model_of_missing_cells, table
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import naze


def test_coefficients_are_per_unit_of_the_original_column_under_transformer_weights():
    X = table()
    parts = [("scaled", StandardScaler(), ["a"]), ("kept", "passthrough", ["b", "c"])]
    model = make_pipeline(ColumnTransformer(parts, transformer_weights={"scaled": 10}), LinearRegression())
    model.fit(X, 2 * X["a"] + X["b"])
    np.testing.assert_allclose(naze.coefficients(model).values, [2, 1, 0], atol=1e-6)


def test_a_step_that_works_in_place_changes_neither_the_data_nor_the_answer():
    def log_income(rows):
        rows["income"] = np.log1p(rows["income"])
        return rows

    X = table(200).assign(income=np.random.default_rng(1).uniform(1e3, 1e5, 200))
    model = make_pipeline(FunctionTransformer(log_income), GradientBoostingRegressor(n_estimators=30, random_state=0))
    model.fit(X.copy(), np.log(X["income"]) + X["a"])
    given = X[:40].copy()
    why = naze.shap(model, given, background=given)
    pd.testing.assert_frame_equal(given, X[:40])
    np.testing.assert_allclose(why.base_values + why.values.sum(1), model.predict(X[:40].copy()), atol=1e-6)


def test_coefficients_pass_a_step_that_names_its_outputs_from_the_names_it_was_fitted_on():
    class PlanFlag(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            self.feature_names_in_, self.n_features_in_ = list(X), X.shape[1]
            return self

        def transform(self, X):
            return X.drop(columns="plan").assign(plan_pro=1 * (X["plan"] == "pro"))

        def get_feature_names_out(self, input_features=None):
            return [name for name in self.feature_names_in_ if name != "plan"] + ["plan_pro"]

    X = table().assign(plan=["basic", "pro"] * 200)
    model = make_pipeline(PlanFlag(), LogisticRegression()).fit(X, X["a"] + (X["plan"] == "pro") > 0.5)
    np.testing.assert_allclose(np.sort(naze.coefficients(model).values), np.sort(model[-1].coef_[0]))


def test_coefficients_pass_an_encoder_with_its_own_way_of_naming_levels():
    X = table().assign(plan=["basic", "plus", "pro", "pro"] * 100)
    encoder = OneHotEncoder(drop="first", feature_name_combiner=lambda column, level: f"{level} ({column})")
    model = make_pipeline(make_column_transformer((encoder, ["plan"])), LinearRegression())
    found = naze.coefficients(model.fit(X, X["plan"].map({"basic": 0, "plus": 1, "pro": 3})))
    (pro,) = (value for name, value in zip(found.feature_names, found.values, strict=True) if "pro" in name)
    assert pro == pytest.approx(3)


def test_coefficients_undo_a_frozen_scaler():
    X = 5 * table()
    model = make_pipeline(FrozenEstimator(StandardScaler().fit(X)), LinearRegression()).fit(X, 2 * X["a"] + X["b"])
    np.testing.assert_allclose(naze.coefficients(model).values, [2, 1, 0], atol=1e-6)


def test_the_weights_of_a_union_are_undone():
    X = table()
    union = FeatureUnion([("scaled", StandardScaler())], transformer_weights={"scaled": -4})
    model = make_pipeline(union, LinearRegression()).fit(X, 2 * X["a"] + X["b"])
    np.testing.assert_allclose(naze.coefficients(model).values, [2, 1, 0], atol=1e-6)


def doubling(rows):
    rows *= 2
    return np.asarray(rows)[:, 0]


@pytest.mark.parametrize("make", [pd.DataFrame, np.array])
@pytest.mark.parametrize("method", [naze.shap, naze.lime, naze.occlusion, naze.sensitivity])
def test_a_function_or_a_scaler_that_works_in_place_leaves_the_data_alone(method, make):
    X = make(table(60))
    scaled = make_pipeline(StandardScaler(copy=False), LinearRegression()).fit(5 * X + 1, 2 * np.asarray(X)[:, 0])
    for model, expected in ((doubling, doubling(X.copy())), (scaled, scaled.predict(X.copy()))):
        np.testing.assert_allclose(method(model, X, background=X).prediction, expected)
        np.testing.assert_array_equal(X, table(60))


@pytest.mark.parametrize("missing", [np.nan, None])
@pytest.mark.parametrize("options", [{}, {"method": "exact"}])
def test_a_missing_cell_of_a_dict_or_arrow_is_the_one_that_the_model_knows(missing, options):
    model, X = model_of_missing_cells(missing)
    explainer = naze.Explainer(model, background=X[:24], **options)
    expected = explainer(X[:4])
    np.testing.assert_allclose(expected.base_values + expected.values.sum(1), model.predict(X[:4]))
    for found in (naze.concat(map(explainer, X[:4].to_dict("records"))), explainer(pa.Table.from_pandas(X[:4]))):
        np.testing.assert_allclose(found.values, expected.values, atol=1e-9)


def as_text(rows):
    return rows.astype(str)


def model_of_a_code(X):
    """It reads the column "code" as text, so that 5 and 5.0 are different things to it."""
    coded = make_pipeline(FunctionTransformer(as_text), OneHotEncoder(handle_unknown="ignore"))
    encode = make_column_transformer((coded, ["code"]), remainder="passthrough")
    return make_pipeline(encode, LinearRegression()).fit(X, X["code"].isin([1]) * 9 + X["a"])


@pytest.mark.parametrize("dtype", [int, "Int64", "category"])
def test_a_dict_and_a_dask_frame_keep_the_type_of_a_whole_number(dtype):
    X = table(60).assign(code=pd.Series([1, 2, 3] * 20, dtype=dtype))
    if dtype == "Int64":
        X.loc[2, "code"] = None
    model = model_of_a_code(X)
    explainer = naze.Explainer(model, background=X[:9])
    found = naze.concat(map(explainer, X[:3].to_dict("records")))
    np.testing.assert_allclose(found.prediction, model.predict(X[:3]))
    in_dask = naze.distributed.explain(explainer, dd.from_pandas(X[:6], npartitions=2)).compute(scheduler="synchronous")
    np.testing.assert_allclose(in_dask["prediction"], model.predict(X[:6]))


def test_a_dict_for_a_model_without_names_takes_the_backgrounds_order():
    X = table()
    model = LinearRegression().fit(X.to_numpy(), 2 * X["a"] - X["c"])
    with warnings.catch_warnings(action="ignore"):  # scikit-learn notes that it was fitted without names
        why = naze.shap(model, {"c": 1.0, "b": 0.0, "a": 3.0}, background=X)
        assert why.prediction == pytest.approx([5])


def test_whole_numbers_beyond_a_floats_precision_stay_apart():
    X = table(6).assign(code=2**60 + np.arange(6))
    why = naze.shap(lambda rows: rows["code"] - 2**60, X, background=X)
    np.testing.assert_allclose(why["code"].values, np.arange(6) - 2.5)


def test_many_one_hot_levels_do_not_shrink_the_batches():
    X = pd.DataFrame({"a": np.arange(5000.0), "shop": [f"s{i}" for i in range(5000)]})
    sizes = []
    count = FunctionTransformer(lambda rows: sizes.append(len(rows)) or rows)
    encode = make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough")
    model = make_pipeline(count, encode, LinearRegression()).fit(X, X["a"])
    sizes.clear()
    effect = naze.partial_dependence(model, X[:1000], "a", n_points=20)
    assert max(sizes) > 5000
    np.testing.assert_allclose(effect.average[0], model.predict(X[:1000].assign(a=effect.grid[0])).mean(), atol=1e-6)


@pytest.fixture(scope="module")
def dropping():
    X = table(120).assign(plan=["basic", "pro"] * 60)
    X.insert(0, "customer", [f"c{i}" for i in range(120)])
    keep = make_column_transformer((OneHotEncoder(), ["plan"]), ("passthrough", [3, 1]))
    y = X["a"] * X["c"] + (X["plan"] == "pro")
    return make_pipeline(keep, GradientBoostingRegressor(n_estimators=10, random_state=0)).fit(X, y), X, y


def test_a_column_that_the_pipeline_drops_may_be_absent(dropping):
    model, X, _ = dropping
    few = X[["plan", "a", "c"]]
    expected = naze.shap(model, X[:4], background=X)[:, list(few)].values
    for data, background in ((few, few), (few, X), (X, few), (pa.Table.from_pandas(few), few)):
        explainer = naze.Explainer(model, background=background)
        for why in (naze.shap(model, data[:4], background=background), explainer(data[:4]), explainer(data[:4])):
            assert why.method == "tree"
            np.testing.assert_allclose(why[:, list(few)].values, expected, atol=1e-9)
    explainer = naze.Explainer(model, background=X)
    assert explainer(few[:1]).feature_names == tuple(few)
    np.testing.assert_allclose(explainer(few.iloc[0].to_dict())[:, list(few)].values, expected[:1], atol=1e-9)
    with pytest.raises(naze.DataError, match=r"needs: 'a'\."):
        naze.shap(model, X[["plan", "c"]])


def test_other_methods_and_checks_do_without_a_dropped_column(dropping, tmp_path):
    model, X, y = dropping
    few = X[["plan", "a", "c"]]
    assert naze.permutation_importance(model, few, y).feature_names == tuple(few)
    assert naze.lime(model, few[:1], background=X).feature_names == tuple(few)
    assert naze.report(model, few, y, path=tmp_path / "report.html").exists()
