"""Results in the words of a glossary."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import naze
from naze.plots import style
from naze.results.check import Chart

WORDS = {
    "c_status": {"name": "Account", "values": {"K11": "overdrawn", "K1": "in credit", "K14": "none"}},
    "c_amount": {"name": "Loan", "unit": "EUR"},
    "c_old": {"name": "Age group", "values": {"0": "young", "1": "senior"}},
    "classes": {"K_no": "repays", "K_yes": "defaults"},
}
CODES = ("c_status", "c_amount", "c_old", "K1", "K_no", "K_yes")


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    n = 1200
    columns = {"c_status": rng.choice(["K11", "K1", "K14"], n), "c_amount": rng.gamma(3, 1, n).round(2)}
    X = pd.DataFrame(columns | {"c_old": rng.integers(0, 2, n)}, index=[f"L-{i}" for i in range(n)])
    risk = 2 * (X.c_status == "K11") + 0.6 * X.c_amount + 1.5 * X.c_old - 3.3 + 0.2 * rng.normal(size=n)
    y = np.where(risk > 0, "K_yes", "K_no")

    def fitted(estimator):
        encoder = make_column_transformer((OneHotEncoder(), ["c_status"]), remainder="passthrough")
        return make_pipeline(encoder, estimator).fit(X, y)

    return fitted(GradientBoostingClassifier(n_estimators=20, random_state=0)), fitted(LogisticRegression()), X, y


def shap(trees, X):
    return naze.shap(trees, X[:60], background=X[:30])


RESULTS = {
    "shap": lambda trees, line, X, y: shap(trees, X),
    "one row": lambda trees, line, X, y: shap(trees, X)[0],
    "one feature": lambda trees, line, X, y: shap(trees, X)["c_status"],
    "lime": lambda trees, line, X, y: naze.lime(trees, X[:1], background=X, n_samples=300)[0],
    "lime without bins": lambda trees, line, X, y: naze.lime(trees, X[:1], background=X, bins=None)[0],
    "lime's tree": lambda trees, line, X, y: naze.lime(trees, X[:1], background=X, surrogate="tree")[0],
    "importance": lambda trees, line, X, y: shap(trees, X).importance(),
    "coefficients": lambda trees, line, X, y: naze.coefficients(line, X),
    "pairs": lambda trees, line, X, y: naze.friedman_h(trees, X[:40]),
    "effects": lambda trees, line, X, y: naze.partial_dependence(trees, X[:50]),
    "surface": lambda trees, line, X, y: naze.partial_dependence(trees, X[:50], ("c_status", "c_old")),
    "rules": lambda trees, line, X, y: naze.surrogate(trees, X),
    "weak spots": lambda trees, line, X, y: naze.weak_spots(trees, X, np.where(X.c_status == "K11", "K_no", y)),
    "drift": lambda trees, line, X, y: naze.drift(trees, X[:40], X[X.c_status == "K11"][:40]),
    "cohorts": lambda trees, line, X, y: shap(trees, X).by(["c_status", "c_old"]),
    "counterfactuals": lambda trees, line, X, y: naze.counterfactuals(line, X[:1], background=X, n_options=3),
    "fairness": lambda trees, line, X, y: naze.checks.fairness(trees, X, y, protected=["c_status", "c_old"]),
    "shortcuts": lambda trees, line, X, y: naze.checks.shortcuts(trees, X, y=y, protected="c_old"),
    "correlation": lambda trees, line, X, y: naze.checks.correlation(X.assign(c_old=X.c_amount > 3)),
}


def shown(result):
    with style.detached():
        figure = np.ravel(result.plot())[0].figure
    return "\n".join([repr(result), *(text.get_text() for text in figure.findobj(Text))])


@pytest.mark.parametrize("lang", ["en", "ja"])
@pytest.mark.parametrize("kind", RESULTS)
def test_no_code_is_left_to_read_and_no_number_changes(loans, kind, lang, tmp_path):
    with naze.language(lang):
        result = RESULTS[kind](*loans)
        before = repr(result)
        result.renamed(WORDS).save(tmp_path / "worded.npz")
        worded = naze.load(tmp_path / "worded.npz")
        assert any(code in before for code in CODES)
        assert [line for line in shown(worded).splitlines() if any(code in line for code in CODES)] == []
        assert repr(result) == before
    numbers = [each.to_frame().select_dtypes(float).to_numpy() for each in (result, worded)]
    if kind != "counterfactuals":  # whose new codes are labels now
        np.testing.assert_array_equal(*numbers)


def test_reasons_keep_their_rows_and_match_the_changes(loans):
    trees, _, X, _ = loans
    rows = X[(X.c_status == "K11") & (X.c_amount > 3)][:4]
    why = naze.shap(trees, rows, background=X[:30])
    ways = naze.counterfactuals(trees, rows, background=X, fixed=["c_amount"])
    plain, worded = why.reasons(ways=ways), why.renamed(WORDS).reasons(ways=ways.renamed(WORDS))
    pd.testing.assert_series_equal(plain.contribution, worded.contribution)
    assert set(worded.value[worded.feature == "Account"]) == {"overdrawn"}
    assert set(worded.outcome) == {"defaults"}
    assert worded.what_would_change_it.dropna().str.contains("Account: overdrawn → ").any()
    pd.testing.assert_frame_equal(ways.renamed(WORDS).rows, ways.rows)


def test_a_renamed_surrogate_predicts_from_the_data_as_it_is(loans):
    trees, _, X, _ = loans
    rules = naze.surrogate(trees, X)
    np.testing.assert_array_equal(rules.renamed(WORDS).predict(X), rules.predict(X))


def test_a_name_or_a_value_within_a_longer_one_is_left_alone():
    long = "a category whose name is long enough to be cut: "
    columns = {"年収": 1.0, "世帯年収": 2.0, "home": 3.0, "miles from home": 4.0, "cost and home": 5.0}
    X = pd.DataFrame([columns | {"県": "東京都", "kind": long + "two"}] * 20)
    X.loc[10:, ["県", "kind"]] = "東京", long + "one"
    why = naze.lime(lambda X: X["home"] * (X["県"] == "東京"), X[:1], background=X, n_samples=200)[0]
    kinds = {"values": {long + "one": "first", long + "two": "second"}}
    worded = why.renamed({"年収": "Pay", "home": "House", "県": {"values": {"東京": "Tokyo"}}, "kind": kinds})
    assert worded.feature_names[:5] == ("Pay", "世帯年収", "House", "miles from home", "cost and home")
    assert [worded.describe(j) for j in (1, 3, 4, 5)] == [why.describe(j) for j in (1, 3, 4, 5)]
    assert worded.describe(6) == "kind = second"


@pytest.mark.parametrize("comma", [", ", "、"])
def test_crossed_groups_are_reworded(comma):
    group = f"c_status = K1{comma}c_old = 1"
    chart = Chart("bars", "“K_yes” by “c_status × c_old”", (group,), {group: np.ones(1)})
    worded = naze.Check("fairness", "warn", f"Too small: {group}; {group}.", charts=(chart,)).renamed(WORDS)
    group = f"Account = in credit{comma}Age group = senior"
    assert worded.summary == f"Too small: {group}; {group}."
    assert worded.to_frame().iloc[0].tolist() == ["“defaults” by “Account × Age group”", group, group, 1]


def test_names_may_be_swapped(loans):
    trees, _, X, _ = loans
    why = naze.lime(trees, X[:1], background=X, n_samples=300)[0]
    swapped = why.renamed({"c_status": "c_old", "c_old": "c_status"})
    assert swapped.describe(0) == why.describe(0).replace("c_status", "c_old")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({"c_amont": "Loan"}, "'c_amont', which this result lacks. Did you mean 'c_amount'"),
        ({"c_amount": "Loan", "c_old": "Loan"}, "both the columns 'c_amount' and 'c_old' 'Loan'"),
        ({"c_amount": "c_old"}, "both the columns 'c_amount' and 'c_old' 'c_old'"),
        ({"c_status": {"values": {"K11": "K14"}}}, "values of 'c_status', the glossary calls both"),
        ({"c_amount": {"units": "EUR"}}, "Did you mean 'unit'"),
        ({"c_amount": 3}, "must be some text"),
        (["Loan"], "Give a dict"),
    ],
)
def test_a_bad_glossary_is_refused(loans, words, message):
    trees, _, X, _ = loans
    with pytest.raises(naze.ArgumentError, match=message):
        shap(trees, X).renamed(words)


def test_a_wider_glossary_serves_when_asked(loans):
    trees, _, X, _ = loans
    worded = shap(trees, X).renamed(WORDS | {"branch": "Branch"}, strict=False)
    assert worded.feature_names == ("Account", "Loan (EUR)", "Age group")
    assert worded.loc["L-3"].prediction == shap(trees, X).prediction[3]
