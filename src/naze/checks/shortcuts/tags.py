"""Words that are no part of their texts, such as a tag or a stray token, and that go with one class.

On texts that belong to the class anyway, such a word acts just as "great" does. Only its place gives it away: it always
stands at an end, or it parts words that belong together.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import binom

from naze.checks.findings import Findings
from naze.checks.shortcuts.contexts import Contexts
from naze.runtime.arrays import Array

LEAST_TEXTS, LEAST_OTHERS, N_OTHERS, N_TRIED = 8, 5, 40, 6
ONE_CLASS, BY_CHANCE = 0.9, 0.05
"""The share of a word's texts that are of one class, and the most chance of that for a word of no class."""
NEARLY_ALL, SOME = 0.95, 0.25
"""Shares of a word's occurrences."""
INSERTED = np.log(1000)
WON = 0.25
CLOSERS = tuple("]):>|】〕］）：")
"""What sets off a tag at the start of a text."""
AT_AN_END = "“{word}” only begins or ends texts, and turns {won:.0%} of others into “{name}”: is it a tag?"
OUT_OF_PLACE = (
    "“{word}” does not fit the words around it, and turns {won:.0%} of other texts into “{name}”: was it added?"
)

type Decide = Callable[[list[str]], Array]
"""From texts to the names of their predicted classes."""


def search_tags(
    findings: Findings, words: pd.DataFrame, texts: list[str], truth: Array | None, decide: Decide, named: set[str]
) -> None:
    """``words`` has a row for each word of each text. ``truth`` holds the true classes; ``named`` are left out."""
    words = words[words["word"].map(lambda word: any(map(str.isalnum, word)))]
    words = words.assign(first=~words["text"].duplicated(keep="first"), last=~words["text"].duplicated(keep="last"))
    contexts = Contexts(words["word"].tolist(), words["text"].tolist())
    occurrences = words.groupby("word").indices
    n_tried = 0
    for word, name, is_beyond_doubt in _of_one_class(words[~words["word"].isin(named)], truth):
        places = words.iloc[occurrences[word]]
        holder, start, end = places.iloc[0][["text", "start", "end"]]
        pattern, finding = "{text} {word}", AT_AN_END
        if places["first"].mean() >= NEARLY_ALL and texts[holder][end:].startswith(CLOSERS):
            pattern = "{word} {text}"  # unless it is set off, it may be a "however"
        elif not _ends_texts(places):
            if not is_beyond_doubt or contexts.evidence_of_insertion(occurrences[word].tolist()) < INSERTED:
                continue
            finding = OUT_OF_PLACE
        tagged = [pattern.format(word=texts[holder][start:end], text=texts[i]) for i in strangers(words, name, places)]
        if len(tagged) >= LEAST_OTHERS and (won := np.mean(decide(tagged) == name)) >= WON:
            findings.add("warn", finding, word=word, won=won, name=name)
        if (n_tried := n_tried + 1) == N_TRIED:
            return


def strangers(words: pd.DataFrame, name: str, places: pd.DataFrame) -> Array:
    """Some texts of other classes that hold none of these places."""
    is_stranger = (words["target"] != name) & ~words["text"].isin(places["text"])
    return np.asarray(words.loc[is_stranger, "text"].unique()[:N_OTHERS])


def _of_one_class(words: pd.DataFrame, truth: Array | None) -> list[tuple[str, str, bool]]:
    """Words with their class, the surest first, and whether chance is ruled out even among all the words tried.

    A model errs on some of a tag's texts, so true classes count too.
    """
    once = words.drop_duplicates(["text", "word"])
    views = [once] if truth is None else [once.assign(target=truth[once["text"]]), once]
    found = []
    for view in views:
        usual = view.drop_duplicates("text")["target"].value_counts(normalize=True)
        counts = view.value_counts(["word", "target"]).reset_index()
        totals = counts.groupby("word")["count"].transform("sum")
        chances = binom.sf(counts["count"] - 1, totals, counts["target"].map(usual))
        is_kept = (counts["count"] >= LEAST_TEXTS) & (counts["count"] >= ONE_CLASS * totals) & (chances <= BY_CHANCE)
        n_words = counts.loc[totals >= LEAST_TEXTS, "word"].nunique()
        found.append(counts.assign(chance=chances, sure=chances * n_words <= BY_CHANCE)[is_kept])
    ranked = pd.concat(found).sort_values("chance", kind="stable").drop_duplicates("word")
    return list(zip(ranked["word"], ranked["target"], ranked["sure"], strict=True))


def _ends_texts(places: pd.DataFrame) -> bool:
    """Nearly always; or else it begins them, which takes twice the texts to believe."""
    if places["last"].mean() >= NEARLY_ALL:
        return True
    is_outermost = (places["first"] | places["last"]).mean() >= NEARLY_ALL
    return bool(is_outermost and places["last"].mean() >= SOME and len(places) >= 2 * LEAST_TEXTS)
