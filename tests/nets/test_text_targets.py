"""Zero-shot labels, answers, tags and continuations, against the pipelines' own scores and brute force."""

from functools import partial

import numpy as np
import pytest
import torch
import transformers as hf
from language_models import language_model, tokenizer
from numpy.testing import assert_allclose
from toy_networks import TEXT, bert, bert_tokenizer, logits, without_each_word
from toy_texts import answering, bart, causal, t5, tagging, zero_shot

import naze
from naze.targets import Continuation, Contrast, Span, Word, ZeroShot

pytestmark = pytest.mark.filterwarnings("ignore::naze.NazeWarning")

LABELS = ["sport", "unusually cold", "cooking"]
QUESTION = "was this cold"
LONG = f"{TEXT} . this example is sport . cooking is unusual ."


def ids_of(network, text):
    return network.tokenizer(text, return_tensors="pt").input_ids


# Every task with every kind of method

TASKS = {
    "zero-shot": lambda: (zero_shot(), TEXT, ZeroShot(LABELS)),
    "answer": lambda: (answering(), [(QUESTION, TEXT)], None),
    "entity": lambda: (tagging(aggregation_strategy="average"), TEXT, "was unusually"),
    "next token": lambda: (causal(), TEXT, None),
    "contrast": lambda: (causal(), TEXT, Contrast("unusually cold", "sport")),
    "T5": lambda: (t5(), TEXT, "cold soup"),
    "BART": lambda: (bart(), TEXT, Contrast("sport", "unusually")),
    "T5 head": lambda: (t5(hf.T5ForSequenceClassification), [(QUESTION, TEXT)], 1),
    "BART head": lambda: (bart(hf.BartForSequenceClassification), [(QUESTION, TEXT)], 1),
}


@pytest.mark.parametrize("scale", ["raw", "probability"])
@pytest.mark.parametrize("task", TASKS)
def test_gradients_and_masking_explain_the_same_number_and_add_up(task, scale):
    model, data, target = TASKS[task]()
    masked = naze.shap(model, data, target=target, scale=scale)
    deep = naze.shap(model, data, target=target, scale=scale, method="deep")
    assert deep[0].label() == masked[0].label()
    if scale == "raw":
        assert_allclose(naze.lrp(model, data, target=target).prediction, masked.prediction, atol=1e-4)
    for why in (masked, deep):
        assert_allclose(why.base_values + why.values.sum(1), masked.prediction, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("task", list(TASKS)[:6])
def test_what_was_chosen_can_be_asked_again_and_is_saved(task, tmp_path):
    model, data, target = TASKS[task]()
    why = naze.grad_x_input(model, data, target=target)
    again = naze.grad_x_input(model, data, target=why.diagnostics["bound"])
    assert_allclose(again.values, why.values, atol=1e-6)
    assert np.isfinite(naze.checks.faithfulness(model, why).figures["gain"])
    why.save(tmp_path / "why.npz")
    assert naze.load(tmp_path / "why.npz").to_html() == why.to_html()


@pytest.mark.parametrize("task", ["contrast", "T5", "BART head"])
@pytest.mark.parametrize("method", [partial(naze.attention, kind="gradient"), naze.grad_cam])
def test_maps_are_refused_where_the_layers_hold_other_tokens(task, method):
    model, data, target = TASKS[task]()
    with pytest.raises(naze.UnsupportedModelError, match="no one map"):
        method(model, data, target=target)


def test_the_check_of_attention_measures_the_targets_own_change():
    network = answering()
    torch.nn.init.zeros_(network.module.bert.encoder.layer[0].attention.self.value.weight)
    assert naze.checks.attention(network, [(QUESTION, TEXT)]).verdict == "fail"


def test_the_search_for_shortcuts_takes_no_answer_for_a_class():
    pairs = [(QUESTION, TEXT), (QUESTION, "sport")]
    assert list(naze.checks.shortcuts(answering(), pairs).figures["words"]) == ["output"]


# Zero-shot


@pytest.mark.parametrize("options", [{}, {"multi_label": True, "hypothesis_template": "{} was this"}])
def test_a_zero_shot_label_falls_as_in_the_pipeline(options):
    def score(text):
        answer = pipe(text)
        return answer["scores"][answer["labels"].index(best)]

    pipe = zero_shot(candidate_labels=LABELS, **options)
    best = pipe(TEXT)["labels"][0]
    why = naze.occlusion(pipe, TEXT, scale="probability")
    assert why.target.tolist() == [best]
    assert_allclose(why.values[0], without_each_word(score), atol=1e-5)
    assert_allclose(naze.saliency(pipe, TEXT).diagnostics["probability"], [score(TEXT)], atol=1e-5)


@pytest.mark.parametrize("method", [naze.occlusion, partial(naze.integrated_gradients, n_steps=2)])
def test_each_hypothesis_leaves_its_own_room_for_a_long_text(method):
    pipe = zero_shot(longest=18)
    own = pipe(LONG, LABELS)
    targets = [ZeroShot(LABELS, label) for label in own["labels"]]
    assert_allclose(method(pipe, [LONG] * 3, target=targets, scale="probability").prediction, own["scores"], atol=1e-5)


def test_a_bare_entailment_model_takes_labels():
    pipe = zero_shot()
    why = naze.grad_x_input(pipe.model, TEXT, tokenizer=pipe.tokenizer, target=ZeroShot(LABELS, "cooking"))
    assert_allclose(why.prediction, logits(pipe.model, pipe.tokenizer, TEXT, "This example is cooking.")[2], atol=1e-5)


# Answers


def span_logits(network, *pair):
    output = network.module(**network.tokenizer(*pair, return_tensors="pt"))
    return output.start_logits[0].detach(), output.end_logits[0].detach()


def test_an_answer_is_followed_as_words_are_removed():
    def score(question, context, shift):
        starts, ends = span_logits(network, question, context)
        return float(starts[7 - shift] + ends[10 - shift])

    network = answering()
    without = [score(question, TEXT, 1) for question in ("this cold", "was cold", "was this")]
    without += [score(QUESTION, context, 1) for context in ("soup was unusually cold", "the was unusually cold")]
    without += [
        score(QUESTION, f"the soup {rest}", 0)
        for rest in ("[MASK] unusually cold", "was [MASK] [MASK] [MASK] cold", "was unusually")
    ]
    why = naze.occlusion(network, [(QUESTION, TEXT)], target="was unusually")
    assert_allclose(why.values[0], score(QUESTION, TEXT, 0) - np.array(without), atol=1e-4)


def test_the_default_answer_is_the_likeliest_span_of_the_context():
    network = answering()
    starts, ends = (each[[0, *range(5, 12)]].softmax(0)[1:] for each in span_logits(network, QUESTION, TEXT))
    why = naze.grad_x_input(network, {"question": QUESTION, "context": TEXT})
    assert_allclose(why.diagnostics["probability"], torch.outer(starts, ends).triu().max(), rtol=1e-4)


def test_an_answer_is_found_in_a_later_window():
    network = answering(max_position_embeddings=16)
    why = naze.occlusion(network, [("was", LONG)], target="cooking is unusual")[0]
    read = np.array(why.feature_names)[why.diagnostics["read"]]
    starts, ends = span_logits(network, "was", " ".join(read[1:]))
    first = 2 + read.tolist().index("cooking")
    assert "soup" not in read
    assert_allclose(why.prediction, starts[first] + ends[first + 3], atol=1e-5)


@pytest.mark.skipif(not hasattr(hf, "QuestionAnsweringPipeline"), reason="transformers 5 has no such pipeline")
@pytest.mark.parametrize("options", [{}, {"align_to_words": False, "top_k": 3}, {"handle_impossible_answer": True}])
def test_an_answer_has_the_pipelines_score(options):
    network = answering()
    pipe = hf.pipeline("question-answering", network.module, tokenizer=network.tokenizer, **options)
    own = np.ravel(pipe(question=QUESTION, context=f"{TEXT} soup"))[0]
    why = naze.lime(pipe, [(QUESTION, f"{TEXT} soup")], n_samples=50)
    assert_allclose(why.prediction, [own["score"]], rtol=1e-4)
    assert own["answer"] in why[0].label()


# Tags


@pytest.mark.parametrize("strategy", ["none", "simple", "first", "max", "average"])
def test_every_entity_has_the_pipelines_score(strategy):
    pipe = tagging(aggregation_strategy=strategy)
    found = pipe(LONG)
    targets = [Word(LONG[each["start"] : each["end"]], start=each["start"]) for each in found]
    why = naze.grad_x_input(pipe, LONG, target=targets)
    assert_allclose(why.diagnostics["probability"], [each["score"] for each in found], atol=1e-5)
    assert naze.occlusion(pipe, LONG)[0].label() == why[0].label()


@pytest.mark.parametrize("strategy", ["none", "simple", "first", "max", "average"])
def test_a_pipelines_own_entities_are_targets(strategy):
    pipe, text = tagging(aggregation_strategy=strategy), LONG.title()  # its tokens are in lower case
    found = pipe(text)
    why = naze.grad_x_input(pipe, text, target=found)
    assert_allclose(why.diagnostics["probability"], [each["score"] for each in found], atol=1e-5)
    assert naze.occlusion(pipe, text, target=found[-1])[0].label() == why[-1].label()
    with pytest.raises(naze.ArgumentError, match="does not hold"):
        naze.occlusion(pipe, "cold", target=found[-1])


def test_the_answers_of_other_pipelines_are_targets():
    pipe = hf.pipeline("text-classification", model=bert(), tokenizer=bert_tokenizer(), top_k=None)
    found = pipe([TEXT])[0]
    why = naze.occlusion(pipe, TEXT, target=found)
    assert_allclose(why.diagnostics["probability"], [each["score"] for each in found], atol=1e-5)
    assert naze.occlusion(pipe, TEXT, target=found[1])[0].label() == why[1].label()
    assert Span({"score": 0.5, "start": 4, "end": 8, "answer": "soup"}) == Span("soup", 4)


def test_a_word_is_followed_as_others_are_removed():
    def score(text):
        words = text.split() if "was" in text else ["the", "soup", "[MASK]", "unusually", "cold"]
        at = 1 + next(j for j, word in enumerate(words) if word in ("was", "[MASK]"))
        return logits(pipe.model, pipe.tokenizer, " ".join(words))[at, 3]

    pipe = tagging()
    why = naze.occlusion(pipe.model, TEXT, tokenizer=pipe.tokenizer, target=Word("was", "B-HEAT"))
    assert_allclose(why.values[0], without_each_word(score), atol=1e-4)
    assert why.target.tolist() == ["“was” as B-HEAT"]


def test_an_entity_is_explained_in_the_window_that_found_it():
    pipe = tagging(longest=10, aggregation_strategy="simple", stride=3)
    last = pipe(LONG)[-1]
    target = Word(LONG[last["start"] : last["end"]], start=last["start"])
    why = naze.shap(pipe, LONG, target=target, scale="probability")[0]
    assert_allclose(why.base_values + why.values.sum(), last["score"], atol=1e-5)
    assert not why.diagnostics["read"][0]
    with pytest.raises(naze.ArgumentError, match="cut before it"):
        naze.shap(tagging(longest=10), LONG, target="cooking")


def test_attention_starts_from_the_word():
    pipe = tagging()
    why = naze.attention(pipe, TEXT, target=Word("was"), kind="weights")
    pipe.model.set_attn_implementation("eager")
    own = pipe.model(ids_of(pipe, TEXT), output_attentions=True).attentions[0][0, :, 3].mean(0).detach()
    assert_allclose(why.values[0][:3], own[1:4], atol=1e-5)


# Language models


def log_chance(network, text, said):
    encoded, n = network.tokenizer(f"{text} {said}", return_tensors="pt"), ids_of(network, said).shape[1]
    ids = encoded.input_ids
    labels = torch.where(torch.arange(ids.shape[1]) < ids.shape[1] - n, -100, ids)
    return -n * network.module(**encoded, labels=labels).loss.item()


def test_a_word_of_several_tokens_is_scored_as_in_training():
    network = causal()
    why = naze.occlusion(network, TEXT, target="unusually")
    assert_allclose(why.values[0], without_each_word(lambda text: log_chance(network, text, "unusually")), atol=1e-4)
    assert why.scale == "log probability"


@pytest.mark.parametrize("other", ["cooking", "unusually cold"])
def test_a_contrast_is_the_difference_of_two_continuations(other):
    network = causal()
    for method in (naze.occlusion, naze.grad_x_input):
        first, second = (method(network, TEXT, target=said).values for said in ("sport", other))
        assert_allclose(method(network, TEXT, target=Contrast("sport", other)).values, first - second, atol=1e-4)


def test_a_generating_pipeline_is_explained_with_its_prefix():
    network = causal()
    pipe = hf.pipeline("text-generation", network.module, tokenizer=network.tokenizer, prefix="this is ")
    why = naze.occlusion(pipe, TEXT)
    token = int(network.module(ids_of(network, f"this is {TEXT}")).logits[0, -1].argmax())
    assert why.diagnostics["bound"][0] == Continuation((token,))
    right = without_each_word(
        lambda text: network.module(ids_of(network, f"this is {text}")).logits.log_softmax(2)[0, -1, token].item()
    )
    assert_allclose(why.values[0], right, atol=1e-5)


@pytest.mark.parametrize("make", [t5, bart])
def test_an_encoder_decoder_is_scored_on_the_words_of_its_output(make):
    def score(text):
        chances = network.module(ids_of(network, text), labels=ids_of(network, "cold soup")).logits[0].log_softmax(1)
        return (chances[1, 8] + chances[2, 6]).item()

    network = make()
    assert_allclose(naze.occlusion(network, TEXT, target="cold soup").values[0], without_each_word(score), atol=1e-4)
    generated = network.module.generate(ids_of(network, TEXT), max_new_tokens=64)[0, 1:].tolist()
    said = naze.saliency(network, TEXT).diagnostics["bound"][0].text
    assert list(said) == generated[: len(said)]
    assert set(generated[len(said) :]) <= {0, 3}


@pytest.mark.parametrize(
    ("make", "data", "target", "message"),
    [
        (zero_shot, TEXT, None, "needs its labels"),
        (zero_shot, TEXT, ZeroShot(LABELS, "music"), "one of the candidates"),
        (zero_shot, TEXT, lambda scores: scores[:, 0], "pipeline's model"),
        (answering, TEXT, None, "takes a pair"),
        (answering, [(QUESTION, TEXT)], "sport", "does not hold 'sport'"),
        (tagging, TEXT, Word("soup", "PERSON"), "must be one of"),
        (tagging, [(QUESTION, TEXT)], Span(), "start and end logits"),
        (causal, TEXT, "Paris", "no tokens for 'Paris'"),
        (causal, TEXT, 99, "from 0 to 17"),
        (causal, TEXT, ZeroShot(LABELS), "'entailment' and 'contradiction'"),
        (lambda: naze.Network(bert(), tokenizer=bert_tokenizer()), TEXT, Word("soup"), "scores for each token"),
        (lambda: naze.Network(bert(), tokenizer=bert_tokenizer()), TEXT, Continuation("soup"), "next token"),
        (bert, {"input_ids": torch.tensor([[2, 5, 3]])}, Word("the"), "is for texts"),
    ],
)
def test_a_target_that_does_not_fit_is_refused_with_its_cause(make, data, target, message):
    with pytest.raises(naze.NazeError, match=message):
        naze.grad_x_input(make(), data, target=target)


def test_t5_hides_words_behind_its_sentinel():
    tokenizer = bert_tokenizer(mask_token=None, eos_token="[SEP]")
    tokenizer.add_special_tokens({"additional_special_tokens": ["<extra_id_0>"]})
    model = t5().module
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    why = naze.shap(model, "the soup", tokenizer=tokenizer, target=8, method="deep")
    hidden = model(torch.tensor([[2, 18, 18, 3]]), labels=torch.tensor([[8]]))
    assert_allclose(why.base_values, [-hidden.loss.item()], atol=1e-4)


def test_the_model_decides_whether_a_space_belongs():
    model, encode = language_model("gpt2"), tokenizer().encode
    network = naze.Network(model, tokenizer=tokenizer())

    def chance(prompt, said):
        ids, n = torch.tensor([encode(prompt) + encode(said)]), len(encode(said))
        return model(ids).logits[0, -n - 1 : -1].log_softmax(1)[range(n), ids[0, -n:]].sum().item()

    chosen = set()
    for prompt in ("Take bus 4.", "Doors open at $", "Dogs are ("):
        for word in ("open", "Doors"):
            best = max((word, f" {word}"), key=partial(chance, prompt))
            why = naze.grad_x_input(network, prompt, target=word)
            assert why.target.tolist() == [f"“{best}”"]
            assert_allclose(why.prediction, chance(prompt, best), atol=1e-3)
            contrast = naze.grad_x_input(network, prompt, target=Contrast(word, " at"))
            assert_allclose(contrast.prediction, chance(prompt, best) - chance(prompt, " at"), atol=1e-3)
            given = naze.grad_x_input(network, prompt, target=f" {word}")
            assert_allclose(given.prediction, chance(prompt, f" {word}"), atol=1e-3)
            cited, as_spelt = (naze.cite(network, prompt, answer=each) for each in (word, f" {word}"))
            assert cited.to_frame().equals(as_spelt.to_frame()) == (best != word)
            chosen.add(best == word)
    assert chosen == {True, False}


@pytest.mark.parametrize("kind", [Span, Word])
def test_a_start_is_refused_beside_what_a_pipeline_returned(kind):
    found = {"answer": "soup", "word": "soup", "entity": "B-FOOD", "start": 4, "end": 8}
    assert kind(found).start == 4
    with pytest.raises(naze.ArgumentError, match="start of its own"):
        kind(found, start=20)
