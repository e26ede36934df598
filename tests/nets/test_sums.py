"""Values that should add up do, or are refused."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from toy_networks import Net, cnn

import naze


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


def test_integrated_gradients_refuses_a_step_too_steep_for_any_grid():
    net, row = Net(lambda x: (1e5 * (x - 0.37)).tanh() + x), torch.ones(1, 2)
    with pytest.raises(naze.UnsupportedModelError, match="misses the change"):
        naze.integrated_gradients(net, row, target=1)
    assert naze.integrated_gradients(net, row, target=1, n_steps=8).diagnostics["gap"] == pytest.approx(2 / 3)
