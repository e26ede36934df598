"""Reports on images whose labels are one-hot, or whose target is a region."""

import numpy as np
import pytest
import torch
from torch import nn

import naze
from naze.results.base import number


def test_one_hot_labels_are_classes_and_several_labels_are_judged(tmp_path):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 4, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2), nn.Softmax(1))
    x = torch.rand(4, 3, 8, 8)
    y = np.eye(2)[net(x).argmax(1).numpy() ^ [1, 0, 0, 0]]
    assert "right for 75.0%" in naze.report(net, x, y, path=tmp_path / "report.html").read_text()
    y[1] = 1
    assert "a true one for 75.0%" in naze.report(net, x, y, path=tmp_path / "report.html").read_text()
    with pytest.raises(naze.DataError, match="3 columns"):
        naze.report(net, x, np.ones((4, 3)), path=tmp_path / "report.html")


def test_a_report_explains_a_region(tmp_path):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU(), nn.Upsample(scale_factor=2), nn.Conv2d(8, 3, 3, padding=1))
    x, mask = torch.rand(3, 3, 16, 16), np.tri(16, dtype=bool)
    page = naze.report(net, x, target=naze.targets.Region(1, at=mask), path=tmp_path / "report.html").read_text()
    means = net(x)[:, 1][:, torch.tensor(mask)].mean(1)
    assert f"run from {number(means.min().item())} to {number(means.max().item())}" in page
