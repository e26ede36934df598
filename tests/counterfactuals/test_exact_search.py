"""Trees and linear models against brute force over every possible row, judged by the model's own predict."""

from itertools import product

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import CATBOOST, LIGHTGBM
from scipy.stats import rankdata
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    PowerTransformer,
    SplineTransformer,
    StandardScaler,
)
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import naze

VALUES = {"a": list(range(7)), "b": [0.1, 0.2, 0.3, 0.4, 0.5], "c": list("wxyz"), "d": [-2, -1, 0, 1]}
RNG = np.random.default_rng(0)
X = pd.DataFrame({name: RNG.choice(values, 400) for name, values in VALUES.items()})
SCORE = X["a"] / 3 - 5 * X["b"] + X["c"].map({"w": 0, "x": 1, "y": -1, "z": 0.5}) + X["d"] * (X["a"] > 2) / 2
SCORE += RNG.normal(0, 0.4, len(X))
LABELS = {
    "two": (SCORE.quantile(0.8) < SCORE).astype(int),
    "three": np.digitize(SCORE, SCORE.quantile([0.4, 0.8])),
    "number": np.exp(SCORE / 2),
}
GAPPY = X.assign(b=X["b"].mask(X.index % 7 == 0))
TYPED = GAPPY.astype({"c": "category"})


def behind(estimator, numbers=None):
    numbers = make_pipeline(SimpleImputer(), numbers or StandardScaler())
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["c"]), remainder=numbers), estimator)


def boosted():
    return GradientBoostingClassifier(n_estimators=15, learning_rate=0.3, random_state=0)


def bins(encode="onehot-dense"):
    return KBinsDiscretizer(3, strategy="uniform", encode=encode)


CASES = {
    "boosted": (behind(boosted(), PowerTransformer()), GAPPY, "two", 1),
    "forest with ties": (behind(RandomForestClassifier(4, random_state=0)), X, "two", 1),
    "forest that wins ties": (behind(RandomForestClassifier(4, random_state=0)), X, "three", 0),
    "splines": (behind(DecisionTreeClassifier(random_state=0), SplineTransformer()), X, "three", 1),
    "xgboost": (xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1), TYPED, "three", 2),
    "lightgbm": (lightgbm.LGBMClassifier(**LIGHTGBM), TYPED, "two", 1),
    "catboost": (catboost.CatBoostClassifier(20, cat_features=["c"], one_hot_max_size=4, **CATBOOST), GAPPY, "two", 1),
    "histograms": (HistGradientBoostingClassifier(max_iter=20), TYPED, "two", 1),
    "bins as categories": (
        make_pipeline(
            make_column_transformer((bins("ordinal"), ["a", "b", "d"])),
            HistGradientBoostingClassifier(max_iter=20, categorical_features=[0, 1, 2]),
        ),
        X,
        "two",
        1,
    ),
    "threshold": (FixedThresholdClassifier(behind(boosted()), threshold=0.8), GAPPY, "two", 1),
    "threshold of class 0": (behind(FixedThresholdClassifier(boosted(), threshold=0.97, pos_label=0)), X, "two", 0),
    "tuned": (TunedThresholdClassifierCV(behind(LogisticRegression()), cv=2, thresholds=9), X, "two", 1),
    "range": (behind(GradientBoostingRegressor(n_estimators=15, random_state=0)), GAPPY, "number", (1.5, 1.6)),
    "log link": (HistGradientBoostingRegressor(loss="poisson", max_iter=20), TYPED, "number", (1.7, None)),
    "isolation": (behind(IsolationForest(n_estimators=10, random_state=0)), X, "two", "inlier"),
    "logistic": (behind(LogisticRegression()), GAPPY, "two", 1),
    "bins": (behind(LogisticRegression(), bins()), X, "two", 1),
    "margin": (behind(LinearSVC()), X, "two", 1),
    "linear": (behind(LinearRegression()), X, "number", (2.0, None)),
    "poisson": (behind(PoissonRegressor(alpha=0)), X, "number", (None, 0.4)),
}


def quantile(background, name, values):
    known = background[name].dropna().to_numpy()
    return pd.Series(values).map(dict(zip(known, (rankdata(known) - 0.5) / len(known), strict=True))).to_numpy(float)


def every_way(model, background, row, target, fixed=(), limits=None, directions=None, costs=None):
    """Each possible row that meets the target: the set of its changed columns, and its distance."""
    choices = []
    for name, values in VALUES.items():
        own, limit = row[name], (limits or {}).get(name, values)
        values = [v for v in values if (limit[0] <= v <= limit[1] if isinstance(limit, tuple) else v in limit)]
        if direction := (directions or {}).get(name):
            values = [v for v in values if not (v < own if direction == "up" else v > own)]
        choices.append([own] if name in fixed else [own, *(v for v in values if v != own)])
    grid = pd.DataFrame(product(*choices), columns=list(VALUES)).astype(background.dtypes)
    grid = grid[meets(model, grid, target)]
    changed, distance = pd.DataFrame(index=grid.index), np.zeros(len(grid))
    for name in VALUES:
        changed[name] = grid[name].notna() & (grid[name] != row[name])
        step = 1.0
        if name != "c":
            new = quantile(background, name, grid[name])
            step = 0.5 + abs(new - 0.5) if pd.isna(row[name]) else abs(new - quantile(background, name, [row[name]]))
        distance += np.where(changed[name], step * (costs or {}).get(name, 1), 0)
    return [(frozenset(changed.columns[own]), far) for own, far in zip(changed.to_numpy(), distance, strict=True)]


def meets(model, rows, target):
    said = np.ravel(model.predict(rows))
    if isinstance(target, tuple):
        return (said >= (target[0] or -np.inf)) & (said <= (target[1] or np.inf))
    return said == (1 if target == "inlier" else target)


def assert_as_brute_force(model, background, rows, target, n_options=3, **rules):
    ways = naze.counterfactuals(model, rows, background=background, target=target, n_options=n_options, **rules)
    assert ways.optimal.all() and (ways.already == meets(model, rows, target)).all()
    assert not len(ways.source) or meets(model, ways.rows, target).all()
    for i in np.flatnonzero(~ways.already):
        best = []
        for own, far in sorted(every_way(model, background, rows.iloc[i], target, **rules), key=by_size):
            best += [] if any(other <= own for other, _ in best) else [(own, far)]
        found = [(ways.n_changes[k], ways.distance[k]) for k in ways.options_of(i)]
        tolerance = 1e-9 if ways.method == "tree" else 0.002 * max((rules.get("costs") or {"": 1}).values())
        np.testing.assert_allclose(found, list(map(by_size, best[:n_options])), atol=tolerance)
    return ways


def by_size(way):
    return len(way[0]), way[1]


@pytest.mark.parametrize("name", CASES)
def test_the_options_are_those_of_brute_force(name):
    model, data, labels, target = CASES[name]
    ways = assert_as_brute_force(model.fit(data, LABELS[labels]), data, data[:10], target)
    assert ways.method != "search" and ways.found.any() and ways.rows.dtypes.equals(data.dtypes)


@pytest.fixture(scope="module", params=["boosted", "logistic"])
def fitted(request):
    return CASES[request.param][0].fit(GAPPY, LABELS["two"])


@settings(max_examples=15)
@given(
    first=st.integers(0, 390),
    fixed=st.sets(st.sampled_from("abcd"), max_size=2),
    limits=st.fixed_dictionaries(
        {}, optional={"a": st.just((2, 4)), "b": st.just([0.2, 0.5]), "c": st.just(["w", "y"])}
    ),
    directions=st.dictionaries(st.sampled_from("abd"), st.sampled_from(["up", "down"])),
    costs=st.dictionaries(st.sampled_from("abcd"), st.sampled_from([1, 2, 5])),
)
def test_the_rules_are_kept_and_an_absence_is_proven(fitted, first, fixed, limits, directions, costs):
    rules = {"fixed": fixed, "limits": limits, "directions": directions, "costs": costs}
    assert_as_brute_force(fitted, GAPPY, GAPPY[first : first + 2], 1, **rules)


@pytest.mark.parametrize(
    ("model", "labels", "target"),
    [
        (behind(KNeighborsClassifier(algorithm="kd_tree")), "two", 1),
        (behind(LogisticRegression()), "three", 1),
        (behind(LinearRegression()), "number", (1.5, 1.55)),
    ],
)
def test_an_answer_is_called_optimal_only_if_it_is(model, labels, target):
    model.fit(X, LABELS[labels])
    ways = naze.counterfactuals(model, X[:12], background=X, target=target)
    assert (ways.found | ways.already).all() and meets(model, ways.rows, target).all()
    fewest = np.array([min(map(by_size, every_way(model, X, X.iloc[i], target))) for i in ways.source])
    proven = ways.optimal[ways.source]
    np.testing.assert_allclose(np.c_[ways.n_changes, ways.distance][proven], fewest[proven], atol=0.002)
    assert np.mean(ways.n_changes == fewest[:, 0]) >= 0.8 and (ways.method != "search" or not proven.any())


@pytest.mark.parametrize("step", [StandardScaler(), PowerTransformer(), FunctionTransformer(np.log1p)])
@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_narrow_stretch_is_found_through_a_pipeline(step, dtype):
    amounts = np.r_[np.random.default_rng(0).integers(0, 5_000_000, 2000), 1_234_566:1_234_569].astype(dtype)[:, None]
    model = make_pipeline(step, DecisionTreeClassifier())
    model.fit(amounts, np.isin(amounts[:, 0], range(1_234_560, 1_234_570)))
    ways = naze.counterfactuals(model, amounts[:3], background=amounts[:1000], target=True)
    assert ways.found.all() and ways.optimal.all() and model.predict(ways.rows).all() and ways.rows.dtype == dtype


def test_nothing_is_proven_behind_the_users_own_step():
    rows = pd.DataFrame({"code": np.random.default_rng(0).integers(0, 10**7, 500)})
    rows.loc[0, "code"] = 7_654_321
    own = FunctionTransformer(lambda frame: frame == 7_654_321)
    model = make_pipeline(own, DecisionTreeClassifier()).fit(rows, rows.index == 0)
    ways = naze.counterfactuals(model, rows[1:2], background=rows[1:], target=True)
    assert not ways.found[0] and not ways.optimal[0]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_ways_of_many_changes_are_those_of_brute_force(n_classes, monkeypatch):
    monkeypatch.setattr("naze.search.leaves.FIRST_ROOM", 2)  # so that the lists must grow
    every = np.array(list(product(range(3), repeat=8)))
    rows = every[np.random.default_rng(0).permutation(len(every))[:1500]]
    score = rows.sum(1) + rows[:, 0] * (rows[:, 1] == 1)
    labels = np.digitize(score, [12] if n_classes == 2 else [8, 12])
    model = RandomForestClassifier(15, random_state=0).fit(rows, labels)
    given, met = every[every.sum(1) < 7][::150], every[model.predict(every) == n_classes - 1]
    ways = naze.counterfactuals(model, given, background=every, target=n_classes - 1)
    best = [min(zip((met != row).sum(1), np.abs(met - row).sum(1) / 3, strict=True)) for row in given]
    assert ways.optimal.all() and ways.n_changes.max() >= 4
    np.testing.assert_allclose(np.c_[ways.n_changes, ways.distance], best)


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), kind=st.sampled_from(["forest", "boosted", "range"]), n_options=st.integers(1, 4))
def test_no_set_is_ruled_out_that_brute_force_would_give(seed, kind, n_options):
    """Deep trees on noisy labels have leaves that contradict each other, and the last column is a category."""
    rng = np.random.default_rng(seed)
    every = np.array(list(product(range(5), repeat=6)))
    rows = every[rng.permutation(len(every))[:400]]
    score = rng.normal(size=(6, 5)).cumsum(1)[np.arange(6), rows].sum(1) + rng.normal(size=len(rows))
    model, labels, target = RandomForestClassifier(9, random_state=0), score > np.quantile(score, 0.8), True
    if kind != "forest":
        model, labels = HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3, learning_rate=0.4), score
        model.set_params(categorical_features=[5])
        target = (np.quantile(score, 0.9), np.quantile(score, 0.92) if kind == "range" else None)
    met = every[meets(model.fit(rows, labels), every, target)]
    given, costs = rows[np.argsort(score)[:200:50]], rng.uniform(0.5, 2, 6)
    wish = {"target": target, "costs": dict(enumerate(costs)), "directions": {0: "up"}, "n_options": n_options}
    ways = naze.counterfactuals(model, given, background=every, **wish)
    assert ways.optimal.all()
    for i in np.flatnonzero(~ways.already):
        moves = met[met[:, 0] >= given[i, 0]] - given[i]
        steps = np.where((np.arange(6) == 5) & (kind != "forest"), moves != 0, np.abs(moves) / 5)
        nearest = pd.Series(steps @ costs).groupby((moves != 0) @ (1 << np.arange(6))).min()
        best = []
        for own, far in sorted(nearest.items(), key=lambda way: (way[0].bit_count(), way[1])):
            best += [] if any(other & own == other for other, _ in best) else [(own, far)]
        found = [(ways.n_changes[k], ways.distance[k]) for k in ways.options_of(i)]
        np.testing.assert_allclose(found, [(own.bit_count(), far) for own, far in best[:n_options]])


def test_a_hard_row_stops_at_its_budget_with_an_answer():
    rows = np.random.default_rng(0).integers(0, 10, (1000, 30))
    model = lightgbm.LGBMRegressor(**LIGHTGBM).fit(rows, rows.sum(1))
    wish = {"background": rows, "target": (model.predict(rows[:1])[0] + 22, None), "budget": 0.001}
    ways, again = (naze.counterfactuals(model, rows[:1], n_jobs=n_jobs, **wish) for n_jobs in (1, 2))
    assert ways.n_changes[0] > 4 and not ways.optimal[0] and model.predict(ways.rows)[0] >= wish["target"][0]
    np.testing.assert_array_equal(ways.rows, again.rows)


def test_a_linear_model_needs_as_many_changes_as_its_closed_form_says():
    rows = np.random.default_rng(0).uniform(0, 1, (500, 20)).round(3)
    weights = np.linspace(-2, 3, 20)
    model = LinearRegression().fit(rows, rows @ weights)
    ways = naze.counterfactuals(model, rows[:5], background=rows, target=(15, None))
    gains = np.maximum((rows.max(0) - rows[:5]) * weights, (rows.min(0) - rows[:5]) * weights)
    reach = (rows[:5] @ weights)[:, None] + np.sort(gains)[:, ::-1].cumsum(1)
    assert ways.optimal.all() and (ways.n_changes == 1 + (reach < 15).sum(1)).all() and ways.n_changes.max() > 3
