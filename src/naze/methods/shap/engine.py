"""What is asked of a SHAP algorithm, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from naze.data.groups import Players
from naze.data.table import Table
from naze.models.model import Model
from naze.models.target import Target
from naze.runtime.arrays import Array

Advance = Callable[[float], None]


@dataclass(frozen=True)
class Question:
    """The quantity wanted, settled before any algorithm is chosen, and the means allowed."""

    model: Model
    players: Players
    background: Table | None
    absent: str
    dependence: str | None  # the model of the data, where absent features are conditional
    unions: Array | None  # each player's group, for Owen values
    target: Any
    pairs: bool
    n_samples: int | None
    random_state: int
    prepared: bool  # asked by an `Explainer`, which checks once on probe rows, and not on the rows of each call
    reused: bool  # whether more calls will follow


@dataclass
class Answer:
    """For one batch: values (n, p[, p], k), their errors unless exact, and the (n, k) outputs explained."""

    values: Array
    prediction: Array
    std_error: Array | None = None
    diagnostics: dict[str, Any] = field(default_factory=dict)


class Engine(Protocol):
    method: str
    outputs: Target
    base: Array  # (k,)
    cells_per_row: int  # the working memory that one row takes

    def __call__(self, table: Table, advance: Advance, pick: Array | None) -> Answer:
        """``pick`` is each row's own output, where the others need not be computed."""
