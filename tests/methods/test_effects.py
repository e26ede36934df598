import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from samples import model_of_missing_cells
from sklearn import ensemble, inspection
from sklearn.svm import SVR

import naze

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc")).assign(
    kind=pd.Categorical(rng.choice(list("wxyz"), 300))
)
X.loc[::3, "b"] = np.nan
z = X["a"] * X["b"].fillna(2) + X["kind"].isin(["w", "y"]) * X["c"]


def by_hand(predict, frame, name, grid):
    dtype = frame[name].dtype
    return np.stack([predict(frame.assign(**{name: pd.Series(value, frame.index, dtype)})) for value in grid], 1)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (xgboost.XGBClassifier(n_estimators=10, enable_categorical=True), z > 0),
        (lightgbm.LGBMClassifier(n_estimators=10, min_data_per_group=5, verbose=-1), np.digitize(z, [-1, 1])),
        (ensemble.HistGradientBoostingRegressor(max_iter=10, loss="poisson"), z.abs()),
        (
            catboost.CatBoostRegressor(
                10, cat_features=["kind"], max_ctr_complexity=1, verbose=0, allow_writing_files=False
            ),
            z + 9,
        ),
    ],
)
def test_the_walk_of_the_trees_gives_the_models_own_predictions(model, y):
    predict = getattr(model.fit(X, y), "predict_proba", model.predict)
    every = naze.partial_dependence(model, X, individual=True, n_points=40)
    for name, effect in every.items():
        expected = by_hand(predict, X, name, effect.grid)
        expected = expected[..., 1] if expected.shape[2:] == (2,) else expected
        np.testing.assert_allclose(effect.individual, expected, atol=1e-6)
        np.testing.assert_allclose(effect.average, expected.mean(0), atol=1e-6)
        assert effect.density.sum() == len(X)
    assert np.isnan(every["b"].grid).tolist() == [False] * 40 + [True]
    assert len(every.to_frame()) == sum(effect.average.size for effect in every.values())


@pytest.mark.parametrize(
    "model", [ensemble.GradientBoostingRegressor(n_estimators=20), ensemble.RandomForestRegressor(5), SVR()]
)
@pytest.mark.parametrize("features", [(0,), (2, 0)])
def test_parity_with_scikit_learns_brute_method(model, features):
    rows = X[["a", "b", "c"]].fillna(0).to_numpy()
    theirs = inspection.partial_dependence(model.fit(rows, z + 10), rows, features, method="brute", grid_resolution=7)
    ours = naze.partial_dependence(model, rows, features, grid=dict(zip(features, theirs["grid_values"], strict=True)))
    np.testing.assert_allclose(ours.average, theirs["average"][0], atol=1e-10)


@given(st.integers(0, 999))
def test_thresholds_are_met_exactly(seed):
    rows = np.random.default_rng(seed).integers(0, 5, (40, 3)) / 10
    model = ensemble.ExtraTreesRegressor(2, random_state=seed).fit(rows, rows.prod(1))
    cuts = model.estimators_[0].tree_.threshold
    grid = np.r_[cuts, np.float32(cuts), np.nextafter(np.float32(cuts), 9)]
    walked, called = (
        naze.partial_dependence(m, rows, 1, grid=grid).average for m in (model, lambda r: model.predict(r))
    )
    np.testing.assert_allclose(walked, called, atol=1e-14)


def test_grids_of_whole_numbers_strings_and_dates(customers, pipeline):
    frame = customers[0]
    assert naze.partial_dependence(pipeline, frame, "tenure").grid.dtype.kind == "i"
    plans = naze.partial_dependence(pipeline, frame, "plan", individual=True, centered=True, target="left")
    expected = by_hand(pipeline.predict_proba, frame, "plan", plans.grid)[..., 0]
    np.testing.assert_allclose(plans.individual, expected - expected[:, :1], atol=1e-12)
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "n": 1})
    months = naze.partial_dependence(lambda rows: rows["day"].dt.month, days, "day", grid=["2024-03-05", "2024-07-01"])
    assert months.average.tolist() == [3, 7]
    assert naze.partial_dependence(lambda rows: rows["n"], days, "n", grid=[0.5, 2]).average.tolist() == [0.5, 2]
    for effect in (plans, months, naze.partial_dependence(pipeline, frame, ("monthly fee", "地域"))):
        effect.plot().figure.canvas.draw()


def test_ale_recovers_a_planted_effect_where_partial_dependence_does_not():
    a = np.random.default_rng(0).uniform(0, 1, 5000)
    rows = np.c_[a, a + np.random.default_rng(1).normal(0, 0.02, 5000)]

    def f(r):  # wrong only where no row lies
        return 2 * r[:, 0] + 30 * np.maximum(np.abs(r[:, 0] - r[:, 1]) - 0.2, 0) ** 2

    local, partial = naze.ale(f, rows, 0), naze.partial_dependence(f, rows, 0)
    np.testing.assert_allclose(local.average, 2 * (local.grid - a.mean()), atol=0.005)
    assert np.ptp(partial.average - 2 * partial.grid) > 1


def test_ale_follows_the_model_in_a_column_that_is_nearly_always_one_code():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.normal(size=2000), np.where(rng.random(2000) < 0.963, 999, rng.integers(0, 28, 2000))]

    def effect(days):
        return np.select([days < 10, days < 999], [3, 1])

    curve = naze.ale(lambda r: r[:, 0] + effect(r[:, 1]), rows, 1)
    assert 15 <= len(curve.grid) <= 21
    np.testing.assert_allclose(curve.average, effect(curve.grid) - effect(rows[:, 1]).mean(), atol=0.01)


def test_ale_of_categories_is_their_additive_effect():
    worth = {"w": 0.0, "x": 5, "y": -1, "z": 2}
    effect = naze.ale(lambda rows: rows["kind"].map(worth).astype(float) + rows["a"], X, "kind")
    mean = X["kind"].map(worth).astype(float).mean()
    assert dict(zip(effect.grid, effect.average + mean, strict=True)) == pytest.approx(worth)


def test_ale_without_a_feature_gives_each_that_varies():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"]).assign(same=1.0)
    effects = naze.ale(lambda r: 2 * r["a"] - r["b"], rows)
    assert list(effects) == ["a", "b"]
    for name, slope in (("a", 2), ("b", -1)):
        np.testing.assert_allclose(np.diff(effects[name].average), slope * np.diff(effects[name].grid))
    assert list(naze.ale(lambda r: r["a"], rows, ["b"])) == ["b"]


def test_friedmans_h_finds_the_pair():
    rows = np.random.default_rng(0).normal(size=(300, 4))
    h = naze.friedman_h(lambda r: r[:, 0] * r[:, 2] + 3 * r[:, 1] + r[:, 3], rows).to_frame()
    assert h.index[0] == "x0 × x2" and h["h"].iloc[0] > 0.95 and h["importance"].iloc[1] < 1e-9


@pytest.mark.parametrize("method", [naze.partial_dependence, naze.ale])
@pytest.mark.parametrize(
    ("feature", "message"), [("knd", "Did you mean 'kind'"), ("one", "same value"), ("gaps", "missing in every")]
)
def test_bad_features(method, feature, message):
    with pytest.raises(naze.NazeError, match=message):
        method(lambda rows: rows["a"], X.assign(one=1, gaps=np.nan), feature)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "America/Denver"])
def test_date_strings_in_a_grid_are_local_times_of_the_column(zone):
    X = pd.DataFrame({"day": pd.date_range("2023-01-01", periods=365, tz=zone), "x": np.arange(365.0)})
    curve = naze.partial_dependence(lambda rows: rows["day"].dt.month, X, "day", grid=["2023-03-01", "2023-09-30"])
    np.testing.assert_allclose(curve.average, [3, 9])


@pytest.mark.parametrize("missing", [np.nan, None])
def test_the_missing_point_of_a_curve_is_the_missing_value_of_the_data(missing):
    model, X = model_of_missing_cells(missing)
    without = X.assign(plan=pd.Series([missing] * len(X), dtype=object))
    for explained in (model, lambda rows: model.predict(rows)):
        assert naze.partial_dependence(explained, X, "plan").average[-1] == pytest.approx(model.predict(without).mean())
