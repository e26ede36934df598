"""A tree model of any library, as flat arrays."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from naze.runtime.arrays import Array
from naze.trees.encoding import Encoding

NUMERIC = -1


class Nodes(NamedTuple):
    """The nodes of all trees, tree after tree. Children are numbered within their tree, whose root is 0.

    A row goes left if its value is NaN and ``missing_left``; or, at a numeric split, if it is at most
    ``threshold``; or, at a category split, if its code is in the set that starts at ``category``.
    """

    left: Array  # negative at a leaf
    right: Array
    column: Array  # of the encoded input
    threshold: Array
    missing_left: Array
    category: Array  # where the node's set starts in `TreeEnsemble.sets`, or NUMERIC
    cover: Array  # the training weight that reached the node
    value: Array  # (nodes, outputs per tree), read at leaves only
    gain: Array  # the fall in impurity or loss that the split brought; NaN if the library does not keep it

    def typed(self) -> "Nodes":
        """With the one set of dtypes that the kernels are compiled for."""
        dtypes = (np.int32, np.int32, np.int32, float, np.bool_, np.int64, float, float, float)
        return Nodes(*(np.require(array, dtype, ["C", "W"]) for array, dtype in zip(self, dtypes, strict=True)))


class CategorySets:
    """Sets of category codes in one array: for each, its length in 32-bit words, then the words."""

    def __init__(self) -> None:
        self._words: list[int] = []

    def add_words(self, words: Array | list[int]) -> int:
        start = len(self._words)
        self._words += [len(words), *words]
        return start

    def add_codes(self, codes: Array | list[int]) -> int:
        bits = sum(1 << int(code) for code in set(codes))
        return self.add_words([bits >> shift & 0xFFFFFFFF for shift in range(0, bits.bit_length(), 32)])

    def array(self) -> Array:
        return np.array(self._words, np.int64)


@dataclass
class TreeEnsemble:
    """``intercept`` plus one leaf from each tree. Tree t's values go to the outputs from ``output[t]`` on."""

    nodes: Nodes
    starts: Array  # (trees + 1,)
    output: Array
    intercept: Array
    encoding: Encoding
    sets: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    epsilon: float = float(np.finfo(np.float64).eps)  # of the library's own sums
    symmetric: bool = False  # each tree makes one test per level
    prepared: dict[Any, Any] | None = None  # the latest solver, if these trees outlive the call

    def __post_init__(self) -> None:
        """Keep only the columns that some split tests, so that a wide input costs only what is used."""
        nodes = self.nodes.typed()
        splits = nodes.left >= 0
        used = np.bincount(nodes.column[splits], minlength=1) > 0
        self.columns = np.flatnonzero(used)
        renumbered = np.cumsum(used, dtype=np.int32)[np.where(splits, nodes.column, 0)] - 1
        self.nodes = nodes._replace(column=renumbered)
        self.starts, self.output = np.asarray(self.starts, np.int64), np.asarray(self.output, np.int64)
        self.intercept = np.asarray(self.intercept, np.float64)
        self._largest_sum = self._find_largest_sum()

    @property
    def sources(self) -> Array:
        """The estimator's input column behind each encoded column."""
        return self.encoding.sources(self.columns)

    def tolerance(self) -> float:
        """How far the library's own sum may lie from the exact one through rounding alone."""
        trees = np.bincount(self.output, minlength=1).max()
        return float(self._largest_sum * max(self.epsilon * (4 + np.sqrt(trees)), 1e-11))

    def _find_largest_sum(self) -> float:
        leaves = reduce(np.maximum, np.abs(self.nodes.value).T)  # far faster than a maximum along the short axis
        leaves = np.where(self.nodes.left < 0, leaves, 0)
        largest = np.maximum.reduceat(leaves, self.starts[:-1]) if len(self.output) else leaves
        return float(np.bincount(self.output, largest, 1).max() + np.abs(self.intercept).max())


def join(trees: list[Nodes]) -> tuple[Nodes, Array]:
    """Trees given one by one, as `TreeEnsemble` holds them: the nodes, and where each tree starts."""
    return Nodes(*map(np.concatenate, zip(*trees, strict=True))), np.cumsum([0, *(len(tree.left) for tree in trees)])
