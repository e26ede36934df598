"""True labels are matched to their rows, and judged by the model's own decisions."""

import html
import json
import re

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from samples import CATBOOST, noise, table
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

import naze


def visible_text(path):
    page = re.sub(r"<(script|style)\b.*?</\1>", " ", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    return html.unescape(re.sub(r"<[^>]+>", " ", page))


def test_report_gives_the_accuracy_at_the_models_own_threshold(tmp_path):
    X = table()
    y = (X["a"] + noise() > 1.5).astype(int)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.05).fit(X, y)
    text = visible_text(naze.report(model, X, y, path=tmp_path / "report.html", include_rows=False))
    shares = np.array(re.findall(r"(\d+(?:\.\d+)?)%", text), float)
    assert np.isclose(shares, 100 * model.score(X, y), rtol=0, atol=0.51).any()


def test_a_rankers_importance_does_not_depend_on_the_scale_of_its_scores():
    X = table()
    y = (X["a"] + 0.3 * noise() > 1).astype(int)
    small, large = (
        lightgbm.LGBMRanker(n_estimators=1, learning_rate=rate, verbose=-1, n_jobs=1).fit(X, y, group=[20] * 20)
        for rate in (0.125, 1.0)
    )
    np.testing.assert_allclose(8 * small.predict(X), large.predict(X))
    first, second = (naze.permutation_importance(each, X, y).values for each in (small, large))
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_a_booster_trained_on_square_roots_is_scored_by_its_own_predictions():
    X = table()
    y = (X["a"] + 5) ** 2
    options = {"objective": "regression", "reg_sqrt": True, "verbose": -1, "num_threads": 1}
    model = lightgbm.train(options, lightgbm.Dataset(X, y), 60)
    shuffled = X.assign(a=np.random.default_rng(1).permutation(X["a"]))
    fall = r2_score(y, model.predict(X)) - r2_score(y, model.predict(shuffled))
    assert naze.permutation_importance(model, X, y).values[0] == pytest.approx(fall, rel=0.25)


def test_labels_in_another_order_are_matched_by_their_index():
    X = table().sample(frac=1, random_state=0)
    y = 2 * X["a"]
    model = LinearRegression().fit(X, y)
    # Shuffling the only cause takes R² from 1 to about -1.
    assert naze.permutation_importance(model, X, y.sort_index()).values[0] == pytest.approx(2, abs=0.4)


def test_a_loaded_catboost_file_has_the_permutation_importance_of_the_model_that_was_saved(tmp_path):
    X = table()
    y = (X["a"] > 0).astype(int)
    catboost.CatBoostClassifier(10, **CATBOOST).fit(X, y).save_model(tmp_path / "model.cbm")
    found = naze.permutation_importance(naze.load_model(tmp_path / "model.cbm"), X, y)
    np.testing.assert_allclose(found.values, [0.5, 0, 0], atol=0.08)  # from always right to guessing


def test_a_report_lists_the_decision_of_a_threshold_wrapper(tmp_path):
    X = table(100)
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(X, np.where(X["a"] > 0, "approve", "no"))
    page = naze.report(model, X, path=tmp_path / "report.html").read_text("utf-8")
    decision = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])["columns"][1]
    listed = [decision["levels"][cell] for cell in decision["cells"]]
    assert listed == model.predict(X).tolist() != model.estimator_.predict(X).tolist()


class Cautious(LogisticRegression):
    """It says 2 as soon as that has one chance in five."""

    def predict(self, X):
        return np.where(self.predict_proba(X)[:, 2] > 0.2, 2, super().predict(X))


def test_reasons_are_for_the_class_that_the_model_itself_gives():
    X = table()
    model = Cautious().fit(X, np.digitize(X["a"] + noise(), [-1, 1]))
    why = naze.shap(model, X, background=X)
    assert (why.predicted().target.astype(int) == model.predict(X)).all()
    reasons = why.reasons(1)
    assert (reasons["outcome"].astype(int) == model.predict(X)[reasons.index]).all()
    assert (model.predict(X) != why.prediction.argmax(1)).any()


def test_a_text_is_explained_for_the_class_that_a_threshold_gives():
    wrapper = FixedThresholdClassifier(LogisticRegression(), threshold=0.1)
    model = make_pipeline(CountVectorizer(), wrapper).fit(["fine day", "cheap pills"], ["ham", "spam"])
    assert naze.occlusion(model, "fine day").target.tolist() == model.predict(["fine day"]).tolist() == ["spam"]


@pytest.mark.parametrize("objective", ["binary:hinge", "reg:squarederror", "binary:logistic"])
def test_a_native_booster_of_two_classes_is_not_scored_by_r2(objective):
    X = table()
    y = (X["a"] + noise() > 0).astype(int)
    model = xgboost.train({"objective": objective}, xgboost.DMatrix(X, y), 5)
    found = naze.permutation_importance(model, X, y)
    if objective == "binary:logistic":
        expected = "accuracy", np.mean((model.predict(xgboost.DMatrix(X)) > 0.5) == y)
    else:
        expected = "roc_auc", roc_auc_score(y, model.predict(xgboost.DMatrix(X), output_margin=True))
    assert (found.scale, found.diagnostics["score"]) == (expected[0], pytest.approx(expected[1], abs=1e-4))


def test_the_outputs_of_a_function_are_not_assumed_to_be_in_the_order_of_the_labels():
    X = table()
    y = np.where(X["a"] > 0, "approve", "decline")
    assert naze.permutation_importance(lambda rows: expit(-rows["a"]), X, y).diagnostics["score"] == 1
    with pytest.raises(naze.DataError, match="which of its outputs stands for which"):
        naze.permutation_importance(lambda rows: expit(rows["a"]), X, y)


@pytest.mark.parametrize(
    ("change", "cause"), [(lambda y: y.reset_index(drop=True), "to_numpy"), (lambda y: y.rename(str), "lacks")]
)
def test_labels_that_cannot_be_matched_safely_are_refused(change, cause):
    X = table().sample(frac=1, random_state=0)
    with pytest.raises(naze.DataError, match=cause):
        naze.permutation_importance(LinearRegression().fit(X, X["a"]), X, change(X["a"]))


def test_targets_weights_and_attributions_are_matched_by_their_index():
    X = table(60).set_axis(np.arange(60)[::-1] * 2)
    y = pd.Series(np.digitize(X["a"], [-0.5, 0.5]), X.index)
    model = LogisticRegression().fit(X, y)
    why = naze.shap(model, X, background=X, target=y.sort_index())
    np.testing.assert_array_equal(why.target, y)
    assert naze.checks.faithfulness(model, why, X.sort_index(), background=X).verdict == "pass"
    weights = X["b"].abs()
    found, expected = (
        naze.permutation_importance(model, X, y, sample_weight=each) for each in (weights.sort_index(), weights)
    )
    np.testing.assert_array_equal(found.values, expected.values)


def test_rows_that_were_numbered_anew_do_not_take_the_first_labels():
    X = table()
    with pytest.raises(naze.DataError, match="only 0, 1, 2"):
        naze.permutation_importance(LinearRegression().fit(X, X["a"]), X[300:].reset_index(drop=True), X["a"])


def test_an_abstention_is_a_decision_and_leaves_the_others_alone():
    class Abstaining(Cautious):
        def predict(self, X):
            return np.where(X["c"] > 1, -1, super().predict(X))

    X = table()
    model = Abstaining().fit(X, np.digitize(X["a"] + noise(), [-1, 1]))
    why, own = naze.shap(model, X, background=X), model.predict(X)
    assert (why.diagnostics["decision"].astype(int) == own).all()
    assert (why.predicted().target.astype(int) == own)[own >= 0].all()
