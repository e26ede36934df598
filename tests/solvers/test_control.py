"""What the samplers share, and what they keep between calls."""

import gc
import tracemalloc

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import naze
from naze.solvers import regression
from naze.solvers.control import allot


@given(st.integers(0, 500), st.integers(1, 30), st.integers(0, 99))
def test_every_draw_is_allotted_and_none_is_taken_back(n, parts, seed):
    rng = np.random.default_rng(seed)
    more = allot(n, rng.integers(50, size=parts), 0.2 / parts, rng.random(parts) ** 8)
    assert more.sum() == n and more.min() >= 0


def test_draws_go_by_need_beyond_the_least_shares():
    assert allot(90, np.array([5, 5]), 0.1, np.array([1.0, 0.0])).tolist() == [85, 5]


def test_designs_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(regression, "KEPT_BYTES", 100_000)

    def explain(p):
        naze.shap(lambda X: np.tanh(X.mean(1)), np.ones((1, p)), background=np.zeros((1, p)), n_samples=6 * p)

    explain(99)
    tracemalloc.start()
    for p in range(100, 130):  # over a megabyte of designs
        explain(p)
    gc.collect()
    kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)])
    tracemalloc.stop()
    assert 0 < sum(trace.size for trace in kept.traces) <= 110_000
