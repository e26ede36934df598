"""What is asked of a SHAP algorithm for tables, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from naze.data.groups import Players
from naze.data.table import Table
from naze.models.model import Model
from naze.models.target import Target, choose_target
from naze.runtime.arrays import Array
from naze.runtime.validation import check_choice, check_count, check_flags, choices_of

type Advance = Callable[[float], None]
type Algorithm = Literal["auto", "tree", "linear", "exact", "kernel"]
type Absent = Literal["marginal", "tree_path", "conditional"]
type Dependence = Literal["gaussian", "copula", "neighbours"]


@dataclass(frozen=True, kw_only=True)
class ShapOptions:
    """Those of the public functions' options that only SHAP has."""

    method: Algorithm = "auto"
    absent: Absent | None = None
    dependence: Dependence | None = None
    groups: Any = None
    owen: bool = False
    pairs: bool = False
    n_samples: int | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, choices_of(Algorithm))
        check_choice("absent", self.absent, (None, *choices_of(Absent)))
        check_choice("dependence", self.dependence, (None, *choices_of(Dependence)))
        check_count("n_samples", self.n_samples)
        check_flags(owen=self.owen, interactions=self.pairs)


@dataclass(frozen=True, kw_only=True)
class Question:
    """The quantity wanted, settled before any algorithm is chosen, and the means allowed."""

    model: Model
    players: Players
    background: Table | None
    absent: Absent
    dependence: str | None  # the model of the data, where absent features are conditional
    unions: Array | None  # each player's group, for Owen values
    asked: Any  # the user's target
    pairs: bool
    n_samples: int | None
    seed: int
    reused: bool  # whether more calls will follow
    checks_once: bool  # on made-up rows, and not on the rows of each call
    may_estimate: bool = False  # whether an algorithm that is exact but slow may give way to an estimate
    n_parts: int = 1  # if more, the background is one of so many parts of the user's, and rough values will do

    def target(self, k: int) -> Target:
        """For a model of ``k`` own outputs."""
        return choose_target(self.asked, self.model.outputs(k))


@dataclass
class Answer:
    """For one batch: values (n, p[, p], k), their errors unless exact, and the (n, k) outputs explained.

    ``own`` are the model's own outputs, if the engine had to call it on these rows.
    """

    values: Array
    prediction: Array
    std_error: Array | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)
    own: Array | None = None


class Engine(Protocol):
    method: str
    target: Target
    base: Array  # (k,)
    cells_per_row: int  # the working memory that one row takes

    def __call__(self, table: Table, advance: Advance, pick: Array | None, check: bool = True) -> Answer:
        """``pick`` is each row's own output, where the others need not be computed.

        Without ``check``, an engine that has read the model's insides need not call the model.
        """


def for_all_players(values: Array, players: Array, n_players: int) -> Array:
    """From the (rows, players[, players], k) values of some ``players``. The others get zero."""
    if np.array_equal(players, np.arange(n_players)):
        return values
    n_axes = values.ndim - 2
    full = np.zeros((len(values), *[n_players] * n_axes, values.shape[-1]))
    full[np.ix_(np.arange(len(values)), *[players] * n_axes)] = values
    return full
