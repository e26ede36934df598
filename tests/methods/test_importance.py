import warnings

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble, inspection, metrics
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import naze
from naze.methods.influence import INFLUENCES

X = np.random.default_rng(0).normal(size=(600, 4))
z = 2 * X[:, 0] + X[:, 1] * X[:, 2]


def test_coefficients_are_per_original_unit_and_level(customers):
    frame, y = customers
    numbers = make_pipeline(SimpleImputer(add_indicator=True), MinMaxScaler(), StandardScaler())
    encode = make_column_transformer((OneHotEncoder(drop="first"), ["plan"]), (numbers, ["tenure", "monthly fee"]))
    model = make_pipeline(encode, LogisticRegression()).fit(frame, y)
    table, row = naze.coefficients(model, frame).to_frame(), frame[:1].assign(plan="NA")

    def change(**cells):
        return (model.decision_function(row.assign(**cells)) - model.decision_function(row))[0]

    assert table.loc["tenure", "coefficient"] == pytest.approx(change(tenure=row["tenure"] + 1))
    assert table.loc["plan = pro", "odds_ratio"] == pytest.approx(np.exp(change(plan="pro")))
    per_sd = change(tenure=row["tenure"] + frame["tenure"].std(ddof=0))
    assert table.loc["tenure", "per_sd"] == pytest.approx(per_sd) and "monthly fee is missing" in table.index
    assert naze.coefficients(model)["tenure"].details["per_sd"][0] == pytest.approx(per_sd)


def test_coefficients_of_words_and_rules_of_a_tree():
    words = make_pipeline(CountVectorizer(), LinearRegression()).fit(["good day", "bad day", "day"], [1, -2, 0])
    assert naze.coefficients(words).to_frame()["coefficient"].to_dict() == pytest.approx(
        {"bad": -2, "good": 1, "day": 0}
    )
    ages = pd.DataFrame({"age": [10, 20, 40, 50]})
    rules = naze.coefficients(make_pipeline(StandardScaler(), DecisionTreeRegressor()).fit(ages, [1, 1, 5, 5]))
    assert rules.rules() == ["if age <= 30: 1 (50% of cases)", "if age > 30: 5 (50% of cases)"]
    rules.plot().figure.canvas.draw()
    with pytest.raises(naze.UnsupportedModelError, match=r"naze\.surrogate"):
        naze.coefficients(SVC().fit(X, z > 0))


@pytest.mark.parametrize(
    ("model", "own"),
    [
        (
            xgboost.XGBRegressor(n_estimators=9),
            lambda m: [m.get_booster().get_score(importance_type="total_gain").get(f"f{j}", 0) for j in range(4)],
        ),
        (lightgbm.LGBMRegressor(n_estimators=9, importance_type="gain", verbose=-1), lambda m: m.feature_importances_),
        (catboost.CatBoostRegressor(9, verbose=0, allow_writing_files=False), lambda m: m.feature_importances_),
        (
            ensemble.RandomForestRegressor(3),
            lambda m: sum(t.tree_.compute_feature_importances(False) for t in m) * len(X),
        ),
    ],
)
def test_impurity_importance_is_each_librarys_gain(model, own):
    np.testing.assert_allclose(naze.impurity_importance(model.fit(X, z)).values, own(model), rtol=1e-5)


def test_gain_is_summed_to_the_original_columns(pipeline):
    shares = pipeline[-1].feature_importances_
    found = naze.impurity_importance(pipeline).to_frame()["share"]
    assert found[["plan", "地域"]].tolist() == pytest.approx([shares[:4].sum(), shares[4:7].sum()])


@pytest.mark.parametrize(
    ("model", "y", "scoring"),
    [
        (xgboost.XGBClassifier(n_estimators=9), z > 0, "neg_log_loss"),
        (ensemble.RandomForestClassifier(4, random_state=0), np.where(z > 0, "a", "b"), None),
        (FixedThresholdClassifier(lightgbm.LGBMClassifier(n_estimators=9, verbose=-1), threshold=0.7), z > 0, "f1"),
        (ensemble.GradientBoostingRegressor(n_estimators=9), z, "neg_mean_absolute_error"),
        (SVC(), z > 0, "roc_auc"),
    ],
)
def test_permutation_importance_agrees_with_scikit_learn_and_on_every_path(model, y, scoring):
    options = {"scoring": scoring, "n_repeats": 12, "sample_weight": np.abs(X[:, 3])}
    ours = naze.permutation_importance(model.fit(X, y), X, y, **options)
    theirs = inspection.permutation_importance(model, X, y, **options, random_state=0)
    error = np.hypot(ours.details["shuffle_std_error"], theirs.importances_std / np.sqrt(11))
    assert (np.abs(ours.values - theirs.importances_mean) <= 3.5 * error + 1e-12).all()
    scorer = metrics.check_scoring(model, scoring)
    options["scoring"] = lambda *args, **weights: scorer(*args, **weights)
    np.testing.assert_allclose(naze.permutation_importance(model, X, y, **options).values, ours.values, atol=1e-6)


@pytest.mark.parametrize("scoring", ["r2", metrics.make_scorer(metrics.r2_score)], ids=["formula", "blocks"])
def test_the_error_of_permutation_importance_covers_the_importance_on_new_rows(scoring):
    rng = np.random.default_rng(0)
    weights = np.array([1, 0.5, 0.2])
    truth = 2 * weights**2 / (weights @ weights + 1)
    runs = []
    for seed in range(40):
        rows = rng.normal(size=(500, 3))
        y = rows @ weights + rng.normal(size=500)
        runs.append(naze.permutation_importance(lambda r: r @ weights, rows, y, scoring=scoring, random_state=seed))
    misses = np.array([run.values - truth for run in runs])
    errors = np.array([run.std_error for run in runs])
    assert np.mean(np.abs(misses) <= 1.96 * errors) >= 0.9
    assert (errors.mean(0) < 2 * misses.std(0)).all()


@pytest.mark.parametrize("name", INFLUENCES)
def test_a_rows_influence_is_the_slope_of_the_score_in_its_weight(name):
    rows = X[:40].round()
    is_regression = name == "r2" or name.endswith("error")
    y = z[:40] if is_regression else (z[:40] > 0).astype(int)
    model = (LinearRegression() if is_regression else LogisticRegression()).fit(rows, y)
    weights = np.abs(X[:40, 3]) / np.abs(X[:40, 3]).mean()

    def score(each):
        return metrics.get_scorer(name)(model, rows, y, sample_weight=each)

    slopes = [(score(weights * (1 + 1e-6 * own)) - score(weights)) / 1e-6 for own in np.eye(40)]
    influence = INFLUENCES[name]
    found = influence.of(y, getattr(model, influence.methods[0])(rows), weights)
    np.testing.assert_allclose(found / 40, slopes, atol=1e-6)


def test_a_score_that_needs_all_the_rows_has_no_error_and_says_so():
    def scoring(model, rows, _):
        return metrics.r2_score(z, model.predict(rows))

    found = naze.permutation_importance(LinearRegression().fit(X, z), X, z, scoring=scoring)
    assert np.isnan(found.std_error).all() and "error on new rows is unknown" in repr(found)
    assert found.values.argmax() == 0 and found.details["shuffle_std_error"][0] > 0


def test_a_copied_column_adds_nothing_given_its_copy_and_groups_move_together():
    rows, f = np.c_[X[:, :2], X[:, 0]], lambda r: r[:, 0] + r[:, 1] - 0.5 * r[:, 2]
    plain, given = (naze.permutation_importance(f, rows, f(rows), conditional=each).values for each in (False, True))
    assert given[0] < 0.1 * plain[0] and given[1] > 0.7 * plain[1]
    grouped = naze.permutation_importance(f, rows, f(rows), groups={"both": [0, 2]}, n_repeats=50)
    assert grouped.values[0] == pytest.approx(2 * np.var(0.5 * X[:, 0]) / f(rows).var(), rel=0.03)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (z[1:] > 0, {}, "599 entries for 600 rows"),
        (np.where(z > 0, "a", "b"), {}, "classes are"),
        (z > 0, {"scoring": "acuracy"}, "Did you mean"),
        (z > 0, {"scoring": metrics.f1_score}, "make_scorer"),
    ],
)
def test_bad_input(y, options, message):
    with pytest.raises(naze.NazeError, match=message):
        naze.permutation_importance(LogisticRegression().fit(X, z > 0), X, y, **options)


def test_surrogates_recover_planted_rules_and_weights(customers):
    frame = customers[0]

    def stepped(rows):
        return np.where(rows["plan"] == "pro", 9, 2.0 * (rows["tenure"] > 30))

    tree = naze.surrogate(stepped, frame)
    assert tree.fidelity == 1 and tree.to_frame()["output"].to_dict() == {
        "plan ≠ pro and tenure <= 30.5": 0, "plan ≠ pro and tenure > 30.5": 2, "plan = pro": 9,
    }  # fmt: skip
    np.testing.assert_allclose(tree.predict(frame.iloc[:, ::-1]), stepped(frame))
    line = naze.surrogate(
        lambda rows: 0.1 * rows["tenure"] - 3 * rows["monthly fee"].isna() + 1, frame, kind="linear", n_features=2
    )
    assert line.to_frame()["output"].to_dict() == pytest.approx(
        {"intercept": 1, "tenure": 0.1, "monthly fee is missing": -3}
    )
    line.plot().figure.canvas.draw()


def test_fidelity_is_measured_on_unseen_rows():
    noise = naze.surrogate(lambda rows: np.sin(999 * rows.sum(1)), X, max_depth=12)
    assert noise.fidelity < 0 and "poor fit" in repr(noise)


def test_sobol_indices_of_the_ishigami_function():
    rows = np.linspace(-np.pi, np.pi, 20_001)[:, None].repeat(3, 1)
    found = naze.sensitivity(
        lambda r: np.sin(r[:, 0]) * (1 + 0.1 * r[:, 2] ** 4) + 7 * np.sin(r[:, 1]) ** 2, rows, method="sobol"
    )
    v1, v2, v13 = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * (1 / 18 - 1 / 50)
    first, total = np.array([[v1, v2, 0], [v1 + v13, v2, v13]]) / (v1 + v2 + v13)
    assert (np.abs(found.values - total) < 3 * found.std_error).all() and found.std_error.max() < 0.01
    assert (np.abs(found.details["first_order"] - first) < 3 * found.details["first_order_std_error"]).all()


def test_sobol_indices_are_unbiased_on_a_heavy_tail():
    rng = np.random.default_rng(1)
    rows = np.c_[40 * rng.normal(size=20_000), rng.lognormal(0, 2, 20_000)]
    runs = [naze.sensitivity(lambda r: r.sum(1), rows, method="sobol", random_state=seed) for seed in range(60)]
    misses = np.array([run.values for run in runs]) - rows.var(0) / rows.var(0).sum()
    assert np.abs(misses.mean(0)).max() < 0.01
    assert np.mean(np.abs(misses) <= 1.96 * np.array([run.std_error for run in runs])) >= 0.9


def rare_corner(rows):
    return 100.0 * (rows[:, 0] > 0.992) * (rows[:, 1] > 0.992) + rows[:, 2]


def indices_of_the_rare_corner(rows):
    a, b, c = 100.0 * (rows[:, 0] > 0.992), rows[:, 1] > 0.992, rows[:, 2]
    variance = (a**2).mean() * b.mean() - (a.mean() * b.mean()) ** 2 + c.var()
    return np.array([a.var() * b.mean(), b.var() * (a**2).mean(), c.var()]) / variance


def test_a_short_sobol_run_that_misses_a_rare_corner_warns_and_its_errors_cover():
    rows = np.random.default_rng(0).random((3000, 3))
    for seed in range(12):
        with pytest.warns(naze.NazeWarning, match="did not converge"):
            found = naze.sensitivity(rare_corner, rows, method="sobol", n_samples=4096, random_state=seed)
        assert (np.abs(found.values - indices_of_the_rare_corner(rows)) < 3 * found.std_error).all()
        assert found.values.max() <= 1 and "not converged" in repr(found)


@pytest.mark.filterwarnings("ignore:Sobol's indices did not converge")
def test_a_default_sobol_run_grows_until_it_sees_a_rare_corner():
    rows = np.random.default_rng(0).random((3000, 3))
    found = naze.sensitivity(rare_corner, rows, method="sobol", random_state=7)
    np.testing.assert_allclose(found.values, indices_of_the_rare_corner(rows), atol=0.25)


def test_local_slopes_and_morris_effects(customers):
    frame = customers[0].assign(day=pd.date_range("2020-01-01", periods=400))

    def f(rows):
        assert rows["tenure"].dtype == frame["tenure"].dtype
        return 3 * rows["tenure"] - rows["monthly fee"].fillna(0) / 2 + (rows["day"] - frame["day"].min()).dt.days

    a = naze.sensitivity(f, frame)
    assert a.feature_names == ("tenure", "monthly fee", "day") and "'plan'" in repr(a)
    np.testing.assert_allclose(
        a.diagnostics["slopes"], np.c_[np.full(400, 3), -0.5 * frame["monthly fee"].notna(), np.ones(400)]
    )
    cube = np.linspace(0, 1, 10_001)[:, None].repeat(3, 1)
    morris = naze.sensitivity(lambda r: r @ [2, -1, 0], cube, method="morris")
    np.testing.assert_allclose([morris.values, morris.details["mean"]], [[2, 1, 0], [2, -1, 0]], atol=1e-3)


def test_a_printed_importance_says_what_its_error_covers():
    rows = np.random.default_rng(0).normal(size=(60, 3))

    def model(rows):
        return rows @ [1.0, 2, 3]

    shuffled = naze.permutation_importance(model, rows, model(rows))
    assert f"up to {shuffled.std_error.max():.2g}"[:-1] in repr(shuffled) and "and the shuffles)" in repr(shuffled)
    assert "(of the choice of rows)" in repr(naze.shap(model, rows, background=rows).importance())
    assert "(of sampling the inputs)" in repr(naze.sensitivity(model, rows, method="sobol"))
    assert "standard error" not in repr(naze.friedman_h(model, rows))


def test_a_median_that_a_weak_feature_does_not_move_has_no_zero_error():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=400), np.arange(400) < 4]
    y = X[:, 0] + rng.integers(-2, 3, 400)
    found = naze.permutation_importance(
        lambda rows: rows[:, 0] + 9 * rows[:, 1], X, y, scoring="neg_median_absolute_error"
    )
    assert found.values[1] == pytest.approx(0, abs=1e-12)
    assert found.std_error[1] > 0


@pytest.mark.parametrize("scoring", ["precision", "balanced_accuracy"])
def test_errors_cover_where_a_class_is_rare(scoring):
    rng = np.random.default_rng(0)

    def sample(n):
        X = rng.normal(size=(n, 2))
        return X, (X @ [2, 0.5] - 5 + rng.logistic(size=n) > 0).astype(int)

    model, score = LogisticRegression().fit(*sample(3000)), get_scorer(scoring)
    X, y = sample(100_000)
    truth = score(model, X, y) - score(model, np.c_[rng.permutation(X[:, 0]), X[:, 1]], y)
    with warnings.catch_warnings(action="ignore"):  # scikit-learn's, for a sample with no predicted positive
        runs = [naze.permutation_importance(model, *sample(300), scoring=scoring, n_repeats=3) for _ in range(20)]
    assert all(run.std_error.all() for run in runs)
    assert sum(abs(run.values[0] - truth) <= 1.96 * run.std_error[0] for run in runs) >= 17


def test_a_column_that_two_branches_hand_on_has_one_coefficient():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)) * [1, 9], columns=["a", "b"])
    model = make_pipeline(make_union(StandardScaler(), MinMaxScaler()), Ridge()).fit(X, X @ [2, -1])
    found = naze.coefficients(model)
    slopes = [(model.predict(X.assign(**{name: X[name] + 1})) - model.predict(X)).mean() for name in X]
    assert found.feature_names == ("a", "b")
    np.testing.assert_allclose(found.values, slopes)
    np.testing.assert_allclose(found.details["per_sd"], slopes * X.std(ddof=0))


def test_a_surrogates_rules_name_the_class_of_a_probability():
    X = pd.DataFrame({"age": np.arange(20.0, 60)})
    model = DecisionTreeClassifier().fit(X, np.where(X["age"] < 40, "stays", "leaves"))
    assert "100% for “stays”" in naze.surrogate(model, X).rules()[0]
