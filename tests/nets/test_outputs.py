"""What a network's outputs mean is seen, read or declared, and never guessed."""

import pandas as pd
import pytest
import torch
import transformers as hf
from numpy.testing import assert_allclose
from torch import nn
from toy_networks import TEXT, Net, bert, bert_tokenizer, cnn, scripted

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


def test_a_pipeline_of_an_unknown_kind_is_refused():
    class Counting(hf.Pipeline):
        preprocess = _forward = postprocess = staticmethod(len)

        def _sanitize_parameters(self):
            return {}, {}, {}

    with pytest.raises(naze.UnsupportedModelError, match="what a Counting does"):
        naze.shap(Counting(bert(), bert_tokenizer()), TEXT)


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
    why = naze.shap(scripted(net, rows), rows, background=rows, scale="probability")
    assert_allclose(why.prediction, net(rows).detach(), atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "end",
    [
        lambda net: scripted(nn.Sequential(net, nn.Sigmoid()), torch.ones(2, 3, 8, 8)),
        lambda net: Net(lambda x, net: net(x).sigmoid().clamp(1e-6, 1 - 1e-6), net),
        lambda net: Net(lambda x, net: (net(x).sigmoid() + net(-x).sigmoid()) / 2, net),
        lambda net: Net(lambda x, net: torch.stack([net(x).sigmoid(), 1 - net(-x).sigmoid()]).mean(0), net),
    ],
    ids=["scripted", "clamped", "summed", "stacked"],
)
def test_a_sigmoid_behind_a_last_step_is_not_applied_again(end):
    net, x = end(cnn(1)), torch.randn(2, 3, 8, 8)
    for model in (net, naze.Network(net, link="sigmoid")):
        why = naze.occlusion(model, x, target=1, scale="probability", n_segments=4)
        assert_allclose(why.prediction, net(x).detach().ravel(), atol=1e-6)


def test_a_sigmoid_that_is_stretched_to_a_range_is_no_probability():
    net = Net(lambda x, net: 5 * net(x).sigmoid(), cnn(1))
    assert naze.saliency(net, torch.randn(1, 3, 8, 8)).scale == "score"


@pytest.mark.parametrize("size", [1, 3])
def test_a_timm_model_with_a_new_head_gives_scores(size):
    import timm

    net = timm.create_model("resnet10t")
    net.fc = nn.Linear(512, size)
    assert naze.saliency(net, torch.randn(1, 3, 32, 32)).scale == "score"


def test_labels_may_be_a_dict_and_must_fit():
    net, x = cnn(3), torch.randn(1, 3, 8, 8)
    for labels in ({"c": 2, "a": 0, "b": 1}, {1: "b", 0: "a", 2: "c"}):
        assert naze.saliency(naze.Network(net, labels=labels), x, target=0).target.tolist() == ["a"]
    with pytest.raises(naze.ArgumentError, match="2 labels for 3 outputs"):
        naze.saliency(naze.Network(net, labels=["a", "b"]), x)


def test_a_report_on_a_regressor_speaks_of_no_classes(tmp_path):
    net, x = cnn(1), torch.randn(3, 3, 8, 8)
    page = naze.report(net, x, net(x).detach().numpy(), path=tmp_path / "report.html").read_text()
    assert "outputs explained run from" in page and "right for" not in page


def test_a_pipeline_is_compared_by_its_labels():
    class Swapped(hf.TextClassificationPipeline):
        def postprocess(self, outputs, **options):
            return super().postprocess({"logits": outputs["logits"].flip(1)}, **options)

    with pytest.raises(naze.ModelError, match="Called directly"):
        naze.occlusion(Swapped(model=bert(), tokenizer=bert_tokenizer()), TEXT)


def test_a_network_that_scales_by_its_batch_is_refused_on_one_image_too():
    net = Net(lambda x, net: 50 * net(x / x.max()), cnn(2))
    with pytest.raises(naze.ModelError, match="looks across a batch"):
        naze.occlusion(net, torch.rand(1, 3, 8, 8))


def test_a_label_taken_from_a_tensor_is_a_target():
    net, x, y = cnn(3), torch.randn(1, 3, 8, 8), torch.tensor([2, 0])
    assert_allclose(naze.grad_x_input(net, x, target=y[0]).prediction, net(x)[:, 2].detach(), atol=1e-6)


def test_the_loss_of_one_row_needs_no_row_of_another_class():
    net, rows = nn.Sequential(nn.Linear(3, 3), nn.Softmax(1)), torch.randn(20, 3)
    why = naze.shap(net, rows[:1], y=[2], background=rows, scale="loss")
    assert_allclose(why.prediction, -net(rows[:1])[:, 2].log().detach(), rtol=1e-4)
