"""Citations from a model's own probabilities: a backward pass ranks the sources, and the leaders are really removed.

A source that another stands in for costs nothing when removed alone. So while the sources removed so far explain too
little of a sentence's fall without any, the rest are ranked again in their absence, and the new leader goes too.
Every source draws some attention, so that needs some to stand out from the others, or to rival one that made a fall.
"""

from collections.abc import Iterable
from itertools import compress, pairwise

import numpy as np

from naze.data.prompts import Prompt, Span, sentence_spans, unmarked
from naze.data.words import word_spans
from naze.methods.cite import vetting
from naze.methods.cite.trials import Removal, Trials
from naze.methods.cite.vetting import MOST
from naze.models.torch.state import borrowed
from naze.nets.language.readers import TRIAL, Reader, open_reader
from naze.nets.language.writer import Writer
from naze.results.citations import Citations
from naze.runtime.arrays import Array
from naze.runtime.errors import DataError, ModelError, ModelFailedError, in_short, warn
from naze.runtime.progress import Progress

PER_TOKEN, LEAST = 0.1, np.log(2)
"""The fall that counts, in nats, up to `MOST`. Any change of a prompt moves each token's probability a little."""
RIVAL = 0.5
"""A source ranked at this share of the leader is measured too."""
FRONT = 5
"""A rival must stand out from the sources that rank below so many."""
ENOUGH, LITTLE = 0.7, 0.3
"""Shares of the fall without any source. At the first the search stops; below the second it goes on without a gain."""
WORTH = 0.7
"""The share of the fall that counts which the ranking must promise, for a further removal to be made."""
RIVALRY = 9.0
"""In the last ranking, how far a source that favours other words counts against a sentence."""
PODIUM = 3
"""A causal model's sources are ranked a last time only if the search has placed fewer than so many."""
SMALL = 0.02
"""The weight, in the ranking, of a token that needs no source."""


def cite_network(
    writer: Writer,
    prompt: Prompt,
    answer: str | None,
    *,
    max_new_tokens: int,
    max_sources: int,
    n_jobs: int | None,
    progress: bool | None,
) -> Citations:
    with borrowed(writer.module, n_jobs):
        text = writer.text(prompt.messages)
        is_cut = False
        if answer is None:
            written, is_cut = writer.write(writer.prompt_tokens(text)[0], max_new_tokens)
        else:
            written = _likeliest_spelling(writer, text, answer)
        if not written.strip():
            raise ModelError("The model's answer is empty, so there is nothing to cite. Change the prompt.")
        trials = NetworkTrials(writer, prompt, written)
        with Progress(len(trials.sentences), "cite", progress) as bar:
            for sentence in range(len(trials.sentences)):
                trials.search(sentence, max_sources)
                bar.advance(1)
        for sentence in range(len(trials.sentences)):
            trials.add_measured(sentence, max_sources)
    return trials.result(is_cut)


def _likeliest_spelling(writer: Writer, prompt: str, answer: str) -> str:
    """With or without a space before it. The words on either side settle that, so a long prompt is not read for it."""
    ways = writer.spellings(prompt, answer)
    if len(ways) == 1:
        return ways[0]
    before = writer.prompt_tokens(prompt)[0]
    before = before[:1] + before[1:][-TRIAL:]
    first_word = word_spans(answer)[0, 1]

    def chance(way: str) -> float:
        tokens, _ = writer.answer_tokens(prompt, way[: len(way) - len(answer) + first_word], ())
        is_sayable = 0 < len(tokens) <= writer.room(len(before)) and writer.tokenizer.unk_token_id not in tokens
        return float(Reader(writer, tokens).log_probabilities(before).sum()) if is_sayable else -np.inf

    return max(ways, key=chance)


class NetworkTrials(Trials):
    scale = "log-probability"

    def __init__(self, writer: Writer, prompt: Prompt, written: str) -> None:
        super().__init__(prompt, written.strip(), sentence_spans(written.strip()))
        self._writer = writer
        ends = [span.end + len(written) - len(written.lstrip()) for span in self.sentences]
        spans = [Span(j, *edges) for j, edges in enumerate(pairwise([0, *ends]))]  # each with the space before it
        tokens, owners = writer.answer_tokens(writer.text(prompt.messages), written.rstrip(), spans)
        self._members = owners == np.arange(len(spans))[:, None]
        for (_, start, end), own in zip(self.sentences, self._members, strict=True):
            writer.check_spelling(self.answer[start:end], list(compress(tokens, own)))
        whole, bare = self._tokens(Removal()), self._tokens(self.everything)
        if not 0 < len(tokens) <= (room := writer.room(len(whole))):
            raise DataError(
                f"The answer has {len(tokens):,} tokens, and the model has room for 1 to {room:,.0f}. Shorten it, or "
                "the prompt."
            )
        if writer.tokenizer.unk_token_id in whole:
            spelt = (writer.can_spell(text, writer.prompt_tokens(text)[0]) for text in prompt.sources)
            self.unread = tuple(i for i, is_spelt in enumerate(spelt) if not is_spelt)
        self._reader, self._base, without_any = open_reader(writer, tokens, whole, bare)
        self._needs = self._base - without_any
        self.falls[self.everything] = self._members @ self._needs
        self.n_calls = 2
        self._has_gradients = True
        self.thresholds = np.clip(PER_TOKEN * self._members.sum(1), LEAST, MOST)

    def _tokens(self, removed: Removal) -> list[int]:
        return self._writer.prompt_tokens(self._writer.text(self.prompt.without(removed)))[0]

    def fall(self, sources: Iterable[int], sentence: int) -> float:
        removed = Removal(sources)
        if removed not in self.falls:
            self.falls[removed] = self._members @ (self._base - self._reader.log_probabilities(self._tokens(removed)))
            self.n_calls += 1
        return self.known(removed, sentence)

    def _owned_tokens(self, removed: list[int]) -> tuple[list[int], Array]:
        spans = unmarked(self._writer.text(self.prompt.marked(removed)))
        return self._writer.prompt_tokens(self._writer.text(self.prompt.without(removed)), spans)

    def _unranked(self, sentence: int) -> list[int]:
        """The source of the prompt's last token, from which the answer starts, and which no cached value stands for."""
        if sentence or self._writer.has_encoder:
            return []
        return [i for i in self._owned_tokens([])[1][-1:].tolist() if i >= 0]

    def _relevance(self, removed: list[int], weights: Array, rivalry: float) -> Array:
        """Of each source, to the answer's tokens under these weights."""
        tokens, owners = self._owned_tokens(removed)
        return np.bincount(owners + 1, self._reader.relevance(tokens, weights, rivalry), len(self.everything) + 1)[1:]

    def _ranked(self, removed: list[int], sentence: int, rivalry: float = 0.0) -> list[int]:
        """The other sources, the likeliest first."""
        weights = self._needs.clip(min=0) + SMALL
        if self._has_gradients:
            try:
                self.ranks[:, sentence] = self._relevance(removed, self._members[sentence] * weights, rivalry)
            except ModelFailedError as error:  # as in many quantised models
                self._has_gradients = False
                cause = in_short(error.__cause__ or error)
                warn(f"The model allows no backward pass ({cause}), so each source is removed in turn, which is slow.")
        if not self._has_gradients:
            self.ranks[:, sentence] = [self.fall([*removed, i], sentence) for i in sorted(self.everything)]
        return [i for i in np.argsort(-self.ranks[:, sentence], kind="stable").tolist() if i not in removed]

    def _prospects(self, ranked: list[int], sentence: int, room: int) -> Array:
        """The share of the fall left that each of the first few promises: its lead on the best that has no room."""
        ranks = self.ranks[ranked, sentence].clip(min=0)
        if not (self._has_gradients and ranks.any()):
            return np.ones(len(ranked))[:room]
        return np.asarray((ranks[:room] - ranks[room:].max(initial=0)) / ranks.sum())

    def _leader(self, sentence: int) -> int:
        """The source with the greatest fall alone, of the first in the ranking and those that may well rival it."""
        threshold, total = self.thresholds[sentence], self.known(self.everything, sentence)
        first, *others = ranked = self._ranked([], sentence)
        ranks, promises = self.ranks[:, sentence], total * self._prospects(ranked, sentence, FRONT)
        tried = [first, *self._unranked(sentence)]
        for i, promise in zip(others[:2], promises[1:], strict=False):
            best = max(self.fall([each], sentence) for each in tried)
            if promise >= WORTH * threshold and (ranks[i] >= RIVAL * ranks[first] or promise > best):
                tried.append(i)
        return max(tried, key=lambda i: self.fall([i], sentence))

    def search(self, sentence: int, most: int) -> None:
        if not self._members[sentence].any():
            return
        threshold, total = self.thresholds[sentence], self.known(self.everything, sentence)
        chain = [self._leader(sentence)]
        gains = [self.fall(chain, sentence)]
        lead, left = self.ranks[chain[0], sentence], total  # when the first ranking was made, and the last
        while total >= threshold and len(chain) < min(most, len(self.everything)):
            if sum(gains) >= (ENOUGH if gains[-1] >= threshold else LITTLE) * total:
                break
            proven = self.ranks[chain[-1], sentence] if gains[-1] >= threshold else np.inf
            ranked, left = self._ranked(chain, sentence), total - sum(gains)
            promise = self._prospects(ranked, sentence, most - len(chain)).sum() * left
            if promise < WORTH * threshold and self.ranks[ranked[0], sentence] < RIVAL * proven:
                break
            chain.append(ranked[0])
            gains.append(self.fall(chain, sentence) - sum(gains))
        self.cited[sentence] = self._needed(chain, gains, sentence)
        last = self._estimate(chain, gains, left, sentence)
        has_heir = len(chain) == 1 and total - gains[0] >= threshold and last.max() >= RIVAL * lead
        self._add_overlooked([int(last.argmax())] if has_heir else [], sentence, most)
        is_unexplained = total >= MOST and not self.cited[sentence] and len(chain) < len(self.everything)
        if is_unexplained and self.fall(self.everything - {chain[0]}, sentence) < LITTLE * total:
            self.cited[sentence] = self.twins(chain[0])[:most]
            self.outnumbered.add(sentence)

    def _add_overlooked(self, heirs: list[int], sentence: int, most: int) -> None:
        """One source can make the whole fall, and so end the search, though the model leans on another too:
        a bridge to it, or an heir, which in its absence ranks much as it did.
        """
        cited = self.cited[sentence]
        bridges = vetting.bridges(self, cited)
        for i in dict.fromkeys([*bridges, *heirs]):
            if 0 < len(cited) < most:
                if self.fall([*cited, i], sentence) - self.fall(cited, sentence) >= self.thresholds[sentence]:
                    cited.append(i)
                elif i in bridges:
                    self.fall([i], sentence)

    def _estimate(self, chain: list[int], gains: list[float], left: float, sentence: int) -> Array:
        """Turn the ranks into shares of the fall that is left, to order the sources that are not measured.

        Returns the last ranking as it was made, which is minus infinity for the sources that it leaves out.
        """
        ranks, last = self.ranks[:, sentence], np.full(len(self.everything), -np.inf)

        def rescale(fall: float) -> None:
            ranks[:] *= max(fall, self.thresholds[sentence]) / max(np.abs(ranks).sum(), 1e-30)

        rescale(left)
        placed = np.maximum(ranks[chain], gains)  # a ranking says nothing of those that are gone
        pays = self._writer.has_encoder or (self.cited[sentence] and len(chain) < PODIUM)
        if pays and self._has_gradients and len(chain) + 1 < len(self.everything):
            others = self._ranked(chain, sentence, RIVALRY)
            last[others] = ranks[others]
            rescale(self.known(self.everything, sentence) - sum(gains))
        ranks[chain] = placed
        return last

    def _needed(self, chain: list[int], gains: list[float], sentence: int) -> list[int]:
        """Those that made a fall in their turn, and the earlier ones whose return would undo some of it."""
        threshold = self.thresholds[sentence]
        counts = {i: gain >= threshold for i, gain in zip(chain, gains, strict=True)}
        kept = chain[: max((n + 1 for n, i in enumerate(chain) if counts[i]), default=0)]
        kept = self._without_spare(kept, [i for i in kept if not counts[i]], sentence)
        return kept if self.fall(kept, sentence) >= threshold else []

    def _without_spare(self, kept: list[int], doubtful: list[int], sentence: int) -> list[int]:
        """A doubtful source stays only if its return would undo some of their fall."""
        for i in doubtful:
            rest = [other for other in kept if other != i]
            if self.fall(kept, sentence) - self.fall(rest, sentence) < self.thresholds[sentence]:
                kept = rest
        return kept

    def add_measured(self, sentence: int, most: int) -> None:
        """Each removal served every sentence. Cite what made a fall alone, and measure what the result shows."""
        alone = {i: self.known([i], sentence) for i in self.everything.difference(self.cited[sentence])}
        more = sorted((i for i in alone if alone[i] >= self.thresholds[sentence]), key=lambda i: -alone[i])
        found = [*self.cited[sentence], *more][:most]
        for i in found:
            self.fall([i], sentence)
        related = vetting.related(self, found, sentence)
        telling = vetting.telling(self, related, sentence)
        kept = [i for i in telling if not any(vetting.falls_short(self, i, k, sentence) for k in telling)]
        if len(kept) < len(found) and sentence not in self.outnumbered:  # some may have counted only beside those
            slight = [i for i in kept[1:] if self.known([i], sentence) < self.thresholds[sentence]]
            kept = self._without_spare(kept, slight, sentence)
        self.cited[sentence] = kept
        self.passed_over[sentence] = [i for i in related if i not in kept]
        if found and not telling:
            self.thresholds[sentence] = MOST
        self.fall(self.cited[sentence], sentence)
