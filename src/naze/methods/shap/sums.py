"""SHAP for a wrapper whose outputs are a weighted sum of its members': the same sum of their values."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from naze.data.table import Table
from naze.methods.shap.engine import Advance, Answer, Engine, Question, for_all_players
from naze.runtime.arrays import Array


class SumEngine:
    """``build`` makes a member's engine. Each member samples, if at all, with its own seed, so variances add."""

    def __init__(self, question: Question, method: str, build: Callable[[Question], Engine]) -> None:
        self.question, self.method, model = question, method, question.model
        assert model.members is not None
        self.members = members = model.members
        members.pass_on_trials()
        width = members.models[0].n_features or model.adapter.n_features or len(question.players.columns)
        self.inner = members.players(question.players, model.adapter.n_features or width)
        backgrounds: list[Table | None] = [None] * len(members.models)
        if question.background is not None:
            self._background = model.transform(question.background)
            backgrounds = list(members.tables(self._background))
        self.engines = []
        seeds = np.random.SeedSequence(question.seed).generate_state(len(members.models)).tolist()
        for member, background, seed in zip(members.models, backgrounds, seeds, strict=True):
            member.example = background
            changes: dict[str, Any] = {"players": self.inner.players, "asked": None, "seed": seed}
            self.engines.append(build(replace(question, model=member, background=background, **changes)))
        self._backgrounds = backgrounds
        matrices, constant = members.as_sum([len(engine.target) for engine in self.engines])
        self.target = question.target(len(constant))
        self.matrices = [matrix @ self.target.slopes(len(constant)) for matrix in matrices]
        self.base = self.target.of(members.combine([engine.base[None] for engine in self.engines]))[0]
        self.is_sampled = any(getattr(engine, "is_sampled", False) for engine in self.engines)
        self.cells_per_row = max(engine.cells_per_row for engine in self.engines)

    def _tables(self, table: Table) -> tuple[Table, list[Any]]:
        if table is self.question.background:  # the members then know their own backgrounds again
            return self._background, self._backgrounds
        transformed = self.question.model.transform(table)
        return transformed, self.members.tables(transformed)

    def __call__(self, table: Table, advance: Advance, pick: Array | None, check: bool = True) -> Answer:
        transformed, tables = self._tables(table)
        values = np.zeros((len(table), *[len(self.inner.outer)] * (1 + self.question.pairs), len(self.target)))
        variance: Array | None = None
        outputs = []
        notes: dict[str, Any] = {}
        share = 1 / max(sum(bool(matrix.any()) for matrix in self.matrices), 1)
        for position, (engine, matrix, rows) in enumerate(zip(self.engines, self.matrices, tables, strict=True)):
            fed = np.flatnonzero(matrix.any(0))
            if not len(fed):  # a member of another output
                outputs.append(self.members.given_by(position, self.members.models[position](rows)))
                continue
            answer = engine(rows, lambda done: advance(share * done), None, check)
            outputs.append(answer.prediction)
            values[..., fed] += np.tensordot(answer.values, matrix[:, fed], 1)
            if answer.std_error is not None:  # one member's outputs may err together
                variance = np.zeros(values.shape) if variance is None else variance
                variance[..., fed] += np.tensordot(answer.std_error, np.abs(matrix[:, fed]), 1) ** 2
                notes |= {name: note for name, note in answer.diagnostics.items() if name != "gap"}
        own = self.members.combine(outputs)
        if check:
            self.members.check(own, transformed)
        errors = None if variance is None else self._for_all_players(np.sqrt(variance))
        return Answer(self._for_all_players(values), self.target.of(own), errors, notes, own if check else None)

    def _for_all_players(self, values: Array) -> Array:
        """Players that the wrapper's steps drop get zero."""
        return for_all_players(values, self.inner.outer, len(self.question.players))
