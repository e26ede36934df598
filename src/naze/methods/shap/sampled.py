"""SHAP for any model, from its predictions alone: exact where that is cheap, and otherwise sampled."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from naze.data.groups import Players
from naze.data.table import SparseTable, Table, choose_rows
from naze.masking.base import TableMasker
from naze.masking.marginal import AdditiveControl, MarginalMasker
from naze.masking.mixed_rows import Mixer, TableMixer
from naze.masking.mixing import mixer_for
from naze.methods.shap.engine import Advance, Answer, Question
from naze.runtime.arrays import Array
from naze.runtime.batching import batches
from naze.runtime.errors import ArgumentError
from naze.runtime.seeds import generator_for
from naze.runtime.threads import parallel
from naze.solvers import exact, plan
from naze.solvers.driver import drive
from naze.solvers.games import TOLERANCE, Estimate, Games

if TYPE_CHECKING:
    from naze.masking.tree_rows import TreeMixer

DEFAULT_CAP = 200_000
"""Model rows for one input, where ``n_samples`` is left out; more only if the features need more."""
GUIDED_CAP = 15_000
"""The same where Tree SHAP gives most of the answer, so that a whole table is affordable."""
AUTO_EXACT = 20_000


class BlackBoxEngine:
    """``method`` is "exact", "kernel", or else the cheaper of the two. Only "auto" may walk a model's trees."""

    def __init__(self, question: Question, method: str) -> None:
        self.question = question
        model = question.model
        players = question.players
        background = question.background
        assert background is not None
        self.method = self._settle(method, len(background)) if question.n_parts == 1 else "kernel"
        own = model(background)
        self.target = question.target(own.shape[1])
        self.empty = self.target.of(own)
        self.base = self.empty.mean(0)
        self.cells_per_row = 8 * background.width
        self.mixer: Mixer | None = None
        self.masker = self._masker(background, inside=method == "auto")
        self.control, self.guide = None, None
        if self.method == "kernel" and (mixer := self._guiding_trees()) is not None:
            from naze.methods.shap.tree_guide import Guide

            self.guide = Guide(mixer, self.target.of, question.reused) if Guide.helps(mixer) else None
        self.budget = self._budget()
        sampled = self.method == "kernel" and len(background) >= 50
        if sampled and self.guide is None and not isinstance(background, SparseTable):
            self.control = AdditiveControl(players, background, self.empty)

    def _budget(self) -> int:
        """The most model rows for one input. The parts of a background together get half as many as the whole."""
        question = self.question
        least = plan.least_budget(len(question.players), question.pairs)
        budget = question.n_samples or max(GUIDED_CAP if self.guide else DEFAULT_CAP, 4 * least)
        return budget if question.n_parts == 1 else max(budget // (2 * question.n_parts), least)

    def _guiding_trees(self) -> Any:
        """The mixer, if it walks trees whose exact values answer the same question on the raw scale."""
        question = self.question
        plain = question.dependence is None and question.unions is None and not question.pairs
        return self.mixer if plain and not isinstance(self.mixer, TableMixer) else None

    def _settle(self, method: str, n_background: int) -> str:
        question, p = self.question, len(self.question.players)
        rows = exact.cost(np.array([p]), question.unions) * n_background
        if method == "exact":
            what = f"{p} features against {n_background:,} background rows"
            exact.check_cost(rows, what, "Use method='kernel', groups=, or a smaller background.")
            if rows > (question.n_samples or rows):
                raise ArgumentError(f"Exact values of {what} may need {rows:,.0f} model rows. Leave out n_samples.")
        return (
            method
            if method in ("exact", "kernel")
            else "exact"
            if rows <= (question.n_samples or AUTO_EXACT)
            else "kernel"
        )

    def _masker(self, background: Table, inside: bool) -> TableMasker:
        question, model, players = self.question, self.question.model, self.question.players
        if question.dependence is None:
            self.mixer = mixer_for(model, players, background, inside)
            return MarginalMasker(self.mixer, players, background)
        from naze.masking import conditional

        if question.dependence == "gaussian":
            return conditional.GaussianMasker(model, players, background)
        if question.dependence == "copula":
            self.mixer = mixer_for(model, Players(players.columns), background, inside)
            return conditional.CopulaMasker(self.mixer, players, background)
        self.mixer = mixer_for(model, players, background, inside)
        return conditional.NeighbourMasker(self.mixer, players, background, question.seed, question.n_parts)

    def __call__(self, table: Table, advance: Advance, pick: Array | None, check: bool = True) -> Answer:
        question, n = self.question, len(table)
        batch = _Batch(self, table, pick)
        values, errors = np.zeros((2, n, *[len(question.players)] * (1 + question.pairs), len(self.target)))
        rows, sampled = np.zeros((2, n), int)
        shortfalls = np.zeros(n)
        enumerated = np.zeros(n, bool)
        finished = batch.solve(slice(None))
        # The user's own code is called from one thread only. Trees that naze walks itself take all.
        threads = 1 if self.mixer is None or isinstance(self.mixer, TableMixer) else min(question.model.threads, n)
        if threads > 1:
            chunks = parallel(lambda part: list(batch.solve(part)), batches(n, min(8, n // threads)), threads)
            finished = chain.from_iterable(chunks)
        for row, (estimate, shortfall) in finished:
            shortfalls[row] = shortfall
            values[row, ..., batch.kept(row)] = estimate.values
            errors[row, ..., batch.kept(row)] = estimate.std_error
            rows[row] = estimate.rows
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
            "row_limit": self.budget,
        }
        return Answer(values, batch.prediction, errors, notes)


class _Batch:
    """Some rows, as games for the solvers."""

    def __init__(self, engine: BlackBoxEngine, table: Table, pick: Array | None) -> None:
        self.engine, self.table, self.pick = engine, table, pick
        self.prediction = engine.target.of(engine.question.model(table))
        self.masker = engine.masker.for_rows(table)
        self.mixer: Any = getattr(self.masker, "mixer", None)
        self.guidance = engine.guide(cast("TreeMixer", self.mixer)) if engine.guide else None

    def kept(self, row: int) -> slice:
        """The outputs that this row needs."""
        return slice(None) if self.pick is None else slice(self.pick[row], self.pick[row] + 1)

    def solve(self, part: slice) -> Iterator[tuple[int, tuple[Estimate, float]]]:
        """Each row's estimate and its shortfall, as they finish."""
        plays = ((row, self._play(row)) for row in range(len(self.table))[part])
        return drive(plays, self._payoffs, self.engine.question.model.batch_rows(self.table))

    def _payoffs(self, rows: Array, references: Array, masks: Array) -> Array:
        engine = self.engine
        if self.guidance is None:
            given = engine.target.of(self.masker.payoffs(rows, references, masks))
        else:
            scores = self.mixer.scores(choose_rows(masks, len(engine.empty) + rows, references))
            given = engine.target.of(self.mixer.linked(scores)) - self.guidance.part_of(rows, references, scores)
        return given if self.pick is None else np.take_along_axis(given, self.pick[rows, None], 1)

    def _games(self, row: int) -> Games:
        engine, question, kept = self.engine, self.engine.question, self.kept(row)
        active, full = partial(self.masker.active, row), self.prediction[row, kept]
        games = Games(len(question.players), engine.empty[:, kept], full, active, question.pairs, question.unions)
        games.tolerance *= question.n_parts
        if (control := engine.control) is not None:
            games.control = lambda references: control(references)[..., kept]
        if self.guidance is not None and engine.guide is not None:
            every = np.arange(len(games))
            games.empty = games.empty - self.guidance.part_of(np.array([row]), every, engine.guide.scores)[:, kept]
            games.known = self.guidance.known[row, :, kept]
        return games

    def _play(self, row: int) -> Generator[tuple[Array, Array], Array, tuple[Estimate, float]]:
        engine, question, games = self.engine, self.engine.question, self._games(row)
        if engine.method == "exact":
            return (yield from exact.enumerate_games(games)), 0.0
        seed = question.seed
        rng = generator_for(seed, self.table.row(row))
        estimate = yield from plan.estimate(games, engine.budget, question.n_samples is None, rng, seed)
        return replace(estimate, values=estimate.values + games.known), estimate.shortfall(games)
