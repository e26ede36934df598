"""A text with its words highlighted."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

from naze.plots import style
from naze.plots.images import BOTH, caption, single
from naze.plots.style import text
from naze.results.texts import TextAttribution
from naze.runtime.language import tr

MAX_WORDS = 400
FONT_SIZE = 11  # in points, as are the next two
LINE_HEIGHT = 21
LINE_WIDTH = 470


class _Word(NamedTuple):
    text: str
    x: float
    line: int
    width: float


def _typeset(a: TextAttribution) -> list[_Word]:
    """The first words in their places. A line ends where it is full, or where the text's own does."""
    font = FontProperties(family=text()["fontfamily"], size=FONT_SIZE)
    words = []
    x = 0.0
    line = 0
    previous_end = 0
    for word, (start, end) in zip(a.feature_names[:MAX_WORDS], a.diagnostics["spans"], strict=False):
        word = " ".join(word.split())
        width = text_to_path.get_text_width_height_descent(word, font, ismath=False)[0] + 2
        if start > previous_end:
            x += 3
        if x and (x + width > LINE_WIDTH or "\n" in a.data[previous_end:start]):
            x = 0
            line += 1
        words.append(_Word(word, x, line, width))
        x += width
        previous_end = end
    return words


def highlight(a: TextAttribution, *, ax: Axes | None = None) -> Axes:
    """Draw one text with each word coloured by its value: orange speaks for the class, and blue against it.

    `TextAttribution.to_html` gives the same for a web page.

    Args:
        a: The attribution of one text. Its first 400 words are drawn.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> ax = naze.plots.highlight(naze.occlusion(reader, ["a good film"]))
        >>> [word.get_text() for word in ax.texts]
        ['a', 'good', 'film']
    """
    a = single(a, TextAttribution)
    words = _typeset(a)
    n_lines = 1 + max((word.line for word in words), default=0)
    ax = style.axes(ax, 7, 1.35 + n_lines * LINE_HEIGHT / 72)
    top = float(np.abs(a.values).max()) or 1
    shade = ScalarMappable(Normalize(-top, top), BOTH)
    for word, value in zip(words, a.values, strict=False):
        colour: Any = shade.to_rgba(0.8 * value)
        ax.add_patch(Rectangle((word.x, word.line + 0.1), word.width, 0.8, color=colour, linewidth=0))
        ax.text(word.x + word.width / 2, word.line + 0.68, word.text, ha="center", **text(fontsize=FONT_SIZE))
    ax.set(xlim=(0, LINE_WIDTH), ylim=(n_lines, 0))
    ax.set_axis_off()
    title = caption(a)
    if len(a.values) > MAX_WORDS:
        title += "\n" + tr("The first {n:,} of {total:,}", n=MAX_WORDS, total=len(a.values))
    ax.set_title(title, loc="left", **text())
    bar = ax.figure.colorbar(shade, ax=ax, location="bottom", shrink=0.5, aspect=35, fraction=0.3 / n_lines)
    style.label_axis(bar.ax.xaxis, f"{style.method_name(a)} ({style.unit_of(a)})")
    bar.outline.set_visible(False)
    return ax
