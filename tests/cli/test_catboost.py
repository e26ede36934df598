import catboost
import numpy as np
import pandas as pd
import pytest

import naze


@pytest.mark.parametrize("background", [(), ("--background", "rows.csv")])
def test_a_file_with_combinations_and_a_text_is_explained_as_from_python(run, background):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=200), "city": rng.choice(list("abcd"), 200), "job": rng.integers(4, size=200)}
    )
    X["note"] = rng.choice(["very good", "not good", "very bad"], 200)
    y = ((X["city"] < "c") ^ (X["job"] < 2)) | (X["note"] == "very bad")
    model = catboost.CatBoostClassifier(30, max_ctr_complexity=4, verbose=0, thread_count=1, allow_writing_files=False)
    model.fit(X, y, cat_features=["city", "job"], text_features=["note"]).save_model("model.cbm")
    X.to_csv("rows.csv", index=False)
    result = run("explain", "model.cbm", "rows.csv", *background, "--out", "why.npz")
    assert result.code == 0, result.err
    expected = naze.shap(model, X, background=X if background else None)
    np.testing.assert_allclose(naze.load("why.npz").values, expected.values, atol=1e-10)
