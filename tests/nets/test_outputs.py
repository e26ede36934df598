"""What a network's outputs mean is seen, read or declared, and never guessed."""

import pandas as pd
import pytest
import torch
import transformers as hf
from numpy.testing import assert_allclose
from torch import nn
from toy_networks import TEXT, Net, bert, bert_tokenizer, cnn

import naze


@pytest.mark.parametrize(
    ("n_outputs", "link"),
    [(2, lambda z: z.softmax(1)[:, 1]), (1, lambda z: z.sigmoid()[:, 0]), (3, lambda z: z.log_softmax(1).exp())],
    ids=["sliced softmax", "sliced sigmoid", "exp of log_softmax"],
)
def test_probabilities_are_not_squashed_a_second_time(n_outputs, link):
    net, rows = Net(lambda x, layer: link(5 * layer(x)), nn.Linear(4, n_outputs)), torch.randn(20, 4)
    why = naze.shap(net, rows[:3], background=rows, scale="probability")
    assert_allclose(why.prediction.ravel(), net(rows[:3]).detach().ravel(), atol=1e-4)


def test_lime_explains_a_regression_output_and_not_its_softmax():
    net = Net(lambda x: torch.stack([160 + 10 * x[..., :8].mean((1, 2, 3)), 60 + 5 * x[..., 8:].mean((1, 2, 3))], 1))
    why = naze.lime(net, torch.ones(1, 1, 16, 16), target=0, segments="grid", n_segments=4)
    assert_allclose(why.prediction, [170], rtol=1e-4)
    assert_allclose(why[0].heat()[0, [0, -1]], [5, 0], atol=0.25)
    assert why.scale != "probability"


def test_a_regression_pipeline_is_explained_in_its_own_unit():
    pipe = hf.pipeline("text-classification", bert(num_labels=3, problem_type="regression"), tokenizer=bert_tokenizer())
    why = naze.lime(pipe, TEXT)
    assert_allclose(why.prediction, [pipe(TEXT)[0]["score"]], atol=1e-4)
    assert why.scale != "probability"


@pytest.mark.parametrize("target", [0, 1])
def test_a_one_sigmoid_network_has_two_classes(target):
    net, x = cnn(1).append(nn.Sigmoid()), torch.rand(1, 3, 16, 16)
    nn.init.constant_(net[4].weight, -1)
    chance = net(x).item()
    why = naze.integrated_gradients(net, x, target=target, scale="probability")
    assert_allclose(why.prediction, [chance if target else 1 - chance], atol=1e-5)


def test_a_one_sigmoid_network_is_captioned_with_the_probability_of_the_class_named():
    net, x = cnn(1).append(nn.Sigmoid()), torch.rand(1, 3, 16, 16)
    nn.init.constant_(net[4].weight, -1)
    chance, heat = net(x).item(), naze.grad_cam(net, x)
    assert f"{chance if heat[0].target == 1 else 1 - chance:.1%}" in heat.plot().get_title()


def test_a_networks_labels_are_targets_for_shap_on_a_table():
    net, rows = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 3)), torch.randn(20, 3)
    table = pd.DataFrame(rows.numpy(), columns=["age", "income", "visits"])
    why = naze.shap(naze.Network(net, labels=["no", "yes", "maybe"]), table[:3], background=table, target="yes")
    assert_allclose(why.prediction, net(rows[:3])[:, 1].detach(), atol=1e-5)


def test_faithfulness_checks_an_attribution_of_a_function_target():
    weights, x = torch.randn(2, 256), torch.rand(12, 1, 16, 16)
    net = Net(lambda x: x.flatten(1) @ weights.T)
    why = naze.grad_x_input(net, x, target=lambda scores: scores[:, 0] - scores[:, 1])  # exact, as the net is linear
    assert naze.checks.faithfulness(net, why).verdict == "pass"


def test_a_pipeline_that_does_more_than_call_its_model_is_refused():
    ids = {"contradiction": 0, "neutral": 1, "entailment": 2}
    model = bert(label2id=ids, id2label=dict(enumerate(ids)))
    pipe = hf.pipeline("zero-shot-classification", model, tokenizer=bert_tokenizer(), candidate_labels=["sport"])
    with pytest.raises(naze.UnsupportedModelError, match="ZeroShotClassificationPipeline"):
        naze.shap(pipe, TEXT)


@pytest.mark.parametrize(
    "options", [{"num_labels": 1}, {"num_labels": 3, "problem_type": "multi_label_classification"}]
)
def test_a_pipeline_with_sigmoids_is_explained_by_its_own_score(options):
    pipe = hf.pipeline("text-classification", bert(**options), tokenizer=bert_tokenizer())
    (own,) = pipe(TEXT)
    assert_allclose(naze.lime(pipe, TEXT, target=own["label"]).prediction, [own["score"]], atol=1e-5)


def test_the_scores_in_a_tuple_must_be_named():
    whole, x = cnn(3), torch.randn(2, 3, 16, 16)
    net = Net(lambda x, body, head: (features := body(x), head(features)), whole[:-1], whole[-1])
    with pytest.raises(naze.ModelError, match=r"\(0: \(\d, 8\), 1: \(\d, 3\)\).*output="):
        naze.grad_cam(net, x, target=1)
    named = naze.Network(net, output=lambda out: out[1])
    assert_allclose(naze.grad_cam(named, x, target=1).prediction, whole(x)[:, 1].detach(), atol=1e-5)


@pytest.mark.parametrize(("link", "function"), [("softmax", lambda z: z.softmax(1)), ("sigmoid", torch.sigmoid)])
def test_a_link_is_applied_once_whether_it_is_declared_or_part_of_the_network(link, function):
    net, x = cnn(3), torch.randn(2, 3, 8, 8)
    ended = Net(lambda x, net: function(net(x)), net)
    for model in (naze.Network(net, link=link), ended, naze.Network(ended, link=link)):
        why = naze.lime(model, x, target=2, n_samples=50, n_segments=4)
        assert why.scale == "probability"
        assert_allclose(why.prediction, ended(x)[:, 2].detach(), atol=1e-6)
        assert_allclose(naze.saliency(model, x, target=2).prediction, net(x)[:, 2].detach(), atol=1e-6)


def test_plain_scores_have_no_probability():
    net, x = naze.Network(cnn(3), labels=["cat", "dog", "both"]), torch.randn(1, 3, 8, 8)
    heat = naze.grad_cam(net, x)
    assert heat.scale == "score" and "%" not in heat[0].label()
    with pytest.raises(naze.ArgumentError, match="link="):
        naze.integrated_gradients(net, x, scale="probability")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_softmax_that_torchscript_hides_is_not_applied_again():
    net, rows = nn.Sequential(nn.Linear(4, 3), nn.Softmax(1)), torch.randn(9, 4)
    why = naze.shap(torch.jit.trace(net, rows), rows, background=rows, scale="probability")
    assert_allclose(why.prediction, net(rows).detach(), atol=1e-6)
