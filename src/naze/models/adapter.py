"""How to call each kind of estimator, and what its numbers mean."""

from functools import cached_property
from typing import Any

from naze.data.table import Table
from naze.runtime.arrays import Array


class Adapter:
    """A plain function from a table to numbers; the subclasses know one library each.

    ``raw`` is the score before the last link, in ``raw_unit``. ``response`` is what comes after the link:
    a classifier's probabilities, or the prediction of anything else.
    """

    def __init__(self, estimator: Any, threads: int) -> None:
        self.estimator, self.threads = estimator, threads

    @cached_property
    def feature_names(self) -> list[str] | None:
        return None

    @cached_property
    def n_features(self) -> int | None:
        return None

    @cached_property
    def classes(self) -> list[Any] | None:
        return None

    @cached_property
    def raw_unit(self) -> str:
        return "prediction"

    @cached_property
    def categories(self) -> dict[int, list[Any] | None]:
        """The columns that the estimator itself treats as categories, with their labels where it keeps them."""
        return {}

    @property
    def has_unplaced_categories(self) -> bool:
        """Whether the estimator has category columns that it cannot point to."""
        return False

    @property
    def wants_threads(self) -> bool:
        """Whether the estimator predicts on one core, and can safely be called from several threads."""
        return False

    def labels(self, table: Table) -> dict[int, list[Any] | None]:
        """The labels behind the codes of each category column of ``table``; empty if it holds codes already."""
        return self.categories

    def check_known(self, table: Table, column: int, codes: Array) -> None:
        """Refuse labels that the library refuses. A code of -1 is a missing or unseen label."""

    def output_names(self, k: int) -> list[str]:
        return ["output"] if k == 1 else [f"output {j}" for j in range(k)]

    def spelling(self, name: str) -> str:
        """A column name as the estimator stores it."""
        return name

    def raw(self, table: Table) -> Any:
        return self.response(table)

    def response(self, table: Table) -> Any:
        return self.estimator(table.native)
