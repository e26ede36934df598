"""Citations of a function from text to text, whose true sources the test knows."""

import itertools
import os
import random
import shelve
import threading
from functools import lru_cache, partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naze


def filler(n):
    return [f"Note {i} is dull." for i in range(n)]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(2, 200), st.data())
def test_every_copy_of_a_fact_is_found_though_no_word_gives_it_away(n, data):
    copies = data.draw(st.sets(st.integers(0, n - 1), min_size=1, max_size=3))
    calls = []

    def chat(prompt):
        calls.append(prompt)
        return "Hello there. " + ("Tuesday." if any(f"Note {i} " in prompt for i in copies) else "No idea.")

    cited = naze.cite(chat, "When?", sources=filler(n), max_calls=60)
    assert cited.verdicts == ("none", "cited") and set(cited.leaders(1)) == copies
    assert cited.together[1] == 1 and cited.values[list(copies), 1].sum() == pytest.approx(1)
    assert cited.n_calls == len(calls) <= 60 and len(set(calls)) == len(calls) - 2


@pytest.mark.parametrize("budget", range(5, 20))
def test_the_budget_holds_and_what_is_cited_was_measured(budget):
    calls = []

    def chat(prompt):
        calls.append(prompt)
        return "Tuesday." if "Note 3 " in prompt or "Note 6 " in prompt else "No idea."

    cited = naze.cite(chat, "When?", sources=filler(9), max_calls=budget)
    assert len(calls) <= budget and cited.measured[cited.cited].all()
    assert (cited.verdicts, sorted(cited.leaders(0))) in [(("spread",), []), (("cited",), [3, 6])]


@pytest.mark.parametrize(
    ("said", "otherwise"),
    [
        ("Dogs are not allowed inside the museum.", "Dogs are allowed inside the museum."),
        ("Dogs are allowed inside the museum.", "Dogs are not allowed inside the museum."),
        ("A standard adult ticket costs 14 euros at the door.", "A standard adult ticket costs 20 euros at the door."),
        ("The museum is open on Monday.", "I cannot tell whether the museum is open on Monday."),
        ("Ana manages Bo.", "Bo manages Ana."),
        ("It will be -5 degrees tonight.", "It will be 5 degrees tonight."),
        ("入場料は大人一人あたり1400円です。", "入場料は大人一人あたり900円です。"),
    ],
)
@pytest.mark.parametrize("n", [1, 60])
def test_a_source_that_decides_one_word_is_cited(said, otherwise, n):
    def chat(prompt):
        return f"{said if 'KEY' in prompt else otherwise} Goodbye!"

    cited = naze.cite(chat, "Is the museum open on Monday?", sources=[*filler(n), "KEY."])
    assert cited.verdicts == ("cited", "none") and cited.sources_of(0) == [n]


def test_one_word_is_not_lost_in_a_functions_own_variation():
    manners = itertools.cycle(["sadly", "as ever", "today"])

    def chat(prompt):
        return f"Dogs are {'not ' * ('KEY' in prompt)}allowed inside the museum, {next(manners)}. Bye, {next(manners)}."

    assert naze.cite(chat, "Why?", sources=["KEY.", "Dull."]).verdicts[0] == "spread"
    steady = naze.cite(lambda prompt: f"Welcome to our lovely old museum, {next(manners)}.", "Why?", sources=filler(3))
    assert steady.verdicts == ("none",)


def test_a_lost_word_of_the_source_counts_however_much_the_function_varies():
    ways = itertools.cycle(["A ticket costs 14 euros at the door."] * 2 + ["The price is 14 euros."])
    cited = naze.cite(
        lambda p: next(ways) if "14" in p else "No price is known.", "Why?", sources=["Dull.", "It is 14."]
    )
    assert cited.sources_of(0) == [1]


def test_small_falls_that_add_up_are_all_cited():
    def chat(prompt):
        return " ".join(["We sell", *(word for i, word in enumerate(["tea", "jam", "figs"]) if f"Note {i}" in prompt)])

    assert sorted(naze.cite(chat, "Why?", sources=filler(5)).sources_of(0)) == [0, 1, 2]


def test_rewording_and_renumbering_are_not_cited():
    def chat(prompt):
        manner = "now" if prompt.count("Note") == 5 else "today"
        items = [f"Tickets cost fourteen euros {manner}."] * ("KEY" in prompt) + ["Enjoy your visit!"]
        return "\n".join(f"{n}. {item}" for n, item in enumerate(items, 1))

    cited = naze.cite(chat, "Why?", sources=[*filler(5), "KEY."])
    assert cited.sources_of(0) == [5] and cited.verdicts[1] == "none"


@pytest.mark.parametrize("without_second", ["Tickets cost 14 euros.", "Unknown."])
def test_a_second_source_is_found_among_many(without_second):
    def chat(prompt):
        if "14 euros" not in prompt:
            return "Unknown."
        return "Tickets cost 14 euros and we shut every Monday." if "月曜" in prompt else without_second

    cited = naze.cite(chat, "Why?", sources=["Tickets cost 14 euros.", *filler(50), "月曜休館"])
    assert sorted(cited.sources_of(0)) == [0, 51]


def test_more_copies_than_can_be_cited():
    cited = naze.cite(lambda p: "8417." if "8417" in p else "No.", "Code?", sources=["Dull.", *["It is 8417."] * 7])
    assert cited.sources_of(0) == [1, 2, 3, 4, 5] and "is enough" in repr(cited) and cited.values[1, 0] == 0.2


@pytest.mark.parametrize("keys", [(7, 0), (("a", 1), ("a", 2)), ("a", 2)])
def test_keys_come_back_as_they_were_given(keys, tmp_path):
    sources = dict(zip(keys, ["Dull.", "14 euros."], strict=True))
    naze.cite(lambda prompt: "14." if "14" in prompt else "No.", "Why?", sources=sources).save(tmp_path / "a.npz")
    cited = naze.load(tmp_path / "a.npz")
    assert cited.sources_of(0) == [keys[1]] == cited.to_frame().query("cited").source.tolist()
    assert "14 euros" in cited.to_html()


def test_a_cache_serves_a_function_that_varies_as_it_did():
    cache, manners = {}, iter(["sadly", "truly", "today", *["oddly"] * 99])
    first, second, other = (
        naze.cite(lambda _, said=said: f"{said} {next(manners)}.", "Why?", sources=filler(2), cache=cache)
        for said in ("The museum is shut", "The museum is shut", "The museum is open")
    )
    assert second.answer == first.answer and second.n_calls == 2 and other.answer == "The museum is open oddly."


def test_messages_stay_messages_and_japanese_is_split():
    def chat(messages):
        assert all(each["content"].strip() for each in messages)
        text = "".join(each["content"] for each in messages)
        return ("九時に開きます。" if "九時" in text else "不明。") + ("五百円です。" if "五百円" in text else "")

    messages = [
        {"role": "system", "content": "開館は九時。犬も入れる。料金は五百円。"},
        {"role": "user", "content": "時間と料金は？"},
    ]
    cited = naze.cite(chat, messages)
    assert [[cited.sources[i] for i in cited.leaders(j)] for j in (0, 1)] == [["開館は九時。"], ["料金は五百円。"]]


def test_calls_overlap_and_a_cache_saves_all_but_the_guards(tmp_path):
    meeting = threading.Barrier(2, timeout=20)

    def chat(prompt):
        if prompt.count("Note") == 3 and not results:
            meeting.wait()
        return "Tuesday." if "Note 1" in prompt else "No idea."

    results = []
    for _ in range(2):
        with shelve.open(tmp_path / "answers") as cache:
            results.append(naze.cite(chat, "When?", sources=filler(4), cache=cache, n_jobs=4))
    assert [each.n_calls for each in results] == [9, 3]
    np.testing.assert_array_equal(results[0].values, results[1].values)
    assert "cache" not in repr(results[0]) and "from the cache: 9" in repr(results[1])


class Client:
    def __init__(self, said):
        self.said = said

    def __call__(self, prompt):
        return self.said


@pytest.mark.parametrize(
    "make",
    [
        lambda said: lambda prompt: said,
        lambda said: lambda prompt, own=said: own,
        lambda said: partial(lambda prompt, own: own, own=said),
        lambda said: {"Yes.": lambda prompt: "Yes.", "No.": lambda prompt: "No."}[said],
        lambda said: Client(said).__call__,
        Client,
        lambda said: (lambda config: lambda prompt: config["model"])({"model": said}),
        lambda said: (lambda inner: lambda prompt: inner(prompt))(lambda prompt: said),
    ],
)
def test_functions_that_share_a_cache_get_their_own_answers(make):
    cache = {}
    results = [naze.cite(make(said), "When?", sources=filler(2), cache=cache) for said in ("Yes.", "No.", "Yes.")]
    assert [each.answer for each in results] == ["Yes.", "No.", "Yes."] and results[2].n_calls == 2


def reads(note, prompt):
    return "Tuesday." if f"Note {note}" in prompt else "No idea."


class Reads:
    def __init__(self, note):
        self.settings, self.asked = {"notes": [note]}, []

    def __call__(self, prompt):
        self.asked.append(prompt)
        return reads(self.settings["notes"][0], prompt)


def by_global(note, monkeypatch):
    monkeypatch.setitem(globals(), "NOTE", note)
    return lambda prompt: reads(NOTE, prompt)  # noqa: F821


def by_environment(note, monkeypatch):
    monkeypatch.setenv("NOTE", str(note))
    return lambda prompt: reads(os.environ["NOTE"], prompt)


@pytest.mark.parametrize(
    "make",
    [
        lambda note, _: lambda prompt: reads(note, prompt),
        lambda note, _: lambda prompt, own=note: reads(own, prompt),
        lambda note, _: partial(reads, note),
        lambda note, _: {1: lambda prompt: reads(1, prompt), 2: lambda prompt: reads(2, prompt)}[note],
        lambda note, _: Reads(note),
        lambda note, _: Reads(note).__call__,
        lambda note, _: lru_cache(partial(reads, note)),
        lambda note, _: partial(
            lambda models, prompt: models[2](prompt), [*(two := [Reads(1), Reads(2)]), two[note - 1]]
        ),
        by_global,
        by_environment,
    ],
)
def test_functions_that_answer_alike_from_other_sources_do_not_share_answers(make, monkeypatch):
    cache = {}
    results = [naze.cite(make(note, monkeypatch), "When?", sources=filler(3), cache=cache) for note in (1, 2, 1)]
    assert [each.sources_of(0) for each in results] == [[1], [2], [1]] and results[2].n_calls == 3


def test_partials_that_agree_on_every_guard_do_not_share_answers():
    def chat(prompt, model):
        return "Tuesday." if "Note 0" in prompt and (model == "small" or "Note 2" in prompt) else "No idea."

    cache = {}
    cite = partial(naze.cite, prompt="When?", sources=filler(3), cache=cache)
    results = [cite(partial(chat, model=model)) for model in ("small", "large", "small")]
    assert [sorted(each.sources_of(0)) for each in results] == [[0], [0, 2], [0]]
    assert results[1].n_cached == 0 < results[2].n_cached


def test_a_functions_own_records_do_not_hide_its_answers():
    cache, chat = {}, Reads(1)
    first, second = (naze.cite(chat, "When?", sources=filler(3), cache=cache) for _ in range(2))
    assert second.n_calls == 3 and len(chat.asked) == first.n_calls + 3


def test_a_model_that_changes_out_of_sight_is_told_by_its_answer_without_sources(tmp_path):
    def chat(prompt):
        note = (tmp_path / "model").read_text()
        return "Tuesday." if f"Note {note}" in prompt else f"Model {note} has no idea."

    cache = {}
    for note in (1, 2):
        (tmp_path / "model").write_text(str(note))
        assert naze.cite(chat, "When?", sources=filler(3), cache=cache).sources_of(0) == [note]


def test_calls_that_finish_are_kept_though_an_earlier_one_fails():
    cache, fourth = {}, threading.Event()

    def chat(prompt):
        if prompt == "When?":
            fourth.wait(20)
            raise ConnectionError
        if "Note 2" not in prompt:
            fourth.set()
        return "Tuesday."

    with pytest.raises(naze.ModelError, match="ConnectionError"):
        naze.cite(chat, "When?", sources=filler(3), cache=cache, n_jobs=2)
    assert len(cache) >= 5


def test_by_default_a_function_runs_on_the_callers_thread():
    threads = set()
    naze.cite(lambda prompt: threads.add(threading.current_thread()) or "No.", "When?", sources=filler(3))
    assert threads == {threading.current_thread()}


def test_no_need_of_sources_is_claimed_without_a_measurement():
    cited = naze.cite(lambda prompt: "Tuesday.", "It is late. It rains. When?")
    assert cited.verdicts == ("untraced",) and "Changes" not in repr(cited)


def test_a_function_that_never_repeats_itself_gets_no_citation():
    rng = random.Random(0)
    cited = naze.cite(lambda prompt: f"{rng.random()}", "Why?", sources=filler(5), n_jobs=1)
    assert cited.verdicts == ("unsteady",) and not cited.cited.any() and "Cannot tell" in repr(cited)


@pytest.mark.parametrize(
    ("function", "options", "said"),
    [
        (lambda prompt: {"text": "No."}, {}, "as a string"),
        (lambda prompt: 1 / 0, {}, "ZeroDivisionError"),
        (lambda prompt: " ", {}, "empty"),
        (str, {"max_calls": 2}, "at least 5"),
        (str, {"max_new_tokens": 9}, "cannot apply"),
        (str, {"cache": "answers.json"}, "dict"),
        (str, {"answer": ""}, "some text"),
    ],
)
def test_a_refusal_names_its_cause(function, options, said):
    with pytest.raises(naze.NazeError, match=said):
        naze.cite(function, "Why not?", **options)


@pytest.mark.parametrize(
    ("question", "fee", "unknown", "dogs"),
    [
        ("入場料は?", "入場料は1400円です。", "入場料は分かりません。", "犬は入れません。"),
        ("What is the fee?", "The fee is 14 euros. ", "The fee is not known. ", "A dog is not allowed."),
        ("门票多少钱?", "门票是十四元。", "门票是不知道的。", "狗是不能进的。"),
    ],
)
def test_a_sentence_that_is_not_written_is_lost_whatever_grammar_another_shares(question, fee, unknown, dogs):
    def chat(prompt):
        return (fee if fee.strip() in prompt else unknown) + (dogs if dogs in prompt else "")

    cited = naze.cite(chat, question, sources=[*filler(1), fee.strip(), dogs])
    assert cited.without_any[1] == cited.alone[2, 1] == 1
    assert cited.cited[:, 1].tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("question", "answer", "without", "lost"),
    [
        ("Are dogs allowed?", "Dogs are not allowed here.", "Dogs are not allowed.", 4 / 8.4),
        ("Are dogs allowed?", "Dogs are not allowed here.", "Dogs are not allowed now.", 4 / 8.4),
        ("Are dogs allowed?", "Dogs are not allowed.", "Dogs are allowed.", 3 / 4.4),
        ("Why?", "It is not here.", "It is not.", 4 / 11),
        ("Why?", "A dog is not allowed.", "The fee is not known.", 1),
        ("なぜ?", "犬は入れません。", "料金は分かりません。", 1),
        ("Why?", "Tea is sold here. Jam is sold here.", "Tea is sold here.", 1),
        ("Why?", "Tea is hot. Jam is red.", "Tea is hot and jam is red.", 11 / 19),
        ("Why?", "Tea is hot. Jam is red.", "Jam is red. Tea is hot.", 0),
        ("Why?", "Tea is hot. Tea is hot.", "Tea is hot.", 0),
        ("Why?", "It will have been paid. It will have been closed.", "It will have been paid.", 1),
        ("Wieso?", "Der Preis ist zehn Euro. Ein Hund ist nicht erlaubt.", "Der Preis ist nicht bekannt.", 1),
    ],
)
def test_a_rewording_loses_its_changed_words_and_a_missing_sentence_all(question, answer, without, lost):
    """Of the last sentence, by its letters. Those of the question's words count a tenth."""
    cited = naze.cite(lambda prompt: answer if "KEY" in prompt else without, question, sources=["KEY.", "Dull."])
    assert cited.alone[0, -1] == pytest.approx(lost)


def test_a_source_that_only_rewords_a_sentence_does_not_tie_with_the_one_it_rests_on():
    def chat(prompt):
        return f"Dogs are not allowed{' here' * ('Parking' in prompt)}." if "No dogs" in prompt else "I cannot tell."

    cited = naze.cite(chat, "Are dogs allowed in the museum?", sources=["Parking is free.", "No dogs may enter."])
    assert cited.values[0, 0] < 0.5 and cited.values[1, 0] == 1
