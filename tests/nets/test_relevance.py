"""The rules of AttnLRP, against the same rules written into a model, and against conservation."""

import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from networks import bert, cnn, images
from torch import nn
from torch.nn import functional as F
from toy_networks import Net, scripted
from transformers.activations import ACT2FN

import naze
from naze.nets.rules.relevance import Relevance

SIZE = {"vocab_size": 20, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.3}


def relevance(function, x):
    x = x.clone().requires_grad_()
    with Relevance():
        y = function(x)
    torch.testing.assert_close(y, function(x), atol=1e-4, rtol=1e-4)
    return torch.autograd.grad(y.sum(), x)[0] * x.detach()


def share(x, part):
    return part * x + (1 - part) * x.detach()


def llama(attention):
    config = hf.LlamaConfig(**SIZE, intermediate_size=24, num_key_value_heads=2, attn_implementation=attention)
    return hf.LlamaModel(config).eval().requires_grad_(False)


def llama_by_hand(model, x):
    def norm(layer, h):
        return layer.weight * h / (h.square().mean(-1, keepdim=True) + layer.variance_epsilon).sqrt().detach()

    n = x.shape[1]
    angles = model.rotary_emb(x, torch.arange(n)[None])
    for layer in model.layers:
        attention, mlp, h = layer.self_attn, layer.mlp, norm(layer.input_layernorm, x)
        q, k, v = (
            f(h).view(1, n, -1, 4).transpose(1, 2) for f in (attention.q_proj, attention.k_proj, attention.v_proj)
        )
        q, k = hf.models.llama.modeling_llama.apply_rotary_pos_emb(q, k, *angles)
        mixed = F.scaled_dot_product_attention(
            share(q, 0.25), share(k, 0.25), share(v, 0.5), is_causal=True, enable_gqa=True
        )
        x = x + attention.o_proj(mixed.transpose(1, 2).flatten(2))
        h = norm(layer.post_attention_layernorm, x)
        gate = mlp.gate_proj(h)
        x = x + mlp.down_proj(share(gate * gate.sigmoid().detach() * mlp.up_proj(h), 0.5))
    return norm(model.norm, x)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_llama_follows_the_published_rules_with_or_without_a_cache(attention):
    model, x = llama(attention), torch.randn(1, 7, 16)
    leaf = x.clone().requires_grad_()
    expected = torch.autograd.grad(llama_by_hand(model, leaf)[0, -1, 3], leaf)[0] * x

    def in_two_steps(x):
        cache = model(inputs_embeds=x[:, :4], use_cache=True).past_key_values
        return model(inputs_embeds=x[:, 4:], past_key_values=cache).last_hidden_state[0, -1, 3]

    for function in (lambda x: model(inputs_embeds=x).last_hidden_state[0, -1, 3], in_two_steps):
        torch.testing.assert_close(relevance(function, x), expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("family", ["GPT2", "Bert", "T5"])
def test_fused_and_eager_attention_agree(family):
    if not getattr(hf, f"{family}Model")._supports_sdpa:
        pytest.skip("this release of transformers has no fused attention for it")
    x, found = torch.randn(1, 6, 16), []
    for attention in ("sdpa", "eager"):
        torch.manual_seed(0)
        config = getattr(hf, f"{family}Config")(**SIZE, attn_implementation=attention)
        model = getattr(hf, f"{family}Model")(config).eval().requires_grad_(False)
        more = {"decoder_input_ids": torch.tensor([[0, 3, 4]])} if family == "T5" else {}
        found.append(relevance(lambda x: model(inputs_embeds=x, **more).last_hidden_state[0, -1, 3], x))  # noqa: B023
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-3)


def written_layer_norm(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred / torch.sqrt(centred.pow(2).mean(-1, keepdim=True) + 1e-5)


STEPS = {
    **{name: ACT2FN[name] for name in ("gelu", "gelu_new", "gelu_fast", "gelu_python", "quick_gelu", "silu", "tanh")},
    "silu in place": lambda x: F.silu(x.clone(), inplace=True),
    "layer_norm": nn.LayerNorm(8, bias=False),
    "written layer_norm": written_layer_norm,
    "rms_norm": nn.RMSNorm(8),
    "group_norm": nn.GroupNorm(2, 8),
    "normalize": F.normalize,
    "divided by its norm": lambda x: x / x.norm(dim=-1, keepdim=True),
    "gated": lambda x: F.silu(x) * x.flip(-1),
    "gated in place": lambda x: F.silu(x).mul_(x.flip(-1)),
    "squeezed and excited": lambda x: x * x.mean(-1, keepdim=True).sigmoid().expand_as(x),
}


@pytest.mark.parametrize("name", STEPS)
def test_relevance_is_conserved_where_there_is_no_bias(name):
    x, before, after = torch.randn(3, 8), torch.randn(8, 8), torch.randn(8)

    def function(x):
        return STEPS[name](x @ before) @ after

    torch.testing.assert_close(relevance(function, x).sum(1), function(x).detach(), atol=1e-3, rtol=1e-3)


def test_multihead_attention_is_the_same_with_and_without_its_weights():
    layer, x = nn.MultiheadAttention(8, 2, batch_first=True).eval().requires_grad_(False), torch.randn(1, 5, 8)
    fused = relevance(lambda x: layer(x, x, x, need_weights=False)[0], x)
    torch.testing.assert_close(relevance(lambda x: layer(x, x, x)[0], x), fused)


def by_the_gamma_rule(x, weight, bias, relevance, gamma):
    terms = x[:, None] * weight.T
    z = terms.sum(0) + bias
    favoured = terms * (1 + gamma * (terms.sign() == z.sign()))
    return favoured / (favoured.sum(0) + bias * (1 + gamma / 2)) @ relevance


@given(st.integers(0, 99))
def test_a_convolution_and_its_batch_norm_take_the_gamma_rule_as_one_layer(seed):
    torch.manual_seed(seed)
    conv, norm, head = nn.Conv2d(2, 5, 3), nn.BatchNorm2d(5), nn.Linear(5, 2)
    for each in (norm.weight, norm.bias, norm.running_mean):
        nn.init.normal_(each)
    net, x = (
        nn.Sequential(conv, norm, nn.ReLU(True), nn.Flatten(), head).double().eval(),
        torch.randn(1, 2, 3, 3).double(),
    )
    fused = nn.utils.fuse_conv_bn_eval(conv, norm)
    above = fused(x).flatten().relu() * head.weight[1]
    expected = by_the_gamma_rule(x.flatten(), fused.weight.flatten(1), fused.bias, above, 1).detach()
    torch.testing.assert_close(torch.tensor(naze.lrp(net, x, target=1).values.ravel()), expected)


def test_relevance_is_conserved_through_residual_blocks():
    net, x = cnn().double(), images().double()
    for name, parameter in net.named_parameters():
        if name.endswith("bias"):
            nn.init.zeros_(parameter)
    why = naze.lrp(net, x)
    assert why.values.sum((1, 2, 3)) == pytest.approx(net(x).amax(1).tolist())


def test_a_texts_words_get_the_relevance_of_their_tokens():
    net = bert()
    ids = net.tokenizer("the film was unbelievable", return_tensors="pt").input_ids
    x = net.module.requires_grad_(False).get_input_embeddings()(ids)
    tokens = relevance(lambda x: net.module(inputs_embeds=x).logits[0, 1], x)[0].sum(1)
    why = naze.lrp(net, "the film was unbelievable", target="yes")
    assert why.values[0] == pytest.approx([*tokens[1:4].tolist(), tokens[4:7].sum().item()], abs=1e-5)


def test_steps_that_hide_from_the_rules_are_refused():
    x = torch.randn(2, 5, 3)
    with pytest.raises(naze.UnsupportedModelError, match="no rule for this network's 'lstm'"):
        naze.lrp(Net(lambda x, lstm: lstm(x)[0][:, -1], nn.LSTM(3, 2, batch_first=True)), x)


def test_torchscript_is_refused():
    x = torch.randn(2, 5, 3)
    with pytest.raises(naze.UnsupportedModelError, match="TorchScript"):
        naze.lrp(scripted(nn.Sequential(nn.Flatten(), nn.Linear(15, 2)), x), x)


def test_an_image_beside_another_input_keeps_the_gamma_rule():
    class Both(nn.Module):
        def __init__(self):
            super().__init__()
            self.branch = cnn()

        def forward(self, image, numbers):
            return self.branch(image) + numbers

    net, x = Both(), images()
    beside, _ = naze.lrp(net, (x, torch.ones(2, 4)), target=1)
    alone = naze.lrp(net.branch, x, target=1)
    torch.testing.assert_close(torch.tensor(beside.values), torch.tensor(alone.values), atol=1e-6, rtol=1e-4)
