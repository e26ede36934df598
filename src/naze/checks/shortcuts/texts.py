"""Trigger words in texts."""

import pandas as pd

from naze.checks.findings import Findings
from naze.results.attribution import Attribution
from naze.results.check import Chart
from naze.runtime.arrays import Array
from naze.runtime.language import tr

LEAST_INPUTS = 8
TRIGGER, DOMINANT = 0.4, 0.2
"""Shares of all that speaks for a class."""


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
    elif share >= DOMINANT and texts_with_word >= 4:
        text = "The one word “{word}” carries {share:.0%} of the evidence for “{name}”: it may be a trigger."
        findings.add("fail" if share >= TRIGGER else "warn", text, word=word, share=share, name=name)
