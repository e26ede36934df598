"""What must hold for any order of the rows and columns, and for any threshold."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import naze

X = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=list("abc"), index=list("mnopqrstuvwx"))
WEIGHTS = np.array([2.0, -1.0, 0.5])
Y = X @ WEIGHTS
LINE = LinearRegression().fit(X, Y)
EXACT = (X - X.mean()) * WEIGHTS
ORDERS = st.permutations(range(len(X)))


@given(ORDERS, st.permutations(list("abc")), st.permutations(list("abc")))
def test_values_follow_the_labels_of_rows_and_columns(rows, columns, background_columns):
    why = naze.shap(LINE, X.iloc[rows][columns], background=X[background_columns])
    for name in X:
        np.testing.assert_allclose(why.loc[list(X.index)][name].values, EXACT[name], atol=1e-12)


@given(ORDERS, st.floats(-1, 1))
def test_a_mask_in_any_order_selects_the_rows_that_pandas_does(order, cut):
    mask = (X["a"] > cut).iloc[order]
    assert list(naze.shap(LINE, X, background=X)[mask].index) == list(X.loc[mask].index)


@given(ORDERS)
def test_labels_in_any_order_give_the_same_importance(order):
    shuffled = naze.permutation_importance(LINE, X, Y.iloc[order])
    np.testing.assert_array_equal(shuffled.values, naze.permutation_importance(LINE, X, Y.to_numpy()).values)


@given(st.floats(0.02, 0.98))
def test_the_decision_is_the_models_own_at_any_threshold(threshold):
    labels = np.where(Y > 0, "approved", "declined")
    fitted = FrozenEstimator(LogisticRegression().fit(X, labels))
    model = FixedThresholdClassifier(fitted, threshold=threshold).fit(X, labels)
    why = naze.shap(model, X, background=X)
    assert list(why.diagnostics["decision"]) == list(model.predict(X))
