from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
