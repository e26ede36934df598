"""Planted spots are named, even errors give none, and every figure is what the rule's own rows give."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import naze

N = 3000
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "tenure": RNG.integers(0, 24, N),
        "plan": RNG.choice(["basic", "plus", "<b>pro"], N),
        "fee": np.where(RNG.random(N) < 0.1, np.nan, RNG.lognormal(3, 1, N)),
        "at": pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(0, 10**6, N), "min"),
    },
    index=RNG.permutation(N) + 10,
)
NUMBERS = RNG.normal(size=(N, 3))


def nothing(rows):
    return np.zeros(rows.shape[0])


def noise(inside, seed=0):
    return 2 + np.random.default_rng(seed).normal(0, 0.3, len(inside)) + 3 * np.asarray(inside)


@pytest.mark.parametrize(
    ("inside", "rule"),
    [
        ((X["tenure"] <= 3) & (X["plan"] == "basic"), "tenure <= 3 and plan = basic"),
        (X["tenure"].between(8, 11) & (X["plan"] != "plus"), "7 < tenure <= 11 and plan ≠ plus"),
        (X["tenure"] == 5, "tenure = 5"),
        (X["fee"].isna(), "fee is missing"),
        ((X["at"].dt.day_of_week == 6) & (X["at"].dt.hour > 15), "at (hour) > 15 and at (weekday) = Sun"),
    ],
)
def test_a_planted_spot_is_named_and_nothing_else(inside, rule):
    spots = naze.weak_spots(nothing, X, noise(inside))
    assert spots.rules == [rule]
    np.testing.assert_array_equal(spots[0].members, inside)


def test_a_worse_spot_inside_another_comes_first():
    basic = X["plan"] == "basic"
    spots = naze.weak_spots(nothing, X, noise(basic) + 6 * (basic & (X["tenure"] > 20)))
    assert spots.rules == ["tenure > 20 and plan = basic", "plan = basic"]


@given(st.integers(0, 10**6), st.sampled_from([1e-9, 1.0, 1e12]), st.sampled_from([0, 2, 15]))
def test_the_words_of_a_rule_select_its_rows(seed, size, decimals):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.lognormal(size=(400, 2)).round(decimals) * size - size, columns=["a", "b"])
    spots = naze.weak_spots(nothing, rows, noise(rows["a"] > rows["a"].quantile(rng.uniform(0.55, 0.8))))
    assert len(spots)
    for spot in spots:
        selected = eval(" & ".join(map(as_python, spot.conditions)), {"a": rows["a"], "b": rows["b"]})
        np.testing.assert_array_equal(selected, spot.members)


def as_python(condition):
    words = repr(condition).replace(" = ", " == ").split()
    return " & ".join(f"({' '.join(words[start : start + 3])})" for start in range(0, len(words) - 1, 2))


@pytest.mark.parametrize("kind", ["rate", "skewed"])
def test_even_errors_give_none(kind):
    alarms = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        y = rng.random(N) < 0.2 if kind == "rate" else rng.lognormal(0, 1.5, N)
        alarms += len(naze.weak_spots(nothing, NUMBERS, y, loss="absolute_error", random_state=seed)) > 0
    assert alarms <= 1
    for y in (np.zeros(N), np.full(N, 3.0)):
        assert naze.weak_spots(nothing, NUMBERS, y).to_frame().shape == (0, 8)


def test_the_figures_are_those_of_the_models_own_decisions_on_the_confirming_rows():
    flipped = (NUMBERS[:, 1] > 1) & (RNG.random(N) < 0.5)
    y = np.where((NUMBERS[:, 0] > 0) != flipped, "yes", "no")
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.6).fit(NUMBERS, y)
    spots = naze.weak_spots(model, NUMBERS, y)
    wrong = model.predict(NUMBERS) != y
    inside = wrong[spots[0].members & spots.confirming]
    expected = [spots[0].members.sum(), inside.mean(), *stats.binomtest(inside.sum(), len(inside)).proportion_ci()]
    np.testing.assert_allclose(spots.to_frame().loc[0, ["rows", "error", "low", "high"]].tolist(), expected, atol=0.01)
    np.testing.assert_array_equal(spots.losses, wrong)
    assert spots[0].elsewhere == wrong[~spots[0].members & spots.confirming].mean()
    chances = model.predict_proba(NUMBERS)
    for loss, metric in (("log_loss", metrics.log_loss), ("squared_error", metrics.brier_score_loss)):
        losses = naze.weak_spots(model, NUMBERS, y, loss=loss).losses
        assert losses.mean() == pytest.approx(metric(y == "yes", chances[:, 1]))


def test_containers_indexes_and_columns_that_the_model_does_not_take():
    rows = pd.DataFrame(NUMBERS, X.index, ["x0", "x1", "x2"])
    y = pd.Series(noise(NUMBERS[:, 2] > 1) * RNG.choice([-1, 1], N), X.index)
    model = LinearRegression().fit(rows, y)
    expected = naze.weak_spots(model, rows, y[::-1]).to_frame()
    assert expected["rule"][0].startswith("x2 > ")
    bare = LinearRegression().fit(NUMBERS, y)
    for each, table in ((model, pl.from_pandas(rows)), (bare, NUMBERS), (bare, sparse.csr_array(NUMBERS))):
        pd.testing.assert_frame_equal(naze.weak_spots(each, table, y.to_numpy()).to_frame(), expected)
    wider = rows.assign(site=np.where(NUMBERS[:, 2] > 1, "north", "south"), y=y)
    assert naze.weak_spots(model, wider, y, features=["site", "x0"]).rules == ["site = north"]


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_it_saves_prints_and_draws(lang, tmp_path):
    for inside in ((X["plan"] == "<b>pro") & (X["at"] > "2024-03-01"), np.zeros(N)):
        spots = naze.weak_spots(nothing, X, noise(inside))
        spots.save(tmp_path / "s.npz")
        loaded = naze.load(tmp_path / "s.npz")
        with naze.language(lang):
            pd.testing.assert_frame_equal(loaded.to_frame(), spots.to_frame())
            assert repr(loaded) == repr(spots) and "<b>pro" not in loaded._repr_html_()
            assert ("弱点" in repr(loaded)) == (lang == "ja")
            assert len(loaded.plot().patches) == len(spots) + 1


def test_refusals():
    y = NUMBERS[:, 0] > 0
    for model, given_y, options, said in [
        (nothing, y[:5], {}, "5 entries"),
        (nothing, X["plan"].to_numpy(), {}, "finite numbers"),
        (nothing, NUMBERS[:, 0], {"loss": "mse"}, "loss must be one of"),
        (nothing, NUMBERS[:, 0], {"loss": lambda y, output: y - output}, "from zero up"),
        (nothing, NUMBERS[:, 0], {"loss": "zero_one"}, "decides on no class"),
        (nothing, NUMBERS[:, 0], {"features": ["x9"]}, "no column 'x9'"),
        (nothing, NUMBERS[:, 0], {"min_rows": N}, "more rows"),
        (LinearSVC().fit(NUMBERS, y), y, {"loss": "log_loss"}, "needs probabilities"),
        (KMeans(2, n_init=1).fit(NUMBERS), y, {}, "not meant to equal y"),
    ]:
        with pytest.raises(naze.NazeError, match=said):
            naze.weak_spots(model, NUMBERS, given_y, **options)


@pytest.mark.parametrize("told_by", ["an encoder", "the dtype"])
def test_codes_of_categories_have_no_ranges(told_by):
    rows = pd.DataFrame({"shop": np.arange(N) % 60})
    y = noise(rows["shop"].isin([20, 21]))
    model = make_pipeline(OneHotEncoder(), DummyRegressor(strategy="constant", constant=0)).fit(rows, y)
    spots = naze.weak_spots(*((model, rows) if told_by == "an encoder" else (nothing, rows.astype("category"))), y)
    assert sorted(spots.rules) == ["shop = 20", "shop = 21"]
