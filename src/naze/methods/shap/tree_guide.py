"""The part of a probability's Shapley values that Tree SHAP gives exactly.

The background is cut into strata of similar score. Between a row's score and a stratum's, the link has some mean
slope J. Against that stratum, the game link(score) is J score plus a remainder. The first term's values are J times
the exact values of the score, so only the small remainder is sampled. Any J leaves the estimate unbiased.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from naze.masking.tree_rows import TreeMixer
from naze.runtime.arrays import Array
from naze.trees.tree_shap import TreeShapley

N_STRATA = 12
MAX_WORK = 2e9
"""Splits times background rows beyond which exact values of the score would cost more than they save."""


@dataclass
class Guidance:
    """For some rows: the exact part of their values, and what to take from the payoffs to leave the remainder."""

    known: Array  # (rows, players, k)
    slopes: Array  # (rows, strata, scores, k)
    scores: Array  # (rows, scores)
    strata: Array  # (background rows,)

    def part_of(self, rows: Array, references: Array, scores: Array) -> Array:
        slopes = self.slopes[rows, self.strata[references]]
        return np.asarray(np.einsum("ms,msk->mk", scores - self.scores[rows], slopes))


class Guide:
    def __init__(self, mixer: TreeMixer, explained: Callable[[Array], Array], reuse: bool) -> None:
        """``mixer``'s pool is the background. ``explained`` maps the model's own outputs to those explained."""
        self.explained, n = explained, len(mixer.pool)
        self.scores = scores = mixer.scores(mixer.whole_rows(np.arange(n)))
        order = np.lexsort((scores.max(1), scores.argmax(1)))
        self.members = np.array_split(order, min(N_STRATA, n))
        self.strata = np.empty(n, np.intp)
        for stratum, members in enumerate(self.members):
            self.strata[members] = stratum
        outputs = np.arange(scores.shape[1])
        self.solvers = [
            TreeShapley(
                mixer.trees, mixer.owners, outputs, mixer.encoded[members], False, mixer.threads, reuse, N_STRATA
            )
            for members in self.members
        ]

    @staticmethod
    def helps(mixer: TreeMixer) -> bool:
        return not mixer.model.is_raw and len(mixer.trees.nodes.left) * len(mixer.pool) <= MAX_WORK

    def __call__(self, mixer: TreeMixer) -> Guidance:
        """For the rows that follow the background in ``mixer``'s pool."""
        n = len(self.scores)
        scores = mixer.scores(mixer.whole_rows(np.arange(n, len(mixer.pool))))
        slopes = np.stack([self._slopes(mixer, scores, self.scores[each].mean(0)) for each in self.members], 1)
        known = np.zeros((len(scores), mixer.n_players, slopes.shape[-1]))
        for stratum, (solve, members) in enumerate(zip(self.solvers, self.members, strict=True)):
            known[:, solve.players] += solve(mixer.encoded, lambda _: None) @ slopes[:, stratum] * (len(members) / n)
        return Guidance(known, slopes, scores, self.strata)

    def _slopes(self, mixer: TreeMixer, scores: Array, centre: Array, step: float = 1e-3) -> Array:
        """The link's Jacobian, averaged along the way from ``centre`` to each row."""
        total: Array = np.zeros(())
        for share in (0.125, 0.375, 0.625, 0.875):
            point = centre + share * (scores - centre)
            here, *moved = (self.explained(mixer.linked(point + by)) for by in (0, *(step * np.eye(len(centre)))))
            total = total + (np.stack(moved, 1) - here[:, None]) / step / 4
        return total
