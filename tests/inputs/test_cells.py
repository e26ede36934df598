"""A frame's cells as one array."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import naze
from naze.data.containers import as_table


@pytest.mark.parametrize("number", [2**53 + 1, -(2**53) - 1])
@pytest.mark.parametrize("n", [1, 3])
def test_a_large_integer_beside_floats_is_not_rounded(number, n):
    frame = pd.DataFrame({"id": [number] * n, "share": [np.nan, 0.5, 1.5][:n]})
    assert int(as_table(frame).cells[0, 0]) == number


@pytest.mark.parametrize("n", [1, 5, 12_000])
@pytest.mark.parametrize("layout", ["one block", "a block for each column", "one column", "nullable"])
def test_a_result_shares_no_memory_with_the_frame(n, layout):
    cells = np.random.default_rng(0).normal(size=(n, 3 if "block" in layout else 1))
    frame = pd.DataFrame(dict(enumerate(cells.T)) if "each" in layout else cells, copy=False)
    if layout == "nullable":
        frame = pd.DataFrame({0: pd.arrays.FloatingArray(cells[:, 0], np.zeros(n, bool))}, copy=False)
    before = cells.copy()
    why = naze.shap(LinearRegression().fit(before, before.sum(1)), frame, background=frame)
    cells[:] = 0
    assert not frame.to_numpy().any()
    np.testing.assert_array_equal(why.data, before)


@pytest.mark.parametrize("shape", [(1, 4), (30_000, 20), (700, 300)])
@pytest.mark.parametrize("k", [1, 3])
def test_linear_values_do_not_depend_on_how_the_cells_lie(shape, k):
    rng = np.random.default_rng(0)
    X, background = rng.normal(size=shape), rng.normal(size=(400, shape[1]))
    model = LinearRegression().fit(background, rng.normal(size=(400, k)))
    expected = (X - background.mean(0))[..., None] * model.coef_.T
    for rows in (X, pd.DataFrame(dict(enumerate(X.T)), copy=False)):
        found = naze.shap(model, rows, background=background).values
        np.testing.assert_allclose(found.reshape(expected.shape), expected, atol=1e-12)
