"""Three ways from encoded rows to Tree SHAP values: exactly, from a sample of the background, or from one per tree."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol, cast

import numpy as np

from naze.methods.shap.engine import Advance, Question
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError
from naze.solvers.control import ControlledMean, unseen, widening
from naze.trees.combinations import CombinedEnsemble, CombinedShapley
from naze.trees.dealt_combinations import DealtCombinations
from naze.trees.dealt_shap import N_HALVED, DealtShapley, rows_per_tree
from naze.trees.ensemble import TreeEnsemble
from naze.trees.tree_shap import TreeShapley

type _Exact = Callable[..., TreeShapley | CombinedShapley]
type _Dealt = Callable[..., DealtShapley | DealtCombinations]
N_SHARES = 16
"""A sampled background is cut into this many equal shares, whose spread gives the standard error."""


@dataclass(frozen=True)
class TreeQuestion:
    """A `Question` in the terms of the trees."""

    question: Question
    trees: TreeEnsemble
    owners: Array  # the player behind each encoded column
    needed: Array  # of the model's own outputs
    weights: Array  # (needed, the target's columns)

    def exact(self, background: Array | None, siblings: int = 1) -> TreeShapley | CombinedShapley:
        question, prepared = self.question, self.trees.prepared
        threads = question.model.threads
        n_players = len(question.players) if siblings == 1 else None  # the values of a lone solver are the result
        plain = partial(TreeShapley, n_players=n_players)
        solver = cast(_Exact, CombinedShapley if isinstance(self.trees, CombinedEnsemble) else plain)
        build = partial(solver, self.trees, self.owners, self.needed, background, question.pairs, threads)
        if prepared is None or background is not None or question.reused:
            return build(question.reused, siblings)
        key = (self.owners.tobytes(), self.needed.tobytes(), question.pairs, threads, n_players)
        if (shapley := prepared.get(key)) is None:
            prepared.clear()
            shapley = prepared[key] = build(reuse=True)
        return shapley

    @cached_property
    def asks_for_the_needed(self) -> bool:
        return np.array_equal(self.weights, np.eye(len(self.weights)))

    def of_target(self, values: Array) -> Array:
        if self.asks_for_the_needed:
            return values
        return np.tensordot(values, self.weights, 1) if self.weights.size > 1 else values * self.weights[0, 0]


@dataclass
class Solution:
    values: Array  # (rows, players used[, players used], the target's columns)
    totals: Array  # (rows, needed): the outputs that the trees were read to give
    std_error: Array | None = None
    notes: dict[str, Any] = field(default_factory=dict)


class TreeSolver(Protocol):
    players: Array  # at least those that some tree tests
    mean: Array  # of the needed outputs, with every player absent
    copies: int  # of the values, in the working memory

    def __call__(self, encoded: Array, advance: Advance) -> Solution: ...


def _over_players(values: Array) -> tuple[int, ...]:
    return tuple(range(1, values.ndim - 1))


class ExactSolver:
    """``outputs`` are the model's own for the ``background``."""

    copies = 1

    def __init__(self, asked: TreeQuestion, background: Array | None = None, outputs: Array | None = None) -> None:
        self.asked, self.shapley = asked, asked.exact(background)
        self.players = self.shapley.players
        self.mean = self.shapley.means if outputs is None else outputs.mean(0)
        # Its own sums are then the result, and need no memory beside it.
        self.fills_result = isinstance(self.shapley, TreeShapley) and asked.asks_for_the_needed

    def __call__(self, encoded: Array, advance: Advance) -> Solution:
        values = self.shapley(encoded, advance)
        return Solution(self.asked.of_target(values), self.mean + values.sum(_over_players(values)))


class SampleSolver:
    """From ``n_samples`` background rows. How far a share's mean output lies from the whole's is a control."""

    copies = N_SHARES

    def __init__(self, asked: TreeQuestion, background: Array, outputs: Array, n_samples: int) -> None:
        if n_samples < N_SHARES:
            raise ArgumentError(f"n_samples must be at least {N_SHARES} to give a standard error; got {n_samples}.")
        self.asked, self.n_drawn = asked, n_samples - n_samples % N_SHARES
        self.sampled = self.n_drawn / len(background)
        drawn = np.random.default_rng(asked.question.seed).choice(len(background), self.n_drawn, replace=False)
        shares = drawn.reshape(N_SHARES, -1)
        self.shapleys = [asked.exact(background[share], N_SHARES) for share in shares]
        self.players = self.shapleys[0].players
        self.mean, self.share_means = outputs.mean(0), outputs[shares].mean(1)

    def __call__(self, encoded: Array, advance: Advance) -> Solution:
        by_share = np.array([each(encoded, lambda done: advance(done / N_SHARES)) for each in self.shapleys])
        players = _over_players(by_share[0])
        totals = self.share_means.mean(0) + by_share.mean(0).sum(players)
        by_share = self.asked.of_target(by_share)
        surplus = (self.share_means - self.mean) @ self.asked.weights
        estimator = ControlledMean()
        estimator.add(by_share, surplus.reshape(N_SHARES, *[1] * (by_share.ndim - 2), -1))
        values, error = estimator.result(by_share[0].sum(players) + surplus[0], self.sampled)
        return Solution(values, totals, error, {"background_sampled": self.n_drawn})


class DealtSolver:
    """From each tree's own sample of the background."""

    copies = 4

    def __init__(self, asked: TreeQuestion, background: Array) -> None:
        question = asked.question
        self.asked, self.rows_per_tree = asked, rows_per_tree(asked.trees)
        dealt = cast(_Dealt, DealtCombinations if isinstance(asked.trees, CombinedEnsemble) else DealtShapley)
        self.shapley = dealt(
            asked.trees,
            asked.owners,
            asked.needed,
            background,
            pairs=question.pairs,
            threads=question.model.threads,
            reuse=question.reused,
            seed=question.seed,
        )
        self.players, self.mean = self.shapley.players, self.shapley.background_outputs.mean(0)

    def __call__(self, encoded: Array, advance: Advance) -> Solution:
        values, variance = self.shapley(encoded, advance)
        players = _over_players(values)
        totals = self.shapley.sample_means + values.sum(players)
        variance += unseen(variance, self.rows_per_tree, players)
        # The gap between the samples' mean and the background's goes where the estimate is least sure.
        claim = (variance + 1e-12 * values**2) * (values != 0)
        claim = np.where(claim.sum(players, keepdims=True) > 0, claim, 1)
        values = values + (self.shapley.sample_means - self.mean) * claim / claim.sum(players, keepdims=True)
        error = np.tensordot(np.sqrt(variance) * widening(N_HALVED), np.abs(self.asked.weights), 1)
        notes = {"background_sampled": self.rows_per_tree, "for_each_tree": True}
        return Solution(self.asked.of_target(values), totals, error, notes)
