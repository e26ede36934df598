"""The sources on which each sentence of a language model's answer rests."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from naze.results.base import Result, display_width, positions, printable
from naze.runtime.arrays import Array
from naze.runtime.files import PathLike, atomic
from naze.runtime.language import tr

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Verdict = Literal["cited", "none", "spread", "untraced", "unsteady"]
type Scale = Literal["log-probability", "share of the words"]


@dataclass(frozen=True, eq=False, repr=False)
class Citations(Result):
    """For each sentence of an answer, the sources without which the model would hardly have written it.

    A fall is how much less likely the sentence becomes when sources are really removed from the prompt, after the
    answer's earlier sentences. Only the likeliest sources are removed; `measured` says which.

    Attributes:
        answer: As the model wrote it, or as given.
        spans: Where each sentence starts and ends in it, (sentences, 2).
        sources: Their texts.
        source_names: A dict's keys or a Series's labels; otherwise the positions, from 0.
        values: (sources, sentences). Where `measured`, the fall without that source alone; sources that overlap
            also get equal shares of the further fall without all of them. Elsewhere a rough estimate
            that serves only to rank, and lies below every cited source.
        alone: The fall without that source alone, and NaN where that was not measured, (sources, sentences).
        cited: Marks the sources on which a sentence rests, (sources, sentences). All of them were measured.
        together: Each sentence's fall without all of its cited sources.
        without_any: Its fall without any source at all. NaN where a function would have got an empty prompt.
        thresholds: The least fall that counts, for each sentence.
        verdicts: For each sentence ``"cited"``; ``"none"`` if it rests on no source; ``"spread"`` if it changes with
            the sources, but none tried accounts for it; ``"untraced"`` if none of those tried mattered, and
            ``without_any`` is NaN; or ``"unsteady"`` if a function does not repeat it even with all.
        scale: ``"log-probability"``, in nats; or for a function the ``"share of the words"`` that it no longer writes.
        prompt: The contents of the messages, with the sources in them.
        places: A source's position, and where it starts and ends in ``prompt``, for each time that it stands there.
        n_calls: How many prompts were read, or calls made of a function.
        is_cut: The answer stopped at ``max_new_tokens``, or at the end of the model's window.
        n_cached: How many of a function's answers came from ``cache``.
        unread: The positions of the sources for most of which the model has no tokens.
        outnumbered: The positions of the sentences for which more sources stand in than could be removed together. Such
            a sentence cites one that was enough when kept alone, and its copies.
    """

    answer: str
    spans: Array
    sources: tuple[str, ...]
    source_names: tuple[Hashable, ...]
    values: Array
    alone: Array
    cited: Array
    together: Array
    without_any: Array
    thresholds: Array
    verdicts: tuple[Verdict, ...]
    scale: Scale
    prompt: str
    places: Array
    n_calls: int
    is_cut: bool = False
    n_cached: int = 0
    unread: tuple[int, ...] = ()
    outnumbered: tuple[int, ...] = ()

    @property
    def sentences(self) -> list[str]:
        """The answer's sentences."""
        return [self.answer[start:end] for start, end in self.spans]

    @property
    def measured(self) -> Array:
        """Marks the sources that were really removed, (sources, sentences)."""
        return np.asarray(~np.isnan(self.alone))

    def sources_of(self, sentence: int) -> list[Hashable]:
        """Name the sources that one sentence rests on.

        Args:
            sentence: Its position in the answer.

        Returns:
            Their keys or positions, the weightiest first. Empty where none is cited.
        """
        return [self.source_names[i] for i in self.leaders(int(positions(sentence, len(self.spans), "sentence")))]

    def leaders(self, sentence: int) -> list[int]:
        """The same as positions in `sources`."""
        order = np.argsort(-self.values[:, sentence], kind="stable")
        return [int(i) for i in order if self.cited[i, sentence]]

    def to_frame(self) -> pd.DataFrame:
        """Lay out each sentence's sources, the weightiest first.

        Returns:
            A pandas frame with a row for each sentence and source: the ``sentence``'s position, its ``text`` and
            ``verdict``; the ``source``'s name and ``source_text``; and ``value``, ``alone``, ``measured``, ``cited``,
            ``together`` and ``without_any``, as in the attributes.
        """
        i = np.argsort(-self.values, axis=0, kind="stable").T.ravel()
        j = np.repeat(np.arange(len(self.spans)), len(self.sources))
        return pd.DataFrame(
            {
                "sentence": j,
                "text": np.array(self.sentences, object)[j],
                "verdict": np.array(self.verdicts, object)[j],
                "source": [self.source_names[each] for each in i],
                "source_text": np.array(self.sources, object)[i],
                "value": self.values[i, j],
                **{name: getattr(self, name)[i, j] for name in ("alone", "measured", "cited")},
                **{name: getattr(self, name)[j] for name in ("together", "without_any")},
            }
        )

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the fall for each sentence's sources, as `naze.plots.citations` does.

        Args:
            ax: The axes to draw on. By default a new figure is made.

        Returns:
            The axes drawn on.
        """
        from naze import plots

        return plots.citations(self, ax=ax)

    def to_html(self, path: PathLike | None = None) -> str:
        """Make a page that shows a sentence's sources when it is pointed at, clicked, or reached by the Tab key.

        Args:
            path: A file to write it to.

        Returns:
            The page. It holds the whole prompt, runs no script and loads nothing.
        """
        from naze.results.citation_page import render

        page = render(self, is_page=True)
        if path is not None:
            with atomic(path) as draft:
                draft.write_text(page, "utf-8", "replace")
        return page

    def _repr_html_(self) -> str:
        from naze.results.citation_page import render

        return render(self, is_page=False)

    def __repr__(self) -> str:
        lines = [self.heading()]
        for j, sentence in enumerate(self.sentences):
            lines += ["", printable(sentence)]
            lines += [f"  {self.amount(self.alone[i, j]):>6}  {self.label(i, 90)}" for i in self.leaders(j)]
            lines.append(f"  {self.remark(j)}")
        return "\n".join([*lines, "", *self.notes()])

    # The words that the text, the figure and the page share

    def heading(self) -> str:
        if self.scale == "log-probability":
            return tr("Fall in each sentence's log-probability when a source is removed")
        return tr("Share of each sentence's words that are lost when a source is removed")

    def amount(self, fall: float) -> str:
        return f"{round(fall, 1) + 0.0:.1f}" if self.scale == "log-probability" else f"{round(fall, 2) + 0.0:.0%}"

    def label(self, source: int, width: int) -> str:
        return excerpt(f"[{self.source_names[source]}] {self.sources[source]}", width)

    def remark(self, sentence: int) -> str:
        verdict, cited = self.verdicts[sentence], self.cited[:, sentence]
        together, total = self.together[sentence], self.without_any[sentence]
        if verdict == "unsteady":
            return tr("Cannot tell: the function does not repeat this sentence even with every source.")
        said = []
        if verdict == "none":
            said.append(tr("Rests on no source."))
        elif verdict == "spread":
            said.append(tr("Changes with the sources, but none of those tried accounts for it."))
        elif verdict == "untraced":
            said.append(tr("No source that was tried made a difference."))
        elif sentence in self.outnumbered:
            said.append(tr("One such source is enough, and there are more of them."))
        elif together >= 2 * self.alone[cited, sentence].sum() and cited.sum() > 1:
            fall = self.amount(together)
            said.append(tr("These overlap, though they need not agree: {fall} without all of them.", fall=fall))
        elif cited.sum() > 1 and not np.isnan(together):
            said.append(tr("Without all of these: {fall}.", fall=self.amount(together)))
        if not np.isnan(total):
            said.append(tr("Without any source: {fall}.", fall=self.amount(total)))
        return " ".join(said)

    def notes(self) -> list[str]:
        counts = {"n": int(self.measured.any(1).sum()), "total": len(self.sources)}
        said = [tr("Sources measured by removal: {n:,} of {total:,}.", **counts)]
        if counts["n"] < counts["total"]:
            said[0] += " " + tr("The others were only ranked.")
        if self.n_cached:
            said[0] += " " + tr("Answers taken from the cache: {n:,}.", n=self.n_cached)
        if self.unread:
            names = excerpt(" ".join(f"[{self.source_names[i]}]" for i in self.unread), 60)
            said.append(tr("The model cannot read these sources, having no tokens for them: {names}", names=names))
        return [*said, tr("The answer was cut short.")] if self.is_cut else said


def excerpt(text: str, width: int) -> str:
    """The start, on one line of at most so many columns."""
    text = " ".join(printable(text[: 4 * width]).split())
    if display_width(text) <= width:
        return text
    while display_width(text) >= width:
        text = text[: min(len(text) - 1, width)]
    return text + "…"
