"""Which kind of input the user gave."""

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import naze


def test_a_series_of_texts_with_a_string_index_is_still_texts():
    texts = pd.Series(["a good film", "a dull film", "good and good"], index=["r1", "r2", "r3"])
    why = naze.occlusion(lambda batch: [text.count("good") for text in batch], texts)
    np.testing.assert_allclose(why.prediction, [1, 0, 2])
    assert list(why[0].feature_names) == ["a", "good", "film"]
    assert why.loc["r3"].prediction == 2 and why.to_frame().index.unique().tolist() == ["r1", "r2", "r3"]


def test_a_series_of_strings_is_one_row_for_a_model_that_names_its_columns():
    X = pd.DataFrame({"plan": ["basic", "pro"] * 10, "city": ["Kyoto"] * 5 + ["Oslo"] * 15})
    model = make_pipeline(OneHotEncoder(), GradientBoostingRegressor(n_estimators=3)).fit(X, range(20))
    np.testing.assert_allclose(naze.shap(model, X.iloc[3]).prediction, model.predict(X[3:4]))
