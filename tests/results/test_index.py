"""Results keep the pandas index, and are picked from by it."""

import numpy as np
import pandas as pd
import pytest
from samples import table
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LinearRegression

import naze


def test_a_boolean_series_picks_rows_by_its_index():
    X = table().sample(frac=1, random_state=0)
    why = naze.shap(LinearRegression().fit(X, 2 * X["a"]), X, background=X)
    assert set(why[(X["b"] > 0).sort_index()].index) == set(X.index[X["b"] > 0])


def test_an_isolation_forests_first_reason_is_what_makes_the_row_odd():
    X = table()
    model = IsolationForest(random_state=0).fit(X)
    row = pd.DataFrame({"a": [9.0], "b": [0.0], "c": [0.0]})
    assert model.predict(row)[0] == -1
    why = naze.shap(model, row, background=X)
    assert list(why.reasons(1)["feature"]) == ["a"]


def explained(index, outputs=1):
    X = table(6).set_axis(index)
    return naze.shap(LinearRegression().fit(X, X.iloc[:, :outputs]), X, background=X)


def test_a_mask_with_other_labels_is_refused():
    with pytest.raises(naze.DataError, match="lacks 'f'"):
        explained(list("abcdef"))[pd.Series(True, list("abcdez"))]


def test_a_mask_over_features_goes_by_their_names():
    importance = explained(range(6))[:, ["c", "a", "b"]].importance()
    assert importance[importance.to_frame()["importance"] > 1e-9].feature_names == ("a",)


def test_loc_goes_by_label():
    why = explained([50, 40, 30, 2, 1, 0])
    np.testing.assert_array_equal(why.loc[0].values, why.values[5])
    np.testing.assert_array_equal(why.loc[[40, 2], "a"].values, why.values[[1, 3], 0])
    assert list(why.loc[40:2].index) == [40, 30, 2]
    with pytest.raises(KeyError, match="no such row: 3"):
        why.loc[3]


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(list("uvwxyz"), name="customer"),
        pd.date_range("2024-01-01", periods=6, tz="Asia/Tokyo", name="day"),
        pd.MultiIndex.from_product([["east", "west"], [3, 2, 1]], names=["region", "shop"]),
    ],
)
def test_the_index_keeps_its_names_through_frames_slices_and_files(index, tmp_path):
    explained(index).save(tmp_path / "why.npz")
    why = naze.load(tmp_path / "why.npz")
    for found in (why, naze.concat([why[0], why[1:]])):
        pd.testing.assert_index_equal(found.to_frame().index, index, exact=False)
    np.testing.assert_array_equal(why.loc[index[4]].values, why.values[4])
    assert why.reasons(1).index.names == index.names
    assert explained(index, outputs=2).to_frame().index.names == [*index.names, "output"]
