"""A small model that a person can read, standing in for one that they cannot."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from naze.data.terms import Term, evaluate
from naze.results.base import Result, number
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.runtime.language import tr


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
    def of(cls, fitted: Any) -> "Tree":
        """From a scikit-learn tree."""
        tree, cover = fitted.tree_, fitted.tree_.weighted_n_node_samples
        splits = tree.children_left, tree.children_right, tree.feature, tree.threshold, tree.missing_go_to_left > 0
        return cls(*map(np.array, (*splits, tree.value.reshape(tree.node_count, -1), cover / cover[0])))

    def predict(self, terms: Array) -> Array:
        node, rows = np.zeros(len(terms), int), np.arange(len(terms))
        while len(rows := rows[self.left[node[rows]] >= 0]):
            at = node[rows]
            values = terms[rows, self.term[at]].astype(np.float32)
            node[rows] = np.where(
                np.where(np.isnan(values), self.missing_left[at], values <= self.threshold[at]),
                self.left[at],
                self.right[at],
            )
        return np.asarray(self.value[node])

    def paths(self) -> Iterator[tuple[int, list[tuple[int, bool]]]]:
        """Each leaf from left to right, with the splits above it and whether it lies to their left."""
        pending: list[tuple[int, list[tuple[int, bool]]]] = [(0, [])]
        while pending:
            node, path = pending.pop()
            if self.left[node] < 0:
                yield node, path
            else:
                pending += [(self.right[node], [*path, (node, False)]), (self.left[node], [*path, (node, True)])]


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
        """The surrogate's output for the rows of a table, whose columns are matched by name."""
        if "exact" in self.diagnostics or "local_prediction" in self.diagnostics:
            raise ArgumentError("Only what naze.surrogate gives predicts from a table. Call the model itself.")
        outputs = self.model.predict(evaluate(self.terms, data))
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def condition(self, node: int, left: bool) -> str:
        assert isinstance(self.model, Tree)
        return self.terms[int(self.model.term[node])].test(
            self.model.threshold[node], left, self.model.missing_left[node]
        )

    def outcome(self, node: int) -> str:
        assert isinstance(self.model, Tree)
        value = self.model.value[node]
        if len(value) > 1 and self.scale == "probability":
            return f"{self.output_names[value.argmax()]} {value.max():.0%}"
        return ", ".join(f"{each:.0%}" if self.scale == "probability" else number(each) for each in value)

    def _conditions(self, path: list[tuple[int, bool]]) -> str:
        """A later test of a term on the same side implies an earlier one."""
        assert isinstance(self.model, Tree)
        last = {(self.model.term[node], left): self.condition(node, left) for node, left in path}
        return tr(" and ").join(last.values()) or tr("always")

    def rules(self) -> list[str]:
        """One sentence for each leaf, or for each weight."""
        model = self.model
        if isinstance(model, Tree):
            return [
                tr(
                    "if {conditions}: {outcome} ({share:.0%} of cases)",
                    conditions=self._conditions(path),
                    outcome=self.outcome(leaf),
                    share=model.share[leaf],
                )
                for leaf, path in model.paths()
            ]
        lines = [tr("start from {value}", value=", ".join(map(number, model.intercept)))]
        for term, weights in zip(self.terms, model.weights, strict=True):
            amount = ", ".join(number(weight, True) for weight in weights)
            lines.append(
                tr(
                    "{amount} per unit of {term}" if term.kind != "level" else "{amount} if {term}",
                    amount=amount,
                    term=term.label,
                )
            )
        return lines

    def to_frame(self) -> Any:
        """One row for each leaf, or for each weight."""
        import pandas as pd

        model, names = self.model, list(self.output_names)
        if isinstance(model, Line):
            index = pd.Index(["intercept", *(term.label for term in self.terms)], name="term")
            return pd.DataFrame(np.vstack([model.intercept, model.weights]), index, names)
        leaves, paths = zip(*model.paths(), strict=True)
        index = pd.Index(map(self._conditions, paths), name="rule")
        return pd.DataFrame(np.c_[model.value[list(leaves)], model.share[list(leaves)]], index, [*names, "share"])

    def plot(self, *, ax: Any = None, **options: Any) -> Any:
        """Draw `naze.plots.rules`, and return its axes."""
        from naze import plots

        return plots.rules(self, ax=ax, **options)

    def __repr__(self) -> str:
        rules, notes = self.rules(), self.diagnostics
        of = f" of {self.output_names[0]!r}" if len(self.output_names) == 1 and self.output_names != ("output",) else ""
        quality = "the model itself" if notes.get("exact") else f"held-out R² {self.fidelity:.2f}"
        quality += f", same class for {notes['agreement']:.0%}" if "agreement" in notes else ""
        lines = [f"Surrogate: {self.scale}{of}; {quality}{'; poor fit' * bool(notes.get('poor_fit'))}", *rules[:32]]
        if "local_prediction" in notes:
            lines.append(f"model {number(notes['prediction'])}, surrogate {number(notes['local_prediction'])}")
        lines += [f"and {len(rules) - 32:,} more"] * (len(rules) > 32)
        return "\n  ".join("".join(c if c.isprintable() else " " for c in line) for line in lines)
