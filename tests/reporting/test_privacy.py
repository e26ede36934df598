"""A report without rows shows nothing that fewer than five rows share, in its text or in its figures."""

import html
import re
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes
from matplotlib.text import Text
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import naze


@pytest.fixture
def shown(monkeypatch, tmp_path):
    drawn, draw = [], Text.draw
    monkeypatch.setattr(Text, "draw", lambda text, renderer: drawn.append(text.get_text()) or draw(text, renderer))

    def everything(*arguments, **options):
        path = naze.report(*arguments, path=tmp_path / "r.html", include_rows=False, **options)
        return re.sub(r"base64,[\w+/=]+", "", html.unescape(path.read_text("utf-8"))) + " ".join(drawn)

    return everything


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_no_word_of_a_single_text(shown, lang):
    texts = ["good phone", "bad phone"] * 15 + ["patient marlowe84 relapsed"]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=30)).fit(texts, [1, 0] * 15 + [1])
    page = shown(model, texts, [1, 0] * 15 + [0], lang=lang)
    assert "good" in page and not re.search("patient|marlowe84|relapsed", page)


def test_no_account_number_on_an_axis_or_as_the_edge_of_a_group(shown):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"width": rng.uniform(0, 3, 120), "account": rng.integers(10**11, 10**12, 120)})
    model = GradientBoostingRegressor(n_estimators=20, random_state=0).fit(X, X["account"] * X["width"] / 1e11)
    page = shown(model, X, protected="account").replace(",", "")
    assert "Features that act together" in page and "00000000 <= account < " in page
    assert [account for account in X["account"] if str(account) in page] == []


@pytest.mark.parametrize("options", [{}, {"protected": "site"}])
def test_no_name_of_a_class_that_few_rows_have(shown, options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=200), "weight": rng.normal(size=200), "site": rng.integers(2, size=200)})
    y = np.where(X["dose"] > 0, "well", "poorly").astype(object)
    y[np.argsort(X["weight"].to_numpy())[:3]] = "porphyria"
    page = shown(LogisticRegression(C=100).fit(X, y), X, y, **options)
    assert "porphyria" not in page


def test_no_value_of_one_row_in_a_weak_spot_the_drift_or_any_embedded_data(shown):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"width": rng.uniform(0, 3, 600), "account": rng.integers(10**11, 10**12, 600)})
    y = X["width"] + rng.normal(size=600) * np.where(X["account"] > 7e11, 5, 0.1)
    page = shown(lambda rows: rows["width"], X, y, background=X[:60] + 1, ids=["secret"] * 600)
    assert "It does worst where account" in page and "The change in “width”" in page
    assert "application/json" not in page and "secret" not in page
    assert [account for account in X["account"] if str(account) in page.replace(",", "")] == []


def test_no_name_of_a_class_that_few_texts_have(shown):
    texts, y = ["good phone", "bad phone"] * 15 + ["bad"], ["well", "poorly"] * 15 + ["porphyria"]
    page = shown(make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, y), texts, y)
    assert "rare class 1" in page and "porphyria" not in page


def test_a_rounded_edge_stays_near_the_true_one_in_a_column_far_from_zero(shown):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"width": rng.uniform(0, 3, 600), "latitude": rng.uniform(35.5, 35.9, 600)})
    y = X["width"] + rng.normal(size=600) * np.where(X["latitude"] > 35.8, 5, 0.1)
    edge = re.search(
        r"It does worst where latitude > (\d+(?:\.\d{1,2})?)[. ]\D", shown(lambda rows: rows["width"], X, y)
    )
    assert float(edge[1]) == pytest.approx(35.8, abs=0.03)


def test_no_mean_map_that_is_one_photos_own(shown):
    def model(images):
        light = np.asarray(images, float)[:, :8].mean((1, 2, 3)) / 255
        return np.c_[1 - light, light]

    photos = np.full((9, 16, 16, 3), 128, np.uint8)
    photos[:, :8], photos[:, 8:] = 20, 230
    photos[0] = 255 - photos[0]
    drawn, draw = [], Axes.imshow
    with patch.object(Axes, "imshow", lambda *given, **named: drawn.append(given) or draw(*given, **named)):
        shown(model, photos)
    assert len(naze.checks.shortcuts(model, photos, attribution=naze.occlusion(model, photos)).figures["mean_map"]) == 2
    assert len(drawn) == 1
