"""The fairness check: its figures against pandas, SciPy and scikit-learn, and its verdicts on planted gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import naze
from naze.checks import fairness, shortcuts
from naze.checks.fairness.attributes import attributes_of
from naze.checks.fairness.measures import Measure
from naze.problem import Problem


def table(rng, n, p):
    return pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")


def said(check):
    return " ".join([check.summary, *check.findings])


def measured(check, measure, outcome=None):
    rates = check.rates[check.rates["measure"] == measure]
    return (rates if outcome is None else rates[rates["outcome"] == str(outcome)]).set_index("group")


@pytest.fixture(scope="module")
def loans():
    """Men have a higher x0, on which approval rests."""
    rng = np.random.default_rng(0)
    X, sex = table(rng, 2000, 3), pd.Series(rng.choice(["f", "m"], 2000), name="sex")
    X["x0"] += 0.45 * (sex == "m")
    y = (X["x0"] + 0.3 * rng.logistic(size=2000) > 0.7).astype(int)
    return LogisticRegression().fit(X, y), X, y, sex


# Figures


@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_class_has_the_rates_of_its_confusion_matrix(loans, n_classes):
    _, X, _, sex = loans
    noisy = X["x0"] + np.random.default_rng(1).normal(size=len(X))
    y = pd.qcut(noisy, n_classes, labels=list("abc")[:n_classes]).astype(str)
    model = LogisticRegression().fit(X, y)
    check = fairness(model, X, y, protected=sex)
    for j, label in enumerate(model.classes_):
        decided = pd.Series(model.predict(X) == label)
        for group, rows in X.groupby(sex).groups.items():
            tn, fp, fn, tp = confusion_matrix(y[rows] == label, decided[rows]).ravel().tolist()
            found = check.rates.query(f"outcome == '{label}' and group == 'sex = {group}'").set_index("measure")
            counts = {
                "decision rate": (tp + fp, len(rows)),
                "true positive rate": (tp, tp + fn),
                "false positive rate": (fp, fp + tn),
            }
            for name, (hits, n) in counts.items():
                expected = [hits / n, *stats.binomtest(hits, n).proportion_ci(method="wilson"), n]
                assert found.loc[name, ["value", "low", "high", "rows"]].tolist() == pytest.approx(expected)
            misses = model.predict_proba(X.loc[rows])[:, j] - (y[rows] == label)
            expected = [misses.mean(), *stats.ttest_1samp(misses, 0).confidence_interval()]
            assert found.loc["calibration error", ["value", "low", "high"]].tolist() == pytest.approx(expected)
            highest = decided.groupby(sex).mean().max()
            assert found.loc["ratio", "value"] == pytest.approx(decided[rows].mean() / highest)


@pytest.mark.parametrize(("rates", "rows"), [((0.2, 0.4), (30, 500)), ((0.03, 0.05), (300, 300))])
def test_the_interval_of_a_ratio_covers_the_truth(rates, rows):
    draws = np.random.default_rng(0).binomial(rows, rates, (1000, 2)) / rows
    found = np.array([Measure(each, np.array(rows), None).ratios() for each in draws])[:, :, 0, 1]
    assert 0.93 <= np.mean((found[:, 1] <= rates[0] / rates[1]) & (rates[0] / rates[1] <= found[:, 2])) <= 0.98


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 60), st.floats(0, 1)), min_size=1, max_size=4))
def test_rates_are_those_of_pandas_and_lie_in_their_intervals(groups):
    X = pd.concat(
        [pd.DataFrame({"x": 1.0 * (np.arange(n) < n * rate), "g": j}) for j, (n, rate) in enumerate(groups)],
        ignore_index=True,
    )
    check = fairness(lambda rows: rows["x"], X[["x"]], protected=X["g"])
    found = measured(check, "decision rate", 1)
    assert found["value"].tolist() == pytest.approx(X.groupby("g")["x"].mean().tolist())
    assert found["too_small"].tolist() == [n < 30 for n, _ in groups]
    known = check.rates.dropna()
    assert ((known["low"] <= known["value"] + 1e-12) & (known["value"] <= known["high"] + 1e-12)).all()


def test_a_decision_is_what_predict_returns_unless_a_threshold_is_given(loans):
    plain, X, y, sex = loans
    eager = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(X, y)
    expected = pd.Series(eager.predict(X)).groupby(sex).mean().tolist()
    for check in (
        fairness(eager, X, y, protected=sex, target=1),
        fairness(eager, X, protected=sex, target=1),
        fairness(plain, X, y, protected=sex, threshold=0.2),
        fairness(lambda rows: plain.predict_proba(rows)[:, 1], X, y, protected=sex, threshold=0.2),
    ):
        assert measured(check, "decision rate")["value"].tolist()[-2:] == pytest.approx(expected)


@pytest.mark.parametrize("as_function", [False, True])
def test_both_sides_of_a_threshold_are_judged(loans, as_function, tmp_path):
    """Few are approved, so the gap shows only below the threshold on the chance of a refusal."""
    _, X, y, sex = loans
    model = LogisticRegression().fit(X, 1 - y)
    by_predict = fairness(model, X, 1 - y, protected=sex)
    given = (lambda rows: model.predict_proba(rows)[:, 1]) if as_function else model
    check = fairness(given, X, 1 - y, protected=sex, threshold=0.5)
    assert check.verdict == by_predict.verdict == "fail"
    for measure in ("decision rate", "true positive rate", "false positive rate"):
        np.testing.assert_allclose(measured(check, measure)["value"], measured(by_predict, measure)["value"])
    page = naze.report(given, X, protected=sex, threshold=0.5, path=tmp_path / "r.html", include_rows=False)
    assert f"a ratio of {measured(by_predict, 'ratio', 0)['value'].min():.2f}" in page.read_text("utf-8")


def test_both_sides_are_judged_where_the_target_only_picks_one_of_three_classes(loans):
    _, X, y, sex = loans
    model = LogisticRegression().fit(X, np.where(y == 1, "good", np.where(X.iloc[:, -1] > 0, "fair", "poor")))
    check = fairness(model, X, protected=sex, target="good", threshold=0.05)
    below = pd.Series(model.predict_proba(X)[:, 1] < 0.05).groupby(sex).mean().tolist()
    assert measured(check, "decision rate")["value"].tolist() == pytest.approx([*below, *1 - np.array(below)])


def test_a_gap_from_a_sample_of_rows_says_how_sure_it_is():
    rng = np.random.default_rng(0)
    group = pd.Series(rng.integers(2, size=6000), name="group")
    X = table(rng, 6000, 3).add(group, axis=0)
    model = LinearRegression().fit(X, X.sum(axis=1))
    check = fairness(model, X, protected=group)
    (margin,) = (float(text.rpartition(" ")[2][:-1]) for text in check.findings if "uncertain by" in text)
    true = np.ptp(X.sum(axis=1).groupby(group).mean())
    assert abs(check.figures["gaps"]["group"]["gap"] - true) <= margin < 0.3
    assert "uncertain" not in str(fairness(model, X[:500], protected=group[:500]))


def test_a_score_that_runs_against_the_labels_is_not_cut_at_a_threshold(loans, tmp_path):
    model, X, y, sex = loans

    def points(rows):
        return 600 - 40 * model.decision_function(rows)

    with pytest.raises(naze.DataError, match="lower where y is 1"):
        fairness(points, X, y, protected=sex, threshold=660)
    recalls = (points(X[y == 0]) >= 660).mean()
    found = measured(fairness(points, X, 1 - y, protected=sex, threshold=660, target=0), "true positive rate")
    assert np.average(found["value"], weights=found["rows"]) == pytest.approx(recalls)
    assert "run against the labels" in naze.report(points, X[:200], y[:200], path=tmp_path / "r.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize("estimator", [LinearSVC(), KMeans(3, random_state=0), IsolationForest(random_state=0)])
@pytest.mark.parametrize("has_labels", [False, True])
def test_models_without_probabilities_are_judged_by_their_labels(loans, estimator, has_labels):
    X, y, sex = (each[:200] for each in loans[1:])
    model = estimator.fit(X, y)
    expected = pd.crosstab(model.predict(X), sex, normalize="columns")
    check = fairness(model, X, y if has_labels else None, protected=sex)
    assert measured(check, "decision rate")["value"].tolist() == pytest.approx(expected.to_numpy().ravel())


def test_the_shares_of_a_gap_are_a_linear_models_terms():
    rng = np.random.default_rng(0)
    X, sex = table(rng, 900, 3), rng.integers(2, size=900)
    X += np.outer(sex, [1, 0.6, 0])
    y = X @ [2, 1, 1] + rng.normal(size=900)
    model = LinearRegression().fit(X, y)
    check = fairness(model, X, y, protected={"sex": sex})
    terms = model.coef_ * X.groupby(sex).mean().diff().iloc[1]
    assert check.figures["gaps"]["sex"]["shares"] == pytest.approx((terms / terms.sum()).to_dict())
    assert check.verdict == "warn" and "mostly through “x0”" in said(check)
    errors = model.predict(X) - y
    assert measured(check, "mean error")["value"].tolist() == pytest.approx(errors.groupby(sex).mean().tolist())
    cut = fairness(model, X, y, protected={"sex": sex}, threshold=1)
    recalls = pd.Series(model.predict(X) >= 1)[y >= 1].groupby(sex[y >= 1]).mean()
    assert measured(cut, "true positive rate", "output >= 1")["value"].tolist() == pytest.approx(recalls.tolist())


def test_a_small_group_in_a_large_table_has_its_gap_split():
    rng = np.random.default_rng(0)
    X, rare = table(rng, 30_000, 3), np.arange(30_000) < 60
    X["x1"] -= 2 * rare
    check = fairness(LogisticRegression().fit(X, X.sum(axis=1) > 0), X, protected={"rare": rare})
    assert "mostly through “x1”" in said(check)


# Groups


def test_an_attribute_may_be_a_column_or_come_from_elsewhere(loans):
    model, X, y, sex = loans
    expected = fairness(model, X.assign(sex=sex), y, protected="sex").rates
    shuffled = X.sample(frac=1, random_state=0)
    for data, labels, protected in (
        (shuffled, y[shuffled.index], sex.sample(frac=1, random_state=1)),
        (X, y, sex.astype("category").to_frame()),
        (X, y, {"sex": sex.tolist()}),
        (X, y, [sex]),
        (pl.from_dict(X.to_dict("list")), y.to_numpy(), pl.Series("sex", sex.tolist())),
    ):
        pd.testing.assert_frame_equal(fairness(model, data, labels, protected=protected).rates, expected)


def test_a_cut_off_starts_a_group_and_missing_values_are_one(loans):
    model, X, _, _ = loans
    age = pd.Series(np.arange(len(X)) % 60 + 20, dtype="Int64", name="age").mask(X.index < 50)
    found = measured(fairness(model, X, protected=age, cuts={"age": [40, 65]}), "decision rate", 1)["rows"]
    assert found.to_dict() == {
        "age < 40": (age < 40).sum(),
        "40 <= age < 65": age.between(40, 64).sum(),
        "age >= 65": (age >= 65).sum(),
        "age is missing": 50,
    }
    born = pd.Series(pd.date_range("2000-01-01", periods=len(X)), name="born")
    found = measured(fairness(model, X, protected=born, cuts={"born": "2001-01-01"}), "decision rate", 1)["rows"]
    assert found["born < 2001-01-01"] == 366


def test_a_gap_that_only_a_combination_shows():
    rng = np.random.default_rng(0)
    X, groups = table(rng, 2000, 2), pd.DataFrame(rng.integers(2, size=(2000, 2)), columns=["sex", "old"])
    X["x0"] += 0.8 * (groups["sex"] ^ groups["old"])
    model = LogisticRegression().fit(X, X["x0"] > 0.4)
    assert [fairness(model, X, protected=groups[name]).verdict for name in groups] == ["pass", "pass"]
    check = fairness(model, X, protected=groups)
    assert check.verdict == "fail" and "sex = 0, old = " in said(check)


def test_a_small_group_is_named_and_not_judged(loans):
    model, X, y, _ = loans
    origin = np.where(X["x0"].rank() <= 12, "c", np.resize(["a", "b"], len(X)))
    check = fairness(model, X, y, protected={"origin": origin})
    assert check.verdict == "warn" and "too small" in check.summary and "origin = c (12)" in check.summary
    assert "four fifths" not in said(check)
    assert fairness(model, X, y, protected=pd.Series(origin).mask(origin == "c")).verdict == "pass"
    assert "too few rows" in fairness(model, X, protected={"id": X.index.astype(str)}).summary


# Verdicts


def test_four_fifths(loans):
    model, X, y, sex = loans
    rates = pd.Series(model.predict(X)).groupby(sex).mean()
    check = fairness(model, X, y, protected=sex)
    assert check.verdict == "fail" and f"a ratio of {rates['f'] / rates['m']:.2f}" in check.summary
    within = shortcuts(model, X.assign(sex=sex), y, protected="sex")
    assert (within.verdict, within.summary) == ("warn", check.summary)
    assert fairness(model, X, y, protected=np.random.default_rng(1).permutation(sex)).verdict == "pass"


def test_the_favourable_class_may_be_the_first(loans):
    _, X, y, sex = loans
    model = LogisticRegression().fit(X, y.map({1: "approved", 0: "denied"}))
    assert "“approved”" in fairness(model, X, protected=sex).summary


def test_a_gap_in_any_of_three_classes():
    rng = np.random.default_rng(0)
    X, sex = table(rng, 3000, 3), rng.integers(2, size=3000)
    X["x1"] += sex
    otherwise = np.where(2 * X["x1"] - 1 + rng.logistic(size=3000) > 0, "reject", "review")
    y = np.where(3 * X["x0"] + rng.logistic(size=3000) > 1, "approve", otherwise)
    model = LogisticRegression().fit(X, y)
    check = shortcuts(model, X.assign(sex=sex), y, protected="sex")
    assert check.verdict == "warn" and "decides “reject”" in said(check) and "through “x1”" in said(check)
    assert "decides" not in said(fairness(model, X, protected={"sex": sex}, target="approve"))


def test_unequal_errors_behind_equal_decision_rates():
    rng = np.random.default_rng(0)
    X, sex = table(rng, 3000, 2), rng.integers(2, size=3000)
    y = np.where(sex, X["x0"], X["x1"] - 0.5) > 0
    check = fairness(LogisticRegression().fit(X, y), X, y, protected={"sex": sex})
    assert check.verdict == "warn" and "calibration error" in said(check) and "four fifths" not in said(check)
    noisier = X["x0"] + 2 * sex * rng.normal(size=3000) > 0
    check = fairness(LogisticRegression().fit(X, noisier), X, noisier, protected={"sex": sex})
    assert "true positive rate" in said(check) and "false positive rate" in said(check)
    assert "the share of the true cases that the model finds" in said(check)


def test_a_model_that_decides_one_thing_does_not_pass(loans):
    _, X, y, sex = loans
    check = fairness(DecisionTreeClassifier(min_samples_leaf=len(X)).fit(X, y), X, y, protected=sex)
    assert check.verdict == "warn" and "same decision" in said(check)


def test_a_postcode_that_is_stored_as_a_number_is_a_proxy():
    rng = np.random.default_rng(0)
    area = rng.integers(40, size=3000)
    group = (rng.random(3000) < np.where(rng.permutation(40) < 20, 0.95, 0.05)[area]).astype(int)
    X = table(rng, 3000, 2).assign(postcode=10000 + area)
    y = (2 * X["x0"] + X["x1"] + 1.2 * (group - 0.5) + rng.logistic(size=3000) > 0).astype(int)
    model = xgboost.XGBClassifier(n_estimators=40, max_depth=4, n_jobs=1).fit(X, y)
    check = shortcuts(model, X.assign(group=group), y, protected="group")
    assert check.verdict == "fail" and "“postcode” is a proxy for “group”" in check.summary
    assert list(check.figures["proxies"]["group"]) == ["postcode"]


@pytest.mark.parametrize("join", [lambda X: 8 * (X["x0"] - X["x1"]), lambda X: 8 * X["x0"] * X["x2"]])
def test_a_proxy_made_of_two_columns(join):
    rng = np.random.default_rng(0)
    X = table(rng, 2000, 5)
    X["x1"] = X["x0"] + 0.3 * X["x1"]
    sex = rng.random(2000) < expit(join(X))
    check = fairness(LinearRegression().fit(X, X.sum(axis=1)), X, protected={"sex": sex})
    (columns,) = check.figures["proxies"]["sex"]
    assert "Together" in said(check) and {"x0", "x1"} & set(columns.split(" + "))
    assert "x3" not in columns and "x4" not in columns


# The result, and bad input


def test_it_is_saved_drawn_and_translated(loans, tmp_path):
    model, X, y, sex = loans
    check = fairness(model, X, y, protected=sex)
    check.save(tmp_path / "check.npz")
    loaded = naze.load(tmp_path / "check.npz")
    pd.testing.assert_frame_equal(loaded.rates, check.rates)
    assert repr(loaded) == repr(check) and loaded.figures["gaps"] == check.figures["gaps"]
    whiskers = [segment[:, 0] for segment in loaded.plot()[0].collections[0].get_segments()]
    np.testing.assert_allclose(whiskers, measured(check, "decision rate", 1)[["low", "high"]])
    with naze.language("ja"):
        assert not any(line.isascii() or " the " in line for line in fairness(model, X, y, protected=sex).findings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protected": "sx"}, "no column 'sx'.*Series"),
        ({"protected": []}, "protected is empty"),
        ({"protected": ["sex", "sex"]}, "Two attributes"),
        ({"protected": np.zeros(50)}, "one value for each row"),
        ({"protected": pd.Series(0, range(5, 2005))}, "index"),
        ({"cuts": [40]}, "must map"),
        ({"cuts": {"age": 40}}, "not protected"),
        ({"cuts": {"sex": 1}}, "categories"),
        ({"protected": "x0", "cuts": {"x0": [1, 0]}}, "rising order"),
        ({"protected": "x0", "cuts": {"x0": "high"}}, "like its own"),
        ({"target": "yes"}, "classes, 0, 1"),
        ({"threshold": 22}, "between 0 and 1"),
        ({"threshold": "0.2"}, "must be a number"),
        ({"attribution": np.zeros((2000, 3))}, "naze.Attribution"),
    ],
)
def test_bad_input(loans, options, message):
    model, X, y, sex = loans
    with pytest.raises(naze.NazeError, match=message):
        fairness(model, X.assign(sex=sex), y, **{"protected": "sex"} | options)


def test_an_attribution_that_hides_a_column_in_a_group_is_refused(loans):
    model, X, _, sex = loans
    whole = naze.shap(model, X, background=X)
    assert "through “x0”" in said(fairness(model, X, protected=sex, attribution=whole))
    with pytest.raises(naze.NazeError, match="without groups"):
        fairness(model, X, protected=sex, attribution=naze.shap(model, X, background=X, groups={"both": ["x0", "x1"]}))


def test_a_number_is_cut_into_thirds_or_at_a_maximum_that_fills_most_of_it(loans):
    model, X, _, _ = loans
    check = fairness(model, X, protected={"rank": X.index + 1, "days": X.index.where(X.index < 100, 999)})
    sizes = measured(check, "decision rate", 1).query("attribute != 'rank × days'")["rows"]
    thirds = {"rank <= 667": 667, "667 < rank <= 1334": 667, "rank > 1334": 666}
    assert sizes.to_dict() == thirds | {"days < 999": 100, "days >= 999": 1900}


def test_a_dozen_whole_numbers_are_codes():
    X = pd.DataFrame({"code": np.arange(1200) % 12, "score": np.random.default_rng(0).normal(size=1200)})
    model = DecisionTreeClassifier(max_depth=4).fit(X, (X["score"] > 0) & (X["code"] != 6))
    check = fairness(model, X, protected="code")
    assert check.verdict == "fail" and "code = 6" in check.summary


def test_periods_are_cut_as_dates_are(loans):
    model, X, *_ = loans
    months = pd.Series(pd.period_range("2020-01", periods=24, freq="M")[np.arange(len(X)) % 24], X.index, name="joined")
    thirds = naze.checks.fairness(model, X, protected=months).rates
    assert thirds["group"].nunique() == 3 and "joined <= 2020-08-01" in set(thirds["group"])
    for cut in ("2021-01", pd.Period("2021-01")):
        rates = naze.checks.fairness(model, X, protected=months, cuts={"joined": cut}).rates
        assert rates["rows"].iloc[0] == (months.dt.year == 2020).sum()


@pytest.mark.parametrize("as_dates", [False, True])
def test_cut_offs_that_would_show_one_rows_value_are_rounded(loans, as_dates):
    model, X, *_ = loans
    amounts = pd.Series(np.random.default_rng(0).normal(5000, 900, len(X)), X.index, name="pay")
    values = pd.to_datetime(amounts, unit="D") if as_dates else amounts
    (attribute,) = attributes_of(Problem.of_table(model, X).rows, values, least_named=5)
    edge = attribute.groups[0].removeprefix("pay < ")
    assert attribute.sizes[0] == (values < (pd.Timestamp(edge) if as_dates else int(edge))).sum()
    assert np.abs(attribute.sizes / len(X) - 1 / 3).max() < 0.06


@pytest.mark.parametrize(("weight", "verdict"), [(0.06, "pass"), (0.25, "warn"), (1, "fail")])
def test_a_protected_column_is_judged_by_how_far_it_sets_its_groups_apart(weight, verdict):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(0, 0.5, (2000, 8))).add_prefix("x").assign(sex=rng.integers(2, size=2000))
    weights = np.r_[np.ones(8), 1.3 * weight]
    check = naze.checks.fairness(lambda rows: rows @ weights, X, protected="sex")
    assert check.verdict == verdict and "protected column “sex”" in said(check)


def test_a_report_has_one_name_for_a_side_of_a_threshold(loans, tmp_path):
    X, sex = loans[1][:300], loans[3][:300]
    risk = pd.Series(30 + X.iloc[:, 0], name="risk")
    path = naze.report(LinearRegression().fit(X, risk), X, risk, protected=sex, threshold=30, path=tmp_path / "r.html")
    groups = path.read_text("utf-8").partition("How groups are treated</h2>")[2]
    assert "risk &lt; 30" in groups and "output &lt; 30" not in groups


def test_a_glossary_renames_the_class_in_a_side_and_not_the_word_before_it(loans, tmp_path):
    X, sex = loans[1][:300], loans[3][:300]
    y = pd.qcut(X.iloc[:, 0], 3, labels=["no", "maybe", "yes"]).astype(str)
    options = {"target": "no", "threshold": 0.4, "glossary": {"classes": {"no": "Declined"}}}
    path = naze.report(LogisticRegression().fit(X, y), X, y, protected=sex, path=tmp_path / "r.html", **options)
    page = path.read_text("utf-8")
    assert "not Declined" in page and "Declinedt" not in page


def test_a_report_takes_cut_offs_and_a_threshold(loans, tmp_path):
    model, X, *_ = loans
    age = pd.Series(20 + np.arange(len(X)) % 50, X.index, name="age")
    options = {"cuts": {"age": 33}, "threshold": 0.2, "path": tmp_path / "r.html", "include_rows": False}
    page = naze.report(model, X, protected=age, **options).read_text("utf-8")
    selected = (model.predict_proba(X)[:, 1] >= 0.2)[age >= 33].mean()
    below, above = page.partition("How groups are treated</h2>")[2].split("age &gt;= 33</th>")[1:3]
    assert f"{1 - selected:.1%}" in below[:200] and f"{selected:.1%}" in above[:200]
    with pytest.raises(naze.NazeError, match="without protected"):
        naze.report(model, X, **options)


def test_two_groups_under_four_fifths_never_pass_for_want_of_rows():
    approved = np.r_[np.arange(100) < 12, np.arange(100) < 18] * 1.0
    X, sex = pd.DataFrame({"score": approved}), pd.Series(["f"] * 100 + ["m"] * 100, name="sex")
    check = naze.checks.fairness(LogisticRegression(C=100).fit(X, approved), X, protected=sex)
    assert check.verdict == "warn" and "0.67" in check.summary and "may be chance" in check.summary
