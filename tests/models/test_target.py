"""What `target` chooses."""

import numpy as np
import pytest
from samples import noise, table
from sklearn.linear_model import LogisticRegression

import naze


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
