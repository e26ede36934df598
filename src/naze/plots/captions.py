"""What the figure of one image, signal or text says of it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from naze.plots import style
from naze.plots.lettering import wrapped
from naze.plots.style import name, text
from naze.results.attribution import Attribution
from naze.results.items import ItemAttribution
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr
from naze.runtime.naming import UNNAMED


def single[Item: ItemAttribution](a: Attribution, kind: type[Item]) -> Item:
    if not isinstance(a, kind) or len(a.as_rows()) != 1:
        raise ArgumentError(f"This figure takes the {kind.__name__} of one input. Pick one, as in a[0].")
    return a.as_rows()[0]


def caption(a: ItemAttribution) -> str:
    """The target and its probability, and below them anything that the reader must know."""
    label = a.label()
    chance = ""
    if not np.isnan(a.diagnostics.get("probability", np.nan)):
        label, _, chance = label.rpartition(" (")
    if label.isdigit():
        label = tr("class {name}", name=label)
    elif label == "LABEL_0" and not chance:  # what transformers calls the one output of a reranker
        label = tr("score")
    elif label in ("lambda", UNNAMED):
        label = tr("target function")
    elif not set(label) & set('[(“"'):  # ImageNet lists each class's synonyms
        label = label.split(", ")[0]
    label = name(label, 60)
    if chance:
        label += f" ({chance}"
    return "\n".join([label, *style.warnings_of(a)])


def finish(ax: Axes, a: ItemAttribution, image: ScalarMappable) -> Axes:
    """The title and the colour bar of a figure of one input."""
    ax.set_title(wrapped(caption(a), max(style.length_of(ax.xaxis), 2), "large"), **text())
    style.colour_bar(ax, image, f"{style.method_name(a)} ({style.unit_of(a)})")
    return ax
