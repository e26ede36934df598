"""The error that conditional values owe to learning the dependence between columns from a finite background.

The values are found again, roughly, from each quarter of the background alone. The spread of the quarters gives the
variance of the whole. Their mean less the whole's value stands for the bias, which shrinks as rows are added.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from naze.data.table import Table
from naze.methods.shap.engine import Advance, Answer, Engine, Question
from naze.runtime.arrays import Array
from naze.solvers.control import widening

N_PARTS = 4


class RefitEngine:
    """Gives the values of ``whole``, with wider errors. ``build`` makes an engine of its kind."""

    def __init__(self, whole: Engine, question: Question, build: Callable[[Question], Engine]) -> None:
        self.whole = whole
        self.method = whole.method
        self.target = whole.target
        self.base = whole.base
        self.cells_per_row = whole.cells_per_row
        background = question.background
        assert background is not None
        shuffled = np.random.default_rng([question.seed, N_PARTS]).permutation(len(background))
        parts = [background.rows(np.sort(rows)) for rows in np.array_split(shuffled, N_PARTS)]
        self.parts = [build(replace(question, background=part, n_parts=N_PARTS)) for part in parts]

    def __call__(self, table: Table, advance: Advance, pick: Array | None, check: bool = True) -> Answer:
        answer = self.whole(table, lambda rows: advance(0.6 * rows), pick, check)
        again = [part(table, lambda rows: advance(0.4 * rows / N_PARTS), pick, check) for part in self.parts]
        values = np.array([each.values for each in again])
        variance = values.var(0, ddof=1) / N_PARTS * widening(N_PARTS - 1) ** 2
        variance += (values.mean(0) - answer.values) ** 2
        if answer.std_error is not None:
            variance += answer.std_error**2
        notes = dict(answer.diagnostics)
        if "model_rows" in notes:
            notes["model_rows"] = sum(each.diagnostics["model_rows"] for each in (answer, *again))
        return replace(answer, std_error=np.sqrt(variance), diagnostics=notes)
