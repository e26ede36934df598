"""Any passage moves a model's probabilities. Words help to tell which of the smaller falls are citations."""

from collections import Counter

import numpy as np

from naze.data.prompts import sentence_spans
from naze.methods.cite.trials import Trials
from naze.methods.cite.wording import is_variant, stems

MOST = 3.0
"""The fall that counts whatever a passage says, in nats."""
PEER = 0.5
"""A variant of another source is cited only with this share of that one's fall."""
MINOR = 0.25
"""Below this share of the leader's fall, a source must give the sentence a word of its own."""
SUFFICES = 0.15
"""A source keeps a sentence up by itself if, with all the others gone, under this share of the whole fall is made."""


def bridges(trials: Trials, sources: list[int]) -> list[int]:
    """The others with a sentence that links the question to these. It has a word of each that no further source has,
    and at least half of its words come from the two.
    """
    asked, theirs = stems(trials.question), set().union(*map(trials.stems, sources))
    others = sorted(trials.everything.difference(sources))
    counts = Counter(stem for i in others for stem in trials.stems(i))
    rare = {stem for stem, count in counts.items() if count == 1}
    ends = (rare & (asked - theirs), rare & (theirs - asked))

    def is_bridge(text: str) -> bool:
        sentences = (stems(text[start:end]) for _, start, end in sentence_spans(text))
        return any(all(own & end for end in ends) and 2 * len(own - asked - theirs) <= len(own) for own in sentences)

    return [i for i in others if all(trials.stems(i) & end for end in ends) and is_bridge(trials.prompt.sources[i])]


def _words(trials: Trials, sentence: int) -> str:
    return trials.answer[trials.sentences[sentence].start : trials.sentences[sentence].end]


def related(trials: Trials, found: list[int], sentence: int) -> list[int]:
    """Any passage moves a sentence a little, by its place and its style. So a small fall needs shared words too."""
    own, asked = stems(_words(trials, sentence)), stems(trials.question)
    if not (own and asked):  # nothing to go by; the question may itself be among the sources
        return found
    return [i for i in found if trials.stems(i) & (own | asked) or _own_fall(trials, i, sentence) >= MOST]


def telling(trials: Trials, found: list[int], sentence: int) -> list[int]:
    """Those with a fair part of the leader's share or fall, a word of the sentence that it lacks, or a bridge to it."""
    own = stems(_words(trials, sentence))
    if not (found and own and stems(trials.question)):
        return found
    shares = dict(zip(found, trials.shares(found, sentence), strict=True))
    leader = max(found, key=lambda i: shares[i])
    fair = max(MOST, MINOR * _own_fall(trials, leader, sentence))
    return [
        i
        for i in found
        if i in (leader, *bridges(trials, [leader]))
        or shares[i] >= MINOR * shares[leader]
        or _own_fall(trials, i, sentence) >= fair
        or trials.stems(i) & own - trials.stems(leader)
    ]


def _own_fall(trials: Trials, source: int, sentence: int) -> float:
    """The most that its removal has added to that of any others, and no share of what they did.

    A prompt left with no passage is one of another kind, so the last to go makes a fall whatever it says. That
    counts only if it had kept the sentence up by itself.
    """
    total = trials.known(trials.everything, sentence)
    if sentence in trials.outnumbered:
        return total
    slight = max(trials.thresholds[sentence], SUFFICES * total)
    gains = [
        trials.known(others | {source}, sentence) - max(falls[sentence], 0)
        for others, falls in trials.falls.items()
        if source not in others and (others | {source} != trials.everything or falls[sentence] < slight)
    ]
    return float(np.nanmax([0.0, *gains]))


def falls_short(trials: Trials, source: int, other: int, sentence: int) -> bool:
    """Whether it only lends the other's wording, as a passage that says the opposite does."""
    mine, theirs = (trials.known([i], sentence) for i in (source, other))
    if mine >= PEER * theirs and mine >= trials.thresholds[sentence]:
        return False
    return mine < theirs and is_variant(_words(trials, sentence), *(trials.prompt.sources[i] for i in (source, other)))
