"""Values that should add up do, or are refused."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch import nn
from toy_networks import Net, cnn

import naze
from naze.models.torch.precision import precision_of


def test_deep_shap_in_bfloat16_adds_up():
    net = nn.Sequential(nn.Tanh(), nn.Linear(6, 2)).bfloat16()
    nn.init.uniform_(net[1].weight, 0.5, 1)
    x, start = (2 + torch.rand(4, 6)).bfloat16(), torch.full((1, 6), 0.5).bfloat16()
    change = (net(x).float() - net(start).float())[:, 1].detach()
    assert_allclose(naze.shap(net, x, background=start, method="deep", target=1).values.sum(1), change, rtol=0.05)


def test_deep_shap_works_under_autocast():
    net, x, background = cnn(3), 2 + torch.randn(4, 3, 8, 8), torch.randn(10, 3, 8, 8)
    change = (net(x) - net(background).mean(0))[:, 1].detach().numpy()
    with torch.autocast("cpu", torch.bfloat16):
        why = naze.shap(net, x, background=background, method="deep", target=1)
    assert_allclose(why.values.sum((1, 2, 3)), change, atol=0.05 * np.abs(change).max())


def test_deep_shap_follows_an_autocast_inside_the_network():
    def forward(x, net):
        with torch.autocast("cpu", torch.bfloat16):
            return net(x).float()

    net, x, background = Net(forward, cnn(3)), 2 + torch.randn(4, 3, 8, 8), torch.randn(10, 3, 8, 8)
    change = (net(x) - net(background).mean(0))[:, 1].detach().numpy()
    why = naze.shap(net, x, background=background, method="deep", target=1)
    assert_allclose(why.values.sum((1, 2, 3)), change, atol=0.05 * np.abs(change).max())


def test_deep_shap_refuses_a_change_that_bfloat16_rounds_away():
    net = nn.Linear(2, 1).bfloat16()
    nn.init.constant_(net.weight, 0.15)
    nn.init.constant_(net.bias, 32)  # whose neighbours are 0.25 apart, so that the change of 0.3 is 20% off
    with pytest.raises(naze.UnsupportedModelError, match="bfloat16 is too coarse"):
        naze.shap(net, torch.ones(1, 2), background=torch.zeros(1, 2), method="deep")


def test_tf32_counts_on_a_gpu_only_for_the_operations_that_use_it(monkeypatch):
    dense, convolving = nn.Linear(2, 2), cnn(2)
    assert not precision_of(convolving).is_coarse
    monkeypatch.setattr("naze.models.torch.precision.placement", lambda _: {"device": "cuda", "dtype": torch.float32})
    assert precision_of(convolving).name == "TF32" and not precision_of(dense).is_coarse  # PyTorch's defaults
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        assert precision_of(dense).epsilon == 2**-10
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def test_integrated_gradients_finds_a_step_too_steep_for_any_even_grid():
    net, row = Net(lambda x: (1e5 * (x - 0.37)).tanh() + x), torch.ones(1, 2)
    assert_allclose(naze.integrated_gradients(net, row, target=1).values, [[0, 3]], atol=1e-5)
    assert naze.integrated_gradients(net, row, target=1, n_steps=8).diagnostics["gap"] == pytest.approx(2 / 3)


@given(st.floats(0.02, 0.98), st.floats(1, 4.5))
def test_integrated_gradients_shares_a_steep_step_by_its_closed_form(place, power):
    """A function of w . x gives each feature the share w x of its change, wherever on the way that happens."""
    w, row = torch.tensor([0.7, -0.2, 0.5]), torch.ones(1, 3)
    net = Net(lambda x: (10**power * (x @ w - place)).tanh()[:, None] + x[:, :1] ** 2)
    change = (net(row) - net(0 * row)).item() - 1
    why = naze.integrated_gradients(net, row)
    assert_allclose(why.values[0], change * w.numpy() + [1, 0, 0], atol=0.05)
    assert why.diagnostics["converged"].all() and why.diagnostics["steps"].max() <= 144


def test_integrated_gradients_refuses_a_jump_at_a_bounded_cost():
    seen = []
    net = Net(lambda x: seen.append(len(x)) or 3 * x.round() + x)
    with pytest.raises(naze.UnsupportedModelError, match="misses the change"):
        naze.integrated_gradients(net, torch.ones(1, 2), target=1)
    assert sum(seen) < 160


def test_an_input_too_large_to_keep_its_gradients_gets_the_same_integral(monkeypatch):
    monkeypatch.setattr("naze.nets.integrated.MOST_KEPT_BYTES", 0)
    net, x = Net(lambda x: x.sin().sum(1)), torch.tensor([[1.0, 2.0], [0.5, 14.0]])
    why = naze.integrated_gradients(net, x)
    assert_allclose(why.values, x.sin(), atol=0.02)
    assert why.diagnostics["steps"][0] == 48 < why.diagnostics["steps"][1]


@given(st.floats(0.02, 0.98), st.floats(0, 4), st.booleans())
def test_integrated_gradients_shares_a_step_between_tokens_by_its_closed_form(place, power, is_smooth):
    table = torch.nn.Embedding.from_pretrained(torch.tensor([[1.0], [2.0]]))
    w, step = torch.tensor([0.7, -0.2, 0.5]), torch.tanh if is_smooth else torch.nn.Hardtanh()

    def forward(ids, table):
        x = table(ids)[..., 0] - 1
        return step(10**power * (x @ w - place))[:, None] + x[:, :1] ** 2

    net, ids = Net(forward, table), torch.ones(1, 3, dtype=torch.long)
    why = naze.integrated_gradients(net, ids, baseline=0 * ids)
    assert_allclose(why.values[0], ((net(ids) - net(0 * ids)).item() - 1) * w.numpy() + [1, 0, 0], atol=0.05)
    assert why.diagnostics["converged"].all() and why.diagnostics["steps"].max() <= 144
