"""What `target` chooses."""

import numpy as np
import pytest
from samples import noise, table
from sklearn.linear_model import LinearRegression, LogisticRegression

import naze
from naze.models.target import Target


def test_coefficients_of_a_difference_of_classes_are_the_difference_of_their_coefficients():
    X = table()
    model = LogisticRegression().fit(X, np.digitize(X["a"] - X["b"] + noise(), [-1, 1]))
    found = naze.coefficients(model, target=lambda outputs: outputs[:, 2] - outputs[:, 0])
    np.testing.assert_allclose(found.values.ravel(), model.coef_[2] - model.coef_[0], atol=1e-6)


def test_a_target_that_is_no_sum_has_no_coefficients():
    X = table()
    model = LogisticRegression().fit(X, np.digitize(X["a"], [-1, 1]))
    with pytest.raises(naze.ArgumentError, match="no weighted sum"):
        naze.coefficients(model, target=lambda outputs: outputs.max(1))


def test_a_function_of_probabilities_is_no_probability_and_is_checked_on_them():
    X = table()
    model = LogisticRegression().fit(X, X["a"] + X["b"] + noise() > 0)
    why = naze.shap(model, X[:40], background=X[:20], scale="probability", target=lambda p: np.log(p[:, 1]))
    assert why.scale == "score"
    assert naze.checks.faithfulness(model, why, background=X).verdict == "pass"


def test_a_new_target_is_one_class():
    class Gap(Target):
        def of(self, own):
            return abs(own - 2)

    X = table()
    model = LinearRegression().fit(X, X["a"])
    why = naze.shap(model, X[:9], background=X[:9], target=Gap(names=("gap",), unit="distance"))
    assert (why.scale, why.output_names) == ("distance", ("gap",))
    np.testing.assert_allclose(why.base_values + why.values.sum(1), abs(X["a"][:9] - 2))
