"""Citations from a model's probabilities, against its own loss on prompts that the test writes out."""

from functools import partial

import numpy as np
import pytest
import torch
import transformers
from language_models import KINDS, NOTES, TEMPLATE, language_model, tokenizer
from tokenizers import Tokenizer, models, pre_tokenizers

import naze
from naze.methods.cite import network
from naze.nets.language import readers

QUESTION = "When do you open?"
SENTENCES = [" Doors open at nine.", " 入場料は五百円です。"]
ANSWER = "".join(SENTENCES)


def log_probabilities(model, prompt):
    """Of each of the two sentences, from the model's loss."""
    encode = tokenizer().encode
    sums = [0.0]
    for text in (SENTENCES[0], ANSWER):
        if model.config.is_encoder_decoder:
            answer = encode(text.strip())
            ids, labels = encode(prompt), answer
        else:
            answer = encode(text)
            ids, labels = encode(prompt) + answer, [-100] * len(encode(prompt)) + answer
        with torch.no_grad():
            logits = model(input_ids=torch.tensor([ids]), labels=torch.tensor([labels]))
        sums.append(-logits.loss.item() * len(answer))
    return np.diff(sums)


def fall(model, removed, form="{}"):
    kept = [text for i, text in enumerate(NOTES.values()) if i not in removed]
    whole, less = (form.format("\n\n".join([*texts, QUESTION])) for texts in (NOTES.values(), kept))
    return log_probabilities(model, whole) - log_probabilities(model, less)


def assert_measured_truly(cited, model, form="{}"):
    assert cited.sentences == [each.strip() for each in SENTENCES] and cited.values.shape == (4, 2)
    assert cited.measured.any() and cited.measured[cited.cited].all() and np.isfinite(cited.values).all()
    for i in np.flatnonzero(cited.measured.any(1)):
        np.testing.assert_allclose(cited.alone[i], fall(model, [i], form), atol=2e-3)
    for j in range(2):
        assert cited.together[j] == pytest.approx(fall(model, cited.leaders(j), form)[j], abs=2e-3)
    np.testing.assert_allclose(cited.without_any, fall(model, range(4), form), atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_falls_are_those_of_the_models_own_loss(kind, monkeypatch):
    monkeypatch.setattr(readers, "PIECE", 7)
    model = language_model(kind).train()
    random_state = torch.get_rng_state()
    answer = ANSWER.strip() if model.config.is_encoder_decoder else ANSWER
    cited = naze.cite(model, QUESTION, sources=NOTES, answer=answer, tokenizer=tokenizer())
    assert model.training and all(each.requires_grad and each.grad is None for each in model.parameters())
    assert torch.equal(random_state, torch.get_rng_state())
    assert_measured_truly(cited, model.eval())


@pytest.mark.parametrize("prompt", [QUESTION, [{"role": "user", "content": QUESTION}]])
def test_a_prompt_goes_through_the_chat_template(prompt):
    model = language_model()
    with torch.inference_mode():
        cited = naze.cite(model, prompt, sources=NOTES, answer=ANSWER, tokenizer=tokenizer(TEMPLATE))
    assert_measured_truly(cited, model, "<s>user\n{}</s>\n<s>assistant\n")


def test_a_slow_tokenizer_needs_no_offsets(monkeypatch):
    model = language_model()
    fast = naze.cite(model, QUESTION, sources=NOTES, answer=ANSWER, tokenizer=tokenizer())
    monkeypatch.setattr(type(tokenizer()), "is_fast", False)
    slow = naze.cite(model, QUESTION, sources=NOTES, answer=ANSWER, tokenizer=tokenizer())
    np.testing.assert_allclose(slow.values, fast.values, atol=1e-5)


@pytest.mark.parametrize("kind", ["llama", "bart"])
def test_a_folder_writes_the_models_own_answer(kind, tmp_path):
    model = language_model(kind)
    model.save_pretrained(tmp_path)
    tokenizer().save_pretrained(tmp_path)
    prompt = "Doors open at nine. Dogs are"
    cited = naze.cite(naze.load_model(tmp_path), prompt, max_new_tokens=6)
    ids = tokenizer()(prompt, return_tensors="pt").input_ids
    written = model.generate(ids, max_new_tokens=6)[0, 0 if kind == "bart" else ids.shape[1] :]
    assert cited.answer == tokenizer().decode(written, skip_special_tokens=True).strip()
    assert cited.sources == ("Doors open at nine.", "Dogs are") and cited.is_cut == (written[-1] != 2)
    if kind == "llama":
        piped = naze.cite(transformers.pipeline("text-generation", str(tmp_path)), prompt, max_new_tokens=6)
        np.testing.assert_allclose(piped.values, cited.values, atol=1e-5)


def test_a_long_prompt_is_read_in_pieces_and_its_start_only_once(monkeypatch):
    monkeypatch.setattr(readers, "PIECE", 32)
    model, read, scored = language_model(), [], []
    model.model.embed_tokens.register_forward_hook(lambda _, given, __: read.append(given[0].shape[1]))
    model.lm_head.register_forward_hook(lambda _, given, __: scored.append(given[0].shape[1]))
    prompt = "Dogs are welcome. " * 60 + "{sources}"
    cited = naze.cite(model, prompt, sources=NOTES, answer="Doors open at nine.", tokenizer=tokenizer())
    length = len(tokenizer().encode(cited.prompt))
    assert max(read + scored) < 2 * readers.TRIAL + 10 < length
    assert sum(read) < length + 4 * readers.TRIAL + 40 * cited.n_calls


def test_a_pipelines_prefix_and_settings_apply():
    piped = partial(transformers.pipeline, "text-generation", language_model(), tokenizer=tokenizer())
    with pytest.raises(naze.UnsupportedModelError, match="documents="):
        naze.cite(piped(documents=[{"text": "Take bus 4."}]), QUESTION)
    pipe = piped(prefix="Take bus 4. ", repetition_penalty=0.05)
    own = pipe(QUESTION, do_sample=False, max_new_tokens=8, return_tensors=True)[0]["generated_token_ids"][-8:]
    assert naze.cite(pipe, QUESTION, max_new_tokens=8).answer == tokenizer().decode(own).strip()
    assert_measured_truly(naze.cite(pipe, QUESTION, sources=NOTES, answer=ANSWER), pipe.model, "Take bus 4. {}")


@pytest.mark.parametrize(("prompt", "answer"), [("It is Paris", ","), ("A city (", "Paris"), ("It is", "open")])
def test_an_answer_is_spaced_as_the_model_would_write_it_and_the_last_word_is_measured(prompt, answer):
    model, encode = language_model(), tokenizer().encode
    cited = naze.cite(model, prompt, answer=answer, tokenizer=tokenizer())

    def chance(text, joined):
        labels = torch.tensor([[-100] * len(encode(text)) + encode(joined)])
        return -model(torch.tensor([encode(text) + encode(joined)]), labels=labels).loss.item() * len(encode(joined))

    joined = max((answer, f" {answer}"), key=partial(chance, prompt))
    expected = chance(prompt, joined) - chance(prompt.rsplit(" ", 1)[0], joined)
    assert cited.alone[-1, 0] == pytest.approx(expected, abs=2e-3)


def test_positions_that_depend_on_the_length_are_not_cached(monkeypatch):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4, "factor": 10.0}
    sizes = {"original_max_position_embeddings": 40}
    monkeypatch.setitem(KINDS, "llama", KINDS["llama"] | sizes | {"rope_scaling": rope | sizes})
    monkeypatch.setattr(readers, "PIECE", 7)
    model = language_model()
    form = "Dogs are welcome.\n\n" * 12 + "{}"
    cited = naze.cite(
        model, form.format("{sources}\n\n" + QUESTION), sources=NOTES, answer=ANSWER, tokenizer=tokenizer()
    )
    assert_measured_truly(cited, model, form)


@pytest.mark.parametrize("piece", [32, 1024])
def test_positions_that_change_in_a_long_text_are_noticed_whatever_the_config_says(piece, monkeypatch):
    monkeypatch.setattr(readers, "PIECE", piece)
    model, form = language_model(), "Dogs are welcome.\n\n" * 30 + "{}"
    longest = len(tokenizer().encode(form.format("\n\n".join([*NOTES.values(), QUESTION]))))
    assert longest - 8 > 2 * readers.TRIAL
    turned = model.model.rotary_emb.forward

    def stretched(x, position_ids):
        return turned(x, position_ids / 4 if position_ids.max() > longest - 8 else position_ids)

    monkeypatch.setattr(model.model.rotary_emb, "forward", stretched)
    cited = naze.cite(
        model, form.format("{sources}\n\n" + QUESTION), sources=NOTES, answer=ANSWER, tokenizer=tokenizer()
    )
    encode = tokenizer().encode

    def chance(kept):
        prompt = encode(form.format("\n\n".join([*kept, QUESTION])))
        ids = torch.tensor([prompt + encode(ANSWER)[:-1]])
        with torch.no_grad():
            return (
                model(ids).logits[0, len(prompt) - 1 :].log_softmax(1)[range(len(encode(ANSWER))), encode(ANSWER)].sum()
            )

    assert cited.without_any.sum() == pytest.approx(float(chance(NOTES.values()) - chance([])), abs=2e-3)


@pytest.mark.parametrize("piece", [32, 1024])
def test_a_wide_window_that_the_cache_does_not_keep_to_is_noticed(piece, monkeypatch):
    monkeypatch.setattr(readers, "PIECE", piece)
    monkeypatch.setitem(KINDS, "mistral", KINDS["mistral"] | {"sliding_window": 150})
    model, form = language_model("mistral"), "Dogs are welcome.\n\n" * 40 + "{}"

    def forget_the_window(module, _, given):
        caches = [each for each in given.values() if isinstance(each, transformers.Cache)]
        module.config.sliding_window = 400 if caches and caches[0].get_seq_length() else 150

    model.register_forward_pre_hook(forget_the_window, with_kwargs=True)
    model.register_forward_hook(lambda module, *_: setattr(module.config, "sliding_window", 150))
    cited = naze.cite(
        model, form.format("{sources}\n\n" + QUESTION), sources=NOTES, answer=ANSWER, tokenizer=tokenizer()
    )
    assert_measured_truly(cited, model, form)


def test_a_model_that_answers_otherwise_with_a_cache_is_read_without_one():
    def sharpen(_, args, keywords, output):
        if any(isinstance(value, transformers.Cache) for value in keywords.values()):
            output.logits = 3 * output.logits

    cite = partial(naze.cite, prompt=QUESTION, sources=NOTES, answer=ANSWER, tokenizer=tokenizer())
    model = language_model()
    expected = cite(model)
    with model.register_forward_hook(sharpen, with_kwargs=True):
        np.testing.assert_allclose(cite(model).without_any, expected.without_any, atol=1e-3)


def test_lack_of_memory_is_not_answered_with_a_hungrier_reader(monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("out of memory")

    monkeypatch.setattr(readers.CachingReader, "_after", exhausted)
    with pytest.raises(naze.ModelError, match="out of memory"):
        naze.cite(language_model(), QUESTION, sources=NOTES, answer=ANSWER, tokenizer=tokenizer())


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_a_model_that_draws_random_numbers_is_refused(kind):
    model = language_model(kind)
    model.lm_head.register_forward_hook(lambda _, __, logits: logits + torch.randn_like(logits))
    with pytest.raises(naze.ModelError, match="own call"):
        naze.cite(model, QUESTION, sources=NOTES, answer=ANSWER, tokenizer=tokenizer())


@pytest.mark.parametrize("kind", ["llama", "t5"])
def test_a_model_without_gradients_has_every_source_removed(kind):
    model = language_model(kind)
    model.lm_head.register_forward_hook(lambda _, __, logits: logits.detach())
    with pytest.warns(naze.NazeWarning, match="backward"):
        cited = naze.cite(model, QUESTION, sources=NOTES, answer=ANSWER[kind == "t5" :], tokenizer=tokenizer())
    assert cited.measured.all()
    assert_measured_truly(cited, model)


def test_an_answer_that_the_model_cannot_spell_is_refused():
    inner = Tokenizer(models.WordLevel({"<unk>": 0, "Doors": 3, "open": 4, ".": 5}, "<unk>"))
    inner.pre_tokenizer = pre_tokenizers.Whitespace()
    narrow = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, unk_token="<unk>")
    cite = partial(naze.cite, language_model("t5"), QUESTION, sources=NOTES, tokenizer=narrow)
    assert cite(answer="Doors open at 9.").measured.any()
    unread = cite(answer="Doors open.", sources={"en": "Doors open.", "ja": "入場料は五百円です。"})
    assert unread.unread == (1,) and "no tokens for them: [ja]" in repr(unread)
    with pytest.raises(naze.DataError, match="no tokens for most of '入場料"):
        cite(answer=ANSWER)


def plant(monkeypatch, make):
    """A reader, made from the answer's length, takes the model's place."""

    def opened(writer, answer, *prompts):
        reader = make(len(answer))
        return reader, *map(reader.log_probabilities, prompts)

    monkeypatch.setattr(network, "open_reader", opened)


class Planted:
    """Each token of the answer needs one of the given words from each group."""

    def __init__(self, groups, size):
        self.groups = [[tokenizer().encode(word)[0] for word in group] for group in groups]
        self.size = size

    def log_probabilities(self, prompt):
        return np.full(self.size, -2.0 * any(set(group).isdisjoint(prompt) for group in self.groups))

    def relevance(self, prompt, weights, rivalry):
        return np.isin(prompt, [token for group in self.groups for token in group]) + 0.01 * np.arange(len(prompt))


@pytest.mark.parametrize(
    ("groups", "names", "verdict"),
    [
        (["3"], "3", "cited"),
        (["15"], "15", "cited"),
        (["0246"], "0246", "cited"),
        (["1", "5"], "15", "cited"),
        ([], "", "none"),
        (["01234567"], "7", "cited"),
    ],
)
def test_sources_that_stand_in_for_each_other_are_all_cited(groups, names, verdict, monkeypatch):
    plant(monkeypatch, partial(Planted, groups))
    cited = naze.cite(language_model(), "Why?", sources=list("01234567"), answer="Take bus.", tokenizer=tokenizer())
    assert sorted(cited.sources_of(0)) == list(map(int, names)) and cited.verdicts == (verdict,)
    assert sorted(np.argsort(-cited.values[:, 0])[: len(names)]) == list(map(int, names))
    assert ("These overlap" in repr(cited)) == (len(groups) == 1 and len(names) > 1)


@pytest.mark.parametrize(("each_gives", "n_cited", "n_calls"), [(0.4, 0, 4), (4, 5, 11)])
def test_among_equal_sources_the_search_goes_on_only_while_it_pays(each_gives, n_cited, n_calls, monkeypatch):
    sources = list("0123456789ABCDEF")

    class Even:
        def __init__(self, size):
            self.size = size

        def log_probabilities(self, prompt):
            return np.full(
                self.size, each_gives * sum(each in tokenizer().decode(prompt) for each in sources) / self.size
            )

        def relevance(self, prompt, weights, rivalry):
            return np.ones(len(prompt))

    plant(monkeypatch, Even)
    cited = naze.cite(language_model(), "why?", sources=sources, answer="Take bus.", tokenizer=tokenizer())
    assert (cited.cited.sum(), cited.n_calls) == (n_cited, n_calls) and cited.verdicts != ("none",)


def test_a_source_that_counts_only_beside_uncited_ones_is_not_cited(monkeypatch):
    sources = ["Tax starts here.", "Judges sit.", "Votes tie.", "Winter comes."]
    falls = {"": 0, "0": 5, "1": -1.1, "2": 0.2, "3": -0.8, "01": 3.8, "02": 5.4, "012": 7.8, "023": 4.5, "0123": 12.9}
    cited = cite_by(falls, sources, "Tax does.", monkeypatch)
    assert cited.measured.all() and cited.sources_of(0) == [0]


FEE, OFFICER, BRANCH = "The fee is 4,700 yen.", "The officer is Kenji.", "The branch is in Sendai."


@pytest.mark.parametrize(
    ("answer", "sources", "falls", "expected"),
    [
        (FEE, [FEE, OFFICER, BRANCH], {"0": 11.9, "1": 0.6, "2": 0, "01": 14.4, "012": 22.4}, [0]),
        ("The fee is 9,200 yen.", [FEE, OFFICER, BRANCH], {"0": 3.1, "1": 0.8, "2": 0.6, "01": 5.4, "012": 13.5}, [0]),
        ("The fee is 9,200 yen.", [FEE, BRANCH], {"0": 6.1, "1": -0.7, "01": 14.2}, [0]),
        (FEE, [FEE, "Pay 4,700.", BRANCH], {"0": 3.1, "1": 1.4, "2": -0.5, "01": 15, "012": 23}, [0, 1]),
        (FEE, [FEE, "Pay 4,700."], {"0": 8, "1": -0.4, "01": 20}, [0, 1]),
        (FEE, [FEE, "手数料は四千七百円です。"], {"0": 2, "1": 0, "01": 20}, [0, 1]),
        (FEE, [FEE, "手数料は四千七百円です。", BRANCH], {"0": 6, "1": 0, "01": 20, "012": 22}, [0, 1]),
    ],
)
def test_the_fall_of_a_prompt_left_with_no_passage_cites_nothing(answer, sources, falls, expected, monkeypatch):
    """Only these removals can be made."""
    cited = cite_by(falls | {"": 0}, sources, answer, monkeypatch)
    assert cited.sources_of(0) == expected
    uncited = cited.measured & ~cited.cited
    np.testing.assert_allclose(cited.values[uncited], cited.alone[uncited])


def test_a_minor_source_that_adds_to_the_leaders_fall_ranks_next_to_it(monkeypatch):
    falls = {"": 0, "0": 30, "1": -0.2, "2": 0.1, "01": 35, "012": 35.2, "0123": 50}
    cited = cite_by(falls, [FEE, "A fee is due.", OFFICER, BRANCH], FEE, monkeypatch)
    assert cited.sources_of(0) == [0] and np.argsort(-cited.values[:, 0])[:2].tolist() == [0, 1]
    assert cited.alone[1, 0] == pytest.approx(-0.2) and cited.values[:2, 0].sum() == pytest.approx(35)


@pytest.mark.parametrize(
    ("second", "alone", "both", "expected", "n_calls"),
    [
        ("The chef is Ilse.", -0.7, 14.4, [0, 1], 5),
        ("The chef is Ilse.", 3, 9.8, [0, 1], 5),
        ("The chef is Ilse.", -0.2, 11.3, [0], 5),
        ("The chef is tall.", 0, 14.4, [0], 3),
        ("The chef is tall. Ilse is not.", 0, 14.4, [0], 3),
        ("Bus four brings one chef past Ilse daily.", 0, 14.4, [0], 3),
    ],
)
def test_a_bridge_from_the_question_is_cited_if_the_model_uses_it(second, alone, both, expected, n_calls, monkeypatch):
    falls = {"": 0, "0": 11.6, "1": alone, "01": both, "012": 12}
    sources = ["Ilse is in Tartu.", second, "Lunch is at noon."]
    cited = cite_by(falls, sources, "In Tartu.", monkeypatch, "Where is the chef?")
    assert (cited.sources_of(0), cited.n_calls) == (expected, n_calls)


def test_a_paraphrase_that_holds_up_much_of_a_sentence_without_the_leader_is_cited(monkeypatch):
    falls = {"": 0, "0": 14.2, "1": -0.9, "01": 22.3, "012": 21.5}
    assert cite_by(falls, [FEE, "Pay 4,700.", BRANCH], FEE, monkeypatch).sources_of(0) == [0, 1]


@pytest.mark.parametrize(("rank", "expected", "n_calls"), [(6, [3, 5], 5), (2, [3], 3)])
def test_a_source_that_takes_the_leaders_rank_in_its_absence_is_measured(rank, expected, n_calls, monkeypatch):
    leader, heir = (tokenizer().encode(word)[0] for word in "35")

    class Inherited(Planted):
        def log_probabilities(self, prompt):
            return np.full(self.size, -(leader not in prompt) * (12 if heir in prompt else 16) / self.size)

        def relevance(self, prompt, weights, rivalry):
            ranks = {leader: 9} if leader in prompt else {heir: rank}
            return np.array([ranks.get(token, 0) for token in prompt], float)

    plant(monkeypatch, partial(Inherited, []))
    cited = naze.cite(language_model(), "Why?", sources=list("01234567"), answer="Take bus.", tokenizer=tokenizer())
    assert (cited.sources_of(0), cited.n_calls) == (expected, n_calls)


def test_the_unmeasured_are_ordered_as_they_stand_without_the_leader(monkeypatch):
    leader, hidden, rival = (tokenizer().encode(word)[0] for word in "352")

    class Shadowed(Planted):
        def relevance(self, prompt, weights, rivalry):
            ranks = {leader: 9, rival: 1} if leader in prompt else {hidden: 1, rival: 2 - rivalry}
            return np.array([ranks.get(token, 0) for token in prompt], float)

    plant(monkeypatch, partial(Shadowed, ["3"]))
    cited = naze.cite(language_model(), "Why?", sources=list("01234567"), answer="Take bus.", tokenizer=tokenizer())
    order = np.argsort(-cited.values[:, 0])
    assert cited.measured.sum() == 1 and order[[0, 1, -1]].tolist() == [3, 5, 2]
    assert 0 < cited.values[5, 0] < cited.thresholds[0]


def cite_by(falls, sources, answer, monkeypatch, question="Why?"):
    """``falls`` are by the positions of the sources removed, and the ranking is their order."""

    class Listed:
        def __init__(self, size):
            self.size = size

        def log_probabilities(self, prompt):
            gone = "".join(str(i) for i, each in enumerate(sources) if each not in tokenizer().decode(prompt))
            return np.full(self.size, -falls[gone] / self.size)

        def relevance(self, prompt, weights, rivalry):
            return 0.5 ** np.arange(len(prompt))

    plant(monkeypatch, Listed)
    return naze.cite(language_model(), question, sources=sources, answer=answer, tokenizer=tokenizer())


@pytest.mark.parametrize(
    ("answer", "sources", "falls", "expected"),
    [
        ("It is shut today.", ["It is open today.", "It is shut today."], (-0.2, 2.4, 24), [1]),
        ("Dogs are allowed.", ["Dogs are not allowed.", "Dogs are allowed."], (0.1, 2.2, 31), [1]),
        ("Dogs are not allowed.", ["Dogs are allowed.", "Dogs are not allowed."], (0.4, 2.4, 31), [1]),
        ("The code is 8417.", ["Enter 8417 at the door.", "The code is 8417."], (-0.4, 3, 27), [1, 0]),
        ("Ice is cold water.", ["Water is clear.", "Lunch is at noon."], (-1.8, 2.4, 2.2), []),
        ("Mina runs it.", ["The port is 8417.", "Mina runs Zorb."], (3.2, 27, 26), [1]),
        ("Mina runs 8417.", ["The port is 8417.", "Mina runs Zorb."], (3.2, 27, 30), [1, 0]),
    ],
)
def test_opposite_and_irrelevant_passages_are_not_cited(answer, sources, falls, expected, monkeypatch):
    """The falls are without the first passage, the second, and both."""

    class Scripted:
        def __init__(self, size):
            self.size = size

        def log_probabilities(self, prompt):
            first, second = (each not in tokenizer().decode(prompt) for each in sources)
            return np.full(self.size, -(0, *falls)[first + 2 * second] / self.size)

        def relevance(self, prompt, weights, rivalry):
            return np.ones(len(prompt))

    plant(monkeypatch, Scripted)
    cited = naze.cite(language_model(), "Why?", sources=sources, answer=answer, tokenizer=tokenizer())
    assert cited.sources_of(0) == expected and cited.verdicts == ("cited" if expected else "none",)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"prompt": [{"role": "user", "content": "Why?"}]}, "no chat template"),
        ({"prompt": "Why not? " * 400}, "the model reads 400"),
        ({"answer": "No. " * 400}, "room for"),
        ({"max_calls": 9}, "max_calls="),
        ({"tokenizer": None}, "tokenizer="),
        ({"model": torch.nn.Linear(2, 2)}, "writes text"),
        ({"model": "distilbert/distilgpt2"}, "load_model"),
    ],
)
def test_what_cannot_be_cited_is_refused_with_a_remedy(options, said):
    given = {"model": language_model(), "prompt": QUESTION, "answer": "No.", "tokenizer": tokenizer()}
    with pytest.raises(naze.NazeError, match=said):
        naze.cite(**given | options)
