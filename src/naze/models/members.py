"""The models inside a wrapper, each as a `Model` of its own."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np

from naze.data.groups import Players
from naze.data.table import SparseTable, Table
from naze.models.model import Model
from naze.models.outputs import check_totals
from naze.models.sklearn import pipeline
from naze.models.sklearn.compositions import Composition
from naze.models.sklearn.wrappers import composition_of
from naze.runtime.arrays import Array
from naze.runtime.batching import evenly_spaced
from naze.runtime.errors import MismatchError, ModelError, NazeError
from naze.runtime.libraries import stock_name

CHECKED_ROWS = 32
ROUNDING = 1e-4
"""The share of an output by which a wrapper that computes in 32 bits may miss naze's sum."""


@dataclass(frozen=True)
class InnerPlayers:
    """The players of the columns that the members receive, and the user's player behind each."""

    players: Players
    outer: Array


class Members:
    """``wrapper``'s estimator as a function of ``models``, which all receive what its steps give."""

    def __init__(self, wrapper: Model, composition: Composition) -> None:
        self.wrapper, self.combine = wrapper, composition.combine
        self.is_sum, self.shares = composition.is_sum, composition.shares
        self.models = [
            Model(part.model, "raw" if part.raw else None, wrapper.threads, wrapper.batch_size)
            for part in composition.parts
        ]

    def tables(self, transformed: Table) -> list[Table]:
        """The rows for each member. Some wrappers fit their members on bare arrays."""
        takes_array = [_was_fitted_on_an_array(model) for model in self.models]
        has_names = transformed.named and not isinstance(transformed, SparseTable)
        if not any(takes_array) or not has_names or transformed.cells.dtype == object:
            return [transformed] * len(self.models)
        array = Table(transformed.cells)
        return [array if each else transformed for each in takes_array]

    def pass_on_trials(self) -> None:
        """Let the members' unknown steps be tried on the same rows as the wrapper's."""
        for position, model in enumerate(self.models):
            if self.wrapper.trials is not None and _has_unknown_step(model):
                with suppress(ModelError):  # rows that only give the columns
                    self.wrapper.trials.pass_on(model, partial(self._received, position))

    def _received(self, position: int, table: Table) -> Table:
        return self.tables(self.wrapper.transform(table))[position]

    def players(self, players: Players, width: int) -> InnerPlayers:
        """For the ``width`` columns that the wrapper's steps give."""
        if not self.wrapper.steps:
            return InnerPlayers(players, np.arange(len(players)))
        owners = self.wrapper.owners(players, width, np.arange(width))
        groups: dict[str, list[str | int]] = {}
        for column, owner in enumerate(owners.tolist()):
            groups.setdefault(players.names[owner], []).append(column)
        inner = Players([str(column) for column in range(width)], groups)
        return InnerPlayers(inner, owners[[columns[0] for columns in inner.members]])

    def behind_steps(self) -> list[Model]:
        """Each member with the wrapper's steps before its own, so that it takes the user's columns."""
        joined = [copy(model) for model in self.models]
        for model in joined:
            if self.wrapper.steps:
                model.steps = [*self.wrapper.steps, *model.steps]
                model.feature_names, model.n_features = self.wrapper.feature_names, self.wrapper.n_features
            if model.members is not None:
                model.members = copy(model.members)
                model.members.wrapper = model
        return joined

    def given_by(self, position: int, own: Array) -> Array:
        """What the wrapper takes of a member's (n, k) own outputs: of two classes, only the second."""
        model = self.models[position]
        if own.shape[1] != 2 or len(model.adapter.classes or ()) != 2:
            return own
        return own[:, 1:] if model.unit == "probability" else own[:, 1:] - own[:, :1]

    def outputs(self, own: list[Array]) -> Array:
        """The wrapper's own outputs, from each member's."""
        return self.combine([self.given_by(position, each) for position, each in enumerate(own)])

    def as_sum(self, widths: list[int]) -> tuple[list[Array], Array]:
        """Of a sum whose members give so many columns: a (columns, k) matrix for each, and the constant."""
        cuts = np.cumsum(widths)[:-1]
        found = self.combine(np.hsplit(np.eye(sum(widths) + 1, sum(widths)), cuts))
        return np.split(found[:-1] - found[-1], cuts), found[-1]

    def check(self, own: Array, transformed: Table) -> None:
        """Compare outputs that were made from the members' with the wrapper's own, on some of the rows."""
        rows = evenly_spaced(len(own), CHECKED_ROWS)
        theirs = self.wrapper.estimate(transformed.rows(rows))
        if theirs.shape != own[rows].shape:
            raise MismatchError("its members give other outputs than it does")
        check_totals(own[rows], theirs, ROUNDING * max(np.abs(theirs).max(), self.wrapper.unit == "probability"))


def _was_fitted_on_an_array(model: Model) -> bool:
    """Only scikit-learn's own classes are sure to keep the names that they saw."""
    first = model.steps[0] if model.steps else model.estimator
    return bool(stock_name(first) and model.n_features and not model.feature_names)


def _has_unknown_step(model: Model) -> bool:
    inside = [] if model.members is None else model.members.models
    return pipeline.has_unknown_step(model.steps) or any(map(_has_unknown_step, inside))


def open_wrapper(model: Model) -> Members | None:
    if model.adapter.has_trees:
        return None
    composition = composition_of(model.estimator, raw=model.unit not in ("probability", "prediction"))
    if composition is None or not composition.can_open:
        return None
    try:
        return Members(model, composition)
    except NazeError:  # a member that naze could not explain by itself
        return None
