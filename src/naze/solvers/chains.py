"""Values of a game that is a function of a few scores, whose own values are known.

A draw is one reference and one random order of the players, taken forwards and backwards. The references are cut into
strata. Against one stratum, the game is some slopes times the scores plus a remainder. The first term's values are
known, so it serves as a control variate, and only the remainder is left to chance. Any slopes leave that unbiased.
Where there is only one score, `naze.solvers.arrivals` gives a second control.

Draws come in pairs, each pair from its own equal stretch of a stratum, and the differences within pairs give the
standard error. After the first round, the strata whose remainders vary most get most of the draws.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from naze.runtime.arrays import Array
from naze.solvers import chain_sums
from naze.solvers.arrivals import Curve, fill_luck
from naze.solvers.control import allot, shortfall_of, unseen, widening
from naze.solvers.games import Estimate, Games

FIRST_PAIRS, LEAST_PAIRS = 192, 24
EVEN_SHARE = 0.3
"""Of the draws, which go evenly to the strata whatever they need."""
PATIENCE = 2_000_000
"""Payoffs beyond which an adaptive run goes on only while it is on course to converge within its budget."""
MOST_PLAYERS = 30_000  # times have 16 bits
ROUND_CELLS = 1 << 19
"""Steps that are worked on at once."""


@dataclass(frozen=True, kw_only=True)
class Guidance:
    """What is known of one input's games.

    Attributes:
        players: Those that the scores depend on. All axes of players below run over these.
        can_matter: Which of them may have a value.
        strata: The references of each, in an order in which neighbours are alike.
        scores: (references, scores): those of each reference.
        steps: From references and the times at which the players join, (blocks, players, lanes), to what each player
            adds then to each score, and after those to any further controls: (controls, blocks, players, lanes).
        lanes: Of a block. A pair of draws takes four.
        payoffs: From (cells, scores) to (cells, k).
        slopes: (strata, controls, k).
        known: (strata, players, k): the mean of the slopes times the steps.
        variance: Of ``known``, where that is itself an estimate.
        curve: The payoffs along the score, if there is only one.
    """

    players: Array
    can_matter: Array
    strata: list[Array]
    scores: Array
    steps: Callable[[Array, Array], Array]
    lanes: int
    payoffs: Callable[[Array], Array]
    slopes: Array
    known: Array
    variance: Array
    curve: Curve


def least_budget(n_players: int) -> int:
    return LEAST_PAIRS * _pair_cost(n_players)


def _pair_cost(n_players: int) -> int:
    """The most payoffs that a pair of draws can take."""
    return 4 * max(n_players - 1, 1)


def estimate(games: Games, guidance: Guidance, budget: int, adaptive: bool, rng: np.random.Generator) -> Estimate:
    """Values within ``budget`` payoffs. If ``adaptive``, it stops as soon as they have converged."""
    found = _Sampler(replace(games, n_players=len(guidance.players)), guidance, rng).run(budget, adaptive)
    values, errors = np.zeros((2, *games.shape))
    values[guidance.players], errors[guidance.players] = found.values, found.std_error
    return replace(found, values=values, std_error=errors)


class _Sampler:
    def __init__(self, games: Games, guidance: Guidance, rng: np.random.Generator) -> None:
        self.games, self.guidance, self.rng = games, guidance, rng
        self.sizes = np.array([len(stratum) for stratum in guidance.strata])
        self.shares, self.references = self.sizes / len(games), np.concatenate(guidance.strata)
        self.moments = np.zeros((len(self.sizes), len(games.full), 10, games.n_players))
        self.pairs = np.zeros(len(self.sizes), int)
        self.rows = 0
        self.fixed_variance = np.tensordot(self.shares**2, guidance.variance, 1)  # which no draws lessen
        self.gain = games.full - games.empty.mean(0)

    def run(self, budget: int, adaptive: bool) -> Estimate:
        games, wanted, spread = self.games, FIRST_PAIRS, np.ones(len(self.sizes))
        cost, per_block = _pair_cost(games.n_players), self.guidance.lanes // 4
        at_first = min(budget, PATIENCE) if adaptive else budget
        affordable = at_first // cost
        while True:
            n_pairs = min(wanted, affordable) // per_block * per_block
            self._draw(allot(n_pairs, self.pairs, EVEN_SHARE / len(self.sizes), spread))
            observed, least, spread = self._result()
            found = observed.with_least_error(least, self.guidance.can_matter)
            shortfall = shortfall_of(games, observed, found, self.n_pairs * cost / at_first)
            found = replace(found, std_error=np.sqrt(found.std_error**2 + self.fixed_variance))
            needed = self.rows * shortfall**2
            if (fixed := replace(found, std_error=np.sqrt(self.fixed_variance)).shortfall(games)) < 0.95:  # in reach
                needed /= 1 - fixed**2
                shortfall = max(shortfall, min(found.shortfall(games), 1.2))
            limit = budget if needed <= budget else at_first
            affordable = (limit - self.rows) // cost
            if (adaptive and shortfall <= 1) or affordable < LEAST_PAIRS or self.n_pairs >= limit:
                return replace(found, limit=limit)
            growth = min(max(shortfall**2, 1.1), 3) if adaptive else 4
            wanted = max(int(self.n_pairs * (growth - 1)), 2 * LEAST_PAIRS)

    @property
    def n_pairs(self) -> int:
        return int(self.pairs.sum())

    def _draw(self, pairs: Array) -> None:
        strata = np.repeat(np.arange(len(pairs)), 2 * pairs)
        stretch = np.arange(len(strata)) // 2 - (np.cumsum(pairs) - pairs)[strata]
        places = ((stretch + self.rng.random(len(strata))) * (self.sizes / np.maximum(pairs, 1))[strata]).astype(int)
        places = np.minimum(places, self.sizes[strata] - 1) + (np.cumsum(self.sizes) - self.sizes)[strata]
        width = self.games.n_players * max(self.guidance.slopes.shape[1:])
        size = max(ROUND_CELLS // (width * self.guidance.lanes), 1) * self.guidance.lanes // 2
        for start in range(0, len(strata), size):
            self._play(self.references[places[start : start + size]], strata[start : start + size])
        self.pairs += pairs

    def _play(self, references: Array, strata: Array) -> None:
        games, guidance, n, p = self.games, self.guidance, len(references), self.games.n_players
        orders, times = np.zeros((n, p), np.int16), np.empty((2 * n // guidance.lanes, p, guidance.lanes), np.int16)
        chain_sums.shuffle(self.rng.random((n, p), np.float32), orders, times)
        steps, counts = guidance.steps(references, times), np.empty(n, np.int64)
        starts, leads = guidance.scores[references], guidance.curve.leads
        n_scores, luck = starts.shape[1], np.zeros((len(games.full), n, leads.shape[1]))
        if luck.size:
            fill_luck(guidance.curve, steps[0], orders, starts.ravel(), strata, luck)
        chain_sums.keep_movers(steps[:n_scores], orders, counts)
        scores = np.empty((n_scores, 2 * int(np.maximum(counts - 1, 0).sum())))
        chain_sums.fill_scores(steps, orders, counts, starts, scores)
        payoffs = guidance.payoffs(scores.T) if scores.size else np.empty((0, len(games.full)))
        values = np.zeros((len(games.full), n, p))
        ends = np.ascontiguousarray(games.empty[references]), np.ascontiguousarray(games.full)
        chain_sums.fill_values(orders, counts, np.ascontiguousarray(payoffs), *ends, values)
        chain_sums.add_moments(values, steps, guidance.slopes, luck, leads, strata, self.moments)
        self.rows += len(payoffs)

    def _result(self) -> tuple[Estimate, Array, Array]:
        """The estimate; for each output, what one more draw as large as the largest would change; each stratum's need.

        Each value also gets factors of its own on the two controls, by regression.
        """
        moments = self.moments.transpose(2, 0, 3, 1)
        _, _, rr, rc, cc, largest, _, rm, cm, mm = moments  # each (strata, players, k)
        weights = (self.shares / (2 * self.pairs))[:, None, None]
        known = np.tensordot(self.shares, self.guidance.known, 1)
        mean_r, mean_c, mean_m = (weights * moments[[0, 1, 6]]).sum(1)
        on_c, on_m = _factors(mean_c - known, mean_m, *(weights**2 * moments[[3, 4, 7, 8, 9]]).sum(1))
        values = known + mean_r - on_c * (mean_c - known) - on_m * mean_m
        scatter = np.maximum(rr + on_c * (on_c * cc - 2 * rc) + on_m * (on_m * mm - 2 * rm + 2 * on_c * cm), 0)
        variance = (weights**2 * scatter).sum(0)
        is_idle = np.abs(values) <= 1e-12 * np.abs(values).max(0)
        variance = ~is_idle * (variance + unseen(variance, self.n_pairs, (0,))) * widening(self.n_pairs - 1) ** 2
        values = np.where(is_idle, 0, values)
        # What is left of the gap to the known total goes where the estimate is least sure.
        claim = variance + self.fixed_variance + 1e-12 * values**2
        claim = np.where(claim.sum(0) > 0, claim, 1)
        correction = (self.gain - values.sum(0)) * claim / claim.sum(0)
        error = np.sqrt(np.maximum(variance, correction**2 - self.fixed_variance))
        found = Estimate(values + correction, error, self.rows, min(2 * self.n_pairs, len(self.games)))
        urgency = (variance / (variance.max() + 1e-300)) ** 2
        spread = self.shares * np.sqrt((scatter * urgency).sum((1, 2)) / self.pairs + 1e-300)
        return found, (weights * largest).max((0, 1)) / 1.96, spread


def _factors(off_c: Array, off_m: Array, rc: Array, cc: Array, rm: Array, cm: Array, mm: Array) -> tuple[Array, Array]:
    """Of r on c, and on what c leaves of m. The controls' means lie ``off_c`` and ``off_m`` from their true ones.

    A control that hardly varied in the sample would extrapolate wildly, so each is held to have varied by that much.
    """
    cc = np.maximum(cc, off_c**2 / 16 + 1e-300)
    r_on_c, m_on_c = rc / cc, cm / cc
    least = (off_m - m_on_c * off_c) ** 2 / 16 + 1e-6 * mm + 1e-300
    on_m = (rm - r_on_c * cm) / np.maximum(mm - m_on_c * cm, least)
    return r_on_c - m_on_c * on_m, on_m
