import numpy as np
import pandas as pd
import pytest
import xgboost

import naze


@pytest.fixture
def policies(run):
    rng = np.random.default_rng(0)
    X, offset = pd.DataFrame(rng.normal(size=(80, 2)), columns=["age", "power"]), rng.normal(0, 2, 80)
    y = (X["age"] + offset > 0).astype(int)
    model = xgboost.XGBClassifier(n_estimators=5).fit(X, y, base_margin=offset)
    model.save_model("model.json")
    X.assign(prior=offset, claim=y).to_csv("rows.csv", index=False)
    return model, X, y, offset


def test_explain_writes_the_prediction_with_the_offset(run, policies):
    model, X, _, offset = policies
    assert run("explain", "model.json", "rows.csv", "--offset", "prior", "--out", "why.csv").code == 0
    written = pd.read_csv("why.csv")
    np.testing.assert_allclose(
        written["prediction"], model.predict(X, output_margin=True, base_margin=offset), atol=1e-5
    )
    np.testing.assert_allclose(written["offset"], offset)
    assert run("explain", "model.json", "rows.csv", "--offset", "prior", "--reasons", 1, "--out", "r.csv").code == 0
    assert list(pd.read_csv("r.csv")["decision"]) == list(model.predict(X, base_margin=offset))


def test_other_commands_use_the_offset_or_refuse_it(run, policies):
    model, X, y, offset = policies
    common = ("model.json", "rows.csv", "--offset", "prior")
    assert run("effect", *common, "age", "--set", "grid=[1.0]", "--out", "effect.npz").code == 0
    expected = model.predict_proba(X.assign(age=1.0), base_margin=offset)[:, 1].mean()
    assert naze.load("effect.npz").average == pytest.approx([expected], abs=1e-6)
    assert run("importance", *common, "--method", "permutation", "--label", "claim", "--out", "fall.npz").code == 0
    assert naze.load("fall.npz").diagnostics["score"] == (model.predict(X, base_margin=offset) == y).mean()
    for command, method in (("explain", "lime"), ("importance", "sobol")):
        result = run(command, *common, "--method", method)
        assert result.code and "--offset" in result.err
