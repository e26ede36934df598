"""A surrogate as a picture: a tree from left to right, or a line's weights as bars."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from naze.plots import style
from naze.plots.bars import signed_bars
from naze.plots.lettering import conditions, inches, shortened, wrapped
from naze.plots.style import GREY, LEVELS, SIGNED, name, text
from naze.results.surrogate import Line, Surrogate, Tree
from naze.runtime.language import tr
from naze.runtime.validation import check_count


def rules(s: Surrogate, *, max_depth: int = 4, ax: Axes | None = None) -> Axes:
    """Draw a surrogate: a tree from left to right, or a linear model's 20 largest weights as bars.

    Args:
        s: The surrogate, such as `naze.surrogate` gives.
        max_depth: The deepest level of a tree to draw. A branch below it becomes one leaf, marked with dots.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes drawn on.

    Examples:
        >>> ax = naze.plots.rules(naze.surrogate(model, X), max_depth=1)
        >>> sum(label.get_text().endswith("of cases") for label in ax.texts)
        2
    """
    check_count("max_depth", max_depth)
    ax = _line(s, s.model, ax) if isinstance(s.model, Line) else _tree(s, s.model, max_depth, ax)
    title = style.quantity(s.scale, s.output_names)
    if not s.diagnostics.get("exact"):
        title += "; " + tr("held-out R² {r2:.2f}", r2=s.fidelity)
    if s.diagnostics.get("poor_fit"):
        title += "\n" + tr("Poor fit (R² {r2:.2f}): read with care", r2=s.fidelity)
    style.set_title(ax, style.capitalised(title), "left")
    return ax


def _line(s: Surrogate, line: Line, ax: Axes | None) -> Axes:
    steps = np.array([1 if term.kind == "level" else term.deviation for term in s.terms])
    sizes = line.weights * steps.reshape(-1, 1)
    k = int(np.abs(sizes).sum(0).argmax())
    shown, _ = style.top(sizes[:, k], 20)
    unit = tr(
        "Weight of a level, or of one standard deviation ({quantity})",
        quantity=style.quantity(s.scale, s.output_names[k : k + 1]),
    )
    ax = style.row_axes(ax, [name(s.terms[j].label) for j in shown], unit)
    if len(shown):
        signed_bars(ax, sizes[shown, k], np.zeros(len(shown)))
    return ax


class _Leaf(NamedTuple):
    node: int
    depth: int


class _Branch(NamedTuple):
    depth: int
    parent_y: float
    y: float
    label: str


def _lay_out(s: Surrogate, tree: Tree, max_depth: int) -> tuple[list[_Leaf], list[_Branch]]:
    """Leaf i lies at y = i, and each split midway between its two children."""
    leaves: list[_Leaf] = []
    branches: list[_Branch] = []

    def place(node: int, depth: int) -> float:
        if tree.left[node] < 0 or depth == max_depth:
            leaves.append(_Leaf(node, depth))
            return len(leaves) - 1
        left_y = place(tree.left[node], depth + 1)
        right_y = place(tree.right[node], depth + 1)
        middle = (left_y + right_y) / 2
        branches.append(_Branch(depth, middle, left_y, s.condition(node, left=True)))
        branches.append(_Branch(depth, middle, right_y, s.condition(node, left=False)))
        return middle

    place(0, 0)
    return leaves, branches


def _leaf_colours(tree: Tree, leaves: list[_Leaf]) -> list[Any]:
    """Of several outputs, the highest one's colour. Of one, a shade for how far the leaf lies from the root."""
    values = tree.value[[leaf.node for leaf in leaves]]
    if values.shape[1] > 1:
        return [(LEVELS[k % (len(LEVELS) - 1)], 0.35) for k in values.argmax(1)]
    root = tree.value[0, 0]
    reach = np.abs(values - root).max() or 1
    shade = Normalize(root - 1.6 * reach, root + 1.6 * reach)
    return [SIGNED(shade(value)) for value in values[:, 0]]


def _tree(s: Surrogate, tree: Tree, max_depth: int, ax: Axes | None) -> Axes:
    leaves, branches = _lay_out(s, tree, max_depth)
    deepest = max(leaf.depth for leaf in leaves)
    labels = [wrapped(label, 2.6, 8.5) for label in conditions([branch.label for branch in branches])]
    outcomes = [shortened(s.outcome(leaf.node), 1.9, "small") for leaf in leaves]
    widths = [inches(label, 8.5) + 0.3 for label in labels] + [inches(each, "small") + 1.3 for each in outcomes]
    pitch = 0.42 + 0.14 * max((label.count("\n") for label in labels), default=0)
    ax = style.axes(ax, width=max((deepest + 1) * max(widths), 4), height=0.9 + pitch * len(leaves))
    for branch, label in zip(branches, labels, strict=True):
        x = branch.depth
        ax.plot([x, x, x + 1], [branch.parent_y, branch.y, branch.y], color=GREY, linewidth=1)
        ax.text(x + 0.03, branch.y - 0.07, label, va="bottom", **text(fontsize=8.5))
    colours = _leaf_colours(tree, leaves)
    for y, leaf in enumerate(leaves):
        ax.plot([leaf.depth, deepest], [y, y], color=GREY, linewidth=1)
        outcome = outcomes[y]
        if tree.left[leaf.node] >= 0:
            outcome += " …"
        box = {"facecolor": colours[y], "linewidth": 0, "pad": 3}
        ax.text(deepest + 0.03, y, outcome, va="center", bbox=box, **text(fontsize="small"))
        share = tr("{share:.0%} of cases", share=tree.share[leaf.node])
        ax.text(deepest + 1, y, share, va="center", ha="right", **text(fontsize=8, color=style.INK))
    ax.set(xlim=(-0.03, deepest + 1), ylim=(len(leaves) - 0.5, -0.7))
    ax.set_axis_off()
    return ax
