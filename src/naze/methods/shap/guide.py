"""What guides the sampling of a probability or a wrapper: the exact values of the scores behind it.

The background is cut into strata of similar output. Between a row's scores and a stratum's, the model has some mean
slopes. Those times the scores' exact values against the stratum are most of the answer, and `naze.solvers.chains`
samples the rest. A deep forest's values are themselves estimated, and their error is carried on. Where a member can
only be called, an additive fit to its outputs stands in.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from naze.data.table import SparseTable, Table
from naze.masking.linear_rows import LinearMixer
from naze.masking.marginal import AdditiveControl, MarginalMasker
from naze.masking.mixed_rows import TableMixer
from naze.masking.tree_rows import TreeMixer
from naze.methods.shap.engine import Question
from naze.methods.shap.sampled import Task
from naze.methods.shap.scores import Chains, Source, in_lanes, outputs_from, snapped, sources_of
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS
from naze.runtime.errors import UnsupportedModelError
from naze.solvers import chains
from naze.solvers.arrivals import Curve
from naze.solvers.chains import MOST_PLAYERS, Guidance
from naze.solvers.control import widening
from naze.solvers.games import Estimate, Games
from naze.trees.dealt_shap import N_HALVED, DealtShapley, is_worth_estimating
from naze.trees.kernels.simd import aligned
from naze.trees.layout import LANES
from naze.trees.tree_shap import CHUNK_ROWS, TreeShapley

N_STRATA, N_DEEP_STRATA = 12, 5
MOST_SCORES = 256
STEP_ROUNDING = 1e-6
"""Of a probability that is summed from steps in 32 bits."""
MAX_WORK = 2e9
"""Nodes times background rows beyond which exact values of a score take seconds to prepare."""

type Solvers = list[TreeShapley | DealtShapley] | Array | None
"""What gives a source's values: Tree SHAP against each stratum, or the strata's mean parts in a linear score."""


def _is_deep(source: Source) -> bool:
    return isinstance(source.mixer, TreeMixer) and is_worth_estimating(source.mixer.trees, len(source.mixer.pool))


def stratified(outputs: Array, n_strata: int) -> list[Array]:
    """About so many strata of rows, in the order of their (rows, k) outputs.

    An unusual output makes much of every value, so such rows get smaller strata. None reaches across the widest gap.
    """
    order = np.lexsort((outputs.max(1), outputs.argmax(1)))
    distances = np.abs(outputs[order] - outputs.mean(0)).sum(1)
    ends = np.cumsum(distances + (distances.mean() or 1))
    cuts = np.searchsorted(ends, ends[-1] * np.arange(1, n_strata) / n_strata)
    widest = np.abs(np.diff(outputs[order], axis=0, prepend=outputs[order[:1]])).sum(1).argmax()
    return np.split(order, np.setdiff1d([*cuts, widest], 0))


class Guide:
    """``masker``'s pool is the background, with the outputs ``empty``."""

    cap = 30_000_000  # where a few mixed rows fall in a rare class, they are met once in thousands of draws

    def __init__(self, masker: MarginalMasker, empty: Array, question: Question) -> None:
        n = len(empty)
        everyone = np.arange(masker.n_players)
        self.players = np.unique(np.concatenate([source.used for source in sources_of(masker.mixer, everyone)]))
        self.numbers = np.searchsorted(self.players, everyone)  # among those that are used, which alone take part
        sources = sources_of(masker.mixer, self.numbers)
        if not 0 < len(self.players) <= MOST_PLAYERS or all(isinstance(source.mixer, TableMixer) for source in sources):
            raise UnsupportedModelError("it has no scores that could guide the sampling")
        scores = [source.scores_of(np.arange(n)) for source in sources]
        self.scores = np.hstack(scores)
        if self.scores.shape[1] > MOST_SCORES:
            raise UnsupportedModelError("it has too many scores to guide the sampling")
        ends = np.cumsum([each.shape[1] for each in scores])
        self.places = [slice(end - each.shape[1], end) for end, each in zip(ends, scores, strict=True)]
        n_strata = N_DEEP_STRATA if any(map(_is_deep, sources)) else N_STRATA
        self.strata = stratified(empty, n_strata)
        self.centres = self._by_stratum(self.scores)
        self.limits, self.spread = (self.scores.min(0), self.scores.max(0)), self.scores.std(0)
        self.solvers = [self._solvers(source, question, i, len(sources)) for i, source in enumerate(sources)]
        has_none = [each is None for each in self.solvers]
        self.inexact = np.flatnonzero(np.repeat(has_none, np.diff(ends, prepend=0)))
        self.stand_in: AdditiveControl | None = None
        if len(self.inexact) and not isinstance(masker.background, SparseTable):
            self.stand_in = AdditiveControl(masker.players, masker.background, self.scores[:, self.inexact])
            self.stand_in_means = np.array([self.stand_in(each)[:, self.players].mean(0) for each in self.strata])

    def _by_stratum(self, of_rows: Array) -> Array:
        return np.array([of_rows[stratum].mean(0) for stratum in self.strata])

    def _solvers(self, source: Source, question: Question, position: int, n_sources: int) -> Solvers:
        mixer = source.mixer
        if isinstance(mixer, LinearMixer):
            return self._by_stratum(mixer.pool)
        if isinstance(mixer, TableMixer):
            return None
        trees, owners, threads = mixer.trees, source.players[mixer.owners], mixer.threads
        backgrounds = [mixer.encoded[stratum] for stratum in self.strata]
        if not _is_deep(source) and len(trees.nodes.left) * len(mixer.pool) <= MAX_WORK:
            options = False, threads, question.reused, len(backgrounds) * n_sources
            return [TreeShapley(trees, owners, mixer.outputs, each, *options) for each in backgrounds]
        if trees.symmetric:
            return None
        seeds = np.random.SeedSequence([question.seed, position]).generate_state(len(backgrounds)).tolist()
        return [
            DealtShapley(trees, owners, mixer.outputs, each, pairs=False, threads=threads, reuse=False, seed=seed)
            for each, seed in zip(backgrounds, seeds, strict=True)
        ]

    @property
    def cells_per_row(self) -> int:
        """At least so many that Tree SHAP takes a batch in one chunk, and keeps nothing between chunks."""
        return max(2 * len(self.strata) * len(self.players) * len(self.spread), BATCH_CELLS // CHUNK_ROWS)

    def for_rows(self, masker: MarginalMasker, table: Table) -> "GuidedRows":
        return GuidedRows(self, masker, table)


class GuidedRows:
    """The rows of ``table``, which follow the background in ``masker``'s pool."""

    def __init__(self, guide: Guide, masker: MarginalMasker, table: Table) -> None:
        self.guide, self.masker, self.first = guide, masker, len(guide.scores)
        self.sources = sources_of(masker.mixer, guide.numbers)
        rows = self.first + np.arange(len(table))
        self.scores = np.hstack([source.scores_of(rows) for source in self.sources])
        # (rows, strata, players, scores): the scores' values against each stratum.
        self.known = np.zeros((len(table), len(guide.strata), len(guide.players), self.scores.shape[1]))
        self.errors = np.zeros(self.known.shape)
        for (mixer, players), place, solvers in zip(self.sources, guide.places, guide.solvers, strict=True):
            if isinstance(mixer, LinearMixer) and isinstance(solvers, np.ndarray):
                self.known[:, :, players, place] = mixer.pool[rows, None] - solvers
            elif isinstance(mixer, TreeMixer) and isinstance(solvers, list):
                for stratum, solve in enumerate(solvers):
                    self._solve(solve, mixer.encoded, stratum, place)

    def _solve(self, solve: TreeShapley | DealtShapley, encoded: Array, stratum: int, place: slice) -> None:
        if isinstance(solve, TreeShapley):
            values = solve(encoded, lambda _: None)
        else:
            values, variance = solve(encoded, lambda _: None)
            self.errors[:, stratum, solve.players, place] = np.sqrt(variance) * widening(N_HALVED)
        self.known[:, stratum, solve.players, place] = values

    def estimate(self, task: Task) -> Estimate:
        guidance = self._guidance(task.row, task.explained, task.games)
        return chains.estimate(task.games, guidance, task.budget, task.adaptive, task.rng)

    def _guidance(self, row: int, explained: Callable[[Array], Array], games: Games) -> Guidance:
        guide = self.guide
        payoffs = partial(self._payoffs, explained)
        can_matter = games.can_matter[guide.players] if len(guide.inexact) else self.known[row].any((0, 2))
        slopes = self._slopes(row, payoffs)
        known = self.known[row] @ slopes
        # The scores of one source may err together, and sources err apart.
        variance = sum((self.errors[row, ..., each] @ np.abs(slopes[:, each])) ** 2 for each in guide.places)
        further = np.zeros_like(slopes[:, :0])
        if guide.stand_in is not None:
            further = slopes[:, guide.inexact]
            known -= guide.stand_in_means @ further
        slopes[:, guide.inexact] = 0
        slopes = np.concatenate([slopes, further], 1)
        return Guidance(
            players=guide.players,
            can_matter=can_matter,
            strata=guide.strata,
            scores=guide.scores,
            steps=partial(self._steps, row, slopes.shape[1]),
            lanes=LANES,
            payoffs=payoffs,
            slopes=slopes,
            known=known,
            variance=np.asarray(variance),
            curve=self._curve(row, payoffs),
        )

    def _limits(self, row: int) -> tuple[Array, Array]:
        """Of the scores that are known to occur."""
        low, high = self.guide.limits
        return np.minimum(low, self.scores[row]), np.maximum(high, self.scores[row])

    def _curve(self, row: int, payoffs: Callable[[Array], Array]) -> Curve:
        if self.scores.shape[1] > 1:
            return Curve.none(len(self.guide.strata))
        low, high = self._limits(row)
        return Curve.of(payoffs, low.item(), high.item(), self.known[row, ..., 0])

    def _steps(self, row: int, n_controls: int, references: Array, times: Array) -> Array:
        guide = self.guide
        orders = Chains(self.first + row, references, times, lambda of: self.masker.active(row, of)[:, guide.players])
        steps, starts = aligned((n_controls, *times.shape), np.float32), guide.scores[references]
        for source, place in zip(self.sources, guide.places, strict=True):
            orders.add_steps(source, starts[:, place], self.scores[row, place], steps[place])
        if guide.stand_in is not None:
            steps[starts.shape[1] :] = in_lanes(-guide.stand_in(references)[:, guide.players], times.shape[2])
        return steps

    def _payoffs(self, explained: Callable[[Array], Array], scores: Array) -> Array:
        places = zip(self.sources, self.guide.places, strict=True)
        of_sources = (snapped(source.mixer, scores[:, place], STEP_ROUNDING) for source, place in places)
        return explained(outputs_from(self.masker.mixer, of_sources))

    def _slopes(self, row: int, payoffs: Callable[[Array], Array]) -> Array:
        """(strata, scores, k), averaged along the way from each stratum to the row.

        The differences are wide, since a calibration may be a staircase, and keep to scores that are known to occur.
        """
        guide, scores = self.guide, self.scores[row]
        low, high = self._limits(row)
        shares = (np.arange(4)[:, None, None, None] + 0.5) / 4
        points = guide.centres[:, None] + shares * (scores - guide.centres[:, None])
        moves = np.diag(0.15 * guide.spread + 0.1 * np.abs(scores - guide.centres).mean(0))
        ends = np.clip([points - moves, points + moves], low, high)
        below, above = payoffs(ends.reshape(-1, len(scores))).reshape(*ends.shape[:-1], -1)
        widths = (ends[1] - ends[0]).diagonal(0, 2, 3)[..., None]
        return np.asarray(((above - below) / np.where(widths > 0, widths, np.inf)).mean(0))
