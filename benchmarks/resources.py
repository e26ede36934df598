"""Start-up time, working memory, growth, and the answer to Ctrl-C. Each is measured in a fresh process."""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Row, seconds, timed
from benchmarks.processes import child, printed
from benchmarks.trees import booster, forest, ours


def start_up(data):
    for name, limit, command in (
        ("`import naze`", 0.3, [sys.executable, "-c", "import naze"]),
        ("`naze --help`", 0.5, [Path(sys.executable).with_name("naze"), "--help"]),
    ):
        yield Row(
            name, seconds(timed(lambda command=command: subprocess.check_output(command))[0]), aim=f"limit {limit} s"
        )
    X, y = data.adult()
    objects = booster(X, y), X[:100]
    for kind, options in (("by cover", ""), ("with a background", "background=X")):
        code = f"start = time.perf_counter(); naze.shap(model, X, {options}); print(time.perf_counter() - start)"
        with tempfile.TemporaryDirectory() as cache:
            for state, limit in (("cold", 20), ("warm", 1.5)):
                taken = printed(objects, code, NUMBA_CACHE_DIR=cache)
                yield Row(f"First call {kind}, cache {state}", seconds(taken), aim=f"limit {limit} s")


def memory(data):
    X, y = data.housing()
    boosted, deep = booster(X, y > y.mean()), forest(X, y, None, 100)
    many = X.sample(2_000_000, replace=True, random_state=0)
    for job, objects, call in (
        ("2 million rows", (boosted, many), "naze.shap(model, X)"),
        ("2 million background rows", (boosted, many), "naze.shap(model, X[:100], background=X)"),
        ("probability, 200 rows", (boosted, X), "naze.shap(model, X[:200], background=X, scale='probability')"),
        ("LIME, 500 rows", (boosted, X), "naze.lime(model, X[:500], background=X)"),
        ("100 unpruned trees, 5,000 rows", (deep, X[:5000]), "naze.shap(model, X)"),
    ):
        used = printed(objects, f"naze.shap(model, X[:9], background=X[:9]); working_memory(lambda: {call})")
        yield Row(f"Working memory, {job}", f"{used:.0f} MB", aim="limit 500 MB")


def growth(data):
    X, y = data.housing()
    few, many = forest(X, y, 8, 30), forest(X, y, 8, 300)
    small = timed(ours(few, X[:2000], background=X[:2000]))[0]
    for name, model, rows, reference in (
        ("rows", few, 20_000, 2000),
        ("background", few, 2000, 20_000),
        ("trees", many, 2000, 2000),
    ):
        large = timed(ours(model, X[:rows], background=X[:reference]))[0]
        yield Row(f"Ten times the {name}", f"{large / small:.1f} times the time")


def interrupt(data):
    X, y = data.housing()
    code = "naze.shap(model, X[:9], background=X[:9]); print(); naze.shap(model, X, background=X)"
    with child((forest(X, y, None, 10), X), code) as process:
        process.stdout.readline()
        time.sleep(3)
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        process.wait()
        yield Row("From Ctrl-C to the end of the process", seconds(time.perf_counter() - start), aim="limit 1 s")


SUITES = [start_up, memory, growth, interrupt]
