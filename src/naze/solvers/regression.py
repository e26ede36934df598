"""Kernel SHAP with separate coalitions for every game, made unbiased by leaving each coalition out in turn.

Only the odd part of a game, y(S) = (v(S) - v(not S)) / 2, has Shapley values, so coalitions come in such pairs.
All single players are taken, and then pairs of every size without replacement, each with a known chance pi(S).

To these a surrogate g is fitted: the single players, plus all terms of order three under a prior that favours the
players whose single effects are large (kriging with a cubic kernel; compare OddSHAP, arXiv 2602.01399). With the
weights W of the Shapley value's definition, and e(S) the error at S of the fit that has not seen S,

    phi = phi(g) + sum over the pairs taken of W(S) [y(S) - g(S) + (1 / pi(S) - 1) e(S)].

However poor g is, that is right on average, sums to v(all) - v(none), and is exact once every pair is taken.
Its variance is the sum of W^2 e^2 (1 - pi) / pi^2 (Horvitz and Thompson 1952). A few terms often make most of
that, so the interval widens as one from so few draws does. The sum is zero if no pair taken showed an interaction, so
no error is given as less than the largest value in any one game, over the number of pairs.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import comb

from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.solvers.control import widening
from naze.solvers.games import QUIET_SHARE, Estimate, Games, Play

LEAST_LEVEL = 2.0
"""Pairs per active player below which permutations do better."""
NUGGET = 0.01
"""The prior's share for terms of order five and more."""
MOST_FITTED = 512
"""With more players, g has no higher terms: their fit takes memory as the square of the players."""
KEPT_DESIGNS, KEPT_BYTES = 128, 1 << 26
"""The most that is kept of designs, which the rows of a call share."""


class Design(NamedTuple):
    """One member of each pair. The first row has all players, and the single players follow in order."""

    subsets: Array
    chance: Array


def pair_counts(sizes: Array, level: float) -> Array:
    every = np.exp2(np.minimum(sizes, 62) - 1.0) - 1
    return np.asarray(np.minimum(np.floor(level * sizes), every).clip(0), int)


def cost(sizes: Array, level: float = LEAST_LEVEL) -> int:
    return int(2 * pair_counts(sizes, level).sum())


def _distinct(n: int, size: int, count: int, seed: int) -> Array:
    """The first ``count`` distinct pairs in a fixed random stream, so that asking for more only appends."""
    rng, found = np.random.default_rng([seed, n, size]), np.zeros((0, n), bool)
    while len(found) < count:
        keys = rng.random((min(count + 8, BATCH_CELLS // n), n))
        drawn = keys <= np.partition(keys, size - 1)[:, [size - 1]]
        found = np.vstack([found, drawn ^ ~drawn[:, :1] if 2 * size == n else drawn])
        packed = np.packbits(found, axis=1)
        found = found[np.sort(np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True)[1])]
    return found[:count]


class _RecentDesigns:
    """`design`, with the latest answers kept as far as they fit `KEPT_BYTES`."""

    def __init__(self) -> None:
        self._kept: dict[tuple[int, int, int], Design] = {}

    def __call__(self, n: int, n_pairs: int, seed: int) -> Design:
        key = n, n_pairs, seed
        if (found := self._kept.get(key)) is not None:
            return found
        found, size = design(*key), 0
        kept: dict[tuple[int, int, int], Design] = {}
        for other, each in ({key: found} | self._kept).items():
            size += each.subsets.nbytes + each.chance.nbytes
            if size > KEPT_BYTES or len(kept) == KEPT_DESIGNS:
                break
            kept[other] = each
        self._kept = kept  # replaced whole, so threads need no lock
        return found


_recent_design = _RecentDesigns()


def design(n: int, n_pairs: int, seed: int) -> Design:
    """Every size gets one pair, and the rest go by size^-1/2 (n - size)^-1/2. A larger design extends a smaller."""
    sizes = np.arange(2, n // 2 + 1)
    halved = 1 + (2 * sizes == n)
    totals, rate = comb(n, sizes) / halved, 1 / np.sqrt(sizes * (n - sizes)) / halved
    wanted = max(n_pairs - n, 0)
    ample = rate[totals >= wanted].sum()  # these sizes alone could take all the pairs, which bounds any size's share
    turns = (
        np.minimum(totals, wanted if not ample else np.minimum(wanted, wanted * rate / ample + 2)).round().astype(int)
    )
    stratum = np.repeat(np.arange(len(sizes)), turns)
    turn = np.arange(len(stratum)) - np.repeat(np.cumsum(turns) - turns, turns)
    stratum = stratum[np.argsort(turn / rate[stratum], kind="stable")[:wanted]]
    counts = np.bincount(stratum, minlength=len(sizes))
    drawn = np.empty((len(stratum), n), bool)
    for j in np.flatnonzero(counts):
        drawn[stratum == j] = _distinct(n, int(sizes[j]), counts[j], seed)
    fixed = np.vstack([np.ones(n, bool), np.eye(n, dtype=bool)[:n_pairs]])
    return Design(np.vstack([fixed, drawn]), np.r_[np.ones(len(fixed)), (counts / totals)[stratum]])


def regress(games: Games, budget: int, adaptive: bool, rng: np.random.Generator, seed: int) -> Play:
    """Spend ``budget``; or, if ``adaptive``, no more of it than convergence needs."""
    groups = [_SameSize(games, n, rng, seed) for n in np.unique(games.sizes[games.sizes > 0]).tolist()]
    highest = _affordable_level(games.sizes, budget)
    level = highest
    if adaptive:  # standard errors need some dozens of sampled pairs in all
        level = min(max(LEAST_LEVEL, 1 + 64 / max(games.sizes.sum(), 1)), highest)
    while True:
        values, spread = np.zeros(games.shape), np.zeros((*games.shape, 2))
        largest = np.zeros(len(games.full))
        for group in groups:
            yield from group.extend(int(pair_counts(np.array(group.n), level)))
            group.add(values, spread, largest)
        rows = cost(games.sizes, level)
        is_whole = all(group.is_whole for group in groups)
        seen = Estimate(values / len(games), _std_error(spread) / len(games), rows, len(games), is_whole)
        if is_whole:
            return seen
        estimate = seen.with_least_error(np.maximum(largest, np.abs(seen.values).max(0)) / (rows / 2), games.can_matter)
        if level >= highest:
            return estimate
        if seen.is_quiet(games) and level < (least := _affordable_level(games.sizes, QUIET_SHARE * budget)):
            level = least
        elif (shortfall := estimate.shortfall(games)) > 1:
            level = min(1 + (level - 1) * min(max(shortfall**1.5, 1.5), 4), highest)
        else:
            return estimate


def _std_error(spread: Array) -> Array:
    """From the sums of a variance's terms and of their squares, which say how many terms really count."""
    variance, squares = np.moveaxis(spread, -1, 0)
    degrees = np.divide(variance**2, squares, out=np.ones_like(variance), where=squares > 0)
    return np.asarray(np.sqrt(variance) * widening(degrees))


def _affordable_level(sizes: Array, budget: float) -> float:
    low, high = LEAST_LEVEL, float(budget)
    while high - low > 1e-3:
        middle = (low + high) / 2
        if cost(sizes, middle) <= budget:
            low = middle
        else:
            high = middle
    return low


class _SameSize:
    """The games with n active players. They share a design, each in its own random order of the players."""

    def __init__(self, games: Games, n: int, rng: np.random.Generator, seed: int) -> None:
        self.games, self.n, self.seed = games, n, seed
        self.references = np.flatnonzero(games.sizes == n)
        self.members = rng.permuted(games.members(self.references), axis=1)
        ends = np.broadcast_arrays(games.full, games.empty[self.references])
        self.payoffs = np.stack(ends, 1)[:, None]  # (games, pairs, the subset and its complement, k)

    @property
    def is_whole(self) -> bool:
        return bool(len(self.design.subsets) == 2 ** (self.n - 1))

    def extend(self, n_pairs: int) -> Play:  # type: ignore[return]
        games, self.design = self.games, _recent_design(self.n, n_pairs, self.seed)
        new = self.design.subsets[self.payoffs.shape[1] :]
        added = np.empty((len(self.members), len(new), 2, len(games.full)))
        for pairs in batches(len(new), games.request_rows // 2):
            both = np.stack([new[pairs], ~new[pairs]], 1).reshape(-1, self.n)
            for part in batches(len(self.members), games.request_rows // len(both)):
                payoffs = yield self.references[part].repeat(len(both)), games.coalitions(self.members[part], both)
                added[part, pairs] = payoffs.reshape(added[part, pairs].shape)
        self.payoffs = np.concatenate([self.payoffs, added], 1)

    def add(self, values: Array, spread: Array, largest: Array) -> None:
        """``largest``, for each output, rises to the size of a value in any game that is only sampled."""
        n_fitted = min(len(self.design.chance), max(4 * self.n, round(1024 / len(self.games) ** (1 / 3))))
        for part in batches(len(self.members), BATCH_CELLS // (n_fitted + self.n) ** 2):
            shares, *terms = _solve(self.design, self.payoffs[part], n_fitted)
            np.add.at(values, self.members[part], shares)
            np.add.at(spread, self.members[part], np.stack(terms, -1))
            if not self.is_whole:
                np.maximum(largest, np.abs(shares).max((0, 1)), out=largest)


def _solve(design: Design, payoffs: Array, n_fitted: int) -> tuple[Array, Array, Array]:
    """Values, variances and the sums of their squared terms, each (games, players, k).

    Pairs after the first ``n_fitted`` only correct the fit.
    """
    subsets, chance = design
    n, odd = subsets.shape[1], (payoffs[:, :, 0] - payoffs[:, :, 1]) / 2
    size = subsets.sum(1)
    share = 2 / comb(n, size)  # a pair stands for two coalitions

    def weights(rows: slice, factor: Array) -> Array:
        s = size[rows, None]
        return np.asarray(np.where(subsets[rows], 1 / s, -1 / np.maximum(n - s, 1)) * factor[rows, None]).T

    if (chance == 1).all():
        return weights(slice(None), share) @ odd, *np.zeros((2, len(odd), n, odd.shape[2]))
    # The chance underflows where the count of coalitions overflows, so their ratio comes from the counts drawn.
    inflated = np.where(chance == 1, share, 2 / np.bincount(size)[size] / (1 + (2 * size == n)))
    values, variance, squares = np.zeros((3, len(odd), n, odd.shape[2]))

    def correct(rows: slice, residual: Array, unseen: Array) -> None:
        values[...] += weights(rows, share) @ residual + weights(rows, inflated - share) @ unseen
        factors, misses = weights(rows, inflated * np.sqrt(1 - chance)) ** 2, unseen**2
        variance[...] += factors @ misses
        squares[...] += factors**2 @ misses**2

    fit: _Surrogate | _Line
    if n > MOST_FITTED:
        fit, n_fitted = _Line(odd[:, : n + 1]), 0
        at_once = BATCH_CELLS // (8 * n)
    else:
        fit = _Surrogate(2.0 * subsets[:n_fitted] - 1, odd[:, :n_fitted], _prior(payoffs, n))
        correct(slice(0, n_fitted), *fit.errors)
        at_once = BATCH_CELLS // (len(odd) * n_fitted)
    for part in batches(len(subsets) - n_fitted, at_once):
        rows = slice(part.start + n_fitted, part.stop + n_fitted)
        residual = odd[:, rows] - fit(2.0 * subsets[rows] - 1)
        correct(rows, residual, residual)
    return values + fit.shapley_values(), variance, squares


def _prior(payoffs: Array, n: int) -> Array:
    """Each player's share in the higher terms, from what it does alone and what it does last."""
    effects = np.abs(payoffs[:, 1 : n + 1] - payoffs[:, :1, ::-1]).sum((2, 3))
    effects += 0.1 * effects.mean(1, keepdims=True) + 1e-300
    return np.asarray(effects / effects.sum(1, keepdims=True))


class _Line:
    """g(u) = u . beta, from the pairs that are always taken: that of all players, and those of the single ones."""

    def __init__(self, odd: Array) -> None:
        singles = odd[:, 1:]
        self.beta = (singles - singles.mean(1, keepdims=True)) / 2 + odd[:, :1] / singles.shape[1]

    def __call__(self, signs: Array) -> Array:
        return np.asarray(signs @ self.beta)

    def shapley_values(self) -> Array:
        return np.asarray(2 * self.beta)


class _Surrogate:
    """g(u) = u . beta + sum_j alpha_j (sum_i theta_i u_i u_ji)^3 over signs u, for several games at once."""

    def __init__(self, signs: Array, odd: Array, theta: Array) -> None:
        h, n = signs.shape
        self.scaled = signs * theta[:, None]
        system = np.zeros((len(odd), h + n, h + n))
        system[:, :h, :h] = self._kernel(signs) + NUGGET * np.eye(h)
        system[:, :h, h:], system[:, h:, :h] = signs, signs.T
        inverse = np.linalg.inv(system)
        self.alpha, self.beta = np.split(inverse[:, :, :h] @ odd, [h], axis=1)
        self.errors = NUGGET * self.alpha, self.alpha / inverse.diagonal(0, 1, 2)[:, :h, None]  # Dubrule 1983

    def _kernel(self, signs: Array) -> Array:
        products = signs @ self.scaled.swapaxes(1, 2)
        return np.asarray(products * products * products)

    def __call__(self, signs: Array) -> Array:
        return np.asarray(self._kernel(signs) @ self.alpha + signs @ self.beta)

    def shapley_values(self) -> Array:
        """A sign is worth 2 to its player, and a product of three signs 2/3 to each."""
        a = self.scaled
        total, squares = a.sum(2, keepdims=True), (a * a).sum(2, keepdims=True)
        of_cubes = 2 * a * (2 * squares - a * a + (total - a) ** 2)
        return np.asarray(2 * self.beta + of_cubes.swapaxes(1, 2) @ self.alpha)
