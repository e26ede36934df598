"""Each library's outputs are named for what they are, and its inputs reach it as the user meant them."""

import copy

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from samples import CATBOOST, LIGHTGBM, noise, table
from scipy.special import expit
from sklearn.cluster import DBSCAN, AffinityPropagation, Birch, KMeans, MeanShift
from sklearn.ensemble import (
    IsolationForest,
)
from sklearn.linear_model import LinearRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import StandardScaler

import naze
from naze.models import registry


def test_renumbering_kmeans_clusters_changes_no_value():
    X = table()
    model = KMeans(4, n_init=1, random_state=0).fit(X)
    renumbered = copy.deepcopy(model)
    renumbered.cluster_centers_ = model.cluster_centers_[[2, 0, 3, 1]]
    first, second = (naze.shap(each, X[:3], background=X[:50]).values for each in (model, renumbered))
    np.testing.assert_allclose(np.sort(abs(first), None), np.sort(abs(second), None), atol=1e-6)


def test_a_wrapper_without_classes_has_its_probability_explained_not_its_labels():
    class Scorer:
        def predict_proba(self, rows):
            p = expit(np.asarray(rows)[:, 0])
            return np.c_[1 - p, p]

        def predict(self, rows):
            return self.predict_proba(rows).argmax(1)

    X = table()
    explained = naze.shap(Scorer(), X[:5], background=X[:50]).prediction.reshape(5, -1)[:, -1]
    np.testing.assert_allclose(explained, expit(X["a"][:5]))


def test_the_probability_of_catboost_with_a_custom_loss_is_its_predict_proba():
    class Loss:
        def calc_ders_range(self, scores, labels, weights):
            return [(labels[i] - 1 / (1 + np.exp(-scores[i])), -0.25) for i in range(len(labels))]

    X = table()
    model = catboost.CatBoostClassifier(8, 0.5, loss_function=Loss(), eval_metric="Logloss", **CATBOOST)
    model.fit(X, (X["a"] > X["b"]).astype(int))
    why = naze.shap(model, X[:5], background=X[:20], scale="probability")
    np.testing.assert_allclose(why.prediction, model.predict_proba(X[:5])[:, 1], atol=1e-6)


@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
def test_the_margin_of_lightgbm_with_a_custom_objective_is_not_called_a_probability():
    X = table()
    model = lightgbm.LGBMClassifier(objective=lambda y, s: (expit(s) - y, expit(s) * expit(-s)), **LIGHTGBM)
    model.fit(X, (X["a"] > X["b"]).astype(int))
    curve = naze.partial_dependence(model, X, "a")
    assert curve.scale == "score" and curve.average.min() < 0


def test_statsmodels_columns_are_matched_by_name():
    import statsmodels.api as sm

    X = table()
    model = sm.OLS(2 * X["a"] + noise(), X).fit()
    reordered = X[["c", "b", "a"]]
    values = naze.shap(model, reordered[:5], background=reordered).to_frame()
    np.testing.assert_allclose(values[["a", "b", "c"]], (X[:5] - X.mean()) * model.params, atol=1e-6)


def test_lightgbm_with_an_ordered_category_beside_a_declared_one_is_explained_as_it_predicts():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"zip": rng.integers(0, 8, 1000), "x": rng.normal(size=1000)})
    X["term"] = pd.Categorical(rng.choice([12, 36, 60], 1000), ordered=True)
    y = 3 * X["zip"].isin([1, 4, 6]) + 2 * X["term"].cat.codes + X["x"]
    model = lightgbm.LGBMRegressor(**LIGHTGBM).fit(X, y, categorical_feature=["zip"])
    np.testing.assert_allclose(naze.shap(model, X[:50], background=X[:50]).prediction, model.predict(X[:50]), atol=1e-6)


def test_a_survival_forest_is_explained_by_its_risk_score():
    from sksurv import ensemble, util

    X = table(200)
    y = util.Surv.from_arrays(noise(200) < 1, np.exp(X["a"]))
    model = ensemble.RandomSurvivalForest(5, max_depth=3, random_state=0).fit(X, y)
    why = naze.shap(model, X[:3], background=X[:30])
    np.testing.assert_allclose(why.base_values + why.values.sum(1), model.predict(X[:3]), rtol=1e-5)


def test_a_working_wrapper_that_keeps_its_best_params_is_explained():
    class Tuned:
        def __init__(self, slope):
            self.best_params_ = {"slope": slope}

        def predict(self, rows):
            return self.best_params_["slope"] * np.asarray(rows)[:, 0]

    X = table()
    np.testing.assert_allclose(
        naze.shap(Tuned(2), X[:5], background=X).values, (X[:5] - X.mean()) * [2, 0, 0], atol=1e-12
    )


def test_a_cluster_is_explained_by_its_distance_or_its_membership():
    X = table()
    means, mixture = KMeans(3, n_init=1, random_state=0).fit(X), GaussianMixture(3, random_state=0).fit(X)
    for model, own, unit in ((means, means.transform, "distance"), (mixture, mixture.predict_proba, "probability")):
        why = naze.shap(model, X[:3], background=X[:20])
        assert (why.scale, why.output_names) == (unit, ("cluster 0", "cluster 1", "cluster 2"))
        np.testing.assert_allclose(why.base_values + why.values.sum(1), own(X[:3]), atol=1e-9)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda X: DBSCAN().fit(X), "only a cluster's number"),
        (lambda X: KMeans(2, n_init=1).fit(X).predict, "labels only"),
        (lambda X: IsolationForest(n_estimators=3).fit(X).predict, "labels only"),
        (lambda X: lightgbm.LGBMClassifier(**LIGHTGBM).fit(X, X["a"] > 0).predict, "labels only"),
        (lambda X: LocalOutlierFactor().fit(X), "novelty=True"),
        (lambda X: StandardScaler().fit(X), "makes no predictions"),
        (lambda X: GridSearchCV(LinearRegression(), {"positive": [True]}, refit=False).fit(X, X["a"]), "refit=True"),
    ],
)
def test_what_gives_no_quantity_is_refused_for_its_true_reason(make, cause):
    X = table(60)
    with pytest.raises(naze.ModelError, match=cause):
        naze.shap(make(X), X[:2], background=X)


def test_whole_numbers_are_not_taken_for_codes_where_xgboost_kept_no_labels():
    X = table().assign(term=pd.Categorical([1, 2, 3, 3] * 100))
    codes = X.assign(term=X["term"].cat.codes).to_numpy()
    as_before_3_1 = xgboost.DMatrix(
        codes, X["term"] == 1, feature_names=list(X), feature_types=["q", "q", "q", "c"], enable_categorical=True
    )
    model = xgboost.train({}, as_before_3_1, 5)
    for rows in (X, codes):
        np.testing.assert_allclose(naze.shap(model, rows).prediction, model.predict(as_before_3_1), atol=1e-6)
    with pytest.raises(naze.DataError, match="labels of column 'term'"):
        naze.shap(model, X.astype({"term": int}))


def test_a_registered_adapter_serves_every_table_method(monkeypatch):
    class Scorecard:
        def chance(self, rows):
            return expit(2 * rows["a"] - rows["b"])

    monkeypatch.setattr(registry, "_ADAPTERS", list(registry._ADAPTERS))

    @naze.register_adapter
    class ScorecardAdapter(naze.Adapter):
        unit, classes, feature_names = "probability", ("bad", "good"), ("a", "b")

        @classmethod
        def accepts(cls, estimator):
            return isinstance(estimator, Scorecard)

        def predict(self, rows):
            return self.estimator.chance(rows)

    X, model = table(), Scorecard()
    why = naze.shap(model, X[:4], background=X, target="bad")
    assert (why.scale, why.feature_names) == ("probability", ("a", "b"))
    np.testing.assert_allclose(why.base_values + why.values.sum(1), 1 - model.chance(X[:4]))
    y = np.where(model.chance(X) > 0.5, "good", "bad")
    assert naze.permutation_importance(model, X, y).diagnostics["score"] == 1
    with pytest.raises(naze.ArgumentError, match="lacks accepts and predict"):
        naze.register_adapter(type("Empty", (naze.Adapter,), {}))


def test_a_formula_of_statsmodels_takes_only_its_own_columns_and_gives_probabilities():
    from statsmodels.formula.api import logit

    X = table().assign(y=lambda rows: (rows["a"] + noise() > 0).astype(int))
    model = logit("y ~ a + np.abs(b)", X).fit(disp=0)
    why = naze.shap(model, X[:4], background=X[:20], scale="probability")
    assert (why.feature_names, why.scale) == (("a", "b"), "probability")
    np.testing.assert_allclose(why.prediction, model.predict(X[:4]))


def test_coefficients_that_are_not_the_slopes_of_the_output_are_refused():
    class Exponential(LinearRegression):
        def predict(self, rows):
            return np.exp(super().predict(rows))

    X = table(100)
    with pytest.raises(naze.UnsupportedModelError, match="not the slopes"):
        naze.coefficients(Exponential().fit(X, 5 * X["a"]))


@pytest.mark.parametrize("model", [MeanShift(bandwidth=1.5), AffinityPropagation(random_state=0), Birch()], ids=repr)
def test_the_nearest_cluster_is_the_one_that_the_clusterer_predicts(model):
    X = table(40)
    why = naze.shap(model.fit(X), X, background=X[:5])
    assert why.scale == "distance" and len(why.output_names) > 1
    np.testing.assert_array_equal(why.prediction.argmin(1), model.predict(X))


def test_the_reasons_of_a_detector_whose_score_is_high_for_odd_rows_say_what_makes_them_odd():
    from pyod.models.pca import PCA

    X = table(200).to_numpy().copy()
    X[0] = 0, 9, 0
    model = PCA().fit(X)
    why = naze.shap(model, X[:1], background=X)
    np.testing.assert_allclose(why.prediction, model.decision_function(X[:1]))
    assert why.reasons(1)[["outcome", "feature"]].to_numpy().tolist() == [["outlier", "x1"]]
    assert naze.permutation_importance(model, X, model.labels_).diagnostics["score"] == pytest.approx(1)


def test_the_decision_of_catboosts_own_threshold_is_kept_as_its_label():
    X = table()
    model = catboost.CatBoostClassifier(9, **CATBOOST).fit(X, (X["a"] + noise() > 0).astype(int))
    model.set_probability_threshold(0.4)
    np.testing.assert_array_equal(naze.shap(model, X).diagnostics["decision"], model.predict(X))


@pytest.mark.parametrize("loss", ["Cox", "RMSEWithUncertainty", "Poisson"])
def test_the_prediction_of_catboost_is_what_its_predict_gives(loss):
    X = table()
    model = catboost.CatBoostRegressor(9, loss_function=loss, **CATBOOST).fit(X, np.exp(X["a"]))
    why = naze.shap(model, X[:3], background=X[:5], scale="prediction")
    np.testing.assert_allclose(why.prediction, model.predict(X[:3]))


@pytest.mark.parametrize("n_rows", [1, 2])
def test_a_detector_that_scores_a_row_against_its_batch_is_refused(n_rows):
    from pyod.models.ecod import ECOD

    X = table(600).to_numpy()
    model = ECOD().fit(X)
    with pytest.raises(naze.UnsupportedModelError, match="other rows"):
        naze.shap(model, X[:n_rows], background=X[-20:])
    with pytest.raises(naze.ModelError, match="other rows"):
        naze.shap(lambda rows: model.decision_function(rows), X[:n_rows], background=X[-20:])
