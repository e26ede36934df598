"""`naze.explain` takes Grad-CAM only where it is right, and `naze.grad_cam` picks no layer that misleads."""

import json
from copy import deepcopy
from itertools import chain

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn
from torch.nn import functional

import naze
from naze.cli.main import app
from naze.problem import Problem
from naze.reporting.choice import choose


class Net(nn.Module):
    """``run`` takes the input and the parts."""

    def __init__(self, run, *parts):
        super().__init__()
        self.run, self.parts = run, nn.ModuleList(parts)
        self.eval()

    def forward(self, x):
        return self.run(x, *self.parts).reshape(len(x), -1)


def detector(colour):
    conv = nn.Conv2d(3, 4, 3, padding=1, bias=False)
    conv.weight.data.zero_()
    conv.weight.data[:, colour] = 1
    return nn.Sequential(conv, nn.ReLU())


def pooled(maps):
    return maps.flatten(1).mean(1)


def two_patches():
    x = torch.zeros(1, 3, 32, 32)
    x[0, 0, 4:12, 4:12] = x[0, 2, 20:28, 20:28] = 1
    return x


def share(heat, *where):
    return np.abs(heat[..., *where]).sum() / np.abs(heat).sum()


@pytest.mark.parametrize(
    "run",
    [
        lambda x, conv: pooled(conv(x.flatten(0, 1))).view(len(x), -1).mean(1),
        lambda x, conv: pooled(conv(x.flatten(0, 1) * 2).unflatten(0, x.shape[:2]).relu()),
        lambda x, conv: sum(pooled(conv(frame)) for frame in x.unbind(1)),
    ],
    ids=["folded", "unfolded again", "in a loop"],
)
@pytest.mark.parametrize("frame", [0, 4])
def test_a_video_is_explained_by_the_frame_that_holds_the_object(run, frame):
    net, x = Net(run, detector(1)), torch.zeros(1, 5, 3, 24, 32)
    x[0, frame, 1, 4:8, 4:8] = 1
    values = naze.explain(net, x, target=0).values[0]
    assert np.abs(values[frame]).sum() == pytest.approx(np.abs(values).sum()) != 0
    with pytest.raises(naze.UnsupportedModelError, match="frames or tiles as a batch"):
        naze.grad_cam(net, x, target=0)


def frozen(conv, x):
    with torch.no_grad():
        return conv(x)


@pytest.mark.parametrize(
    "run",
    [
        lambda x, red, blue: pooled(red(x)) + 0.01 * pooled(blue(x)),
        lambda x, red, blue: pooled(x[:, 0]) + 0.01 * pooled(blue(x)),
        lambda x, red, blue: pooled(maps := red(x)) + 0.01 * pooled(blue(maps[:, :3] * x)),
    ],
    ids=["branches", "skip from the input", "skip from a stage"],
)
def test_every_path_to_the_output_counts(run):
    net, x = Net(run, detector(0), detector(2)), two_patches()
    without_red = x * torch.tensor([0, 1, 1])[:, None, None]
    lost = 1 - (net(without_red) / net(x)).item()
    assert share(naze.explain(net, x, target=0).values, slice(16), slice(16)) == pytest.approx(lost, abs=0.03)
    for method in (naze.grad_cam, naze.score_cam, naze.guided_grad_cam):
        with pytest.raises(naze.UnsupportedModelError, match="another branch"):
            method(net, x, target=0)


@pytest.mark.parametrize(
    "gate", [lambda x: (x - 0.7).relu(), lambda x: (x > 0.7).float()], ids=["closed ReLU", "comparison"]
)
@pytest.mark.parametrize("levels", [(0.3, 1), (1, 0.3)])
def test_a_branch_is_noticed_whichever_input_comes_first(gate, levels):
    net = Net(lambda x, blue: pooled(gate(x[:, 0])) + 0.01 * pooled(blue(x)), detector(2))
    for level in levels:
        with pytest.raises(naze.UnsupportedModelError, match="another branch"):
            naze.grad_cam(net, level * two_patches(), target=0)


def test_a_network_that_observes_its_inputs_keeps_neither_nan_nor_loud_noise():
    class Watched(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = detector(0)
            self.register_buffer("peak", torch.ones(()))

        def forward(self, x):
            self.peak.copy_(self.peak.maximum(x.detach().max()))
            return pooled(self.conv(x + 0 * self.peak))

    net = Watched()
    assert share(naze.grad_cam(net, two_patches(), target=0).values, slice(16), slice(16)) > 0.98
    assert net.peak == 1
    naze.smoothgrad(net, 3 * two_patches(), target=0)
    assert net.peak == 1


def test_a_table_that_a_network_extends_during_a_call_stays_extended():
    class Extending(nn.Module):
        def __init__(self):
            super().__init__()
            self.length = 2
            self.register_buffer("table", torch.arange(2.0))

        def forward(self, x):
            if x.shape[-1] > self.length:
                self.length, self.table = x.shape[-1], torch.arange(float(x.shape[-1]))
            return (x * self.table[: x.shape[-1]]).sum(-1)

    net, x = Extending(), torch.ones(1, 2, 40)
    naze.saliency(net, x, target=0)
    assert net(x).tolist() == [[780, 780]]


@pytest.mark.parametrize("method", [naze.grad_cam, naze.smoothgrad, naze.occlusion, naze.integrated_gradients])
def test_quantisation_learns_nothing_from_an_explanation(method):
    from torch.ao.quantization import FakeQuantize, HistogramObserver

    watchers = nn.Sequential(HistogramObserver(), FakeQuantize())
    net = Net(lambda x, watch, red: pooled(red(watch(x))), watchers, detector(0))
    net(2 * two_patches())
    before, frozen = deepcopy(net.state_dict()), deepcopy(net).apply(torch.ao.quantization.disable_observer)
    why = method(net, two_patches(), target=0)
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)
    np.testing.assert_array_equal(why.values, method(frozen, two_patches(), target=0).values)


def test_a_branch_that_is_trained_between_calls_counts():
    net = Net(lambda x, red, blue: pooled(red(x)) + 0.01 * pooled(blue(x)), detector(0), detector(2))
    net.parts[0][0].weight.data.zero_()
    naze.explain(net, two_patches(), target=0)
    net.parts[0][0].weight.data[:, 0] = 1
    assert share(naze.explain(net, two_patches(), target=0).values, slice(16), slice(16)) > 0.98


@pytest.mark.parametrize("weight", [None, 1])
def test_a_network_that_checks_its_inputs_range_is_still_tried(weight):
    def run(x, blue):
        assert x.min() >= 0
        return pooled(blue(x)) + (weight * pooled(x[:, 0]) if weight else 0)

    method = naze.explain(Net(run, detector(2)), two_patches(), target=0).method
    assert (method == "grad_cam") == (weight is None)


def half_read(reds):
    """Red is read everywhere, in that many channels; and blue, for class 1, only in the lower half."""
    conv, head = nn.Conv2d(3, reds + 1, 1, bias=False), nn.Linear((reds + 1) * 32 * 32, 2, bias=False)
    conv.weight.data.zero_()
    conv.weight.data[:reds, 0] = conv.weight.data[reds, 2] = 1
    weights = head.weight.data.zero_().view(2, -1, 32, 32)
    weights[0, :reds] = weights[1, reds, 16:] = 1
    weights[1, :reds] = 0.9
    return nn.Sequential(conv, nn.ReLU(), nn.Flatten(), head).eval()


def red_then_blue():
    x = torch.zeros(2, 3, 32, 32)
    x[0, 0, 20:28, 4:12] = x[1, 2, 4:12, 4:12] = x[1, 2, 20:28, 20:28] = 1
    return x


@pytest.mark.parametrize("red", [0, 1], ids=["silent", "active elsewhere"])
def test_channels_that_are_read_evenly_do_not_hide_one_that_is_not(red):
    x = red_then_blue()
    why = naze.explain(half_read(3), x[1:] + red * x[:1], target=1)
    assert share(why.values, slice(15), slice(None)) == 0


@pytest.mark.parametrize("place", [0, 5])
def test_a_report_and_the_command_judge_every_input(place, tmp_path, monkeypatch, capsys):
    net = naze.Network(half_read(3), preprocess=torchvision.transforms.ToTensor())
    files = [tmp_path / f"{i}.png" for i in range(6)]
    for i, file in enumerate(files):
        torchvision.utils.save_image(red_then_blue()[int(i == place)], file)
    assert naze.explain(net, files[1]).method == "grad_cam"
    shown = choose(Problem(net, files), {}, 0).attribution
    assert shown.method == "occlusion"
    np.testing.assert_allclose(shown[place].heat(), naze.occlusion(net, files[place])[0].heat(), atol=1e-3)
    monkeypatch.setattr(naze, "half_read", net, raising=False)
    app(["explain", "naze:half_read", str(tmp_path), "--json"], standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["method"] == "lrp"


def test_a_branch_can_be_named_and_needs_no_gradient_to_be_noticed():
    net = Net(lambda x, red, blue: pooled(frozen(red, x)) + pooled(blue(x)), detector(0), detector(2))
    with pytest.raises(naze.UnsupportedModelError, match="another branch"):
        naze.grad_cam(net, two_patches(), target=0)
    blue = naze.grad_cam(net, two_patches(), target=0, layer="parts.1").values
    assert share(blue, slice(16, None), slice(16, None)) == pytest.approx(1)


def test_a_transformer_beside_a_convolution_is_not_shown_alone():
    vit = timm.models.VisionTransformer(32, 8, embed_dim=16, depth=2, num_heads=2, num_classes=1)
    net = Net(lambda x, red, vit: pooled(red(x)) + vit(x)[:, 0], detector(0), vit)
    with pytest.raises(naze.UnsupportedModelError, match="another branch"):
        naze.grad_cam(net, two_patches(), target=0)


def test_a_causal_network_read_at_its_last_step_gives_nothing_to_steps_that_it_cannot_see():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Conv1d(1, 16, 3), nn.ReLU(), nn.Conv1d(16, 16, 3, dilation=6), nn.ReLU())
    net = Net(lambda x, layers, head: head(layers(functional.pad(x, (14, 0)))[..., -1]), layers, nn.Linear(16, 2))
    assert share(naze.explain(net, torch.randn(2, 1, 200)).values, slice(185)) == 0


@pytest.mark.parametrize("unread", [16, 4])
def test_a_dense_head_gives_nothing_to_positions_that_it_does_not_read(unread):
    head = nn.Linear(4 * 32 * 32, 1)
    head.weight.data.fill_(1).view(4, 32, 32)[:, :unread] = 0
    net = Net(lambda x, conv, head: head(conv(x).flatten(1)), detector(0), head)
    assert share(naze.explain(net, torch.ones(1, 3, 32, 32), target=0).values, slice(unread - 1), slice(None)) == 0


def test_a_dense_head_that_reads_its_positions_nearly_alike_keeps_grad_cam():
    torch.manual_seed(0)
    head = nn.Linear(16 * 16, 1)
    head.weight.data = 1 + 0.5 * torch.randn(1, 256)
    layers = nn.Sequential(nn.Conv2d(3, 16, 8, 8), nn.ReLU(), nn.Flatten(), head)
    assert naze.explain(layers, two_patches(), target=0).method == "grad_cam"


@pytest.mark.parametrize(
    "attend",
    [
        functional.scaled_dot_product_attention,
        lambda q, k, v: (q @ k.mT).softmax(-1) @ v,
        lambda q, k, v: torch.einsum("bij,bjc->bic", torch.einsum("bic,bjc->bij", q, k).softmax(-1), v),
    ],
    ids=["fused", "matmul", "einsum"],
)
def test_attention_after_the_convolutions_does_not_spread_the_credit(attend):
    def run(x, conv):
        cells = conv(x).flatten(2).mT
        return pooled((attend(0 * cells, cells, cells) + cells).mT.unflatten(2, (8, 8)))

    conv, x = nn.Conv2d(1, 4, 1, bias=False), torch.zeros(1, 1, 8, 8)
    conv.weight.data.fill_(1)
    x[..., 7, 2] = 1
    assert share(naze.explain(Net(run, conv), x, target=0).values, 7, 2) == pytest.approx(1)


@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_a_dilated_network_gives_its_credit_to_the_evidence(n_axes):
    conv = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[n_axes - 1](2, 1, 3, dilation=6, padding=6, bias=False)
    conv.weight.data.fill_(1)
    x, place = torch.zeros(1, 2, *[20] * n_axes), (1, *[9] * n_axes)
    x[0][place] = 1
    assert share(naze.explain(Net(lambda x, conv: pooled(conv(x)), conv), x, target=0).values, *place) == 1


def test_a_dilated_keras_model_gets_no_map_of_its_last_layer():
    keras = pytest.importorskip("keras")
    layers = [keras.layers.Conv2D(2, 3, dilation_rate=6, padding="same"), keras.layers.GlobalAveragePooling2D()]
    model = keras.Sequential([keras.Input((32, 32, 3)), *layers])
    assert naze.explain(model, two_patches().movedim(1, -1).numpy()).method == "occlusion"


def test_channels_that_come_last_are_not_taken_for_time():
    conv, x = nn.Conv1d(1, 8, 2, 2, bias=False), torch.zeros(1, 1, 40)
    conv.weight.data.fill_(1)
    x[..., 30:32] = 1
    net = Net(lambda x, conv, act: pooled(act(conv(x).mT)), conv, nn.ReLU())
    assert share(naze.grad_cam(net, x, target=0).values, slice(29, 33)) == pytest.approx(1)
    with pytest.raises(naze.UnsupportedModelError, match="input's axes"):
        naze.grad_cam(net, x, target=0, layer="parts.1")


@pytest.mark.parametrize(
    "make",
    [
        torchvision.models.mobilenet_v3_small,
        lambda: torchvision.models.DenseNet(4, (2, 2, 2), 8),
        lambda: timm.create_model("test_efficientnet"),
        lambda: timm.create_model("test_resnet"),
    ],
)
def test_pooled_networks_keep_grad_cam(make):
    torch.manual_seed(0)
    assert naze.explain(make().eval(), torch.randn(2, 3, 64, 64)).method == "grad_cam"


@pytest.mark.parametrize("kind", ["branches", "upper half"])
def test_keras_models_are_held_to_the_same(kind):
    keras = pytest.importorskip("keras")
    layers, given = keras.layers, keras.Input((32, 32, 3))
    red, blue = (layers.Conv2D(1, 1, use_bias=False) for _ in range(2))
    x = two_patches().movedim(1, -1).numpy()
    if kind == "branches":
        score = layers.GlobalAveragePooling2D()(red(given)) + layers.GlobalAveragePooling2D()(blue(given))
        blue.set_weights([np.reshape([0, 0, 0.01], (1, 1, 3, 1))])
        red.set_weights([np.reshape([1, 0, 0], (1, 1, 3, 1))])
    else:
        score = keras.ops.sum(layers.Flatten()(red(given))[:, : 16 * 32], 1, keepdims=True)
        red.set_weights([np.ones((1, 1, 3, 1))])
    assert share(naze.explain(keras.Model(given, score), x, target=0).values, slice(16), slice(None)) > 0.98


@pytest.mark.parametrize("is_a_layer", [True, False])
def test_attention_in_keras_does_not_spread_the_credit(is_a_layer):
    keras = pytest.importorskip("keras")
    layers, ops, given = keras.layers, keras.ops, keras.Input((32, 32, 1))
    cells = layers.Reshape((16, 4))(layers.Conv2D(4, 8, 8, use_bias=False, kernel_initializer="ones")(given))
    if is_a_layer:
        mixed = layers.Attention()([0 * cells, cells])
    else:
        mixed = ops.einsum("bij,bjc->bic", ops.softmax(ops.einsum("bic,bjc->bij", 0 * cells, cells)), cells)
    maps = layers.Conv2D(1, 1, use_bias=False, kernel_initializer="ones")(layers.Reshape((4, 4, 4))(mixed + cells))
    x = np.zeros((1, 32, 32, 1), "float32")
    x[0, 7, 2] = 1
    why = naze.explain(keras.Model(given, layers.GlobalAveragePooling2D()(maps)), x, target=0)
    assert why.method == "occlusion"
    assert why.values[0, 7, 2] == why.values.max() > 10 * np.abs(why.values[0, 16:]).max()


def test_a_keras_branch_is_noticed_behind_a_closed_relu():
    keras = pytest.importorskip("keras")
    layers, given = keras.layers, keras.Input((32, 32, 3))
    first, second = (layers.Conv2D(1, 1, activation="relu", kernel_initializer=each) for each in ("zeros", "ones"))
    score = layers.GlobalAveragePooling2D()(first(given)) + layers.GlobalAveragePooling2D()(second(given))
    with pytest.raises(naze.UnsupportedModelError, match="another branch"):
        naze.grad_cam(keras.Model(given, score), two_patches().movedim(1, -1).numpy(), target=0)


@pytest.mark.parametrize("groups", [1, 8])
def test_a_few_cells_after_max_pooling_still_line_up(groups):
    torch.manual_seed(0)
    stages = [(nn.Conv2d(n, 8, 3, 1, 1), nn.GroupNorm(groups, 8), nn.ReLU(), nn.MaxPool2d(2)) for n in (3, 8, 8, 8)]
    net = nn.Sequential(*chain(*stages), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 2))
    assert naze.explain(net, torch.randn(2, 3, 32, 32)).diagnostics["layer"] == "15"


def test_a_recurrent_head_leaves_the_convolution_as_the_layer():
    cell = nn.LSTM(8, 6, batch_first=True)
    net = Net(lambda x, conv, cell: cell(conv(x).mT)[0][:, -1], nn.Conv1d(2, 8, 5, 2, 2), cell)
    x = torch.randn(1, 2, 100)
    assert naze.grad_cam(net, x).diagnostics["layer"] == "parts.0"
    assert naze.explain(net, x).method == "integrated_gradients"
