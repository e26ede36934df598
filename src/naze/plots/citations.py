"""Each sentence of an answer, above bars for its sources."""

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from naze.plots import style
from naze.plots.lettering import shortened
from naze.plots.style import GREY, INK, UP, text
from naze.results.citations import Citations, excerpt
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr

MAX_SENTENCES = 12
WIDTH = 5.0
"""Inches of a sentence."""


def citations(cited: Citations, *, ax: Axes | None = None) -> Axes:
    """Draw each sentence of an answer, and its fall without each cited source, without all, and without any.

    Args:
        cited: What `naze.cite` returns. Its first 12 sentences are drawn.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> def chat(prompt):
        ...     return "At nine." if "nine" in prompt else "No idea."
        >>> ax = naze.plots.citations(naze.cite(chat, "When?", sources=["We open at nine.", "Dogs are welcome."]))
        >>> ax.get_yticklabels()[1].get_text()
        '[0] We open at nine.'
    """
    if not isinstance(cited, Citations):
        raise ArgumentError(f"This figure takes what naze.cite returns; got a {type(cited).__name__}.")
    labels: list[str] = []
    headings, bars = [], []
    for j, sentence in enumerate(cited.sentences[:MAX_SENTENCES]):
        headings.append((len(labels), sentence))
        labels.append("")
        for label, fall, colour in _bars(cited, j):
            bars.append((len(labels), fall, colour))
            labels.append(label)
    ax = style.row_axes(ax, labels, cited.heading(), width=8, pitch=0.3)
    for row, sentence in headings:
        line = shortened(excerpt(sentence, 200), WIDTH)
        ax.text(0, row + 0.1, line, transform=ax.get_yaxis_transform(), va="center", **text())
        ax.axhline(row - 0.45, color="#DDDDDD", linewidth=0.8)
    if bars:
        rows, falls, colours = zip(*bars, strict=True)
        drawn = ax.barh(rows, falls, 0.65, color=colours)
        ax.bar_label(drawn, list(map(cited.amount, falls)), padding=3, **text(fontsize="small", color=INK))
        top = max(*falls, cited.thresholds.max())
        ax.set_xlim(min(falls) - 0.1 * top if min(falls) < 0 else 0, 1.12 * top)
    if cited.scale != "log-probability":
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    left_out = tr("The first {n:,} of {total:,}", n=MAX_SENTENCES, total=len(cited.spans))
    style.footnote(ax, *cited.notes(), left_out if len(cited.spans) > MAX_SENTENCES else "")
    return ax


def _bars(cited: Citations, sentence: int) -> list[tuple[str, float, str]]:
    leaders = cited.leaders(sentence)
    bars = [(cited.label(i, 38), cited.alone[i, sentence], UP) for i in leaders]
    if len(leaders) > 1:
        bars.append((tr("these together"), cited.together[sentence], "#E69F00"))
    whole = {"none": tr("all sources (rests on none)"), "unsteady": tr("all sources (cannot tell)")}
    bars.append((whole.get(cited.verdicts[sentence], tr("all sources")), cited.without_any[sentence], GREY))
    return [bar for bar in bars if bar[1] == bar[1]]
