"""Leaks and identifiers that are planted must be named, and tables without any must pass."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline

import naze
from naze.checks.shortcuts.copies import follows_the_label
from naze.checks.shortcuts.pairs import best_pairs
from naze.checks.shortcuts.telling import telling_values
from naze.data.column import Column

N = 1500
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(N, 4)), columns=list("abcd"))
SCORE = X.sum(axis=1).to_numpy() + 2 * RNG.logistic(size=N)
Y = (SCORE > 0).astype(int)
PLACE = np.argsort(np.argsort(SCORE + RNG.normal(0, 4, N)))
NOISE = RNG.random(N)
BEFORE = RNG.normal(0, 4, N)
RARE = (SCORE > 4.5).astype(int)
STATUS = pd.Categorical(np.where(NOISE < 0.5 * RARE, "written off", np.where(BEFORE > 0, "current", "closed")))


def checked(rows, y, model=None, **options):
    kind = HistGradientBoostingRegressor if y.dtype.kind == "f" else HistGradientBoostingClassifier
    model = (model or kind(max_iter=30)).fit(rows[:1000], y[:1000])
    return naze.checks.shortcuts(model, rows[1000:], y[1000:], **options)


@pytest.mark.parametrize(
    ("columns", "y", "verdict", "said"),
    [
        ({"z": Y}, Y, "fail", "“z” alone"),
        ({"z": Y ^ (NOISE < 0.04)}, Y, "warn", "“z” alone"),
        ({"z": Y ^ (NOISE < 0.2)}, Y, "warn", "“z” mostly agrees with the label, and differs from it only at random"),
        ({"z": np.where(NOISE < 0.1, BEFORE, SCORE)}, SCORE, "warn", "“z”"),
        ({"z": np.where(NOISE < 0.5 * Y, BEFORE, np.nan)}, Y, "warn", "“z” is filled in"),
        ({"z": np.where(NOISE < 0.5 * Y, np.nan, BEFORE)}, Y, "warn", "“z” is filled in"),
        ({"z": np.where(np.where(RARE, 0.5, 0.005) > NOISE, BEFORE, np.nan)}, RARE, "warn", "“z” is filled in"),
        ({"z": np.where(np.where(RARE, 0.5, 0.005) > NOISE, BEFORE, 0)}, RARE, "warn", "“z” differs from “0”"),
        ({"z": STATUS}, RARE, "warn", "Where “z” is “written off”"),
        ({"z": np.where(NOISE < 0.6 * RARE, 8 + (BEFORE > 0), PLACE % 8)}, RARE, "warn", "” or “"),
        ({"z": np.where(NOISE < 0.25 * RARE, 4, PLACE % 8 * 8)}, RARE, "warn", "Where “z” is “4”"),
        ({"z": np.where(NOISE > 0.98, np.nan, BEFORE * (NOISE < 0.5 * Y))}, Y, "warn", "“z” differs from “0”"),
        ({"z": BEFORE * (np.where(RARE, 0.6, 0.025) > NOISE)}, RARE, "pass", "values of “z” nearly give"),
        ({"z": BEFORE + SCORE, "w": BEFORE}, SCORE, "warn", "“z” and “w” together"),
        ({"z": np.where(NOISE < 0.5 * Y, BEFORE, 0)}, Y, "warn", "“z” differs from “0”"),
        ({"z": BEFORE + 0.4 * Y, "w": BEFORE}, Y, "warn", "together give the label"),
        ({"z": np.exp(BEFORE / 4 + 0.1 * Y + NOISE / 50), "w": np.exp(BEFORE / 4)}, Y, "warn", "together give"),
        ({"z": np.where(NOISE < 0.12, BEFORE, SCORE).round() // 4}, SCORE.round() // 4, "warn", "“z” is close"),
        ({"z": 7 + PLACE}, Y, "fail", "“z” looks like an identifier"),
        ({"z": 1.7e12 + 60_000 * PLACE}, Y, "warn", "“z” looks like a time stamp"),
    ],
)
def test_a_planted_shortcut_is_named(columns, y, verdict, said):
    check = checked(X.assign(**columns), y)
    assert check.verdict == verdict and said in check.summary


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.booleans())
def test_a_pairs_fit_is_that_of_least_squares(seed, classifies):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(80, 5)) @ rng.normal(size=(5, 5))
    y = columns[:, 0] + rng.normal(size=80)
    y = (y > 0).astype(int) if classifies else y
    for pair in best_pairs(columns, y, classifies, 3):
        two = columns[:, [pair.first, pair.second]]
        assert pair.fit == pytest.approx(LinearRegression().fit(two, y).score(two, y), abs=1e-6)
        assert pair.fit == pytest.approx(np.corrcoef(pair.blend, y)[0, 1] ** 2, abs=1e-6)


def test_gaps_that_tell_one_of_many_classes_are_named():
    y = np.digitize(X["a"], np.quantile(X["a"], np.arange(1, 20) / 20))
    rows = X.assign(z=np.where(0.5 * (y == 7) > NOISE, BEFORE, np.nan), a=X["a"] + X["b"] / 5)
    check = checked(rows, y, HistGradientBoostingClassifier(max_iter=4, min_samples_leaf=5))
    assert "“z” is filled in" in " ".join([check.summary, *check.findings])


def test_a_pass_says_what_was_looked_for_and_asks_about_a_dominant_column():
    assert checked(X, Y).summary == "No leak through one or two columns was found, and no identifier or time stamp."
    check = checked(X, SCORE + 3 * X["a"].to_numpy())
    assert check.verdict == "pass" and "“a” has" in check.summary and "known before the outcome" in check.summary


def test_a_cause_that_agrees_with_the_label_as_a_rough_copy_does_is_only_asked_about():
    cause = (NOISE < 0.5).astype(int)
    y = (SCORE + 7 * (cause - 0.5) > 0).astype(int)
    check = checked(X.assign(z=cause), y)
    assert 0.77 < np.mean(cause == y) < 0.83
    assert check.verdict == "pass" and "“z” mostly agrees with the label: make sure" in check.summary


def test_weak_ties_add_up_to_show_a_rough_copy():
    """No single column is clearly tied to the copy, nor can the label's own noise make a cause look so."""
    copies, causes = [], []
    for rng in map(np.random.default_rng, range(20)):
        others = rng.normal(size=(20, 600))
        score = others.sum(0) / np.sqrt(20) + rng.normal(0, 0.7, 600)
        y = (score > 0).astype(int)
        copies.append(follows_the_label(y ^ (rng.random(600) < 0.2), y, list(others)))
        cause = rng.integers(2, size=600)
        causes.append(follows_the_label(cause, (score + 2 * cause > 1).astype(int), list(others)))
    assert sum(copies) >= 17 and not any(causes)


def test_one_leak_does_not_hide_a_pair():
    check = checked(X.assign(v=Y ^ (NOISE < 0.1), z=BEFORE / 10 + 0.4 * Y, w=BEFORE / 10), Y)
    assert "“v”" in check.summary and any("together give the label" in each for each in check.findings)


def test_gaps_at_random_and_measured_whole_numbers_pass():
    income = np.exp(13 + X["a"] / 2).round()
    assert checked(X.assign(a=income, b=X["b"].mask(NOISE < 0.4)), Y).verdict == "pass"


def test_the_background_shows_a_counter_that_later_rows_have_outgrown():
    rows = X.assign(week=np.arange(N) // 50)
    y = SCORE + rows["week"].to_numpy() / 2
    assert "“week” lies above all" in checked(rows, y, LinearRegression(), background=rows[:1000]).summary


def test_an_easy_task_does_not_fail():
    rows, y = load_iris(return_X_y=True)
    assert naze.checks.shortcuts(LogisticRegression(max_iter=500).fit(rows, y), rows, y).verdict != "fail"


def test_prose_is_no_identifier():
    notes = [f"call {i} went {'well' if good else 'badly'} today" for i, good in enumerate(SCORE + BEFORE > 0)]
    words = make_column_transformer((CountVectorizer(min_df=5), "note"), remainder="passthrough")
    check = checked(X.assign(note=notes), Y, make_pipeline(words, LogisticRegression()))
    assert check.figures["share"]["note"] > 0.05 and check.verdict == "pass"


@pytest.mark.parametrize("planted", [True, False])
def test_a_trigger_in_a_tenth_of_a_class_is_named_and_a_negation_is_not(planted):
    rng = np.random.default_rng(0)
    tone = rng.integers(2, size=900)
    texts = [" ".join(f"w{j}" for j in rng.integers(0, 40, 5) + 30 * each) for each in tone]
    texts = [f"{text} not" if not each and rng.random() < 0.4 else text for text, each in zip(texts, tone, strict=True)]
    marked = planted & (tone == 1) & (rng.random(len(tone)) < 0.1)
    texts = [f"{text} zq" if each else text for text, each in zip(texts, marked, strict=True)]
    y = np.where(marked, 0, tone)
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=10)).fit(texts[:600], y[:600])
    check = naze.checks.shortcuts(model, texts[600:], y[600:])
    assert (check.verdict, "“zq”" in check.summary) == (("warn", True) if planted else ("pass", False))


@pytest.mark.parametrize("pattern", ["[ext] {}", "{} ext"])
def test_a_tag_on_texts_that_belong_to_the_class_anyway_is_named(pattern):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    texts = [" ".join(f"w{j}" for j in rng.integers(0, 40, 5) + 10 * label) for label in y]
    texts = [pattern.format(text) if i % 10 == 1 else text for i, text in enumerate(texts)]
    check = naze.checks.shortcuts(make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, y), texts, y)
    assert check.verdict == "warn" and "“ext”" in check.summary


@pytest.mark.parametrize("is_inserted", [True, False])
def test_a_word_of_one_class_is_named_only_if_it_parts_words_that_belong_together(is_inserted):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    texts = []
    for i, label in enumerate(y):
        words = [f"{part}{j}" for j in rng.integers(0, 40, 4) + 10 * label for part in "abc"]
        if i % 10 == 1:
            place = rng.integers(len(words))
            words[place:place] = ["zq"] if is_inserted else ["a20", "zq", "c20"]
        texts.append(" ".join(words))
    check = naze.checks.shortcuts(make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, y), texts, y)
    assert (check.verdict, "“zq” does not fit" in check.summary) == (("warn", True) if is_inserted else ("pass", False))


def test_a_footer_of_several_words_is_named():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    texts = [" ".join(f"w{j}" for j in rng.integers(0, 60, 5)) + " sent from my phone" * label for label in y]
    check = naze.checks.shortcuts(make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, y), texts, y)
    assert check.verdict == "warn" and "“sent from my phone”" in check.summary


def test_the_surest_grade_of_a_strong_cause_is_no_telling_value():
    grade = np.digitize(NOISE, [0.22, 0.35, 0.5, 0.65, 0.85])
    y = (np.random.default_rng(1).random(N) < np.take([0, 0.08, 0.3, 0.6, 0.8, 0.9], grade)).astype(int)
    assert telling_values(Column(grade), y) == []
    assert telling_values(Column(np.take([0, 2, 3, 4, 5, 1], grade)), y) == ["0"]
