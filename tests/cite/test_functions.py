"""Citations of a function from text to text, whose true sources the test knows."""

import random
import shelve
import threading
from functools import partial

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


def test_calls_overlap_and_a_cache_saves_them_all(tmp_path):
    meeting = threading.Barrier(2, timeout=20)

    def chat(prompt):
        if prompt.count("Note") == 3:
            meeting.wait()
        return "Tuesday." if "Note 1" in prompt else "No idea."

    results = []
    for _ in range(2):
        with shelve.open(tmp_path / "answers") as cache:
            results.append(naze.cite(chat, "When?", sources=filler(4), cache=cache, n_jobs=4))
    assert [each.n_calls for each in results] == [8, 0]
    np.testing.assert_array_equal(results[0].values, results[1].values)
    assert "cache" not in repr(results[0]) and "from the cache: 8" in repr(results[1])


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
    ],
)
def test_functions_that_share_a_cache_get_their_own_answers(make):
    cache = {}
    results = [naze.cite(make(said), "When?", sources=filler(2), cache=cache) for said in ("Yes.", "No.", "Yes.")]
    assert [each.answer for each in results] == ["Yes.", "No.", "Yes."] and results[2].n_calls == 0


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
    assert cited.verdicts == ("untraced",) and "Needs" not in repr(cited)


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
