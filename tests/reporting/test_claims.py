"""What a report says of interactions, directions, dependent columns and its own reach."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import naze


@pytest.mark.parametrize(
    ("model", "is_additive"),
    [
        (lambda rows: rows["a"] + 2.0 * rows["b"] - rows["c"], True),
        (lambda rows: 1.0 * (rows["a"] ^ rows["b"] ^ rows["c"]), False),
        (lambda rows: 3.0 * rows["a"] + rows["b"] + rows.sum(axis=1) % 2, False),
    ],
)
def test_effects_are_said_to_add_up_only_if_they_do(model, is_additive, tmp_path):
    X = pd.DataFrame(list(product([0, 1], repeat=3)) * 10, columns=list("abc"))
    page = naze.report(model, X, path=tmp_path / "report.html").read_text("utf-8")
    assert ("simply add up" in page) == is_additive
    assert ("interact in larger sets" in page) != is_additive


def test_dependent_columns_are_a_note_and_no_alarm(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"]).eval("c = 2 * a")
    check = naze.checks.correlation(X)
    page = naze.report(LinearRegression().fit(X, X["a"] + X["b"]), X, path=tmp_path / "report.html").read_text("utf-8")
    assert check.verdict != "pass"
    assert '<span class="badge note">note</span> Correlation' in page
    assert page.index(check.summary) > page.index("How far to trust this") > page.index("What looks wrong")
    assert "The reasons given here held up when they were tested." in page
    assert '<span class="badge note">note</span> <span>' + check.summary in page


def test_a_category_has_a_direction_only_if_its_rows_agree(tmp_path):
    X = pd.DataFrame(list(product(["no", "yes"], repeat=3)) * 10, columns=list("abc"))

    def model(rows):
        return 1.0 * (rows["a"] != rows["b"]) + 1.0 * (rows["c"] == "yes")

    page = naze.report(model, X, path=tmp_path / "report.html", include_rows=False).read_text("utf-8")
    remarks = dict(re.findall(r"“(\w)” has \d+% of the influence\. (It [^<]*)", page))
    assert remarks["c"] == "It puts the prediction highest for “yes”, and lowest for “no”."
    assert remarks["a"] == remarks["b"] == "It moves the prediction in no single direction."


def test_it_says_which_rows_were_tried_and_which_check_was_not_run(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise naze.DataError("Too many columns.")

    monkeypatch.setattr(naze.checks, "correlation", refuse)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    page = naze.report(lambda rows: rows["a"], X, path=tmp_path / "report.html").read_text("utf-8")
    assert "This check could not run: Too many columns." in page and "Correlation is tested" not in page
    assert "stability on up to 12." in page
    assert "the extremes among the 200 rows" in page
