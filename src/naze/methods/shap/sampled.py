"""SHAP for any model, from its predictions alone: exact where that is cheap, and otherwise sampled."""

from collections.abc import Callable, Generator, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from naze.data.groups import Players
from naze.data.table import SparseTable, Table
from naze.masking.base import TableMasker
from naze.masking.marginal import AdditiveControl, MarginalMasker
from naze.masking.mixed_rows import Mixer, TableMixer
from naze.masking.mixing import mixer_for, reading_mixer
from naze.methods.shap.engine import Advance, Answer, Question
from naze.methods.shap.scores import sources_of
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ArgumentError, UnsupportedModelError
from naze.runtime.seeds import generator_for
from naze.runtime.threads import parallel, serial_blas
from naze.solvers import exact, plan
from naze.solvers.driver import drive
from naze.solvers.games import TOLERANCE, Estimate, Games

DEFAULT_CAP = 200_000
"""Model rows for one input, where ``n_samples`` is left out; more only if the features need more."""
AUTO_EXACT = 20_000


class Task(NamedTuple):
    """One row to be sampled. ``explained`` maps the model's own outputs to its payoffs."""

    row: int
    games: Games
    explained: Callable[[Array], Array]
    budget: int
    adaptive: bool
    rng: np.random.Generator


class RowSampler(Protocol):
    def estimate(self, task: Task) -> Estimate: ...


class Sampler(Protocol):
    """A way to sample that reads the scores behind the output, which makes a model row far cheaper."""

    cap: int
    """In place of `DEFAULT_CAP`."""

    @property
    def cells_per_row(self) -> int: ...

    def for_rows(self, masker: MarginalMasker, table: Table) -> RowSampler: ...


class BlackBoxEngine:
    """``method`` is "exact", "kernel", or else the cheaper of the two. Only "auto" may walk a model's trees."""

    def __init__(self, question: Question, method: str) -> None:
        self.question = question
        model = question.model
        players = question.players
        background = question.background
        assert background is not None
        self.method = self._settle(method, len(background)) if question.n_parts == 1 else "kernel"
        self.own = own = model(background)
        self.target = question.target(own.shape[1])
        self.empty = self.target.of(own)
        self.base = self.empty.mean(0)
        self.cells_per_row = 8 * background.width
        self.mixer: Mixer | None = None
        self.masker = self._masker(background, inside=method == "auto")
        self.control: AdditiveControl | None = None
        is_marginal = self.method == "kernel" and question.dependence is None
        self.plays_all = is_marginal and model.trials is not None and model.trials.found_rare_rule
        self.guide = None if self.plays_all else self._guide()
        if self.guide is not None:
            self.cells_per_row = max(self.cells_per_row, self.guide.cells_per_row)
        self.budget = self._budget()
        sampled = self.method == "kernel" and len(background) >= 50
        if sampled and self.guide is None and not isinstance(background, SparseTable):
            self.control = AdditiveControl(players, background, self.empty)

    def _budget(self) -> int:
        """The most model rows for one input. The parts of a background together get half as many as the whole."""
        question = self.question
        least = plan.least_budget(len(question.players), question.pairs)
        cap = self.guide.cap if self.guide and not self.calls_model else DEFAULT_CAP
        for_all = plan.budget_for_all(len(self.own), len(question.players), question.pairs) if self.plays_all else 0
        budget = question.n_samples or max(cap, 4 * least, for_all)
        return budget if question.n_parts == 1 else max(budget // (2 * question.n_parts), least)

    @property
    def calls_model(self) -> bool:
        """Whether mixed rows go to the user's own code, which is called from one thread only."""
        if self.mixer is None:
            return True
        sources = sources_of(self.mixer, np.arange(len(self.question.players.columns)))
        return any(isinstance(source.mixer, TableMixer) for source in sources)

    def _guide(self) -> Sampler | None:
        """Where exact values of the model's scores answer the same question."""
        question, masker = self.question, self.masker
        is_plain = self.method == "kernel" and question.unions is None and not question.pairs
        if not is_plain or not isinstance(masker, MarginalMasker) or isinstance(masker.mixer, TableMixer):
            return None
        from naze.methods.shap.guide import Guide
        from naze.solvers.chains import least_budget

        if question.n_samples is None or question.n_samples >= least_budget(len(question.players)):
            with suppress(UnsupportedModelError):
                return Guide(masker, self.empty, question)
        return None

    def _settle(self, method: str, n_background: int) -> str:
        question, p = self.question, len(self.question.players)
        rows = exact.cost(np.array([p]), question.unions) * n_background
        if method == "exact":
            what = f"{p} features against {n_background:,} background rows"
            exact.check_cost(rows, what, "Use method='kernel', groups=, or a smaller background.")
            if rows > (question.n_samples or rows):
                raise ArgumentError(f"Exact values of {what} may need {rows:,.0f} model rows. Leave out n_samples.")
        if method in ("exact", "kernel"):
            return method
        return "exact" if rows <= (question.n_samples or AUTO_EXACT) else "kernel"

    def _masker(self, background: Table, inside: bool) -> TableMasker:
        question, model, players = self.question, self.question.model, self.question.players
        if question.dependence is None:
            self.mixer = (reading_mixer if inside else TableMixer)(model, players, background)
            return MarginalMasker(self.mixer, players, background)
        from naze.masking import conditional

        if question.dependence == "gaussian":
            return conditional.GaussianMasker(model, players, background)
        if question.dependence == "copula":
            self.mixer = mixer_for(model, Players(players.columns), background, inside)
            return conditional.CopulaMasker(self.mixer, players, background)
        self.mixer = mixer_for(model, players, background, inside)
        return conditional.NeighbourMasker(self.mixer, players, background, question.seed, question.n_parts)

    def batch(self, table: Table, pick: Array | None) -> "Batch":
        return Batch(self, table, pick)

    def __call__(self, table: Table, advance: Advance, pick: Array | None, check: bool = True) -> Answer:
        question, n = self.question, len(table)
        batch = self.batch(table, pick)
        values, errors = np.zeros((2, n, *[len(question.players)] * (1 + question.pairs), len(self.target)))
        rows, sampled, limits = np.zeros((3, n), int)
        shortfalls = np.zeros(n)
        enumerated = np.zeros(n, bool)
        finished = batch.solve(slice(None))
        threads = 1 if self.calls_model else min(question.model.threads, n)
        if threads > 1:
            chunks = parallel(lambda part: list(batch.solve(part)), batches(n, min(8, n // threads)), threads)
            finished = chain.from_iterable(chunks)
        with serial_blas() if threads > 1 else nullcontext():  # its idle threads spin, and take the cores
            for row, (estimate, shortfall) in finished:
                shortfalls[row] = shortfall
                values[row, ..., batch.kept(row)] = estimate.values
                errors[row, ..., batch.kept(row)] = estimate.std_error
                rows[row] = estimate.rows
                limits[row] = estimate.limit or self.budget
                sampled[row] = estimate.references
                enumerated[row] = estimate.enumerated
                advance(1)
        if self.method == "exact":
            return Answer(values, batch.prediction, None, {"model_rows": rows})
        notes = {
            "model_rows": rows,
            "background_sampled": sampled,
            "converged": shortfalls <= 1,
            "error": shortfalls * TOLERANCE,
            "enumerated": enumerated,
            "row_limit": limits,
        }
        return Answer(values, batch.prediction, errors, notes)


class Batch:
    """Some rows, as games for the solvers."""

    def __init__(self, engine: BlackBoxEngine, table: Table, pick: Array | None) -> None:
        self.engine, self.table, self.pick = engine, table, pick
        self.own = engine.question.model(table)
        self.prediction = engine.target.of(self.own)
        self.masker = engine.masker.for_rows(table)
        self.guided: RowSampler | None = None
        if engine.guide is not None and isinstance(self.masker, MarginalMasker) and self.samples():
            self.guided = engine.guide.for_rows(self.masker, table)

    def samples(self) -> bool:
        """Whether some row may have to be sampled."""
        return True

    def kept(self, row: int) -> slice:
        """The outputs that this row needs."""
        return slice(None) if self.pick is None else slice(self.pick[row], self.pick[row] + 1)

    def explained(self, row: int, own: Array) -> Array:
        """This row's payoffs, from some of the model's own outputs."""
        return np.asarray(self.engine.target.of(own)[:, self.kept(row)])

    def solve(self, part: slice) -> Iterator[tuple[int, tuple[Estimate, float]]]:
        """Each row's estimate and its shortfall, as they finish."""
        plays = ((row, self.play(row)) for row in range(len(self.table))[part])
        return drive(plays, self.payoffs, self.engine.question.model.batch_rows(self.table))

    def payoffs(self, rows: Array, references: Array, masks: Array) -> Array:
        given = self.engine.target.of(self.masker.payoffs(rows, references, masks))
        return given if self.pick is None else np.take_along_axis(given, self.pick[rows, None], 1)

    def games(self, row: int) -> Games:
        engine, question, kept = self.engine, self.engine.question, self.kept(row)
        active, full = partial(self.masker.active, row), self.prediction[row, kept]
        games = Games(len(question.players), engine.empty[:, kept], full, active, question.pairs, question.unions)
        games.tolerance *= question.n_parts
        games.plays_all = engine.plays_all
        if (control := engine.control) is not None:
            games.control = lambda references: control(references)[..., kept]
        return games

    def play(self, row: int) -> Generator[tuple[Array, Array], Array, tuple[Estimate, float]]:
        engine, question, games = self.engine, self.engine.question, self.games(row)
        if engine.method == "exact":
            return (yield from exact.enumerate_games(games)), 0.0
        seed, adaptive = question.seed, question.n_samples is None
        rng = generator_for(seed, self.table.row(row))
        if self.guided is None or plan.should_enumerate(games, engine.budget, adaptive):
            estimate = yield from plan.estimate(games, engine.budget, adaptive, rng, seed)
        else:
            estimate = self.guided.estimate(
                Task(row, games, partial(self.explained, row), engine.budget, adaptive, rng)
            )
        return estimate, estimate.shortfall(games)
