"""statsmodels' results, against their own predictions and parameters."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula
import statsmodels.formula.api as smf
from oracles import marginal
from samples import noise, table
from scipy.special import expit, ndtr, softmax
from sklearn.metrics import roc_auc_score
from statsmodels.miscmodels.ordinal_model import OrderedModel

import naze

X = table(300).assign(plan=["basic", "plus", "pro"] * 100)
SIGNAL = X["a"] - 0.5 * X["b"] + (X["plan"] == "pro") + noise(300)
DATA = X.assign(
    y=SIGNAL,
    yes=(SIGNAL > 0).astype(int),
    word=np.where(SIGNAL > 0, "stay", "leave"),
    truth=SIGNAL > 0,
    grade=np.digitize(SIGNAL, [-1, 1]) * 2 + 1,
    visits=np.random.default_rng(0).poisson(np.exp(SIGNAL / 4)),
)
TERMS = " ~ a + np.abs(b) + I(a**2) + C(plan)"
BINOMIAL = sm.families.Binomial()


def same(values):
    return values


FITS = {
    "ols": (lambda: smf.ols("y" + TERMS, DATA).fit(), "prediction", same),
    "splines": (lambda: smf.ols("y ~ bs(a, df=4) + center(b) + plan - 1", DATA).fit(), "prediction", same),
    "robust": (lambda: smf.rlm("y" + TERMS, DATA).fit(), "prediction", same),
    "quantile": (lambda: smf.quantreg("y" + TERMS, DATA).fit(q=0.7), "prediction", same),
    "mixed": (lambda: smf.mixedlm("y" + TERMS, DATA, groups=np.arange(300) // 30).fit(), "prediction", same),
    "logit": (lambda: smf.logit("yes" + TERMS, DATA).fit(disp=0), "log-odds", expit),
    "probit": (lambda: smf.probit("yes" + TERMS, DATA).fit(disp=0), "score", ndtr),
    "binomial": (lambda: smf.glm("word" + TERMS, DATA, family=BINOMIAL).fit(), "log-odds", expit),
    "gaussian": (lambda: smf.glm("y" + TERMS, DATA).fit(), "prediction", same),
    "poisson": (lambda: smf.glm("visits" + TERMS, DATA, family=sm.families.Poisson()).fit(), "log", np.exp),
    "negative binomial": (lambda: smf.negativebinomial("visits" + TERMS, DATA).fit(disp=0), "log", np.exp),
    "multinomial": (lambda: smf.mnlogit("grade" + TERMS, DATA).fit(disp=0), "logit", lambda s: softmax(s, -1)),
}


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", FITS)
def test_a_formula_without_interactions_gets_linear_shap_in_the_users_columns(kind):
    fit, unit, link = FITS[kind]
    model = fit()
    why = naze.shap(model, DATA[:4], background=DATA[:30])
    assert (why.method, why.scale, why.feature_names) == ("linear", unit, ("a", "b", "plan"))
    np.testing.assert_allclose(link(why.base_values + why.values.sum(1)), model.predict(DATA[:4]), atol=1e-9)
    np.testing.assert_allclose(why.values, naze.shap(model, X[:4], background=X[:30], method="exact").values, atol=1e-9)
    found = naze.coefficients(model)
    own = model.params.loc[list(found.feature_names)]
    np.testing.assert_allclose(found.values[:, 1:] if kind == "multinomial" else found.values, own)


@pytest.mark.parametrize("engine", ["patsy", "formulaic"])
@pytest.mark.parametrize("terms", ["a * b + np.exp(c)", "a + np.abs(b) + C(plan, Sum) + c", "a:plan + b + c"])
def test_any_formula_gets_the_values_of_brute_force(terms, engine, monkeypatch):
    monkeypatch.setattr(statsmodels.formula.options, "formula_engine", engine)
    model = smf.ols(f"y ~ {terms}", DATA).fit()
    columns = list(X) if "plan" in terms else list("abc")
    rows = X[columns].to_numpy()

    def predict(cells):
        return model.predict(pd.DataFrame(cells, columns=columns).infer_objects()).to_numpy()[:, None]

    expected = marginal(predict, rows[:2], rows[:9])[..., 0]
    for data in (X, pl.from_pandas(X)):
        np.testing.assert_allclose(naze.shap(model, data[:2], background=data[:9]).values, expected, atol=1e-9)


def test_columns_named_like_the_formulas_functions_are_not_required():
    data = DATA.rename(columns={"b": "floor area"}).assign(log=2.0, area=3.0)
    model = smf.ols("y ~ np.log(a + 9) + Q('floor area') + C(plan)", data).fit()
    assert naze.shap(model, data[:2], background=data).feature_names == ("a", "floor area", "plan")


@pytest.mark.parametrize("as_given", [same, np.asarray])
def test_a_model_of_arrays_takes_its_constant_as_a_column(as_given):
    rows = as_given(sm.add_constant(X[["a", "b"]]))
    model = sm.Logit(as_given(DATA["yes"]), rows).fit(disp=0)
    why = naze.shap(model, rows[:3], background=rows)
    np.testing.assert_allclose(why.values, (rows[:3] - rows.mean(axis=0)) * model.params, atol=1e-12)
    np.testing.assert_allclose(naze.coefficients(model, rows).details["odds_ratio"], np.exp(model.params))


@pytest.mark.parametrize(("label", "success"), [("word", "leave"), ("truth", False), ("yes", 1)])
def test_the_class_explained_is_the_one_that_statsmodels_counts_as_success(label, success):
    model = smf.glm(label + TERMS, DATA, family=BINOMIAL).fit()
    assert naze.shap(model, X[:1], background=X).target == success
    chances, is_success = model.predict(X), DATA[label] == success
    accuracy = naze.permutation_importance(model, X, DATA[label])
    assert accuracy.diagnostics["score"] == pytest.approx(np.mean((chances > 0.5) == is_success))
    auc = naze.permutation_importance(model, X, DATA[label], scoring="roc_auc")
    assert auc.diagnostics["score"] == pytest.approx(roc_auc_score(is_success, chances))
    assert 0 < auc.std_error[0] < 0.05


def test_several_classes_keep_their_labels():
    words = pd.Series(np.array(["low", "mid", "top"])[DATA["grade"] // 2]).astype("category").cat.as_ordered()
    rows = X[["a", "b"]]
    for model, y in [
        (smf.mnlogit("grade ~ a + b", DATA).fit(disp=0), DATA["grade"]),
        (sm.MNLogit(words.astype(str), rows).fit(disp=0), words),
        (OrderedModel(words, rows).fit(method="bfgs", disp=0), words),
    ]:
        chosen = np.unique(y)[np.argmax(model.predict(rows), axis=1)]
        assert naze.permutation_importance(model, rows, y).diagnostics["score"] == pytest.approx(np.mean(chosen == y))


def test_what_predicts_no_rows_is_refused():
    with pytest.raises(naze.ModelError, match="not fitted"):
        naze.shap(smf.ols("y ~ a", DATA), X, background=X)
    with pytest.raises(naze.ModelError, match="predicts for dates"):
        naze.shap(sm.tsa.AutoReg(SIGNAL, 1).fit(), X, background=X)


def test_a_prepared_explainer_of_a_formula_can_be_pickled():
    explain = naze.Explainer(smf.ols("y ~ a + plan", DATA).fit(), background=X)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(explain))(X[:2]).values, explain(X[:2]).values)


def test_a_model_with_further_parameters_is_called_on_its_own_design():
    model = sm.ZeroInflatedPoisson.from_formula("visits ~ a + plan", DATA).fit(disp=0, maxiter=200)
    np.testing.assert_allclose(naze.shap(model, X[:3], background=X[:9]).prediction, model.predict(X[:3]))


def test_a_row_that_the_formula_would_drop_is_refused():
    with pytest.raises(naze.DataError, match="missing cell in 'a'"):
        naze.shap(smf.ols("y ~ a + b", DATA).fit(), X.assign(a=X["a"].shift()), background=X)
