"""A text with its words highlighted."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

from naze.plots import style
from naze.plots.images import BOTH, caption, single
from naze.plots.style import text
from naze.results.items import TextAttribution
from naze.runtime.language import tr

MAX_WORDS = 400
FONT, LINE, WIDTH = 11, 21, 470  # in points


def highlight(a: TextAttribution, *, ax: Any = None) -> Any:
    """One text, each word coloured by its value. `TextAttribution.to_html` gives the same for a page."""
    a = single(a, TextAttribution)
    font = FontProperties(text()["fontfamily"], size=FONT)
    placed, x, line, end = [], 0.0, 0, 0
    for word, (start, stop) in zip(a.feature_names[:MAX_WORDS], a.diagnostics["spans"], strict=False):
        word = " ".join(word.split())
        width = text_to_path.get_text_width_height_descent(word, font, ismath=False)[0] + 2
        x += 3 * (start > end)
        if x and (x + width > WIDTH or "\n" in a.data[end:start]):
            x, line = 0, line + 1
        placed.append((word, x, line, width))
        x, end = x + width, stop
    ax = style.axes(ax, 7, 1.35 + (line + 1) * LINE / 72)
    top = float(np.abs(a.values).max()) or 1
    shade = ScalarMappable(Normalize(-top, top), BOTH)
    for (word, x, row, width), value in zip(placed, a.values, strict=False):
        ax.add_patch(Rectangle((x, row + 0.1), width, 0.8, color=shade.to_rgba(0.8 * value), linewidth=0))
        ax.text(x + width / 2, row + 0.68, word, ha="center", **text(fontsize=FONT))
    ax.set(xlim=(0, WIDTH), ylim=(line + 1, 0))
    ax.set_axis_off()
    cut = [tr("The first {n:,} of {total:,}", n=MAX_WORDS, total=len(a.values))] * (len(a.values) > MAX_WORDS)
    ax.set_title("\n".join([caption(a), *cut]), loc="left", **text())
    bar = ax.figure.colorbar(shade, ax=ax, location="bottom", shrink=0.5, aspect=35, fraction=0.3 / (line + 1))
    style.label_axis(bar.ax.xaxis, f"{style.method_name(a)} ({style.unit_of(a)})")
    bar.outline.set_visible(False)
    return ax
