"""A text with its words highlighted."""

from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path
from scipy.ndimage import minimum_filter1d

from naze.data.words import Text, joined, part_numbers
from naze.plots import style
from naze.plots.images import BOTH, caption, single
from naze.plots.style import text
from naze.results.texts import TextAttribution, are_target, unread_note, were_read, with_score
from naze.runtime.arrays import Array
from naze.runtime.language import tr

MAX_WORDS = 400
AROUND = 20  # words on each side of a strong one
FONT_SIZE = 11  # in points, as are the next two
LINE_HEIGHT = 21
LINE_WIDTH = 470
PAIR_GAP = 0.5  # in lines


class _Word(NamedTuple):
    text: str
    x: float
    line: float
    width: float
    position: int | None  # among the text's words; none for the mark that stands for those left out


def _shown(a: TextAttribution, parts: Array) -> Array:
    """Of the words that the model read. Each text of a pair gets its share of the room."""
    strength = np.where(are_target(a), np.inf, np.abs(a.values))
    first, second = (np.flatnonzero(were_read(a) & (parts == k)) for k in (0, 1))
    first = first[_around_strongest(strength[first], max(MAX_WORDS // 2, MAX_WORDS - len(second)))]
    return np.concatenate([first, second[_around_strongest(strength[second], MAX_WORDS - len(first))]])


def _around_strongest(strength: Array, room: int) -> Array:
    """Whether each word is shown: the strongest with the words around it, then the next, for as long as they fit."""
    if len(strength) <= room:
        return np.ones(len(strength), bool)
    ranks = np.argsort(np.argsort(-strength, kind="stable"))
    best_nearby = minimum_filter1d(ranks, 2 * AROUND + 1, mode="nearest")
    return np.asarray(best_nearby < np.sort(best_nearby)[room])


def _typeset(a: TextAttribution, parts: Array, shown: Array) -> list[_Word]:
    """The words in their places. A line ends where it is full, or where the text's own does."""
    font = FontProperties(family=text()["fontfamily"], size=FONT_SIZE)
    whole, spans = joined(cast(Text, a.data)), a.diagnostics["spans"]
    is_shown = np.isin(range(len(spans)), shown)
    begins_part = np.diff(parts, prepend=-1) > 0
    words: list[_Word] = []
    x = line = 0.0
    for j in np.flatnonzero(is_shown | np.roll(is_shown, 1) | begins_part).tolist():
        word = " ".join(a.feature_names[j].split()) if is_shown[j] else "…"
        width = text_to_path.get_text_width_height_descent(word, font, ismath=False)[0] + 2
        before = whole[spans[j - 1, 1] if j else 0 : spans[j, 0]]
        x += 3 * bool(before)
        if words and (x + width > LINE_WIDTH or "\n" in before):
            x = 0
            line += 1 + PAIR_GAP * begins_part[j]
        words.append(_Word(word, x, line, width, j if is_shown[j] else None))
        x += width
    return words


def _title(a: TextAttribution, n_shown: int) -> str:
    name = a.label() if "bound" in a.diagnostics else caption(a).partition("\n")[0]
    lines = [with_score(a, name), *style.warnings_of(a), *unread_note(a)]
    if n_shown < (n_read := were_read(a).sum()):
        lines.append(tr("The {n:,} of {total:,} words around the strongest", n=n_shown, total=n_read))
    return "\n".join(lines)


def highlight(a: TextAttribution, *, ax: Axes | None = None) -> Axes:
    """Draw one text with each word coloured by its value: orange speaks for the class, and blue against it.

    A rule parts the texts of a pair, and the answer or the entity that is explained is underlined.
    `TextAttribution.to_html` gives the same for a web page.

    Args:
        a: The attribution of one text. Of over 400 words, the passages around the strongest are drawn.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> ax = naze.plots.highlight(naze.occlusion(reader, ["a good film"]))
        >>> [word.get_text() for word in ax.texts]
        ['a', 'good', 'film']
    """
    a = single(a, TextAttribution)
    parts = part_numbers(cast(Text, a.data), a.diagnostics["spans"])
    shown, is_target = _shown(a, parts), are_target(a)
    words = _typeset(a, parts, shown)
    n_lines = 1 + max((word.line for word in words), default=0)
    ax = style.axes(ax, 7, 1.35 + n_lines * LINE_HEIGHT / 72)
    top = float(np.abs(a.values).max()) or 1
    shade = ScalarMappable(Normalize(-top, top), BOTH)
    for word in words:
        ax.text(word.x + word.width / 2, word.line + 0.68, word.text, ha="center", **text(fontsize=FONT_SIZE))
        if word.position is not None:
            colour: Any = shade.to_rgba(0.8 * a.values[word.position])
            ax.add_patch(Rectangle((word.x, word.line + 0.1), word.width, 0.8, color=colour, linewidth=0))
            if is_target[word.position]:
                ax.hlines(word.line + 0.9, word.x, word.x + word.width, color="black", linewidth=1.5)
    if second := [word.line for word in words if word.line % 1]:
        ax.axhline(second[0] - PAIR_GAP / 2, color="0.75", linewidth=0.8)
    ax.set(xlim=(0, LINE_WIDTH), ylim=(n_lines, 0))
    ax.set_axis_off()
    ax.set_title(_title(a, len(shown)), loc="left", **text())
    bar = ax.figure.colorbar(shade, ax=ax, location="bottom", shrink=0.5, aspect=35, fraction=0.3 / n_lines)
    style.label_axis(bar.ax.xaxis, f"{style.method_name(a)} ({style.unit_of(a)})")
    bar.outline.set_visible(False)
    return ax
