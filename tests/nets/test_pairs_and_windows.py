"""Pairs of texts, and texts that are longer than the model's window."""

import numpy as np
import pandas as pd
import pytest
import torch
import transformers as hf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from toy_networks import TEXT, bert, bert_tokenizer, logits, without_each_word

import naze
from naze.data.words import word_spans
from naze.masking.text import TextMasker

pytestmark = pytest.mark.filterwarnings("ignore::naze.NazeWarning")

PAIR = ("was the soup cold", TEXT)
LONG = f"{TEXT} . this example is sport"


def without_each_word_of_pair(score):
    return without_each_word(lambda first: score(first, PAIR[1]), PAIR[0]) + without_each_word(
        lambda second: score(PAIR[0], second)
    )


def test_the_words_of_both_texts_are_removed_in_turn():
    model, tokenizer = bert(), bert_tokenizer()
    why = naze.occlusion(model, [PAIR], tokenizer=tokenizer, target=1)
    assert why[0].feature_names == tuple(" ".join(PAIR).split())
    assert_allclose(
        why.values[0], without_each_word_of_pair(lambda *pair: logits(model, tokenizer, *pair)[1]), atol=1e-4
    )


def test_gradients_go_to_the_words_of_both_texts():
    model, tokenizer = bert(), bert_tokenizer()
    encoded = tokenizer(*PAIR, return_tensors="pt")
    x = model.get_input_embeddings()(encoded.pop("input_ids"))
    by_token = (x * torch.autograd.grad(model(inputs_embeds=x, **encoded).logits[0, 1], x)[0])[0].sum(1).tolist()
    right = [*by_token[1:5], *by_token[6:9], sum(by_token[9:12]), by_token[12]]
    assert_allclose(naze.grad_x_input(model, [PAIR], tokenizer=tokenizer, target=1).values[0], right, atol=1e-5)


@pytest.mark.parametrize(
    "data",
    [
        [PAIR],
        [list(PAIR)],
        {"text": PAIR[0], "text_pair": PAIR[1]},
        pd.DataFrame([PAIR[::-1]], ["a"], ["text_pair", "text"]),
        pd.Series([PAIR]),
    ],
)
def test_a_reranker_is_explained_by_its_own_score_however_low(data):
    model = bert(num_labels=1)
    torch.nn.init.constant_(model.classifier.bias, -8)
    pipe = hf.pipeline("text-classification", model, tokenizer=bert_tokenizer())
    own = pipe({"text": PAIR[0], "text_pair": PAIR[1]})["score"]
    assert own < 0.5
    assert_allclose(naze.occlusion(pipe, data, scale="probability").prediction, [own], rtol=1e-4)


@pytest.mark.parametrize("activation", [torch.nn.Sigmoid(), torch.nn.Identity()])
def test_a_cross_encoder_is_explained_as_it_predicts(tmp_path, activation):
    library = pytest.importorskip("sentence_transformers")
    bert(num_labels=1).save_pretrained(tmp_path)
    bert_tokenizer().save_pretrained(tmp_path)
    ranker = library.CrossEncoder(str(tmp_path), max_length=16, activation_fn=activation, device="cpu")
    pairs = [PAIR, (PAIR[0], LONG)]
    frame = pd.DataFrame(pairs, columns=["query", "passage"])
    assert_allclose(naze.lime(ranker, frame, n_samples=100).prediction, ranker.predict(pairs), atol=1e-5)
    right = without_each_word_of_pair(lambda *pair: ranker.predict([pair])[0])
    assert_allclose(naze.occlusion(ranker.predict, [PAIR]).values[0], right, atol=1e-5)
    with pytest.raises(naze.DataError, match="takes a pair"):
        naze.occlusion(ranker, PAIR)
    ranker.prompts, ranker.default_prompt_name = {"query": "this is "}, "query"
    assert_allclose(naze.lime(ranker, pairs, n_samples=100).prediction, ranker.predict(pairs), atol=1e-5)


def test_the_baseline_of_a_pair_is_two_texts_that_do_not_match():
    model, tokenizer = bert(num_labels=1), bert_tokenizer()

    def score(first, second):
        return logits(model, tokenizer, f"{first} " * 4, f"{second} " * 7)

    network = naze.Network(model, tokenizer=tokenizer)
    for why in (naze.integrated_gradients(network, [PAIR]), naze.shap(network, [PAIR], method="deep")):
        assert why.absent == "baseline pad/mask"
        assert_allclose(why.base_values, score("[PAD]", "[MASK]"), atol=1e-5)
    for baseline, tokens in (("mask", ("[MASK]", "[MASK]")), ("mask/unk", ("[MASK]", "[UNK]"))):
        assert_allclose(
            naze.shap(network, [PAIR], background=baseline, method="deep").base_values, score(*tokens), 1e-4
        )
    with pytest.raises(naze.ArgumentError, match="for pairs"):
        naze.integrated_gradients(network, TEXT, baseline="pad/mask")


def test_a_result_keeps_and_shows_both_texts(tmp_path):
    pairs = [("<b> or", "a\nb c"), ("", "only this")]
    why = naze.shap(lambda batch: [10 * len(a.split()) + len(b.split()) for a, b in batch], pairs[:1])
    assert_allclose(why.values[0][-3:], 1)
    why = naze.concat([why, naze.shap(lambda batch: [len(b.split()) for _, b in batch], pairs[1:])])
    why.save(tmp_path / "why.npz")
    saved = naze.load(tmp_path / "why.npz")
    assert saved.data.tolist() == pairs
    frame = saved.to_frame()
    assert [pairs[each.text][each.part][each.start : each.end] for each in frame.itertuples()] == frame["word"].tolist()
    assert [word.get_text() for word in saved[0].plot().texts] == ["<", "b", ">", "or", "a", "b", "c"]
    assert saved.to_html().count("border-top") == 2
    assert "&lt;" in saved.to_html()


def test_the_checks_take_pairs():
    model, options = bert(), {"tokenizer": bert_tokenizer()}
    pairs = [(PAIR[0], f"{word} {TEXT}") for word in ("sport", "cooking", "this", "is")] * 3
    why = naze.occlusion(model, pairs, **options)
    assert naze.checks.faithfulness(model, why, **options).figures["gain"] > 0
    assert naze.checks.shortcuts(model, pairs, attribution=why, **options).figures["words"]


def test_a_label_is_not_taken_for_a_second_text():
    with pytest.raises(naze.DataError, match="Pass the column of texts"):
        naze.occlusion(bert(), pd.DataFrame({"text": [TEXT], "label": ["sport"]}), tokenizer=bert_tokenizer())


def test_pairs_and_single_texts_do_not_mix():
    with pytest.raises(naze.DataError, match="Input number 1"):
        naze.occlusion(bert(), [PAIR, TEXT], tokenizer=bert_tokenizer())


@given(st.text("ab .\n語"), st.text("ab .\n語"), st.randoms())
def test_each_word_stays_in_its_own_text(first, second, random):
    pair = (first, second + "a")
    masker = TextMasker(pair, word_spans(pair))
    kept = np.array([[True] * masker.n_players, [random.random() < 0.5 for _ in masker.words]])
    whole, some = masker(kept)
    assert whole == pair
    for k in (0, 1):
        own = (masker.spans[:, 0] > len(first)) == k
        assert "".join(some[k].split()) == "".join("".join(np.array(masker.words)[own & kept[1]]).split())


@pytest.mark.parametrize("method", [naze.shap, naze.lime, naze.occlusion, naze.integrated_gradients])
@pytest.mark.parametrize(
    ("side", "seen"), [("right", "the soup was unusually"), ("left", "cold . this example is sport")]
)
def test_a_pipeline_that_cuts_is_explained_on_what_it_reads(method, side, seen):
    tokenizer = bert_tokenizer(truncation_side=side)
    pipe = hf.pipeline("text-classification", bert(), tokenizer=tokenizer, truncation=True, max_length=8)
    why = method(pipe, ["the soup", LONG], scale="probability")[1]
    assert_allclose(why.prediction, pipe(LONG)[0]["score"], atol=1e-5)
    read = why.diagnostics["read"]
    assert " ".join(np.array(why.feature_names)[read]) == seen
    assert not why.values[~read].any()
    if method is not naze.lime:  # whose samples follow from the text
        assert_allclose(why.values[read], method(pipe, seen, scale="probability").values[0], atol=1e-5)
    assert f"read {read.sum()} of the 10 words" in why.plot().get_title("left")


def test_words_that_were_not_read_are_no_measured_zeros():
    pipe = hf.pipeline("text-classification", bert(), tokenizer=bert_tokenizer(), truncation=True, max_length=4)
    why = naze.shap(pipe, ["the soup was cold", "cold"])
    frame = why.to_frame()
    assert frame["value"].isna().tolist() == frame["std_error"].isna().tolist() == [False, False, True, True, False]
    importance = dict(zip(why.importance().feature_names, why.importance().values, strict=True))
    assert set(importance) == {"the", "soup", "cold"}
    assert_allclose(importance["cold"], abs(why.values[1][0]) / 2)
    assert "was" not in repr(why[0]).partition("%")[2]
    assert why.to_html().count('title="not read"') == 2
    assert {label.get_text() for label in naze.plots.waterfall(why[0]).get_yticklabels()} == {"the", "soup"}


def test_a_cut_text_takes_a_fill_and_sentences():
    model, tokenizer = bert(), bert_tokenizer()
    cutting = naze.Network(model, tokenizer=tokenizer, tokenizer_options={"truncation": True, "max_length": 10})
    seen = f"{TEXT} ."
    filled = [logits(model, tokenizer, seen.replace(word, "is this"))[1] for word in seen.split()]
    why = naze.occlusion(cutting, LONG, fill="is this", target=1)
    assert_allclose(why.values[0][:6], logits(model, tokenizer, seen)[1] - np.array(filled), atol=1e-4)
    sentences = naze.shap(cutting, f"{TEXT}. This example. Cooking.", groups="sentences", target=1)[0]
    assert sentences.diagnostics["read"].tolist() == [True, False, False]


def test_only_a_text_that_the_model_itself_cannot_take_is_refused():
    tokenizer = bert_tokenizer(model_max_length=4)
    model = bert(max_position_embeddings=9)
    assert_allclose(
        naze.occlusion(model, TEXT, tokenizer=tokenizer, target=1).prediction,
        logits(model, tokenizer, TEXT)[1],
        atol=1e-5,
    )
    with pytest.raises(naze.DataError, match=r"14 tokens, and the model takes 9.*truncation"):
        naze.occlusion(hf.pipeline("text-classification", model, tokenizer=tokenizer), LONG)


def test_each_label_of_a_multi_label_pipeline_has_its_own_probability():
    model = bert(num_labels=3, problem_type="multi_label_classification")
    pipe = hf.pipeline("text-classification", model, tokenizer=bert_tokenizer(), top_k=None)
    own = pd.DataFrame(pipe([TEXT])[0])
    why = naze.shap(pipe, [TEXT] * 3, target=own["label"].tolist(), scale="probability")
    assert_allclose(why.base_values + why.values.sum(1), own["score"], atol=1e-5)
