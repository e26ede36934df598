"""Morris's effects and Sobol's indices: sensitivity over the whole range of the data."""

from dataclasses import dataclass

import numpy as np

from naze.problem import Problem
from naze.results.importance import Importance
from naze.runtime.arrays import Array
from naze.runtime.batching import BATCH_CELLS, batches
from naze.runtime.errors import warn
from naze.runtime.progress import Progress
from naze.solvers.control import widening

SCRAMBLES = 16
"""Independent quasi-random designs, whose spread gives the Sobol indices' standard errors."""
HEAVY_TAIL = 0.1
"""A column has one if the rows too rare for a design to reach hold more than this share of its variance."""
TAIL_DRAWS = 0.25
"""The share of the draws that such columns together spend by their rows' squared distance from the mean."""
TOLERANCE, MOST_ROWS = 0.05, 4_000_000
"""The standard error that the total indices aim at, and the model rows up to which a run grows to reach it."""
FEW_POINTS = 10
"""A sum that is under so many times its largest term rests on too few points for the designs' spread to show."""
CORNERS = 64


class Cube:
    """The model on the unit cube, each side being one feature's values in order."""

    def __init__(self, problem: Problem, bar: Progress) -> None:
        self.problem, self.bar = problem, bar
        self.mixer = problem.mixer()
        self.p = len(problem.rows.players)
        self.columns = [problem.rows.column(members[0]) for members in problem.rows.players.members]
        keys = [column.numbers if column.is_ordered else column.factors[0] for column in self.columns]
        self.orders = np.stack([np.argsort(key, kind="stable") for key in keys], 1)

    def radial(self, a: Array, b: Array) -> tuple[Array, Array, Array]:
        """The outputs at ``a``, at ``b``, and at ``a`` with each feature in turn from ``b``: (p, n, k)."""
        ours, theirs = (np.take_along_axis(self.orders, (each * len(self.orders)).astype(int), 0) for each in (a, b))
        swaps = np.vstack([np.zeros(self.p, bool), np.ones(self.p, bool), np.eye(self.p, dtype=bool)])
        found = []
        for part in batches(len(a), BATCH_CELLS // swaps.size):
            index = np.where(swaps, theirs[part, None], ours[part, None])
            outputs = self.problem.target.of(self.mixer.gather(index.reshape(-1, self.p)))
            found.append(outputs.reshape(*index.shape[:2], -1))
            self.bar.advance(len(index))
        by_swap = np.concatenate(found).swapaxes(0, 1)
        return by_swap[0], by_swap[1], by_swap[2:]

    def importance(self, method: str, unit: str, values: Array, errors: Array, **details: Array) -> Importance:
        target, names = self.problem.target, self.problem.rows.players.names
        details = {name: target.squeezed(each) for name, each in details.items()}
        notes = {"error_covers": "sampling the inputs"}
        values, errors = target.squeezed(values), target.squeezed(errors)
        return Importance(values, errors, names, target.names, method, unit, details, notes)


def morris(cube: Cube, n: int, rng: np.random.Generator) -> Importance:
    """Radial steps across half of each feature's quantiles (Morris 1991; Campolongo et al. 2011)."""
    start = rng.random((n, cube.p))
    end = (start + 0.5) % 1
    before, _, after = cube.radial(start, end)
    effects = (after - before) / (end - start).T[..., None]
    sizes = np.abs(effects)
    errors = sizes.std(1, ddof=1) / np.sqrt(n)
    details = {"mean": effects.mean(1), "sigma": effects.std(1, ddof=1)}
    return cube.importance("mean |elementary effect|", cube.problem.unit, sizes.mean(1), errors, **details)


class _Tails:
    """Importance sampling of heavy tails, whose few rows an even design mostly misses and sometimes overweights."""

    def __init__(self, cube: Cube, n_points: int) -> None:
        n_rows = len(cube.orders)
        beyond_reach = n_rows // n_points
        heavy = {}
        for j, column in enumerate(cube.columns):
            numbers = column.numbers[cube.orders[:, j]]
            is_finite = np.isfinite(numbers)
            if not is_finite.any():
                continue
            squares = np.where(is_finite, numbers - numbers[is_finite].mean(), 0) ** 2
            if np.sort(squares)[n_rows - beyond_reach :].sum() > HEAVY_TAIL * squares.sum():
                heavy[j] = squares / squares.sum()
        share = TAIL_DRAWS / max(len(heavy), 1)
        self.chances = {j: (1 - share) / n_rows + share * each for j, each in heavy.items()}

    def tilted(self, points: Array) -> tuple[Array, Array]:
        """The points moved toward the tails, and the weights that make up for it."""
        points = points.copy()
        weights = np.ones(len(points))
        for j, chances in self.chances.items():
            ranks = np.searchsorted(np.cumsum(chances)[:-1], points[:, j])
            points[:, j] = (ranks + 0.5) / len(chances)
            weights /= len(chances) * chances[ranks]
        return points, weights


@dataclass(frozen=True)
class _Sums:
    """Over one design's points, each (features, outputs). ``largest`` is the largest term of ``in_all``."""

    alone: Array
    in_all: Array
    variance: Array
    largest: Array


def _sums(cube: Cube, tails: _Tails, points: Array) -> _Sums:
    """The estimators of Saltelli et al. 2010."""
    starts, start_weights = tails.tilted(points[:, : cube.p])
    ends, end_weights = tails.tilted(points[:, cube.p :])
    weights = start_weights * end_weights
    a, b, mixed = cube.radial(starts, ends)
    a, b, mixed = a - a[0], b - a[0], mixed - a[0]  # so that a constant leaves no rounding behind
    mean = weights @ (a + b) / (2 * weights.sum())
    jumps = weights[:, None] * (mixed - a) ** 2 / 2
    return _Sums(
        alone=weights @ ((b - mean) * (mixed - a)),
        in_all=jumps.sum(1),
        variance=weights[None] @ ((a - mean) ** 2 + (b - mean) ** 2) / 2,
        largest=jumps.max(1),
    )


def sobol(cube: Cube, n: int, rng: np.random.Generator, may_grow: bool) -> Importance:
    """From the sums of all designs: a mean of their ratios would be biased."""
    from scipy.stats import qmc

    power = int(np.log2(n // SCRAMBLES))
    tails = _Tails(cube, 1 << power)
    most_designs = max(MOST_ROWS // ((cube.p + 2) << power), SCRAMBLES) if may_grow else SCRAMBLES
    designs: list[_Sums] = []
    at_corners = None
    while len(designs) < most_designs:
        for _ in range(min(max(len(designs), SCRAMBLES), most_designs - len(designs))):
            designs.append(_sums(cube, tails, qmc.Sobol(2 * cube.p, seed=rng).random_base2(power)))
        if at_corners is None:
            corners = rng.choice([0, 1 - 1e-12], (CORNERS, 2 * cube.p))
            at_corners = _sums(cube, tails, corners).largest
        variances = np.array([each.variance for each in designs])
        total, error = _pooled_ratio(np.array([each.in_all for each in designs]), variances)
        least_error = _least_error(designs, at_corners)
        error = error.clip(least_error, 1)
        if error.max() <= TOLERANCE:
            break
    first, first_error = _pooled_ratio(np.array([each.alone for each in designs]), variances)
    details = {"first_order": first.clip(0, 1), "first_order_std_error": first_error.clip(least_error, 1)}
    found = cube.importance("total Sobol index", "share of the variance", total.clip(0, 1), error, **details)
    found.diagnostics["converged"] = bool(error.max() <= TOLERANCE)
    if not found.diagnostics["converged"]:
        found.diagnostics["note"] = "not converged"
        warn(
            f"Sobol's indices did not converge within {len(designs) << power:,} points: a standard error is "
            f"{error.max():.2g}, where {TOLERANCE} is the aim. Rare inputs may hold much of the variance. "
            "Set a larger n_samples."
        )
    return found


def _least_error(designs: list[_Sums], at_corners: Array) -> Array:
    """What one more point could change, for the indices that rest on few points or none. For the others it is 0.

    A feature that moved nothing in the designs may yet do so at the corners of the cube, where all are extreme.
    """
    in_all = np.sum([each.in_all for each in designs], 0)
    variance = np.sum([each.variance for each in designs], 0)
    largest = np.max([each.largest for each in designs], 0)
    jump = np.where(in_all > 0, largest, at_corners).max(0)
    share = (jump / np.maximum(np.maximum(variance, jump), 1e-300))[0]
    rests_on_few = (in_all <= FEW_POINTS * largest) | (FEW_POINTS * share > 1)
    return np.where(rests_on_few, share, 0)


def _pooled_ratio(parts: Array, wholes: Array) -> tuple[Array, Array]:
    """The ratio of the sums over the designs, and its error from leaving out each in turn. Of no variance it is 0."""

    def ratio(part: Array, whole: Array) -> Array:
        return np.asarray(part / np.where(whole > 0, whole, np.inf))

    left_out = ratio(parts.sum(0) - parts, wholes.sum(0) - wholes)
    error = left_out.std(0) * np.sqrt(len(parts) - 1) * widening(len(parts) - 1)
    return ratio(parts.sum(0), wholes.sum(0)), error
