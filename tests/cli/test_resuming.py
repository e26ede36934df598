import errno
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from pyarrow import parquet

import naze


@pytest.fixture
def job(run):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 3)), columns=["a", "b.c", "d e"])
    model = xgboost.XGBRegressor(n_estimators=30).fit(X[:999], X[:999].prod(axis=1))
    model.save_model("m.json")
    Path("rows").mkdir()
    for i, part in X.assign(key=X.index).groupby(X.index // 1000):
        part.to_parquet(f"rows/{i:03}.parquet", index=False)
    return ["explain", "m.json", "rows", "--id", "key", "--out", "why"], naze.shap(model, X)


def assert_complete(result, expected):
    written = pd.read_parquet("why")
    assert written["key"].tolist() == list(range(len(expected)))
    np.testing.assert_allclose(written[list(expected.feature_names)], expected.values, atol=1e-12)
    importance = {each["feature"]: each["importance"] for each in json.loads(result.out)["importance"]}
    assert importance == pytest.approx(expected.importance().to_frame()["importance"].to_dict())


def test_a_killed_command_resumes_without_redoing_anything(run, job):
    command, expected = job
    with subprocess.Popen([Path(sys.executable).with_name("naze"), *command]) as process:
        while not Path("why/part-0000003.parquet").exists():
            assert process.poll() is None
            time.sleep(0.001)
        process.kill()
    before = {path: path.stat().st_mtime_ns for path in Path("why").glob("part-*")}
    assert len(before) < 60 and not Path("why/_SUCCESS").exists()
    assert_complete(run(*command, "--json"), expected)
    assert all(path.stat().st_mtime_ns == changed for path, changed in before.items())


def test_a_full_disk_keeps_the_finished_parts(run, job, monkeypatch):
    def write(table, path, real=parquet.write_table, **options):
        if "0000002" in path.name:
            path.write_bytes(b"PAR1")
            raise OSError(errno.ENOSPC, "full")
        real(table, path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(parquet, "write_table", write)
        failed = run(*job[0])
    assert failed.code == 1 and "No space left" in failed.err and len(list(Path("why").iterdir())) == 3
    assert_complete(run(*job[0], "--json"), job[1])


def test_another_job_is_refused(run, job):
    assert run(*job[0]).code == 0
    assert "another settings" in run(*job[0], "--reasons", 2).err
    Path("rows/000.parquet").unlink()
    Path("m.json").write_text(Path("m.json").read_text() + " ")
    assert "another model and input" in run(*job[0]).err
    assert "inside one" in run(*job[0][:-1], "rows/why").err
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    assert "holds other files" in run(*job[0][:-1], "mine").err
