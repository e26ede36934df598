"""A model that is a sum of tables, each over the bins of a few columns."""

from collections.abc import Callable
from dataclasses import dataclass

from naze.data.table import Table
from naze.runtime.arrays import Array


@dataclass(frozen=True)
class Lookup:
    columns: tuple[int, ...]
    values: Array  # an axis for each column's bins, then one for the outputs
    cover: Array  # the training weight in each cell


@dataclass(frozen=True)
class Lookups:
    """``cells`` gives, for some rows, (tables, rows): the flat position of the cell that each row falls in."""

    tables: list[Lookup]
    intercept: Array
    cells: Callable[[Table], Array]
