"""`naze.shap` on trees as users call it: Pipelines, containers, targets, groups and bad input."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeRegressor

import naze

WORDS, NUMBERS = ["plan", "地域"], ["tenure", "monthly fee"]
STEPS = {
    "one-hot, rare levels": make_column_transformer(
        (pre.OneHotEncoder(drop="first", max_categories=3), WORDS), (SimpleImputer(add_indicator=True), NUMBERS)
    ),
    "sparse": make_column_transformer((pre.OneHotEncoder(), [*WORDS, "tenure"]), sparse_threshold=1),
    "nested, selected": make_pipeline(
        make_column_transformer(
            (make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OrdinalEncoder()), WORDS),
            (
                make_pipeline(SimpleImputer(), pre.KBinsDiscretizer(4, strategy="uniform", encode="onehot-dense")),
                NUMBERS,
            ),
            remainder="passthrough",
        ),
        pre.StandardScaler(),
        "passthrough",
        SelectKBest(f_regression, k=6),
    ),
    "target, union, frames": make_column_transformer(
        (pre.TargetEncoder(), WORDS),
        (
            make_pipeline(SimpleImputer(), make_union(pre.SplineTransformer(), pre.FunctionTransformer(np.log1p))),
            NUMBERS,
        ),
    ).set_output(transform="pandas"),
    "anything on one column": make_column_transformer(
        (CountVectorizer(analyzer="char"), "plan"),
        (pre.FunctionTransformer(lambda x: np.c_[x % 12, x // 12]), ["tenure"]),
        sparse_threshold=0,
    ),
}


@pytest.mark.parametrize("name", STEPS)
def test_pipelines_give_exact_values_for_the_original_columns(customers, name):
    X, y = customers
    model = make_pipeline(clone(STEPS[name]), GradientBoostingRegressor(n_estimators=20)).fit(X, (y == "left") * 1.5)
    result = naze.shap(model, X[:4], background=X[4:30], method="tree")
    assert result.feature_names == tuple(X)
    np.testing.assert_allclose(result.values, oracles.marginal(model.predict, X[:4], X[4:30]), atol=1e-11)


def test_a_search_is_its_best_model(customers, pipeline):
    X, y = customers
    search = GridSearchCV(pipeline, {"gradientboostingclassifier__max_depth": [2, 4]}, cv=2).fit(X, y)
    expected = oracles.marginal(search.decision_function, X[:3], X[:20])
    np.testing.assert_allclose(naze.shap(search, X[:3], background=X[:20]).values, expected, atol=1e-11)


def test_one_hot_columns_are_one_player_by_cover_too(customers):
    X, y = customers
    model = make_pipeline(pre.OneHotEncoder(sparse_output=False), DecisionTreeRegressor()).fit(X[WORDS], y == "left")
    payoffs = oracles.tree_path_payoffs(model[1].tree_, model[0].transform(X[WORDS][:1])[0], [0] * 4 + [1] * 3)
    np.testing.assert_allclose(naze.shap(model, X[WORDS][:1]).values[0], oracles.shapley(payoffs), atol=1e-12)


def test_mixed_columns_are_refused_unless_they_are_one_group(customers):
    X, y = customers
    X = X.fillna(0)
    steps = make_column_transformer((PCA(), NUMBERS), (pre.OneHotEncoder(), WORDS))
    model = make_pipeline(steps, GradientBoostingRegressor()).fit(X, y == "left")
    with pytest.raises(naze.UnsupportedModelError, match="may mix 'tenure', 'monthly fee'"):
        naze.shap(model, X, method="tree")
    result = naze.shap(model, X[:3], background=X[:9], groups={"money": NUMBERS}, method="tree")
    assert result.feature_names == ("money", "plan", "地域", "paperless")
    assert result.data[0, 0] == tuple(X[NUMBERS].iloc[0])
    np.testing.assert_allclose(
        result.values, oracles.marginal(model.predict, X[:3], X[:9], [0, 1, 0, 2, 3]), atol=1e-11
    )


def test_the_base_is_the_mean_over_every_background_row(customers, pipeline):
    X, _ = customers
    result = naze.shap(pipeline, X, background=X)
    np.testing.assert_allclose(result.base_values, pipeline.decision_function(X).mean())
    np.testing.assert_allclose(result.values.mean(0), 0, atol=1e-12)
    assert (result.method, result.absent, result.scale, result.target) == ("tree", "marginal", "log-odds", "stayed")
    assert not result.std_error.any()


def test_every_container_gives_the_same_values(customers, pipeline):
    X, _ = customers
    expected = naze.shap(pipeline, X[:6], background=X).values
    tables = [pl.from_pandas(X[:6]), pa.Table.from_pandas(X[:6]), X[:6].to_numpy(), X[:6].astype({"plan": "category"})]
    for data in (*tables, X[:6].convert_dtypes(), X[:6].to_dict("list")):
        np.testing.assert_allclose(naze.shap(pipeline, data, background=pl.from_pandas(X)).values, expected, atol=1e-12)
    for row in (X.iloc[0], X.iloc[0][::-1].to_dict(), X.iloc[0].tolist()):
        np.testing.assert_allclose(naze.shap(pipeline, row, background=X).values, expected[:1], atol=1e-12)


def test_nullable_and_datetime_columns():
    X = pd.DataFrame(
        {"n": pd.array([1, None, 3, 4] * 30, "Int64"), "ok": pd.array([True, None, False] * 40, "boolean")}
    )
    model = HistGradientBoostingRegressor(max_iter=5).fit(X, np.arange(120) % 12)
    expected = oracles.marginal(model.predict, X[:4], X[:12])
    np.testing.assert_allclose(naze.shap(model, X[:4], background=X[:12]).values, expected, atol=1e-12)

    X["day"] = pd.date_range("2024-01-01", periods=120, tz="Asia/Tokyo")
    weekday = pre.FunctionTransformer(lambda frame: frame["day"].dt.weekday.to_frame())
    model = make_pipeline(make_column_transformer((weekday, ["day"])), DecisionTreeRegressor()).fit(
        X, np.arange(120) % 7
    )
    result = naze.shap(model, X[:4], background=X[:14])
    np.testing.assert_allclose(result.values[:, 2], np.arange(4) - 3)
    assert result.data[1, 2] == X["day"][1]


def test_columns_are_matched_by_name_and_come_back_in_the_frame_s_order(customers, pipeline):
    X, y = customers
    shuffled = X[X.columns[::-1]].assign(outcome=y)
    result = naze.shap(pipeline, shuffled, background=shuffled).to_frame()
    assert list(result) == list(X)[::-1]
    pd.testing.assert_frame_equal(result[list(X)], naze.shap(pipeline, X, background=X).to_frame())


def test_a_model_without_names_matches_the_background_to_the_data(customers):
    X = customers[0][NUMBERS].fillna(0)
    model = DecisionTreeRegressor().fit(X.to_numpy(), X["tenure"])
    result = naze.shap(model, X, background=X[NUMBERS[::-1]])
    np.testing.assert_allclose(result.values[:3], oracles.marginal(model.predict, X.to_numpy()[:3], X.to_numpy()))


def test_targets():
    X = np.random.default_rng(0).normal(size=(90, 3))
    y = np.digitize(X[:, 0], [-0.5, 0.5]) * 10 + 1
    model = RandomForestClassifier(5, random_state=0).fit(X, y)
    every = naze.shap(model, X)
    assert (every.shape, every.output_names) == ((90, 3, 3), ("1", "11", "21"))
    np.testing.assert_allclose(naze.shap(model, X, target=1).values, every.values[..., 0], atol=1e-12)
    own = naze.shap(model, X, target=y)
    np.testing.assert_allclose(own.values, every.values[range(90), :, y // 10], atol=1e-12)
    assert own[4].output_names == (str(y[4]),)
    with pytest.raises(naze.ArgumentError, match="classes, 1, 11, 21; got 0"):
        naze.shap(model, X, target=0)


def test_the_other_class_of_two(customers, pipeline):
    result = naze.shap(pipeline, customers[0], target="left")
    np.testing.assert_allclose(result.base_values + result.values.sum(1), -pipeline.decision_function(customers[0]))


@pytest.mark.parametrize("with_background", [False, True])
def test_batches_threads_and_pickling_change_nothing(customers, pipeline, with_background):
    X, _ = customers
    options = {"background": X if with_background else None}
    expected = naze.shap(pipeline, X, **options).values
    np.testing.assert_allclose(naze.shap(pipeline, X, batch_size=37, n_jobs=1, **options).values, expected, atol=1e-12)
    explain = pickle.loads(pickle.dumps(naze.Explainer(pipeline, **options)))
    with ThreadPoolExecutor(4) as pool:
        rows = naze.concat(pool.map(explain, X[:24].to_dict("records")))
    np.testing.assert_allclose(rows.values, expected[:24], atol=1e-12)


def test_the_result_does_not_change_with_the_input():
    X = np.random.default_rng(0).normal(size=(20, 2))
    result, first = naze.shap(DecisionTreeRegressor().fit(X, X[:, 0]), X), X[0, 0]
    X[:] = 0
    assert result.data[0, 0] == first


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: {"data": X.drop(columns="plan")}, "lacks columns that the model needs: 'plan'"),
        (lambda X: {"data": X.rename(columns={"tenure": "Tenure"})}, "Did you mean 'Tenure'"),
        (lambda X: {"data": pd.concat([X, X["plan"]], axis=1)}, "duplicate columns: 'plan'"),
        (lambda X: {"data": X[:0]}, "data is empty"),
        (lambda X: {"background": X[:0]}, "background is empty"),
        (lambda X: {"data": X.assign(plan="gold")}, "'plan' has the unknown category 'gold'"),
        (lambda X: {"data": X.assign(tenure=np.nan)}, "missing values"),
        (lambda X: {"data": X.assign(tenure="long")}, "needs numbers.*'long'"),
        (lambda X: {"data": X.to_numpy()[:, :3]}, "takes 5 columns"),
        (lambda X: {"data": pl.from_pandas(X).lazy()}, "must be a table.*LazyFrame"),
        (lambda X: {"target": "gone"}, "classes, 'left', 'stayed'"),
        (lambda X: {"target": ["left"]}, "1 entries for 400 rows"),
        (lambda X: {"groups": {"a": ["plan"], "b": ["plan"]}}, "in both"),
        (lambda X: {"groups": {"a": ["plann"]}}, "Did you mean 'plan'"),
        (lambda X: {"absent": "marginal"}, "Pass background="),
        (lambda X: {"absent": "tree_path", "background": X}, "Leave out background"),
        (lambda X: {"n_samples": 100}, "does not apply"),
        (lambda X: {"n_jobs": 0}, "n_jobs"),
        (lambda X: {"scale": "logit"}, "scale must be one of"),
        (lambda X: {"model": RandomForestClassifier()}, "not fitted"),
        (lambda X: {"model": X}, "Expected a fitted model"),
    ],
)
def test_bad_input_is_named(customers, pipeline, change, message):
    with pytest.raises(naze.NazeError, match=message):
        naze.shap(**{"model": pipeline, "data": customers[0]} | change(customers[0]))


def test_progress_goes_to_stderr_only_when_asked(customers, pipeline, capsys):
    naze.shap(pipeline, customers[0])
    assert "SHAP" not in capsys.readouterr().err
    naze.shap(pipeline, customers[0], progress=True)
    assert "left" in capsys.readouterr().err


def test_importing_naze_loads_nothing_heavy():
    heavy = "{'numba', 'torch', 'matplotlib', 'pandas', 'sklearn'}"
    script = f"import sys, naze, naze.cli.main; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
    assert all(getattr(naze, name) for name in naze.__all__)
