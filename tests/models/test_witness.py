"""No method gives numbers for a model that the user's own call contradicts."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
from networks import cnn, images, to_tensor
from samples import LIGHTGBM, table
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import naze
from naze.data.containers import as_table
from naze.models.lightgbm.adapter import LightGBMAdapter
from naze.models.sklearn.adapter import EstimatorAdapter
from naze.nets import batches

X = table(120)
Y = X["a"] + X["b"] ** 2

TABLE_METHODS = {
    "shap": lambda model: naze.shap(model, X[:5], background=X),
    "one row": lambda model: naze.shap(model, X[:1], background=X),
    "kernel": lambda model: naze.shap(model, X[:5], background=X, method="kernel"),
    "interactions": lambda model: naze.shap_interactions(model, X[:5], background=X),
    "explainer": lambda model: naze.Explainer(model, background=X),
    "lime": lambda model: naze.lime(model, X[:5], background=X),
    "occlusion": lambda model: naze.occlusion(model, X[:5], background=X),
    "permutation": lambda model: naze.permutation_importance(model, X, Y),
    "dependence": lambda model: naze.partial_dependence(model, X, "a"),
    "ale": lambda model: naze.ale(model, X, "a"),
    "h": lambda model: naze.friedman_h(model, X),
    "surrogate": lambda model: naze.surrogate(model, X),
    "local": lambda model: naze.sensitivity(model, X),
    "sobol": lambda model: naze.sensitivity(model, X, method="sobol"),
    "shortcuts": lambda model: naze.checks.shortcuts(model, X, Y),
    "faithfulness": lambda model: naze.checks.faithfulness(model, np.ones(X.shape), X, background=X),
}


class Exponentiated(lightgbm.LGBMRegressor):
    def predict(self, X):
        return np.exp(super().predict(X))


@pytest.mark.parametrize("name", TABLE_METHODS)
def test_a_subclass_that_changes_the_prediction_is_refused(name):
    with pytest.raises(naze.ModelError, match="Called directly, Exponentiated gives other outputs"):
        TABLE_METHODS[name](Exponentiated(**LIGHTGBM).fit(X, Y))


@pytest.mark.parametrize("name", TABLE_METHODS)
def test_a_model_that_looks_across_rows_is_refused(name):
    centred = make_pipeline(FunctionTransformer(lambda rows: rows - rows.mean()), LinearRegression()).fit(X, Y)
    with pytest.raises(naze.ModelError, match="depends on the other rows"):
        TABLE_METHODS[name](centred)


@pytest.mark.parametrize("rows", [[0], [0, 1]])
def test_the_witness_gets_rows_that_it_may_write_to(rows):
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3, 4]})
    as_table(frame).expendable_rows(np.array(rows))["a"].array[0] = 7
    assert frame["a"].tolist() == [1, 2]


def test_a_random_model_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(naze.ModelError, match="different answers each time"):
        naze.shap(lambda rows: rows["a"] + rng.normal(size=len(rows)), X[:5], background=X)


def test_an_explainer_without_a_background_asks_at_its_first_call_only():
    calls = []

    class Counting(lightgbm.LGBMRegressor):
        def predict(self, X):
            calls.append(len(X))
            return super().predict(X)

    explainer = naze.Explainer(Counting(**LIGHTGBM).fit(X, Y))
    for _ in range(3):
        explainer(X[:4])
    assert len(calls) == 1
    with pytest.raises(naze.ModelError, match="Called directly"):
        naze.Explainer(Exponentiated(**LIGHTGBM).fit(X, Y))(X[:4])


def test_a_slip_in_nazes_own_conversion_is_caught_and_owned_up_to(monkeypatch):
    model = make_pipeline(StandardScaler(), LinearRegression()).fit(X, Y)
    monkeypatch.setattr(EstimatorAdapter, "rows_for", lambda self, rows: rows.cells[:, ::-1])
    with pytest.raises(naze.ModelError, match="Called directly"):
        naze.partial_dependence(model, X, "a")
    monkeypatch.setattr(EstimatorAdapter, "rows_for", lambda self, rows: rows.cells[:, 1:])
    with pytest.raises(naze.ModelError, match="The fault is naze's"):
        naze.shap(model, X, background=X)


def test_a_link_that_does_not_give_the_probabilities_is_not_claimed():
    classes = np.digitize(Y, [0, 1.5])
    one_against_the_rest = SGDClassifier(loss="log_loss", random_state=0).fit(X, classes)
    assert naze.shap(one_against_the_rest, X[:9], background=X).scale == "score"
    assert naze.shap(LogisticRegression().fit(X, classes), X[:9], background=X).scale == "logit"


def test_rows_that_change_their_meaning_when_joined_are_refused():
    whole = X.round().astype(int)
    with pytest.raises(naze.DataError, match="same container and dtypes"):
        naze.shap(lambda rows: rows["a"].astype(str).str.len(), whole[:5], background=X.round(1))


@pytest.mark.parametrize("method", [naze.saliency, naze.grad_cam, naze.integrated_gradients, naze.occlusion])
def test_a_slip_on_the_way_into_a_network_is_caught(method, monkeypatch):
    monkeypatch.setattr(batches.TensorBatch, "_as_given", lambda self, x: 3 * x)
    photo = np.random.default_rng(0).integers(0, 255, (20, 30, 3), np.uint8)
    for net, data in ((cnn(), images()), (naze.Network(cnn(), to_tensor), photo)):
        with pytest.raises(naze.ModelError, match="Called directly"):
            method(net, data)


def test_a_network_that_mixes_its_batch_is_refused():
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 16 * 24, 2), torch.nn.Softmax(0))
    with pytest.raises(naze.ModelError, match="looks across a batch"):
        naze.saliency(net, images(4))


def test_a_wrong_raw_score_is_not_passed_off_as_one_of_unknown_link(monkeypatch):
    model = lightgbm.LGBMClassifier(**LIGHTGBM).fit(X, Y > 1)
    monkeypatch.setattr(LightGBMAdapter, "raw", lambda self, rows: model.predict(rows.cells[:, ::-1], raw_score=True))
    with pytest.raises(naze.ModelError, match="Called directly"):
        naze.shap(model, X[:5], background=X[:5], method="exact")


class Vetoing(LogisticRegression):
    def predict_proba(self, X):
        return np.where(X[["c"]] > 0, [1, 0], super().predict_proba(X))


def test_a_subclass_with_its_own_probabilities_is_explained_by_those_or_not_at_all():
    model = Vetoing().fit(X, Y > 1)
    with pytest.raises(naze.ModelError, match="scale='probability'"):
        naze.shap(model, X, background=X)
    why = naze.shap(model, X[:9], background=X, scale="probability")
    np.testing.assert_allclose(why.prediction, model.predict_proba(X[:9])[:, 1])


def test_an_explainer_compares_its_first_rows_with_the_model():
    class WithRule(GradientBoostingRegressor):
        def predict(self, X):
            return np.where(X["a"] == -999, 50, super().predict(X))

    explainer = naze.Explainer(WithRule(n_estimators=3).fit(X, Y))
    with pytest.raises(naze.UnsupportedModelError, match="misses its own prediction"):
        explainer(X[:1].assign(a=-999))


def test_a_method_of_a_module_is_explained_and_not_its_forward():
    class Scaled(torch.nn.Linear):
        def predict_proba(self, rows):
            return self(10 * torch.tensor(np.asarray(rows)).float()).softmax(1).detach().numpy()

    model = Scaled(3, 2)
    why = naze.shap(model.predict_proba, X[:3], background=X[:9])
    np.testing.assert_allclose(why.prediction, model.predict_proba(X[:3]), atol=1e-6)


def test_rounding_in_32_bits_is_no_mismatch():
    rng = np.random.default_rng(0)
    wide = (100 + rng.normal(size=(400, 30))).astype(np.float32)
    model = Ridge().fit(wide, (wide - 100) @ rng.normal(size=30).astype(np.float32) / 9)
    found = [naze.occlusion(model, wide[i : i + 2], background=wide[:2]).prediction for i in range(0, 400, 2)]
    np.testing.assert_allclose(np.concatenate(found), model.predict(wide), atol=1e-3)


def test_a_network_that_was_confirmed_in_one_way_is_asked_again_in_another():
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 16 * 24, 2), torch.nn.Softmax(0))
    naze.saliency(net, images(4), batch_size=1)
    with pytest.raises(naze.ModelError, match="looks across a batch"):
        naze.saliency(net, images(4))


def test_what_a_report_has_confirmed_is_forgotten_after_it(tmp_path, monkeypatch):
    model = LinearRegression().fit(X, Y)
    naze.report(model, X, Y, path=tmp_path / "report.html")
    monkeypatch.setattr(EstimatorAdapter, "raw", lambda self, rows: 1 + self.estimator.predict(rows.native))
    with pytest.raises(naze.ModelError):
        naze.occlusion(model, X[:5], background=X, scale="raw")
