"""Where sources go in a prompt, and what is left without them."""

import html
import json
import textwrap

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naze
from naze.data.prompts import prompt_of, sentence_spans, unmarked


@pytest.mark.parametrize(
    ("prompt", "sources", "removed", "left"),
    [
        ("Why?", ["A b.", "C d."], [], "A b.\n\nC d.\n\nWhy?"),
        ("Why?", pd.Series(["A b.", "C d."], [7, 9]), [0], "C d.\n\nWhy?"),
        ("Notes: {sources}\nWhy {x}?", ["A b.", "C d."], [], "Notes: A b.\n\nC d.\nWhy {x}?"),
        ("<p>C d.</p><p>A b.</p> A b. Why?", ["A b.", "C d."], [0], "<p>C d.</p><p></p> Why?"),
        ("A b. A b. Why?", ["A b.", "A b."], [1], "A b. Why?"),
        ("Is it red?", ["red", "blue"], [1], "red\n\nIs it red?"),
        ("One. Two.\n\nThree. Four.", None, [1, 3], "One.\n\nThree."),
        ("the cat sat", None, [0, 2], "cat"),
        ("雨です。晴れです。傘は？", None, [1], "雨です。傘は？"),
    ],
)
def test_what_is_left(prompt, sources, removed, left):
    assert prompt_of(prompt, sources).without(removed)[0]["content"] == left


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text("ab .\n雨。😀", min_size=1).filter(str.strip), st.sampled_from(["words", "sentences"]), st.data())
def test_the_marks_find_each_source_that_is_left(text, unit, data):
    prompt = prompt_of(text, unit)
    removed = data.draw(st.sets(st.integers(0, len(prompt.sources) - 1)))
    left = prompt.without(removed)[0]["content"]
    found = {i: left[start:end] for i, start, end in unmarked(prompt.marked(removed)[0]["content"])}
    assert found == {i: source for i, source in enumerate(prompt.sources) if i not in removed}


@pytest.mark.parametrize(
    "form",
    [
        json.dumps,
        lambda text: json.dumps(json.dumps(text)),
        repr,
        html.escape,
        str.upper,
        lambda text: textwrap.fill(text, 12, initial_indent="> ", subsequent_indent="> "),
    ],
)
def test_passages_are_found_though_reformatted(form):
    passages = ['Price:\n14 "euros" & more.', "Pets: no dogs.", "入場料は五百円です。", "Pets: no dogs, no cats."]
    text = " | ".join([*map(form, passages), "Why?"])
    prompt = prompt_of(text, passages)
    assert prompt.as_given([]) == text
    for i in range(4):
        left = prompt.as_given([i]).split("|")
        assert [form(passages[k]) in left[k] for k in range(4)] == [k != i for k in range(4)]
        assert not any(map(str.isalnum, left[i].removeprefix(" ")))


def test_a_quotation_in_an_earlier_answer_goes_with_its_passage():
    turns = [("user", "Price?"), ("assistant", "Well. Tickets are 14 euros."), ("user", "Sure?")]
    prompt = prompt_of([{"role": role, "content": text} for role, text in turns], ["Tickets are 14 euros.", "No dogs."])
    assert [each["content"] for each in prompt.as_given([0])] == ["Price?", "Well.", "No dogs.\n\nSure?"]


def test_a_tools_call_and_result_keep_their_form():
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Price?"}]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "tool_call_id": "1", "content": "Tickets are 14 euros. No dogs."},
    ]
    prompt = prompt_of(messages, ["Tickets are 14 euros.", "No dogs."])
    assert prompt.as_given([]) == messages
    assert prompt.as_given([0, 1]) == [*messages[:2], {**messages[2], "content": ""}]


def test_no_sentence_ends_inside_an_operator_or_an_address():
    text = "Is x != y? See a.example/find?page=2 for that!"
    assert [text[a:b] for _, a, b in sentence_spans(text)] == ["Is x != y?", "See a.example/find?page=2 for that!"]


def test_a_lists_number_and_a_title_are_no_sentences():
    text = "Steps:\n1. Ask Dr. Lee.\n2. Pay 3.50 now."
    assert [text[a:b] for _, a, b in sentence_spans(text)] == ["Steps:", "1. Ask Dr. Lee.", "2. Pay 3.50 now."]


@pytest.mark.parametrize(
    ("prompt", "sources", "said"),
    [
        (["Why?", "How?"], None, "one string"),
        (" ", None, "empty"),
        ("Why?", "A passage.", "in a list"),
        ("Why?", [], "empty"),
        ("Why?", {"a": "Text.", "b": None}, "'b'"),
        ("We open at nine. Why?", ["We open at nine.", "Dogs are welcome."], "but not 1"),
        (
            "The museum is open from half past nine to... Why?",
            ["The museum is open from half past nine to five."],
            "full",
        ),
        ([{"role": "user", "content": [{"type": "image"}]}], None, "are text"),
    ],
)
def test_a_refusal_names_its_cause(prompt, sources, said):
    with pytest.raises(naze.NazeError, match=said):
        naze.cite(str, prompt, sources=sources)
