"""The loss of one forest, read from its leaves: for all coalitions where they are few, or else along random orders."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import cast

import numpy as np

from naze.data.table import Table
from naze.masking.base import TableMasker
from naze.masking.marginal import MarginalMasker
from naze.masking.tree_rows import TreeMixer
from naze.methods.shap.sampled import BlackBoxEngine, Task
from naze.methods.shap.scores import snapped
from naze.runtime.arrays import Array
from naze.solvers import exact, passes
from naze.solvers.games import Estimate
from naze.trees.kernels import coalitions, terms

MOST_REFERENCES = 400
MOST_LEAF_MASKS = 1 << 25
MOST_SCORES = 1 << 20
"""For one row. Beyond either, sampling is quicker than reading all coalitions from the trees."""


def all_coalitions(engine: BlackBoxEngine) -> "AllCoalitions | None":
    """For a forest with few players, and leaves few enough to compare with every background row."""
    mixer = engine.mixer
    if not isinstance(mixer, TreeMixer) or not _has_few_masks(mixer, MOST_LEAF_MASKS):
        return None
    is_small = mixer.n_players <= coalitions.MOST_PLAYERS and len(mixer.intercept) << mixer.n_players <= 1 << 22
    return AllCoalitions(mixer, engine.question.n_samples) if is_small else None


def term_guide(engine: BlackBoxEngine) -> "TermGuide | None":
    """For one score of a forest, against so few background rows that playing all is quicker than a sample."""
    mixer, n = engine.mixer, len(engine.own)
    if not isinstance(mixer, TreeMixer) or engine.method != "kernel" or len(mixer.intercept) > 1:
        return None
    is_small = n <= MOST_REFERENCES and mixer.n_players <= terms.MOST_PLAYERS
    is_affordable = (engine.question.n_samples or np.inf) >= passes.least_budget(n, mixer.n_players, terms.ORDERS)
    return TermGuide(mixer) if is_small and is_affordable and _has_few_masks(mixer, MOST_LEAF_MASKS // 4) else None


def _has_few_masks(mixer: TreeMixer, most: int) -> bool:
    return 0 < sum(len(program.splits) for program in mixer.programs) * len(mixer.pool) <= most


def _mixer_of(masker: TableMasker) -> TreeMixer:
    return cast(TreeMixer, cast(MarginalMasker, masker).mixer)


def _payoffs(mixer: TreeMixer, explained: Callable[[Array], Array], scores: Array) -> Array:
    """(m,), from (m,) or (m, scores)."""
    return explained(mixer.linked(snapped(mixer, scores.reshape(len(scores), len(mixer.intercept)), 1e-13)))[:, 0]


class AllCoalitions:
    """``mixer`` has the background as its pool. A ``masker`` has the rows too."""

    def __init__(self, mixer: TreeMixer, n_samples: int | None) -> None:
        self._coalitions = coalitions.Coalitions(mixer.programs, mixer.intercept, mixer.encoded)
        self._references = np.arange(len(mixer.pool))
        self._limit = min(MOST_SCORES // len(mixer.intercept), n_samples or MOST_SCORES)

    def are_few(self, masker: TableMasker, row: int) -> bool:
        return exact.cost(masker.active(row, self._references).sum(1)) <= self._limit

    def solve(self, masker: TableMasker, row: int, explained: Callable[[Array], Array]) -> Estimate:
        mixer = _mixer_of(masker)
        payoffs = partial(_payoffs, mixer, explained)
        values, spent = self._coalitions.shapley_values(mixer.encoded[row], mixer.n_players, payoffs)
        return Estimate(values[:, None], np.zeros((len(values), 1)), spent, len(self._references), enumerated=True)


class TermGuide:
    """Samples by `naze.solvers.passes`. ``mixer`` has the background as its pool."""

    cap = 2_000_000
    cells_per_row = 0

    def __init__(self, mixer: TreeMixer) -> None:
        self._mixer = mixer

    @cached_property
    def _read(self) -> tuple[terms.Terms, Array]:
        """Only once some row must be sampled."""
        mixer = self._mixer
        starts = mixer.scores_of(np.arange(len(mixer.pool)))[:, 0]
        return terms.Terms(mixer.programs, mixer.intercept, mixer.encoded), starts

    def for_rows(self, masker: MarginalMasker, table: Table) -> "_TermRows":
        return _TermRows(*self._read, _mixer_of(masker), len(table))


class _TermRows:
    """The last ``n`` rows of the mixer's pool. ``starts`` are the scores of the background before them."""

    def __init__(self, leaves: terms.Terms, starts: Array, mixer: TreeMixer, n: int) -> None:
        self._leaves, self._starts, self._mixer = leaves, starts, mixer
        self._ends = mixer.scores_of(len(starts) + np.arange(n))[:, 0]

    def estimate(self, task: Task) -> Estimate:
        leaves, starts, games = self._leaves, self._starts, task.games
        own = leaves.failed(self._mixer.encoded[task.row, None])[0]

        def walk(blocks: Array) -> passes.Walks:
            return passes.Walks(*leaves.walk(own, starts, blocks, games.n_players, int(task.rng.integers(1 << 63))))

        payoffs = partial(_payoffs, self._mixer, task.explained)
        return passes.estimate(games, starts, self._ends[task.row], walk, payoffs, task.budget, task.adaptive)
