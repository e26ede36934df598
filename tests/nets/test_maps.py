from itertools import product

import numpy as np
import pytest
import pytorch_grad_cam as peer
import timm
import torch
import torchvision
from networks import bert, cnn, images, pretrained, to_tensor
from PIL import Image
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from skimage import data as photos
from torch import nn
from torchvision import transforms

import naze


def unit_range(maps):
    maps = maps - maps.min((1, 2), keepdims=True)
    return maps / maps.max((1, 2), keepdims=True)


@pytest.mark.parametrize(
    ("variant", "theirs"),
    [
        ("grad_cam", peer.GradCAM),
        ("grad_cam++", peer.GradCAMPlusPlus),
        ("layer_cam", peer.LayerCAM),
        ("hires_cam", peer.HiResCAM),
    ],
)
def test_parity_with_grad_cam(variant, theirs):
    net, x = cnn(block=False), images()
    net[-1].weight.data *= 300  # the peer adds a constant that only large gradients outweigh
    ours = naze.grad_cam(net, x, target=0, layer="2", variant=variant).values
    expected = theirs(net, [net[2]])(x, [ClassifierOutputTarget(0)] * 2)
    np.testing.assert_allclose(unit_range(ours), expected, atol=1e-3)


def test_score_cam_follows_its_definition():
    net, x = cnn(), images(1)
    with torch.no_grad():
        maps = nn.functional.interpolate(net[:4](x), (16, 24), mode="bilinear")[0]
        masks = torch.tensor(np.nan_to_num(unit_range(maps.numpy())))
        expected = (net(x * masks[:, None])[:, 2].softmax(0)[:, None, None] * maps).sum(0)
    np.testing.assert_allclose(naze.score_cam(net, x, target=2).values[0], expected, atol=1e-6)


def test_cam_and_grad_cam_on_a_pooled_network():
    net, x = cnn(), images()
    cam = naze.cam(net, x, target=1)
    np.testing.assert_allclose(cam.values.mean((1, 2)) + net[-1].bias[1].item(), net(x)[:, 1].detach(), atol=1e-6)
    coarse = torch.einsum("nkhw,k->nhw", net[:4](x), net[-1].weight[1]).detach()
    expected = nn.functional.interpolate(coarse.relu()[:, None] / 24, (16, 24), mode="bilinear")[:, 0]
    np.testing.assert_allclose(naze.grad_cam(net, x, target=1).values, expected, atol=1e-7)
    guided = naze.guided_backprop(net, x, target=1).values * expected[:, None].numpy()
    np.testing.assert_allclose(naze.guided_grad_cam(net, x, target=1).values, guided, atol=1e-9)
    net[-1] = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), net[-1])
    with pytest.raises(naze.UnsupportedModelError, match=r"Use naze\.grad_cam"):
        naze.cam(net, x)


def test_a_signal_and_a_functional_activation():
    class Signal(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.head = nn.Conv1d(2, 5, 3, padding=1), nn.Linear(5, 3)

        def forward(self, x):
            return self.head(torch.relu(self.conv(x)).mean(-1))

    net, x = Signal(), torch.randn(2, 2, 30)
    expected = torch.einsum("nkl,k->nl", net.conv(x).relu(), net.head.weight[0]).detach()
    np.testing.assert_allclose(naze.cam(net, x, target=0).values, expected, atol=1e-6)


SMALL_VIT = {"img_size": (32, 48), "embed_dim": 24, "depth": 2, "num_classes": 5}


@pytest.mark.parametrize(
    "make",
    [
        torchvision.models.resnet18,
        torchvision.models.mobilenet_v3_small,
        lambda: timm.create_model("convnext_atto"),
        lambda: timm.create_model("vit_tiny_patch16_224", **SMALL_VIT | {"img_size": 64}),
        lambda: torchvision.models.SwinTransformer([4, 4], 8, [2, 2], [1, 2], [4, 4]),
    ],
)
def test_stock_networks_need_no_help(make):
    torch.manual_seed(0)
    net, x = make(), torch.randn(3, 3, 64, 64)
    assert naze.grad_cam(net, x, variant="layer_cam").values.any()
    a = naze.shap(net, x[:1], background=x[1:], method="deep", target=0)
    scores = net.eval()(x)[:, 0].detach()
    assert a.values.sum() == pytest.approx((scores[0] - scores[1:].mean()).item(), abs=1e-4)


def test_a_layer_that_would_give_a_blank_map_or_is_unknown_is_refused():
    net, x = timm.create_model("vit_tiny_patch16_224", **SMALL_VIT), torch.randn(1, 3, 32, 48)
    assert naze.grad_cam(net, x).diagnostics["layer"] == "blocks.1.norm1"
    with pytest.raises(naze.UnsupportedModelError, match="only the class token"):
        naze.grad_cam(net, x, layer="blocks.1")
    with pytest.raises(naze.ArgumentError, match="Did you mean"):
        naze.grad_cam(net, x, layer="block.1")


def test_fused_attention_gives_the_models_own_weights_and_their_rollout():
    text, eager = "the film was not good", bert("eager")
    ids = eager.tokenizer(text, return_tensors="pt")
    own = torch.stack(eager.module(**ids, output_attentions=True).attentions, 1).detach().numpy()
    a = naze.attention(bert(), text, matrices=True)
    np.testing.assert_allclose(a.diagnostics["weights"], own, atol=1e-6)
    first, second = (own[0].mean(1) + np.eye(7)) / 2
    np.testing.assert_allclose(a.values[0], (second @ first)[0, 1:-1], atol=1e-6)
    one = naze.attention(bert(), text, kind="weights", layer=0, head=1)
    np.testing.assert_allclose(one.values[0], own[0, 0, 1, 0, 1:-1], atol=1e-6)
    by_class = [
        naze.attention(net, text, kind="gradient", target=t).values for net, t in product((bert(), eager), (0, 1))
    ]
    np.testing.assert_allclose(by_class[0], by_class[2], atol=1e-6)
    assert not np.allclose(by_class[0], by_class[1])


class Brightness(nn.Module):
    def forward(self, x):
        return x.sum((1, 2, 3))


@pytest.mark.parametrize(
    "steps",
    [
        [transforms.Resize(40), transforms.CenterCrop(32)],
        [transforms.Resize((30, 50))],
        [transforms.Pad((0, 40)), transforms.Resize((64, 64)), transforms.functional.hflip],
    ],
)
def test_maps_line_up_with_the_photo(steps, tmp_path):
    pixels = np.zeros((120, 200, 3), np.uint8)
    pixels[30:50, 110:140] = 255
    turned = Image.fromarray(pixels).transpose(Image.Transpose.ROTATE_90)
    turned.getexif()[0x0112] = 6
    turned.save(tmp_path / "turned.png", exif=turned.getexif())
    preprocess = transforms.Compose([*steps, transforms.ToTensor()])
    a = naze.grad_x_input(Brightness(), tmp_path / "turned.png", preprocess=preprocess)[0]
    assert a.values.shape == pixels.shape and a.values.sum() == pytest.approx(a.prediction, rel=1e-4)
    centre = [np.average(axis + 0.5, weights=a.heat()) for axis in np.indices((120, 200))]
    assert centre == pytest.approx([40, 125], abs=0.6)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0], [1, 2, 0]])
def test_each_colour_keeps_its_credit_in_any_order_of_channels(order):
    class OnlyRed(nn.Module):
        def forward(self, x):
            return x[:, order.index(0)].sum((1, 2))

    pixels = np.random.default_rng(0).integers(0, 255, (16, 16, 3), np.uint8)
    a = naze.integrated_gradients(OnlyRed(), pixels, preprocess=lambda photo: transforms.ToTensor()(photo)[order])
    np.testing.assert_allclose(a.values[0], pixels / 255 * [1, 0, 0], atol=1e-5)


def test_colours_that_are_mixed_share_their_credit():
    pixels = np.random.default_rng(0).integers(0, 255, (16, 16, 3), np.uint8)
    mixing = transforms.Compose([transforms.ToTensor(), lambda x: x.cumsum(0)])
    mixed, a = pixels.cumsum(2) / 255, naze.grad_x_input(Brightness(), pixels, preprocess=mixing)
    np.testing.assert_allclose(a.values[0], mixed.mean(2, keepdims=True).repeat(3, 2), atol=1e-5)


def test_photos_of_any_mode_and_size():
    grey = np.random.default_rng(0).integers(0, 255, (20, 30), np.uint8)
    kinds = [
        Image.fromarray(grey),
        Image.fromarray(grey).convert("RGBA"),
        Image.fromarray(grey.astype(np.uint16) * 257),
    ]
    a = naze.grad_cam(cnn(), [*kinds, Image.new("RGB", (9, 7))], preprocess=to_tensor, target=0)
    assert [each.shape for each in a.values] == [(20, 30)] * 3 + [(7, 9)]
    np.testing.assert_allclose(a[1:3].values, [a.values[0]] * 2, atol=1e-7)


def test_preprocessing_is_never_guessed():
    photo = Image.fromarray(photos.astronaut())
    with pytest.raises(naze.ArgumentError, match="will not guess"):
        naze.saliency(cnn(), photo)
    with pytest.raises(naze.NazeError, match="random"):
        naze.saliency(cnn(), photo, preprocess=transforms.Compose([transforms.RandomCrop(24), transforms.ToTensor()]))


def test_a_saved_folder_brings_its_tokenizer_and_labels(tmp_path):
    net = bert()
    net.module.config.id2label = {0: "no", 1: "yes"}
    net.module.save_pretrained(tmp_path)
    with pytest.raises(naze.FileError, match="tokenizer"):
        naze.load_model(tmp_path)
    net.tokenizer.save_pretrained(tmp_path)
    loaded = naze.saliency(naze.load_model(tmp_path), "not bad", target="yes")
    np.testing.assert_allclose(loaded.values, naze.saliency(net, "not bad", target=1).values, rtol=1e-5)


def test_a_pretrained_network_points_at_each_object():
    pair = np.hstack([photos.chelsea()[:, 80:380], photos.coffee()[50:350, 150:450]])
    square = Image.fromarray(pair).resize((400, 400))
    maps = naze.grad_cam(pretrained("timm/resnet18.a1_in1k"), [square] * 2, target=["tabby", "espresso"]).values
    on_the_left = maps[:, :, :200].sum((1, 2)) / maps.sum((1, 2))
    assert on_the_left[0] > 0.75 and on_the_left[1] < 0.25
