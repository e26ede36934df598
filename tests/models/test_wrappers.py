"""What wraps a model is opened, and gives what the wrapper's own predictions give."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RANSACRegressor, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import naze
from tests import oracles

X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd"))
Y = X["a"] * X["b"] + np.sin(X.sum(axis=1)) + X["c"]
TWO, THREE = (Y > 0).astype(int), np.digitize(Y, [-0.7, 0.7])
PLANS = X.assign(d=np.where(X["d"] > 0.5, "pro", np.where(X["d"] > -0.5, "plus", "basic")))
EBM = {"outer_bags": 1, "max_rounds": 15, "smoothing_rounds": 0, "interaction_smoothing_rounds": 0, "n_jobs": 1}


def forest(kind=RandomForestRegressor):
    return kind(4, max_depth=4, random_state=0)


def boosted(kind=xgboost.XGBRegressor):
    return kind(n_estimators=8, max_depth=3, n_jobs=1)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


def encoded(model, columns=("a", "c", "b")):
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), ["d"]), ("passthrough", list(columns)))
    return make_pipeline(encoder, model)


def vote(weights=(1, 3, 2)):
    return VotingRegressor([("f", forest()), ("x", boosted()), ("l", scaled(Ridge()))], weights=list(weights))


class Squared(TransformerMixin, BaseEstimator):
    """A step of the user's own, which needs a frame and keeps no names."""

    def fit(self, rows, y=None):
        self.is_fitted_ = True
        return self

    def transform(self, rows):
        return rows.assign(a=rows["a"] ** 2)


def margins(model):
    return lambda rows: np.stack([each.predict(rows, output_margin=True) for each in model.estimators_], 1)


def second_class(model):
    return lambda rows: model.predict_proba(rows)[:, 1]


def predict(model):
    return model.predict


SUMS = {
    "outputs": (MultiOutputRegressor(boosted()), X, np.c_[Y, X["d"] ** 2], predict),
    "labels": (MultiOutputClassifier(boosted(xgboost.XGBClassifier)), X, np.c_[TWO, X["d"] > 0], margins),
    "one against the rest": (OneVsRestClassifier(boosted(xgboost.XGBClassifier)), X, THREE, margins),
    "forests against the rest": (
        OneVsRestClassifier(forest(RandomForestClassifier)),
        X,
        THREE,
        lambda model: lambda rows: np.stack([second_class(each)(rows) for each in model.estimators_], 1),
    ),
    "vote": (vote(), X, Y, predict),
    "vote after steps that drop a column": (encoded(vote(), ["c", "a"]), PLANS, Y, predict),
    "vote of Pipelines": (VotingRegressor([("f", encoded(forest())), ("l", encoded(Ridge()))]), PLANS, Y, predict),
    "member with its own step": (
        VotingRegressor([("s", make_pipeline(Squared(), vote())), ("l", Ridge())]),
        X,
        Y,
        predict,
    ),
    "nested": (MultiOutputRegressor(scaled(vote())), X, np.c_[Y, X["d"]], predict),
    "soft vote of forests": (
        VotingClassifier([("f", forest(RandomForestClassifier)), ("out", "drop")], voting="soft", weights=[2, 1]),
        X,
        TWO,
        second_class,
    ),
    "stack": (StackingRegressor([("f", forest()), ("x", boosted())], cv=2, passthrough=True), X, Y, predict),
    "stack of classifiers": (
        StackingClassifier([("f", forest(RandomForestClassifier))], cv=2),
        X,
        THREE,
        lambda model: model.decision_function,
    ),
    "scaled target": (TransformedTargetRegressor(forest(), transformer=StandardScaler()), X, 9 * Y + 5, predict),
    "RFE": (RFE(forest(), n_features_to_select=3), X, Y, predict),
    "RFECV": (RFECV(Ridge(), cv=2), X, Y, predict),
    "RANSAC": (RANSACRegressor(random_state=0), X, Y, predict),
    "EBM": (ExplainableBoostingRegressor(interactions=[(0, 1), (2, 3), (0, 1, 3)], **EBM), PLANS, Y, predict),
    "EBM of classes": (
        ExplainableBoostingClassifier(interactions=0, **EBM),
        PLANS.assign(a=X["a"].where(X["a"] < 0.1)),
        THREE,
        lambda model: model.decision_function,
    ),
}


@pytest.mark.filterwarnings("ignore:.*(multiclass|issing values|nteractions):UserWarning")
@pytest.mark.parametrize("name", SUMS)
def test_a_sum_gets_exact_values_and_pairs_without_sampling(name):
    model, data, y, output = SUMS[name]
    output, rows, background = output(model.fit(data, y)), data[:2], data[5:25]
    why = naze.shap(model, rows, background=background)
    assert why.method in ("tree", "linear")
    assert not why.std_error.any()
    np.testing.assert_allclose(why.values, oracles.marginal(output, rows, background), atol=1e-5)
    np.testing.assert_allclose(why.base_values[0], output(background).mean(0), atol=1e-5)
    pairs = oracles.marginal(output, rows, background, solve=oracles.interactions)
    np.testing.assert_allclose(naze.shap_interactions(model, rows, background=background).values, pairs, atol=1e-5)
    explain = pickle.loads(pickle.dumps(naze.Explainer(model, background=background, groups={"ab": ["a", "b"]})))
    grouped = oracles.marginal(output, rows, background, [0, 0, 1, 2])
    np.testing.assert_allclose(explain(rows).values, grouped, atol=1e-5)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.lists(st.floats(0.1, 5), min_size=3, max_size=3))
def test_a_vote_has_the_weighted_mean_of_its_members_values(weights):
    model = vote(weights).fit(X, Y)
    each = [naze.shap(member, X[:3], background=X).values for member in model.estimators_]
    found = naze.shap(FrozenEstimator(model), X[:3], background=X)
    np.testing.assert_allclose(found.values, np.average(each, 0, weights), atol=1e-6)


def test_one_booster_for_each_output_needs_no_background():
    model = MultiOutputRegressor(boosted()).fit(X, np.c_[Y, X["d"] ** 2])
    own = [each.get_booster().predict(xgboost.DMatrix(X[:5]), pred_contribs=True)[:, :-1] for each in model.estimators_]
    np.testing.assert_allclose(naze.shap(model, X[:5]).values, np.stack(own, -1), atol=1e-5)
    np.testing.assert_allclose(naze.shap(model, X[:5], target=1).values, own[1], atol=1e-5)


def test_a_vote_with_a_linear_member_asks_for_a_background():
    with pytest.raises(naze.NazeError, match="Pass background="):
        naze.shap(vote().fit(X, Y), X[:2])


def test_the_errors_of_sampled_members_go_through_the_sum():
    model = vote().fit(X, Y)
    truth = naze.shap(model, X[:30], background=X).values
    # The rows of one call share their draw, so they are covered or missed together.
    draws = [naze.shap(model, X[:30], background=X, n_samples=64, random_state=seed) for seed in range(20)]
    assert all(found.std_error.min() > 0 for found in draws)
    assert np.mean([np.abs(found.values - truth) <= 1.96 * found.std_error for found in draws]) > 0.92


def test_a_member_that_changes_its_librarys_prediction_is_still_explained():
    class Clipped(GradientBoostingRegressor):
        def predict(self, rows):
            return super().predict(rows).clip(0)

    model = VotingRegressor([("c", Clipped(n_estimators=5)), ("f", forest())]).fit(X, Y)
    with pytest.warns(naze.NazeWarning, match="black box"):
        why = naze.shap(model, X[:4], background=X[:20])
    np.testing.assert_allclose(why.values, oracles.marginal(model.predict, X[:4], X[:20]), atol=1e-6)


@pytest.mark.parametrize("objective", ["regression", "binary"])
def test_a_cv_booster_is_the_mean_of_its_folds(objective):
    options = {"objective": objective, "verbose": -1, "num_threads": 1}
    model = lightgbm.cv(options, lightgbm.Dataset(X, TWO), 5, nfold=3, return_cvbooster=True)["cvbooster"]
    own = np.mean(model.predict(X[:5], pred_contrib=True), 0)
    np.testing.assert_allclose(naze.shap(model, X[:5]).values, own[:, :-1], atol=1e-8)
    shares = [gain / gain.sum() for gain in model.feature_importance("gain")]
    np.testing.assert_allclose(naze.impurity_importance(model).values, np.mean(shares, 0))
    assert naze.permutation_importance(model, X, TWO).values.argmax() == 2


def test_an_ebm_without_a_background_is_explained_against_its_training_rows():
    model = ExplainableBoostingRegressor(interactions=[(0, 3)], **EBM).fit(PLANS, Y)
    rows = PLANS[:2].assign(d=["pro", "never seen"])
    why = naze.shap(model, rows)
    assert why.absent == "marginal"
    np.testing.assert_allclose(why.values, oracles.marginal(model.predict, rows, PLANS), atol=1e-8)
    assert naze.impurity_importance(model).values.sum() == pytest.approx(model.term_importances().sum())


def test_coefficients_of_a_vote_are_per_unit_of_the_users_columns():
    members = [("plain", LinearRegression()), ("scaled", scaled(Ridge(50)))]
    model = scaled(VotingRegressor(members, weights=[1, 2])).fit(5 * X, Y)
    slopes = model.predict(pd.DataFrame(np.eye(4), columns=X.columns)) - model.predict(0 * X[:1])
    found = naze.coefficients(model, 5 * X)
    assert found.feature_names == tuple("abcd")
    np.testing.assert_allclose(found.values, slopes)
    np.testing.assert_allclose(found.details["per_sd"], slopes * 5 * X.std(ddof=0))


def test_coefficients_of_one_model_for_each_class():
    model = OneVsRestClassifier(LogisticRegression()).fit(X, THREE)
    np.testing.assert_allclose(naze.coefficients(model).values.T, [each.coef_[0] for each in model.estimators_])


def test_what_a_selector_keeps_has_the_names_of_the_users_columns():
    y = 2 * X["b"] > X["d"]
    linear = RFE(LogisticRegression(), n_features_to_select=2).fit(X, y)
    found = naze.coefficients(linear)
    assert found.feature_names == ("b", "d")
    np.testing.assert_allclose(found.values, linear.estimator_.coef_[0])
    gains = naze.impurity_importance(RFE(forest(RandomForestClassifier), n_features_to_select=2).fit(X, y))
    np.testing.assert_array_equal(gains.values > 0, [False, True, False, True])


def test_what_is_no_sum_has_no_coefficients():
    with pytest.raises(naze.NazeError, match="no coefficients"):
        naze.coefficients(CalibratedClassifierCV(LogisticRegression(), cv=2).fit(X, TWO))


def classifier():
    return boosted(xgboost.XGBClassifier)


def soft_vote(*others):
    members = [classifier(), scaled(LogisticRegression()), *others]
    return VotingClassifier([(str(i), member) for i, member in enumerate(members)], voting="soft")


NO_SUMS = {
    "calibrated": (CalibratedClassifierCV(classifier(), cv=2), X, TWO),
    "isotonic, three classes": (
        CalibratedClassifierCV(forest(RandomForestClassifier), method="isotonic", cv=2),
        X,
        THREE,
    ),
    "temperature": (CalibratedClassifierCV(LinearSVC(), method="temperature", ensemble=False, cv=2), X, TWO),
    "temperature of probabilities": (CalibratedClassifierCV(classifier(), method="temperature", cv=2), X, THREE),
    "temperature of two classes": (CalibratedClassifierCV(classifier(), method="temperature", cv=2), X, TWO),
    "calibrated linear model": (CalibratedClassifierCV(LogisticRegression(), cv=2), X, THREE),
    "soft vote after steps": (encoded(soft_vote(), ["c", "a"]), PLANS, TWO),
    "soft vote with a black box": (soft_vote(KNeighborsClassifier()), X, THREE),
    "stack": (StackingClassifier([("x", classifier()), ("v", soft_vote())], cv=2, passthrough=True), X, TWO),
    "one against the rest": (OneVsRestClassifier(classifier()), X, THREE),
    "transformed target": (TransformedTargetRegressor(vote(), func=np.log, inverse_func=np.exp), X, np.exp(Y / 2)),
}


@pytest.mark.parametrize("name", NO_SUMS)
def test_what_is_no_sum_keeps_its_quantity_and_converges(name):
    model, data, y = NO_SUMS[name]
    model.fit(data, y)
    is_regressor = not hasattr(model, "predict_proba")
    output = model.predict if is_regressor else second_class(model) if y is TWO else model.predict_proba
    rows, background = data[:10], pd.concat([data] * 5)
    truth = oracles.marginal(output, rows, data)
    scale = "prediction" if is_regressor else "probability"
    why = naze.shap(model, rows, background=background, scale=scale)
    assert why.diagnostics["converged"].all()
    assert np.mean(np.abs(why.values - truth) <= 1.96 * why.std_error + 1e-7) >= 0.88
    np.testing.assert_allclose(why.values.sum(1), truth.sum(1), atol=1e-6)
    guided, plain = (
        naze.shap(model, rows, background=background, scale=scale, n_samples=2000, method=method)
        for method in ("auto", "kernel")
    )
    assert guided.diagnostics["model_rows"].max() <= 2000
    assert np.std(guided.values - truth) < np.std(plain.values - truth)


@pytest.mark.parametrize("name", ["outputs", "vote after steps that drop a column", "calibrated", "stack"])
def test_effects_and_importance_through_the_members_are_those_of_the_wrapper(name):
    model, data, y, *_ = (SUMS | NO_SUMS)[name]
    model.fit(data, y)
    output = second_class(model) if hasattr(model, "predict_proba") else model.predict
    for method in (naze.partial_dependence, naze.ale):
        for column in "abd":
            ours, theirs = (method(each, data, column).average for each in (model, lambda rows: output(rows)))
            np.testing.assert_allclose(ours, theirs, atol=1e-5)
    ours = naze.permutation_importance(model, data, y)
    theirs = naze.permutation_importance(model, data, y, scoring=lambda fitted, rows, y: fitted.score(rows, y))
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-5)


def test_a_cv_booster_of_counts_is_on_the_log_scale_and_is_called_by_its_name():
    options = {"objective": "poisson", "verbose": -1, "num_threads": 1}
    model = lightgbm.cv(options, lightgbm.Dataset(X, TWO), 5, nfold=3, return_cvbooster=True)["cvbooster"]
    why = naze.shap(model, X[:5])
    assert why.scale == "log"
    np.testing.assert_allclose(why.prediction, np.log(model.predict(X[:5])).mean(0))
    with pytest.raises(naze.UnsupportedModelError, match="not for CVBooster"):
        naze.shap(model, X[:5], offset=1.0)


def test_several_outputs_of_three_classes_are_scored_as_the_model_scores_them():
    y = np.column_stack([TWO, np.digitize(Y, np.quantile(Y, [0.3, 0.6]))])
    model = MultiOutputClassifier(RandomForestClassifier(3, max_depth=3, random_state=0)).fit(X, y)
    found = naze.permutation_importance(model, X, y, n_repeats=1)
    assert (found.scale, found.diagnostics["score"]) == ("accuracy", pytest.approx(model.score(X, y)))


def test_a_stack_of_forests_says_why_it_has_no_gain():
    model = StackingClassifier([("forest", RandomForestClassifier(3, random_state=0))], cv=2).fit(X, TWO)
    with pytest.raises(naze.UnsupportedModelError, match="no fixed shares"):
        naze.impurity_importance(model)
