"""Pairs, long texts and the targets of other tasks, on the command line."""

import pandas as pd
import pytest
import torch
import transformers as hf
from numpy.testing import assert_allclose
from toy_networks import SIZE, TEXT, VOCABULARY, bert, bert_tokenizer, decoder_tokenizer, logits

import naze
from naze.models import huggingface


@pytest.fixture
def explain(run):
    def saved_result(model, tokenizer, *arguments):
        model.save_pretrained("model")
        tokenizer.save_pretrained("model")
        done = run("explain", "model", *arguments, "--method", "occlusion", "--out", "why.npz")
        assert done.code == 0, done.err
        return naze.load("why.npz")

    torch.manual_seed(0)
    huggingface._companion.cache_clear()  # each test saves another tokenizer under the one name
    return saved_result


def test_pairs_come_from_two_columns_and_may_be_cut(explain):
    model, tokenizer = bert(num_labels=1, max_position_embeddings=8), bert_tokenizer(model_max_length=8)
    pd.DataFrame({"passage": ["cold", TEXT], "query": ["soup", "was"]}).to_csv("pairs.csv", index=False)
    why = explain(model, tokenizer, "pairs.csv", "--text-column", "query", "--pair-column", "passage", "--truncate")
    right = [logits(model, tokenizer, *pair)[0] for pair in (("soup", "cold"), ("was", "the soup was un"))]
    assert_allclose(why.prediction, right, atol=1e-5)


def test_an_answer_of_digits_is_text(explain):
    model = hf.BertForQuestionAnswering(hf.BertConfig(**SIZE, intermediate_size=16))
    why = explain(model, bert_tokenizer(), "--text", "was this", "--pair", "cold 1990 soup", "--target", "1990")
    assert why.target.tolist() == ["“1990”"]


def test_a_contrast(explain):
    model, tokenizer = hf.GPT2LMHeadModel(hf.GPT2Config(**SIZE)).eval(), decoder_tokenizer()
    why = explain(model, tokenizer, "--text", TEXT, "--target", "sport", "--rather-than", "cooking")
    sport, cooking = logits(model, tokenizer, TEXT)[-1, [VOCABULARY.index("sport"), VOCABULARY.index("cooking")]]
    assert_allclose(why.prediction, [sport - cooking], atol=1e-4)


def test_zero_shot_candidates(explain):
    labels = ["contradiction", "neutral", "entailment"]
    model = bert(id2label=dict(enumerate(labels)), label2id={name: j for j, name in enumerate(labels)})
    own = hf.pipeline("zero-shot-classification", model, tokenizer=bert_tokenizer())(TEXT, "sport, cooking")
    why = explain(model, bert_tokenizer(), "--text", TEXT, "--candidates", "sport, cooking", "--scale", "probability")
    assert why.target.tolist() == own["labels"][:1]
    assert_allclose(why.prediction, own["scores"][:1], atol=1e-5)


def test_a_pair_needs_its_first_text(run):
    assert "as many of each" in run("explain", "model", "--text", "a", "--text", "b", "--pair", "c").err
