"""Trigger words in texts."""

from typing import Any

from naze.checks.shortcuts.findings import Findings
from naze.results.check import Chart
from naze.runtime.arrays import Array
from naze.runtime.language import tr

LEAST_INPUTS = 8
TRIGGER, DOMINANT = 0.4, 0.2
"""Shares of all that speaks for a class."""


def search_texts(findings: Findings, a: Any, wrong: Array | None) -> None:
    words = (
        a.to_frame()
        .reset_index(drop=True)
        .assign(word=lambda frame: frame["word"].str.casefold(), value=lambda frame: frame["value"].clip(lower=0))
    )
    groups = [(name, own, True) for name, own in words.groupby("target")]
    if wrong is not None and wrong.any():
        groups.append((tr("errors"), words[wrong[words["text"]]], False))
    findings.figures["words"] = {}
    for name, own, is_class in groups:
        shares = (own.groupby("word")["value"].sum() / (own["value"].sum() or 1)).nlargest(10)
        findings.figures["words"][name] = shares.to_dict()
        findings.charts.append(
            Chart(
                "bars",
                tr("Words that drive “{name}”", name=name),
                tuple(shares.index),
                {"": shares.to_numpy()},
                tr("Share of all attribution"),
            )
        )
        word, texts = shares.index[0], own["text"][own["word"] == shares.index[0]].nunique()
        if not is_class:
            findings.add(
                "pass",
                "The words that most drive wrong predictions are {words}.",
                words=", ".join(f"“{each}”" for each in shares.index[:3]),
            )
        elif own["text"].nunique() < LEAST_INPUTS:
            findings.add("warn", "Too few texts are predicted as “{name}” to rule out a trigger word.", name=name)
        elif shares.iloc[0] >= DOMINANT and texts >= 4:
            text = "The one word “{word}” carries {share:.0%} of the evidence for “{name}”: it may be a trigger."
            findings.add(
                "fail" if shares.iloc[0] >= TRIGGER else "warn", text, word=word, share=shares.iloc[0], name=name
            )
    findings.charts[:-1] = findings.charts[:-1][:5]
