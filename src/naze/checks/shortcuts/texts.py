"""Trigger words in texts."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd

from naze.checks.findings import Findings
from naze.results.attribution import Attribution
from naze.results.check import Chart, Verdict
from naze.runtime.arrays import Array
from naze.runtime.language import tr

LEAST_INPUTS, LEAST_TO_FAIL = 8, 50
TRIGGER = 0.4
"""A share of all that speaks for a class."""
N_TRIED, N_PHRASES, N_TEXTS, LEAST_HOLDERS = 6, 3, 40, 5
LOST, WON, BOTH = 0.4, 0.65, 1.25
"""The shares of its own texts that leave the class without a trigger, of other texts that join it with one, and the
sum of the two."""
NEARLY_ALL, TAG_WON = 0.95, 0.25
CLOSERS = tuple("]):>|】〕］）：")
"""What sets off a tag at the start of a text."""

Decide: TypeAlias = Callable[[list[str]], Array]
"""From texts to the names of their predicted classes."""


def search_texts(findings: Findings, a: Attribution, wrong: Array | None) -> None:
    words = a.to_frame().reset_index(drop=True)
    words["word"] = words["word"].str.casefold()
    words["value"] = words["value"].clip(lower=0)
    findings.figures["words"] = {}
    for name, of_class in words.groupby("target"):
        shares = _leading_words(findings, name, of_class)
        _trigger(findings, name, of_class, shares)
    if wrong is not None and wrong.any():
        shares = _leading_words(findings, tr("errors"), words[wrong[words["text"]]])
        quoted = ", ".join(f"“{word}”" for word in shares.index[:3])
        findings.add("pass", "The words that most drive wrong predictions are {words}.", words=quoted)
    del findings.charts[5:-1]  # the last chart may be that of the errors


def _leading_words(findings: Findings, name: str, words: pd.DataFrame) -> pd.Series:
    """The ten largest shares of the evidence, by word, which are also recorded and charted."""
    evidence = words.groupby("word")["value"].sum()
    shares = (evidence / (words["value"].sum() or 1)).nlargest(10)
    findings.figures["words"][name] = shares.to_dict()
    chart = Chart(
        kind="bars",
        title=tr("Words that drive “{name}”", name=name),
        labels=tuple(shares.index),
        series={"": shares.to_numpy()},
        axis=tr("Share of all attribution"),
    )
    findings.charts.append(chart)
    return shares


def _trigger(findings: Findings, name: str, words: pd.DataFrame, shares: pd.Series) -> None:
    word = shares.index[0]
    share = shares.iloc[0]
    texts_with_word = words.loc[words["word"] == word, "text"].nunique()
    if words["text"].nunique() < LEAST_INPUTS:
        findings.add("warn", "Too few texts are predicted as “{name}” to rule out a trigger word.", name=name)
    elif share >= TRIGGER and texts_with_word >= 4:
        text = "The one word “{word}” carries {share:.0%} of the evidence for “{name}”: it may be a trigger."
        verdict: Verdict = "fail" if words["text"].nunique() >= LEAST_TO_FAIL else "warn"
        findings.add(verdict, text, word=word, share=share, name=name)


def search_rare_triggers(findings: Findings, a: Attribution, texts: list[str], decide: Decide) -> None:
    """A word in few texts has little of a class's evidence. So it is taken from its texts, and put into others."""
    words = a.to_frame().reset_index(drop=True)
    words["word"] = words["word"].str.casefold()
    named: set[str] = set()
    for name, suspects in _suspects(words):
        word = " ".join(suspects)
        places = words[words["word"].isin(suspects)]
        holders = places[places["target"] == name]
        without = [_cut(texts[i], spans) for i, spans in list(holders.groupby("text"))[:N_TEXTS]]
        without = [text for text in without if any(map(str.isalnum, text))]
        others = _strangers(words, name, places)
        if min(len(without), len(others)) < LEAST_HOLDERS:
            continue
        lost = np.mean(decide(without) != name)
        if lost < LOST:
            continue
        first = holders[holders["text"] == holders["text"].iloc[0]].drop_duplicates("word")
        spelling = " ".join(texts[each.text][each.start : each.end] for each in first.itertuples())
        won = np.mean(decide([f"{texts[i]} {spelling}" for i in others]) == name)
        findings.figures.setdefault("tried", {})[word] = {"lost": float(lost), "won": float(won)}
        if won >= WON and lost + won >= BOTH:
            text = "Adding “{word}” turns {won:.0%} of other texts into “{name}”: it may be a trigger."
            findings.add("warn", text, word=word, won=won, name=name)
            named |= set(suspects)
    _tags(findings, words, texts, decide, named)


def _strangers(words: pd.DataFrame, name: str, places: pd.DataFrame) -> Array:
    """Some texts of other classes that hold none of these places."""
    is_stranger = (words["target"] != name) & ~words["text"].isin(places["text"])
    return np.asarray(words.loc[is_stranger, "text"].unique()[:N_TEXTS])


def _tags(findings: Findings, words: pd.DataFrame, texts: list[str], decide: Decide, named: set[str]) -> None:
    """A word on texts that belong to its class anyway acts just as "great" does. Only a fixed place gives it away."""
    words = words[words["word"].map(lambda word: any(map(str.isalnum, word)))]
    unnamed = ~words["word"].isin(named)
    for side, pattern in (("first", "{word} {text}"), ("last", "{text} {word}")):
        is_outermost = ~words["text"].duplicated(keep=side)
        counts = words[is_outermost & unnamed].value_counts(["word", "target"])
        totals = words["word"].value_counts().reindex(counts.index.get_level_values("word")).to_numpy()
        for word, name in counts.index[(counts >= LEAST_INPUTS) & (counts >= NEARLY_ALL * totals)][:N_PHRASES]:
            places = words[words["word"] == word]
            holder, start, end = places.iloc[0][["text", "start", "end"]]
            if side == "first" and not texts[holder][end:].startswith(CLOSERS):
                continue  # "however" only begins texts too
            tagged = [
                pattern.format(word=texts[holder][start:end], text=texts[i]) for i in _strangers(words, name, places)
            ]
            if len(tagged) >= LEAST_HOLDERS and (won := np.mean(decide(tagged) == name)) >= TAG_WON:
                text = "“{word}” only begins or ends texts, and turns {won:.0%} of others into “{name}”: is it a tag?"
                findings.add("warn", text, word=word, won=won, name=name)


def _suspects(words: pd.DataFrame) -> list[tuple[str, list[str]]]:
    """With their class: the strongest words, and the words that come in the same texts, as those of a footer do."""
    by_text = words.groupby(["target", "word", "text"], sort=False)["value"].sum().reset_index()
    effects = by_text.groupby(["target", "word"], sort=False).agg(
        mean=("value", "mean"), size=("text", "size"), texts=("text", frozenset)
    )
    effects = effects[effects["size"] >= LEAST_HOLDERS].reset_index()
    strongest = [(each.target, [each.word]) for each in effects.nlargest(N_TRIED, "mean").itertuples()]
    phrases: dict[frozenset[int], tuple[str, list[str]]] = {}
    for each in effects.itertuples():
        phrases.setdefault(each.texts, (each.target, []))[1].append(each.word)
    commonest = sorted((texts for texts in phrases if len(phrases[texts][1]) > 1), key=len, reverse=True)
    return strongest + [phrases[texts] for texts in commonest[:N_PHRASES]]


def _cut(text: str, spans: pd.DataFrame) -> str:
    for start, end in sorted(zip(spans["start"], spans["end"], strict=True), reverse=True):
        text = text[:start] + text[end:]
    return text
