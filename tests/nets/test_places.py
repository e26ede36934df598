"""A map lies where its layer's cells do, whatever the network does to its input on the way."""

import numpy as np
import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch import nn
from torch.nn import functional

import naze


class Step(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.calls = function, 0

    def forward(self, x):
        self.calls += 1
        return self.function(x)


def pooled(*body, pool=nn.AdaptiveAvgPool2d):
    return nn.Sequential(*body, pool(1), nn.Flatten(), nn.Linear(4, 2))


def blurring(net):
    """Its map then has the same centre as a spot in its input."""
    for each in net.parameters():
        each.data.fill_(0.1 * (each.ndim > 1))
    return net


def centre(heat):
    return [np.average(axis, weights=heat) for axis in np.indices(heat.shape)]


def spot():
    x = torch.zeros(1, 4, 48, 64)
    x[..., 26:34, 36:44] = 1
    return x


def conv():
    return nn.Conv2d(4, 4, 3, padding=1)


@pytest.mark.parametrize("at", [0, 1])
@pytest.mark.parametrize(
    "move",
    [
        lambda x: x[..., 16:, 24:56],
        lambda x: x.flip(3),
        lambda x: x.transpose(2, 3),
        lambda x: x.rot90(1, (2, 3))[..., 8:, :],
        lambda x: functional.pad(x, (0, 0, 16, 16)),
        lambda x: functional.pad(x, (40, 0, 0, 8)),
        lambda x: functional.pad(x, (12, 12, 6, 6), "reflect"),
        lambda x: functional.pad(x, (12, -12)),
        lambda x: functional.interpolate(x[..., 16:], (32, 32), mode="bilinear"),
    ],
)
def test_a_map_follows_pixels_that_the_network_moves(move, at):
    body = [conv(), nn.AvgPool2d(2), conv()]
    body.insert(at, Step(move))
    heat = naze.grad_cam(blurring(pooled(*body)), spot(), target=0).values[0]
    assert_allclose(centre(heat), [29.5, 39.5], atol=0.3)


@pytest.mark.parametrize(("kernel", "depth"), [(3, 4), (5, 3), (7, 3)])
def test_unpadded_convolutions_do_not_stretch_the_map(kernel, depth):
    net, step = pooled(*(nn.Conv2d(4, 4, kernel, 2) for _ in range(depth))), 2**depth
    x = torch.randn(1, 4, 128, 128)
    cells = torch.einsum("nkhw,k->hw", net[:depth](x), net[-1].weight[0]).detach()
    centres = (kernel // 2) * (step - 1) + step * np.arange(len(cells))
    assert_allclose(naze.cam(net, x, target=0).values[0][np.ix_(centres, centres)], cells, atol=1e-6)


def test_a_signal_that_loses_its_first_steps_has_no_credit_there():
    body = [nn.Conv1d(1, 4, 3, padding=1), Step(lambda x: x[..., 100:]), nn.Conv1d(4, 4, 3, padding=1)]
    net, x = pooled(*body, pool=nn.AdaptiveAvgPool1d), torch.randn(1, 1, 200)
    cells = (net[-1].weight[0] @ net[:3](x)[0]).detach()
    assert_allclose(naze.cam(net, x, target=0).values[0], np.r_[np.zeros(100), cells], atol=1e-5)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(40, 90), st.lists(st.sampled_from(["same", "strided", "pool", "causal", "norm"]), max_size=4))
def test_cells_that_tile_a_signal_are_stretched_over_it(size, kinds):
    torch.manual_seed(size)
    make = {
        "same": lambda: nn.Conv1d(4, 4, 5, padding=4, dilation=2),
        "strided": lambda: nn.Conv1d(4, 4, 3, 2, 1),
        "pool": lambda: nn.MaxPool1d(2),
        "causal": lambda: nn.Sequential(nn.ConstantPad1d((4, 0), 0), nn.Conv1d(4, 4, 3, dilation=2)),
        "norm": lambda: nn.GroupNorm(2, 4),
    }
    body = [nn.Conv1d(1, 4, 3, padding=1), nn.ReLU(), *(make[kind]() for kind in kinds), nn.Conv1d(4, 4, 1)]
    net, x = pooled(*body, pool=nn.AdaptiveAvgPool1d), torch.randn(1, 1, size)
    cells = (net[-1].weight[0] @ net[:-3](x)).detach()
    expected = functional.interpolate(cells[None], size, mode="linear")[0]
    assert_allclose(naze.cam(net, x, target=0).values, expected, atol=1e-6)


def test_positions_in_another_order_have_no_map():
    with pytest.raises(naze.UnsupportedModelError, match="another order"):
        naze.grad_cam(pooled(conv(), Step(lambda x: x.roll(20, -1)), conv()), spot())


def test_a_backbone_without_gradients_is_placed_by_its_first_layer():
    net = pooled(Step(lambda x: x[..., 24:]), conv(), Step(torch.Tensor.detach), conv())
    assert_allclose(centre(naze.grad_cam(blurring(net), spot(), target=0).values[0]), [29.5, 39.5], atol=0.3)


def test_a_transformer_that_mirrors_its_input_has_its_maps_mirrored_back():
    vit = timm.create_model("vit_tiny_patch16_224", img_size=64, embed_dim=24, depth=2, num_classes=5)
    net, x = nn.Sequential(Step(lambda x: x.flip(3)), vit), torch.randn(1, 3, 64, 64)
    for method in (naze.attention, lambda *given: naze.grad_cam(*given, variant="layer_cam")):
        assert_allclose(method(net, x).values, method(vit, x.flip(3)).values[..., ::-1], atol=1e-7)


def test_a_place_is_measured_once_for_each_shape():
    counter = Step(lambda x: x[..., 8:])
    net, calls = pooled(counter, conv()), []
    for x in (spot(), spot()[..., :56], spot(), spot()[..., :56]):
        counter.calls = 0
        naze.grad_cam(net, x)
        calls.append(counter.calls)
    assert max(calls[2:]) < min(calls[:2])
