"""CatBoost as it is trained by default, with splits on combinations of columns, and with texts and embeddings."""

import json
import pickle
from functools import cache

import catboost as cb
import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import naze
from naze.models.model import Model
from naze.trees import combinations, dealt_combinations, dealt_shap

QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
COMBINING = {"cat_features": ["city", "job", "member"], "max_ctr_complexity": 4, "depth": 4, "iterations": 60, **QUIET}
rng = np.random.default_rng(0)
N = 400
X = pd.DataFrame(
    {
        "x": np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N)),
        "city": rng.choice(["東京", "b", "c", "d", "e", "f"], N),
        "unused": 1.0,
        "job": rng.choice([-3, 0, 7, 12, 2**40], N),
        "member": rng.choice(["yes", "no"], N),
    }
)
PARITY = (X["x"] > 0) ^ (X["city"] < "d") ^ ((X["job"] > 0) & (X["member"] == "yes"))
NUMBER = PARITY + (X["city"] == "b") * (X["job"] == 7) + rng.normal(0, 0.1, N)
NEW = X[:6].assign(city=["unseen", *X["city"][1:6]], job=[0, 99, *X["job"][2:6]], member=[*X["member"][:5], "?"])
OTHER_COUNTERS = ["Buckets:TargetBorderCount=2", "BinarizedTargetMeanValue", "Borders:TargetBorderCount=3", "Counter"]
KINDS = {
    "binary": (cb.CatBoostClassifier, {}, PARITY),
    "missing is high": (cb.CatBoostRegressor, {"nan_mode": "Max"}, NUMBER),
    "classes": (cb.CatBoostClassifier, {}, PARITY + 1 * (X["city"] == "b")),
    "other counters": (cb.CatBoostRegressor, dict.fromkeys(("simple_ctr", "combinations_ctr"), OTHER_COUNTERS), NUMBER),
}


@cache
def fitted(name):
    kind, options, y = KINDS[name]
    model = kind(**COMBINING | options).fit(X, y)
    assert isinstance(Model(model).trees(for_shap=True), combinations.CombinedEnsemble)
    return model


def raw(model):
    return lambda rows: cb.CatBoost.predict(model, rows, prediction_type="RawFormulaVal")


def assert_equal(why, expected):
    assert why.method == "tree" and not why.std_error.any()
    np.testing.assert_allclose(why.values, expected, atol=1e-10)


@pytest.mark.parametrize("name", KINDS)
def test_values_and_pairs_against_a_background_are_those_of_brute_force(name):
    model, background = fitted(name), pd.concat([X[10:40], NEW[:2]])
    pairs = oracles.marginal(raw(model), NEW, background, solve=oracles.interactions)
    why = naze.shap(model, NEW, background=background)
    assert_equal(why, pairs.sum(2))
    assert_equal(naze.shap_interactions(model, NEW, background=background), pairs)
    assert not why["unused"].values.any()


@settings(max_examples=10)
@given(st.lists(st.integers(0, 2), min_size=5, max_size=5), st.integers(0, 300), st.integers(1, 20))
def test_any_groups_are_players(labels, start, size):
    players = pd.factorize(np.array(labels))[0]
    groups = {f"group {i}": list(X.columns[players == i]) for i in range(players.max() + 1)}
    model, background = fitted("binary"), X[start : start + size]
    why = naze.shap(model, NEW[:2], background=background, groups=groups)
    assert_equal(why[:, list(groups)], oracles.marginal(raw(model), NEW[:2], background, players))


def payoffs_by_cover(model, rows, path):
    """(rows, coalitions, ...) by the manual's definition, from CatBoost's own dump and its own leaves."""
    model.save_model(path, format="json")
    dump = json.loads(path.read_text())
    features = dump["features_info"]
    column = {
        f"{kind}_feature_index": [each["flat_feature_index"] for each in features[f"{name}_features"]]
        for kind, name in (("cat", "categorical"), ("float", "float"))
    }
    first = sum(len(each["borders"] or ()) for each in features["float_features"])
    first += sum(len(each.get("values") or ()) for each in features["categorical_features"])
    counters = [each["elements"] for each in features["ctrs"] for _ in each["borders"]]
    present = oracles.coalitions(rows.shape[1])
    total = np.array(dump["scale_and_bias"][1])
    for tree, leaves in zip(dump["oblivious_trees"], model.calc_leaf_indexes(rows).T, strict=True):
        cover = np.array(tree["leaf_weights"], float)
        value = np.reshape(tree["leaf_values"], (len(cover), 1, 1, -1))
        for bit, split in enumerate(tree["splits"] or ()):
            parts = counters[split["split_index"] - first] if split["split_type"] == "OnlineCtr" else [split]
            tested = [column[key][part[key]] for part in parts for key in column if key in part]
            both = cover[::2] + cover[1::2]
            share = np.divide(cover[::2], both, out=np.full(len(both), 0.5), where=both > 0)[:, None, None, None]
            followed = np.where((leaves >> bit & 1)[:, None, None], value[1::2], value[::2])
            averaged = share * value[::2] + (1 - share) * value[1::2]
            value, cover = np.where(present[:, tested].all(1)[:, None], followed, averaged), both
        total = total + value[0]
    return total.squeeze()


@pytest.mark.parametrize("name", KINDS)
def test_without_a_background_a_split_is_followed_once_all_its_columns_are_present(name, tmp_path):
    model = fitted(name)
    payoffs = payoffs_by_cover(model, NEW, tmp_path / "model.json")
    why = naze.shap(model, NEW)
    assert_equal(why, [oracles.shapley(each) for each in payoffs])
    assert_equal(naze.shap_interactions(model, NEW), [oracles.interactions(each) for each in payoffs])
    np.testing.assert_allclose(why.base_values + why.values.sum(1), raw(model)(NEW), atol=1e-10)
    assert not why["unused"].values.any()


@pytest.mark.parametrize("background", [None, X[:300]])
def test_a_row_gets_the_same_values_however_the_work_is_cut(background, monkeypatch, tmp_path):
    model = fitted("classes")
    whole = naze.shap(model, X, background=background).values
    model.save_model(tmp_path / "model.cbm")
    explain = naze.Explainer(naze.load_model(tmp_path / "model.cbm"), background=background)
    assert_equal(explain(X.iloc[3].to_dict()), whole[3:4])
    assert_equal(pickle.loads(pickle.dumps(explain))(X[2:9].astype({"city": "category"})), whole[2:9])
    monkeypatch.setattr(combinations, "PART_CELLS", 1 << 10)
    assert_equal(naze.shap(model, X[:150], background=background, n_jobs=2), whole[:150])


@pytest.mark.parametrize(("name", "explain"), [("classes", naze.shap), ("binary", naze.shap_interactions)])
def test_where_exact_values_would_be_slow_the_estimate_has_honest_errors(name, explain, monkeypatch):
    model, background = fitted(name), pd.concat([X, X, X])
    exact = explain(model, X[:30], background=background)
    monkeypatch.setattr(dealt_combinations, "SLOW_COHORTS", 0)
    monkeypatch.setattr(dealt_shap, "N_DRAWS", 1)
    assert_equal(explain(model, X[:30], background=background, method="tree"), exact.values)
    why = explain(model, X[:30], background=background)
    assert why.diagnostics["for_each_tree"] and not why["unused"].values.any()
    np.testing.assert_allclose(why.base_values, exact.base_values, atol=1e-10)
    np.testing.assert_allclose(why.main_values().values.sum(1), exact.main_values().values.sum(1), atol=1e-10)
    misses = np.abs(why.values - exact.values)[why.std_error > 0] / why.std_error[why.std_error > 0]
    assert (misses < 1.96).mean() > 0.9 and misses.mean() > 0.2


def test_many_labels_fill_more_than_one_block_of_cohorts():
    rows = pd.DataFrame({"a": rng.integers(400, size=4000), "b": rng.integers(3, size=4000)})
    y = rng.normal(size=(400, 3))[rows["a"], rows["b"]] + rows["b"]
    model = cb.CatBoostRegressor(10, depth=3, cat_features=["a", "b"], max_ctr_complexity=2, **QUIET).fit(rows, y)
    assert isinstance(Model(model).trees(for_shap=True), combinations.CombinedEnsemble)
    why = naze.shap(model, rows, background=rows[:500])
    assert_equal(why[-4:], oracles.marginal(model.predict, rows[-4:], rows[:500]))


@pytest.mark.parametrize("options", [{}, {"max_ctr_complexity": 1}])
def test_a_text_is_one_player(options):
    rows = X.drop(columns="unused").assign(note=rng.choice(["very good", "not good", "very bad", ""], N))
    y = PARITY ^ (rows["note"] == "very bad")
    options = COMBINING | {"text_features": ["note"], "iterations": 25} | options
    model = cb.CatBoostClassifier(**options).fit(rows, y)
    new = rows[:4].assign(note=["very bad", "wholly unheard of", "", "bad good"])
    why = naze.shap(model, new, background=rows[10:25])
    assert_equal(why, oracles.marginal(raw(model), new, rows[10:25]))
    assert why["note"].values.all()
    by_cover = naze.Explainer(model)(new)
    np.testing.assert_allclose(by_cover.base_values + by_cover.values.sum(1), raw(model)(new), atol=1e-10)
    assert naze.permutation_importance(model, rows, y, n_repeats=1)["note"].values > 0


def test_a_text_in_trees_that_are_not_symmetric_needs_a_background():
    rows = X[["x"]].assign(note=np.where(PARITY, "very good", "very bad"))
    model = cb.CatBoostClassifier(3, text_features=["note"], grow_policy="Depthwise", **QUIET).fit(rows, PARITY)
    with pytest.raises(naze.UnsupportedModelError, match=r"not symmetric.*background="):
        naze.shap(model, rows[:2])
    why = naze.shap(model, rows[:2], background=rows[:9])
    np.testing.assert_allclose(why.values, oracles.marginal(raw(model), rows[:2], rows[:9]), atol=1e-10)


def test_an_embedding_is_one_player():
    vectors = rng.normal(size=(N, 3))
    rows = X[["x"]].assign(vector=list(vectors))
    model = cb.CatBoostClassifier(8, embedding_features=["vector"], **QUIET).fit(rows, vectors[:, 0] > X["x"])
    assert_equal(naze.shap(model, rows[:3], background=rows[5:15]), oracles.marginal(raw(model), rows[:3], rows[5:15]))


def test_a_calibrator_around_a_loaded_model_is_explained():
    loaded = pickle.loads(pickle.dumps(fitted("binary")))
    model = CalibratedClassifierCV(FrozenEstimator(loaded)).fit(X, PARITY)
    expected = oracles.marginal(lambda rows: model.predict_proba(rows)[:, 1], X[:2], X[:9])
    np.testing.assert_allclose(naze.shap(model, X[:2], background=X[:9]).values, expected, atol=1e-10)


def test_effects_and_importance_follow_the_model():
    model = fitted("missing is high")
    effect = naze.partial_dependence(model, X, "city")
    for city, mean in zip(effect.grid, effect.average, strict=True):
        assert mean == pytest.approx(model.predict(X.assign(city=city)).mean())
    for importance in (naze.permutation_importance(model, X, NUMBER), naze.impurity_importance(model)):
        assert importance["unused"].values == 0 < importance["city"].values


@pytest.mark.parametrize(("label", "cause"), [(None, "missing values"), (0.5, "strings and whole numbers")])
def test_a_label_that_catboost_refuses_is_named(label, cause):
    with pytest.raises(naze.DataError, match=f"'city'.*{cause}"):
        naze.shap(fitted("binary"), X[:2].assign(city=pd.Series(["b", label], dtype=object)))
