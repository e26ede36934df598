"""A report's sentences claim what was measured, and no more."""

import re

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

import naze
from naze.reporting import verdict


def written(tmp_path, *arguments, **options):
    return naze.report(*arguments, path=tmp_path / "report.html", **options).read_text("utf-8")


def test_a_rounded_change_is_not_called_the_smallest(tmp_path):
    X = pd.DataFrame({"tenure": np.arange(101)})
    model = LogisticRegression().fit(X, X["tenure"] >= 58)
    ways = naze.counterfactuals(model, X[:1], background=X)
    assert model.predict(ways.rows - 1).item()  # a smaller change does it too
    assert "but for rounding" in repr(ways)
    page = written(tmp_path, model, X)
    assert "No smaller change" not in page and "a slightly smaller change may do" in page


def test_an_outlier_leaves_a_linear_effect_its_direction(tmp_path):
    X = pd.DataFrame({"area": np.random.default_rng(0).normal(size=200)})
    model = Ridge().fit(X, -X["area"])
    X.loc[0, "area"] = 1000
    page = written(tmp_path, model, X, include_rows=False)
    assert "Higher values lower" in page and "no single direction" not in page


def test_a_report_on_texts_says_which_were_scored(tmp_path):
    texts, y = ["good phone", "bad phone"] * 140 + ["good grief"] * 20, [1, 0] * 140 + [0] * 20
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts[:280], y[:280])
    page = written(tmp_path, model, texts, y, include_rows=False)
    assert "A random 200 of 300 texts" in page and "These figures are of a random 200 of the 300 rows." in page
    assert "For “errors”" not in page and "Its mistakes rest most on" in page


def test_a_weak_spot_gives_the_error_of_all_its_rows(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.normal(size=400), "senior": rng.integers(2, size=400)})
    noise = rng.normal(size=400) * X["senior"]
    page = written(tmp_path, Ridge(1e-9).fit(X, X["debt"]), X, X["debt"] + noise, include_rows=False)
    own = noise[X["senior"] == 1].abs()
    assert f"{len(own)} rows. Mean absolute error: {own.mean():.3g} in all of them." in page


def test_drift_within_chance_is_within_its_margin(tmp_path):
    earlier = pd.DataFrame({"debt": np.random.default_rng(0).normal(size=200)})
    model = Ridge().fit(earlier, earlier["debt"])
    page = written(tmp_path, model, earlier + 0.23, background=earlier, include_rows=False)  # 2.4 standard errors
    change, margin = map(float, re.search(r"([\d.]+) ± ([\d.]+)", page).groups())
    assert "more than chance would" in page and 2 / 3 * margin < change < margin


def test_a_wrapper_and_its_threshold_are_named(tmp_path):
    X = pd.DataFrame({"debt": np.linspace(-1, 1, 60)})
    y = np.where(X["debt"] > 0, "yes", "no")
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.3, pos_label="no").fit(X, y)
    page = written(tmp_path, model, X, include_rows=False)
    assert "FixedThresholdClassifier(LogisticRegression): 60 rows" in page
    assert "decides “no” from a chance of 30.0% up" in page


def test_a_figure_bears_the_level_that_its_check_has_in_the_report(tmp_path, monkeypatch):
    titles = []
    monkeypatch.setattr(verdict, "picture", lambda draw, _: titles.append(draw().figure.get_suptitle()))
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"]).eval("c = 2 * a")
    written(tmp_path, Ridge().fit(X, X["a"]), X, include_rows=False)
    assert "Correlation: note" in titles
