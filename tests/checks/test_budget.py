"""Checks on a model that must be called on mixed rows ask a bounded number of them, and say so."""

from functools import partial

import numpy as np
import pytest
from samples import table
from sklearn.ensemble import BaggingClassifier, GradientBoostingRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, SVR, NuSVC, OneClassSVM

import naze
from naze.checks import budget
from naze.models.cost import microseconds_per_row
from naze.models.model import Model
from naze.problem import Problem


class Counted:
    def __init__(self):
        self.rows = 0

    def __call__(self, rows):
        self.rows += len(rows)
        cells = np.asarray(rows)
        return 3 * cells[:, 0] + np.sin(cells.sum(1))


@pytest.mark.parametrize("name", ["shortcuts", "stability", "fairness"])
def test_a_check_stays_within_its_model_rows_and_repeats_itself(name, monkeypatch):
    monkeypatch.setattr(budget, "SECONDS", 1.0)
    X, model = table(3000, 10), Counted()
    options = {"shortcuts": {}, "stability": {"background": X, "n_repeats": 1}, "fairness": {"protected": X["a"] > 0}}
    run = partial(getattr(naze.checks, name), model, X, **options[name])
    check = run()
    assert model.rows < 130_000
    assert "of 3,000 rows were explained" in check.findings[-1]
    assert repr(run()) == repr(check)


def test_a_tree_model_has_no_limit():
    X = table()
    model = GradientBoostingRegressor(n_estimators=5).fit(X, X["a"])
    allowance = budget.Budget(Problem.of_table(model, X)).to_average(None, 1000)
    assert (allowance.rows, allowance.n_samples) == (1000, None)


def test_the_users_own_n_samples_is_kept():
    method = partial(naze.shap, n_samples=20_000)
    allowance = budget.Budget(Problem.of_table(Counted(), table())).to_average(method, 1000)
    assert allowance.method is method and allowance.rows < 100


def test_a_long_wait_is_announced(monkeypatch):
    model = Counted()
    monkeypatch.setattr(budget, "perf_counter", lambda: model.rows * 1e-3)
    assert "about 8 min" in budget.Budget(Problem.of_table(model, table())).warning_of_a_wait(1)
    monkeypatch.setattr(budget, "perf_counter", lambda: model.rows * 1e-6)
    assert budget.Budget(Problem.of_table(model, table())).warning_of_a_wait(1) is None


@pytest.mark.parametrize("make", [SVC, KNeighborsClassifier, lambda: BaggingClassifier(SVC(), 2)])
def test_a_model_that_keeps_more_rows_costs_more(make):
    X, y = table(900), np.arange(900) % 3
    small, large = (microseconds_per_row(Model(make().fit(X[:n], y[:n]))) for n in (90, 900))
    assert large > 1.5 * small


@pytest.mark.parametrize("offset", [0, 1e5])
@pytest.mark.parametrize("model", [SVC(), NuSVC(gamma=2), SVR(), OneClassSVM()])
def test_a_kernel_machine_is_called_to_the_same_effect_as_libsvm(model, offset):
    X = table(300)
    y = X["a"] * X["b"] > 0
    X += offset
    wrapped = Model(model.fit(X, y))
    own = model.predict(X) if isinstance(model, SVR) else model.decision_function(X)
    np.testing.assert_allclose(wrapped(wrapped.align(X))[:, 0], own, atol=1e-3 if offset else 1e-9)


def test_long_texts_give_way_only_until_enough_can_be_traced(monkeypatch):
    model, lengths = Model(Counted()), [40, 5, 6, 30, 4] * 8
    assert budget.texts_to_trace(model, lengths).tolist() == list(range(30))
    monkeypatch.setattr(budget, "microseconds_per_row", lambda _: 6000)
    picked = budget.texts_to_trace(model, lengths)
    assert len(picked) >= 10 and {lengths[i] for i in picked} == {4, 5, 6}
    assert budget.texts_to_trace(model, [400, 900, 300, 500]).tolist() == [0, 2, 3]
