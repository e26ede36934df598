"""Survival models of four libraries, against their own predictions and scores."""

import pickle
from pathlib import Path

import lifelines
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xgboost
from command import run  # noqa: F401
from oracles import marginal
from samples import noise, table
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv import ensemble, linear_model, svm, tree
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

import naze

X = table(150)
DATA = X.assign(
    plan=["basic", "plus", "pro"] * 50,
    time=np.ceil(5 * np.exp(0.4 * X["b"] - X["a"] + noise(150) / 3)),
    event=np.random.default_rng(2).random(150) < 0.7,
)
Y = Surv.from_dataframe("event", "time", DATA)
FEW = {"n_estimators": 5, "random_state": 0}


@pytest.mark.parametrize(
    ("model", "method", "unit"),
    [
        (make_pipeline(StandardScaler(), linear_model.CoxPHSurvivalAnalysis()), "linear", "log-hazard"),
        (linear_model.CoxnetSurvivalAnalysis(), "linear", "log-hazard"),
        (linear_model.IPCRidge(), "linear", "log-time"),
        (svm.FastSurvivalSVM(), "linear", "risk"),
        (svm.FastSurvivalSVM(rank_ratio=0.2, fit_intercept=True), "linear", "log-time"),
        (svm.NaiveSurvivalSVM(), "linear", "risk"),
        (svm.FastKernelSurvivalSVM(kernel="rbf", max_iter=3), "exact", "risk"),
        (tree.SurvivalTree(max_depth=3), "tree", "risk"),
        (ensemble.RandomSurvivalForest(**FEW), "tree", "risk"),
        (ensemble.ExtraSurvivalTrees(**FEW, low_memory=True), "tree", "risk"),
        (ensemble.GradientBoostingSurvivalAnalysis(**FEW), "tree", "log-hazard"),
        (ensemble.GradientBoostingSurvivalAnalysis(**FEW, dropout_rate=0.3), "tree", "log-hazard"),
        (ensemble.GradientBoostingSurvivalAnalysis(**FEW, loss="ipcwls"), "tree", "log-time"),
        (ensemble.GradientBoostingSurvivalAnalysis(**FEW, loss="squared"), "tree", "log-time"),
        (ensemble.ComponentwiseGradientBoostingSurvivalAnalysis(**FEW), "linear", "log-hazard"),
    ],
    ids=lambda each: each if isinstance(each, str) else type(each).__name__,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_survival_gets_exact_values_and_its_own_score(model, method, unit):
    rows = X.to_numpy()
    model.fit(rows, Y)
    unlinked = np.log if unit == "log-time" else np.asarray
    why = naze.shap(model, rows[:2], background=rows[:10])
    assert (why.method, why.scale) == (method, unit)
    expected = marginal(lambda cells: unlinked(model.predict(cells))[:, None], rows[:2], rows[:10])
    np.testing.assert_allclose(why.values, expected[..., 0], atol=1e-6)
    found = naze.permutation_importance(model, rows, Y, n_repeats=1)
    assert (found.scale, found.diagnostics["score"]) == ("concordance", pytest.approx(model.score(rows, Y)))


def fitted(fitter, columns=("a", "b", "c"), **options):
    return fitter.fit(DATA[[*columns, "time", "event"]], "time", "event", **options)


WITH_PLAN = ("a", "b", "c", "plan")
LIFELINES = {
    "cox": (lambda: fitted(lifelines.CoxPHFitter()), "linear"),
    "strata": (lambda: fitted(lifelines.CoxPHFitter(), WITH_PLAN, strata="plan"), "linear"),
    "formula": (lambda: fitted(lifelines.CoxPHFitter(), WITH_PLAN, formula="a + I(b**2) + plan"), "linear"),
    "interaction": (lambda: fitted(lifelines.CoxPHFitter(), WITH_PLAN, formula="a * plan"), "exact"),
    "weibull": (lambda: fitted(lifelines.WeibullAFTFitter(), WITH_PLAN, formula="a + plan"), "linear"),
    "log-normal": (lambda: fitted(lifelines.LogNormalAFTFitter()), "linear"),
    "log-logistic": (lambda: fitted(lifelines.LogLogisticAFTFitter()), "linear"),
    "ancillary": (lambda: fitted(lifelines.WeibullAFTFitter(), ancillary=True), "exact"),
}


@pytest.mark.parametrize("kind", LIFELINES)
def test_lifelines_is_explained_as_it_predicts_and_scored_as_it_scores(kind):
    fit, method = LIFELINES[kind]
    model = fit()
    why = naze.shap(model, DATA[:5], background=DATA[:20])
    is_cox = isinstance(model, lifelines.CoxPHFitter)
    own = np.log(model.predict_partial_hazard(DATA[:5]) if is_cox else model.predict_median(DATA[:5]))
    assert (why.method, why.scale) == (method, "log-hazard" if is_cox else "log-time")
    np.testing.assert_allclose(why.base_values + why.values.sum(1), own, atol=1e-9)
    found = naze.permutation_importance(model, DATA, DATA[["time", "event"]], n_repeats=1)
    assert found.diagnostics["score"] == pytest.approx(model.score(DATA, "concordance_index"))
    assert found.to_frame().index[0] == "a"


def test_a_model_of_whole_curves_is_explained_by_its_expected_time():
    model = fitted(lifelines.AalenAdditiveFitter(coef_penalizer=1))
    why = naze.shap(model, X[:2], background=X[:5])
    assert why.scale == "time"
    np.testing.assert_allclose(why.base_values + why.values.sum(1), model.predict_expectation(X[:2]))


def test_hazard_ratios_and_reasons_are_those_of_a_cox_model():
    model = LIFELINES["formula"][0]()
    found = naze.coefficients(model)
    np.testing.assert_allclose(found.details["hazard_ratio"], model.hazard_ratios_[list(found.feature_names)])
    worst = DATA.nlargest(1, "a")
    reason = naze.shap(model, worst, background=DATA).reasons(1).iloc[0]
    assert (reason["outcome"], reason["feature"]) == ("earlier event", "a")


def test_the_cox_models_of_statsmodels_and_xgboost_are_scored_by_concordance():
    cox = smf.phreg("time ~ a + plan", DATA, status=DATA["event"].to_numpy()).fit()
    signed = DATA["time"].where(DATA["event"], -DATA["time"])
    booster = xgboost.XGBRegressor(objective="survival:cox", n_estimators=3, n_jobs=1).fit(X, signed)
    for model, y, risks in [(cox, Y, cox.predict().predicted_values), (booster, signed, booster.predict(X))]:
        expected = concordance_index_censored(DATA["event"], DATA["time"], np.asarray(risks))[0]
        assert naze.permutation_importance(model, DATA, y).diagnostics["score"] == pytest.approx(expected)


def test_a_report_states_the_concordance(tmp_path):
    model = fitted(lifelines.CoxPHFitter())
    page = naze.report(model, DATA, Y, path=tmp_path / "report.html").read_text()
    assert f"{model.concordance_index_:.1%}" in page and "no event by" in page


@pytest.mark.parametrize(
    "y", [DATA["time"], DATA[["time", "a"]], DATA[["plan", "event"]], pd.DataFrame(np.ones((150, 2)))]
)
def test_labels_that_do_not_tell_time_from_event_are_refused(y):
    with pytest.raises(naze.DataError, match="whether its event was seen"):
        naze.permutation_importance(fitted(lifelines.CoxPHFitter()), X, y)


def test_a_single_curve_and_an_unfitted_model_are_refused():
    for model, cause in [(lifelines.KaplanMeierFitter(), "one curve"), (lifelines.CoxPHFitter(), "not fitted")]:
        with pytest.raises(naze.ModelError, match=cause):
            naze.shap(model, X, background=X)


def test_a_survival_forest_has_no_gain():
    with pytest.raises(naze.UnsupportedModelError, match="log-rank"):
        naze.impurity_importance(ensemble.RandomSurvivalForest(**FEW).fit(X, Y))


@pytest.mark.parametrize("events", [int, bool])
def test_the_command_line_takes_times_and_events(events, run):  # noqa: F811
    model = fitted(lifelines.CoxPHFitter())
    Path("cox.pkl").write_bytes(pickle.dumps(model))
    DATA.astype({"event": events}).to_csv("rows.csv", index=False)
    labels = ("--label", "time", "--event", "event")
    done = run(
        "importance", "cox.pkl", "rows.csv", "--trust-pickle", "--method", "permutation", *labels, "--out", "a.npz"
    )
    assert done.code == 0, done.err
    assert naze.load("a.npz").diagnostics["score"] == pytest.approx(model.concordance_index_)


@pytest.mark.parametrize(
    "fit",
    [
        lambda: lifelines.CoxPHFitter().fit(DATA, "time", "event", formula="c + a + b"),
        lambda: lifelines.WeibullAFTFitter().fit(DATA[["c", "a", "b", "time", "event"]], "time", "event"),
        lambda: smf.ols("time ~ c + a + b", DATA).fit(),
    ],
    ids=["a Cox formula", "sorted columns", "a formula of statsmodels"],
)
def test_an_array_is_refused_where_the_order_of_the_columns_is_not_the_user_s(fit):
    rows = X[["c", "a", "b"]]
    with pytest.raises(naze.DataError, match="finds its columns by name"):
        naze.shap(fit(), rows.to_numpy()[:2], background=rows)


def test_a_dict_gets_its_values_in_the_order_of_the_formula():
    wide = DATA.assign(d=X["a"] ** 2, e=X["b"] ** 2)
    model = lifelines.CoxPHFitter().fit(wide, "time", "event", formula="e + c + a + d + b")
    assert naze.shap(model, wide.iloc[0].to_dict(), background=wide).feature_names == tuple("ecadb")
