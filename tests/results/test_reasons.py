from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import naze


def additive(rows):
    """An attribution whose values are the cells themselves."""
    frame = pd.DataFrame(rows, columns=list("abcde"), dtype=float)
    return naze.shap(lambda each: each.sum(axis=1), frame, background=0 * frame[:1])


@given(st.lists(st.lists(st.integers(-5, 5), min_size=5, max_size=5), min_size=1, max_size=4), st.integers(1, 7))
def test_reasons_are_the_largest_positive_values(rows, n):
    found = additive(rows).reasons(n)
    for i, row in enumerate(rows):
        assert found["value"][found.index == i].tolist() == sorted((v for v in row if v > 0), reverse=True)[:n]


def test_ties_include_the_first_feature_left_out():
    a = replace(additive([[9, 5, 4.9, -7, 0]]), std_error=np.full((1, 5), 0.1))
    assert a.reasons(2)["tied"].tolist() == [False, True]
    assert a.reasons(toward="lower")["feature"].tolist() == ["d"]


def test_several_outputs_give_the_predicted_or_the_chosen_one():
    a = naze.shap(lambda rows: rows, np.array([[1.0, 3], [5, 2]]), background=np.zeros((1, 2)))
    assert a.reasons()["feature"].tolist() == ["x1", "x0"]
    assert a.reasons(target="output 0")["contribution"].tolist() == [1, 5]
    with pytest.raises(naze.ArgumentError, match="Explain again"):
        a.reasons(target="other")


def test_what_cannot_be_told_from_zero_is_no_reason_and_ties_are_at_the_same_level():
    a = replace(additive([[9, 5, 4.75, 1, 0.1]]), std_error=np.array([[5, 0.1, 0.1, 0.1, 0.1]]))
    assert a.reasons(5)["feature"].tolist() == ["b", "c", "d"]
    assert a.reasons(5)["tied"].tolist() == [True, True, False]


def test_limes_reasons_seldom_name_a_column_that_the_model_never_reads():
    X = np.random.default_rng(0).normal(size=(2000, 8))
    named = naze.lime(lambda rows: expit(rows[:, :4] @ [1, 1, -1, 1]), X[:40], background=X).reasons(4)["feature"]
    assert len(named) >= 40
    assert named.isin(["x4", "x5", "x6", "x7"]).mean() < 0.15


def test_among_several_classes_every_reason_raises_the_probability():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5))
    model = LogisticRegression().fit(X, (X @ rng.normal(size=(5, 4)) + rng.gumbel(size=(300, 4))).argmax(1))
    a = naze.shap(model, X[:50], background=np.zeros((1, 5)))
    found = a.reasons(5, target=2)
    without = X[found.index]
    without[np.arange(len(found)), found["feature"].str[1].astype(int)] = 0
    falls = logit(model.predict_proba(X[found.index])[:, 2]) - logit(model.predict_proba(without)[:, 2])
    assert len(found) > 50 and (falls > 0).all()
    np.testing.assert_allclose(found["contribution"], falls, atol=1e-9)
    with pytest.raises(naze.ArgumentError, match="Explain every class"):
        naze.shap(model, X[:2], background=X, target=2).reasons()
