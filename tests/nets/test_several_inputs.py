"""Every input of a network gets its values or its map, category codes included."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from captum import attr as captum
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch import nn
from toy_networks import Net, bert, cnn

import naze


class Several(Net):
    def forward(self, *inputs, **named):
        return self.function(*inputs, *named.values(), *self.layers)


def tabular():
    def score(codes, numbers, first, second, hidden, head):
        return head(hidden(torch.cat([first(codes[:, 0]), second(codes[:, 1]), numbers], 1)).tanh())

    net = Several(score, nn.Embedding(5, 3), nn.Embedding(7, 2), nn.Linear(8, 6), nn.Linear(6, 2))
    return net, torch.stack([torch.randint(1, 5, (6,)), torch.randint(1, 7, (6,))], 1), torch.randn(6, 3)


def two_images(shared=False):
    def score(colour, depth, first, second, head):
        return head(torch.cat([first(colour), second(depth)], 1).mean((2, 3)))

    first = cnn(1)[:2]
    net = Several(score, first, first if shared else cnn(1, channels=1)[:2], nn.Linear(16, 2))
    nn.init.uniform_(net.layers[2].weight, 0, 1)
    inputs = torch.randn(2, 3, 16, 16), torch.randn(2, 3 if shared else 1, 16, 16)
    weights = net.layers[2].weight[1].reshape(2, 8, 1, 1) / 256
    return net, inputs, [(weights[j] * net.layers[j](inputs[j])).sum(1).relu().detach() for j in range(2)]


@pytest.mark.filterwarnings("ignore:Multiple layers")
def test_codes_get_the_credit_that_captum_gives_their_embeddings():
    net, codes, numbers = tabular()
    why = naze.integrated_gradients(net, (codes, numbers), baseline=(0, numbers[:1]), target=1, n_steps=200)
    layers = captum.LayerIntegratedGradients(net, list(net.layers[:2]), multiply_by_inputs=True)
    right = layers.attribute((codes[:1], numbers[:1]), (0 * codes[:1], numbers[:1]), target=1)
    assert_allclose(why[0].values[0], [each.sum().item() for each in right], atol=1e-4)
    assert why[0].data.dtype == np.int64
    assert_allclose(why[0].data, codes)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), method=st.sampled_from(["deep", "exact", "integrated"]))
def test_values_of_all_inputs_add_up_from_the_models_own_base(seed, method):
    torch.manual_seed(seed)
    net, codes, numbers = tabular()
    inputs, start = {"codes": codes[:2], "numbers": numbers[:2]}, {"codes": 0 * codes, "numbers": 0 * numbers}
    if method == "deep":
        start = {"codes": codes[2:], "numbers": numbers[2:]}
        why = naze.shap(net, inputs, background=start, method="deep", target=1)
    elif method == "exact":
        why = naze.shap(net, inputs, method="exact", target=1)
    else:
        why = naze.integrated_gradients(net, inputs, target=1, n_steps=200)
    change = (net(**inputs) - net(**start).mean(0))[:, 1].detach()
    assert_allclose(why["codes"].values.sum(1) + why["numbers"].values.sum(1), change, atol=1e-3)


@pytest.mark.parametrize(
    "look_up",
    [
        lambda codes, table: table(codes + torch.tensor([0, 3, 6])).sum(1),
        lambda codes, table: sum(table(each) for each in codes.unbind(1)),
        lambda codes, table: table(codes.t()).sum(0),
        lambda codes, table: table(torch.cat([codes[:, 2:], codes[:, :2]], 1).long()).sum(1),
        lambda codes, table: table(codes[:, 0]) + table(torch.where(codes[:, 1] < 9, codes[:, 1], 0)),
        lambda codes, table: table(codes[:, 1]) + table(torch.tensor([4, 2, 7])[codes[:, 0]]),
    ],
    ids=["offsets", "columns", "batch second", "reordered", "guarded", "recoded"],
)
@pytest.mark.parametrize("method", [naze.integrated_gradients, naze.occlusion])
def test_each_code_of_an_additive_model_gets_its_own_effect(look_up, method):
    net = Several(lambda codes, x, table: look_up(codes, table) + x, nn.Embedding(9, 1))
    codes, x = torch.tensor([[1, 2, 0]]), torch.ones(1, 1)
    right = (net(codes * torch.eye(3, dtype=int), x) - net(0 * codes, x))[:, 0].detach()
    assert_allclose(method(net, (codes, x))[0].values[0], right, atol=1e-5)


def test_a_code_in_a_column_of_floats_gets_credit():
    def score(rows, table, head):
        return head(torch.cat([table(rows[:, 0].long()), rows[:, 1:]], 1))

    net, row = Net(score, nn.Embedding(4, 2), nn.Linear(4, 2)), torch.tensor([[3, 0.5, -1.0]])
    right = (net(row * torch.eye(3)) - net(0 * row))[:, 1].detach()
    assert_allclose(naze.integrated_gradients(net, row, target=1).values[0], right, atol=1e-5)
    frame = pd.DataFrame(row.numpy(), columns=["region", "age", "income"])
    why = naze.shap(net, frame, background=0 * frame, method="deep", target=1)
    assert_allclose(why["region"].values.item(), right[0], atol=1e-5)


def test_users_and_items_both_get_credit():
    net = Several(lambda u, i, users, items: (users(u) * items(i)).sum(1), nn.Embedding(4, 3), nn.Embedding(4, 3))
    user, item, zero = torch.tensor([2]), torch.tensor([3]), torch.tensor([0])
    shapley = (net(user, zero) - net(zero, zero) + net(user, item) - net(zero, item)).item() / 2
    why = naze.shap(net, (user, item), background=(zero, zero), method="deep")
    assert_allclose(why[0].values, [shapley], atol=1e-5)
    assert_allclose(why[0].values + why[1].values, (net(user, item) - net(zero, zero)).detach(), atol=1e-5)
    assert_allclose(naze.shap(net, (user, item))[0].values, [shapley], atol=1e-5)


def test_a_reference_that_lacks_an_input_is_refused():
    net, codes, numbers = tabular()
    with pytest.raises(naze.DataError, match="input 'codes'"):
        naze.integrated_gradients(net, {"codes": codes, "numbers": numbers}, baseline={"numbers": numbers})


def test_an_image_and_its_numbers_play_in_one_game():
    net = Several(lambda image, numbers, body: body(image) * numbers[:, :1] + numbers[:, 1:], cnn(2))
    image, numbers = torch.randn(1, 3, 8, 8), torch.tensor([[2.0, 3.0]])
    pixels, others = naze.shap(net, (image, numbers), target=1, segments="grid", n_segments=4)
    assert pixels.shape == (1, 8, 8)
    assert_allclose(others.values[0, 1], 3, atol=1e-5)
    assert_allclose(pixels.to_frame()["sum"] + others.values.sum(), net(image, numbers)[:, 1].detach(), atol=1e-5)
    hidden = image.clone()
    hidden[..., :4, 4:] = 0
    fall = (net(image, numbers) - net(hidden, numbers))[0, 1].item()
    assert_allclose(naze.occlusion(net, (image, numbers), target=1, n_segments=4)[0][0].heat()[0, -1], fall, atol=1e-5)
    assert naze.lime(net, (image, numbers), segments="grid", n_segments=4)[1].shape == (1, 2)


@pytest.mark.parametrize("shared", [False, True], ids=["two backbones", "one backbone twice"])
def test_each_of_two_images_gets_the_map_of_its_branch(shared):
    net, inputs, right = two_images(shared)
    for layer in (None, list(net.layers[:2])):
        for heat, own in zip(naze.grad_cam(net, inputs, target=1, layer=layer), right, strict=True):
            assert_allclose(heat.values, own, atol=1e-6)


def test_a_layer_of_one_branch_gives_that_map_alone():
    net, inputs, right = two_images()
    colour, depth = naze.grad_cam(net, inputs, target=1, layer=net.layers[1])
    assert colour is None
    assert_allclose(depth.values, right[1], atol=1e-6)


def test_images_that_are_joined_at_once_share_their_map():
    inner, a, b = cnn(2, channels=4), torch.randn(1, 3, 8, 8), torch.randn(1, 1, 8, 8)
    net = Several(lambda a, b, numbers, inner: inner(torch.cat([a, b], 1)) + numbers, inner)
    first, second, numbers = naze.grad_cam(net, (a, b, torch.ones(1, 2)), target=1)
    assert numbers is None
    for heat in (first, second):
        assert_allclose(heat.values, naze.grad_cam(inner, torch.cat([a, b], 1), target=1).values, atol=1e-6)


def test_each_input_keeps_its_own_channel_axis():
    net = Several(lambda a, b, one, two: one(a) + two(b.permute(0, 3, 1, 2)), cnn(2), cnn(2))
    for method in (naze.saliency, naze.grad_cam, naze.occlusion):
        first, second = method(net, (torch.randn(1, 3, 6, 8), torch.randn(1, 10, 12, 3)))
        assert (first[0].heat().shape, second[0].heat().shape) == ((6, 8), (10, 12))


def test_arrays_serve_as_tensors_do():
    net, codes, numbers = tabular()
    right = naze.grad_x_input(net, (codes, numbers))
    for found, own in zip(naze.grad_x_input(net, (codes.numpy(), numbers.double().numpy())), right, strict=True):
        assert_allclose(found.values, own.values, atol=1e-6)


@pytest.mark.parametrize(
    "look_up",
    [
        lambda codes, table: table(codes[:, 0]) + table(codes[:, 1] ** 2),
        lambda codes, table: table(codes[:, 0]) + codes[:, 1:].float(),
        lambda codes, table: table(codes).sum(1) + table(3 * codes[:, 0] + codes[:, 1]),
    ],
    ids=["unknown step", "a count", "crossed"],
)
def test_a_code_that_cannot_be_followed_is_refused(look_up):
    net = Several(lambda codes, x, table: look_up(codes, table) + x, nn.Embedding(9, 1))
    with pytest.raises(naze.UnsupportedModelError, match=r"cell \d of input 0"):
        naze.occlusion(net, (torch.tensor([[1, 2]]), torch.ones(1, 1)))


def test_only_a_mask_is_passed_along():
    net = Several(lambda income, mask: 3 * income * mask)
    why = naze.grad_x_input(net, {"masked_income": torch.full((1, 1), 2.0), "padding_mask": torch.ones(1, 1)})
    assert why["padding_mask"] is None
    assert_allclose(why["masked_income"].values, [[6]])


@pytest.mark.parametrize(
    "look_up",
    [
        lambda table, codes: nn.functional.one_hot(codes, 5).float() @ table,
        lambda table, codes: table[codes],
        lambda table, codes: table.index_select(0, codes),
        lambda table, codes: torch.eye(5)[codes] @ table,
        lambda table, codes: table.sum(1)[codes][:, None] / 3,
    ],
)
@pytest.mark.parametrize("as_floats", [False, True])
def test_codes_get_credit_however_they_are_looked_up(look_up, as_floats):
    table = torch.randn(5, 3)
    net = Several(
        lambda codes, x, head: look_up(table, codes.long()).expand(-1, 3).sum(1, True) + head(x), nn.Linear(2, 1)
    )
    codes = torch.tensor([3, 1, 4])
    data = codes.float() if as_floats else codes, torch.randn(3, 2)
    for method in (naze.integrated_gradients, naze.shap):
        assert_allclose(method(net, data)[0].values, (table[codes] - table[0]).sum(1), atol=1e-5)


def test_what_is_picked_from_another_input_keeps_its_gradient():
    net = Several(lambda picks, x, head: head(x).T[picks].diagonal()[:, None], nn.Linear(2, 3))
    picks, x = torch.tensor([2, 0]), torch.randn(2, 2)
    none, why = naze.saliency(net, (picks, x), signed=True)
    assert none is None
    assert_allclose(why.values, net.layers[0].weight[picks].detach(), atol=1e-6)


@pytest.mark.parametrize("method", [naze.integrated_gradients, partial(naze.occlusion, n_segments=16), naze.grad_cam])
def test_faithfulness_ranks_the_parts_of_all_inputs_together(method):
    def score(image, sizes, body, head):
        return body(image).mean((1, 2, 3))[:, None] * 30 + head(sizes)

    net = Several(score, nn.Conv2d(1, 2, 1, bias=False), nn.Linear(3, 1))
    nn.init.ones_(net.layers[0].weight)
    data = {"image": torch.rand(6, 1, 8, 8) ** 3, "sizes": torch.randn(6, 3)}
    why = method(net, data)
    assert naze.checks.faithfulness(net, why, data).figures["share"] == pytest.approx(1, abs=1e-3)
    backwards = {key: None if each is None else replace(each, values=-each.values) for key, each in why.items()}
    if why["image"].info.signed:
        assert naze.checks.faithfulness(net, backwards, data).verdict == "fail"
    with pytest.raises(naze.ArgumentError, match="whole tuple or dict"):
        naze.checks.faithfulness(net, why["image"], data)


def test_a_transformers_ids_cost_no_more_by_position_than_by_name():
    module, ids, passes = bert(), torch.tensor([[2, 5, 6, 7, 3]]), []
    module.register_forward_hook(lambda *_: passes.append(1))
    explain = partial(naze.integrated_gradients, module, baseline=torch.full_like(ids, 4))
    by_position, n = explain(ids), len(passes)
    assert_allclose(by_position.values, explain({"input_ids": ids}).values)
    assert len(passes) == 2 * n
