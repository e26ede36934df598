"""A target that is found anew in each input, as those in naze.targets are."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

import naze
from naze.models.target import NetworkTarget
from naze.nets.aims import Aim

pytestmark = pytest.mark.filterwarnings("ignore::naze.NazeWarning")


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.head = nn.Linear(64, 5)

    def forward(self, x):
        return {"votes": self.head(x.flatten(1)), "other": x.mean((1, 2, 3))}


@dataclass(frozen=True)
class Vote(NetworkTarget):
    which: int | None = None
    unit = "log-odds"
    has_probability = True

    def bind(self, scene):
        return _VoteAim(scene, self.which)


class _VoteAim(Aim):
    def __init__(self, scene, which):
        super().__init__(scene)
        self.which = int(self.own_output()["votes"].argmax()) if which is None else which
        self.target, self.label = Vote(self.which), f"vote {self.which}"

    def score(self, output):
        return output["votes"][:, self.which]

    def probability(self, output):
        return self.score(output).sigmoid()


NET, X = TwoHeads(), torch.randn(6, 1, 8, 8, generator=torch.Generator().manual_seed(1))
BEST = NET(X)["votes"].detach().max(1)


def test_each_input_has_its_own_number_and_label():
    why = naze.grad_x_input(NET, X, target=Vote())
    assert_allclose(why.values.reshape(6, -1), NET.head.weight[BEST.indices].detach() * X.flatten(1), atol=1e-6)
    assert_allclose(why.prediction, BEST.values, atol=1e-6)
    assert why.scale == "log-odds"
    assert why[2].label() == f"vote {BEST.indices[2]} ({BEST.values[2].sigmoid():.1%})"


def test_masking_takes_it_on_either_scale():
    why = naze.shap(NET, X[:2], target=Vote(), scale="probability", segments="grid", n_segments=4)
    assert why.scale == "probability"
    assert_allclose(why.base_values + why.diagnostics["weights"].sum(1), BEST.values[:2].sigmoid(), atol=1e-5)


def test_checks_explain_what_was_chosen(tmp_path):
    why = naze.grad_x_input(NET, X, target=[Vote(j % 5) for j in range(6)])
    assert naze.checks.faithfulness(NET, why[1:]).verdict == "pass"
    why.save(tmp_path / "why.npz")
    saved = naze.load(tmp_path / "why.npz")
    assert np.array_equal(saved.target, why.target)
    with pytest.raises(naze.ArgumentError, match=r"Vote\(which=0\)"):
        naze.checks.faithfulness(NET, saved)


def test_the_witness_sees_a_call_that_differs():
    class Odd(TwoHeads):
        def forward(self, x):
            return super().forward(x + x.requires_grad)

    with pytest.raises(naze.ModelError, match="Called directly"):
        naze.grad_x_input(Odd(), X, target=Vote())


def test_other_models_refuse_it():
    with pytest.raises(naze.ArgumentError, match="PyTorch network"):
        naze.occlusion(lambda texts: [len(text) for text in texts], "a b", target=Vote())
