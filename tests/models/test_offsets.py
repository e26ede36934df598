"""Offsets, and the libraries' own containers, against each library's own call."""

from functools import cache, partial

import catboost as cb
import lightgbm as lgb
import numpy as np
import oracles
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xgboost as xgb
from scipy.special import expit, softmax
from sklearn.compose import make_column_transformer
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import accuracy_score, mean_poisson_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import naze

rng = np.random.default_rng(0)
N = 300
X = pd.DataFrame(rng.normal(size=(N, 3)).round(2), columns=["age", "power", "area"], index=np.arange(N) + 100)
OFFSET = np.log(rng.uniform(0.1, 3, N))
SIGNAL = X["age"].to_numpy() * (X["power"].to_numpy() > 0)
Y = {
    "count": rng.poisson(np.exp(1 + SIGNAL + OFFSET)),
    "binary": (rng.random(N) < expit(SIGNAL + 2 * OFFSET)).astype(int),
    "classes": np.digitize(SIGNAL + OFFSET, [-0.3, 0.6]),
}
LINKS = {"count": np.exp, "binary": expit, "classes": lambda scores: softmax(scores, axis=-1)}
LIBRARIES = ["xgboost", "xgboost native", "lightgbm", "catboost"]
QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}


def offsets_for(task):
    return OFFSET[:, None] * [-1, 0, 1] if task == "classes" else OFFSET


@cache
def fitted(library, task):
    """A model, and its user's call for the raw score of rows with offsets."""
    y, offset, counts = Y[task], offsets_for(task), task == "count"
    if library.startswith("xgboost"):
        model = xgb.XGBRegressor(objective="count:poisson") if counts else xgb.XGBClassifier()
        booster = model.set_params(n_estimators=8, base_score=0.3, n_jobs=1).fit(X, y, base_margin=offset).get_booster()
        given = booster if library.endswith("native") else model
        return given, lambda rows, offset: booster.predict(xgb.DMatrix(rows, base_margin=offset), output_margin=True)
    if library == "lightgbm":
        model = lgb.LGBMRegressor(objective="poisson") if counts else lgb.LGBMClassifier()
        model.set_params(n_estimators=8, verbose=-1, n_jobs=1).fit(X, y, init_score=offset)
        return model, lambda rows, offset: model.predict(rows, raw_score=True) + offset
    model = cb.CatBoostRegressor(8, loss_function="Poisson", **QUIET) if counts else cb.CatBoostClassifier(8, **QUIET)
    model.fit(X, y, baseline=offset)
    return model, lambda rows, offset: model.predict(cb.Pool(rows, baseline=offset), prediction_type="RawFormulaVal")


def at_offset(raw, offset, link=lambda scores: scores):
    return lambda rows: link(raw(rows, np.repeat([offset], len(rows), 0)))


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("task", Y)
@pytest.mark.parametrize("library", LIBRARIES)
def test_shap_holds_each_rows_offset_in_every_coalition(library, task):
    (model, raw), offset, background = fitted(library, task), offsets_for(task)[[0, 1, 0]], X[10:20]
    after_link = "prediction" if task == "count" else "probability"
    for scale, link in (("raw", lambda scores: scores), (after_link, LINKS[task])):
        why = naze.shap(model, X[:3], background=background, offset=offset, scale=scale)
        games = [at_offset(raw, each, link) for each in offset]
        assert_close(why.values, [oracles.marginal(games[i], X[i : i + 1], background)[0] for i in range(3)])
        assert_close(why.base_values, [game(background).mean(0) for game in games])
        assert_close(why.prediction, link(raw(X[:3], offset)))
        assert_close(why.diagnostics["offset"], offset)
        assert list(why.index) == [100, 101, 102] and "offset" in repr(why)
    by_cover = naze.shap(model, X[:3], offset=offset)
    assert_close(by_cover.values, naze.shap(model, X[:3]).values)
    assert_close(by_cover.base_values + by_cover.values.sum(1), raw(X[:3], offset))


@pytest.mark.parametrize(("task", "scale"), [("count", "prediction"), ("binary", "probability")])
def test_interactions_follow_the_offset_through_the_link(task, scale):
    model, raw = fitted("lightgbm", task)
    pairs = naze.shap_interactions(model, X[:2], background=X[5:15], offset=OFFSET[:2], scale=scale)
    game = at_offset(raw, OFFSET[1], LINKS[task])
    assert_close(pairs.values[1], oracles.marginal(game, X[1:2], X[5:15], solve=oracles.interactions)[0])


@pytest.mark.parametrize("scale", ["raw", "probability"])
def test_each_row_may_have_its_own_class(scale):
    model, offset = fitted("xgboost", "classes")[0], offsets_for("classes")[:3]
    every = naze.shap(model, X[:3], background=X[:9], offset=offset, scale=scale)
    picked = naze.shap(model, X[:3], background=X[:9], offset=offset, scale=scale, target=[2, 0, 2])
    assert_close(picked.values, every.values[[0, 1, 2], :, [2, 0, 2]])
    assert_close(picked.prediction, every.prediction[[0, 1, 2], [2, 0, 2]])
    assert list(picked.target) == [2, 0, 2] and picked.scale == every.scale


def test_a_column_a_series_and_a_container_say_the_same(tmp_path):
    booster, _ = fitted("xgboost native", "count")
    matrix, rows = xgb.DMatrix(X, base_margin=OFFSET), X.assign(exposure=OFFSET)
    theirs = booster.predict(matrix, pred_contribs=True)
    naze.shap(booster, matrix).save(tmp_path / "why.npz")
    for why in (
        naze.load(tmp_path / "why.npz"),
        naze.shap(booster, rows, offset="exposure"),
        naze.shap(booster, X, offset=rows["exposure"][::-1]),
        naze.Explainer(booster)(rows, offset="exposure"),
        naze.Explainer(booster)(matrix),
    ):
        assert_close(np.column_stack([why.values, why.base_values]), theirs)
        assert_close(why[7].diagnostics["offset"], OFFSET[7])
    assert_close(
        naze.shap(booster, matrix, background=matrix, scale="prediction")[:2].prediction, booster.predict(matrix)[:2]
    )


def test_an_explainer_keeps_no_offset_from_an_earlier_call():
    model, raw = fitted("xgboost", "count")
    explain = naze.Explainer(model, background=X[:20], scale="prediction")
    assert_close(explain(X.iloc[0].to_dict(), offset=0).prediction, np.exp(raw(X[:1], [0.0])))
    assert_close(explain(X[:1]).prediction, model.predict(X[:1]))


def test_a_model_without_names_and_a_pipeline_take_the_offset_from_a_column():
    rows = X.assign(exposure=OFFSET)
    model = xgb.XGBRegressor(n_estimators=5, objective="count:poisson").fit(
        X.to_numpy(), Y["count"], base_margin=OFFSET
    )
    why = naze.shap(model, rows[:4], background=rows[:9], offset="exposure", scale="prediction")
    assert_close(why.prediction, model.predict(X[:4].to_numpy(), base_margin=OFFSET[:4]))
    pipe = make_pipeline(StandardScaler(), model).fit(X, Y["count"], xgbregressor__base_margin=OFFSET)
    why = naze.shap(pipe, rows[:4], offset="exposure")
    assert_close(np.exp(why.prediction), pipe.predict(X[:4], base_margin=OFFSET[:4]))


@pytest.mark.parametrize("task", ["count", "classes"])
def test_a_dataset_and_a_pool_carry_their_offsets(task):
    offset = offsets_for(task)
    dataset = lgb.Dataset(X, Y[task], init_score=offset.ravel("F"), free_raw_data=False, params={"verbose": -1})
    for library, container in (("lightgbm", dataset), ("catboost", cb.Pool(X, baseline=offset))):
        model, raw = fitted(library, task)
        why = naze.shap(model, container)
        assert_close(why.prediction, raw(X, offset))
        assert why.feature_names == tuple(X)


@pytest.mark.parametrize("labels", [["u", "v", "w"], ["東京", "大阪", "札幌"], [12, 36, 60]])
def test_a_matrix_keeps_its_gaps_zeros_and_categories(labels):
    kind = pd.Categorical.from_codes(Y["classes"] - (OFFSET > 1) * Y["classes"] - (OFFSET > 1), labels)
    rows = X.assign(age=X["age"].mask(SIGNAL > 1), power=X["power"].clip(0), kind=kind)
    matrix = xgb.DMatrix(rows, SIGNAL + Y["classes"], enable_categorical=True)
    booster = xgb.train({"nthread": 1}, matrix, 5)
    assert_close(naze.shap(booster, matrix).values, booster.predict(matrix, pred_contribs=True)[:, :-1])


@pytest.mark.parametrize("library", LIBRARIES)
def test_effects_and_importance_leave_each_row_its_offset(library):
    model, raw = fitted(library, "count")
    curves = np.exp([raw(X.assign(age=age), OFFSET) for age in (-1.0, 1.0)]).T
    effect = naze.partial_dependence(model, X, "age", grid=[-1.0, 1.0], individual=True, offset=OFFSET)
    assert_close(effect.individual, curves)

    local = naze.ale(model, X, "age", n_points=2, offset=OFFSET)
    low, high = (np.exp(raw(X.assign(age=age), OFFSET)).mean() for age in local.grid)
    assert_close(np.diff(local.average), high - low)

    scoring = "neg_mean_poisson_deviance"
    found = naze.permutation_importance(model, X, Y["count"], scoring=scoring, n_repeats=1, offset=OFFSET)
    shuffled = X.assign(age=X["age"].to_numpy()[np.random.default_rng(0).permutation(N)])
    before, after = (mean_poisson_deviance(Y["count"], np.exp(raw(rows, OFFSET))) for rows in (X, shuffled))
    assert_close([found.diagnostics["score"], found.values[0]], [-before, after - before])


@pytest.mark.parametrize("library", LIBRARIES)
def test_decisions_include_the_offset(library):
    model, raw = fitted(library, "binary")
    found = naze.permutation_importance(model, X, Y["binary"], offset=OFFSET)
    assert found.diagnostics["score"] == accuracy_score(Y["binary"], raw(X, OFFSET) > 0)


def test_a_column_that_the_pipeline_drops_may_be_absent():
    steps = make_column_transformer((StandardScaler(), ["age", "power"]))
    model = make_pipeline(steps, lgb.LGBMRegressor(objective="poisson", n_estimators=8, verbose=-1, n_jobs=1))
    model.fit(X[["area", "age", "power"]], Y["count"], lgbmregressor__init_score=OFFSET)
    full = naze.permutation_importance(model, X, Y["count"], offset=OFFSET, n_repeats=20).to_frame().iloc[:, 0]
    without = naze.permutation_importance(model, X.drop(columns="area"), Y["count"], offset=OFFSET, n_repeats=20)
    assert np.allclose(without.values, full[["age", "power"]], rtol=0.2)


def test_a_glm_takes_the_log_of_its_exposure():
    rows = X.assign(claims=Y["count"], years=np.exp(OFFSET), log_years=OFFSET)
    glm = smf.glm("claims ~ age + I(power**2)", rows, family=sm.families.Poisson(), exposure=rows["years"]).fit()
    why = naze.shap(glm, rows[:2], background=rows[:20], offset="log_years", scale="prediction")
    game = partial(glm.predict, exposure=rows["years"].iloc[1])
    assert_close(why.values[1], oracles.marginal(game, X[1:2], X[:20])[0, :2])
    assert_close(why.prediction, glm.fittedvalues[:2])
    effect = naze.partial_dependence(glm, rows, "age", grid=[0.5], offset="log_years")
    assert_close(effect.average, glm.predict(rows.assign(age=0.5), exposure=rows["years"]).mean())
    counts = sm.Poisson(Y["count"], X, offset=OFFSET).fit(disp=0)
    assert_close(naze.shap(counts, X, background=X, offset=OFFSET).prediction, np.log(counts.predict()))


def test_a_library_that_does_more_than_add_the_offset_is_caught():
    class Capped(xgb.XGBRegressor):
        def predict(self, X, base_margin=None, **options):
            return super().predict(X, base_margin=None if base_margin is None else base_margin.clip(max=0), **options)

    with pytest.raises(naze.ModelError, match="does not simply add"):
        naze.shap(Capped(n_estimators=3).fit(X, SIGNAL), X, offset=OFFSET)


MARGINS = xgb.DMatrix(X, base_margin=OFFSET)
REFUSALS = {
    "would go unused": lambda model: naze.lime(model, MARGINS, background=X),
    "background is a DMatrix with an offset": lambda model: naze.shap(model, X, background=MARGINS),
    "carries an offset already": lambda model: naze.shap(model, MARGINS, offset=0),
    "3 entries for 300 rows": lambda model: naze.shap(model, X, offset=OFFSET[:3]),
    "infinite in row 1": lambda model: naze.shap(model, X[:2], offset=[0, -np.inf]),
    "no column 'exposure'": lambda model: naze.shap(model, X, offset="exposure"),
    "must hold numbers": lambda model: naze.shap(model, X[:1], offset=["a year"]),
    r"shape \(300, 3\)": lambda _: naze.shap(fitted("xgboost", "classes")[0], X, offset=OFFSET),
    "only for XGBoost": lambda _: naze.shap(PoissonRegressor().fit(X, Y["count"]), X, background=X, offset=OFFSET),
    "make_scorer": lambda model: naze.permutation_importance(model, MARGINS, SIGNAL, scoring=lambda m, X, y: 0),
    "check calls the model without": lambda model: naze.checks.faithfulness(model, naze.shap(model, MARGINS), X),
    "only the bins": lambda model: naze.shap(model, xgb.QuantileDMatrix(X)),
    "free_raw_data=False": lambda model: naze.shap(model, lgb.Dataset(X, SIGNAL, params={"verbose": -1}).construct()),
    "Pool with categories.*Pass the frame": lambda model: naze.shap(model, cb.Pool([["a"]], cat_features=[0])),
    "Use scale='raw'": lambda _: naze.partial_dependence(
        lgb.LGBMClassifier(n_estimators=3, sigmoid=2, verbose=-1).fit(X, Y["binary"]), X, "age", offset=OFFSET
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_what_cannot_be_done_is_refused_with_its_cause(message):
    with pytest.raises(naze.NazeError, match=message):
        REFUSALS[message](fitted("xgboost", "count")[0])


def test_a_dataset_keeps_its_offset_in_a_subset_and_from_set_field():
    model, raw = fitted("lightgbm", "count")
    options = {"free_raw_data": False, "params": {"verbose": -1}}
    whole = lgb.Dataset(X, Y["count"], init_score=OFFSET, **options)
    later = lgb.Dataset(X[5:8], reference=whole, **options).construct().set_field("init_score", OFFSET[5:8])
    for rows in (whole.subset([5, 6, 7]).construct(), later):
        np.testing.assert_allclose(naze.shap(model, rows).prediction, raw(X[5:8], OFFSET[5:8]))


@pytest.mark.parametrize(
    ("library", "container"), [("xgboost", xgb.DMatrix), ("lightgbm", lgb.Dataset), ("catboost", cb.Pool)]
)
def test_the_weights_in_a_container_count_in_the_score(library, container):
    model, y, weights = fitted(library, "binary")[0], Y["binary"], np.where(X["age"] > 1, 50.0, 1.0)
    found = naze.permutation_importance(model, container(X, y, weight=weights), y, n_repeats=1)
    assert found.diagnostics["score"] == pytest.approx(accuracy_score(y, model.predict(X), sample_weight=weights))


def test_an_explainer_takes_a_background_that_carries_offsets():
    model, raw = fitted("xgboost native", "count")
    rows = xgb.DMatrix(X[:20], base_margin=OFFSET[:20])
    why = naze.Explainer(model, background=rows)(rows)
    np.testing.assert_allclose(why.prediction, raw(X[:20], OFFSET[:20]), atol=1e-5)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_the_queries_in_a_container_are_ranked_apart(library):
    queries, y, weights = np.arange(N) // 10, np.digitize(SIGNAL, [-0.5, 0.5]), None
    if library == "xgboost":
        of_queries = 1.0 + np.arange(N // 10)
        rows, weights = xgb.DMatrix(X, y, qid=queries, weight=of_queries), of_queries[queries]
        model = xgb.train({"objective": "rank:ndcg", "max_depth": 1}, rows, 2)
    elif library == "lightgbm":
        rows = lgb.Dataset(X, y, group=np.bincount(queries), free_raw_data=False)
        model = lgb.train({"objective": "lambdarank", "verbose": -1}, rows, 2)
    else:
        rows = cb.Pool(X, y, group_id=queries)
        model = cb.CatBoostRanker(iterations=2, verbose=0, allow_writing_files=False).fit(rows)
    found = naze.permutation_importance(model, rows, y)
    assert found.scale == "NDCG"
    told = naze.permutation_importance(model, X, y, queries=queries, sample_weight=weights)
    np.testing.assert_allclose(found.values, told.values, atol=1e-12)
