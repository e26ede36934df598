"""Each sentence of the first screen is held to figures worked out apart from the report."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

import naze
from naze.reporting import drivers, effects, explorer, performance, verdict
from naze.reporting.content import Picture


@pytest.fixture
def said(tmp_path, monkeypatch):
    """The sentences of each panel, and the whole page. The figures stay blank."""
    for module in (drivers, effects, explorer, performance, verdict):
        monkeypatch.setattr(module, "picture", lambda *_: Picture("", "", 1))

    def read(*arguments, **options):
        page = naze.report(*arguments, path=tmp_path / "r.html", **options).read_text("utf-8")
        panels = re.findall(r'id="says-(\w+)">(.*?)</ul>', page, re.DOTALL)
        found = {
            name: [html.unescape(each) for each in re.findall("<span>(.*?)</span>", body)] for name, body in panels
        }
        return found | {"verdict": re.search(r'class="verdict \w+">(.*?)<', page)[1], "page": html.unescape(page)}

    return read


def loans(n=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.normal(size=n), "pay": rng.normal(size=n), "senior": rng.integers(2, size=n)})
    risk = 2 * X["debt"] - 1.4 * X["pay"] + 1.5 * X["senior"] - 2 + rng.logistic(size=n)
    return X, pd.Series(np.where(risk > 0, "yes", "no"), name="default")


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_every_sentence_about_a_classifier(said, threshold):
    X, y = loans()
    model = LogisticRegression().fit(X, y)
    chance = model.predict_proba(X)[:, 1]
    given, true = chance >= (threshold or 0.5), y == "yes"
    sizes = ((X - X.mean()) * model.coef_[0]).abs().mean()
    shares = sizes / sizes.sum()
    decided = pd.Series(np.where(given, "yes", "no")).value_counts(normalize=True)
    found = said(model, X, y, threshold=threshold)
    assert found["predicts"] == [
        "The model predicts “default”.",
        f"Its commonest predictions are {', '.join(f'“{name}” ({share:.1%})' for name, share in decided.items())}.",
        f"Chance of “yes”: {chance.mean():.1%} on average.",
        *["The model decides “yes” from a chance of 20.0% up."] * bool(threshold),
    ]
    assert found["quality"] == [
        f"It is right for {np.mean(given == true):.1%} of the rows; "
        f"always saying “no” would be right for {1 - true.mean():.1%}.",
        f"It finds {metrics.recall_score(true, given):.1%} of the true “yes” cases, "
        f"and {metrics.precision_score(true, given):.1%} of the rows that it calls so are.",
        f"It ranks a row of a class above a row of another {metrics.roc_auc_score(true, chance):.1%} of the time "
        "(AUC); guessing gives 50%.",
    ]
    assert found["drivers"] == [
        f"“debt” has {shares['debt']:.0%} of the influence. Higher values raise the chance of “yes”.",
        f"“pay” has {shares['pay']:.0%} of the influence. Higher values lower the chance of “yes”.",
        f"“senior” has {shares['senior']:.0%} of the influence. "
        "It puts the chance of “yes” highest for “1”, and lowest for “0”.",
    ]
    counts = re.findall(r'data-name="predicted \w+">(\d+)', found["page"])
    assert list(map(int, counts)) == metrics.confusion_matrix(true, given).ravel().tolist()
    assert found["verdict"] == "The checks that were run found no fault."
    assert "Fairness was not tested, since no protected column was named." in found["trust"]
    assert not re.search("SHAP|log-odds|base value", str([found[name] for name in found if name != "page"]))


def test_every_finding_is_listed_the_gravest_first_under_one_verdict(said):
    X, y = loans()
    model = LogisticRegression().fit(X, y)
    check = naze.checks.fairness(model, X, y, protected="senior")
    alarms = [
        check.summary,
        *(text for text, grade in zip(check.findings, check.grades, strict=False) if grade != "pass"),
    ]
    found = said(model, X, y, protected="senior")
    assert len(alarms) > 1 and found["wrong"][: len(alarms)] == alarms
    grades = [check.verdict, *check.grades]
    assert found["verdict"].startswith("Do not rely on this model")
    assert found["verdict"].endswith(f"Failures: {grades.count('fail')}. Warnings: {grades.count('warn')}.")


def test_a_quantity_with_an_unused_column_a_weak_spot_and_drift(said):
    X, _ = loans()
    noise = np.random.default_rng(1).normal(size=600) * (0.1 + X["senior"])
    y = (3 * X["debt"] + 2 * X["pay"] ** 2 + noise).rename("loss")
    earlier = X.assign(debt=X["debt"] - 1)
    found = said(lambda rows: 3 * rows["debt"] + 2 * rows["pay"] ** 2, X, y, background=earlier)
    error, baseline = noise.abs().mean(), (y - y.median()).abs().mean()
    assert found["quality"] == [
        f"It is off by {error:.3g} on average; always guessing the middle value would be off by {baseline:.3g}."
    ]
    assert len(found["drivers"]) == 2 and found["drivers"][1].endswith("in no single direction.")
    spot, drift = found["wrong"][:2]
    mean = (y - noise).mean()
    assert spot.startswith("It does worst where senior")
    assert drift.endswith(f"{mean - 3:.3g} in the background, and {mean:.3g} here. The change in “debt” moves it most.")


def test_a_model_that_is_no_better_than_a_guess_gets_a_warning(said):
    X, _ = loans()
    found = said(LinearRegression().fit(X, X["debt"]), X, np.random.default_rng(1).normal(size=600))
    assert "no better than a guess" in found["wrong"][0] and found["verdict"].startswith("Look into the warnings")


def test_groups_and_a_scale(said):
    X, y = loans(200)
    found = said(LogisticRegression().fit(X, y), X, y, groups={"money": ["debt", "pay"]}, scale="probability")
    assert found["drivers"][0].startswith("“money” has") and "in probability" in found["page"]


def test_the_record_changes_with_the_model_and_the_data_and_nothing_else(said):
    X, y = loans(60)

    def hashes(data, strength):
        page = said(LogisticRegression(C=strength).fit(X, y), data, include_rows=False)["page"]
        assert f"scikit-learn {sklearn.__version__}</dd>" in page
        return np.array(re.findall(r"sha\d+:(\w+)", page))

    first = hashes(X, 1)
    assert (hashes(X.copy(), 2) == first).tolist() == [False, True]
    assert (hashes(X.assign(pay=X["pay"] + (X.index == 7)), 1) == first).tolist() == [True, False]
