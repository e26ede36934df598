"""Several classes of one input, in one call."""

from functools import partial

import numpy as np
import pytest
import torch
import transformers as hf
from numpy.testing import assert_allclose
from torch import nn
from toy_networks import TEXT, bert, bert_tokenizer, cnn

import naze

GRID = {"segments": "grid", "n_segments": 4}
METHODS = [naze.grad_cam, naze.cam, naze.guided_grad_cam, naze.saliency, naze.integrated_gradients, naze.score_cam]
MASKING = [partial(method, **GRID) for method in (naze.occlusion, naze.lime, naze.shap)]


@pytest.mark.parametrize("method", METHODS + MASKING)
def test_each_class_gets_what_it_gets_alone(method):
    net, x = naze.Network(cnn(4), labels=list("abcd"), link="softmax"), torch.randn(1, 3, 8, 8)
    why = method(net, x, target=["c", "a", "d"])
    for one, label in zip(why, "cad", strict=True):
        alone = method(net, x, target=label)[0]
        assert_allclose(one.values, alone.values, atol=1e-5)
        assert one.label() == alone.label()


@pytest.mark.parametrize("method", [naze.grad_cam, naze.saliency, *MASKING])
def test_the_classes_share_their_passes(method):
    net, x, seen = cnn(4), torch.randn(1, 3, 8, 8), []
    net.register_forward_pre_hook(lambda _, args: seen.append(len(args[0])))
    counts = []
    for target in (0, [0, 1], [0, 1, 2, 3]):
        seen.clear()
        method(net, x, target=target)
        counts.append(sum(seen))
    assert counts[2] <= counts[1] <= counts[0] + 1  # one pass finds how many inputs fit the memory


def test_the_labels_of_a_multi_label_model_each_have_their_own_probability():
    sizes = {"embedding_size": 4, "hidden_sizes": [8], "depths": [1], "layer_type": "basic"}
    config = hf.ResNetConfig(**sizes, id2label={0: "cat", 1: "dog"}, problem_type="multi_label_classification")
    model, x = hf.ResNetForImageClassification(config).eval(), torch.randn(1, 3, 32, 32)
    nn.init.constant_(model.classifier[1].bias, 2)
    heat = naze.grad_cam(model, x, target=["dog", "cat"])
    logits = model(x).logits[0].detach().flip(0)
    assert_allclose(heat.prediction, logits, atol=1e-5)
    assert_allclose(heat.diagnostics["probability"], logits.sigmoid(), atol=1e-5)


def test_a_text_and_a_function_take_several_classes_too():
    explain = partial(naze.grad_x_input, bert(num_labels=3), TEXT, tokenizer=bert_tokenizer())
    assert_allclose(explain(target=[2, 0]).values[1], explain(target=0).values[0], atol=1e-6)
    photo = np.full((8, 8, 3), (200, 100, 50), np.uint8)
    why = naze.occlusion(lambda photos: photos.mean((1, 2)), photo, target=[2, 0], fill="black", **GRID)
    assert_allclose(why.values[:, 0, 0], [50 / 4, 200 / 4])


def test_several_classes_are_counted_and_checked_as_of_one_input():
    net, x = cnn(3), torch.rand(2, 3, 16, 16)
    why = naze.grad_x_input(net, x[:1], target=[0, 1, 2])
    assert repr(why).startswith("Attribution: 1 input, 3 targets;")
    assert naze.checks.faithfulness(net, why, x[:1]).figures == naze.checks.faithfulness(net, why, x[[0] * 3]).figures
    with pytest.raises(naze.DataError, match="must match"):
        naze.checks.faithfulness(net, naze.grad_x_input(net, x), x[:1])
