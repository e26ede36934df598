"""Models of (rows, steps, features) against a background."""

import numpy as np
import pytest
from oracles import marginal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import naze

X = np.random.default_rng(0).normal(size=(60, 3, 2))
CELLS = np.arange(6)


def forecast(windows):
    return windows[:, -1, 0] * windows[:, 0, 1] + np.sin(windows[:, :, 0].sum(1))


def two_forecasts(windows):
    return np.c_[forecast(windows), windows[:, 1, 1]]


def brute_force(function, players=None):
    flat = X.reshape(60, 6)
    return marginal(lambda rows: function(rows.reshape(-1, 3, 2)).reshape(len(rows), -1), flat[:2], flat[:9], players)


def test_values_come_by_cell_by_step_and_by_feature():
    by_cell = naze.shap(forecast, X[:2], background=X[:9])
    np.testing.assert_allclose(by_cell.values, brute_force(forecast).reshape(2, 3, 2), atol=1e-12)
    np.testing.assert_array_equal(by_cell.data, X[:2])
    for groups, players, names in [
        ("steps", CELLS // 2, ("step 0", "step 1", "step 2")),
        ("features", CELLS % 2, ("x0", "x1")),
        ({"load": 0}, CELLS % 2, ("load", "x1")),
    ]:
        why = naze.shap(forecast, X[:2], background=X[:9], groups=groups)
        assert why.feature_names == names
        np.testing.assert_allclose(why.values, brute_force(forecast, players.tolist())[..., 0], atol=1e-12)


@pytest.mark.parametrize("groups", [None, "steps", "features"])
@pytest.mark.parametrize("method", [naze.shap, naze.lime, naze.occlusion])
def test_a_result_prints_plots_saves_and_has_a_frame(method, groups, tmp_path):
    why = method(two_forecasts, X[:2], background=X[:30], groups=groups)
    why.save(tmp_path / "why.npz")
    again = naze.load(tmp_path / "why.npz")
    assert type(again) is type(why) and again.to_frame().equals(why.to_frame())
    np.testing.assert_array_equal(naze.concat([why[:1], why[1:]]).values, why.values)
    for part in (why, why[0], why[0][..., "output 1"]):
        assert "prediction" in repr(part) and part.plot().has_data()
    assert len(why.reasons(1)) <= 2 and len(why.importance()) == why.values[0, ..., 0].size


def test_the_frame_and_the_figure_put_each_value_in_its_place():
    why = naze.shap(two_forecasts, X[:2], background=X[:9])
    assert why.to_frame().loc[(1, 2, "output 0"), "x0"] == why.values[1, 2, 0, 0]
    assert why.main_values()[1, "x0[2]", "output 0"].values == why.values[1, 2, 0, 0]
    ax = why[0].plot(target="output 1")
    assert ax.get_yticklabels()[0].get_text() == "x1"
    np.testing.assert_allclose(ax.images[0].get_array()[0], why.values[0, :, 1, 1])


def test_a_pipeline_and_a_network_keep_their_classes_and_scales():
    import torch

    y = np.where(X[:, 2, 0] > 0, "up", "down")
    model = make_pipeline(FunctionTransformer(lambda rows: rows.reshape(len(rows), -1)), LogisticRegression()).fit(X, y)
    why = naze.shap(model, X[:2], background=X[:9])
    assert (why.scale, why.target) == ("log-odds", "up")
    np.testing.assert_allclose(why.values, brute_force(model.decision_function).reshape(2, 3, 2), atol=1e-12)
    found = naze.permutation_importance(model, X, y)
    assert found.diagnostics["score"] == model.score(X, y) and found.feature_names[found.ranking()[0]] == "x0"
    own_scorer = naze.permutation_importance(model, X, y, scoring=lambda model, rows, y: model.score(rows, y))
    np.testing.assert_allclose(own_scorer.values, found.values)
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(6, 3), torch.nn.Softmax(1))
    rows = torch.tensor(X, dtype=torch.float32)
    why = naze.shap(net, rows[:2], background=rows, groups="steps", scale="probability")
    np.testing.assert_allclose(why.base_values + why.values.sum(1), net(rows[:2]).detach(), atol=1e-6)


def test_one_sequence_needs_no_axis_of_rows_and_another_shape_is_refused():
    assert naze.shap(forecast, X[0], background=list(X)).shape == (1, 3, 2)
    with pytest.raises(naze.DataError, match="3 steps of 2 features"):
        naze.shap(forecast, X.swapaxes(1, 2), background=X)
    with pytest.raises(naze.ArgumentError, match="'steps', 'features'"):
        naze.shap(forecast, X, background=X, groups="time")


def test_a_model_that_looks_across_its_batch_is_refused():
    with pytest.raises(naze.ModelError, match="other rows"):
        naze.shap(lambda windows: forecast(windows - windows.mean(0)), X[:8], background=X)


def test_an_explainer_and_the_checks_take_sequences():
    explain, why = naze.Explainer(forecast, background=X[:9]), naze.shap(forecast, X[:4], background=X[:9])
    for rows in (X[:4], X[:2], X[0]):
        again = explain(rows)
        np.testing.assert_allclose(again.values, why.values[: len(again)], atol=1e-12)
    assert not (why - explain(X[:4])).values.round(12).any()
    assert "background" in naze.checks.stability(forecast, X[:4], background=X).figures["kept"]
