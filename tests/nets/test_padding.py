"""Texts that share a pass get the values that they have alone."""

import numpy as np
import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch import nn
from toy_networks import SIZE, TEXT, VOCABULARY, bert, bert_tokenizer, logits

import naze
from naze.nets.padding import LONGEST, by_length

WORDS = f"{TEXT} . this example is cooking".split()
TEXTS = [" ".join(WORDS[i % 3 :][:n]) for i, n in enumerate([4, 8, 1, 3, 7, 2, 5, 3, 6])]


class Pooling(nn.Module):
    """It takes a mask, and ``pool`` may or may not heed it."""

    def __init__(self, pool):
        super().__init__()
        self.table, self.pool = nn.Embedding(len(VOCABULARY), 2), pool

    def forward(self, input_ids, attention_mask):
        return self.pool(self.table(input_ids), attention_mask[..., None])


MODELS = {
    "bert": bert,
    "decoder": lambda: hf.GPT2ForSequenceClassification(hf.GPT2Config(**SIZE | {"pad_token_id": None})).eval(),
    "masked mean": lambda: Pooling(lambda x, mask: (x * mask).sum(1) / mask.sum(1)),
    "plain mean": lambda: Pooling(lambda x, mask: x.mean(1)),
    "half masked": lambda: Pooling(lambda x, mask: (x * mask).mean(1)),
    "last token": lambda: Pooling(lambda x, mask: (x * mask).sum(1) + x[:, -1]),
    "saturated": lambda: Pooling(lambda x, mask: ((x * mask).mean(1) + torch.tensor([40, 0])).softmax(1)),
}


def passes_of(model):
    seen = []
    model.register_forward_hook(lambda *_: seen.append(1))
    return seen


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("method", [naze.lrp, naze.saliency, naze.grad_x_input, naze.occlusion])
def test_texts_together_have_the_values_of_each_alone(name, method):
    network, target = naze.Network(MODELS[name](), tokenizer=bert_tokenizer()), np.arange(len(TEXTS)) % 2
    together = method(network, TEXTS, target=target)
    for text, each, found in zip(TEXTS, target, together, strict=True):
        alone = method(network, text, target=each, batch_size=1)[0]
        assert_allclose(found.values, alone.values, atol=1e-4)
        assert found.prediction == pytest.approx(alone.prediction, abs=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_variants_of_many_lengths_have_the_outputs_of_each_alone(name):
    network = naze.Network(MODELS[name](), tokenizer=bert_tokenizer())
    together, alone = (naze.shap(network, TEXT, target=1, batch_size=size) for size in (None, 1))
    assert_allclose(together.values, alone.values, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_a_pooling_that_only_sometimes_sees_the_padding_gets_none(seed):
    torch.manual_seed(seed)
    model, tokenizer = Pooling(lambda x, mask: (x * mask).amax(1)), bert_tokenizer()
    texts = [TEXT, *TEXTS]
    found = naze.grad_x_input(model, texts, tokenizer=tokenizer, target=1).prediction
    inputs = [tokenizer(text, return_tensors="pt") for text in texts]
    assert_allclose(found, [model(each.input_ids, each.attention_mask)[0, 1].item() for each in inputs], atol=1e-6)


@pytest.mark.parametrize("name", ["decoder", "longformer"])
def test_paths_through_networks_that_take_one_text_or_pad_it_themselves(name):
    config = hf.LongformerConfig(**SIZE, intermediate_size=16, attention_window=8)
    model = hf.LongformerForSequenceClassification(config).eval() if name == "longformer" else MODELS[name]()
    tokenizer = bert_tokenizer()
    why = naze.integrated_gradients(model, TEXTS, tokenizer=tokenizer, target=1)
    for text, found in zip(TEXTS, why, strict=True):
        own = logits(model, tokenizer, text)[1]
        assert found.prediction == pytest.approx(own, abs=1e-4)
        assert found.base_values + found.values.sum() == pytest.approx(own, abs=0.03 * np.abs(found.values).sum())
    assert naze.explain(model, TEXTS, tokenizer=tokenizer).method == "lrp"


def test_a_network_that_needs_some_length_is_told_to_replace_words():
    network = naze.Network(Pooling(lambda x, mask: x[:, 3]), tokenizer=bert_tokenizer())
    with pytest.raises(naze.ModelError, match="fill="):
        naze.shap(network, TEXT)
    assert naze.shap(network, TEXT, fill="[MASK]").values.any()


def test_pairs_share_passes_and_keep_their_order(monkeypatch):
    monkeypatch.setattr("naze.inputs.texts.SORTED_TEXTS", 20)
    model, tokenizer = bert(), bert_tokenizer()
    pairs, seen = [(first, second) for first in TEXTS for second in TEXTS[:4]], passes_of(model)
    why = naze.lrp(model, pairs, tokenizer=tokenizer, target=1)
    assert len(seen) < len(pairs) / 3
    assert_allclose(why.prediction, [logits(model, tokenizer, *pair)[1] for pair in pairs], atol=1e-4)


def test_integrated_gradients_of_a_text_takes_two_passes_beside_its_steps():
    model, tokenizer = bert(), bert_tokenizer()
    seen = passes_of(model)
    why = naze.integrated_gradients(model, TEXT, tokenizer=tokenizer, target=1)[0]
    assert len(seen) == 2 + 1 + (why.diagnostics["steps"] - 10) // 8
    assert why.base_values == pytest.approx(logits(model, tokenizer, "[MASK]" * 7)[1], abs=1e-5)
    fine = naze.integrated_gradients(model, TEXT, tokenizer=tokenizer, target=1, n_steps=2000)[0].values
    assert np.linalg.norm(why.values - fine) <= 0.02 * np.linalg.norm(fine)


@given(st.lists(st.integers(1, 200), min_size=1), st.integers(0, 60))
def test_groups_hold_each_text_once_with_bounded_padding(lengths, padding):
    groups = by_length(lengths, padding)
    assert sorted(np.concatenate(groups)) == list(range(len(lengths)))
    for own in (np.array(lengths)[group] for group in groups):
        assert (own.max() - own).sum() <= (padding if own.max() <= LONGEST else 0)


def test_a_padding_token_beyond_the_table_never_reaches_the_network():
    model, tokenizer, seen = bert(), bert_tokenizer(), []
    tokenizer.add_special_tokens({"pad_token": "<new>"})
    model.get_input_embeddings().register_forward_pre_hook(lambda _, args: seen.append(args[0].max()))
    naze.lrp(model, TEXTS, tokenizer=tokenizer)
    assert max(seen) < len(VOCABULARY)


def test_tensors_of_unequal_shape_are_refused_with_a_remedy():
    with pytest.raises(naze.DataError, match="Resize them"):
        naze.saliency(nn.Conv2d(3, 2, 1), [torch.rand(3, 8, 8), torch.rand(3, 8, 9)])
