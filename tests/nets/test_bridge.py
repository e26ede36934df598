"""Keras and JAX, against their own gradients. KERAS_BACKEND chooses which of Keras's three backends is tested."""

import gc
import os
import subprocess
import sys
import weakref

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import torch
from keras import layers
from numpy.testing import assert_allclose
from PIL import Image

import naze
from naze.cli.main import app

BACKEND = keras.backend.backend()
PIXELS = np.random.default_rng(0).uniform(0, 255, (3, 16, 20, 3)).astype("float32")


def gradient(function, x):
    """Of the sum, by the backend itself."""
    if BACKEND == "jax":
        return np.asarray(jax.grad(lambda x: function(x).sum())(jnp.asarray(x)))
    if BACKEND == "torch":
        x = torch.tensor(x, requires_grad=True)
        return torch.autograd.grad(function(x).sum(), x)[0].numpy()
    import tensorflow as tf

    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x).numpy()


def array(tensor):
    return keras.ops.convert_to_numpy(tensor)


class Transfer:
    """A nested base and a new head, with the scaling inside. ``logits`` is written apart from naze."""

    def __init__(self, units=3, activation="softmax", before=()):
        keras.utils.set_random_seed(0)
        inner = keras.Input((None, None, 3))
        maps = layers.Conv2D(6, 3, 2, "same", activation="tanh", name="first")(inner)
        maps = layers.ReLU(name="out")(layers.Add()([maps, layers.Conv2D(6, 3, padding="same")(maps)]))
        self.base, self.dense = (
            keras.Model(inner, maps, name="base"),
            layers.Dense(units, activation, bias_initializer="ones"),
        )
        head = [layers.GlobalAveragePooling2D(), layers.Dropout(0.5), self.dense]
        self.model = keras.Sequential([keras.Input((16, 20, 3)), *before, layers.Rescaling(1 / 255), self.base, *head])

    def head(self, maps):
        return keras.ops.matmul(keras.ops.mean(maps, (1, 2)), self.dense.kernel) + self.dense.bias

    def logits(self, x):
        return self.head(self.base(x / 255))

    def grad_cam(self, x, target):
        maps = array(self.base(x / 255))
        weights = gradient(lambda maps: self.head(maps)[:, target], maps).mean((1, 2), keepdims=True)
        coarse = torch.tensor((weights * maps).sum(-1).clip(0))
        return torch.nn.functional.interpolate(coarse[:, None], x.shape[1:3], mode="bilinear")[:, 0].numpy()


@pytest.fixture(scope="module")
def net():
    return Transfer()


def test_gradients_are_those_of_the_score_before_the_softmax(net):
    right = gradient(lambda x: net.logits(x)[:, 1], PIXELS)
    why = naze.grad_x_input(net.model, PIXELS, target=1)
    assert why.scale == "logit"
    assert_allclose(why.values, right * PIXELS, atol=1e-6)
    assert_allclose(why.prediction, array(net.logits(PIXELS))[:, 1], atol=1e-5)
    assert_allclose(why.diagnostics["probability"], array(net.model(PIXELS))[:, 1], atol=1e-5)
    assert_allclose(naze.saliency(net.model, PIXELS[0], target=1)[0].heat(), np.abs(right[0]).sum(-1), atol=1e-7)
    smooth = naze.smoothgrad(net.model, PIXELS[:1], target=1, noise=1e-7, n_samples=4)
    assert_allclose(smooth.values, np.abs(right[:1]), atol=1e-6)


def test_integrated_gradients_follow_the_path(net):
    x = PIXELS[:1]
    path = (np.arange(256, dtype="float32")[:, None, None, None] + 0.5) / 256 * x
    right = gradient(lambda x: net.logits(x)[:, 2], path).mean(0) * x[0]
    found = naze.integrated_gradients(net.model, x, target=2, n_steps=64).values[0]
    assert np.linalg.norm(found - right) < 0.02 * np.linalg.norm(right)


def test_grad_cam_finds_the_maps_of_a_nested_base(net):
    before = [dict(vars(layer)).keys() for layer in net.base.layers]
    for target in (0, 2):
        heat = naze.grad_cam(net.model, PIXELS, target=target)
        assert_allclose(heat.values, net.grad_cam(PIXELS, target), atol=1e-6)
    assert heat.diagnostics["layer"] == "base/out"
    for layer in ("out", "base", net.base):
        assert_allclose(naze.grad_cam(net.model, PIXELS, target=2, layer=layer).values, heat.values, atol=1e-6)
    assert before == [vars(layer).keys() for layer in net.base.layers]
    plain = naze.cam(net.model, PIXELS, target=2)
    assert_allclose(plain.values.mean((1, 2)) + 1, heat.prediction, atol=1e-4)
    with pytest.raises(naze.ArgumentError, match="first"):
        naze.grad_cam(net.model, PIXELS, layer="frist")


def test_a_photo_needs_no_preprocess_if_the_model_scales_it(net, tmp_path):
    pixels = PIXELS[0].astype(np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    heat = naze.grad_cam(naze.Network(net.model, labels=["a", "b", "c"]), tmp_path / "photo.png", target="c")
    assert_allclose(heat.values, net.grad_cam(pixels[None].astype("float32"), 2), atol=1e-3 * heat.values.max())
    assert naze.saliency(net.model, Image.fromarray(pixels).resize((50, 40))).shape == (1, 40, 50, 3)
    bare = keras.Sequential([keras.Input((16, 20, 3)), net.base, layers.GlobalAveragePooling2D()])
    with pytest.raises(naze.ArgumentError, match="preprocess="):
        naze.saliency(bare, pixels)
    found = naze.saliency(bare, pixels, preprocess=lambda photo: np.asarray(photo) / 255, target=0)
    assert_allclose(found.prediction, array(bare(pixels[None] / 255))[:, 0], atol=1e-6)


def test_masks_and_the_command_prepare_a_photo_as_gradients_do(net, tmp_path):
    photo, model, out = tmp_path / "photo.png", tmp_path / "model.keras", tmp_path / "why.npz"
    Image.fromarray(PIXELS[0].astype(np.uint8)).resize((50, 40)).save(photo)
    heat = naze.grad_cam(net.model, photo, target=1)
    hidden = naze.occlusion(net.model, photo, target=1, n_segments=4)
    assert_allclose(hidden.diagnostics["probability"], heat.diagnostics["probability"], atol=1e-6)
    net.model.save(model)
    assert app(["explain", str(model), str(photo), "--target", "1", "--out", str(out)], standalone_mode=False) == 0
    assert_allclose(naze.load(out).values, heat.values, atol=1e-7)


def test_a_result_follows_changed_weights_and_a_removed_activation():
    net = Transfer(1, "sigmoid")
    assert naze.saliency(net.model, PIXELS[:1], target=1).scale == "log-odds"
    net.dense.kernel.assign(net.dense.kernel * 3)
    found = naze.grad_x_input(net.model, PIXELS[:1], target=0)
    assert_allclose(found.values, -gradient(net.logits, PIXELS[:1]) * PIXELS[:1], atol=1e-6)
    net.dense.activation = None
    assert naze.saliency(net.model, PIXELS[:1]).scale == "score"
    model = weakref.ref(net.model)
    del net
    gc.collect()
    assert model() is None


def test_a_subclass_on_signals_has_a_map_of_its_steps():
    class Beats(keras.Model):
        def __init__(self):
            super().__init__()
            self.convolve, self.dense, self.squash = (
                layers.Conv1D(4, 3, padding="same"),
                layers.Dense(2),
                layers.Softmax(),
            )

        def call(self, x):
            return self.squash(self.dense(keras.ops.mean(self.convolve(x), 1)))

    model, x = Beats(), PIXELS[:2, :, :, 0] / 255
    model(x)
    heat = naze.grad_cam(model, x, target=1)
    assert heat.scale == "logit"
    assert_allclose(heat.values, (array(model.convolve(x)) @ array(model.dense.kernel)[:, 1] / 16).clip(0), atol=1e-6)


def test_several_inputs_and_outputs_go_by_name():
    a, b, code = keras.Input((2,), name="a"), keras.Input((2,), name="b"), keras.Input((), dtype="int32", name="code")
    outputs = {"product": a * b * layers.Embedding(3, 2, "ones")(code), "sum": a + b}
    model = naze.Network(keras.Model({"b": b, "a": a, "code": code}, outputs), output=lambda out: out["product"])
    data = {"b": np.array([[3.0, 4]]), "code": np.array([1]), "a": np.array([[1.0, 2]])}
    why = naze.saliency(model, data, target=1)
    assert (why["a"].values.tolist(), why["b"].values.tolist(), why["code"]) == ([[0, 4]], [[0, 2]], None)


@pytest.mark.parametrize(
    "before",
    [
        lambda: layers.ZeroPadding2D(((0, 32), (8, 0))),
        lambda: layers.Resizing(32, 32, crop_to_aspect_ratio=True),
        lambda: layers.Permute((2, 1, 3)),
        lambda: layers.Conv2D(3, 7, 2),
    ],
)
def test_a_map_lies_where_its_cells_do(before):
    head = [layers.Conv2D(4, 3, padding="same", activation="relu"), layers.GlobalAveragePooling2D(), layers.Dense(2)]
    model = keras.Sequential([keras.Input((32, 64, 3)), before(), *head])
    model.set_weights([np.full_like(each, each.ndim > 1) for each in model.get_weights()])
    x = np.zeros((1, 32, 64, 3), "float32")
    x[0, 18:22, 38:42] = 1
    heat = naze.grad_cam(model, x, target=0).values[0]
    assert_allclose([np.average(axis, weights=heat) for axis in np.indices(heat.shape)], [19.5, 39.5], atol=0.3)


def test_each_of_several_images_gets_the_map_of_its_own_branch():
    inputs = [keras.Input((16, 20, 3)), keras.Input((16, 20, 3)), keras.Input((2,))]
    branches = [Transfer(activation=None), Transfer(activation=None)]
    branches[1].dense.kernel.assign(-branches[1].dense.kernel)
    scores = [each.model(image) for each, image in zip(branches, inputs, strict=False)]
    model = keras.Model(inputs, layers.Add()([*scores, layers.Dense(3)(inputs[2])]))
    data = PIXELS[:1], PIXELS[1:2], np.ones((1, 2), "float32")
    *maps, sizes = naze.grad_cam(model, data, target=1)
    for heat, branch, x in zip(maps, branches, data, strict=False):
        assert_allclose(heat.values, branch.grad_cam(x, 1), atol=1e-6)
    assert sizes is None
    fall = array(model(data) - model((*data[:2], data[2] * np.float32([0, 1]))))[0, 1]
    assert_allclose(naze.occlusion(model, data, target=1, n_segments=4)[2].values[0, 0], fall, atol=1e-5)


def test_codes_that_come_as_floats_have_no_gradient_but_can_be_hidden():
    numbers, code = keras.Input((2,)), keras.Input((1,))
    model = keras.Model([numbers, code], numbers + layers.Flatten()(layers.Embedding(5, 2)(code)))
    data, table = (np.ones((1, 2), "float32"), np.float32([[3]])), model.get_weights()[0]
    with pytest.raises(naze.UnsupportedModelError, match="whole numbers"):
        naze.saliency(model, data, target=0)
    assert_allclose(naze.occlusion(model, data, target=0)[1].values, [[table[3, 0] - table[0, 0]]], atol=1e-6)


def test_a_region_and_a_similarity_are_targets_of_keras_too(net):
    base = [keras.Input((16, 20, 3)), layers.Rescaling(1 / 255), net.base, layers.UpSampling2D()]
    model = keras.Sequential([*base, layers.Conv2D(3, 1, activation="softmax")])
    chances = array(model(PIXELS[:1]))[0]
    label = int(chances[5, 5].argmax())
    expected = chances[..., label][chances.argmax(-1) == label].mean()
    options = {"target": naze.targets.Region(label), "scale": "probability"}
    assert_allclose(naze.occlusion(model, PIXELS[:1], n_segments=4, **options).prediction, [expected], atol=1e-5)
    assert naze.grad_cam(model, PIXELS[:1], target=naze.targets.Region(label)).values.any()
    encoder = keras.Sequential([*base, layers.GlobalAveragePooling2D()])
    one, other = array(encoder(PIXELS[:2]))
    why = naze.saliency(encoder, PIXELS[:1], target=naze.targets.Similarity(PIXELS[1:2]))
    assert_allclose(why.prediction, [one @ other / np.linalg.norm(one) / np.linalg.norm(other)], atol=1e-5)


def test_a_deep_image_keeps_its_levels_if_the_model_scales_those():
    levels = np.random.default_rng(0).integers(0, 4000, (8, 8)).astype("uint16")
    deep, shallow = (
        keras.Sequential([keras.Input((8, 8, 1)), layers.Rescaling(1 / top), layers.Flatten(), layers.Dense(1)])
        for top in (65535, 255)
    )
    expected = array(deep(levels[None, ..., None].astype("float32")))[0]
    assert_allclose(naze.saliency(deep, Image.fromarray(levels)).prediction, expected, atol=1e-6)
    with pytest.raises(naze.DataError, match=r"^The model scales levels from 0 to 255"):
        naze.saliency(shallow, Image.fromarray(levels))
    with pytest.raises(naze.DataError, match=r"^The model scales levels from 0 to 65,535"):
        naze.saliency(deep, Image.new("L", (8, 8)))


def test_what_has_no_right_answer_is_refused(net):
    assert naze.grad_cam(Transfer(before=[layers.Resizing(12, 12), layers.RandomFlip()]).model, PIXELS[:1]).shape
    words = keras.Sequential([keras.Input((3,)), layers.Embedding(5, 2), layers.Flatten(), layers.Dense(2)])
    with pytest.raises(naze.UnsupportedModelError, match="whole numbers"):
        naze.saliency(words, np.array([[1, 2, 3]]))
    if BACKEND != "torch":
        with pytest.raises(naze.UnsupportedModelError, match="not PyTorch's"):
            naze.guided_backprop(net.model, PIXELS)
        with pytest.raises(naze.UnsupportedModelError, match="weights"):
            naze.checks.randomization(naze.Network(net.model), PIXELS)


@pytest.mark.skipif(BACKEND != "torch", reason="only there are the operations PyTorch's")
def test_rules_and_random_weights_serve_keras_on_its_torch_backend(net):
    why = naze.shap(net.model, PIXELS[:1], background=0 * PIXELS[:1], method="deep", target=1)
    assert_allclose(why.values.sum(), array(net.logits(PIXELS[:1]) - net.logits(0 * PIXELS[:1]))[0, 1], atol=1e-4)
    assert min(naze.checks.randomization(net.model, PIXELS).figures["similarity"].values()) < 0.9


@pytest.mark.parametrize("name", ["factors", "_factors"])
def test_a_setting_that_is_changed_in_place_is_followed(name):
    class Scale(keras.layers.Layer):
        def call(self, rows):
            return rows * getattr(self, name)[0]

    layer, rows = Scale(), np.ones((1, 2), "float32")
    setattr(layer, name, [2.0])
    model = keras.Sequential([keras.Input((2,)), layer])
    for factor in (2.0, 5.0):
        getattr(layer, name)[0] = factor
        assert_allclose(naze.grad_x_input(model, rows, target=1).values, [[0, factor]])


@pytest.mark.skipif(BACKEND != "jax", reason="it starts the run on the other backend")
def test_keras_on_pytorch():
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", "-k", "not jax", __file__]
    run = subprocess.run(command, env=os.environ | {"KERAS_BACKEND": "torch"}, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


WEIGHTS = np.random.default_rng(1).normal(size=(4, 3)).astype("float32")
ROWS = np.random.default_rng(2).normal(size=(4, 4)).astype("float32")


def scores(rows):
    return jnp.tanh(rows @ WEIGHTS) * rows[:, :1]


@pytest.mark.parametrize("function", [scores, jax.jit(scores)])
def test_a_jax_function_has_its_own_gradients(function):
    right = jax.grad(lambda rows: scores(rows)[:, 2].sum())(ROWS)
    assert_allclose(naze.grad_x_input(function, jnp.asarray(ROWS), target=2).values, right * ROWS, atol=1e-6)
    why = naze.integrated_gradients(function, ROWS, target=2)
    assert_allclose(why.values.sum(1), scores(ROWS)[:, 2], rtol=0.01, atol=1e-4)


def test_a_jax_function_of_a_batch_as_a_whole_or_of_numpy_is_refused():
    with pytest.raises(naze.ModelError, match="looks across a batch"):
        naze.saliency(lambda rows: scores(rows - rows.mean(0)), ROWS)
    with pytest.raises(naze.UnsupportedModelError, match="returned a ndarray"):
        naze.saliency(lambda rows: np.tanh(np.asarray(rows)), ROWS)
    with pytest.raises(naze.UnsupportedModelError, match="no layers"):
        naze.grad_cam(lambda x: x.mean((1, 2)), PIXELS)


def test_jax_modules_of_flax_and_equinox_are_taken_as_they_are():
    import equinox
    from flax import nnx

    one_at_a_time, batched = equinox.nn.Linear(4, 4, key=jax.random.key(0)), nnx.Linear(4, 4, rngs=nnx.Rngs(0))
    for module, weights in ((one_at_a_time, one_at_a_time.weight[1]), (batched, batched.kernel[:, 1])):
        assert_allclose(naze.grad_x_input(module, ROWS, target=1).values, ROWS * weights, atol=1e-6)
        assert_allclose(naze.shap(module, ROWS, background=0 * ROWS, target=1).values, ROWS * weights, atol=1e-5)
