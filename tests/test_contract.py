"""What every public method promises, whatever it computes."""

import copy
import inspect
import random
import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from networks import bert, cnn, images, to_tensor
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import naze
from naze.data.containers import as_table
from naze.models.model import Model
from naze.results import diagnostics

X = np.random.default_rng(0).normal(size=(90, 4)).round(2)
Y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2], [-0.5, 0.5])
NAMES = ["x0", "x1", "x2", "x3"]
PHOTOS = [np.random.default_rng(1).integers(0, 255, size, np.uint8) for size in ((20, 30, 3), (25, 25, 3))]

BY_ROW = {
    "shap": naze.shap,
    "probability": partial(naze.shap, scale="probability", n_samples=400),
    "conditional": partial(naze.shap, absent="conditional", dependence="copula", n_samples=400),
    "owen": partial(naze.shap, groups={"g": [0, 1]}, owen=True, n_samples=400),
    "interactions": naze.shap_interactions,
    "lime": partial(naze.lime, n_samples=300),
    "unbinned": partial(naze.lime, n_samples=300, bins=None),
    "occlusion": naze.occlusion,
    "sensitivity": naze.sensitivity,
}
WHOLE = {
    "permutation": partial(naze.permutation_importance, y=Y),
    "dependence": naze.partial_dependence,
    "pair": partial(naze.partial_dependence, features=(0, 2), n_points=4),
    "ale": partial(naze.ale, feature=1),
    "h": naze.friedman_h,
    "weak spots": partial(naze.weak_spots, y=1 + 9.0 * (X[:, 3] > 0), loss=lambda y, _: y),
    "drift": partial(naze.drift, after=X[:40] + 0.5, n_samples=900),
    "tree": naze.surrogate,
    "line": partial(naze.surrogate, kind="linear"),
    "morris": partial(naze.sensitivity, method="morris", n_samples=64),
    "sobol": partial(naze.sensitivity, method="sobol", n_samples=2048),
}
NETWORK = {
    **{name: getattr(naze, name) for name in ("saliency", "grad_x_input", "guided_backprop", "lrp", "occlusion")},
    **{name: getattr(naze, name) for name in ("cam", "grad_cam", "guided_grad_cam", "score_cam", "attention")},
    "smoothgrad": partial(naze.smoothgrad, n_samples=4),
    "integrated_gradients": partial(naze.integrated_gradients, n_steps=6),
    "deep": partial(naze.shap, method="deep", background="zeros"),
    "shap": partial(naze.shap, n_samples=300),
    "lime": partial(naze.lime, n_samples=120),
}


def same(a, b, tolerance=1e-10):
    pd.testing.assert_frame_equal(a.to_frame(), b.to_frame(), atol=tolerance, rtol=0, check_index_type=False)


def state():
    _, keys, *position = np.random.get_state()  # noqa: NPY002
    return random.getstate(), keys.tolist(), position, torch.get_rng_state().tolist(), dict(mpl.rcParams)


@pytest.mark.parametrize("draw", [random.random, np.random.rand, np.random.randn, partial(torch.rand, 1)])
def test_one_draw_shows_in_the_state(draw):
    for _ in range(3):
        before = state()
        draw()
        assert state() != before


def assert_saves_and_draws(result, folder):
    assert not isinstance(result, naze.Attribution) or set(result.diagnostics) <= set(diagnostics.AXES)
    result.save(folder / "result.npz")
    loaded = naze.load(folder / "result.npz")
    same(loaded, result, 0)
    assert repr(loaded) == repr(result) and loaded._repr_html_()
    np.ravel(loaded.plot())[0].figure.canvas.draw()


@pytest.mark.filterwarnings("ignore:X has feature names")
@pytest.mark.parametrize(
    "model", [GradientBoostingClassifier(n_estimators=5), LogisticRegression(), KNeighborsClassifier()]
)
@pytest.mark.parametrize("name", BY_ROW | WHOLE)
def test_a_table_method(name, model, tmp_path):
    model.fit(X, Y)
    mpl.get_backend()

    def run(make=np.array, rows=slice(0, 4), **options):
        if name in WHOLE:
            return WHOLE[name](model, make(X), **options)
        return BY_ROW[name](model, make(X[rows]), background=make(X), **options)

    before, given = state(), X.copy()
    result = run(np.asarray)
    assert state() == before and (given == X).all()
    same(run(batch_size=3 if name == "shap" and "Boost" in repr(model) else 211, n_jobs=1), result)
    for make in (partial(pd.DataFrame, columns=NAMES), partial(pl.DataFrame, schema=NAMES, orient="row")):
        same(run(make), result)
    assert_saves_and_draws(result, tmp_path)
    if name in BY_ROW:
        assert result.shape == (4, *[4] * (1 + (name == "interactions")), 3)
        same(naze.concat([run(rows=slice(0, 1)), run(rows=slice(1, 4))]), result)
        np.testing.assert_allclose(result[2, ..., 1].values, result.values[2, ..., 1])
        assert_saves_and_draws(result[2], tmp_path)
        assert len(result.reasons(2))


def traces(module):
    parts = [(part.training, len(part._forward_hooks), len(part._forward_pre_hooks)) for part in module.modules()]
    weights = [(each.requires_grad, each.grad is None, each.sum().item()) for each in module.parameters()]
    return (
        parts,
        weights,
        [each.sum().item() for each in module.buffers()],
        torch.get_num_threads(),
        torch.backends.cudnn.enabled,
    )


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        (name, kind)
        for name in NETWORK
        for kind in ("tensor", "photo", "text")
        if name != ("cam" if kind == "text" else "attention")
    ],
)
def test_a_network_method(name, kind, tmp_path):
    net = bert() if kind == "text" else naze.Network(cnn(), to_tensor)
    data = {"tensor": images(), "photo": PHOTOS, "text": ["the film was not bad", "good, good"]}[kind]
    next(net.module.train().parameters()).requires_grad_(False)
    mpl.get_backend()
    before, given = (state(), traces(net.module)), copy.deepcopy(data)
    result = NETWORK[name](net, data, n_jobs=1)
    with torch.inference_mode():
        parts = naze.concat([NETWORK[name](net, data[i : i + 1], batch_size=3) for i in range(2)])
    with pytest.raises(naze.ArgumentError, match="target"):
        NETWORK[name](net, data, target="no such class")
    assert (state(), traces(net.module)) == before and all(
        np.array_equal(a, b) for a, b in zip(given, data, strict=True)
    )
    for ours, theirs in zip(result, parts, strict=True):
        np.testing.assert_allclose(ours.values, theirs.values, atol=1e-5)
    assert_saves_and_draws(result, tmp_path)
    assert_saves_and_draws(result[1], tmp_path)


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("results/saved/*/*.npz")), ids=lambda path: path.stem
)
def test_what_a_release_saved_still_opens(path):
    result = naze.load(path)
    assert type(result).__name__ == path.stem
    assert result.to_frame().to_csv(float_format="%.6g", lineterminator="\n") == path.with_suffix(".csv").read_text(
        "utf-8"
    )
    np.ravel(result.plot())[0].figure.canvas.draw()


@pytest.mark.parametrize("value", [None, "False", -1, ["zz"]])
@pytest.mark.parametrize("name", BY_ROW | WHOLE)
def test_an_option_of_the_wrong_type_is_taken_or_refused_with_no_raw_exception(name, value):
    model = LogisticRegression().fit(X[:40], Y[:40])
    method = (BY_ROW | WHOLE)[name]
    given = (
        {"data": X[:2], "background": X[:40]} if name in BY_ROW else {list(inspect.signature(method).parameters)[1]: X}
    )
    for option, parameter in inspect.signature(method).parameters.items():
        call = partial(method, **{"model": model, **given, option: value})
        if isinstance(parameter.default, bool):
            with pytest.raises(naze.ArgumentError, match=option):
                call()
        elif option == "random_state" and value is None:
            assert len(call().to_frame())
        elif option not in getattr(method, "keywords", ()):
            with suppress(naze.NazeError):
                call()


def test_a_forest_called_from_several_threads_leaves_the_warning_filters_alone():
    """Each of its trees empties them and fills them again."""
    rows = np.random.default_rng(0).normal(size=(1200, 3))
    forest = Model(RandomForestClassifier(30, max_depth=2).fit(rows, rows[:, 0] > 0), n_jobs=2)
    table, interval = as_table(rows, "rows"), sys.getswitchinterval()
    forest(table)
    before = list(warnings.filters)
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(30):
            forest(table)
            assert warnings.filters == before
    finally:
        sys.setswitchinterval(interval)
