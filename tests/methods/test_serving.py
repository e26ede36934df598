import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import table
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import naze


@pytest.fixture(
    scope="module", params=[{}, {"background": True}, {"background": True, "scale": "probability", "n_samples": 500}]
)
def explainer(request, customers, pipeline):
    return naze.Explainer(pipeline, **{**request.param, "background": customers[0] if request.param else None})


def test_many_threads_share_a_pickled_explainer(explainer, customers):
    rows, copy = customers[0][:40], pickle.loads(pickle.dumps(explainer))
    with ThreadPoolExecutor(8) as pool:
        found = naze.concat(pool.map(copy, rows.to_dict("records")))
    np.testing.assert_allclose(found.values, explainer(rows).values, atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_it_works_after_a_fork(explainer, customers):
    expected, context = explainer(customers[0]).values, multiprocessing.get_context("fork")
    queue = context.Queue()
    (child := context.Process(target=lambda: queue.put(explainer(customers[0]).values), daemon=True)).start()
    np.testing.assert_allclose(queue.get(timeout=60), expected, atol=1e-12)
    child.join()


SERVICE = """
import sys, tempfile
if sys.argv[1] == "read-only":  # how Numba finds out whether it may write to a folder
    def refuse(*_, **__): raise PermissionError
    tempfile.TemporaryFile = refuse
import naze
from sklearn.tree import DecisionTreeRegressor
print(naze.Explainer(DecisionTreeRegressor().fit([[0], [1]], [0, 4]))([[1]]).values)
"""


def test_a_cache_that_was_warmed_is_used_where_nothing_can_be_written(tmp_path):
    def start(mode):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.run(
            [sys.executable, "-c", SERVICE, mode], env=environment, capture_output=True, text=True, check=True
        )

    building, serving = start("writable"), start("read-only")
    assert "compiling" in building.stderr and "compiling" not in serving.stderr and serving.stdout == "[[2.]]\n"


def test_an_upgrade_that_changes_only_an_inlined_step_runs_the_new_code(tmp_path):
    shutil.copytree(Path(naze.__file__).parent, tmp_path / "naze", ignore=shutil.ignore_patterns("__pycache__"))
    jit = "from naze.runtime.jit import kernel, step\n"
    (tmp_path / "naze/trees/outer.py").write_text(
        f"{jit}from naze.trees.inner import inner\n@kernel\ndef outer(): return inner()"
    )

    def run_with(value):
        (tmp_path / "naze/trees/inner.py").write_text(f"{jit}@step\ndef inner(): return {value}")
        script = "from naze.trees.outer import outer; print(outer())"
        return int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))

    assert [run_with(1), run_with(22)] == [1, 22]


FORKING = """
import os, signal, lightgbm, numpy, xgboost, naze
from sklearn.ensemble import HistGradientBoostingClassifier
X = numpy.random.default_rng(0).normal(size=(400, 6))
models = lightgbm.LGBMClassifier(verbose=-1), xgboost.XGBClassifier(n_jobs=2), HistGradientBoostingClassifier()
explainers = [naze.Explainer(each.fit(X, X[:, 0] > 0), background=X[:5], scale="probability") for each in models]
if not (child := os.fork()):
    signal.alarm(60)
    os._exit(sum(len(explainer(X[:300])) for explainer in explainers) != 900)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


def test_a_model_that_has_used_openmp_answers_after_a_fork():
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", FORKING], env=environment, text=True).split() == ["0"]


def test_an_explainer_never_mixes_a_pipeline_from_before_and_after_a_refit():
    X = table()
    model = make_pipeline(StandardScaler(), GradientBoostingRegressor(n_estimators=20, random_state=0)).fit(X, X["a"])
    before, explainer = model.predict(X[:5]), naze.Explainer(model, background=X[:20])
    after = model.fit(3 * X + 5, X["b"]).predict(X[:5])
    why = explainer(X[:5])
    total = why.base_values + why.values.sum(1)
    assert np.allclose(total, before, atol=1e-6) and not np.allclose(total, after, atol=0.1)


def test_an_explainer_keeps_its_background_and_notices_a_function_that_has_changed():
    X, slope = table(40), [2.0]
    explainer = naze.Explainer(lambda rows: slope[0] * rows["a"], background=X)
    expected = 2 * (X["a"][0] - X["a"].mean())
    row = X[:1].copy()
    X.iloc[:] = 0
    assert explainer(row).values[0, 0] == pytest.approx(expected)
    slope[0] = 3
    with pytest.raises(naze.ModelError, match="has changed"):
        explainer(row)


def test_an_explainer_notices_a_search_that_was_refitted():
    X = table(60)
    model = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1]}, cv=2).fit(X, X["a"])
    explainer = naze.Explainer(model, background=X[:5])
    model.fit(X, X["b"])
    with pytest.raises(naze.ModelError, match="GridSearchCV has changed"):
        explainer(X[:1])


def test_an_explainer_without_a_background_notices_a_wrapper_that_was_refitted():
    X = table(60)
    vote = VotingRegressor(
        [(str(depth), GradientBoostingRegressor(n_estimators=3, max_depth=depth)) for depth in (1, 2)]
    )
    model = make_pipeline(StandardScaler(), vote).fit(X, X["a"])
    explainer = naze.Explainer(model)
    rows = X[:3].copy()
    first = explainer(rows)
    rows.iloc[:] = 0
    assert np.array_equal(explainer(X[:3]).values, first.values)
    model.fit(3 * X + 5, X["b"])
    with pytest.raises(naze.ModelError, match="Pipeline has changed"):
        explainer(X[:3])


def test_threads_share_a_network_that_was_left_in_training_mode():
    from torch import nn

    X = table(40)
    net = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    explainer = naze.Explainer(net, background=X[:5])
    with ThreadPoolExecutor(4) as pool:
        found = naze.concat(pool.map(explainer, X.to_dict("records")))
    np.testing.assert_allclose(found.values, explainer(X).values, atol=1e-5)
    assert net.training and not net[1].running_mean.any()


def test_odd_cells_of_one_row_are_passed_over_if_dropped_and_otherwise_named():
    X = pd.DataFrame({"age": np.arange(30), "city": list("abc") * 10, "tags": "x"})
    steps = make_column_transformer((OneHotEncoder(), ["city"]), (StandardScaler(), ["age"]))
    model = make_pipeline(steps, Ridge()).fit(X, X["age"])
    explainer, row = naze.Explainer(model, background=X), X.iloc[4].to_dict()
    for _ in range(2):  # the second call takes the quick route
        np.testing.assert_allclose(explainer(row | {"tags": [1, 2, 3]}).prediction, model.predict(X[4:5]))
        for name, cell in (("city", {"a": 1}), ("city", ["a"]), ("age", 10**400), ("age", [1, 2])):
            with pytest.raises(naze.DataError, match=f"'{name}'"):
                explainer(row | {name: cell})
