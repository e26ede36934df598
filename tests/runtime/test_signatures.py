"""A user's callables may be annotated with names that exist only for a type checker."""

import sys
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression
from toy_networks import TEXT, VOCABULARY, bert_tokenizer, cnn

import naze
from naze.runtime.signatures import parameters_of

if TYPE_CHECKING:
    from torch import Tensor

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")


def test_annotations_are_never_evaluated():
    evaluated = []

    def function(first: Tensor, second: evaluated.append(1) = 2):
        pass

    assert list(parameters_of(function)) == ["first", "second"]
    assert parameters_of(partial(function, 1))["second"].default == 2
    assert not evaluated


def test_a_network_for_texts():
    class Bag(torch.nn.Embedding):
        def forward(self, input_ids: Tensor) -> Tensor:
            return super().forward(input_ids).sum(1)

    net, tokenizer = Bag(len(VOCABULARY), 2), bert_tokenizer()
    why = naze.occlusion(net, TEXT, tokenizer=tokenizer, target=1)
    assert why.values[0][0] == pytest.approx(net.weight[VOCABULARY.index("the"), 1].item(), abs=1e-5)


def test_a_scorer():
    def score(model, X: Tensor, y: Tensor):
        return model.score(X, y)

    X = np.random.default_rng(0).normal(size=(50, 2))
    model = LinearRegression().fit(X, X[:, 0])
    ours, named = (naze.permutation_importance(model, X, X[:, 0], scoring=each) for each in (score, "r2"))
    np.testing.assert_allclose(ours.values, named.values, atol=1e-9)


def test_a_method_that_is_checked():
    def method(model, data: Tensor, **options):
        return naze.saliency(model, data, **options)

    net, x = cnn(2), torch.randn(4, 3, 8, 8)
    ours, plain = (naze.checks.stability(net, x, method=each) for each in (method, naze.saliency))
    assert ours.verdict == plain.verdict
