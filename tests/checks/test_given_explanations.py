"""A check says no more than the explanation that it was given can show."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import naze

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["income", "debt", "age"])
y = 3 * X["income"] + X["debt"] + X["age"] + rng.normal(size=300) * 3
SEX = pd.Series(np.where(X["income"] + rng.normal(size=300) > 0, "A", "B"), name="sex")
MODEL = LinearRegression().fit(X, y)


def test_a_gap_is_split_only_by_values_that_add_up_to_it():
    def product(rows):
        return rows["income"] * (2 + rows["debt"] ** 2)

    exact = naze.Explainer(product, background=X[:20], interactions=True)(X)
    gap = naze.checks.fairness(product, X, protected=SEX, attribution=exact).figures["gaps"]["sex"]["gap"]
    assert gap == pytest.approx(np.ptp(product(X).groupby(SEX).mean()))
    check = naze.checks.fairness(product, X, protected=SEX, attribution=naze.occlusion(product, X, background=X[:20]))
    assert "gaps" not in check.figures
    assert any("do not add up" in finding for finding in check.findings)


@pytest.mark.parametrize("grouped", [["income", "debt"], list(X)])
def test_columns_inside_a_group_are_not_passed_unseen(grouped):
    method = partial(naze.shap, groups={"money": grouped})
    check = naze.checks.shortcuts(MODEL, X, y, method=method)
    assert check.verdict == "warn"
    assert "“income”, “debt”" in check.summary
    with pytest.raises(naze.ArgumentError, match="no values for 'income'"):
        naze.checks.fairness(MODEL, X, y, protected="income", method=method)


@pytest.mark.parametrize("check", [naze.checks.shortcuts, partial(naze.checks.fairness, protected=SEX)])
def test_an_attribution_of_other_rows_is_refused(check):
    others = X[::-1].reset_index(drop=True)
    with pytest.raises(naze.DataError, match="In row 0, 'income' is"):
        check(MODEL, X, y, attribution=naze.shap(MODEL, others, background=X))


def test_a_dominant_column_is_asked_about_beside_another_alarm():
    check = naze.checks.shortcuts(MODEL, X)
    assert check.verdict == "warn"
    assert any("“income”" in finding and "known before" in finding for finding in check.findings)


def test_an_array_with_its_axes_in_another_order_is_refused():
    model = LogisticRegression().fit(X, pd.qcut(y, 4, labels=False))
    values = naze.shap(model, X, background=X).values
    assert naze.checks.faithfulness(model, values, X, background=X).verdict == "pass"
    for axes in ((2, 0, 1), (0, 2, 1)):
        with pytest.raises(naze.DataError, match="rows, features, outputs"):
            naze.checks.faithfulness(model, values.transpose(axes), X, background=X)
