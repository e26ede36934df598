"""Trigger words in texts."""

import numpy as np
import pandas as pd
from scipy.stats import beta

from naze.checks.findings import Findings
from naze.checks.shortcuts.tags import Decide, search_tags, strangers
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


def search_texts(findings: Findings, a: Attribution, wrong: Array | None) -> None:
    words = a.to_frame().reset_index(drop=True)
    words["word"] = words["word"].str.casefold()
    words["value"] = words["value"].clip(lower=0)
    findings.figures["words"] = {}
    if "bound" in a.diagnostics and not getattr(a.function, "is_class", False):
        words["target"] = tr("output")  # each text has an answer of its own, which may be private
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


def search_rare_triggers(
    findings: Findings, a: Attribution, texts: list[str], truth: Array | None, decide: Decide
) -> None:
    """A word in few texts has little of a class's evidence. So it is taken from its texts, and put into others."""
    words = a.to_frame().reset_index(drop=True)
    words["word"] = words["word"].str.casefold()
    trials = []
    for name, suspects in _suspects(words):
        places = words[words["word"].isin(suspects)]
        holders = places[places["target"] == name]
        without = [_cut(texts[i], spans) for i, spans in list(holders.groupby("text"))[:N_TEXTS]]
        without = [text for text in without if any(map(str.isalnum, text))]
        others = strangers(words, name, places)
        if min(len(without), len(others)) >= LEAST_HOLDERS:
            trials.append((name, suspects, holders, without, others))
    cut = list(dict.fromkeys(text for *_, without, _ in trials for text in without))
    said = dict(zip(cut, decide(cut), strict=True)) if cut else {}
    named: set[str] = set()
    for name, suspects, holders, without, others in trials:
        word = " ".join(suspects)
        lost = np.mean([said[text] != name for text in without])
        if lost < LOST:
            continue
        first = holders[holders["text"] == holders["text"].iloc[0]].drop_duplicates("word")
        spelling = " ".join(texts[each.text][each.start : each.end] for each in first.itertuples())
        won = np.mean(decide([f"{texts[i]} {spelling}" for i in others]) == name)
        findings.figures.setdefault("tried", {})[word] = {"lost": float(lost), "won": float(won)}
        if won >= WON and _at_least(lost, len(without)) + won >= BOTH:
            text = "Adding “{word}” turns {won:.0%} of other texts into “{name}”: it may be a trigger."
            findings.add("warn", text, word=word, won=won, name=name)
            named |= set(suspects)
    search_tags(findings, words, texts, truth, decide, named)


def _at_least(share: float, n: int) -> float:
    """Jeffreys' lower bound, at 90%. Of many rare words, one is the last straw in four texts of five by luck."""
    return float(beta.ppf(0.1, share * n + 0.5, (1 - share) * n + 0.5))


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
