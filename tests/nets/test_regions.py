"""One region of a segmenter."""

import numpy as np
import pytest
import torch
import torchvision
import transformers as hf
from numpy.testing import assert_allclose
from torch import nn
from toy_images import UNet, as_tensor, photo, segformer
from toy_networks import Net

import naze
from naze.targets import Region

GRID = {"segments": "grid", "n_segments": 4}
COLOURS = Net(lambda x: 4 * x)  # each pixel's class is its strongest channel


def spots():
    pixels = np.full((32, 48, 3), (100, 0, 0), np.uint8)
    pixels[4:12, 12:20, 1] = pixels[20:28, 24:36, 1] = 255
    return pixels


def halved(image):
    return as_tensor(image.crop((8, 0, 40, 32)).reduce(2))


def test_a_pipelines_segment_is_explained():
    processor = hf.SegformerImageProcessor(size={"height": 40, "width": 60})
    pipe = hf.pipeline("image-segmentation", segformer(), image_processor=processor, device="cpu")
    segments = sorted(pipe(photo()), key=lambda each: -np.asarray(each["mask"]).mean())
    why = naze.shap(pipe, photo(), scale="probability", **GRID)[0]
    mask = np.asarray(segments[0]["mask"]) > 0
    assert why.output_names == (segments[0]["label"],)
    assert np.array_equal(why.diagnostics["target_region"], mask)
    chances = pipe.model(**processor(photo(), return_tensors="pt")).logits.softmax(1).detach()
    position = ["cat", "dog", "fish"].index(segments[0]["label"])
    right = chances[0, position].numpy().repeat(4, 0).repeat(4, 1)[mask].mean()
    assert_allclose(why.base_values + why.diagnostics["weights"].sum(), right, atol=1e-4)
    heat = naze.grad_cam(pipe, photo(), target=Region(segments[-1]), variant="layer_cam")
    assert (heat.scale, heat[0].output_names) == ("logit", (segments[-1]["label"],))
    assert heat.values.any()


@pytest.mark.parametrize("last", [None, nn.Softmax(1), nn.LogSoftmax(1)])
def test_grad_cam_of_a_unet_is_that_of_its_bottleneck(last):
    net, x = UNet(3, last), torch.randn(1, 3, 16, 16)
    mask = torch.zeros(16, 16, dtype=bool)
    mask[2:9, 3:12] = True
    coarse = net.middle(fine := net.down(x))
    score = net.head(fine, coarse)[0, 2][mask].mean()
    weights = torch.autograd.grad(score, coarse)[0].mean((2, 3), keepdim=True)
    right = nn.functional.interpolate((weights * coarse).sum(1, keepdim=True).relu(), (16, 16), mode="bilinear")
    heat = naze.grad_cam(net, x, target=Region(2, at=mask), variant="grad_cam")
    assert heat.diagnostics["layer"] == "middle"
    assert_allclose(heat.prediction, score.item(), atol=1e-6)
    assert_allclose(heat.values, right[:, 0].detach(), atol=1e-7)


def test_maps_that_would_only_repeat_the_output_are_passed_over():
    first, second = (nn.Sequential(nn.Conv2d(n, 8, 3, padding=1), nn.ReLU()) for n in (3, 8))
    x = torch.randn(1, 3, 16, 16)
    assert (
        naze.grad_cam(nn.Sequential(first, second, nn.Conv2d(8, 2, 1)), x, target=Region()).diagnostics["layer"] == "0"
    )
    with pytest.raises(naze.UnsupportedModelError, match="no feature maps"):
        naze.grad_cam(nn.Sequential(first, nn.Conv2d(8, 2, 1)), x, target=Region())


def test_a_class_a_point_and_a_mask_are_in_the_photos_own_pixels():
    green = spots()[..., 1] > 0
    first = green & (np.arange(32) < 16)[:, None]
    for target, region in [
        (Region(), green),
        (Region(1), green),
        (Region(at=(13, 5)), first),
        (Region(at=first), first),
    ]:
        why = naze.grad_x_input(COLOURS, spots(), target=target, preprocess=halved)[0]
        assert np.array_equal(why.diagnostics["target_region"], region)
        assert why.label() == "1"
        assert_allclose(why.heat()[region].sum(), 4, rtol=0.03)  # a crop is located to a fraction of a pixel


def test_one_channel_has_two_classes():
    net, x = naze.Network(UNet(1, nn.Sigmoid()), labels=["tumour"], link="sigmoid"), 3 * torch.randn(1, 3, 16, 16)
    chances = net.module(x)[0, 0].detach()
    for label, own in [("tumour", chances), ("background", 1 - chances)]:
        why = naze.occlusion(net, x, target=Region(label), scale="probability", **GRID)
        assert np.array_equal(why.diagnostics["target_region"][0], own > 0.5)
        assert_allclose(why.prediction, own[own > 0.5].mean(), atol=1e-5)


def test_deep_shap_of_a_region_of_a_volume_adds_up():
    net, x = nn.Sequential(nn.Conv3d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv3d(4, 2, 1)), torch.randn(1, 1, 4, 6, 8)
    why = naze.shap(net, x, background=0 * x, method="deep", target=Region(1, at=(7, 1, 2)))
    region = why.diagnostics["target_region"][0]
    assert region[2, 1, 7]
    assert_allclose(why.values.sum(), (net(x) - net(0 * x))[0, 1][region].mean().item(), atol=1e-5)


def test_a_torchvision_segmenter_needs_no_target():
    model = torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=3).eval()
    x = torch.randn(1, 3, 64, 64)
    scores = model(x)["out"][0].detach()
    why = naze.saliency(model, x)
    position = int(why.target[0])
    assert_allclose(why.prediction, scores[position][scores.argmax(0) == position].mean(), atol=1e-5)


def test_what_has_no_region_is_refused():
    options = {"preprocess": halved}
    with pytest.raises(naze.DataError, match="where it finds"):
        naze.saliency(COLOURS, spots(), target=Region(2), **options)
    with pytest.raises(naze.ArgumentError, match=r"as \(x, y\)"):
        naze.saliency(COLOURS, spots(), target=Region(at=(2, 2)), **options)
    with pytest.raises(naze.ArgumentError, match="must match"):
        naze.saliency(COLOURS, spots(), target=Region(at=np.ones((16, 16), bool)), **options)
    with pytest.raises(naze.ArgumentError, match="labels == 3"):
        Region(at=np.arange(16).reshape(4, 4))
    with pytest.raises(naze.UnsupportedModelError, match="whole input"):  # it loses its borders
        naze.saliency(nn.Conv2d(3, 2, 5), torch.randn(1, 3, 16, 16), target=Region())


def test_one_class_of_a_softmax_is_read_as_its_probability():
    net, x = UNet(2, Net(lambda scores: (scores + 5).softmax(1)[:, 1:])), 3 * torch.randn(1, 3, 16, 16)
    chances = net(x)[0, 0].detach()
    why = naze.saliency(net, x, target=Region(1))
    assert np.array_equal(why.diagnostics["target_region"][0], chances > 0.5)
    assert_allclose(why.prediction, chances[chances > 0.5].mean(), atol=1e-6)


def test_the_bins_of_a_pooling_pyramid_are_not_taken_for_the_backbone():
    def pyramid(x, body, wide, head):
        maps = body(x)
        bins = wide(nn.functional.adaptive_avg_pool2d(maps, 2))
        return head(torch.cat([maps, nn.functional.interpolate(bins, maps.shape[2:])], 1))

    net = Net(pyramid, nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(8, 16, 1), nn.Conv2d(24, 2, 3, padding=1))
    assert naze.grad_cam(net, torch.randn(1, 3, 16, 16), target=Region()).diagnostics["layer"] == "layers.0"


def test_the_checks_explain_the_same_region_of_a_randomised_model():
    net, x = UNet(3), torch.randn(4, 3, 16, 16)
    why = naze.saliency(net, x, target=Region())
    again = naze.saliency(UNet(3), x, target=list(why.diagnostics["bound"]))
    assert np.array_equal(again.diagnostics["target_region"], why.diagnostics["target_region"])
    assert np.array_equal(again.target, why.target)


def test_the_layer_is_found_where_most_of_the_image_gives_no_gradient():
    net = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.Conv2d(8, 4, 3, padding=1, bias=False), nn.ReLU())
    x = torch.zeros(1, 3, 32, 32)
    x[..., :4, :4] = 1
    heat = naze.grad_cam(net.append(nn.Conv2d(4, 2, 1)), x, target=Region(1, at=x[0, 0]))
    assert heat.diagnostics["layer"] == "0"
    assert not heat.values[0, 8:].any()


def test_the_range_of_one_channel_does_not_decide_what_it_means():
    net, x = Net(lambda x: x[:, :1]), torch.rand(1, 3, 8, 8)
    with pytest.raises(naze.ArgumentError, match="link='probability'"):
        naze.saliency(net, x, target=Region())
    for link, threshold in [("probability", 0.5), ("sigmoid", 0)]:
        why = naze.saliency(naze.Network(net, link=link), x, target=Region(1))
        assert np.array_equal(why.diagnostics["target_region"][0], x[0, 0] > threshold)
