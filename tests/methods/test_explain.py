"""`naze.explain` takes the method of the model's family, and gives exactly what that method gives."""

import numpy as np
import pytest
import timm
import torch
from networks import bert, cnn, images
from numpy.testing import assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor
from torch import nn

import naze
from naze.methods.explain import best_method, candidates

TEXTS = ["the film was not bad", "good, good"]


def vit():
    torch.manual_seed(0)
    return timm.models.VisionTransformer((16, 24), 8, embed_dim=16, depth=2, num_heads=2, num_classes=3).eval()


def swin():
    sizes = {"embed_dim": 8, "depths": (2, 2), "num_heads": (1, 2), "window_size": 2}
    return timm.models.SwinTransformer((16, 24), 2, num_classes=3, **sizes).eval()


def convnext():
    return timm.models.ConvNeXt(num_classes=3, depths=(1, 1, 1, 1), dims=(8, 8, 8, 8), patch_size=1).eval()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.LSTM(3, 4, batch_first=True), nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.cell(x)[0][:, -1])


class Detached(nn.Sequential):
    def forward(self, x):
        return super().forward(x).detach()


def count_good(texts):
    return np.array([text.count("good") for text in texts], float)


@pytest.mark.parametrize(
    ("make", "data", "method"),
    [
        (cnn, images(), naze.grad_cam),
        (convnext, images(), naze.grad_cam),
        (vit, images(), naze.lrp),
        (swin, images(), naze.lrp),
        (bert, TEXTS, naze.lrp),
        (Recurrent, images()[:, :, 0].mT, naze.integrated_gradients),
        (lambda: Detached(*cnn()), images(), naze.occlusion),
        (lambda: count_good, TEXTS, naze.shap),
    ],
)
def test_each_family_gets_its_method(make, data, method):
    model = make()
    found, expected = naze.explain(model, data), method(model, data)
    assert found.method == expected.method and repr(found) == repr(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours.values, theirs.values)
    assert best_method(candidates(model, data), model, data) is method


def test_a_blank_map_of_a_saturated_network_points_to_a_method_that_sees_the_evidence():
    net = nn.Sequential(nn.Conv2d(1, 1, 1, bias=False), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Hardtanh(-1, 1))
    nn.init.constant_(net[0].weight, 600)
    x = torch.zeros(1, 1, 16, 16)
    x[..., 3, 3] = 1
    assert "naze.shap still sees why" in repr(naze.saliency(net, x, target=0))
    heat = naze.shap(net, x, target=0)[0].heat()
    assert heat[3, 3] == heat.max() > 0


def test_a_table_gets_shap_against_its_background():
    X = np.random.default_rng(0).normal(size=(60, 3))
    model = GradientBoostingRegressor(n_estimators=5).fit(X, X[:, 0] * X[:, 1])
    found = naze.explain(model, X[:4], background=X[30:])
    np.testing.assert_allclose(found.values.sum(1), model.predict(X[:4]) - model.predict(X[30:]).mean(), atol=1e-6)


def test_keras_and_jax_are_explained_by_their_gradients():
    keras, jax = pytest.importorskip("keras"), pytest.importorskip("jax")
    layers, x = keras.layers, images().movedim(1, -1).numpy()
    head = [layers.GlobalAveragePooling2D(), layers.Dense(2)]
    assert (
        naze.explain(keras.Sequential([keras.Input(x.shape[1:]), layers.Conv2D(4, 3), *head]), x).method == "grad_cam"
    )
    assert naze.explain(lambda x: (x**2).sum((1, 2, 3)), jax.numpy.asarray(x)).method == "occlusion"
    found = naze.explain(lambda x: (x**2).sum((1, 2)), jax.numpy.asarray(x[:, 0]))
    assert found.method == "integrated_gradients"
    np.testing.assert_allclose(found.values, x[:, 0] ** 2, rtol=0.01)
    assert naze.explain(lambda x: (x**2).sum((1, 2, 3)), x).method in ("exact", "kernel")


def test_keras_has_its_logit_explained_for_bytes_and_floats_alike():
    keras = pytest.importorskip("keras")
    layers, photos = keras.layers, np.random.default_rng(0).integers(0, 256, (2, 12, 12, 1), np.uint8)
    head = layers.Dense(3, "softmax")
    model = keras.Sequential([keras.Input((12, 12, 1)), layers.Rescaling(1 / 255), layers.Flatten(), head])
    logits = photos.reshape(2, -1) / 255 @ head.get_weights()[0]
    for x in (photos, photos.astype("float32")):
        np.testing.assert_allclose(naze.explain(model, x).prediction, logits.max(1), atol=1e-5)


def test_options_reach_the_method_or_are_refused():
    net = bert()
    assert naze.explain(net, TEXTS, target="no").target.tolist() == ["no", "no"]
    assert candidates(net, TEXTS, taking=["n_steps"])[0] is naze.integrated_gradients
    with pytest.raises(naze.ArgumentError, match="target"):
        naze.explain(net, TEXTS, target="no such class")
    with pytest.raises(naze.ArgumentError, match="background"):
        naze.explain(cnn(), images(), background=images())
