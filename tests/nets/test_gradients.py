import captum.attr as captum
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from networks import bert, cnn, images
from torch import nn
from torch.nn import functional as F

import naze


@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        (naze.saliency, captum.Saliency, {}),
        (naze.grad_x_input, captum.InputXGradient, {}),
        (naze.guided_backprop, captum.GuidedBackprop, {}),
        (
            lambda *a, **k: naze.shap(*a, **k, background=images(3, 2), method="deep"),
            captum.DeepLiftShap,
            {"baselines": images(3, 2)},
        ),
    ],
)
def test_parity_with_captum(ours, theirs, options):
    net, x = cnn(block=False), images()
    expected = theirs(net).attribute(x.clone().requires_grad_(), target=[3, 1], **options).detach()
    np.testing.assert_allclose(ours(net, x, target=[3, 1]).values, expected, atol=1e-7)


def test_integrated_gradients_reaches_captums_fine_integral_and_says_how_well():
    net, x = cnn(), images()
    a = naze.integrated_gradients(net, x, baseline=0.5)
    expected = captum.IntegratedGradients(net).attribute(
        x, 0.5, a.target.tolist(), n_steps=2000, method="riemann_middle"
    )
    errors = (torch.tensor(a.values) - expected).flatten(1).norm(dim=1) / expected.flatten(1).norm(dim=1)
    assert (errors.numpy() <= a.diagnostics["error"]).all() and (a.diagnostics["error"] <= 0.03).all()
    np.testing.assert_allclose(a.values.sum((1, 2, 3)), a.prediction - a.base_values, rtol=0.01)
    assert "completeness gap" in repr(a) and a.absent == "baseline 0.5"


@given(st.integers(2, 40), st.integers(0, 99))
def test_a_linear_network_has_closed_forms(n_steps, seed):
    torch.manual_seed(seed)
    net, rows = (
        nn.Linear(3, 1).double(),
        pd.DataFrame(np.random.default_rng(seed).normal(size=(6, 3)), columns=list("abc")),
    )
    w = net.weight.detach().numpy()
    a = naze.integrated_gradients(net, rows[:2], baseline=rows[["c", "a", "b"]], n_steps=n_steps)
    np.testing.assert_allclose(a.values, w * (rows[:2] - rows.mean()), atol=1e-12)
    assert a.feature_names == tuple("abc")
    np.testing.assert_allclose(naze.smoothgrad(net, rows, signed=True).values, w.repeat(6, 0))


def test_smoothgrad_of_a_square_has_a_true_standard_error():
    class Square(nn.Module):
        def forward(self, x):
            return (x * x).sum((1, 2))

    x = torch.randn(1, 4, 250, generator=torch.Generator().manual_seed(0))
    a = naze.smoothgrad(Square(), x, signed=True, n_samples=100)
    assert 0.92 < np.mean(np.abs(a.values - 2 * x.numpy()) < 1.96 * a.std_error) < 0.98


class Between(nn.Module):
    def __init__(self, step):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.step, self.last = nn.Linear(8, 8), step, nn.LazyLinear(2)

    def forward(self, x):
        return self.last(self.step(self.first(x)).flatten(1))


def gate_in_place(h):
    h = h.clone()
    h *= h.sigmoid()
    return h


@pytest.mark.parametrize(
    "step",
    [
        torch.relu,
        F.gelu,
        nn.SiLU(inplace=True),
        nn.SELU(),
        nn.PReLU(),
        gate_in_place,
        lambda h: h.exp() / (1 + h**2).sum(-1, keepdim=True),
        lambda h: 2 / (1 + h.abs()),
        lambda h: h.softmax(-1) @ h.transpose(1, 2),
        lambda h: F.log_softmax(h, dim=1),
        lambda h: F.scaled_dot_product_attention(h, h, h, is_causal=True),
        nn.MaxPool1d(3, 1),
        lambda h: h.max(1).values + torch.maximum(h[:, 0], h[:, 1]),
        nn.LayerNorm(8),
        nn.GroupNorm(2, 4),
        nn.RMSNorm(8),
        lambda h: F.normalize(h, dim=-1) + h.std(-1, keepdim=True),
        nn.GLU(),
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", norm_first=True, batch_first=True),
    ],
)
def test_deep_shap_adds_up_through(step):
    x = torch.randn(5, 4, 8, generator=torch.Generator().manual_seed(0))
    net = Between(step).eval()
    expected = net(x).detach()[:, 1]
    a = naze.shap(net, x[:2], background=x[2:], method="deep", target=1)
    np.testing.assert_allclose(a.values.sum((1, 2)), expected[:2] - expected[2:].mean(), atol=1e-5)


def test_deep_shap_of_a_product_is_its_shapley_values_and_tables_get_every_output():
    class Product(nn.Module):
        def forward(self, x):
            return torch.stack([x[:, 0] * x[:, 1], x[:, 2].relu()], 1)

    rows = np.random.default_rng(0).normal(size=(9, 3))
    deep, exact = (naze.shap(Product(), rows[:2], background=rows, method=method) for method in ("deep", "exact"))
    np.testing.assert_allclose(deep.values, exact.values, atol=1e-6)
    assert np.isnan(deep.std_error).all()


def test_what_has_no_rule_is_named():
    x = torch.randn(3, 4, 8)
    net = Between(lambda h: h.cumprod(1))
    net(x)
    with pytest.raises(naze.UnsupportedModelError, match="no rule for 'cumprod'"):
        naze.shap(net, x[:1], background=x[1:], method="deep")
    with pytest.raises(naze.UnsupportedModelError, match="plain gradient"):
        naze.guided_backprop(net, x)


def test_several_inputs_a_dict_output_and_a_final_softmax():
    class Two(nn.Module):
        def forward(self, a, b, flag):
            return {"extra": a, "logits": torch.stack([3 * a.sum(1) * flag, b.sum((1, 2))], 1).softmax(1)}

    parts = {"a": torch.ones(2, 3), "b": torch.ones(2, 2, 2), "flag": torch.tensor([1, 2])}
    named = naze.saliency(Two(), parts)
    assert named["a"].values.tolist() == [[3] * 3, [6] * 3] and not named["b"].values.any() and named["flag"] is None
    assert naze.saliency(Two(), tuple(parts.values()), target=1)[1].values.tolist() == parts["b"].tolist()


def test_token_ids_are_explained_at_their_embedding():
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.lstm, self.head = nn.Embedding(9, 4), nn.LSTM(4, 4, batch_first=True), nn.Linear(4, 2)

        def forward(self, ids):
            return self.head(self.lstm(self.words(ids))[0][:, -1])

    torch.manual_seed(0)
    net, ids = Reader(), torch.tensor([[1, 5, 2], [8, 3, 3]])
    a = naze.integrated_gradients(net, ids, baseline=torch.zeros(3, dtype=int), target=0, n_steps=200)
    expected = captum.LayerIntegratedGradients(net, net.words).attribute(ids, 0 * ids, target=0).sum(-1)
    np.testing.assert_allclose(a.values, expected, atol=1e-5)


def test_word_pieces_merge_into_words_and_add_up():
    net, text = bert(), "The film was Unbelievable, 映画 xyz."
    a = naze.integrated_gradients(net, [text, "bad"], target="yes")
    assert a[0].feature_names == ("The", "film", "was", "Unbelievable", ",", "映画", "xyz", ".")
    masked = net.module(torch.tensor([[2, *[4] * 11, 3]])).logits[0, 1].item()
    assert a.base_values[0] == pytest.approx(masked, abs=1e-5)
    assert a[0].values.sum() == pytest.approx(a.prediction[0] - masked, rel=0.01)
    deep = naze.shap(net, text, method="deep", target="yes")
    assert deep.values.sum() == pytest.approx(a.prediction[0] - masked, rel=1e-3)


def test_a_tokenizer_without_offsets_gives_the_same_words():
    class Slow:
        is_fast = False

        def __getattr__(self, name):
            return getattr(net.tokenizer, name)

        def __call__(self, *args, **kwargs):
            return net.tokenizer(*args, **kwargs)

    net, text = bert(), "The xyz film was Unbelievable, 映画"
    np.testing.assert_allclose(naze.saliency(net, text, tokenizer=Slow()).values, naze.saliency(net, text).values)


def test_a_long_text_is_refused_and_markup_stays_text():
    with pytest.raises(naze.DataError, match="32 tokens, and the model takes 24"):
        naze.saliency(bert(), "good " * 30)
    page = naze.saliency(bert(), "<script>good</script>")._repr_html_()
    assert "<script" not in page and "&lt;" in page
