"""Texts reach any network as they would alone."""

import numpy as np
import torch
import transformers as hf
from numpy.testing import assert_allclose
from torch import nn
from toy_networks import (
    ENCODER_DECODER,
    SIZE,
    TEXT,
    VOCABULARY,
    Net,
    bert,
    bert_tokenizer,
    compiled,
    decoder_tokenizer,
    logits,
    without_each_word,
)

import naze


def test_a_next_token_score_is_not_read_at_the_padding():
    model, tokenizer = hf.GPT2LMHeadModel(hf.GPT2Config(**SIZE)).eval(), decoder_tokenizer()
    why = naze.occlusion(model, TEXT, tokenizer=tokenizer, target=lambda scores: scores[:, -1, 6])
    assert_allclose(why.values[0], without_each_word(lambda text: logits(model, tokenizer, text)[-1, 6]), atol=1e-4)


def test_a_text_network_that_takes_no_mask_is_given_no_padding():
    net, tokenizer = Net(lambda ids, table: table(ids).mean(1), nn.Embedding(len(VOCABULARY), 2)), bert_tokenizer()
    right = without_each_word(lambda text: net(tokenizer(text, return_tensors="pt").input_ids)[0, 1].item())
    assert_allclose(naze.occlusion(net, TEXT, tokenizer=tokenizer, target=1).values[0], right, atol=1e-4)


def test_a_decoder_with_no_padding_id_in_its_config_can_be_occluded():
    model = hf.GPT2ForSequenceClassification(hf.GPT2Config(**SIZE | {"pad_token_id": None})).eval()
    tokenizer = decoder_tokenizer()
    right = without_each_word(lambda text: logits(model, tokenizer, text)[1])
    assert_allclose(naze.occlusion(model, TEXT, tokenizer=tokenizer, target=1).values[0], right, atol=1e-4)


def test_shap_adds_up_when_the_tokenizer_adds_no_special_token():
    model, tokenizer = hf.GPT2ForSequenceClassification(hf.GPT2Config(**SIZE)).eval(), decoder_tokenizer()
    why = naze.shap(model, TEXT, tokenizer=tokenizer, target=1)
    assert_allclose(why.base_values[0] + why.values[0].sum(), logits(model, tokenizer, TEXT)[1], atol=1e-4)


def test_a_text_network_may_return_a_flat_vector_of_scores():
    net = Net(lambda ids, table: 20 + table(ids).sum((1, 2)), nn.Embedding(len(VOCABULARY), 1, padding_idx=0))
    tokenizer = bert_tokenizer()
    right = without_each_word(lambda text: net(tokenizer(text, return_tensors="pt").input_ids).item())
    assert_allclose(naze.occlusion(net, TEXT, tokenizer=tokenizer).values[0], right, atol=1e-4)


def test_gradients_reach_the_embeddings_of_bart():
    config = hf.BartConfig(vocab_size=20, d_model=16, init_std=0.3, **ENCODER_DECODER)
    model, ids = hf.BartForSequenceClassification(config).eval(), torch.tensor([[0, 7, 8, 9, 2]])
    why = naze.grad_x_input(model, ids, target=1)
    assert_allclose(why.prediction, model(ids).logits[:, 1].detach(), atol=1e-4)
    assert why.values.shape == (1, 5)
    assert why.values[0, 1:4].all()


def test_a_model_with_no_length_limit_takes_a_short_text():
    config = hf.XLNetConfig(vocab_size=len(VOCABULARY), d_model=16, n_layer=1, n_head=2, d_inner=16, pad_token_id=0)
    model, tokenizer = hf.XLNetForSequenceClassification(config).eval(), bert_tokenizer(padding_side="left")
    right = without_each_word(lambda text: logits(model, tokenizer, text)[1])
    assert_allclose(naze.occlusion(model, TEXT, tokenizer=tokenizer, target=1).values[0], right, atol=1e-5)


def test_a_compiled_text_model_is_explained_as_the_model_itself():
    class MeanOfTokens(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(len(VOCABULARY), 2)

        def forward(self, input_ids, attention_mask=None):
            mask = (torch.ones_like(input_ids) if attention_mask is None else attention_mask)[..., None]
            return (self.table(input_ids) * mask).sum(1) / mask.sum(1)

    model, tokenizer = MeanOfTokens(), bert_tokenizer()
    right = without_each_word(lambda text: model(tokenizer(text, return_tensors="pt").input_ids)[0, 1].item())
    why = naze.occlusion(compiled(model), TEXT, tokenizer=tokenizer, target=1)
    assert_allclose(why.prediction, model(tokenizer(TEXT, return_tensors="pt").input_ids)[:, 1].detach(), atol=1e-4)
    assert_allclose(why.values[0], right, atol=1e-4)


def test_a_text_model_in_data_parallel_keeps_its_arguments():
    model, tokenizer = bert(), bert_tokenizer()
    right = without_each_word(lambda text: logits(model, tokenizer, text)[1])
    why = naze.occlusion(nn.DataParallel(model), TEXT, tokenizer=tokenizer, target=1)
    assert_allclose(why.values[0], right, atol=1e-4)


def test_a_tag_is_not_credited_to_words_that_only_shift_its_position():
    tagger = Net(lambda ids, table: table(ids), nn.Embedding(len(VOCABULARY), 3))  # each tag reads its own token alone
    options = {"tokenizer": bert_tokenizer(), "target": lambda tags: tags[:, 3, 1]}  # of "was"
    own, hidden = tagger(torch.tensor([7, 4]))[:, 1].tolist()
    for method in (naze.occlusion, naze.shap):
        assert_allclose(method(tagger, TEXT, **options).values[0], [0, 0, own - hidden, 0, 0], atol=1e-5)
    assert np.flatnonzero(naze.grad_x_input(tagger, TEXT, **options).values[0]).tolist() == [2]


def test_a_function_of_several_tokens_follows_them_all():
    tagger = Net(lambda ids, table: table(ids).transpose(1, 2), nn.Embedding(len(VOCABULARY), 3))
    why = naze.occlusion(tagger, TEXT, tokenizer=bert_tokenizer(), target=lambda tags: tags[:, 1, 2:4].amax(1))
    soup, was, hidden = tagger(torch.tensor([[6, 7, 4]]))[0, 1].tolist()
    falls = [max(soup, was) - max(hidden, other) for other in (was, soup)]
    assert_allclose(why.values[0], [0, *falls, 0, 0], atol=1e-5)


def test_gradients_reach_a_network_that_puts_its_tokens_first():
    table, tokenizer = nn.Embedding(len(VOCABULARY), 2), bert_tokenizer()
    why = naze.grad_x_input(
        Net(lambda ids, table: table(ids.t()).sum(0), table), "the soup", tokenizer=tokenizer, target=1
    )
    assert_allclose(why.values[0], table.weight[[5, 6], 1].detach(), atol=1e-6)


def test_grad_cam_finds_the_tokens_behind_a_next_token_score():
    model = hf.GPT2LMHeadModel(hf.GPT2Config(**SIZE))
    why = naze.grad_cam(model, TEXT, tokenizer=decoder_tokenizer(), target=lambda scores: scores[:, -1, 6])
    assert why.diagnostics["layer"].endswith("ln_1")  # before the last attention, where every token still counts
