import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import naze


@pytest.mark.parametrize("told", ["constructor", "fit", "pipeline"])
def test_catboost_is_refitted_with_its_categories_and_leaves_no_trace(told, tmp_path, monkeypatch, capfd):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd")).assign(plan=rng.choice(["basic", "pro"], 200))
    y = (X["a"] + (X["plan"] == "pro") > 0.5).astype(int)
    categories = {"cat_features": ["plan"]}
    model = CatBoostClassifier(iterations=10, depth=3, thread_count=1, **({} if told == "fit" else categories))
    if told == "pipeline":
        model = make_pipeline(FunctionTransformer(), model)
    monkeypatch.chdir(tmp_path)
    model.fit(X, y, **(categories if told == "fit" else {}))
    before = model.predict_proba(X)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    capfd.readouterr()

    assert naze.checks.randomization(model, X, y=y).verdict == "pass"
    assert np.array_equal(model.predict_proba(X), before)
    assert not list((tmp_path / "empty").iterdir())
    assert not capfd.readouterr().out
