"""A returned frame names a model's outputs, and a frame of true labels is matched to them by name."""

import html
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import naze
from naze.checks.shortcuts.mistakes import true_labels
from naze.problem import Problem

pytestmark = pytest.mark.filterwarnings("ignore::naze.NazeWarning")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2)), columns=["a", "b"])
TOPICS = ["rate", "staff", "app"]
TEXTS = ["rate high", "staff rude", "app crash"] * 4


def amounts(rows):
    return pd.DataFrame({"price": 3 * rows["a"], "area": rows["b"] + 10})


def topics(texts):
    return pd.DataFrame({name: [0.9 if name in text else 0.1 for text in texts] for name in TOPICS})


@pytest.fixture
def said(tmp_path):
    return lambda *given: html.unescape(naze.report(*given, path=tmp_path / "r.html").read_text())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_names_the_outputs_and_y_is_matched_to_them(frame):
    def model(rows):
        return frame({name: column.to_numpy() for name, column in amounts(rows).items()})

    a = naze.shap(model, X[:3], background=X)
    assert a.output_names == ("price", "area")
    for target in (1, "area"):
        np.testing.assert_allclose(naze.shap(model, X[:3], background=X, target=target).values, a.values[..., 1])
    y = frame({name: amounts(X)[name].to_numpy() for name in ("area", "price")})
    assert naze.weak_spots(model, X, y, min_rows=10).losses.max() == 0


@pytest.mark.parametrize("names", [["area", "price"], ["Area", "Price"], ["true_area", "true_price"]])
def test_every_method_matches_y_by_name(names):
    y = amounts(X) + 0.5
    turned = y[["area", "price"]].set_axis(names, axis=1)
    for method in (
        lambda y: naze.permutation_importance(amounts, X, y, random_state=0),
        lambda y: naze.shap(amounts, X, y=y, scale="loss", background=X[:5]),
    ):
        np.testing.assert_allclose(method(turned).values, method(y.to_numpy()).values)


@pytest.mark.parametrize("names", [["area", "cost"], ["size", "cost"], ["area", "area"]])
def test_other_names_are_refused(names):
    with pytest.raises(naze.DataError, match="Name them alike"):
        naze.permutation_importance(amounts, X, amounts(X).set_axis(names, axis=1))


def test_columns_that_change_places_are_followed_and_others_refused():
    def fickle(rows):
        return amounts(rows).iloc[:, :: 1 if len(rows) % 2 else -1]

    a, expected = (naze.shap(model, X[:3], background=X[:4]) for model in (fickle, amounts))
    np.testing.assert_allclose(a[..., ["price", "area"]].values, expected.values)
    with pytest.raises(naze.ModelError, match="same ones"):
        naze.shap(lambda rows: amounts(rows).add_suffix(len(rows)), X[:3], background=X[:4])


@pytest.mark.parametrize(
    ("columns", "classes"),
    [(["yes", "no"], ["yes", "no"]), (["yes", "no"], [0, 1]), ([1, 0], [1, 0]), (["p_no", "p_yes"], ["no", "yes"])],
)
def test_classes_are_named_by_the_columns_or_by_position(columns, classes):
    def model(rows):
        return pd.DataFrame(np.where((rows["a"] > 0).to_numpy()[:, None], [0.9, 0.1], [0.1, 0.9]), columns=columns)

    assert naze.weak_spots(model, X, np.where(X["a"] > 0, *classes), min_rows=10).losses.max() == 0


def test_a_report_names_the_classes_that_y_gives_by_position(said):
    def model(rows):
        return pd.DataFrame({"yes": 0.1 + 0.8 * (rows["a"] > 1), "no": 0.9 - 0.8 * (rows["a"] > 1)})

    assert "right for 100.0% of the rows; always saying “no”" in said(model, X, (X["a"] <= 1).astype(int))


def test_a_report_on_texts_matches_by_name(said):
    y = (topics(TEXTS) > 0.5).astype(int)[["app", "rate", "staff"]]
    page = said(topics, TEXTS, y)
    assert "right for 100.0%" in page and "actually staff" in page
    y.loc[0, "app"] = 1
    page = said(topics, TEXTS, y)
    assert "a true one for 100.0%" in page and "actually rate, app" in page


def test_labels_of_images_are_names_positions_or_one_hot():
    def colours(images):
        return pd.DataFrame(np.mean(images, (1, 2)), columns=["red", "green", "blue"])

    images, names = np.tile(255 * np.eye(3, dtype=np.uint8)[:, None, None], (1, 16, 16, 1)), ["red", "green", "blue"]
    assert naze.occlusion(colours, images).target.tolist() == names
    for y in (names, [0, 1, 2], np.eye(3), pd.get_dummies(pd.Series(names))):
        assert true_labels(Problem(colours, images, scale=None), y) == names


def test_one_hot_labels_are_matched_to_a_pipelines_classes(said):
    y = pd.Series(TOPICS * 4)
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(TEXTS, y)
    assert "right for 100.0%" in said(model, TEXTS, pd.get_dummies(y)[TOPICS])


def test_a_report_calls_nameless_outputs_by_the_columns_of_y(said):
    y = (topics(TEXTS) > 0.5).astype(int)
    y.loc[0, "app"] = 1
    page = said(make_pipeline(CountVectorizer(), OneVsRestClassifier(LogisticRegression())).fit(TEXTS, y), TEXTS, y)
    assert "actually rate, app" in page and "predicted staff" in page
    page = said(LinearRegression().fit(X, amounts(X)), X, amounts(X) + 1)
    assert "price" in page and not re.findall(r".{40}output \d.{20}", page)
