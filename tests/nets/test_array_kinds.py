"""Arrays and files that only their model can tell the kind of, against the model's own call."""

from functools import partial

import jax.numpy as jnp
import keras
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from keras import layers
from numpy.testing import assert_allclose
from PIL import Image
from torch import nn

import naze
from naze.cli.main import app

PHOTO = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
WAVES = torch.randn(2, 400, generator=torch.Generator().manual_seed(0))


def cnn(shape, *before, dtype="float32"):
    keras.utils.set_random_seed(0)
    head = [layers.Conv2D(4, 3, activation="tanh"), layers.GlobalAveragePooling2D(), layers.Dense(3)]
    return keras.Sequential([keras.Input(shape, dtype=dtype), *before, *head])


def called(model, x):
    return keras.ops.convert_to_numpy(model(x))


@pytest.fixture
def file(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


@pytest.mark.parametrize("method", [naze.explain, naze.shap, naze.lime, naze.occlusion, naze.report, naze.grad_cam])
def test_a_photo_is_refused_if_a_keras_model_does_not_show_its_scale(method, file):
    model = cnn(PHOTO.shape)
    for photos in (
        file,
        [Image.fromarray(PHOTO)],
        np.array([str(file)]),
        pd.Series([file]),
        PHOTO,
        PHOTO[None],
        [PHOTO],
    ):
        with pytest.raises(naze.ArgumentError, match=r"will not guess\. Pass preprocess="):
            method(model, photos)


def test_the_command_refuses_it_too(file, tmp_path):
    cnn(PHOTO.shape).save(tmp_path / "model.keras")
    with pytest.raises(naze.ArgumentError, match="will not guess"):
        app(["explain", str(tmp_path / "model.keras"), str(file)], standalone_mode=False)


def test_an_array_of_floats_is_the_models_own_input_and_so_is_a_file_for_a_model_of_bytes(file):
    in_bytes = cnn(PHOTO.shape, layers.Lambda(lambda x: keras.ops.cast(x, "float32")), dtype="uint8")
    for model, photo in ((cnn(PHOTO.shape), PHOTO.astype("float32")), (in_bytes, file), (in_bytes, PHOTO)):
        why = naze.occlusion(model, photo, target=1, n_segments=4)
        assert_allclose(why.prediction, called(model, PHOTO[None])[:, 1], atol=1e-5)


def test_floats_give_a_keras_model_one_answer_in_any_container():
    model, photos = cnn(PHOTO.shape), np.float32([PHOTO, PHOTO[::-1]]) / 255
    expected = naze.occlusion(model, photos, target=1, n_segments=4)
    for given in (list(photos), jnp.asarray(photos), torch.from_numpy(photos)):
        why = naze.occlusion(model, given, target=1, n_segments=4)
        assert why.scale == expected.scale
        assert_allclose(why.values, expected.values, atol=1e-6)


@pytest.mark.parametrize("method", [naze.explain, naze.occlusion, naze.integrated_gradients])
def test_keras_has_the_logit_before_a_log_softmax_explained(method):
    bare, photos = cnn(PHOTO.shape), np.float32([PHOTO]) / 255
    expected = method(bare, photos, target=1)
    why = method(keras.Sequential([keras.Input(PHOTO.shape), bare, layers.Activation("log_softmax")]), photos, target=1)
    assert why.scale == "logit"
    assert_allclose(why.prediction, called(bare, photos)[:, 1], atol=1e-5)
    assert_allclose(why.values, expected.values, atol=1e-5)


def test_a_file_is_refused_for_an_onnx_model_of_floats(file):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> mean (float[N, 12, 16, 3] x) => (float[N, 3] y) '
        "{ y = ReduceMean<axes = [1, 2], keepdims = 0>(x) }"
    )
    for photo in (file, PHOTO):
        with pytest.raises(naze.ArgumentError, match=r"will not guess\. Pass a function"):
            naze.occlusion(model, photo)
    assert_allclose(naze.occlusion(model, PHOTO / 255, target=0).prediction, PHOTO[..., 0].mean() / 255, atol=1e-5)


@pytest.mark.parametrize(("dtype", "unit"), [("uint8", 1), ("uint16", 257), ("float32", 1)])
def test_a_grey_array_needs_no_axis_for_its_channel(dtype, unit):
    model, grey = cnn((12, 16, 1), layers.Rescaling(1 / (255 * unit))), PHOTO[..., 0].astype(dtype) * unit
    own = called(model, grey[None, ..., None].astype("float32"))[0, 1]
    for method in (naze.explain, naze.grad_x_input):
        expected = method(model, grey[..., None], target=1)
        for given in (grey, [grey, grey], np.stack([grey, grey])):
            why = method(model, given, target=1)
            assert_allclose(why.prediction, own, atol=1e-5)
            assert_allclose(why.values[-1], expected.values[0], atol=1e-6)
    assert naze.explain(model, grey).method == "grad_cam"
    assert_allclose(naze.occlusion(model, grey, target=1, n_segments=4).prediction, own, atol=1e-5)


def test_a_grey_array_is_a_photo_for_a_model_of_colours_and_flat_rows_stay_a_table():
    model, grey = cnn((8, 8, 3), layers.Rescaling(1 / 255)), PHOTO[..., 0]
    assert_allclose(naze.explain(model, grey).values, naze.explain(model, Image.fromarray(grey)).values, atol=1e-6)
    rows = PHOTO.reshape(-1, 16)[:5].astype("float32")
    assert naze.shap(cnn((4, 4, 1)), rows[:1], background=rows, target=0, n_samples=256).shape == (1, 16)


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.head = nn.Sequential(nn.Conv1d(1, 4, 9, padding=4), nn.ReLU()), nn.Linear(4, 2)

    def forward(self, x):
        return self.head(self.conv(x[:, None]).mean(2))


def test_rows_of_samples_are_signals_for_a_network_that_convolves_them():
    net = Listener()
    by_hand = torch.einsum("c,nct->nt", net.head.weight[1] / 400, net.conv(WAVES[:, None])).relu().detach()
    for given in (WAVES, WAVES.numpy(), list(WAVES), {"x": WAVES}, WAVES[0]):
        why = naze.grad_cam(net, given, target=1)
        assert_allclose(why.values, by_hand[: len(why)], atol=1e-6)
    assert naze.explain(net, WAVES).method == "lrp"
    assert naze.occlusion(net, WAVES, n_segments=4)[0].n_axes == 1


def test_short_rows_and_those_with_a_background_stay_a_table_unless_the_network_says_otherwise():
    net, short = Listener(), WAVES[:, :20]
    assert len(naze.saliency(net, short, target=1).feature_names) == 20
    assert len(naze.occlusion(net, WAVES[:1], background=WAVES, target=1).feature_names) == 400
    with pytest.raises(naze.ArgumentError, match=r"reference rows.*channel_axis=1"):
        naze.explain(net, short)
    assert naze.grad_cam(naze.Network(net, channel_axis=1), short)[0].n_axes == 1


def test_wav2vec2_takes_raw_audio():
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    convolutions = {"conv_dim": (8, 8), "conv_stride": (5, 4), "conv_kernel": (10, 4)}
    config = transformers.Wav2Vec2Config(**sizes, **convolutions, num_conv_pos_embedding_groups=2)
    net, x = transformers.Wav2Vec2ForSequenceClassification(config).eval(), WAVES.clone().requires_grad_()
    logits = net(x).logits
    by_hand = (torch.autograd.grad(logits[:, 1].sum(), x)[0] * WAVES).numpy()
    assert_allclose(naze.grad_x_input(net, WAVES, target=1).values, by_hand, atol=1e-3 * abs(by_hand).max())
    for method in (naze.explain, naze.lrp):
        why = method(net, WAVES)
        assert why[0].n_axes == 1
        assert_allclose(why.prediction, logits.detach().amax(1), atol=1e-5)
    extracted = {"input_values": WAVES, "attention_mask": torch.ones(WAVES.shape, dtype=torch.long)}
    for method in (naze.lrp, partial(naze.occlusion, n_segments=4)):
        alone = method(net, WAVES).values
        assert_allclose(method(net, extracted)["input_values"].values, alone, atol=1e-3 * abs(alone).max())
    assert naze.grad_cam(net, extracted)["input_values"].shape == WAVES.shape
    assert naze.checks.faithfulness(net, why).verdict


def test_a_keras_model_takes_raw_audio():
    head = [layers.Conv1D(4, 9, activation="tanh"), layers.GlobalAveragePooling1D(), layers.Dense(2)]
    for start in ([keras.Input((400,)), layers.Reshape((400, 1))], [keras.Input((400, 1))]):
        model = keras.Sequential([*start, *head])
        why = naze.explain(model, WAVES.numpy(), target=1)
        assert (why.method, why[0].n_axes) == ("integrated_gradients", 1)
        assert_allclose(why.prediction, called(model, WAVES.numpy())[:, 1], atol=1e-5)
