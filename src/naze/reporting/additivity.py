"""Whether features only add their effects, which no measure of pairs can show: a parity of three has no pair."""

from typing import Any

import numpy as np

from naze.problem import Problem
from naze.runtime.options import RunOptions

N_PAIRS = 400
ROUNDING = 1e-4
"""Of the range of the outputs. It allows for models that work in single precision."""


def adds_up(model: Any, data: Any, features: list[str], target: Any, seed: int) -> bool:
    """If a feature interacts with nothing, two rows that swap its value keep the sum of their raw outputs."""
    problem = Problem.of_table(model, data, target=target, scale="raw", run=RunOptions(random_state=seed)).as_a_whole()
    rows = problem.rows
    table = rows.table.rows(rows.sample(N_PAIRS, seed))
    mixer = problem.mixer(table)
    first, second = np.random.default_rng(seed).integers(len(table), size=(2, N_PAIRS))
    own, donors = np.r_[first, second], np.r_[second, first]
    everything = np.ones((len(own), len(rows.players)), bool)
    intact = problem.target.of(mixer.mix(everything, own, donors))
    for name in features:
        others = everything.copy()
        others[:, rows.positions(name)] = False
        change = problem.target.of(mixer.mix(others, own, donors)) - intact
        if np.abs(change[:N_PAIRS] + change[N_PAIRS:]).max() > ROUNDING * np.ptp(intact, axis=0).max():
            return False
    return True
