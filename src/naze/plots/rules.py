"""A surrogate as a picture: a tree from left to right, or a line's weights as bars."""

from typing import Any

import numpy as np
from matplotlib.colors import Normalize

from naze.plots import style
from naze.plots.bars import signed_bars
from naze.plots.style import GREY, LEVELS, SIGNED, name, text
from naze.results.base import display_width
from naze.results.surrogate import Line, Surrogate, Tree
from naze.runtime.language import tr
from naze.runtime.validation import check_count


def rules(s: Surrogate, *, max_depth: int = 4, ax: Any = None) -> Any:
    """Branches below ``max_depth`` are drawn as one leaf, marked with dots."""
    check_count("max_depth", max_depth)
    ax = _line(s, s.model, ax) if isinstance(s.model, Line) else _tree(s, s.model, max_depth, ax)
    title = style.quantity(s.scale, s.output_names)
    title += "" if s.diagnostics.get("exact") else "; " + tr("held-out R² {r2:.2f}", r2=s.fidelity)
    poor = [tr("Poor fit (R² {r2:.2f}): read with care", r2=s.fidelity)] * bool(s.diagnostics.get("poor_fit"))
    ax.set_title("\n".join([title[0].upper() + title[1:], *poor]), loc="left", **text(fontsize="medium"))
    return ax


def _line(s: Surrogate, line: Line, ax: Any) -> Any:
    sizes = line.weights * np.array([[term.deviation if term.kind != "level" else 1] for term in s.terms]).reshape(
        -1, 1
    )
    k = int(np.abs(sizes).sum(0).argmax())
    shown, _ = style.top(sizes[:, k], 20)
    unit = tr(
        "Weight of a level, or of one standard deviation ({quantity})",
        quantity=style.quantity(s.scale, s.output_names[k : k + 1]),
    )
    ax = style.row_axes(ax, [name(s.terms[j].label, 44) for j in shown], unit)
    if len(shown):
        signed_bars(ax, sizes[shown, k], np.zeros(len(shown)))
    return ax


def _tree(s: Surrogate, tree: Tree, max_depth: int, ax: Any) -> Any:
    leaves: list[tuple[int, int]] = []
    branches: list[tuple[int, float, float, str]] = []

    def place(node: int, depth: int) -> float:
        if tree.left[node] < 0 or depth == max_depth:
            leaves.append((node, depth))
            return len(leaves) - 1
        heights = [place(child, depth + 1) for child in (tree.left[node], tree.right[node])]
        middle = sum(heights) / 2
        branches.extend((depth, middle, y, s.condition(node, not side)) for side, y in enumerate(heights))
        return middle

    place(0, 0)
    width = max(depth for _, depth in leaves)
    ax = style.axes(
        ax,
        (width + 1) * max(1.9, 0.3 + 0.062 * max([0, *(min(display_width(label), 44) for *_, label in branches)])),
        0.9 + 0.42 * len(leaves),
    )
    for depth, start, y, label in branches:
        ax.plot([depth, depth, depth + 1], [start, y, y], color=GREY, linewidth=1)
        ax.text(depth + 0.03, y - 0.07, name(label, 44), va="bottom", **text(fontsize=8.5))
    ends = tree.value[[node for node, _ in leaves], 0]
    reach = np.abs(ends - tree.value[0, 0]).max() or 1
    shade = Normalize(tree.value[0, 0] - 1.6 * reach, tree.value[0, 0] + 1.6 * reach)
    for y, (node, depth) in enumerate(leaves):
        several = tree.value.shape[1] > 1
        colour = (LEVELS[tree.value[node].argmax() % (len(LEVELS) - 1)], 0.35) if several else SIGNED(shade(ends[y]))
        ax.plot([depth, width], [y, y], color=GREY, linewidth=1)
        label = name(s.outcome(node), 24) + " …" * int(tree.left[node] >= 0)
        ax.text(
            width + 0.03,
            y,
            label,
            va="center",
            bbox={"facecolor": colour, "linewidth": 0, "pad": 3},
            **text(fontsize="small"),
        )
        ax.text(
            width + 1,
            y,
            tr("{share:.0%} of cases", share=tree.share[node]),
            va="center",
            ha="right",
            **text(fontsize=8, color=style.INK),
        )
    ax.set(xlim=(-0.03, width + 1), ylim=(len(leaves) - 0.5, -0.7))
    ax.set_axis_off()
    return ax
