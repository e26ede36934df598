"""Every reader against brute-force Shapley values of the real model, on and beside its thresholds."""

from copy import deepcopy

import catboost as cb
import lightgbm as lgb
import numpy as np
import oracles
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse
from sklearn import ensemble as en
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.utils import get_tags

import naze
from naze.models.model import Model

rng = np.random.default_rng(1)
N = 300
COMPLETE = rng.normal(size=(N, 4)).round(1) * [1, 10, 0.01, 1]
HOLED = np.where(rng.random((N, 4)) < [0.15, 0, 0.15, 0], np.nan, COMPLETE)
SIGNAL = np.nan_to_num(HOLED[:, 0], nan=2) * (COMPLETE[:, 1] > 0) + COMPLETE[:, 2] * 80 * COMPLETE[:, 3]
Y = {
    "number": SIGNAL + 3,
    "count": np.exp(SIGNAL / 3).round() + 1,
    "binary": (SIGNAL > 0.2).astype(int),
    "classes": np.digitize(SIGNAL, [-0.4, 0.4]),
    "numbers": np.c_[SIGNAL, COMPLETE[:, 3] ** 2],
    "labels": np.c_[SIGNAL > 0, COMPLETE[:, 3] > 0].astype(int),
}
S = {"n_estimators": 6, "random_state": 0}
L = {**S, "verbose": -1, "min_child_samples": 5, "num_leaves": 9}
C = {"iterations": 6, "depth": 4, "verbose": 0, "allow_writing_files": False}
STUMP = DecisionTreeClassifier(max_depth=3)


def predict(m, X):
    return m.predict(X)


def positive(m, X):
    return m.predict_proba(X)[:, 1]


def probabilities(m, X):
    return m.predict_proba(X)


def decision(m, X):
    return m.decision_function(X)


def margin(m, X):
    return m.predict(X, output_margin=True)


def raw_score(m, X):
    return m.predict(X, raw_score=True)


def formula(m, X):
    return cb.CatBoost.predict(m, X, prediction_type="RawFormulaVal")


def path_length(m, X):
    n = m.max_samples_
    return -np.log2(-m.score_samples(X)) * (2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n)


CASES = {
    "tree": (DecisionTreeRegressor(), "number", predict, "prediction"),
    "extra tree": (ExtraTreeRegressor(random_state=0), "numbers", predict, "prediction"),
    "tree classes": (DecisionTreeClassifier(), "classes", probabilities, "probability"),
    "forest": (en.RandomForestClassifier(**S), "binary", positive, "probability"),
    "forest labels": (
        en.RandomForestClassifier(**S),
        "labels",
        lambda m, X: np.array(m.predict_proba(X))[:, :, 1].T,
        "probability",
    ),
    "extra trees": (en.ExtraTreesRegressor(**S), "number", predict, "prediction"),
    "boosting": (en.GradientBoostingRegressor(**S, loss="huber"), "number", predict, "prediction"),
    "boosting zero": (en.GradientBoostingClassifier(**S, init="zero"), "binary", decision, "log-odds"),
    "boosting exponential": (en.GradientBoostingClassifier(**S, loss="exponential"), "binary", decision, "score"),
    "boosting classes": (en.GradientBoostingClassifier(**S), "classes", decision, "logit"),
    "histogram": (en.HistGradientBoostingClassifier(max_iter=6), "classes", decision, "logit"),
    "histogram poisson": (
        en.HistGradientBoostingRegressor(max_iter=6, loss="poisson"),
        "count",
        lambda m, X: np.log(m.predict(X)),
        "log",
    ),
    "bagging": (en.BaggingRegressor(**S, bootstrap_features=True), "number", predict, "prediction"),
    "bagging classes": (
        en.BaggingClassifier(**S, max_samples=4, max_features=3),
        "classes",
        probabilities,
        "probability",
    ),
    "adaboost": (en.AdaBoostClassifier(STUMP, **S), "binary", decision, "score"),
    "adaboost classes": (en.AdaBoostClassifier(STUMP, **S), "classes", decision, "score"),
    "isolation": (en.IsolationForest(**S), "number", path_length, "path length"),
    "isolation subset": (en.IsolationForest(**S, max_features=2), "number", path_length, "path length"),
    "xgboost": (xgb.XGBRegressor(**S), "number", margin, "prediction"),
    "xgboost binary": (xgb.XGBClassifier(**S), "binary", margin, "log-odds"),
    "xgboost classes": (xgb.XGBClassifier(**S, num_parallel_tree=2, subsample=0.7), "classes", margin, "logit"),
    "xgboost labels": (xgb.XGBClassifier(**S), "labels", margin, "log-odds"),
    "xgboost dart": (xgb.XGBRegressor(**S, booster="dart", rate_drop=0.5), "number", margin, "prediction"),
    "xgboost forest": (xgb.XGBRFRegressor(**S), "number", margin, "prediction"),
    "xgboost pruned": (xgb.XGBRegressor(**S, tree_method="exact", gamma=3), "number", margin, "prediction"),
    "xgboost sentinel": (xgb.XGBRegressor(**S, missing=0), "number", margin, "prediction"),
    "xgboost tweedie": (xgb.XGBRegressor(**S, objective="reg:tweedie"), "count", margin, "log"),
    "xgboost cox": (xgb.XGBRegressor(**S, objective="survival:cox"), "count", margin, "log"),
    "xgboost logitraw": (xgb.XGBClassifier(**S, objective="binary:logitraw"), "binary", margin, "log-odds"),
    "xgboost quantiles": (
        xgb.XGBRegressor(**S, objective="reg:quantileerror", quantile_alpha=[0.2, 0.8]),
        "number",
        margin,
        "score",
    ),
    "xgboost vectors": (xgb.XGBRegressor(**S, multi_strategy="multi_output_tree"), "numbers", margin, "prediction"),
    "xgboost ranking": (xgb.XGBRanker(**S), "classes", margin, "score"),
    "lightgbm": (lgb.LGBMRegressor(**L), "number", raw_score, "prediction"),
    "lightgbm binary": (lgb.LGBMClassifier(**L), "binary", raw_score, "log-odds"),
    "lightgbm classes": (lgb.LGBMClassifier(**L), "classes", raw_score, "logit"),
    "lightgbm zero": (lgb.LGBMRegressor(**L, zero_as_missing=True), "number", raw_score, "prediction"),
    "lightgbm dart": (lgb.LGBMRegressor(**L, boosting_type="dart", drop_rate=0.5), "number", raw_score, "prediction"),
    "lightgbm forest": (
        lgb.LGBMRegressor(**L, boosting_type="rf", subsample=0.6, subsample_freq=1),
        "number",
        predict,
        "prediction",
    ),
    "lightgbm poisson": (lgb.LGBMRegressor(**L, objective="poisson"), "count", raw_score, "log"),
    "lightgbm one leaf": (lgb.LGBMRegressor(**L, min_split_gain=1e9), "number", raw_score, "prediction"),
    "lightgbm ranking": (lgb.LGBMRanker(**L), "classes", raw_score, "score"),
    "catboost": (cb.CatBoostRegressor(**C), "number", formula, "prediction"),
    "catboost binary": (cb.CatBoostClassifier(**C, nan_mode="Max"), "binary", formula, "log-odds"),
    "catboost classes": (cb.CatBoostClassifier(**C, grow_policy="Depthwise"), "classes", formula, "logit"),
    "catboost lossguide": (cb.CatBoostRegressor(**C, grow_policy="Lossguide"), "number", formula, "prediction"),
    "catboost outputs": (cb.CatBoostRegressor(**C, loss_function="MultiRMSE"), "numbers", formula, "prediction"),
    "catboost poisson": (cb.CatBoostRegressor(**C, loss_function="Poisson"), "count", formula, "log"),
    "catboost empty leaves": (
        cb.CatBoostRegressor(**C | {"depth": 8}, monotone_constraints=[1, 0, 1, 0]),
        "number",
        formula,
        "prediction",
    ),
    "catboost ranking": (cb.CatBoostRanker(**C), "classes", formula, "score"),
}


def fit(model, y):
    name, groups = type(model).__name__, np.arange(N) // 30
    ranking = {"XGBRanker": {"qid": groups}, "LGBMRanker": {"group": [30] * 10}, "CatBoostRanker": {"group_id": groups}}
    takes_nan = not type(model).__module__.startswith("sklearn") or get_tags(model).input_tags.allow_nan
    X = HOLED if takes_nan and getattr(model, "missing", np.nan) != 0 else COMPLETE
    return deepcopy(model).fit(X, y, **ranking.get(name, {})), X


def awkward_rows(model, X):
    """Data rows, then rows on thresholds and one step to either side in both precisions, zeros and NaN."""
    trees = Model(model).trees()
    rows = np.tile(X[:4], (4, 1))
    for j in range(4):
        splits = (trees.nodes.left >= 0) & np.isfinite(trees.nodes.threshold) & (abs(trees.nodes.threshold) < 1e9)
        pool = trees.nodes.threshold[splits][trees.sources[trees.nodes.column[splits]] == j]
        if len(pool):
            t = np.random.default_rng(j).choice(pool, 2)
            steps = [np.nextafter(u, toward) for u in (t, t.astype(np.float32)) for toward in (-np.inf, np.inf)]
            rows[4:14, j] = np.concatenate([t, *steps])
    rows[14], rows[15] = 0, np.nan if np.isnan(X).any() else 1e-36
    return rows


def assert_exact(model, X, background, output, tolerance):
    expected = oracles.marginal(lambda rows: output(model, rows), X, background, solve=oracles.interactions)
    for explain in (lambda **k: naze.shap(model, X, **k), lambda **k: naze.Explainer(model, **k)(X)):
        result = explain(background=background, method="tree")
        np.testing.assert_allclose(result.values, expected.sum(2), atol=tolerance, rtol=0)
        by_cover = explain(method="tree")
        totals = by_cover.base_values + by_cover.values.sum(1)
        np.testing.assert_allclose(totals, output(model, X), atol=tolerance, rtol=0)
    pairs = naze.shap_interactions(model, X, background=background, method="tree")
    np.testing.assert_allclose(pairs.values, expected, atol=tolerance, rtol=0)
    return result


def precision(model):
    """XGBoost sums its leaves in float32."""
    return 5e-6 if type(model).__module__.startswith("xgboost") else 1e-10


@pytest.mark.parametrize("name", CASES)
def test_values_equal_brute_force(name):
    model, y, output, unit = CASES[name]
    model, X = fit(model, Y[y])
    rows = awkward_rows(model, X)
    assert assert_exact(model, rows, rows[::-1][:9], output, precision(model)).scale == unit


def categorical_frame(cities=("a", "b", "c", "d", "e", "f")):
    rng = np.random.default_rng(2)
    X = pd.DataFrame(
        {
            "size m2": rng.normal(size=N),
            "city": pd.Categorical(rng.choice(cities, N), categories=cities),
            "code": pd.Categorical(rng.integers(0, 40, N) * 3 + 5),
            "pair": pd.Categorical(rng.choice(["yes", "no"], N)),
        }
    )
    y = X["size m2"] * X["city"].cat.codes.isin([0, 3]) + 2 * (X["code"].cat.codes % 3) + (X["pair"] == "no")
    return X, y + X["city"].cat.codes % 2 * 2


CATS = {"cat_features": ["city", "code", "pair"], "max_ctr_complexity": 1, "iterations": 25}
CATEGORICAL = {
    "histogram": (en.HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3), predict),
    "xgboost": (xgb.XGBRegressor(**S, enable_categorical=True), predict),
    "xgboost one-hot": (xgb.XGBRegressor(**S, enable_categorical=True, max_cat_to_onehot=99), predict),
    "xgboost sentinel": (xgb.XGBRegressor(**S, enable_categorical=True, missing=1), predict),
    "lightgbm": (lgb.LGBMRegressor(**L, min_data_per_group=2, cat_smooth=1), predict),
    "catboost": (cb.CatBoostRegressor(**C | CATS), predict),
    "catboost one-hot": (cb.CatBoostRegressor(**C | CATS, one_hot_max_size=99), predict),
    "catboost depthwise": (cb.CatBoostRegressor(**C | CATS, grow_policy="Depthwise"), predict),
}
if "categorical_features" in en.RandomForestRegressor().get_params():
    CATEGORICAL["forest"] = (en.RandomForestRegressor(**S, categorical_features="from_dtype"), predict)
    CATEGORICAL["extra trees"] = (en.ExtraTreesRegressor(**S, categorical_features="from_dtype"), predict)


@pytest.mark.parametrize("cities", ["fbcdea", ("東京", "大阪", "札幌市", "x", "福岡", "那覇")])
@pytest.mark.parametrize("name", CATEGORICAL)
def test_native_categories(name, cities):
    model, output = CATEGORICAL[name]
    X, y = categorical_frame(list(cities))
    if not name.startswith("catboost"):
        X.loc[::7, "city"] = np.nan
    model = deepcopy(model).fit(X, y)
    result = assert_exact(model, X[:8], X[8:20], output, precision(model))
    assert result.feature_names == tuple(X)
    assert np.abs(result.values[:, 1:3]).max(0).min() > 0.01


@pytest.mark.parametrize("name", CATEGORICAL)
def test_categories_are_matched_by_label_in_any_container(name):
    import polars as pl

    model, _ = CATEGORICAL[name]
    X, y = categorical_frame()
    expected = naze.shap(model := deepcopy(model).fit(X, y), X[:5]).values
    reordered = X[:5].assign(city=X["city"][:5].cat.reorder_categories(list("fedcba")))
    untyped = X[:5].astype({"city": str, "pair": str, "code": int})
    for data in (reordered, untyped, pl.from_pandas(untyped), untyped.to_dict("records")):
        np.testing.assert_allclose(naze.shap(model, data).values, expected, atol=1e-12)
    np.testing.assert_allclose(naze.Explainer(model)(X.iloc[0].to_dict()).values, expected[:1], atol=1e-12)


@pytest.mark.parametrize("name", CATEGORICAL)
def test_an_unseen_category_is_treated_as_the_model_treats_it(name):
    model, _ = CATEGORICAL[name]
    X, y = categorical_frame()
    model = deepcopy(model).fit(X, y)
    rows = X[:3].assign(city=pd.Categorical(["zz"] * 3))
    if name.startswith("xgboost"):
        with pytest.raises(naze.DataError, match=r"'city' has the unknown category 'zz'"):
            naze.Explainer(model)(rows)
    else:
        np.testing.assert_allclose(naze.Explainer(model)(rows).prediction, model.predict(rows), atol=1e-10)


def test_early_stopping_follows_the_object_passed():
    X, y = HOLED, Y["number"]
    watch = {"eval_set": [(X[200:], np.random.default_rng(0).permutation(y[200:]))]}
    wrapper = xgb.XGBRegressor(n_estimators=40, early_stopping_rounds=5).fit(X[:200], y[:200], verbose=False, **watch)
    booster = wrapper.get_booster()
    assert abs(wrapper.predict(X) - booster.inplace_predict(X)).max() > 0.1
    assert_exact(wrapper, X[:4], X[4:9], predict, 5e-6)
    assert_exact(booster, X[:4], X[4:9], lambda m, rows: m.inplace_predict(rows), 5e-6)

    data = lgb.Dataset(X[:200], y[:200])
    stop = {
        "valid_sets": [data.create_valid(*watch["eval_set"][0])],
        "callbacks": [lgb.early_stopping(5, verbose=False)],
    }
    booster = lgb.train({"verbose": -1}, data, 40, keep_training_booster=True, **stop)
    assert booster.best_iteration < booster.current_iteration()
    assert_exact(booster, X[:4], X[4:9], predict, 1e-10)


def test_two_class_softmax_gives_the_log_odds():
    booster = xgb.train({"objective": "multi:softprob", "num_class": 2}, xgb.DMatrix(HOLED, Y["binary"]), 4)
    result, p = naze.shap(booster, HOLED[:9]), booster.inplace_predict(HOLED[:9])
    assert (result.shape, result.scale) == ((9, 4), "log-odds")
    np.testing.assert_allclose(result.base_values + result.values.sum(1), np.log(p[:, 1] / p[:, 0]), atol=5e-6)


@pytest.mark.parametrize("name", ["forest", "xgboost", "lightgbm", "catboost"])
def test_sparse_entries_mean_what_the_library_means(name):
    model, y, output, _ = CASES[name]
    X = sparse.csr_matrix(np.where(np.isnan(HOLED), 0, HOLED))
    model = deepcopy(model).fit(X, Y[y])
    expected = oracles.marginal(lambda rows: output(model, sparse.csr_matrix(rows)), X[:9].toarray(), X[9:20].toarray())
    result = naze.shap(model, X[:9].tocsc(), background=X[9:20], method="tree")
    np.testing.assert_allclose(result.values, expected, atol=precision(model))


def test_lightgbm_narrows_integer_arrays_to_float32():
    X = 2**24 + np.arange(200)[:, None]
    model = lgb.LGBMRegressor(**L).fit(X.astype(float), np.arange(200) // 7 % 2)
    assert abs(model.predict(X) - model.predict(X.astype(float))).max() > 0
    np.testing.assert_allclose(naze.Explainer(model)(X).prediction, model.predict(X), atol=1e-10)


def test_cover_matches_each_library_s_own_values():
    import shap

    def values(name):
        model, y, *_ = CASES[name]
        model, X = fit(model, Y[y])
        return model, X[:40], naze.shap(model, X[:40]).values, naze.shap_interactions(model, X[:40]).values

    model, X, ours, pairs = values("xgboost binary")
    booster, matrix = model.get_booster(), xgb.DMatrix(X)
    np.testing.assert_allclose(ours, booster.predict(matrix, pred_contribs=True)[:, :-1], atol=5e-6)
    np.testing.assert_allclose(pairs, booster.predict(matrix, pred_interactions=True)[:, :-1, :-1], atol=5e-6)
    model, X, ours, _ = values("lightgbm binary")
    np.testing.assert_allclose(ours, model.predict(X, pred_contrib=True)[:, :-1], atol=1e-10)
    for name in ("catboost", "catboost classes"):  # its own values do not add up for Lossguide trees
        model, X, ours, _ = values(name)
        theirs = model.get_feature_importance(cb.Pool(X), type="ShapValues")[..., :-1]
        np.testing.assert_allclose(ours, np.moveaxis(theirs, -1, 1), atol=1e-9)
    for name in ("boosting", "tree classes", "extra trees", "histogram poisson"):
        model, X, ours, pairs = values(name)
        np.testing.assert_allclose(ours, shap.TreeExplainer(model).shap_values(X, check_additivity=False), atol=1e-9)
        np.testing.assert_allclose(pairs, shap.TreeExplainer(model).shap_interaction_values(X), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (en.AdaBoostRegressor(**S), "weighted median"),
        (en.GradientBoostingRegressor(**S, init=LinearRegression()), "init=LinearRegression"),
        (lgb.LGBMRegressor(**L, linear_tree=True), "linear_tree"),
        (xgb.XGBRegressor(booster="gblinear"), "not a tree model"),
    ],
)
def test_what_is_no_sum_of_constant_leaves_is_refused_by_name(model, cause):
    with pytest.raises(naze.UnsupportedModelError, match=cause):
        naze.shap(model.fit(COMPLETE, Y["number"]), COMPLETE[:2], method="tree")


class Clipped(en.RandomForestRegressor):
    def predict(self, X):
        return super().predict(X).clip(max=3)


def test_a_model_that_differs_from_its_trees_is_caught():
    model = Clipped(**S).fit(COMPLETE, Y["number"])
    for call in (lambda: naze.shap(model, COMPLETE), lambda: naze.Explainer(model)):
        with pytest.raises(naze.UnsupportedModelError, match="misses its own prediction"):
            call()


@pytest.mark.parametrize("name", ["threshold", "num_leaves", "is_linear", "average_output", "leaf_value"])
def test_a_lightgbm_column_may_have_the_name_of_a_field_of_its_file(name):
    X = pd.DataFrame(COMPLETE, columns=[name, "b", "c", "d"])
    model = lgb.LGBMRegressor(**L).fit(X, X[name] + X["d"])
    np.testing.assert_allclose(naze.shap(model, X[:5]).values, model.predict(X[:5], pred_contrib=True)[:, :-1])


@pytest.mark.parametrize("best", [0, 7])
def test_a_lightgbm_text_is_read_in_pieces_up_to_the_best_round(best, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    options = {"objective": "multiclass", "num_class": 3, "verbose": -1, "num_threads": 1}
    booster = lgb.train(options, lgb.Dataset(X, rng.integers(3, size=500)), 11)
    booster.best_iteration = best
    monkeypatch.setattr("naze.models.lightgbm.trees.BUFFER", 35_000)
    expected = booster.predict(X[:5], pred_contrib=True).reshape(5, 3, 4)[..., :3].swapaxes(1, 2)
    np.testing.assert_allclose(naze.shap(booster, X[:5]).values, expected, atol=1e-12)
