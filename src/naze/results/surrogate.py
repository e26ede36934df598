"""A small model that a person can read, standing in for one that they cannot."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from naze.data.terms import Side, Term, evaluate, in_words
from naze.results.base import Result, number, printable
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Tree(Result):
    """A binary tree over terms. A row goes ``left`` where its term is at most ``threshold``; leaves have -1."""

    left: Array
    right: Array
    term: Array
    threshold: Array
    missing_left: Array
    value: Array  # (nodes, outputs)
    share: Array  # of the rows that reach each node

    @classmethod
    def of(cls, fitted: Any) -> Self:
        """From a scikit-learn tree."""
        tree = fitted.tree_
        cover = tree.weighted_n_node_samples
        return cls(
            left=np.array(tree.children_left),
            right=np.array(tree.children_right),
            term=np.array(tree.feature),
            threshold=np.array(tree.threshold),
            missing_left=tree.missing_go_to_left > 0,
            value=np.array(tree.value.reshape(tree.node_count, -1)),
            share=cover / cover[0],
        )

    def rounded(self, terms: Array) -> Self:
        """With each threshold cut to the fewest digits that part these rows, (rows, terms), as before."""
        thresholds = self.threshold.copy()
        pending = [(0, np.arange(len(terms)))]
        while pending:
            node, rows = pending.pop()
            if self.left[node] < 0:
                continue
            values = terms[rows, self.term[node]].astype(np.float32).astype(float)
            cut = self.threshold[node]
            low, high = values[values <= cut].max(initial=-np.inf), values[values > cut].min(initial=np.inf)
            if np.isfinite([low, high]).all():
                shorter = (float(f"{cut:.{digits}e}") for digits in range(17))
                thresholds[node] = next((each for each in shorter if low < np.float32(each) < high), cut)
            goes_left = np.where(np.isnan(values), self.missing_left[node], values <= cut)
            pending += [(self.left[node], rows[goes_left]), (self.right[node], rows[~goes_left])]
        return replace(self, threshold=thresholds)

    def predict(self, terms: Array) -> Array:
        node = np.zeros(len(terms), int)
        rows = np.flatnonzero(self.left[node] >= 0)  # those not yet at a leaf
        while len(rows):
            at = node[rows]
            values = terms[rows, self.term[at]].astype(np.float32)
            goes_left = np.where(np.isnan(values), self.missing_left[at], values <= self.threshold[at])
            node[rows] = np.where(goes_left, self.left[at], self.right[at])
            rows = rows[self.left[node[rows]] >= 0]
        return np.asarray(self.value[node])

    def paths(self) -> Iterator[tuple[int, list[tuple[int, bool]]]]:
        """Each leaf from left to right, with the splits above it and whether it lies to their left."""
        pending: list[tuple[int, list[tuple[int, bool]]]] = [(0, [])]
        while pending:
            node, path = pending.pop()
            if self.left[node] < 0:
                yield node, path
            else:
                pending.append((self.right[node], [*path, (node, False)]))
                pending.append((self.left[node], [*path, (node, True)]))


@dataclass(frozen=True, eq=False, repr=False)
class Line(Result):
    weights: Array  # (terms, outputs)
    intercept: Array

    def predict(self, terms: Array) -> Array:
        return np.asarray(terms @ self.weights + self.intercept)


@dataclass(frozen=True, eq=False, repr=False)
class Surrogate(Result):
    """A decision tree or a sparse linear model of another model's output.

    Attributes:
        model: The fitted `Tree` or `Line`, over ``terms``.
        fidelity: R² against the real model's output, on rows or neighbours that the fit did not see.
        diagnostics: For a classifier, ``agreement`` on the predicted class. From LIME, the ``prediction`` and the
            surrogate's ``local_prediction``, and the ``effective_samples``.
    """

    model: Tree | Line
    terms: tuple[Term, ...]
    fidelity: float
    output_names: tuple[str, ...]
    scale: str
    diagnostics: dict[str, Any] = field(default_factory=dict)

    def predict(self, data: Any) -> Array:
        """Compute the surrogate's output for the rows of a table. Only a result of `naze.surrogate` can.

        Args:
            data: A table of n rows, whose columns are matched by name.

        Returns:
            An array of shape (n,), or (n, k) for several outputs, in the unit of ``scale``.
        """
        if "exact" in self.diagnostics or "local_prediction" in self.diagnostics:
            raise ArgumentError("Only what naze.surrogate gives predicts from a table. Call the model itself.")
        outputs = self.model.predict(evaluate(self.terms, data))
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _side(self, node: int, left: bool) -> Side:
        assert isinstance(self.model, Tree)
        term = self.terms[int(self.model.term[node])]
        return term.side(self.model.threshold[node], left, self.model.missing_left[node])

    def condition(self, node: int, left: bool) -> str:
        return self._conditions([(node, left)])

    def outcome(self, node: int) -> str:
        assert isinstance(self.model, Tree)
        value = self.model.value[node]
        if len(value) > 1 and self.scale == "probability":
            return f"{self.output_names[value.argmax()]} {value.max():.0%}"
        return ", ".join(f"{each:.0%}" if self.scale == "probability" else number(each) for each in value)

    def _conditions(self, path: list[tuple[int, bool]]) -> str:
        return tr(" and ").join(in_words([self._side(node, left) for node, left in path])) or tr("always")

    def rules(self) -> list[str]:
        """Put the surrogate into words.

        Returns:
            For a tree, one sentence for each leaf, from left to right. For a linear model, one for the intercept and
            one for each weight.
        """
        if isinstance(self.model, Tree):
            return self._tree_rules(self.model)
        return self._line_rules(self.model)

    def _tree_rules(self, tree: Tree) -> list[str]:
        return [
            tr(
                "if {conditions}: {outcome} ({share:.0%} of cases)",
                conditions=self._conditions(path),
                outcome=self._named(self.outcome(leaf)),
                share=tree.share[leaf],
            )
            for leaf, path in tree.paths()
        ]

    def _named(self, outcome: str) -> str:
        """A lone probability does not say of which class it is."""
        is_lone = self.scale == "probability" and len(self.output_names) == 1 and self.output_names != ("output",)
        return tr("{chance} for “{name}”", chance=outcome, name=self.output_names[0]) if is_lone else outcome

    def _line_rules(self, line: Line) -> list[str]:
        rules = [tr("start from {value}", value=", ".join(map(number, line.intercept)))]
        for term, weights in zip(self.terms, line.weights, strict=True):
            amount = ", ".join(number(weight, signed=True) for weight in weights)
            if term.kind == "level":
                rules.append(tr("{amount} if {term}", amount=amount, term=term.label))
            else:
                rules.append(tr("{amount} per unit of {term}", amount=amount, term=term.label))
        return rules

    def to_frame(self) -> pd.DataFrame:
        """Lay the surrogate out as a table, with one column for each of its k outputs.

        Returns:
            A pandas frame. For a tree it has shape (leaves, k + 1), is indexed by rule, and ends with each leaf's
            ``share`` of the cases. For a linear model it has shape (1 + terms, k), with the intercept first.
        """
        model = self.model
        names = list(self.output_names)
        if isinstance(model, Line):
            index = pd.Index(["intercept", *(term.label for term in self.terms)], name="term")
            return pd.DataFrame(np.vstack([model.intercept, model.weights]), index, names)
        leaves, paths = zip(*model.paths(), strict=True)
        index = pd.Index(map(self._conditions, paths), name="rule")
        return pd.DataFrame(np.c_[model.value[list(leaves)], model.share[list(leaves)]], index, [*names, "share"])

    def plot(self, *, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw the tree, or the linear model's weights, as `naze.plots.rules` does.

        Args:
            ax: The axes to draw on. By default a new figure is made.
            **options: ``max_depth``, the deepest level of a tree to draw.

        Returns:
            The axes drawn on.
        """
        from naze import plots

        return plots.rules(self, ax=ax, **options)

    def _title(self) -> str:
        notes = self.diagnostics
        title = f"Surrogate: {self.scale}"
        if len(self.output_names) == 1 and self.output_names != ("output",):
            title += f" of {self.output_names[0]!r}"
        title += "; the model itself" if notes.get("exact") else f"; held-out R² {self.fidelity:.2f}"
        if "agreement" in notes:
            title += f", same class for {notes['agreement']:.0%}"
        if notes.get("poor_fit"):
            title += "; poor fit"
        return title

    def __repr__(self) -> str:
        rules = self.rules()
        notes = self.diagnostics
        lines = [self._title(), *rules[:32]]
        if "local_prediction" in notes:
            lines.append(f"model {number(notes['prediction'])}, surrogate {number(notes['local_prediction'])}")
        if len(rules) > 32:
            lines.append(f"and {len(rules) - 32:,} more")
        return "\n  ".join(printable(line) for line in lines)
