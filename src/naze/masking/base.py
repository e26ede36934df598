"""What every masker does: turn coalitions of players into the model's outputs."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from naze.data.table import Table
from naze.runtime.arrays import Array
from naze.runtime.validation import check_flags


@dataclass(frozen=True, kw_only=True)
class MaskOptions:
    """How an image or a text is cut into players, and what stands in for an absent one.

    Attributes:
        default_segments: The method's own choice, where the user made none.
        settled: Each input's segments or spans of words, where an earlier result has fixed them.
        settled_by_input: The same for a network with several inputs, by their names or positions.
    """

    segments: Any = None
    n_segments: int | None = None
    fill: Any = None
    bag: bool = False
    default_segments: str = "slic"
    settled: Sequence[Array] | None = None
    settled_by_input: Mapping[Any, Sequence[Array] | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_flags(bag=self.bag)


class Masker:
    """Some inputs, each played against some references. A coalition says which players keep the input's own value."""

    n_players: int

    def payoffs(self, inputs: Array, references: Array, coalitions: Array) -> Array:
        """(coalitions, outputs)."""
        raise NotImplementedError

    def active(self, position: int, references: Array) -> Array:
        """(references, players): the players that can matter for one input."""
        return np.ones((len(references), self.n_players), bool)


class TableMasker(Masker):
    """Made from a background, whose rows are the references. Its payoffs are the model's own outputs."""

    def for_rows(self, table: Table) -> Self:
        """The masker of some rows. What was learnt from the background is shared."""
        masker = copy(self)
        masker._take(table)
        return masker

    def _take(self, table: Table) -> None:
        raise NotImplementedError
